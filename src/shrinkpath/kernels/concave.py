"""Descent to a local minimum of a quadratic plus MCP or SCAD, by the lasso's Newton systems and proximal steps.

Both see the penalty's tangent at θ, which is a lasso with a weight for each coordinate. No step passes over a rise in
the objective, and the strongest violator always enters first, so the order of the columns plays no part.
"""

import math
from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import free_set
from shrinkpath.kernels.blocks import Blocks, violations
from shrinkpath.kernels.compile import InMatrix, InVector, Mask, Matrix, Vector, helper, inlined, kernel
from shrinkpath.kernels.free_set import DIAGONAL, FreeSetFactor
from shrinkpath.kernels.lanes import one_lane
from shrinkpath.kernels.newton import (
    FREE_NEGATIVE_GRADIENT,
    IMAGE,
    MOVE,
    RIGHT_SIDE,
    NewtonScratch,
    find_move,
    linearize,
)
from shrinkpath.kernels.prox import prox
from shrinkpath.kernels.vectors import TINY, add_multiple, copy, dot, largest, subtract_product

# The rows of the scratch space, by coordinate.
(
    _THETA,
    _NEGATIVE_GRADIENT,  # of the quadratic
    _NORMS,  # this and the next two are what `violations` writes
    _RESIDUAL,
    _DISTANCE,
    _SHIFT,
    _TANGENT,  # the penalty's slope in |θ|, for each unit of λ
    _ENTERS,  # the length of step at which the coordinate enters the tapered piece
    _LEAVES,  # and leaves it
) = _ROWS = range(9)

# A round stalls if it admits nothing. Only rounding error is then left.
_MOST_STALLS = 3
# The pieces may change during a step, so its system is solved only to this share of the right side.
_STEP_ACCURACY = 1e-3
# Rounding lets Newton steps reduce a violation to about this share of it.
_ROUNDING = 1e-14
# Violations within this share of each other are equal, so that rounding does not choose between copies of a column.
_TIE = 1e-7


class Tapers(NamedTuple):
    """By coordinate: the slope L = λ l1 holds up to |θ| = onset × L, and then falls at `rate` until it is zero."""

    onset: Vector
    rate: Vector


def work_for(size: int) -> np.ndarray:
    """The `work` that `minimize` needs for this many coordinates."""
    return np.empty((len(_ROWS), size))


@kernel
def minimize(
    gram: Matrix,
    factor: FreeSetFactor,
    penalty: Blocks,
    tapers: Tapers,
    lambdas: InVector,
    tolerances: InVector,
    centers: InMatrix,
    gradients: InMatrix,
    warm_starts: InMatrix,
    most_steps: int,
    work: Matrix,
    scratch: NewtonScratch,
    out: Matrix,
) -> None:
    """As `descent.minimize`, for positive λ with a centre each, and blocks of one coordinate.

    Each λ takes at most `most_steps` Newton steps.
    """
    theta = work[_THETA]
    negative_gradient = work[_NEGATIVE_GRADIENT]
    tangent = Blocks(penalty.starts, work[_TANGENT], penalty.l2, penalty.lower, penalty.upper, penalty.sparsity)
    has_ridge = largest(penalty.l2) > 0.0
    for k in range(lambdas.size):
        lam = lambdas[k]
        for c in range(theta.size):
            if k < len(warm_starts):
                theta[c] = warm_starts[k, c]
            negative_gradient[c] = -gradients[k, c]
            work[_SHIFT, c] = theta[c] - centers[k, c]
        subtract_product(gram, work[_SHIFT], negative_gradient)
        if has_ridge:  # a factor from another λ would bend the steps, and with them the answer
            free_set.forget(factor)

        stalls = 0
        steps_left = most_steps
        while True:
            steps_left -= _settle(
                gram, factor, penalty, tapers, tangent, lam, tolerances[k] / 2, steps_left, work, scratch
            )
            if steps_left <= 0:
                break
            if not _admit(gram, tangent, lam, tolerances[k], scratch.free, work):
                stalls += 1
                if not largest(work[_DISTANCE]) > tolerances[k] or stalls > _MOST_STALLS:
                    break
        copy(theta, out[k])


@inlined
def _settle(
    gram: Matrix,
    factor: FreeSetFactor,
    penalty: Blocks,
    tapers: Tapers,
    tangent: Blocks,
    lam: float,
    tolerance: float,
    most_steps: int,
    work: Matrix,
    scratch: NewtonScratch,
) -> int:
    """Take Newton steps until the free coordinates are stationary. Returns their number, and at least 1.

    It leaves the tangent and the free set as they are at θ. The factor holds the convex part alone, so it exists on
    every piece. It preconditions conjugate gradients, which stop short where they meet negative curvature.
    """
    theta = work[_THETA]
    newton_work, curvature, _, free = scratch
    copy(theta, work[_SHIFT])
    copy(work[_NEGATIVE_GRADIENT], newton_work[FREE_NEGATIVE_GRADIENT])
    steps = 0
    while True:
        _find_tangent(penalty, tapers, lam, theta, tangent.l1)
        linearize(tangent, lam, theta, free, curvature, newton_work)
        violation = 0.0
        for c in range(theta.size):
            violation = max(violation, abs(newton_work[RIGHT_SIDE, c]) if free[c] else 0.0)
        tolerance = max(tolerance, _ROUNDING * violation)
        if not violation > tolerance or steps == most_steps:
            break
        free_set.excuse_iterations(factor)
        count = free_set.update(factor, gram, free, curvature, False)
        for concave in (True, False):  # if the very first direction curves downwards, it is the one to take
            for c in range(theta.size):
                tapering = concave and 0.0 < tangent.l1[c] < penalty.l1[c]
                curvature[DIAGONAL, c] = lam * penalty.l2[c] - (tapers.rate[c] if tapering else 0.0)
            find_move(factor, curvature, count, max(tolerance, _STEP_ACCURACY * violation), False, newton_work)
            if largest(newton_work[MOVE]) > 0.0:
                break
        steps += 1
        if not _step(penalty, tapers, lam, work, newton_work):
            break
    for c in range(theta.size):
        work[_SHIFT, c] = theta[c] - work[_SHIFT, c]
    subtract_product(gram, work[_SHIFT], work[_NEGATIVE_GRADIENT])
    return max(steps, 1)


@helper
def _find_tangent(penalty: Blocks, tapers: Tapers, lam: float, theta: Vector, out: Vector) -> None:
    for c in range(theta.size):
        beyond_onset = max(abs(theta[c]) / lam - tapers.onset[c] * penalty.l1[c], 0.0)
        out[c] = max(penalty.l1[c] - tapers.rate[c] * beyond_onset, 0.0)


@helper
def _step(penalty: Blocks, tapers: Tapers, lam: float, work: Matrix, newton_work: Matrix) -> bool:
    """Follow the move to the first minimum along it, or until a coordinate meets zero or a bound. True if θ moved."""
    theta = work[_THETA]
    move = newton_work[MOVE]
    convex_bend = dot(move, newton_work[IMAGE])
    safe = math.inf
    obstacle = 0
    limit = 0.0
    for c in range(theta.size):
        work[_ENTERS, c] = work[_LEAVES, c] = math.inf
        if move[c] == 0.0:
            continue
        convex_bend += lam * penalty.l2[c] * move[c] * move[c]
        edge = penalty.upper[c] if move[c] > 0.0 else penalty.lower[c]
        level = lam * penalty.l1[c]
        if level > 0.0:
            outward = move[c] if theta[c] > 0.0 else -move[c]
            to_start = (tapers.onset[c] * level - abs(theta[c])) / outward
            to_end = to_start + level / tapers.rate[c] / outward
            work[_ENTERS, c] = min(to_start, to_end)
            work[_LEAVES, c] = max(to_start, to_end)
            edge = edge if outward > 0.0 else 0.0
        if (edge - theta[c]) / move[c] < safe:
            safe = (edge - theta[c]) / move[c]
            obstacle = c
            limit = edge

    length = _first_minimum(-dot(move, newton_work[RIGHT_SIDE]), convex_bend, safe, tapers.rate, move, work)
    if not 0.0 < length < math.inf:
        return False
    add_multiple(-length, newton_work[IMAGE], newton_work[FREE_NEGATIVE_GRADIENT])
    for c in range(theta.size):
        theta[c] = min(max(theta[c] + length * move[c], penalty.lower[c]), penalty.upper[c])
    if length == safe:
        theta[obstacle] = limit
    return True


@helper
def _first_minimum(slope: float, convex_bend: float, safe: float, rate: Vector, move: Vector, work: Matrix) -> float:
    """Walk from knot to knot, as far as `safe`, until the objective's slope along the move reaches zero."""
    length = 0.0
    while slope < 0.0 and length < safe:
        bend = convex_bend
        knot = safe
        for c in range(move.size):
            if length < work[_ENTERS, c]:
                knot = min(knot, work[_ENTERS, c])
            elif length < work[_LEAVES, c]:
                knot = min(knot, work[_LEAVES, c])
                bend -= rate[c] * move[c] * move[c]
        if bend > 0.0 and length - slope / bend <= knot:
            return length - slope / bend
        slope += bend * (knot - length)
        length = knot
    return length


@helper
def _admit(gram: Matrix, tangent: Blocks, lam: float, tolerance: float, free: Mask, work: Matrix) -> bool:
    """Take a proximal step on each violator that is at zero or a bound, the strongest first. True if there was one."""
    theta = work[_THETA]
    negative_gradient = work[_NEGATIVE_GRADIENT]
    proposal = work[_SHIFT, :1]
    admitted = False
    while True:
        violations(tangent, lam, theta, negative_gradient, work[_NORMS], work[_RESIDUAL], work[_DISTANCE])
        strongest = -1
        to_beat = tolerance
        for c in range(theta.size):
            if not free[c] and work[_DISTANCE, c] > to_beat:
                strongest = c
                to_beat = work[_DISTANCE, c] * (1 + _TIE)
        if strongest < 0:
            return admitted
        c = strongest
        curvature = max(gram[c, c], TINY)
        proposal[0] = curvature * theta[c] + negative_gradient[c]
        prox(tangent, c, c + 1, one_lane(lam), one_lane(curvature), proposal)
        add_multiple(theta[c] - proposal[0], gram[c], negative_gradient)
        theta[c] = proposal[0]
        free[c] = True
        admitted = True
