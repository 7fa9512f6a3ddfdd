"""The sparse-group lasso, against cvxpy and its optimality conditions in plain NumPy."""

import cvxpy as cp
import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import row_gradient
from scipy import sparse
from simulate import FAMILIES, dataset
from sklearn.datasets import load_diabetes

from shrinkpath import DataError, ElasticNet, Lasso, costs, load


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def worst_violation(path, Z, y, family, groups, sparsity, lower=-np.inf, upper=np.inf):
    """Over the path, relative to λ, for standardised columns."""
    n, p = Z.shape
    intercept = not family.startswith("cox")
    worst = 0.0
    for lam, column in zip(path.lambdas, path.coefs.to_numpy().T, strict=True):
        table = column.reshape(-1, p + intercept).T
        theta = table[intercept:]
        gradient = Z.T @ row_gradient(family, y, np.full(n, 1 / n), Z @ theta + intercept * table[0])
        own = lam * sparsity
        gradient += np.where(theta == 0, -gradient.clip(-own, own), own * np.sign(theta))
        for group in np.unique(groups):
            g, t = gradient[groups == group], theta[groups == group]
            level, size = lam * (1 - sparsity) * np.sqrt(len(t)), np.linalg.norm(t)
            g = g + (level * t / size if size else 0)
            g = np.where(((t == upper) & (g < 0)) | ((t == lower) & (g > 0)), 0, g)
            worst = max(worst, (np.linalg.norm(g) - (0 if size else level)) / lam)
    return worst


def test_diabetes():
    X, y = load_diabetes(return_X_y=True)
    fit = Lasso.from_arrays(standardized(X), y, groups=[1, 1, 2, 2, *[3] * 6], sparsity=0.5, tol=1e-9).fit(at=5)
    expected = [0, -1.789986, 23.684277, 12.174697, 0, -0.553210, -6.897816, 2.200602, 15.355447, 2.644498]
    assert_allclose(fit.coef[1:], expected, atol=1e-6)
    assert np.count_nonzero(fit.coef[1:]) == 8


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("n", "p", "bounds"), [(100, 14, {}), (40, 200, {}), (100, 14, {"lower": 0, "upper": 0.2})])
def test_every_family_is_optimal_from_an_exact_lambda_max(family, n, p, bounds):
    X, y = dataset(family, n, p, correlation=0.4)
    Z, groups = standardized(X), np.random.default_rng(0).integers(p // 3, size=p)
    Z[:, ::2] *= -1  # so that a bound at zero leaves some columns a use
    model = Lasso.from_arrays(Z, y, family=FAMILIES[family], groups=groups, sparsity=0.6, tol=1e-7, **bounds)
    path = model.path(n_lambdas=8, min_ratio=0.05)
    assert worst_violation(path, Z, y, family, groups, 0.6, **bounds) < 1.01e-7
    assert model.path(path.lambdas[0] * np.array([1, 1 - 1e-5])).table["nonzero"].astype(bool).tolist() == [False, True]


@pytest.mark.parametrize("seed", range(15))
def test_the_objective_is_as_low_as_cvxpys(seed):
    rng = np.random.default_rng(seed)
    family = ["gaussian", "binomial", "poisson", "mgaussian", "multinomial"][seed % 5]
    n, p = 40, int(rng.choice([7, 50]))
    X, y = dataset(family, n, p, seed, correlation=0.5)
    groups = rng.permutation(p) % (p // 3 + 1)
    factors = rng.uniform(0.3, 2, p)[groups]
    w, sparsity, l1_ratio, upper = (
        rng.dirichlet(np.full(n, 5)),
        rng.random(),
        rng.choice([1, 0.7]),
        rng.choice([0.2, 9]),
    )
    options = {"weights": w, "penalty_factor": factors, "upper": upper, "standardize": False, "scale_response": False}
    model = ElasticNet.from_arrays(
        X, y, family=family, groups=groups, sparsity=sparsity, l1_ratio=l1_ratio, tol=1e-8, **options
    )
    path = model.path(n_lambdas=3, min_ratio=0.15)
    ours = path.coefs.to_numpy()[:, -1].reshape(-1, p + 1).T

    coefs = cp.Variable(ours.shape)
    eta, Y = np.c_[np.ones(n), X] @ coefs, y.reshape(n, -1)
    if family == "multinomial":
        loss = cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(np.eye(3)[y], eta), axis=1)
    else:
        cumulant = {"binomial": cp.logistic(eta), "poisson": cp.exp(eta)}.get(family, cp.square(eta) / 2)
        loss = cp.sum(cumulant - cp.multiply(Y, eta), axis=1)
    penalty = 0
    for group in np.unique(groups):
        own = np.flatnonzero(groups == group)
        part = coefs[1 + own]
        norms = (1 - sparsity) * np.sqrt(len(own)) * cp.norm(part, "fro") + sparsity * cp.sum(cp.abs(part))
        penalty += factors[own[0]] / factors.mean() * (l1_ratio * norms + (1 - l1_ratio) * cp.sum_squares(part) / 2)
    objective = w @ loss + path.lambdas[-1] * penalty
    least = cp.Problem(cp.Minimize(objective), [coefs[1:] <= upper]).solve(cp.CLARABEL)
    coefs.value = ours
    assert ours[1:].max() <= upper and objective.value == pytest.approx(least, abs=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_the_ends_are_the_group_lasso_and_the_lasso(family):
    X, y = dataset(family, 80, 9)

    def coefs(**options):
        return Lasso.from_arrays(X, y, family=family, **options).path(n_lambdas=8, min_ratio=0.05).coefs

    groups = np.arange(9) // 3
    assert_array_equal(coefs(groups=groups, sparsity=1), coefs())
    assert_allclose(coefs(groups=groups, sparsity=1e-9, tol=1e-9), coefs(groups=groups, tol=1e-9), atol=1e-6)


def test_several_responses_at_full_sparsity_are_separate_lassos():
    X, Y = dataset("mgaussian", 60, 8)
    together = Lasso.from_arrays(X, Y, family="mgaussian", sparsity=1, tol=1e-9).path([0.3, 0.1])
    apart = [Lasso.from_arrays(X, y, tol=1e-9).path([0.3, 0.1]) for y in Y.T]
    assert_allclose(together.coefs, np.vstack([path.coefs for path in apart]), atol=1e-7)
    assert_allclose(together.table["df"], sum(path.table["df"] for path in apart))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_row_sweeps_sparse_input_and_partitions_agree(monkeypatch, family):
    X, y = dataset(family, 150, 300, density=0.1)
    options = {"family": family, "groups": np.arange(300) // 5, "sparsity": 0.5, "tol": 1e-7}
    expected = Lasso.from_arrays(X, y, **options).path(n_lambdas=5, min_ratio=0.2)
    with dask.config.set(scheduler="synchronous"):
        parts = da.from_array(X, (80, -1)), da.from_array(y, 80)
        assert_allclose(Lasso.from_arrays(*parts, **options).path(expected.lambdas).coefs, expected.coefs, atol=1e-5)
    monkeypatch.setattr(costs, "most_for_gram", lambda *_: 0)
    by_rows = Lasso.from_arrays(sparse.csc_array(X), y, **options).path(expected.lambdas)
    assert_allclose(by_rows.coefs, expected.coefs, atol=1e-5)


def test_degrees_of_freedom_are_the_divergence_and_a_refit_keeps_the_zeros():
    X, y = dataset("gaussian", 25, 9)

    def path(y):
        return Lasso.from_arrays(X, y, groups=np.arange(9) // 3, sparsity=0.7, tol=1e-11).path([0.2])

    base = path(y)
    divergence = sum((path(y + 1e-6 * row).predict(X) - base.predict(X)).T @ row for row in np.eye(25)) / 1e-6
    assert base.at(0.2).df == pytest.approx(divergence[0] - 1, abs=1e-3)
    chosen = base.at(0.2).coef.to_numpy() != 0
    assert set(chosen[1:].reshape(3, 3).sum(axis=1)) & {1, 2}
    refit = base.at(0.2, gamma=0).coef.to_numpy()
    assert_allclose(refit[chosen], np.linalg.lstsq(np.c_[np.ones(25), X][:, chosen], y)[0])
    assert not refit[~chosen].any()


def test_a_fit_is_saved_and_loaded(tmp_path):
    X, y = dataset("multinomial", 60, 6)
    fit = Lasso.from_arrays(X, y, family="multinomial", groups=np.arange(6) // 3, sparsity=0.5).fit(at=0.05)
    fit.save(tmp_path / "fit.json")
    loaded = load(tmp_path / "fit.json")
    assert_array_equal(loaded.predict(X), fit.predict(X))
    assert "sparse-group lasso" in str(loaded.summary()).lower()


def test_cross_validation_tunes_the_sparsity():
    X, y = dataset("gaussian", 60, 9)
    groups = np.arange(9) // 3
    table = Lasso.from_arrays(X, y, groups=groups).cv(folds=3, sparsity=[0, 0.5, 1]).table
    alone = Lasso.from_arrays(X, y, groups=groups, sparsity=0.5).cv(folds=3).table
    assert_allclose(table[table["sparsity"] == 0.5][alone.columns], alone)
    with pytest.raises(DataError, match="needs groups"):
        Lasso.from_arrays(X, y).cv(sparsity=[0.5])
    with pytest.raises(DataError, match="sparsity must be a number between 0 and 1"):
        Lasso.from_arrays(X, y, groups=groups, sparsity=2)
