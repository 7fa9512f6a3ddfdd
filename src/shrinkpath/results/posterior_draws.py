"""A posterior as a value: no rows and no sampler. It is what a model file holds of a Posterior."""

from dataclasses import dataclass

import numpy as np

from shrinkpath.data.schema import Schema


@dataclass(frozen=True)
class PosteriorDraws:
    """Converged draws in the data's own units, how to read new data for them, and the facts of their summary."""

    schema: Schema
    prior: str
    coef: np.ndarray  # by chain, draw and coefficient, the intercept first
    sigma: np.ndarray  # by chain and draw
    lam: np.ndarray  # likewise
    # These two run over the coefficients, then σ and λ. They are NaN for a quantity that is held fixed.
    r_hat: np.ndarray
    ess: np.ndarray
    iterations: int  # of each chain, with its warm-up
    thin: int  # iterations from one draw to the next
    mean_weight: float | None  # σ is the noise of a row with this weight; None if the model has no weights
    deviance_explained: float  # by the posterior mean
    deviation: np.ndarray  # of each column

    @property
    def title(self) -> str:
        return "Bayesian lasso" if self.prior == "laplace" else "Bayesian horseshoe"

    @property
    def lam_is_fixed(self) -> bool:
        return bool(np.isnan(self.r_hat[-1]))
