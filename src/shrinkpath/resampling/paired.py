"""Differences between cross-validations that share their folds."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import Metric
from shrinkpath.resampling.curves import Curve, mean_over_folds
from shrinkpath.resampling.folds import Folds, Tested
from shrinkpath.resampling.leave_one_out import LeaveOneOut


class FoldScores(NamedTuple):
    """One point's held-out score, and how it varies over the folds."""

    metric: str
    mean: float
    by_fold: np.ndarray  # up to a constant and a sign that depend on the metric alone
    folds: Folds
    tested: Tested

    @classmethod
    def of(cls, source: object, curve: Curve, position: int, metric: Metric) -> "FoldScores":
        """`source` is what the curve was scored on."""
        fits = [points[position : position + 1] for points in curve.fold_fits]
        if isinstance(source, LeaveOneOut):
            folds: Folds = source.as_folds()
            tested, scores = folds.tested(), source.losses(fits[0].lambdas, metric).T
        else:
            assert isinstance(source, Folds)
            folds, tested = source, source.tested()
            if len(fits) == 1:
                folds = source.parts()
                fits *= len(folds.names)
            scores = np.array([folds.score(fold, fit, metric.by_fold) for fold, fit in enumerate(fits)])
        if metric.from_squared_error is not None:  # by the delta method
            error = mean_over_folds(folds, scores, metric.name)[0]
            scores = (scores - error) * metric.from_squared_error(error, np.ones(1), folds.response_variance)[1]
        return cls(metric.name, float(curve.mean[position]), scores, folds, tested)


def paired_differences(scores: Mapping[str, FoldScores]) -> pd.DataFrame:
    """Each model's score less the first one's, and its standard error."""
    (first_name, first), *others = scores.items()
    found = {first_name: (np.nan, np.nan)}
    for name, own in others:
        if reason := _mismatch(first, own):
            raise DataError(f"{first_name!r} and {name!r} cannot be paired, because {reason}.")
        _, error = mean_over_folds(first.folds, own.by_fold - first.by_fold, first.metric)
        found[name] = (own.mean - first.mean, error[0])
    return pd.DataFrame.from_dict(found, "index", columns=["difference", "difference_se"])


def _mismatch(first: FoldScores, second: FoldScores) -> str | None:
    a, b = first.tested, second.tested
    if first.metric != second.metric:
        return f"one is scored by {first.metric} and the other by {second.metric}. Give cv() the same metric"
    if not np.array_equal(np.unique(a.positions), np.unique(b.positions)):
        return "their folds hold different rows. Drop the incomplete rows of either model from the data of both"
    if not (np.array_equal(a.folds, b.folds) and np.array_equal(a.positions, b.positions)):
        return "their folds differ. Give cv() the same folds and seed, or pass one's cv.folds to the other"
    if not (np.array_equal(a.y, b.y) and np.allclose(a.weights, b.weights, rtol=1e-9, atol=0)):
        return "their responses or weights differ"
    if first.metric == "deviance" and first.folds.whole.family.name != second.folds.whole.family.name:
        return 'each family has a deviance of its own. Give cv() a metric such as "mse"'
    return None
