"""Covariance-update coordinate descent on a Gram matrix, finished by Newton steps on the active set."""

import math

import numpy as np

from shrinkpath.kernels import free_set
from shrinkpath.kernels.blocks import Blocks, block_norms, block_sums, shrink, violations
from shrinkpath.kernels.compile import InMatrix, InVector, Matrix, Vector, helper, kernel
from shrinkpath.kernels.free_set import Factor
from shrinkpath.kernels.vectors import add_multiple, copy, dot, largest, subtract_product

# The first rounds drop every crossing coefficient at once, which is quick but may go uphill.
BOLD_ROUNDS = 8
MOST_ROUNDS = 300
MOST_STALLS = 12


@kernel
def minimize(
    gram: Matrix,
    factor: Factor,
    penalty: Blocks,
    lambdas: InVector,
    tolerances: InVector,
    centers: InMatrix,
    slopes: InMatrix,
    starts: InMatrix,
    out: Matrix,
) -> None:
    """For each λ, minimise slope·(θ − center) + ½ (θ − center)ᵀ gram (θ − center) + penalty.

    Where `starts`, or `centers` and `slopes`, have one row, each λ goes on from the one before.
    """
    size = out.shape[1]
    work = np.empty((5, size))
    theta, pull, scratch, sizes, distance = work[0], work[1], work[2], work[3], work[4]
    for lane in range(lambdas.size):
        lam, tolerance = lambdas[lane], tolerances[lane]
        if lane < starts.shape[0]:
            for c in range(size):
                theta[c] = starts[lane, c]
        if lane < centers.shape[0]:
            for c in range(size):
                pull[c], scratch[c] = -slopes[lane, c], theta[c] - centers[lane, c]
            subtract_product(gram, scratch, pull)
        best, stalls = math.inf, 0
        for turn in range(MOST_ROUNDS):
            bold = turn < BOLD_ROUNDS
            violations(penalty, lam, theta, pull, sizes, scratch, distance)
            worst = largest(distance)
            if turn > 0 and (not worst > tolerance or stalls > MOST_STALLS):
                break
            entered = _sweep(gram, penalty, lam, tolerance, bold, sizes, distance, theta, pull, scratch)
            stalls = 0 if entered or worst < 0.9 * best else stalls + 1
            best = worst if entered else min(best, worst)
            _newton(gram, factor, penalty, lam, max(tolerance / 2, 1e-14 * worst), bold, theta, pull)
        copy(theta, out[lane])


@helper
def _sweep(
    gram: Matrix,
    penalty: Blocks,
    lam: float,
    tolerance: float,
    bold: bool,
    sizes: Vector,
    distance: Vector,
    theta: Vector,
    pull: Vector,
    z: Vector,
) -> bool:
    """Update the violating blocks; if `bold`, only those that Newton steps cannot move. True if any such moved."""
    starts, entered = penalty.starts, False
    for b in range(starts.size - 1):
        first, stop = starts[b], starts[b + 1]
        if not distance[first] > tolerance:
            continue
        held = lam * penalty.l1[first] > 0.0 and sizes[first] == 0.0
        for c in range(first, stop):
            held |= theta[c] <= penalty.lower[c] or theta[c] >= penalty.upper[c]
        if bold and not held:
            continue
        curvature = 0.0  # Gershgorin's bound: the diagonal itself for a single coordinate
        for c in range(first, stop):
            row_sum = 0.0
            for k in range(first, stop):
                row_sum += abs(gram[c, k])
            curvature = max(curvature, row_sum)
        for c in range(first, stop):
            z[c] = curvature * theta[c] + pull[c]
        shrink(penalty, first, stop, lam, curvature, z)
        # A near copy of a block that has just moved is left with a sliver, which would only clog the factor.
        if sizes[first] == 0.0 and largest(z[first:stop]) * (curvature + lam * penalty.l2[first]) < tolerance / 1000:
            continue
        for c in range(first, stop):
            if z[c] != theta[c]:
                add_multiple(theta[c] - z[c], gram[c], pull)
                theta[c], entered = z[c], entered or held
    return entered


@helper
def _newton(
    gram: Matrix,
    factor: Factor,
    penalty: Blocks,
    lam: float,
    tolerance: float,
    bold: bool,
    theta: Vector,
    pull: Vector,
) -> None:
    """Solve for the free coordinates. One that would cross zero or a bound stops there and leaves."""
    size, order = theta.size, factor.order
    work, curvature, free = np.empty((11, size)), np.empty((2, size)), np.empty(size, np.bool_)
    origin, local, move, reach, limit = work[0], work[1], work[2], work[3], work[4]
    copy(theta, origin)
    copy(pull, local)  # kept up to date on the free coordinates only
    for _ in range(size + 1):
        _linearize(penalty, lam, theta, local, free, curvature, move)
        count = free_set.update(factor, gram, free, curvature)
        if count == 0:
            break
        residual, step, image = work[5, :count], work[6, :count], work[7, :count]
        for i in range(count):
            image[i] = residual[i] = move[order[i]]
        free_set.solve(factor, curvature, tolerance, residual, step)
        add_multiple(-1.0, residual, image)
        free_set.add_curvature(factor, curvature, -1.0, step, image)  # now gram @ step

        for c in range(size):
            move[c] = 0.0
        descent = 0.0
        for i in range(count):
            move[order[i]] = step[i]
            descent += local[order[i]] * step[i]
        length = _first_obstacle(penalty, lam, theta, move, bold, reach, limit, work[8:])
        if bold and largest(step) <= 2 * largest(theta):
            length = 1.0
        elif penalty.starts.size <= size:
            length = _backtrack(penalty, lam, descent, dot(step, image), length, work[8:])
        for i in range(count):
            theta[order[i]] += length * step[i]
            local[order[i]] -= length * image[i]
        stopped = False
        for i in range(count):
            c = order[i]
            if reach[c] <= length:
                add_multiple(theta[c] - limit[c], gram[c], local)
                theta[c], stopped = limit[c], True
        if not stopped:
            break
    for c in range(size):
        move[c] = theta[c] - origin[c]
    subtract_product(gram, move, pull)


@helper
def _linearize(
    penalty: Blocks, lam: float, theta: Vector, pull: Vector, free: np.ndarray, curvature: Matrix, out: Vector
) -> None:
    """Mark the free coordinates, and give the penalty's curvature and the whole negative gradient there."""
    starts, l1, l2, lower, upper = penalty
    diagonal, radial = curvature[0], curvature[1]
    block_norms(starts, theta, radial)
    for c in range(theta.size):
        free[c] = ((radial[c] > 0.0) | (lam * l1[c] == 0.0)) & (lower[c] < theta[c]) & (theta[c] < upper[c])
    for c in range(theta.size):
        size = max(radial[c], 1e-300)
        share = theta[c] / size
        out[c] = pull[c] - lam * (l2[c] * theta[c] + l1[c] * share)
        # The norm is straight along θ, and so along a coordinate that is all of its block.
        bend = lam * l1[c] / size if (abs(share) < 1.0) & (radial[c] > 0.0) else 0.0
        diagonal[c], radial[c] = lam * l2[c] + bend, math.sqrt(bend) * share


@helper
def _first_obstacle(
    penalty: Blocks, lam: float, theta: Vector, move: Vector, bold: bool, reach: Vector, limit: Vector, work: Matrix
) -> float:
    """The step length, at most 1, at which the first coordinate stops; also each one's length and value."""
    starts, l1, _, lower, upper = penalty
    outward, squares, speed = work[0], work[1], work[2]
    block_sums(starts, theta, move, outward)
    block_sums(starts, theta, theta, squares)
    block_sums(starts, move, move, speed)
    first_stop = 1.0
    for c in range(theta.size):
        end, reach[c] = theta[c] + move[c], math.inf
        if (end >= upper[c]) | (end <= lower[c]) and move[c] != 0.0:
            limit[c] = upper[c] if move[c] > 0.0 else lower[c]
            reach[c] = (limit[c] - theta[c]) / move[c]
            first_stop = min(first_stop, reach[c])
        if squares[c] + outward[c] < 0.0 and lam * l1[c] > 0.0:
            # A group passes beside zero. Unless it comes very near, zeroing it is a guess for bold rounds only.
            if not bold and outward[c] * outward[c] < 0.9999 * squares[c] * speed[c]:
                first_stop = min(first_stop, -outward[c] / speed[c])
            elif -squares[c] / outward[c] <= reach[c]:
                limit[c], reach[c] = 0.0, -squares[c] / outward[c]
                first_stop = min(first_stop, reach[c])
    return first_stop


@helper
def _backtrack(penalty: Blocks, lam: float, descent: float, bend: float, length: float, work: Matrix) -> float:
    """Halve the step until the objective falls: a group's norm is not quadratic. `work` is `_first_obstacle`'s."""
    outward, squares, speed = work[0], work[1], work[2]
    for _ in range(40):
        change = length * (length * bend / 2 - descent)
        for c in penalty.starts[:-1]:
            growth = length * (2 * outward[c] + length * speed[c])
            if growth != 0.0:
                sizes = math.sqrt(squares[c]) + math.sqrt(abs(squares[c] + growth))
                change += lam * growth * (penalty.l1[c] / sizes + penalty.l2[c] / 2)
        if change <= 0.0:
            break
        length /= 2
    return length
