"""fused() terms, against their columns written out and against a convex solver on the effects by level."""

import functools

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

from shrinkpath import BayesianLasso, DataError, Lars, Lasso, compare
from shrinkpath.design import Design
from shrinkpath.design.steps import Binned, Steps
from shrinkpath.formula import survey
from shrinkpath.formula.knots import Histogram
from shrinkpath.report.canvas import literal

BANDS = ["low", "mid", "high", "top"]
FORMULA = "fused(band) + z + fused(age, order=1) + region + fused(power, knots=6, monotone='increasing')"


def policies(n=600, seed=0):
    random = np.random.default_rng(seed)
    d = pd.DataFrame(
        {
            "band": pd.Categorical(random.choice(BANDS, n), BANDS, ordered=True),
            "age": random.integers(18, 28, n),
            "power": random.gamma(4, 20, n),
            "z": random.normal(size=n),
            "region": random.choice(list("abc"), n),
            "w": random.uniform(0.5, 2, n),
        }
    )
    eta = 0.6 * (d.band >= "high") + 0.1 * abs(d.age - 22) + 0.5 * (d.power > 80) + 0.2 * d.z - 0.5
    return d.assign(
        y=eta + random.normal(size=n),
        n=random.poisson(np.exp(eta)),
        hit=random.random(n) < 1 / (1 + np.exp(-eta)),
        kind=pd.cut(eta + random.normal(size=n), [-9, 0, 0.8, 9], labels=list("uvw")),
        time=random.exponential(np.exp(-eta)),
    )


def written_out(d):
    """The columns of FORMULA, and those that share each scale."""
    knots = np.sort(d.power)[np.ceil(len(d) * np.arange(1, 7) / 7).astype(int)]
    columns = [d.band >= level for level in BANDS[1:]]
    columns += [d.z, d.age, *(np.maximum(d.age - knot, 0) for knot in range(19, 27))]
    columns += [d.region == "b", d.region == "c", *(d.power >= knot for knot in knots)]
    return np.column_stack(columns).astype(float), [slice(0, 3), slice(5, 13), slice(15, 21)]


def scales(X, shared, weights):
    variance = np.cov(X.T, aweights=weights, ddof=0).diagonal().copy()
    for columns in shared:
        variance[columns] = variance[columns].mean()
    return np.sqrt(variance)


def as_plain_lasso(d, y, family, rows=slice(None)):
    X, shared = written_out(d)
    scale = scales(X[rows], shared, d.w[rows])
    lower = np.where(np.arange(21) >= 15, 0, -np.inf)
    options = {"family": family, "weights": d.w[rows].to_numpy(), "lower": lower, "standardize": False, "tol": 1e-9}
    return Lasso.from_arrays(X[rows] / scale, y[rows], **options), X / scale


def test_products_are_those_of_the_columns_written_out():
    random = np.random.default_rng(1)
    n = 203
    terms = [Binned(random.normal(size=n), np.sort(random.normal(size=7)), order) for order in (1, 0, 2, 0)]
    steps = [np.where(x >= edge, (x - edge) ** order, 0) for x, edges, order in terms for edge in edges[1:]]
    dense = random.normal(size=(n, 3))
    thin = sparse.csc_array(random.normal(size=(n, 4)) * (random.random((n, 4)) < 0.2))
    order = random.permutation(31)
    X = np.column_stack([dense, thin.toarray(), *steps])[:, order]
    raw = Design.of([dense, thin, Steps.of(terms)], order)
    weights = random.random(n) * (random.random(n) < 0.8)
    weights /= weights.sum()
    mean, deviation = raw.moments(weights)
    assert_allclose(mean, weights @ X)
    assert_allclose(deviation, np.sqrt(weights @ (X - mean) ** 2))

    scale = random.random(31)
    design = raw.standardized(np.arange(31), mean, scale, ones=True)
    X = np.column_stack([(X - mean) * scale, np.ones(n)])
    weights = random.random(n)
    choices = [
        np.arange(32),
        *(random.permutation(32)[:size] for size in (1, 1, 2, 5, 20)),
        np.append(raw.steps[0], 31),
    ]
    for columns in choices:
        for part in (design.select(columns), design.compact(columns)):
            own = X[:, columns]
            coefs, values = random.normal(size=(11, len(columns))), random.normal(size=(11, n))
            assert_allclose(part.dense(), own.T, atol=1e-12)
            assert_allclose(part.dot(coefs), coefs @ own.T, atol=1e-11)
            assert_allclose(part.tdot(values), values @ own, atol=1e-11)
            assert_allclose(part.gram(weights), own.T * weights @ own, atol=1e-10)
            assert_allclose(part.cross(design, weights), own.T * weights @ X, atol=1e-10)
            assert_allclose(design.cross(part, weights), X.T * weights @ own, atol=1e-10)
            assert_allclose(part.rows(slice(5, 60)).dot(coefs), coefs @ own[5:60].T, atol=1e-11)
            stored, center, factor = part.as_sparse()
            assert_allclose((stored.to_scipy().toarray() - center) * factor, own, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "left", "columns"),
    [
        ("gaussian", "y", "y"),
        ("poisson", "n", "n"),
        ("binomial", "hit", "hit"),
        ("multinomial", "kind", "kind"),
        ("cox", "Surv(time, hit)", ["time", "hit"]),
    ],
)
def test_the_fit_is_that_of_the_columns_written_out(family, left, columns):
    d = policies()
    model = Lasso(f"{left} ~ {FORMULA}", d, family=family, weights="w", tol=1e-9)
    assert_allclose(model.design_matrix(), written_out(d)[0])
    plain, X = as_plain_lasso(d, d[columns].astype(float) if family == "cox" else d[columns], family)
    for lam in (0.03, 0.002):
        assert_allclose(model.fit(lam).predict(d), plain.fit(lam).predict(X), atol=1e-6)


@pytest.mark.parametrize(("family", "y"), [("gaussian", "y"), ("poisson", "n")])
def test_each_fold_has_its_own_shared_scale(family, y):
    d = policies()
    folds = np.where(d.age < 21, 0, 1 + np.arange(len(d)) % 2 * (d.power > 60))  # so that the scales differ
    folds[::5] = np.arange(len(d))[::5] % 3
    lambdas = [0.05, 0.01]
    cv = Lasso(f"{y} ~ {FORMULA}", d, family=family, weights="w", tol=1e-9).cv(folds, lambdas=lambdas, metric="mse")
    squares = np.empty((len(d), 2))
    for fold in range(3):
        plain, X = as_plain_lasso(d, d[y], family, folds != fold)
        for k, lam in enumerate(lambdas):
            squares[folds == fold, k] = ((d[y] - plain.fit(lam).predict(X)) ** 2)[folds == fold]
    assert_allclose(cv.table["mean"], np.average(squares, axis=0, weights=d.w), rtol=1e-6)


@pytest.mark.parametrize("order", [0, 1, 2])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_it_minimises_the_fused_objective_by_level(family, order):
    d = policies(300, seed=order)
    lam = 0.004
    age, band, intercept = cp.Variable(10), cp.Variable(4), cp.Variable()
    eta = intercept + age[d.age.to_numpy() - 18] + band[d.band.cat.codes.to_numpy()]
    loss = (
        cp.sum_squares(d.n.to_numpy() - eta) / 2 if family == "gaussian" else cp.sum(cp.exp(eta)) - d.n.to_numpy() @ eta
    )
    changes = cp.diff(age, order + 1)
    if order == 2:  # a third difference is the sum of two neighbouring squared hinges' coefficients
        hinges = cp.Variable(7)
        constraints = [changes == hinges + cp.hstack([hinges[1:], 0])]
        changes = hinges
    else:
        constraints = []
    penalty = cp.norm1(changes) + cp.norm1(cp.diff(band))
    constraints += [age[0] == 0, band[0] == 0, cp.diff(band) <= 0 if order == 1 else cp.diff(band) >= 0]
    cp.Problem(cp.Minimize(loss / len(d) + lam * penalty), constraints).solve(solver="CLARABEL")

    terms = [f"fused(age, order={order})", f"fused(band, monotone='{'decreasing' if order == 1 else 'increasing'}')"]
    factors = np.r_[np.zeros(order), np.ones(12 - order)]
    model = Lasso("n ~ " + " + ".join(terms), d, family=family, standardize=False, penalty_factor=factors, tol=1e-8)
    fit = model.fit(lam * factors.mean())
    for term, expected in zip(model._data.schema.fused.values(), (age, band), strict=True):
        effects = term.by_level(fit.coef.to_numpy()[1:])
        assert_allclose(effects.effect, expected.value[(effects.values - effects.values[0]).astype(int)], atol=2e-4)


def fused_term(model):
    (term,) = model._data.schema.fused.values()
    return term


def names(formula, d, **options):
    return [name.partition(")[")[2][:-1] for name in Lasso(formula, d, **options).design_matrix()]


def test_steps_are_named_by_where_they_start():
    d = pd.DataFrame({"y": np.arange(12.0) % 5, "x": np.arange(12) // 3 * 2.5, "u": np.arange(12) * 1000 / 7})
    d["day"] = pd.Timestamp("2020-01-30") + pd.to_timedelta(np.arange(12) // 4, unit="D")
    assert names("y ~ fused(x)", d) == [">=2.5", ">=5", ">=7.5"]
    assert names("y ~ fused(x, 1)", d) == ["linear", ">2.5", ">5"]
    assert names("y ~ fused(x, 2)", d) == ["linear", "quadratic", ">2.5"]
    assert names("y ~ fused(u, knots=2)", d) == [">=571.4", ">=1143"]
    assert names("y ~ fused(u, knots=c(900, 100, -5, 1e9))", d) == [">=100", ">=900"]
    assert names("y ~ fused(day)", d) == [">=2020-01-31", ">=2020-02-01"]
    assert names("y ~ fused(cut(x, c(-1, 1, 6, 10)))", d) == [">=(1,6]", ">=(6,10]"]
    assert names("y ~ fused(factor(x))", d) == [">=2.5", ">=5", ">=7.5"]
    assert names("y ~ fused(x > 3, order=2)", d) == ["linear"]
    assert names("y ~ fused(0 * x) + fused(x)", d) == [">=2.5", ">=5", ">=7.5"]


def test_merged_levels_are_shown_together():
    d = policies()
    model = Lasso("y ~ fused(band)", d)
    merged = fused_term(model).merged(np.array([0, 0.5, 0]))
    assert merged.labels == ["low to mid", "high to top"] and merged.effect.tolist() == [0, 0.5]
    assert (fused_term(model).levels_of(model._data.sample.design) == d.band.cat.codes).all()

    term = fused_term(Lasso("y ~ fused(power, knots=c(50, 80, 100))", d))
    merged = term.merged(np.array([[1, 0, 0], [0, 0, 2]]))
    assert merged.labels == ["< 50", "[50, 100)", ">= 100"] and merged.effect.tolist() == [[0, 1, 1], [0, 0, 2]]
    assert term.merged(np.zeros(3)).labels == ["all"]

    model = Lasso("y ~ fused(age, order=1)", d)
    merged = fused_term(model).merged(np.array([-1, 0, 0, 0, 3, 0, 0, 0, 0]))
    assert merged.labels == ["18", "22", "27"] and merged.effect.tolist() == [0, -4, 6]
    assert (fused_term(model).levels_of(model._data.sample.design) == d.age - 18).all()


def test_new_values_between_and_beyond_the_knots():
    d = pd.DataFrame({"x": np.repeat([1.0, 2, 4, 8], 3)})
    d["y"] = d.x**2
    new = pd.DataFrame({"x": [-1, 3, 4, 10, np.nan]})
    expected = {0: [1, 4, 16, 64], 1: [-5, 10, 16, 88], 2: [1, 9, 16, 100]}
    for order, values in expected.items():
        assert_allclose(Lasso(f"y ~ fused(x, {order})", d).fit(0).predict(new), [*values, np.nan], atol=1e-8)


@pytest.mark.parametrize("contrasts", ["treatment", "full"])
def test_new_levels(contrasts):
    model = Lasso("y ~ fused(band)", policies(), contrasts=contrasts)
    fit = model.fit(0.001)
    new = pd.DataFrame({"band": ["top", "low", "other", None]})  # text will do, now that the order is known
    with pytest.raises(DataError, match="'other' in rows"):
        fit.predict(new)
    top, low = fit.coef.sum(), fit.coef["Intercept"]
    assert_allclose(fit.predict(new, unseen="baseline"), [top, low, low, np.nan])
    assert_allclose(fit.predict(new, unseen="nan"), [top, low, np.nan, np.nan])
    assert_allclose(model.path(lambdas=[9, 0.001]).predict(new, unseen="nan").iloc[3], [policies().y.mean(), np.nan])


def test_gaps():
    d = policies()
    d.loc[::7, "band"] = None
    d.loc[::5, "age"] = np.nan
    formula = "y ~ fused(band) + fused(age, knots=3)"
    assert Lasso(formula, d, missing="drop").design_matrix().equals(Lasso(formula, d.dropna()).design_matrix())
    model = Lasso(formula, d, missing="impute")
    X = model.design_matrix()
    assert (X["fused(band)[(missing)]"] == d.band.isna()).all() and (X["is.na(age)"] == d.age.isna()).all()
    assert (X["fused(band)[>=high]"] == (d.band >= "high")).all()
    filled = Lasso("y ~ fused(age, knots=3)", d.fillna({"age": d.age.median()})).design_matrix()
    assert X[filled.columns].equals(filled)
    fit = model.fit(0)
    assert_allclose(fit.predict(d), fit.coef.iloc[0] + X @ fit.coef.iloc[1:])
    band = model._data.schema.fused["fused(band)"]
    effects = band.by_level(fit.coef.to_numpy()[1:])
    assert effects.labels == [*BANDS, "(missing)"] and effects.effect[-1] == fit.coef["fused(band)[(missing)]"]
    assert (band.levels_of(model._data.sample.design) == d.band.cat.codes % 5).all()


def test_frequency_equals_repeated_rows():
    d = policies(200)
    d["k"] = np.where(d.power > 90, 4, np.arange(200) % 2)
    counted = Lasso(f"n ~ {FORMULA}", d, family="poisson", frequency="k", tol=1e-9).fit(0.01)
    repeated = Lasso(f"n ~ {FORMULA}", d.loc[d.index.repeat(d.k)], family="poisson", tol=1e-9).fit(0.01)
    pd.testing.assert_series_equal(counted.coef, repeated.coef, atol=1e-6)


def test_options_by_term_name():
    d = policies()
    formula = "y ~ fused(band) + fused(age) + z"
    bounded = Lasso(formula, d, upper={"fused(age)": 0}).fit(0.003)
    monotone = Lasso("y ~ fused(band) + fused(age, monotone='decreasing') + z", d).fit(0.003)
    assert_allclose(bounded.coef, monotone.coef)
    free = Lasso(formula, d, penalty_factor={"fused(band)": 0}).fit(10)
    assert_allclose(free.predict(d), d.groupby("band", observed=True).y.transform("mean"), atol=1e-6)
    path = Lasso(formula, d, groups="terms").path()
    assert set(path.table["nonzero"]) == {0, 3, 4, 13}


@pytest.mark.parametrize(("family", "y"), [("gaussian", "y"), ("poisson", "n")])
def test_partitions_learn_the_same_term(family, y):
    d = policies().sort_values(["band", "age"], ignore_index=True)  # no partition has every level
    d["fold"] = np.arange(len(d)) % 3
    models = [Lasso(f"{y} ~ {FORMULA}", data, family=family, tol=1e-8) for data in (d, dd.from_pandas(d, 3))]
    pd.testing.assert_series_equal(*(model.fit(0.02).coef for model in models), atol=1e-6)
    if family == "gaussian":
        assert_allclose(*(model.cv("fold", lambdas=[0.05, 0.01]).table["mean"] for model in models), rtol=1e-6)
    with pytest.raises(DataError, match="in memory"):
        models[1].design_matrix()


def test_partitions_must_agree_on_the_order():
    parts = [pd.DataFrame({"y": [1, 2], "g": pd.Categorical(x, x, ordered=True)}) for x in (BANDS[:2], BANDS[2:])]
    first, second = (survey("y ~ fused(g)", part, context={}) for part in parts)
    with pytest.raises(DataError, match="different categories"):
        first.merge(second).encoder()


@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_quantiles_of_many_values_do_not_depend_on_the_partitions(shift):
    x = np.random.default_rng(0).normal(size=120_000) + shift
    whole = Histogram.of(x)
    parts = functools.reduce(Histogram.merge, map(Histogram.of, np.split(x, [0, 10, 20_000, 70_000])))
    assert len(whole.lowest) <= 2**15 and np.array_equal(whole.lowest, parts.lowest)
    assert np.array_equal(whole.quantiles(9), parts.quantiles(9))
    assert_allclose((x < whole.quantiles(9)[:, None]).mean(axis=1), np.arange(1, 10) / 10, atol=5e-4)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ fused(region)", "have no order"),
        ("y ~ fused(dirty)", "#DIV/0!.*na_values"),
        ("y ~ fused(factor(region))", "have no order"),
        ("y ~ fused(age) * region", "crosses a fused"),
        ("y ~ log(fused(age))", "outermost"),
        ("fused(y) ~ age", "outermost"),
        ("y ~ fused(age, order=3)", "must be 0"),
        ("y ~ fused(age, monotone=TRUE)", '"increasing" or'),
        ("y ~ fused(age, 1, 'increasing')", "needs order=0"),
        ("y ~ fused(age, knots=2.5)", "whole number"),
        ("y ~ fused(age, knots=5000)", "limit"),
        ("y ~ fused(age, power)", "first argument"),
        ("y ~ fused(band, knots=c(1, 2))", "Only a number"),
        ("y ~ fused(poly(age, 2))", "single column"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(DataError, match=message):
        Lasso(formula, policies(50).assign(dirty=[*map(str, range(49)), "#DIV/0!"]))


@pytest.mark.parametrize("kind", [BayesianLasso, Lars])
def test_a_method_without_bounds_refuses_monotone(kind):
    with pytest.raises(DataError, match="bounds"):
        kind("y ~ fused(age, monotone='decreasing')", policies(50)).path()


def test_text_can_be_given_an_order():
    d = policies(50)
    assert names('y ~ fused(ordered(region, levels=c("c", "a", "b")))', d) == [">=a", ">=b"]
    d["grade"] = pd.Categorical((d.age % 4).where(d.age % 4 < 3), [2, 0, 1], ordered=True)
    assert names("y ~ fused(grade)", d, missing="impute") == ["(missing)", ">=0", ">=1"]
    assert names("y ~ fused(band)", {"y": d.y, "band": pl.Series(d.band.tolist(), dtype=pl.Enum(BANDS))})[0] == ">=mid"


def test_design_matrix_has_the_used_rows_and_keeps_sparse_columns_sparse():
    random = np.random.default_rng(0)
    d = pd.DataFrame({"y": random.normal(size=3000), "g": random.integers(100, size=3000)}, index=np.arange(3000) * 2)
    d["year"] = 2000 + random.random(3000)
    d.loc[4, "y"] = np.nan
    X = Lasso("y ~ factor(g) + year", d, missing="drop").design_matrix()
    used = d.dropna()
    assert X.index.equals(used.index) and X.columns[0] == "factor(g)[T.1]"
    assert [isinstance(dtype, pd.SparseDtype) for dtype in X.dtypes] == [True] * 99 + [False]
    assert_allclose(X.to_numpy(float), np.column_stack([pd.get_dummies(used.g, drop_first=True), used.year]))

    matrix = sparse.random_array((30, 4), density=0.3, random_state=random)
    X = Lasso.from_arrays(matrix, np.arange(30.0)).design_matrix()
    assert_allclose(X.sparse.to_coo().toarray(), matrix.toarray())

    model = Lasso("y ~ year", used.iloc[:20])
    X = model.design_matrix()
    X.iloc[0, 0] = 0
    assert model.design_matrix().iloc[0, 0] == used.year.iloc[0]


def plotted(result):
    ax = result.plot(ax=Figure().subplots())
    return ax, [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.parametrize("response", ["y", "kind"])
def test_bars_and_comparisons_show_levels(response):
    model = Lasso(
        f"{response} ~ z + fused(band) + w", policies(), family="gaussian" if response == "y" else "multinomial"
    )
    fit = model.fit(0.03)
    tidy = fit.tidy().query("term != 'Intercept' and estimate != 0")
    labels = tidy["term"] if response == "y" else tidy["term"] + " (" + tidy["class"].astype(str) + ")"
    ax, bars = plotted(fit)
    widths = pd.Series([bar.get_width() for bar in ax.patches], bars)
    assert len(bars) == len(labels)
    assert_allclose(widths[list(map(literal, labels))], tidy["standardized"].fillna(tidy["estimate"]))

    both = compare(a=fit, b=model.fit(0.001))
    assert_allclose(both.coefs["a"].filter(like="fused"), fit.effects("fused(band)")["effect"])
    assert "[top]" in repr(both) and ">=" not in repr(both)


def test_a_posterior_shows_levels():
    posterior = BayesianLasso("y ~ z + fused(band) + w", policies()).sample()
    levels = [f"fused(band)[{band}]" for band in BANDS]
    table = posterior.tidy().set_index("term")
    assert list(table.index) == ["Intercept", "z", *levels, "w"]
    effects = posterior.draws["coef"][..., 2:5].cumsum(axis=2)
    assert_allclose(table.loc[levels, "estimate"], [0, *np.median(effects, axis=(0, 1))])
    assert_allclose(table.loc[levels[1:], "conf_low"], np.quantile(effects, 0.025, axis=(0, 1)))
    assert table["ess"].isna().tolist() == [name == levels[0] for name in table.index]
    assert set(plotted(posterior)[1]) == {"z", *levels, "w"}
    assert levels[-1] in repr(posterior.summary()) and ">=" not in repr(posterior.summary())
    assert_allclose(compare(posterior).coefs["fit 1"], table["estimate"])


@pytest.mark.parametrize("order", [0, 1, 2])
def test_a_step_at_every_value_gives_an_effect_at_every_value(order):
    d = policies()
    effects = Lasso(f"y ~ fused(age, order={order})", d).fit(0).effects()
    by_age = d.groupby("age")["y"]
    assert effects["rows"].tolist() == by_age.size().tolist()
    assert_allclose(effects["effect"], by_age.mean() - by_age.mean().iloc[0], atol=1e-6)
