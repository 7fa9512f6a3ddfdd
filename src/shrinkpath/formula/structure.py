"""How a fitted formula's design columns depend on its variables, for explaining a fit."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.formula.assembly import DesignBlocks, assemble
from shrinkpath.formula.encoder import Encoder
from shrinkpath.formula.frames import Table
from shrinkpath.formula.fusion import FusedPiece
from shrinkpath.formula.layout import Layout, Product
from shrinkpath.formula.plan import Run
from shrinkpath.formula.values import Kind, as_labels, as_numbers, kind_of

_QUANTITIES = (Kind.NUMBER, Kind.DATE, Kind.DURATION)


class PlacedProduct(NamedTuple):
    """Adjacent design columns of one term."""

    product: Product
    columns: slice
    term: str


@dataclass(frozen=True)
class Input:
    """A factor, or a number that one or several variables are functions of, on the training rows."""

    name: str
    by_row: np.ndarray  # a factor's codes, or the number
    levels: list[Any] | None = None
    baseline: int = 0  # among the levels
    is_date: bool = False
    variables: dict[int, np.ndarray] = field(default_factory=dict)  # for a factor by level, and for a number by row
    is_continuous: bool = False  # any value in its range could occur


class Structure:
    """A view of an encoder."""

    def __init__(self, encoder: Encoder) -> None:
        self._plan, self._layout, self._factors = encoder.plan, encoder.layout, encoder.factors

    def _placed(self) -> Iterator[tuple[Product | Run | FusedPiece, slice]]:
        start = 0
        for piece in self._layout.pieces:
            if piece.width:
                yield piece, slice(start, start + piece.width)
            start += piece.width

    @property
    def products(self) -> list[PlacedProduct]:
        terms = self._layout.terms
        return [PlacedProduct(x, at, terms[at.start]) for x, at in self._placed() if isinstance(x, Product)]

    @property
    def plain_columns(self) -> dict[str, int]:
        """The design columns that `.` and imputation bring in as they are, by their names in the data."""
        found: dict[str, int] = {}
        for run, columns in self._placed():
            if isinstance(run, Run):
                names = self._plan.block[run.start : run.stop] or self._layout.names[columns]
                found.update(zip(names, range(columns.start, columns.stop), strict=True))
        return found

    @property
    def fused_sources(self) -> dict[str, str]:
        """What each fused term is a function of, by its label."""
        terms = self._layout.terms
        return {terms[at.start]: self._source(x.variable) for x, at in self._placed() if isinstance(x, FusedPiece)}

    def data_columns(self, variable: int) -> list[str]:
        return self._plan.variables[variable].columns

    def _is_number(self, variable: int) -> bool:
        return variable not in self._factors and not self._plan.variables[variable].logical

    def _source(self, variable: int) -> str:
        """What a number is a function of: its one column of the data, or else only itself."""
        expression = self._plan.variables[variable]
        return expression.columns[0] if len(expression.columns) == 1 else expression.label

    def basis_columns(self) -> np.ndarray:
        """By column: whether it cannot move by one unit while the others stay.

        That holds for a spline, a polynomial however it is written, and contrasts that are not indicators.
        """
        widths: defaultdict[str, dict[int, int]] = defaultdict(dict)  # of the numbers that each source gives
        products, plain = self.products, self.plain_columns
        for part in (part for placed in products for part in placed.product.parts if self._is_number(part.variable)):
            widths[self._source(part.variable)][part.variable] = part.width
        curved = {source for source, parts in widths.items() if sum(parts.values()) > 1 or source in plain}

        basis = np.zeros(len(self._layout.names), bool)
        basis[[plain[source] for source in curved if source in plain]] = True
        for product, columns, _ in products:
            basis[columns] = any(
                self._source(part.variable) in curved
                if self._is_number(part.variable)
                else isinstance(part.matrix, np.ndarray) and not np.isin(part.matrix, (0, 1)).all()
                for part in product.parts
            )
        return basis

    def inputs(self, frame: pd.DataFrame | None, rows: np.ndarray) -> dict[int, Input]:
        """The input behind each variable of a product, on these rows of the training frame.

        A number has none without the frame, or if it is a basis in several columns of the data.
        """
        table = None if frame is None else Table(frame)
        found: dict[int, Input] = {}
        numbers: dict[str, Input] = {}
        for variable in dict.fromkeys(v for placed in self.products for v in placed.product.variables):
            if not self._is_number(variable):
                found[variable] = self._factor(variable, table, rows)
            elif table is not None and (number := self._number(variable, table, rows)) is not None:
                found[variable] = numbers.setdefault(number.name, number)
                found[variable].variables.update(number.variables)
        return found

    def _factor(self, variable: int, table: Table | None, rows: np.ndarray) -> Input:
        expression, factor = self._plan.variables[variable], self._factors.get(variable)
        if factor is None:
            truth = rows if table is None else as_numbers(expression.evaluate(table))[rows].astype(np.intp)
            return Input(expression.label, truth, [False, True], variables={variable: np.arange(2.0)})
        codes = rows if table is None else factor.codes(expression.evaluate(table, as_labels))[rows]
        baseline = factor.coding if isinstance(factor.coding, int) else 0
        variables = {variable: np.arange(len(factor.levels), dtype=np.int32)}
        return Input(expression.label, codes, factor.levels, baseline, variables=variables)

    def _number(self, variable: int, table: Table, rows: np.ndarray) -> Input | None:
        expression = self._plan.variables[variable]
        values = as_numbers(expression.evaluate(table))[rows]
        if len(expression.columns) == 1 and kind_of(column := table.column(expression.columns[0])) in _QUANTITIES:
            numbers, kind = as_numbers(column)[rows], kind_of(column)
            is_continuous = kind is Kind.NUMBER and bool((numbers % 1 > 0).any())
            return Input(expression.columns[0], numbers, None, 0, kind is Kind.DATE, {variable: values}, is_continuous)
        return Input(expression.label, values, variables={variable: values}) if values.ndim == 1 else None

    def variables_at(self, number: Input, values: np.ndarray) -> dict[int, np.ndarray]:
        """For a continuous number at any values."""
        table = Table(pd.DataFrame({number.name: values}))
        return {variable: as_numbers(self._plan.variables[variable].evaluate(table)) for variable in number.variables}


def columns_at(products: Sequence[Product], values: Mapping[int, np.ndarray], count: int) -> DesignBlocks:
    """The design columns of some products, for `count` made-up rows with these values of their variables."""
    return assemble(Layout(list(products), [], []), np.empty((count, 0)), values)
