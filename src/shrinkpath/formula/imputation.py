"""missing="impute": what fills the gaps of each column, learnt from the training rows."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from pandas.arrays import BooleanArray

from shrinkpath.errors import some
from shrinkpath.formula.expressions import Call, Column, Constant, Expression, Node, Role
from shrinkpath.formula.frames import Table
from shrinkpath.formula.functions import ROW_FUNCTIONS, identity
from shrinkpath.formula.plan import Plan
from shrinkpath.formula.values import GAP_LEVEL, Labels, as_labels, as_numbers, as_value, is_missing

# These say what kind of values a column holds, so a gap is filled in their result: factor(k) gets a level.
_CONVERTER_NAMES = ("factor", "as.factor", "as.character", "ordered", "relevel", "C", "as.numeric", "as.integer")
_CONVERTERS = [*(ROW_FUNCTIONS[name] for name in (*_CONVERTER_NAMES, "as.Date")), pd.to_datetime, pd.to_numeric]
# These test for gaps or fill them, so their first argument keeps its gaps.
_GAP_FUNCTIONS = [ROW_FUNCTIONS["is.na"], pd.isna, pd.notna, np.isnan, np.isfinite, np.nan_to_num]
_GAP_METHODS = ("fillna", "isna", "isnull", "notna", "notnull")

_SORTED_AT_ONCE = 1_000_000  # values, which bounds the memory that the medians of a wide frame need


@dataclass(frozen=True)
class Fill:
    """What stands in for a gap. `kind` is "level", "logical", "number", "date" or "duration".

    A date or a duration is held as ISO 8601 text.
    """

    kind: str
    value: str | float | bool

    def __call__(self, raw: Any, column: pd.Series) -> Any:
        """`raw`, which is the column or a conversion of it, filled where the column has gaps."""
        gaps = is_missing(as_value(column))
        if not gaps.any():
            return raw
        if self.kind == "level":
            labels = as_labels(raw)
            levels = labels.levels if self.value in labels.levels else [*labels.levels, self.value]
            codes = np.where(gaps, np.intp(levels.index(self.value)), labels.codes)
            return replace(labels, codes=codes, levels=levels)
        if gaps.all():  # a column of nothing but gaps may have any dtype
            return pd.Series(self._scalar(), range(len(gaps)), name=column.name)
        kind = _kind_of(raw)
        if kind == self.kind == "date":
            dates = _as_dates(raw)
            return dates.mask(gaps, pd.to_datetime(self.value, utc=True).tz_convert(dates.dt.tz))
        if kind == self.kind == "duration":
            return _as_durations(raw).mask(gaps, self._scalar())
        if kind == self.kind == "logical":
            return pd.Series(as_value(raw).fillna(self.value), name=column.name)
        if kind in ("number", "logical") and self.kind in ("number", "logical"):
            return pd.Series(np.where(gaps, float(self.value), as_numbers(raw)), name=column.name)
        return raw  # not the kind that was fitted, which is for its reader to report

    def _scalar(self) -> Any:
        if self.kind == "date":
            return pd.Timestamp(self.value)
        return pd.Timedelta(self.value) if self.kind == "duration" else self.value


@dataclass
class FilledColumn(Column):
    """A column that is read with its gaps filled."""

    fill: Fill

    def evaluate(self, table: Table) -> Any:
        column = table.column(self.name)
        return self.fill(column, column)


@dataclass
class Imputation:
    """All that is learnt, as plain data."""

    medians: list[float] = field(default_factory=list)  # of the plan's block
    fills: dict[str, Fill] = field(default_factory=dict)  # of other columns, and of conversions such as factor(k)
    marked: list[str] = field(default_factory=list)  # the columns that get an is.na() term
    empty: list[str] = field(default_factory=list)  # the columns that had no value to learn from

    @classmethod
    def learn(cls, plan: Plan, table: Table, rows: np.ndarray | None) -> "Imputation":
        """From these rows of the table, or from all."""
        used = slice(None) if rows is None else rows
        learnt = cls()
        gappy = learnt._learn_block(plan.block, table, used)
        for source in _sources(plan):
            if source.key in learnt.fills:
                continue
            raw = Expression(source.label, source.node, handles_missing=True).evaluate(table, identity)
            gaps = table.gaps([source.column])[used, 0]
            learnt.fills[source.key] = fill = _learn_fill(raw, used, bool(gaps.any()))
            if gaps.all() and fill.kind != "level":
                learnt.empty.append(source.column)
            elif gaps.any() and fill.kind != "level":
                gappy.append(source.column)
        learnt.marked = sorted(set(gappy), key=table.position)
        return learnt

    def _learn_block(self, names: list[str], table: Table, used: slice | np.ndarray) -> list[str]:
        """Returns the columns that have both gaps and values."""
        block = table.matrix(names)
        gappy: list[str] = []
        step = max(1, _SORTED_AT_ONCE // len(block))
        for start in range(0, len(names), step):
            part = block[used, start : start + step]
            medians, counts = _medians(part)
            self.medians += medians.tolist()
            gappy += itertools.compress(names[start : start + step], (counts > 0) & (counts < len(part)))
        for j in np.flatnonzero(np.equal(self.medians, 0.5)):
            if table.column(names[j]).dtype.kind == "b":  # a tie is False, as for a logical outside the block
                self.medians[j] = 0.0
        return gappy

    def attach(self, plan: Plan) -> None:
        """Make the variables of a freshly read plan fill their columns."""
        for source in list(_sources(plan)):
            fill = self.fills[source.key]
            if isinstance(source.node, Column):
                source.replace_by(FilledColumn(source.column, fill))
            else:
                source.replace_by(Call(fill, Role.ROW, [source.node, Column(source.column)]))
        for expression in plan.variables.values():
            expression.handles_missing = True
        self._leave_out_functions_of_empty_columns(plan)

    def _leave_out_functions_of_empty_columns(self, plan: Plan) -> None:
        """An empty column is all zeros, which gets no coefficient. Its logarithm or spline does not exist."""
        undefined = {
            number: expression.label
            for number, expression in plan.variables.items()
            if isinstance(expression.root, Call) and not set(self.empty).isdisjoint(expression.columns)
        }
        if undefined:
            plan.terms = [term for term in plan.terms if undefined.keys().isdisjoint(term)]
            remaining = set(itertools.chain.from_iterable(plan.terms))
            plan.variables = {number: x for number, x in plan.variables.items() if number in remaining}
            plan.doubts.append(f"Terms with {some(list(undefined.values()))} were left out: the column is empty.")


@dataclass(frozen=True)
class _Source:
    """A place where a variable reads a column: by itself, or through a converter."""

    key: str
    label: str
    column: str
    node: Node
    replace_by: Callable[[Node], None]


def _sources(plan: Plan) -> Iterator[_Source]:
    for expression in plan.variables.values():
        for number, (node, replace_by) in enumerate(_places(expression.root, _root_setter(expression))):
            if isinstance(node, Column):
                yield _Source(node.name, expression.label, node.name, node, replace_by)
            else:
                (column,) = Expression(expression.label, node).columns
                yield _Source(f"{expression.label} [{number}]", expression.label, column, node, replace_by)


def _root_setter(expression: Expression) -> Callable[[Node], None]:
    return lambda node: setattr(expression, "root", node)


def _item_setter(container: Any, key: Any) -> Callable[[Node], None]:
    return lambda node: container.__setitem__(key, node)


def _places(node: Node, replace_by: Callable[[Node], None]) -> Iterator[tuple[Node, Callable[[Node], None]]]:
    """The nodes whose gaps are filled, each with the means to put another node in its place."""
    if isinstance(node, Column) or _converts_a_column(node):
        yield node, replace_by
    elif isinstance(node, Call):
        first_filled = 1 if _looks_at_gaps(node) else 0
        for position in range(first_filled, len(node.args)):
            yield from _places(node.args[position], _item_setter(node.args, position))
        for name, option in node.options.items():
            yield from _places(option, _item_setter(node.options, name))


def _converts_a_column(node: Node) -> bool:
    if not isinstance(node, Call) or node.function not in _CONVERTERS:
        return False
    variable = [arg for arg in (*node.args, *node.options.values()) if not isinstance(arg, Constant)]
    return len(variable) == 1 and isinstance(variable[0], Column)


def _looks_at_gaps(call: Call) -> bool:
    # A ufunc is the first argument of a partial function, and a method's name follows its target.
    ufunc = next(iter(getattr(call.function, "args", ())), None)
    if any(known is call.function or known is ufunc for known in _GAP_FUNCTIONS):
        return True
    name = call.args[1].value if len(call.args) > 1 and isinstance(call.args[1], Constant) else None
    return call.role is Role.FOREIGN and isinstance(name, str) and name in _GAP_METHODS


def _kind_of(raw: Any) -> str:
    value = as_value(raw)
    if isinstance(value, Labels):
        return "level"
    if isinstance(value, BooleanArray):
        return "logical"
    if isinstance(raw, pd.Series) and raw.dtype.kind in "OMm":
        holds = infer_dtype(raw.dropna().to_numpy(dtype=object)) if raw.dtype.kind == "O" else ""
        if raw.dtype.kind == "M" or holds in ("date", "datetime", "datetime64", "period"):
            return "date"
        if raw.dtype.kind == "m" or holds == "timedelta":
            return "duration"
    return "number"


def _as_dates(series: pd.Series) -> pd.Series:
    """In microseconds, so that a median fits whatever the unit was."""
    if infer_dtype(series, skipna=True) == "period":
        return pd.Series(pd.PeriodIndex(series).to_timestamp().as_unit("us"), name=series.name)
    if series.dtype.kind == "O":
        in_zones = any(getattr(value, "tzinfo", None) for value in series)
        series = pd.to_datetime(series, utc=in_zones)
    return pd.Series(pd.DatetimeIndex(series).as_unit("us"), name=series.name)


def _as_durations(series: pd.Series) -> pd.Series:
    return pd.Series(pd.TimedeltaIndex(series).as_unit("us"), name=series.name)


def _learn_fill(raw: Any, used: slice | np.ndarray, has_gaps: bool) -> Fill:
    kind, value = _kind_of(raw), as_value(raw)[used]
    present = ~is_missing(value)
    if kind == "level":
        if has_gaps or not present.any():
            return Fill(kind, GAP_LEVEL)
        return Fill(kind, value.levels[np.bincount(value.codes[present]).argmax()])
    if not present.any():
        return Fill("number", 0.0)
    if kind in ("date", "duration"):
        times = _as_dates(raw) if kind == "date" else _as_durations(raw)
        return Fill(kind, times.iloc[used].median().isoformat())
    median = float(np.median(as_numbers(value)[present]))
    return Fill(kind, median > 0.5 if kind == "logical" else median)


def _medians(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, or 0 if it is empty, and its number of values. np.nanmedian loops over columns."""
    ordered = np.array(matrix.T, order="C")
    ordered.sort(axis=1)  # NaN goes last
    counts = len(matrix) - np.isnan(ordered).sum(axis=1)
    columns = np.arange(len(ordered))
    lower, upper = ordered[columns, (counts - 1) // 2], ordered[columns, counts // 2]
    with np.errstate(invalid="ignore"):  # infinite values are refused when the rows are read
        return np.where(counts > 0, lower / 2 + upper / 2, 0.0), counts
