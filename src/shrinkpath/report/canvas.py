"""What all plots share: axes on demand, and names that stay text."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIZE = (7.0, 4.6)
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8}
_LONGEST_NAME = 30


def axes(ax: "Axes | None") -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot  # slow to import

    return pyplot.subplots(figsize=SIZE, layout="constrained")[1]


def literal(name: object, longest: int = _LONGEST_NAME) -> str:
    """A name that matplotlib will not read as mathematics, shortened in the middle if it is long."""
    text, half = " ".join(str(name).split()), longest // 2
    if len(text) > longest:
        text = f"{text[:half]}…{text[1 - half :]}"
    return text.replace("$", r"\$")


def lambda_axis(ax: "Axes", lambdas: np.ndarray) -> None:
    """Logarithmic and falling, so that in every plot the model grows to the right."""
    ax.set_xscale("log")
    if lambdas.min() == lambdas.max():
        ax.set_xlim(lambdas[0] / 10, lambdas[0] * 10)
    ax.xaxis.set_inverted(True)


def counts_on_top(ax: "Axes", x: np.ndarray, counts: np.ndarray) -> None:
    """The number of nonzero columns, at points that lie well apart."""
    places = np.log(x) if ax.get_xscale() == "log" else x
    chosen: list[int] = []
    for target in np.linspace(places.min(), places.max(), 8):
        k = int(np.abs(places - target).argmin())
        if not chosen or places[k] - places[chosen[-1]] > np.ptp(places) / 12:
            chosen.append(k)
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[chosen], [f"{count:,}" for count in counts[chosen]])
    top.set_xticks([], minor=True)
    top.set_xlabel("nonzero columns")
