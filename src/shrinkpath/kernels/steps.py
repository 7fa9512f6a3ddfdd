"""Loops over nested step columns, which are held as one bin for each row and term."""

from typing import Annotated, NamedTuple

import numpy as np
from numba import types

from shrinkpath.kernels.compile import InIndices, InInts, InMatrix, Ints, InVector, Matrix, Vector, inlined, kernel
from shrinkpath.kernels.lanes import load, pack, splat, store, unpack

InCells = Annotated[np.ndarray, types.Array(types.uint32, 2, "C", readonly=True)]


class Links(NamedTuple):
    """A cumulative sum over the cells of a table: in turn, cell `target` gains `factor` times cell `source`."""

    target: Ints
    source: Ints
    factor: Vector


# Row i reads the cells `cells[i]`. The first of them count `powers[i]` times, and the others once.


@kernel
def product(
    cells: InCells,
    powers: InMatrix,
    links: Links,
    places: InInts,
    coefs: InMatrix,
    table: Matrix,
    work: Matrix,
    out: Matrix,
) -> None:
    """out = coefs @ Xᵀ for at most WIDTH rows of coefs. `table` is zero, and `work` has max(n, p) rows."""
    pack(coefs, work)
    for j in range(places.size):
        store(table, places[j], load(table, places[j]) + load(work, j))
    for k in range(links.factor.size):
        gain = splat(links.factor[k]) * load(table, links.source[k])
        store(table, links.target[k], load(table, links.target[k]) + gain)
    for i in range(len(cells)):
        total = splat(0.0)
        for a in range(powers.shape[1]):
            total = total + splat(powers[i, a]) * load(table, cells[i, a])
        for a in range(np.uint64(powers.shape[1]), np.uint64(cells.shape[1])):
            total = total + load(table, cells[i, a])
        store(work, i, total)
    unpack(work[: len(cells)], out, 0)


@kernel
def transposed_product(
    cells: InCells,
    powers: InMatrix,
    links: Links,
    places: InInts,
    values: InMatrix,
    table: Matrix,
    work: Matrix,
    out: Matrix,
    first: int,
) -> None:
    """out[:, first:] = values @ X for at most WIDTH rows of values. `table` is zero, and `work` has max(n, p) rows."""
    pack(values, work)
    for i in range(len(cells)):
        value = load(work, i)
        for a in range(powers.shape[1]):
            cell = cells[i, a]
            store(table, cell, load(table, cell) + splat(powers[i, a]) * value)
        for a in range(np.uint64(powers.shape[1]), np.uint64(cells.shape[1])):
            cell = cells[i, a]
            store(table, cell, load(table, cell) + value)
    for k in range(links.factor.size - 1, -1, -1):
        gain = splat(links.factor[k]) * load(table, links.target[k])
        store(table, links.source[k], load(table, links.source[k]) + gain)
    for j in range(places.size):
        store(work, j, load(table, places[j]))
    unpack(work[: places.size], out, first)


@inlined
def _add_row(cells: InCells, powers: InMatrix, i: int, first: int, weight: float, out: Matrix, line: int) -> None:
    """Add row i's entries from `first` on, times the weight, to one line of a table."""
    for b in range(np.uint64(first), np.uint64(powers.shape[1])):
        out[line, cells[i, b]] += weight * powers[i, b]
    for b in range(np.uint64(max(first, powers.shape[1])), np.uint64(cells.shape[1])):
        out[line, cells[i, b]] += weight


@kernel
def add_two_way_tables(cells: InCells, powers: InMatrix, weights: InVector, out: Matrix) -> None:
    """Add the weighted product of each pair of a row's entries to the pair's cell, on one side of the diagonal."""
    for i in range(weights.size):
        if weights[i] != 0.0:
            for a in range(cells.shape[1]):
                weight = weights[i] * powers[i, a] if a < powers.shape[1] else weights[i]
                _add_row(cells, powers, i, a, weight, out, cells[i, a])


@kernel
def add_tables_by_column(
    cells: InCells, powers: InMatrix, data: InVector, columns: InIndices, rows: InInts, weights: InVector, out: Matrix
) -> None:
    """For each column of a sparse matrix stored by rows, add its weighted sum in each cell to its line of `out`."""
    for i in range(weights.size):
        for k in range(np.uint64(rows[i]), np.uint64(rows[i + 1])):
            _add_row(cells, powers, i, 0, weights[i] * data[k], out, columns[k])


@kernel
def accumulate(links: Links, table: Matrix) -> None:
    """Turn sums within the cells, one cell a row, into sums over the columns that start at each."""
    for k in range(links.factor.size - 1, -1, -1):
        source = table[links.source[k]]
        target = table[links.target[k]]
        factor = links.factor[k]
        for j in range(source.size):
            source[j] += factor * target[j]
