"""Covariance-update coordinate descent on a Gram matrix, finished by Newton steps on the active set."""

import math

import numpy as np

from shrinkpath.kernels import free_set
from shrinkpath.kernels.blocks import Blocks, norm, shrink, violation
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
    work = np.empty((3, size))
    theta, pull, scratch = work[0], work[1], work[2]
    violators = np.empty(penalty.l1.size, np.int64)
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
            count, worst, entering = 0, 0.0, False
            for b in range(violators.size):
                distance = violation(penalty, b, lam, theta, pull, scratch)
                if distance > tolerance:
                    worst = max(worst, distance)
                    held = _held(penalty, b, lam, theta)
                    entering |= held
                    if held or not bold:
                        violators[count] = b
                        count += 1
            stalls = 0 if entering or worst < 0.9 * best else stalls + 1
            best = worst if entering else min(best, worst)
            if turn > 0 and (worst == 0.0 or stalls > MOST_STALLS):
                break
            for k in range(count):
                if violation(penalty, violators[k], lam, theta, pull, scratch) > tolerance:
                    _coordinate_update(gram, penalty, violators[k], lam, theta, pull, scratch)
            _newton(gram, factor, penalty, lam, max(tolerance / 2, 1e-14 * worst), bold, theta, pull)
        copy(theta, out[lane])


@helper
def _held(penalty: Blocks, b: int, lam: float, theta: Vector) -> bool:
    """Whether zero or a bound keeps part of the block out of Newton steps."""
    first, stop = penalty.starts[b], penalty.starts[b + 1]
    held = lam * penalty.l1[b] > 0.0 and norm(theta, first, stop) == 0.0
    for c in range(first, stop):
        held |= theta[c] <= penalty.lower[c] or theta[c] >= penalty.upper[c]
    return held


@helper
def _coordinate_update(
    gram: Matrix, penalty: Blocks, b: int, lam: float, theta: Vector, pull: Vector, z: Vector
) -> None:
    first, stop = penalty.starts[b], penalty.starts[b + 1]
    curvature = 0.0  # Gershgorin's bound: the diagonal itself for a single coordinate
    for c in range(first, stop):
        row_sum = 0.0
        for k in range(first, stop):
            row_sum += abs(gram[c, k])
        curvature = max(curvature, row_sum)
    for c in range(first, stop):
        z[c] = curvature * theta[c] + pull[c]
    shrink(penalty, b, lam, curvature, z)
    for c in range(first, stop):
        if z[c] != theta[c]:
            add_multiple(theta[c] - z[c], gram[c], pull)
            theta[c] = z[c]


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
    work, curvature, free = np.empty((9, size)), np.empty((2, size)), np.empty(size, np.bool_)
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
        length = _first_obstacle(penalty, lam, theta, move, bold, reach, limit)
        if bold and largest(step) <= 2 * largest(theta):
            length = 1.0
        elif penalty.l1.size < size:
            length = _backtrack(penalty, lam, theta, move, descent, dot(step, image), length)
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
    for b in range(penalty.l1.size):
        first, stop = penalty.starts[b], penalty.starts[b + 1]
        size, l1, l2 = norm(theta, first, stop), lam * penalty.l1[b], lam * penalty.l2[b]
        bend = l1 / size if size > 0.0 else 0.0
        group = stop - first > 1 and size > 0.0
        for c in range(first, stop):
            free[c] = (size > 0.0 or l1 == 0.0) and penalty.lower[c] < theta[c] < penalty.upper[c]
            out[c] = pull[c] - (l2 + bend) * theta[c]
            curvature[0, c] = l2 + bend if group else l2
            curvature[1, c] = math.sqrt(bend) * theta[c] / size if group else 0.0


@helper
def _first_obstacle(
    penalty: Blocks, lam: float, theta: Vector, move: Vector, bold: bool, reach: Vector, limit: Vector
) -> float:
    """The step length, at most 1, at which the first coordinate stops; also each one's length and value."""
    first_stop = 1.0
    for b in range(penalty.l1.size):
        first, stop = penalty.starts[b], penalty.starts[b + 1]
        inward, squares, speed = 0.0, 0.0, 0.0
        for c in range(first, stop):
            inward -= theta[c] * move[c]
            squares += theta[c] * theta[c]
            speed += move[c] * move[c]
        vanishes = inward > 0.0 and lam * penalty.l1[b] > 0.0
        # A group passes beside zero. Unless it comes very near, zeroing it is a guess for bold rounds only.
        if vanishes and not bold and inward * inward < 0.9999 * squares * speed:
            first_stop, vanishes = min(first_stop, inward / speed), False
        for c in range(first, stop):
            limit[c] = penalty.upper[c] if move[c] > 0.0 else penalty.lower[c]
            reach[c] = (limit[c] - theta[c]) / move[c] if move[c] != 0.0 else math.inf
            if vanishes and squares / inward <= reach[c]:
                limit[c], reach[c] = 0.0, squares / inward
            first_stop = min(first_stop, reach[c])
    return first_stop


@helper
def _backtrack(
    penalty: Blocks, lam: float, theta: Vector, move: Vector, descent: float, bend: float, length: float
) -> float:
    """Halve the step until the objective falls: a group's norm is not quadratic."""
    for _ in range(40):
        change = length * (length * bend / 2 - descent)
        for b in range(penalty.l1.size):
            squares, growth = 0.0, 0.0
            for c in range(penalty.starts[b], penalty.starts[b + 1]):
                squares += theta[c] * theta[c]
                growth += length * move[c] * (2 * theta[c] + length * move[c])
            if growth != 0.0:
                sizes = math.sqrt(squares) + math.sqrt(abs(squares + growth))
                change += lam * growth * (penalty.l1[b] / sizes + penalty.l2[b] / 2)
        if change <= 0.0:
            break
        length /= 2
    return length
