"""The square-root lasso."""

from shrinkpath.fitting.objective import Specification
from shrinkpath.methods.square_root import SquareRoot
from shrinkpath.models.model import Model
from shrinkpath.models.regression import model_class
from shrinkpath.results.fit import Fit


@model_class
class SqrtLasso(Model):
    """‖y − η‖₂/√n + λ‖θ‖₁, whose good λ does not depend on the noise level (Belloni et al. 2011).

    `fit()` uses the rule "pivotal", which needs no cross-validation, and `fit.sigma` is the noise level.
    Gaussian only. See `Model` for the options.
    """

    def _method(self, spec: Specification) -> SquareRoot:
        return SquareRoot(spec)

    def fit(self, at: float | str = "pivotal") -> Fit:
        """As `Model.fit`, with the rule "pivotal": λ = 1.1 Φ⁻¹(1 − 0.05 / 2p) / √n."""
        return self.path(n_lambdas=1).at(at) if at == "pivotal" else super().fit(at)
