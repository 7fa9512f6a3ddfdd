"""What a family must provide, and the likelihood that it defines on some rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.families.links import Link, Log, as_link
from shrinkpath.families.outcome import Outcome, as_numbers
from shrinkpath.lazy import lazy

# glmnet's threshold for ending an automatic path that has stopped gaining deviance.
SMALL_GAIN = 1e-5


class Family:
    """A generalised linear model. Subclass it with `variance` and `deviance`, and `check` if y is restricted.

    The loss is half the weighted mean of the unit deviance. `link` is a name or a `Link`; the default is log.
    """

    link: Link = Log()
    has_intercept = True
    quadratic = False  # the loss is a sum of squares
    by_rows = True  # the loss is a sum over rows
    multiple = False  # there is a coefficient vector for each class or response
    grouped = False  # a column enters for all of them at once
    classifies = False
    fixed_dispersion = False
    unbounded_cause = "some responses can be fitted exactly only by infinite coefficients"

    def __init__(self, link: str | Link | None = None) -> None:
        if link is not None:
            self.link = as_link(link)

    def variance(self, mu: np.ndarray) -> np.ndarray:
        """The variance function V(μ)."""
        raise NotImplementedError(f"{type(self).__name__} must define variance(mu).")

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        """The unit deviance of each y at its μ."""
        raise NotImplementedError(f"{type(self).__name__} must define deviance(y, mu).")

    def check(self, y: np.ndarray) -> None:
        """Raise a DataError if the response does not suit the family."""

    @property
    def name(self) -> str:
        """The name shown in summaries."""
        return type(self).__name__

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is called, if it means anything."""
        return {"log": "rate ratio", "logit": "odds ratio"}.get(self.link.name)

    def __repr__(self) -> str:
        return f"{self.name} ({self.link.name} link)"

    def outcome(self, response: Any, weights: np.ndarray, labels: tuple | None = None) -> Outcome:
        """Read and check a response. `labels` are the classes of an earlier fit."""
        hint = "For classes use family='binomial' or 'multinomial'"
        y = as_numbers(response, f"The response of a {self.name} model", hint)
        if len(y) != 1:
            raise DataError(
                f"A {self.name} model takes one response column, not {len(y)}. "
                "Use family='mgaussian' for several responses, 'binomial' for counts or 'cox' for Surv()."
            )
        self.check(y[0])
        return Outcome(y, weights)

    def likelihood(self, outcome: Outcome, total_weight: float) -> "Likelihood":
        """The loss on these rows, with weights divided by `total_weight`."""
        return Likelihood(self, outcome.y, outcome.weights / total_weight)

    def null_intercept(self, mean: np.ndarray, labels: tuple | None) -> np.ndarray:
        """The intercept that fits the mean response."""
        intercept = self.link.link(mean)
        if not np.isfinite(intercept).all():
            raise DataError(
                f"The mean response is {mean[0]:g}, which no {self!r} model can fit: the response does not vary."
            )
        return intercept

    def gradient_unit(self, mean: np.ndarray, deviation: np.ndarray) -> float:
        """The size of one row's gradient, which sets the level of rounding error."""
        slope = self.link.derivative(self.link.link(mean))
        return float(np.abs((np.abs(mean) + deviation) * slope / self.variance(mean)).max())

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The fitted response. Here and below, η's axes are λ, class or response, and row."""
        return self.link.inverse(eta)

    def loss_and_gradient(self, y: np.ndarray, w: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The loss for each λ, plus `saturated_loss`, and its gradient in η. May overwrite η."""
        mu = self.link.inverse(eta)
        loss = self.deviance(y, mu)[:, 0] @ w / 2
        return loss, (mu - y) * w * self.link.derivative(eta) / self.variance(mu)

    def saturated_loss(self, y: np.ndarray, w: np.ndarray) -> float:
        """What `loss_and_gradient` gives for a perfect fit."""
        return 0.0

    def information(self, eta: np.ndarray) -> np.ndarray:
        """Fisher's information about each η."""
        return self.link.derivative(eta) ** 2 / self.variance(self.link.inverse(eta))

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The second derivative of each row's loss, or a positive stand-in for it."""
        return self.information(eta)

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        """The mean deviance of the rows `held`, for a model fitted to the others."""
        test = outcome.rows(held)
        return 2 * self.likelihood(test, test.weights.sum()).evaluate(np.array(eta[..., held]))[0]

    def fitted(self, outcome: Outcome, eta: np.ndarray) -> "Family":
        """The family with whatever else it estimates at this fit. Called only if not `by_rows`."""
        return self

    def strata_for_folds(self, outcome: Outcome) -> np.ndarray | None:
        """Codes that each fold should hold in equal shares."""
        return None

    def separates(self, outcome: Outcome, eta: np.ndarray) -> bool:
        """Whether one η orders the responses perfectly, so that no unpenalised fit exists."""
        return False

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        """Whether an automatic path should end, given the deviance explained so far."""
        return explained[-1] - explained[-2] < SMALL_GAIN


class Likelihood:
    """A family's loss on fixed rows, as a function of η."""

    def __init__(self, family: Family, y: np.ndarray, weights: np.ndarray) -> None:
        self.family, self.y, self.weights = family, y, weights

    @lazy
    def _saturated(self) -> float:
        return self.family.saturated_loss(self.y, self.weights)

    def evaluate(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the mean deviance for each λ, and its gradient in η. May overwrite η."""
        loss, gradient = self.family.loss_and_gradient(self.y, self.weights, eta)
        return loss - self._saturated, gradient

    def curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        """The diagonal part of the Hessian in η, or of Fisher's information if `expected`."""
        return self.weights * (self.family.information(eta) if expected else self.family.curvature(self.y, eta))

    def coupling(self, eta: np.ndarray) -> np.ndarray:
        """c such that the Hessian between outputs k ≠ l of one row is −c[k] c[l]."""
        return np.zeros_like(eta)

    def centring(self, eta: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
        """Z, with at most `most` columns, such that Z Zᵀ comes off the Hessian of these columns."""
        return np.empty((len(columns), 0))

    def pooled_rows(self, eta: np.ndarray, count: int) -> np.ndarray | None:
        """`count` vectors whose products with the columns are a rough `centring`, if there are any."""
        return None
