"""Newton systems on the free coordinates, solved with a Cholesky factor carried from λ to λ.

The system is the Gram matrix plus the penalty's curvature. That curvature moves with λ and θ, so the
factor keeps the curvature it was built with and preconditions conjugate gradients. For the lasso
there is none, and the first iteration is exact.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import cholesky
from shrinkpath.kernels.compile import Ints, Marks, Mask, Matrix, Vector, helper, inlined
from shrinkpath.kernels.vectors import add_multiple, clear, copy, dot, largest

# The rows of a curvature. In each block the penalty's Hessian is diag(DIAGONAL) − outer(RADIAL, RADIAL).
DIAGONAL, RADIAL = range(2)
# A factor's counts: its columns, and the iterations that it has wasted since it was last factored whole.
_SIZE, _EXTRA_ITERATIONS = range(2)
# The rows of its scratch space.
_CARRY, _PRECONDITIONED, _DIRECTION, _FACTORED_IMAGE, _IMAGE = _WORK_ROWS = range(5)
_MISSING, _STALE = _MARK_ROWS = range(2)

_MOST_ITERATIONS = 30  # of conjugate gradients
# Factoring afresh costs as much as a few iterations, and one more for every so many columns.
_ITERATIONS_TO_REFACTOR = 2
_COLUMNS_PER_ITERATION = 24
# Factoring n columns takes as long as n³ / _FACTORING_SPEED steps of a rotation.
_FACTORING_SPEED = 24
# A group is factored again once its curvature has changed by this ratio, and by this share of the Gram diagonal.
_STALE_RATIO = 4
_STALE_SHARE = 0.02


class FreeSetFactor(NamedTuple):
    """The Cholesky factor of the Newton system, and the coordinates that it holds."""

    upper: Matrix
    order: Ints  # the coordinate in each column of `upper`; a block's coordinates are adjacent
    counts: Ints
    owner: Ints  # the block of each coordinate
    curvature: Matrix  # as it was when each coordinate was factored
    work: Matrix
    marks: Marks


def empty_factor(capacity: int, owner: np.ndarray) -> FreeSetFactor:
    """A factor of no columns, with room for this many."""
    return FreeSetFactor(
        upper=np.empty((capacity, capacity // 16 * 16 + 24)),  # a stride of 2ᵏ would thrash the cache
        order=np.empty(capacity, np.int64),
        counts=np.zeros(2, np.int64),
        owner=owner,
        curvature=np.empty((2, capacity)),
        work=np.empty((len(_WORK_ROWS), capacity + cholesky.PANEL)),
        marks=np.empty((len(_MARK_ROWS), capacity), bool),
    )


def enlarged(factor: FreeSetFactor, capacity: int, owner: np.ndarray) -> FreeSetFactor:
    """The same factor, for a problem that has gained coordinates at its end."""
    if capacity <= len(factor.order):
        return factor._replace(owner=owner)
    size = factor.counts[_SIZE]
    known = len(factor.owner)
    larger = empty_factor(capacity, owner)
    larger.upper[:size, :size] = factor.upper[:size, :size]
    larger.order[:size] = factor.order[:size]
    larger.counts[:] = factor.counts
    larger.curvature[:, :known] = factor.curvature[:, :known]
    return larger


@inlined
def update(factor: FreeSetFactor, gram: Matrix, free: Mask, curvature: Matrix, regroup: bool) -> int:
    """Make the factor hold exactly the free coordinates, and return their number.

    With `regroup`, a block that gains a coordinate is factored again, which keeps its coordinates adjacent.
    """
    _drop_columns(factor, gram, free, curvature, regroup)
    _add_columns(factor, gram, free, curvature)
    return factor.counts[_SIZE]


@inlined
def forget(factor: FreeSetFactor) -> None:
    """Empty the factor."""
    factor.counts[_SIZE] = 0


@inlined
def excuse_iterations(factor: FreeSetFactor) -> None:
    """Keep the factor however many iterations it has needed, because a new one would need as many."""
    factor.counts[_EXTRA_ITERATIONS] = 0


@helper
def _drop_columns(factor: FreeSetFactor, gram: Matrix, free: Mask, curvature: Matrix, regroup: bool) -> None:
    """Remove the coordinates that are no longer free or are out of date, and mark the free ones then missing."""
    order = factor.order
    owner = factor.owner
    size = factor.counts[_SIZE]
    if factor.counts[_EXTRA_ITERATIONS] > _ITERATIONS_TO_REFACTOR + size // _COLUMNS_PER_ITERATION:
        factor.counts[_EXTRA_ITERATIONS] = 0
        size = 0

    # A group that has just entered is small, and its curvature changes fast.
    stale = factor.marks[_STALE]  # by block
    missing = factor.marks[_MISSING]
    for c in range(free.size):
        stale[c] = False
        missing[c] = free[c]
    for i in range(size):
        c = order[i]
        missing[c] = False
        old = factor.curvature[DIAGONAL, c]
        new = curvature[DIAGONAL, c]
        if curvature[RADIAL, c] != 0.0 and max(old, new) > _STALE_RATIO * min(old, new) + _STALE_SHARE * gram[c, c]:
            stale[owner[c]] = True
    if regroup:
        for c in range(free.size):
            stale[owner[c]] |= missing[c]

    # Cut the factor short where that is cheaper than rotating each leaving column out.
    cut = size
    rotations = 0.0
    best_saving = 0.0
    for i in range(size - 1, -1, -1):
        if not free[order[i]] or stale[owner[order[i]]]:
            rotations += float(size - i) * (size + i)
            saving = rotations - (float(size) ** 3 - float(i + 1) ** 3) / _FACTORING_SPEED
            if saving > best_saving:
                cut = i
                best_saving = saving

    held = size
    size = cut
    for i in range(held - 1, -1, -1):
        if i >= cut:
            missing[order[i]] = free[order[i]]
        elif not free[order[i]] or stale[owner[order[i]]]:
            missing[order[i]] = free[order[i]]
            cholesky.delete(factor.upper, size, i, factor.work[_CARRY])
            size -= 1
            for k in range(i, size):
                order[k] = order[k + 1]
    factor.counts[_SIZE] = size


@helper
def _add_columns(factor: FreeSetFactor, gram: Matrix, free: Mask, curvature: Matrix) -> None:
    """Append the free coordinates that the factor lacks."""
    upper = factor.upper
    order = factor.order
    size = factor.counts[_SIZE]
    missing = factor.marks[_MISSING]
    total = size
    for c in range(free.size):
        if missing[c]:
            order[total] = c
            factor.curvature[DIAGONAL, c] = curvature[DIAGONAL, c]
            factor.curvature[RADIAL, c] = curvature[RADIAL, c]
            total += 1

    jitter = factor.work[_CARRY]
    for first in range(size, total, cholesky.PANEL):
        stop = min(first + cholesky.PANEL, total)
        for r in range(stop):
            for k in range(max(r, first), stop):
                upper[r, k] = gram[order[k], order[r]]
        for k in range(first, stop):
            c = order[k]
            jitter[k - first] = cholesky.JITTER * (gram[c, c] + curvature[DIAGONAL, c])
            upper[k, k] += curvature[DIAGONAL, c] + jitter[k - first]
            r = k
            while r >= 0 and factor.owner[order[r]] == factor.owner[c]:
                upper[r, k] -= curvature[RADIAL, c] * curvature[RADIAL, order[r]]
                r -= 1
        cholesky.extend(upper, first, stop, jitter)
    factor.counts[_SIZE] = total


@helper
def add_curvature(order: Ints, owner: Ints, curvature: Matrix, sign: float, x: Vector, out: Vector) -> None:
    """out += sign · curvature @ x, both in the factor's order."""
    first = 0  # of the present block
    radial = 0.0
    for i in range(x.size):
        out[i] += sign * curvature[DIAGONAL, order[i]] * x[i]
        radial += curvature[RADIAL, order[i]] * x[i]
        if i + 1 == x.size or owner[order[i + 1]] != owner[order[i]]:
            if radial != 0.0:
                for k in range(first, i + 1):
                    out[k] -= sign * radial * curvature[RADIAL, order[k]]
            first = i + 1
            radial = 0.0


@helper
def solve(factor: FreeSetFactor, curvature: Matrix, tolerance: float, residual: Vector, step: Vector) -> None:
    """Write the Newton step for the right side `residual`, and leave there what remains of it."""
    size = residual.size
    preconditioned = factor.work[_PRECONDITIONED, :size]
    direction = factor.work[_DIRECTION, :size]
    factored_image = factor.work[_FACTORED_IMAGE, :size]  # the factored matrix times the direction
    image = factor.work[_IMAGE, :size]  # the true one times the direction
    clear(step)
    clear(direction)
    clear(factored_image)
    last_energy = 1.0
    for iteration in range(_MOST_ITERATIONS):
        copy(residual, preconditioned)
        cholesky.solve(factor.upper, size, preconditioned)
        energy = dot(residual, preconditioned)
        # The factored image follows the direction's own recurrence, so the Gram matrix is never read.
        for i in range(size):
            direction[i] = preconditioned[i] + energy / last_energy * direction[i]
            factored_image[i] = residual[i] + energy / last_energy * factored_image[i]
        copy(factored_image, image)
        add_curvature(factor.order, factor.owner, curvature, 1.0, direction, image)
        add_curvature(factor.order, factor.owner, factor.curvature, -1.0, direction, image)
        bend = dot(direction, image)
        if not energy > 0.0:
            return
        if not bend > 0.0:  # the factor has decayed, so have it replaced
            factor.counts[_EXTRA_ITERATIONS] += size
            return
        add_multiple(energy / bend, direction, step)
        add_multiple(-energy / bend, image, residual)
        last_energy = energy
        if iteration > 1:
            factor.counts[_EXTRA_ITERATIONS] += 1
        if largest(residual) <= tolerance:
            return
