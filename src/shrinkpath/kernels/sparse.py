"""Loops over sparse columns, eight right-hand sides at a time."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import (
    Indices,
    InIndices,
    InInts,
    InMatrix,
    Ints,
    InVector,
    Matrix,
    Singles,
    Vector,
    inlined,
    kernel,
)
from shrinkpath.kernels.lanes import WIDTH, any_nonzero, load, pack, splat, store, unpack
from shrinkpath.kernels.tiles import prefetch

# Entries, so that their rows of another matrix are in the cache when they are reached.
_LOOK_AHEAD = 4


class Spans(NamedTuple):
    """Where each column lies in CSC arrays, so that a subset of columns or a run of rows needs no copy."""

    starts: Ints
    stops: Ints
    first_row: int


@inlined
def entries(spans: Spans, j: int) -> range:
    return range(np.uint64(spans.starts[j]), np.uint64(spans.stops[j]))


@kernel
def product(data: InVector, rows: InIndices, spans: Spans, coefs: InMatrix, work: Matrix, out: Matrix) -> None:
    """out = coefs @ Xᵀ for at most WIDTH rows of coefs. `work` is zero, with n + p rows."""
    spare = out.shape[1]
    pack(coefs, work[spare:])
    for j in range(spans.starts.size):
        coef = load(work, spare + j)
        if any_nonzero(coef):
            for k in entries(spans, j):
                i = rows[k] - spans.first_row
                store(work, i, load(work, i) + splat(data[k]) * coef)
    unpack(work[:spare], out, 0)


@kernel
def transposed_product(
    data: InVector, rows: InIndices, spans: Spans, values: InMatrix, work: Matrix, out: Matrix, first: int
) -> None:
    """out[:, first:] = values @ X for at most WIDTH rows of values. `work` has n + WIDTH rows."""
    spare = values.shape[1]
    columns = spans.starts.size
    pack(values, work)
    for group in range(0, columns, WIDTH):
        size = min(WIDTH, columns - group)
        for j in range(size):
            total = splat(0.0)
            for k in entries(spans, group + j):
                total = total + splat(data[k]) * load(work, rows[k] - spans.first_row)
            store(work, spare + j, total)
        unpack(work[spare : spare + size], out, first + group)


@kernel
def moments(data: InVector, rows: InIndices, spans: Spans, weights: InVector, mean: Vector, deviation: Vector) -> None:
    """The mean and standard deviation of each column, for weights that sum to 1."""
    weighted_rows = 0
    for i in range(weights.size):
        if weights[i] > 0.0:
            weighted_rows += 1
    for j in range(mean.size):
        count = 0
        total = 0.0
        covered = 0.0
        low = np.inf
        high = -np.inf
        for k in entries(spans, j):
            weight = weights[rows[k] - spans.first_row]
            total += weight * data[k]
            if weight > 0.0:
                count += 1
                covered += weight
                low = min(low, data[k])
                high = max(high, data[k])
        if count < weighted_rows:
            low = min(low, 0.0)
            high = max(high, 0.0)
        mean[j] = total
        deviation[j] = 0.0
        if low == high and total == total:
            mean[j] = low
            continue
        unit = 1.0 / (high - low)  # keeps the squares in range
        squares = max(1.0 - covered, 0.0) * (total * unit) ** 2 if count < weighted_rows else 0.0
        for k in entries(spans, j):
            squares += weights[rows[k] - spans.first_row] * ((data[k] - total) * unit) ** 2
        deviation[j] = np.sqrt(squares) * (high - low)


@kernel
def pack_scaled(
    data: InVector, rows: InIndices, spans: Spans, scale: InVector, offsets: InInts, values: Singles, places: Indices
) -> None:
    """Copy the columns one after another, scaling each and adding its offset to its rows."""
    done = 0
    for j in range(scale.size):
        for k in entries(spans, j):
            values[done] = data[k] * scale[j]
            places[done] = offsets[j] + rows[k] - spans.first_row
            done += 1


@kernel
def seek(rows: InIndices, starts: InInts, stops: InInts, row: int, out: Ints) -> None:
    """The position in each column of its first entry at or after `row`."""
    for j in range(starts.size):
        low = starts[j]
        high = stops[j]
        while low < high:
            middle = (low + high) // 2
            if rows[middle] < row:
                low = middle + 1
            else:
                high = middle
        out[j] = low


@kernel
def add_cross_products(
    data: InVector,
    rows: InIndices,
    spans: Spans,
    scale: InVector,
    places: InInts,
    right: InVector,
    right_columns: InIndices,
    right_rows: InInts,
    weights: InVector,
    lower: bool,
    out: Matrix,
) -> None:
    """out[places] += diag(scale) Aᵀ diag(weights) B, or only its `lower` triangle. B has sorted rows.

    Each row of `out` is finished while it is in the cache.
    """
    for j in range(places.size):
        line = out[places[j]]
        last_column = places[j] if lower else line.size
        own = rows[spans.starts[j] : spans.stops[j]]
        values = data[spans.starts[j] : spans.stops[j]]
        for k in range(own.size):
            later = own[min(k + 2 * _LOOK_AHEAD, own.size - 1)] - spans.first_row
            prefetch(right_rows, later)
            prefetch(weights, later)
            soon = right_rows[own[min(k + _LOOK_AHEAD, own.size - 1)] - spans.first_row]
            prefetch(right_columns, soon)
            prefetch(right, soon)
            prefetch(right, soon + WIDTH)
            i = np.uint64(own[k] - spans.first_row)
            factor = weights[i] * values[k] * scale[j]
            for b in range(np.uint64(right_rows[i]), np.uint64(right_rows[i + np.uint64(1)])):
                if right_columns[b] > last_column:
                    break
                line[right_columns[b]] += factor * right[b]
