"""Vector loops. Starting at zero on a slice is what lets LLVM vectorise them."""

import numpy as np

from shrinkpath.kernels.compile import Matrix, Vector, helper, keep_out_of_line

# Stands in for zero in a denominator.
TINY = 1e-300
_ALL_BUT_THE_SIGN = 0x7FFF_FFFF_FFFF_FFFF


@helper
def dot(x: Vector, y: Vector) -> float:
    """x·y, over the length of x."""
    keep_out_of_line()
    total = 0.0
    for i in range(x.size):
        total += x[i] * y[i]
    return total


@helper
def add_multiple(factor: float, x: Vector, out: Vector) -> None:
    """out += factor · x, over the length of out."""
    keep_out_of_line()
    for i in range(out.size):
        out[i] += factor * x[i]


@helper
def copy(x: Vector, out: Vector) -> None:
    """out = x, over the length of out."""
    keep_out_of_line()
    for i in range(out.size):
        out[i] = x[i]


@helper
def clear(out: Vector) -> None:
    """out = 0."""
    for i in range(out.size):
        out[i] = 0


@helper
def largest(x: Vector) -> float:
    """The largest absolute value, or NaN. Floats order as their bits do, and an integer maximum vectorises."""
    keep_out_of_line()
    most = 0
    for i in range(x.size):
        most = max(most, int(np.float64(x[i]).view(np.int64)) & _ALL_BUT_THE_SIGN)
    return np.int64(most).view(np.float64)


@helper
def subtract_product(gram: Matrix, move: Vector, out: Vector) -> None:
    """out −= gram @ move, reading only the rows that moved, four at a time."""
    waiting = 0
    p = q = r = 0  # the last three rows that moved, oldest first
    for s in range(move.size):
        if move[s] == 0.0:
            continue
        if waiting < 3:
            p = q
            q = r
            r = s
            waiting += 1
            continue
        a, b, c, d = move[p], move[q], move[r], move[s]
        for i in range(out.size):
            out[i] -= a * gram[p, i] + b * gram[q, i] + c * gram[r, i] + d * gram[s, i]
        waiting = 0
    for _ in range(waiting):
        add_multiple(-move[r], gram[r], out)
        r = q
        q = p
