"""A conditional quantile of the response."""

from numbers import Real

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.families.base import Family, Residuals
from shrinkpath.families.huber import Huber
from shrinkpath.families.links import Identity
from shrinkpath.families.outcome import Outcome
from shrinkpath.inferences import Inference

_NO_LIKELIHOOD = "the check loss is not a likelihood, and its scale depends on the unknown density at the quantile"
_REASONS = {
    Inference.CRITERIA: f"{_NO_LIKELIHOOD}. Choose lambda by cross-validation",
    Inference.STANDARD_ERRORS: _NO_LIKELIHOOD,
    Inference.FALSE_DISCOVERIES: _NO_LIKELIHOOD,
    Inference.CONSTRAINT: "a quantile path moves in jumps, so most values belong to no lambda",
}


class Quantile(Family):
    """The `tau` quantile, by the check loss ρ(r) = r (tau − 1{r < 0}). It takes the lasso penalty only.

    The deviance is twice that loss, which for the median is the absolute error.
    """

    link = Identity()
    smooth = False
    metric_names = ("deviance",)
    inferences = frozenset({Inference.STABILITY})

    def __init__(self, tau: float = 0.5) -> None:
        if not isinstance(tau, Real) or not 0 < tau < 1:
            raise DataError(f"tau must be one number strictly between 0 and 1, not {tau!r}.")
        self.tau: float = float(tau)
        if tau == 0.5:  # other quantiles are not meant to be near the response
            self.metric_names = ("deviance", "mae", "mse", "rmse", "r2")

    def __repr__(self) -> str:
        return f"Quantile({self.tau:g})"

    def why_not(self, inference: Inference) -> str | None:
        return _REASONS.get(inference) or super().why_not(inference)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        return 2 * (y - mu) * (self.tau - (y < mu))

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        eta -= y
        gradient = ((eta > 0) - self.tau) * w
        return np.vecdot(eta, gradient)[:, 0], gradient

    def residuals(self, outcome: Outcome, eta: np.ndarray) -> Residuals:
        return Residuals(outcome.y - eta, "residual", eta, "fitted quantile")


class SmoothedQuantile(Huber):
    """2δ times the check loss averaged over ±δ, for pilot fits that need a gradient. It is Huber's loss, tilted."""

    def __init__(self, tau: float, delta: float) -> None:
        super().__init__(delta)
        self.largest_slope = None
        self._tilt = (2 * tau - 1) * delta

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        tilted = self._tilt * ((y - eta)[:, 0] @ w) + self._tilt**2 / 2 * w.sum()
        loss, gradient = super().loss_and_gradient(y, w, eta)
        return loss + tilted, gradient - self._tilt * w
