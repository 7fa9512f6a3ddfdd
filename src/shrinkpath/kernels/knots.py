"""Trend filtering of order 1 or 2, by an active-set method that exchanges many knots at a time."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import splines
from shrinkpath.kernels.compile import Ints, Matrix, Vector, helper, kernel
from shrinkpath.kernels.splines import Series

# A dual that passes λ by less than this share of it asks for no knot.
_SLACK = 1e-9
# One new knot a piece moves the knots quickly. One round in this many adds more, for data that need many at once.
_RUNS_EVERY = 8


class State(NamedTuple):
    """A spline, and its dual. `signs` and `jumps` are by point, with one to spare, and are 0 except at knots."""

    signs: Vector
    jumps: Vector  # in the highest derivative, times the sign: never negative
    starts: Ints
    polynomials: Matrix
    residual: Vector
    dual: Vector


@helper
def _list_starts(state: State) -> int:
    """Returns the number of pieces."""
    signs, starts = state.signs, state.starts
    starts[0] = 0
    count = 1
    for i in range(1, signs.size - 1):
        if signs[i] != 0.0:
            starts[count] = i
            count += 1
    starts[count] = signs.size - 1
    return count


@helper
def _settle(series: Series, state: State, lam: float, reach: int) -> int:
    """Fit the knots, dropping those whose jumps get the wrong sign, until none does. Returns the number of pieces.

    On the way from the old jumps to the new, Lawson and Hanson drop only the first to pass zero, which always lowers
    the objective. Distant knots hardly interact, so here each is dropped that is the first within `reach` knots.
    """
    signs, jumps, starts, polynomials = state.signs, state.jumps, state.starts, state.polynomials
    order = series.order
    while True:
        count = _list_starts(state)
        splines.fit(series, starts[: count + 1], signs, lam, polynomials)
        wanted, crossing = np.empty(count), np.empty(count)
        earliest = 1.0
        for k in range(1, count):
            old = jumps[starts[k]]
            wanted[k] = signs[starts[k]] * order * (polynomials[k, order] - polynomials[k - 1, order])
            crossing[k] = 1.0 if wanted[k] > 0.0 else 0.0 if old == 0.0 else old / (old - wanted[k])
            earliest = min(earliest, crossing[k])
        settled = True
        for k in range(1, count):
            step = earliest
            if reach < count:
                step = 1.0
                for other in range(max(k - reach, 1), min(k + reach + 1, count)):
                    step = min(step, crossing[other])
            jumps[starts[k]] = max(jumps[starts[k]] + step * (wanted[k] - jumps[starts[k]]), 0.0)
            if wanted[k] <= 0.0 and crossing[k] <= step:
                signs[starts[k]] = jumps[starts[k]] = 0.0
                settled = False
        if settled:
            return count


@helper
def _add_knots(state: State, limit: float, by_runs: bool) -> None:
    """One where the dual passes the limit furthest: in each piece, or in each run of points that pass on one side."""
    dual = state.dual
    peak = 0
    for i in range(1, dual.size):
        passes = abs(dual[i]) > limit
        if by_runs:
            has_ended = not (passes and dual[i] * dual[peak] > 0.0)
        else:
            has_ended = state.signs[i] != 0.0 or i == dual.size - 1
        if peak > 0 and has_ended:
            state.signs[peak] = 1.0 if dual[peak] > 0.0 else -1.0
            peak = 0
        if passes and (peak == 0 or abs(dual[i]) > abs(dual[peak])):
            peak = i


@kernel
def exchange(series: Series, state: State, lam: float, rounds: int, reach: int) -> tuple[int, float, float]:
    """Move towards the solution at λ. Returns the number of pieces, the loss and the worst violation by the dual."""
    count = 0
    loss = worst = 0.0
    for done in range(rounds):
        if done > 0:
            _add_knots(state, lam * (1 + _SLACK), done % _RUNS_EVERY == 0)
        count = _settle(series, state, lam, reach)
        starts = state.starts[: count + 1]
        loss = splines.residuals(series, starts, state.polynomials, state.residual)
        splines.dual(series, starts, state.signs, lam, state.residual, state.dual)
        worst = 0.0
        for i in range(state.dual.size):
            if abs(state.dual[i]) - lam > worst:
                worst = abs(state.dual[i]) - lam
        if worst <= _SLACK * lam:
            break
    worst = max(worst, splines.imbalance(series, state.starts[: count + 1], state.signs, lam, state.residual))
    return count, loss, worst if loss < np.inf else np.inf
