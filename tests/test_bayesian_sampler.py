"""The sampler draws from the stated posterior, and its diagnostics are the published ones."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_diabetes

from shrinkpath import BayesianLasso
from shrinkpath.methods.bayesian import chains
from shrinkpath.methods.bayesian.convergence import mixing

PRIORS = ["laplace", "horseshoe"]


def unit_columns(random, n, p):
    X = random.normal(size=(n, p)) + random.normal(size=(n, 1))
    X[:, 1] = 0.2 * X[:, 1] - X[:, 0]  # near enough for the horseshoe to swap them
    X -= X.mean(axis=0)
    return X / np.linalg.norm(X, axis=0)


def from_prior(random, prior, count, p, lam=None):
    """λ, and the deviations τ of β/σ."""
    if prior == "laplace":
        drawn, local = np.sqrt(random.exponential(1 / 1.78, count)), np.sqrt(random.exponential(2, (count, p)))
    else:
        drawn, local = np.abs(random.standard_cauchy(count)), np.abs(random.standard_cauchy((count, p)))
    lam = drawn if lam is None else np.full(count, lam)
    return lam, local / lam[:, None]


@pytest.mark.parametrize(("prior", "shape"), list(product(PRIORS, [(14, 4), (7, 12)])))
def test_simulation_based_calibration(prior, shape, monkeypatch, replicates=150):
    """The truth's rank among the draws is uniform. β/σ and λ do not see the improper priors on σ and the intercept."""
    monkeypatch.setattr(chains.Mixing, "converged", True)
    random = np.random.default_rng(0)
    X = unit_columns(random, *shape)
    ranks = []
    for lam, scales in zip(*from_prior(random, prior, replicates, shape[1]), strict=True):
        beta = scales * random.normal(size=shape[1])
        y = X @ beta + random.normal(size=len(X))
        draws = BayesianLasso.from_arrays(X, y, prior=prior, threads=1).sample(150, 1, random).draws
        coefs, sigma, lams = draws["coef"][0, ::5], draws["sigma"][0, ::5], draws["lam"][0, ::5]
        theta = coefs[:, 1:] / sigma[:, None]
        misfit = ((y - coefs[:, :1] - coefs[:, 1:] @ X.T) ** 2).sum(axis=1) / sigma**2
        below = [lams < lam, sigma < 1, theta[:, 0] < beta[0], np.abs(theta).max(axis=1) < np.abs(beta).max()]
        below += [coefs[:, 0] < 0, misfit < ((y - X @ beta) ** 2).sum()]
        ranks.append((np.sum(below, axis=1) + random.random(len(below))) / (len(sigma) + 1))
    assert stats.ks_1samp(ranks, stats.uniform.cdf).pvalue.min() > 0.001


@pytest.mark.parametrize(("prior", "shape", "lam"), list(product(PRIORS, [(9, 3), (5, 40)], [None, 2.0])))
def test_against_importance_sampling(prior, shape, lam, count=40_000, draws=2000):
    """Given τ all else is normal or gamma, so weighting draws of τ from the prior needs no chain."""
    random = np.random.default_rng(1)
    n, p = shape
    X = unit_columns(random, n, p)
    y = 4 * X[:, 0] + random.normal(size=n)
    y -= y.mean()
    lams, scales = from_prior(random, prior, count, p, lam)
    covariance = np.eye(n) + (scales**2 @ np.einsum("ij,kj->jik", X, X).reshape(p, -1)).reshape(-1, n, n)
    solved = np.linalg.solve(covariance, y[:, None])[..., 0]
    squares = solved @ y
    weights = np.exp(-np.linalg.slogdet(covariance)[1] / 2) * squares ** (-(n - 1) / 2)
    weights /= weights.sum()
    log_sigma = np.log(squares / random.chisquare(n - 1, count)) / 2
    expected = np.column_stack([scales[:, :2] ** 2 * (solved @ X[:, :2]), log_sigma, np.log(lams)])
    mean = weights @ expected
    error = np.sqrt(weights**2 @ (expected - mean) ** 2)

    got = BayesianLasso.from_arrays(X, y, prior=prior, lam=lam).sample(draws).draws
    values = np.dstack([got["coef"][..., 1:3], np.log(got["sigma"]), np.log(got["lam"])])
    batches = values.reshape(40, -1, 4).mean(axis=1)
    error = np.hypot(error, batches.std(axis=0, ddof=1) / np.sqrt(40))
    assert (np.abs(batches.mean(axis=0) - mean) < 4 * error + 1e-9).all()


def test_diabetes_agrees_with_monomvn():
    X, y = load_diabetes(return_X_y=True)
    lam = BayesianLasso.from_arrays(X, y).sample(5000).draws["lam"]
    assert_allclose(np.quantile(lam, [0.025, 0.5, 0.975]), [0.143, 0.275, 0.481], atol=0.012)
    medians = [-3.5, -213.5, 524.5, 307.3, -172.3, -2.3, -151.4, 93.2, 522.6, 62.9]
    assert_allclose(BayesianLasso.from_arrays(X, y, lam=0.237).sample(10_000).coef.iloc[1:], medians, atol=5)


def plain_diagnostics(draws):
    """Vehtari and others (2021), from their formulas, for draws by chain."""
    halves = np.concatenate(np.split(draws, 2, axis=1))
    length = halves.shape[1]

    def normalised(x):
        return stats.norm.ppf((stats.rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))

    def variances(x):
        within = x.var(axis=1, ddof=1).mean()
        return within, within * (length - 1) / length + x.mean(axis=1).var(ddof=1)

    def ess(x):
        within, total = variances(x)
        spectrum = np.fft.rfft(x - x.mean(axis=1, keepdims=True), 2 * length)
        covariances = np.fft.irfft(np.abs(spectrum) ** 2)[:, :length].mean(axis=0) / length
        pairs = (1 - (within - covariances) / total).reshape(-1, 2).sum(axis=1)
        return x.size / (2 * np.minimum.accumulate(pairs).clip(0).sum() - 1)

    ratios = [np.divide(*variances(normalised(x))) for x in (halves, np.abs(halves - np.median(halves)))]
    tails = [(halves <= np.quantile(halves, share)).astype(float) for share in (0.05, 0.95)]
    return min(ratios) ** -0.5, min(map(ess, [normalised(halves), *tails]))


def test_diagnostics():
    noise = np.random.default_rng(0).normal(size=(4, 1000))
    slow = noise.copy()
    for i in range(1, 1000):
        slow[:, i] += 0.9 * slow[:, i - 1]
    odd_one = np.array([[0], [0], [0], [1]])
    cases = [
        noise,
        noise**-3,
        slow,
        slow.round(),
        noise + odd_one,
        noise * (1 + odd_one),
        noise + np.arange(1000) / 500,
    ]
    found = mixing(np.dstack(cases), np.arange(len(cases)))
    assert_allclose(np.column_stack(found), [plain_diagnostics(case) for case in cases], rtol=1e-9)
    assert found.ess[2] == pytest.approx(4000 * 0.1 / 1.9, rel=0.3)
    passed = [mixing(case[..., None], np.arange(1)).converged for case in cases]
    assert passed == [True, True, False, False, False, False, False]
    assert not mixing(np.ones((4, 1000, 1)), np.arange(1)).converged
