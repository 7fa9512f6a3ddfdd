"""Automatic grids of λ."""

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.fitting.objective import Objective

# As in glmnet: ridge's grid starts where this much L1 would let the first column in,
_SMALLEST_L1_RATIO = 1e-3
# and a grid ends at this share of its start, with more rows than columns and with fewer.
_TALL_RATIO, _WIDE_RATIO = 1e-4, 1e-2
# A search goes on by this many points at a time, down to this share of the grid's start.
_STRETCH, _DEEPEST = 20, 1e-40
# A fit is exact below this share of the null model's loss. Much lower, a loss from sums of products is noise.
_EXACT_FIT = 1e-14


def largest_lambda(objective: Objective) -> float:
    """Where the first column enters; 0 if no penalised column can improve the fit."""
    mostly_ridge = objective.spec.penalty.l1_ratio < _SMALLEST_L1_RATIO
    penalty = objective.with_mix(_SMALLEST_L1_RATIO) if mostly_ridge else objective.penalty
    return objective.solver.entry_lambda(penalty.thresholds)


def largest_ridge_lambda(objective: Objective) -> float:
    """Where ridge leaves every coefficient negligible, whatever the units.

    With the default scalings this is `largest_lambda`. Without them, that one moves with the units of the
    columns and the response in a way that the best λ does not.
    """
    penalty = objective.penalty
    ridge = penalty.norms(penalty.ridge_weights) / np.sqrt(penalty.sizes)
    return objective.solver.entry_lambda(ridge * objective.coefficient_unit * _SMALLEST_L1_RATIO)


def default_min_ratio(objective: Objective) -> float:
    statistics, included = objective.sample.statistics, objective.spec.penalty.included
    p = len(statistics.mean) if included is None else included.sum()
    return _WIDE_RATIO if statistics.n < p else _TALL_RATIO


def geometric(objective: Objective, largest: float, count: int, min_ratio: float | None) -> np.ndarray:
    if largest == 0:
        return np.zeros(1)
    if min_ratio is None:
        min_ratio = default_min_ratio(objective)
    return largest * min_ratio ** (np.arange(count) / max(count - 1, 1))


def is_exact(objective: Objective, points: Points) -> np.ndarray:
    """Past such a point, scores differ only by rounding error."""
    return points.loss <= _EXACT_FIT * objective.null_loss


def continued(objective: Objective, points: Points) -> np.ndarray | None:
    """The next stretch of a geometric grid, unless the fit is exact or λ can no longer matter."""
    lambdas = points.lambdas
    if len(lambdas) < 2 or lambdas[-1] < _DEEPEST * lambdas[0] or is_exact(objective, points)[-1]:
        return None
    return lambdas[-1] * (lambdas[1] / lambdas[0]) ** np.arange(1, _STRETCH + 1)
