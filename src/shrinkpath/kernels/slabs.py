"""Products with a float32 matrix that is stored in slabs: by slab of SLAB rows, then by column, then by row.

A column of a slab is one register. Sums run in float32 over a tile of rows, and in float64 from tile to tile.
The kernels take VECTORS vectors at a time, so each array that holds vectors has room for a whole number of those.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import losses
from shrinkpath.kernels.compile import (
    Indices,
    InMatrix,
    InVector,
    Matrix,
    SingleMatrix,
    SingleStack,
    Vector,
    helper,
    keep_out_of_line,
    kernel,
)
from shrinkpath.kernels.lanes import SINGLES, WIDE, load_like, store
from shrinkpath.kernels.tiles import add_four_sums, empty_register, keep_rolled, new_tile, prefetch
from shrinkpath.kernels.vectors import clear, copy

SLAB = SINGLES
TILE = 240  # rows, so that 16 vectors of them stay in the nearest cache
_TILE_SLABS = TILE // SLAB
# Twelve sums fill the registers: those of four vectors with three slabs in `predict`, or with three columns elsewhere.
VECTORS, TRIO = 4, 3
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


class Coefficients(NamedTuple):
    """Vectors of coefficients, side by side."""

    used: Indices  # the columns where any is not zero
    values: SingleMatrix  # a row for each of those


@kernel
def predict(slabs: SingleStack, coefs: Coefficients, work: SingleMatrix, out: Matrix, place: int, n: int) -> None:
    """out[:, place:place + n] = coefsᵀ @ Xᵀ."""
    for first_row in range(0, n, TILE):
        rows = min(TILE, n - first_row)
        _predict_tile(slabs[first_row // SLAB :], rows, coefs, work)
        for v in range(len(out)):
            line = out[v, place + first_row :]
            for i in range(rows):
                line[i] = work[v, i]


@kernel
def evaluate(
    slabs: SingleStack,
    coefs: Coefficients,
    loss: losses.RowLoss,
    offset: InMatrix,
    place: int,
    n: int,
    work: SingleMatrix,
    values: Vector,
    out: Matrix,
) -> None:
    """`predict`, the loss and `correlate`, while each tile is in the cache. There is a vector for each λ and output.

    Adds each λ's loss to `values`. The offset may have no rows.
    """
    outputs = len(loss.y)
    own = losses.RowLoss(loss.kind, loss.power, np.zeros((outputs, TILE)), np.zeros(TILE))
    shift = np.zeros((outputs, TILE))
    eta = np.zeros((outputs, TILE))
    scratch = np.zeros((losses.WORK_ROWS, TILE))
    for first_row in range(0, n, TILE):
        rows = min(TILE, n - first_row)
        tile = slabs[first_row // SLAB :]
        clear(own.weights)
        copy(loss.weights[place + first_row :], own.weights[:rows])
        for k in range(outputs):
            copy(loss.y[k, place + first_row :], own.y[k, :rows])
        for k in range(len(offset)):
            copy(offset[k, place + first_row :], shift[k, :rows])
        _predict_tile(tile, rows, coefs, work)
        for lane in range(values.size):
            for k in range(outputs):
                for i in range(TILE):  # an overflow in a row without weight would turn 0 × ∞ into NaN
                    eta[k, i] = work[lane * outputs + k, i] + shift[k, i] if own.weights[i] > 0 else 0.0
            values[lane] += losses.loss_and_gradient(own, eta, scratch)
            for k in range(outputs):
                _narrow(eta[k], work[lane * outputs + k])
        _add_products(tile, rows, work, out, 0)


@kernel
def correlate(slabs: SingleStack, values: InMatrix, place: int, n: int, work: SingleMatrix, out: Matrix) -> None:
    """out += Xᵀ @ values[:, place:place + n]ᵀ."""
    for first_row in range(0, n, TILE):
        rows = min(TILE, n - first_row)
        for v in range(len(values)):
            _narrow(values[v, place + first_row : place + first_row + rows], work[v])
        _add_products(slabs[first_row // SLAB :], rows, work, out, 0)


@kernel
def gram(slabs: SingleStack, weights: InVector, work: SingleMatrix, out: Matrix) -> None:
    """Add the upper triangle of Xᵀ diag(weights) X. `work` has PANEL + 1 rows."""
    zero = empty_register()
    for first_row in range(0, weights.size, TILE):
        rows = min(TILE, weights.size - first_row)
        tile = slabs[first_row // SLAB :]
        _narrow(weights[first_row : first_row + rows], work[PANEL])
        for first in range(0, len(out), PANEL):
            stop = min(first + PANEL, len(out))
            for s in range((rows + SLAB - 1) // SLAB):
                weight = load_like(work[PANEL], s, zero)
                for j in range(first, stop):
                    store(work[j - first], s, weight * load_like(tile[s], j, zero))
            _add_products(tile, rows, work[: stop - first], out[:stop], first)


@helper
def _predict_tile(tile: SingleStack, rows: int, coefs: Coefficients, out: SingleMatrix) -> None:
    keep_out_of_line()
    zero = empty_register()
    for s in range(0, (rows + SLAB - 1) // SLAB, TRIO):
        trio = tile[s:]
        for first in range(0, len(out), VECTORS):
            ahead = trio[TRIO + first // VECTORS % TRIO]
            sums = new_tile(zero)
            for k in range(coefs.used.size):
                keep_rolled()
                j = coefs.used[k]
                prefetch(ahead, SLAB * j)
                for v in range(VECTORS):
                    coef = coefs.values[k, np.uint64(first + v)]
                    for r in range(TRIO):
                        at = v * TRIO + r
                        store(sums, at, load_like(sums, at, zero) + coef * load_like(trio[r], j, zero))
            for v in range(VECTORS):
                for r in range(TRIO):
                    store(out[first + v], s + r, load_like(sums, v * TRIO + r, zero))


@helper
def _narrow(values: InVector, out: np.ndarray) -> None:
    """Copy to float32, and fill the rest of the last slab with zeros."""
    for i in range(values.size):
        out[i] = 0.0 if abs(values[i]) < _NEGLIGIBLE else values[i]
    for i in range(values.size, (values.size + SLAB - 1) // SLAB * SLAB):
        out[i] = 0.0


@helper
def _add_products(tile: SingleStack, rows: int, vectors: SingleMatrix, out: Matrix, place: int) -> None:
    """out[:, place:] += Xᵀ @ vectorsᵀ, for the first rows of X, and as many columns as `out` has rows."""
    zero = empty_register()
    for j in range(0, len(out), TRIO):
        for first in range(0, len(vectors), VECTORS):
            sums = new_tile(zero)
            for s in range((rows + SLAB - 1) // SLAB):
                keep_rolled()
                for c in range(0, TRIO, WIDE // SLAB):  # the processor does not foresee this stride
                    prefetch(tile[s], SLAB * (j + TRIO + 1 + c))
                for v in range(VECTORS):
                    values = load_like(vectors, (first + v) * _TILE_SLABS + s, zero)
                    for c in range(TRIO):
                        at = c * VECTORS + v
                        store(sums, at, load_like(sums, at, zero) + values * load_like(tile[s], j + c, zero))
            for c in range(TRIO):
                add_four_sums(sums, c * VECTORS, out[j + c, place + first :])
