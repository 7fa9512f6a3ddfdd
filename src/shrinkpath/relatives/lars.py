"""The exact lasso path, and Zou and Hastie's rescaled elastic net.

The objective is half the mean squared error + ridge ‖θ‖²/2 + λ ‖θ‖₁, and the coefficients reported
are (1 + ridge) times its minimiser.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.kernels import homotopy
from shrinkpath.lazy import lazy
from shrinkpath.solver.engine import Engine, Progress, Solution, Specification
from shrinkpath.solver.points import Segment, Unsolved, leading
from shrinkpath.solver.problems import MomentProblem, View
from shrinkpath.solver.samples import Sample
from shrinkpath.solver.track import Track

# The path has about a knot for each active column, so its size is the square of their number.
MOST_ACTIVE = 5000
_KNOTS_AT_ONCE = 128


class Knots(NamedTuple):
    """Every event in order. Ties give several events at one λ."""

    lambdas: np.ndarray
    coordinates: np.ndarray
    theta: np.ndarray
    events: np.ndarray  # a position in `coordinates`, or NO_COLUMN at the end of the path


class LarsEngine(Engine):
    relaxable = False

    def __init__(self, sample: Sample, spec: Specification, ridge: float) -> None:
        super().__init__(sample, spec)
        self.ridge, self.size = ridge, len(self.scaling.columns)
        self.fixed_ridge, self.inflation = ridge * self.lambda_unit**2, 1 + ridge
        self.most_active = self.size if ridge else min(self.size, sample.statistics.n)
        if self.most_active > MOST_ACTIVE:
            raise DataError(
                f"Lars would follow {self.most_active:,} active columns; the limit is {MOST_ACTIVE:,}. "
                "Use Lasso or ElasticNet, which solve a grid of lambda."
            )

    @property
    def title(self) -> str:
        return "Rescaled elastic net (LARS)" if self.ridge else "Lasso (LARS)"

    def on(self, sample: Sample) -> "LarsEngine":
        return LarsEngine(sample, self.spec, self.ridge)

    @lazy
    def knots(self) -> Knots:
        """The path on a working set, which grows until every knot holds against all columns."""
        problem, member = self.solver.problem, np.ones(self.size, bool)
        entry = self.solver.entry_lambda(self.penalty.blocks.l1)
        if entry == 0:
            return Knots(np.zeros(1), np.arange(0), np.zeros((1, 0)), np.array([homotopy.NO_COLUMN]))
        if not self.ridge and self.size > 3 * self.most_active and not isinstance(problem, MomentProblem):
            member = self._ever_near_active(entry)
        while True:
            coordinates = member.nonzero()[0]
            view = problem.restrict(coordinates)
            knots = self._follow(view, entry)
            if member.all():
                return knots
            # The gradient is linear between knots, so they are the only places to check.
            held, pressure = np.append(member, [True] * self.scaling.intercept), np.zeros(self.penalty.count)
            for part in parallel.runs(len(knots.lambdas), len(knots.lambdas) // 32):
                lambdas = np.maximum(knots.lambdas[part], 1e-9 * entry)
                _, gradient = view.evaluate(knots.theta[part], whole=True)
                pressure = np.maximum(pressure, self.penalty.violation_outside(lambdas, gradient, held)[1])
            if pressure.max() <= 1 + 1e-9:
                return knots
            member[np.argsort(-pressure[: self.size])[: self.most_active]] = True

    def _ever_near_active(self, entry: float) -> np.ndarray:
        """The columns whose gradient comes near its threshold on a grid path."""
        member = np.zeros(self.penalty.size, bool)

        def keep(run: Segment) -> bool:
            some = run.take(np.arange(len(run.lambdas))[::-3])
            _, gradient = self.solver.problem.restrict(run.coordinates).evaluate(some.theta, whole=True)
            member[(np.abs(gradient) > 0.9 * np.outer(some.lambdas, self.penalty.blocks.l1)).any(axis=0)] = True
            member[run.coordinates[run.theta.any(axis=0)]] = True
            return True

        try:
            self.solver.solve(entry * np.geomspace(1, 1e-3, 60), keep)
        except Unsolved:
            member[0] = True  # only a guess is lost
        return member[: self.size]

    def _follow(self, view: View, entry: float) -> Knots:
        coordinates, size = view.coordinates, len(view.coordinates)
        gram, capacity = view.hessian(np.zeros(size)), min(size, self.most_active)
        pull, l1 = -self.solver.null.gradient[coordinates], self.penalty.blocks.l1[coordinates]
        upper = np.empty((capacity, capacity | 8))
        state = homotopy.State(np.zeros(size), pull, np.zeros(size), upper, np.empty(capacity, np.int64))
        lam, parts = 2 * entry, []
        for _ in range(1 + 30 * capacity // _KNOTS_AT_ONCE):
            parallel.checkpoint()
            part = (
                np.empty(_KNOTS_AT_ONCE),
                np.empty(_KNOTS_AT_ONCE, np.int64),
                np.empty((_KNOTS_AT_ONCE, size)),
            )
            count = homotopy.follow(gram, self.fixed_ridge, l1, lam, state, *part)
            parts.append([values[:count] for values in part])
            if (lam := part[0][count - 1]) == 0:
                lambdas, events, theta = map(np.concatenate, zip(*parts, strict=True))
                return Knots(lambdas, coordinates, theta, events)
        raise ConvergenceError("The LARS path keeps changing among tied columns. Use Lasso, or a small ridge.")

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        lambdas = np.unique(self.knots.lambdas)[::-1].copy()
        return lambdas if min_ratio is None else lambdas[lambdas >= min_ratio * lambdas[0]]

    def lambdas_at(self, fractions: np.ndarray) -> np.ndarray:
        """Where the L1 norm is these fractions of its final value."""
        knots = self.knots
        norms = np.abs(knots.theta) @ self.penalty.blocks.l1[knots.coordinates]
        return np.interp(fractions * norms[-1], np.maximum.accumulate(norms), knots.lambdas)

    def solve(
        self,
        lambdas: np.ndarray,
        *,
        near: Track | None = None,
        stops_early: bool = False,
        max_nonzero: int | None = None,
        progress: Progress | None = None,
    ) -> Solution:
        """Points between knots, where the path is exactly linear."""
        knots = self.knots
        position = np.interp(-lambdas, -knots.lambdas, np.arange(len(knots.lambdas)))
        before, used = position.astype(np.int64), np.flatnonzero(knots.theta.any(axis=0))
        known = knots.theta.take(used, axis=1)
        theta, share = known[before], position - before
        between = share.nonzero()[0]
        theta[between] += share[between, None] * (known[before[between] + 1] - theta[between])
        if max_nonzero is not None:
            count = leading(np.count_nonzero(theta, axis=1) <= max_nonzero)
            lambdas, theta = lambdas[:count], theta[:count]
        view = self.solver.problem.restrict(knots.coordinates[used])
        runs = [
            self._certified(view, lambdas[part], theta[part])
            for part in parallel.runs(len(lambdas), len(lambdas) * self.size // 1_000_000)
            if len(lambdas)
        ]
        track = self.track(runs)
        solved = leading(track.kkt <= self.spec.tol)
        if solved == len(track):
            return Solution(track)
        return Solution(
            track.take(slice(solved)),
            ConvergenceError(self._diagnosis(Unsolved(lambdas[solved], track.kkt[solved]))),
        )

    def _certified(self, view: View, lambdas: np.ndarray, theta: np.ndarray) -> Segment:
        loss, gradient = view.evaluate(theta, whole=True)
        gradient[:, view.coordinates] += self.fixed_ridge * theta
        worst = self.penalty.violation_of_sparse(lambdas, view.coordinates, theta, gradient)
        if self.ridge:
            theta = theta * self.inflation
            loss, _ = view.evaluate(theta)
        return Segment(lambdas, view.coordinates, theta, loss, worst / self.solver.scales(lambdas))
