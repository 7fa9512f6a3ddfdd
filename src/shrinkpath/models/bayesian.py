"""The Bayesian lasso and the horseshoe."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath.data import options
from shrinkpath.data.dataset import DataOptions, Dataset, numerical_work
from shrinkpath.data.samples import require_rows
from shrinkpath.data.scaling import Scaling
from shrinkpath.errors import DataError
from shrinkpath.methods.bayesian.chains import ENOUGH_DRAWS, MOST_VALUES, PRIORS, WARM_UP, Request, run
from shrinkpath.methods.bayesian.reduction import Reduction, require_tractable
from shrinkpath.models.regression import Regression, model_class
from shrinkpath.results.posterior import Posterior
from shrinkpath.results.posterior_draws import PosteriorDraws

_MOST_CHAINS = 64
_LEAST_DRAWS = 10
_MAX_ITERATIONS = 100_000
# λ and the penalty factors are squared and multiplied together, which these bounds keep in range.
_LEAST_SCALE, _MOST_SCALE = 1e-30, 1e30
_NO_BOUNDS = "its priors cover the whole line. Use Lasso for bounds"
_REFUSED = {
    "lower": _NO_BOUNDS,
    "upper": _NO_BOUNDS,
    "groups": "each coefficient has a prior of its own. Use Lasso for groups",
}


@model_class
class BayesianLasso(Regression):
    """Gaussian regression with a prior that shrinks the coefficients. `sample()` gives its posterior.

    The prior is on the coefficients of centred columns of unit norm. The intercept's is flat, and p(σ²) ∝ 1/σ².

    Options:
        prior: "laplace" gives each coefficient the rate λ/σ, where λ² is exponential with rate 1.78 (Park and
            Casella). "horseshoe" makes it normal with deviation σ·s_j/λ, where s_j and 1/λ are half-Cauchy.
        lam: a value at which to fix λ. Larger values shrink more.
        penalty_factor: multiplies a column's λ. 0 gives it a flat prior, and infinity excludes it.

    See `Model` for weights, frequency, offset, threads, contrasts and missing.
    """

    prior: str = "laplace"
    lam: float | None = None

    def _check_options(self) -> None:
        super()._check_options()
        self._family.require_least_squares("BayesianLasso")
        if not isinstance(self.prior, str) or self.prior not in PRIORS:
            raise DataError(f'prior must be "laplace" or "horseshoe", not {self.prior!r}.')
        if self.lam is not None:
            options.number("lam", self.lam, _LEAST_SCALE, _MOST_SCALE)
        for option, reason in _REFUSED.items():
            if getattr(self, option) is not None:
                raise DataError(f"BayesianLasso does not take {option}, because {reason}.")
        if not self.standardize:
            raise DataError(
                "BayesianLasso does not take standardize=False, because its prior on λ is for columns of unit norm. "
                "Use penalty_factor to shrink some columns more than others."
            )
        if self.tol != Regression.tol:
            raise DataError("BayesianLasso does not take tol. For more precision, ask sample() for more draws.")

    def _data_options(self) -> DataOptions:
        # Sums that are split among threads round differently, and the draws must not depend on the threads.
        return replace(super()._data_options(), threads=1)

    def _load(self, data: Dataset) -> None:
        super()._load(data)
        self._rows = require_rows(data.sample, "BayesianLasso")
        given = self._specification().penalty.factors
        self._factors = np.ones(data.schema.p) if given is None else given
        self._scaling = Scaling.of(
            self._rows.statistics,
            self._family,
            intercept=data.schema.intercept,
            standardize=True,
            included=np.isfinite(self._factors),
        )
        factors = self._factors[self._scaling.columns]
        if not factors.any():
            raise DataError(
                "BayesianLasso needs a column that varies and has a finite, positive penalty factor. "
                "For least squares, use Lasso(...).fit(0)."
            )
        if factors[factors > 0].min() < _LEAST_SCALE:
            raise DataError(f"A penalty factor is below {_LEAST_SCALE:g} of their mean. Use 0 for a flat prior.")
        require_tractable(self._rows, len(factors))

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Any = 0, *, max_iterations: int | None = None
    ) -> Posterior:
        """Sample until every coefficient, σ and λ has R̂ ≤ 1.01 and an effective sample size of 400.

        Args:
            draws: how many to keep from each chain. Chains that need to run longer are thinned to this many, once
                they hold 4,000 together.
            chains: how many independent chains to run.
            seed: the same seed gives the same draws, whatever the number of threads.
            max_iterations: for each chain, after which a ConvergenceError is raised; by default 100 times `draws`,
                and at least 100,000.
        """
        schema = self._data.schema
        request = self._request(draws, chains, seed, max_iterations)
        with self._data.working():
            reduction = Reduction(self._rows, self._scaling, self._factors, schema.names)
        with numerical_work(self.threads):
            found = run(reduction, request, schema.coefficient_index.tolist())
            coef = found.draws[..., :-2]
            explained = reduction.explained(coef.mean(axis=(0, 1))[schema.intercept :])
        statistics = self._rows.statistics
        value = PosteriorDraws(
            schema=schema,
            prior=self.prior,
            coef=np.ascontiguousarray(coef),
            sigma=found.draws[..., -2].copy(),
            lam=found.draws[..., -1].copy(),
            r_hat=found.mixing.r_hat,
            ess=found.mixing.ess,
            iterations=found.iterations,
            thin=found.thin,
            mean_weight=None if self.weights is None else statistics.weight / statistics.n,
            deviance_explained=explained,
            deviation=statistics.deviation,
        )
        return Posterior(value)

    def _request(self, draws: int, chains: int, seed: Any, max_iterations: int | None) -> Request:
        draws = options.count("draws", draws, _LEAST_DRAWS)
        chains = options.count("chains", chains, 1, _MOST_CHAINS)
        values = max(chains * draws, ENOUGH_DRAWS) * len(self._data.schema.coefficient_index)
        if values > MOST_VALUES:
            raise DataError(
                f"The draws would hold {values:,} numbers; the limit is {MOST_VALUES:,}. "
                "Ask for fewer draws or chains, or use fewer columns."
            )
        if max_iterations is None:
            max_iterations = max(_MAX_ITERATIONS, 100 * draws)
        max_iterations = options.count("max_iterations", max_iterations, WARM_UP + draws)
        try:
            streams = np.random.default_rng(seed).spawn(chains)
        except (TypeError, ValueError):
            raise DataError(f"seed must be a whole number of at least 0, a Generator or None, not {seed!r}.") from None
        return Request(self.prior, None if self.lam is None else float(self.lam), draws, streams, max_iterations)
