"""Covariance-update coordinate descent with momentum, for WIDE λ at a time.

Products with the Gram matrix are in float32. They involve only changes from the centre, where the caller's
gradient is exact. With several responses that share the Gram matrix, coordinate j·K + k is column j's for response k.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, kept_share, soft_threshold
from shrinkpath.kernels.compile import InMatrix, Ints, InVector, Matrix, SingleMatrix, Vector, helper, kernel
from shrinkpath.kernels.lanes import WIDE, any_nonzero, larger, load_wide, single, store, zeros
from shrinkpath.kernels.momentum import AGREEMENT, ENERGY, FORCE, LAMBDA, MOMENTUM, ROWS, TOLERANCE, review, shuffle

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


class Scratch(NamedTuple):
    doubles: Matrix
    singles: SingleMatrix
    indices: Ints


def scratch_for(size: int, outputs: int, widest: int) -> Scratch:
    """Space for one call on `size` coordinates, in blocks of at most `widest` columns."""
    room = widest + TILE + 8
    singles = zeros(size + outputs * room + 1, np.float32, WIDE)
    return Scratch(zeros(5 * size + ROWS, np.float64, WIDE), singles, np.zeros(3 * size + 1 + room, np.int64))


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
    """As `descent.minimize`, from the centres, for at most WIDE λ and no group with bounds. Counts the sweeps."""
    matrix, outputs, starts, curvatures = gram
    work, singles, indices = scratch
    count, size = out.shape
    columns, blocks = size // outputs, curvatures.size
    theta, before, center, slope = work[:size], work[size:], work[2 * size :], work[3 * size :]
    proposal, schedule = work[4 * size :], work[5 * size :]
    room = (len(singles) - size - 1) // outputs
    products, shift = singles, singles[outputs * room :]  # both by output, then column
    for lane in range(WIDE):
        k = min(lane, count - 1)
        schedule[LAMBDA, lane], schedule[TOLERANCE, lane], k = lambdas[k], tolerances[k], min(k, len(centers) - 1)
        for c in range(size):
            theta[c, lane] = center[c, lane] = centers[k, c]
            slope[c, lane] = slopes[k, c]
    order, moved, has_moved, tile = indices, indices[blocks:], indices[blocks + columns + 1 :], indices[-room:]
    lam, state, everyone, sweep = load_wide(schedule, LAMBDA), 1, True, 0
    zero = lam * 0.0
    while sweep < most:
        sweep += 1
        momentum, moving, live = load_wide(schedule, MOMENTUM), 0, 0
        for j in range(columns):
            has_moved[j] = 0
            for k in range(outputs):
                c = j * outputs + k
                value = load_wide(theta, c)
                ahead = value + momentum * (value - load_wide(before, c))
                store(before, c, value), store(theta, c, ahead)
                store(shift, k * columns + j, ahead - load_wide(center, c))
                has_moved[j] |= any_nonzero(ahead - load_wide(center, c))
            moved[moving] = j
            moving += has_moved[j]
        for b in range(blocks):
            order[live] = b
            live += everyone or has_moved[starts[b]]
        state = shuffle(order[:live], state)
        worst, agreement, energy, done = zero, zero, zero, 0
        while done < live:
            height, last = 0, done
            while last < live and (last == done or height + starts[order[last] + 1] - starts[order[last]] <= TILE):
                for j in range(starts[order[last]], starts[order[last] + 1]):
                    tile[height] = j
                    height += 1
                last += 1
            for k in range(outputs):
                for i in range(0, height, 8):
                    _products(matrix, tile[i:], moved[:moving], shift[k * columns :], products[k * room + i :])
            place = 0
            for b in order[done:last]:
                first, width, curvature = starts[b] * outputs, starts[b + 1] - starts[b], curvatures[b]
                for _ in range(1 if width == 1 else GROUP_STEPS):
                    squares = zero
                    for i in range(width):
                        for k in range(outputs):
                            c = first + i * outputs + k
                            z = curvature * load_wide(theta, c) - load_wide(slope, c)
                            z = z - load_wide(products, k * room + place + i)
                            store(proposal, c, z)
                            squares = squares + z * z
                    alone = width * outputs == 1
                    share = zero if alone else kept_share(penalty, first, lam, curvature, squares)
                    for i in range(width):
                        j = starts[b] + i
                        for k in range(outputs):
                            c = j * outputs + k
                            z = load_wide(proposal, c)
                            value = soft_threshold(penalty, c, lam, curvature, z) if alone else share * z
                            change = value - load_wide(theta, c)
                            if not any_nonzero(change):
                                continue
                            step = single(change)
                            for later in range(place, height):
                                row = k * room + later
                                store(
                                    products, row, load_wide(products, row) + matrix[np.uint64(tile[later]), j] * step
                                )
                            store(theta, c, value), store(shift, k * columns + j, value - load_wide(center, c))
                            moved[moving] = j
                            moving, has_moved[j] = moving + 1 - has_moved[j], 1
                            force = change * (curvature + lam * penalty.l2[c])
                            worst, energy = larger(worst, larger(force, zero - force)), energy + force * change
                            agreement = agreement + force * (value - load_wide(before, c))
                place += width
            done = last
        store(schedule, FORCE, worst), store(schedule, AGREEMENT, agreement), store(schedule, ENERGY, energy)
        solved = review(schedule, sweep == 1, True)
        if solved and live == blocks:
            break
        everyone = solved or sweep % 8 == 2  # blocks that rest at the centre are looked at only now and then
    for k in range(count):
        for c in range(size):
            out[k, c] = theta[c, k]
    return sweep
