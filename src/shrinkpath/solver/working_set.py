"""Proximal Newton steps on a working set, for a batch of λ: exact gradients, and a Hessian that may be stale."""

from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import DataError
from shrinkpath.kernels import search
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem, RowView, View
from shrinkpath.solver.quadratic import (
    Batch,
    GramSweepModel,
    Model,
    NewtonModel,
    SpectralModel,
)
from shrinkpath.solver.routes import GRAM_CHOICE, GRAM_LIMIT, Routes
from shrinkpath.solver.row_sweeps import RowSweepModel

_BATCH_ITERATIONS, _CAREFUL_ITERATIONS = 30, 100


class Point(NamedTuple):
    lam: float
    theta: np.ndarray
    gradient: np.ndarray
    loss: float


class Drafts(NamedTuple):
    """Nearly solved points, with their gradients on all coordinates."""

    coordinates: np.ndarray
    theta: np.ndarray
    gradient: np.ndarray


class Attempt(NamedTuple):
    """A batch's points on the working set. A model that was exact leaves them unevaluated."""

    theta: np.ndarray
    loss: np.ndarray | None = None
    gradient: np.ndarray | None = None


class WorkingSet:
    """Some blocks of a problem, and a quadratic model of the loss on them."""

    view: View

    def __init__(
        self, problem: Problem, penalty: Penalty, intercept: bool, rough: bool, routes: Routes | None = None
    ) -> None:
        """`rough` allows float32 Hessians."""
        self.problem, self.whole_penalty, self.intercept, self.rough = problem, penalty, intercept, rough
        self.routes = routes or Routes(problem, penalty)
        self.blocks = self.coordinates = np.empty(0, np.int64)
        self.member, self.whole = np.zeros(penalty.count, bool), False
        self.model: Model | None = None
        self.excess = 0.0  # evaluations spent on the present Hessian beyond what a fresh one would need

    def cover(self, wanted: np.ndarray, tight: bool = False) -> None:
        """Hold at least the blocks in this mask. Unless `tight`, others stay until they outnumber them."""
        count, fresh = np.count_nonzero(wanted), (wanted > self.member).nonzero()[0]
        if not len(fresh) and len(self.blocks) and not tight and (self.whole or len(self.blocks) <= 2 * count + 100):
            return
        # A least-squares Gram matrix never goes stale, so new blocks only add to it.
        kept = self.model if self.problem.quadratic and isinstance(self.model, GramSweepModel | NewtonModel) else None
        if len(self.blocks) + len(fresh) > min(2.5 * count + 100, GRAM_CHOICE):
            kept = None
        self.blocks = np.concatenate([self.blocks, fresh]) if kept else wanted.nonzero()[0]
        self.member = self.member | wanted if kept else wanted
        self.whole = not kept and count == len(wanted)
        self.penalty = self.whole_penalty if self.whole else self.whole_penalty.restrict(self.blocks)
        self.coordinates = self.whole_penalty.coordinates(self.blocks)
        self.view = self.problem.restrict(self.coordinates, self.view if kept else None)
        self.model = None
        if kept and not self.routes.by_rows(self.penalty.size):
            kept.grow(self.view.gram(kept.penalty.size // self.routes.shared), self.penalty)
            self.model = kept

    def solve(
        self, lambdas: np.ndarray, targets: np.ndarray, anchor: Point, hint: Point | Drafts | None, careful: bool
    ) -> Attempt:
        """Go on from `anchor` to each λ, given an earlier point of the path or a draft of each solution.

        `careful` renews the Hessian at every step, in float64.
        """
        routes, quadratic = self.routes, self.problem.quadratic
        theta, gradient = anchor.theta[self.coordinates][None], anchor.gradient[self.coordinates][None]
        if careful:
            routes.give_up_sweeps()
        form = routes.form(theta.size, careful)
        exact = quadratic and not careful and form in (NewtonModel, SpectralModel)
        centers, slopes = theta, gradient
        if isinstance(hint, Drafts):
            centers = np.zeros((len(lambdas), self.problem.size))
            centers[:, hint.coordinates] = hint.theta[: len(lambdas)]
            centers, slopes = (x[: len(lambdas)].take(self.coordinates, axis=1) for x in (centers, hint.gradient))
        elif hint is not None and not exact and not careful:
            # Extrapolating θ and the gradient together cancels the Hessian's error along the path.
            ahead = np.minimum((anchor.lam - lambdas) / (hint.lam - anchor.lam), 8)[:, None]
            centers = theta + ahead * (theta - hint.theta[self.coordinates])
            slopes = gradient + ahead * (gradient - hint.gradient[self.coordinates])
        if type(self.model) is not form or careful or self.excess > self.view.hessian_cost / 2:
            self._renew(centers[len(centers) // 2], careful)
        if exact:
            tolerances = targets * (1e-5 if theta.size < 200 else 1e-1)  # more digits, where they are cheap
            return Attempt(self._minimize(Batch(lambdas, tolerances, centers, slopes, theta)))
        first = targets / 2 if quadratic or careful else np.maximum(targets / 2, 0.02 * lambdas)
        trial = self._minimize(Batch(lambdas, first, centers, slopes, theta))
        return self._refine(lambdas, targets, trial, Point(anchor.lam, theta, gradient, anchor.loss), careful)

    def _renew(self, theta: np.ndarray, careful: bool) -> None:
        """Have a model of the right form, with the Hessian at this θ."""
        form, quadratic, self.excess = self.routes.form(len(theta), careful), self.problem.quadratic, 0
        if type(self.model) is form and (quadratic or form is RowSweepModel):
            return
        if form is RowSweepModel:
            assert isinstance(self.view, RowView)
            self.model = RowSweepModel(self.view, self.penalty, self.intercept)
            return
        if len(theta) > GRAM_LIMIT * self.routes.shared:
            raise DataError(f"This fit needs {len(theta):,} coefficients at once; the limit is {GRAM_LIMIT:,}.")
        self._build(form, self.view.gram() if quadratic else self.view.hessian(theta, self.rough and not careful))

    def _build(self, form: type, hessian: np.ndarray) -> None:
        if form is GramSweepModel:
            self.model = GramSweepModel(hessian, self.penalty, self.problem.quadratic)
        elif form is SpectralModel and np.isfinite(hessian.trace()):
            self.model = SpectralModel(hessian.astype(np.float64, copy=False), self.penalty)
        else:
            self.model = NewtonModel(hessian.astype(np.float64, copy=False), self.penalty, self.routes.shared)

    def _minimize(self, batch: Batch) -> np.ndarray:
        model, size = self.model, self.penalty.size
        assert model is not None
        out = model.solve(batch)
        if isinstance(model, GramSweepModel) and model.gave_up and size <= GRAM_CHOICE:
            self.routes.gram_sweeps = False
            self._build(self.routes.form(size, careful=False), model.gram)
            return self._minimize(batch)
        return out

    def _refine(
        self, lambdas: np.ndarray, targets: np.ndarray, trial: np.ndarray, anchor: Point, careful: bool
    ) -> Attempt:
        count, size = trial.shape
        view = self.view.precise() if careful else self.view
        theta, gradient = anchor.theta.repeat(count, axis=0), anchor.gradient.repeat(count, axis=0)
        worst, value = self.penalty.judge(lambdas, theta, gradient)
        past = np.empty((3, count, search.MEMORY, size))
        loss, steps = np.full(count, anchor.loss), np.ones(count)
        state = search.Search(theta, gradient, loss, loss + value, worst, steps, np.zeros(count, np.int64), *past)
        slack = 1e-9 * (abs(anchor.loss) + value.max()) + 1e-14 * abs(anchor.theta).sum() * np.abs(gradient).max()
        lanes, age = np.arange(count), 0
        for iteration in range(_CAREFUL_ITERATIONS if careful else _BATCH_ITERATIONS):
            parallel.checkpoint()
            losses, slopes = view.evaluate(trial)
            search.advance(state, self.penalty.flat, lambdas, targets, slack, lanes, trial, losses, slopes)
            unsolved = (worst > targets)[lanes]
            lanes = lanes[unsolved]
            if not len(lanes):
                break
            age += 1
            self.excess += max(len(lanes), 4) * (iteration >= 2)  # one λ costs nearly as much as a few
            if careful or (age > 4 and self.excess > view.hessian_cost):
                self._renew(theta[lanes[len(lanes) // 2]], careful)
                age = 0
            if isinstance(self.model, RowSweepModel) and (self.model.gave_up or iteration > 15) and size <= GRAM_CHOICE:
                self.routes.gram_up_to = max(self.routes.gram_up_to, GRAM_CHOICE)
                self._renew(theta[lanes[len(lanes) // 2]], careful)
            best = theta[lanes]
            # An inexact model is not worth solving far. The share falls, in case its own stopping rule is too kind.
            tolerances = worst[lanes] * (0.08 * 0.97**iteration)
            if self.problem.quadratic:
                tolerances = np.minimum(tolerances, targets[lanes] / 2)
            trial = self._minimize(Batch(lambdas[lanes], tolerances, trial[unsolved], slopes[unsolved], best))
            if steps.min() < 1:
                step = steps[lanes, None]
                trial = np.where(step < 1, best + step * (trial - best), trial)
        return Attempt(theta, loss, gradient)

    def settle(self, attempt: Attempt, target: float) -> Attempt | None:
        """Take further Newton steps at λ = 0, where a small gradient proves little. None if they never shrink.

        For least squares this is iterative refinement, which recovers the digits that a Gram matrix loses.
        """
        view, zero, (theta, _, gradient) = self.view.precise(), np.zeros(1), attempt
        if not self.penalty.bounded and view.separates(theta[0]):
            return None
        if isinstance(self.model, RowSweepModel | GramSweepModel):
            return attempt
        for _ in range(4):
            self._renew(theta[0], careful=True)
            assert self.model is not None and gradient is not None
            moved = self.model.solve(Batch(zero, np.array([target / 1000]), theta, gradient, theta))
            theta, move = moved, (moved - theta)[0]
            loss, gradient = view.evaluate(theta)
            if self.penalty.judge(zero, theta, gradient)[0][0] <= target:
                attempt = Attempt(theta, loss, gradient)
            if np.abs(move).max() <= 1e-9 * np.abs(theta).max():
                return attempt
            if not self.problem.quadratic and view.reach(move) < 1e-4:
                return attempt
        ahead = np.where(move > 0, self.penalty.blocks.upper, self.penalty.blocks.lower)
        stopped = np.isfinite(ahead[np.abs(move) > 0.01 * np.abs(move).max()]).any()
        return attempt if self.problem.quadratic or stopped or view.reach(move) < 0.01 else None
