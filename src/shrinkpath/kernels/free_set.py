"""Newton systems on the free coordinates, solved with a Cholesky factor carried from λ to λ.

The system is the Gram matrix plus the penalty's curvature. That curvature moves with λ and θ, so the
factor keeps the curvature it was built with and preconditions conjugate gradients. For the lasso
there is none, and the first iteration is exact.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import cholesky
from shrinkpath.kernels.compile import Ints, Marks, Matrix, Vector, helper
from shrinkpath.kernels.vectors import add_multiple, copy, dot, largest

SIZE, EXTRA_ITERATIONS = 0, 1


class Factor(NamedTuple):
    upper: Matrix
    order: Ints  # the coordinate in each column of `upper`; a block's coordinates are adjacent
    tally: Ints  # SIZE, and EXTRA_ITERATIONS since the last full factorisation
    owner: Ints  # the block of each coordinate
    curvature: Matrix  # as factored: in each block diag(curvature[0]) − outer(curvature[1], curvature[1])
    work: Matrix  # scratch space
    marks: Marks


def empty_factor(capacity: int, owner: np.ndarray) -> Factor:
    upper = np.empty((capacity, capacity // 16 * 16 + 24))  # a stride of 2ᵏ would thrash the cache
    scratch = np.empty((4, capacity + cholesky.PANEL)), np.empty((2, capacity), bool)
    return Factor(upper, np.empty(capacity, np.int64), np.zeros(2, np.int64), owner, np.empty((2, capacity)), *scratch)


@helper
def update(factor: Factor, gram: Matrix, free: np.ndarray, curvature: Matrix) -> int:
    """Make the factor hold exactly the free coordinates, and return their number."""
    upper, order, owner, size = factor.upper, factor.order, factor.owner, factor.tally[SIZE]
    # Refactor once a stale preconditioner has cost as much as a new one would.
    if factor.tally[EXTRA_ITERATIONS] > 2 + size // 24:
        size = factor.tally[EXTRA_ITERATIONS] = 0
    absent, renewed = factor.marks[0], factor.marks[1]
    for c in range(free.size):
        absent[c], renewed[c] = free[c], False
    for i in range(size):
        c = order[i]
        # A group that has just entered is small, and its curvature changes fast.
        old, new = factor.curvature[0, c], curvature[0, c]
        absent[c] = curvature[1, c] != 0.0 and max(old, new) > 4 * min(old, new) + 0.02 * gram[c, c]
    for c in range(free.size):
        renewed[owner[c]] |= absent[c]

    # Cut the factor short where that is cheaper than rotating each leaving column out.
    cut, rotations, cheapest = size, 0.0, 0.0
    for i in range(size - 1, -1, -1):
        if not free[order[i]] or renewed[owner[order[i]]]:
            rotations += float(size - i) * (size + i)
            rebuild = (float(size) ** 3 - float(i + 1) ** 3) / 24
            if rebuild - rotations < cheapest:
                cut, cheapest = i, rebuild - rotations
    size, carry = cut, factor.work[0]
    for i in range(cut - 1, -1, -1):
        if not free[order[i]] or renewed[owner[order[i]]]:
            cholesky.delete(upper, size, i, carry)
            size -= 1
            for k in range(i, size):
                order[k] = order[k + 1]

    for c in range(free.size):
        absent[c] = free[c]
    for i in range(size):
        absent[order[i]] = False
    total = size
    for c in range(free.size):
        if absent[c]:
            order[total] = c
            factor.curvature[0, c], factor.curvature[1, c] = curvature[0, c], curvature[1, c]
            total += 1
    for first in range(size, total, cholesky.PANEL):
        stop = min(first + cholesky.PANEL, total)
        for r in range(stop):
            for k in range(max(r, first), stop):
                upper[r, k] = gram[order[k], order[r]]
        for k in range(first, stop):
            c, r = order[k], k
            carry[k - first] = cholesky.JITTER * (gram[c, c] + curvature[0, c])
            upper[k, k] += curvature[0, c] + carry[k - first]
            while r >= 0 and owner[order[r]] == owner[c]:
                upper[r, k] -= curvature[1, c] * curvature[1, order[r]]
                r -= 1
        cholesky.extend(upper, first, stop, carry)
    factor.tally[SIZE] = total
    return total


@helper
def add_curvature(factor: Factor, curvature: Matrix, sign: float, x: Vector, out: Vector) -> None:
    """out += sign · curvature @ x, both in the factor's order."""
    order, owner, first, radial = factor.order, factor.owner, 0, 0.0
    for i in range(x.size):
        out[i] += sign * curvature[0, order[i]] * x[i]
        radial += curvature[1, order[i]] * x[i]
        if i + 1 == x.size or owner[order[i + 1]] != owner[order[i]]:
            if radial != 0.0:
                for k in range(first, i + 1):
                    out[k] -= sign * radial * curvature[1, order[k]]
            first, radial = i + 1, 0.0


@helper
def solve(factor: Factor, curvature: Matrix, tolerance: float, residual: Vector, step: Vector) -> None:
    """Write the Newton step for the right side `residual`, and leave there what remains of it."""
    size = residual.size
    work = factor.work
    smoothed, direction, factored, image = work[0, :size], work[1, :size], work[2, :size], work[3, :size]
    for i in range(size):
        step[i] = direction[i] = factored[i] = 0.0
    previous = 1.0
    for iteration in range(30):
        copy(residual, smoothed)
        cholesky.solve(factor.upper, size, smoothed)
        energy = dot(residual, smoothed)
        # The factored matrix times the direction follows the same recurrence, so the Gram is never read.
        for i in range(size):
            direction[i] = smoothed[i] + energy / previous * direction[i]
            image[i] = factored[i] = residual[i] + energy / previous * factored[i]
        add_curvature(factor, curvature, 1.0, direction, image)
        add_curvature(factor, factor.curvature, -1.0, direction, image)
        bend = dot(direction, image)
        if not (energy > 0.0 and bend > 0.0):
            factor.tally[EXTRA_ITERATIONS] += size * (energy > 0.0)
            return
        add_multiple(energy / bend, direction, step)
        add_multiple(-energy / bend, image, residual)
        previous = energy
        factor.tally[EXTRA_ITERATIONS] += iteration > 1
        if largest(residual) <= tolerance:
            return
