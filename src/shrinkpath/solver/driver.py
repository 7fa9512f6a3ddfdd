"""The path driver: guess a working set, solve a batch of λ on it, certify it against every column, accept or retry."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.lazy import lazy
from shrinkpath.solver.points import NoFiniteFit, Point, Segment, Unsolved, leading
from shrinkpath.solver.problems import RowView
from shrinkpath.solver.routes import Routes
from shrinkpath.solver.screening import Screen, with_continuation
from shrinkpath.solver.tracing import Tracer
from shrinkpath.solver.working_set import Iterates, WorkingSet

if TYPE_CHECKING:
    from shrinkpath.solver.path import PathSolver

# It receives certified points in the order of their λ, and returns whether the path should go on.
Keep = Callable[[Segment], bool]


class Driver:
    """One walk down the path."""

    def __init__(self, solver: "PathSolver", lambdas: np.ndarray, start: Point | None) -> None:
        self.solver = solver
        self.problem = problem = solver.problem
        self.penalty = penalty = solver.penalty
        settings = solver.settings
        self.routes = Routes(problem, penalty, len(lambdas))
        self.screen = Screen(penalty, self.routes)
        self.working = WorkingSet(problem, penalty, solver.intercept, settings.standardized, self.routes)

        self.from_lambda_max = start is None and not penalty.is_ridge
        if start is None:
            first = lambdas[0] if penalty.is_ridge else solver.entry_lambda(penalty.thresholds)
            start = solver.start._replace(lam=first)
        self.warm = start  # the last certified point
        self.earlier: Point | None = None  # one before it, to extrapolate from
        self.drafts: Segment | None = None  # uncertified points for the next few λ

        self.lambdas = lambdas
        self.requested = np.ones(len(lambdas), bool)  # the others are only warm starts
        if self.routes.screens:
            lowest = start.lam * (costs.LOWEST_TALL if problem.size < problem.n else costs.LOWEST_WIDE)
            self.lambdas, self.requested = with_continuation(lambdas, start.lam, lowest)
        self.tol = settings.tol * settings.margin
        self.tols = np.where(self.requested, self.tol, max(self.tol, costs.CONTINUATION_TOL))

        self.surveys = self.routes.screens and problem.estimates_gradients
        self.done = 0  # the λ that are certified
        self.batch_limit = len(self.lambdas)
        self.retrying = False  # the last batch was not certified in full
        self.fresh_hessians = False  # the last resort, for one λ at a time
        self.missed = np.zeros(0, bool)  # by λ of the last batch: a KKT violator lay outside the working set

    def run(self, keep: Keep) -> None:
        if not self._skip_to_lambda_max(keep):
            return
        while self.done < len(self.lambdas):
            parallel.checkpoint()
            lambdas, tols = self._next_batch()
            self._guess_working_set(lambdas, tols)
            found = self._solve(lambdas, tols)
            batch = self._certify(lambdas, tols, found)
            passed = self._count_passed(batch, tols)
            if not self._accept(batch, passed, keep):
                return
            if self.retrying:
                self._prepare_retry(batch, passed)

    def _skip_to_lambda_max(self, keep: Keep) -> bool:
        """Accept the λ that the start already solves, where a step could only let rounding error in."""
        start = self.warm
        count = np.count_nonzero(self.lambdas > start.lam * (1 - 1e-9))
        if not self.from_lambda_max or count == 0:
            return True
        lambdas = self.lambdas[:count]
        kkt = self.penalty.violation(lambdas[-1:], start.theta[None], start.gradient[None])
        kkt = kkt / self.solver.scales(lambdas)
        if not (kkt <= self.tol).all():
            return True
        self.done = int(count)
        coordinates = start.theta.nonzero()[0]
        theta = start.theta[None, coordinates].repeat(count, axis=0)
        return keep(Segment(lambdas, coordinates, theta, np.full(count, start.loss), kkt))

    @property
    def _active_size(self) -> int:
        return int(np.count_nonzero(self.warm.theta))

    @property
    def _known_size(self) -> int:
        """The number of coordinates that the next guess adds to."""
        if self.retrying:
            return max(self._active_size, len(self.working.coordinates))
        return self._active_size

    def _next_batch(self) -> tuple[np.ndarray, np.ndarray]:
        """The next λ values, and their tolerances."""
        ahead = self.lambdas[self.done :]
        if ahead[0] == 0:
            self.fresh_hessians = True
        if self.fresh_hessians:
            size = 1
        elif self.drafts is not None:
            size = len(self.drafts.lambdas)
        else:
            size = self._batch_size(ahead)
        size = min(size, self.batch_limit)
        return ahead[:size], self.tols[self.done : self.done + size]

    def _batch_size(self, ahead: np.ndarray) -> int:
        most, span = self.routes.batch_limits(self._active_size)
        within_span = int(np.count_nonzero(ahead > span * min(self.warm.lam, ahead[0])))
        return max(1, min(most, within_span))

    def _guess_working_set(self, lambdas: np.ndarray, tols: np.ndarray) -> None:
        routes = self.routes
        active = self._active_size
        if routes.screens:
            routes.review_screening(active)
        if not routes.screens:
            if not self.working.whole:
                self.working.cover(np.ones(self.penalty.count, bool))
            return
        wanted = self.screen.candidates(lambdas[-1], self.warm, self.earlier, self._known_size)
        if self.drafts is not None:
            self.working.cover(wanted | self.working.member)
            return
        self.working.cover(wanted)
        if routes.by_rows(active) and not self.fresh_hessians and tols.min() < costs.SCOUTING_TOL:
            self._trim_working_set(lambdas, np.maximum(tols, costs.SCOUTING_TOL))

    def _trim_working_set(self, lambdas: np.ndarray, rough_tols: np.ndarray) -> None:
        """Sweeps over the rows are slow, so a rough solution first shows which blocks are worth the effort."""
        working = self.working
        self.drafts = drafts = self._certify(lambdas, rough_tols, self._solve(lambdas, rough_tols))
        assert drafts.gradient is not None
        wanted = self.screen.active(self.warm)
        wanted[working.blocks] |= working.penalty.norms(drafts.theta).any(axis=0)
        _, scores = self.penalty.violation_outside(lambdas, drafts.gradient, wanted)
        working.cover(wanted | self.screen.strongest(scores, self._known_size), tight=True)

    def _solve(self, lambdas: np.ndarray, tols: np.ndarray) -> Iterates:
        working = self.working
        if not working.penalty.size:
            return Iterates(np.empty((len(lambdas), 0)))
        targets = tols * self.solver.scales(lambdas)
        if self.routes.traces and not self.fresh_hessians:
            if traced := self._tracer.follow(lambdas, targets, self.warm):
                return Iterates(*traced)
            self.routes.traces = False
        if self.surveys:
            self._correct_warm_gradient()
        found = working.solve(lambdas, targets, self.warm, self.drafts or self.earlier, self.fresh_hessians)
        return found if lambdas[0] > 0 else working.polish(found, targets[0])

    @lazy
    def _tracer(self) -> Tracer:
        assert isinstance(self.working.view, RowView)
        return Tracer(self.working.view, self.penalty)

    def _correct_warm_gradient(self) -> None:
        """The last survey may have only estimated it, for blocks that have joined the working set since."""
        coordinates = self.working.coordinates
        gradient = self.warm.gradient.copy()
        gradient[coordinates] = self.working.view.evaluate(self.warm.theta[None, coordinates])[1]
        self.warm = self.warm._replace(gradient=gradient)

    def _certify(self, lambdas: np.ndarray, tols: np.ndarray, found: Iterates) -> Segment:
        """Measure the points against every column, and note the KKT violators outside the working set."""
        working = self.working
        scales = self.solver.scales(lambdas)
        theta, loss, gradient = found
        if working.whole:
            if loss is None or gradient is None:
                loss, gradient = working.view.evaluate(theta)
            violation = working.penalty.violation(lambdas, theta, gradient)
            self.missed = np.zeros(len(lambdas), bool)
        else:
            view = working.view
            loss, gradient = view.survey(theta, lambdas, self.penalty) if self.surveys else view.evaluate(theta, True)
            inside = working.penalty.violation(lambdas, theta, gradient.take(working.coordinates, axis=1))
            outside, scores = self.penalty.violation_outside(lambdas, gradient, working.member)
            violation = np.maximum(inside, outside)
            self.missed = outside > tols * scales
            if self.missed.any():
                self.screen.violators |= self.screen.strongest(scores, self._known_size)
        return Segment(lambdas, working.coordinates, theta, loss, violation / scales, gradient)

    def _count_passed(self, batch: Segment, tols: np.ndarray) -> int:
        """How many of the batch's first points are solutions."""
        if batch.lambdas[0] == 0 and self._must_be_finite:
            self._require_finite(batch)
        return leading(batch.kkt <= tols)

    @property
    def _must_be_finite(self) -> bool:
        return not (self.problem.quadratic or self.solver.settings.allow_separation)

    def _require_finite(self, batch: Segment) -> None:
        """For one point at λ = 0, where a small gradient may only mean that θ is running away."""
        assert batch.gradient is not None
        working = self.working
        found = Iterates(batch.theta, gradient=batch.gradient.take(working.coordinates, axis=1))
        runaways = self.solver.runaways(working, found, working.hessian, working.penalty.is_level(0.0, batch.theta[0]))
        if len(runaways):
            raise NoFiniteFit(self._next_requested, runaways)

    @property
    def _next_requested(self) -> float:
        return float(self.lambdas[self.done :][self.requested[self.done :]][0])

    def _accept(self, batch: Segment, passed: int, keep: Keep) -> bool:
        """Hand over the batch's first points, and make the last of them the warm start. False if the path ends."""
        requested = self.requested[self.done : self.done + passed].nonzero()[0]
        if len(requested) and not keep(batch.take(requested)):
            return False
        self.done += passed
        self.drafts = None
        if passed and self.done < len(self.lambdas):
            earlier = batch.point(max(passed - 3, 0)) if passed > 1 else self.warm
            self.warm = batch.point(passed - 1)
            self.earlier = earlier if earlier.lam > self.warm.lam else None
        self.retrying = passed < len(batch.lambdas)
        if not self.retrying:
            self.fresh_hessians = False
            self.batch_limit = 2 * min(self.batch_limit, len(self.lambdas))
            self.screen.violators[:] = False
        return True

    def _prepare_retry(self, batch: Segment, passed: int) -> None:
        """Answer the first failure with a larger working set, else a smaller batch, else fresh Hessians."""
        if self.missed[passed] and (self.screen.violators & ~self.working.member).any():
            solving_is_slow = self.routes.by_rows(self._active_size) or not self.problem.quadratic
            if solving_is_slow and not self.fresh_hessians:
                self.drafts = batch.after(passed)
        elif self.fresh_hessians:
            raise Unsolved(self._next_requested, float(batch.kkt[0]))
        else:
            self.fresh_hessians = passed == 0
            self.batch_limit = max(1, len(batch.lambdas) // 2)
