"""The smooth part of the objective: loss, gradient and Hessian at given coefficients.

Coordinate j·K + k is column j's coefficient for output k; the intercept is the last column.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shrinkpath import costs, parallel
from shrinkpath.design import Design
from shrinkpath.design.dense import Dense
from shrinkpath.design.slabs import Slabs, in_tiles
from shrinkpath.families.base import Family, Likelihood
from shrinkpath.families.compiled import CompiledLikelihood
from shrinkpath.families.outcome import Outcome
from shrinkpath.kernels import lanes
from shrinkpath.lazy import lazy
from shrinkpath.penalties import Penalty
from shrinkpath.solver.couplings import class_hessian, class_hessian_from_pairs, risk_set_means
from shrinkpath.solver.margins import Margins, margins, unweighted

# A float32 Hessian is wrong by about 1e-6 of its diagonal, which must not make it indefinite.
_SINGLE_JITTER, _DOUBLE_JITTER = 1e-5, 1e-12
# The least curvature of a row, as a share of the mean.
_CURVATURE_FLOOR = 1e-14


class View(ABC):
    """The problem with all but some coordinates held at zero."""

    problem: "Problem"
    coordinates: np.ndarray
    hessian_cost: float = 0.0  # in proximal Newton steps for one λ
    has_rough_copy = False

    @abstractmethod
    def evaluate(self, theta: np.ndarray, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each row of θ's loss, and its gradient on these coordinates, or on all if `whole`."""

    def survey(self, theta: np.ndarray, lambdas: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        """`evaluate` on all coordinates, for a certificate.

        The gradient may be an estimate for a block that is outside the view and is proved not to violate.
        """
        return self.evaluate(theta, whole=True)

    def evaluate_roughly(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`evaluate` to about seven digits, if the view `has_rough_copy`."""
        raise NotImplementedError

    @abstractmethod
    def hessian(self, theta: np.ndarray, rough: bool = False, expected: bool = False) -> np.ndarray:
        """The Hessian at one θ. A `rough` one may be float32; `expected` asks for Fisher's information."""

    @abstractmethod
    def reach(self, move: np.ndarray) -> float:
        """The largest change that this move of θ makes in any row's linear predictor."""

    def gram(self, first: int = 0) -> np.ndarray:
        """For least squares: the rows from `first` on of the columns' Gram matrix, which all responses share."""
        raise NotImplementedError

    def margins(self, direction: np.ndarray, most: int) -> Margins:
        """Except for least squares: how far the loss is from falling for ever along this direction."""
        raise NotImplementedError

    def reference_hessian(self) -> np.ndarray:
        """Except for least squares: a Hessian summed over equal rows, which is singular only where the loss is flat."""
        raise NotImplementedError

    def precise(self) -> "View":
        """The same view, with gradients from the rows themselves where it has used their sums."""
        return self


class Problem(ABC):
    """A loss as a function of θ. It is reached through views of some coordinates."""

    n: int  # rows
    outputs: int  # classes or responses
    size: int  # coordinates
    stored: int  # the numbers that one evaluation reads
    quadratic: bool
    batch = costs.BATCH  # the λ to take together when every coordinate is in play
    estimates_gradients = False  # in a `survey`

    @property
    def rows_used(self) -> int:
        """The rows of positive weight."""
        return self.n

    @abstractmethod
    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> View:
        """A view of these coordinates. `known` is a view of the first of them, to save work."""


class RowProblem(Problem):
    """A standardised design and an outcome in memory."""

    def __init__(
        self, design: Design, outcome: Outcome, family: Family, total_weight: float, lambda_count: int = 16
    ) -> None:
        self.design = design
        self.outcome = outcome
        self.family = family
        self.total_weight = total_weight
        self.lambda_count = lambda_count
        self.n = design.n
        self.outputs = len(outcome.y) if family.multiple else 1
        self.size = design.p * self.outputs
        self.quadratic = family.quadratic
        # Rows without weight borrow another's η, or an overflow there would turn 0 × ∞ into NaN.
        self.idle = None if self.quadratic or outcome.weights.all() else (outcome.weights == 0).nonzero()[0]

    @property
    def rows_used(self) -> int:
        return int(np.count_nonzero(self.outcome.weights))

    @property
    def stored(self) -> int:  # type: ignore[override]
        return self.design.stored

    @lazy
    def estimates_gradients(self) -> bool:
        return self.design.is_dense and costs.suits_coarse_copy(self.n, self.design.p, self.lambda_count)

    @lazy
    def likelihood(self) -> Likelihood:
        return self.family.likelihood(self.outcome, self.total_weight)

    @lazy
    def correlated(self) -> bool:
        """Whether the Gram matrix's eigenvalues spread well beyond those of independent columns, by random probes."""
        # A working set seldom has more columns than rows, so that many are enough to probe.
        design = self.design.compact(np.arange(min(self.design.p, self.n)))
        probes = np.random.default_rng(0).integers(0, 2, (costs.CORRELATION_PROBES, design.p)) - 0.5
        fitted = design.dot(probes)
        weighted = fitted * self.outcome.weights
        images = design.tdot(weighted)
        spread = costs.CORRELATION_PROBES / 4 * design.p * np.vdot(images, images) / np.vdot(fitted, weighted) ** 2
        return bool(spread > costs.CORRELATED_SPREAD * (1 + design.p / self.n))

    @lazy
    def chunks(self) -> list[tuple[slice, "RowProblem"]]:
        """The rows in parts whose losses add up, for the cache and for threads. Empty if one part is best."""
        if not self.family.by_rows:
            return []
        count = costs.chunk_count(self.n, self.design.p, self.stored, self.outputs, self.lambda_count)
        if count <= 1:
            return []
        return [
            (rows, RowProblem(self.design.rows(rows), self.outcome.rows(rows), self.family, self.total_weight))
            for rows in in_tiles(self.n, count)
            if self.outcome.weights[rows].any()
        ]

    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> "RowView":
        return RowView(self, coordinates, known.design if isinstance(known, RowView) else None)

    def predictor(self, design: Design | Slabs, coefs: np.ndarray) -> np.ndarray:
        """η by λ, output and row."""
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
    """Some coordinates of a `RowProblem`, with their columns stored for quick products."""

    problem: RowProblem

    def __init__(self, problem: RowProblem, coordinates: np.ndarray, known: Design | None) -> None:
        self.problem = problem
        self.coordinates = coordinates
        self.outputs = problem.outputs
        self.columns = coordinates
        if self.outputs > 1:
            self.output_of = coordinates % self.outputs
            self.column_of, self.columns = pd.factorize(coordinates // self.outputs)
        self.design = problem.design.compact(self.columns, known)

    @property
    def hessian_cost(self) -> float:  # type: ignore[override]
        return costs.hessian_cost(self.problem.n, self.design.stored, self.outputs, len(self.coordinates))

    @lazy
    def _chunks(self) -> list[tuple[Design, RowProblem]]:
        return [(self.design.rows(rows), chunk) for rows, chunk in self.problem.chunks]

    @lazy
    def has_rough_copy(self) -> bool:
        return self.design.is_dense and costs.suits_rough_copy(self.problem.n, self.design.p, self.outputs)

    @lazy
    def _rough_copy(self) -> Slabs:
        return Slabs.of(self.design)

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
        return self._summed(self._chunks or [(self.design, self.problem)], theta, whole)

    def evaluate_roughly(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        likelihood = self.problem.likelihood
        if isinstance(likelihood, CompiledLikelihood):
            offset = self.problem.outcome.offset
            loss, products = self._rough_copy.evaluate(self._coefs(theta), likelihood.row_loss, offset)
            return loss - likelihood.saturated, self._on_own_coordinates(products)
        chunks = [(self._rough_copy.rows(rows), chunk) for rows, chunk in self.problem.chunks]
        return self._summed(chunks or [(self._rough_copy, self.problem)], theta, whole=False)

    def _summed(
        self, chunks: Sequence[tuple[Design | Slabs, RowProblem]], theta: np.ndarray, whole: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        has_idle_threads = len(chunks) == 1 and self.problem.n > costs.ROWS_FOR_A_THREAD and parallel.available() > 1
        if has_idle_threads and len(theta) > lanes.WIDTH:  # the loss is not cut by rows, so they share the λ
            parts = parallel.map_over(lambda pack: self._summed(chunks, theta[pack], whole), lanes.packs(len(theta)))
            losses, gradients = zip(*parts, strict=True)
            return np.concatenate(losses), np.concatenate(gradients)
        coefs = self._coefs(theta)

        def sums(chunk: tuple[Design | Slabs, RowProblem]) -> tuple[np.ndarray, np.ndarray]:
            design, rows = chunk
            loss, by_row = rows.likelihood.evaluate(rows.predictor(design, coefs))
            return loss, (rows.design if whole else design).tdot(by_row.reshape(-1, rows.n))

        (loss, gradient), *others = parallel.map_over(sums, chunks)
        for more_loss, more_gradient in others:
            loss += more_loss
            gradient += more_gradient
        return loss, self._by_coordinate(gradient) if whole else self._on_own_coordinates(gradient)

    def _on_own_coordinates(self, products: np.ndarray) -> np.ndarray:
        """As `_by_coordinate`, from products with the view's columns."""
        if self.outputs == 1:
            return products
        by_output = products.reshape(-1, self.outputs, products.shape[1])
        return np.ascontiguousarray(by_output[:, self.output_of, self.column_of])

    def _by_coordinate(self, products: np.ndarray) -> np.ndarray:
        """From a row for each λ and output, to one for each λ."""
        if self.outputs == 1:
            return products
        by_output = products.reshape(-1, self.outputs, products.shape[1])
        return by_output.transpose(0, 2, 1).reshape(len(by_output), -1)

    def survey(self, theta: np.ndarray, lambdas: np.ndarray, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
        problem = self.problem
        if not problem.estimates_gradients:
            return self.evaluate(theta, whole=True)
        design = problem.design
        loss, by_row = problem.likelihood.evaluate(self.predictor(theta))
        by_row = by_row.reshape(-1, problem.n)
        products, errors = design.estimated_tdot(by_row)
        errors = errors.reshape(len(theta), -1).max(axis=1)
        lengths = design.lengths if self.outputs == 1 else design.lengths.repeat(self.outputs)
        blocks = penalty.may_violate(lambdas, self._by_coordinate(products), errors, lengths)
        doubtful = np.zeros(design.p, bool)
        doubtful[penalty.coordinates(blocks) // self.outputs] = True
        doubtful[self.columns] = False
        columns = doubtful.nonzero()[0]
        if len(columns) > costs.MOST_DOUBTFUL * design.p:
            return loss, self._by_coordinate(design.tdot(by_row))
        products[:, self.columns] = self.design.tdot(by_row)
        if len(columns):
            products[:, columns] = by_row @ design.select(columns).dense().T
        return loss, self._by_coordinate(products)

    def hessian(self, theta: np.ndarray, rough: bool = False, expected: bool = False) -> np.ndarray:
        if self.problem.quadratic:
            gram = self.gram()
            return gram if self.outputs == 1 else _for_outputs(gram, self.column_of, self.output_of)
        likelihood = self.problem.likelihood
        size = len(self.coordinates)
        from_copy = rough and self.has_rough_copy
        eta = self.problem.predictor(self._rough_copy if from_copy else self.design, self._coefs(theta[None]))
        diagonal = self.row_curvature(eta, expected)[0]
        large = self.problem.n * size * size > costs.SINGLE_PRECISION_WORK
        single = rough and large and 1e-20 < diagonal.sum() < 1e20  # well within the range of float32
        if self.outputs == 1:
            out = self._rough_copy.gram(diagonal[0]) if single and from_copy else self.design.gram(diagonal[0], single)
        elif single and from_copy and size == self.problem.size:
            out = class_hessian_from_pairs(self._rough_copy, likelihood.coupling(eta[0]))
        else:
            coupling = likelihood.coupling(eta[0])
            out = class_hessian(self.design, self.column_of, self.output_of, diagonal, coupling, single)
        if not expected:  # the information must keep its digits when the risk sets' means come off
            out.flat[:: size + 1] *= 1 + (_SINGLE_JITTER if single else _DOUBLE_JITTER)
        if not self.problem.family.has_intercept:
            means = risk_set_means(self.design, likelihood, eta[0], rough, self.problem.outcome.strata is not None)
            means = means.astype(out.dtype, copy=False)
            out -= means @ means.T
        return out

    def row_curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        """With a floor, or rounding error in the gradient of perfectly fitted rows would drive huge steps."""
        likelihood = self.problem.likelihood
        diagonal = likelihood.curvature(eta, expected)
        return np.maximum(diagonal, _CURVATURE_FLOOR * diagonal.sum(axis=2, keepdims=True) * likelihood.weights)

    def gram(self, first: int = 0) -> np.ndarray:
        weights = self.problem.likelihood.weights
        if first == 0:
            return self.design.gram(weights)
        return self.design.select(slice(first, None)).cross(self.design, weights)

    def margins(self, direction: np.ndarray, most: int) -> Margins:
        change = self.design.dot(self._coefs(direction[None]))
        found = margins(self.design, self.problem.outcome, self.problem.family, change, most)
        if self.outputs == 1:
            return found._replace(violated=found.violated[:, 0], total=found.total[0])
        own = self.output_of, self.column_of
        return found._replace(violated=found.violated[:, *own], total=found.total[own])

    def reference_hessian(self) -> np.ndarray:
        problem = self.problem
        outcome = unweighted(problem.outcome)
        if self.outputs == 1 and problem.family.has_intercept:
            return self.design.gram(outcome.weights)
        view = RowProblem(problem.design, outcome, problem.family, 1.0).restrict(self.coordinates)
        out = view.hessian(np.zeros(len(self.coordinates)))
        out.flat[:: len(out) + 1] /= 1 + _DOUBLE_JITTER
        return out

    def reach(self, move: np.ndarray) -> float:
        change = self.design.dot(self._coefs(move[None]))
        return float(np.abs(change).max(where=self.problem.outcome.weights > 0, initial=0))


class MomentProblem(Problem):
    """Least squares from the weighted Gram matrix of the columns and, after them, the responses."""

    quadratic = True

    def __init__(self, sums: np.ndarray, outputs: int, n: int, rows: Problem | None) -> None:
        p = len(sums) - outputs
        self.gram = sums[:p, :p].copy()
        self.products = sums[:p, p:].ravel()  # Xᵀy, by coordinate
        self.squares = sums[p:, p:].trace()  # yᵀy
        self.n = n
        self.outputs = outputs
        self.size = p * outputs
        self.stored = p * p
        self.rows = rows  # the same problem with its rows, if they are at hand
        self.multiplier = Dense(self.gram, by_column=False)

    @property
    def rows_used(self) -> int:
        return self.n if self.rows is None else self.rows.rows_used

    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> "MomentView":
        return MomentView(self, coordinates)


class MomentView(View):
    """Some coordinates of a `MomentProblem`. Given `rows`, it takes its gradients from them."""

    problem: MomentProblem

    def __init__(self, problem: MomentProblem, coordinates: np.ndarray, rows: View | None = None) -> None:
        self.problem = problem
        self.coordinates = coordinates
        self.rows = rows
        self.whole = len(coordinates) == problem.size and bool((coordinates[1:] > coordinates[:-1]).all())

    def evaluate(self, theta: np.ndarray, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        if self.rows is not None:
            return self.rows.evaluate(theta, whole)
        problem = self.problem
        coefs = theta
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
