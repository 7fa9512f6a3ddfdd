"""Evaluated variables multiplied out into design columns, stored dense, sparse or as steps."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shrinkpath.design.blocks import Stored
from shrinkpath.design.steps import Steps
from shrinkpath.errors import DataError
from shrinkpath.formula.fusion import FusedPiece
from shrinkpath.formula.layout import Layout, Part, Product
from shrinkpath.formula.limits import check_memory
from shrinkpath.formula.plan import Run
from shrinkpath.formula.rows import all_finite

_SMALL_DESIGN = 200_000  # entries, below which sparse storage saves nothing
_DENSE_SHARE = 0.15
_DENSE, _SPARSE, _STEPS = range(3)  # the order of the blocks


@dataclass(frozen=True)
class DesignBlocks:
    """The predictors, without the intercept. Design column j is column `order[j]` of the stacked blocks."""

    blocks: list[Stored]
    order: np.ndarray | None

    @classmethod
    def placed(
        cls,
        blocks: list[Stored],
        places: np.ndarray,
        width: int,
        order: np.ndarray | None = None,
    ) -> "DesignBlocks":
        """Columns at these places in a wider design, whose other columns point past the blocks and hold no data."""
        wide_order = np.full(width, len(places))
        wide_order[places] = np.arange(len(places)) if order is None else order
        return cls(blocks, wide_order)


def assemble(layout: Layout, block: np.ndarray, values: Mapping[int, np.ndarray]) -> DesignBlocks:
    """`values` holds level codes for each factor, and floats for each other variable."""
    n_rows = len(block)
    values = dict(values)
    pieces: list[Product | Run] = []
    binned = []
    step_counts = []  # of the step columns that follow each piece
    for piece in layout.pieces:
        if isinstance(piece, FusedPiece):
            fusion = piece.fusion
            binned.append(fusion.binned(values[piece.variable]))
            values[piece.variable] = fusion.plain_columns(values[piece.variable])
            pieces.append(Product((Part(piece.variable, fusion.plain_width),)))
            step_counts.append(fusion.step_count)
        elif piece.width:
            pieces.append(piece)
            step_counts.append(0)
    small = n_rows * sum(piece.width for piece in pieces) <= _SMALL_DESIGN
    thin = [not small and isinstance(x, Product) and x.entries_per_row < _DENSE_SHARE * x.width for x in pieces]
    dense = [piece for piece, is_thin in zip(pieces, thin, strict=True) if not is_thin]
    scattered = [x for x, is_thin in zip(pieces, thin, strict=True) if is_thin and isinstance(x, Product)]
    built = sum(piece.width for piece in dense if isinstance(piece, Product))
    check_memory(n_rows * (8.0 * built + 12.0 * sum(x.entries_per_row for x in scattered)), "The design")

    blocks: list[Stored] = []
    if any(piece.width for piece in dense) or not (scattered or any(step_counts)):
        blocks.append(_dense_block(dense, block, values) if built else block)
    if scattered:
        blocks.append(sparse.hstack([_sparse_block(x, values, n_rows) for x in scattered], format="csc"))
    if any(step_counts):
        blocks.append(Steps.of(binned))
    elif thin == sorted(thin):
        return DesignBlocks(blocks, None)
    kinds = [(_SPARSE if is_thin else _DENSE, _STEPS) for is_thin in thin]
    widths = [(piece.width, count) for piece, count in zip(pieces, step_counts, strict=True)]
    stored = np.argsort(np.repeat(kinds, np.ravel(widths)), kind="stable")
    return DesignBlocks(blocks, np.argsort(stored))


def _entries(
    product: Product, values: Mapping[int, np.ndarray], n_rows: int
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """Row i holds `entries[i]` in the columns `first[i] + steps`, or nothing where `first[i]` is negative.

    `first` is None for a product without indicators, which fills every column.
    """
    first, entries, steps, stride = None, None, np.zeros(1, dtype=np.int32), 1
    for part in product.parts:
        value = values[part.variable]
        if part.column_of is not None:
            column = part.column_of[value]
            first = (
                column * stride if first is None else np.where((first < 0) | (column < 0), -1, first + column * stride)
            )
        else:
            numbers = (value if part.matrix is None else part.matrix[value]).reshape(n_rows, part.width)
            steps = np.add.outer(np.arange(part.width, dtype=np.int32) * stride, steps).ravel()
            entries = numbers if entries is None else _row_products(numbers, entries)
        stride *= part.width
    return first, steps, np.broadcast_to(1.0, (n_rows, 1)) if entries is None else entries


def _row_products(slow: np.ndarray, fast: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        products = (slow[:, :, None] * fast[:, None, :]).reshape(len(slow), slow.shape[1] * fast.shape[1])
    if not all_finite(products) and not np.isfinite(products).all():
        raise DataError("An interaction overflows to infinity. Rescale its columns.")
    return products


def _dense_block(pieces: list[Product | Run], block: np.ndarray, values: Mapping[int, np.ndarray]) -> np.ndarray:
    matrix = np.zeros((len(block), sum(piece.width for piece in pieces)), order="F")
    start = 0
    for piece in pieces:
        target = matrix[:, start : start + piece.width]
        start += piece.width
        if isinstance(piece, Run):
            target[:] = block[:, piece.start : piece.stop]
            continue
        first, steps, entries = _entries(piece, values, len(block))
        if first is None:
            target[:] = entries
        else:
            rows = np.flatnonzero(first >= 0)
            target[rows[:, None], first[rows, None] + steps] = entries[rows]
    return matrix


def _sparse_block(product: Product, values: Mapping[int, np.ndarray], n_rows: int) -> sparse.csc_array:
    first, steps, entries = _entries(product, values, n_rows)
    assert first is not None  # a product without indicators is stored dense
    filled = first >= 0
    starts = np.zeros(n_rows + 1, dtype=np.int32)
    np.cumsum(filled * len(steps), out=starts[1:])
    columns = (first[filled, None] + steps).astype(np.int32, copy=False)
    matrix = sparse.csr_array((entries[filled].ravel(), columns.ravel(), starts), (n_rows, product.width)).tocsc()
    matrix.eliminate_zeros()
    return matrix
