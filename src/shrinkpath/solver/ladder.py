"""The route to a stationary point of a concave penalty.

The objective may have many stationary points, so the answer is defined by the route to it. Continuation goes down a
ladder of λ from λ_max, a flight of rungs at a time. Any other λ branches off from the rung above it, and is a warm
start for nothing. The rungs, the flights and their working sets depend on the objective alone: not on the λ that are
asked for, the threads, or how the rows are stored. That is why the constants here are not in `costs`.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from shrinkpath.penalties.concave import Taper, is_convex
from shrinkpath.solver.driver import Driver, Keep
from shrinkpath.solver.points import NoFiniteFit, Point, Segment, Unsolved, leading
from shrinkpath.solver.quadratic import Batch
from shrinkpath.solver.working_set import Iterates, WorkingSet

if TYPE_CHECKING:
    from shrinkpath.solver.path import PathSolver

# The ladder ends at this share of λ_max, where the penalty has next to no effect.
_LOWEST_RUNG = 1e-6
# A λ this near a rung, in rungs, is that rung.
_SAME_RUNG = 1e-7
# The most rungs in a flight: where the model is exact, and where its working set or its Hessian is a guess.
_EXACT_FLIGHT, _GUESSED_FLIGHT = 16, 8
# A working set holds the active coordinates, as many again, and this many more.
_SPARE_COORDINATES = 150
# Two points are in the same valley if no coordinate's difference changes its gradient by this share of λ.
_SAME_VALLEY = 0.02
# Branches are solved this many at a time.
_BRANCHES = 32


def solve(solver: "PathSolver", lambdas: np.ndarray, keep: Keep) -> None:
    """As `PathSolver.solve`. The route always begins at λ_max."""
    lambda_max = solver.entry_lambda(solver.penalty.thresholds)
    concave = (lambdas > 0) & (lambda_max > 0)
    if concave.any():
        walk = _Ladder(solver, lambda_max, lambdas[concave], keep)
        try:
            walk.run(lambda _: True)
        except Unsolved as error:
            error.lam = float(walk.waiting[0])
            raise
        if walk.stopped:
            return
    if not concave.all():  # the term vanishes at λ = 0, and wherever no penalised coordinate leaves zero
        convex = solver.with_penalty(solver.penalty.with_smooth(None))
        Driver(convex, lambdas[~concave], None).run(keep)


def _rungs(lambda_max: float, ratio: float, lambdas: np.ndarray) -> np.ndarray:
    """λ_max × ratioᵏ for k = 1, 2, …, or the given λ where it differs only by rounding."""
    rungs = lambda_max * ratio ** np.arange(1, math.log(_LOWEST_RUNG, ratio))
    depths = np.log(lambdas / lambda_max) / math.log(ratio)
    nearest = depths.round()
    same = (np.abs(depths - nearest) < _SAME_RUNG) & (nearest >= 1) & (nearest <= len(rungs))
    rungs[nearest[same].astype(np.int64) - 1] = lambdas[same]
    return rungs


class _Flights(Driver):
    """Continuation down given λ, with batches and working sets that no cost decides."""

    def __init__(self, solver: "PathSolver", lambdas: np.ndarray, start: Point) -> None:
        super().__init__(solver, lambdas, start)
        self.working.rough = False
        self.guessed_at: Point | None = None  # the warm start of the last working set
        # Masks of coordinates whose unpenalised fit has been shown to be finite. So is that of any subset.
        self.known_finite = self.penalty.unpenalised[None]

    @property
    def _spare(self) -> int:
        return self._active_size + _SPARE_COORDINATES

    @property
    def _takes_all(self) -> bool:
        return self.problem.size <= 2 * self._spare

    def _batch_size(self, ahead: np.ndarray) -> int:
        return _EXACT_FLIGHT if self.problem.quadratic and self._takes_all else _GUESSED_FLIGHT

    def _guess_working_set(self, lambdas: np.ndarray, tols: np.ndarray) -> None:
        """The active coordinates, those nearest their thresholds, and those that the last flight missed."""
        if self.retrying and not self.problem.quadratic:
            self.working.model = None  # its Hessian may be that of a point that was not kept
        if self._takes_all:
            self.working.restart(np.ones(self.problem.size, bool))
            return
        wanted = self.screen.active(self.warm)
        norms = self.penalty.gradient_norms(self.warm.gradient, self.warm.lam)
        scores = np.where(wanted, 0, norms / self.penalty.thresholds)
        wanted[np.argpartition(scores, -self._spare)[-self._spare :]] = True
        wanted |= self.screen.violators
        if self.guessed_at is self.warm:  # until a rung is gained the set only grows, so retries end
            wanted |= self.working.member
        if self.drafts is not None:
            wanted[self.drafts.coordinates[self.drafts.theta.any(axis=0)]] = True
        self.guessed_at = self.warm
        self.screen.violators[:] = False
        self.working.restart(wanted)

    def _count_passed(self, batch: Segment, tols: np.ndarray) -> int:
        passed = leading(batch.kkt <= tols)
        if self.problem.quadratic:
            return passed
        if passed > 1:
            passed = 1 + leading(self._follows(batch, passed))
        if not self._must_be_finite:
            return passed
        if len(batch.lambdas) > 1:  # only a λ that is solved alone may end the path
            return leading(self._is_finite(batch, np.arange(passed)))
        is_last_attempt = self.fresh_hessians and not self.missed[0]
        if (passed or is_last_attempt) and not self._is_finite(batch, np.arange(1))[0]:
            raise NoFiniteFit(self._next_requested, self._runaways(batch.point(0), name_all=True))
        return passed

    def _follows(self, batch: Segment, count: int) -> np.ndarray:
        """For the first points but the very first: whether descent from the one before leads there.

        A flight's points are refined side by side, from trial points that a distant model gave. This tries each
        step again on the model about its own end, and reads no rows. Where that step is not convex, it has no one
        right end, and any point will do that is lower than its start.
        """
        working = self.working
        assert batch.gradient is not None and working.model is not None and working.hessian is not None
        lambdas, theta = batch.lambdas[1:count], batch.theta[1:count]
        gradient = working.penalty.plus_smooth(
            lambdas, theta, batch.gradient[1:count].take(working.coordinates, axis=1)
        )
        scales = self.solver.scales(lambdas)
        reached = working.model.solve(Batch(lambdas, self.tol * scales, theta, gradient, batch.theta[: count - 1]))
        follows = (np.abs(reached - theta) * working.hessian.diagonal()).max(axis=1) <= _SAME_VALLEY * scales
        for k in (~follows).nonzero()[0]:
            step = np.array([batch.theta[k], reached[k]])
            before, after = batch.loss[k : k + 2] + working.penalty.value(lambdas[[k, k]], batch.theta[k : k + 2])
            if after > before or is_convex(working.hessian, working.penalty, lambdas[k], step):
                break
            follows[k] = True
        return follows

    def _is_finite(self, batch: Segment, rows: np.ndarray) -> np.ndarray:
        """For these points: whether the coordinates on the penalty's flat part have a finite fit."""
        working = self.working
        finite = np.ones(len(rows), bool)
        for place in reversed(range(len(rows))):  # the last point's proof mostly covers the others
            row = rows[place]
            level = working.coordinates[working.penalty.is_level(batch.lambdas[row], batch.theta[row])]
            if self.known_finite[:, level].all(axis=1).any():
                continue
            finite[place] = not len(self._runaways(batch.point(row), name_all=False))
            if finite[place]:
                proved = np.zeros(self.problem.size, bool)
                proved[level] = True
                self.known_finite = np.vstack([self.known_finite, proved])
        return finite

    def _runaways(self, point: Point, name_all: bool) -> np.ndarray:
        """The coordinates on the flat part that run away. Only the active ones enter the test's Hessian."""
        active = WorkingSet(self.problem, self.penalty, self.solver.intercept, rough=False, routes=self.routes)
        active.restart(self.penalty.active(point.theta))
        found = Iterates(point.theta[None, active.coordinates], gradient=point.gradient[None, active.coordinates])
        return self.solver.runaways(active, found, None, active.penalty.is_level(point.lam, found.theta[0]), name_all)

    def _prepare_retry(self, batch: Segment, passed: int) -> None:
        if passed and not self.missed[passed]:  # the next flight begins with the rung that failed
            self.batch_limit = 2 * passed
        else:
            super()._prepare_retry(batch, passed)


class _Ladder(_Flights):
    """Walks down the rungs for as long as any of the λ that were asked for are `waiting`, and hands those over."""

    def __init__(self, solver: "PathSolver", lambda_max: float, lambdas: np.ndarray, keep: Keep) -> None:
        assert isinstance(solver.penalty.smooth, Taper)
        rungs = _rungs(lambda_max, solver.penalty.smooth.rung_ratio, lambdas)
        super().__init__(solver, rungs, solver.start._replace(lam=lambda_max))
        self.waiting = lambdas
        self.keep = keep
        self.stopped = False  # by `keep`

    def run(self, keep: Keep) -> None:
        top = self.warm
        count = np.count_nonzero(self.waiting > top.lam * (1 - 1e-9))
        if count:
            convex = self.solver.with_penalty(self.penalty.with_smooth(None))
            Driver(convex, self.waiting[:count], None).run(self._hand_over)
        while self._goes_on and self.waiting[0] > self.lambdas[0]:
            self._solve_alone(top)
        if self._goes_on:
            super().run(keep)

    @property
    def _goes_on(self) -> bool:
        return len(self.waiting) > 0 and not self.stopped

    def _hand_over(self, segment: Segment) -> bool:
        self.stopped = not self.keep(segment)
        self.waiting = self.waiting[len(segment.lambdas) :]
        return not self.stopped

    def _solve_alone(self, rung: Point) -> None:
        """The first waiting λ, from the rung above it."""
        _Flights(self.solver, self.waiting[:1], rung).run(self._hand_over)

    def _accept(self, batch: Segment, passed: int, keep: Keep) -> bool:
        end = self.done + passed
        next_rung = self.lambdas[end] if end < len(self.lambdas) else 0.0
        missed = self.missed
        violators = self.screen.violators.copy()
        while self._goes_on and self.waiting[0] > next_rung:
            lambdas = self.waiting[self.waiting > next_rung][:_BRANCHES]
            above = np.searchsorted(-batch.lambdas[:passed], -lambdas, side="right") - 1
            if (batch.lambdas[above] == lambdas).all():
                self._hand_over(batch.take(above))
            else:
                self._branch(batch, above, lambdas)
        self.missed = missed  # the branches leave no trace
        self.screen.violators = violators
        return self._goes_on and super()._accept(batch, passed, keep)

    def _branch(self, batch: Segment, above: np.ndarray, lambdas: np.ndarray) -> None:
        """Solve and hand over these λ, each from a row of the batch. Any that fail together are solved alone."""
        assert batch.gradient is not None
        gradient = batch.gradient[above].take(batch.coordinates, axis=1)
        starts = Iterates(batch.theta[above], batch.loss[above], gradient)
        tols = np.full(len(lambdas), self.tol)
        found = self.working.branch(lambdas, tols * self.solver.scales(lambdas), starts)
        branches = self._certify(lambdas, tols, found)
        solved = branches.kkt <= tols
        if self._must_be_finite:
            solved[solved] = self._is_finite(branches, solved.nonzero()[0])
        first = 0
        while first < len(lambdas) and not self.stopped:
            count = leading(solved[first:])
            if count:
                self._hand_over(branches.take(slice(first, first + count)))
            else:
                self._solve_alone(batch.point(above[first]))
            first += max(count, 1)
