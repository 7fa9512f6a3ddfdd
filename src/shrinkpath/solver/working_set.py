"""Proximal Newton steps on a working set, for a batch of λ: exact gradients, and a Hessian that may be stale."""

from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import DataError
from shrinkpath.kernels import search
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import Problem, RowProblem, RowView, View
from shrinkpath.solver.quadratic import GRAM_LIMIT, Batch, GramSweepModel, Model, NewtonModel, SpectralModel
from shrinkpath.solver.sweep_model import SweepModel

# Past this many coordinates a Gram matrix and its factor take too much memory to be the first choice.
GRAM_CHOICE = 3500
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

    def __init__(self, problem: Problem, penalty: Penalty, intercept: bool, rough: bool, many: bool = False) -> None:
        """`rough` allows float32 Hessians; `many` says that enough λ will come to repay a decomposition."""
        self.problem, self.whole_penalty, self.intercept = problem, penalty, intercept
        self.rough, self.many = rough, many
        self.shared = problem.outputs if problem.quadratic else 1  # coordinates for each row of the Hessian
        self.blocks, self.member = np.empty(0, np.int64), np.zeros(penalty.count, bool)
        self.coordinates = self.blocks
        self.model: Model | None = None
        self.whole = self.sweeps_failed = False
        direct = problem.quadratic and (
            problem.size < (50 if penalty.grouped else 120)
            or (many and penalty.is_ridge)
            or not (penalty.grouped or penalty.blocks.l2.any())
        )
        self.plain = not direct and not (
            penalty.grouped and penalty.bounded
        )  # coordinate descent without Newton steps has been quick so far
        self.excess = 0.0  # evaluations spent on the present Hessian beyond what a fresh one would need

    def cover(self, wanted: np.ndarray, tight: bool = False) -> None:
        """Hold at least the blocks in this mask. Unless `tight`, others stay until they outnumber them."""
        count, fresh = np.count_nonzero(wanted), (wanted > self.member).nonzero()[0]
        keeps = self.problem.quadratic and isinstance(self.model, GramSweepModel | NewtonModel)
        if not len(fresh) and len(self.blocks) and not tight and (self.whole or len(self.blocks) <= 2 * count + 100):
            return
        grows = keeps and len(self.blocks) + len(fresh) <= min(2.5 * count + 100, GRAM_CHOICE)
        self.blocks = np.concatenate([self.blocks, fresh]) if grows else wanted.nonzero()[0]
        self.member = self.member | wanted if grows else wanted
        self.whole = not grows and count == len(wanted)
        self.penalty = self.whole_penalty if self.whole else self.whole_penalty.restrict(self.blocks)
        self.coordinates = self.whole_penalty.coordinates(self.blocks)
        self.view = self.problem.restrict(self.coordinates, self.view if grows else None)
        if grows and isinstance(self.model, GramSweepModel | NewtonModel) and not self.suits_sweeps(count // 2):
            self.model.grow(self.view.gram(self.model.penalty.size // self.shared), self.penalty)
        else:
            self.model = None

    def suits_sweeps(self, active: int | np.integer, size: int | None = None) -> bool:
        """Whether reading the columns costs less than a Gram matrix, with this many of `size` coordinates active."""
        problem, size = self.problem, self.penalty.size if size is None else size
        if not isinstance(problem, RowProblem):
            return False
        if self.sweeps_failed:
            return size > GRAM_LIMIT
        per_column = problem.stored / problem.design.p
        active, size = active // self.shared, size // self.shared
        if self.whole_penalty.size > problem.outputs * self.whole_penalty.count:
            least = max(1500, 6 * per_column)  # a step on a group of columns is short, so sweeps are many
        else:
            least = max(
                50, per_column * (2 + 4 * per_column / problem.n)
            )  # a Gram matrix is slow to form from sparse columns
        return bool(size > GRAM_CHOICE or active > least)

    def solve(
        self, lambdas: np.ndarray, targets: np.ndarray, anchor: Point, hint: Point | Drafts | None, careful: bool
    ) -> Attempt:
        """Go on from `anchor` to each λ, given an earlier point of the path or a draft of each solution.

        `careful` renews the Hessian at every step, in float64.
        """
        theta, gradient = anchor.theta[self.coordinates][None], anchor.gradient[self.coordinates][None]
        self.sweeps_failed |= careful
        sweeping = self.suits_sweeps(self.penalty.size if self.penalty.is_ridge else np.count_nonzero(theta))
        if sweeping != isinstance(self.model, SweepModel) or (
            careful and not isinstance(self.model, NewtonModel | SweepModel)
        ):
            self.model = None
        self.plain &= not careful and lambdas[-1] > 0
        if self.problem.quadratic and not sweeping and self.model is None:
            self._renew(theta[0], careful)
        exact = self.exact and not careful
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
        if sweeping and self.model is None and isinstance(self.view, RowView):
            self.model = SweepModel(self.view, self.penalty, self.intercept)
        elif self.model is None or careful or self.excess > self.view.hessian_cost / 2:
            self._renew(centers[len(centers) // 2], careful)
        assert self.model is not None
        if exact:
            tolerances = targets * (1e-5 if theta.size < 200 else 1e-1)  # more digits, where they are cheap
            return Attempt(self.model.solve(Batch(lambdas, tolerances, centers, slopes, theta)))
        first = np.maximum(targets / 2, 0.02 * lambdas * (not self.problem.quadratic and not careful))
        trial = self._minimize(Batch(lambdas, first, centers, slopes, theta))
        return self._refine(lambdas, targets, trial, Point(anchor.lam, theta, gradient, anchor.loss), careful)

    def _renew(self, theta: np.ndarray, careful: bool) -> None:
        self.excess = 0
        if isinstance(self.model, SweepModel) or (self.problem.quadratic and self.model is not None):
            return
        if len(theta) > GRAM_LIMIT * self.shared:
            raise DataError(f"This fit needs {len(theta):,} coefficients at once; the limit is {GRAM_LIMIT:,}.")
        hessian = self.view.gram() if self.problem.quadratic else self.view.hessian(theta, self.rough and not careful)
        if self.plain and not careful:
            self.model = GramSweepModel(hessian, self.penalty, self.problem.quadratic)
        else:
            self.model = self._direct_model(hessian, careful)

    def _direct_model(self, hessian: np.ndarray, careful: bool) -> Model:
        hessian = hessian.astype(np.float64, copy=False)
        if self.many and self.penalty.is_ridge and not careful and np.isfinite(hessian.trace()):
            return SpectralModel(hessian, self.penalty)
        return NewtonModel(hessian, self.penalty, self.shared)

    @property
    def exact(self) -> bool:
        """Whether the model's minimum is the problem's."""
        return self.problem.quadratic and isinstance(self.model, NewtonModel | SpectralModel)

    def _minimize(self, batch: Batch) -> np.ndarray:
        assert self.model is not None
        out = self.model.solve(batch)
        if isinstance(self.model, GramSweepModel) and self.model.gave_up and self.penalty.size <= GRAM_CHOICE:
            self.model, self.plain = self._direct_model(self.model.gram, False), False
            return self.model.solve(batch)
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
            assert self.model is not None
            if isinstance(self.model, SweepModel) and self.model.gave_up and size <= GRAM_CHOICE:
                self.sweeps_failed = True
                break
            best = theta[lanes]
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
        if isinstance(self.model, SweepModel):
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
