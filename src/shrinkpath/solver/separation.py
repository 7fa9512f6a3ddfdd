"""Whether an unpenalised fit is finite.

It is not, exactly when the loss has a direction of recession: one that the bounds allow and along which the loss falls
for ever (see `margins`). A small gradient cannot tell, for it is small far along such a direction too. Nearly always a
short Newton step proves the fit finite. Otherwise linear programming looks for the direction itself.
"""

import numpy as np
from scipy.linalg import cho_solve, lapack

from shrinkpath import costs, parallel
from shrinkpath.lazy import lazy
from shrinkpath.solver.margins import Margins
from shrinkpath.solver.problems import View

# Where a direction of recession exists, a Newton step moves some linear predictor by 0.05 or more, under every link.
_SHORT_STEP = 0.01
# The share of the largest curvature, for each coordinate, that a Hessian's rounding error and jitter stay well below.
_CLEAR_CURVATURE = 1e-10
# The share of the reference's largest that only collinear columns fall below.
_NO_CURVATURE = 1e-11
# The share of one row's gradient that rounding error stays well below.
_CLEAR_GRADIENT = 1e-9
# For a direction of length 1 on unit columns: the least margin that separates, and the share of it that is rounding.
_LEAST_MARGIN, _ROUNDING = 1e-6, 1e-10
# A coordinate below this share of a direction's largest is not named.
_NEGLIGIBLE = 1e-6
# A guess is worth projecting if its violations are below this share of its largest margin.
_NEAR_MISS = 1e-3
_MOST_PROJECTIONS, _MOST_CUTTING_ROUNDS = 12, 200


class Separation:
    """The test on one view. `can_rise`, `can_fall` and `intercepts` are masks of its coordinates."""

    def __init__(
        self, view: View, can_rise: np.ndarray, can_fall: np.ndarray, intercepts: np.ndarray, gradient_unit: float
    ) -> None:
        self.view = view
        self.can_rise = can_rise
        self.can_fall = can_fall
        self.movable = can_rise | can_fall
        self.intercepts = intercepts
        self.gradient_unit = gradient_unit
        self.size = len(view.coordinates)
        self.cuts = np.empty((0, self.size))  # the constraints that have been seen violated, on unit columns

    def runaways(
        self, theta: np.ndarray, gradient: np.ndarray, hessian: np.ndarray | None, name_all: bool
    ) -> np.ndarray:
        """A mask of coordinates that run away, all False if the fit is finite. θ is as near that fit as was reached.

        With `name_all` the mask is made short, and covers causes that are independent of each other.
        """
        none = np.zeros(self.size, bool)
        if not (self.movable & ~self.intercepts).any():
            return none
        step = np.zeros(self.size)
        if self.size <= costs.GRAM_LIMIT:
            step, proved = self._newton_step(theta, gradient, self.view.hessian(theta) if hessian is None else hessian)
            if proved:
                return none
        # The solver has been following the direction, if there is one, so its own movement is the best guess.
        guesses = [self._allowed(guess) * self._units for guess in (theta, step)]
        guesses = [guess / np.abs(guess).sum() for guess in guesses if guess.any()]
        known = next((found for found in map(self._confirmed, guesses) if found is not None), None)
        if known is not None and not name_all:
            return _support(known)

        promise = sum((np.abs(guess) for guess in guesses), np.zeros(self.size))
        candidates = np.argsort(-promise, kind="stable")
        candidates = candidates[(self.movable & ~self.intercepts)[candidates]]
        found = self._search(candidates if known is None else candidates[: costs.NAMING_COORDINATES])
        if found is None and known is not None:
            return _support(known)
        if found is None:
            decided = self._at_rest.complete and np.count_nonzero(self.movable) <= costs.LARGEST_PROGRAMME
            return none if decided else self._still_moving(step)
        named = _support(found)
        for _ in range(costs.NAMING_ROUNDS - 1 if name_all else 0):
            candidates = candidates[~named[candidates]]
            found = self._search(candidates[: costs.NAMING_COORDINATES])
            if found is None:
                break
            named |= _support(found)
        return named

    def _newton_step(self, theta: np.ndarray, gradient: np.ndarray, hessian: np.ndarray) -> tuple[np.ndarray, bool]:
        """The Newton step, and whether it proves the fit finite.

        The gradient is a positive combination of the constraints. A short step changes those multipliers too little
        to turn their signs, and makes the combination zero; by Stiemke's lemma no direction of recession then exists.
        That needs the step to be accurate in every direction that moves a linear predictor. Where it cannot be, the
        result is instead the part of θ that lies in the directions without curvature.
        """
        step = np.zeros(self.size)
        if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
            return step, False
        clear = _CLEAR_GRADIENT * self.gradient_unit
        # A coordinate that presses on its only bound stays there.
        pressing = ((gradient > clear) & ~self.can_fall) | ((gradient < -clear) & ~self.can_rise)
        free = (self.movable & ~pressing).nonzero()[0]
        share = _CLEAR_CURVATURE * max(len(free), 10)
        units = np.ones(len(free))
        factor, pivots = _pivoted_cholesky(hessian[np.ix_(free, free)], share, self.gradient_unit)
        if len(pivots) < len(free) and np.isfinite(self._reference).all():
            # Collinear columns and columns of unequal scale do no harm. Curvature that the fit itself has lost does.
            _, independent = _pivoted_cholesky(self._on_unit_columns(self._reference, free), _NO_CURVATURE, 0.0)
            free = free[independent]
            units = self._units[free]
            factor, pivots = _pivoted_cholesky(self._on_unit_columns(hessian, free), share, self.gradient_unit)
        accurate = len(pivots) == len(free)
        if not accurate:
            flat = np.delete(free, pivots)
            step[flat] = theta[flat]
            gradient = hessian @ step
        if len(pivots):
            curved = free[pivots]
            step[curved] = -cho_solve((factor, True), gradient[curved] / units[pivots]) / units[pivots]
        if not accurate:
            return step, False
        still_pressing = (gradient[pressing] + hessian[pressing] @ step) / gradient[pressing] > 0.5
        return step, bool(still_pressing.all() and self.view.reach(step) < _SHORT_STEP)

    def _confirmed(self, guess: np.ndarray) -> np.ndarray | None:
        """A direction of recession at or very near a guess.

        Under partial separation most margins are exactly zero, which a guess misses by a little. Projecting it so that
        the violated constraints hold as equations costs far less than a linear programme in as many coordinates.
        """
        margins = self._margins(guess, 0)
        moving = guess != 0
        equations = np.empty((0, np.count_nonzero(moving)))
        for _ in range(_MOST_PROJECTIONS):
            if _recedes(margins):
                return guess
            if margins.greatest <= _LEAST_MARGIN or margins.least < -_NEAR_MISS * margins.greatest:
                return None
            violated = self._margins(guess, _most_cuts(self.size)).violated / self._units
            equations = np.vstack([equations, violated[:, moving]])
            guess = guess.copy()
            guess[moving] -= np.linalg.lstsq(equations, equations @ guess[moving], rcond=_ROUNDING)[0]
            guess = self._allowed(guess)
            margins = self._margins(guess, 0)
        return None

    def _still_moving(self, step: np.ndarray) -> np.ndarray:
        """Where linear programming cannot decide: the coordinates of a long Newton step that no bound will stop."""
        step = step * self._units
        moving = np.abs(step) > 0.01 * np.abs(step).max()
        stopped = (self._allowed(step) != step)[moving].any()
        if stopped or self.view.reach(step / self._units) < _SHORT_STEP:
            moving[:] = False
        return moving

    def _search(self, candidates: np.ndarray) -> np.ndarray | None:
        """A direction of recession in the intercepts and as few of the first candidates as will do."""
        room = costs.LARGEST_PROGRAMME - np.count_nonzero(self.intercepts)
        candidates = candidates[: max(room, 0)]
        if not len(candidates) or not self._at_rest.total.any():
            return None
        count = 1
        while True:
            found = self._cutting_planes(np.concatenate([candidates[:count], self.intercepts.nonzero()[0]]))
            if found is not None or count >= len(candidates):
                return found
            count = 2 * count if count < costs.NAMING_COORDINATES else 8 * count

    def _cutting_planes(self, chosen: np.ndarray) -> np.ndarray | None:
        """Maximise the total margin over ‖direction‖₁ ≤ 1, adding constraints as the rows show them violated."""
        from scipy.optimize import linprog  # slow to import

        # The variables are the direction's positive and negative parts.
        total = (self._at_rest.total / self._units)[chosen]
        allowed = np.concatenate([self.can_rise[chosen], self.can_fall[chosen]])
        bounds = np.column_stack([np.zeros(len(allowed)), np.where(allowed, 1.0, 0.0)])
        for _ in range(_MOST_CUTTING_ROUNDS):
            parallel.checkpoint()
            cuts = self.cuts[:, chosen]
            result = linprog(
                np.concatenate([-total, total]) / max(np.abs(total).max(), 1),
                A_ub=np.vstack([np.hstack([-cuts, cuts]), np.ones(len(allowed))]),
                b_ub=np.append(np.zeros(len(cuts)), 1),
                bounds=bounds,
                options={"primal_feasibility_tolerance": _ROUNDING, "dual_feasibility_tolerance": _ROUNDING},
            )
            if not result.success:
                return None
            direction = np.zeros(self.size)
            direction[chosen] = result.x[: len(chosen)] - result.x[len(chosen) :]
            if total @ direction[chosen] <= _LEAST_MARGIN:
                return None
            margins = self._margins(direction, _most_cuts(len(chosen)))
            if _recedes(margins):
                return direction
            if margins.least >= 2 * (self.cuts @ direction).min(initial=0):
                return None  # the rows overlap, though by less than the programme can resolve
            self.cuts = np.vstack([self.cuts, margins.violated / self._units])
        return None

    def _on_unit_columns(self, hessian: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return hessian[np.ix_(chosen, chosen)] / np.outer(self._units[chosen], self._units[chosen])

    def _allowed(self, direction: np.ndarray) -> np.ndarray:
        return np.where(np.where(direction > 0, self.can_rise, self.can_fall), direction, 0)

    def _margins(self, direction: np.ndarray, most: int) -> Margins:
        """For a direction on unit columns."""
        return self.view.margins(direction / self._units, most)

    @lazy
    def _at_rest(self) -> Margins:
        """For what does not depend on the direction."""
        return self.view.margins(np.zeros(self.size), 0)

    @lazy
    def _reference(self) -> np.ndarray:
        return self.view.reference_hessian() / self.view.problem.rows_used

    @lazy
    def _units(self) -> np.ndarray:
        """The size of each coordinate's column."""
        if self.size > costs.GRAM_LIMIT:
            return np.ones(self.size)
        squares = self._reference.diagonal()
        return np.sqrt(np.where(squares > 0, squares, 1))


def _most_cuts(size: int) -> int:
    return max(costs.LEAST_CUTS, min(costs.CUTS_PER_COORDINATE * size, costs.PIECE // size))


def _recedes(margins: Margins) -> bool:
    return margins.greatest > _LEAST_MARGIN and margins.least >= -_ROUNDING * margins.greatest


def _support(direction: np.ndarray) -> np.ndarray:
    return np.abs(direction) > _NEGLIGIBLE * np.abs(direction).max()


def _pivoted_cholesky(matrix: np.ndarray, share: float, least_scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The lower factor on the pivots that exceed a share of the largest (or of `least_scale`), and those pivots."""
    largest = matrix.diagonal().max(initial=0)
    threshold = share * max(largest, least_scale)
    if largest <= threshold:  # LAPACK always takes the first pivot
        return np.empty((0, 0)), np.empty(0, np.int64)
    factor, pivots, rank, _ = lapack.dpstrf(matrix, tol=threshold, lower=1)
    return factor[:rank, :rank], pivots[:rank] - 1
