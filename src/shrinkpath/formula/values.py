"""What a column or an expression can hold, and the conversions between those kinds.

Numbers are float64 arrays with NaN for missing, truth values are pandas' three-valued BooleanArray,
a factor is Labels, and several numeric columns are a Basis.
"""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError, some

_NUMBER_OBJECTS = {"floating", "integer", "mixed-integer-float", "integer-na", "decimal", "empty"}
_DAY = pd.Timedelta(days=1)
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")


@dataclass(frozen=True)
class Labels:
    """A factor: for each row a position in `levels`, or -1 where it is missing."""

    codes: np.ndarray
    levels: list[Any]
    own_order: bool = False  # the order of the levels was given, not found by sorting
    declared: bool = False  # the user said that this is a factor, so its levels are not second-guessed
    reference: Any = None
    contrasts: Any = None

    def __getitem__(self, rows: Any) -> "Labels":
        return replace(self, codes=self.codes[rows])

    def __len__(self) -> int:
        return len(self.codes)

    def spread(self, by_level: Any, missing: Any, dtype: Any) -> np.ndarray:
        """One value a row from one value a level."""
        return np.array([*by_level, missing], dtype=dtype)[self.codes]

    def present(self) -> list[Any]:
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)
        return [self.levels[code] for code in np.flatnonzero(counts[1:])]


@dataclass(frozen=True)
class Basis:
    """Several numeric columns that one expression gives, such as a spline."""

    matrix: np.ndarray
    fields: tuple[str, ...]

    @classmethod
    def numbered(cls, matrix: np.ndarray, first: int = 1) -> "Basis":
        return cls(matrix, tuple(str(first + j) for j in range(matrix.shape[1])))

    def __getitem__(self, rows: Any) -> "Basis":
        return Basis(self.matrix[rows], self.fields)

    def __len__(self) -> int:
        return len(self.matrix)


def as_value(raw: Any) -> Any:
    """A column, or whatever a function returned, as one of the kinds above. Scalars stay scalars."""
    if isinstance(raw, pd.Series):
        return _series_value(raw)
    if isinstance(raw, Labels | Basis | BooleanArray | str):
        return raw
    if isinstance(raw, datetime.date | np.datetime64):
        return _series_value(pd.Series([raw]))[0]
    if np.ndim(raw) == 0:
        return np.float64(np.nan if raw is None else raw)
    if np.ndim(raw) == 2:
        return Basis.numbered(np.asarray(raw, dtype=np.float64), first=0)
    if isinstance(raw, np.ndarray) and raw.dtype == np.float64:
        return raw
    return _series_value(pd.Series(raw))


def _series_value(series: pd.Series) -> Any:
    kind = series.dtype.kind
    if kind == "c":
        raise DataError(f"Column {series.name!r} holds complex numbers. Use their real and imaginary parts.")
    if kind in "fiu":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(series.dtype, pd.CategoricalDtype | pd.StringDtype):
        return as_labels(series)
    holds = infer_dtype(series.dropna().to_numpy(dtype=object)) if kind == "O" else ""
    if kind == "b" or holds == "boolean":
        return pd.array(series, dtype="boolean")
    if holds == "period":
        return _series_value(pd.Series(pd.PeriodIndex(series).to_timestamp()))
    if kind == "M" or holds in ("date", "datetime", "datetime64"):
        return ((pd.to_datetime(series, utc=True) - _EPOCH) / _DAY).to_numpy(np.float64, na_value=np.nan)
    if kind == "m" or holds == "timedelta":
        return (pd.to_timedelta(series) / _DAY).to_numpy(np.float64, na_value=np.nan)
    if holds in _NUMBER_OBJECTS:
        return series.to_numpy(dtype=object, na_value=np.nan).astype(np.float64)
    return as_labels(series)


def as_numbers(raw: Any) -> Any:
    """As float64; text is an error that shows it."""
    value = as_value(raw)
    if isinstance(value, BooleanArray):
        return value.to_numpy(dtype=np.float64, na_value=np.nan)
    if isinstance(value, Basis):
        return value.matrix
    if isinstance(value, Labels):
        if levels := value.present():
            subject = f"Column {raw.name!r}" if getattr(raw, "name", None) is not None else "A factor"
            raise DataError(f"{subject} must be numeric here, but {describe_text(levels)}")
        return np.full(len(value), np.nan)
    if isinstance(value, str):
        raise DataError(f"A number is needed in place of the text {value!r}.")
    return value


def describe_text(levels: Sequence[Any]) -> str:
    """The values that keep a column from being numeric, and what to do about them."""
    parsed = pd.to_numeric(pd.Series(levels, dtype=object), errors="coerce")
    offending = [level for level, bad in zip(levels, parsed.isna(), strict=True) if bad]
    return (
        f"holds text: {some(offending or levels)}. If these are numbers, read the file with "
        "pandas.read_csv's na_values=, decimal= or thousands=, or strip any units and use pandas.to_numeric."
    )


def as_labels(raw: Any) -> Labels:
    """As a factor, whatever the values. Blank text is missing."""
    if isinstance(raw, Labels):
        return raw
    array = raw.array if isinstance(raw, pd.Series) else raw
    if isinstance(array, pd.Categorical):
        found = Labels(array.codes, [_plain(level) for level in array.categories.tolist()], True, True)
    else:
        # pandas 2 warns if it is given the wrapper around a NumPy array.
        wrapped = type(array) is pd.arrays.NumpyExtensionArray
        codes, distinct = pd.factorize(array.to_numpy() if wrapped else array)
        found = Labels(codes, [_plain(level) for level in distinct.tolist()])
    levels = [level for level in found.levels if not (isinstance(level, str) and not level.strip())]
    return _with_levels(found, list(dict.fromkeys(levels)) if found.own_order else sort_levels(levels))


def _plain(level: Any) -> Any:
    """1.0 is the level 1: a missing value turns a whole column of integers into floats."""
    if isinstance(level, np.generic):
        level = level.item()
    if isinstance(level, float):
        return int(level) if level.is_integer() else level
    if isinstance(level, datetime.datetime) and level.time() == datetime.time():
        return level.date().isoformat()
    return level if isinstance(level, str | int) else str(level)


def plain_levels(given: Any) -> list[Any]:
    return [_plain(level) for level in ([given] if np.ndim(given) == 0 else given)]


def sort_levels(levels: Iterable[Any]) -> list[Any]:
    """Numbers by size, then text as R sorts it in an English locale: a, A, b, B."""
    return sorted(set(levels), key=lambda x: (1, x.casefold(), x.swapcase()) if isinstance(x, str) else (0, x, ""))


class LevelIndex:
    """Finds a level whether it arrives as the number 1 or as the text "1"; -1 if it is not there."""

    def __init__(self, levels: Sequence[Any]) -> None:
        self._exact = {level: code for code, level in enumerate(levels)}
        self._respelt: dict[Any, int] = {}
        for level, code in self._exact.items():
            number = _as_number(level) if isinstance(level, str) else None
            if number is not None:  # 1 could be either of "1" and "01", so it matches neither
                self._respelt[number] = -1 if number in self._respelt else code

    def find(self, level: Any) -> int:
        if level in self._exact:
            return self._exact[level]
        if isinstance(level, str):
            return self._exact.get(_as_number(level), -1)
        return self._respelt.get(level, -1)


def _as_number(text: str) -> float | None:
    try:
        return {"true": 1.0, "false": 0.0}[text.lower()] if text.isalpha() else float(text)
    except (KeyError, ValueError):
        return None


def _with_levels(labels: Labels, levels: list[Any]) -> Labels:
    """The same rows coded against other levels; a value that is not among them becomes missing."""
    if levels == labels.levels:
        return labels
    exact = {level: code for code, level in enumerate(levels)}
    return replace(labels, codes=labels.spread((exact.get(x, -1) for x in labels.levels), -1, np.int32), levels=levels)


def is_missing(value: Any) -> np.ndarray:
    """Which rows of a value are missing."""
    if isinstance(value, Labels):
        return value.codes < 0
    if isinstance(value, Basis):
        return np.asarray(np.isnan(value.matrix).any(axis=1))
    return np.asarray(pd.isna(value))


def blanked(value: Any, rows: np.ndarray) -> Any:
    """The value with these rows made missing."""
    if isinstance(value, Labels):
        return replace(value, codes=np.where(rows, -1, value.codes))
    if isinstance(value, Basis):
        return replace(value, matrix=np.where(rows[:, None], np.nan, value.matrix))
    if isinstance(value, BooleanArray):
        return BooleanArray(value.to_numpy(dtype=bool, na_value=False), value.isna() | rows)
    return np.where(rows, np.nan, value)


def as_objects(value: Any) -> Any:
    """Labels as one Python object a row; anything else as numbers."""
    if isinstance(value, Labels):
        return value.spread(value.levels, None, object)
    return value if isinstance(value, str) else as_numbers(value)
