"""R's operators, and its functions of numbers that work row by row."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads its slow `special` module only on first use
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError
from shrinkpath.formula import factors
from shrinkpath.formula.dates import TIME_OPERATIONS, as_date, dates_beside, time_arithmetic
from shrinkpath.formula.limits import MAX_BASIS, check_limit
from shrinkpath.formula.values import (
    Basis,
    Kind,
    as_labels,
    as_numbers,
    as_objects,
    as_text,
    as_value,
    blanked,
    is_missing,
    kind_of,
    plain_levels,
    text_of,
)

_WORDS = (Kind.TEXT, Kind.FACTOR)
_DIGITS_OF_A_FLOAT = 15
_SLACK_OF_A_SEQUENCE = 1e-10  # in steps, so that seq(0, 0.3, 0.1) reaches its end


def _truth(holds: Any, missing: Any) -> Any:
    if np.ndim(holds) == 0:
        return np.nan if missing else bool(holds)
    return BooleanArray(np.asarray(holds, dtype=bool), np.broadcast_to(missing, holds.shape).copy())


def arithmetic(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """Where the result is no time, or one side is a plain number, dates and durations are numbers of days."""
    if operation in TIME_OPERATIONS.get((kind_of(left), kind_of(right)), ()):
        return time_arithmetic(operation, left, right)
    return operation(as_numbers(left), as_numbers(right))


def compare(relation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """A comparison that is missing where either side is."""
    kinds = kind_of(left), kind_of(right)
    if kinds[0] is Kind.DATE and kinds[1] in _WORDS:
        right = dates_beside(right, left)
    elif kinds[1] is Kind.DATE and kinds[0] in _WORDS:
        left = dates_beside(left, right)
    elif any(kind in _WORDS for kind in kinds):
        return _compare_text(relation, left, right)
    a, b = as_numbers(left), as_numbers(right)
    return _truth(relation(a, b), np.isnan(a) | np.isnan(b))


def _compare_text(relation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    if relation not in (operator.eq, operator.ne):
        for side, other in ((left, right), (right, left)):
            if kind_of(side) is Kind.TEXT and kind_of(other) is Kind.NUMBER:
                as_numbers(side)  # for the error that shows the text
        raise DataError('Text and factors can be compared with == and != only. Write, say, g %in% c("a", "b").')
    if np.isscalar(left):
        left, right = right, left
    if isinstance(right, str):
        _refuse_words_beside_numbers(left, [right])
    a, b = as_text(left), as_text(right)
    same = is_in(a, b) if isinstance(b, str) and not isinstance(a, str) else as_objects(a) == as_objects(b)
    return _truth(relation(np.asarray(same, dtype=bool), True), is_missing(a) | is_missing(b))


def _refuse_words_beside_numbers(x: Any, choices: list[Any]) -> None:
    """Such a test is never true. In R it may be, if the numbers are dates, as `day + 1` is."""
    if kind_of(x) in (Kind.NUMBER, Kind.DURATION):
        for choice in choices:
            if isinstance(choice, str) and np.isnan(pd.to_numeric(choice, errors="coerce")):
                raise DataError(f"It compares numbers with the text {choice!r}. For a date, write as.Date({choice!r}).")


def is_in(x: Any, choices: Any) -> Any:
    """Never missing, as in R: a missing value is among the choices only if NA is."""
    listed = plain_levels(choices)
    present = [choice for choice in listed if not pd.isna(choice)]
    _refuse_words_beside_numbers(x, present if kind_of(choices) is Kind.TEXT else [])
    if kind_of(x) in _WORDS or kind_of(choices) in _WORDS:
        labels, wanted = as_labels([x] if isinstance(x, str) else x), set(map(text_of, present))
        found = labels.spread((text_of(level) in wanted for level in labels.levels), len(present) < len(listed), bool)
        return _truth(found[0] if isinstance(x, str) else found, False)
    numbers = as_numbers(x)
    found = np.isin(numbers, as_numbers(list(choices) if isinstance(choices, set | range) else choices))
    return _truth(np.where(np.isnan(numbers), len(present) < len(listed), found), False)


def all_of(*conditions: Any) -> Any:
    values = np.broadcast_arrays(*map(as_numbers, conditions))
    fails = np.any([value == 0 for value in values], axis=0)
    return _truth(~fails, np.isnan(values).any(axis=0) & ~fails)


def negate(condition: Any) -> Any:
    return compare(operator.eq, as_numbers(condition), 0)


def any_of(*conditions: Any) -> Any:
    return negate(all_of(*map(negate, conditions)))


def xor(x: Any, y: Any) -> Any:
    return compare(operator.ne, negate(x), negate(y))


def where(test: Any, yes: Any, no: Any) -> Any:
    """Text if either choice is text, and a truth value if both are."""
    kinds = {kind_of(yes), kind_of(no)} - {Kind.UNKNOWN}
    test = as_numbers(test)
    if kinds.intersection(_WORDS):
        yes, no = (np.asarray(as_objects(as_text(choice)), dtype=object) for choice in (yes, no))
        chosen = np.where(test != 0, yes, no)
        return blanked(as_labels(chosen), np.isnan(test)) if chosen.ndim else chosen.item()
    numbers = np.where(np.isnan(test), np.nan, np.where(test != 0, as_numbers(yes), as_numbers(no)))[()]
    return _truth(numbers != 0, np.isnan(numbers)) if kinds == {Kind.LOGICAL} else numbers


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    if Kind.FACTOR in (kind_of(yes), kind_of(no)):
        raise DataError("R's ifelse() would give a factor's codes. For its labels, put it in as.character().")
    if np.ndim(as_numbers(test)) == 0 and not all(map(np.isscalar, (yes, no))):
        raise DataError("With a test that is one value, R's ifelse() gives one value. Write `a if test else b`.")
    return where(test, yes, no)


def log(x: Any, base: Any = None) -> Any:
    x = as_numbers(x)
    if base is None:
        return np.log(x)
    base = as_numbers(base)
    # A ratio of logarithms falls just short of 3 at 1000, which floor() would show.
    return np.select([base == 10, base == 2], [np.log10(x), np.log2(x)], np.log(x) / np.log(base))[()]


def exp10(x: Any) -> Any:
    return 10.0 ** as_numbers(x)


def round_to(x: Any, digits: Any = 0) -> Any:
    """R's rule: the nearer of the two candidates as they are stored, and the even one only if they tie."""
    x, digits = as_numbers(x), np.floor(as_numbers(digits) + 0.5)
    size, power = abs(x), 10.0**digits
    steps = np.floor(size * power)
    down, up = steps / power, np.ceil(size * power) / power
    goes_down = (size - down < up - size) | ((size - down == up - size) & (steps % 2 == 0))
    rounded = np.copysign(np.where(goes_down, down, up), x)
    return np.where(size * power >= 10.0**_DIGITS_OF_A_FLOAT, x, rounded)[()]


def extreme(both: np.ufunc, either: np.ufunc, /, *args: Any, na_rm: bool = False) -> Any:
    """pmin() or pmax(), from the ufunc that needs both values and the one that takes either."""
    return functools.reduce(either if na_rm else both, map(as_numbers, args))


def identity(x: Any) -> Any:
    return x


def is_na(x: Any) -> Any:
    return _truth(is_missing(as_value(x)), False)


def combine(*items: Any) -> np.ndarray:
    """R's c(). One piece of text makes all of it text."""
    values = [value for item in items if item is not None for value in ([item] if np.ndim(item) == 0 else item)]
    if any(isinstance(value, str) for value in values):
        return np.array([None if pd.isna(value) else text_of(value) for value in plain_levels(values)], dtype=object)
    return np.array(values)


def seq(from_: Any = None, to: Any = None, by: Any = None, length_out: Any = None) -> np.ndarray:
    if not all(x is None or (np.ndim(x) == 0 and kind_of(x) is Kind.NUMBER) for x in (from_, to, by, length_out)):
        raise DataError("seq() takes single numbers.")
    if length_out is None:
        if to is None and by is None and from_ is not None:
            return _by_steps(1, from_, None)
        return _by_steps(1 if from_ is None else from_, 1 if to is None else to, by)
    check_limit(length_out, MAX_BASIS, "values", "A sequence", "Take a longer step.")
    steps = np.arange(np.ceil(length_out))
    if from_ is not None and to is not None:
        if by is not None:
            raise DataError("seq() takes by= or length.out= beside its ends, not both.")
        return np.linspace(from_, to, len(steps))
    by = 1 if by is None else by
    return (1 if from_ is None else from_) + steps * by if to is None else to - steps[::-1] * by


def _by_steps(start: float, end: float, by: float | None) -> np.ndarray:
    if by is None:
        by = 1 if end >= start else -1
    if by == 0 or (end - start) / by < 0:
        raise DataError(f"Steps of {by:g} do not lead from {start:g} to {end:g}.")
    count = int((end - start) / by + _SLACK_OF_A_SEQUENCE) + 1
    check_limit(count, MAX_BASIS, "values", "A sequence", "Take a longer step.")
    return np.clip(start + np.arange(count, dtype=np.float64) * by, min(start, end), max(start, end))


def cbind(*columns: Any) -> Basis:
    return Basis.numbered(np.column_stack([as_numbers(column) for column in columns]))


def call_ufunc(ufunc: np.ufunc, /, *args: Any) -> Any:
    if len(args) != ufunc.nin:  # NumPy would take one more as the place to write to
        raise DataError(f"{ufunc.__name__}() takes {ufunc.nin} argument(s), not {len(args)}.")
    numbers = [as_numbers(arg) for arg in args]
    result = ufunc(*numbers)
    if result.dtype != bool:
        return result
    return _truth(result, False if ufunc in (np.isnan, np.isfinite) else np.isnan(sum(numbers)))


def of_one_number(ufunc: np.ufunc, /, x: Any) -> Any:
    return ufunc(as_numbers(x))


def plogis(q: Any) -> Any:
    return scipy.special.expit(as_numbers(q))


def qlogis(p: Any) -> Any:
    return scipy.special.logit(as_numbers(p))


_SAME_IN_NUMPY = "log2 log10 log1p exp exp2 expm1 sqrt abs sign floor trunc sin cos tan sinh cosh tanh"
_OF_ONE_NUMBER = {name: getattr(np, name) for name in _SAME_IN_NUMPY.split()}
_OF_ONE_NUMBER |= {"ceiling": np.ceil, "asin": np.arcsin, "acos": np.arccos, "atan": np.arctan, "asinh": np.arcsinh}
# Any argument of these may be a column.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(of_one_number, ufunc) for name, ufunc in _OF_ONE_NUMBER.items()},
    "log": log,
    "exp10": exp10,
    "plogis": plogis,
    "qlogis": qlogis,
    "round": round_to,
    "ifelse": ifelse,
    "np.where": where,
    "xor": xor,
    "pmin": functools.partial(extreme, np.minimum, np.fmin),
    "pmax": functools.partial(extreme, np.maximum, np.fmax),
    "cbind": cbind,
}
# Only the first argument of these may be.
ROW_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": identity,
    "is.na": is_na,
    "as.numeric": factors.as_numeric,
    "as.double": factors.as_numeric,
    "as.integer": factors.as_integer,
    "as.logical": factors.as_logical,
    "as.character": factors.as_character,
    "as.Date": as_date,
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "ordered": factors.ordered,
    "as.ordered": factors.as_ordered,
    "addNA": factors.add_missing_level,
    "relevel": factors.relevel,
    "C": factors.with_contrasts,
    "c": combine,
    "seq": seq,
}
