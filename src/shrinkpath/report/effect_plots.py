"""One term's effect, above the rows or exposure that it rests on."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.report.canvas import GUIDE, axes, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_IN_LEGEND, _MOST_TICKS = 12, 40
# A title of this many characters fits over the axes, also beside a legend.
_LONGEST_TITLE = 64
# The volume takes this share of the height.
_VOLUME_HEIGHT = 0.2
# Level names stand upright if together they have at most this many characters.
_UPRIGHT_CHARACTERS = 60
# Ratios are on a log scale if the largest is more than this many times the smallest.
_LOG_SPAN = 10


class Picture(NamedTuple):
    """A line for each row of `curves`, over its columns: levels, or increasing numbers or dates."""

    curves: pd.DataFrame
    style: str  # "levels", "curve" or "steps"
    title: str
    ratio_name: str | None  # if the effects are shown as ratios
    volume: pd.Series | None  # at each place, under its name


def effect(ax: "Axes | None", picture: Picture) -> "Axes":
    ax, curves = axes(ax), picture.curves
    x = np.arange(curves.shape[1]) if picture.style == "levels" else curves.columns.to_numpy()
    heights = np.exp(curves.to_numpy()) if picture.ratio_name else curves.to_numpy()
    ax.axhline(1 if picture.ratio_name else 0, **GUIDE)
    if picture.style == "levels":
        shifts = np.linspace(-0.3, 0.3, len(curves) + 2)[1:-1]  # so that equal effects do not hide each other
        lines = ax.plot(np.add.outer(x, shifts), heights.T, "o", markersize=6 if len(x) <= _MOST_TICKS else 2)
        _name_levels(ax, curves.columns)
    elif picture.style == "steps":
        end = x[-1] + np.ptp(x) / len(x)  # so that the last step has a tread
        lines = ax.plot(np.append(x, end), np.vstack([heights.T, heights[:, -1]]), drawstyle="steps-post")
    else:
        lines = ax.plot(x, heights.T)
    ax.set_xlabel(literal(curves.columns.name))
    ax.set_ylabel(picture.ratio_name or "effect")
    ax.set_title(literal(picture.title, _LONGEST_TITLE), fontsize=11)
    if picture.ratio_name and heights.max() > _LOG_SPAN * heights.min():
        _log_scale(ax, heights.max() / heights.min())
    if picture.volume is not None:
        _volume(ax, x, picture.volume, picture.style)
    low, high = ax.get_ylim()
    if picture.ratio_name and low <= 0:  # the room at the foot holds no ratios
        ax.set_yticks([tick for tick in ax.get_yticks() if 0 < tick <= high])
    if len(lines) > 1:
        title = literal(curves.index.name)
        if len(lines) > _MOST_IN_LEGEND:
            title += f" ({_MOST_IN_LEGEND} of {len(lines):,})"
        names = [literal(name) for name in curves.index[:_MOST_IN_LEGEND]]
        ax.legend(
            lines[:_MOST_IN_LEGEND],
            names,
            title=title,
            fontsize=9,
            loc="upper left",
            bbox_to_anchor=(1.12, 1),
            frameon=False,
        )
    return ax


def _name_levels(ax: "Axes", levels: pd.Index) -> None:
    shown = np.arange(0, len(levels), -(-len(levels) // _MOST_TICKS))
    names = [literal(level) for level in levels[shown]]
    if len(names) * (max(map(len, names)) + 1) <= _UPRIGHT_CHARACTERS:
        ax.set_xticks(shown, names)
    else:
        ax.set_xticks(shown, names, rotation=45, ha="right", rotation_mode="anchor", fontsize=8)
    ax.set_xlim(-0.6, len(levels) - 0.4)


def _log_scale(ax: "Axes", span: float) -> None:
    from matplotlib import ticker  # slow to import

    ax.set_yscale("log")
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < _LOG_SPAN**3 else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def _volume(ax: "Axes", x: np.ndarray, volume: pd.Series, style: str) -> None:
    """Grey bars along the foot, with their scale on the right, under the effects and clear of them."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(ax.get_ylim())
    ax.set_ylim(*scale.inverted().transform([high - (high - low) / (1 - _VOLUME_HEIGHT), high]))
    foot = ax.inset_axes((0, 0, 1, _VOLUME_HEIGHT), sharex=ax, zorder=0)
    if style == "levels":
        foot.bar(x, volume, width=0.7, color="0.8")
    else:  # the places are unevenly spaced, so they are pooled into bins of equal width
        places = ax.convert_xunits(x)
        spacing = np.diff(places)
        if len(x) > 1 and np.allclose(spacing, spacing[0]):
            foot.bar(places, volume, width=0.8 * spacing[0], color="0.8")
        else:
            foot.hist(places, min(len(x), 15), weights=volume, color="0.8", rwidth=0.9)
    foot.tick_params(axis="x", bottom=False, labelbottom=False)
    foot.tick_params(axis="y", left=False, labelleft=False, right=True, labelright=True, labelsize=8, colors="0.4")
    foot.yaxis.set_label_position("right")
    foot.set_ylabel(str(volume.name), fontsize=8, color="0.4")
    foot.set_frame_on(False)
