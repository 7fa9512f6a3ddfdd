"""Data that other solvers get wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_optimal, violations
from scipy import sparse
from simulate import dataset
from sklearn import linear_model

from shrinkpath import ConvergenceError, ConvergenceWarning, DataError, ElasticNet, Lasso, Model, Ridge, families
from shrinkpath.estimators import ElasticNetRegressor

STORAGES = pytest.mark.parametrize("storage", [np.ascontiguousarray, np.asfortranarray, sparse.csc_array])
SHAPES = pytest.mark.parametrize("shape", [(120, 8), (40, 1500)], ids=["tall", "wide"])
FAMILIES = pytest.mark.parametrize("family", ["gaussian", "binomial", "cox"])


@STORAGES
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 17])
def test_a_bad_value_in_x_is_located(storage, bad, row):
    X, y = dataset()
    X[row, 3] = bad
    with pytest.raises(DataError, match=rf"column 'x3', at row position {row}\."):
        Lasso.from_arrays(storage(X), y, weights=np.arange(120) != 17)


@pytest.mark.parametrize(("place", "named"), [("y", "response"), ("weights", "weights"), ("offset", "offset")])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_value_beside_x_is_located(place, named, bad):
    X, y = dataset()
    given = {"y": y, "weights": np.ones(120), "offset": np.zeros(120)}
    given[place][5] = bad
    with pytest.raises(DataError, match=rf"{named}.* row position 5\."):
        Lasso.from_arrays(X, **given)


@pytest.mark.parametrize(("weights", "cause"), [(np.zeros(120), "all zero"), (np.arange(120) - 1, "negative")])
def test_unusable_weights(weights, cause):
    with pytest.raises(DataError, match=cause):
        Lasso.from_arrays(*dataset(), weights=weights)


@STORAGES
@SHAPES
@FAMILIES
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-12), (0, 1e150), (0, 1e-200), (0, 1e200)])
def test_extreme_columns_give_the_same_standardised_fit(storage, shape, family, shift, scale):
    X, y = dataset(family, *shape)
    X = np.round(X * 1024) / 1024  # so that adding 1e9 is exact
    moved = X.copy()
    moved[:, :5] = X[:, :5] * scale + shift
    plain, extreme = (
        Lasso.from_arrays(storage(Z), y, family=family, tol=1e-6).cv(3, lambdas=[0.2, 0.1]) for Z in (X, moved)
    )
    slopes = extreme.path.coefs.to_numpy()[-shape[1] :]
    assert slopes[:5].any()
    assert_allclose(slopes[:5] * scale, plain.path.coefs.to_numpy()[-shape[1] :][:5], atol=1e-5)
    assert_allclose(extreme.table["mean"], plain.table["mean"], rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-12, 1e100])
def test_extreme_units_without_standardising(scale):
    X, y = dataset("binomial")
    plain, scaled = (
        Lasso.from_arrays(X * s, y, family="binomial", standardize=False, tol=1e-7).path() for s in (1, scale)
    )
    assert_allclose(scaled.lambdas / scale, plain.lambdas)
    assert_allclose(scaled.coefs[1:] * scale, plain.coefs[1:], atol=1e-6)


def test_a_response_with_a_large_mean():
    X, y = dataset()
    y = np.round(y * 1024) / 1024
    assert_allclose(Lasso.from_arrays(X, y + 1e9).path().coefs[1:], Lasso.from_arrays(X, y).path().coefs[1:], atol=1e-7)


@STORAGES
@SHAPES
def test_a_constant_column_gets_zero(storage, shape):
    X, y = dataset("gaussian", *shape)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(y))
    X[:, 0], X[:, 1], X[:, 2] = 0.1, 0, 7
    weights[0], X[0, 2] = 0, 1  # varies only where there is no weight
    coefs = Ridge.from_arrays(storage(X), y, weights=weights).path().coefs
    assert not coefs.loc[["x0", "x1", "x2"]].any(axis=None) and coefs.loc["x3"].all()


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("outlier", [0.3, 1e9])
def test_a_column_that_is_constant_in_one_fold(family, outlier):
    (X, y), labels = dataset(family), np.arange(120) % 3
    X[:, 0], X[0, 0] = 0.1, outlier
    predicted = Ridge.from_arrays(X, y, family=family, tol=1e-8).cv(labels, lambdas=[0.01]).out_of_fold()
    fit = Ridge.from_arrays(X[labels > 0], y[labels > 0], family=family, tol=1e-8).fit(0.01)
    assert fit.coef["x0"] == 0
    assert_allclose(predicted[labels == 0], fit.predict(X[labels == 0]), rtol=1e-7)


@pytest.mark.parametrize("l1_ratio", [1, 0.5, 0])
@pytest.mark.parametrize("case", ["one column", "two rows", "duplicates", "wide duplicates", "correlated"])
def test_degenerate_shapes(case, l1_ratio):
    X, y = dataset(correlation=0.999 if case == "correlated" else 0, p=300 if "wide" in case else 8)
    X, y = {"one column": (X[:, :1], y), "two rows": (X[:2], y[:2]), "correlated": (X, y)}.get(
        case, (np.c_[X, X, -3 * X], y)
    )
    model = ElasticNet.from_arrays(X, y, l1_ratio=l1_ratio)
    assert_optimal(model.path(), X, y, "gaussian", l1_ratio)
    assert violations(X, y, [0], model.fit(0).coef) < 1e-8


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
@pytest.mark.parametrize("case", ["constant y", "no signal", "constant X"])
def test_nothing_to_explain(family, case):
    X = np.ones((12, 2)) if case == "constant X" else np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (3, 1))
    y = np.full(12, 0.1) if case == "constant y" else np.tile([1.0, 3, 3, 1], 3)
    model = Lasso.from_arrays(X, y, family=family)
    for fit in (model.path().at(0.1), model.path([0.1, 0]).at(0), model.cv(np.arange(12) // 4).at("1se")):
        assert_allclose(fit.predict(X), y.mean())
        assert fit.kkt <= 1e-4 and fit.deviance_explained == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("mean", [100, 10_000])
def test_uncentred_interaction_is_least_squares(mean):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    y = 1 + x - z + x * z + rng.normal(size=200)
    b0, bx, bz, bxz = np.linalg.lstsq(np.c_[np.ones(200), x, z, x * z], y)[0]
    expected = [b0 - mean * (bx + bz) + mean**2 * bxz, bx - mean * bxz, bz - mean * bxz, bxz]
    frame = pd.DataFrame({"x": x + mean, "z": z + mean, "y": y})
    assert_allclose(Lasso("y ~ x*z", frame).fit(0).coef, expected, rtol=1e-8)


def test_all_factors_zero_is_the_unpenalised_fit():
    X, y = dataset()
    model, expected = Lasso.from_arrays(X, y, penalty_factor=0), np.linalg.lstsq(np.c_[np.ones(120), X], y)[0]
    for fit in (model.fit(5), model.fit("min"), model.path().at(0)):
        assert_allclose(fit.coef, expected, rtol=1e-8)


def test_a_flat_start_does_not_end_the_path():
    X, y = dataset()
    assert Lasso.from_arrays(X, y + 1000 * X[:, 7], penalty_factor={7: 0}).path().table["nonzero"].iloc[-1] == 8
    assert Lasso.from_arrays(X, y, lower=-1e-3, upper=1e-3).path().table["nonzero"].iloc[-1] == 8


def test_the_largest_lambda_respects_bounds():
    X, _ = dataset()
    nonzero = Lasso.from_arrays(X, X[:, 1] / 9 - 9 * X[:, 0], lower=0).path().table["nonzero"]
    assert nonzero[0] == 0 < nonzero[1]


def test_shifted_bumps_with_a_lower_bound():
    bump = np.exp(-(np.linspace(-3, 3, 61) ** 2))
    X = sparse.diags_array(bump, offsets=np.arange(-30, 31), shape=(1500, 1500), format="csc")
    rng = np.random.default_rng(0)
    y = X @ (rng.random(1500) < 0.02) + rng.normal(size=1500) / 20
    assert_optimal(Lasso.from_arrays(X, y, lower=0).path(n_lambdas=20), X, y, lower=0)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "cox"])
def test_separable_data(family):
    X, _ = dataset(p=3)
    y = {"binomial": X[:, 0] > X[:, 0].mean(), "multinomial": pd.qcut(X[:, 0], 3, labels=False)}.get(
        family, np.c_[np.exp(X[:, 0]), np.ones(120)]
    )
    model = Lasso.from_arrays(X, y, family=family)
    with pytest.warns(ConvergenceWarning, match="separable|order the survival times"):
        path = model.path()
    assert len(path) > 20 and path.kkt.max() <= 1e-4
    with pytest.raises(ConvergenceError, match=r"separable|order the survival times"):
        model.fit(0)


@pytest.mark.parametrize(("family", "level"), [("binomial", 0), ("binomial", 1), ("poisson", 0)])
def test_one_level_that_is_separable(family, level):
    X, y = dataset(family, 2000)
    X[:, 0], y[:4] = np.arange(2000) < 4, level
    with pytest.raises(ConvergenceError, match="no finite fit"):
        Lasso.from_arrays(X, y, family=family).fit(0)
    assert abs(Lasso.from_arrays(X, y, family=family, lower=-9, upper=9).fit(0).coef["x0"]) == 9


@pytest.mark.parametrize("case", ["counts", "offset", "no intercept", "counts without intercept"])
def test_hard_poisson_problems(case):
    X, y = dataset("poisson")
    y = np.random.default_rng(0).poisson(1e9 * np.exp(X[:, 0] / 9)) if "counts" in case else y
    options = {"offset": np.full(120, 800.0) if case == "offset" else None, "intercept": "intercept" not in case}
    assert_optimal(Lasso.from_arrays(X, y, family="poisson", **options).path(), X, y, "poisson", **options)


def test_an_offset_that_overflows():
    with pytest.raises(ConvergenceError, match="offset"):
        Lasso.from_arrays(*dataset("poisson"), family="poisson", offset=np.full(120, 800), intercept=False).path()


def test_an_unreachable_tolerance_is_not_passed_off():
    model = Lasso.from_arrays(*dataset("binomial", correlation=0.9), family="binomial", tol=1e-14)
    with pytest.raises(ConvergenceError, match="rounding error"):
        model.fit(1e-5)
    with pytest.warns(ConvergenceWarning, match="path ends after"):
        assert model.path().kkt.max() <= 1e-14


@pytest.mark.parametrize("n", [120, 40_000])
@pytest.mark.parametrize("form", ["read-only", "float32", "strided", "memory-mapped", "integer", "unsorted sparse"])
def test_any_array_is_fitted_and_left_alone(form, n, tmp_path):
    X, y = dataset(n=n)
    X = np.round(X * 8)
    given = {
        "float32": X.astype(np.float32),
        "strided": X.repeat(2, axis=1)[:, ::2],
        "integer": X.astype(np.int16),
    }.get(form, X.copy())
    if form == "memory-mapped":
        np.save(tmp_path / "X.npy", X)
        given = np.load(tmp_path / "X.npy", mmap_mode="r")
    values = given
    if form == "unsorted sparse":
        values = X[::-1].T.flatten()
        given = sparse.csc_array((values, np.tile(np.arange(n)[::-1], 8), n * np.arange(9)))
    before, values.flags.writeable, y.flags.writeable = values.copy(), False, False
    assert_allclose(Lasso.from_arrays(given, y).cv(3).path.coefs, Lasso.from_arrays(X, y).cv(3).path.coefs, atol=1e-10)
    assert_array_equal(values, before)


def test_later_changes_to_the_data_never_give_a_wrong_fit():
    small, large = dataset(), dataset(n=40_000)
    model, expected = Lasso.from_arrays(*small), Lasso.from_arrays(*small).fit(0.1).coef
    small[0][:], small[1][:] = 0, 0
    assert_allclose(model.fit(0.1).coef, expected)
    model = Lasso.from_arrays(*large)
    large[0][:, 2] *= 2
    with pytest.raises(DataError, match="changed after"):
        model.fit(0.1)


def test_named_columns_are_matched_by_name():
    X, y = dataset(p=3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"], index=np.arange(120) * 2)
    fit = Lasso.from_arrays(frame, y).fit(0.01)
    pd.testing.assert_series_equal(fit.predict(frame[["c", "a", "b"]].assign(other="x")), fit.predict(frame))
    with pytest.raises(DataError, match="lacks the columns 'b'"):
        fit.predict(frame[["c", "a"]])


def test_hundreds_of_duplicate_groups():
    X, y = dataset("mgaussian", 60, 3, correlation=0.95)
    X = np.tile(X, 200)
    path = ElasticNet.from_arrays(X, y, family="mgaussian").path(None, 10, 0.01)
    assert_optimal(path, X, y, "mgaussian", 0.5)


def test_a_cox_column_that_the_strata_absorb():
    X, y = dataset("cox", p=3)
    strata = np.arange(120) % 3
    padded, plain = (Lasso.from_arrays(Z, y, family="cox", strata=strata).fit(0) for Z in (np.c_[X, strata], X))
    assert_allclose(padded.coef[:3], plain.coef, atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_bounded_groups_of_copies_of_one_column(seed):
    rng = np.random.default_rng(seed)
    X, y = np.outer(rng.random(12) < 0.5, rng.choice([-1, 1], 40)), rng.normal(size=12)
    options = {
        "lower": rng.choice([0, -0.05, -np.inf], 40),
        "upper": rng.choice([0.1, np.inf], 40),
        "groups": np.arange(40) // 5,
    }
    assert_optimal(Lasso.from_arrays(X, y, **options).path(n_lambdas=30, min_ratio=1e-4), X, y, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("unit", [1e6, 1e15, 1e-15])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_one_column_in_extreme_units_without_standardising(family, unit, l1_ratio):
    (X, y), scales = dataset(family), np.r_[unit, np.ones(7)]
    options = {"family": family, "l1_ratio": l1_ratio, "standardize": False}
    fit = ElasticNet.from_arrays(X * scales, y, **options).fit(0.01)
    # In the limit the column is free, or else left out.
    factors = np.r_[0 if unit > 1 else np.inf, np.ones(7)]
    limit = ElasticNet.from_arrays(X, y, penalty_factor=factors, tol=1e-9, **options).fit(
        0.01 * (7 / 8 if unit > 1 else 1)
    )
    assert_allclose(fit.coef[1:] * scales, limit.coef[1:], atol=1e-4)


@STORAGES
def test_a_constant_column_stands_in_for_a_missing_intercept(storage):
    X, y = dataset()
    X[:, 3] = 2
    assert_allclose(Lasso.from_arrays(storage(X), y, intercept=False).fit(0).coef, np.linalg.lstsq(X, y)[0])
    ours = ElasticNetRegressor(0.05, fit_intercept=False).fit(storage(X), y)
    assert_allclose(
        ours.coef_, linear_model.ElasticNet(0.05, fit_intercept=False, tol=1e-14).fit(X, y).coef_, atol=1e-6
    )


@STORAGES
@pytest.mark.parametrize("column", range(5))
def test_a_change_to_any_column_is_seen(storage, column):
    X, y = dataset(n=50_001, p=5)
    X = storage(X)
    model = Lasso.from_arrays(X, y)
    if sparse.issparse(X):
        X.data[X.indptr[column] : X.indptr[column + 1]] = 0
    else:
        X[:, column] = 0
    with pytest.raises(DataError, match="changed after"):
        model.fit(0.1)


@pytest.mark.parametrize("n", [120, 60_000])
def test_a_frame_changed_later_gives_the_old_fit_or_an_error(n):
    X, y = dataset(n=n, p=5)
    frame = pd.DataFrame(np.c_[X, y, np.arange(n) % 3], columns=[*"abcde", "y", "fold"])
    model = Lasso("y ~ .", frame)
    expected = Lasso("y ~ .", frame.copy()).cv("fold", lambdas=[0.1]).table
    frame.loc[:, "b"] = 0.0
    try:
        pd.testing.assert_frame_equal(model.cv("fold", lambdas=[0.1]).table, expected)
    except DataError as error:  # pandas 2 does not copy on a write
        assert "changed after" in str(error) and pd.__version__ < "3"


class Inconsistent(families.Family):
    def variance(self, mu):
        return np.ones_like(mu)

    def deviance(self, y, mu):
        return 2 * np.abs(y - mu)


class Steep(families.Link):
    link, inverse = staticmethod(np.log), staticmethod(np.exp)

    def derivative(self, eta):
        return 2 * np.exp(eta)


@pytest.mark.parametrize("family", [Inconsistent("identity"), Inconsistent(), families.Poisson(Steep())])
def test_a_gradient_that_is_not_the_deviances(family):
    with pytest.raises(DataError, match="does not match its variance and link"):
        Lasso.from_arrays(*dataset("poisson"), family=family)


@pytest.mark.parametrize(("family", "level"), [("binomial", 1), ("poisson", 0)])
def test_a_free_column_that_separates_is_named_with_remedies_that_work(family, level):
    X, y = dataset(family)
    X[:, 2], y[:4] = np.arange(120) < 4, level
    with pytest.raises(ConvergenceError, match=r"no finite fit.*'x2' grow.*positive penalty_factor.*lower="):
        Lasso.from_arrays(X, y, family=family, penalty_factor={"x2": 0}).fit(0.05)
    for remedy in ({"penalty_factor": {"x2": 0.1}}, {"penalty_factor": {"x2": 0}, "lower": -5, "upper": 5}):
        assert Lasso.from_arrays(X, y, family=family, **remedy).fit(0.05).kkt <= 1e-4
    y[0] = 1 - level  # now only the training set that lacks this row separates
    assert len(Lasso.from_arrays(X, y, family=family, penalty_factor={"x2": 0}).cv(3).table) > 20


def test_groups_go_by_name():
    X, y = dataset(p=4)
    frame = pd.DataFrame(X, columns=list("abcd"))
    expected = Lasso.from_arrays(frame, y, groups=[0, 1, 0, 2]).fit(0.3).coef
    for groups in (pd.Series([2, 0, 0, 1], list("dacb")), {"c": "pair", "a": "pair"}):
        assert_allclose(Lasso.from_arrays(frame, y, groups=groups).fit(0.3).coef, expected, atol=1e-4)


def test_cox_risk_is_relative_to_the_training_mean():
    X, y = dataset("cox", p=3)
    years = X + np.array([0, 2020 * 9, 0])
    plain, dated = (Lasso.from_arrays(Z, y, family="cox").cv(3, lambdas=[0.01]) for Z in (X, years))
    eta = dated.at().predict(years, "link")
    assert_allclose(eta, years @ dated.at().coef)
    assert_allclose(dated.at().predict(years), np.exp(eta - eta.mean()))
    assert_allclose(dated.path.predict(years), plain.path.predict(X), rtol=1e-3)
    assert_allclose(dated.out_of_fold(), plain.out_of_fold(), rtol=1e-3)


@pytest.mark.parametrize(
    ("ask", "advice"),
    [
        (lambda X, y: Lasso.from_arrays(X, y, family="tweedie"), r"Tweedie\(power=1.5\)"),
        (lambda X, y: Lasso.from_arrays(X, y - 9, family=families.Gaussian("log")), "log link .* cannot give"),
        (lambda X, y: Model.from_arrays(X, y), "base class. Use Lasso"),
        (
            lambda X, y: Lasso("Surv(t, s) ~ x", {"t": y**2, "s": ["Dead", "Alive"] * 60, "x": y}, family="cox"),
            "s == 'Dead'",
        ),
    ],
)
def test_advice_names_the_cause(ask, advice):
    with pytest.raises(DataError, match=advice):
        ask(*dataset())
