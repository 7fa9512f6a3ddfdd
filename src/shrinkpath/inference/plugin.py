"""The plug-in lasso of Belloni, Chernozhukov and Hansen: a penalty just above the noise in each column's score."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkpath import costs, parallel
from shrinkpath.data.moments import Moments, MomentSample
from shrinkpath.data.samples import RowSample, Sample
from shrinkpath.families.outcome import Outcome
from shrinkpath.fitting.objective import Objective, Specification

# The penalty is this much above the noise, which exceeds it with a chance of _LEVEL / log n.
_SLACK = 1.1
_LEVEL = 0.1
# The first residuals are those of this many columns, the most correlated with the response.
_STARTING_COLUMNS = 5
_MOST_PASSES = 15
# A decision about a column near its threshold should not rest on the solver's usual tolerance.
_TOLERANCE = 1e-8
# Residuals below this share of the response's size are rounding error.
_EXACT = 1e-7
# The variance inflation factor past which the normal equations lose digits that matter.
_ILL_CONDITIONED = 1e4


class Selection(NamedTuple):
    """The plug-in penalty, the columns that it keeps, and what least squares on those leaves."""

    lam: float
    factors: np.ndarray
    columns: np.ndarray
    residuals: np.ndarray


class PluginLasso:
    """Lassos of several responses on one design. They share its Gram matrix, where that is worth having."""

    def __init__(self, sample: RowSample, spec: Specification, clusters: np.ndarray | None = None) -> None:
        self.sample, self.clusters = sample, clusters
        self.spec = replace(spec, standardize=True, tol=min(spec.tol, _TOLERANCE))
        statistics, design = sample.statistics, sample.design
        self._center = statistics.mean if spec.intercept else np.zeros(design.p)
        self._varies = np.hypot(statistics.deviation, statistics.mean - self._center) > 0
        self._moments = Moments.of(sample) if sample.suits_moments(4 * _MOST_PASSES) else None

    def columns(self, columns: np.ndarray) -> np.ndarray:
        """Centred, if there is an intercept; one a row."""
        return self.sample.design.standardized(columns, self._center[columns], np.ones(len(columns)), False).dense()

    def residuals(self, responses: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, int]:
        """Of least squares on these columns, for a response or a row of each; and the columns' rank."""
        weights = self.sample.weights
        if self.spec.intercept:
            responses = responses - (responses @ weights)[..., None]
        x = self.columns(columns)
        gram = self._gram(columns, x)
        scale = gram.diagonal() ** -0.5
        inverse = np.linalg.pinv(gram * np.outer(scale, scale), 1e-12, hermitian=True) * np.outer(scale, scale)
        # A second round removes what the normal equations lose to rounding.
        for _ in range(2 if (inverse.diagonal() > _ILL_CONDITIONED * scale**2).any() else 1):
            responses = responses - (responses * weights) @ x.T @ inverse @ x
        return responses, round(np.sum(inverse * gram))

    def _gram(self, columns: np.ndarray, x: np.ndarray) -> np.ndarray:
        if self._moments is None:
            return (x * self.sample.weights) @ x.T
        deviation = self._moments.deviation[columns]
        mean = self._moments.mean[columns] - self._center[columns]
        return self._moments.correlation[np.ix_(columns, columns)] * np.outer(deviation, deviation) + np.outer(
            mean, mean
        )

    def score_variance(self, scores: np.ndarray) -> np.ndarray:
        """The variance of each row's weighted sum, from its terms, which are independent between clusters."""
        if self.clusters is None:
            return scores**2 @ self._variance_weights
        n = len(self.clusters)
        totals = sparse.csr_array((self.sample.weights, (self.clusters, np.arange(n)))) @ scores.T
        return (totals**2).sum(axis=0)

    @property
    def _variance_weights(self) -> np.ndarray:
        return self.sample.weights**2 / np.maximum(self.sample.outcome.copies, 1)

    def _noise(self, residuals: np.ndarray) -> np.ndarray:
        """The standard deviation of each column's product with the residuals."""
        design = self.sample.design
        if self.clusters is not None:
            parts = parallel.runs(design.p, 1 + design.p * design.n // costs.PIECE)
            every = np.arange(design.p)
            return np.sqrt(
                np.concatenate([self.score_variance(self.columns(every[part]) * residuals) for part in parts])
            )
        weights = self._variance_weights * residuals**2
        mean, deviation = design.moments(weights / weights.sum())
        return np.sqrt(weights.sum()) * np.hypot(deviation, mean - self._center)

    def select(self, response: np.ndarray, excluded: np.ndarray) -> Selection:
        """Penalties and residuals are found from each other in turn, until the columns stay the same."""
        sample, statistics = self.sample, self.sample.statistics
        given = self.spec.penalty.factors
        factors = np.ones(sample.design.p) if given is None else given.copy()
        factors[excluded] = np.inf
        factors[~self._varies] = np.inf
        free, candidates = np.flatnonzero(factors == 0), np.flatnonzero((factors > 0) & np.isfinite(factors))
        unexplained = self.residuals(response, free)[0]
        size = np.sqrt(unexplained**2 @ sample.weights)
        if not len(candidates) or not size > 0:
            return Selection(0.0 if size > 0 else 1.0, factors, free, unexplained)
        factors[candidates] /= factors[candidates].mean()
        unit = np.hypot(statistics.deviation, statistics.mean - self._center)
        products = np.abs(sample.design.tdot((unexplained * sample.weights)[None])[0, candidates]) / unit[candidates]
        columns = np.union1d(free, candidates[np.argsort(-products, kind="stable")[:_STARTING_COLUMNS]])
        residuals = self.residuals(response, columns)[0]
        chance = _LEVEL / max(np.log(statistics.n), 1)
        threshold = _SLACK * NormalDist().inv_cdf(1 - chance / 2 / len(candidates))
        problem = self._problem(response)
        for number in range(_MOST_PASSES):
            noise = self._noise(np.hypot(residuals, _EXACT * size) if self.clusters is None else residuals)
            penalties = factors * np.where(factors == 0, 1, np.maximum(noise, _EXACT * size * unit / statistics.n))
            before = columns
            lam, own_factors, columns = self._lasso(problem, threshold * penalties, halved=number == 0)
            columns = np.union1d(columns, free)
            if not np.array_equal(columns, before):
                residuals = self.residuals(response, columns)[0]
            elif number > 0:
                break
        return Selection(lam, own_factors, columns, residuals)

    def _lasso(self, problem: Sample, penalties: np.ndarray, halved: bool) -> tuple[float, np.ndarray, np.ndarray]:
        """λ and the factors that penalise each coefficient, in the data's units, this much; and the columns kept."""
        scale = problem.statistics.scale
        factors = penalties / np.where(scale > 0, scale, np.abs(problem.statistics.mean))
        factors[np.isnan(factors)] = np.inf
        lam = float(factors[np.isfinite(factors)].mean())
        spec = replace(self.spec, penalty=replace(self.spec.penalty, factors=factors / lam))
        # The first residuals are too large, so their penalty would leave out real columns.
        point = Objective(problem, spec, 1).solve(np.array([lam / 2 if halved else lam])).complete()
        return lam, factors / lam, point.take([0]).columns

    def _problem(self, response: np.ndarray) -> Sample:
        """The design with this response."""
        sample = self.sample
        if self._moments is None:
            return RowSample(sample.design, Outcome(response[None], sample.outcome.weights), sample.family)
        return MomentSample(self._with_response(self._moments, response), sample.family, None)

    def _with_response(self, moments: Moments, response: np.ndarray) -> Moments:
        """One pass over the rows replaces the last column of the moments."""
        weights = self.sample.weights
        mean = response @ weights
        deviation = np.sqrt((response - mean) ** 2 @ weights)
        spreads = moments.deviation[:-1] * deviation
        products = self.sample.design.tdot(((response - mean) * weights)[None])[0]
        correlation = moments.correlation.copy()
        correlation[-1, :-1] = np.divide(products, spreads, out=np.zeros(len(spreads)), where=spreads > 0)
        correlation[:-1, -1] = correlation[-1, :-1]
        correlation[-1, -1] = 1
        means, deviations = np.append(moments.mean[:-1], mean), np.append(moments.deviation[:-1], deviation)
        return replace(moments, mean=means, deviation=deviations, correlation=correlation)
