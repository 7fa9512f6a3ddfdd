"""Transforms that learn from the training column, and apply what they learnt to any other rows."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, DataWarning, some, warn
from shrinkpath.formula.factors import with_order
from shrinkpath.formula.formulaic_bridge import spline_basis
from shrinkpath.formula.limits import MAX_BASIS, check_limit, check_memory
from shrinkpath.formula.memory import Memory, Spread
from shrinkpath.formula.values import Basis, Kind, Labels, as_numbers, kind_of, plain_levels


def _finite(x: np.ndarray) -> np.ndarray:
    return x[np.isfinite(x)]


def _column(x: Any) -> np.ndarray:
    numbers = as_numbers(x)
    if np.ndim(numbers) != 1:
        raise DataError("Its first argument must be a single column.")
    return numbers


def _range(x: np.ndarray) -> list[float]:
    x = _finite(x)
    if not len(x) or x.min() == x.max():
        raise DataError("It needs a column with at least two different values.")
    return [float(x.min()), float(x.max())]


def scale(memory: Memory, x: Any, center: Any = True, scale: Any = True, ddof: float = 1) -> np.ndarray:
    x = _column(x)
    if center is not True and scale is not True:
        return (x - float(center)) / (1.0 if scale is False else float(scale))
    if not memory.outermost:
        memory.require_all_rows("mean, inside another call,", "Give center= and scale= as numbers.")
    moments = memory.moments = memory.moments or Spread.of(x)
    if memory.partial:
        return x  # only which rows are missing matters yet
    shift = moments.mean if center is True else float(center)
    if scale is not True:
        return (x - shift) / (1.0 if scale is False else float(scale))
    squares = moments.squares + moments.count * (moments.mean - shift) ** 2
    spread = np.sqrt(squares / max(moments.count - ddof, 1))
    # A constant column stays constant; dividing by its rounding error would make it noise, or NaN.
    return (x - shift) / (spread if spread > 4e-16 * abs(moments.mean) else 1.0)


def _on_finite(x: np.ndarray, width: int, compute: Callable[[np.ndarray], np.ndarray], first: int = 1) -> Basis:
    """A basis in which missing and infinite values stay what they were."""
    check_limit(width, MAX_BASIS, "columns", "The basis", "Lower its degree or df.")
    check_memory(8.0 * len(x) * width, "The basis")
    if width < 1:
        raise DataError("Its degree or df must be at least 1.")
    finite = np.isfinite(x)
    # With no values at all, one stand-in row still tells the number of columns.
    computed = compute(x[finite]) if finite.any() else compute(np.zeros(1))[:0]
    matrix = np.repeat(x[:, None], computed.shape[1], axis=1)
    matrix[finite] = computed
    return Basis.numbered(matrix, first)


def poly(memory: Memory, x: Any, degree: int = 1, raw: bool = False) -> Basis:
    x = _column(x)
    if np.ndim(degree) or degree != int(degree):
        raise DataError("poly() takes one column and a whole degree. Cross two calls for two columns.")
    degree = int(degree)
    if raw:
        return _on_finite(x, degree, lambda values: values[:, None] ** np.arange(1, degree + 1))
    check_limit(degree, MAX_BASIS, "columns", "The basis", "Lower its degree or df.")
    centres, norms = memory.recall("basis", lambda: _recurrence(_finite(x), degree), "Use raw=TRUE.")
    return _on_finite(x, degree, lambda values: _orthogonal_polynomials(values, centres, norms))


def _recurrence(x: np.ndarray, degree: int) -> list[list[float]]:
    """The centres and norms in the three-term recurrence of the polynomials that are orthonormal on x."""
    _range(x)
    if degree >= len(np.unique(x)):
        raise DataError("Its degree must be less than the number of distinct values.")
    centres, norms = [], [float(np.sqrt(len(x)))]
    previous = np.zeros(len(x))
    current = np.full(len(x), 1 / norms[0])
    for _ in range(degree):
        centres.append(float(x @ current**2))
        following = (x - centres[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(following)))
        previous = current
        current = following / norms[-1]
    return [centres, norms]


def _orthogonal_polynomials(x: np.ndarray, centres: list[float], norms: list[float]) -> np.ndarray:
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for k, centre in enumerate(centres):
        columns.append(((x - centre) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.column_stack(columns[2:])


def _cubic(
    name: str,
    memory: Memory,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = None,
    extrapolation: str = "extend",
) -> Basis:
    """formulaic's `cr` or `cc`, with knots at quantiles of the distinct values."""
    x = _column(x)
    remedy = "Use ns() or bs() with knots= and Boundary.knots=."
    if (df is None) == (knots is None):
        raise DataError("It needs either df= or knots=.")
    check_limit(df or np.size(knots), MAX_BASIS, "columns", "The basis", "Lower its degree or df.")
    low, high = memory.recall("range", lambda: _range(x), remedy)
    low = low if lower_bound is None else lower_bound
    high = high if upper_bound is None else upper_bound
    is_centred = isinstance(constraints, str) and constraints == "center"
    if df is not None:
        n_constraints = 0 if constraints is None else len(np.atleast_2d(constraints))
        inner = int(df) + n_constraints - (1 if name == "cc" else 2)  # a cycle's two ends share one column
        if inner < 0:
            raise DataError(f"Its df must be larger by at least {-inner}.")
        at = np.linspace(0, 1, inner + 2)[1:-1]
        knots = memory.recall("knots", lambda: np.quantile(np.unique(x[(x >= low) & (x <= high)]), at), remedy)
    compute = functools.partial(
        spline_basis, name, knots=knots, lower_bound=low, upper_bound=high, extrapolation=extrapolation
    )
    if is_centred:
        constraints = memory.recall("means", lambda: np.nanmean(compute(_finite(x)), axis=0), remedy)
    return _on_finite(x, np.size(knots) + 1, functools.partial(compute, constraints=constraints))


def _knots(memory: Memory, x: np.ndarray, inner: int, knots: Any, bounds: Any) -> tuple[float, list[float], float]:
    remedy = "Give knots= and Boundary.knots=."
    low, high = memory.recall("range", lambda: _range(x), remedy) if bounds is None else sorted(as_numbers(bounds))
    if knots is None and inner % 1:
        raise DataError("Its df must be a whole number.")
    if knots is None and inner < 0:
        raise DataError(f"Its df must be larger by at least {-inner}.")
    if knots is None and inner > 0:
        check_limit(inner, MAX_BASIS, "knots", "The spline", "Lower its df.")
        at = np.linspace(0, 1, int(inner) + 2)[1:-1]
        knots = memory.recall("knots", lambda: _quantile_knots(x, low, high, at), remedy)
    return low, [] if knots is None else sorted(np.atleast_1d(as_numbers(knots)).tolist()), high


def _quantile_knots(x: np.ndarray, low: float, high: float, at: np.ndarray) -> np.ndarray:
    knots = np.quantile(x[(x >= low) & (x <= high)], at)
    # As in R, a knot that ties push onto a boundary moves an eighth of the way to the next one.
    for bound in (low, high):
        on_bound = knots == bound
        if on_bound.all():
            raise DataError(f"Too many values equal {bound:g} to place knots at quantiles. Give knots=.")
        others = knots[~on_bound]
        knots[on_bound] += (others[np.argmin(abs(others - bound))] - bound) / 8
    return knots


def bs(
    memory: Memory,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
    extrapolation: str = "extend",
) -> Basis:
    x = _column(x)
    degree = int(degree)
    low, inner, high = _knots(memory, x, df - degree - intercept if df else 0, knots, Boundary_knots)
    options = {
        "knots": inner,
        "degree": degree,
        "include_intercept": intercept,
        "extrapolation": extrapolation,
    }

    def compute(values: np.ndarray) -> np.ndarray:
        return spline_basis("bs", values, lower_bound=low, upper_bound=high, **options)

    return _on_finite(x, len(inner) + degree + intercept, compute, first=0 if intercept else 1)


def ns(
    memory: Memory,
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> Basis:
    """R's natural spline: cubic B-splines, rotated to have no curvature at the boundary knots."""
    from scipy.interpolate import BSpline  # slow to import, and seldom needed

    x = _column(x)
    low, inner, high = _knots(memory, x, df - 1 - intercept if df else 0, knots, Boundary_knots)

    def compute(values: np.ndarray) -> np.ndarray:
        splines = BSpline([low] * 4 + inner + [high] * 4, np.eye(len(inner) + 4)[:, int(not intercept) :], 3)
        rotation = np.linalg.qr(splines([low, high], 2).T + 0.0, mode="complete").Q[:, 2:]
        inside = np.clip(values, low, high)
        return (splines(inside) + (values - inside)[:, None] * splines(inside, 1)) @ rotation

    return _on_finite(x, len(inner) + 1 + intercept, compute)


def cut(
    memory: Memory,
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: bool = False,
    right: bool | None = None,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Labels | np.ndarray:
    """Intervals are closed on the right, but those of dates on the left, as in R."""
    is_date = Kind.DATE in (kind_of(x), kind_of(breaks))
    if isinstance(breaks, str) or (is_date and np.size(breaks) == 1):
        raise DataError('cut() of dates needs its breaks written out, as in as.Date(c("2020-01-01", "2021-01-01")).')
    right = not is_date if right is None else right
    x = _column(x)
    if np.size(breaks) == 1:
        count = int(np.ravel(breaks)[0])
        check_limit(count, MAX_BASIS, "intervals", "cut()", "Use fewer breaks.")
        low, high = memory.recall("range", lambda: _range(x), "Give the breaks, as in c(0, 10, 20).")
        breaks = np.linspace(low, high, count + 1)
        breaks[[0, -1]] += np.array([-1, 1]) * (high - low) / 1000
    breaks = np.sort(as_numbers(breaks))
    if len(breaks) < 2 or not (breaks[1:] > breaks[:-1]).all():
        raise DataError("It needs at least two breaks, all different.")
    codes = np.searchsorted(breaks, x, side="left" if right else "right") - 1
    if include_lowest:
        codes[x == breaks[0 if right else -1]] = 0 if right else len(breaks) - 2
    codes[codes == len(breaks) - 1] = -1
    if memory.sees_new_rows and (outside := x[(codes < 0) & ~np.isnan(x)]).size:
        warn(
            f"cut() has no interval for {some(_shown(np.unique(outside), is_date))}, outside its breaks "
            f"{some(_shown(breaks[[0, -1]], is_date))}, so those rows are missing. "
            "To cover every value, fit with breaks from -Inf to Inf.",
            DataWarning,
        )
    if labels is False:
        return np.where(codes < 0, np.nan, codes + 1.0)
    if labels is not None:
        names = plain_levels(labels)
    elif is_date:
        names = _shown(breaks[:-1], is_date)
    else:
        names = _interval_names(breaks, right, include_lowest, dig_lab)
    if not len(names) == len(set(names)) == len(breaks) - 1:
        raise DataError(f"It needs {len(breaks) - 1} different labels.")
    return with_order(Labels(codes, names, own_order=True, declared=True, stated=True), bool(ordered_result))


def _shown(numbers: np.ndarray, is_date: bool) -> list[Any]:
    return plain_levels(pd.to_datetime(numbers, unit="D").round("s") if is_date else numbers)


def _interval_names(breaks: np.ndarray, right: bool, include_lowest: bool, fewest_digits: int) -> list[str]:
    for digits in range(min(int(fewest_digits), 17), 18):
        ends = [f"{end:.{digits}g}".replace("inf", "Inf") for end in breaks]
        if len(set(ends)) == len(ends):
            break
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in itertools.pairwise(ends)]
    if include_lowest:
        closed = 0 if right else -1
        names[closed] = f"[{names[closed][1:-1]}]"
    return names


TRANSFORMS: dict[str, Callable[..., Any]] = {
    "scale": scale,
    "center": functools.partial(scale, scale=False),
    "standardize": functools.partial(scale, ddof=0),
    "poly": poly,
    "bs": bs,
    "ns": ns,
    "cr": functools.partial(_cubic, "cr"),
    "cc": functools.partial(_cubic, "cc"),
    "cut": cut,
}
