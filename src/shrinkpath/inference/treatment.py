"""One term's effect among many controls, by the double selection of Belloni, Chernozhukov and Hansen."""

from typing import NamedTuple

import numpy as np

from shrinkpath.errors import DataError, some
from shrinkpath.inference.plugin import PluginLasso

# A treatment of which the controls leave less than this share of the variance is one of their combinations.
_COLLINEAR = 1e-10


class Effects(NamedTuple):
    """By column of the treatment."""

    estimates: np.ndarray
    errors: np.ndarray
    test_df: float
    controls: np.ndarray  # the columns that were selected


def double_selection(lasso: PluginLasso, treatment: np.ndarray, names: list) -> Effects:
    """Least squares on the treatment and on every control that predicts either it or the response."""
    y, doses = lasso.sample.y[0], lasso.columns(treatment)
    controls = np.unique(np.concatenate([lasso.select(target, treatment).columns for target in (y, *doses)]))
    residuals, rank = lasso.residuals(np.vstack([y, doses]), controls)
    _require_variation(lasso, doses, residuals[1:], names, "the controls")
    return _solved(lasso, residuals[0], residuals[1:], residuals[1:], rank + len(treatment), controls)


def instrumented(lasso: PluginLasso, treatment: np.ndarray, instruments: np.ndarray, names: list) -> Effects:
    """Chernozhukov, Hansen and Spindler's estimate: the treatment's lasso prediction is the one instrument."""
    y, doses = lasso.sample.y[0], lasso.columns(treatment)
    not_controls = np.union1d(treatment, instruments)
    of_response = lasso.select(y, not_controls)
    chosen, predicted, unexplained = [of_response.columns], [], []
    for dose, name in zip(doses, names, strict=True):
        first_stage = lasso.select(dose, treatment)
        if not np.isin(first_stage.columns, instruments).any():
            raise DataError(
                f"No instrument predicts {name!r} clearly enough to be selected, so its effect cannot be estimated. "
                "An interval from such weak instruments would mislead."
            )
        of_prediction = lasso.select(dose - first_stage.residuals, not_controls)
        chosen.append(of_prediction.columns)
        predicted.append(of_prediction.residuals)
        unexplained.append(of_prediction.residuals + first_stage.residuals)
    _require_variation(lasso, doses, np.array(predicted), names, "the controls and instruments")
    controls = np.unique(np.concatenate(chosen))
    parameters = len(of_response.columns) + len(treatment)
    return _solved(lasso, of_response.residuals, np.array(unexplained), np.array(predicted), parameters, controls)


def _require_variation(lasso: PluginLasso, doses: np.ndarray, left: np.ndarray, names: list, by: str) -> None:
    weights = lasso.sample.weights
    sizes = np.sqrt(doses**2 @ weights)
    if not sizes.all() or np.linalg.eigvalsh((left * weights) @ left.T / np.outer(sizes, sizes))[0] < _COLLINEAR:
        raise DataError(
            f"The treatment {some(names)} does not vary apart from {by}, so its effect cannot be told from theirs."
        )


def _solved(
    lasso: PluginLasso, y: np.ndarray, doses: np.ndarray, levers: np.ndarray, parameters: int, controls: np.ndarray
) -> Effects:
    """The effects that leave the residuals uncorrelated with the levers, and their sandwich errors."""
    sample = lasso.sample
    n = sample.statistics.n
    if n <= parameters + lasso.spec.intercept:
        raise DataError(f"The treatment and its {len(controls):,} controls leave no degrees of freedom in {n:,} rows.")
    influence = np.linalg.solve((levers * sample.weights) @ doses.T, levers)
    estimates = influence @ (sample.weights * y)
    variances = lasso.score_variance(influence * (y - estimates @ doses)) * n / (n - parameters)
    if lasso.clusters is None:
        return Effects(estimates, np.sqrt(variances), np.inf, controls)
    count = len(np.unique(lasso.clusters[sample.weights > 0]))
    if count < 2:
        raise DataError("Clustered errors need at least two clusters.")
    return Effects(estimates, np.sqrt(variances * count / (count - 1)), count - 1, controls)
