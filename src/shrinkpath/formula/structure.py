"""How a fitted formula's design columns depend on its variables, for explaining a fit."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from shrinkpath.formula.encoder import Encoder
from shrinkpath.formula.fusion import FusedPiece
from shrinkpath.formula.layout import Product
from shrinkpath.formula.plan import Run


class Structure:
    """A view of an encoder."""

    def __init__(self, encoder: Encoder) -> None:
        self._plan, self._layout, self._factors = encoder._plan, encoder._layout, encoder._factors

    def _placed(self) -> Iterator[tuple[Product | Run | FusedPiece, slice]]:
        """Each piece of the design with its columns."""
        start = 0
        for piece in self._layout.pieces:
            yield piece, slice(start, start + piece.width)
            start += piece.width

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
        plan = self._plan
        widths: defaultdict[str, dict[int, int]] = defaultdict(dict)  # of the numbers that each source gives
        products = [(piece, columns) for piece, columns in self._placed() if isinstance(piece, Product)]
        for part in (part for product, _ in products for part in product.parts if self._is_number(part.variable)):
            widths[self._source(part.variable)][part.variable] = part.width
        plain = widths.keys() & plan.block
        curved = plain | {source for source, parts in widths.items() if sum(parts.values()) > 1}

        basis = np.zeros(len(self._layout.names), bool)
        for product, columns in products:
            basis[columns] = any(
                self._source(part.variable) in curved
                if self._is_number(part.variable)
                else isinstance(part.matrix, np.ndarray) and not _are_indicators(part.matrix)
                for part in product.parts
            )
        for run, columns in self._placed():
            if plain and isinstance(run, Run) and run.start < len(plan.block):
                basis[columns] = [name in plain for name in plan.block[run.start : run.stop]]
        return basis


def _are_indicators(contrasts: np.ndarray) -> bool:
    return bool(np.isin(contrasts, (0, 1)).all())
