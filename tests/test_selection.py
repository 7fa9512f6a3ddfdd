"""Degrees of freedom, criteria, the constrained form and leave-one-out, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from simulate import FAMILIES, dataset

from shrinkpath import DataError, ElasticNet, Lars, Lasso, Ridge, SqrtLasso, costs, families


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def trace(Z, weights, ridge):
    Z = np.c_[np.ones(len(Z)), Z]
    hessian = Z.T * weights @ Z / len(Z)
    return np.trace(np.linalg.solve(hessian + np.diag([0] + [ridge] * (len(hessian) - 1)), hessian)) - 1


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("l1_ratio", [0, 0.02, 0.5, 1])
@pytest.mark.parametrize(("n", "p"), [(80, 10), (30, 200)])
def test_df_is_the_trace_on_the_active_set(family, l1_ratio, n, p):
    X, y = dataset(family, n, p)
    path = ElasticNet.from_arrays(X, y, family=family, l1_ratio=l1_ratio, scale_response=False).path([0.2, 0.05])
    for lam, df in zip(path.lambdas, path.table["df"], strict=True):
        fit = path.at(lam)
        weights = 1 if family == "gaussian" else fit.predict(X) * (1 - fit.predict(X))
        expected = trace(standardised(X)[:, fit.coef.to_numpy()[1:] != 0], weights, lam * (1 - l1_ratio))
        assert_allclose([df, fit.df], expected, atol=1e-7)


@pytest.mark.parametrize(
    "fit_of",
    [
        lambda X, y: Lasso.from_arrays(X, y, groups=np.arange(6) // 3, tol=1e-10).fit(0.3),
        lambda X, y: Lasso.from_arrays(X, y, lower=-0.1, upper=0.1, penalty_factor=[0, 0, 1, 1, 1, 1]).fit(0.02),
        lambda X, y: ElasticNet.from_arrays(X, y, scale_response=False, tol=1e-10).path([0.3]).at(0.3, gamma=0.4),
        lambda X, y: Lars.from_arrays(X, y, ridge=0.5).fit(0.2),
    ],
)
def test_df_is_the_divergence_of_the_fitted_values(fit_of):
    X, y = dataset(n=25, p=6)
    fit = fit_of(X, y)
    moved = [fit_of(X, y + 1e-4 * row).predict(X) @ row for row in np.eye(25)]
    assert fit.df == pytest.approx((moved - fit.predict(X)).sum() / 1e-4 - 1, abs=2e-3)


@pytest.mark.parametrize("family", ["multinomial", "mgaussian", "cox", "poisson"])
def test_df_in_the_row_space_equals_that_in_the_columns(family):
    # A ridge fit depends on X only through X Xᵀ.
    X, y = dataset(family, 25, 120)
    u, s, _ = np.linalg.svd(X, full_matrices=False)
    wide, narrow = (Ridge.from_arrays(Z, y, family=family, standardize=False).fit(2.0) for Z in (X, u * s))
    assert wide.df == pytest.approx(narrow.df, rel=1e-3)


def test_df_counts_neither_duplicates_nor_a_multinomial_shift():
    X, y = dataset(p=4)
    doubled = np.c_[X, X[:, 0]]
    assert Lasso.from_arrays(doubled, y).fit(0).df == 4
    fit = Lasso.from_arrays(doubled, y, penalty_factor=[0, 1, 1, 1, 0]).fit(100)
    assert fit.df == pytest.approx(1)
    assert Lasso.from_arrays(*dataset("multinomial", p=4), family="multinomial").fit(0).df == 8


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {"l1_ratio": 0.02}),
        ("gaussian", {"l1_ratio": 0, "lower": -0.01}),
        ("binomial", {"l1_ratio": 0}),
        ("gaussian", {"l1_ratio": 1, "groups": np.arange(400) // 5}),
    ],
)
def test_df_past_the_size_limit_is_within_the_error_of_its_probes(monkeypatch, family, options):
    model = ElasticNet.from_arrays(*dataset(family, 600, 400, correlation=0.8), family=family, **options)
    exact = model.fit(0.005).df
    monkeypatch.setattr(costs, "TRACE_ONCE", 5)
    assert 0 < abs(model.fit(0.005).df - exact) < 3 * np.sqrt(exact / 8)


def test_criteria_follow_their_formulas():
    X, y = dataset(n=50, p=8)
    path = Lasso.from_arrays(X, y).path()
    rss, k = ((y[:, None] - path.predict(X)) ** 2).sum(axis=0), path.table["nonzero"].to_numpy() + 1
    noise = np.linalg.lstsq(np.c_[np.ones(50), X], y)[1][0] / 41
    misfit = 50 * np.log(rss / 50)
    expected = {
        "aic": misfit + 2 * (k + 1),
        "aicc": misfit + 2 * (k + 1) + 2 * (k + 1) * (k + 2) / (50 - k - 2),
        "bic": misfit + np.log(50) * (k + 1),
        "ebic": misfit + np.log(50) * (k + 1) + 2 * np.log(special.comb(8, k - 1)),
        "cp": rss / noise + 2 * k - 50,
        "gcv": rss / 50 / (1 - k / 50) ** 2,
    }
    for name, values in expected.items():
        assert_allclose(path.criteria[name], values, rtol=1e-7)
        assert path.at(name).lam == path.lambdas[values.argmin()]


def test_binomial_aic_is_the_log_likelihoods():
    X, y = dataset("binomial")
    path = Lasso.from_arrays(X, y, family="binomial").path()
    log_likelihood = stats.bernoulli.logpmf(y[:, None], path.predict(X)).sum(axis=0)
    assert_allclose(path.criteria["aic"], -2 * log_likelihood + 2 * (path.table["nonzero"] + 1))


def test_criteria_on_wide_data_refuse_what_needs_the_unpenalised_fit():
    path = Lasso.from_arrays(*dataset(n=30, p=200)).path()
    for selector in ({"lam": "cp"}, {"fraction": 0.5}):
        with pytest.raises(DataError, match="more rows than columns"):
            path.at(**selector)


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        (Lasso, "gaussian"),
        (Ridge, "gaussian"),
        (ElasticNet, "binomial"),
        (Lasso, "cox"),
        (SqrtLasso, "gaussian"),
        (Lars, "gaussian"),
    ],
)
def test_the_constraint_is_met(kind, family):
    X, y = dataset(family)
    model = kind.from_arrays(X, y, family=family)

    def norm(fit):
        return (np.abs(fit.coef.to_numpy()[-8:] * X.std(axis=0)) ** (2 if kind is Ridge else 1)).sum()

    full = norm(kind.from_arrays(X, y, family=family, tol=1e-8).fit(0))
    for path in (model.path(), model.path([0.05])):
        for share in (0.001, 0.4, 0.9999):
            assert norm(path.at(norm=share * full)) == pytest.approx(share * full, rel=1e-8)
        assert norm(path.at(fraction=0.4)) == pytest.approx(0.4 * full, rel=1e-7)
        assert path.at(norm=2 * full).lam == path.at(fraction=1).lam == 0
        if kind is not Ridge:
            assert path.at(norm=0).nonzero == 0


def test_at_df():
    X, y = dataset()
    lam = Ridge.from_arrays(X, y, scale_response=False).path().at(df=3.3).lam
    assert trace(standardised(X), 1, lam) == pytest.approx(3.3, abs=1e-8)
    fit = Lasso.from_arrays(X, y).path().at(df=3)
    assert fit.nonzero == 3
    assert fit.lam == pytest.approx(Lars.from_arrays(X, y).path().knots[3], rel=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("p", [5, 60])
def test_leave_one_out_equals_refitting(p, weighted):
    (X, y), lambdas = dataset(n=20, p=p), [3, 0.1, 1e-3]
    w = np.linspace(1, 3, 20) if weighted else np.ones(20)
    scale = np.sqrt(np.cov(X.T, aweights=w, ddof=0).diagonal())
    shared = {"penalty_factor": np.arange(p) % 4, "scale_response": False, "tol": 1e-8}
    cv = Ridge.from_arrays(X, y, weights=w, **shared).cv("loo", lambdas=lambdas)
    held_out = [
        Ridge.from_arrays(X / scale, y, weights=w * (1 - row), standardize=False, **shared)
        .path(lambdas)
        .predict(X / scale)[i]
        for i, row in enumerate(np.eye(20))
    ]
    assert_allclose(cv.out_of_fold(None), held_out, atol=1e-5)
    assert_allclose(cv.table["mean"], w @ (y[:, None] - held_out) ** 2 / w.sum(), rtol=1e-5)


def test_loo_otherwise_means_a_fold_a_row_or_a_column():
    X, y = dataset(n=15, p=3)
    model = Lasso.from_arrays(X, y)
    assert_allclose(model.cv("loo").table["mean"], model.cv(np.arange(15)).table["mean"])
    frame = pd.DataFrame({"x": X[:, 0], "z": X[:, 1], "y": y, "loo": np.arange(15) % 3})
    assert "3 folds" in repr(Ridge("y ~ .", frame).cv("loo"))


def sparse_truth(n, p, seed, strength=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return rng, X, strength * X[:, :5].sum(axis=1)


@pytest.mark.filterwarnings("ignore:.*with a perfect fit")
@pytest.mark.parametrize("p", [95, 1000])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "gamma"])
def test_no_criterion_prefers_a_nearly_saturated_fit(p, family):
    for seed in range(6 if family == "gaussian" else 2):
        rng, X, eta = sparse_truth(100, p, seed)
        y = {"gaussian": eta + rng.normal(size=100), "binomial": 2 * eta > rng.logistic(size=100)}.get(
            family, rng.gamma(9, np.exp(eta / 3))
        )
        path = Lasso.from_arrays(X, y, family=family).path()
        for name in path.criteria.columns[2:]:
            fit = path.at(name)
            assert fit.nonzero < (25 if "bic" in name else 50), (name, seed)
            # EBIC may rightly find the shrunken signal too weak for a thousand columns.
            assert family != "gaussian" or name == "ebic" or {f"x{j}" for j in range(5)} <= set(fit.selected)


def test_a_dense_truth_is_not_mistaken_for_saturation():
    rng, X, _ = sparse_truth(100, 70, 0)
    path = Lasso.from_arrays(X, X[:, :60].sum(axis=1) + rng.normal(size=100) / 3).path()
    assert all(path.at(name).nonzero >= 60 for name in path.criteria.columns[2:])


def test_tweedie_criteria_on_rare_claims():
    kept = []
    for seed in range(5):
        rng, X, _ = sparse_truth(20_000, 20, seed)
        path = Lasso.from_arrays(X, rng.gamma(rng.poisson(0.05, 20_000), 1000), family=families.Tweedie()).path()
        kept.append([path.at("bic").nonzero, path.at("aic").nonzero])
    assert (np.mean(kept, axis=0) < [0.5, 3]).all()


@pytest.mark.parametrize("equal", [True, False])
@pytest.mark.parametrize("family", ["binomial", "poisson", "cox", "multinomial", "gamma", "negative_binomial:2"])
def test_the_scale_of_the_weights_changes_no_choice(family, equal):
    X, y = dataset(family, 200, 20)
    weights = np.ones(200) if equal else np.random.default_rng(0).uniform(0.2, 3, 200)

    def choices(scale):
        path = Lasso.from_arrays(X, y, family=FAMILIES[family], weights=weights * scale).path()
        rules = [{"lam": name} for name in path.criteria.columns[2:]] + [{"mfdr": 0.1}] * (family != "multinomial")
        return [path.at(**rule).lam for rule in rules]

    assert_allclose([choices(1 / 200), choices(1000)], [choices(1)] * 2, rtol=1e-9)


@pytest.mark.parametrize("spread", [0, 40])
@pytest.mark.parametrize("form", ["exposure", "proportions", "cbind"])
def test_exposures_and_trials_count_as_information(form, spread):
    rng, X, eta = sparse_truth(300, 20, 0, strength=0.1)
    size = rng.integers(50 - spread, 51 + spread, 300)
    counts = rng.poisson(size * np.exp(eta) / 2) if form == "exposure" else rng.binomial(size, special.expit(eta))
    y, weights = (np.c_[counts, size - counts], None) if form == "cbind" else (counts / size, size)
    fit = Lasso.from_arrays(X, y, family="poisson" if form == "exposure" else "binomial", weights=weights).fit("bic")
    assert {f"x{j}" for j in range(5)} <= set(fit.selected) and fit.nonzero < 10
