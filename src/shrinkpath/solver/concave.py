"""What a concave penalty asks of the solver: a fixed route from λ_max, and a local minimum of each quadratic model.

The objective may have many stationary points, so the answer is defined by the route to it. Continuation goes down a
ladder of λ that depends on the problem alone, each rung starting from the one above. Any other λ is reached from the
rung above it, and is a warm start for nothing. Each step depends only on its start and its λ. So the point at a λ is
the same whichever other λ are asked for.
"""

import numpy as np
from scipy.linalg import lapack

from shrinkpath.penalties import Penalty
from shrinkpath.solver.quadratic import Batch, QuadraticModel

# The ratios of the automatic grids, so that a default path is the ladder itself and costs nothing more.
_TALL_RATIO, _WIDE_RATIO = 1e-4 ** (1 / 99), 1e-2 ** (1 / 99)
# The ladder ends at this share of λ_max, where the penalty has next to no effect.
_LOWEST_RUNG = 1e-6
# A λ this near a rung, in rungs, is that rung.
_SAME_RUNG = 1e-7
_MOST_LINEARISATIONS = 200


class Ladder:
    """The rungs λ_max × ratioᵏ, for k = 1, 2, …"""

    def __init__(self, lambda_max: float, wide: bool) -> None:
        self.lambda_max = lambda_max
        self.ratio = _WIDE_RATIO if wide else _TALL_RATIO

    def _depths(self, lambdas: np.ndarray) -> np.ndarray:
        """k, as a real number."""
        return np.log(np.maximum(lambdas / self.lambda_max, _LOWEST_RUNG)) / np.log(self.ratio)

    def is_rung(self, lambdas: np.ndarray) -> np.ndarray:
        depths = self._depths(lambdas)
        on_ladder = (depths > 0.5) & (lambdas > _LOWEST_RUNG * self.lambda_max)
        return on_ladder & (np.abs(depths - depths.round()) < _SAME_RUNG)

    def route(self, start: float, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The λ with the rungs that lead to them from `start`, and a mask of the given ones."""
        lowest = lambdas.min(where=lambdas > 0, initial=start)  # at λ = 0 the problem is convex
        first, last = self._depths(np.array([start, lowest]))
        depths = np.arange(round(first) + 1, last - _SAME_RUNG)
        depths = np.setdiff1d(depths, self._depths(lambdas[self.is_rung(lambdas)]).round())
        merged = np.concatenate([lambdas, self.lambda_max * self.ratio**depths])
        order = np.argsort(-merged, kind="stable")
        return merged[order], order < len(lambdas)


def minimize(model: QuadraticModel, hessian: np.ndarray, penalty: Penalty, batch: Batch) -> np.ndarray:
    """Descend to a stationary point of a quadratic model plus the whole penalty, for a batch of one λ.

    The batch's gradient includes the concave term's. Replacing that term by its tangent gives a convex problem whose
    objective lies above the true one (the local linear approximation), so each solution of it descends. Those steps
    shrink only geometrically, so each is followed by a Newton step with the term's own curvature.
    """
    term = penalty.smooth
    assert term is not None
    lambdas, tolerances, center, gradient_at_center, theta = batch
    gradient_at_center = gradient_at_center - term.gradient(lambdas, center)
    for _ in range(_MOST_LINEARISATIONS):
        before = theta
        tangent = gradient_at_center + term.gradient(lambdas, before)
        theta = model.solve(Batch(lambdas, tolerances / 10, center, tangent, before))
        gradient = gradient_at_center + (theta - center) @ hessian
        if not penalty.violation(lambdas, theta, gradient)[0] > tolerances[0] or np.array_equal(theta, before):
            break
        gradient += term.gradient(lambdas, theta)
        theta = _step_within_piece(hessian, penalty, lambdas[0], theta[0], gradient[0], (theta - before)[0])[None]
    return theta


def _step_within_piece(
    hessian: np.ndarray, penalty: Penalty, lam: float, theta: np.ndarray, gradient: np.ndarray, last_move: np.ndarray
) -> np.ndarray:
    """Go downhill as far as the objective stays one quadratic, which is until a coordinate meets a knot, 0 or a bound.

    Stopping there keeps the step from jumping over a ridge into another valley.
    """
    term = penalty.smooth
    assert term is not None
    free = (penalty.active(theta) & (theta > penalty.lower) & (theta < penalty.upper)).nonzero()[0]
    if not len(free):
        return theta
    gradient = (gradient + lam * (penalty.thresholds * np.sign(theta) + penalty.ridge_weights * theta))[free]
    curvature = hessian.take(free, axis=0).take(free, axis=1).astype(np.float64, copy=False)
    curvature.flat[:: len(free) + 1] += (lam * penalty.ridge_weights + term.curvature(lam, theta))[free]
    _, direction, not_convex = lapack.dposv(curvature, -gradient)
    if not_convex:  # this piece holds no minimum, so hasten the way out of it
        direction = last_move[free]
    descent = -gradient @ direction
    if not descent > 0:
        return theta
    bend = direction @ curvature @ direction

    least, greatest = term.piece(lam, theta)
    least[penalty.thresholds == 0] = -np.inf  # nothing happens at zero
    low = np.maximum(np.where(theta > 0, least, -greatest), penalty.lower)[free]
    high = np.minimum(np.where(theta > 0, greatest, -least), penalty.upper)[free]
    room = np.where(direction > 0, high, low) - theta[free]
    to_edge = np.divide(room, direction, out=np.full(len(free), np.inf), where=direction != 0).min()
    length = min(to_edge, descent / bend) if bend > 0 else to_edge
    if not np.isfinite(length):
        return theta
    out = theta.copy()
    out[free] = (theta[free] + length * direction).clip(low, high)
    return out
