"""Trends over their data."""

from typing import TYPE_CHECKING

import numpy as np

from shrinkpath.data.trends import Spline, TrendPoints
from shrinkpath.design import Design
from shrinkpath.families.outcome import Outcome
from shrinkpath.report.canvas import axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Rows = tuple[Design, Outcome]

_MOST_DOTS, _MOST_MARKED_KNOTS = 20_000, 60
# A curve is drawn through this many evenly spaced points, beside those at its knots.
_RESOLUTION = 1000


def trends(ax: "Axes | None", points: TrendPoints, rows: Rows | None, x_label: object, y_label: str) -> "Axes":
    """The richest trend lies lowest, so that it hides none of the others."""
    ax, positions = axes(ax), points.positions
    first, last = positions[0], positions[-1]
    if rows is not None:
        design, outcome = rows
        used = np.flatnonzero(outcome.weights)
        step = len(used) // _MOST_DOTS + 1
        t, y = design.dense()[0][used], outcome.y[0][used]
        if outcome.offset is not None:
            y = y - outcome.offset[0][used]
            y_label += " − offset"
        first, last = t.min(initial=first), t.max(initial=last)
        style = {"s": 12, "alpha": 0.6} if len(t) < 2000 else {"s": 4, "alpha": 0.25}
        label = None if step == 1 else f"one row in {step:,}"
        ax.scatter(points.labels(t[::step], None), y[::step], color="0.55", linewidths=0, label=label, **style)  # type: ignore[arg-type]
    for k, spline in enumerate(points.splines):
        t = _drawn_at(spline, positions, first, last)
        knots = positions[spline.starts[1:]]
        label = f"lambda {points.lambdas[k]:.3g}: {len(knots):,} knot{'' if len(knots) == 1 else 's'}"
        width = 1.8 if len(knots) <= _MOST_MARKED_KNOTS else 0.9
        (line,) = ax.plot(
            points.labels(t, None), spline.at(positions, t), linewidth=width, label=label, zorder=3 - k / len(points)
        )
        if len(points) == 1 and spline.order and len(knots) <= _MOST_MARKED_KNOTS:
            ax.plot(points.labels(knots, None), spline.polynomials[1:, 0], "o", color=line.get_color(), markersize=4)
    ax.set(xlabel=literal(x_label), ylabel=literal(y_label))
    if points.calendar != "none":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.legend(fontsize=9, framealpha=0.95)
    return ax


def _drawn_at(spline: Spline, positions: np.ndarray, first: float, last: float) -> np.ndarray:
    """Both sides of each break, so that a step is upright."""
    breaks = spline.breaks(positions)
    return np.sort(np.concatenate([np.linspace(first, last, _RESOLUTION), breaks, np.nextafter(breaks, np.inf)]))
