"""Dates and durations inside expressions. They stay pandas' own until a number is needed, which is then in days."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.formula.values import Kind, as_numbers, as_objects, as_value, kind_of

TIME_OPERATIONS = {
    (Kind.DATE, Kind.DATE): (operator.sub,),
    (Kind.DATE, Kind.DURATION): (operator.add, operator.sub),
    (Kind.DURATION, Kind.DATE): (operator.add,),
    (Kind.DURATION, Kind.DURATION): (operator.add, operator.sub, operator.truediv, operator.floordiv, operator.mod),
}
_SECONDS_A_DAY = 86_400


def _series(x: Any) -> pd.Series:
    """Without the frame's index, so that two of them are paired by position."""
    return pd.Series([x] if np.ndim(x) == 0 else x).reset_index(drop=True)


def _like(x: Any, series: pd.Series) -> Any:
    return series.iloc[0] if np.ndim(x) == 0 else series


def _time_zone(x: Any) -> Any:
    dtype = _series(x).dtype
    return getattr(dtype.pyarrow_dtype if isinstance(dtype, pd.ArrowDtype) else dtype, "tz", None)


def _as_time(x: Any) -> Any:
    """Durations as timedeltas, and dates as timestamps in UTC."""
    series = _series(x)
    if kind_of(x) is Kind.DURATION:
        return _like(x, pd.to_timedelta(series))
    if isinstance(series.dtype, pd.PeriodDtype):
        series = series.dt.to_timestamp()
    return _like(x, pd.to_datetime(series, utc=True))


def has_time_of_day(column: pd.Series) -> bool:
    return kind_of(column) is Kind.DATE and bool((as_numbers(column) % 1 > 0).any())


def time_arithmetic(operation: Callable[[Any, Any], Any], left: Any, right: Any) -> Any:
    """pandas' exact result for two dates or durations, such as `end - start` or `stay / hour`."""
    zone = _time_zone(left) or _time_zone(right)
    result = operation(_as_time(left), _as_time(right))
    return _like(result, _series(result).dt.tz_convert(zone)) if kind_of(result) is Kind.DATE else result


def _parsed(text: Any, format: str | None = None) -> pd.Series:
    series = _series(as_objects(as_value(text)))
    try:
        return pd.to_datetime(series, format=format or "ISO8601")
    except ValueError as error:
        expected = f"the format {format!r}" if format else 'year, month and day, as in "2020-01-31"'
        first = series[pd.to_datetime(series, format=format or "ISO8601", errors="coerce", utc=True).isna()].dropna()
        if first.empty:
            raise
        raise DataError(f"{first.iloc[0]!r} is not a date written as {expected}.") from error


def dates_beside(text: Any, dates: Any) -> Any:
    """Text that is compared with dates, read in their time zone."""
    parsed = _parsed(text)
    return _like(text, parsed if parsed.dt.tz else parsed.dt.tz_localize(_time_zone(dates)))


def as_date(x: Any, format: Any = None, *, origin: Any = None, tz: str = "UTC") -> Any:
    """The day, without its time. As in R, a time with a zone falls on its day in `tz`, and numbers count days."""
    kind = kind_of(x)
    if kind in (Kind.TEXT, Kind.FACTOR):
        stamps = _parsed(x, format)
    elif kind is Kind.DATE:
        # R's second argument is the time zone for times, and the origin for numbers.
        stamps = _series(_as_time(x)).dt.tz_convert(format if format and "%" not in format else tz)
    elif kind is Kind.DURATION or (isinstance(format, str) and "%" in format and kind is not Kind.UNKNOWN):
        raise DataError("as.Date() takes text, dates, or days since 1970. Write as.Date(as.character(x), format).")
    else:
        start = origin if origin is not None or kind is Kind.UNKNOWN else format
        days = np.floor(as_numbers(x)) + (0 if start is None else as_numbers(as_date(start)))
        stamps = pd.to_datetime(_series(days * _SECONDS_A_DAY), unit="s")
    return _like(x, stamps.dt.tz_localize(None).dt.normalize())
