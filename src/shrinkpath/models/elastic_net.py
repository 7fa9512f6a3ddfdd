"""The lasso, ridge, and their mix."""

from shrinkpath.data import options
from shrinkpath.fitting.method import Method
from shrinkpath.fitting.objective import Specification
from shrinkpath.methods.descent import Descent
from shrinkpath.models.model import Model
from shrinkpath.models.regression import model_class


@model_class
class Lasso(Model):
    """The L1 penalty, which sets coefficients to exactly zero. See `Model` for the options."""

    def _method(self, spec: Specification) -> Method:
        return Descent(spec)


@model_class
class Ridge(Model):
    """The squared L2 penalty, which shrinks every coefficient. See `Model` for the options."""

    def _method(self, spec: Specification) -> Method:
        return Descent(spec).tuned({"l1_ratio": 0.0})


@model_class
class ElasticNet(Model):
    """A mix of both penalties: `l1_ratio` of lasso. See `Model` for the other options."""

    l1_ratio: float = 0.5

    def _method(self, spec: Specification) -> Method:
        return Descent(spec).tuned({"l1_ratio": options.number("l1_ratio", self.l1_ratio, 0, 1)})
