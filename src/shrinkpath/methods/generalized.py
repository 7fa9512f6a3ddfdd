"""The generalised lasso: mean loss + λ‖Dβ‖₁, on the columns as given."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.data.scaling import Scaling
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.families import Binomial, Family, Poisson
from shrinkpath.fitting import grids
from shrinkpath.fitting.method import Description
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.stopping import EarlyStop, Solution, Stopping
from shrinkpath.fitting.traces import NEGLIGIBLE
from shrinkpath.lazy import lazy
from shrinkpath.methods.structured import CERTIFICATE, NORM, Structured, StructuredFitter
from shrinkpath.penalties.matrix import PenaltyMatrix
from shrinkpath.solver.generalized import GeneralizedSolver, Point, Runaway, Walk
from shrinkpath.solver.points import Unsolved

# A search goes no further down than this share of the largest λ.
_DEEPEST = 1e-12


@dataclass(frozen=True)
class Generalized(Structured):
    """Minimises mean loss + λ (‖Dβ‖₁ + sparsity ‖β‖₁)."""

    matrix: sparse.csr_array
    sparsity: float

    title = "generalised lasso"
    tunable = frozenset({"sparsity"})

    def check(self, family: Family) -> None:
        if family.multiple or not (family.quadratic or isinstance(family, Binomial | Poisson)):
            raise DataError(
                f"GeneralizedLasso does not support {family!r}: only the Gaussian, binomial and Poisson families. "
                "Lasso with fused() terms takes any."
            )

    def bind(self, sample: Sample, point_count: int) -> "GeneralizedFitter":
        return GeneralizedFitter(self, Objective(sample, self._with_free_columns_marked(), point_count))

    def _with_free_columns_marked(self) -> Specification:
        """A factor of 0 is how the results know a column that the penalty does not touch."""
        if self.sparsity:
            return self.spec
        factors = np.where(abs(self.matrix).sum(axis=0) > 0, 1.0, 0.0)
        return replace(self.spec, penalty=replace(self.spec.penalty, factors=factors))


class GeneralizedFitter(StructuredFitter):
    """The solver's coefficients are those of the centred columns, and then the intercept."""

    method: Generalized

    @lazy
    def _scaling(self) -> Scaling:
        """Unlike the lasso's, it keeps constant columns, whose coefficients D ties to others."""
        statistics, usual = self.sample.statistics, self.objective.scaling
        p = len(statistics.mean)
        center = statistics.mean if usual.intercept else np.zeros(p)
        unit = np.hypot(statistics.deviation, statistics.mean - center)
        unit[unit == 0] = np.median(unit[unit > 0]) if unit.any() else 1.0
        return Scaling(np.arange(p), center, unit, usual.intercept, usual.level, 1 / unit)

    @lazy
    def _solver(self) -> GeneralizedSolver:
        scaling, statistics, matrix = self._scaling, self.sample.statistics, self.method.matrix
        p = len(scaling.columns)
        size = p + scaling.intercept
        if self.method.sparsity:
            matrix = sparse.vstack([matrix, self.method.sparsity * sparse.eye_array(p)], format="csr")
        penalty = PenaltyMatrix(sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], size)))
        units, start = np.ones(size), np.zeros(size)
        units[:p] = scaling.unit
        if scaling.intercept and not self.family.quadratic:
            start[p:] = self.family.null_intercept(statistics.y_mean, self.sample.labels) - statistics.offset_mean
        view = self.sample.problem(scaling, self.objective.lambda_count).restrict(np.arange(size))
        try:
            return GeneralizedSolver(
                view, penalty, units, start, self.objective.coefficient_unit, self.family.quadratic
            )
        except Unsolved as error:
            raise self.objective.failure(error) from None

    @lazy
    def _fused(self) -> Walk:
        """The fit with Dβ = 0, without its large factors."""
        try:
            walk = self._solver.fully_fused(must_be_finite=not self.method.spec.allow_separation)
        except Runaway:
            raise ConvergenceError(
                f"There is no finite fit at any lambda: {self.family.unbounded_cause}, along coefficients that D "
                "leaves free. Give sparsity a positive value."
            ) from None
        return Walk(walk.point, walk.dual, walk.free)

    @lazy
    def _largest_lambda(self) -> float:
        return self._solver.largest_lambda(self._fused)

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        return grids.geometric(self.objective, self._largest_lambda, count, min_ratio)

    def beyond(self, points: Points) -> np.ndarray | None:
        return grids.continued(self.objective, points) if points.lambdas[-1] > _DEEPEST * points.lambdas[0] else None

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        stopping = stopping or Stopping()
        solver, spec = self._solver, self.objective.spec
        if near is None:
            walk = replace(self._fused, dual=self._fused.dual.copy())
        else:
            walk = solver.walk_from(self._coefs(near)[0], float(near.lambdas[0]))
        # Gains are measured from the fused fit. A path can be flat for long, so only a saturated fit ends it.
        early_stop = EarlyStop(walk.point.loss, None) if stopping.early and walk.point.loss > 0 else None
        found: list[Point] = []
        certificates = []
        failure = None
        for lam in grid.tolist():
            try:
                kkt = solver.solve(walk, lam, spec.tol, must_be_finite=not spec.allow_separation)
            except Runaway:
                cause = self.family.unbounded_cause
                failure = ConvergenceError(f"There is no finite fit without a penalty: {cause}. Use a positive lambda.")
                break
            if not kkt <= spec.tol:
                failure = self.uncertified(lam, kkt, "columns are nearly collinear, or differ vastly in scale")
                break
            nonzero = np.array([np.count_nonzero(walk.point.coefs[: len(self._scaling.columns)])])
            if stopping.keep(np.array([walk.point.loss]), nonzero.copy, early_stop):
                found.append(walk.point)
                certificates.append(kkt)
            if stopping.ending is not None:
                break
        return stopping.conclude(self._points(grid[: len(found)], found, np.array(certificates)), failure)

    def _points(self, lambdas: np.ndarray, found: list[Point], kkt: np.ndarray) -> Points:
        scaling = self._scaling
        p = len(scaling.columns)
        values = np.array([point.coefs for point in found]).reshape(len(found), 1, p + scaling.intercept)
        coefs = values[..., :p]
        intercepts = scaling.intercepts_in_data_units(scaling.columns, coefs, values[..., p:].sum(axis=2))
        loss = np.array([point.loss for point in found])
        norms = np.array([np.abs(self._solver.differences(point.coefs)).sum() for point in found])
        return Points(lambdas, scaling.columns, coefs, intercepts, loss, kkt, {NORM: norms}).take(slice(None))

    def _coefs(self, points: Points) -> np.ndarray:
        """As the solver has them."""
        coefs = points.widened(self._scaling.columns).coefs[:, 0]
        return np.hstack([coefs, self._scaling.to_solver(points)[:, coefs.shape[1] :]])

    def degrees_of_freedom(self, points: Points) -> np.ndarray:
        """The dimension of the fits whose Dβ is zero in the same rows (Tibshirani and Taylor 2012)."""
        patterns = np.array([self._solver.differences(coefs) == 0 for coefs in self._coefs(points)])
        patterns[points.lambdas == 0] = False
        distinct, places = np.unique(patterns, axis=0, return_inverse=True)
        return np.array([self._dimension(zero_rows) for zero_rows in distinct])[places.ravel()]

    @lazy
    def df_range(self) -> tuple[float, float]:
        everywhere = np.ones(self._solver.penalty.count, bool)
        return self._dimension(everywhere), self._dimension(~everywhere)

    @lazy
    def _columns_are_independent(self) -> bool:
        values = np.linalg.eigvalsh(self._solver.hessian)
        return bool(values[0] > NEGLIGIBLE * values[-1])

    def _dimension(self, zero_rows: np.ndarray) -> float:
        solver = self._solver
        basis = solver.penalty.null_space(zero_rows)
        rank = basis.shape[1]
        if rank and not self._columns_are_independent:
            basis = sparse.diags_array(solver.units) @ basis
            lengths = np.sqrt((basis * basis).sum(axis=0))
            values = np.linalg.eigvalsh(basis.T @ (basis.T @ solver.hessian).T / np.outer(lengths, lengths))
            rank = np.count_nonzero(values > NEGLIGIBLE * max(values[-1], solver.hessian.diagonal().max()))
        return float(rank - self._scaling.intercept)

    def describe(self, point: Points) -> Description:
        method, rows = self.method, self.method.matrix.shape[0]
        details = [f"sparsity {method.sparsity:g}"] if method.sparsity else []
        nonzero = np.count_nonzero(self._solver.differences(self._coefs(point)[0])[:rows])
        facts = {"Nonzero rows of D": f"{nonzero:,} of {rows:,}"}
        return Description(method.title, [*details, "on the columns as given"], facts, [], CERTIFICATE)
