"""Loops over a dense matrix."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blas import PLAIN, TRANSPOSED, UPPER, dsyrk, ssyrk
from shrinkpath.kernels.compile import (
    InInts,
    InMatrix,
    Ints,
    InVector,
    Matrix,
    SingleMatrix,
    Vector,
    helper,
    kernel,
)

TILE_ROWS = 192


class Window(NamedTuple):
    """Some columns of `base`, as (x − center) × scale. `base` holds the transpose if `by_column`."""

    by_column: bool
    columns: Ints
    center: Vector
    scale: Vector
    ones: bool  # a column of ones follows them


@kernel
def shifted_sums(
    base: InMatrix,
    by_column: bool,
    corner: InInts,
    weights: InVector,
    shift: InVector,
    sums: Vector,
    squares: Vector,
) -> None:
    """Add Σ w (x − shift) and Σ w (x − shift)² for each column of the part that starts at `corner`."""
    if by_column:
        for j in range(sums.size):
            column = base[corner[1] + j, corner[0] :]
            linear = 0.0
            quadratic = 0.0
            for i in range(weights.size):
                deviation = column[i] - shift[j]
                linear += weights[i] * deviation
                quadratic += weights[i] * deviation * deviation
            sums[j] += linear
            squares[j] += quadratic
    else:
        for i in range(weights.size):
            row = base[corner[0] + i, corner[1] :]
            weight = weights[i]
            for j in range(sums.size):
                deviation = row[j] - shift[j]
                sums[j] += weight * deviation
                squares[j] += weight * deviation * deviation


@helper
def _fill(base: InMatrix, window: Window, first_row: int, row_scale: Vector, out: np.ndarray) -> None:
    """Copy the window, rows scaled, in base's layout."""
    by_column, columns, center, scale, ones = window
    count = columns.size
    if by_column:
        for j in range(count):
            column = base[columns[j], first_row:]
            line = out[j]
            for i in range(row_scale.size):
                line[i] = (column[i] - center[j]) * scale[j] * row_scale[i]
        if ones:
            for i in range(row_scale.size):
                out[count, i] = row_scale[i]
        return
    consecutive = True
    for j in range(count):
        consecutive &= columns[j] == j
    for i in range(row_scale.size):
        row = base[first_row + i]
        line = out[i]
        factor = row_scale[i]
        if consecutive:
            for j in range(count):
                line[j] = (row[j] - center[j]) * scale[j] * factor
        else:
            for j in range(count):
                line[j] = (row[np.uint64(columns[j])] - center[j]) * scale[j] * factor
        if ones:
            line[count] = factor


@kernel
def extract(base: InMatrix, window: Window, first_row: int, row_scale: Vector, out: Matrix) -> None:
    """Copy the window, rows scaled, in base's layout."""
    _fill(base, window, first_row, row_scale, out)


@helper
def _mirror(matrix: np.ndarray) -> None:
    """Copy the lower triangle onto the upper, a cache line of columns at a time."""
    for first in range(0, matrix.shape[0], 16):
        for i in range(first + 1, matrix.shape[0]):
            for j in range(np.uint64(first), np.uint64(min(first + 16, i))):
                matrix[j, i] = matrix[i, j]


@kernel
def mirror(matrix: Matrix) -> None:
    """Copy the lower triangle onto the upper."""
    _mirror(matrix)


@helper
def _fill_beside(vectors: InMatrix, by_column: bool, first: int, row_scale: Vector, size: int, out: np.ndarray) -> None:
    """Copy some rows of these vectors, scaled, as the last of `size` columns."""
    for k in range(len(vectors)):
        j = size - len(vectors) + k
        for i in range(row_scale.size):
            out[j if by_column else i, i if by_column else j] = vectors[k, first + i] * row_scale[i]


@kernel
def gram(
    base: InMatrix, window: Window, first_row: int, row_scale: Vector, beside: InMatrix, tile: Matrix, out: Matrix
) -> None:
    """Add to zeros the Gram matrix of the window and the vectors beside it, centring a tile of rows at a time."""
    side = TRANSPOSED if window.by_column else PLAIN
    size = len(out)
    for first in range(0, row_scale.size, TILE_ROWS):
        part = row_scale[first : first + TILE_ROWS]
        _fill(base, window, first_row + first, part, tile)
        _fill_beside(beside, window.by_column, first, part, size, tile)
        dsyrk((UPPER, side, size, part.size, 1.0, tile, tile.shape[1], 1.0, out, size))
    _mirror(out)


@kernel
def single_gram(
    base: InMatrix,
    window: Window,
    first_row: int,
    row_scale: Vector,
    beside: InMatrix,
    tile: SingleMatrix,
    out: SingleMatrix,
) -> None:
    """As `gram`, in float32."""
    side = TRANSPOSED if window.by_column else PLAIN
    size = len(out)
    one = np.float32(1)
    for first in range(0, row_scale.size, TILE_ROWS):
        part = row_scale[first : first + TILE_ROWS]
        _fill(base, window, first_row + first, part, tile)
        _fill_beside(beside, window.by_column, first, part, size, tile)
        ssyrk((UPPER, side, size, part.size, one, tile, tile.shape[1], one, out, size))
    _mirror(out)


@kernel
def add_scaled(matrix: InMatrix, scale: InVector, out: Matrix) -> None:
    """out += diag(scale) matrix diag(scale)."""
    for i in range(scale.size):
        for j in range(scale.size):
            out[i, j] += matrix[i, j] * scale[i] * scale[j]


@kernel
def standardize_products(products: Matrix, sums: InVector, center: InVector, scale: InVector) -> None:
    """Turn products with raw columns into products with (x − center) × scale."""
    for lane in range(sums.size):
        line = products[lane]
        for j in range(line.size):
            line[j] = (line[j] - sums[lane] * center[j]) * scale[j]
