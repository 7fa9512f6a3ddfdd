"""Products with a float32 matrix that is stored in slabs: by slab of SLAB rows, then by column, then by row.

A column of a slab is one register. Sums run in float32 over a tile of rows, and in float64 from tile to tile.
"""

import numpy as np

from shrinkpath.kernels.compile import InMatrix, InVector, Matrix, SingleMatrix, SingleStack, helper, kernel
from shrinkpath.kernels.lanes import load_like, store
from shrinkpath.kernels.tiles import SINGLES, add_four_sums, empty_register, keep_rolled, new_tile

SLAB = SINGLES
TILE = 256  # rows, so that 18 vectors of them stay in the nearest cache
_TILE_SLABS = TILE // SLAB
# Twelve sums fill the registers: 2 slabs by 6 vectors in `predict`, and 4 columns by 3 vectors elsewhere.
PREDICTED_SLABS, PREDICTED_VECTORS = 2, 6
COLUMNS, VECTORS = 4, 3
PANEL = 12  # weighted columns that `gram` takes at once
# Smaller numbers count as zero. Their products would be subnormal, which is slow.
_NEGLIGIBLE = 1e-32


@kernel
def fill(columns: InMatrix, slabs: SingleStack) -> None:
    """Copy a matrix that has one column a row."""
    count, n = columns.shape
    whole = n // SLAB
    for first in range(0, whole, _TILE_SLABS):
        for j in range(count):
            for s in range(first, min(first + _TILE_SLABS, whole)):
                store(slabs[s], j, load_like(columns[j], s, empty_register()))
    for j in range(count):
        for i in range(whole * SLAB, n):
            slabs[whole, j, i % SLAB] = columns[j, i]


@kernel
def predict(slabs: SingleStack, coefs: SingleMatrix, work: SingleMatrix, out: Matrix, place: int, n: int) -> None:
    """out[:, place:place + n] = coefsᵀ @ Xᵀ.

    `coefs` has a row for each column of X. It and `work` have room for a whole number of PREDICTED_VECTORS.
    """
    zero = empty_register()
    used = np.empty(len(coefs), np.uint64)
    count = 0
    for j in range(len(coefs)):
        used[count] = j
        for v in range(coefs.shape[1]):
            if coefs[j, v] != 0:
                count += 1
                break
    for first_row in range(0, n, TILE):
        rows = min(TILE, n - first_row)
        for s in range(0, (rows + SLAB - 1) // SLAB, PREDICTED_SLABS):
            pair = slabs[first_row // SLAB + s :]
            for first in range(0, len(out), PREDICTED_VECTORS):
                sums = new_tile(zero)
                for k in range(count):
                    keep_rolled()
                    j = used[k]
                    for v in range(PREDICTED_VECTORS):
                        coef = coefs[j, np.uint64(first + v)]
                        for r in range(PREDICTED_SLABS):
                            at = v * PREDICTED_SLABS + r
                            store(sums, at, load_like(sums, at, zero) + coef * load_like(pair[r], j, zero))
                for v in range(PREDICTED_VECTORS):
                    for r in range(PREDICTED_SLABS):
                        store(work[first + v], s + r, load_like(sums, v * PREDICTED_SLABS + r, zero))
        for v in range(len(out)):
            line = out[v, place + first_row :]
            for i in range(rows):
                line[i] = work[v, i]


@kernel
def correlate(slabs: SingleStack, values: InMatrix, place: int, n: int, work: SingleMatrix, out: Matrix) -> None:
    """out += values[:, place:place + n] @ X. `work` and `out` have room for a whole number of VECTORS."""
    for first_row in range(0, n, TILE):
        rows = min(TILE, n - first_row)
        for v in range(len(values)):
            _narrow(values[v, place + first_row : place + first_row + rows], work[v])
        _add_products(slabs[first_row // SLAB :], rows, work, slabs.shape[1], out)


@kernel
def gram(slabs: SingleStack, weights: InVector, work: SingleMatrix, out: Matrix) -> None:
    """Add the lower triangle of Xᵀ diag(weights) X. `work` has PANEL + 1 rows, and `out` room for whole panels."""
    zero = empty_register()
    columns = slabs.shape[1]
    for first_row in range(0, weights.size, TILE):
        rows = min(TILE, weights.size - first_row)
        tile = slabs[first_row // SLAB :]
        _narrow(weights[first_row : first_row + rows], work[PANEL])
        for first in range(0, columns, PANEL):
            stop = min(first + PANEL, columns)
            for s in range((rows + SLAB - 1) // SLAB):
                weight = load_like(work[PANEL], s, zero)
                for j in range(first, stop):
                    store(work[j - first], s, weight * load_like(tile[s], j, zero))
            _add_products(tile, rows, work[: stop - first], stop, out[first:])


@helper
def _narrow(values: InVector, out: np.ndarray) -> None:
    """Copy to float32, and fill the rest of the last slab with zeros."""
    for i in range(values.size):
        out[i] = 0.0 if abs(values[i]) < _NEGLIGIBLE else values[i]
    for i in range(values.size, (values.size + SLAB - 1) // SLAB * SLAB):
        out[i] = 0.0


@helper
def _add_products(tile: SingleStack, rows: int, vectors: SingleMatrix, columns: int, out: Matrix) -> None:
    """out += vectors @ X, for the first rows and columns of X. It runs on to a whole number of VECTORS."""
    zero = empty_register()
    for j in range(0, columns, COLUMNS):
        for first in range(0, len(vectors), VECTORS):
            sums = new_tile(zero)
            for s in range((rows + SLAB - 1) // SLAB):
                keep_rolled()
                for c in range(COLUMNS):
                    entries = load_like(tile[s], j + c, zero)
                    for v in range(VECTORS):
                        at = v * COLUMNS + c
                        values = load_like(vectors, (first + v) * _TILE_SLABS + s, zero)
                        store(sums, at, load_like(sums, at, zero) + entries * values)
            for v in range(VECTORS):
                add_four_sums(sums, v * COLUMNS, out[first + v, j:])
