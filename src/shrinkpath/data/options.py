"""Checks on options, and penalty options spread over the design's columns."""

import difflib
import numbers
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data.schema import Schema
from shrinkpath.errors import DataError, some
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

MOST_LAMBDAS = 10_000


def number(name: str, value: Any, low: float, high: float, *, open_ends: bool = False) -> float:
    """A real number from `low` to `high`."""
    valid = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (valid and (low < value < high if open_ends else low <= value <= high and value < np.inf)):
        wanted = (
            f"between {low:g} and {high:g}" if high < np.inf else f"{'above' if open_ends else 'of at least'} {low:g}"
        )
        raise DataError(f"{name} must be a number {wanted}, not {value!r}.")
    return float(value)


def count(name: str, value: Any, low: int, high: float = np.inf) -> int:
    if number(name, value, low, high) % 1:
        raise DataError(f"{name} must be a whole number, not {value!r}.")
    return int(value)


def max_nonzero(value: Any) -> int | None:
    return None if value is None else count("max_nonzero", value, 0)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | int) or value not in (True, False):
        raise DataError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choices(name: str, values: Any, low: float, high: float) -> list[float]:
    """One number or several, without repeats."""
    found = list(dict.fromkeys(number(name, value, low, high) for value in np.atleast_1d(values).tolist()))
    if not found:
        raise DataError(f"{name} needs at least one value.")
    return found


def decreasing(lambdas: Any) -> np.ndarray:
    """The distinct λ values, largest first."""
    try:
        values = np.array(lambdas, np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise DataError(f"lambdas must be numbers, not {lambdas!r}.") from None
    if values.ndim != 1 or not 1 <= len(values) <= MOST_LAMBDAS:
        raise DataError(f"lambdas must be a list of 1 to {MOST_LAMBDAS:,} numbers, not of shape {values.shape}.")
    if not (values[1:] < values[:-1]).all():
        values = np.unique(values)[::-1].copy()
    if not (values[-1] >= 0 and values[0] < np.inf):
        wrong = values[~((values >= 0) & (values < np.inf))]
        raise DataError(f"lambdas must be finite and not negative, not {some(wrong)}.")
    return values


def elastic_net(schema: Schema, l1_ratio: float, factor: Any, lower: Any, upper: Any, groups: Any) -> ElasticNetPenalty:
    factors = _by_column(schema, "penalty_factor", factor, 1.0)
    lower, upper = _by_column(schema, "lower", lower, -np.inf), _by_column(schema, "upper", upper, np.inf)
    for name, values, sign in (("penalty_factor", factors, 1), ("lower", lower, -1), ("upper", upper, 1)):
        if values is not None and len(wrong := (~(sign * values >= 0)).nonzero()[0]):
            raise DataError(
                f"{name} must be at {'least' if sign > 0 else 'most'} 0, "
                f"but is {values[wrong[0]]:g} for {some([schema.names[j] for j in wrong])}."
            )
    codes = _group_codes(schema, groups)
    if factors is not None:
        finite = np.isfinite(factors)
        if codes is not None:
            _require_one_factor_a_group(schema, factors, codes, finite)
        factors = factors / (factors[finite].mean() if factors[finite].any() else 1)
    return ElasticNetPenalty(l1_ratio, factors, lower, upper, codes)


def _by_column(schema: Schema, option: str, value: Any, default: float) -> np.ndarray | None:
    if value is None:
        return None
    value = _by_name_if_labelled(option, value)
    values = np.full(schema.p, default)
    try:
        if isinstance(value, Mapping):
            for columns, given in _named(schema, option, value):
                values[columns] = given
        elif np.ndim(value) == 0 or np.shape(value) == (schema.p,):
            values[:] = value
        else:
            raise DataError(f"{option} has {np.size(value):,} values, but the design has {schema.p:,} columns.")
    except (TypeError, ValueError) as error:
        raise (error if isinstance(error, DataError) else DataError(f"{option} must hold numbers ({error}).")) from None
    return None if (values == default).all() else values


def _by_name_if_labelled(option: str, value: Any) -> Any:
    """A Series as a dict, unless its index only counts its entries."""
    if not isinstance(value, pd.Series) or value.index.equals(pd.RangeIndex(len(value))):
        return value
    if value.index.has_duplicates:
        raise DataError(f"{option} names {some(value.index[value.index.duplicated()].tolist())} more than once.")
    return value.to_dict()


def named_columns(schema: Schema, option: str, names: Any) -> np.ndarray:
    """The columns that one or several names of terms or columns stand for, in order."""
    names = list(names) if pd.api.types.is_list_like(names) else [names]
    found = _named(schema, option, dict.fromkeys(names))
    return np.unique([j for columns, _ in found for j in columns]).astype(np.int64)


def _named(schema: Schema, option: str, values: Mapping) -> list[tuple[list[int], Any]]:
    """Each entry's columns and value. A term comes before its own columns, whose entries then win."""
    exact: dict[Any, list[int]] = defaultdict(list)
    for j, (name, term) in enumerate(zip(schema.names, schema.terms, strict=True)):
        for key in {name, term}:
            exact[key].append(j)
    found = []
    for key, value in values.items():
        if key in exact:
            found.append((exact[key], value))
        elif schema.encoder is None and isinstance(key, numbers.Integral) and 0 <= int(key) < schema.p:
            found.append(([int(key)], value))
        elif len(alike := [name for name in exact if _spelling(name) == _spelling(key)]) == 1:
            found.append((exact[alike[0]], value))
        else:
            nearest = difflib.get_close_matches(str(key), list(map(str, exact)), n=1)
            hint = (
                f"Did you mean {nearest[0]!r}?"
                if nearest
                else f"The terms are {some(list(dict.fromkeys(schema.terms)))}."
            )
            raise DataError(f"{option} names {key!r}, which is not a term or a column of the model. {hint}")
    return sorted(found, key=lambda entry: -len(entry[0]))


def _spelling(name: Any) -> list[str]:
    """A name without the spacing, quoting and order of factors that formulas ignore."""
    return sorted("".join(str(name).split()).replace("`", "").replace('"', "'").split(":"))


def _group_codes(schema: Schema, groups: Any) -> np.ndarray | None:
    if groups is None:
        return None
    labels = schema.terms if isinstance(groups, str) and groups == "terms" else _by_name_if_labelled("groups", groups)
    if isinstance(labels, Mapping):
        entries = _named(schema, "groups", labels)
        labels = [object() for _ in range(schema.p)]  # a column that is not named is a group of its own
        for columns, label in entries:
            for j in columns:
                labels[j] = label
    if np.ndim(labels) != 1 or len(labels) != schema.p:
        raise DataError(f'groups must be "terms", a dict by name, or one label for each of the {schema.p:,} columns.')
    codes = pd.factorize(pd.Series(labels))[0]
    if (codes < 0).any():
        raise DataError(f"groups has no label for column {schema.names[codes.argmin()]!r}.")
    return codes.astype(np.int64)


def _require_one_factor_a_group(schema: Schema, factors: np.ndarray, codes: np.ndarray, finite: np.ndarray) -> None:
    shared = np.zeros(schema.p)
    shared[codes[finite]] = factors[finite]
    if len(odd := (finite & (shared[codes] != factors)).nonzero()[0]):
        members = [schema.names[j] for j in (codes == codes[odd[0]]).nonzero()[0]]
        raise DataError(f"The columns of a group share one penalty factor, but {some(members)} do not.")
