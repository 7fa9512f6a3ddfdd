"""Trend filtering of a series: ½ Σ w (y − f)² + λ Σ |jumps in f's highest derivative|, for decreasing λ."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.kernels import knots, total_variation
from shrinkpath.kernels.splines import Series

# A series is a polynomial if that leaves less than this share of its largest value.
_ROUNDING = 1e-14
# The certificate divides by λ, but by no less than this share of the λ at which one point can become a knot.
_SMALLEST_SCALE = 1e-7
# Steps are fitted for this many λ at a time, from the smallest up.
_BATCH = 10
# Knots are exchanged until the certificate is this good, which is well above rounding error on most data.
_EXACT = 1e-8
# One call of the kernel makes at most this many rounds, and reads about this many points, so that Ctrl-C is heard.
_ROUNDS_A_CALL, _POINTS_A_CALL = 20, 4_000_000
# A knot is dropped only if it is the first to change sign within this many of its neighbours.
_REACH = 3
# After the first of these numbers of rounds `tol` is good enough, and after the second the solver gives up.
_PATIENCE, _MOST_ROUNDS = 60, 400
# A distant λ is approached in steps of this ratio, since knots move only a little in a round.
_CONTINUATION = 0.2


class Trend(NamedTuple):
    """The fit at one λ."""

    starts: np.ndarray
    polynomials: np.ndarray
    loss: float
    kkt: float


class TrendSolver:
    """It works on what the best polynomial leaves, so that a large level or slope costs no digits."""

    def __init__(self, series: Series) -> None:
        self._given = series
        self._polynomial = np.zeros(series.order + 1)
        distance = series.t - series.t[0]
        for _ in range(2):  # the second pass removes the first one's rounding error
            polynomial, dual = _best_polynomial(series)
            self._polynomial += polynomial
            series = series._replace(y=series.y - np.polyval(polynomial[::-1], distance))
        self.series = series
        spread = np.sqrt(series.weights @ series.y**2)
        self.is_polynomial = bool(spread <= _ROUNDING * np.abs(self._given.y).max())
        self.largest_lambda = 0.0 if self.is_polynomial else float(np.abs(dual).max())
        self.polynomial_loss = spread**2 / 2
        # The λ that one typical point balances with a residual of 1.
        spacing = np.median(np.diff(series.t)) ** series.order if series.order else 1.0
        self.lambda_unit = spacing / len(series.t)
        self._smallest_scale = _SMALLEST_SCALE * spread * self.lambda_unit

    def solve(self, lambdas: np.ndarray, tol: float, near: tuple[float, Trend] | None) -> Iterator[Trend]:
        """The fits, each made when it is asked for. `near` is a λ and its fit."""
        if self.is_polynomial:
            yield from [self._with_polynomial(np.zeros(1, np.int64), np.zeros((1, 3)), 0.0, 0.0)] * len(lambdas)
            return
        # Just above the largest λ, so that rounding makes no knot there.
        positive = np.minimum(lambdas[lambdas > 0], self.largest_lambda * (1 + _EXACT / 10))
        yield from self._steps(positive) if self.series.order == 0 else self._splines(positive, tol, near)
        if len(positive) < len(lambdas):
            yield _interpolant(self._given)

    def _steps(self, lambdas: np.ndarray) -> Iterator[Trend]:
        """Points that share a level still do at any larger λ, so each fit needs only the runs of the one before."""
        _, y, weights, _ = self.series
        for first in range(0, len(lambdas), _BATCH):
            starts, means, totals, levels = np.arange(len(y)), y.copy(), weights.copy(), np.empty(len(y))
            count = len(y)
            batch = []
            for lam in lambdas[first : first + _BATCH][::-1].tolist():
                parallel.checkpoint()
                count = total_variation.merge(starts, means[:count], totals, lam, levels)
                loss, violation = total_variation.certify(y, weights, starts[:count], levels, lam)
                kkt = violation / max(lam, self._smallest_scale)
                batch.append(self._with_polynomial(starts[:count], levels[:count, None], loss, kkt))
            yield from reversed(batch)

    def _splines(self, lambdas: np.ndarray, tol: float, near: tuple[float, Trend] | None) -> Iterator[Trend]:
        state = _without_knots(len(self.series.t))
        reached = self.largest_lambda
        if near is not None and near[0] > 0:
            reached = min(near[0], reached)
            _place_knots(state, near[1])
        for lam in lambdas.tolist():
            while (reached := reached * _CONTINUATION) > max(lam, self._smallest_scale):
                self._exchange(state, reached, tol)
            count, loss, kkt = self._exchange(state, lam, tol)
            reached = lam
            yield self._with_polynomial(state.starts[:count], state.polynomials[:count], loss, kkt)

    def _exchange(self, state: knots.State, lam: float, tol: float) -> tuple[int, float, float]:
        rounds = int(np.clip(_POINTS_A_CALL // len(self.series.t), 2, _ROUNDS_A_CALL))
        reach = _REACH
        for done in range(rounds, _MOST_ROUNDS, rounds):
            parallel.checkpoint()
            count, loss, violation = knots.exchange(self.series, state, lam, rounds, reach)
            kkt = violation / max(lam, self._smallest_scale)
            if kkt <= (min(_EXACT, tol) if done < _PATIENCE else tol):
                break
            if done - rounds < _PATIENCE <= done:
                # In periodic data a run of knots may grow by one a round, where starting with all of them is quick.
                _place_knots(state, _interpolant(self.series))
            elif done > 2 * _PATIENCE:  # the exchange may be cycling
                reach += rounds
        return count, loss, kkt

    def _with_polynomial(self, starts: np.ndarray, polynomials: np.ndarray, loss: float, kkt: float) -> Trend:
        t, order = self.series.t, self.series.order
        whole = polynomials[:, : order + 1].copy()
        whole[:, order] += self._polynomial[order]
        if order:
            distance = t[starts] - t[0]
            for power in range(order):
                whole[:, power] += np.polyval(np.polyder(self._polynomial[::-1], power), distance)
        return Trend(starts.copy(), whole, loss, kkt)


def _without_knots(n: int) -> knots.State:
    starts = np.zeros(n + 1, np.int64)
    return knots.State(np.zeros(n + 1), np.zeros(n + 1), starts, np.empty((n, 3)), np.empty(n), np.empty(n))


def _place_knots(state: knots.State, trend: Trend) -> None:
    order = trend.polynomials.shape[1] - 1
    jumps = np.zeros(len(state.jumps))
    jumps[trend.starts[1:]] = order * np.diff(trend.polynomials[:, order])
    np.sign(jumps, out=state.signs)
    np.abs(jumps, out=state.jumps)


def _best_polynomial(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """Its coefficients from the constant up, and its dual."""
    if series.order == 0:
        mean = series.weights @ series.y
        return np.array([mean]), np.cumsum(series.weights * (mean - series.y))
    state = _without_knots(len(series.t))
    knots.exchange(series, state, 0.0, 1, _REACH)
    return state.polynomials[0, : series.order + 1], state.dual


def _interpolant(series: Series) -> Trend:
    """The fit at λ = 0, from Newton's divided differences."""
    t, y, _, order = series
    count = len(t) - order
    differences = [y]
    for step in range(1, order + 1):
        differences.append(np.diff(differences[-1]) / (t[step:] - t[:-step]))
    polynomials = np.column_stack([values[:count] for values in differences])
    if order == 2:
        polynomials[:, 1] -= polynomials[:, 2] * np.diff(t)[:count]
    starts = np.flatnonzero(np.diff(polynomials[:, -1], prepend=np.nan))
    return Trend(starts, polynomials[starts], 0.0, 0.0)
