"""Information criteria along a path. Each is defined up to a constant, and smaller is better."""

import math

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.errors import DataError
from shrinkpath.fitting.degrees_of_freedom import degrees_of_freedom
from shrinkpath.fitting.objective import Objective

NAMES = ("aic", "aicc", "bic", "ebic", "cp", "gcv")
# Differences in a criterion below this many log-likelihood units are not worth a further search.
_RESOLUTION = 1e-3


def resolution(name: str) -> float | None:
    """The smallest difference that matters. GCV is in the response's units, so it has none."""
    return None if name == "gcv" else _RESOLUTION


def deviance(objective: Objective, points: Points) -> np.ndarray:
    return 2 * np.maximum(points.loss, 0) * objective.sample.statistics.weight


def has_cp(objective: Objective) -> bool:
    return objective.family.fixed_dispersion or not objective.is_wide


def criterion(name: str, objective: Objective, points: Points, df: np.ndarray) -> np.ndarray:
    family, statistics = objective.family, objective.sample.statistics
    n, misfit, size = objective.observations, deviance(objective, points), df + objective.intercept_count
    if name == "gcv":
        return np.where(size < n, misfit / n / (1 - size / n) ** 2, np.inf)
    if name == "cp":
        return misfit / _full_model_dispersion(objective) + 2 * size - n
    if not family.fixed_dispersion:  # profiled out, and counted as a parameter
        misfit, size = n * np.log(misfit / n), size + 1
    if name == "aic":
        return misfit + 2 * size
    if name == "aicc":
        return np.where(size + 1 < n, misfit + 2 * size * n / (n - size - 1), np.inf)
    count = family.effective_n(statistics.n, statistics.y_mean)
    bic = misfit + np.log(max(count, 1)) * size
    return bic if name == "bic" else bic + 2 * _log_model_count(objective, points)


def _log_model_count(objective: Objective, points: Points) -> np.ndarray:
    """The log of how many models have as many penalised columns, or groups, as each point."""
    spec, p = objective.spec.penalty, len(objective.sample.statistics.mean)
    units = np.arange(p) if spec.groups is None else spec.groups
    penalised = np.ones(p, bool) if spec.factors is None else spec.factors > 0
    total = len(np.unique(units[objective.scaling.columns[penalised[objective.scaling.columns]]]))
    sizes = [len(np.unique(units[points.columns[row]])) for row in points.active & penalised[points.columns]]
    return np.array([math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1) for k in sizes])


def _full_model_dispersion(objective: Objective) -> float:
    if not has_cp(objective):
        raise DataError(
            "Cp takes its noise level from the unpenalised fit, which needs more rows than columns. "
            'Use "ebic", "gcv" or cross-validation.'
        )
    if objective.family.fixed_dispersion:
        return 1.0
    full = objective.solve(np.zeros(1)).complete()
    residual_df = (
        objective.observations - degrees_of_freedom(objective, full, full.lambdas)[0] - objective.intercept_count
    )
    return float(deviance(objective, full)[0] / residual_df)
