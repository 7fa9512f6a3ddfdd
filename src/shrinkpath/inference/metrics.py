"""Scores of predictions against held-out rows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.concordance import concordance
from shrinkpath.families.outcome import Outcome

# Takes the family, the held-out outcome and η by λ, output and row. Gives a score for each λ.
Score = Callable[[Family, Outcome, np.ndarray], np.ndarray]
# Takes a mean squared error, its standard error and the response's variance. Gives a score and its standard error.
FromSquaredError = Callable[[np.ndarray, np.ndarray, float], tuple[np.ndarray, np.ndarray]]

# A user's metric is tried on at most this many rows, to find its direction.
_TRIAL_ROWS = 2000


@dataclass(frozen=True)
class Metric:
    """A way of scoring predictions."""

    name: str
    score: Score
    higher_is_better: bool = False
    is_mean: bool = False  # it is a weighted mean over the rows, so parts of the data can be scored apart
    # A score that is not a mean changes with the size of the fold, so it is taken from the pooled errors.
    from_squared_error: FromSquaredError | None = None

    @property
    def sign(self) -> int:
        """What makes the score a loss."""
        return -1 if self.higher_is_better else 1

    @property
    def by_fold(self) -> "Metric":
        """What each fold is scored by."""
        return self if self.from_squared_error is None else MSE

    @property
    def is_deviance(self) -> bool:
        return self.score is _deviance

    @property
    def is_squared_error(self) -> bool:
        """For least squares, whether it is the mean squared error."""
        return self.score in (_deviance, _mse)

    def averaged(self) -> "Metric":
        """The same score, taken in each fold and averaged, as caret reports it."""
        return replace(self, from_squared_error=None)


def _mean(test: Outcome, by_row: np.ndarray) -> np.ndarray:
    return by_row.sum(axis=1) @ test.weights / test.weights.sum()


def _deviance(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    return family.held_out_deviance(test, eta, slice(None))


def _mse(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    return _mean(test, (family.mean(eta) - test.y) ** 2)


def _rmse(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    return np.sqrt(_mse(family, test, eta))


def _mae(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    return _mean(test, np.abs(family.mean(eta) - test.y))


def response_variance(outcome: Outcome) -> float:
    """Summed over the responses."""
    shifted = outcome.y - outcome.y[:, [outcome.weights.argmax()]]  # so that a constant's is exactly zero
    centred = shifted - np.average(shifted, axis=1, weights=outcome.weights)[:, None]
    return float(_mean(outcome, centred[None] ** 2)[0])


def _r2(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    return 1 - _mse(family, test, eta) / (response_variance(test) or np.nan)


def _pooled_r2(mse: np.ndarray, se: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
    return 1 - mse / (variance or np.nan), se / (variance or np.nan)


def _pooled_rmse(mse: np.ndarray, se: np.ndarray, variance: float) -> tuple[np.ndarray, np.ndarray]:
    rmse = np.sqrt(mse)
    return rmse, np.where(rmse > 0, se / (2 * rmse), 0)  # by the delta method


def _squared_correlation(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    y, mu = (x - np.average(x, axis=-1, weights=test.weights)[..., None] for x in (test.y[None], family.mean(eta)))
    squared = _mean(test, y * mu) ** 2 / _mean(test, y * y) / _mean(test, mu * mu)
    return np.where(np.ptp(eta, axis=(1, 2)) > 0, squared, 0)


# R² as caret reports it, which forgives bias. A constant prediction scores 0.
SQUARED_CORRELATION = Metric("r2", _squared_correlation, higher_is_better=True)


def _misclassified(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    hits = np.take_along_axis(family.class_shares(test.y), family.predicted_classes(eta), axis=0)
    return _mean(test, 1 - hits[:, None])


def _auc(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    events, others = test.weights * test.y[0], test.weights * (1 - test.y[0])
    if not (events.any() and others.any()):
        return np.full(len(eta), np.nan)
    areas = []
    for scores in eta[:, 0]:
        ranks = np.unique(scores, return_inverse=True)[1]
        level = np.bincount(ranks, others)
        areas.append(np.bincount(ranks, events) @ (np.cumsum(level) - level / 2))
    return np.array(areas) / events.sum() / others.sum()


def _concordance(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    return concordance(test, eta[:, 0])


MSE = Metric("mse", _mse, is_mean=True)
_METRICS = {
    metric.name: metric
    for metric in (
        Metric("deviance", _deviance, is_mean=True),
        MSE,
        Metric("rmse", _rmse, from_squared_error=_pooled_rmse),
        Metric("mae", _mae, is_mean=True),
        Metric("r2", _r2, higher_is_better=True, from_squared_error=_pooled_r2),
        Metric("class", _misclassified, is_mean=True),
        Metric("auc", _auc, higher_is_better=True),
        Metric("concordance", _concordance, higher_is_better=True),
    )
}


def metrics_for(family: Family) -> list[Metric]:
    """The metrics that suit a family, the default first."""
    return [_METRICS[name] for name in family.metric_names]


def as_metric(metric: str | Callable[..., float] | None, family: Family, outcome: Outcome | None = None) -> Metric:
    """The metric that a name or a function stands for. A function's direction is found on `outcome`."""
    if callable(metric):
        score = _UserScore(metric)
        higher_is_better = outcome is not None and score.rewards_perfection(family, outcome)
        return Metric(getattr(metric, "__name__", "metric"), score, higher_is_better)
    if metric is not None and metric not in family.metric_names:
        names = ", ".join(family.metric_names)
        raise DataError(f"metric must be a function or one of {names} for {family!r}, not {metric!r}.")
    return _METRICS[metric or family.metric_names[0]]


class _UserScore:
    """metric(y, prediction), given the weights too as a third argument or as `sample_weight`."""

    def __init__(self, function: Callable[..., float]) -> None:
        self._function = function
        parameters = inspect.signature(function).parameters
        required = [p for p in parameters.values() if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._weights_by_position = len(required) > 2
        self._weights_keyword = next((name for name in ("sample_weight", "weights") if name in parameters), None)

    def __call__(self, family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
        y, predictions = family.for_metric(test, eta)
        return np.array([self._score(y, prediction, test.weights) for prediction in predictions])

    def _score(self, y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
        if self._weights_by_position:
            return float(self._function(y.copy(), prediction, weights))
        if self._weights_keyword is not None:
            return float(self._function(y.copy(), prediction, **{self._weights_keyword: weights}))
        if np.ptp(weights) > 0:
            raise DataError("The rows have weights, so the metric must take them: metric(y, prediction, weights).")
        return float(self._function(y.copy(), prediction))

    def rewards_perfection(self, family: Family, outcome: Outcome) -> bool:
        """Whether perfect predictions score higher than the same ones given to the wrong rows."""
        rows = np.flatnonzero(outcome.weights)
        rows = rows[np.lexsort(outcome.y[:, rows])]  # so that a thinned set keeps the rarest responses, at its ends
        trial = outcome.rows(rows[np.linspace(0, len(rows) - 1, min(len(rows), _TRIAL_ROWS)).astype(np.int64)])
        y, _ = family.for_metric(trial, np.zeros((1, family.outputs(len(trial.y)), trial.n)))
        perfect = family.perfect_predictions(trial)
        return self._score(y, perfect, trial.weights) > self._score(y, perfect[::-1], trial.weights)
