"""Whether predictions are right in size: the calibration line, and observed against predicted in groups of rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from shrinkpath.data.samples import RowSample
from shrinkpath.design import Design
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

# Deciles, as is usual.
GROUPS = 10
# The certificate cannot be much tighter where the line is flat, as its gradient is then rounding error.
_TOLERANCE = 1e-5


def without_offset(test: Outcome, eta: np.ndarray) -> np.ndarray:
    return eta if test.offset is None else eta - test.offset


def slope(family: Family, test: Outcome, eta: np.ndarray) -> float:
    """The coefficient of the linear predictor when the response is regressed on it. An offset stays an offset."""
    predictor = without_offset(test, eta)[0]
    if not np.ptp(predictor) > 1e-12 * np.abs(eta).max():  # subtracting the offset leaves rounding error
        return np.nan
    return _line(family, test, predictor)[1]


def intercept(family: Family, test: Outcome, eta: np.ndarray) -> float:
    """Calibration in the large: the shift that the linear predictor needs, with its slope held at 1."""
    return _line(family, replace(test, offset=eta), np.zeros(test.n))[0]


def _line(family: Family, test: Outcome, x: np.ndarray) -> tuple[float, float]:
    """The unpenalised intercept and slope, or NaN where the rows do not determine finite ones."""
    spec = Specification(ElasticNetPenalty(1.0), family.has_intercept, tol=_TOLERANCE)
    try:
        point = Objective(RowSample(Design.of([x[:, None]]), test, family), spec, 1).solve(np.zeros(1)).complete()
    except (ConvergenceError, DataError):
        return np.nan, np.nan
    return float(point.intercepts[0, 0]), float(point.coefs.sum())


def groups(scores: np.ndarray, weights: np.ndarray, count: int = GROUPS) -> np.ndarray:
    """Each row's group, from 0, by increasing score. Groups have nearly equal weight, and ties stay together."""
    ranks = np.unique(scores, return_inverse=True)[1]
    shares = np.bincount(ranks, weights) / weights.sum()
    by_rank = ((np.cumsum(shares) - shares / 2) * count).astype(np.int64)
    return np.unique(by_rank, return_inverse=True)[1][ranks]


def grouped_means(
    predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray, copies: np.ndarray, count: int = GROUPS
) -> pd.DataFrame:
    """Weighted means in groups of like predictions, with the standard error of their difference."""
    group = groups(predicted.astype(np.float32), weights, count)  # fewer digits, so that rounding splits no tie
    totals = np.bincount(group, weights)
    mean_predicted = np.bincount(group, weights * predicted) / totals
    mean_observed = np.bincount(group, weights * observed) / totals
    scatter = observed - predicted - (mean_observed - mean_predicted)[group]
    error = np.sqrt(np.bincount(group, (weights * scatter) ** 2 / copies)) / totals
    # A group without events shows no scatter, which says nothing of its error.
    error[pd.Series(observed).groupby(group).nunique() == 1] = np.nan
    return pd.DataFrame(
        {"exposure": totals, "predicted": mean_predicted, "observed": mean_observed, "std_error": error}
    )
