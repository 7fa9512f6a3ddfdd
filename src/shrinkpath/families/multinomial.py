"""Any number of classes."""

from typing import Any

import numpy as np

from shrinkpath.errors import AbsentClass, DataError, some
from shrinkpath.families.base import FOR_SEVERAL_OUTPUTS, Family, Likelihood
from shrinkpath.families.binomial import PROBABILITY_FLOOR
from shrinkpath.families.compiled import CompiledLikelihood
from shrinkpath.families.outcome import (
    Outcome,
    as_classes,
    as_numbers,
    column_names,
    from_counts,
    has_columns,
    x_log,
)
from shrinkpath.families.weighting import Weighting
from shrinkpath.kernels.losses import SOFTMAX

MOST_CLASSES = 1000


class Multinomial(Family):
    """Labels, or `cbind()` of counts by class, with a coefficient vector for every class.

    With `grouped=True` a column enters for all classes or for none.
    """

    multiple = classifies = fixed_dispersion = can_separate = True
    redundant_outputs = 1
    metric_names = (*Family.metric_names, "class")
    prediction_types = (*Family.prediction_types, "class")
    diagnostic_plot = "roc"
    output_name = "class"
    inferences = FOR_SEVERAL_OUTPUTS
    unbounded_cause = "the classes are separable, wholly or in part"

    def __init__(self, grouped: bool = False) -> None:
        self.grouped = grouped

    @property
    def ratio_name(self) -> None:
        return None

    def __repr__(self) -> str:
        return "Multinomial (grouped)" if self.grouped else "Multinomial"

    def outcome(self, response: Any, weights: np.ndarray, labels: tuple | None = None) -> Outcome:
        if has_columns(response):
            return from_counts(as_numbers(response, "The counts by class"), weights, column_names(response))
        codes, labels = as_classes(response, labels)
        numeric = all(isinstance(label, float) for label in labels)
        if not 2 <= len(labels) <= MOST_CLASSES or (numeric and not all(x.is_integer() for x in labels)):
            raise DataError(
                f"A multinomial response needs 2 to {MOST_CLASSES:,} classes, as labels or whole numbers, "
                f"but has the values {some(labels)}."
            )
        return Outcome((codes == np.arange(len(labels))[:, None]).astype(np.float64), weights, labels=labels)

    def likelihood(self, outcome: Outcome, total_weight: float) -> Likelihood:
        return _Softmax(self, outcome, total_weight, SOFTMAX)

    def null_intercept(self, mean: np.ndarray, labels: tuple | None) -> np.ndarray:
        if labels and not mean.all():
            raise AbsentClass(f"Class {labels[int(mean.argmin())]!r} has no rows of positive weight.")
        return np.log(mean) - np.log(mean).mean()

    def gradient_unit(self, mean: np.ndarray, deviation: np.ndarray) -> float:
        return 1.0

    def mean(self, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(eta - eta.max(axis=-2, keepdims=True))
        return odds / odds.sum(axis=-2, keepdims=True)

    def predicted_classes(self, eta: np.ndarray) -> np.ndarray:
        return eta.argmax(axis=1)

    def class_shares(self, y: np.ndarray) -> np.ndarray:
        return y

    def known_dispersion(self, weighting: Weighting) -> float | None:
        return weighting.dispersion if weighting.counted else None  # the weights of proportions are trials

    def pearson_statistic(self, outcome: Outcome, eta: np.ndarray) -> float:
        mu = self.mean(eta)
        return float(((outcome.y - mu) ** 2 / mu).sum(axis=0) @ outcome.weights)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return 2 * (x_log(y, y) - x_log(y, mu))

    def saturated_loss(self, y: np.ndarray, w: np.ndarray) -> float:
        return -float(x_log(y, y).sum(axis=0) @ w)

    def information(self, eta: np.ndarray) -> np.ndarray:
        mu = self.mean(eta)
        # Summing the other classes keeps 1 − μ accurate when μ is nearly 1.
        return mu * ((1 - np.eye(mu.shape[1])) @ mu)

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        test = outcome.rows(held)
        mu = self.mean(eta[..., held]).clip(PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR)
        return self.deviance(test.y, mu).sum(axis=1) @ test.weights / test.weights.sum()

    def strata_for_folds(self, outcome: Outcome) -> np.ndarray:
        return outcome.y.argmax(axis=0)

    def separates(self, outcome: Outcome, eta: np.ndarray) -> bool:
        hits = np.take_along_axis(outcome.y, eta.argmax(axis=0)[None], axis=0)[0] == 1
        return bool(hits[outcome.weights > 0].all())


class _Softmax(CompiledLikelihood):
    """The multinomial likelihood, whose Hessian couples the classes."""

    def coupling(self, eta: np.ndarray) -> np.ndarray:
        return np.sqrt(self.weights) * self.family.mean(eta)
