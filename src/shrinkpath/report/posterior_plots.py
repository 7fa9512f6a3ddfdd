"""Pictures of a posterior."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkpath.report.canvas import GUIDE, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def intervals(ax: "Axes | None", table: pd.DataFrame, level: float, x_label: str) -> "Axes":
    """A row for each name, the first at the top. The columns are the two ends, the two quartiles and the median."""
    ax, places = axes(ax), np.arange(len(table))
    ax.axvline(0, **GUIDE)
    ax.hlines(places, table["low"], table["high"], color="C0", linewidth=1.2, label=f"{100 * level:g}% interval")
    ax.hlines(places, table["lower_quartile"], table["upper_quartile"], color="C0", linewidth=4, label="50% interval")
    ax.plot(table["median"], places, "o", color="w", markeredgecolor="k", markersize=5, label="median")
    ax.set_yticks(places, [literal(name) for name in table.index], fontsize=9)
    ax.set(xlabel=x_label, ylim=(len(table) - 0.4, -0.6))
    ax.legend(fontsize=9, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    return ax
