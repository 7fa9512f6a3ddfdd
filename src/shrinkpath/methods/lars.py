"""The exact lasso path, and Zou and Hastie's rescaled elastic net.

The objective is half the mean squared error + ridge ‖θ‖²/2 + λ ‖θ‖₁, and the coefficients reported
are (1 + ridge) times its minimiser.
"""

from dataclasses import dataclass, replace

import numpy as np

from shrinkpath import parallel
from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.fitting import grids
from shrinkpath.fitting.degrees_of_freedom import degrees_of_freedom
from shrinkpath.fitting.method import FRACTION, Description, Fitter, Method
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.stopping import Solution, Stopping
from shrinkpath.inferences import Inference
from shrinkpath.kernels import homotopy
from shrinkpath.lazy import lazy
from shrinkpath.penalties import FixedRidge
from shrinkpath.solver.homotopy import Homotopy, Knots
from shrinkpath.solver.points import Segment, Unsolved, leading
from shrinkpath.solver.problems import View

# The path has about a knot for each active column, so its size is the square of their number.
MOST_ACTIVE = 5000
# Points are certified in segments of this many numbers.
_CERTIFIED_AT_ONCE = 1_000_000
# What still holds once the coefficients are rescaled.
_WITH_RIDGE = {Inference.CRITERIA, Inference.CONSTRAINT, Inference.STABILITY, Inference.DEBIASING}
# What holds for plain least-angle regression, whose points are not the lasso's once a coefficient has changed sign.
_WITHOUT_DROPS = {Inference.CRITERIA, Inference.CONSTRAINT, Inference.STABILITY, Inference.STANDARD_ERRORS}


@dataclass(frozen=True)
class LeastAngle(Method):
    """Follows the piecewise-linear path from knot to knot."""

    ridge: float = 0.0
    drops: bool = True  # a column leaves when its coefficient reaches zero, as in the lasso
    by_fraction: bool = False  # index the path by the L1 norm's share of its final value

    inferences = frozenset(Inference) - {Inference.RELAXATION, Inference.LEVERAGES}
    tunable = frozenset({"ridge"})

    @property
    def title(self) -> str:
        if not self.drops:
            return "least-angle regression"
        return "rescaled elastic net (LARS)" if self.ridge else "lasso (LARS)"

    def check(self, family: Family) -> None:
        family.require_least_squares("Lars")
        penalty = self.spec.penalty
        unsupported = {
            "bounds": penalty.bounded,
            "groups": penalty.groups is not None,
            "a penalty factor of 0": penalty.factors is not None and not penalty.factors.all(),
        }
        for feature, present in unsupported.items():
            if present:
                raise DataError(f"Lars does not support {feature}. Use Lasso or ElasticNet.")

    def bind(self, sample: Sample, point_count: int) -> Fitter:
        fitter = LeastAngleFitter(self, Objective(sample, self.spec))
        return _FractionFitter(fitter) if self.by_fraction else fitter


class LeastAngleFitter(Fitter):
    """`objective` is the plain lasso's, without the fixed ridge."""

    method: LeastAngle

    def __init__(self, method: LeastAngle, objective: Objective) -> None:
        super().__init__(method, objective)
        self._size = len(objective.scaling.columns)
        self._ridge_weights = np.zeros(objective.penalty.size)
        self._penalty = objective.penalty
        if method.ridge:
            self._ridge_weights[: self._size] = method.ridge * objective.scaling.penalty_scale**2
            self._penalty = objective.penalty.with_smooth(FixedRidge(self._ridge_weights))
        self._most_active = self._size if method.ridge else min(self._size, self.sample.statistics.n)
        if self._most_active > MOST_ACTIVE:
            raise DataError(
                f"Lars would follow {self._most_active:,} active columns; the limit is {MOST_ACTIVE:,}. "
                "Use Lasso or ElasticNet, which solve a grid of lambda."
            )

    def why_not(self, inference: Inference) -> str | None:
        if self.method.ridge and inference not in _WITH_RIDGE:
            return "the coefficients of the rescaled elastic net are not those of a penalised fit"
        if not self.method.drops and inference not in _WITHOUT_DROPS:
            return "without drops the points of least-angle regression are not those of a penalised fit"
        return super().why_not(inference)

    def describe(self, point: Points) -> Description:
        description = super().describe(point)
        if self.method.ridge:
            description.details.insert(0, f"ridge {self.method.ridge:g}")
        if FRACTION.name in point.facts:
            description.facts["Fraction"] = f"{FRACTION.of(point)[0]:g} of the final L1 norm"
        return description if self.method.drops else description._replace(certificate="equal-angle residual")

    def is_unpenalised(self, point: Points) -> bool:
        return not self.method.ridge and super().is_unpenalised(point)

    def degrees_of_freedom(self, points: Points) -> np.ndarray:
        return (1 + self.method.ridge) * degrees_of_freedom(self.objective, points, points.lambdas, self._penalty)

    def entries(self, path: Points, point: Points, columns: np.ndarray) -> np.ndarray:
        lambdas, moved = self.events
        distinct, first = np.unique(moved, return_index=True)
        return lambdas[first][np.searchsorted(distinct, columns)]

    @property
    def events(self) -> tuple[np.ndarray, np.ndarray]:
        """Each λ at which a column enters or leaves, and that column."""
        knots = self._knots
        real = knots.events != homotopy.NO_COLUMN
        return knots.lambdas[real], self.objective.scaling.columns[knots.coordinates[knots.events[real]]]

    @property
    def knot_lambdas(self) -> np.ndarray:
        return np.unique(self._knots.lambdas)[::-1].copy()

    @lazy
    def _knots(self) -> Knots:
        entry = grids.largest_lambda(self.objective)
        if entry == 0:
            return Knots(np.zeros(1), np.arange(0), np.zeros((1, 0)), np.array([homotopy.NO_COLUMN]))
        ridge = self._ridge_weights[: self._size]
        return Homotopy(self.objective.solver, entry, ridge, self._most_active, self.method.drops).knots()

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        lambdas = self.knot_lambdas
        return lambdas if min_ratio is None else lambdas[lambdas >= min_ratio * lambdas[0]]

    def lambdas_at(self, fractions: np.ndarray) -> np.ndarray:
        """Where the L1 norm is these fractions of its final value."""
        knots = self._knots
        lambdas, theta = knots.lambdas, knots.theta
        if not self.method.drops:  # the norm also bends where a coefficient changes sign
            step, column = np.nonzero(theta[:-1] * theta[1:] < 0)
            share = theta[step, column] / (theta[step, column] - theta[step + 1, column])
            lambdas = np.union1d(lambdas, lambdas[step] + share * (lambdas[step + 1] - lambdas[step]))[::-1]
            theta = _interpolated(knots.lambdas, theta, lambdas)
        norms = np.abs(theta) @ self.objective.penalty.thresholds[knots.coordinates]
        return np.interp(fractions * norms[-1], np.maximum.accumulate(norms), lambdas)

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        """Points between knots, where the path is exactly linear."""
        objective, knots = self.objective, self._knots
        stopping = stopping or Stopping()
        used = np.flatnonzero(knots.theta.any(axis=0))
        theta = _interpolated(knots.lambdas, knots.theta.take(used, axis=1), grid)
        count = stopping.keep(np.zeros(len(grid)), lambda: np.count_nonzero(theta, axis=1))
        view = objective.solver.problem.restrict(knots.coordinates[used])
        parts = parallel.runs(count, count * self._size // _CERTIFIED_AT_ONCE) if count else []
        points = objective.points([self._certified(view, grid[part], theta[part]) for part in parts])
        solved = leading(points.kkt <= objective.spec.tol)
        if solved == count:
            return stopping.conclude(points)
        failure = objective.failure(Unsolved(grid[solved], points.kkt[solved]))
        return Stopping().conclude(points.take(slice(solved)), failure)

    def _certified(self, view: View, lambdas: np.ndarray, theta: np.ndarray) -> Segment:
        loss, gradient = view.evaluate(theta, whole=True)
        if self.method.drops:
            worst = self._penalty.violation_of_sparse(lambdas, view.coordinates, theta, gradient)
        else:
            worst = self._angle_violation(lambdas, view.coordinates, theta, gradient)
        if self.method.ridge:
            theta = theta * (1 + self.method.ridge)
            loss, _ = view.evaluate(theta)
        return Segment(lambdas, view.coordinates, theta, loss, worst / self.objective.solver.scales(lambdas))

    def _angle_violation(
        self, lambdas: np.ndarray, coordinates: np.ndarray, theta: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """The lasso's conditions without their signs: active gradients are at their thresholds, and none is beyond."""
        gradient[:, coordinates] += self._ridge_weights[coordinates] * theta
        excess = np.abs(gradient) - np.outer(lambdas, self.objective.penalty.thresholds)
        return np.maximum(excess.max(axis=1), (-excess[:, coordinates]).max(axis=1, where=theta != 0, initial=0))


class _FractionFitter(Fitter):
    """As caret compares folds: at the same fraction of each one's own final L1 norm."""

    axis = FRACTION

    def __init__(self, by_lambda: LeastAngleFitter) -> None:
        super().__init__(by_lambda.method, by_lambda.objective)
        self._by_lambda = by_lambda

    @property
    def on_own_axis(self) -> Fitter:
        return self._by_lambda

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        return np.arange(count) / max(count - 1, 1)

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        solution = self._by_lambda.solve(self._by_lambda.lambdas_at(grid), near, stopping)
        points = replace(solution.points, facts={FRACTION.name: grid[: len(solution.points)]})
        return replace(solution, points=points)


def _interpolated(knot_lambdas: np.ndarray, knot_theta: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    position = np.interp(-lambdas, -knot_lambdas, np.arange(len(knot_lambdas)))
    before = position.astype(np.int64)
    share = position - before
    theta = knot_theta[before]
    between = np.flatnonzero(share)
    theta[between] += share[between, None] * (knot_theta[before[between] + 1] - theta[between])
    return theta
