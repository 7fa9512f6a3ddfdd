"""Overdispersed counts."""

import numpy as np
import scipy  # loads its slow `special` module only on first use

from shrinkpath.errors import DataError
from shrinkpath.families.base import Family, Likelihood
from shrinkpath.families.outcome import Outcome, require, x_log
from shrinkpath.families.weighting import Weighting

# At the upper limit the model is Poisson for all practical purposes.
_LOG_THETA_LIMITS = np.log([1e-5, 1e5])


class NegativeBinomial(Family):
    """Counts with variance μ + μ²/theta and a log link.

    Without `theta`, it is estimated jointly with the coefficients at every λ, and `fit.family.theta` gives it.
    Deviance is then measured from the saturated Poisson model, so that it compares across λ.
    """

    fixed_dispersion = True
    unbounded_cause = "some group of rows has only zero counts"
    theta_estimated = False  # at a fit

    def __init__(self, theta: float | None = None) -> None:
        if theta is not None and not 0 < theta < np.inf:
            raise DataError(f"theta must be a positive number, not {theta}.")
        self.theta = theta
        self.by_rows = theta is not None

    @property
    def name(self) -> str:
        return "NegativeBinomial" if self.theta is None else f"NegativeBinomial({self.theta:.4g})"

    def check(self, y: np.ndarray) -> None:
        require(y >= 0, y, "A negative binomial response must not be negative")

    def known_dispersion(self, weighting: Weighting) -> float | None:
        return weighting.dispersion

    def variance(self, mu: np.ndarray) -> np.ndarray:
        return mu + mu * mu / (self.theta or 1)

    def deviance(self, y: np.ndarray, mu: np.ndarray) -> np.ndarray:
        assert self.theta is not None
        return 2 * (x_log(y, y / mu) - (y + self.theta) * np.log1p((y - mu) / (mu + self.theta)))

    def curvature(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        assert self.theta is not None
        return _curvature(y, np.exp(eta), self.theta)

    def likelihood(self, outcome: Outcome, total_weight: float) -> Likelihood:
        kind = Likelihood if self.by_rows else _Profile
        return kind(self, outcome.y, outcome.weights / total_weight)

    def fitted(self, outcome: Outcome, eta: np.ndarray) -> Family:
        family = NegativeBinomial(_Profile.of(self, outcome).best_theta(np.exp(eta[None])).item())
        family.theta_estimated = True
        return family

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        if self.theta_estimated:  # each theta has a saturated model of its own, from which fits could not be compared
            return 2 * _Profile.of(self, outcome.rows(held)).loss(eta[..., held], np.full((1, 1, 1), self.theta))
        if self.by_rows:
            return super().held_out_deviance(outcome, eta, held)
        training = np.delete(np.arange(outcome.n), held)
        rows = training if len(training) else held
        theta = _Profile.of(self, outcome.rows(rows)).best_theta(np.exp(eta[..., rows]))
        return 2 * _Profile.of(self, outcome.rows(held)).loss(eta[..., held], theta)


def _curvature(y: np.ndarray, mu: np.ndarray, theta: float | np.ndarray) -> np.ndarray:
    return (y + theta) * theta * mu / (mu + theta) ** 2


class _Profile(Likelihood):
    """The likelihood at the best theta for each η. Its gradient in η is the one at fixed theta."""

    def __init__(self, family: Family, y: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(family, y, weights)
        self.guess = 0.0
        self.counts, codes = np.unique(y[0], return_inverse=True)
        self.shares = np.bincount(codes, weights)

    @classmethod
    def of(cls, family: Family, outcome: Outcome) -> "_Profile":
        return cls(family, outcome.y, outcome.weights / outcome.weights.sum())

    def best_theta(self, mu: np.ndarray) -> np.ndarray:
        """Newton's method on log theta, with bounded steps."""
        digamma, zeta, w = scipy.special.digamma, scipy.special.zeta, self.weights
        mu, log_theta = mu[:, 0], np.full(len(mu), self.guess)
        excess = mu - self.y
        for _ in range(50):
            theta = np.exp(log_theta)
            column = theta[:, None]
            inverse = 1 / (mu + column)
            score = digamma(self.counts + column) @ self.shares - digamma(theta)
            score += (excess * inverse - np.log1p(mu / column)) @ w
            slope = zeta(2, self.counts + column) @ self.shares - zeta(2, theta)
            slope += ((mu / column - excess * inverse) * inverse) @ w
            bend = -(score + theta * slope)
            step = np.nan_to_num(np.where(bend > 0, score / bend, 2 * np.sign(score))).clip(-2, 2)
            before, log_theta = log_theta, (log_theta + step).clip(*_LOG_THETA_LIMITS)
            if np.abs(log_theta - before).max() < 1e-5:
                break
        self.guess = float(log_theta[len(mu) // 2])
        return np.exp(log_theta)[:, None, None]

    def loss(self, eta: np.ndarray, theta: np.ndarray) -> np.ndarray:
        counts, column, log_gamma = self.counts, theta[:, 0], scipy.special.gammaln
        by_count = log_gamma(column) - log_gamma(counts + column) + counts * np.log(column)
        by_row = (self.y + theta) * np.log1p(np.exp(eta) / theta) - self.y * eta
        return (by_count + x_log(counts, counts) - counts) @ self.shares + by_row[:, 0] @ self.weights

    def evaluate(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mu = np.exp(eta)
        theta = self.best_theta(mu)
        return self.loss(eta, theta), self.weights * theta * (mu - self.y) / (mu + theta)

    def curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        mu = np.exp(eta)
        return self.weights * _curvature(mu if expected else self.y, mu, self.best_theta(mu))
