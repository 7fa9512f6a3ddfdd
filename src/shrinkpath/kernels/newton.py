"""Newton steps on the active set of a penalised quadratic, with a line search that stops at zeros and bounds."""

import math
from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import free_set
from shrinkpath.kernels.blocks import Blocks, block_norms, block_sums
from shrinkpath.kernels.compile import Ints, Mask, Matrix, Vector, helper, inlined
from shrinkpath.kernels.free_set import DIAGONAL, RADIAL, FreeSetFactor
from shrinkpath.kernels.vectors import TINY, add_multiple, clear, copy, dot, largest, subtract_product

# The rows of the scratch space. They are by coordinate, except for the three that are in the factor's order.
(
    _TRAVELLED,  # θ's change since the first step
    FREE_NEGATIVE_GRADIENT,  # of the loss, kept up to date on the free coordinates only
    RIGHT_SIDE,  # the negative gradient of the loss and penalty together
    _ORDERED_RESIDUAL,
    _ORDERED_MOVE,
    _ORDERED_IMAGE,
    MOVE,  # the whole Newton step
    IMAGE,  # gram @ move
    _REACH,  # the length of step at which the coordinate stops
    _LIMIT,  # and its value there
    _SQUARES,  # ‖θ‖² over its block
    _OUTWARD,  # θ·move over its block
    _PINNED,  # ‖θ‖² over the coordinates of its block that do not move
    _SHIFT,  # θ's change in a trial step
    _ENDS,  # θ before the trial step plus θ after it
    _GROWTH,  # the trial step's change to _SQUARES
) = _ROWS = range(16)

# A group's curvature holds only nearby, so its system is solved only to this share of the right side.
_GROUP_ACCURACY = 0.02
# Lengths of step to try beyond the first obstacle, longest first.
_BOLD_LENGTHS = (1.0, 0.5, 0.25, 0.1)
# Backtracking gives up at this share of the way to the first obstacle.
_SHORTEST_SHARE = 1e-12
_JUST_UNDER_ONE = 1 - 1e-16


class NewtonScratch(NamedTuple):
    """Scratch space for `solve_active_set`."""

    work: Matrix
    curvature: Matrix  # the penalty's, as `free_set` takes it
    stopped: Ints  # the coordinates that a trial step holds back
    free: Mask


def scratch_for(size: int) -> NewtonScratch:
    """Space for this many coordinates."""
    work = np.empty((len(_ROWS), size))
    return NewtonScratch(work, np.empty((2, size)), np.empty(size, np.int64), np.empty(size, bool))


@inlined
def solve_active_set(
    gram: Matrix,
    factor: FreeSetFactor,
    penalty: Blocks,
    lam: float,
    tolerance: float,
    theta: Vector,
    negative_gradient: Vector,
    scratch: NewtonScratch,
) -> None:
    """Move θ and its negative gradient to the optimum of the free coordinates.

    Those that would cross zero or a bound stop there and leave.
    """
    work, curvature, stopped, free = scratch
    size = theta.size
    grouped = penalty.starts.size <= size
    travelled = work[_TRAVELLED]
    free_negative_gradient = work[FREE_NEGATIVE_GRADIENT]
    copy(theta, travelled)
    copy(negative_gradient, free_negative_gradient)
    count = 0
    for _ in range(size + 1):
        linearize(penalty, lam, theta, free, curvature, work)
        count = free_set.update(factor, gram, free, curvature, penalty.sparsity.size > 0)
        if count == 0:
            break
        find_move(factor, curvature, count, tolerance, grouped, work)
        safe = _first_obstacle(penalty, lam, theta, work)
        length = safe
        if safe < 1.0 or grouped:
            length = _search_line(gram, penalty, lam, theta, safe, grouped, stopped, work)
        add_multiple(length, work[MOVE], theta)
        add_multiple(-length, work[IMAGE], free_negative_gradient)
        if length < safe or safe == 1.0:  # nothing was in the way
            break
        for c in range(size):
            if work[_REACH, c] <= length:
                add_multiple(theta[c] - work[_LIMIT, c], gram[c], free_negative_gradient)
                theta[c] = work[_LIMIT, c]

    for c in range(size):
        travelled[c] = theta[c] - travelled[c]
    if 2 * count <= size:
        subtract_product(gram, travelled, negative_gradient)
    else:  # with most coordinates free, the others' rows are the fewer to read
        for c in range(size):
            if free[c]:
                negative_gradient[c] = free_negative_gradient[c]
            else:
                negative_gradient[c] -= dot(travelled, gram[c])


@helper
def linearize(penalty: Blocks, lam: float, theta: Vector, free: Mask, curvature: Matrix, work: Matrix) -> None:
    """Mark the free coordinates, and write the penalty's curvature and the Newton system's right side."""
    starts, l1, l2, lower, upper, sparsity = penalty
    negative_gradient = work[FREE_NEGATIVE_GRADIENT]
    right_side = work[RIGHT_SIDE]
    diagonal = curvature[DIAGONAL]
    radial = curvature[RADIAL]
    norms = radial  # each is read before it is overwritten
    block_norms(starts, theta, norms)
    for c in range(theta.size):
        free[c] = ((norms[c] > 0.0) | (lam * l1[c] == 0.0)) & (lower[c] < theta[c]) & (theta[c] < upper[c])
    for c in range(theta.size):
        norm = max(norms[c], TINY)
        share = theta[c] / norm
        right_side[c] = negative_gradient[c] - lam * (l2[c] * theta[c] + l1[c] * share)
        # The norm is straight along θ, and so along a coordinate that is all of its block.
        bend = lam * l1[c] / norm if (abs(share) < 1.0) & (norms[c] > 0.0) else 0.0
        diagonal[c] = lam * l2[c] + bend
        radial[c] = math.sqrt(bend) * share
    for c in range(sparsity.size):
        own = lam * l1[c] * sparsity[c]
        free[c] &= (theta[c] != 0.0) | (own == 0.0)
        right_side[c] -= math.copysign(own, theta[c])


@inlined
def find_move(
    factor: FreeSetFactor, curvature: Matrix, count: int, tolerance: float, grouped: bool, work: Matrix
) -> None:
    """Solve the Newton system on the `count` free coordinates, and write the move and its image."""
    order = factor.order
    residual = work[_ORDERED_RESIDUAL, :count]
    move = work[_ORDERED_MOVE, :count]
    image = work[_ORDERED_IMAGE, :count]
    for i in range(count):
        residual[i] = work[RIGHT_SIDE, order[i]]
    copy(residual, image)
    accuracy = max(tolerance, _GROUP_ACCURACY * largest(residual)) if grouped else tolerance
    free_set.solve(factor, curvature, accuracy, residual, move)
    # (gram + curvature) @ move = right side − residual, which gives the image without reading the Gram matrix.
    add_multiple(-1.0, residual, image)
    free_set.add_curvature(order, factor.owner, curvature, -1.0, move, image)
    clear(work[MOVE])
    clear(work[IMAGE])
    for i in range(count):
        work[MOVE, order[i]] = move[i]
        work[IMAGE, order[i]] = image[i]


@helper
def _first_obstacle(penalty: Blocks, lam: float, theta: Vector, work: Matrix) -> float:
    """Write where each coordinate stops, and return the length of step, at most 1, at which the first does."""
    starts, l1, _, lower, upper, sparsity = penalty
    move = work[MOVE]
    reach = work[_REACH]
    limit = work[_LIMIT]
    squares = work[_SQUARES]
    outward = work[_OUTWARD]
    pinned = work[_PINNED]
    block_sums(starts, theta, move, outward)
    block_sums(starts, theta, theta, squares)
    for c in range(theta.size):
        limit[c] = theta[c] if move[c] == 0.0 else 0.0
    block_sums(starts, limit, limit, pinned)  # a group with a coordinate held at a bound cannot vanish
    first_stop = 1.0
    for c in range(theta.size):
        end = theta[c] + move[c]
        reach[c] = math.inf
        meets_zero = sparsity.size > 0 and (lam * sparsity[c] > 0.0) & (end * theta[c] < 0.0)
        if meets_zero | (end > upper[c]) | (end < lower[c]):
            limit[c] = 0.0 if meets_zero else upper[c] if move[c] > 0.0 else lower[c]
            reach[c] = min((limit[c] - theta[c]) / move[c], _JUST_UNDER_ONE)
            first_stop = min(first_stop, reach[c])
        # A group passes beside zero, not through it; it stops where it has no length left along θ.
        vanishes = squares[c] + outward[c] < 0.0 and pinned[c] == 0.0 and lam * l1[c] > 0.0
        if vanishes and -squares[c] / outward[c] <= reach[c]:
            limit[c] = 0.0
            reach[c] = -squares[c] / outward[c]
            first_stop = min(first_stop, reach[c])
    return first_stop


@inlined
def _search_line(
    gram: Matrix, penalty: Blocks, lam: float, theta: Vector, safe: float, grouped: bool, stopped: Ints, work: Matrix
) -> float:
    """The length of step to take, given the `safe` one that ends at the first obstacle."""
    length = safe
    best = _objective_change(gram, penalty, lam, theta, safe, stopped, work)
    # Dropping many coordinates at once saves solves, if it does better.
    for bold in _BOLD_LENGTHS:
        if bold <= safe:
            break
        change = _objective_change(gram, penalty, lam, theta, bold, stopped, work)
        if change < min(best, 0.0):
            length = bold
            best = change
            break
    while grouped and best > 0.0 and length > _SHORTEST_SHARE * safe:  # a group's norm is not quadratic
        length /= 2
        best = _objective_change(gram, penalty, lam, theta, length, stopped, work)
    return length


@helper
def _objective_change(
    gram: Matrix, penalty: Blocks, lam: float, theta: Vector, length: float, stopped: Ints, work: Matrix
) -> float:
    """The change in the objective from a step of this length, with the coordinates that stop held back."""
    negative_gradient = work[FREE_NEGATIVE_GRADIENT]
    move = work[MOVE]
    image = work[IMAGE]
    reach = work[_REACH]
    limit = work[_LIMIT]
    squares = work[_SQUARES]
    shift = work[_SHIFT]
    ends = work[_ENDS]
    growth = work[_GROWTH]
    for c in range(theta.size):
        shift[c] = limit[c] - theta[c] if reach[c] <= length else length * move[c]
        ends[c] = 2 * theta[c] + shift[c]
    block_sums(penalty.starts, shift, ends, growth)

    # The penalty and the loss's linear term. ‖b‖ − ‖a‖ = (b − a)·(b + a) / (‖b‖ + ‖a‖), in which no digits cancel.
    change = 0.0
    for c in range(theta.size):
        norms = math.sqrt(squares[c]) + math.sqrt(abs(squares[c] + growth[c]))
        penalty_gradient = lam * ends[c] * (penalty.l1[c] / max(norms, TINY) + penalty.l2[c] / 2)
        change += shift[c] * (penalty_gradient - negative_gradient[c])
    for c in range(penalty.sparsity.size):  # these coordinates stop at zero, so their own term is linear
        change += shift[c] * math.copysign(lam * penalty.l1[c] * penalty.sparsity[c], theta[c])

    # The quadratic term: that of the plain step, corrected for each coordinate that is held back.
    quadratic = length * length * dot(move, image) / 2
    count = 0
    for c in range(theta.size):
        if reach[c] <= length:
            shift[c] -= length * move[c]
            held_back = shift[c]
            quadratic += held_back * (length * image[c] + held_back * gram[c, c] / 2)
            for i in range(count):
                quadratic += held_back * gram[c, stopped[i]] * shift[stopped[i]]
            stopped[count] = c
            count += 1
    return change + max(quadratic, 0.0)  # after a huge step along a null direction, rounding can make it negative
