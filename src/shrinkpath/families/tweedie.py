"""Families whose variance is a power of the mean."""

from collections.abc import Sequence

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.families.base import SMALL_GAIN, Family, Likelihood
from shrinkpath.families.compiled import CompiledLikelihood
from shrinkpath.families.links import Link, Log
from shrinkpath.families.outcome import Outcome, require
from shrinkpath.inferences import Inference
from shrinkpath.kernels.exponential import exp
from shrinkpath.kernels.losses import POWER_VARIANCE

# Where the loss is not convex, steps take this share of the expected curvature.
_LEAST_CURVATURE_SHARE = 1e-2


class Tweedie(Family):
    """Variance μ^power, for power ≥ 1. Between 1 and 2 the response is positive or exactly zero."""

    unbounded_cause = "some group of rows has only zero responses"

    def __init__(self, power: float = 1.5, link: str | Link = "log") -> None:
        if not 1 <= power < np.inf:
            raise DataError(f"The Tweedie power must be at least 1, not {power}.")
        super().__init__(link)
        self.power = float(power)

    @property
    def name(self) -> str:
        return f"Tweedie({self.power:g})" if type(self) is Tweedie else super().name

    def check(self, y: np.ndarray) -> None:
        if self.power < 2:
            require(y >= 0, y, f"A {self.name} response must not be negative")
        else:
            require(y > 0, y, f"A {self.name} response must be positive")

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu**self.power

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        log_mu = np.log(mu)
        return 2 * (self._loss_and_slope(y, log_mu)[0] - self._best_loss(y))

    def _loss_and_slope(self, y: np.ndarray, log_mu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """∫ (μ − y) / V(μ) dμ, and its derivative in log μ."""
        low, high = 1 - self.power, 2 - self.power
        falling = y * np.exp(low * log_mu) if low else y
        rising = np.exp(high * log_mu) if high else 1
        return (rising / high if high else log_mu) - (falling / low if low else y * log_mu), rising - falling

    def _best_loss(self, y: np.ndarray) -> np.ndarray:
        return np.where(y > 0, self._loss_and_slope(y, np.log(np.where(y > 0, y, 1)))[0], 0)

    def likelihood(self, outcome: Outcome, total_weight: float) -> Likelihood:
        if isinstance(self.link, Log):
            return CompiledLikelihood(self, outcome, total_weight, POWER_VARIANCE, self.power)
        return super().likelihood(outcome, total_weight)

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mu = self.link.inverse(eta)
        loss, slope = self._loss_and_slope(y, np.log(mu))
        slope *= w * self.link.derivative(eta) / mu
        return loss[:, 0] @ w, slope

    def saturated_loss(self, y: np.ndarray, w: np.ndarray) -> float:
        return float(self._best_loss(y[0]) @ w)

    def information(self, eta: np.ndarray) -> np.ndarray:
        return exp((2 - self.power) * eta) if isinstance(self.link, Log) else super().information(eta)

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        expected = self.information(eta)
        if self.power == 1 or not isinstance(self.link, Log):
            return expected
        # Past power 2 the loss is not convex where y is far below μ.
        least = _LEAST_CURVATURE_SHARE if self.power > 2 else 0.0
        return expected * np.maximum(2 - self.power + (self.power - 1) * y * exp(-eta), least)


class Poisson(Tweedie):
    """Counts, or rates with exposure as the weight."""

    fixed_dispersion = True
    inferences = frozenset(Inference)

    def __init__(self, link: str | Link = "log") -> None:
        super().__init__(1, link)

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        return explained[-1] - explained[-5] < 10 * SMALL_GAIN * explained[-1]


class Gamma(Tweedie):
    """Positive responses with a constant coefficient of variation."""

    def __init__(self, link: str | Link = "log") -> None:
        super().__init__(2, link)


class InverseGaussian(Tweedie):
    """Positive responses with variance μ³. With the log link its loss is not convex everywhere."""

    def __init__(self, link: str | Link = "log") -> None:
        super().__init__(3, link)
