"""A Cholesky factor RᵀR that gains and loses columns. Row-major R is column-major Rᵀ to BLAS."""

import math

from shrinkpath.kernels.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, dsyrk, dtrsm, dtrsv
from shrinkpath.kernels.compile import Matrix, Vector, helper
from shrinkpath.kernels.vectors import TINY, add_multiple, copy

# This share of the diagonal is added to it, so that dependent columns can be factored. Steps then run along
# the null direction until a coefficient reaches zero, which is how duplicates and p > n resolve themselves.
JITTER = 1e-12
# The most columns that are factored at once.
PANEL = 64
# This many columns are solved for one by one, because dtrsm would copy the whole triangle first.
_FEW_COLUMNS = 2


@helper
def solve(upper: Matrix, size: int, x: Vector) -> None:
    """Overwrite x with (RᵀR)⁻¹ x."""
    stride = upper.shape[1]
    dtrsv((LOWER, PLAIN, PLAIN, size, upper, stride, x, 1))
    dtrsv((LOWER, TRANSPOSED, PLAIN, size, upper, stride, x, 1))


@helper
def extend(upper: Matrix, size: int, stop: int, floors: Vector) -> None:
    """Factor the columns size:stop, at most PANEL of them, which hold the matrix's own entries.

    `floors` has the least square of each new pivot.
    """
    stride = upper.shape[1]
    count = stop - size
    if size > 0:
        panel = upper[0, size:]
        corner = upper[size, size:]
        if count > _FEW_COLUMNS:
            dtrsm((RIGHT, LOWER, TRANSPOSED, PLAIN, count, size, 1.0, upper, stride, panel, stride))
        else:
            for k in range(count):
                dtrsv((LOWER, PLAIN, PLAIN, size, upper, stride, panel[k:], stride))
        dsyrk((LOWER, PLAIN, count, size, -1.0, panel, stride, 1.0, corner, stride))
    for r in range(size, stop):
        row = upper[r, r:stop]
        floor = max(floors[r - size], TINY)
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
        above = carry[r:size]
        below = upper[r, r:size]
        out = upper[r - 1, r - 1 : size - 1]
        length = math.hypot(above[0], below[0])
        cosine = above[0] / length
        sine = below[0] / length
        for i in range(out.size):
            x = above[i]
            y = below[i]
            out[i] = cosine * x + sine * y
            above[i] = cosine * y - sine * x
