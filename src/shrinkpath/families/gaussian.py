"""Least squares, for one response or several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.families.base import FOR_SEVERAL_OUTPUTS, SMALL_GAIN, Family
from shrinkpath.families.links import Identity, Link
from shrinkpath.families.outcome import Outcome, as_numbers, column_names, has_columns
from shrinkpath.inferences import Inference


class Gaussian(Family):
    """Squared error: the loss is ½ Σ w (y − μ)²."""

    inferences = frozenset(Inference)

    def __init__(self, link: str | Link = "identity") -> None:
        super().__init__(link)
        self.quadratic = isinstance(self.link, Identity)
        if self.quadratic:
            self.metric_names = ("mse", "rmse", "mae", "r2", "deviance")

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return np.ones_like(mu)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return (y - mu) ** 2

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self.quadratic:
            return super().loss_and_gradient(y, w, eta)
        eta -= y
        gradient = eta * w
        return np.vecdot(eta, gradient).sum(axis=1) / 2, gradient

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        return explained[-1] - explained[-2] < SMALL_GAIN * explained[-1]


class MultiGaussian(Gaussian):
    """Squared error summed over several responses. A column enters for all of them or for none."""

    multiple = grouped = True
    inferences = FOR_SEVERAL_OUTPUTS

    def __init__(self) -> None:
        super().__init__()

    def outcome(self, response: Any, weights: np.ndarray, labels: tuple | None = None) -> Outcome:
        if not has_columns(response):
            raise DataError("family='mgaussian' needs several responses, as in cbind(y1, y2) ~ x.")
        return Outcome(as_numbers(response, "The responses"), weights, labels=column_names(response))

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        return explained[-1] - explained[-2] < SMALL_GAIN * (1 - explained[-1])
