"""Coefficients and held-out scores along a path."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.report.canvas import GUIDE, axes, counts_on_top, lambda_axis, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

# More curves than this are slow to draw and add only ink.
MOST_CURVES = 300
_LABEL_POINTS = 9
# A legend gets room above the data, this much a row, unless it would take more than this share of the axes.
_LEGEND_ROW_POINTS, _MOST_HEADROOM = 15, 0.33
# It then stands beside them, in columns of this many rows.
_ROWS_BESIDE = 18
_RULE_STYLES = {"min": "--", "1se": ":"}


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
    _whole_sizes(ax, str(x.name))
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
    height = _height_in_points(ax)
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
    """Each frame has the columns place, mean, se and nonzero. `x` names the places. Only the winner has error bars."""
    ax = axes(ax)
    if x == "lambda" and curves[winner]["place"].max() > 0:
        curves = {name: curve[curve["place"] > 0] for name, curve in curves.items()}  # 0 has no place on a log scale
        lambda_axis(ax, np.concatenate([curve["place"] for curve in curves.values()]))
    _whole_sizes(ax, x)
    lines = []
    for name, curve in curves.items():
        places, mean = curve["place"].to_numpy(), curve["mean"].to_numpy()
        marker = "o" if name == winner or len(curve) < 3 else ""
        lines += ax.plot(places, mean, linewidth=1.2, marker=marker, markersize=3, label=name)
        if name == winner:
            colour = lines[-1].get_color()
            ax.errorbar(places, mean, curve["se"].to_numpy(), fmt="none", ecolor=colour, alpha=0.35, elinewidth=1)
            counts_on_top(ax, places, curve["nonzero"].to_numpy())
    ax.set(xlabel=x, ylabel=y_label)
    mark(ax, x, marks, lines if len(lines) > 1 else [])
    return ax


def _whole_sizes(ax: "Axes", x: str) -> None:
    if x == "size":
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)


def mark(ax: "Axes", x: str, marks: Mapping[str, float], curves: Sequence["Line2D"] = ()) -> None:
    """Draw a rule's line alike in every plot, and a legend for those and the `curves`, clear of the data."""
    name = "fraction" if x.startswith("fraction") else x
    count = len(curves) + len(marks)
    columns = 2 if curves else count
    rows = math.ceil(count / columns)
    headroom = (rows + 1) * _LEGEND_ROW_POINTS / _height_in_points(ax)
    placing: dict[str, Any] = {"loc": "upper center", "ncols": columns}
    if headroom > _MOST_HEADROOM:
        headroom = 0
        placing = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": math.ceil(count / _ROWS_BESIDE)}
    low, high = ax.get_ylim()
    ax.set_ylim(low, low + (high - low) / (1 - headroom))
    lines = []
    for rule, place in marks.items():
        if place == 0 and ax.get_xscale() == "log":
            lines += ax.plot([], [], linestyle="", label=f"{rule}: no penalty, off the scale")
            continue
        label = f"{rule}: {name} = {place:{'.0f' if x == 'size' else '.3g'}}"
        style = _RULE_STYLES.get(rule, "-")
        lines.append(ax.axvline(place, ymax=1 - headroom, color="0.2", linewidth=1, linestyle=style, label=label))
    ax.legend(handles=[*curves, *lines], fontsize=_LABEL_POINTS, frameon=False, **placing)


def _height_in_points(ax: "Axes") -> float:
    return ax.bbox.height * 72 / ax.figure.dpi
