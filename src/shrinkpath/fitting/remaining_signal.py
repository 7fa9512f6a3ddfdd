"""Score tests of whether a fit leaves more in its residuals than noise would."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg

from shrinkpath.data.points import Points
from shrinkpath.fitting.stopping import SATURATED

if TYPE_CHECKING:
    from shrinkpath.fitting.objective import Objective

# The joint test factorises the whole Hessian, so it is made for at most this many coefficients.
_MOST_JOINTLY = 1500
# This share of the Hessian's diagonal is added to it, so that dependent columns can be factorised.
_JITTER = 1e-12
# A χ² statistic must pass its threshold by this much, so that noise seldom prolongs a search.
_MARGIN = 6.0


def signal_remains(objective: "Objective", point: Points) -> bool:
    """Whether one coefficient, or all of them together, could still lower the loss significantly."""
    problem, penalty = objective.solver.problem, objective.penalty
    theta = objective.theta(point)[0]
    gradient = objective.solver.point_at(0.0, theta).gradient
    at_bound = np.isclose(theta, np.where(gradient > 0, penalty.lower, penalty.upper), rtol=1e-12, atol=0)
    movable = np.flatnonzero(~at_bound)
    if not len(movable):
        return False

    loss, observations = point.loss[0], objective.observations
    one_alone = np.square(gradient[movable]).max() / objective.null_curvature
    # Near interpolation the residuals shrink with λ, so they measure the noise only once the fit's size is allowed for.
    interpolates = penalty.selects and objective.explained(point.loss)[0] > SATURATED
    residual_df = observations - np.count_nonzero(theta) if interpolates else observations
    if one_alone > (2 * np.log(2 * len(movable)) + _MARGIN) * _noise(objective, loss, int(residual_df)):
        return True
    if problem.size > _MOST_JOINTLY or objective.is_wide:
        return False
    hessian = problem.restrict(np.arange(problem.size)).hessian(theta)[np.ix_(movable, movable)]
    hessian[np.diag_indices_from(hessian)] += _JITTER * hessian.diagonal().max()
    try:
        together = gradient[movable] @ linalg.cho_solve(linalg.cho_factor(hessian), gradient[movable])
    except (linalg.LinAlgError, ValueError):  # the fit is near separation, or its loss is not convex
        return False
    # As for AIC, each coefficient that is yet to enter has to earn 2.
    waiting = np.count_nonzero(theta[movable] == 0)
    noise = _noise(objective, loss - together / 2, observations - len(movable))
    return bool(together > (2 * waiting + _MARGIN) * noise)


def _noise(objective: "Objective", loss: float, residual_df: int) -> float:
    """The fall in the mean deviance that a column of pure noise gives on average."""
    if objective.family.fixed_dispersion:
        return 1 / objective.sample.statistics.n
    return 2 * max(loss, 0.0) / max(residual_df, 1)
