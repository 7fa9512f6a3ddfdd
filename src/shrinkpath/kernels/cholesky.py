"""A Cholesky factor RᵀR that gains and loses columns. Row-major R is column-major Rᵀ to BLAS."""

import math

from shrinkpath.kernels.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, dsyrk, dtrsm, dtrsv
from shrinkpath.kernels.compile import Matrix, Vector, helper
from shrinkpath.kernels.vectors import add_multiple, copy

# This share of the diagonal is added to it, so that dependent columns can be factored. Steps then run along
# the null direction until a coefficient reaches zero, which is how duplicates and p > n resolve themselves.
JITTER = 1e-12
PANEL = 64


@helper
def solve(upper: Matrix, size: int, x: Vector) -> None:
    """Overwrite x with (RᵀR)⁻¹ x."""
    dtrsv((LOWER, PLAIN, PLAIN, size, upper, upper.shape[1], x, 1))
    dtrsv((LOWER, TRANSPOSED, PLAIN, size, upper, upper.shape[1], x, 1))


@helper
def extend(upper: Matrix, size: int, stop: int, floors: Vector) -> None:
    """Factor the columns size:stop, at most PANEL of them, which hold the matrix's own entries."""
    stride, count = upper.shape[1], stop - size
    if size > 0:
        panel, corner = upper[0, size:], upper[size, size:]
        if count > 2:
            dtrsm((RIGHT, LOWER, TRANSPOSED, PLAIN, count, size, 1.0, upper, stride, panel, stride))
        for k in range(0 if count > 2 else count):  # dtrsm would copy the whole triangle first
            dtrsv((LOWER, PLAIN, PLAIN, size, upper, stride, panel[k:], stride))
        dsyrk((LOWER, PLAIN, count, size, -1.0, panel, stride, 1.0, corner, stride))
    for r in range(size, stop):
        row = upper[r, r:stop]
        floor = max(floors[r - size], 1e-300)
        pivot = math.sqrt(max(row[0], floor))
        scale = 1 / pivot if row[0] > floor / 4 else 0.0  # otherwise the row is only rounding error
        for i in range(row.size):
            row[i] *= scale
        row[0] = pivot
        for i in range(1, row.size):
            add_multiple(-row[i], row[i:], upper[r + i, r + i : stop])


@helper
def delete(upper: Matrix, size: int, position: int, carry: Vector) -> None:
    """Remove one column, and restore the triangle by Givens rotations. `carry` is scratch space."""
    copy(upper[position, position + 1 : size], carry[position + 1 : size])
    for r in range(position):
        copy(upper[r, position + 1 : size], upper[r, position : size - 1])
    for r in range(position + 1, size):
        above, below, out = carry[r:size], upper[r, r:size], upper[r - 1, r - 1 : size - 1]
        length = math.hypot(above[0], below[0])
        cosine, sine = above[0] / length, below[0] / length
        for i in range(out.size):
            x, y = above[i], below[i]
            out[i] = cosine * x + sine * y
            above[i] = cosine * y - sine * x
