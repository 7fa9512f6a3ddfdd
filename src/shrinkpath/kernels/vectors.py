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
    count = p = q = r = 0
    for s in range(move.size):
        if move[s] == 0.0:
            continue
        count += 1
        if count % 4:
            p, q, r = q, r, s
            continue
        a, b, c, d = move[p], move[q], move[r], move[s]
        for i in range(out.size):
            out[i] -= a * gram[p, i] + b * gram[q, i] + c * gram[r, i] + d * gram[s, i]
    for _ in range(count % 4):
        add_multiple(-move[r], gram[r], out)
        q, r = p, q
