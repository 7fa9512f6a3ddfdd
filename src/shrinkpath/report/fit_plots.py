"""Pictures of one fit."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.report.canvas import GUIDE, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_IN_LEGEND = 10


def bars(ax: "Axes | None", values: pd.Series, x_label: str) -> "Axes":
    """A bar for each name, the first at the top."""
    ax, places = axes(ax), np.arange(len(values))
    ax.barh(places, values, height=0.7, color=np.where(values >= 0, "C0", "C3").tolist())
    ax.set_yticks(places, [literal(name) for name in values.index], fontsize=9)
    spare = max(6 - len(values), 0) / 2  # so that two bars are not slabs
    ax.set(xlabel=x_label, ylim=(len(values) - 0.4 + spare, -0.6 - spare))
    ax.axvline(0, **GUIDE)
    if not len(values):
        ax.text(0.5, 0.5, "No column is selected", ha="center", transform=ax.transAxes, backgroundcolor="w")
    return ax


def survival(ax: "Axes | None", curves: pd.DataFrame) -> "Axes":
    """A row for each curve and a column for each time."""
    ax = axes(ax)
    times, shares = np.append(0, curves.columns), np.column_stack([np.ones(len(curves)), curves])
    lines = ax.plot(times, shares.T, drawstyle="steps-post")
    ax.set(xlabel="time", ylabel="survival probability", ylim=(0, 1.02))
    if 0 < len(lines) <= _MOST_IN_LEGEND:
        ax.legend(lines, [literal(name) for name in curves.index], fontsize=9)
    return ax


class Geometry(NamedTuple):
    """The loss and the constraint in the plane of two coefficients."""

    axis_labels: list[str]
    title: str
    grid: np.ndarray  # the two coordinates of each place where the loss is known
    loss: np.ndarray
    levels: np.ndarray  # the loss at the unpenalised fit, then at the penalised one
    boundary: np.ndarray
    unpenalised: np.ndarray
    penalised: np.ndarray


def constraint(ax: "Axes | None", picture: Geometry) -> "Axes":
    ax, (lowest, reached) = axes(ax), picture.levels
    touches = reached - lowest > 1e-9 * np.ptp(picture.loss)
    rise = reached - lowest if touches else np.ptp(picture.loss) / 20
    levels = lowest + rise * (np.arange(1, 7) / 3) ** 2
    widths = [0.7, 0.7, 1.8 if touches else 0.7, 0.7, 0.7, 0.7]
    ax.contour(*picture.grid, picture.loss, levels, colors="C3", linewidths=widths, alpha=0.7)
    ax.fill(*picture.boundary.T, color="C0", alpha=0.3, label="constraint region")
    ax.axhline(0, **GUIDE)
    ax.axvline(0, **GUIDE)
    ax.plot(*picture.unpenalised, "o", color="C3", label="unpenalised fit")
    ax.plot(*picture.penalised, "o", color="C0", markeredgecolor="k", label=picture.title)
    ax.set(xlabel=picture.axis_labels[0], ylabel=picture.axis_labels[1], aspect="equal")
    # Outside the axes, where its markers cannot be taken for the fits.
    ax.legend(fontsize=9, loc="upper left", bbox_to_anchor=(1.02, 1), frameon=False)
    return ax
