"""The lasso, ridge, and their mix."""

from shrinkpath.data import options
from shrinkpath.fitting.method import Method
from shrinkpath.fitting.objective import Specification
from shrinkpath.methods.descent import Descent
from shrinkpath.methods.sparse_group import SparseGroupDescent
from shrinkpath.models.model import Model
from shrinkpath.models.regression import model_class


@model_class
class Lasso(Model):
    """The L1 penalty, which sets coefficients to exactly zero.

    With `groups`, `sparsity` is the share of plain lasso in a sparse-group lasso. See `Model` for the other options.
    """

    sparsity: float = 0.0

    def _method(self, spec: Specification) -> Method:
        return SparseGroupDescent(spec).tuned({"sparsity": options.number("sparsity", self.sparsity, 0, 1)})


@model_class
class Ridge(Model):
    """The squared L2 penalty, which shrinks every coefficient. See `Model` for the options."""

    def _method(self, spec: Specification) -> Method:
        return Descent(spec).tuned({"l1_ratio": 0.0})


@model_class
class ElasticNet(Model):
    """A mix of both penalties: `l1_ratio` of lasso. `sparsity` is as in `Lasso`; see `Model` for the other options."""

    l1_ratio: float = 0.5
    sparsity: float = 0.0

    def _method(self, spec: Specification) -> Method:
        l1_ratio = options.number("l1_ratio", self.l1_ratio, 0, 1)
        sparsity = options.number("sparsity", self.sparsity, 0, 1)
        return SparseGroupDescent(spec).tuned({"l1_ratio": l1_ratio, "sparsity": sparsity})
