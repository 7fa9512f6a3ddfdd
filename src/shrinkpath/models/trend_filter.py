"""Trend filtering."""

import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.samples import require_rows
from shrinkpath.data.trends import Calendar
from shrinkpath.errors import DataError, some
from shrinkpath.fitting.objective import Specification
from shrinkpath.formula.values import Kind, kind_of
from shrinkpath.inference.metrics import Metric
from shrinkpath.methods.trend_filter import SHAPES, TrendFiltering
from shrinkpath.models.regression import model_class
from shrinkpath.models.structured import StructuredModel
from shrinkpath.resampling.folds import Folds, RowFolds
from shrinkpath.resampling.interleaved import interleaved_splits
from shrinkpath.resampling.splits import SplitRequest, make_splits
from shrinkpath.results.trends import TrendCrossValidation, TrendPath

MOST_ROWS = 20_000_000


@model_class
class TrendFilter(StructuredModel):
    """A piecewise polynomial in one number or date, whose knots the data choose (Tibshirani 2014).

    It minimises half the mean squared error + λ Σ|jump|, over the jumps in the trend's level (`order` 0), slope (1)
    or second derivative (2). The values of t may be uneven, repeated and in any order. Counted folds interleave.
    Gaussian only, without bounds, groups or penalty factors. See `Model` for the other options.
    """

    order: int = 1

    _path_type = TrendPath
    _cross_validation_type = TrendCrossValidation

    def _method(self, spec: Specification) -> TrendFiltering:
        schema = self._data.schema
        order = options.count("order", self.order, 0, len(SHAPES) - 1)
        require_rows(self._data.sample, "TrendFilter")
        if schema.p != 1:
            raise DataError(
                f"TrendFilter takes one number or date, as in 'y ~ t', but this model has {schema.p:,} columns"
                f"{': ' + some(schema.names) if schema.p else ''}. "
                "For a trend beside other terms, use Lasso('y ~ fused(t) + x', data)."
            )
        if not schema.intercept:
            raise DataError("A trend has a level of its own, so TrendFilter cannot leave out the intercept.")
        if schema.rows_used > MOST_ROWS:
            raise DataError(
                f"TrendFilter takes at most {MOST_ROWS:,} rows, not {schema.rows_used:,}. "
                "Average neighbouring rows, and give their numbers as weights."
            )
        return TrendFiltering(spec, order, self._calendar())

    def _calendar(self) -> Calendar:
        frame, name = self._data.frame, str(self._data.schema.names[0]).strip("`")
        if name.startswith("as.Date("):
            return "naive"
        named = [] if frame is None else [values for label, values in frame.items() if str(label) == name]
        if not named or kind_of(named[0]) is not Kind.DATE:
            return "none"
        first = pd.Series(named[0]).dropna().iloc[0]
        return "naive" if getattr(first, "tzinfo", None) is None else "UTC"

    def _folds(self, splits: SplitRequest, metric: Metric) -> Folds:
        rows = require_rows(self._data.sample, "TrendFilter")
        if splits.counted and splits.cluster is None:
            return RowFolds(self._data, rows, interleaved_splits(rows.design.dense()[0], rows.outcome, splits))
        return RowFolds(self._data, rows, make_splits(self._data, rows, splits))
