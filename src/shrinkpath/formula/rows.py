"""A plan evaluated on a frame, with the incomplete rows taken out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath.errors import DataError, some
from shrinkpath.formula.block import NumericBlock
from shrinkpath.formula.expressions import Expression
from shrinkpath.formula.frames import Table, quoted
from shrinkpath.formula.plan import Plan
from shrinkpath.formula.values import Basis, Labels, as_labels, as_numbers, as_value, is_missing

Evaluate = Callable[[Expression], Any]


@dataclass
class EvaluatedRows:
    """Every value holds the complete rows only."""

    table: Table
    block: np.ndarray
    variables: dict[int, Any]
    response: dict[str, Any]
    offsets: list[np.ndarray]
    strata: dict[str, Labels]
    extras: dict[str, np.ndarray]
    kept: np.ndarray | None
    missing: dict[str, int]

    def __len__(self) -> int:
        return len(self.table) if self.kept is None else len(self.kept)

    def where(self, mask: np.ndarray) -> str:
        """The index labels of some of the kept rows, for a message."""
        return self.table.rows(mask if self.kept is None else self.kept[mask])


def all_finite(array: np.ndarray) -> bool:
    """One pass and no temporary array. False may also mean that the sum overflowed."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite(np.einsum("i->", array.ravel(order="K"))))


class _Incomplete:
    """Collects the incomplete rows, and the column to blame for each. Infinite values are refused."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.tolerant = False  # while set, a gap does not make its row incomplete
        self.by_column: dict[str, np.ndarray] = {}
        self._infinite: list[tuple[str, np.ndarray]] = []

    def _add(self, name: str, rows: np.ndarray) -> None:
        if not self.tolerant and rows.any():
            self.by_column[name] = rows | self.by_column.get(name, False)

    def note_numbers(self, names: list[str], matrix: np.ndarray) -> None:
        if not all_finite(matrix):
            for j in np.flatnonzero(~np.isfinite(matrix).all(axis=0)):
                self._add(names[j], np.isnan(matrix[:, j]))
                self._infinite.append((names[j], np.isinf(matrix[:, j])))

    def note(self, expression: Expression, value: Any) -> Any:
        if isinstance(value, np.ndarray | Basis):
            numbers = as_numbers(value)
            if all_finite(numbers):
                return value
            self._infinite.append((expression.label, np.isinf(numbers).reshape(len(numbers), -1).any(axis=1)))
        rows = is_missing(value)
        if not self.tolerant and rows.any():
            unexplained = rows
            for name in expression.columns:
                absent = rows & is_missing(as_value(self._table.column(name)))
                self._add(name, absent)
                unexplained = unexplained & ~absent
            self._add(expression.label, unexplained)
        return value

    def kept(self) -> np.ndarray | None:
        complete = np.ones(len(self._table), dtype=bool)
        for rows in self.by_column.values():
            complete &= ~rows
        for name, rows in self._infinite:
            if (rows & complete).any():
                raise DataError(
                    f"{name} is infinite in rows {self._table.rows(rows & complete)}. Drop those rows or "
                    "set them to NaN; for a logarithm of zeros, consider log1p()."
                )
        return np.flatnonzero(complete) if self.by_column else None


def evaluate_rows(
    plan: Plan,
    numbers: NumericBlock,
    table: Table,
    evaluate: Evaluate,
    extras: Mapping[str, Any],
    *,
    response: bool,
    strata: bool,
    complete: bool = False,
    keep_gaps: bool = False,
) -> EvaluatedRows:
    """With `complete`, an incomplete row is an error. With `keep_gaps`, a gap in a predictor leaves its row in."""
    gaps = _Incomplete(table)

    def checked(expression: Expression) -> Any:
        return gaps.note(expression, evaluate(expression))

    def is_event(expression: Expression) -> bool:
        response = plan.response
        return response is not None and response.form == "Surv" and expression is response.parts["event"]

    def numeric(expression: Expression) -> np.ndarray:
        value = checked(expression)
        if isinstance(value, Basis):
            raise DataError(f"{expression.label} must be a single column here.")
        if isinstance(value, Labels) and value.present() and is_event(expression):
            levels = value.present()
            raise DataError(
                f"The event of Surv() must be 0/1, 1/2 or a condition, but {expression.label} holds {some(levels)}. "
                f"Say which is the event, as in {quoted(expression.label)} == {levels[-1]!r}."
            )
        if isinstance(value, Labels):
            return expression.evaluate(table, as_numbers)  # for the error that names the text
        return as_numbers(value)

    outcome = {}
    if response and plan.response:
        read = checked if plan.response.form == "single" else numeric
        outcome = {name: read(part) for name, part in plan.response.parts.items()}
    gaps.tolerant = keep_gaps
    block = numbers.read(table)
    gaps.note_numbers(numbers.names, block)
    variables = {number: checked(expression) for number, expression in plan.variables.items()}
    gaps.tolerant = False
    offsets = [numeric(expression) for expression in plan.offsets]
    layers = {x.label: as_labels(checked(x)) for x in plan.strata} if strata else {}
    arrays = {role: _extra(role, given, table, gaps) for role, given in extras.items() if given is not None}

    kept = gaps.kept()
    if complete and gaps.by_column:
        name, rows = next(iter(gaps.by_column.items()))
        choices = '"drop" or missing="impute"' if name in predictor_columns(plan) else '"drop"'
        raise DataError(f"{name!r} is missing in rows {table.rows(rows)}. Fill them in, or pass missing={choices}.")

    def keep(values: dict[Any, Any]) -> dict[Any, Any]:
        return values if kept is None else {key: value[kept] for key, value in values.items()}

    return EvaluatedRows(
        table,
        block if kept is None else block[kept],
        keep(variables),
        keep(outcome),
        offsets if kept is None else [offset[kept] for offset in offsets],
        keep(layers),
        keep(arrays),
        kept,
        {name: int(rows.sum()) for name, rows in gaps.by_column.items()},
    )


def predictor_columns(plan: Plan) -> set[str]:
    """The columns whose gaps missing="impute" fills."""
    return {*plan.block, *(name for expression in plan.variables.values() for name in expression.columns)}


def _extra(role: str, given: Any, table: Table, gaps: _Incomplete) -> np.ndarray:
    if isinstance(given, str):
        values = as_numbers(table.column(given))
        gaps.note_numbers([given], values[:, None])
        return values
    if np.ndim(given) not in (1, 2) or len(given) != len(table):
        raise DataError(
            f"{role} must be a column name or one value for each of the {len(table):,} rows; "
            f"its shape is {np.shape(given)}."
        )
    values = as_numbers(given)
    if (bad := ~np.isfinite(values)).any():
        rows = table.rows(bad.reshape(len(values), -1).any(axis=1))
        raise DataError(f"{role} is missing or infinite in rows {rows}. Fill those in, or drop the rows.")
    return values
