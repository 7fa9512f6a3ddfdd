"""A model that gains and loses terms, as a stepwise search sees it; and that model for least squares."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from shrinkpath.fitting.objective import Objective
from shrinkpath.kernels.branching import RESOLUTION
from shrinkpath.kernels.vectors import TINY
from shrinkpath.methods.subsets.basis import Basis, Gram
from shrinkpath.methods.subsets.terms import Terms

# Products lose the digits of a fit whose pivots, or whose residuals, are below this share of their sums of squares.
_ILL_CONDITIONED = 1e-5
_REFINEMENTS = 2
# Residuals from the rows that are below this share are rounding error.
_EXACT = 1e-26


class Refit(NamedTuple):
    """The unpenalised fit of some terms, in the solver's coordinates."""

    size: int
    loss: float
    coordinates: np.ndarray
    theta: np.ndarray
    runaways: tuple[int, ...] = ()  # coordinates that would grow without limit; the loss is then at its limit


class Outcomes(NamedTuple):
    """For each term that might move, the model that would result. A loss may be too high if it cannot be the best."""

    loss: np.ndarray
    size: np.ndarray


class Walk(ABC):
    """It starts with the terms that are always in."""

    basis: Basis
    loss: float

    def __init__(self, objective: Objective, terms: Terms) -> None:
        self.objective, self.terms = objective, terms

    @abstractmethod
    def aic(self, loss: np.ndarray, size: np.ndarray) -> np.ndarray:
        """Up to a constant. It weighs terms of different widths against each other."""

    @abstractmethod
    def additions(self, candidates: np.ndarray) -> Outcomes: ...

    @abstractmethod
    def removals(self, candidates: np.ndarray) -> Outcomes: ...

    @abstractmethod
    def add(self, *terms: int) -> None: ...

    @abstractmethod
    def remove(self, term: int) -> None: ...

    @abstractmethod
    def refit(self) -> Refit: ...

    @property
    def is_exact(self) -> bool:
        """Whether nothing is left to explain."""
        return False

    def is_separated(self, refit: Refit) -> bool:
        """Whether a fit is perfect only in the limit of infinite coefficients."""
        return False


class LeastSquaresWalk(Walk):
    """Every candidate's fit follows from the products of the columns and the responses."""

    def __init__(self, objective: Objective, terms: Terms, capacity: int) -> None:
        super().__init__(objective, terms)
        self._problem, null = objective.solver.problem, objective.solver.null
        count, outputs = len(objective.scaling.columns), objective.outputs
        whole = Gram.suits_whole(objective, capacity)
        source = self._problem.restrict(np.arange(self._problem.size)).gram()[:count, :count] if whole else None
        gram = Gram(objective, terms, self._problem if source is None else source)
        self.total = 2 * null.loss
        self.basis = Basis(gram, terms, capacity, -null.gradient.reshape(-1, outputs)[:count].T, self.total)

    @property
    def loss(self) -> float:  # type: ignore[override]
        return max(self.basis.rss, 0) / 2

    @property
    def is_exact(self) -> bool:
        return self.basis.rss <= RESOLUTION * self.total

    def aic(self, loss: np.ndarray, size: np.ndarray) -> np.ndarray:
        share = np.maximum(2 * loss / max(self.total, TINY), RESOLUTION)
        return self.objective.observations * np.log(share) + 2 * self.objective.outputs * size

    def additions(self, candidates: np.ndarray) -> Outcomes:
        changes = self.basis.additions()
        return Outcomes(self.loss - changes.squares[candidates] / 2, self.basis.size + changes.ranks[candidates])

    def removals(self, candidates: np.ndarray) -> Outcomes:
        changes = self.basis.removals()
        outcomes = Outcomes(self.loss + changes.squares[candidates] / 2, self.basis.size - changes.ranks[candidates])
        for k in np.flatnonzero(self.basis.entangled()[candidates]):
            smaller = self.basis.without(candidates[k])
            outcomes.loss[k] = smaller.rss / 2
            outcomes.size[k] = smaller.size
        return outcomes

    def add(self, *terms: int) -> None:
        for term in terms:
            self.basis.add(term)

    def remove(self, term: int) -> None:
        self.basis.remove(term)

    def refit(self) -> Refit:
        basis, outputs = self.basis, self.objective.outputs
        coordinates = (basis.active[:, None] * outputs + np.arange(outputs)).ravel()
        theta, loss = basis.coefficients().ravel(), self.loss
        if basis.size and (basis.least_pivot < _ILL_CONDITIONED or basis.rss < _ILL_CONDITIONED * self.total):
            view = self._problem.restrict(coordinates).precise()
            for _ in range(_REFINEMENTS):
                gradient = view.evaluate(theta[None])[1].reshape(-1, outputs)
                theta = theta - (basis.recipes.T @ (basis.recipes @ gradient)).ravel()
            loss = float(view.evaluate(theta[None])[0][0])
        return Refit(basis.size, loss if loss > _EXACT * self.total else 0.0, coordinates, theta)
