"""Effective degrees of freedom: tr H (H + P)⁺ over the free coefficients, less the intercept.

H is the Hessian of the loss and P that of the penalty.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.lazy import lazy
from shrinkpath.fitting.objective import Objective
from shrinkpath.solver.problems import RowProblem
from shrinkpath.solver.row_space import row_factor
from shrinkpath.data.points import Points

# The largest matrix that is factorised at every λ, and the largest that is factorised once for a path.
LARGEST_EACH, LARGEST_ONCE = 1500, 4000
# Eigenvalues below this share of the largest are rounding error.
NEGLIGIBLE = 1e-11


def degrees_of_freedom(
    objective: Objective, points: Points, lambdas: np.ndarray, fixed_ridge: np.ndarray | None = None
) -> np.ndarray:
    """For each point, under the penalty at these λ. At 0 that is for the unpenalised refit of its columns.

    `fixed_ridge` gives each coordinate's ridge weight, in place of a ridge part that scales with λ.
    """
    intercepts, most = objective.intercept_count, objective.observations
    traces = _Traces(objective, points, fixed_ridge)
    if objective.penalty.is_ridge and objective.family.quadratic and (out := traces.of_ridge(lambdas)) is not None:
        return np.clip(out, intercepts, most) - intercepts
    out = np.zeros(len(points))
    countable = (points.lambdas > 0) & ((lambdas == 0) | (is_count(objective) and fixed_ridge is None))
    if countable.any():
        out = _counts(objective, points) + traces.unpenalised_rank()
    for k in (~countable).nonzero()[0].tolist():
        parallel.checkpoint()
        out[k] = traces.at(k, lambdas[k])
    return np.clip(out, intercepts, most) - intercepts


def is_count(objective: Objective) -> bool:
    """Whether the penalty has no curvature, so that each free coefficient counts as 1."""
    return not (objective.penalty.grouped or objective.penalty.blocks.l2.any())


def _counts(objective: Objective, points: Points) -> np.ndarray:
    """The penalised coefficients that are neither zero nor at a bound."""
    spec, free = objective.spec.penalty, points.coefs != 0
    for bounds in (spec.lower, spec.upper):
        if bounds is not None:
            free &= points.coefs != bounds[points.columns]
    if spec.factors is not None:
        free &= spec.factors[points.columns] > 0
    # Adding a constant to a column's coefficient in every class changes no probability.
    return (free.sum(axis=(1, 2)) - objective.family.redundant_outputs * free.all(axis=1).sum(axis=1)).astype(np.float64)


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are not rounding error, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    real = values > NEGLIGIBLE * values.max(initial=0)
    return values[real], vectors[:, real]


def _trace(hessian: np.ndarray, curvature: np.ndarray) -> float:
    total = hessian + curvature
    # Equilibrated, so that neither a huge λ nor a column's units can pass for rank deficiency.
    scale = np.where(total.diagonal() > 0, total.diagonal(), 1) ** -0.5
    scale = np.outer(scale, scale)
    total, hessian = total * scale, hessian * scale
    factor, failed = lapack.dpotrf(total, lower=1)
    if not failed and factor.diagonal().min() > 1e-4:
        inverse = lapack.dpotri(factor, lower=1)[0]  # its lower triangle
        return float(2 * np.sum(inverse * hessian) - inverse.diagonal() @ hessian.diagonal())
    values, vectors = spectrum(total)
    return float(np.sum(hessian @ vectors * vectors / values) if curvature.any() else len(values))


class _Traces:
    """The trace at the points of one points, intercept included, by the cheapest route."""

    def __init__(self, objective: Objective, points: Points, fixed_ridge: np.ndarray | None) -> None:
        self.fixed_ridge = fixed_ridge
        self.objective, self.points, self.penalty = objective, points, objective.penalty
        self.rows = objective.sample.in_memory
        self._factors: dict[bytes, np.ndarray] = {}

    @lazy
    def _unpenalised(self) -> np.ndarray:
        return self.penalty.by_coordinate(self.penalty.unpenalised)

    @lazy
    def _ridge_weights(self) -> np.ndarray:
        if self.fixed_ridge is not None:
            return self.fixed_ridge
        return self.penalty.by_coordinate(self.penalty.blocks.l2)

    def _theta(self, k: int) -> np.ndarray:
        return self.objective.theta(self.points.take([k]))[0]

    def _inside(self, theta: np.ndarray) -> np.ndarray:
        margin = 1e-12 * np.abs(theta)  # a bound has been through the data's units and back
        return (theta - margin > self.penalty.blocks.lower) & (theta + margin < self.penalty.blocks.upper)

    def unpenalised_rank(self) -> np.ndarray:
        """By point: unpenalised columns may be collinear, or at a bound."""
        count, objective = len(self.points), self.objective
        if self._unpenalised.sum() == objective.scaling.intercept * objective.outputs:
            return np.full(count, objective.intercept_count)
        ranks: dict[bytes, float] = {}
        out = []
        for k in range(count if self.penalty.bounded else 1):
            theta = self._theta(k)
            free = (self._unpenalised & self._inside(theta)).nonzero()[0]
            if (key := free.tobytes()) not in ranks:
                ranks[key] = len(free)
                if 0 < len(free) <= LARGEST_ONCE:
                    ranks[key] = _trace(self._hessian(theta, free), np.zeros(1))
            out.append(ranks[key])
        return np.broadcast_to(out, count)

    def _hessian(self, theta: np.ndarray, free: np.ndarray) -> np.ndarray:
        problem = self.objective.solver.problem
        needed = free if problem.quadratic else np.union1d(free, theta.nonzero()[0])
        if len(needed) > 2 * len(free) + 100 and self.rows is not None:
            return self._hessian_of(self._row_problem.design, free, theta)
        places = np.searchsorted(needed, free)
        return problem.restrict(needed).hessian(theta[needed])[np.ix_(places, places)]

    @lazy
    def _row_problem(self) -> RowProblem:
        assert self.rows is not None
        return self.rows.row_problem(self.objective.scaling, self.rows.statistics.weight)

    def _hessian_of(self, design: Design, coordinates: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The Hessian for any design on these rows, at θ's linear predictor."""
        whole = self._row_problem
        outcome = whole.outcome
        if not whole.quadratic:
            coefs = np.ascontiguousarray(theta.reshape(-1, whole.outputs).T)
            outcome = replace(outcome, offset=whole.predictor(whole.design, coefs)[0])
        problem = RowProblem(design, outcome, whole.family, whole.total_weight)
        return problem.restrict(coordinates).hessian(np.zeros(len(coordinates)))

    def _row_factor(self, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """L with L Lᵀ = X diag(1 / weights) Xᵀ: under a plain ridge penalty it fits as these columns do."""
        if (key := columns.tobytes()) not in self._factors:
            self._factors = {key: row_factor(self._row_problem.design.select(columns), weights).matrix}
        return self._factors[key]

    def _ridge_form(self, theta: np.ndarray, free: np.ndarray, largest: int) -> tuple[np.ndarray, np.ndarray] | None:
        """H and the diagonal of P / λ, in the column or the smaller row space. None if both are too big."""
        weights, outputs = self._ridge_weights[free], self.objective.outputs
        n = np.inf if self.rows is None else self.rows.design.n
        reduced = n * outputs + np.count_nonzero(weights == 0)
        if len(free) <= min(1.5 * reduced, largest):
            return self._hessian(theta, free), weights
        if reduced > largest or n * n * len(free) > 50 * largest**3:
            return None
        parts, shrunk = [], []
        output_of: list[int] = []
        for output in range(outputs):
            own = free % outputs == output
            columns, held = free[own] // outputs, weights[own] > 0
            factor = self._row_factor(columns[held], weights[own][held]) if held.any() else np.empty((int(n), 0))
            parts += [factor, self._row_problem.design.select(columns[~held]).dense().T]
            shrunk += [1.0] * factor.shape[1] + [0.0] * int((~held).sum())
            output_of += [output] * (len(shrunk) - len(output_of))
        coordinates = np.arange(len(shrunk)) * outputs + output_of
        return self._hessian_of(Design.plain(np.hstack(parts)), coordinates, theta), np.array(shrunk)

    def of_ridge(self, lambdas: np.ndarray) -> np.ndarray | None:
        """Least squares: Σ e / (e + λ) for every λ, from one set of eigenvalues."""
        size = self.penalty.size
        form = self._ridge_form(np.zeros(size), np.arange(size), LARGEST_ONCE) if size else None
        if form is None:
            return None
        hessian, weights = form
        held = weights > 0
        values, vectors = spectrum(hessian[~held][:, ~held])
        shared = hessian[held][:, ~held] @ (vectors / np.sqrt(values))
        scale = np.outer(weights[held], weights[held]) ** -0.5
        eigenvalues = np.linalg.eigvalsh((hessian[held][:, held] - shared @ shared.T) * scale)
        floor = NEGLIGIBLE * (hessian.diagonal()[held] / weights[held]).max(initial=0)
        eigenvalues = eigenvalues[eigenvalues > max(floor, 1e-14 * eigenvalues.max(initial=0))]
        return len(values) + (eigenvalues / (eigenvalues + lambdas[:, None])).sum(axis=1)

    @lazy
    def _shared_hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        """One Hessian for all points: exact for least squares; the middle point's for distributed rows."""
        if len(self.points) == 1 or not (self.objective.family.quadratic or self.rows is None):
            return None
        ever = np.append(np.isin(self.objective.scaling.columns, self.points.columns), False)
        ever = ever.repeat(self.objective.outputs)[: self.penalty.size] | self._unpenalised
        blocks = (self.penalty.norms(1.0 * ever) > 0) | (self.penalty.thresholds == 0)
        coordinates = self.penalty.coordinates(blocks.nonzero()[0])
        if len(coordinates) > LARGEST_ONCE:
            return None
        return coordinates, self._hessian(self._theta(len(self.points) // 2), coordinates)

    def at(self, k: int, lam: float) -> float:
        penalty, theta = self.penalty, self._theta(k)
        in_play = (penalty.thresholds == 0) | (penalty.norms(theta) > 0)
        blocks = in_play.nonzero()[0]
        coordinates, own = penalty.coordinates(blocks), penalty.restrict(blocks)
        inside = self._inside(theta)[coordinates]
        free, strength = coordinates[inside], lam if self.fixed_ridge is None else 1.0
        if not len(free):
            return 0.0
        bends = lam > 0 and own.grouped and own.blocks.l1.any()
        narrow = bends or len(free) <= 1.5 * self.objective.sample.statistics.n * self.objective.outputs
        if narrow and len(coordinates) <= LARGEST_EACH:
            if (shared := self._shared_hessian) is None:
                hessian = self._hessian(theta, free)
            else:
                places = np.searchsorted(shared[0], free)
                hessian = shared[1][np.ix_(places, places)]
            if bends:
                return _trace(hessian, own.curvature(lam, theta[coordinates])[inside][:, inside])
            return _trace(hessian, np.diag(strength * self._ridge_weights[free]))
        if not bends:
            if strength > 0 and (form := self._ridge_form(theta, free, LARGEST_EACH)) is not None:
                return _trace(form[0], np.diag(strength * form[1]))
            return self._estimate(theta, free, strength * self._ridge_weights[free])
        norms = own.norms(theta[coordinates])
        bend = lam * own.blocks.l1 / np.where(norms > 0, norms, 1)
        # A group's norm bends the penalty in every direction but the group's own.
        curvature = own.by_coordinate(bend)
        curvature[own.blocks.starts[:-1]] = 0
        return self._estimate(theta, free, curvature[inside] + lam * self._ridge_weights[free])

    def _estimate(self, theta: np.ndarray, free: np.ndarray, curvature: np.ndarray) -> float:
        """The trace if H's nonzero eigenvalues were all equal. Correlated columns have fewer degrees."""
        objective, some = self.objective, free[:: len(free) // 20 + 1]
        known = theta if self.rows is not None else objective.solver.null.theta
        rank = min(len(free), objective.observations)
        eigenvalue = self._hessian(known, some).diagonal().mean() * len(free) / rank
        return float(rank * np.mean(eigenvalue / (eigenvalue + curvature)))
