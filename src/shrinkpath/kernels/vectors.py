"""Vector loops. Starting at zero on a slice is what lets LLVM vectorise them."""

import numpy as np

from shrinkpath.kernels.compile import Matrix, Vector, helper


@helper
def dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for i in range(x.size):
        total += x[i] * y[i]
    return total


@helper
def add_multiple(factor: float, x: Vector, out: Vector) -> None:
    for i in range(out.size):
        out[i] += factor * x[i]


@helper
def copy(x: Vector, out: Vector) -> None:
    for i in range(out.size):
        out[i] = x[i]


@helper
def largest(x: Vector) -> float:
    """The largest absolute value, or NaN. Floats order as their bits do, and an integer maximum vectorises."""
    most = 0
    for i in range(x.size):
        most = max(most, int(np.float64(x[i]).view(np.int64)) & 0x7FFF_FFFF_FFFF_FFFF)
    return np.int64(most).view(np.float64)


@helper
def subtract_product(gram: Matrix, move: Vector, out: Vector) -> None:
    """out −= gram @ move, reading only the rows that moved, four at a time."""
    moved = np.empty(move.size, np.int64)
    count = 0
    for j in range(move.size):
        moved[count] = j
        count += move[j] != 0.0
    for k in range(0, count - 3, 4):
        p, q, r, s = gram[moved[k]], gram[moved[k + 1]], gram[moved[k + 2]], gram[moved[k + 3]]
        a, b, c, d = move[moved[k]], move[moved[k + 1]], move[moved[k + 2]], move[moved[k + 3]]
        for i in range(out.size):
            out[i] -= a * p[i] + b * q[i] + c * r[i] + d * s[i]
    for k in range(count - count % 4, count):
        add_multiple(-move[moved[k]], gram[moved[k]], out)
