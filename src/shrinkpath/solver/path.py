"""The path driver: guess a working set, solve a batch of λ on it, and certify them against every column."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem, RowProblem
from shrinkpath.solver.track import leading
from shrinkpath.solver.working_set import GRAM_CHOICE, Attempt, Drafts, Point, WorkingSet

# The certificate divides by λ clipped to [SMALLEST_SCALE · g, g], where g is the null model's largest gradient.
SMALLEST_SCALE = 1e-5
# A block joins the working set when its gradient is expected to reach this share of its threshold.
_SCREEN = 0.9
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
        self.working = WorkingSet(problem, penalty, solver.intercept, settings.standardized, len(lambdas) > 8)
        tall = problem.size <= min(
            max(1.2 * problem.n, 150), 40 * len(lambdas) + 560, max(600, min(problem.n / 30, GRAM_CHOICE))
        )
        self.screens = isinstance(problem, RowProblem) and not tall and bool(penalty.blocks.l1.any())
        self.lambdas, self.wanted = lambdas, np.ones(len(lambdas), bool)
        if not penalty.is_ridge and ((problem.quadratic and not self.working.plain) or self.screens):
            self._add_stepping_stones()
        self.tol = settings.tol * settings.margin
        self.tols = np.where(self.wanted, self.tol, max(self.tol, _STONE_TOL))
        self.suspects, self.retrying = np.zeros(penalty.count, bool), False

    def _add_stepping_stones(self) -> None:
        """Bridge long jumps, which would admit far more columns than end up active."""
        bottom = self.anchor.lam * (1e-3 if self.problem.size < self.problem.n else 1e-5)
        edges = np.concatenate([[self.anchor.lam], self.lambdas]).clip(bottom, self.anchor.lam)
        for gap in (edges[1:] < 0.4 * edges[:-1]).nonzero()[0][::-1]:
            fall = edges[gap + 1] / edges[gap]
            count = int(math.log(fall) / math.log(0.5))
            stones = edges[gap] * fall ** (np.arange(1, count + 1) / (count + 1))
            self.lambdas = np.concatenate([self.lambdas[:gap], stones, self.lambdas[gap:]])
            self.wanted = np.concatenate([self.wanted[:gap], np.zeros(count, bool), self.wanted[gap:]])

    def _batch_size(self, lambdas: np.ndarray) -> int:
        """Enough λ to fill matrix products and hide Python's overhead, but few enough to guess for."""
        if self.drafts is not None:
            return len(self.drafts.theta)
        if self.problem.quadratic and not self.working.plain and not self.screens:
            most, span = 100 if self.penalty.is_ridge else max(8, 4_000_000 // (self.problem.size**2 + 1)), 0.0
        elif self.screens and self.problem.stored > 100_000 and not self.working.plain and not self._sweeping():
            most, span = 8, 0.45
        else:
            most, span = self.problem.batch, 0.2 * (not self.problem.quadratic or self.screens)
        return max(1, min(most, int(np.count_nonzero(lambdas > span * min(self.anchor.lam, lambdas[0])))))

    def run(self, keep: Callable[[Run], bool]) -> None:
        idle = self._before_first_entry()
        done, limit, careful = len(idle.lambdas), len(self.lambdas), False
        if (done and not keep(idle)) or done == len(self.lambdas):
            return
        if not self.screens:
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
                self.suspects[:] = False
            elif escapes[count] and (self.suspects > self.working.member).any():
                if not careful and (self._sweeping() or not self.problem.quadratic):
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
        if self.screens:
            self.working.cover(self._candidates(lambdas[-1]) | (self.drafts is not None and self.working.member))
        if self.screens and self.drafts is None and not careful and self._sweeping() and tols.min() < _SCOUTING_TOL:
            # Sweeps converge slowly, so a rough solution first shows which blocks are worth the effort.
            run, gradient, _ = self._solve(lambdas, np.maximum(tols, _SCOUTING_TOL), careful)
            self.drafts = Drafts(run.coordinates, run.theta, gradient)
            wanted = self.penalty.unpenalised | (self.penalty.norms(self.anchor.theta) > 0)
            wanted[self.working.blocks] |= self.working.penalty.norms(run.theta).any(axis=0)
            _, pressure = self.penalty.outside(lambdas, gradient, wanted)
            self.working.cover(wanted | _strongest(pressure, self._room()), tight=True)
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
                self.suspects |= _strongest(pressure, self._room())
        return _Checked(Run(lambdas, working.coordinates, theta, loss, worst / scales), gradient, escapes)

    def _move_anchor(self, run: Run, gradient: np.ndarray, count: int) -> None:
        def point(lane: int) -> Point:
            theta = np.zeros(self.problem.size)
            theta[run.coordinates] = run.theta[lane]
            return Point(float(run.lambdas[lane]), theta, gradient[lane], float(run.loss[lane]))

        earlier, self.anchor = point(max(count - 3, 0)) if count > 1 else self.anchor, point(count - 1)
        self.earlier = earlier if earlier.lam > self.anchor.lam else None

    def _sweeping(self) -> bool:
        return self.working.suits_sweeps(np.count_nonzero(self.anchor.theta), 0)

    def _room(self) -> int:
        """How many new blocks one batch may bring in. A spare column costs little in a sweep, less if sparse."""
        room = 100 + max(int(np.count_nonzero(self.anchor.theta)), len(self.working.coordinates) * self.retrying)
        if self.working.suits_sweeps(room * 4, 0):
            room = max(room, 300_000 * self.problem.size // (self.problem.stored * self.problem.outputs))
        return room * self.penalty.count // self.penalty.size + 10

    def _candidates(self, lam: float) -> np.ndarray:
        """The blocks that are active, or whose gradient is heading for its threshold by this λ."""
        anchor, earlier, penalty = self.anchor, self.earlier, self.penalty
        certain = penalty.unpenalised | (penalty.norms(anchor.theta) > 0)
        gradient = anchor.gradient
        if earlier is not None:
            gradient = gradient + (anchor.lam - lam) / (earlier.lam - anchor.lam) * (gradient - earlier.gradient)
        pressure = penalty.pulls(gradient) / (max(lam, 1e-6 * anchor.lam) * penalty.blocks.l1)
        pressure[certain] = 0
        return certain | self.suspects | _strongest(pressure, self._room())


def _strongest(pressure: np.ndarray, most: int) -> np.ndarray:
    """A mask of up to `most` blocks whose gradient is near or past its threshold."""
    mask = pressure > _SCREEN
    near = mask.nonzero()[0]
    if len(near) > most:
        mask[near[np.argpartition(pressure[near], -most)[:-most]]] = False
    return mask
