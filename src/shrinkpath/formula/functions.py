"""R's operators and functions that work row by row, and those that sum up a column."""

import functools
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads its slow `special` module only on first use
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError, some
from shrinkpath.formula.limits import MAX_BASIS, check_limit
from shrinkpath.formula.values import (
    Basis,
    Labels,
    LevelIndex,
    as_labels,
    as_numbers,
    as_objects,
    as_value,
    blanked,
    is_missing,
    plain_levels,
)


def _truth(holds: Any, missing: Any) -> Any:
    if np.ndim(holds) == 0:
        return np.nan if missing else bool(holds)
    return BooleanArray(np.asarray(holds, dtype=bool), np.broadcast_to(missing, holds.shape).copy())


def compare(relation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """A comparison that is missing where either side is."""
    a, b = as_value(left), as_value(right)
    if relation not in (operator.eq, operator.ne) or not any(isinstance(v, Labels | str) for v in (a, b)):
        a, b = as_numbers(left), as_numbers(right)
        return _truth(relation(a, b), np.isnan(a) | np.isnan(b))
    if pd.api.types.is_scalar(a):
        left, right, a, b = right, left, b, a
    same = _is_among(left, right) if pd.api.types.is_scalar(b) else as_objects(a) == as_objects(b)
    return _truth(relation(same, True), is_missing(a) | is_missing(b))


def _is_among(x: Any, choices: Any) -> np.ndarray:
    labels, index = as_labels(x), LevelIndex(plain_levels(choices))
    return labels.spread((index.find(level) >= 0 for level in labels.levels), False, bool)


def is_in(x: Any, choices: Any) -> Any:
    return _truth(_is_among(x, choices), is_missing(as_value(x)))


def all_of(*conditions: Any) -> Any:
    values = np.broadcast_arrays(*map(as_numbers, conditions))
    fails = np.any([value == 0 for value in values], axis=0)
    return _truth(~fails, np.isnan(values).any(axis=0) & ~fails)


def negate(condition: Any) -> Any:
    return compare(operator.eq, as_numbers(condition), 0)


def any_of(*conditions: Any) -> Any:
    return negate(all_of(*map(negate, conditions)))


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    test, yes, no = as_numbers(test), as_objects(as_value(yes)), as_objects(as_value(no))
    if any(np.asarray(choice).dtype.kind != "f" for choice in (yes, no)):
        yes, no = np.asarray(yes, dtype=object), np.asarray(no, dtype=object)
    return blanked(as_value(np.where(test != 0, yes, no)), np.isnan(test))


def log(x: Any, base: Any = None) -> Any:
    return np.log(as_numbers(x)) if base is None else np.log(as_numbers(x)) / np.log(as_numbers(base))


def exp10(x: Any) -> Any:
    return 10.0 ** as_numbers(x)


def round_to(x: Any, digits: int = 0) -> Any:
    return np.round(as_numbers(x), int(digits))


def _extreme(both: np.ufunc, either: np.ufunc, *args: Any, na_rm: bool = False) -> Any:
    return functools.reduce(either if na_rm else both, map(as_numbers, args))


def identity(x: Any) -> Any:
    return x


def is_na(x: Any) -> Any:
    return _truth(is_missing(as_value(x)), False)


def as_numeric(x: Any) -> Any:
    """Text is read as numbers. A factor's codes, which R gives, would depend on the levels at hand."""
    value = as_value(x)
    if not isinstance(value, Labels):
        return as_numbers(value)
    numbers = pd.to_numeric(pd.Series(value.levels, dtype=object), errors="coerce")
    return value.spread(numbers, np.nan, np.float64)


def as_integer(x: Any) -> Any:
    return np.trunc(as_numeric(x))


def as_date(x: Any, format: str = "ISO8601") -> Any:
    return as_value(pd.to_datetime(x, format=format))


def factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Labels:
    """`ordered` changes nothing: ordered factors get treatment coding too."""
    found = replace(as_labels(x), declared=True)
    if levels is None:
        if labels is not None:
            raise DataError("factor() needs levels= beside labels=, so that new data is labelled alike.")
        return found
    levels = plain_levels(levels)
    names = levels if labels is None else plain_levels(labels)
    if len(names) != len(levels):
        raise DataError(f"factor() has {len(levels)} levels but {len(names)} labels: {some(names)}.")
    distinct = {name: code for code, name in enumerate(dict.fromkeys(names))}
    places = map(LevelIndex(levels).find, found.levels)
    codes = found.spread((distinct[names[place]] if place >= 0 else -1 for place in places), -1, np.int32)
    return Labels(codes, list(distinct), own_order=True, declared=True)


def relevel(x: Any, ref: Any) -> Labels:
    return replace(factor(x), reference=plain_levels(ref)[0])


def with_contrasts(x: Any, contrasts: Any = None, levels: Any = None) -> Labels:
    return replace(factor(x, levels), contrasts=contrasts)


def combine(*items: Any) -> np.ndarray:
    parts = [np.atleast_1d(item) for item in items]
    return np.concatenate(parts) if parts else np.empty(0)


def seq(start: float, to: float, by: float | None = None, length_out: int | None = None) -> np.ndarray:
    if length_out is None:
        by = by or (1 if to >= start else -1)
        length_out = int((to - start) / by + 1e-10) + 1
        to = start + by * (length_out - 1)
    check_limit(length_out, MAX_BASIS, "values", "A sequence", "Take a longer step.")
    return np.linspace(start, to, int(length_out))


def cbind(*columns: Any) -> Basis:
    return Basis.numbered(np.column_stack([as_numbers(column) for column in columns]))


def _statistic(function: Callable[..., Any], x: Any, *args: Any, na_rm: bool = True, **options: Any) -> Any:
    """Missing values are always left out, since they would otherwise cost every row."""
    numbers = as_numbers(x)
    return function(numbers[~np.isnan(numbers)], *args, **options)


def _quantile(x: np.ndarray, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> Any:
    return np.quantile(x, probs)


def _mean(x: np.ndarray) -> Any:
    return np.mean(x)


def _overall(function: Callable[..., Any], x: np.ndarray, *others: Any) -> Any:
    return function(np.concatenate([x, *(np.atleast_1d(as_numbers(other)) for other in others)]))


_UFUNC_NAMES = "log2 log10 log1p exp exp2 expm1 sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
_UFUNCS = {name: getattr(np, name) for name in _UFUNC_NAMES.split()} | {
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "asinh": np.arcsinh,
}


def by_row(ufunc: np.ufunc) -> Callable[..., Any]:
    return functools.partial(_call_ufunc, ufunc)


def _call_ufunc(ufunc: np.ufunc, *args: Any) -> Any:
    if len(args) != ufunc.nin:  # NumPy would take one more as the place to write to
        raise DataError(f"{ufunc.__name__}() takes {ufunc.nin} argument(s), not {len(args)}.")
    numbers = [as_numbers(arg) for arg in args]
    result = ufunc(*numbers)
    if result.dtype != bool:
        return result
    return _truth(result, False if ufunc in (np.isnan, np.isfinite) else np.isnan(sum(numbers)))


def _call_special(name: str, *args: Any) -> Any:
    return _call_ufunc(getattr(scipy.special, name), *args)


ROW_FUNCTIONS: dict[str, Callable[..., Any]] = {name: by_row(ufunc) for name, ufunc in _UFUNCS.items()} | {
    "plogis": functools.partial(_call_special, "expit"),
    "qlogis": functools.partial(_call_special, "logit"),
    "I": identity,
    "log": log,
    "exp10": exp10,
    "round": round_to,
    "ifelse": ifelse,
    "np.where": ifelse,
    "pmin": functools.partial(_extreme, np.minimum, np.fmin),
    "pmax": functools.partial(_extreme, np.maximum, np.fmax),
    "is.na": is_na,
    "as.numeric": as_numeric,
    "as.integer": as_integer,
    "as.Date": as_date,
    "as.character": factor,
    "factor": factor,
    "as.factor": factor,
    "ordered": factor,
    "relevel": relevel,
    "C": with_contrasts,
    "c": combine,
    "seq": seq,
    "cbind": cbind,
}

STATISTICS: dict[str, Callable[..., Any]] = {
    name: functools.partial(_statistic, function)
    for name, function in dict[str, Callable[..., Any]](
        mean=_mean,
        median=np.median,
        sd=functools.partial(np.std, ddof=1),
        var=functools.partial(np.var, ddof=1),
        min=functools.partial(_overall, np.min),
        max=functools.partial(_overall, np.max),
        sum=functools.partial(_overall, np.sum),
        quantile=_quantile,
    ).items()
}
