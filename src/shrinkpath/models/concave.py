"""MCP and SCAD."""

from typing import ClassVar

from shrinkpath.data import options
from shrinkpath.fitting.objective import Specification
from shrinkpath.methods.concave import Concave
from shrinkpath.models.model import Model
from shrinkpath.models.regression import model_class
from shrinkpath.penalties import concave
from shrinkpath.results.concave_path import ConcavePath


@model_class
class _ConcaveModel(Model):
    """What MCP and SCAD share."""

    concavity: float
    l1_ratio: float = 1.0

    _shape: ClassVar[concave.Shape]
    _path_type = ConcavePath

    def _method(self, spec: Specification) -> Concave:
        l1_ratio = options.number("l1_ratio", self.l1_ratio, 0, 1)
        return Concave(spec, self._shape, self.concavity).tuned({"l1_ratio": l1_ratio})


@model_class
class MCP(_ConcaveModel):
    """The minimax concave penalty (Zhang 2010), which selects as the lasso does but leaves large coefficients unshrunk.

    Its slope at |θ| = t is (λ − v t / concavity)₊, where v is the null model's curvature and `concavity` exceeds 1.
    `l1_ratio` below 1 mixes in ridge. Each fit is a stationary point, not always the global optimum.
    See `Model` for the other options.
    """

    concavity: float = 3.0

    _shape = concave.MCP


@model_class
class SCAD(_ConcaveModel):
    """The smoothly clipped absolute deviation (Fan and Li 2001): the lasso for small coefficients, flat for large ones.

    Its slope at |θ| = t is min(λ, (concavity × λ − v t)₊ / (concavity − 1)), where v is the null model's curvature
    and `concavity` exceeds 2. `l1_ratio` below 1 mixes in ridge. Each fit is a stationary point, not always the global
    optimum. See `Model` for the other options.
    """

    concavity: float = 3.7

    _shape = concave.SCAD
