"""An orthonormal basis for the columns of a changing model, kept from their products alone."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkpath.fitting.objective import Objective
from shrinkpath.kernels.branching import DEPENDENT
from shrinkpath.kernels.elimination import add_basis_vector, add_outer_products, quadratic_forms
from shrinkpath.methods.subsets.terms import Terms
from shrinkpath.solver.problems import MomentProblem, Problem

# The whole Gram matrix is formed for up to this many columns, or for twice as many as a model may hold.
_ALWAYS_WHOLE = 500
# An aliased column leans on another if it takes more than this multiple of it.
_LEANS = 1e-7


class Gram:
    """The products of the solver's columns: a matrix, or for wide data a row at a time from a least-squares problem."""

    def __init__(self, objective: Objective, terms: Terms, source: np.ndarray | Problem, scale: float = 0.0) -> None:
        """`scale` is the size of a typical column's square, where rounding error may be all that there is of one."""
        self._source, self._unit = source, objective.coefficient_unit
        scaling, statistics = objective.scaling, objective.sample.statistics
        self.count = len(scaling.columns)
        if isinstance(source, np.ndarray):
            self.squares = source.diagonal()
        else:
            mean, deviation = statistics.mean[scaling.columns], statistics.deviation[scaling.columns]
            self.squares = (np.hypot(mean - scaling.center, deviation) / scaling.unit) ** 2
        self.floors = DEPENDENT * np.maximum(self.squares, scale)
        self.blocks = self.squares[terms.starts[:-1]].repeat(terms.widths**2)  # each term's own products
        ends = np.cumsum(terms.widths**2)
        for term in np.flatnonzero(terms.widths > 1).tolist():
            self.blocks[ends[term] - terms.widths[term] ** 2 : ends[term]] = self.among(terms.columns(term)).ravel()

    @staticmethod
    def suits_whole(objective: Objective, capacity: int) -> bool:
        is_formed = isinstance(objective.solver.problem, MomentProblem)
        return is_formed or len(objective.scaling.columns) <= max(_ALWAYS_WHOLE, 2 * capacity)

    def among(self, columns: np.ndarray) -> np.ndarray:
        source = self._source
        if isinstance(source, np.ndarray):
            return source[np.ix_(columns, columns)]
        return source.restrict(columns * source.outputs).hessian(np.zeros(len(columns)))

    def row(self, column: int) -> np.ndarray:
        source = self._source
        if isinstance(source, np.ndarray):
            return source[column]
        view = source.restrict(np.array([column * source.outputs]))
        _, gradients = view.evaluate(np.array([[self._unit], [0.0]]), whole=True)
        return (gradients[0] - gradients[1])[:: source.outputs][: self.count] / self._unit


class Changes(NamedTuple):
    """What moving each term alone would do."""

    squares: np.ndarray  # by term: the change in the residual sum of squares, without its sign
    ranks: np.ndarray  # by term: the change in size, likewise
    columns: np.ndarray  # a mask of the columns that would enter or leave the basis


class Basis:
    """Adding a column is a step of Cholesky's method, and removing one is a reflection.

    A column of a chosen term is active unless the active ones before it span it. Then it is aliased, and takes no part
    until a column that it leans on leaves.
    """

    def __init__(self, gram: Gram, terms: Terms, capacity: int, products: np.ndarray, total: float) -> None:
        """`products` are those of the responses with the columns, and `total` is the responses' sum of squares."""
        self.gram, self.terms = gram, terms
        self.chosen = np.zeros(terms.count, bool)
        self.size = 0
        self.rss = total
        self.scores = products.copy()  # by response: the residual's product with each column
        self.least_pivot = 1.0  # the smallest share of its sum of squares that a column has brought in
        self._blocks = gram.blocks.copy()  # of the columns' residuals
        self._active = np.empty(capacity, np.int64)
        # By basis vector: its products with the columns and with the responses, and its coefficients on the active.
        self._loadings = np.empty((capacity, gram.count))
        self._effects = np.empty((capacity, len(products)))
        self._recipes = np.zeros((capacity, capacity))
        self._coefficients = np.zeros((capacity, len(products)))
        for term in np.flatnonzero(terms.forced).tolist():
            self.add(term)

    def copy(self) -> "Basis":
        return copy.deepcopy(self, {id(self.gram): self.gram, id(self.terms): self.terms})

    @property
    def active(self) -> np.ndarray:
        return self._active[: self.size]

    @property
    def loadings(self) -> np.ndarray:
        return self._loadings[: self.size]

    @property
    def recipes(self) -> np.ndarray:
        """R, for which RᵀR is the inverse of the active columns' Gram matrix."""
        return self._recipes[: self.size, : self.size]

    def coefficients(self) -> np.ndarray:
        """By active column and response."""
        return self._coefficients[: self.size].copy()

    def add(self, term: int) -> None:
        self.chosen[term] = True
        for column in range(self.terms.starts[term], self.terms.starts[term + 1]):
            self._activate(column)

    def remove(self, term: int) -> None:
        self.chosen[term] = False
        for slot in np.flatnonzero(self.terms.of_column[self.active] == term)[::-1]:
            self._deactivate(slot)
        for column in self._aliased():
            self._activate(column)

    def move_to(self, chosen: np.ndarray) -> None:
        for term in np.flatnonzero(self.chosen & ~chosen).tolist():
            self.remove(term)
        for term in np.flatnonzero(chosen & ~self.chosen).tolist():
            self.add(term)

    def _aliased(self) -> np.ndarray:
        aliased = self.chosen[self.terms.of_column]
        aliased[self.active] = False
        return np.flatnonzero(aliased)

    def _activate(self, column: int) -> None:
        size, gram = self.size, self.gram
        known = self.loadings[:, column].copy()
        pivot = gram.squares[column] - known @ known
        if pivot <= gram.floors[column] or size == len(self._active):
            return
        self.least_pivot = min(self.least_pivot, pivot / gram.squares[column])
        self._loadings[size] = gram.row(column)
        self._effects[size] = self.scores[:, column]
        add_basis_vector(known, pivot**-0.5, self._loadings, self._effects, self._recipes, self._coefficients)
        self._active[size] = column
        self._update_residuals(-1.0, size)
        self.size += 1

    def _deactivate(self, slot: int) -> None:
        """Reflect the basis so that only its last vector uses this column, and give that vector up."""
        last = self.size - 1
        normal = self.recipes[:, slot].copy()
        normal[last] += np.copysign(np.linalg.norm(normal), normal[last])
        normal *= np.sqrt(2 / (normal @ normal))
        for matrix in (self.loadings, self._effects[: self.size], self.recipes):
            matrix -= np.outer(normal, normal @ matrix)
        self._update_residuals(1.0, last)
        self.recipes[:, slot] = self.recipes[:, last]
        self._active[slot] = self._active[last]
        self.recipes[:, last] = 0
        self.size = last
        self._coefficients[:last] = self.recipes.T @ self._effects[:last]
        self._coefficients[last] = 0

    def _update_residuals(self, sign: float, vector: int) -> None:
        effect = self._effects[vector]
        self.rss += sign * float(effect @ effect)
        self.scores += (sign * effect)[:, None] * self._loadings[vector]
        add_outer_products(sign, self._loadings[vector : vector + 1], self.terms.starts, self._blocks)

    def additions(self) -> Changes:
        return self._additions(self._blocks, self.scores)

    def _additions(self, blocks: np.ndarray, scores: np.ndarray) -> Changes:
        terms = self.terms
        squares, independent = np.empty(terms.count), np.empty(self.gram.count, bool)
        quadratic_forms(blocks, terms.starts, scores, self.gram.floors, squares, independent)
        return Changes(squares, np.bincount(terms.of_column[independent], minlength=terms.count), independent)

    def removals(self) -> Changes:
        """Right for every term but the `entangled`."""
        order = np.argsort(self.active)
        ranks = np.bincount(self.terms.of_column[self.active], minlength=self.terms.count)
        starts = np.append(0, np.cumsum(ranks))
        blocks, squares = np.zeros(ranks @ ranks), np.empty(self.terms.count)
        add_outer_products(1.0, self.recipes.take(order, axis=1), starts, blocks)
        coefficients = self.coefficients().T.take(order, axis=1)
        quadratic_forms(blocks, starts, coefficients, np.zeros(self.size), squares, np.empty(self.size, bool))
        active = np.zeros(self.gram.count, bool)
        active[self.active] = True
        return Changes(squares, ranks, active)

    def entangled(self) -> np.ndarray:
        """A mask of the terms whose removal would make an aliased column of another term active."""
        aliased, of_column = self._aliased(), self.terms.of_column
        leans = np.abs(self.recipes.T @ self.loadings[:, aliased]) > _LEANS
        leans &= of_column[self.active, None] != of_column[aliased]
        mask = np.zeros(self.terms.count, bool)
        mask[of_column[self.active[leans.any(axis=1)]]] = True
        return mask

    def without(self, term: int) -> "Basis":
        other = self.copy()
        other.remove(term)
        return other

    def exchanges(self, leaving: np.ndarray) -> Iterator[tuple[int, float, int, Changes]]:
        """For each of these terms: itself, the RSS and the size without it, and the `additions` to that model."""
        slots = [np.flatnonzero(self.terms.of_column[self.active] == term) for term in leaving]
        # The directions that only this term's columns reach.
        parts = [self.recipes[:, own] for own in slots]
        parts = [part / np.linalg.norm(part) if part.shape[1] < 2 else np.linalg.qr(part)[0] for part in parts]
        directions = np.hstack([np.empty((self.size, 0)), *parts]).T
        loadings, effects = directions @ self.loadings, directions @ self._effects[: self.size]
        stop = 0
        for term, own in zip(leaving.tolist(), slots, strict=True):
            rows = slice(stop, stop + len(own))
            stop = rows.stop
            blocks = self._blocks.copy()
            add_outer_products(1.0, loadings[rows], self.terms.starts, blocks)
            additions = self._additions(blocks, self.scores + effects[rows].T @ loadings[rows])
            yield term, self.rss + float(np.vdot(effects[rows], effects[rows])), self.size - len(own), additions
