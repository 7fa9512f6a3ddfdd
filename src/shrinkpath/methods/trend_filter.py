"""Trend filtering: the generalised lasso with one coefficient for each distinct t, and differences as its D."""

from dataclasses import dataclass

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample, require_rows
from shrinkpath.data.trends import Calendar, Spline, TrendPoints
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.fitting import grids
from shrinkpath.fitting.method import Description
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.stopping import Ending, Solution, Stopping
from shrinkpath.kernels.splines import Series
from shrinkpath.lazy import lazy
from shrinkpath.methods.structured import CERTIFICATE, NORM, Structured, StructuredFitter
from shrinkpath.solver.trends import Trend, TrendSolver

SHAPES = ("piecewise constant", "piecewise linear", "piecewise quadratic")
# The solver takes fourth powers of distances in t, which must lie between the inverse of this and this.
_LARGEST_DISTANCE = 1e60
# An automatic grid ends where λ moves a point by this share of the noise, within these shares of its start.
_NEGLIGIBLE_SHRINKAGE = 0.02
_DEEPEST_RATIO, _SHALLOWEST_RATIO = 1e-16, 1e-4
# Its path ends once a fit has this many knots and a GCV score this far above the best, which takes gross overfitting,
_MANY_KNOTS, _OVERFITTED = 100, 1.03
# or once it leaves this share of the polynomial's loss, as it can only without noise.
_EXACT_FIT = 1e-10


@dataclass(frozen=True)
class TrendFiltering(Structured):
    """Minimises half the mean squared error + λ × the total variation of the trend's derivative of this order."""

    order: int
    calendar: Calendar

    title = "trend filter"

    def check(self, family: Family) -> None:
        if not family.quadratic or family.multiple:
            raise DataError(
                f"TrendFilter does not support {family!r}: its solvers are for least squares. "
                f"Use Lasso('y ~ fused(t, order={self.order})', data, family=...)."
            )

    def bind(self, sample: Sample, point_count: int) -> "TrendFitter":
        return TrendFitter(self, Objective(sample, self.spec, point_count))


class TrendFitter(StructuredFitter):
    """Rows with the same t are fitted as their weighted mean."""

    method: TrendFiltering

    def __init__(self, method: TrendFiltering, objective: Objective) -> None:
        super().__init__(method, objective)
        rows = require_rows(self.sample, "TrendFilter")
        t, y, weights = rows.design.dense()[0], rows.y[0], rows.weights
        used = np.flatnonzero(weights)
        if (t[1:] < t[:-1]).any():
            used = used[np.argsort(t[used])]
        t, y, weights = t[used], y[used], weights[used]
        firsts = np.flatnonzero(np.diff(t, prepend=-np.inf))
        self._loss_within = 0.0
        if len(firsts) < len(t):
            totals = np.add.reduceat(weights, firsts)
            means = np.add.reduceat(weights * y, firsts) / totals
            self._loss_within = weights @ (y - np.repeat(means, np.diff(firsts, append=len(t)))) ** 2 / 2
            t, y, weights = t[firsts], means, totals
        _check_positions(t, method.order)
        self._series = Series(t, y, weights, method.order)

    @lazy
    def _solver(self) -> TrendSolver:
        return TrendSolver(self._series)

    @property
    def df_range(self) -> tuple[float, float]:
        return self.method.order, len(self._series.t) - 1

    def degrees_of_freedom(self, points: Points) -> np.ndarray:
        return points.nonzero + float(self.method.order)

    def explained(self, points: Points) -> np.ndarray:
        null_loss = self.sample.statistics.y_deviation[0] ** 2 / 2
        return 1 - points.loss / null_loss if null_loss > 0 else np.zeros(len(points))

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        """The useful range of λ widens as n^order, so the default end is set by the noise."""
        solver, order = self._solver, self.method.order
        if min_ratio is None and solver.largest_lambda > 0:
            roughness = np.abs(np.diff(solver.series.y, order + 1))
            noise = np.median(roughness[roughness > 0]) / 2**order if roughness.any() else 0.0
            smallest = _NEGLIGIBLE_SHRINKAGE * noise * solver.lambda_unit
            min_ratio = float(np.clip(smallest / solver.largest_lambda, _DEEPEST_RATIO, _SHALLOWEST_RATIO))
        return grids.geometric(self.objective, solver.largest_lambda, count, min_ratio)

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        stopping = stopping or Stopping()
        tol = self.objective.spec.tol
        start = None
        if isinstance(near, TrendPoints):
            start = float(near.lambdas[0]), Trend(*near.splines[0], near.loss[0], near.kkt[0])
        trends: list[Trend] = []
        failure = None
        for lam, trend in zip(grid, self._solver.solve(grid, tol, start), strict=True):
            if not trend.kkt <= tol:
                causes = "lambda is too small for the rounding error of such long pieces; values of t nearly coincide"
                failure = self.uncertified(lam, trend.kkt, causes)
                break
            if stopping.keep(np.array([trend.loss]), np.array([len(trend.starts) - 1]).copy):
                trends.append(trend)
            if stopping.early and stopping.ending is None:
                stopping.ending = self._early_ending(trends)
            if stopping.ending is not None:
                break
        return stopping.conclude(self._points(grid[: len(trends)], trends), failure)

    def _early_ending(self, trends: list[Trend]) -> Ending | None:
        """The lasso's rules would stop too soon: a trend can explain 99.9% and still be far from the noise."""
        if trends[-1].loss < _EXACT_FIT * self._solver.polynomial_loss:
            return Ending.SATURATED
        if len(trends[-1].starts) <= _MANY_KNOTS:
            return None
        sizes = np.array([len(trend.starts) + self.method.order for trend in trends])
        losses = np.array([trend.loss for trend in trends]) + self._loss_within
        gcv = losses / (1 - sizes / self.sample.statistics.n) ** 2
        return Ending.SEARCHED if gcv[-1] > _OVERFITTED * gcv.min() else None

    def _points(self, lambdas: np.ndarray, trends: list[Trend]) -> TrendPoints:
        splines = [Spline(trend.starts, trend.polynomials) for trend in trends]
        return TrendPoints(
            lambdas=lambdas,
            columns=np.zeros(1, np.int64),
            coefs=np.ones((len(trends), 1, 1)),
            intercepts=np.zeros((len(trends), 1)),
            loss=np.array([trend.loss for trend in trends]) + self._loss_within,
            kkt=np.array([trend.kkt for trend in trends]),
            facts={NORM: np.array([np.abs(spline.jumps).sum() for spline in splines])},
            positions=self._series.t,
            splines=splines,
            calendar=self.method.calendar,
        )

    def describe(self, point: Points) -> Description:
        order = self.method.order
        facts = {"Knots": f"{point.nonzero[0]:,} among {len(self._series.t):,} distinct values"}
        return Description(self.method.title, [f"order {order} ({SHAPES[order]})"], facts, [], CERTIFICATE)


def _check_positions(t: np.ndarray, order: int) -> None:
    if len(t) < order + 2:
        raise DataError(
            f"A trend of order {order} needs at least {order + 2} distinct values of t with positive weight, "
            f"but there are {len(t)}."
        )
    if order and not (t[-1] - t[0] < _LARGEST_DISTANCE and np.diff(t).min() > 1 / _LARGEST_DISTANCE):
        raise DataError(
            f"The distances between values of t must lie between {1 / _LARGEST_DISTANCE:g} and "
            f"{_LARGEST_DISTANCE:g}. Rescale or round t."
        )
