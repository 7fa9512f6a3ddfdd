"""Minimising a smooth convex loss + λ‖Dβ‖₁, where coordinate descent would stall.

Each step minimises a quadratic model of the loss exactly, through its dual. The model's matrix is the Hessian plus
a little of the identity, which makes this a proximal-point method: the columns may be dependent or outnumber the
rows, and no bias remains. Least squares needs one factorisation for a whole path, and other families reuse theirs for
as long as it converges quickly.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from shrinkpath import parallel
from shrinkpath.kernels import box_dual
from shrinkpath.lazy import lazy
from shrinkpath.penalties.matrix import PenaltyMatrix
from shrinkpath.solver.path import SMALLEST_SCALE
from shrinkpath.solver.points import Unsolved
from shrinkpath.solver.problems import View

# The share of the Hessian's mean diagonal that is added to it. A small one takes few steps, but with a singular
# Hessian and columns of very unequal scale it can leave the pivots no digits. Then it grows, as far as the last.
_PROXIMAL, _PROXIMAL_GROWTH, _LARGEST_PROXIMAL = 1e-9, 100, 1e-3
# A row of Dβ is zero below this share of what the largest standardised coefficient could make it.
_ZERO = 1e-10
# Steps go on until the certificate is this share of `tol`, or until they stop gaining.
_MARGIN = 1e-3
_MOST_STEPS, _MOST_HALVINGS = 100, 40
# A Hessian is renewed when a step leaves more than this share of the residual.
_SLOW = 0.25
# One call of the kernel reads about this many numbers, so that Ctrl-C is heard.
_WORK_A_CALL = 200_000_000
# Pivots may cycle in rounding error. One model gets this many for each row and column of D.
_PIVOTS_EACH = 20
# An objective may rise by this share of itself in rounding error.
_ROUNDING = 1e-13
# Without a penalty, a fit is finite if a Newton step moves no η by this much. Separation keeps the steps near 1.
# The test is made a few times, from where the gradient is this share of the null model's.
_SHORT_STEP, _FINITE_TESTS, _NEARLY_FLAT = 0.01, 3, 1e-7


class Point(NamedTuple):
    """Coefficients in the units of D, with the loss and its gradient in standardised ones."""

    coefs: np.ndarray
    loss: float
    gradient: np.ndarray


@dataclass
class Walk:
    """The state of one walk down a path."""

    point: Point
    dual: np.ndarray
    free: np.ndarray  # independent rows of D that are zero, and whose duals may move
    proximal: float = _PROXIMAL
    root: np.ndarray | None = None  # the lower Cholesky factor of the model's matrix, while it is in use
    factors: box_dual.Factors | None = None


class Runaway(Exception):
    """The loss falls for ever along coefficients that are not penalised."""


class GeneralizedSolver:
    """`view` is the loss in θ = β × units. `coefficient_unit` is the size of a large θ."""

    def __init__(
        self,
        view: View,
        penalty: PenaltyMatrix,
        units: np.ndarray,
        start: np.ndarray,
        coefficient_unit: float,
        quadratic: bool,
    ) -> None:
        self.view, self.penalty, self.units = view, penalty, units
        self._quadratic, self._coefficient_unit = quadratic, coefficient_unit
        self._scaled = sparse.csr_array(penalty.matrix @ sparse.diags_array(1 / units)).sorted_indices()
        self._transposed = sparse.csr_array(self._scaled.T)
        pointers, columns = self._scaled.indptr.astype(np.int64), self._scaled.indices.astype(np.int64)
        self._rows = box_dual.Rows(pointers, columns, self._scaled.data)
        self._row_sums = abs(self._scaled).sum(axis=1)
        self.start = self.at(start)
        if not np.isfinite(self.start.loss):
            raise Unsolved(np.inf, np.inf)
        # The least that λ = 1 balances in any column, so that the certificate holds for each in its own units.
        column_sizes = np.zeros(len(units))
        np.maximum.at(column_sizes, columns, np.abs(self._scaled.data))
        self._lambda_unit = column_sizes[column_sizes > 0].min()
        typical = np.sqrt(2 * max(self.start.loss, 0.0) * self.hessian.diagonal().mean())
        self.gradient_size = max(np.abs(self.start.gradient).max(), SMALLEST_SCALE * typical) or 1.0

    @lazy
    def hessian(self) -> np.ndarray:
        """At the start."""
        return self.view.hessian(self.start.coefs * self.units)

    def at(self, coefs: np.ndarray) -> Point:
        loss, gradient = self.view.evaluate((coefs * self.units)[None])
        return Point(coefs, float(loss[0]), gradient[0])

    def differences(self, coefs: np.ndarray) -> np.ndarray:
        """Dβ, with 0 for rounding error."""
        values = self.penalty.matrix @ coefs
        size = max(np.abs(coefs * self.units).max(), SMALLEST_SCALE * self._coefficient_unit)
        return np.where(np.abs(values) > _ZERO * size * self._row_sums, values, 0.0)

    def walk_from(self, coefs: np.ndarray, lam: float) -> Walk:
        return Walk(self.at(coefs), lam * np.sign(self.differences(coefs)), np.empty(0, np.int64))

    def fully_fused(self, must_be_finite: bool) -> Walk:
        """The fit with Dβ = 0."""
        walk = self.walk_from(self.start.coefs, 0.0)
        self.solve(walk, np.inf, _NEARLY_FLAT, must_be_finite)
        return walk

    def largest_lambda(self, fused: Walk) -> float:
        """The least max |u| among the duals of that fit. Where D's rows are dependent it is a linear programme."""
        balanced = self._transposed @ fused.dual
        if np.abs(balanced).max() <= _ZERO * self.gradient_size:
            return 0.0
        largest, count = np.abs(fused.dual).max(), self.penalty.count
        if len(fused.free) == count:
            return float(largest)
        from scipy.optimize import linprog  # slow to import

        # The largest multiple of the gradient that some |u| ≤ 1 balances.
        equations = self.penalty.matrix.T / np.abs(self.penalty.matrix.data).max()
        system = sparse.hstack([equations, -(equations @ fused.dual)[:, None] / largest])
        bounds = np.array([(-1, 1)] * count + [(0, np.inf)])
        found = linprog(np.append(np.zeros(count), -1), A_eq=system, b_eq=np.zeros(system.shape[0]), bounds=bounds)
        return float(largest / found.x[-1] * (1 + _ZERO) if found.success else largest)

    def solve(self, walk: Walk, lam: float, tol: float, must_be_finite: bool) -> float:
        """Move the walk to the solution at λ, and return its certificate."""
        if (largest := np.abs(walk.dual).max()) > lam:
            walk.dual = walk.dual / largest * lam
        scale = np.clip(lam * self._lambda_unit, SMALLEST_SCALE * self.gradient_size, self.gradient_size)
        if must_be_finite and not self._quadratic and lam in (0, np.inf):
            self._converge(walk, lam, _NEARLY_FLAT * self.gradient_size, 0.0)
            self._require_finite(walk, lam)
        return self._converge(walk, lam, _MARGIN * tol * scale, tol * scale) / scale

    def _converge(self, walk: Walk, lam: float, wanted: float, enough: float) -> float:
        residual = np.inf
        for _ in range(_MOST_STEPS):
            is_fresh = self._quadratic or walk.factors is None
            self._step(walk, lam)
            before, residual = residual, self._residual(walk, lam)
            is_slow = not residual < _SLOW * before
            if residual <= wanted or (is_slow and is_fresh and residual <= enough):
                break
            if is_slow and is_fresh and residual > self.gradient_size:
                walk.proximal = min(walk.proximal * _PROXIMAL_GROWTH, _LARGEST_PROXIMAL)
                walk.factors = None
            elif is_slow and not self._quadratic:
                walk.factors = None
        return residual

    def _require_finite(self, walk: Walk, lam: float) -> None:
        for _ in range(_FINITE_TESTS):
            walk.factors = None
            before = walk.point.coefs
            self._step(walk, lam)
            if self.view.reach((walk.point.coefs - before) * self.units) < _SHORT_STEP:
                return
        raise Runaway

    def _residual(self, walk: Walk, lam: float) -> float:
        """max |gradient + Dᵀu|, for a u within ±λ that is λ sign(Dβ) wherever that is not 0."""
        differences = self.differences(walk.point.coefs)
        dual = np.where(differences == 0, np.clip(walk.dual, -lam, lam), np.copysign(lam, differences))
        return float(np.abs(walk.point.gradient + self._transposed @ dual).max())

    def _step(self, walk: Walk, lam: float) -> None:
        coefs = self._minimise_model(walk, lam) / self.units
        zero_rows = (np.abs(walk.dual) < lam) | (self.differences(coefs) * walk.dual <= 0) if lam else None
        if zero_rows is not None:
            zero_rows[walk.free] = True
            coefs = self.penalty.fused(coefs, zero_rows, (self.units / self.units.max()) ** 2)
        trial = self.at(coefs)
        if not self._quadratic:
            limit = self._objective(walk.point, lam)
            limit += _ROUNDING * (abs(limit) + self.start.loss)
            for _ in range(_MOST_HALVINGS):
                if self._objective(trial, lam) <= limit:
                    break
                trial = self.at((trial.coefs + walk.point.coefs) / 2)
            else:
                return
        walk.point = trial

    def _objective(self, point: Point, lam: float) -> float:
        return point.loss + (lam * np.abs(self.differences(point.coefs)).sum() if lam < np.inf else 0.0)

    def _minimise_model(self, walk: Walk, lam: float) -> np.ndarray:
        theta = walk.point.coefs * self.units
        if walk.factors is None or walk.root is None:
            walk.root, walk.factors = self._factorise(theta, walk)
        factors, count, size = walk.factors, len(walk.free), len(theta)
        # The gradient and Dᵀu nearly cancel, so they are added before anything magnifies their rounding error.
        residual = theta @ walk.root - (walk.point.gradient + self._transposed @ walk.dual) @ factors.root
        at_once = max(_WORK_A_CALL // (size * size + self._scaled.nnz), 10)
        for _ in range(1 + _PIVOTS_EACH * (size + self.penalty.count) // at_once):
            parallel.checkpoint()
            count, solved = box_dual.pivot(self._rows, factors, count, lam, walk.dual, residual, theta, at_once)
            if solved:
                break
        walk.free = factors.free[:count].copy()
        return theta

    def _factorise(self, theta: np.ndarray, walk: Walk) -> tuple[np.ndarray, box_dual.Factors]:
        free = walk.free
        size, count = len(theta), len(free)
        matrix = self.hessian.copy() if self._quadratic else self.view.hessian(theta)
        matrix[np.diag_indices(size)] += walk.proximal * (matrix.diagonal().mean() or 1.0)
        lower = linalg.cholesky(matrix, lower=True, check_finite=False)
        root = np.ascontiguousarray(lapack.dtrtri(lower, lower=1)[0].T)
        lengths = np.sqrt(self._scaled.power(2) @ np.vecdot(root, root))
        factors = box_dual.Factors(root, lengths, np.empty((size, size)), np.empty((size, size)), np.resize(free, size))
        if count:
            orthonormal, upper = linalg.qr((self._scaled[free] @ root).T, mode="economic", check_finite=False)
            factors.orthonormal[:count] = orthonormal.T
            factors.upper[:count, :count] = upper
        return lower, factors
