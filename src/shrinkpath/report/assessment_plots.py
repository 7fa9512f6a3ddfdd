"""Predictions against what happened."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkpath.report.canvas import GUIDE, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DOTS = 20_000
_MOST_IN_LEGEND = 10
# Error bars reach this many standard errors, for 95%.
_REACH = 1.96


def residuals(ax: "Axes | None", x: pd.Series, y: pd.Series, binned: pd.DataFrame | None) -> "Axes":
    """The residuals of counts and classes lie in stripes that show nothing, so their means in bins are drawn too."""
    ax, step = axes(ax), len(x) // _MOST_DOTS + 1
    ax.axhline(0, **GUIDE)
    style = {"alpha": 0.6 if len(x) < 2000 else 0.2} if binned is None else {"color": "0.8"}
    ax.scatter(x.iloc[::step], y.iloc[::step], s=12, linewidths=0, **style)
    ax.set(xlabel=x.name, ylabel=y.name if step == 1 else f"{y.name} (one row in {step:,})")
    if binned is not None:
        reach = _REACH * binned["std_error"]
        ax.errorbar(
            binned["predicted"],
            binned["observed"],
            reach,
            fmt="o",
            markersize=4,
            label="mean in a bin, with 95% interval",
        )
        ax.set_yscale("symlog", linthresh=1, linscale=2)
        ax.yaxis.set_major_formatter("{x:g}")
        _legend_below(ax)
    return ax


def roc(ax: "Axes | None", curves: pd.DataFrame) -> "Axes":
    ax, lines, names = axes(ax), [], []
    ax.plot([0, 1], [0, 1], linestyle=":", **GUIDE)
    for label, curve in curves.groupby("class", sort=False):
        x, y = curve["false_positive_rate"], curve["true_positive_rate"]
        lines += ax.plot(x, y)
        names.append(f"class {literal(label)}: AUC {np.trapezoid(y, x):.3f}")
    ax.set(xlabel="1 − specificity", ylabel="sensitivity", aspect="equal")
    _legend_below(ax, lines, names)
    return ax


def calibration(ax: "Axes | None", table: pd.DataFrame, quantity: str) -> "Axes":
    ax, names = axes(ax), []
    marks: list = []
    for name, own in _by_output(table):
        marks.append(ax.errorbar(own["predicted"], own["observed"], _REACH * own["std_error"], fmt="o", markersize=5))
        names.append(name or "a group of rows, with 95% interval")
    ends = [min(table["predicted"].min(), table["observed"].min()), table[["predicted", "observed"]].max(axis=None)]
    marks += ax.plot(ends, ends, linestyle=":", **GUIDE)
    ax.set(xlabel=f"predicted {quantity}", ylabel=f"observed {quantity}")
    _legend_below(ax, marks, [*names, "perfect calibration"])
    return ax


def lift(ax: "Axes | None", table: pd.DataFrame, quantity: str) -> "Axes":
    ax, lines, names = axes(ax), [], []
    for name, own in _by_output(table):
        share = 100 * (own["exposure"].cumsum() - own["exposure"] / 2) / own["exposure"].sum()
        (observed,) = ax.plot(share, own["observed"], "o-")
        lines += [observed, *ax.plot(share, own["predicted"], "--", color=observed.get_color())]
        names += [f"observed {name}".strip(), f"predicted {name}".strip()]
    ax.set(xlabel="percentile of the prediction, by exposure", ylabel=quantity, xlim=(0, 100))
    _legend_below(ax, lines, names)
    return ax


def _by_output(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    if table.index.nlevels == 1:
        yield "", table
        return
    for label, own in table.groupby(level=0, sort=False):
        yield f"{table.index.names[0]} {literal(label)}", own


def _legend_below(ax: "Axes", marks: list | None = None, names: list[str] | None = None) -> None:
    """Where it cannot cover the data."""
    if marks is None or names is None:
        marks, names = ax.get_legend_handles_labels()
    shown = slice(_MOST_IN_LEGEND)
    ax.legend(
        marks[shown], names[shown], loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False, fontsize=9
    )
