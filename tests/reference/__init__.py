"""Results stored by the scripts in this folder."""

import json
from pathlib import Path

from shrinkpath import families

# The scripts' names for the families that take more than a string to choose.
_FAMILY_OBJECTS = {
    "probit": lambda: families.Binomial(link="probit"),
    "cloglog": lambda: families.Binomial(link="cloglog"),
    "inverse_gaussian": lambda: families.InverseGaussian(),
    "tweedie_1.5": lambda: families.Tweedie(1.5),
    "negative_binomial": lambda: families.NegativeBinomial(),
    "negative_binomial_4": lambda: families.NegativeBinomial(4),
    "multinomial_grouped": lambda: families.Multinomial(grouped=True),
    "cox_efron": lambda: "cox",
    "cox_breslow": lambda: families.Cox(ties="breslow"),
}


def stored(name):
    return json.loads((Path(__file__).parent / f"{name}.json").read_text())


def family_named(name):
    return _FAMILY_OBJECTS[name]() if name in _FAMILY_OBJECTS else name


def cases(results):
    """Arguments for `pytest.mark.parametrize` that run a test once for each stored result."""
    return {"argnames": "case", "argvalues": list(results.values()), "ids": list(results)}
