"""Least squares for small residuals, and absolute error for large ones."""

from collections.abc import Sequence
from numbers import Real

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.families.base import SMALL_GAIN, Family, Likelihood, Pilot, Residuals
from shrinkpath.families.links import Identity
from shrinkpath.families.order_statistics import robust_scale, weighted_quantile
from shrinkpath.families.outcome import Outcome
from shrinkpath.inferences import Inference

# With δ at this many standard deviations of normal noise, the fit has 95% of the efficiency of least squares,
_EFFICIENT_DELTA = 1.345
# and one row's gradient has a standard deviation of this many δ.
_GRADIENT_DEVIATION = 0.63
# Pilot fits are repeated until δ falls by less than this share, at most this many times.
_SETTLED, _MOST_PILOTS = 0.1, 30
# A response is constant if less than this share of the weight is away from its median.
_CONSTANT = 1e-9
# If the pilot fits exactly, δ stops at this share of its value for the response itself.
_SMALLEST_DELTA = 1e-4
# Beyond δ the loss has no curvature. Newton steps give a row at s times δ the curvature _NEAR / s² + _FAR / s,
# since a near one may soon come within δ, and the far ones keep the Hessian from being singular.
_NEAR, _FAR = 0.1, 0.01


def net_response(outcome: Outcome) -> np.ndarray:
    """The response less its offset, for a loss that depends only on the residual."""
    return outcome.y[0] if outcome.offset is None else outcome.y[0] - outcome.offset[0]


class Huber(Family):
    """The loss is r²/2 within `delta`, and delta·|r| − delta²/2 beyond. The deviance is twice that.

    Without `delta`, it is 1.345 times a robust scale of a pilot fit's residuals. It is learnt afresh on each
    training set, and `fit.family.delta` gives it.
    """

    link = Identity()
    inferences = frozenset(Inference) - {Inference.DEBIASING, Inference.FALSE_DISCOVERIES}
    unbounded_cause = "delta is near the rounding error of the response, which subtracting its median would lower"

    def __init__(self, delta: float | None = None) -> None:
        if delta is not None and not (isinstance(delta, Real) and 0 < delta < np.inf):
            raise DataError(f"delta must be a positive number in the units of the response, or None, not {delta!r}.")
        self.delta = self.largest_slope = None if delta is None else float(delta)
        self.needs_pilot = delta is None
        if self.needs_pilot:  # each fold has its own δ, so their deviances do not compare
            self.metric_names = ("mae", "mse", "rmse", "r2")

    def __repr__(self) -> str:
        return "Huber()" if self.delta is None else f"Huber(delta={self.delta:.4g})"

    @property
    def _delta(self) -> float:
        if self.delta is None:
            raise DataError("Huber() has no delta until it is fitted. Use fit.family, or give one: Huber(delta=1.0).")
        return self.delta

    def learnt(self, outcome: Outcome, pilot: Pilot) -> "Huber":
        """Alternate between a pilot fit and the scale of its residuals, starting from the scale of the response."""
        weights = outcome.weights
        y = net_response(outcome)
        # Rows tied at the median say nothing of the noise, and could shrink its scale to zero.
        untied = weights @ (y != weighted_quantile(y, weights, 0.5)) / weights.sum()
        if untied < _CONSTANT:
            return Huber(float(np.abs(y[weights.argmax()])) or 1.0)
        share = 1 - untied / 2
        delta = _EFFICIENT_DELTA * robust_scale(y, weights, share)
        smallest = _SMALLEST_DELTA * delta
        for _ in range(_MOST_PILOTS):
            residuals = pilot(Huber(delta), _GRADIENT_DEVIATION * delta)
            before = delta
            delta = max(_EFFICIENT_DELTA * robust_scale(residuals, weights, share), smallest)
            if delta > (1 - _SETTLED) * before:
                break
        return Huber(delta)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        clipped = np.clip(y - mu, -self._delta, self._delta)
        return clipped * (2 * (y - mu) - clipped)

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        eta -= y
        clipped = eta.clip(-self._delta, self._delta)
        gradient = clipped * w
        return (np.vecdot(gradient, eta) - np.vecdot(gradient, clipped) / 2)[:, 0], gradient

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        sizes = np.abs(y - eta) / self._delta
        shares = 1 / np.maximum(sizes, 1)
        return np.where(sizes <= 1, 1, (_NEAR * shares + _FAR) * shares)

    def likelihood(self, outcome: Outcome, total_weight: float) -> Likelihood:
        return _HuberLikelihood(self, outcome.y, outcome.weights / total_weight)

    def share_within(self, y: np.ndarray, weights: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The mean second derivative of the loss, with η's axes. At least one row's worth is taken to lie within δ."""
        share = (np.abs(y - eta) <= self._delta) @ weights / weights.sum()
        return np.where(share > 0, share, 1 / np.count_nonzero(weights))[..., None]

    def pearson_statistic(self, outcome: Outcome, eta: np.ndarray) -> float:
        """Σ w ψ² / mean ψ′, for the clipped residual ψ: the scale on which a fall in the deviance is χ²."""
        clipped = np.clip(outcome.y - eta, -self._delta, self._delta)
        return float((clipped**2 / self.share_within(outcome.y, outcome.weights, eta))[0] @ outcome.weights)

    def gradient_unit(self, mean: np.ndarray, deviation: np.ndarray) -> float:
        return self.coefficient_unit(deviation)

    def coefficient_unit(self, deviation: np.ndarray) -> float:
        return min(self._delta, float(deviation[0])) or self._delta

    def residuals(self, outcome: Outcome, eta: np.ndarray) -> Residuals:
        return Residuals(outcome.y - eta, "residual", eta)

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        # Relative to the gain so far, since outliers can hold nearly all of the deviance.
        return explained[-1] - explained[-2] < SMALL_GAIN * explained[-1]


class _HuberLikelihood(Likelihood):
    """Its expected curvature is the same for every row, as the noise is taken to be."""

    family: Huber

    def curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        if expected:
            return self.weights * self.family.share_within(self.y, self.weights, eta)
        return super().curvature(eta)
