"""Link functions. A user's own is a subclass of `Link`."""

from abc import ABC, abstractmethod

import numpy as np
import scipy  # loads its slow `special` module only on first use

from shrinkpath.errors import DataError


class Link(ABC):
    """A link g, with η = g(μ). The methods work element by element on arrays of any shape."""

    @property
    def name(self) -> str:
        """The name shown in summaries."""
        return type(self).__name__.lower()

    @abstractmethod
    def link(self, mu: np.ndarray) -> np.ndarray:
        """η from μ."""

    @abstractmethod
    def inverse(self, eta: np.ndarray) -> np.ndarray:
        """μ from η."""

    @abstractmethod
    def derivative(self, eta: np.ndarray) -> np.ndarray:
        """dμ/dη."""


class ProbabilityLink(Link):
    """A link for probabilities that stays accurate where μ rounds to 0 or 1."""

    @abstractmethod
    def tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """log μ, log(1 − μ), μ′/μ and μ′/(1 − μ)."""

    @abstractmethod
    def bend(self, eta: np.ndarray) -> np.ndarray:
        """μ″/μ′."""


class Identity(Link):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return mu

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return eta

    def derivative(self, eta: np.ndarray) -> np.ndarray:
        return np.ones_like(eta)


class Log(Link):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return np.log(mu)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    derivative = inverse


class Sqrt(Link):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return np.sqrt(mu)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return np.where(eta > 0, eta * eta, np.nan)

    def derivative(self, eta: np.ndarray) -> np.ndarray:
        return 2 * eta


class Inverse(Link):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return 1 / mu

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return 1 / eta

    def derivative(self, eta: np.ndarray) -> np.ndarray:
        return -1 / (eta * eta)


class Logit(ProbabilityLink):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        out = np.asarray(-eta, np.float64)  # in place from here: a path's predictions can be very large
        np.exp(np.minimum(out, 700, out=out), out=out)
        out += 1
        return np.reciprocal(out, out=out)

    def derivative(self, eta: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.abs(eta))
        return odds / (1 + odds) ** 2

    def tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        both = np.log1p(np.exp(-np.abs(eta)))
        return np.minimum(eta, 0) - both, -np.maximum(eta, 0) - both, self.inverse(-eta), self.inverse(eta)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -np.tanh(eta / 2)


class Probit(ProbabilityLink):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return scipy.special.ndtri(mu)

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return scipy.special.ndtr(eta)

    def derivative(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(-eta * eta / 2) / np.sqrt(2 * np.pi)

    def tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        small = scipy.special.log_ndtr(-np.abs(eta))
        large = np.log1p(-np.exp(small))
        low, high = np.where(eta < 0, small, large), np.where(eta < 0, large, small)
        log_density = -(eta * eta + np.log(2 * np.pi)) / 2
        return low, high, np.exp(log_density - low), np.exp(log_density - high)

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return -eta


class Cloglog(ProbabilityLink):
    def link(self, mu: np.ndarray) -> np.ndarray:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: np.ndarray) -> np.ndarray:
        return -np.expm1(-np.exp(np.minimum(eta, 300)))

    def derivative(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta - np.exp(np.minimum(eta, 300)))

    def tails(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        hazard = np.exp(np.clip(eta, -700, 300))
        mu = -np.expm1(-hazard)
        return np.log(mu), -hazard, hazard * np.exp(-hazard) / mu, hazard

    def bend(self, eta: np.ndarray) -> np.ndarray:
        return 1 - np.exp(np.clip(eta, -700, 300))


_NAMED = {kind.__name__.lower(): kind for kind in (Identity, Log, Sqrt, Inverse, Logit, Probit, Cloglog)}


def as_link(link: str | Link) -> Link:
    if isinstance(link, Link):
        return link
    if link not in _NAMED:
        raise DataError(f"Unknown link {link!r}. Use one of {', '.join(_NAMED)}, or an instance of Link.")
    return _NAMED[link]()
