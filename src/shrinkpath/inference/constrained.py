"""The constrained form: the λ at which a norm, or the degrees of freedom, reaches a given value."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.inference.criteria import is_wide
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.points import leading
from shrinkpath.solver.track import Track

_PRECISION = 1e-9
# The search goes this many powers of ten beyond each end of the grid.
_DECADES_UP, _DECADES_DOWN = 40, 8


def penalty_norm(engine: Engine, track: Track) -> np.ndarray:
    """Σ f |θ| on the penalised scale; with groups Σ f √size ‖θ‖₂, and for ridge Σ f θ²."""
    penalty, norms = engine.penalty, []
    for part in parallel.runs(len(track), 1 + len(track) * penalty.size // 1_000_000):
        sizes = penalty.norms(engine.theta(track.take(part)))
        if engine.spec.penalty.l1_ratio == 0:
            norms.append(sizes**2 @ penalty.blocks.l2 * engine.response_scale)
        else:
            norms.append(sizes @ engine.strengths)
    return np.concatenate(norms)


def unpenalised_point(engine: Engine) -> Track:
    if is_wide(engine):
        raise DataError("fraction is relative to the unpenalised fit, which needs more rows than columns. Use norm.")
    return _Precise(engine).solve(0.0, None)


class _Precise:
    """Solves to the search's precision where rounding allows, and otherwise to the model's own tolerance."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.tight = engine, copy.copy(engine)
        self.tight.spec = replace(engine.spec, tol=min(engine.spec.tol, _PRECISION))
        self.tight.solver = engine.solver.with_tolerance(self.tight.spec.tol)

    def solve(self, lam: float, near: Track | None) -> Track:
        solution = self.tight.solve(np.array([lam]), near=near)
        if solution.failure is None:
            return solution.track
        self.tight = self.engine
        return self.engine.solve(np.array([lam]), near=near).complete()


def point_where(
    engine: Engine, track: Track, values: np.ndarray, measure: Callable[[Track], np.ndarray], limit: float
) -> Track:
    """The last point before `measure`, which has `values` on the track, first exceeds the limit."""
    from scipy.optimize import brentq  # slow to import

    precise = _Precise(engine)
    seen: dict[float, tuple[Track, float]] = {}
    within = leading(values <= limit)
    near = track.take([within - 1]) if within else None

    def excess(lam: float) -> float:
        if lam not in seen:
            point = precise.solve(lam, near if near and near.lambdas[0] >= lam else None)
            seen[lam] = point, float(measure(point)[0] - limit)
        return seen[lam][1]

    high = low = float(track.lambdas[max(within - 1, 0)] or engine.grid(1, None)[0])
    for _ in range(_DECADES_UP):
        if excess(high) <= 0:
            break
        low, high = high, 10 * high
    else:
        raise DataError(f"No finite lambda shrinks the fit to {limit:g}. Ask for a larger value.")
    if low == high:
        ahead = track.lambdas[within : within + 1].tolist()
        for low in [*ahead, *(min([high, *ahead]) * 0.1 ** np.arange(1, _DECADES_DOWN + 1)).tolist(), 0.0]:
            try:
                if excess(low) > 0:
                    break
            except ConvergenceError:
                if low == 0:
                    raise
                continue  # a tiny λ can be lost in rounding where 0 is not
            high, near = low, seen[low][0]
        else:
            return seen[0.0][0]  # the constraint does not bind
    if limit > 0:
        brentq(excess, low, high, xtol=1e-300, rtol=1e-12, disp=False)
    allowed = [lam for lam, (_, over) in seen.items() if over <= _PRECISION * limit / 10]
    return seen[min(allowed)][0]
