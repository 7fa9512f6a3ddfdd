"""Residual-update coordinate descent with momentum, for active sets too large for a Gram matrix.

Arrays with WIDTH columns hold one λ in each. Columns are centred implicitly, so the intercept is
always at its optimum. The loop is bound by the cache, so what it reads most is stored in float32; that
holds only changes from the centre, where the caller's gradient is exact.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, shrink_group, soft_threshold
from shrinkpath.kernels.compile import (
    Indices,
    InMatrix,
    Ints,
    Matrix,
    SingleMatrix,
    Singles,
    Vector,
    helper,
    inlined,
    kernel,
)
from shrinkpath.kernels.lanes import WIDTH, Lanes, any_nonzero, larger, load, single, splat, store
from shrinkpath.kernels.momentum import LAMBDA, MOMENTUM, add_step, extrapolate, record, review, shuffle


class Columns(NamedTuple):
    """For each coordinate that moves: its column, scaled but not centred, and where it belongs."""

    data: Singles
    rows: Indices  # of `fitted`, so the output is included
    pointers: Ints
    center: Vector
    output: Ints
    place: Ints  # among all the coordinates
    width: Ints  # by block: the columns that share one output
    centred: bool


class Quadratic(NamedTuple):
    """A weighted least-squares model of the loss, about a centre."""

    weights: SingleMatrix  # by output and row; a single row if all are equal
    weight_sums: Matrix  # by output
    level: Matrix  # by output: the slope along the intercept; afterwards, the intercept's step
    mean: SingleMatrix  # of each column under the weights
    curvature: SingleMatrix  # by block: at least the largest eigenvalue of its Gram matrix
    slope: Matrix


class Iterate(NamedTuple):
    theta: Matrix
    fitted: SingleMatrix  # weights × X (θ − centre), by output and row
    sums: Matrix  # of `fitted`, by output


@inlined
def _entries(columns: Columns, c: int) -> range:
    return range(np.uint64(columns.pointers[c]), np.uint64(columns.pointers[c + 1]))


@helper
def _begin(
    columns: Columns, starts: Ints, centers: InMatrix, slopes: InMatrix, model: Quadratic, theta: Matrix
) -> None:
    """Lay the points out in lanes, and fill in the model with the intercept profiled out."""
    stride = min(len(model.weights) - 1, 1)
    for b in range(starts.size - 1):
        most = splat(0.0)
        for c in range(starts[b], starts[b + 1]):
            for lane in range(WIDTH):
                theta[c, lane] = centers[min(lane, len(centers) - 1), columns.place[c]]
                model.slope[c, lane] = slopes[min(lane, len(slopes) - 1), columns.place[c]]
            linear, quadratic, output = splat(0.0), splat(0.0), columns.output[c]
            for k in _entries(columns, c):
                term = columns.data[k] * load(model.weights, columns.rows[k] * stride)
                linear, quadratic = linear + term, quadratic + term * columns.data[k]
            mean = linear * (1.0 * columns.centred) / load(model.weight_sums, output)
            store(model.mean, c, mean)
            store(model.slope, c, load(model.slope, c) - (mean - columns.center[c]) * load(model.level, output))
            most = larger(most, larger(quadratic - linear * mean, quadratic * 1e-7 + 1e-36))
        # Columns of different outputs do not interact, and within an output the trace bounds the rest.
        store(model.curvature, b, most * float(columns.width[b]))


@helper
def _finish(columns: Columns, model: Quadratic, theta: Matrix, out: Matrix) -> None:
    """Write θ over the centres in `out`, and find the intercepts' steps."""
    for k in range(len(model.level)):
        store(model.level, k, 0.0 - load(model.level, k) / load(model.weight_sums, k))
    for c in range(len(theta)):
        for lane in range(len(out)):
            change, out[lane, columns.place[c]] = theta[c, lane] - out[lane, columns.place[c]], theta[c, lane]
            model.level[columns.output[c], lane] -= (model.mean[c, lane] - columns.center[c]) * change


@inlined
def _gradient(columns: Columns, model: Quadratic, now: Iterate, c: int) -> Lanes:
    even = odd = single(splat(0.0))
    for k in _entries(columns, c):  # two sums, so that each addition need not wait for the last
        even, odd = odd + columns.data[k] * single(load(now.fitted, columns.rows[k])), even
    return load(model.slope, c) + (even + odd) - load(model.mean, c) * load(now.sums, columns.output[c])


@inlined
def _move(columns: Columns, model: Quadratic, now: Iterate, c: int, change: Lanes) -> None:
    output, stride, step = columns.output[c], min(len(model.weights) - 1, 1), single(change)
    for k in _entries(columns, c):
        i = columns.rows[k]
        term = columns.data[k] * single(load(model.weights, i * stride))
        store(now.fitted, i, single(load(now.fitted, i)) + term * step)
    store(now.sums, output, load(now.sums, output) + change * (load(model.mean, c) * load(model.weight_sums, output)))


@kernel
def minimize(
    columns: Columns,
    model: Quadratic,
    penalty: Blocks,
    schedule: Matrix,
    slopes: InMatrix,
    shuffled: bool,
    most: int,
    now: Iterate,
    before: Iterate,
    order: Ints,
    group: Matrix,
    out: Matrix,
) -> int:
    """Sweep from the centres in `out` until no step exceeds the tolerance. Returns the number of sweeps.

    `order` has room for every block, and `group` for the coordinates of the largest.
    """
    theta = now.theta
    _begin(columns, penalty.starts, out, slopes, model, theta)
    lam, zero, state, count, live, everyone = load(schedule, LAMBDA), splat(0.0), 1, 0, 0, True
    while count < most:
        count += 1
        if everyone:
            live = order.size
            for b in range(live):
                order[b] = b
        if shuffled:
            state = shuffle(order[:live], state)
        momentum, tally, kept = load(schedule, MOMENTUM), (zero, zero, zero), 0
        for i in range(len(now.fitted) if count > 1 else 0):
            extrapolate(now.fitted, before.fitted, i, momentum)
        for k in range(len(now.sums)):
            extrapolate(now.sums, before.sums, k, momentum)
        for b in order[:live]:
            first, stop, curvature = penalty.starts[b], penalty.starts[b + 1], load(model.curvature, b)
            value, size = zero, zero
            for c in range(first, stop):
                extrapolate(theta, before.theta, c, momentum)
                value = curvature * load(theta, c) - _gradient(columns, model, now, c)
                store(group, c - first, value)
            if stop - first > 1:
                shrink_group(penalty, first, stop, lam, curvature, group)
            for c in range(first, stop):
                value = (
                    load(group, c - first) if stop - first > 1 else soft_threshold(penalty, c, lam, curvature, value)
                )
                change, step = value - load(theta, c), value - load(before.theta, c)
                size = size + value * value + step * step
                if any_nonzero(change):
                    _move(columns, model, now, c, change)
                    store(theta, c, value)
                    tally = add_step(tally, change, curvature + lam * penalty.l2[first], step)
            order[kept] = b
            kept += any_nonzero(size)
        record(schedule, tally)
        solved = review(schedule, count == 1, shuffled)
        if solved and (everyone or kept == order.size):
            break
        live, everyone = kept, solved or count % 8 == 2  # blocks that rest at zero are looked at only now and then
    _finish(columns, model, theta, out)
    return count
