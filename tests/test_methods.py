"""Every method meets every feature, and the table in docs/methods.md says what the code does."""

import functools
import pickle
import re
from pathlib import Path

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import shrinkpath
from shrinkpath import DataError, Lasso, compare
from shrinkpath.families import Huber, Quantile

matplotlib.use("Agg")
ROWS = 90
COLUMNS = ["x", "z", "u", "t"]
PLAIN, RICH = "x + z + u + t", "x + z + g + fused(t, knots=3)"
FAMILIES = {
    "gaussian": "y",
    "binomial": "sick",
    "poisson": "count",
    "gamma": "amount",
    "cox": "Surv(amount, sick)",
    "huber": "y",
    "multinomial": "grade",
    "mgaussian": "cbind(y, amount)",
    "median": "y",
}
FAMILY_SETS = {
    "all": set(FAMILIES),
    "smooth": set(FAMILIES) - {"median"},
    "smooth, one output": set(FAMILIES) - {"median", "multinomial", "mgaussian"},
    "Gaussian, binomial, Poisson": {"gaussian", "binomial", "poisson"},
    "Gaussian": {"gaussian"},
}
OPTIONS = {
    "groups": {"groups": {"x": "pair", "z": "pair"}},
    "sparsity": {"groups": {"x": "pair", "z": "pair"}, "sparsity": 0.5},
    "Quantile": {"family": Quantile(0.7)},
    "Huber": {"family": Huber(1.0)},
    "GeneralizedLasso": {"edges": [("x", "z")], "sparsity": 0.5},
}
OWN_TERMS = {"TrendFilter": "t", "fused()": RICH}


def read_table():
    page = (Path(__file__).parents[1] / "docs" / "methods.md").read_text()
    lines = re.search(r"^\| method \|.*?\n\n", page, re.M | re.S).group().strip().splitlines()
    header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {row[0].split("`")[1]: dict(zip(header, row, strict=True)) for row in rows}


def make_rows():
    rng = np.random.default_rng(0)
    d = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=COLUMNS)
    d["g"] = rng.choice(["a", "b", "c"], ROWS)
    eta = d["x"] + (d["g"] == "b") + 1.5 * (d["t"] > 0) - 1
    d["y"] = eta + rng.normal(size=ROWS)
    d["sick"] = (eta + rng.logistic(size=ROWS) > 0).astype(int)
    d["count"] = rng.poisson(np.exp(eta / 2))
    d["amount"] = rng.gamma(5, np.exp(eta / 3))
    d["grade"] = np.digitize(eta + 2 * rng.logistic(size=ROWS), [-1, 1])
    d["copies"] = rng.integers(1, 4, ROWS)
    return d


TABLE, DATA = read_table(), make_rows()
WITH_PATHS = [name for name in TABLE if name != "BayesianLasso"]


def class_of(name):
    return getattr(shrinkpath, name, Lasso)


def build(name, data=DATA, terms=PLAIN, response="y", **options):
    return class_of(name)(f"{response} ~ {OWN_TERMS.get(name, terms)}", data, **OPTIONS.get(name, {}), **options)


def solved(model):
    if isinstance(model, shrinkpath.BayesianLasso):
        return model.sample(chains=2)
    return model.fit(2 if isinstance(model, shrinkpath.Stepwise | shrinkpath.BestSubset) else 0.05)


def assert_same_predictions(found, expected):
    np.testing.assert_allclose(found, expected, atol=0.01)


def weights(name):
    repeated = solved(build(name, DATA.loc[DATA.index.repeat(DATA["copies"])])).predict(DATA)
    counted = solved(build(name, frequency="copies")).predict(DATA)
    weighted, scaled = (solved(build(name, weights=DATA["copies"] * scale)).predict(DATA) for scale in (1, 8))
    assert_same_predictions(counted, repeated)
    assert_same_predictions(scaled, weighted)
    assert not np.allclose(weighted, solved(build(name)).predict(DATA))


def sparse_input(name):
    X = DATA[["t"] if name == "TrendFilter" else COLUMNS].clip(lower=0).to_numpy()
    by_position = {"groups": [0, 0, 1, 2], "edges": [(0, 1)]}
    options = {option: by_position.get(option, value) for option, value in OPTIONS.get(name, {}).items()}
    stored, dense = (class_of(name).from_arrays(form, DATA["y"], **options) for form in (sparse.csc_array(X), X))
    assert_same_predictions(solved(stored).predict(X), solved(dense).predict(X))


def dask_input(name):
    fit = solved(build(name, dd.from_pandas(DATA, npartitions=2)))
    assert_same_predictions(fit.predict(DATA), solved(build(name)).predict(DATA))


def criteria(name):
    assert build(name).fit("bic").deviance_explained > 0


def mfdr(name):
    assert 0 <= solved(build(name)).mfdr <= 1


def debiased(name):
    interval = solved(build(name)).debiased("x").iloc[0]
    assert 0 < interval["conf_low"] < 1 < interval["conf_high"]


def stability(name):
    assert "x" in build(name).stability(size=2, pairs=5).selected


FEATURES = {
    "weights": weights,
    "sparse": sparse_input,
    "Dask": dask_input,
    "criteria": criteria,
    "mfdr": mfdr,
    "debiased": debiased,
    "stability": stability,
}


def test_the_table_has_every_model():
    models = {name for name in shrinkpath.__all__ if hasattr(getattr(shrinkpath, name), "from_arrays")}
    assert models - set(TABLE) == {"Model"}


@pytest.mark.parametrize(
    ("name", "feature"), [(name, feature) for name in TABLE for feature in FEATURES if TABLE[name][feature] != "–"]
)
def test_a_yes_works_and_a_no_is_refused(name, feature):
    if TABLE[name][feature] == "yes":
        FEATURES[feature](name)
    else:
        with pytest.raises(DataError):
            FEATURES[feature](name)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", [name for name in TABLE if TABLE[name]["families"] != "–"])
def test_the_listed_families_work_and_the_others_are_refused(name, family):
    def fit():
        return solved(build(name, response=FAMILIES[family], family=family))

    if family in FAMILY_SETS[TABLE[name]["families"]]:
        assert np.isfinite(np.asarray(fit().predict(DATA))).all()
    else:
        with pytest.raises(DataError):
            fit()


def search(name):
    """A short grid, where the method takes one."""
    return {"folds": 3} if name in ("Lars", "Stepwise", "BestSubset") else {"folds": 3, "n_lambdas": 12}


@functools.cache
def cross_validated(name):
    return build(name, terms=RICH).cv(**search(name) | {"folds": np.arange(ROWS) % 3})


@pytest.mark.parametrize("name", WITH_PATHS)
def test_a_fit_describes_itself_consistently(name):
    cv = cross_validated(name)
    fit, path = cv.at("min"), build(name, terms=RICH).path()
    assert fit.kkt <= 1e-4 and path.table["kkt"].max() <= 1e-4
    assert path.predict(DATA).shape == (ROWS, len(path.table))
    assert cv.at("1se").deviance_explained <= fit.deviance_explained
    # A fused term is listed by level, and not by step.
    names = fit.coef.index if name == "TrendFilter" else ["Intercept", "x", "z", "g[T.b]", "g[T.c]"]
    np.testing.assert_array_equal(fit.tidy().set_index("term").loc[names, "estimate"], fit.coef[names])
    for text in (repr(fit.summary()), repr(cv.summary()), repr(fit.assess(DATA))):
        assert not re.search(r"\bnan\b", text, re.I)

    errors = DATA["y"] - fit.predict(DATA)
    np.testing.assert_array_equal(np.sign(fit.residuals().round(9)), np.sign(errors.round(9)))
    pd.testing.assert_series_equal(fit.assess().metrics, fit.assess(DATA).metrics)
    if name != "Quantile":
        assert fit.assess()["mse"] == pytest.approx(np.mean(errors**2))


@pytest.mark.parametrize("name", WITH_PATHS)
def test_effects_are_differences_of_predictions(name):
    fit = cross_validated(name).at("min")
    if name == "TrendFilter":
        with pytest.raises(DataError, match="whole effect"):
            fit.effects()
        return
    by_level = np.asarray(fit.predict(DATA.iloc[[0, 0, 0]].assign(g=["a", "b", "c"])))
    np.testing.assert_allclose(fit.effects("g")["effect"], by_level - by_level[0], atol=1e-9)


@pytest.mark.parametrize("name", WITH_PATHS)
def test_validation_scores_worse_than_the_training_rows(name):
    validated = build(name, terms=RICH).validate(3, tuning=search(name))
    trained = cross_validated(name).at("min").assess()
    assert trained["deviance"] < validated["deviance"] < 2 * trained["deviance"]


@pytest.mark.parametrize("name", WITH_PATHS)
def test_cross_validations_compare_with_the_lasso(name):
    cv = cross_validated(name)
    family = OPTIONS.get(name, {}).get("family", "gaussian")
    lasso = Lasso("y ~ x", DATA, family=family).cv(np.arange(ROWS) % 3, metric=cv.metric, n_lambdas=12)
    both = compare(lasso=lasso, other=cv)
    assert both.table.loc["other", "difference"] == pytest.approx(cv.best["mean"] - lasso.best["mean"])
    assert "difference" in repr(both)


@pytest.mark.parametrize("name", WITH_PATHS)
def test_a_report_is_written(name, tmp_path, monkeypatch):
    # Rendering is slow, and the same for every method.
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    page = cross_validated(name).report(tmp_path / "report.html").read_text()
    assert ("Trend" if name == "TrendFilter" else "Effect of g") in page
    assert len(figures) >= 4 and all(figure.axes[0].has_data() for figure in figures)


@pytest.mark.parametrize("name", TABLE)
def test_pickled_and_saved_models_are_the_same_model(name, tmp_path):
    model = cross_validated(name).at("min") if name in WITH_PATHS else solved(build(name, terms=RICH))
    model.save(tmp_path / "model.json")
    for copy in (pickle.loads(pickle.dumps(model)), shrinkpath.load(tmp_path / "model.json")):
        np.testing.assert_array_equal(copy.predict(DATA), model.predict(DATA))
        assert repr(copy.summary()) == repr(model.summary())
        pd.testing.assert_frame_equal(copy.tidy(), model.tidy())


def test_the_plugin_penalty_is_the_same_for_steps_as_for_their_columns():
    model = Lasso("y ~ x + fused(t, knots=12)", DATA)
    fit, plain = model.fit("plugin"), Lasso.from_arrays(model.design_matrix().to_numpy(), DATA["y"]).fit("plugin")
    assert fit.nonzero > 1
    np.testing.assert_allclose(fit.coef, plain.coef, atol=1e-6)


def test_columns_that_the_matrix_leaves_out_are_not_called_penalised():
    model = shrinkpath.GeneralizedLasso(f"y ~ {PLAIN}", DATA, edges=[("x", "z")])
    assert model.fit(0.05).tidy().query("penalised")["term"].tolist() == ["x", "z"]
    assert model.cv(3, n_lambdas=5, sparsity=[0.5]).at("min").tidy()["penalised"].sum() == len(COLUMNS)


def test_every_tuned_curve_is_plotted_against_its_own_norm():
    cv = build("GeneralizedLasso").cv(3, n_lambdas=5, sparsity=[0.2, 1])
    drawn = [line.get_xdata() for line in cv.plot("norm", ax=Figure().subplots()).lines]
    for _, curve in cv.table.groupby("sparsity"):
        assert any(np.array_equal(places, curve["norm"]) for places in drawn)


def test_trends_compare_by_their_values_and_show_their_knots():
    fits = {f"order {order}": build("TrendFilter", order=order).fit(0.02) for order in (0, 1)}
    both = compare(**fits)
    for name, fit in fits.items():
        np.testing.assert_array_equal(both.coefs[name], fit.coef)
    knots = {t for fit in fits.values() for t in fit.selected}
    assert set(both.summary(top=ROWS).tables["Coefficients"]["term"]) == set(map(str, knots))


@pytest.mark.parametrize("member", ["lambda_min", "lambda_1se"])
def test_a_search_by_size_has_no_lambda(member):
    with pytest.raises(DataError, match="indexed by size"):
        getattr(cross_validated("Stepwise"), member)
