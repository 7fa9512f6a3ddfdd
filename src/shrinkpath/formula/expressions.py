"""Expressions that give each row the same value alone as in a batch.

Whatever an expression takes from a whole column is learnt at its first evaluation, and kept.
"""

import datetime
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError, some
from shrinkpath.formula.frames import Table
from shrinkpath.formula.memory import Memory
from shrinkpath.formula.values import (
    Basis,
    Kind,
    Labels,
    as_numbers,
    as_objects,
    as_value,
    blanked,
    is_missing,
    kind_of,
    plain_levels,
    respelt_as_numbers,
)
from shrinkpath.formula.vocabulary import FUNCTIONS, Role, outside_function

_ARRAYS = (np.ndarray, pd.Series, pd.DataFrame, pd.Index, ExtensionArray, list, tuple, Labels, Basis)
_STATISTIC = "whole-column statistic"
_STATISTIC_REMEDY = "Compute it first and write the number, or use scale() or center()."
_NUMERIC = (Kind.NUMBER, Kind.LOGICAL)
_EQUALITY_TESTS = ("==", "!=", "%in%")
_CONVERSIONS = {Kind.DATE: "pandas.to_datetime", Kind.DURATION: "pandas.to_timedelta"}


@dataclass
class Constant:
    """A value that does not depend on the data. If it is a function, `name` is what the formula calls it."""

    value: Any
    name: str | None = None

    def evaluate(self, table: Table) -> Any:
        return self.value


@dataclass
class Column:
    """A column of the data, and the kind of values that it held at fit."""

    name: str
    kind: Kind | None = field(default=None, kw_only=True)

    def evaluate(self, table: Table) -> Any:
        return table.column(self.name)

    def read(self, table: Table) -> Any:
        """The values, whose kind is noted the first time and checked after that."""
        values = self.evaluate(table)
        if self.kind is None:
            self.kind = kind_of(values)
        elif self.kind not in (Kind.TEXT, Kind.FACTOR, Kind.UNKNOWN):
            self._refuse_other_units(values, self.kind)
        return values

    def _refuse_other_units(self, values: Any, fitted: Kind) -> None:
        """Dates, durations and numbers all become floats, so one would silently pass for another."""
        found = kind_of(values)
        if found is fitted or _CONVERSIONS.keys().isdisjoint((fitted, found)) or is_missing(as_value(values)).all():
            return
        if fitted not in _CONVERSIONS:
            remedy = "Give it in the units of the fit."
        elif found is Kind.NUMBER:
            remedy = f'If they count days, write {_CONVERSIONS[fitted]}(column, unit="D").'
        else:
            remedy = f"Convert it with {_CONVERSIONS[fitted]}(column)."
        raise DataError(f"Column {self.name!r} held {fitted} at fit, but now holds {found}. {remedy}")


@dataclass
class Call:
    """A function of other nodes. `name` is its key in FUNCTIONS or, if `is_own`, what the formula calls it."""

    function: Callable[..., Any]
    role: Role
    args: list["Node"]
    options: dict[str, "Node"] = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)
    name: str = ""  # empty for a step that the formula did not write
    is_own: bool = False

    @classmethod
    def named(
        cls,
        name: str,
        args: list["Node"],
        options: dict[str, "Node"] | None = None,
        own: Callable[..., Any] | None = None,
    ) -> "Call":
        """A call to the function of this name in FUNCTIONS, or to the user's `own`."""
        function = FUNCTIONS[name] if own is None else outside_function(own, bool(options))
        return cls(function.implementation, function.role, args, options or {}, name=name, is_own=own is not None)

    @property
    def frozen(self) -> bool:
        return _STATISTIC in self.memory.learnt

    def evaluate(self, table: Table) -> Any:
        if self.frozen:
            return self.memory.learnt[_STATISTIC]
        if self.role is Role.STATISTIC:
            self.memory.require_all_rows(_STATISTIC, _STATISTIC_REMEDY)
        args = [_argument(arg, table) for arg in self.args]
        options = {name: _argument(option, table) for name, option in self.options.items()}
        if self.name in _EQUALITY_TESTS:
            self._refuse_respelt_columns(args)
        if self.role is Role.OPERATOR:
            self._refuse_outside_vectors([*args, *options.values()])
        elif self.name and self.role is not Role.FOREIGN:
            self._refuse_columns_as_options()
        result = self.apply(args, options)
        if self.role is Role.STATISTIC or (self.role is Role.FOREIGN and _is_summary(result, len(table))):
            return self.memory.recall(_STATISTIC, lambda: result, _STATISTIC_REMEDY)
        return result

    def apply(self, args: list[Any], options: dict[str, Any]) -> Any:
        if self.role is Role.TRANSFORM:
            return self.function(self.memory, *args, **options)
        if self.role is Role.FOREIGN:
            args = [_for_foreign(node, arg) for node, arg in zip(self.args, args, strict=True)]
            options = {name: _for_foreign(self.options[name], option) for name, option in options.items()}
        return self.function(*args, **options)

    def _refuse_outside_vectors(self, args: list[Any]) -> None:
        nodes = [*self.args, *self.options.values()]
        fixed = [arg for node, arg in zip(nodes, args, strict=True) if not _reads_rows(node)]
        if len(fixed) < len(args) and any(isinstance(arg, _ARRAYS) and len(arg) > 1 for arg in fixed):
            raise DataError("It uses a vector from outside the data. Add that to the data as a column.")

    def _refuse_respelt_columns(self, args: list[Any]) -> None:
        """Text is compared by its spelling, which a change of dtype since the fit may not have kept."""
        for node, values, other in zip(self.args, args, reversed(args), strict=True):
            if not isinstance(node, Column):
                continue
            found = kind_of(values)
            if node.kind in _NUMERIC and found is Kind.TEXT:
                as_numbers(values)  # for the error that shows the text
            elif node.kind is Kind.TEXT and found in _NUMERIC and (lost := respelt_as_numbers(plain_levels(other))):
                raise DataError(
                    f"Column {node.name!r} held text at fit, but now holds {found}, which cannot equal {some(lost)}. "
                    "Read it as text, as with dtype=str."
                )

    def _refuse_columns_as_options(self) -> None:
        """R would take the whole column, or its first value, so a row's result would depend on the others."""
        options = [*self.options.values(), *([] if self.role is Role.STATISTIC else self.args[1:])]
        if any(map(_reads_rows, options)):
            remedy = "Cross two calls for two columns." if self.name == "poly" else "Write out the other values."
            raise DataError(f"Only the first argument of {self.name} can be a column. {remedy}")


Node = Constant | Column | Call


def walk(node: Node) -> Iterator[Node]:
    """The nodes that an evaluation visits."""
    yield node
    if isinstance(node, Call) and not node.frozen:
        for child in (*node.args, *node.options.values()):
            yield from walk(child)


def _argument(node: Node, table: Table) -> Any:
    if not isinstance(node, Column):
        return node.evaluate(table)
    values = node.read(table)
    if node.kind is Kind.TEXT and isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        return values.astype(object)  # it is read as at fit, since some functions tell text from a factor
    return values


def _reads_rows(node: Node) -> bool:
    return any(isinstance(part, Column) for part in walk(node))


def _is_summary(result: Any, n_rows: int) -> bool:
    if isinstance(result, _ARRAYS) and getattr(result, "ndim", 1) != 0:
        return len(result) != n_rows
    return np.isscalar(result) or isinstance(result, np.ndarray | datetime.date | datetime.timedelta)


def _for_foreign(node: Node, value: Any) -> Any:
    """Foreign code gets a Series of its own, with floats for integers, which would wrap round."""
    if not _reads_rows(node):
        return value
    if isinstance(value, Basis):
        return value.matrix
    if isinstance(value, Labels | BooleanArray) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return pd.Series(as_objects(as_value(value)), copy=True)
    if isinstance(value, pd.Series):
        return pd.Series(as_numbers(value) if value.dtype.kind in "fiu" else value.array, copy=True)
    return value


@dataclass
class Expression:
    """One variable of a formula, such as `log(x)`: a tree of calls over columns and constants."""

    label: str
    root: Node
    handles_missing: bool = False  # it tests for or fills in missing values
    logical: bool = False  # it gave truth values at fit, which terms code as R codes a factor

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.name for node in walk(self.root) if isinstance(node, Column)))

    @property
    def memories(self) -> list[Memory]:
        return [node.memory for node in walk(self.root) if isinstance(node, Call)]

    def evaluate(self, table: Table, convert: Callable[[Any], Any] = as_value) -> Any:
        if isinstance(self.root, Column):
            return convert(self.root.read(table))
        try:
            with np.errstate(all="ignore"):
                raw = self.root.evaluate(table)
                if not self.columns or not isinstance(raw, _ARRAYS) or len(raw) != len(table):
                    raise DataError("It does not give one value for each row of the data.")
                value = convert(raw)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise DataError(f"Cannot compute {self.label}. {error}") from error
        if self.is_foreign and not self.handles_missing:
            # `x > 2` in someone else's code is False where x is missing.
            absent = [is_missing(as_value(table.column(name))) for name in self.columns]
            value = blanked(value, np.any(absent, axis=0))
        return value

    def learn(self, table: Table) -> Any:
        """The first evaluation, which also checks that foreign code treats each row by itself."""
        value = self.evaluate(table)
        self.logical = isinstance(value, BooleanArray)
        if self.is_foreign and len(table) > 1:
            batch = as_objects(value)
            for row in _probe_rows(value):
                if not self._agrees_alone(Table(table.frame.iloc[[row]]), batch[[row]]):
                    raise DataError(
                        f"{self.label} gives a row a value that depends on the other rows, so new data could "
                        "not be treated alike. Compute it as a column first, or use scale(), cut() or poly()."
                    )
        for memory in self.memories:
            memory.fitted = True
        return value

    def _agrees_alone(self, row: Table, expected: np.ndarray) -> bool:
        try:
            alone = as_objects(self.evaluate(row))
        except DataError:
            return False
        if alone.shape != expected.shape or alone.dtype != expected.dtype:
            return False
        if alone.dtype == object:
            return bool((alone == expected).all())
        return np.allclose(alone, expected, rtol=1e-6, atol=0, equal_nan=True)

    @property
    def is_foreign(self) -> bool:
        """Whether it runs code other than the formula language's own."""
        return any(isinstance(n, Call) and n.role is Role.FOREIGN and not n.frozen for n in walk(self.root))


def _probe_rows(value: Any) -> list[int]:
    """Rows spread through the data, and the extremes, which clipping at quantiles would change."""
    present = np.flatnonzero(~is_missing(value))
    if not len(present):
        return []
    sizes = value.codes if isinstance(value, Labels) else as_numbers(value).reshape(len(value), -1)[:, 0]
    spread = np.linspace(0, len(present) - 1, 8).astype(int)
    return np.unique(present[[*spread, sizes[present].argmin(), sizes[present].argmax()]]).tolist()
