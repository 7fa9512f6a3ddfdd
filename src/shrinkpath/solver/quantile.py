"""The quantile lasso's path: exact vertices from the simplex, each certified on all the rows and columns.

The dual maximises y·a over (τ − 1) w ≤ a ≤ τ w, with |x_j·a| ≤ λ f_j for every column j.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.families.order_statistics import typical_size, weighted_quantile
from shrinkpath.lazy import lazy
from shrinkpath.solver.basis import MOST_ACTIVE, Basis, too_many_coefficients
from shrinkpath.solver.points import Segment, Unsolved, leading

# A certificate above this is more than rounding error, and is worth so many attempts at repair.
_EXACT, _REPAIRS = 1e-9, 3
# The gap is relative to the objective, or to this share of the null loss if that is more. Likewise a dual
# constraint's excess is relative to its bound, or to this share of the largest score that a column can have.
_SMALLEST_SCALE = 1e-4
# A coefficient below this, in units of the response's typical size, is a zero of a degenerate vertex.
_ZERO = 1e-13
# A residual below this, in the same units, may be a tie.
_TIE = 1e-8
# λ_max is raised by this share, since at the value itself the next vertex is optimal too. Under ties it may
# be far below its upper bound, whose size then sets the rounding error, so a share of that is added.
_MARGIN, _TIED_MARGIN = 1e-9, 1e-11
# Under ties, these shares of an upper bound on λ_max are tried in turn, to get below it.
_TRIALS = (0.9, 0.6, 0.3, 0.1, 1e-2, 1e-4, 1e-8)
# Every column is in the working set if they number at most this many, and no more than the rows.
_FEW_COLUMNS = 150
# Otherwise it holds this many inactive columns, and so many more for each active one.
_SPARE_COLUMNS, _SPARE_SHARE = 30, 0.5
# λ are solved and certified this many at a time, on all the columns and on some, within this many numbers.
_BATCH, _SCREENED_BATCH, _BATCH_ENTRIES = 16, 3, 1_000_000
# The simplex takes some tens of pivots for each column at worst. This many mean that it is cycling.
_MOST_PIVOTS_PER_COLUMN = 1000


class _Solved(NamedTuple):
    """Points in units of the response's typical size, with what their certificates were made from."""

    segment: Segment
    residuals: np.ndarray  # by point and row
    scores: np.ndarray  # by point and column: the product with the dual solution


class QuantileSolver:
    """Minimises Σ w ρ_τ(y − Xθ) + λ Σ f|θ|. It holds no state of any one path, so threads may share it."""

    def __init__(
        self, design: Design, y: np.ndarray, weights: np.ndarray, factors: np.ndarray, tau: float, intercept: bool
    ) -> None:
        """The weights sum to 1, and with an `intercept` the design's last column is ones."""
        self.design, self.weights, self.factors, self.tau, self.intercept = design, weights, factors, tau, intercept
        self.level = weighted_quantile(y, weights, tau) if intercept else 0.0
        centred = np.where(weights > 0, y - self.level, 0)
        self.unit = typical_size(centred, weights) or 1.0
        self.y = centred / self.unit
        self._lowest_duals, self._highest_duals = (tau - 1) * weights, tau * weights
        self._null_loss = float(self._loss(self.y))
        self.null_loss = self._null_loss * self.unit

    def _loss(self, residuals: np.ndarray) -> np.ndarray:
        return np.maximum(residuals, 0) @ self._highest_duals + np.minimum(residuals, 0) @ self._lowest_duals

    def path(self, lambdas: np.ndarray, tol: float) -> Iterator[Segment]:
        """Certified points in the order of `lambdas`. Raises Unsolved at the first that fails."""
        if lambdas[-1] == 0:
            self._require_room(self.design.p)
        for solved in _Walk(self, tol).along(lambdas):
            segment = solved.segment
            theta = segment.theta * self.unit
            if self.intercept:
                theta[:, segment.coordinates == self.design.p - 1] += self.level
            yield segment._replace(theta=theta, loss=segment.loss * self.unit)

    def _require_room(self, unpenalised: int) -> None:
        if min(unpenalised, int(np.count_nonzero(self.weights))) > MOST_ACTIVE:
            raise too_many_coefficients()

    def certified(self, lambdas: np.ndarray, basis: Basis, theta: np.ndarray, duals: np.ndarray) -> _Solved:
        """The certificate is the relative duality gap, or the dual's relative infeasibility if that is larger.

        θ is on the basis's working columns, of which nothing else is used. `duals` is overwritten.
        """
        tau, columns = self.tau, basis.working
        theta = np.where(np.abs(theta) < _ZERO, 0, theta)
        residuals = theta @ basis.columns
        np.subtract(self.y, residuals, out=residuals)
        np.maximum(duals, self._lowest_duals, out=duals)
        np.minimum(duals, self._highest_duals, out=duals)
        scores = self.design.tdot(duals)
        loss = self._loss(residuals)
        bounds = lambdas[:, None] * self.factors
        objective = loss + lambdas * (np.abs(theta) @ self.factors[columns])
        gap = np.abs(objective - duals @ self.y) / np.maximum(objective, _SMALLEST_SCALE * self._null_loss or 1.0)
        excess = (np.abs(scores) - bounds) / np.maximum(bounds, _SMALLEST_SCALE * np.sqrt(tau * (1 - tau)))
        kkt = np.maximum(gap, excess.max(axis=1, initial=0))
        return _Solved(Segment(lambdas, columns, theta, loss, kkt), residuals, scores)

    def start(self) -> tuple[Basis, _Solved]:
        """The fit of the unpenalised columns alone. Its certificate means nothing."""
        self._require_room(int(np.count_nonzero(self.factors == 0)))
        basis = Basis(self.design, self.y, self.weights, self.factors, self.tau)
        basis.hold(self.factors == 0)
        theta, duals = _pivot(basis, np.zeros(1))
        return basis, self.certified(np.zeros(1), basis, theta, duals)

    @lazy
    def largest_lambda(self) -> float:
        """The least λ at which no penalised column is needed."""
        walk = _Walk(self, np.inf)
        penalised = self.factors > 0
        start = walk.start
        if np.abs(start.scores[0, penalised]).max(initial=0) < _ZERO:
            return 0.0
        bound = float((np.abs(start.scores[0, penalised]) / self.factors[penalised]).max())
        on_fit = (np.abs(start.residuals[0]) < _TIE) & (self.weights > 0)
        if np.count_nonzero(on_fit) <= walk.basis.size:  # without ties the dual solution is unique
            return bound * (1 + _MARGIN)
        # λ_max is the most loss that a fit saves for each unit of its norm. Any fit gives a lower bound, and
        # solving at that bound gives a better one, until it is exact (Dinkelbach's method).
        lowest = next(filter(None, (self._saving(walk, share * bound) for share in _TRIALS)), 0.0)
        while lowest and (higher := self._saving(walk, lowest * (1 + _MARGIN))) > lowest * (1 + _MARGIN):
            lowest = higher
        return lowest * (1 + _MARGIN) + _TIED_MARGIN * bound if lowest else 0.0

    def _saving(self, walk: "_Walk", lam: float) -> float:
        """The loss that the fit at λ saves, over its norm."""
        (solved,) = walk.along(np.array([lam]))
        segment, start = solved.segment, walk.start.segment
        norm = self.factors[segment.coordinates] @ np.abs(segment.theta[0])
        move = np.zeros((1, self.design.p))
        move[:, segment.coordinates] = segment.theta
        move[:, start.coordinates] -= start.theta
        # Row by row and from the move itself, since a difference of losses would lose its digits to an outlier.
        before = walk.start.residuals[0]
        slope = self.tau - (solved.residuals[0] < 0)
        crossing = np.where(before * slope < 0, np.abs(before), 0)
        saving = self.weights @ (slope * self.design.dot(move)[0] + crossing)
        return float(saving / norm) if norm > 0 and saving > _ZERO else 0.0


class _Walk:
    """One walk from λ to λ, with its working set of columns."""

    def __init__(self, solver: QuantileSolver, tol: float) -> None:
        self.solver, self.tol = solver, tol
        self.basis, self.start = solver.start()
        self.whole = solver.design.p <= min(_FEW_COLUMNS, solver.design.n)
        if self.whole:
            self.basis.hold(np.ones(solver.design.p, bool))
        else:
            self._screen(self.start.scores[0], may_drop=True)

    def along(self, lambdas: np.ndarray) -> Iterator[_Solved]:
        solver, basis = self.solver, self.basis
        batch = int(np.clip(_BATCH_ENTRIES // solver.design.n, 1, _BATCH if self.whole else _SCREENED_BATCH))
        repairs = 0
        while len(lambdas):
            theta, duals = _pivot(basis, lambdas[: 1 if repairs else batch])
            solved = solver.certified(lambdas[: len(theta)], basis, theta, duals)
            complete = len(theta) if self.whole else leading(~self._has_missed(solved))
            if not complete:
                self._screen(solved.scores[0], may_drop=False)
                continue
            kkt = solved.segment.kkt[:complete]
            passed = leading(kkt <= (self.tol if repairs == _REPAIRS else min(self.tol, _EXACT)))
            if passed:
                yield _Solved(solved.segment.take(slice(passed)), solved.residuals[:passed], solved.scores[:passed])
                lambdas = lambdas[passed:]
                repairs = 0
            if passed < len(kkt):
                if repairs == _REPAIRS:
                    raise Unsolved(float(lambdas[0]), float(kkt[0]))
                basis.invert()
                if repairs:
                    basis.perturb_less()
                repairs += 1
            elif not self.whole and len(lambdas):
                self._screen(solved.scores[-1], may_drop=complete == len(theta))

    def _has_missed(self, solved: _Solved) -> np.ndarray:
        """By point: whether a column outside the working set breaks its dual constraint."""
        violated = np.abs(solved.scores) > solved.segment.lambdas[:, None] * self.solver.factors + _ZERO
        violated[:, self.basis.working] = False
        return np.asarray(violated.any(axis=1))

    def _screen(self, scores: np.ndarray, may_drop: bool) -> None:
        """Work on the columns that are nearest to entering. Within one λ the set only grows, so that it ends."""
        basis, factors = self.basis, self.solver.factors
        wanted = factors == 0
        wanted[basis.active if may_drop else basis.working] = True
        others = np.flatnonzero(~wanted)
        room = _SPARE_COLUMNS + int(_SPARE_SHARE * basis.size)
        if len(others) > room:
            others = others[np.argpartition(-np.abs(scores[others]) / factors[others], room)[:room]]
        wanted[others] = True
        if not wanted.all() or len(basis.working) < len(wanted):
            basis.hold(wanted)


def _pivot(basis: Basis, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """θ and the dual solution on the working columns, for at least the first λ."""
    while basis.pivots <= _MOST_PIVOTS_PER_COLUMN * (len(basis.working) + _SPARE_COLUMNS):
        parallel.checkpoint()
        theta, duals = basis.follow(lambdas)
        if len(theta):
            return theta, duals
    raise Unsolved(float(lambdas[0]), np.inf)
