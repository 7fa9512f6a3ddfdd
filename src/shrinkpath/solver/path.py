"""The solver's front: a problem and a penalty in, certified points out."""

import copy
from typing import NamedTuple

import numpy as np

from shrinkpath import costs
from shrinkpath.lazy import lazy
from shrinkpath.penalties import Penalty
from shrinkpath.solver import ladder, row_space
from shrinkpath.solver.driver import Driver, Keep
from shrinkpath.solver.points import NoFiniteFit, Point, Segment, Unsolved, leading
from shrinkpath.solver.problems import Problem
from shrinkpath.solver.separation import Separation
from shrinkpath.solver.working_set import Iterates, WorkingSet

# The certificate divides by λ clipped to [SMALLEST_SCALE · g, g], where g is the null model's largest gradient.
SMALLEST_SCALE = 1e-5
# A point of the row space is solved this much further, since its KKT residual is measured on other columns.
_ROW_SPACE_MARGIN = 8


class Settings(NamedTuple):
    """What the solver must know beyond the problem and the penalty."""

    tol: float
    intercepts: np.ndarray  # a guess at the null model, one value for each output; empty without an intercept
    gradient_unit: float  # the size of one row's gradient
    lambda_unit: float  # the gradient that λ = 1 balances
    standardized: bool
    margin: float = 1.0  # aim this far inside the tolerance
    # Where no finite fit exists, accept large coefficients that meet the tolerance. They still predict, which is
    # all that is asked of a training set that separates by chance.
    allow_separation: bool = False


class PathSolver:
    """Minimises loss + penalty along a path of λ. It holds no state of any one path, so threads may share it."""

    def __init__(self, problem: Problem, penalty: Penalty, settings: Settings) -> None:
        self.problem = problem
        self.penalty = penalty
        self.settings = settings
        self.intercept = len(settings.intercepts) > 0
        self.penalised = ~penalty.unpenalised  # a mask of blocks

        guess = np.zeros(problem.size)
        intercept_blocks = np.zeros(penalty.count, bool)
        if self.intercept:
            guess[-problem.outputs :] = settings.intercepts
            intercept_blocks[penalty.blocks.starts[:-1] >= problem.size - problem.outputs] = True
        self.null = self._fit_only(intercept_blocks, self.point_at(np.inf, guess))  # the intercept alone
        self.largest_gradient = self._largest(self.null.gradient)
        self._has_unpenalised_columns = np.count_nonzero(penalty.unpenalised) > np.count_nonzero(intercept_blocks)
        self.start = self.null  # the fit at λ_max
        if self._has_unpenalised_columns and self.penalised.any():
            self.start = self._fit_only(penalty.unpenalised, self.null)

    def with_tolerance(self, tol: float) -> "PathSolver":
        """The same solver with another tolerance. Nothing is fitted again."""
        other = copy.copy(self)
        other.settings = self.settings._replace(tol=tol)
        return other

    def with_penalty(self, penalty: Penalty) -> "PathSolver":
        """The same solver, for its penalty with another smooth term. That changes neither the null model nor λ_max."""
        other = copy.copy(self)
        other.penalty = penalty
        return other

    def solve(self, lambdas: np.ndarray, keep: Keep, start: Point | None = None) -> None:
        """Pass certified points to `keep`, in the order of the decreasing `lambdas`, until it returns False.

        Raises Unsolved at the first λ that fails: NoFiniteFit, if it has no solution.
        """
        if not self.settings.allow_separation and len(self._unpenalised_runaways):
            raise NoFiniteFit(float(lambdas[0]), self._unpenalised_runaways)
        if self.penalty.is_concave:
            ladder.solve(self, lambdas, keep)
            return
        if row_space.applies(self.problem, self.penalty):
            lambdas = self._solve_in_row_space(lambdas, keep)
            start = None
        if len(lambdas):
            Driver(self, lambdas, start).run(keep)

    def _solve_in_row_space(self, lambdas: np.ndarray, keep: Keep) -> np.ndarray:
        """Points are certified on the original problem. Returns the λ that are left for it, as when a bound binds."""
        space = row_space.RowSpace(self.problem, self.penalty)
        settings = self.settings._replace(margin=self.settings.margin / _ROW_SPACE_MARGIN)
        inner = PathSolver(space.problem, space.penalty, settings)
        inner.largest_gradient = self.largest_gradient
        remaining = lambdas

        def keep_expanded(reduced: Segment) -> bool:
            nonlocal remaining
            theta = self.penalty.clip(space.expand(reduced.theta))
            segment = self.certify(reduced.lambdas, np.arange(self.problem.size), theta)
            passed = leading(segment.kkt <= self.settings.tol)
            if passed and not keep(segment.take(slice(passed))):
                remaining = remaining[:0]
                return False
            remaining = remaining[passed:]
            return passed == len(segment.lambdas)

        try:
            Driver(inner, lambdas, None).run(keep_expanded)
        except Unsolved as error:
            if isinstance(error, NoFiniteFit) and not self.penalty.bounded:
                raise NoFiniteFit(error.lam, space.coordinates(error.coordinates)) from None
        return remaining

    def refit(self, blocks: np.ndarray, theta: np.ndarray, held: np.ndarray | None = None) -> Segment | None:
        """The fit at λ = 0 of the blocks in a mask, starting from θ. None unless it is unique, finite and certified.

        The coordinates in the mask `held` stay at zero.
        """
        problem = self.problem
        zero = np.zeros(1)
        coordinates = self.penalty.coordinates(blocks.nonzero()[0])
        if not len(coordinates):
            return Segment(zero, coordinates, np.empty((1, 0)), np.array([self.null.loss]), zero)
        moving = len(coordinates) if held is None else np.count_nonzero(~held[coordinates])
        if moving > problem.rows_used * problem.outputs or len(coordinates) > costs.GRAM_CHOICE:
            return None
        working = self._working_set(blocks, self.settings.standardized, held)
        working.routes.give_up_sweeps()  # a refit needs the Hessian, to tell whether it is finite
        scale = self.scales(zero)
        target = self.settings.tol * scale
        own = theta[None, coordinates]
        loss, gradient = working.view.evaluate(own)
        for fresh_hessians in (False, True):
            warm = Point(0.0, np.zeros(problem.size), np.zeros(problem.size), loss[0])
            warm.theta[coordinates] = own[0]
            warm.gradient[coordinates] = gradient[0]
            found = working.solve(zero, target, warm, None, fresh_hessians)
            if fresh_hessians or not problem.quadratic:
                found = working.polish(found, target[0])
            if len(self.runaways(working, found, working.hessian, name_all=False)):
                return None
            own = found.theta
            if found.loss is None or found.gradient is None:
                loss, gradient = working.view.evaluate(own)
            else:
                loss, gradient = found.loss, found.gradient
            kkt = working.penalty.violation(zero, own, gradient) / scale
            if kkt[0] <= self.settings.tol:
                return Segment(zero, coordinates, own, loss, kkt)
        return None

    def certify(self, lambdas: np.ndarray, coordinates: np.ndarray, theta: np.ndarray) -> Segment:
        """Measure points that were found some other way."""
        loss, gradient = self.problem.restrict(coordinates).evaluate(theta, whole=True)
        violation = self.penalty.violation_of_sparse(lambdas, coordinates, theta, gradient)
        return Segment(lambdas, coordinates, theta, loss, violation / self.scales(lambdas))

    def scales(self, lambdas: np.ndarray) -> np.ndarray:
        """What the certificate divides each λ's KKT violation by."""
        scaled = lambdas * self.settings.lambda_unit
        return np.minimum(np.maximum(scaled, SMALLEST_SCALE * self.largest_gradient), self.largest_gradient)

    def entry_lambda(self, thresholds: np.ndarray) -> float:
        """λ_max, at which the first block enters, for these thresholds per unit of λ; 0 if none ever does."""
        norms = self.penalty.gradient_norms(self.start.gradient, 0.0)[self.penalised]
        rounding_error = max(1e-12 * self.settings.gradient_unit, 1e-9 * self.largest_gradient)
        if norms.max(initial=0) <= rounding_error:
            return 0.0
        return self.penalty.entry_lambda(self.start.gradient, thresholds)

    def point_at(self, lam: float, theta: np.ndarray) -> Point:
        """θ as a warm start."""
        coordinates = theta.nonzero()[0]
        loss, gradient = self.problem.restrict(coordinates).evaluate(theta[None, coordinates], whole=True)
        return Point(lam, theta, gradient[0], float(loss[0]))

    def runaways(
        self,
        working: WorkingSet,
        found: Iterates,
        hessian: np.ndarray | None = None,
        among: np.ndarray | bool = True,
        name_all: bool = True,
    ) -> np.ndarray:
        """The coordinates that run away in an unpenalised fit of a working set; none if that fit is finite.

        `found` is the attempt at that fit, and `hessian` is at that point. Only coordinates in the mask `among` move.
        """
        if self.problem.quadratic:
            return np.empty(0, np.int64)
        assert found.gradient is not None
        intercepts = working.coordinates >= self.problem.size - len(self.settings.intercepts)
        can_rise = among & np.isinf(working.penalty.upper)
        can_fall = among & np.isinf(working.penalty.lower)
        test = Separation(working.view, can_rise, can_fall, intercepts, self.settings.gradient_unit)
        return working.coordinates[test.runaways(found.theta[0], found.gradient[0], hessian, name_all)]

    @lazy
    def _unpenalised_runaways(self) -> np.ndarray:
        """At a positive λ only unpenalised coordinates can run away, and they do so at every λ or at none."""
        if self.problem.quadratic or not self._has_unpenalised_columns:
            return np.empty(0, np.int64)
        blocks = self.penalty.unpenalised
        point = self.start if self.penalised.any() else self._fit_only(blocks, self.null)
        working = self._working_set(blocks)
        own = working.coordinates
        return self.runaways(working, Iterates(point.theta[None, own], gradient=point.gradient[None, own]))

    def _working_set(self, blocks: np.ndarray, rough: bool = False, held: np.ndarray | None = None) -> WorkingSet:
        """For a fit without a penalty, so also without a smooth term, which need not vanish with λ."""
        penalty = self.penalty.with_smooth(None)
        working = WorkingSet(self.problem, penalty if held is None else penalty.holding(held), self.intercept, rough)
        working.cover(blocks)
        return working

    def _largest(self, gradient: np.ndarray) -> float:
        """The certificate's g. Below this floor its tolerance would be smaller than rounding error."""
        return max(float(np.abs(gradient).max(initial=0)), 1e-5 * self.settings.gradient_unit, 1e-300)

    def _fit_only(self, blocks: np.ndarray, point: Point) -> Point:
        """The fit of the unpenalised blocks in a mask, nearly to rounding error, with every other block at zero."""
        if not np.isfinite(point.loss):
            raise Unsolved(np.inf, np.inf)
        coordinates = self.penalty.coordinates(blocks.nonzero()[0])
        for _ in range(3):  # the scale of the gradient is known only near the solution
            scale = self._largest(point.gradient)
            target = max(1e-11 * scale, 1e-15 * self.settings.gradient_unit)
            if np.abs(point.gradient[coordinates]).max(initial=0) <= 10 * target:
                break
            found = self._working_set(blocks).solve(np.zeros(1), np.array([target]), point, None, fresh_hessians=True)
            theta = np.zeros(self.problem.size)
            theta[coordinates] = found.theta[0]
            point = self.point_at(np.inf, theta)
            if self._largest(point.gradient) > scale / 100:
                break
        return point
