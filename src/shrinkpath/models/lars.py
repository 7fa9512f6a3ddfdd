"""The exact lasso path."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.fitting.objective import Specification
from shrinkpath.fitting.paths import GridRequest
from shrinkpath.inference.metrics import SQUARED_CORRELATION, Metric, as_metric
from shrinkpath.methods.lars import LeastAngle, LeastAngleFitter
from shrinkpath.models.model import Model, Search
from shrinkpath.models.regression import model_class
from shrinkpath.resampling.folds import Folds
from shrinkpath.resampling.splits import SplitRequest
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.path import Path

# By default the fractions are 0, 0.02, ..., 1.
_FRACTIONS = np.arange(51) / 50
# In a smaller fold, the root of the mean squared error and the squared correlation are badly biased.
_FEWEST_ROWS_TO_AVERAGE = 10


class LarsPath(Path):
    """A Path that is exactly linear between its knots."""

    _fitter: LeastAngleFitter

    @property
    def knots(self) -> np.ndarray:
        """The λ values at which a column enters or leaves, decreasing, and then 0."""
        return self._fitter.knot_lambdas

    @property
    def steps(self) -> pd.DataFrame:
        """The events in order: `lambda`, `term`, and `action`, which is "enter" or "leave"."""
        lambdas, columns = self._fitter.events
        steps = pd.DataFrame({"lambda": lambdas, "term": [self._schema.names[j] for j in columns]})
        return steps.assign(action=np.where(steps.groupby("term", sort=False).cumcount() % 2, "leave", "enter"))


@model_class
class Lars(Model):
    """The exact piecewise-linear lasso path. `path()` holds every knot, and the order of entry.

    With `ridge` above 0 it is Zou and Hastie's elastic net, as R's `elasticnet::enet`: the minimiser of
    half the mean squared error + ridge ‖θ‖²/2 + λ‖θ‖₁, times 1 + ridge.
    With `drops=False` it is plain least-angle regression: a coefficient may change sign, and no column ever leaves.
    Gaussian only, without bounds, groups or unpenalised columns. See `Model` for the other options.

    `cv` searches a grid of `ridge` and `fraction`, the L1 norm's share of its final value, as caret does. The fractions
    default to 0, 0.02, ..., 1. Its table has `rmse`, `r2` (the squared correlation) and `mae` for each cell; `metric`,
    by default "rmse", picks the winner.
    """

    ridge: float = 0.0
    drops: bool = True

    _path_type = LarsPath

    def _method(self, spec: Specification) -> LeastAngle:
        return LeastAngle(spec, options.number("ridge", self.ridge, 0, np.inf), options.flag("drops", self.drops))

    def _search(
        self, splits: SplitRequest, metric: str | Callable[..., float] | None, search: Search
    ) -> CrossValidation:
        given = {name for name, option in search._asdict().items() if option is not None}
        if not given <= {"ridge", "fraction", "max_nonzero"}:
            raise DataError(
                "Lars.cv does not support lambdas, n_lambdas, min_ratio, l1_ratio, gamma, sparsity or concavity. "
                "It searches ridge and fraction."
            )
        fractions = (
            _FRACTIONS if search.fraction is None else np.sort(options.choices("fraction", search.fraction, 0, 1))
        )
        max_nonzero = options.max_nonzero(search.max_nonzero)
        grid = GridRequest(fractions, len(fractions), max_nonzero=max_nonzero, open_ended=False)
        tuning = {"ridge": options.choices("ridge", self.ridge if search.ridge is None else search.ridge, 0, np.inf)}
        return self._cross_validate(splits, metric or "rmse", grid, tuning)

    def _for_cross_validation(self) -> LeastAngle:
        return replace(self._method(self._fitted_by.spec), by_fraction=True)

    def _metrics(self, metric: Metric, folds: Folds) -> list[Metric]:
        """The one that picks the winner, then the table's three: as caret averages them, if the folds allow."""
        rmse, r2, mae = (as_metric(name, self._family) for name in ("rmse", "r2", "mae"))
        if folds.fewest_rows >= _FEWEST_ROWS_TO_AVERAGE:
            rmse, r2 = rmse.averaged(), SQUARED_CORRELATION
        shown = {score.name: score for score in (rmse, r2, mae)}
        return [shown.get(metric.name, metric), *shown.values()]
