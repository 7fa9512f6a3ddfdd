"""Information criteria along a path. Each is defined up to a constant, and smaller is better."""

import math
from collections.abc import Callable

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.errors import DataError
from shrinkpath.fitting.degrees_of_freedom import degrees_of_freedom
from shrinkpath.fitting.objective import Objective
from shrinkpath.inference.dispersion import deviance, estimated_dispersion, known_dispersion, pearson_statistic
from shrinkpath.lazy import lazy

NAMES = ("aic", "aicc", "bic", "ebic", "cp", "gcv")
# Differences in a criterion below this many log-likelihood units are not worth a further search.
_RESOLUTION = 1e-3
# With more coefficients than this share of the observations, a path can come near a perfect fit of noise.
_CROWDED = 0.5

# Scores points, given their degrees of freedom.
Score = Callable[[Points, np.ndarray], np.ndarray]


def resolution(name: str) -> float | None:
    """The smallest difference that matters. GCV is in the response's units, so it has none."""
    return None if name == "gcv" else _RESOLUTION


class Criteria:
    """The criteria of one problem.

    Where the dispersion is unknown, some need a pilot fit to judge the noise by. That is the one that minimises the
    plain AICc, which never prefers a nearly perfect fit. `minimiser` finds it, with its degrees of freedom.
    """

    def __init__(
        self, objective: Objective, minimiser: Callable[[Score], tuple[Points, float]], unshrunken: bool = False
    ) -> None:
        """`unshrunken` says that the points are refits of columns that a search chose."""
        self._objective, self._minimiser = objective, minimiser
        # The best of p noise columns gains about 2 log p, not 2. With enough of them a search fits any response.
        self._pilot_weight = 1.0
        if unshrunken and objective.is_wide:
            self._pilot_weight = max(math.log(len(objective.scaling.columns) or 1), 1.0)
        self._n = objective.observations
        self._crowded = len(objective.scaling.columns) > _CROWDED * objective.sample.statistics.n

    @lazy
    def _known_dispersion(self) -> float | None:
        return known_dispersion(self._objective)

    @property
    def names(self) -> list[str]:
        has_cp = self._known_dispersion is not None or not self._objective.is_wide
        return [name for name in NAMES if name != "cp" or has_cp]

    def values(self, name: str, points: Points, df: np.ndarray) -> np.ndarray:
        objective, n = self._objective, self._n
        misfit, size = deviance(objective, points), df + objective.intercept_count
        if name == "gcv":
            return self._gcv(misfit, size)
        if name == "cp":
            return misfit / self._cp_dispersion() + 2 * size - n
        if self._known_dispersion is None:  # it is profiled out, and counts as a parameter
            misfit, size = self._profiled(misfit), size + 1
        else:
            misfit = misfit / self._known_dispersion
        # Separation takes the whole deviance away with far fewer columns than rows, which plain AIC underrates.
        if name == "aicc" or (name == "aic" and self._crowded and objective.family.can_separate):
            return misfit + _corrected_penalty(size, n)
        if name == "aic":
            return misfit + 2 * size
        statistics = objective.sample.statistics
        bic = misfit + np.log(max(objective.family.effective_n(statistics.n, statistics.y_mean), 1)) * size
        return bic if name == "bic" else bic + 2 * _log_model_count(objective, points)

    @lazy
    def _pilot(self) -> tuple[Points, float]:
        """The pilot fit, and its number of parameters."""
        objective = self._objective

        def plain_aicc(points: Points, df: np.ndarray) -> np.ndarray:
            misfit, known = deviance(objective, points), self._known_dispersion
            misfit = self._n * np.log(misfit / self._n) if known is None else misfit / known
            return misfit + self._pilot_weight * _corrected_penalty(df + objective.intercept_count + 1, self._n)

        point, df = self._minimiser(plain_aicc)
        return point, df + objective.intercept_count

    @lazy
    def _noise_deviance(self) -> float:
        """The deviance of one observation's noise."""
        point, size = self._pilot
        return float(deviance(self._objective, point)[0]) / max(self._n - size, 1)

    def _profiled(self, misfit: np.ndarray) -> np.ndarray:
        """n log(D / n), the Gaussian profile likelihood, with two corrections."""
        n = self._n
        profiled = n * np.log(misfit / n)
        if self._crowded and self._noise_deviance > 0:
            # The logarithm rewards fitting noise without limit. Below the noise level, its tangent takes over.
            floor = n * self._noise_deviance
            profiled = np.where(misfit < floor, n * (np.log(floor / n) + misfit / floor - 1), profiled)
        if self._objective.family.quadratic:
            return profiled
        # It takes D / n for the dispersion. With many zeros that is far from the true one, as Pearson's is not.
        pilot, _ = self._pilot
        ratio = pearson_statistic(self._objective, pilot) / deviance(self._objective, pilot)[0]
        return profiled / ratio if ratio > 0 else profiled

    def _gcv(self, misfit: np.ndarray, size: np.ndarray) -> np.ndarray:
        n = self._n
        if self._crowded and self._objective.spec.penalty.selects:  # chosen columns fit more noise than they count
            misfit = np.maximum(misfit, self._noise_deviance * (n - size))
        return np.where(size < n, misfit / n / (1 - size / n) ** 2, np.inf)

    def _cp_dispersion(self) -> float:
        objective = self._objective
        if self._known_dispersion is not None:
            return self._known_dispersion
        if objective.is_wide:
            raise DataError(
                "Cp takes its noise level from the unpenalised fit, which needs more rows than columns. "
                'Use "ebic", "gcv" or cross-validation.'
            )
        if self._crowded or not objective.family.quadratic:  # that fit leaves few residuals, or may not exist
            return estimated_dispersion(objective, *self._pilot)
        full = objective.solve(np.zeros(1)).complete()
        df = degrees_of_freedom(objective, full, full.lambdas)[0]
        return estimated_dispersion(objective, full, df + objective.intercept_count)


def _corrected_penalty(size: np.ndarray, n: int) -> np.ndarray:
    return np.where(size + 1 < n, 2 * size * n / (n - size - 1), np.inf)


def _log_model_count(objective: Objective, points: Points) -> np.ndarray:
    """The log of how many models have as many penalised columns, or groups, as each point."""
    penalty, columns = objective.spec.penalty, objective.scaling.columns
    units = np.arange(len(objective.sample.statistics.mean)) if penalty.groups is None else penalty.groups
    total = len(np.unique(units[columns[penalty.penalised(columns)]]))
    sizes = [len(np.unique(units[points.columns[row]])) for row in points.active & penalty.penalised(points.columns)]
    return np.array([math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1) for k in sizes])
