"""The path driver: guess a working set, solve a batch of λ on it, and certify them against every column."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem, RowProblem
from shrinkpath.solver.working_set import Attempt, Point, WorkingSet

# The certificate divides by λ clipped to [SMALLEST_SCALE · g, g], where g is the null model's largest gradient.
SMALLEST_SCALE = 1e-5
# A block joins the working set when its gradient is expected to reach this share of its threshold.
_SCREEN = 0.9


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
        self.start = (
            self._fit_only(penalty.unpenalised, self.null) if others and self.penalised.any() else self.null
        )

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
            theta[coordinates] = working.solve(
                np.zeros(1), np.array([target]), point, None, careful=True
            ).theta[0]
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


class _Descent:
    """One walk down the path."""

    def __init__(self, solver: PathSolver, lambdas: np.ndarray, start: Point | None) -> None:
        self.solver, self.problem, self.penalty = solver, solver.problem, solver.penalty
        problem, penalty, settings = self.problem, self.penalty, solver.settings
        if start is None:
            entry = lambdas[0] if penalty.is_ridge else solver.entry_lambda(penalty.blocks.l1)
            start = solver.start._replace(lam=entry)
        self.anchor, self.earlier = start, None  # type: Point, Point | None
        self.working = WorkingSet(
            problem, penalty, solver.intercept, settings.standardized, many=len(lambdas) > 8
        )
        tall = problem.size <= min(max(problem.n / 2, 60), 40 * len(lambdas) + 120, 600)
        self.screens = isinstance(problem, RowProblem) and not tall and not penalty.is_ridge
        self.lambdas, self.wanted = lambdas, np.ones(len(lambdas), bool)
        if not penalty.is_ridge and (problem.quadratic or self.screens):
            self._add_stepping_stones()
        self.targets = settings.tol * settings.margin * solver.scales(self.lambdas)
        self.suspects = np.zeros(penalty.count, bool)

    def _add_stepping_stones(self) -> None:
        """Bridge long jumps, which would admit far more columns than end up active."""
        bottom = self.anchor.lam * (1e-3 if self.problem.size < self.problem.n else 1e-5)
        edges = np.maximum(np.concatenate([[self.anchor.lam], self.lambdas]), bottom)
        gaps = (edges[1:] < 0.6 * edges[:-1]).nonzero()[0]
        for gap in gaps[::-1]:
            count = int(np.log(edges[gap + 1] / edges[gap]) / np.log(0.7))
            stones = np.geomspace(edges[gap], edges[gap + 1], count + 2)[1:-1]
            self.lambdas, self.wanted = (
                np.insert(self.lambdas, gap, stones),
                np.insert(self.wanted, gap, stones < 0),
            )

    def _batch_size(self, lambdas: np.ndarray) -> int:
        """Enough λ to fill matrix products and hide Python's overhead, but few enough to guess for."""
        problem, span = self.problem, 0.2
        if problem.quadratic and not self.screens:
            most, span = max(8, 4_000_000 // (problem.size**2 + 1)) if not self.penalty.is_ridge else 100, 0
        elif (
            self.working.suits_sweeps(np.count_nonzero(self.anchor.theta))
            if len(self.working.blocks)
            else False
        ):
            most = 16
        elif self.screens:
            most, span = 8, 0.45
        else:
            most = problem.batch
        return max(1, min(most, np.count_nonzero(lambdas > span * min(self.anchor.lam, lambdas[0]))))

    def run(self, keep: Callable[[Run], bool]) -> None:
        done, limit, careful, tol = 0, len(self.lambdas), False, self.solver.settings.tol
        if not self.screens:
            self.working.cover(np.ones(self.penalty.count, bool))
        while done < len(self.lambdas):
            parallel.checkpoint()
            careful |= self.lambdas[done] == 0
            batch = slice(done, done + (1 if careful else min(limit, self._batch_size(self.lambdas[done:]))))
            lambdas, targets = self.lambdas[batch], self.targets[batch]
            if self.screens:
                self.working.cover(self._candidates(lambdas[-1]))
            attempt = self._attempt(lambdas, targets, careful)
            loss, gradient, inside, outside = self._check(lambdas, targets, attempt)
            kkt = np.maximum(inside, outside) / self.solver.scales(lambdas)
            failed = (~(kkt <= tol * self.solver.settings.margin)).nonzero()[0]
            count = failed[0] if len(failed) else len(lambdas)
            if count:
                run = Run(lambdas, self.working.coordinates, attempt.theta, loss, kkt)
                chosen = self.wanted[batch][:count].nonzero()[0]
                if len(chosen) and not keep(run.take(chosen)):
                    return
                if done + count < len(self.lambdas):
                    self._move_anchor(run, gradient, count)
                done += count
            if not len(failed):
                careful, limit = False, 2 * min(limit, len(self.lambdas))
                self.suspects[:] = False
            elif not (outside[count] > targets[count] and (self.suspects > self.working.member).any()):
                if careful:
                    raise Unsolved(float(self.lambdas[done:][self.wanted[done:]][0]), float(kkt[0]))
                careful, limit = count == 0, max(1, len(lambdas) // 2)

    def _attempt(self, lambdas: np.ndarray, targets: np.ndarray, careful: bool) -> Attempt:
        if not self.working.penalty.size:
            return Attempt(np.empty((len(lambdas), 0)))
        attempt = self.working.solve(lambdas, targets, self.anchor, self.earlier, careful)
        if lambdas[0] > 0:
            return attempt
        settled = self.working.settle(attempt, targets[0])
        if settled is None:
            raise Unsolved(0.0, np.inf, unbounded=True)
        return settled

    def _check(
        self, lambdas: np.ndarray, targets: np.ndarray, attempt: Attempt
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The loss, the whole gradient, and the worst violations inside and outside the working set."""
        working, (theta, loss, gradient) = self.working, attempt
        if loss is None or gradient is None or not working.whole:
            loss, gradient = working.view.evaluate(theta, whole=not working.whole)
        if working.whole:
            return loss, gradient, working.penalty.judge(lambdas, theta, gradient)[0], np.zeros(len(lambdas))
        inside = working.penalty.judge(lambdas, theta, gradient.take(working.coordinates, axis=1))[0]
        outside, pressure = self.penalty.outside(lambdas, gradient, working.member)
        if (outside > targets).any():
            self.suspects |= _strongest(pressure, self._room())
        return loss, gradient, inside, outside

    def _move_anchor(self, run: Run, gradient: np.ndarray, count: int) -> None:
        def point(lane: int) -> Point:
            theta = np.zeros(self.problem.size)
            theta[run.coordinates] = run.theta[lane]
            return Point(float(run.lambdas[lane]), theta, gradient[lane], float(run.loss[lane]))

        earlier, self.anchor = point(max(count - 3, 0)) if count > 1 else self.anchor, point(count - 1)
        self.earlier = earlier if earlier.lam > self.anchor.lam else None

    def _room(self) -> int:
        """How many new blocks one batch may bring in."""
        return (100 + np.count_nonzero(self.anchor.theta)) * self.penalty.count // self.penalty.size + 10

    def _candidates(self, lam: float) -> np.ndarray:
        """The blocks that are active, or whose gradient is heading for its threshold by this λ."""
        anchor, earlier, penalty = self.anchor, self.earlier, self.penalty
        certain = penalty.unpenalised | (penalty.norms(anchor.theta) > 0)
        gradient = anchor.gradient
        if earlier is not None:
            gradient = gradient + (anchor.lam - lam) / (earlier.lam - anchor.lam) * (
                gradient - earlier.gradient
            )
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
