"""The smooth part of the objective: loss, gradient and Hessian at given coefficients.

Coordinate j·K + k is column j's coefficient for output k; the intercept is the last column.
"""

from abc import ABC, abstractmethod

import numpy as np
import pandas as pd

from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.design.dense import Dense
from shrinkpath.families.base import Family, Likelihood
from shrinkpath.families.outcome import Outcome
from shrinkpath.lazy import lazy
from shrinkpath.solver.couplings import class_hessian, risk_set_means

# Rows in a chunk, so that a batch's linear predictors stay in cache.
CHUNK_ROWS = 4096
# A float32 Hessian is wrong by about 1e-6 of its diagonal, which must not make it indefinite.
_SINGLE_JITTER, _DOUBLE_JITTER = 1e-5, 1e-12


class View(ABC):
    """The problem with all but some coordinates held at zero."""

    coordinates: np.ndarray
    hessian_cost: float = 0.0  # in evaluations of one λ

    @abstractmethod
    def evaluate(self, theta: np.ndarray, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each row of θ's loss, and its gradient on these coordinates, or on all if `whole`."""

    @abstractmethod
    def hessian(self, theta: np.ndarray, rough: bool = False, expected: bool = False) -> np.ndarray:
        """The Hessian at one θ. A `rough` one may be float32; `expected` asks for Fisher's information."""

    @abstractmethod
    def reach(self, move: np.ndarray) -> float:
        """The largest change that this move of θ makes in any row's linear predictor."""

    def gram(self, first: int = 0) -> np.ndarray:
        """For least squares: the rows from `first` on of the columns' Gram matrix, which all responses share."""
        raise NotImplementedError

    def separates(self, theta: np.ndarray) -> bool:
        """Whether this θ is known to order the responses perfectly."""
        return False

    def precise(self) -> "View":
        """The same view, with gradients from the rows themselves where it has used their sums."""
        return self


class Problem(ABC):
    n: int
    outputs: int
    size: int
    stored: int  # the numbers that one evaluation reads
    quadratic: bool
    batch = 16  # the λ to take together when every coordinate is in play

    @abstractmethod
    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> View:
        """A view of these coordinates. `known` is a view of the first of them, to save work."""


class RowProblem(Problem):
    """A standardised design and an outcome in memory."""

    def __init__(
        self, design: Design, outcome: Outcome, family: Family, total_weight: float, lambda_count: int = 16
    ) -> None:
        self.chunk_rows = CHUNK_ROWS * max(1, 8 // lambda_count)  # longer for few λ, to spare calls
        self.design, self.outcome, self.family, self.total_weight = design, outcome, family, total_weight
        self.outputs = len(outcome.y) if family.multiple else 1
        self.n, self.size, self.quadratic = design.n, design.p * self.outputs, family.quadratic
        # Rows without weight borrow another's η, or an overflow there would turn 0 × ∞ into NaN.
        self.idle = None if self.quadratic or outcome.weights.all() else (outcome.weights == 0).nonzero()[0]

    @property
    def stored(self) -> int:  # type: ignore[override]
        return self.design.stored

    @lazy
    def likelihood(self) -> Likelihood:
        return self.family.likelihood(self.outcome, self.total_weight)

    @lazy
    def correlated(self) -> bool:
        """Whether the Gram matrix's eigenvalues spread well beyond those of independent columns, by random probes."""
        design = self.design
        fitted = design.dot(np.random.default_rng(0).integers(0, 2, (8, design.p)) - 0.5)
        weighted = fitted * self.outcome.weights
        images = design.tdot(weighted)
        spread = 2 * design.p * np.vdot(images, images) / np.vdot(fitted, weighted) ** 2
        return bool(spread > 1.5 * (1 + design.p / self.n))

    @lazy
    def chunks(self) -> list[tuple[slice, "RowProblem"]]:
        count = self.n // max(self.chunk_rows // self.outputs, 1024) if self.family.by_rows else 1
        if count > 1:
            count = min(count, self.stored // (64 * self.design.p + 1)) // 2 * 2
        if count <= 1:
            return []
        return [
            (
                rows,
                RowProblem(self.design.rows(rows), self.outcome.rows(rows), self.family, self.total_weight),
            )
            for rows in parallel.runs(self.n, count)
            if self.outcome.weights[rows].any()
        ]

    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> "RowView":
        return RowView(self, coordinates, known.design if isinstance(known, RowView) else None)

    def predictor(self, design: Design, coefs: np.ndarray) -> np.ndarray:
        eta = design.dot(coefs).reshape(-1, self.outputs, self.n)
        if self.outcome.offset is not None:
            eta += self.outcome.offset
        if self.idle is not None:
            eta[..., self.idle] = eta[..., self.outcome.weights.argmax(), None]
        return eta

    def as_moments(self) -> "MomentProblem":
        """A quadratic problem reduced to its sums, after which no step reads the rows."""
        sums = self.design.gram_beside(self.outcome.y, self.outcome.weights / self.total_weight)
        return MomentProblem(sums, self.outputs, self.n, self)


class RowView(View):
    def __init__(self, problem: RowProblem, coordinates: np.ndarray, known: Design | None) -> None:
        self.problem, self.coordinates, self.outputs = problem, coordinates, problem.outputs
        columns = coordinates
        if self.outputs > 1:
            self.output_of = coordinates % self.outputs
            self.column_of, columns = pd.factorize(coordinates // self.outputs)
        self.design = problem.design.compact(columns, known)

    @property
    def hessian_cost(self) -> float:  # type: ignore[override]
        size, n = len(self.coordinates), self.problem.n
        per_row = self.design.stored / n * self.outputs + 1
        building = n * per_row * (per_row / 16 + 4 if per_row > size / 2 else 4 * per_row)
        return (building + size**3 / 10 + 1e6) / (n * (per_row + 20) + 4 * size**2 + 3e4)

    @lazy
    def _chunks(self) -> list[tuple[Design, RowProblem]]:
        return [(self.design.rows(rows), chunk) for rows, chunk in self.problem.chunks]

    def _coefs(self, theta: np.ndarray) -> np.ndarray:
        """One row for each λ and output, one column for each column of the design."""
        if self.outputs == 1:
            return theta
        coefs = np.zeros((len(theta), self.outputs, self.design.p))
        coefs[:, self.output_of, self.column_of] = theta
        return coefs.reshape(len(theta) * self.outputs, -1)

    def predictor(self, theta: np.ndarray) -> np.ndarray:
        return self.problem.predictor(self.design, self._coefs(theta))

    def evaluate(self, theta: np.ndarray, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        coefs = self._coefs(theta)

        def sums(part: tuple[Design, RowProblem]) -> tuple[np.ndarray, np.ndarray]:
            design, rows = part
            loss, slopes = rows.likelihood.evaluate(rows.predictor(design, coefs))
            return loss, (rows.design if whole else design).tdot(slopes.reshape(-1, rows.n))

        if self._chunks:
            (loss, gradient), *others = parallel.map_over(sums, self._chunks)
            for more_loss, more_gradient in others:
                loss += more_loss
                gradient += more_gradient
        else:
            loss, gradient = sums((self.design, self.problem))
        if self.outputs == 1:
            return loss, gradient
        gradient = gradient.reshape(len(theta), self.outputs, -1)
        if whole:
            return loss, gradient.transpose(0, 2, 1).reshape(len(theta), -1)
        return loss, np.ascontiguousarray(gradient[:, self.output_of, self.column_of])

    def hessian(self, theta: np.ndarray, rough: bool = False, expected: bool = False) -> np.ndarray:
        likelihood, size = self.problem.likelihood, len(self.coordinates)
        if self.problem.quadratic:
            gram = self.gram()
            return gram if self.outputs == 1 else _for_outputs(gram, self.column_of, self.output_of)
        eta = self.predictor(theta[None])
        diagonal = self.row_curvature(eta, expected)[0]
        single = rough and self.problem.n * size * size > 3e7 and 1e-20 < diagonal.sum() < 1e20
        if self.outputs == 1:
            out = self.design.gram(diagonal[0], single)
        else:
            out = class_hessian(
                self.design, self.column_of, self.output_of, diagonal, likelihood.coupling(eta[0]), single
            )
        out.flat[:: size + 1] *= 1 + (_SINGLE_JITTER if single else _DOUBLE_JITTER)
        if not self.problem.family.has_intercept:
            means = risk_set_means(self.design, likelihood, eta[0], rough, self.problem.outcome.strata is not None)
            out -= means @ means.T
        return out

    def row_curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        """With a floor, or rounding error in the gradient of perfectly fitted rows would drive huge steps."""
        likelihood = self.problem.likelihood
        diagonal = likelihood.curvature(eta, expected)
        return np.maximum(diagonal, 1e-14 * diagonal.sum(axis=2, keepdims=True) * likelihood.weights)

    def gram(self, first: int = 0) -> np.ndarray:
        weights = self.problem.likelihood.weights
        return (
            self.design.select(slice(first, None)).cross(self.design, weights) if first else self.design.gram(weights)
        )

    def separates(self, theta: np.ndarray) -> bool:
        outcome, family = self.problem.outcome, self.problem.family
        return not family.quadratic and family.separates(outcome, self.design.dot(self._coefs(theta[None])))

    def reach(self, move: np.ndarray) -> float:
        change = self.design.dot(self._coefs(move[None]))
        return float(np.abs(change).max(where=self.problem.outcome.weights > 0, initial=0))


class MomentProblem(Problem):
    """Least squares from the weighted Gram matrix of the columns and, after them, the responses."""

    quadratic = True

    def __init__(self, sums: np.ndarray, outputs: int, n: int, rows: Problem | None) -> None:
        p = len(sums) - outputs
        self.gram, self.products, self.squares = sums[:p, :p].copy(), sums[:p, p:].ravel(), sums[p:, p:].trace()
        self.outputs, self.size, self.stored, self.n, self.rows = outputs, p * outputs, p * p, n, rows
        self.multiplier = Dense(self.gram, by_column=False)

    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> "MomentView":
        return MomentView(self, coordinates)


class MomentView(View):
    def __init__(self, problem: MomentProblem, coordinates: np.ndarray, rows: View | None = None) -> None:
        self.problem, self.coordinates, self.rows = problem, coordinates, rows
        self.whole = len(coordinates) == problem.size and bool((coordinates[1:] > coordinates[:-1]).all())

    def evaluate(self, theta: np.ndarray, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if self.rows is not None:
            return self.rows.evaluate(theta, whole)
        problem, coefs = self.problem, theta
        if not self.whole:
            coefs = np.zeros((len(theta), problem.size))
            coefs[:, self.coordinates] = theta
        if problem.outputs == 1:
            gradient = problem.multiplier.dot(coefs)
        else:
            by_output = coefs.reshape(len(theta), -1, problem.outputs).swapaxes(1, 2)
            products = problem.multiplier.dot(by_output.reshape(len(theta) * problem.outputs, -1))
            gradient = products.reshape(by_output.shape).swapaxes(1, 2).reshape(len(theta), -1)
        gradient -= problem.products
        loss = (problem.squares + np.vecdot(coefs, gradient - problem.products)) / 2
        return loss, gradient if whole or self.whole else gradient.take(self.coordinates, axis=1)

    def hessian(self, theta: np.ndarray, rough: bool = False, expected: bool = False) -> np.ndarray:
        if self.whole and self.problem.outputs == 1:
            return self.problem.gram
        return _for_outputs(self.problem.gram, *np.divmod(self.coordinates, self.problem.outputs))

    def gram(self, first: int = 0) -> np.ndarray:
        columns = self.coordinates[:: self.problem.outputs] // self.problem.outputs
        return self.problem.gram[first:] if self.whole else self.problem.gram[columns[first:, None], columns]

    def reach(self, move: np.ndarray) -> float:
        return float(np.sqrt(abs(move @ self.hessian(move) @ move)))

    def precise(self) -> View:
        if self.rows is not None or self.problem.rows is None:
            return self
        return MomentView(self.problem, self.coordinates, self.problem.rows.restrict(self.coordinates))


def _for_outputs(gram: np.ndarray, columns: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The Hessian of several least-squares problems that share a design."""
    return gram.take(columns, axis=0).take(columns, axis=1) * (outputs[:, None] == outputs)
