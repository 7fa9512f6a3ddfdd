"""The constrained form: the λ at which a norm, or the degrees of freedom, reaches a given value."""

import copy
from collections.abc import Callable

import numpy as np

from shrinkpath import parallel
from shrinkpath.data.points import Points
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.solver.points import leading

_PRECISION = 1e-9
# The search goes this many powers of ten beyond each end of the grid.
_DECADES_UP, _DECADES_DOWN = 40, 8
# Norms are taken over this many coefficients at a time.
_AT_ONCE = 1_000_000


def penalty_norm(objective: Objective, points: Points) -> np.ndarray:
    """Σ f |θ| on the penalised scale; with groups Σ f √size ‖θ‖₂, and for ridge Σ f θ²."""
    selects = objective.spec.penalty.selects
    penalty = objective.with_mix(1.0) if selects else objective.penalty
    norms = []
    for part in parallel.runs(len(points), 1 + len(points) * penalty.size // _AT_ONCE):
        theta = objective.theta(points[part])
        norms.append(penalty.norm_part(theta) if selects else 2 * penalty.ridge_part(theta))
    return np.concatenate(norms) * (1 if selects else objective.coordinates.response_scale)


def unpenalised_point(fitter: Fitter) -> Points:
    if fitter.objective.is_wide:
        raise DataError("fraction is relative to the unpenalised fit, which needs more rows than columns. Use norm.")
    return _Precise(fitter).solve(0.0, None)


class _Precise:
    """Solves to the search's precision where rounding allows, and otherwise to the model's own tolerance."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter = fitter
        self._tight = copy.copy(fitter)
        self._tight.objective = fitter.objective.with_tolerance(min(fitter.objective.spec.tol, _PRECISION))

    def solve(self, lam: float, near: Points | None) -> Points:
        solution = self._tight.solve(np.array([lam]), near)
        if solution.failure is None:
            return solution.points
        self._tight = self._fitter
        return self._fitter.solve(np.array([lam]), near).complete()


def point_where(
    fitter: Fitter, path: Points, values: np.ndarray, measure: Callable[[Points], np.ndarray], limit: float
) -> Points:
    """The last point before `measure`, which has `values` on the path, first exceeds the limit."""
    from scipy.optimize import brentq  # slow to import

    precise = _Precise(fitter)
    seen: dict[float, tuple[Points, float]] = {}
    within = leading(values <= limit)
    near = path.take([within - 1]) if within else None

    def excess(lam: float) -> float:
        if lam not in seen:
            point = precise.solve(lam, near if near and near.lambdas[0] >= lam else None)
            seen[lam] = point, float(measure(point)[0] - limit)
        return seen[lam][1]

    high = low = float(path.lambdas[max(within - 1, 0)] or fitter.grid(1, None)[0])
    for _ in range(_DECADES_UP):
        if excess(high) <= 0:
            break
        low, high = high, 10 * high
    else:
        raise DataError(f"No finite lambda shrinks the fit to {limit:g}. Ask for a larger value.")
    if low == high:
        ahead = path.lambdas[within : within + 1].tolist()
        for low in [*ahead, *(min([high, *ahead]) * 0.1 ** np.arange(1, _DECADES_DOWN + 1)).tolist(), 0.0]:
            try:
                if excess(low) > 0:
                    break
            except ConvergenceError:
                if low == 0:
                    raise
                continue  # a tiny λ can be lost in rounding where 0 is not
            high = low
            near = seen[low][0]
        else:
            return seen[0.0][0]  # the constraint does not bind
    if limit > 0:
        brentq(excess, low, high, xtol=1e-300, rtol=1e-12, disp=False)
    allowed = [lam for lam, (_, over) in seen.items() if over <= _PRECISION * limit / 10]
    return seen[min(allowed)][0]
