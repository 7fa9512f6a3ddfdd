"""Residual-update coordinate descent with momentum, for active sets too large for a Gram matrix.

Arrays with WIDTH columns hold one λ in each. Columns are centred implicitly, so the intercept is
always at its optimum. The loop is bound by the cache, so what it reads most is stored in float32; that
holds only changes from the centre, where the caller's gradient is exact.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import momentum
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.kernels.compile import Indices, InMatrix, Ints, Matrix, SingleMatrix, Singles, Vector, inlined, kernel
from shrinkpath.kernels.lanes import WIDTH, Lanes, any_nonzero, larger, load, single, splat, store
from shrinkpath.kernels.momentum import LAMBDA, MOMENTUM, SweepTotals
from shrinkpath.kernels.prox import prox
from shrinkpath.kernels.tiles import prefetch

# A variance is at least this share of the raw sum of squares, which is all that float32 resolves, and is never zero.
_RESOLUTION = 1e-7
_LEAST_CURVATURE = 1e-36
# Entries, so that the next column's rows are in the cache when it is reached.
_LOOK_AHEAD = 16


class PackedColumns(NamedTuple):
    """For each coordinate that moves: its column, scaled but not centred, and where it belongs."""

    data: Singles
    rows: Indices  # of `fitted`, so the output is included
    pointers: Ints
    center: Vector
    output: Ints
    place: Ints  # among all the coordinates
    width: Ints  # by block: the columns that share one output
    centred: bool


class RowQuadratic(NamedTuple):
    """A weighted least-squares model of the loss, about a centre. The kernel fills in the last three."""

    weights: SingleMatrix  # by output and row; a single row if all are equal
    weight_sums: Matrix  # by output
    intercept: Matrix  # by output: the gradient along the intercept; afterwards, the intercept's step
    mean: SingleMatrix  # of each column under the weights
    curvature: SingleMatrix  # by block: at least the largest eigenvalue of its Gram matrix
    gradient: Matrix  # at the centre, with the intercept profiled out


class RowIterate(NamedTuple):
    """A point of the sweeps, and what its gradient is computed from."""

    theta: Matrix
    fitted: SingleMatrix  # weights × X (θ − centre), by output and row
    sums: Matrix  # of `fitted`, by output


@kernel
def minimize(
    columns: PackedColumns,
    model: RowQuadratic,
    penalty: Blocks,
    schedule: Matrix,
    gradients: InMatrix,
    shuffled: bool,
    most_sweeps: int,
    now: RowIterate,
    before: RowIterate,
    order: Ints,
    proposal: Matrix,
    out: Matrix,
) -> int:
    """Sweep from the centres in `out` until no step exceeds the tolerance. Returns the number of sweeps.

    `order` has room for every block, and `proposal` for the coordinates of the largest.
    """
    _begin(columns, penalty.starts, out, gradients, model, now.theta)
    seed = 1
    sweeps = 0
    live = 0  # the blocks in `order`
    visit_all = True
    while sweeps < most_sweeps:
        sweeps += 1
        if visit_all:
            live = order.size
            for b in range(live):
                order[b] = b
        if shuffled:
            seed = momentum.shuffle(order[:live], seed)
        share = load(schedule, MOMENTUM)
        if sweeps > 1:
            for i in range(len(now.fitted)):
                momentum.extrapolate(now.fitted, before.fitted, i, share)
            for k in range(len(now.sums)):
                momentum.extrapolate(now.sums, before.sums, k, share)
        live = _sweep(columns, model, penalty, schedule, now, before.theta, order[:live], proposal)
        solved = momentum.review(schedule, sweeps, shuffled)
        if solved and (visit_all or live == order.size):
            break
        visit_all = solved or momentum.full_sweep_is_due(sweeps)
    _finish(columns, model, now.theta, out)
    return sweeps


@inlined
def _sweep(
    columns: PackedColumns,
    model: RowQuadratic,
    penalty: Blocks,
    schedule: Matrix,
    now: RowIterate,
    theta_before: Matrix,
    order: Ints,
    proposal: Matrix,
) -> int:
    """Step on each of these blocks. Those that do not rest at zero are kept at the front, and their number returned."""
    theta = now.theta
    lam = load(schedule, LAMBDA)
    share = load(schedule, MOMENTUM)
    zero = splat(0.0)
    totals = SweepTotals(zero, zero, zero)
    kept = 0
    for b in order:
        first = penalty.starts[b]
        stop = penalty.starts[b + 1]
        curvature = load(model.curvature, b)
        for c in range(first, stop):
            ahead = momentum.extrapolate(theta, theta_before, c, share)
            store(proposal, c - first, curvature * ahead - _gradient(columns, model, now, c))
        prox(penalty, first, stop, lam, curvature, proposal)

        activity = zero
        for c in range(first, stop):
            value = load(proposal, c - first)
            change = value - load(theta, c)
            step = value - load(theta_before, c)
            activity = activity + value * value + step * step
            if any_nonzero(change):
                _move(columns, model, now, c, change)
                store(theta, c, value)
                totals = momentum.add_step(totals, change, curvature + lam * penalty.l2[first], step)
        order[kept] = b
        kept += 1 if any_nonzero(activity) else 0
    momentum.record(schedule, totals)
    return kept


@inlined
def _entries(columns: PackedColumns, c: int) -> range:
    """Where a coordinate's column is stored."""
    return range(np.uint64(columns.pointers[c]), np.uint64(columns.pointers[c + 1]))


@inlined
def _weight_stride(model: RowQuadratic) -> int:
    """0 if one row of weights serves every row of the data, and otherwise 1."""
    return min(len(model.weights) - 1, 1)


@inlined
def _gradient(columns: PackedColumns, model: RowQuadratic, now: RowIterate, c: int) -> Lanes:
    """The model's gradient along one coordinate."""
    even = odd = single(splat(0.0))
    last = np.uint64(columns.rows.size - 1)
    for k in _entries(columns, c):  # two sums take turns, so that each addition need not wait for the last
        prefetch(now.fitted, WIDTH * columns.rows[min(k + np.uint64(_LOOK_AHEAD), last)])
        even, odd = odd + columns.data[k] * single(load(now.fitted, columns.rows[k])), even
    return load(model.gradient, c) + (even + odd) - load(model.mean, c) * load(now.sums, columns.output[c])


@inlined
def _move(columns: PackedColumns, model: RowQuadratic, now: RowIterate, c: int, change: Lanes) -> None:
    """Update the fitted values for a change in one coordinate."""
    stride = _weight_stride(model)
    step = single(change)
    for k in _entries(columns, c):
        i = columns.rows[k]
        term = columns.data[k] * single(load(model.weights, i * stride))
        store(now.fitted, i, single(load(now.fitted, i)) + term * step)
    output = columns.output[c]
    store(now.sums, output, load(now.sums, output) + change * (load(model.mean, c) * load(model.weight_sums, output)))


@inlined
def _begin(
    columns: PackedColumns, starts: Ints, centers: InMatrix, gradients: InMatrix, model: RowQuadratic, theta: Matrix
) -> None:
    """Lay the points out in lanes, and fill in the model with the intercept profiled out."""
    stride = _weight_stride(model)
    for b in range(starts.size - 1):
        largest_variance = splat(0.0)
        for c in range(starts[b], starts[b + 1]):
            for lane in range(WIDTH):
                theta[c, lane] = centers[min(lane, len(centers) - 1), columns.place[c]]
                model.gradient[c, lane] = gradients[min(lane, len(gradients) - 1), columns.place[c]]
            total = splat(0.0)
            squares = splat(0.0)
            for k in _entries(columns, c):
                term = columns.data[k] * load(model.weights, columns.rows[k] * stride)
                total = total + term
                squares = squares + term * columns.data[k]
            output = columns.output[c]
            mean = total / load(model.weight_sums, output) if columns.centred else splat(0.0)
            store(model.mean, c, mean)
            through_intercept = (mean - columns.center[c]) * load(model.intercept, output)
            store(model.gradient, c, load(model.gradient, c) - through_intercept)
            variance = larger(squares - total * mean, squares * _RESOLUTION + _LEAST_CURVATURE)
            largest_variance = larger(largest_variance, variance)
        # Columns of different outputs do not interact, and within an output the trace bounds the rest.
        store(model.curvature, b, largest_variance * float(columns.width[b]))


@inlined
def _finish(columns: PackedColumns, model: RowQuadratic, theta: Matrix, out: Matrix) -> None:
    """Write θ over the centres in `out`, and find the intercepts' steps."""
    for k in range(len(model.intercept)):
        store(model.intercept, k, 0.0 - load(model.intercept, k) / load(model.weight_sums, k))
    for c in range(len(theta)):
        for lane in range(len(out)):
            change = theta[c, lane] - out[lane, columns.place[c]]
            out[lane, columns.place[c]] = theta[c, lane]
            model.intercept[columns.output[c], lane] -= (model.mean[c, lane] - columns.center[c]) * change
