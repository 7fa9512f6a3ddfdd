"""The part of a formula that has to be read to build some of its design columns."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkpath.formula.assembly import DesignBlocks
from shrinkpath.formula.block import NumericBlock
from shrinkpath.formula.fusion import FusedPiece
from shrinkpath.formula.layout import Layout, Product
from shrinkpath.formula.plan import Plan, Run


@dataclass(frozen=True)
class Gaps:
    """Where inputs were missing: row `rows[i]` lacks one that the design columns of group `groups[i]` need."""

    rows: np.ndarray
    groups: np.ndarray
    group_of: np.ndarray  # for each design column; a group is numbered by its first column


@dataclass(frozen=True)
class Subset:
    """Columns of the numeric block are taken one by one, and the columns of a product all together."""

    plan: Plan
    layout: Layout
    block: NumericBlock
    built: np.ndarray  # the design column of each column that the layout builds
    width: int  # of the whole design

    @classmethod
    def of(cls, plan: Plan, layout: Layout, block: NumericBlock, columns: np.ndarray) -> "Subset":
        widths = np.array([piece.width for piece in layout.pieces], dtype=np.intp)
        starts = np.cumsum(widths) - widths
        owners = np.searchsorted(starts, columns, side="right") - 1
        numbers, firsts = np.unique(owners, return_index=True)
        none = np.empty(0, np.intp)
        in_block, of_block, of_products = [none], [none], [none]
        products: list[Product | FusedPiece] = []
        for number, wanted in zip(numbers.tolist(), np.split(columns, firsts)[1:], strict=True):
            piece = layout.pieces[number]
            if isinstance(piece, Run):
                in_block.append(wanted - starts[number] + piece.start)
                of_block.append(wanted)
            else:
                products.append(piece)
                of_products.append(starts[number] + np.arange(piece.width))
        positions = np.concatenate(in_block)
        built = np.concatenate([*of_block, *of_products])
        needed = {variable for product in products for variable in product.variables}
        return cls(
            replace(plan, variables={number: x for number, x in plan.variables.items() if number in needed}),
            replace(layout, pieces=[Run(0, len(positions)), *products]),
            block.take(positions),
            built,
            len(layout.names),
        )

    def in_place(self, columns: DesignBlocks) -> DesignBlocks:
        """The built columns at their places in the whole design."""
        return DesignBlocks.placed(columns.blocks, self.built, self.width, columns.order)

    def gaps(self, in_block: np.ndarray, by_variable: dict[int, np.ndarray]) -> Gaps:
        """From a mask of the numeric block, and one of the rows of each variable."""
        block_rows, block_columns = np.nonzero(in_block)
        rows, groups = [block_rows], [self.built[block_columns]]
        group_of = np.arange(self.width)
        start = 0
        for piece in self.layout.pieces:
            if not isinstance(piece, Run):
                first = self.built[start]
                group_of[first : first + piece.width] = first
                rows.append(np.flatnonzero(np.any([by_variable[variable] for variable in piece.variables], axis=0)))
                groups.append(np.full(len(rows[-1]), first))
            start += piece.width
        return Gaps(np.concatenate(rows), np.concatenate(groups), group_of)
