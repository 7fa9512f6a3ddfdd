"""Two classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath.errors import AbsentClass, DataError, some
from shrinkpath.families.base import Family, Likelihood
from shrinkpath.families.compiled import CompiledLikelihood
from shrinkpath.families.links import Link, Logit, ProbabilityLink
from shrinkpath.families.outcome import Outcome, as_classes, as_numbers, from_counts, has_columns, x_log
from shrinkpath.families.weighting import Weighting
from shrinkpath.inferences import Inference
from shrinkpath.kernels.exponential import exp
from shrinkpath.kernels.losses import LOGISTIC

# Held-out probabilities are kept this far from 0 and 1, as in glmnet, so that one row cannot decide a fold.
PROBABILITY_FLOOR = 1e-5


class Binomial(Family):
    """Two labels, booleans, proportions, or `cbind(successes, failures)`.

    The event is the second level of a factor, or the later label in sort order.
    `link` is "logit", "probit", "cloglog" or a `Link`.
    """

    classifies = fixed_dispersion = can_separate = True
    metric_names = (*Family.metric_names, "class", "auc")
    prediction_types = (*Family.prediction_types, "class")
    diagnostic_plot = "roc"
    inferences = frozenset(Inference)
    unbounded_cause = "the classes are separable, wholly or in part"

    def __init__(self, link: str | Link = "logit") -> None:
        super().__init__(link)

    def describe(self, labels: tuple | None) -> str:
        return f"{self!r}, modelling the probability of {labels[1]}" if labels else repr(self)

    def predicted_classes(self, eta: np.ndarray) -> np.ndarray:
        return (self.mean(eta[:, 0]) > 0.5).astype(np.int64)

    def class_shares(self, y: np.ndarray) -> np.ndarray:
        return np.concatenate([1 - y, y])

    def known_dispersion(self, weighting: Weighting) -> float | None:
        return weighting.dispersion if weighting.counted else None  # the weights of proportions are trials

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu * (1 - mu)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return 2 * (x_log(y, y) + x_log(1 - y, 1 - y) - x_log(y, mu) - x_log(1 - y, 1 - mu))

    def outcome(self, response: Any, weights: np.ndarray, labels: tuple | None = None) -> Outcome:
        if has_columns(response):
            counts = as_numbers(response, "cbind(successes, failures)")
            if len(counts) != 2:
                raise DataError(f"cbind(successes, failures) takes two columns, not {len(counts)}.")
            both = from_counts(counts, weights, labels=(0, 1))
            return replace(both, y=both.y[:1])
        values = np.asarray(response)
        if values.dtype.kind == "f" and labels in (None, (0, 1)) and not hasattr(response, "cat"):
            y = as_numbers(values, "The response")
            if y.min(initial=0) >= 0 and y.max(initial=1) <= 1:
                return Outcome(y, weights, labels=(0, 1))
        codes, labels = as_classes(response, labels)
        if len(labels) != 2:
            remedy = " Use family='multinomial', or give proportions between 0 and 1." if len(labels) > 2 else ""
            raise DataError(f"A binomial response needs two classes, but has {some(labels)}.{remedy}")
        return Outcome(codes[None].astype(np.float64), weights, labels=labels)

    def null_intercept(self, mean: np.ndarray, labels: tuple | None) -> np.ndarray:
        if labels and not 0 < mean[0] < 1:
            raise AbsentClass(f"Class {labels[int(mean[0] <= 0)]!r} has no rows of positive weight.")
        return self.link.link(mean)

    def likelihood(self, outcome: Outcome, total_weight: float) -> Likelihood:
        if isinstance(self.link, Logit):
            return CompiledLikelihood(self, outcome, total_weight, LOGISTIC)
        return super().likelihood(outcome, total_weight)

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(self.link, ProbabilityLink):
            log_event, log_other, rise, fall = self.link.tails(eta)
            events, others = w * y[0], w * (1 - y[0])
            return -(log_event[:, 0] @ events + log_other[:, 0] @ others), others * fall - events * rise
        loss, gradient = super().loss_and_gradient(y, w, eta)
        return loss + self.saturated_loss(y, w), gradient

    def saturated_loss(self, y: np.ndarray, w: np.ndarray) -> float:
        mixed = (y[0] > 0) & (y[0] < 1)
        share = y[0, mixed]
        return -float((share * np.log(share) + (1 - share) * np.log1p(-share)) @ w[mixed])

    def information(self, eta: np.ndarray) -> np.ndarray:
        if isinstance(self.link, Logit):
            odds = exp(-np.abs(eta))
            return odds / (1 + odds) ** 2
        if isinstance(self.link, ProbabilityLink):
            _, _, rise, fall = self.link.tails(eta)
            return rise * fall
        return super().information(eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        if isinstance(self.link, Logit) or not isinstance(self.link, ProbabilityLink):
            return self.information(eta)
        # Fisher's information all but ignores a badly fitted row, so steps would crawl near separation.
        (_, _, rise, fall), bend = self.link.tails(eta), self.link.bend(eta)
        return np.maximum(y * rise * (rise - bend) + (1 - y) * fall * (fall + bend), 0)

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        limits = self.link.link(np.array([PROBABILITY_FLOOR, 1 - PROBABILITY_FLOOR]))
        return super().held_out_deviance(outcome, eta.clip(*limits), held)

    def strata_for_folds(self, outcome: Outcome) -> np.ndarray:
        return (outcome.y[0] > 0).astype(np.int64) + (outcome.y[0] == 1)

    def labels_for_splitter(self, outcome: Outcome) -> np.ndarray:
        return (outcome.y[0] > 0.5).astype(np.int64)

    def separates(self, outcome: Outcome, eta: np.ndarray) -> bool:
        y, used = outcome.y[0], outcome.weights > 0
        return bool(eta[0, used & (y < 1)].max() < eta[0, used & (y > 0)].min())
