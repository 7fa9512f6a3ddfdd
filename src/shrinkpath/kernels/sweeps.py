"""Residual-update coordinate descent with momentum, for active sets too large for a Gram matrix.

Arrays with WIDTH columns hold one λ in each. Columns are centred implicitly, so the intercept is
always at its optimum. The loop is bound by the cache, so what it reads most is stored in float32; that
holds only changes from the centre, where the caller's gradient is exact.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, shrink, soft_threshold
from shrinkpath.kernels.compile import InIndices, Ints, InVector, Matrix, SingleMatrix, Vector, helper, inlined, kernel
from shrinkpath.kernels.lanes import WIDTH, Lanes, any_nonzero, larger, load, root, splat, store
from shrinkpath.kernels.sparse import Spans, entries

# A fixed order reads memory best, but crawls on correlated columns. A random one does not.
ORDERED_SWEEPS = 100


class Quadratic(NamedTuple):
    """A weighted least-squares model of the loss, about a centre."""

    n: int
    scale: Vector  # by coordinate
    output: Ints  # the class or response of each coordinate
    weights: SingleMatrix  # by output and row; a single row if all are equal
    weight_sums: Matrix  # by output
    mean: SingleMatrix  # of each scaled column under the weights
    curvature: SingleMatrix  # by block: at least the largest eigenvalue of its Gram matrix
    slope: Matrix


class Iterate(NamedTuple):
    theta: Matrix
    fitted: SingleMatrix  # weights × X (θ − centre), by output and row
    sums: Matrix  # of `fitted`, by output


@kernel
def weighted_sums(data: InVector, rows: InIndices, spans: Spans, model: Quadratic, centred: bool) -> None:
    """Fill in each column's mean, or 0 unless `centred`, and as its curvature the squares about that."""
    stride = min(model.weights.shape[0] - 1, 1)
    for c in range(model.scale.size):
        linear, quadratic, base = splat(0.0), splat(0.0), model.output[c] * model.n - spans.first_row
        for k in entries(spans, c):
            x = splat(data[k] * model.scale[c])
            term = x * load(model.weights, (base + rows[k]) * stride)
            linear, quadratic = linear + term, quadratic + term * x
        mean = linear * splat(1.0 if centred else 0.0) / load(model.weight_sums, model.output[c])
        store(model.mean, c, mean)
        store(model.curvature, c, larger(quadratic - linear * mean, quadratic * splat(1e-12) + splat(1e-36)))


@inlined
def _gradient(data: InVector, rows: InIndices, spans: Spans, model: Quadratic, now: Iterate, c: int) -> Lanes:
    output, even, odd = model.output[c], splat(0.0), splat(0.0)
    base = output * model.n - spans.first_row
    for k in entries(spans, c):  # two sums, so that each addition need not wait for the last
        even, odd = odd + splat(data[k]) * load(now.fitted, base + rows[k]), even
    centring = load(model.mean, c) * load(now.sums, output)
    return load(model.slope, c) + (even + odd) * splat(model.scale[c]) - centring


@inlined
def _move(data: InVector, rows: InIndices, spans: Spans, model: Quadratic, now: Iterate, c: int, change: Lanes) -> None:
    output, stride = model.output[c], min(model.weights.shape[0] - 1, 1)
    base, raw = output * model.n - spans.first_row, change * splat(model.scale[c])
    for k in entries(spans, c):
        i = base + rows[k]
        store(now.fitted, i, load(now.fitted, i) + splat(data[k]) * raw * load(model.weights, i * stride))
    store(now.sums, output, load(now.sums, output) + change * load(model.mean, c) * load(model.weight_sums, output))


@helper
def _extrapolate(now: Matrix, before: Matrix, momentum: Lanes) -> None:
    for i in range(now.shape[0]):
        value = load(now, i)
        store(now, i, value + momentum * (value - load(before, i)))
        store(before, i, value)


@helper
def _shuffle(order: Ints, state: int) -> int:
    for i in range(order.size - 1, 0, -1):
        state = state * 6364136223846793005 + 1442695040888963407  # Knuth's generator
        j = ((state >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        order[i], order[j] = order[j], order[i]
    return state


@helper
def _shrink_group(penalty: Blocks, b: int, lambdas: Matrix, curvature: Matrix, group: Matrix, z: Vector) -> None:
    first, stop = penalty.starts[b], penalty.starts[b + 1]
    bounded, squares = False, splat(0.0)
    for c in range(first, stop):
        bounded |= penalty.lower[c] > -np.inf or penalty.upper[c] < np.inf
        squares = squares + load(group, c - first) * load(group, c - first)
    if not bounded:
        lam, size = load(lambdas, 0), root(squares) + splat(1e-300)
        kept = larger(size - lam * splat(penalty.l1[first]), splat(0.0)) / size
        kept = kept / (load(curvature, b) + lam * splat(penalty.l2[first]))
        for c in range(stop - first):
            store(group, c, kept * load(group, c))
        return
    for lane in range(WIDTH):
        for c in range(first, stop):
            z[c] = group[c - first, lane]
        shrink(penalty, first, stop, lambdas[0, lane], curvature[b, lane], z)
        for c in range(first, stop):
            group[c - first, lane] = z[c]


@kernel
def sweep(
    data: InVector,
    rows: InIndices,
    spans: Spans,
    model: Quadratic,
    penalty: Blocks,
    lambdas: Matrix,
    tolerances: InVector,
    ordered: int,
    most: int,
    now: Iterate,
    before: Iterate,
) -> int:
    """Sweep until no step exceeds the tolerance, in random order after `ordered` sweeps. Returns their number."""
    theta = now.theta
    work = np.empty((8, WIDTH))
    momentum, ages, lowest, caution = work[0], work[1], work[2], work[3]
    for lane in range(WIDTH):
        momentum[lane], ages[lane], lowest[lane], caution[lane] = 0.0, 0.0, np.inf, 1.0
    group, z = np.empty((theta.shape[0], WIDTH)), np.empty(theta.shape[0])
    order: Ints = np.arange(penalty.starts.size - 1)
    lam, zero, state = load(lambdas, 0), splat(0.0), 1
    for count in range(1, most + 1):
        if count > ordered:
            state = _shuffle(order, state)
        _extrapolate(theta, before.theta, load(work, 0))
        _extrapolate(now.fitted, before.fitted, load(work, 0))
        _extrapolate(now.sums, before.sums, load(work, 0))
        worst, agreement, energy = zero, zero, zero
        for b in order:
            first, stop, curvature = penalty.starts[b], penalty.starts[b + 1], load(model.curvature, b)
            for c in range(first, stop):
                store(group, c - first, curvature * load(theta, c) - _gradient(data, rows, spans, model, now, c))
            if stop - first == 1:
                store(group, 0, soft_threshold(penalty, first, lam, curvature, load(group, 0)))
            else:
                _shrink_group(penalty, b, lambdas, model.curvature, group, z)
            for c in range(first, stop):
                value = load(group, c - first)
                change = value - load(theta, c)
                if any_nonzero(change):
                    _move(data, rows, spans, model, now, c, change)
                    store(theta, c, value)
                    force = change * (curvature + lam * splat(penalty.l2[first]))
                    worst, energy = larger(worst, larger(force, zero - force)), energy + force * change
                    agreement = agreement + force * (value - load(before.theta, c))
        store(work, 4, worst)
        store(work, 5, agreement)
        store(work, 6, energy)
        solved = True
        for lane in range(WIDTH):
            if count == 1:  # float32 can resolve no more than this in one call
                work[7, lane] = max(tolerances[lane], 1e-5 * work[4, lane])
            solved &= work[4, lane] <= work[7, lane]
            # Nesterov's schedule, restarted when a sweep pushes back. Momentum can make sweeps diverge,
            # so each sign of that weakens it. In random order most such signs are noise, so there it recovers.
            diverging = work[6, lane] > 2 * lowest[lane]
            age = ages[lane] = ages[lane] + 1 if work[5, lane] > 0.0 and not diverging else 0.0
            lowest[lane] = work[6, lane] if diverging else min(lowest[lane], work[6, lane])
            caution[lane] *= 0.8 if diverging else 1.0
            caution[lane] += (1 - caution[lane]) * 0.03 * (count > ordered)
            momentum[lane] = caution[lane] * max(min(age / (age + 3), 0.7), age / (age + 8))
        if solved:
            return count
    return most
