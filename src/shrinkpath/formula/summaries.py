"""R's functions that sum up a column. Missing values are always left out, since they would cost every row."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.formula.values import as_numbers

# Hyndman and Fan (1996): the interpolating types put the k-th of n values at (k - a) / (n + 1 - a - b).
_PLOTTING_POSITIONS = {4: (0, 1), 5: (1 / 2, 1 / 2), 6: (0, 0), 8: (1 / 3, 1 / 3), 9: (3 / 8, 3 / 8)}
_ROUNDING = 4 * np.finfo(np.float64).eps  # a rank this near a whole number is that number


def _present(*columns: Any) -> np.ndarray:
    numbers = np.concatenate([np.ravel(as_numbers(column)) for column in columns])
    return numbers[~np.isnan(numbers)]


def mean(x: Any, trim: float = 0, na_rm: bool = True) -> Any:
    numbers = _present(x)
    if trim >= 0.5:
        return np.median(numbers)
    if trim > 0:
        dropped = int(len(numbers) * trim)
        numbers = np.sort(numbers)[dropped : len(numbers) - dropped]
    return np.mean(numbers)


def median(x: Any, na_rm: bool = True) -> Any:
    return np.median(_present(x))


def sd(x: Any, na_rm: bool = True) -> Any:
    return np.std(_present(x), ddof=1)


def var(x: Any, *, na_rm: bool = True) -> Any:
    return np.var(_present(x), ddof=1)


def _overall(function: Callable[[np.ndarray], Any], /, *columns: Any, na_rm: bool = True) -> Any:
    return function(_present(*columns))


def quantile(
    x: Any, probs: Any = (0, 0.25, 0.5, 0.75, 1), na_rm: bool = True, names: bool = True, type: int = 7
) -> Any:
    """R's nine types, to the last bit: `x > quantile(x, 0.3)` turns on it where the quantile is one of the values."""
    ordered, probs = np.sort(_present(x)), np.asarray(probs, dtype=np.float64)
    if not ((probs >= 0) & (probs <= 1)).all():
        raise DataError("The probabilities of quantile() must be between 0 and 1.")
    rank, share = _rank_and_share(len(ordered), probs, type)
    below = ordered[np.clip(rank - 1, 0, len(ordered) - 1).astype(np.intp)]
    above = ordered[np.clip(rank, 0, len(ordered) - 1).astype(np.intp)]
    between = np.where(share == 1, above, (1 - share) * below + share * above)
    return np.where((share == 0) | (below == above), below, between)[()]


def _rank_and_share(n: int, probs: np.ndarray, type: int) -> tuple[np.ndarray, np.ndarray]:
    """The rank of the value at or below each quantile, and how far the quantile lies towards the next."""
    if type == 7:
        return np.divmod(1 + (n - 1) * probs, 1)
    if type in _PLOTTING_POSITIONS:
        a, b = _PLOTTING_POSITIONS[type]
        position = a + probs * (n + 1 - a - b)
        rank = np.floor(position + _ROUNDING)
        return rank, np.where(abs(position - rank) < _ROUNDING, 0, position - rank)
    if type not in (1, 2, 3):
        raise DataError("The type of quantile() must be one of 1 to 9.")
    position = n * probs - (0.5 if type == 3 else 0)
    rank = np.floor(position * (1 + _ROUNDING))
    at_a_jump = {1: 0.0, 2: 0.5, 3: rank % 2}[type]
    return rank, np.where(position > rank, 1.0, at_a_jump)


STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": mean,
    "median": median,
    "sd": sd,
    "var": var,
    "min": functools.partial(_overall, np.min),
    "max": functools.partial(_overall, np.max),
    "sum": functools.partial(_overall, np.sum),
    "quantile": quantile,
}
