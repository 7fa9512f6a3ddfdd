"""A design times one fit's coefficients, by NumPy and SciPy alone, so that predicting compiles nothing."""

import math

import numpy as np
from scipy import sparse

from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.design.design import Block
from shrinkpath.design.sparse import Sparse
from shrinkpath.design.steps import Steps

# Columns are copied out of the design before a product if they are fewer than this share of it.
COPY_SHARE = 1 / 8


def library_product(design: Design, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    """By output and row, for coefficients by output and each of these columns."""
    slots = design.order[columns]
    # In one memory order, since the order of a sum, and so its last bit, can follow that of its operands.
    scaled = np.multiply(coefs, design.scale[slots], order="C")
    products = []
    start = 0
    for block in design.blocks:
        inside = (start <= slots) & (slots < start + block.p)
        products.append(_block_product(block, slots[inside] - start, scaled[:, inside]))
        start += block.p
    total = sum(products[1:], products[0])
    if (center := design.center[slots]).any():
        total -= (scaled @ center)[:, None]
    return total


def _block_product(block: Block, columns: np.ndarray, coefs: np.ndarray) -> np.ndarray:
    if isinstance(block, Steps):
        return _step_product(block.columns(columns), coefs)
    few = len(columns) <= COPY_SHARE * block.p
    if not few:
        given, coefs = coefs, np.zeros((len(coefs), block.p))
        coefs[:, columns] = given
    if isinstance(block, Sparse):
        matrix = _as_scipy(block)
        return np.ascontiguousarray(((matrix[:, columns] if few else matrix) @ coefs.T).T)
    out = np.empty((len(coefs), block.n))

    def multiply(rows: slice) -> None:
        part = block.matrix[rows]
        if few:
            part = part[:, columns] if block.by_column else part.take(columns, axis=1)
        np.matmul(coefs, part.T, out=out[:, rows])

    parallel.map_over(multiply, parallel.shares(block.n, block.n * coefs.shape[1]))
    return out


def _step_product(block: Steps, coefs: np.ndarray) -> np.ndarray:
    """Each bin's polynomial follows from that of the bin before by Taylor's formula, and each row looks its own up."""
    table = np.zeros((len(coefs), block.table_size))
    table[:, block.places] = coefs
    out = np.zeros((len(coefs), block.n))
    for term in block.terms:
        widths = np.diff(term.edges)
        for power in range(term.order, -1, -1):
            gains = table[:, term.cells(power)]
            for higher in range(power + 1, term.order + 1):
                gains[:, 1:] += (
                    math.comb(higher, power) * widths ** (higher - power) * table[:, term.cells(higher)[:-1]]
                )
            table[:, term.cells(power)] = gains.cumsum(axis=1)
            entry = term.entries[power]
            found = table.take(block.cells[:, entry], axis=1)
            out += found * block.powers[:, entry] if power else found
    return out


def _as_scipy(block: Sparse) -> sparse.csc_array:
    """Without a copy if the block is a whole matrix, as that of new data is."""
    starts, stops, first_row = block.spans
    if first_row or block.stored != len(block.data) or not np.array_equal(starts, np.append(0, stops[:-1])):
        return block.to_scipy()
    pointers = np.append(0, stops).astype(np.int32 if block.stored < 2**31 else np.int64)
    return sparse.csc_array((block.data, block.indices.view(np.int32), pointers), shape=(block.n, block.p))
