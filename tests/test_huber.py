"""The Huber family against cvxpy, its optimality conditions, least squares and the median."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shrinkpath import DataError, ElasticNet, Lasso, Ridge
from shrinkpath.families import Huber


def sample(n=200, p=8, outlier=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    y = X[:, :3] @ [3, -2, 1] + rng.normal(size=n)
    y[: n // 20] += outlier
    return X, y


def loss(residuals, delta):
    return np.where(np.abs(residuals) <= delta, residuals**2 / 2, delta * np.abs(residuals) - delta**2 / 2)


@pytest.mark.parametrize("seed", range(8))
def test_every_penalty_reaches_cvxpys_optimum(seed):
    cvxpy = pytest.importorskip("cvxpy")
    rng = np.random.default_rng(seed)
    X, y = sample(40, [6, 60][seed % 2], 30, seed)
    p, weights = X.shape[1], rng.integers(0, 4, 40) / 1.0
    delta, mix, lam = rng.choice([1.0, 0.01]), [1, 0.5, 0, 1][seed // 2], 0.05
    width = 2 if seed >= 6 else 1
    options = {"groups": np.arange(p) // 2} if width == 2 else {"lower": -1.0}
    model = ElasticNet.from_arrays(
        X, y, family=Huber(delta), l1_ratio=mix, weights=weights, standardize=False, tol=1e-7, **options
    )
    coef = model.fit(lam * delta).coef.to_numpy()

    b = cvxpy.Variable(p + 1)
    norms = np.sqrt(width) * cvxpy.sum(cvxpy.norm(cvxpy.reshape(b[1:], (p // width, width), order="C"), axis=1))
    penalty = mix * norms + (1 - mix) * cvxpy.sum_squares(b[1:]) / (2 * delta)
    value = weights / weights.sum() @ cvxpy.huber(y - b[0] - X @ b[1:], delta) / (2 * delta) + lam * penalty
    best = cvxpy.Problem(cvxpy.Minimize(value), [b[1:] >= -1] if width == 1 else []).solve(cvxpy.CLARABEL)
    b.value = coef
    assert value.value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(("n", "p"), [(60, 20), (400, 10), (30, 90)])
@pytest.mark.parametrize(("delta", "outlier"), [(1e-5, 0), (0.02, 0), (1.5, 1e9), (1e-3, 1e7)])
def test_a_path_is_optimal_with_few_rows_within_delta(n, p, delta, outlier):
    X, y = sample(n, p, outlier)
    path = Lasso.from_arrays(X, y, family=Huber(delta), standardize=False).path(n_lambdas=12)
    slopes = np.clip(y[:, None] - path.predict(X), -delta, delta)
    scores, signs = X.T @ slopes / n / path.lambdas, np.sign(path.coefs.to_numpy()[1:])
    assert np.where(signs == 0, np.abs(scores) - 1, np.abs(scores - signs)).max() < 2e-4
    assert np.abs(slopes.mean(axis=0) / path.lambdas).max() < 2e-4
    assert not signs[:, 0].any() and signs[:, 1].any()


def test_its_limits_are_least_squares_and_the_median():
    X, y = sample(201)
    huge = ElasticNet.from_arrays(X, y, family=Huber(1e6), tol=1e-8)
    plain = ElasticNet.from_arrays(X, y, tol=1e-8)
    assert_allclose(huge.fit(0.3).coef, plain.fit(0.3).coef, atol=1e-6)
    assert_allclose(huge.fit(0).tidy()["std_error"], plain.fit(0).tidy()["std_error"], rtol=1e-6)
    tiny = Lasso.from_arrays(X, y, family=Huber(1e-6)).fit(2e-6 * 0.03)
    assert_allclose(tiny.coef, Lasso.from_arrays(X, y, family="median").fit(0.03).coef, atol=1e-4)


@pytest.mark.parametrize(("n", "p", "most"), [(2000, 10, 1.15), (200, 400, 1.3)])
def test_delta_follows_the_noise_and_not_the_signal_or_the_outliers(n, p, most):
    X, y = sample(n, p, 1e6)
    fit = Lasso.from_arrays(X, y + 1000 * X[:, 0], family="huber").fit(0.3)
    assert 0.95 < fit.family.delta / 1.345 < most
    assert f"delta={fit.family.delta:.4g}" in repr(fit.summary())


def test_delta_survives_a_mostly_tied_or_constant_response():
    X, y = sample()
    assert Lasso.from_arrays(X, np.maximum(y - 3, 0), family="huber").fit(0.01).family.delta > 0.1
    assert_allclose(Lasso.from_arrays(X, np.full(len(y), 7.0), family="huber").fit(0.01).predict(X), 7)


@pytest.mark.parametrize("kind", [Lasso, ElasticNet, Ridge])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_units_of_the_response_change_nothing(kind, unit):
    X, y = sample(outlier=50)
    plain, scaled = (kind.from_arrays(X, z, family="huber", tol=1e-7).path(n_lambdas=10) for z in (y, y * unit))
    assert_allclose(scaled.lambdas / unit, plain.lambdas, rtol=1e-3)
    assert_allclose(scaled.coefs / unit, plain.coefs, atol=1e-3)


def test_each_fold_learns_its_own_delta():
    X, y = sample(90, outlier=20)
    folds = np.arange(90) // 30
    y[folds == 2] *= 4
    errors, deltas = [], set()
    for fold in range(3):
        fit = Lasso.from_arrays(X[folds != fold], y[folds != fold], family="huber").fit(0.1)
        residuals = y[folds == fold] - fit.predict(X[folds == fold])
        errors.append(np.abs(residuals).mean())
        deltas.add(fit.family.delta)
        deviance = fit.assess(X[folds == fold], y[folds == fold])["deviance"]
        assert deviance == pytest.approx(2 * loss(residuals, fit.family.delta).mean())
    assert max(deltas) > 1.5 * min(deltas)
    cv = Lasso.from_arrays(X, y, family="huber").cv(folds, metric="mae", lambdas=[0.1])
    assert cv.table["mean"].item() == pytest.approx(np.mean(errors), rel=1e-4)


def test_frequency_is_repeated_rows():
    X, y = sample(outlier=20)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    short = Lasso.from_arrays(X, y, family="huber", frequency=counts).fit(0.05)
    long = Lasso.from_arrays(X.repeat(counts, axis=0), y.repeat(counts), family="huber").fit(0.05)
    assert short.family.delta == pytest.approx(long.family.delta, rel=1e-3)
    assert_allclose(short.coef, long.coef, atol=1e-3)


def test_standard_errors_are_hubers():
    X, y = sample(outlier=100)
    fit, design = Lasso.from_arrays(X, y, family=Huber(1.2)).fit(0), np.c_[np.ones(len(y)), X]
    residuals = y - fit.predict(X)
    variance = (residuals.clip(-1.2, 1.2) ** 2).sum() / (len(y) - 9) / (np.abs(residuals) <= 1.2).mean() ** 2
    assert_allclose(fit.tidy()["std_error"], np.sqrt(variance * np.linalg.inv(design.T @ design).diagonal()), rtol=1e-6)


@pytest.mark.parametrize("criterion", ["aic", "bic", "cp", "gcv"])
def test_a_criterion_ignores_the_size_of_outliers(criterion):
    near, far = (Lasso.from_arrays(*sample(200, 30, size), family="huber").fit(criterion) for size in (30, 1e6))
    assert far.lam == pytest.approx(near.lam, rel=0.01) and 3 <= far.nonzero < 15


def test_what_does_not_hold_is_refused():
    with pytest.raises(DataError, match="fit of the outliers"):
        Lasso.from_arrays(*sample(30, 40), family="huber").fit("bic")
    for delta in (0, -1, np.inf, np.nan, "1"):
        with pytest.raises(DataError, match="positive number"):
            Huber(delta)
