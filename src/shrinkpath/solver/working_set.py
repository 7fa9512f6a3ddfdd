"""Proximal Newton steps on a working set, for a batch of λ: exact gradients, and a Hessian that may be stale.

A `target` is the KKT violation to reach, in the units of the gradient.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.errors import DataError
from shrinkpath.kernels import search
from shrinkpath.penalties import Penalty
from shrinkpath.solver.concave import ConcaveModel
from shrinkpath.solver.points import Point, Segment
from shrinkpath.solver.problems import Problem, RowView, View
from shrinkpath.solver.quadratic import Batch, GramSweepModel, NewtonModel, QuadraticModel, SpectralModel
from shrinkpath.solver.routes import Routes
from shrinkpath.solver.row_sweeps import RowSweepModel

_MOST_STALE_STEPS, _MOST_FRESH_STEPS = 30, 100
# A rise of this share in the objective may be rounding error: in float64, and from a rough copy of the design.
_EXACT_SLACK, _ROUGH_SLACK = 1e-9, 1e-7
# A rough gradient is wrong by about this share of ‖θ‖ times the Hessian.
_ROUGH_GRADIENT = 1e-7
# A step with a stale Hessian can be trusted to divide the KKT violation by this.
_LAST_STEP_GAIN = 3
# The path is extrapolated at most this many times the distance between its two known points.
_FURTHEST_EXTRAPOLATION = 8
# An inexact model is not worth solving far: the first to this share of λ, and later ones to a share of the KKT
# violation (the forcing term). That share falls at each step, in case the model's own stopping rule is too kind.
_FIRST_ACCURACY, _FORCING, _FORCING_DECAY = 0.02, 0.08, 0.97
# The last model is solved to this share of the target. A model is taken to be the last within this factor of that.
_ENOUGH, _WITHIN_REACH = 0.6, 4
# Full Newton steps at λ = 0 stop once they change θ by this share, or no linear predictor by this much.
_SETTLED_THETA, _SETTLED_PREDICTOR = 1e-9, 1e-4
_MOST_POLISHING_STEPS = 4
# With a concave term a Hessian counts as one step for this many coordinates. When it is renewed may decide the answer,
# so that must not depend on how the rows are stored.
_COORDINATES_PER_STEP = 5
# Least squares with a concave term is solved this many times further than its tolerance.
_CONCAVE_MARGIN = 10
# A jump into another valley can take this many steps, where the loss has little curvature on the way.
_MOST_CONCAVE_STEPS = 1000
# Branches share a Hessian that is never renewed, so they give up sooner.
_MOST_BRANCH_STEPS = 12


class Iterates(NamedTuple):
    """Uncertified points on the working set, one a row. A model that was exact leaves them unevaluated."""

    theta: np.ndarray
    loss: np.ndarray | None = None
    gradient: np.ndarray | None = None


class WorkingSet:
    """Some blocks of a problem, and a quadratic model of the loss on them."""

    view: View
    penalty: Penalty

    def __init__(
        self, problem: Problem, penalty: Penalty, intercept: bool, rough: bool, routes: Routes | None = None
    ) -> None:
        """`rough` allows float32 Hessians."""
        self.problem = problem
        self.whole_penalty = penalty
        self.intercept = intercept
        self.rough = rough
        self.routes = routes or Routes(problem, penalty)
        self.blocks = self.coordinates = np.empty(0, np.int64)
        self.member = np.zeros(penalty.count, bool)
        self.whole = False  # it holds every block, in order
        self.model: QuadraticModel | None = None
        self.hessian: np.ndarray | None = None  # the last that a model was built on, unless it has grown since
        self.extra_steps = 0  # spent on the present Hessian beyond what a fresh one would need

    def cover(self, wanted: np.ndarray, tight: bool = False) -> None:
        """Hold at least the blocks in this mask. Unless `tight`, others stay until they outnumber them."""
        count = np.count_nonzero(wanted)
        new = (wanted & ~self.member).nonzero()[0]
        if not len(new) and len(self.blocks) and not tight:
            few_stale = len(self.blocks) <= costs.STALE_RATIO * count + costs.SPARE_COORDINATES
            if self.whole or few_stale:
                return
        model = self.model
        self.model = self.hessian = None
        most = min(costs.STALE_RATIO_WITH_GRAM * count + costs.SPARE_COORDINATES, costs.GRAM_CHOICE)
        # A least-squares Gram matrix never goes stale, so new blocks only add to it.
        may_grow = self.problem.quadratic and self.whole_penalty.smooth is None
        if may_grow and len(self.blocks) + len(new) <= most and isinstance(model, GramSweepModel | NewtonModel):
            known_columns = self.penalty.size // self.routes.shared
            self._hold(np.concatenate([self.blocks, new]), self.member | wanted, known=self.view)
            if not self.routes.by_rows(self.penalty.size):
                model.grow(self.view.gram(known_columns), self.penalty)
                self.model = model
        else:
            self._hold(wanted.nonzero()[0], wanted, known=None)

    def restart(self, wanted: np.ndarray) -> None:
        """Hold exactly the blocks in this mask, in order."""
        if not len(self.blocks) or not np.array_equal(wanted, self.member):
            self._hold(wanted.nonzero()[0], wanted, known=None)
            self.model = self.hessian = None

    def _hold(self, blocks: np.ndarray, member: np.ndarray, known: View | None) -> None:
        self.blocks = blocks
        self.member = member
        self.whole = known is None and len(blocks) == len(member)
        self.penalty = self.whole_penalty if self.whole else self.whole_penalty.restrict(blocks)
        self.coordinates = self.whole_penalty.coordinates(blocks)
        self.view = self.problem.restrict(self.coordinates, known)

    def solve(
        self, lambdas: np.ndarray, targets: np.ndarray, warm: Point, hint: Point | Segment | None, fresh_hessians: bool
    ) -> Iterates:
        """Go on from the warm start to each λ. The `hint` is an earlier point of the path, or a draft of each solution.

        With `fresh_hessians` every step has a new one, in float64: slow, but it converges where stale ones do not.
        """
        quadratic = self.problem.quadratic
        start = Point(warm.lam, warm.theta[self.coordinates], warm.gradient[self.coordinates], warm.loss)
        if fresh_hessians:
            self.routes.give_up_sweeps()
        form = self.routes.form(len(start.theta), fresh_hessians)
        exact = quadratic and not fresh_hessians and form in (NewtonModel, SpectralModel, ConcaveModel)

        if isinstance(hint, Segment):
            centers, gradients = self._drafted(hint, len(lambdas))
        elif hint is not None and not exact and not fresh_hessians:
            centers, gradients = self._extrapolated(start, hint, lambdas)
        else:
            centers, gradients = start.theta[None], start.gradient[None]
        if type(self.model) is not form or fresh_hessians or self.extra_steps > self._hessian_cost / 2:
            self._renew_model(centers[len(centers) // 2], fresh_hessians)

        # Drafts are already as good as a first step.
        accuracy = _FIRST_ACCURACY * _FORCING if isinstance(hint, Segment) else _FIRST_ACCURACY
        tolerances = self._first_tolerances(accuracy * lambdas, targets, exact, fresh_hessians)
        if self.penalty.smooth is not None:  # its gradient differs from λ to λ, so each needs its own centre
            centers = np.broadcast_to(centers, (len(lambdas), self.penalty.size)).copy()
            gradients = self.penalty.plus_smooth(lambdas, centers, gradients)
        trials = self._minimize_model(Batch(lambdas, tolerances, centers, gradients, start.theta[None]))
        if exact and (self.penalty.smooth is None or self.penalty.is_concave):  # a convex term is only bounded above
            return Iterates(trials)
        if self.rough and self.view.has_rough_copy and not (quadratic or fresh_hessians or self.penalty.is_concave):
            trials = self._approach(lambdas, targets, start, trials)
        line = _LineSearch(self.penalty, lambdas, targets, start, _EXACT_SLACK)
        view = self.view.precise() if fresh_hessians else self.view
        self._refine(line, trials, view.evaluate, fresh_hessians)
        return line.result()

    def _approach(self, lambdas: np.ndarray, targets: np.ndarray, start: Point, trials: np.ndarray) -> np.ndarray:
        """Step by rough gradients until one more step should do, and take it. Most λ then need one exact gradient."""
        noise = _ROUGH_GRADIENT * np.linalg.norm(start.theta) * (0 if self.hessian is None else self.hessian.max())
        line = _LineSearch(self.penalty, lambdas, np.maximum(_LAST_STEP_GAIN * targets, noise), start, _ROUGH_SLACK)
        self._refine(line, trials, self.view.evaluate_roughly, fresh_hessians=False)
        best = line.best
        return self._minimize_model(Batch(lambdas, targets * _FORCING, best.theta, best.gradient, best.theta))

    def branch(self, lambdas: np.ndarray, targets: np.ndarray, starts: Iterates) -> Iterates:
        """With a concave term: go to each λ from its own start, on the present model. No λ affects another."""
        theta, _, gradient = starts
        assert gradient is not None
        exact = self.problem.quadratic
        tolerances = self._first_tolerances(targets, targets, exact, fresh_hessians=False)
        gradient = self.penalty.plus_smooth(lambdas, theta, gradient)
        trials = self._minimize_model(Batch(lambdas, tolerances, theta, gradient, theta))
        if exact:
            return Iterates(trials)
        line = _LineSearch(self.penalty, lambdas, targets, starts, _EXACT_SLACK)
        for step in range(_MOST_BRANCH_STEPS):
            parallel.checkpoint()
            centers, gradients = line.update(trials, *self.view.evaluate(trials))
            if not len(line.unsolved):
                break
            trials = self._next_trials(line, centers, gradients, step)
        return line.result()

    def _first_tolerances(
        self, worthwhile: np.ndarray, targets: np.ndarray, exact: bool, fresh_hessians: bool
    ) -> np.ndarray:
        """How far to solve the first model. An inexact one is `worthwhile` only so far."""
        if self.penalty.is_concave:  # a column that entered late might lead into another valley
            return targets / (_CONCAVE_MARGIN if exact else 2)
        if exact:
            return targets * (1e-5 if self.penalty.size < costs.CHEAP_DIGITS else 1e-1)
        if self.problem.quadratic or fresh_hessians:
            return targets / 2
        return np.maximum(targets / 2, worthwhile)

    @property
    def _hessian_cost(self) -> float:
        return self.penalty.size / _COORDINATES_PER_STEP if self.penalty.is_concave else self.view.hessian_cost

    def _drafted(self, drafts: Segment, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The first drafts' θ and gradients, on this working set."""
        assert drafts.gradient is not None
        theta = np.zeros((count, self.problem.size))
        theta[:, drafts.coordinates] = drafts.theta[:count]
        return theta.take(self.coordinates, axis=1), drafts.gradient[:count].take(self.coordinates, axis=1)

    def _extrapolated(self, start: Point, earlier: Point, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ and the gradient at each λ. Extrapolating both together cancels the Hessian's error along the path."""
        ahead = np.minimum((start.lam - lambdas) / (earlier.lam - start.lam), _FURTHEST_EXTRAPOLATION)[:, None]
        theta = start.theta + ahead * (start.theta - earlier.theta[self.coordinates])
        gradient = start.gradient + ahead * (start.gradient - earlier.gradient[self.coordinates])
        return theta, gradient

    def _renew_model(self, theta: np.ndarray, fresh_hessians: bool) -> None:
        """Have a model of the right form, with the Hessian at this θ."""
        quadratic = self.problem.quadratic
        form = self.routes.form(len(theta), fresh_hessians)
        self.extra_steps = 0
        if type(self.model) is form and (quadratic or form is RowSweepModel):
            return
        if form is RowSweepModel:
            assert isinstance(self.view, RowView)
            self.model = RowSweepModel(self.view, self.penalty, self.intercept)
            return
        if len(theta) > costs.GRAM_LIMIT * self.routes.shared:
            raise DataError(f"This fit needs {len(theta):,} coefficients at once; the limit is {costs.GRAM_LIMIT:,}.")
        hessian = self.view.gram() if quadratic else self.view.hessian(theta, rough=self.rough and not fresh_hessians)
        if self.penalty.smooth is not None:
            hessian = hessian + np.diag(self.penalty.smooth.largest_curvature[:: self.routes.shared])
        self.hessian = hessian
        self._build_model(form, hessian)

    def _build_model(self, form: type, hessian: np.ndarray) -> None:
        if form is GramSweepModel:
            self.model = GramSweepModel(hessian, self.penalty, self.problem.quadratic)
        elif form is SpectralModel and np.isfinite(hessian.trace()):
            self.model = SpectralModel(hessian.astype(np.float64, copy=False), self.penalty)
        elif form is ConcaveModel:
            self.model = ConcaveModel(hessian, self.penalty, self.problem.quadratic)
        else:
            self.model = NewtonModel(hessian.astype(np.float64, copy=False), self.penalty, self.routes.shared)

    def _minimize_model(self, batch: Batch) -> np.ndarray:
        model = self.model
        assert model is not None
        out = model.solve(batch)
        if isinstance(model, GramSweepModel) and model.gave_up and self.penalty.size <= costs.GRAM_CHOICE:
            self.routes.give_up_gram_sweeps()
            self._build_model(self.routes.form(self.penalty.size), model.gram)
            return self._minimize_model(batch)
        return out

    def _refine(self, line: "_LineSearch", trials: np.ndarray, evaluate: Callable, fresh_hessians: bool) -> None:
        """Evaluate the trial points, keep those that descend, and minimise the model again for the unsolved λ."""
        hessian_age = 0
        most_fresh_steps = _MOST_CONCAVE_STEPS if self.penalty.is_concave else _MOST_FRESH_STEPS
        for step in range(most_fresh_steps if fresh_hessians else _MOST_STALE_STEPS):
            parallel.checkpoint()
            centers, gradients = line.update(trials, *evaluate(trials))
            if not len(line.unsolved):
                break
            hessian_age += 1
            if step >= costs.FRESH_STEPS:
                self.extra_steps += max(len(line.unsolved), costs.LEAST_STEP_COST)
            if fresh_hessians or (hessian_age > costs.LEAST_HESSIAN_AGE and self.extra_steps > self._hessian_cost):
                self._renew_model(line.middle, fresh_hessians)
                hessian_age = 0
            if self._row_sweeps_are_slow(step):
                self.routes.give_up_row_sweeps()
                self._renew_model(line.middle, fresh_hessians)
            trials = self._next_trials(line, centers, gradients, step)

    def _next_trials(self, line: "_LineSearch", centers: np.ndarray, gradients: np.ndarray, step: int) -> np.ndarray:
        """A trial point for each unsolved λ, from the model about these centres."""
        unsolved = line.unsolved
        tolerances = line.best.violation[unsolved] * (_FORCING * _FORCING_DECAY**step)
        if self.problem.quadratic:
            tolerances = np.minimum(tolerances, line.targets[unsolved] / 2)
        else:
            enough = line.targets[unsolved] * (_ENOUGH * _FORCING_DECAY**step)
            tolerances = np.where(tolerances < _WITHIN_REACH * enough, enough, tolerances)
        starts = line.best.theta[unsolved]
        batch = Batch(line.lambdas[unsolved], tolerances, centers, gradients, starts)
        rejected = line.best.step[unsolved] < 1
        if not rejected.any():
            return self._minimize_model(batch)
        if not isinstance(self.model, ConcaveModel):
            return line.damped(starts, self._minimize_model(batch))
        # The way to the minimum of a concave model need not start downhill. That of its convex part does.
        proposals = np.empty(starts.shape)
        proposals[rejected] = self.model.solve_convex(batch.take(rejected))
        if not rejected.all():
            proposals[~rejected] = self.model.solve(batch.take(~rejected))
        return line.damped(starts, proposals)

    def _row_sweeps_are_slow(self, steps: int) -> bool:
        if not isinstance(self.model, RowSweepModel) or self.penalty.size > costs.GRAM_CHOICE:
            return False
        return self.model.gave_up or steps > costs.ROW_SWEEP_PATIENCE

    def polish(self, found: Iterates, target: float) -> Iterates:
        """Take full Newton steps from one point at λ = 0, where a small gradient proves little.

        For least squares this is iterative refinement, which recovers the digits that a Gram matrix loses.
        """
        if isinstance(self.model, RowSweepModel | GramSweepModel):
            return found
        view = self.view.precise()
        zero = np.zeros(1)
        theta, _, gradient = found
        for _ in range(_MOST_POLISHING_STEPS):
            self._renew_model(theta[0], fresh_hessians=True)
            assert self.model is not None and gradient is not None
            before = theta
            gradient = self.penalty.plus_smooth(zero, before, gradient)
            theta = self.model.solve(Batch(zero, np.array([target / 1000]), before, gradient, before))
            loss, gradient = view.evaluate(theta)
            if self.penalty.violation(zero, theta, gradient)[0] <= target and np.isfinite(loss[0]):
                found = Iterates(theta, loss, gradient)
            move = (theta - before)[0]
            if np.abs(move).max() <= _SETTLED_THETA * np.abs(theta).max():
                return found
            if not self.problem.quadratic and view.reach(move) < _SETTLED_PREDICTOR:
                break
        if found.theta is not theta:
            self.hessian = None  # it belongs to a step that was not kept
        return found


class _LineSearch:
    """The state of a batch between proximal Newton steps: each λ's best point, and which λ are unsolved.

    The kernel knows nothing of a smooth term, so in `best` that term is part of the loss and the gradient.
    """

    def __init__(
        self, penalty: Penalty, lambdas: np.ndarray, targets: np.ndarray, start: Point | Iterates, slack: float
    ) -> None:
        """The `start` is one point for all λ, or a row for each."""
        assert start.loss is not None and start.gradient is not None
        self.penalty = penalty
        self.lambdas = lambdas
        self.targets = targets
        count = len(lambdas)
        self.unsolved = np.arange(count)
        theta, gradient = np.empty((2, count, penalty.size))
        theta[:] = start.theta
        gradient[:] = start.gradient
        violation, value = penalty.violation_and_value(lambdas, theta, gradient)
        loss = np.full(count, start.loss)
        objective = loss + value
        if penalty.smooth is not None:
            loss += penalty.smooth.value(lambdas, theta)
            gradient += penalty.smooth.gradient(lambdas, theta)
        past = np.empty((3, count, search.MEMORY, penalty.size))
        self.best = search.Search(
            theta, gradient, loss, objective, violation, np.ones(count), np.zeros(count, np.int64), *past
        )
        # A rise in the objective this small may be rounding error, in the objective itself or in θ.
        in_theta = 1e-14 * abs(start.theta).sum(axis=-1).max() * abs(start.gradient).max()
        self.slack = slack * (np.abs(start.loss).max() + value.max()) + in_theta

    @property
    def middle(self) -> np.ndarray:
        """The best θ of the middle unsolved λ, whose Hessian serves them all.

        With a concave term it is the first: the later ones may be running away, and count only if it is solved.
        """
        return self.best.theta[self.unsolved[0 if self.penalty.is_concave else len(self.unsolved) // 2]]

    def update(self, trials: np.ndarray, losses: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Take in a trial point for each unsolved λ. Returns the next models' centres and the gradients there."""
        best = self.best
        if (smooth := self.penalty.smooth) is not None:
            losses = losses + smooth.value(self.lambdas[self.unsolved], trials)
            gradients = gradients + smooth.gradient(self.lambdas[self.unsolved], trials)
        search.update(
            best, self.penalty.flat, self.lambdas, self.targets, self.slack, self.unsolved, trials, losses, gradients
        )
        remains = (best.violation > self.targets)[self.unsolved]
        self.unsolved = self.unsolved[remains]
        return trials[remains], gradients[remains]

    def result(self) -> Iterates:
        best = self.best
        smooth = self.penalty.smooth
        if smooth is None:
            return Iterates(best.theta, best.loss, best.gradient)
        loss = best.loss - smooth.value(self.lambdas, best.theta)
        return Iterates(best.theta, loss, best.gradient - smooth.gradient(self.lambdas, best.theta))

    def damped(self, starts: np.ndarray, proposals: np.ndarray) -> np.ndarray:
        """The proposals, drawn back towards their starts for each λ whose last steps were rejected."""
        step = self.best.step[self.unsolved, None]
        return np.where(step < 1, starts + step * (proposals - starts), proposals)
