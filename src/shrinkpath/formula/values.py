"""What a column or an expression can hold, and the conversions between those kinds.

Numbers are float64 arrays with NaN for missing, truth values are pandas' three-valued BooleanArray,
a factor is Labels, and several numeric columns are a Basis.
"""

import datetime
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError, some

_NUMBER_OBJECTS = {"floating", "integer", "mixed-integer-float", "integer-na", "decimal", "empty"}
_DAY = pd.Timedelta(days=1).as_unit("s")  # in nanoseconds, a span of over 292 years would wrap round
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
MISSING_LEVEL = "<NA>"  # the level that addNA() gives to missing values
GAP_LEVEL = "(missing)"  # and the one that missing="impute" gives them


class Kind(StrEnum):
    """What a column holds, whatever its dtype."""

    NUMBER = "numbers"
    LOGICAL = "truth values"
    DATE = "dates"
    DURATION = "durations"
    TEXT = "text"
    FACTOR = "a factor"
    UNKNOWN = "no values"


_KIND_OF_DTYPE = dict.fromkeys("fiuc", Kind.NUMBER) | {"b": Kind.LOGICAL, "M": Kind.DATE, "m": Kind.DURATION}
_KIND_OF_OBJECTS = dict.fromkeys(_NUMBER_OBJECTS, Kind.NUMBER) | {"boolean": Kind.LOGICAL, "empty": Kind.UNKNOWN}
_KIND_OF_OBJECTS |= dict.fromkeys(("date", "datetime", "datetime64", "period"), Kind.DATE)
_KIND_OF_OBJECTS |= dict.fromkeys(("timedelta", "timedelta64"), Kind.DURATION)


@dataclass(frozen=True)
class Labels:
    """A factor: for each row a position in `levels`, or -1 where it is missing."""

    codes: np.ndarray
    levels: list[Any]
    own_order: bool = False  # the order of the levels was given, not found by sorting
    declared: bool = False  # the user said that this is a factor, so its levels are not second-guessed
    reference: tuple[Any, ...] | None = None  # the levels that relevel() moved to the front, in turn
    contrasts: Any = None
    stated: bool = False  # the formula lists the levels, so their positions do not depend on the rows
    ordered: bool = False  # the formula says that the levels are ordered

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


def kind_of(raw: Any) -> Kind:
    """The kind of a column, a constant, or whatever a function returned."""
    if isinstance(raw, Labels):
        return Kind.FACTOR if raw.declared else Kind.TEXT
    if isinstance(raw, Basis):
        return Kind.NUMBER
    if pd.api.types.is_scalar(raw):
        return Kind.UNKNOWN if pd.isna(raw) else _KIND_OF_OBJECTS.get(infer_dtype([raw]), Kind.TEXT)
    values = raw if hasattr(raw, "dtype") else pd.Series(list(raw), dtype=object)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return Kind.FACTOR
    if isinstance(values.dtype, pd.StringDtype):
        return Kind.TEXT
    if values.dtype.kind in _KIND_OF_DTYPE:
        return _KIND_OF_DTYPE[values.dtype.kind]
    series = pd.Series(values, copy=False)
    if len(series) and isinstance(series.iloc[0], str):  # which spares a pass over a column of text
        return Kind.TEXT
    return _KIND_OF_OBJECTS.get(infer_dtype(series.dropna().to_numpy(dtype=object)), Kind.TEXT)


def whole_number(value: Any, subject: str) -> int:
    """An option that counts something."""
    if np.size(value) != 1 or kind_of(value) is not Kind.NUMBER or np.ravel(value)[0] % 1 or np.ravel(value)[0] < 1:
        raise DataError(f"{subject} must be one whole number, at least 1.")
    return int(np.ravel(value)[0])


def as_value(raw: Any) -> Any:
    """A column, or whatever a function returned, as one of the kinds above. Scalars stay scalars."""
    if isinstance(raw, pd.Series):
        return _series_value(raw)
    if isinstance(raw, Labels | Basis | BooleanArray | str):
        return raw
    if isinstance(raw, datetime.date | np.datetime64 | datetime.timedelta | np.timedelta64):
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
    if not offending:
        return (
            "its numbers are stored as text, which one blank cell or one of spaces is enough to cause. "
            'Convert it with pandas.to_numeric(column, errors="coerce"), which makes such cells missing.'
        )
    return (
        f"holds text: {some(offending)}. If these are numbers, read the file with "
        "pandas.read_csv's na_values=, decimal= or thousands=, or strip any units and use pandas.to_numeric."
    )


def as_labels(raw: Any) -> Labels:
    """As a factor, whatever the values. Blank text is missing."""
    if isinstance(raw, Labels):
        return raw
    if isinstance(raw, list):
        raw = pd.Series(raw)
    array = raw.array if isinstance(raw, pd.Series) else raw
    if isinstance(array, pd.Categorical):
        found = Labels(array.codes, [_plain(level) for level in array.categories.tolist()], True, True)
    else:
        # pandas 2 warns if it is given the wrapper around a NumPy array.
        wrapped = type(array) is pd.arrays.NumpyExtensionArray
        codes, distinct = pd.factorize(array.to_numpy() if wrapped else array)
        found = Labels(codes, [_plain(level) for level in distinct.tolist()])
    levels = [level for level in found.levels if not (isinstance(level, str) and not level.strip())]
    return with_levels(found, list(dict.fromkeys(levels)) if found.own_order else sort_levels(levels))


def _plain(level: Any) -> Any:
    """A value as a level, in one spelling for all the ways in which it can be stored."""
    if isinstance(level, str):
        return unicodedata.normalize("NFC", str(level))  # é may be one character or two
    if isinstance(level, datetime.timedelta | np.timedelta64):
        level = pd.Timedelta(level) / _DAY
    elif isinstance(level, np.datetime64):
        level = pd.Timestamp(level)
    elif isinstance(level, np.generic):
        level = level.item()
    if level is None or level is pd.NaT or level is pd.NA:
        return np.nan
    if isinstance(level, float):
        # R tells levels apart by 15 digits, so 0.1 + 0.2 is 0.3.
        level = level if level.is_integer() else float(f"{level:.15g}")
        # 1.0 is the level 1: a missing value turns a whole column of integers into floats.
        return int(level) if level.is_integer() else level
    if isinstance(level, datetime.datetime) and level.time() == datetime.time():
        return level.date().isoformat()
    return level if isinstance(level, int) else str(level)


def plain_levels(given: Any) -> list[Any]:
    return [_plain(level) for level in ([given] if given is None or pd.api.types.is_scalar(given) else given)]


def text_of(level: Any) -> str:
    """A level as R writes it."""
    return str(level).upper() if isinstance(level, bool) else str(level)


def as_text(raw: Any) -> Any:
    """R's as.character(): Labels that are text and sort as text, or one string, or NaN."""
    if pd.api.types.is_scalar(raw):
        return np.nan if pd.isna(raw) else text_of(_plain(raw))
    labels = as_labels(raw)
    texts = list(map(text_of, labels.levels))
    return with_levels(Labels(labels.codes, texts), sort_levels(texts))


def sort_levels(levels: Iterable[Any]) -> list[Any]:
    """Numbers by size, then text as R sorts it in an English locale (a, A, á, b, B), then the missing level."""
    return sorted(set(levels), key=_sort_key)


def _sort_key(level: Any) -> tuple[Any, ...]:
    if not isinstance(level, str):
        return (0, level)
    if level == MISSING_LEVEL:
        return (2,)
    folded = level.casefold()
    if level.isascii():
        return (1, folded, folded, level.swapcase())
    letters = "".join(x for x in unicodedata.normalize("NFD", folded) if not unicodedata.combining(x))
    return (1, letters, folded, level.swapcase())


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


def respelt_as_numbers(levels: Iterable[Any]) -> list[str]:
    """The text among these whose spelling is lost when it is read as a number, as that of "007" is."""
    numbers = {level: _as_number(level) for level in levels if isinstance(level, str)}
    return [text for text, number in numbers.items() if number is not None and text_of(_plain(number)) != text]


def with_levels(labels: Labels, levels: list[Any]) -> Labels:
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
