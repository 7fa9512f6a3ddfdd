"""The generalised lasso."""

from typing import Any

import numpy as np

from shrinkpath.data import options
from shrinkpath.data.penalty_matrix import penalty_matrix
from shrinkpath.fitting.objective import Specification
from shrinkpath.methods.generalized import Generalized
from shrinkpath.models.regression import model_class
from shrinkpath.models.structured import StructuredModel


@model_class
class GeneralizedLasso(StructuredModel):
    """Mean loss + λ (‖Dβ‖₁ + sparsity ‖β‖₁), on the columns as given (Tibshirani and Taylor 2011).

    Options:
        D: an array or a sparse matrix with a column for each of the design's, not counting the intercept; or a
            frame whose columns name some of them.
        edges: in place of D, pairs of columns whose coefficients are pulled together until they are exactly equal.
        sparsity: how many times the lasso's penalty to add.

    Gaussian, binomial and Poisson, without bounds, groups or penalty factors. See `Model` for the other options.
    """

    D: Any = None
    edges: Any = None
    sparsity: float = 0.0

    _most_sparsity = np.inf

    def _method(self, spec: Specification) -> Generalized:
        sparsity = options.number("sparsity", self.sparsity, 0, np.inf)
        return Generalized(spec, penalty_matrix(self._data.schema, self.D, self.edges), sparsity)
