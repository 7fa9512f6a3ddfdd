"""Covariance-update coordinate descent on a Gram matrix, finished by Newton steps on the active set."""

import math
from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import free_set
from shrinkpath.kernels.blocks import Blocks, block_norms, block_sums, shrink, violations
from shrinkpath.kernels.compile import InMatrix, Ints, InVector, Marks, Matrix, Vector, helper, kernel
from shrinkpath.kernels.free_set import Factor
from shrinkpath.kernels.vectors import add_multiple, copy, dot, largest, subtract_product

# In the first rounds a sweep only admits blocks. Later ones update every violator, which always converges.
QUICK_ROUNDS = 8
MOST_ROUNDS = 300
MOST_STALLS = 12


class _Line(NamedTuple):
    """A Newton step, by coordinate."""

    move: Vector
    image: Vector  # gram @ move
    reach: Vector  # the length of step at which the coordinate stops
    limit: Vector  # and its value there
    squares: Vector  # of θ's block
    spare: Vector
    scratch: Vector


class Space(NamedTuple):
    """Scratch space. Kernels that allocate nothing compile faster."""

    vectors: Matrix
    curvature: Matrix
    stopped: Ints
    free: Marks


def space_for(size: int) -> Space:
    return Space(np.empty((18, size)), np.empty((2, size)), np.empty(size, np.int64), np.empty((1, size), bool))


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
    space: Space,
    out: Matrix,
) -> None:
    """For each λ, minimise slope·(θ − center) + ½ (θ − center)ᵀ gram (θ − center) + penalty.

    Where `starts`, or `centers` and `slopes`, have one row, each λ goes on from the one before.
    """
    size = out.shape[1]
    work = space.vectors
    theta, pull, scratch, sizes, distance = work[13], work[14], work[15], work[16], work[17]
    for lane in range(lambdas.size):
        lam, tolerance = lambdas[lane], tolerances[lane]
        if lane < starts.shape[0]:
            for c in range(size):
                theta[c] = starts[lane, c]
        if lane < centers.shape[0]:
            for c in range(size):
                pull[c], scratch[c] = -slopes[lane, c], theta[c] - centers[lane, c]
            subtract_product(gram, scratch, pull)
        best, worst, stalls = math.inf, 0.0, 0
        for turn in range(MOST_ROUNDS):
            # The active set moves first: many blocks that violate the new λ stop doing so once it has.
            _newton(gram, factor, penalty, lam, max(tolerance / 2, 1e-14 * worst), theta, pull, space)
            violations(penalty, lam, theta, pull, sizes, scratch, distance)
            worst = largest(distance)
            if not worst > tolerance or stalls > MOST_STALLS:
                break
            entered = _sweep(gram, penalty, lam, tolerance, turn < QUICK_ROUNDS, sizes, distance, theta, pull, scratch)
            stalls = 0 if entered or worst < 0.9 * best else stalls + 1
            best = worst if entered else min(best, worst)
        copy(theta, out[lane])


@helper
def _sweep(
    gram: Matrix,
    penalty: Blocks,
    lam: float,
    tolerance: float,
    quick: bool,
    sizes: Vector,
    distance: Vector,
    theta: Vector,
    pull: Vector,
    z: Vector,
) -> bool:
    """Update the violating blocks; if `quick`, only those that Newton steps cannot move. True if any such moved."""
    starts, entered = penalty.starts, False
    for b in range(starts.size - 1):
        first, stop = starts[b], starts[b + 1]
        if not distance[first] > tolerance:
            continue
        held = lam * penalty.l1[first] > 0.0 and sizes[first] == 0.0
        for c in range(first, stop):
            held |= theta[c] <= penalty.lower[c] or theta[c] >= penalty.upper[c]
        if quick and not held:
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
    theta: Vector,
    pull: Vector,
    space: Space,
) -> None:
    """Solve for the free coordinates. Those that would cross zero or a bound stop there and leave."""
    size, order, grouped = theta.size, factor.order, penalty.starts.size <= theta.size
    work, curvature, stopped, free = space.vectors, space.curvature, space.stopped, space.free[0]
    origin, local = work[0], work[1]
    line = _Line(work[2], work[3], work[4], work[5], work[6], work[7], work[8])
    copy(theta, origin)
    copy(pull, local)  # kept up to date on the free coordinates only
    for _ in range(size + 1):
        _linearize(penalty, lam, theta, local, free, curvature, line.move)
        count = free_set.update(factor, gram, free, curvature)
        if count == 0:
            break
        residual, step, image = work[9, :count], work[10, :count], work[11, :count]
        for i in range(count):
            image[i] = residual[i] = line.move[order[i]]
        # A group's curvature holds only nearby, so more accuracy would be wasted.
        free_set.solve(factor, curvature, max(tolerance, 0.02 * largest(residual) * grouped), residual, step)
        add_multiple(-1.0, residual, image)
        free_set.add_curvature(factor, curvature, -1.0, step, image)
        for c in range(size):
            line.move[c] = line.image[c] = 0.0
        for i in range(count):
            line.move[order[i]], line.image[order[i]] = step[i], image[i]

        # Dropping many at once saves solves, if it does better than stopping at the first obstacle.
        length = safe = _first_obstacle(penalty, lam, theta, line)
        if safe < 1.0 or grouped:
            best = _change(gram, penalty, lam, theta, local, line, safe, stopped, work[12])
            for bolder in (1.0, 0.5, 0.25, 0.1):
                if bolder <= safe:
                    break
                change = _change(gram, penalty, lam, theta, local, line, bolder, stopped, work[12])
                if change < min(best, 0.0):
                    length, best = bolder, change
                    break
            while grouped and best > 0.0 and length > 1e-12 * safe:  # a group's norm is not quadratic
                length /= 2
                best = _change(gram, penalty, lam, theta, local, line, length, stopped, work[12])
        add_multiple(length, line.move, theta)
        add_multiple(-length, line.image, local)
        if length < safe or safe == 1.0:
            break
        for c in range(size):
            if line.reach[c] <= length:
                add_multiple(theta[c] - line.limit[c], gram[c], local)
                theta[c] = line.limit[c]
    for c in range(size):
        origin[c] = theta[c] - origin[c]
    if 2 * count <= size:
        subtract_product(gram, origin, pull)
        return
    for c in range(size):  # with most coordinates free, the others' rows are the fewer to read
        pull[c] = local[c] if free[c] else pull[c] - dot(origin, gram[c])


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
def _first_obstacle(penalty: Blocks, lam: float, theta: Vector, line: _Line) -> float:
    """Fill in where each coordinate stops, and return the length of step, at most 1, at which the first does."""
    starts, l1, _, lower, upper = penalty
    move, _, reach, limit, squares, outward, pinned = line
    block_sums(starts, theta, move, outward)
    block_sums(starts, theta, theta, squares)
    for c in range(theta.size):
        limit[c] = theta[c] if move[c] == 0.0 else 0.0
    block_sums(starts, limit, limit, pinned)  # a group with a coordinate held at a bound cannot vanish
    first_stop = 1.0
    for c in range(theta.size):
        end, reach[c] = theta[c] + move[c], math.inf
        if (end > upper[c]) | (end < lower[c]):
            limit[c] = upper[c] if move[c] > 0.0 else lower[c]
            reach[c] = min((limit[c] - theta[c]) / move[c], 1 - 1e-16)
            first_stop = min(first_stop, reach[c])
        # A group passes beside zero, not through it; it stops where it has no length left along θ.
        vanishes = squares[c] + outward[c] < 0.0 and pinned[c] == 0.0 and lam * l1[c] > 0.0
        if vanishes and -squares[c] / outward[c] <= reach[c]:
            limit[c], reach[c] = 0.0, -squares[c] / outward[c]
            first_stop = min(first_stop, reach[c])
    return first_stop


@helper
def _change(
    gram: Matrix,
    penalty: Blocks,
    lam: float,
    theta: Vector,
    pull: Vector,
    line: _Line,
    length: float,
    stopped: Ints,
    shift: Vector,
) -> float:
    """The change in the objective from a step of this length, with the coordinates that stop held back."""
    starts, l1, l2, _, _ = penalty
    move, image, reach, limit, squares, growth, scratch = line
    change, bend, count = 0.0, length * length * dot(move, image) / 2, 0
    for c in range(theta.size):
        shift[c] = limit[c] - theta[c] if reach[c] <= length else length * move[c]
        scratch[c] = 2 * theta[c] + shift[c]
    block_sums(starts, shift, scratch, growth)
    for c in range(theta.size):
        sizes = math.sqrt(squares[c]) + math.sqrt(abs(squares[c] + growth[c]))
        change += shift[c] * (lam * scratch[c] * (l1[c] / max(sizes, 1e-300) + l2[c] / 2) - pull[c])
    for c in range(theta.size):
        if reach[c] <= length:
            held = shift[c] = shift[c] - length * move[c]
            bend += held * (length * image[c] + held * gram[c, c] / 2)
            for k in stopped[:count]:
                bend += held * gram[c, k] * shift[k]
            stopped[count] = c
            count += 1
    return change + max(bend, 0.0)  # after a huge step along a null direction, rounding can make it negative
