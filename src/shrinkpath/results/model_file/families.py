"""Records for families and links. The user's own are stored by name, with their settings."""

import copy
import inspect
from typing import Any, Literal

import numpy as np

from shrinkpath import families
from shrinkpath.families import Family, Link, links
from shrinkpath.families.baseline import Baseline
from shrinkpath.results.model_file.checks import check_baseline
from shrinkpath.results.model_file.record import Own, Record, require


class UnsuitableArgument(Exception):
    """The file is sound, but `functions` does not hold what it needs."""


def _cox(ties: Literal["efron", "breslow"], baseline: Baseline | None) -> families.Cox:
    family = families.Cox(ties)
    family.baseline = baseline
    return family


def _negative_binomial(theta: float | None, theta_estimated: bool) -> families.NegativeBinomial:
    family = families.NegativeBinomial(theta)
    family.theta_estimated = theta_estimated
    return family


def _is_setting(value: Any) -> bool:
    if type(value) in (tuple, list):
        return all(map(_is_setting, value))
    return type(value) in (type(None), bool, int, float, str) or isinstance(value, np.integer | np.floating | Link)


def _own_parts(value: Family | Link) -> dict[str, Any]:
    settings = {name: setting for name, setting in vars(value).items() if _is_setting(setting)}
    return {"given": Own(type(value).__name__, value), "settings": settings, "whole": len(settings) == len(vars(value))}


def _restored(base: type, given: Own, settings: dict[str, Any], whole: bool) -> Any:
    """A copy of what the caller gave, with the settings that it had at the fit. `whole` says that those are all."""
    if isinstance(given.value, base):
        value = copy.copy(given.value)
    elif whole and inspect.isclass(given.value) and issubclass(given.value, base):
        value = object.__new__(given.value)
    else:
        raise UnsuitableArgument(f"functions[{given.name!r}] must be an instance of your {base.__name__} class.")
    methods = {name for name, member in inspect.getmembers(type(value)) if inspect.isroutine(member)}
    require(not any(name in methods or name.startswith("__") for name in settings), "a setting replaces a method")
    require(all(map(_is_setting, settings.values())), "a setting is not a plain value")
    vars(value).update(settings)
    return value


def _own_family(given: Own, settings: dict[str, Any], whole: bool) -> Family:
    return _restored(Family, given, settings, whole)


def _own_link(given: Own, settings: dict[str, Any], whole: bool) -> Link:
    return _restored(Link, given, settings, whole)


FAMILIES = [
    Record("gaussian", families.Gaussian),
    Record("mgaussian", families.MultiGaussian),
    Record("binomial", families.Binomial),
    Record("multinomial", families.Multinomial),
    Record("poisson", families.Poisson),
    Record("gamma", families.Gamma),
    Record("inverse_gaussian", families.InverseGaussian),
    Record("tweedie", families.Tweedie),
    Record("negative_binomial", families.NegativeBinomial, _negative_binomial),
    Record("cox", families.Cox, _cox),
    Record("quantile", families.Quantile),
    Record("huber", families.Huber),
    Record("baseline_hazard", Baseline, check=check_baseline),
    Record("identity_link", links.Identity),
    Record("log_link", links.Log),
    Record("sqrt_link", links.Sqrt),
    Record("inverse_link", links.Inverse),
    Record("logit_link", links.Logit),
    Record("probit_link", links.Probit),
    Record("cloglog_link", links.Cloglog),
    Record("own_family", Family, _own_family, _own_parts),
    Record("own_link", Link, _own_link, _own_parts),
]
# A subclass that is not listed above is the user's own.
FAMILY_BASES = (Family, Link)
