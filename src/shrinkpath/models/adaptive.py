"""The adaptive lasso."""

import numpy as np

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.fitting.objective import Specification
from shrinkpath.methods.adaptive import Adaptive
from shrinkpath.models.model import Model
from shrinkpath.models.regression import model_class

_NAMED_PILOTS = {"ridge": None, "unpenalised": 0.0}


@model_class
class AdaptiveLasso(Model):
    """The lasso with each penalty factor divided by |pilot coefficient| ** `power` (Zou 2006).

    `pilot` is "ridge", whose λ is columns / rows in units of the null model's curvature; a number, for a
    ridge λ of your own (as `Ridge(scale_response=False)` takes it); or "unpenalised". Cross-validation
    refits the pilot inside each fold. See `Model` for the other options.
    """

    pilot: str | float = "ridge"
    power: float = 1.0

    def _method(self, spec: Specification) -> Adaptive:
        if not isinstance(self.pilot, str):
            pilot: float | None = options.number("pilot", self.pilot, 0, np.inf)
        elif self.pilot in _NAMED_PILOTS:
            pilot = _NAMED_PILOTS[self.pilot]
        else:
            raise DataError(f'pilot must be "ridge", "unpenalised" or a ridge lambda, not {self.pilot!r}.')
        return Adaptive(spec, pilot, options.number("power", self.power, 0, 10))
