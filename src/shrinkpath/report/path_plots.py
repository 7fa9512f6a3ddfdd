"""Coefficients and held-out scores along a path."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkpath.report.canvas import GUIDE, axes, counts_on_top, lambda_axis, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More curves than this are slow to draw and add only ink.
MOST_CURVES = 300
_LABEL_POINTS = 9


def coefficient_paths(
    ax: "Axes | None",
    x: pd.Series,
    curves: np.ndarray,
    name_of: Callable[[int], str],
    nonzero: np.ndarray,
    y_label: str,
    labels: int,
) -> "Axes":
    """`curves` has a row for each x and a column for each coefficient."""
    from matplotlib.collections import LineCollection

    ax, places = axes(ax), x.to_numpy()
    order = np.argsort(-np.abs(curves).max(axis=0), kind="stable")
    leading, others = order[:labels], order[labels:MOST_CURVES]
    if x.name == "lambda":
        lambda_axis(ax, places)
    ax.axhline(0, **GUIDE)
    marker = "o" if len(x) == 1 else ""
    colours = [ax.plot(places, curves[:, j], marker=marker, linewidth=1.5)[0].get_color() for j in leading]
    if len(others):
        lines = [np.column_stack([places, curves[:, j]]) for j in others]
        ax.update_datalim(np.concatenate(lines))
        ax.add_collection(LineCollection(lines, colors="0.75", linewidths=0.7, zorder=1), autolim=False)
    if len(order) > MOST_CURVES:
        y_label += f"\n(the largest {max(MOST_CURVES, labels):,} of {len(order):,})"
    ax.set(xlabel=str(x.name), ylabel=y_label, xmargin=0.01)
    ax.autoscale_view()
    counts_on_top(ax, places, nonzero)
    _label_ends(ax, places[-1], curves[-1, leading], [name_of(j) for j in leading], colours)
    return ax


def _label_ends(ax: "Axes", x: float, ends: np.ndarray, names: list[str], colours: list) -> None:
    """Names in the right margin, moved apart as little as they can be, each with a line to its curve."""
    from scipy.optimize import isotonic_regression

    if not names:
        return
    (low, high), order = ax.get_ylim(), np.argsort(ends)
    height = ax.bbox.height * 72 / ax.figure.dpi
    gap = min(1.5 * _LABEL_POINTS / height, 1 / len(names))
    steps = gap * np.arange(len(names))
    # Keeping neighbours a gap apart, in least squares, is isotonic regression on the heights less the gaps.
    heights = isotonic_regression((ends[order] - low) / (high - low) - steps).x.clip(0, 1 - steps[-1]) + steps
    for j, y in zip(order, heights, strict=True):
        ax.annotate(
            literal(names[j]),
            (x, ends[j]),
            (1.04, y),
            textcoords="axes fraction",
            color=colours[j],
            fontsize=min(_LABEL_POINTS, gap * height / 1.3),
            verticalalignment="center",
            arrowprops={"arrowstyle": "-", "color": colours[j], "linewidth": 0.5, "relpos": (0, 0.5)},
        )


def score_curves(
    ax: "Axes | None",
    curves: Mapping[str, pd.DataFrame],
    winner: str,
    x: str,
    marks: Mapping[str, float],
    y_label: str,
) -> "Axes":
    """Each frame has the columns `x`, mean, se and nonzero. Only the winner has error bars."""
    ax = axes(ax)
    if x == "lambda" and curves[winner][x].min() > 0:
        lambda_axis(ax, np.concatenate([curve[x] for curve in curves.values()]))
    for name, curve in curves.items():
        style = {"marker": "o", "markersize": 3} if name == winner or len(curve) < 3 else {}
        (line,) = ax.plot(curve[x], curve["mean"], linewidth=1.2, label=name or None, **style)  # type: ignore[arg-type]
        if name == winner and len(curve):
            bars = {"fmt": "none", "ecolor": line.get_color(), "alpha": 0.35, "elinewidth": 1}
            ax.errorbar(curve[x], curve["mean"], curve["se"], **bars)  # type: ignore[arg-type]
            counts_on_top(ax, curve[x].to_numpy(), curve["nonzero"].to_numpy())
    for (rule, place), dashes in zip(marks.items(), ("--", ":"), strict=True):
        ax.axvline(place, color="0.2", linewidth=1, linestyle=dashes, label=f"{rule}: {x} = {place:.3g}")
    ax.set(xlabel=x, ylabel=y_label)
    ax.legend(fontsize=9, framealpha=0.95, ncols=1 + len(curves) // 8)
    return ax
