"""Covariance-update coordinate descent with momentum, for SINGLES λ at a time.

Products with the Gram matrix are in float32. They involve only changes from the centre, where the caller's
gradient is exact. With several responses that share the Gram matrix, coordinate j·K + k is column j's for response k.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import momentum
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.kernels.compile import InMatrix, Ints, InVector, Matrix, SingleMatrix, Vector, helper, inlined, kernel
from shrinkpath.kernels.lanes import SINGLES, any_nonzero, load_register, single, splat_register, store, zeros
from shrinkpath.kernels.momentum import LAMBDA, MOMENTUM, TOLERANCE, SweepTotals
from shrinkpath.kernels.prox import prox
from shrinkpath.kernels.tiles import new_tile

# The rows of a tile, each of which takes one register. Eight keep the multipliers busy.
_HEIGHT = 8
# Columns whose gradients are computed together, and then corrected as each of them moves.
_PANEL = 2 * _HEIGHT
# Proximal steps on a group of columns at each visit. They are cheap beside its gradient.
_GROUP_STEPS = 3


class BlockedGram(NamedTuple):
    """A Gram matrix whose columns come in the penalty's blocks."""

    matrix: SingleMatrix
    outputs: int
    starts: Ints  # each block's first column
    curvature: Vector  # by block: at least the largest eigenvalue of its part of the matrix


class GramScratch(NamedTuple):
    """The state of the sweeps. Each row of a matrix holds SINGLES λ."""

    theta: Matrix
    before: Matrix  # θ after the last sweep but one
    center: Matrix
    gradient: Matrix  # at the centre
    proposal: Matrix  # for one block
    schedule: Matrix
    shift: SingleMatrix  # θ − centre, by output and column
    products: SingleMatrix  # of the panel's rows of the matrix with `shift`, by output and place in the panel
    panel: Ints  # its columns
    order: Ints  # the blocks of this sweep
    has_moved: Ints  # by column: 1 if its shift is not zero
    moved: Ints  # a list of those columns


def scratch_for(size: int, outputs: int, widest: int) -> GramScratch:
    """Space for `size` coordinates, in blocks of at most `widest` columns."""
    room = widest + _PANEL + _HEIGHT
    doubles = zeros(5 * size + momentum.ROWS, np.float64, SINGLES)
    singles = zeros(size + outputs * room, np.float32, SINGLES)
    theta, before, center, gradient, proposal = doubles[momentum.ROWS :].reshape(5, size, SINGLES)
    order, has_moved, moved = np.empty((3, size), np.int64)
    return GramScratch(
        theta,
        before,
        center,
        gradient,
        proposal,
        schedule=doubles[: momentum.ROWS],
        shift=singles[:size],
        products=singles[size:],
        panel=np.zeros(room, np.int64),
        order=order,
        has_moved=has_moved,
        moved=moved,
    )


@kernel
def minimize(
    gram: BlockedGram,
    penalty: Blocks,
    lambdas: InVector,
    tolerances: InVector,
    centers: InMatrix,
    gradients: InMatrix,
    most_sweeps: int,
    state: GramScratch,
    out: Matrix,
) -> int:
    """As `descent.minimize`, from the centres, for at most SINGLES λ. Returns the number of sweeps."""
    count, size = out.shape
    for lane in range(SINGLES):
        k = min(lane, count - 1)  # the last λ fills the lanes left over
        point = min(k, len(centers) - 1)
        for row in range(momentum.ROWS):
            state.schedule[row, lane] = 0.0
        state.schedule[LAMBDA, lane] = lambdas[k]
        state.schedule[TOLERANCE, lane] = tolerances[k]
        for c in range(size):
            state.theta[c, lane] = state.before[c, lane] = state.center[c, lane] = centers[point, c]
            state.gradient[c, lane] = gradients[point, c]

    seed = 1
    sweeps = 0
    visit_all = True
    while sweeps < most_sweeps:
        sweeps += 1
        moved_count = _apply_momentum(state, gram.outputs)
        order = _blocks_to_visit(gram.starts, state.has_moved, visit_all, state.order)
        seed = momentum.shuffle(order, seed)  # a fixed order crawls on correlated columns
        _sweep(gram, penalty, state, order, moved_count)
        solved = momentum.review(state.schedule, sweeps, True)
        if solved and order.size == gram.curvature.size:
            break
        visit_all = solved or momentum.full_sweep_is_due(sweeps)

    for k in range(count):
        for c in range(size):
            out[k, c] = state.theta[c, k]
    return sweeps


@inlined
def _apply_momentum(state: GramScratch, outputs: int) -> int:
    """Extrapolate θ, and list the columns that are then off their centre. Returns their number."""
    share = load_register(state.schedule, MOMENTUM)
    columns = len(state.theta) // outputs
    count = 0
    for j in range(columns):
        off_center = False
        for k in range(outputs):
            c = j * outputs + k
            shift = momentum.extrapolate(state.theta, state.before, c, share) - load_register(state.center, c)
            store(state.shift, k * columns + j, shift)
            off_center |= any_nonzero(shift)
        state.has_moved[j] = off_center
        state.moved[count] = j
        count += 1 if off_center else 0
    return count


@helper
def _blocks_to_visit(starts: Ints, has_moved: Ints, visit_all: bool, room: Ints) -> Ints:
    """Every block, or those that are off their centre, as the first part of `room`."""
    count = 0
    for b in range(starts.size - 1):
        wanted = visit_all
        for j in range(starts[b], starts[b + 1]):
            wanted |= has_moved[j] != 0
        room[count] = b
        count += 1 if wanted else 0
    return room[:count]


@inlined
def _sweep(gram: BlockedGram, penalty: Blocks, state: GramScratch, order: Ints, moved_count: int) -> None:
    """Step on each of these blocks, a panel of columns at a time, and record the totals."""
    starts = gram.starts
    zero = splat_register(0.0)
    totals = SweepTotals(zero, zero, zero)
    done = 0
    while done < order.size:
        blocks, height = _fill_panel(starts, order[done:], state.panel)
        for k in range(gram.outputs):
            shift = state.shift[k * starts[-1] :]
            products = state.products[k * state.panel.size :]
            _multiply(gram.matrix, state.panel, height, state.moved[:moved_count], shift, products)
        place = 0
        for i in range(done, done + blocks):
            b = order[i]
            width = starts[b + 1] - starts[b]
            steps = _GROUP_STEPS if width > 1 else 1
            for _ in range(steps):
                totals, moved_count = _step(gram, penalty, state, b, place, height, totals, moved_count)
            place += width
        done += blocks
    momentum.record(state.schedule, totals)


@helper
def _fill_panel(starts: Ints, order: Ints, panel: Ints) -> tuple[int, int]:
    """List the columns of the first few blocks. Returns the number of blocks, and of columns."""
    blocks = 0
    height = 0
    for b in order:
        if blocks > 0 and height + starts[b + 1] - starts[b] > _PANEL:
            break
        for j in range(starts[b], starts[b + 1]):
            panel[height] = j
            height += 1
        blocks += 1
    return blocks, height


@helper
def _multiply(gram: SingleMatrix, rows: Ints, height: int, moved: Ints, shift: SingleMatrix, out: SingleMatrix) -> None:
    """out[:height] = gram[rows[:height], moved] @ shift[moved]. Both `rows` and `out` run on to a whole tile."""
    for first in range(0, height, _HEIGHT):
        sums = new_tile(single(splat_register(0.0)))
        for k in range(moved.size):
            j = np.uint64(moved[k])
            value = load_register(shift, j)
            for r in range(_HEIGHT):
                entry = gram[np.uint64(rows[np.uint64(first + r)]), j]
                store(sums, r, load_register(sums, r) + entry * value)
        for r in range(_HEIGHT):
            store(out, first + r, load_register(sums, r))


@inlined
def _step(
    gram: BlockedGram,
    penalty: Blocks,
    state: GramScratch,
    b: int,
    place: int,
    height: int,
    totals: SweepTotals,
    moved_count: int,
) -> tuple[SweepTotals, int]:
    """A proximal step on the block at this place in a panel of this height. Returns the last two arguments, updated."""
    matrix, outputs, starts, curvatures = gram
    theta = state.theta
    products = state.products
    room = state.panel.size
    first_column = starts[b]
    stop_column = starts[b + 1]
    first = first_column * outputs
    lam = load_register(state.schedule, LAMBDA)
    curvature = splat_register(curvatures[b])
    for j in range(first_column, stop_column):
        for k in range(outputs):
            c = j * outputs + k
            at_center = curvature * load_register(theta, c) - load_register(state.gradient, c)
            store(state.proposal, c - first, at_center - load_register(products, k * room + place + j - first_column))
    prox(penalty, first, stop_column * outputs, lam, curvature, state.proposal)

    for j in range(first_column, stop_column):
        for k in range(outputs):
            c = j * outputs + k
            value = load_register(state.proposal, c - first)
            change = value - load_register(theta, c)
            if not any_nonzero(change):
                continue
            for i in range(place, height):
                entry = matrix[np.uint64(state.panel[i]), j]
                store(products, k * room + i, load_register(products, k * room + i) + entry * single(change))
            store(theta, c, value)
            store(state.shift, k * starts[-1] + j, value - load_register(state.center, c))
            if not state.has_moved[j]:
                state.has_moved[j] = 1
                state.moved[moved_count] = j
                moved_count += 1
            step = value - load_register(state.before, c)
            totals = momentum.add_step(totals, change, curvature + lam * penalty.l2[c], step)
    return totals, moved_count
