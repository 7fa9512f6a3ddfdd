"""MCP and SCAD, against stationarity conditions in plain NumPy and ncvreg's stored paths."""

import pickle
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import row_gradient
from reference import cases, stored
from scipy import optimize, sparse
from simulate import FAMILIES, dataset

from shrinkpath import MCP, SCAD, ConvergenceError, ConvergenceWarning, DataError, Lasso, costs, load, parallel

NCVREG = stored("ncvreg")
SINGLE_RESPONSE = [name for name, family in FAMILIES.items() if not family.multiple]
# The slope at v |θ| = t, where the threshold is `level`.
SLOPES = {
    MCP: lambda level, t: np.maximum(level - t / 3, 0),
    SCAD: lambda level, t: np.minimum(level, np.maximum(3.7 * level - t, 0) / 2.7),
}


def null_curvature(family, y, w, offset, intercept):
    """The mean of Fisher's information: minus the derivative of the score in y, times that of the mean in η."""
    if family.startswith("cox"):
        return w @ y[:, -1]
    level = 0.0
    if intercept:
        level = optimize.brentq(lambda b: row_gradient(family, y, w, (offset + b)[:, None]).sum(), -4, 5, xtol=1e-14)
    eta = (offset + level)[:, None]
    by_y = row_gradient(family, 0 * y, w, eta) - row_gradient(family, 0 * y + 1, w, eta)
    return float((by_y * FAMILIES[family].link.derivative(eta)).sum())


def worst_violation(kind, path, X, y, family, l1_ratio=1.0, intercept=True, standardize=True, **options):
    """Over the path, relative to λ."""
    n, p = X.shape
    w = options.get("weights", np.ones(n))
    w = w / w.sum()
    offset, factors = options.get("offset", np.zeros(n)), options.get("penalty_factor", np.ones(p))
    factors = factors / factors.mean()
    intercept = intercept and not family.startswith("cox")
    unit = np.sqrt(w @ (X - w @ X) ** 2) if standardize else np.ones(p)
    Z = (X - intercept * (w @ X)) / unit
    v = null_curvature(family, y, w, offset, intercept)
    worst = 0.0
    for lam, coefs in zip(path.lambdas, path.coefs.to_numpy().T, strict=True):
        beta = coefs[-p:]
        rows = row_gradient(family, y, w, (X @ beta + intercept * coefs[0] + offset)[:, None])[:, 0]
        theta = beta * unit
        slope = SLOPES[kind](lam * l1_ratio * factors, v * np.abs(theta))
        gradient = Z.T @ rows + lam * (1 - l1_ratio) * factors * theta
        residual = np.where(theta == 0, gradient - gradient.clip(-slope, slope), gradient + slope * np.sign(theta))
        lower, upper = options.get("lower", -np.inf), options.get("upper", np.inf)
        assert (lower <= beta).all() and (beta <= upper).all()
        residual[((beta == upper) & (residual < 0)) | ((beta == lower) & (residual > 0))] = 0
        worst = max(worst, np.abs(residual).max() / lam, intercept * abs(rows.sum()) / lam)
    return worst


@pytest.mark.parametrize("kind", SLOPES)
@pytest.mark.parametrize("family", SINGLE_RESPONSE)
def test_every_family_is_stationary_under_every_option(kind, family):
    X, y = dataset(family, 150, 10, correlation=0.6, density=0.7)
    rng = np.random.default_rng(1)
    everything = {
        "weights": rng.uniform(0, 2, 150),
        "offset": rng.normal(0, 0.3, 150),
        "penalty_factor": np.linspace(0, 2, 10),
        "lower": np.r_[np.full(8, -0.2), 0, 0],
        "upper": 0.25,
        "l1_ratio": 0.8,
    }
    for options, given in [({}, X), (everything, sparse.csc_array(X)), ({"standardize": False, "intercept": False}, X)]:
        model = kind.from_arrays(given, y, family=FAMILIES[family], scale_response=False, tol=1e-6, **options)
        path = model.path(n_lambdas=8, min_ratio=0.05)
        assert len(path) >= 5 and (path.kkt <= 1e-6).all()
        assert worst_violation(kind, path, X, y, family, **options) < 1.01e-6


@pytest.mark.parametrize(**cases(NCVREG["paths"]))
def test_least_squares_paths_are_ncvregs(case):
    X, y = (np.array(NCVREG["data"][case["data"]][name]) for name in "Xy")
    options = {"concavity": case["concavity"], "l1_ratio": case["l1_ratio"], "penalty_factor": case["factors"]}
    kind = {"MCP": MCP, "SCAD": SCAD}[case["penalty"]]
    path = kind.from_arrays(X, y, scale_response=False, tol=1e-9, **options).path(case["lambdas"])
    convex = case["convex"]
    assert_allclose(path.coefs.iloc[:, :convex], case["coefs"], atol=1e-7)
    assert path.table["locally_convex"].tolist() == [k < convex for k in range(len(path))]
    assert path.nonconvex_from == [*case["lambdas"], None][convex]


@pytest.mark.parametrize(
    ("family", "n", "p"), [("gaussian", 60, 700), ("gaussian", 70, 50), ("binomial", 100, 350), ("cox", 90, 30)]
)
@pytest.mark.parametrize("kind", SLOPES)
def test_the_answer_does_not_depend_on_how_it_is_asked_for(monkeypatch, kind, family, n, p):
    X, y = dataset(family, n, p, correlation=0.7)  # correlated enough to have many local minima
    model = kind.from_arrays(X, y, family=family, threads=1)
    path = model.path()
    assert path.nonconvex_from > path.lambdas[-5]
    between = np.sqrt(path.lambdas[1:] * path.lambdas[:-1])[:-1]
    off_grid = model.path(between)

    def same(found, expected):
        assert_allclose(found, expected, rtol=1e-3, atol=1e-4)

    same(model.fit(at=path.lambdas[-2]).coef, path.coefs.iloc[:, -2])
    same(path.at(between[-1]).coef, off_grid.coefs.iloc[:, -1])
    same(model.path(between[::7]).coefs, off_grid.coefs.iloc[:, ::7])
    monkeypatch.setattr(parallel, "WORTH_A_THREAD", 100)
    for name in ["BATCH", "GUESSED_BATCH"]:
        monkeypatch.setattr(costs, name, 3)
    same(kind.from_arrays(sparse.csc_array(X), y, family=family, threads=2).path().coefs, path.coefs)
    backwards = kind.from_arrays(X[:, ::-1], y, family=family, weights=np.full(n, 7.0)).path()
    same(backwards.coefs.iloc[::-1][:p], path.coefs[-p:])


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_partitions_and_frequencies_give_the_same_path(family):
    X, y = dataset(family, 90, 12, correlation=0.8)
    copies = np.random.default_rng(0).integers(1, 4, 90)
    X_all, y_all = X.repeat(copies, axis=0), y.repeat(copies)
    expected = MCP.from_arrays(X_all, y_all, family=family).path(min_ratio=0.03, n_lambdas=12)
    counted = MCP.from_arrays(X, y, family=family, frequency=copies).path(expected.lambdas)
    with dask.config.set(scheduler="synchronous"):
        parts = da.from_array(X_all, (100, -1)), da.from_array(y_all, 100)
        partitioned = MCP.from_arrays(*parts, family=family).path(expected.lambdas)
        assert partitioned.nonconvex_from == expected.nonconvex_from
    assert_allclose(counted.coefs, expected.coefs, atol=1e-6)
    assert_allclose(partitioned.coefs, expected.coefs, atol=1e-6)


@pytest.mark.parametrize("kind", SLOPES)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(kind):
    X, y = dataset("gaussian", 25, 5, correlation=0.2)

    def fit(y):
        return kind.from_arrays(X, y, tol=1e-11).fit(at=0.3)

    base = fit(y)
    divergence = sum((fit(y + 1e-6 * row).predict(X) - base.predict(X)) @ row for row in np.eye(25)) / 1e-6
    assert base.df == pytest.approx(divergence - 1, abs=1e-3)
    assert base.df > np.count_nonzero(base.coef) - 1 + 0.1  # a tapered coefficient moves more than the data do


def test_a_path_ends_at_separation():
    X, _ = dataset("binomial", 100, 6)
    model = MCP.from_arrays(X, X[:, 2] > np.median(X[:, 2]), family="binomial")
    with pytest.warns(ConvergenceWarning, match="grow without limit"):
        path = model.path()
    assert "without limit" in path.ending and len(path) < 20
    with pytest.raises(ConvergenceError, match=r"no finite fit at lambda = 0\.01.*x2.*l1_ratio < 1"):
        model.fit(at=0.01)
    assert MCP.from_arrays(X, X[:, 2] > np.median(X[:, 2]), family="binomial", l1_ratio=0.9).fit(at=0.01).kkt < 1e-4


def test_cross_validation_tunes_the_concavity_on_data_that_separates(tmp_path):
    X, y = dataset("binomial", 60, 80)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        cv = SCAD.from_arrays(X, y, family="binomial").cv(folds=3, concavity=[3, 20])
    assert set(cv.table["concavity"]) == {3, 20}
    fit = cv.at("min")
    assert "stationary point" in str(fit.summary())
    fit.save(tmp_path / "fit.json")
    for copy in [load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))]:
        assert_allclose(copy.predict(X), fit.predict(X), rtol=0)


def test_selection_tools_find_the_signal():
    X, _ = dataset("gaussian", 80, 12)
    y = X[:, 3] / X[:, 3].std() + np.random.default_rng(5).normal(0, 0.5, 80)
    model = MCP.from_arrays(X, y)
    path = model.path()
    assert list(path.at("ebic").selected) == list(model.stability(pairs=5, size=1).selected) == ["x3"]
    assert "x3" in path.at(mfdr=0.05).selected
    refit = path.at(0.5, gamma=0).coef
    assert refit["x3"] == pytest.approx(np.polyfit(X[:, 3], y, 1)[0])


def test_a_robust_path_crosses_to_a_valley_that_fits_the_outliers():
    X, y = dataset("gaussian", 50, 150)
    y[:3] += 50
    assert "99.9%" in MCP.from_arrays(X, y, family="huber").path().ending


def test_limits():
    X, y = dataset("poisson", 80, 6)
    lasso = Lasso.from_arrays(X, y, family="poisson", tol=1e-8).path([0.3, 0.05, 0])
    nearly = MCP.from_arrays(X, y, family="poisson", tol=1e-8, concavity=1e9).path(lasso.lambdas)
    assert_allclose(nearly.coefs, lasso.coefs, atol=1e-6)
    assert not MCP.from_arrays(X, np.ones(80)).path().coefs[1:].any(axis=None)


@pytest.mark.parametrize(
    ("attempt", "reason"),
    [
        (lambda X, y: MCP.from_arrays(X, y, concavity=1), "concavity must be a number above 1"),
        (lambda X, y: SCAD.from_arrays(X, y).cv(concavity=[2, 3]), "concavity must be a number above 2"),
        (lambda X, y: MCP.from_arrays(X, y, l1_ratio=0), "Use Ridge"),
        (lambda X, y: MCP.from_arrays(X, y, groups=[0, 0, 1, 1]), "does not support groups"),
        (lambda X, y: MCP.from_arrays(X, y > 3, family="multinomial"), "single response"),
        (lambda X, y: MCP.from_arrays(X, y, family="median"), "MCP does not support Quantile"),
        (lambda X, y: MCP.from_arrays(X, y).cv(sparsity=[0.5]), "does not support sparsity"),
        (lambda X, y: MCP.from_arrays(X, y).path().at(norm=1), "can jump"),
        (lambda X, y: MCP.from_arrays(X, y).fit(at=0.1).debiased(), "convex penalty"),
    ],
)
def test_refusals(attempt, reason):
    with pytest.raises(DataError, match=reason):
        attempt(*dataset("gaussian", 40, 4))
