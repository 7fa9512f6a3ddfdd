"""The group, relaxed, adaptive and square-root lassos."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import assert_optimal, violations
from reference import cases, stored
from scipy import sparse, stats
from simulate import FAMILIES, dataset

from shrinkpath import AdaptiveLasso, ConvergenceError, DataError, ElasticNet, Lasso, Ridge, SqrtLasso

SHAPES = st.sampled_from([(80, 6), (40, 40), (30, 150)])
SEEDS = st.integers(0, 10**6)


def standardized(family, n, p):
    X, y = dataset(family, n, p, correlation=0.4)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def convex_solution(X, objective):
    intercept, slopes = cp.Variable(), cp.Variable(X.shape[1])
    cp.Problem(cp.Minimize(objective(intercept + X @ slopes, slopes))).solve(
        cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10
    )
    return np.r_[intercept.value, slopes.value]


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_group_penalty_matches_a_convex_solver(family, l1_ratio):
    (X, y), groups, lam = standardized(family, 60, 12), np.array([0, 0, 1, 2, 2, 2, 3, 3, 1, 4, 5, 5]), 0.06

    def objective(eta, slopes):
        loss = cp.sum_squares(y - eta) / 2 if family == "gaussian" else cp.sum(cp.logistic(eta)) - y @ eta
        norms = sum(np.sqrt((groups == g).sum()) * cp.norm(slopes[groups == g]) for g in range(6))
        return loss / 60 + lam * (l1_ratio * norms + (1 - l1_ratio) * cp.sum_squares(slopes) / 2)

    options = {"family": family, "l1_ratio": l1_ratio, "groups": groups, "scale_response": False, "tol": 1e-8}
    assert_allclose(ElasticNet.from_arrays(X, y, **options).fit(lam).coef, convex_solution(X, objective), atol=5e-5)


@pytest.mark.parametrize(**cases(stored("adelie")))
def test_group_penalty_matches_adelie(case):
    X, y = (np.array(stored("glmnet")["data"][name]) for name in ("X", "continuous"))
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y if case["family"] == "gaussian" else y > np.median(y)
    options = {"family": case["family"], "l1_ratio": case["l1_ratio"], "scale_response": False, "tol": 1e-8}
    path = ElasticNet.from_arrays(X, y, groups=np.arange(6) // 2, **options).path(case["lambdas"])
    assert_allclose(path.coefs, case["coefs"], atol=1e-6)


def test_terms_enter_whole(hitters):
    coefs = Lasso("Salary ~ bs(Years, df=4) + cut(Hits, 5) + Walks", hitters, groups="terms").path().coefs
    for term in ("bs", "cut"):
        counts = (coefs[coefs.index.str.startswith(term)] != 0).sum()
        assert set(counts) == {0, 4}


def test_a_group_has_one_penalty_factor():
    with pytest.raises(DataError, match="share one penalty factor"):
        Lasso.from_arrays(*dataset(p=3), groups=[0, 0, 1], penalty_factor=[1, 2, 1])


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "cox", "mgaussian"])
@settings(max_examples=10)
@given(seed=SEEDS, gamma=st.floats(0, 1))
def test_relaxed_fit_blends_in_the_refit_of_the_selected_columns(family, seed, gamma):
    X, y = dataset(family, 150, 12, seed)
    path = Lasso.from_arrays(X, y, family=family).path(n_lambdas=10)
    lam = path.lambdas[0] / 3
    shrunk, refit = path.at(lam).coef, path.at(lam, gamma=0).coef
    selected = (shrunk.to_numpy().reshape(len(shrunk), -1)[-12:] != 0).any(axis=1)
    factors = np.where(selected, 1, np.inf)
    assert violations(X, y, [0], refit.T, family, penalty_factor=factors) < 1e-8
    assert_allclose(path.at(lam, gamma=gamma).coef, gamma * shrunk + (1 - gamma) * refit, atol=1e-9)


def test_relaxing_is_refused_where_it_has_no_meaning():
    X, y = dataset("binomial", 80, 200)
    with pytest.raises(DataError, match="not supported for ridge"):
        Ridge.from_arrays(X, y).path([1]).at(1, gamma=0)
    model = Lasso.from_arrays(X, y, family="binomial")
    with pytest.raises(ConvergenceError, match="no unique, finite"):
        model.path([0.005]).at(0.005, gamma=0.5)
    counts = model.cv(folds=3, gamma=[0, 1]).table["gamma"].value_counts()
    assert 0 < counts[0] < counts[1]


def test_relaxed_cross_validation_returns_its_winner():
    cv = Lasso.from_arrays(*dataset(n=100, p=60)).cv(gamma=[0, 0.5, 1])
    winner = cv.table.loc[cv.table["mean"].idxmin()]
    assert (cv.at("min").lam, cv.at("min").gamma) == (winner["lambda"], winner["gamma"])
    assert winner["gamma"] < 1


@pytest.mark.filterwarnings("ignore:.*with a perfect fit")
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "cox"])
@settings(max_examples=10)
@given(seed=SEEDS, shape=SHAPES, storage=st.sampled_from([np.asarray, sparse.csc_array]))
def test_adaptive_paths_are_optimal_for_their_factors(family, seed, shape, storage):
    X, y = dataset(family, *shape, seed)
    path = AdaptiveLasso.from_arrays(storage(X), y, family=FAMILIES[family]).path(None, 15, 0.01)
    assert_optimal(path, X, y, family, penalty_factor=path.at(path.lambdas[0]).penalty_factor)


@pytest.mark.parametrize("power", [0, 1, 2])
def test_adaptive_factors_come_from_the_ridge_pilot(power):
    X, y = standardized("gaussian", 50, 10)
    pilot = np.linalg.solve(X.T @ X / 50 + 10 / 50 * np.eye(10), X.T @ y / 50)
    expected = Lasso.from_arrays(X, y, penalty_factor=np.abs(pilot) ** -power).fit(0.1).coef
    assert_allclose(AdaptiveLasso.from_arrays(X, y, power=power).fit(0.1).coef, expected, atol=1e-6)


def test_adaptive_cross_validation_is_not_optimistic_on_noise():
    honest, leaky = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(60, 200)), rng.normal(size=60)
        cv = AdaptiveLasso.from_arrays(X, y).cv(folds=5)
        once = Lasso.from_arrays(X, y, penalty_factor=cv.at("min").penalty_factor.to_numpy()).cv(folds=5)
        honest.append(cv.best["mean"] / y.var())
        leaky.append(once.best["mean"] / y.var())
    assert np.mean(honest) > 0.95
    assert np.mean(leaky) < 0.8


@pytest.mark.parametrize("shape", [(60, 10), (30, 80)])
def test_square_root_lasso_matches_a_convex_solver(shape):
    (X, y), lam = standardized("gaussian", *shape), 0.25
    expected = convex_solution(X, lambda eta, slopes: cp.norm(y - eta) / np.sqrt(len(y)) + lam * cp.norm1(slopes))
    assert_allclose(SqrtLasso.from_arrays(X, y).fit(lam).coef, expected, atol=1e-4)


@settings(max_examples=30)
@given(seed=SEEDS, shape=SHAPES, weighted=st.booleans(), grouped=st.booleans())
@example(seed=287, shape=(30, 150), weighted=True, grouped=True)
def test_square_root_paths_are_optimal(seed, shape, weighted, grouped):
    X, y = dataset("gaussian", *shape, seed)
    w = np.random.default_rng(seed).uniform(0.5, 2, len(y)) if weighted else np.ones(len(y))
    options = {"weights": w, "groups": np.arange(shape[1]) // 2 if grouped else None}
    automatic = SqrtLasso.from_arrays(X, y, **options).path(n_lambdas=10)
    between = SqrtLasso.from_arrays(X, y, **options).path(1.1 * automatic.lambdas)
    for path in (automatic, between):
        noise = np.sqrt(np.average((y[:, None] - path.predict(X)) ** 2, axis=0, weights=w))
        lambdas = path.lambdas * noise
        assert (violations(X, y, lambdas, path.coefs, **options) <= 1e-4 * lambdas).all()


def test_pivotal_rule_ignores_the_noise_level():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 300))
    y = X[:, :3] @ [3, -2, 2] + rng.normal(size=400)
    fit, scaled = SqrtLasso.from_arrays(X, y).fit(), SqrtLasso.from_arrays(X, 50 * y).path().at("pivotal")
    assert fit.lam == scaled.lam == pytest.approx(1.1 * stats.norm.isf(0.05 / 600) / 20)
    assert list(np.flatnonzero(fit.coef[1:])) == [0, 1, 2]
    assert fit.sigma == pytest.approx(np.sqrt(np.mean((y - fit.predict(X)) ** 2)))
    assert scaled.sigma == pytest.approx(50 * fit.sigma, rel=1e-5)


def test_square_root_lasso_cross_validates_on_wide_data():
    cv = SqrtLasso.from_arrays(*dataset(n=60, p=200)).cv(folds=5)
    assert cv.at("min").kkt <= 1e-4 and cv.best["mean"] < cv.table["mean"].iloc[0]


def test_square_root_lasso_tends_to_least_squares():
    X, y = dataset()
    assert_allclose(SqrtLasso.from_arrays(X, y).fit(1e-13).coef, Lasso.from_arrays(X, y).fit(0).coef, rtol=1e-6)


def test_square_root_lasso_says_what_it_cannot_do():
    with pytest.raises(DataError, match="only the Gaussian"):
        SqrtLasso.from_arrays(*dataset("binomial"), family="binomial")
    with pytest.raises(ConvergenceError, match="fits the response exactly"):
        SqrtLasso.from_arrays(*dataset(n=20, p=100)).fit(1e-3)
