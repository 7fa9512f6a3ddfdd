"""Scores of predictions against held-out rows."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.cox import concordance
from shrinkpath.families.outcome import Outcome

# Takes the family, the held-out outcome and η by λ, output and row. Gives a score for each λ.
Score = Callable[[Family, Outcome, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Metric:
    name: str
    score: Score
    higher_is_better: bool = False

    @property
    def is_deviance(self) -> bool:
        return self.score is _deviance

    @property
    def of_squared_error(self) -> bool:
        """For least squares, whether it follows from the mean squared error."""
        return self.score in (_deviance, _mse, _rmse)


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


def _r2(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    shifted = test.y - test.y[:, [test.weights.argmax()]]
    variance = _mean(test, (shifted - np.average(shifted, axis=1, weights=test.weights)[:, None])[None] ** 2)
    return 1 - _mse(family, test, eta) / np.where(variance > 0, variance, np.nan)


def _squared_correlation(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    y, mu = (x - np.average(x, axis=-1, weights=test.weights)[..., None] for x in (test.y[None], family.mean(eta)))
    squared = _mean(test, y * mu) ** 2 / _mean(test, y * y) / _mean(test, mu * mu)
    return np.where(np.ptp(eta, axis=(1, 2)) > 0, squared, 0)


# R² as caret reports it, which forgives bias. A constant prediction scores 0.
SQUARED_CORRELATION = Metric("r2", _squared_correlation, higher_is_better=True)


def predicted_classes(family: Family, eta: np.ndarray) -> np.ndarray:
    """The position among the labels of the likeliest class, by λ and row."""
    return eta.argmax(axis=1) if family.multiple else (family.mean(eta[:, 0]) > 0.5).astype(np.int64)


def class_shares(family: Family, test: Outcome) -> np.ndarray:
    """Each row's share in each class."""
    return test.y if family.multiple else np.concatenate([1 - test.y, test.y])


def _misclassified(family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
    hits = np.take_along_axis(class_shares(family, test), predicted_classes(family, eta), axis=0)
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


_METRICS = {
    metric.name: metric
    for metric in (
        Metric("deviance", _deviance),
        Metric("mse", _mse),
        Metric("rmse", _rmse),
        Metric("mae", _mae),
        Metric("r2", _r2, higher_is_better=True),
        Metric("class", _misclassified),
        Metric("auc", _auc, higher_is_better=True),
        Metric("concordance", _concordance, higher_is_better=True),
    )
}


def metrics_for(family: Family) -> list[Metric]:
    """The metrics that suit a family, the default first."""
    names = ["deviance", "mse", "rmse", "mae", "r2"]
    if not family.has_intercept:
        names = ["deviance", "concordance"]
    elif family.quadratic:
        names = [*names[1:], "deviance"]
    elif family.classifies:
        names += ["class"] if family.multiple else ["class", "auc"]
    return [_METRICS[name] for name in names]


def as_metric(metric: str | Callable[..., float] | None, family: Family) -> Metric:
    if callable(metric):
        return Metric(getattr(metric, "__name__", "metric"), _UserScore(metric))
    suitable = {known.name: known for known in metrics_for(family)}
    if metric is not None and metric not in suitable:
        raise DataError(f"metric must be a function or one of {', '.join(suitable)} for {family!r}, not {metric!r}.")
    return suitable[metric or next(iter(suitable))]


class _UserScore:
    """metric(y, prediction), given the weights too as a third argument or as `sample_weight`."""

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function
        parameters = inspect.signature(function).parameters
        self.positional = (
            sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters.values()) > 2
        )
        self.keyword = next((name for name in ("sample_weight", "weights") if name in parameters), None)

    def __call__(self, family: Family, test: Outcome, eta: np.ndarray) -> np.ndarray:
        y: Any = test.y[0] if len(test.y) == 1 else test.y.T
        if not family.has_intercept:
            y = pd.DataFrame(y, columns=["start", "stop", "event"]).iloc[:, int(np.isinf(y[0, 0])) :].to_numpy()
        extra = [test.weights] if self.positional else []
        named = {self.keyword: test.weights} if self.keyword and not self.positional else {}
        if not extra and not named and np.ptp(test.weights) > 0:
            raise DataError("The rows have weights, so the metric must take them: metric(y, prediction, weights).")
        predictions = (mu[0] if len(mu) == 1 else mu.T for mu in family.mean(eta))
        return np.array([float(self.function(y.copy(), mu, *extra, **named)) for mu in predictions])
