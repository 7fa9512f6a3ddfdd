"""Steps for any smooth likelihood. All candidates are refitted side by side, each only until it is seen to lose.

They start where the score or Wald test puts them, and share the current model's Hessian. A candidate for which that
Hessian proves a poor guide gets Newton's method to itself.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np
from scipy.linalg import lapack

from shrinkpath import parallel
from shrinkpath.data.samples import LikelihoodSample
from shrinkpath.families.gaussian import Gaussian
from shrinkpath.families.outcome import Outcome
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.stopping import SATURATED
from shrinkpath.kernels.vectors import TINY
from shrinkpath.methods.subsets.basis import Basis, Gram
from shrinkpath.methods.subsets.terms import Terms
from shrinkpath.methods.subsets.walk import Outcomes, Refit, Walk
from shrinkpath.solver.problems import RowProblem, View
from shrinkpath.solver.separation import Separation

# A fit has converged when Newton's step promises less than this share of the null loss.
_CONVERGED = 1e-11
# The loss is known to this share of the null loss.
_ROUNDING = 1e-13
# The shared Hessian is trusted while each step cuts the promised gain to this share, for this many steps.
_CONTRACTION, _SHARED_STEPS = 0.25, 12
# A candidate has lost if it would lose even with this many times the promised gain.
_SAFETY = 100
_NEWTON_STEPS, _HALVINGS = 200, 60
# A batch of candidates has about this many coordinates at most, and this many linear predictors.
_BATCH_COORDINATES, _BATCH_PREDICTORS = 128, 4_000_000
# The shares of its diagonal that are added to a Hessian, in turn, until it can be factored.
_RIDGES = (0.0, 1e-12, 1e-9, 1e-6, 1e-3, 1.0)


class _Fitted(NamedTuple):
    """The end of Newton's method on a view."""

    view: View
    theta: np.ndarray
    loss: float
    gradient: np.ndarray
    hessian: np.ndarray


class _Batch(NamedTuple):
    """Candidates on one view, a row for each."""

    view: View
    theta: np.ndarray
    free: np.ndarray  # masks of the coordinates that each one has
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray]  # the shared Newton steps, given gradients and their rows
    size: np.ndarray


class LikelihoodWalk(Walk):
    """The basis serves only to tell which columns are aliased. A multinomial's last class is held at zero."""

    def __init__(self, objective: Objective, terms: Terms, capacity: int) -> None:
        super().__init__(objective, terms)
        solver, family, outputs = objective.solver, objective.family, objective.outputs
        self._problem = cast(RowProblem, solver.problem)
        self._null = solver.null.theta.copy()
        count = len(objective.scaling.columns)
        self._intercepts = self._coordinates(np.arange(count, count + objective.scaling.intercept))
        if family.redundant_outputs and objective.scaling.intercept:
            self._null[-outputs:] -= self._null[-1]
        self._scale = max(solver.null.loss, _ROUNDING * solver.settings.gradient_unit)
        self._target = objective.spec.tol * float(solver.scales(np.zeros(1))[0]) / 2
        weighting = cast(LikelihoodSample, objective.sample).weighting
        self._dispersion = family.known_dispersion(weighting) if family.fixed_dispersion else None
        self.basis = Basis(self._gram(capacity), terms, capacity, np.empty((0, count)), 0.0)
        self._theta = self._null  # on every coordinate
        self._starts: dict[int, np.ndarray] = {}  # where the last round's leading candidates got to
        self._floors = np.zeros(terms.count)  # by term: the least that the loss can be without it
        self._known_finite = False
        self._settle(self._null)

    def _gram(self, capacity: int) -> Gram:
        objective, problem = self.objective, self._problem
        count = len(objective.scaling.columns)
        squares = Outcome(np.zeros((1, problem.n)), problem.outcome.weights)
        least_squares = RowProblem(problem.design, squares, Gaussian(), problem.total_weight)
        if not count or not Gram.suits_whole(objective, capacity):
            return Gram(objective, self.terms, least_squares)
        if objective.family.has_intercept:
            return Gram(objective, self.terms, least_squares.restrict(np.arange(count)).gram())
        # Strata and risk sets can alias columns too.
        information = problem.restrict(np.arange(count)).hessian(np.zeros(count), expected=True)
        return Gram(objective, self.terms, information, objective.solver.settings.gradient_unit)

    def _coordinates(self, columns: np.ndarray) -> np.ndarray:
        return (columns[:, None] * self.objective.outputs + np.arange(self.objective.free_outputs)).ravel()

    def _view(self, columns: np.ndarray) -> View:
        return self._problem.restrict(np.concatenate([self._intercepts, self._coordinates(columns)]))

    def _spread(self, view: View, theta: np.ndarray) -> np.ndarray:
        whole = np.zeros(self._problem.size)
        whole[view.coordinates] = theta
        return whole

    def aic(self, loss: np.ndarray, size: np.ndarray) -> np.ndarray:
        objective = self.objective
        if self._dispersion is None:
            misfit = objective.observations * np.log(np.maximum(loss / self._scale, _ROUNDING))
        else:
            misfit = 2 * loss * objective.sample.statistics.weight / self._dispersion
        return misfit + 2 * objective.free_outputs * size

    def add(self, *terms: int) -> None:
        for term in terms:
            self.basis.add(term)
        self._floors[:] = 0
        self._known_finite = False
        self._settle(self._starts.get(terms[-1], self._theta) if terms else self._theta)

    def remove(self, term: int) -> None:
        self.basis.remove(term)
        self._settle(self._starts.get(term, self._theta))

    def _settle(self, start: np.ndarray) -> None:
        view = self._view(self.basis.active)
        self._fitted = self._newton(view, start[view.coordinates], self._target)
        self._theta = self._spread(view, self._fitted.theta)
        self.loss = self._fitted.loss
        self._starts = {}

    def refit(self) -> Refit:
        view, theta, loss, gradient, hessian = self._fitted
        refit = Refit(self.basis.size, loss, view.coordinates, theta)
        # A training set may separate in part by chance, and still predict. Any part of a finite fit is finite.
        excused = self.objective.spec.allow_separation and not self._is_saturated(loss)
        if excused or self._known_finite or not self.basis.size:
            return refit
        free = np.ones(len(theta), bool)
        intercepts = np.arange(len(theta)) < len(self._intercepts)
        test = Separation(view, free, free, intercepts, self.objective.solver.settings.gradient_unit)
        runaways = test.runaways(theta, gradient, hessian, name_all=False)
        self._known_finite = not runaways.any()
        return refit._replace(runaways=tuple(view.coordinates[runaways].tolist()))

    def _is_saturated(self, loss: float) -> bool:
        return self.objective.family.can_separate and loss < (1 - SATURATED) * self._scale

    def is_separated(self, refit: Refit) -> bool:
        return bool(refit.runaways) and self._is_saturated(refit.loss)

    @property
    def is_exact(self) -> bool:
        return self.loss <= _CONVERGED * self._scale

    def _newton(self, view: View, start: np.ndarray, target: float) -> _Fitted:
        """From `start`, or from the null model if that is better, until the gradient is within `target`."""
        if not len(start):
            return _Fitted(view, start, self.objective.null_loss, start, np.empty((0, 0)))
        theta = start
        (loss,), (gradient,) = view.evaluate(theta[None])
        if not loss <= self.objective.null_loss + _ROUNDING * self._scale:
            theta = self._null[view.coordinates]
            (loss,), (gradient,) = view.evaluate(theta[None])
        for _ in range(_NEWTON_STEPS):
            parallel.checkpoint()
            hessian = view.hessian(theta)
            step = lapack.dpotrs(_factor(hessian), gradient)[0]
            if gradient @ step / 2 <= _CONVERGED * self._scale and np.abs(gradient).max() <= target:
                break
            for _ in range(_HALVINGS):
                (next_loss,), (next_gradient,) = view.evaluate((theta - step)[None])
                if next_loss <= loss + _ROUNDING * max(self._scale, 1 if self._dispersion else 0):
                    break
                step = step / 2
            else:
                break
            theta = theta - step
            loss = next_loss
            gradient = next_gradient
        return _Fitted(view, theta, float(loss), gradient, hessian)

    def additions(self, candidates: np.ndarray) -> Outcomes:
        changes = self.basis.additions()
        ranks = changes.ranks[candidates]
        outcomes = Outcomes(np.full(len(candidates), self.loss), self.basis.size + ranks)
        real = np.flatnonzero(ranks)
        leader = np.inf
        for part in self._batches(ranks[real]):
            own = candidates[real[part]]
            columns = np.flatnonzero(changes.columns & np.isin(self.terms.of_column, own))
            batch = self._larger_models(own, columns, outcomes.size[real[part]])
            outcomes.loss[real[part]], _, leader = self._race(batch, own, leader)
        return outcomes

    def _batches(self, ranks: np.ndarray) -> list[slice]:
        by_width = ranks.sum() * self.objective.free_outputs // _BATCH_COORDINATES
        by_rows = len(ranks) * self._problem.n * self.objective.outputs // _BATCH_PREDICTORS
        return parallel.runs(len(ranks), 1 + max(by_width, by_rows)) if len(ranks) else []

    def _larger_models(self, terms: np.ndarray, columns: np.ndarray, size: np.ndarray) -> _Batch:
        view = self._view(np.concatenate([self.basis.active, columns]))
        known, theta = len(self._fitted.theta), self._theta[view.coordinates]
        hessian = view.hessian(theta)
        inverse = _inverse(hessian[:known, :known])
        # Each new coordinate, less its regression on the model's.
        residuals = np.vstack([-inverse @ hessian[:known, known:], np.eye(len(theta) - known)])
        own = terms[:, None] == self.terms.of_column[columns].repeat(self.objective.free_outputs)
        blocks = _block_inverses(hessian[known:] @ residuals, own)

        def solve(gradients: np.ndarray, rows: np.ndarray) -> np.ndarray:
            steps = (gradients @ residuals * own[rows]) @ blocks @ residuals.T
            steps[:, :known] += gradients[:, :known] @ inverse
            return steps

        free = np.hstack([np.ones((len(terms), known), bool), own])
        gradients = view.evaluate(theta[None])[1] * free
        return _Batch(view, theta - solve(gradients, np.arange(len(terms))), free, solve, size)

    def removals(self, candidates: np.ndarray) -> Outcomes:
        ranks = np.bincount(self.terms.of_column[self.basis.active], minlength=self.terms.count)[candidates]
        outcomes = Outcomes(np.full(len(candidates), np.inf), self.basis.size - ranks)
        outcomes.loss[ranks == 0] = self.loss
        for k in np.flatnonzero(self.basis.entangled()[candidates]):
            smaller = self.basis.without(candidates[k])
            view = self._view(smaller.active)
            outcomes.loss[k] = self._newton(view, self._theta[view.coordinates], np.inf).loss
            outcomes.size[k] = smaller.size
        leader = float(self.aic(*outcomes).min())
        # A term that a larger model could not spare needs no refit yet. First come those that might lower the AIC.
        hopes = self.aic(np.maximum(self._floors[candidates], self.loss), outcomes.size)
        bar = max(hopes.min(), float(self.aic(np.array(self.loss), np.array(self.basis.size))))
        untried = np.isinf(outcomes.loss)
        for limit in (bar, np.inf):
            due = np.flatnonzero(untried & (hopes <= min(limit, leader)))
            untried[due] = False
            for part in self._batches(ranks[due]):
                own = candidates[due[part]]
                batch = self._smaller_models(own, outcomes.size[due[part]])
                outcomes.loss[due[part]], self._floors[own], leader = self._race(batch, own, leader)
        return outcomes

    def _smaller_models(self, terms: np.ndarray, size: np.ndarray) -> _Batch:
        view, theta, _, _, hessian = self._fitted
        owners = self.terms.of_column[self.basis.active].repeat(self.objective.free_outputs)
        own = terms[:, None] == np.concatenate([np.full(len(self._intercepts), -1), owners])
        inverse = _inverse(hessian)
        compensation = _block_inverses(inverse, own) @ inverse

        def with_own_at_zero(vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return (vectors - (vectors * own[rows]) @ compensation) * ~own[rows]

        def solve(gradients: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return with_own_at_zero(gradients @ inverse, rows)

        return _Batch(view, with_own_at_zero(theta[None], np.arange(len(terms))), ~own, solve, size)

    def _race(self, batch: _Batch, terms: np.ndarray, leader: float) -> tuple[np.ndarray, np.ndarray, float]:
        """Each candidate's loss and a lower bound on it, and the best AIC so far, which was `leader` before."""
        view, theta, free, solve, size = batch
        converged = _CONVERGED * self._scale

        def measured(points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            loss, gradients = view.evaluate(points)
            gradients = gradients * free[rows]
            steps = solve(gradients, rows)
            return np.where(np.isfinite(loss), loss, np.inf), steps, np.abs(np.vecdot(gradients, steps)) / 2

        running = np.arange(len(theta))
        loss, steps, promise = measured(theta, running)
        floors, decided = np.zeros(len(theta)), np.zeros(len(theta), bool)
        for _ in range(_SHARED_STEPS):
            parallel.checkpoint()
            trial = theta[running] - steps
            trial_loss, steps, trial_promise = measured(trial, running)
            fell = np.isfinite(trial_loss) & (trial_loss <= loss[running] + converged)
            theta[running[fell]] = trial[fell]
            loss[running[fell]] = trial_loss[fell]
            leader = min(leader, float(self.aic(loss, size).min()))
            trusted = fell & (trial_promise <= np.maximum(_CONTRACTION * promise, converged))
            least = trial_loss - _SAFETY * trial_promise
            finished = trusted & ((trial_promise <= converged) | (self.aic(least, size[running]) > leader))
            floors[running[finished]] = least[finished]
            decided[running[finished]] = True
            going = trusted & ~finished
            running, steps, promise = (values[going] for values in (running, steps, trial_promise))
            if not len(running):
                break
        for k in np.flatnonzero(~decided):
            own_view = self._problem.restrict(view.coordinates[free[k]])
            start = theta[k, free[k]]
            if self._is_addition(terms[k]) and not loss[k] < self.loss:
                start = self._theta[own_view.coordinates]
            fitted = self._newton(own_view, start, np.inf)
            theta[k, free[k]] = fitted.theta
            loss[k] = fitted.loss
            floors[k] = fitted.loss - _SAFETY * converged
        scores = self.aic(loss, size)
        self._starts[int(terms[scores.argmin()])] = self._spread(view, theta[scores.argmin()])
        return loss, floors, min(leader, float(scores.min()))

    def _is_addition(self, term: int) -> bool:
        return not self.basis.chosen[term]


def _factor(hessian: np.ndarray) -> np.ndarray:
    """The upper Cholesky factor, with as little ridge as rounding allows."""
    diagonal = np.diag(np.abs(hessian.diagonal()) + TINY)
    for ridge in _RIDGES:
        factor, failed = lapack.dpotrf(hessian + ridge * diagonal)
        if not failed:
            return factor
    return np.sqrt(diagonal)


def _inverse(hessian: np.ndarray) -> np.ndarray:
    if not len(hessian):
        return hessian
    root = lapack.dtrtri(_factor(hessian))[0]
    return root @ root.T


def _block_inverses(matrix: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """A matrix that is zero but for the inverse of each diagonal block. `blocks` has a mask for each."""
    out = np.zeros_like(matrix)
    is_single = blocks.sum(axis=1) == 1
    singles = blocks[is_single].nonzero()[1]
    out[singles, singles] = 1 / np.maximum(matrix[singles, singles], TINY)
    for mask in blocks[~is_single]:
        out[np.ix_(mask, mask)] = _inverse(matrix[np.ix_(mask, mask)])
    return out
