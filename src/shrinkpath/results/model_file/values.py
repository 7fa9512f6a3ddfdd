"""Records for the values of Python, NumPy and pandas: labels, column names, arrays and a formula's constants."""

import datetime
import math
import re
import zoneinfo
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.results.model_file.record import Record, require

# Of one array. A few bytes could otherwise describe a range, an empty array or padded text of any size.
_MOST_ENTRIES = 2**24
_DTYPE = re.compile(r"bool|object|str|u?int(8|16|32|64)|float(16|32|64)|(datetime|timedelta)64\[(\w{1,2})\]")
_ZONE = re.compile(r"[\w+-]+(/[\w+-]+){0,2}")
_NOT_FINITE = {"nan", "inf", "-inf"}
_ENTRY_TYPES: dict[str, set[type]] = {"b": {bool}, "f": {float, str}, "U": {str}, **{kind: {int} for kind in "iuMm"}}
Unit = Literal["s", "ms", "us", "ns"]


def _array_parts(array: np.ndarray) -> dict[str, Any]:
    require(array.size <= _MOST_ENTRIES, f"it is too large: an array has over {_MOST_ENTRIES:,} entries")
    flat, kind = array.ravel(), array.dtype.kind
    dtype = "str" if kind == "U" else array.dtype.name
    require(_DTYPE.fullmatch(dtype), f"it holds an array of type {dtype}. Convert that to float64 and fit again")
    values: list = (flat.astype(np.int64) if kind in "Mm" else flat).tolist()
    if kind == "f":
        for place in np.flatnonzero(~np.isfinite(flat)).tolist():
            values[place] = repr(values[place])
    return {"dtype": dtype, "shape": list(array.shape), "values": values}


def _array(dtype: str, shape: list[int], values: list) -> np.ndarray:
    require(_DTYPE.fullmatch(dtype), "an array has an unknown type")
    require(len(shape) <= 32 and min(shape, default=0) >= 0, "an array has an impossible shape")
    require(math.prod(shape) == len(values), "an array's shape does not match its number of values")
    require(values or math.prod(filter(None, shape)) <= _MOST_ENTRIES, "an empty array is too large")
    kind = np.dtype(dtype).kind
    if kind == "O":
        return np.fromiter(values, object, len(values)).reshape(shape)
    types = set(map(type, values))
    require(types.issubset(_ENTRY_TYPES[kind]), f"an array of type {dtype} holds other values")
    if kind == "f" and str in types:
        require({x for x in values if isinstance(x, str)} <= _NOT_FINITE, "an array of numbers holds text")
    if kind == "U":
        require(len(values) * max(map(len, values), default=0) <= _MOST_ENTRIES, "an array of text is too large")
    with np.errstate(over="raise"):
        return np.array(values, np.int64 if kind in "Mm" else dtype).astype(dtype, copy=False).reshape(shape)


def _scalar_parts(scalar: np.generic) -> dict[str, Any]:
    parts = _array_parts(np.asarray(scalar))
    return {"dtype": parts["dtype"], "value": parts["values"][0]}


def _scalar(dtype: str, value: Any) -> Any:
    return _array(dtype, [], [value])[()]


def _float(value: Literal["nan", "inf", "-inf"]) -> float:
    return float(value)


def _tuple(items: list) -> tuple:
    return tuple(items)


def _set(items: list) -> set:
    return set(items)


def _frozenset(items: list) -> frozenset:
    return frozenset(items)


def _set_parts(items: set | frozenset) -> dict[str, Any]:
    return {"items": sorted(items, key=repr)}  # so that the same model gives the same file


def _map(keys: list, values: list) -> dict:
    return dict(zip(keys, values, strict=True))


def _range(start: int, stop: int, step: int) -> range:
    require(len(range(start, stop, step)) <= _MOST_ENTRIES, "a range is too large")
    return range(start, stop, step)


def _slice(start: Any, stop: Any, step: Any) -> slice:
    return slice(start, stop, step)


def _bytes(hex: str) -> bytes:
    return bytes.fromhex(hex)


def _decimal(text: str) -> Decimal:
    return Decimal(text)


def _zone_name(zone: datetime.tzinfo | None) -> str | float | None:
    """Its name in the time zone database, or its fixed distance from UTC in seconds."""
    if zone is None:
        return None
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):  # zoneinfo's, or pytz's
        return str(name)
    if (offset := zone.utcoffset(None)) is None:
        raise DataError(f"it holds the time zone {zone!r}. Give that by name, as in 'Europe/Paris', and fit again")
    return offset.total_seconds()


def _zone(name: str | float | None) -> datetime.tzinfo | None:
    if isinstance(name, str):
        require(_ZONE.fullmatch(name), "a time zone has an impossible name")
        return zoneinfo.ZoneInfo(name)
    return None if name is None else datetime.timezone(datetime.timedelta(seconds=name))


def _date(text: str) -> datetime.date:
    return datetime.date.fromisoformat(text)


def _time(text: str) -> datetime.time:
    return datetime.time.fromisoformat(text)


def _iso_parts(value: datetime.date | datetime.time) -> dict[str, Any]:
    return {"text": value.isoformat()}


def _datetime(text: str, zone: str | float | None) -> datetime.datetime:
    moment = datetime.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(_zone(zone))


def _datetime_parts(moment: datetime.datetime) -> dict[str, Any]:
    return {"text": moment.isoformat(), "zone": _zone_name(moment.tzinfo)}


def _timestamp(text: str, zone: str | float | None, unit: Unit) -> pd.Timestamp:
    moment = pd.Timestamp(text).as_unit(unit)
    if zone is None:
        return moment
    checked = _zone(zone)
    # By name, so that pandas picks the library that it uses for the user's own dates. pandas 2 tells them apart.
    return moment.tz_convert(zone if isinstance(zone, str) else checked)


def _timedelta(days: int, seconds: int, microseconds: int) -> datetime.timedelta:
    return datetime.timedelta(days, seconds, microseconds)


def _duration(count: int, unit: Unit) -> pd.Timedelta:
    return pd.Timedelta(np.timedelta64(count, unit))


def _period(ordinal: int, frequency: str) -> pd.Period:
    return pd.Period(ordinal=ordinal, freq=frequency)


def _interval(left: Any, right: Any, closed: str) -> pd.Interval:
    return pd.Interval(left, right, closed)


def _index(labels: list, names: list, objects: bool) -> pd.Index:
    if len(names) > 1:
        require(all(type(label) is tuple and len(label) == len(names) for label in labels), "an index is ragged")
        return pd.MultiIndex.from_tuples(labels, names=names)
    return pd.Index(labels, dtype=object if objects else None, name=names[0], tupleize_cols=False)


def _index_parts(index: pd.Index) -> dict[str, Any]:
    return {"labels": index.tolist(), "names": list(index.names), "objects": index.dtype == object}


def _categorical(codes: np.ndarray, categories: pd.Index, ordered: bool) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, categories, ordered)


def _nullable(items: list) -> Any:
    return pd.array(items)


def _series(values: np.ndarray | pd.api.extensions.ExtensionArray, index: pd.Index, name: Any) -> pd.Series:
    require(len(values) == len(index), "a series does not match its index")
    return pd.Series(values, index, name=name)


def _series_parts(series: pd.Series) -> dict[str, Any]:
    in_numpy = isinstance(series.dtype, np.dtype | pd.StringDtype)
    return {"values": series.to_numpy() if in_numpy else series.array, "index": series.index, "name": series.name}


def _frame(values: np.ndarray, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(values, index, columns)


VALUES = [
    Record("array", np.ndarray, _array, _array_parts),
    Record("scalar", np.generic, _scalar, _scalar_parts),
    Record("float", float, _float, lambda value: {"value": repr(value)}),
    Record("tuple", tuple, _tuple, lambda items: {"items": list(items)}),
    Record("set", set, _set, _set_parts),
    Record("frozenset", frozenset, _frozenset, _set_parts),
    Record("map", dict, _map, lambda mapping: {"keys": list(mapping), "values": list(mapping.values())}),
    Record("range", range, _range),
    Record("slice", slice, _slice),
    Record("bytes", bytes, _bytes, lambda value: {"hex": value.hex()}),
    Record("decimal", Decimal, _decimal, lambda value: {"text": str(value)}),
    Record("date", datetime.date, _date, _iso_parts),
    Record("time", datetime.time, _time, _iso_parts),
    Record("datetime", datetime.datetime, _datetime, _datetime_parts),
    Record("timedelta", datetime.timedelta, _timedelta),
    Record("timestamp", pd.Timestamp, _timestamp, lambda value: _datetime_parts(value) | {"unit": value.unit}),
    Record("duration", pd.Timedelta, _duration, lambda value: {"count": value.asm8.view("i8"), "unit": value.unit}),
    Record("period", pd.Period, _period, lambda value: {"ordinal": value.ordinal, "frequency": value.freqstr}),
    Record("interval", pd.Interval, _interval),
    Record("na", type(pd.NA), lambda: pd.NA),
    Record("nat", type(pd.NaT), lambda: pd.NaT),
    Record("index", pd.Index, _index, _index_parts),
    Record("categorical", pd.Categorical, _categorical),
    Record("pandas_array", pd.api.extensions.ExtensionArray, _nullable, lambda items: {"items": list(items)}),
    Record("series", pd.Series, _series, _series_parts),
    Record("frame", pd.DataFrame, _frame),
]
# These stand for their subclasses too. Any other subclass could behave differently, and is refused.
VALUE_BASES = (np.generic, pd.Index, pd.api.extensions.ExtensionArray)
