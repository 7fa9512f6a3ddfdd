"""The path driver: guess a working set, solve a batch of λ on it, and certify them against every column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem
from shrinkpath.solver.routes import Routes
from shrinkpath.solver.screening import Screen, with_stepping_stones
from shrinkpath.solver.track import leading
from shrinkpath.solver.working_set import Attempt, Drafts, Point, WorkingSet

# The certificate divides by λ clipped to [SMALLEST_SCALE · g, g], where g is the null model's largest gradient.
SMALLEST_SCALE = 1e-5
# Points that only prepare for others are solved roughly.
_SCOUTING_TOL, _STONE_TOL = 0.05, 0.2


class Run(NamedTuple):
    """Certified points that share a working set."""

    lambdas: np.ndarray
    coordinates: np.ndarray
    theta: np.ndarray
    loss: np.ndarray
    kkt: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Run":
        return Run(self.lambdas[rows], self.coordinates, self.theta[rows], self.loss[rows], self.kkt[rows])


class Settings(NamedTuple):
    tol: float
    intercepts: np.ndarray  # a guess at the null model, one value for each output; empty without an intercept
    gradient_unit: float  # the size of one row's gradient
    lambda_unit: float  # the gradient that λ = 1 balances
    standardized: bool
    margin: float = 1.0  # aim this far inside the tolerance


class Unsolved(ConvergenceError):
    """The point at `lam` could not be certified. `unbounded` says that its coefficients run away."""

    def __init__(self, lam: float, kkt: float, unbounded: bool = False) -> None:
        super().__init__(lam, kkt, unbounded)
        self.lam, self.kkt, self.unbounded = lam, kkt, unbounded


class PathSolver:
    def __init__(self, problem: Problem, penalty: Penalty, settings: Settings) -> None:
        self.problem, self.penalty, self.settings = problem, penalty, settings
        self.intercept = len(settings.intercepts) > 0
        theta, intercepts = np.zeros(problem.size), np.zeros(penalty.count, bool)
        if self.intercept:
            theta[-problem.outputs :] = settings.intercepts
            intercepts[penalty.blocks.starts[:-1] >= problem.size - problem.outputs] = True
        self.null = self._fit_only(intercepts, self.point_at(np.inf, theta))
        self.largest_gradient = self._largest(self.null.gradient)
        others = np.count_nonzero(penalty.unpenalised) > np.count_nonzero(intercepts)
        self.penalised = ~penalty.unpenalised
        self.start = self._fit_only(penalty.unpenalised, self.null) if others and self.penalised.any() else self.null

    def _largest(self, gradient: np.ndarray) -> float:
        """The certificate's g. Below this floor its tolerance would be smaller than rounding error."""
        return max(float(np.abs(gradient).max(initial=0)), 1e-5 * self.settings.gradient_unit, 1e-300)

    def scales(self, lambdas: np.ndarray) -> np.ndarray:
        scaled = lambdas * self.settings.lambda_unit
        return np.minimum(np.maximum(scaled, SMALLEST_SCALE * self.largest_gradient), self.largest_gradient)

    def point_at(self, lam: float, theta: np.ndarray) -> Point:
        coordinates = theta.nonzero()[0]
        loss, gradient = self.problem.restrict(coordinates).evaluate(theta[None, coordinates], whole=True)
        return Point(lam, theta, gradient[0], float(loss[0]))

    def _fit_only(self, blocks: np.ndarray, point: Point) -> Point:
        """The fit with every other block at zero."""
        if not np.isfinite(point.loss):
            raise Unsolved(np.inf, np.inf)
        coordinates = self.penalty.coordinates(blocks.nonzero()[0])
        for _ in range(3):  # the scale of the gradient is known only near the solution
            scale = self._largest(point.gradient)
            target = max(1e-11 * scale, 1e-15 * self.settings.gradient_unit)
            if np.abs(point.gradient[coordinates]).max(initial=0) <= 10 * target:
                break
            working = WorkingSet(self.problem, self.penalty, self.intercept, rough=False)
            working.cover(blocks)
            theta = np.zeros(self.problem.size)
            theta[coordinates] = working.solve(np.zeros(1), np.array([target]), point, None, careful=True).theta[0]
            point = self.point_at(np.inf, theta)
            if self._largest(point.gradient) > scale / 100:
                break
        return point

    def entry_lambda(self, thresholds: np.ndarray) -> float:
        """The λ at which the first block enters, for these thresholds per unit of λ; 0 if none ever does."""
        pulls = self.penalty.pulls(self.start.gradient)[self.penalised]
        if pulls.max(initial=0) <= max(1e-12 * self.settings.gradient_unit, 1e-9 * self.largest_gradient):
            return 0.0
        return float((pulls / thresholds[self.penalised]).max())

    def certify(self, lambdas: np.ndarray, coordinates: np.ndarray, theta: np.ndarray) -> Run:
        """Measure points that were found some other way."""
        loss, gradient = self.problem.restrict(coordinates).evaluate(theta, whole=True)
        worst = self.penalty.judge_among(lambdas, coordinates, theta, gradient)
        return Run(lambdas, coordinates, theta, loss, worst / self.scales(lambdas))

    def solve(self, lambdas: np.ndarray, keep: Callable[[Run], bool], start: Point | None = None) -> None:
        """Pass certified points to `keep`, in the order of the decreasing `lambdas`, until it returns False."""
        _Descent(self, lambdas, start).run(keep)


class _Checked(NamedTuple):
    """A batch measured against every column."""

    run: Run
    gradient: np.ndarray
    escapes: np.ndarray  # by λ: a block outside the working set violates the conditions


class _Descent:
    """One walk down the path."""

    def __init__(self, solver: PathSolver, lambdas: np.ndarray, start: Point | None) -> None:
        self.solver, self.problem, self.penalty = solver, solver.problem, solver.penalty
        problem, penalty, settings = self.problem, self.penalty, solver.settings
        self.from_start = start is None and not penalty.is_ridge
        if start is None:
            entry = lambdas[0] if penalty.is_ridge else solver.entry_lambda(penalty.blocks.l1)
            start = solver.start._replace(lam=entry)
        self.anchor = start
        self.earlier: Point | None = None
        self.drafts: Drafts | None = None  # uncertified points for the next few λ
        self.routes = Routes(problem, penalty, len(lambdas))
        self.working = WorkingSet(problem, penalty, solver.intercept, settings.standardized, self.routes)
        self.screen, self.retrying = Screen(penalty, self.routes), False
        self.lambdas, self.wanted = lambdas, np.ones(len(lambdas), bool)
        if self.routes.screens:
            lowest = start.lam * (1e-3 if problem.size < problem.n else 1e-5)
            self.lambdas, self.wanted = with_stepping_stones(lambdas, start.lam, lowest)
        self.tol = settings.tol * settings.margin
        self.tols = np.where(self.wanted, self.tol, max(self.tol, _STONE_TOL))

    @property
    def _active(self) -> int:
        return int(np.count_nonzero(self.anchor.theta))

    @property
    def _basis(self) -> int:
        """The number of coordinates that the next guess adds to."""
        return max(self._active, len(self.working.coordinates) * self.retrying)

    def _batch_size(self, lambdas: np.ndarray) -> int:
        if self.drafts is not None:
            return len(self.drafts.theta)
        most, span = self.routes.batch_limits(self._active)
        return max(1, min(most, int(np.count_nonzero(lambdas > span * min(self.anchor.lam, lambdas[0])))))

    def run(self, keep: Callable[[Run], bool]) -> None:
        idle = self._before_first_entry()
        done, limit, careful = len(idle.lambdas), len(self.lambdas), False
        if (done and not keep(idle)) or done == len(self.lambdas):
            return
        if not self.routes.screens:
            self.working.cover(np.ones(self.penalty.count, bool))
        while done < len(self.lambdas):
            parallel.checkpoint()
            careful |= self.lambdas[done] == 0
            size = 1 if careful else min(limit, self._batch_size(self.lambdas[done:]))
            tols = self.tols[done : done + size]
            run, gradient, escapes = self._batch(self.lambdas[done : done + size], tols, careful)
            count = leading(run.kkt <= tols)
            chosen = self.wanted[done : done + count].nonzero()[0]
            if len(chosen) and not keep(run.take(chosen)):
                return
            done, self.drafts, self.retrying = done + count, None, count < size
            if count and done < len(self.lambdas):
                self._move_anchor(run, gradient, count)
            if count == size:
                careful, limit = False, 2 * min(limit, len(self.lambdas))
                self.screen.suspects[:] = False
            elif escapes[count] and (self.screen.suspects > self.working.member).any():
                if not careful and (self.routes.by_rows(self._active) or not self.problem.quadratic):
                    self.drafts = Drafts(run.coordinates, run.theta[count:], gradient[count:])
            elif careful:
                raise Unsolved(float(self.lambdas[done:][self.wanted[done:]][0]), float(run.kkt[0]))
            else:
                careful, limit = count == 0, max(1, size // 2)

    def _before_first_entry(self) -> Run:
        """The λ values that the start already solves. A step there could only let rounding error in."""
        start, solver = self.anchor, self.solver
        lambdas = self.lambdas[: np.count_nonzero(self.lambdas > start.lam * (1 - 1e-9)) * self.from_start]
        coordinates = start.theta.nonzero()[0]
        theta, kkt = start.theta[None, coordinates], np.empty(0)
        if len(lambdas):
            worst, _ = self.penalty.judge(lambdas[-1:], start.theta[None], start.gradient[None])
            kkt = worst / solver.scales(lambdas)
        count = len(lambdas) * bool((kkt <= self.tol).all())
        return Run(lambdas[:count], coordinates, theta.repeat(count, axis=0), np.full(count, start.loss), kkt[:count])

    def _batch(self, lambdas: np.ndarray, tols: np.ndarray, careful: bool) -> _Checked:
        screen, working = self.screen, self.working
        if self.routes.screens and 3 * self._active > self.problem.size and self.routes.by_rows(self._active):
            self.routes.screens = False  # a wrong guess now costs more than the columns that it saves
            working.cover(np.ones(self.penalty.count, bool))
        if not self.routes.screens:
            return self._solve(lambdas, tols, careful)
        candidates = screen.candidates(lambdas[-1], self.anchor, self.earlier, self._basis)
        working.cover(candidates | (self.drafts is not None and working.member))
        if self.drafts is None and not careful and self.routes.by_rows(self._active) and tols.min() < _SCOUTING_TOL:
            # Sweeps over the rows are slow, so a rough solution first shows which blocks are worth the effort.
            run, gradient, _ = self._solve(lambdas, np.maximum(tols, _SCOUTING_TOL), careful)
            self.drafts, wanted = Drafts(run.coordinates, run.theta, gradient), screen.certain(self.anchor)
            wanted[working.blocks] |= working.penalty.norms(run.theta).any(axis=0)
            _, pressure = self.penalty.outside(lambdas, gradient, wanted)
            working.cover(wanted | screen.strongest(pressure, self._basis), tight=True)
        return self._solve(lambdas, tols, careful)

    def _solve(self, lambdas: np.ndarray, tols: np.ndarray, careful: bool) -> _Checked:
        working, scales = self.working, self.solver.scales(lambdas)
        attempt: Attempt | None = Attempt(np.empty((len(lambdas), 0)))
        if working.penalty.size:
            attempt = working.solve(lambdas, tols * scales, self.anchor, self.drafts or self.earlier, careful)
            if lambdas[0] == 0:
                attempt = working.settle(attempt, tols[0] * scales[0])
        if attempt is None:
            raise Unsolved(0.0, np.inf, unbounded=True)
        theta, loss, gradient = attempt
        if loss is None or gradient is None or not working.whole:
            loss, gradient = working.view.evaluate(theta, whole=not working.whole)
        if working.whole:
            worst, escapes = working.penalty.judge(lambdas, theta, gradient)[0], np.zeros(len(lambdas), bool)
        else:
            inside = working.penalty.judge(lambdas, theta, gradient.take(working.coordinates, axis=1))[0]
            outside, pressure = self.penalty.outside(lambdas, gradient, working.member)
            worst, escapes = np.maximum(inside, outside), outside > tols * scales
            if escapes.any():
                self.screen.suspects |= self.screen.strongest(pressure, self._basis)
        return _Checked(Run(lambdas, working.coordinates, theta, loss, worst / scales), gradient, escapes)

    def _move_anchor(self, run: Run, gradient: np.ndarray, count: int) -> None:
        def point(lane: int) -> Point:
            theta = np.zeros(self.problem.size)
            theta[run.coordinates] = run.theta[lane]
            return Point(float(run.lambdas[lane]), theta, gradient[lane], float(run.loss[lane]))

        earlier, self.anchor = point(max(count - 3, 0)) if count > 1 else self.anchor, point(count - 1)
        self.earlier = earlier if earlier.lam > self.anchor.lam else None
