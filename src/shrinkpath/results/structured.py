"""Paths of a penalty λ‖Dβ‖₁, whose criteria and norms count combinations of coefficients and not columns."""

from collections.abc import Callable

import numpy as np
import scipy  # loads its slow `special` module only on first use

from shrinkpath.data.points import Points
from shrinkpath.errors import DataError
from shrinkpath.inference import constrained
from shrinkpath.inference.criteria import Criteria, Score
from shrinkpath.inference.dispersion import estimated_dispersion
from shrinkpath.lazy import lazy
from shrinkpath.methods.structured import NORM, StructuredFitter
from shrinkpath.results.path import Path
from shrinkpath.results.selection import Selector


class _Criteria(Criteria):
    """The size of the largest model is the fitter's, which for a trend is not the number of columns."""

    def __init__(self, fitter: StructuredFitter, minimiser: Callable[[Score], tuple[Points, float]]) -> None:
        super().__init__(fitter.objective, minimiser)
        self._fitter = fitter
        self._fewest, self._most = fitter.df_range
        self._crowded = self._most > self._n / 2

    def values(self, name: str, points: Points, df: np.ndarray) -> np.ndarray:
        if name != "ebic":
            return super().values(name, points, df)
        # Among more than half of the possible breaks, the count of models would fall again and reward interpolation.
        possible = self._most - self._fewest
        breaks = np.clip(df - self._fewest, 0, possible / 2)
        log_models = (
            scipy.special.gammaln(possible + 1)
            - scipy.special.gammaln(breaks + 1)
            - scipy.special.gammaln(possible - breaks + 1)
        )
        return super().values("bic", points, df) + 2 * log_models

    def _cp_dispersion(self) -> float:
        objective = self._objective
        if self._known_dispersion is not None or self._crowded or not objective.family.quadratic:
            return super()._cp_dispersion()
        unpenalised = self._fitter.solve(np.zeros(1)).complete()
        return estimated_dispersion(objective, unpenalised, self._most + objective.intercept_count)


class StructuredSelector(Selector):
    """Its norm is ‖Dβ‖₁."""

    fitter: StructuredFitter

    @lazy
    def criteria(self) -> Criteria:
        return _Criteria(self.fitter, self._pilot)

    @lazy
    def norms(self) -> np.ndarray:
        return self.points.facts[NORM]

    @lazy
    def full_norm(self) -> float:
        with self.data.working():
            return float(constrained.unpenalised_point(self.fitter).facts[NORM][0])

    def _at_norm(self, norm: float) -> Points:
        return constrained.point_where(self.fitter, self.points, self.norms, lambda point: point.facts[NORM], norm)

    def _at_df(self, df: float) -> Points:
        fewest, _ = self.fitter.df_range
        if df < fewest:
            raise DataError(f"df must be at least {fewest:g}, which the penalty leaves free at any lambda.")
        return super()._at_df(df)


class StructuredPath(Path):
    """A Path whose table has `norm`, the penalty's ‖Dβ‖₁, and whose `at(norm=...)` constrains that."""
