"""Families: how a response depends on the linear predictor. They never see the design."""

from shrinkpath.errors import DataError
from shrinkpath.families.base import Family
from shrinkpath.families.binomial import Binomial
from shrinkpath.families.cox import Cox
from shrinkpath.families.gaussian import Gaussian, MultiGaussian
from shrinkpath.families.huber import Huber
from shrinkpath.families.links import Link
from shrinkpath.families.multinomial import Multinomial
from shrinkpath.families.negative_binomial import NegativeBinomial
from shrinkpath.families.quantile import Quantile
from shrinkpath.families.tweedie import Gamma, InverseGaussian, Poisson, Tweedie

__all__ = [
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Huber",
    "InverseGaussian",
    "Link",
    "MultiGaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Quantile",
    "Tweedie",
]

_NAMED = {
    "gaussian": Gaussian,
    "binomial": Binomial,
    "poisson": Poisson,
    "gamma": Gamma,
    "inverse_gaussian": InverseGaussian,
    "negative_binomial": NegativeBinomial,
    "multinomial": Multinomial,
    "mgaussian": MultiGaussian,
    "cox": Cox,
    "median": Quantile,
    "huber": Huber,
}


def as_family(family: str | Family | type[Family]) -> Family:
    """The family that a name, a class or an instance stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type) and issubclass(family, Family):
        return family()
    name = str(family).lower().replace(".", "_").replace(" ", "_")
    if name == "tweedie":
        raise DataError("The Tweedie family needs its power. Write family=shrinkpath.families.Tweedie(power=1.5).")
    if name == "quantile":
        raise DataError("Say which quantile: family=shrinkpath.families.Quantile(0.9), or family='median'.")
    if name not in _NAMED:
        raise DataError(
            f"Unknown family {family!r}. Use one of {', '.join(_NAMED)}, or an object from shrinkpath.families."
        )
    return _NAMED[name]()
