"""Covariance-update coordinate descent with momentum, for WIDE λ at a time.

Products with the Gram matrix are in float32. They involve only changes from the centre, where the caller's
gradient is exact. With several responses that share the Gram matrix, coordinate j·K + k is column j's for response k.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, shrink_group, soft_threshold
from shrinkpath.kernels.compile import InMatrix, Ints, InVector, Matrix, SingleMatrix, Vector, helper, inlined, kernel
from shrinkpath.kernels.lanes import WIDE, any_nonzero, load_wide, single, store, zeros
from shrinkpath.kernels.momentum import (
    LAMBDA,
    MOMENTUM,
    ROWS,
    TOLERANCE,
    Tally,
    add_step,
    extrapolate,
    record,
    review,
    shuffle,
)

# Columns whose gradients are computed together, and then corrected as each of them moves.
TILE = 16
# Proximal steps on a group of columns at each visit. They are cheap beside its gradient.
GROUP_STEPS = 3


class Gram(NamedTuple):
    matrix: SingleMatrix
    outputs: int
    starts: Ints  # each block's first column
    curvature: Vector  # by block: at least the largest eigenvalue of its part of the matrix


@helper
def _products(gram: SingleMatrix, rows: Ints, moved: Ints, shift: SingleMatrix, out: SingleMatrix) -> None:
    """out[:8] = gram[rows[:8], moved] @ shift[moved]."""
    a, b, c, d = gram[rows[0]], gram[rows[1]], gram[rows[2]], gram[rows[3]]
    e, f, g, h = gram[rows[4]], gram[rows[5]], gram[rows[6]], gram[rows[7]]
    s = t = u = v = w = x = y = z = load_wide(shift, len(shift) - 1)  # the last row is zero
    for k in range(moved.size):
        j = np.uint64(moved[k])
        value = load_wide(shift, j)
        s, t, u, v = s + a[j] * value, t + b[j] * value, u + c[j] * value, v + d[j] * value
        w, x, y, z = w + e[j] * value, x + f[j] * value, y + g[j] * value, z + h[j] * value
    store(out, 0, s), store(out, 1, t), store(out, 2, u), store(out, 3, v)
    store(out, 4, w), store(out, 5, x), store(out, 6, y), store(out, 7, z)


class _State(NamedTuple):
    """Views of the scratch space. Each row holds WIDE λ."""

    theta: Matrix
    before: Matrix  # θ after the last sweep but one
    center: Matrix
    slope: Matrix
    proposal: Matrix
    schedule: Matrix
    shift: SingleMatrix  # θ − centre, by output and column, and then a row of zeros
    products: SingleMatrix  # of the tile's rows of the matrix with `shift`, by output and place in the tile
    tile: Ints
    has_moved: Ints  # by column: its shift is not zero
    moved: Ints  # the number of such columns, and then their list


class Scratch(NamedTuple):
    doubles: Matrix
    singles: SingleMatrix
    indices: Ints


def scratch_for(size: int, outputs: int, widest: int) -> Scratch:
    """Space for `size` coordinates, in blocks of at most `widest` columns."""
    room = widest + TILE + 8
    singles = zeros(outputs * room + size + 1, np.float32, WIDE)
    return Scratch(zeros(5 * size + ROWS, np.float64, WIDE), singles, np.zeros(room + 3 * size + 2, np.int64))


@inlined
def _lay_out(scratch: Scratch, size: int, outputs: int) -> tuple[_State, Ints]:
    """The state, and room for the order of the blocks."""
    work, singles, indices = scratch
    room = (len(singles) - size - 1) // outputs
    theta, before, center, slope = work[:size], work[size:], work[2 * size :], work[3 * size :]
    proposal, schedule, shift, tile = work[4 * size :], work[5 * size :], singles[outputs * room :], indices[:room]
    has_moved, moved, order = indices[room:], indices[room + size :], indices[room + 2 * size + 2 :]
    return _State(theta, before, center, slope, proposal, schedule, shift, singles, tile, has_moved, moved), order


@inlined
def _begin_sweep(state: _State, outputs: int) -> None:
    """Apply the momentum, and list the columns that are then off their centre."""
    momentum, columns, moved, count = load_wide(state.schedule, MOMENTUM), len(state.theta) // outputs, state.moved, 0
    for j in range(columns):
        off = False
        for k in range(outputs):
            c = j * outputs + k
            shift = extrapolate(state.theta, state.before, c, momentum) - load_wide(state.center, c)
            store(state.shift, k * columns + j, shift)
            off |= any_nonzero(shift)
        state.has_moved[j], moved[count + 1] = off, j
        count += off
    moved[0] = count


@inlined
def _fill_tile(gram: Gram, state: _State, order: Ints) -> tuple[int, int]:
    """Compute the products for the first few blocks. Returns their number, and their columns'."""
    starts, tile, height, count = gram.starts, state.tile, 0, 0
    for b in order:
        if count and height + starts[b + 1] - starts[b] > TILE:
            break
        for j in range(starts[b], starts[b + 1]):
            tile[height] = j
            height += 1
        count += 1
    moved = state.moved[1 : state.moved[0] + 1]
    for k in range(gram.outputs):
        for i in range(0, height, 8):
            _products(gram.matrix, tile[i:], moved, state.shift[k * starts[-1] :], state.products[k * tile.size + i :])
    return count, height


@inlined
def _step(gram: Gram, penalty: Blocks, state: _State, b: int, place: int, height: int, tally: Tally) -> Tally:
    """A proximal step on the block that stands at this place in a tile of this height."""
    matrix, outputs, starts, curvatures = gram
    theta, products, room, lam = state.theta, state.products, state.tile.size, load_wide(state.schedule, LAMBDA)
    first, stop, curvature = starts[b] * outputs, starts[b + 1] * outputs, lam * 0.0 + curvatures[b]
    value = lam
    for j in range(starts[b], starts[b + 1]):
        for k in range(outputs):
            c = j * outputs + k
            value = curvature * load_wide(theta, c) - load_wide(state.slope, c)
            value = value - load_wide(products, k * room + place + j - starts[b])
            store(state.proposal, c - first, value)
    if stop - first > 1:
        shrink_group(penalty, first, stop, lam, curvature, state.proposal)
    for j in range(starts[b], starts[b + 1]):
        for k in range(outputs):
            c = j * outputs + k
            if stop - first > 1:
                value = load_wide(state.proposal, c - first)
            else:
                value = soft_threshold(penalty, c, lam, curvature, value)
            change = value - load_wide(theta, c)
            if not any_nonzero(change):
                continue
            for i in range(place, height):
                entry = matrix[np.uint64(state.tile[i]), j]
                store(products, k * room + i, load_wide(products, k * room + i) + entry * single(change))
            store(theta, c, value), store(state.shift, k * starts[-1] + j, value - load_wide(state.center, c))
            if not state.has_moved[j]:
                state.moved[0] += 1
                state.moved[state.moved[0]], state.has_moved[j] = j, True
            tally = add_step(tally, change, curvature + lam * penalty.l2[c], value - load_wide(state.before, c))
    return tally


@kernel
def minimize(
    gram: Gram,
    penalty: Blocks,
    lambdas: InVector,
    tolerances: InVector,
    centers: InMatrix,
    slopes: InMatrix,
    most: int,
    scratch: Scratch,
    out: Matrix,
) -> int:
    """As `descent.minimize`, from the centres, for at most WIDE λ. Returns the number of sweeps."""
    (count, size), starts, blocks = out.shape, gram.starts, gram.curvature.size
    state, order = _lay_out(scratch, size, gram.outputs)
    for lane in range(WIDE):
        k, own = min(lane, count - 1), min(lane, count - 1, len(centers) - 1)
        for row in range(ROWS):
            state.schedule[row, lane] = 0.0
        state.schedule[LAMBDA, lane], state.schedule[TOLERANCE, lane] = lambdas[k], tolerances[k]
        for c in range(size):
            state.theta[c, lane] = state.before[c, lane] = state.center[c, lane] = centers[own, c]
            state.slope[c, lane] = slopes[own, c]
    zero, seed, everyone, sweep = load_wide(state.schedule, LAMBDA) * 0.0, 1, True, 0
    while sweep < most:
        sweep += 1
        _begin_sweep(state, gram.outputs)
        live = 0
        for b in range(blocks):
            order[live], moving = b, everyone
            for j in range(starts[b], starts[b + 1]):
                moving |= state.has_moved[j] != 0
            live += moving
        seed = shuffle(order[:live], seed)  # a fixed order crawls on correlated columns
        tally, done = (zero, zero, zero), 0
        while done < live:
            (tiled, height), place = _fill_tile(gram, state, order[done:live]), 0
            for b in order[done : done + tiled]:
                for _ in range(1 if starts[b + 1] - starts[b] == 1 else GROUP_STEPS):
                    tally = _step(gram, penalty, state, b, place, height, tally)
                place += starts[b + 1] - starts[b]
            done += tiled
        record(state.schedule, tally)
        solved = review(state.schedule, sweep == 1, True)
        if solved and live == blocks:
            break
        everyone = solved or sweep % 8 == 2  # blocks that rest at the centre are looked at only now and then
    for k in range(count):
        for c in range(size):
            out[k, c] = state.theta[c, k]
    return sweep
