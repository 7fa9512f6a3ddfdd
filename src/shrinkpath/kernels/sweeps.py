"""Residual-update coordinate descent with momentum, for active sets too large for a Gram matrix.

Arrays with WIDTH columns hold one λ in each. Columns are centred implicitly, so the intercept is
always at its optimum.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, shrink
from shrinkpath.kernels.compile import InIndices, Ints, InVector, Matrix, Vector, helper, kernel
from shrinkpath.kernels.lanes import WIDTH, any_nonzero, larger, load, smaller, splat, store
from shrinkpath.kernels.sparse import Spans, entries


class Quadratic(NamedTuple):
    """A weighted least-squares model of the loss, about a centre."""

    scale: Vector  # by coordinate
    output: Ints  # the class or response of each coordinate
    weights: Matrix  # by output and row; a single row if all are equal
    weight_sums: Matrix  # by output
    mean: Matrix  # of each raw column under the weights
    curvature: Matrix  # by block: at least the largest eigenvalue of its Gram matrix
    slope: Matrix


class Iterate(NamedTuple):
    theta: Matrix
    fitted: Matrix  # weights × X (θ − centre) by output and row, then its sum for each output


@kernel
def weighted_sums(
    data: InVector,
    rows: InIndices,
    spans: Spans,
    model: Quadratic,
    n: int,
    centred: bool,
    mean: Matrix,
    squares: Matrix,
) -> None:
    """Each scaled column's weighted mean, or 0 unless `centred`, and its sum of squares about that."""
    stride = min(model.weights.shape[0] - 1, 1)
    for c in range(model.scale.size):
        linear, quadratic, base = splat(0.0), splat(0.0), model.output[c] * n - spans.first_row
        for k in entries(spans, c):
            x = splat(data[k] * model.scale[c])
            term = x * load(model.weights, (base + rows[k]) * stride)
            linear, quadratic = linear + term, quadratic + term * x
        average = linear * splat(1.0 if centred else 0.0) / load(model.weight_sums, model.output[c])
        store(mean, c, average)
        store(squares, c, larger(quadratic - linear * average, quadratic * splat(1e-12) + splat(1e-300)))


@helper
def _gradient(
    data: InVector, rows: InIndices, spans: Spans, model: Quadratic, fitted: Matrix, n: int, c: int
):  # type: ignore[no-untyped-def]
    output, total = model.output[c], splat(0.0)
    base = output * n - spans.first_row
    for k in entries(spans, c):
        total = total + splat(data[k]) * load(fitted, base + rows[k])
    centring = load(model.mean, c) * load(fitted, model.weight_sums.shape[0] * n + output)
    return load(model.slope, c) + total * splat(model.scale[c]) - centring


@helper
def _move(
    data: InVector, rows: InIndices, spans: Spans, model: Quadratic, fitted: Matrix, n: int, c: int, change
):  # type: ignore[no-untyped-def]
    output, stride = model.output[c], min(model.weights.shape[0] - 1, 1)
    base, raw = output * n - spans.first_row, change * splat(model.scale[c])
    for k in entries(spans, c):
        i = base + rows[k]
        store(fitted, i, load(fitted, i) + splat(data[k]) * raw * load(model.weights, i * stride))
    i = model.weight_sums.shape[0] * n + output
    store(fitted, i, load(fitted, i) + change * load(model.mean, c) * load(model.weight_sums, output))


@helper
def _extrapolate(now: Matrix, before: Matrix, momentum: Matrix) -> None:
    factor = load(momentum, 0)
    for i in range(now.shape[0]):
        value = load(now, i)
        store(now, i, value + factor * (value - load(before, i)))
        store(before, i, value)


@kernel
def sweep(
    data: InVector,
    rows: InIndices,
    spans: Spans,
    model: Quadratic,
    penalty: Blocks,
    n: int,
    lambdas: Matrix,
    tolerances: InVector,
    most: int,
    now: Iterate,
    before: Iterate,
) -> int:
    """Sweep until no step in a sweep exceeds the tolerance, and return the number of sweeps."""
    theta, fitted = now
    work, ages = np.zeros((3, WIDTH)), np.zeros(WIDTH)
    group, z = np.empty((theta.shape[0], WIDTH)), np.empty(theta.shape[0])
    lam, zero, blocks = load(lambdas, 0), splat(0.0), penalty.l1.size
    for count in range(1, most + 1):
        _extrapolate(theta, before.theta, work)
        _extrapolate(fitted, before.fitted, work)
        worst, agreement = zero, zero
        for b in range(blocks):
            first, stop, curvature = penalty.starts[b], penalty.starts[b + 1], load(model.curvature, b)
            for c in range(first, stop):
                store(
                    group,
                    c - first,
                    curvature * load(theta, c) - _gradient(data, rows, spans, model, fitted, n, c),
                )
            if stop - first == 1:
                value, l1 = load(group, 0), lam * splat(penalty.l1[b])
                value = (value - larger(smaller(value, l1), zero - l1)) / (
                    curvature + lam * splat(penalty.l2[b])
                )
                store(
                    group, 0, larger(smaller(value, splat(penalty.upper[first])), splat(penalty.lower[first]))
                )
            else:
                for lane in range(WIDTH):
                    for c in range(first, stop):
                        z[c] = group[c - first, lane]
                    shrink(penalty, b, lambdas[0, lane], model.curvature[b, lane], z)
                    for c in range(first, stop):
                        group[c - first, lane] = z[c]
            for c in range(first, stop):
                value = load(group, c - first)
                change = value - load(theta, c)
                if any_nonzero(change):
                    _move(data, rows, spans, model, fitted, n, c, change)
                    store(theta, c, value)
                    force = change * curvature
                    worst = larger(worst, larger(force, zero - force))
                    agreement = agreement + force * (value - load(before.theta, c))
        store(work, 1, worst)
        store(work, 2, agreement)
        solved = True
        for lane in range(WIDTH):
            solved &= work[1, lane] <= tolerances[lane]
            # Nesterov's schedule, restarted when the sweep pushes back against the momentum.
            ages[lane] = ages[lane] + 1 if work[2, lane] > 0.0 else 0.0
            work[0, lane] = ages[lane] / (ages[lane] + 3)
        if solved:
            return count
    return most
