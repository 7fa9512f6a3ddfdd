"""BayesianLasso's options, and what a Posterior offers."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import shrinkpath
from shrinkpath import BayesianLasso, ConvergenceError, DataError, Lasso, compare
from shrinkpath.methods.bayesian import chains

SHAPES = [(40, 5), (12, 30)]


def arrays(n=40, p=5):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, p)) + 1
    return X, 2 + X[:, 0] - X[:, 1] + random.normal(size=n)


def sampled(X, y, **options):
    return BayesianLasso.from_arrays(X, y, **options).sample().draws


@pytest.fixture(scope="module")
def frame():
    X, y = arrays(60, 3)
    return pd.DataFrame(X, columns=["a", "b", "$c$"]).assign(y=y, g=list("uvw") * 20).set_axis(range(100, 160))


@pytest.fixture(scope="module")
def posterior(frame):
    return BayesianLasso("y ~ .", frame, prior="horseshoe").sample()


@pytest.mark.parametrize(("shape", "prior"), [((70_000, 20), "laplace"), ((12, 30), "horseshoe")])
def test_draws_depend_on_the_seed_and_not_on_the_threads(shape, prior):
    one, three = (BayesianLasso.from_arrays(*arrays(*shape), prior=prior, threads=count) for count in (1, 3))
    first = one.sample().draws["coef"]
    assert_array_equal(first, three.sample().draws["coef"])
    assert not np.array_equal(first[0], first[1]) and not np.array_equal(first, one.sample(seed=1).draws["coef"])


@pytest.mark.parametrize("shape", SHAPES)
def test_units_offsets_storage_and_the_scale_of_weights_change_nothing(shape):
    X, y = arrays(*shape)
    weights, units = np.linspace(1, 3, len(y)), np.geomspace(1e-100, 1e100, X.shape[1])
    base = sampled(X, y, weights=weights)
    other = sampled(sparse.csc_array(X * units), (y + X[:, 2]) * 1e50, weights=7 * weights, offset=X[:, 2] * 1e50)
    assert_allclose(other["coef"] * np.append(1, units) / 1e50, base["coef"], atol=1e-6)
    assert_allclose(other["sigma"] / 1e50, base["sigma"], rtol=1e-6)


def test_frequency_is_repeated_rows():
    X, y = arrays()
    counts = np.arange(40) % 4
    expected = sampled(X.repeat(counts, axis=0), y.repeat(counts))
    for name, values in sampled(X, y, frequency=counts).items():
        assert_allclose(values, expected[name], atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_flat_columns_have_the_intervals_of_least_squares(shape, intercept):
    """With every other column shrunk to nothing, the posterior is Student's t about weighted least squares."""
    X, y = arrays(*shape)
    weights = np.linspace(1, 5, len(y))
    options = {"penalty_factor": {0: 0, 1: 0, 2: np.inf}, "lam": 1e9, "weights": weights, "intercept": intercept}
    posterior = BayesianLasso.from_arrays(X, y, **options).sample(10_000)
    Z = np.column_stack([np.ones(len(y)), X[:, :2]])[:, 1 - intercept :]
    inverse = np.linalg.inv(Z.T * weights @ Z)
    coef, df = inverse @ (Z.T * weights @ y), len(y) - Z.shape[1]
    variance = weights @ (y - Z @ coef) ** 2 / df

    def check(table, centre, relative_variance):
        half = stats.t.ppf(0.95, df) * np.sqrt(variance * relative_variance)
        ends = (table[["conf_low", "estimate", "conf_high"]].to_numpy().T - centre) / half
        assert_allclose(ends.T, np.tile([-1, 0, 1], (len(half), 1)), atol=0.03)

    table = posterior.tidy(0.9)
    check(table[: len(coef)], coef, inverse.diagonal())
    assert table["estimate"][len(coef)] == 0 and np.isnan(table["r_hat"][len(coef)])
    leverage = np.vecdot(Z @ inverse, Z)
    check(posterior.predict(X, "credible", 0.9), Z @ coef, leverage)
    check(posterior.predict(X, "prediction", 0.9, weights=weights), Z @ coef, leverage + 1 / weights)


def test_a_penalty_factor_multiplies_lambda():
    X, y = arrays()
    X = np.linalg.qr(X[:, :2] - X[:, :2].mean(axis=0))[0]
    draws = BayesianLasso.from_arrays(X, y, lam=1e4, penalty_factor=[1, 3]).sample(5000).draws
    sizes = np.abs(draws["coef"][..., 1:] / draws["sigma"][..., None]).mean(axis=(0, 1))
    assert_allclose(sizes, 1 / (1e4 * np.array([0.5, 1.5])), rtol=0.05)


@pytest.mark.parametrize("prior", ["laplace", "horseshoe"])
def test_a_close_fit_with_duplicate_and_constant_columns(prior):
    X, y = arrays(200, 3)
    noise = 1e-8 * y[::-1]
    posterior = BayesianLasso.from_arrays(X, X @ [1, 2, 0] + noise, prior=prior).sample()
    assert posterior.sigma == pytest.approx(noise.std(), rel=0.1)
    coef = sampled(np.column_stack([X, X[:, 0], np.ones(200)]), y, prior=prior)["coef"].mean(axis=(0, 1))
    assert_allclose(coef[[1, 4, 5]], [0.5, 0.5, 0], atol=0.15)


def test_the_horseshoe_shares_a_strong_effect_among_copies_of_a_column():
    X, y = arrays(2000, 2)
    coef = sampled(np.column_stack([X, -X[:, 0], X[:, 0]]), y + 100 * X[:, 0], prior="horseshoe")["coef"]
    assert_allclose(coef.mean(axis=(0, 1))[[1, 3, 4]], np.array([1, -1, 1]) * 101 / 3, rtol=0.15)


def test_short_chains_grow_and_slow_ones_are_thinned(monkeypatch):
    model = BayesianLasso.from_arrays(*arrays())
    table = (posterior := model.sample(draws=11, chains=2)).tidy()
    assert table["ess"].min() >= 400 and table["r_hat"].max() <= 1.01 and posterior.draws["lam"].size <= 4000
    with pytest.raises(ConvergenceError, match=r"not converged after 240 iterations.*Raise max_iterations"):
        model.sample(draws=10, max_iterations=250)
    verdicts = iter([False, False, False, True])
    monkeypatch.setattr(chains.Mixing, "converged", property(lambda _: next(verdicts)))
    thinned = model.sample(1001)
    assert thinned.draws["coef"].shape == (4, 1001, 6) and "one in 8 kept" in thinned.summary().facts["Chains"]


def test_ctrl_c_stops_every_chain(monkeypatch):
    calls = []

    def interrupted(*arguments):
        calls.append(arguments[-1])
        if len(calls) == 3:
            raise KeyboardInterrupt
        return advance(*arguments)

    advance = chains.advance
    monkeypatch.setattr(chains, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        BayesianLasso.from_arrays(*arrays(50, 500), threads=2).sample()
    assert max(calls) < 1000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "poisson"}, "BayesianLasso"),
        ({"prior": "ridge"}, "prior must be"),
        ({"lam": 0}, "lam must be"),
        ({"lower": 0}, "whole line"),
        ({"groups": "terms"}, "does not take groups"),
        ({"standardize": False}, "unit norm"),
        ({"tol": 1e-8}, "more draws"),
        ({"penalty_factor": 0}, "needs a column"),
    ],
)
def test_refused_options(options, message):
    X, y = arrays()
    with pytest.raises(DataError, match=message):
        BayesianLasso.from_arrays(X, np.abs(y).round(), **options)


def test_refused_data_and_requests():
    import dask.array

    X, y = arrays()
    twice = np.column_stack([X, X[:, 0]])
    model = BayesianLasso.from_arrays(X, y)
    cases = {
        "constant": lambda: sampled(X, np.ones(40)),
        "no posterior. Remove": lambda: sampled(X, X[:, 0] - X[:, 3]),
        "repeated rows": lambda: sampled(*arrays(12, 30), frequency=np.full(12, 2)),
        "collinear": lambda: sampled(twice, y, penalty_factor={0: 0, 5: 0}),
        "span all": lambda: sampled(twice, y, penalty_factor=[0, 0, 0, 0, 0, 1]),
        "in memory": lambda: sampled(dask.array.from_array(X), dask.array.from_array(y)),
        "too many to sample": lambda: sampled(sparse.eye_array(2200), np.arange(2200)),
        "fewer draws": lambda: model.sample(10**8),
        "chains must": lambda: model.sample(chains=0),
        "seed must": lambda: model.sample(seed=-1),
    }
    for message, call in cases.items():
        with pytest.raises(DataError, match=message):
            call()


def test_tables(posterior):
    draws, table = posterior.draws["coef"], posterior.tidy(0.8)
    assert table["term"].tolist() == posterior.coef.index.tolist() and draws.shape == (4, 1000, 6)
    assert_allclose(table[["conf_low", "estimate", "conf_high"]].T, np.quantile(draws, [0.1, 0.5, 0.9], axis=(0, 1)))
    assert_allclose(table["std_error"], draws.std(axis=(0, 1), ddof=1))
    assert_array_equal(posterior.coef, table["estimate"])
    shown = posterior.summary(top=2).tables["Coefficients (the largest 2 of 5)"]
    assert set(shown["term"]) == {"Intercept", "a", "b"}
    with pytest.raises(ValueError, match="read-only"):
        draws[0] = 0


def test_plot(posterior):
    from matplotlib.figure import Figure

    ax = posterior.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert {label.get_text() for label in ax.get_yticklabels()[:2]} == {"a", "b"}
    assert len(ax.collections[0].get_segments()) == 5


def test_predictions(posterior, frame):
    new = frame.head(4).assign(a=[np.nan, 1, 2, 3])
    design = np.column_stack([np.ones(4), new.iloc[:, :3], new["g"] == "v", new["g"] == "w"])
    assert_allclose(posterior.predict(new), design @ posterior.draws["coef"].mean(axis=(0, 1)))
    credible, wider = posterior.predict(new, "credible"), posterior.predict(new, "prediction")
    assert credible.index.equals(new.index) and credible.iloc[0].isna().all()
    assert_allclose(credible["estimate"], posterior.predict(new))
    assert (wider["conf_low"] < credible["conf_low"]).iloc[1:].all()
    assert_allclose(posterior.predict(new.tail(1), "predictive"), wider.tail(1))
    assert posterior.predict(new.head(0), "prediction").shape == (0, 3)
    with pytest.raises(DataError, match="interval must be"):
        posterior.predict(new, "confidence")


def test_a_prediction_interval_reads_the_weights(frame):
    weighted = frame.assign(w=np.linspace(0.5, 2, 60))
    posterior = BayesianLasso("y ~ a + b", weighted, weights="w").sample()
    expected = posterior.predict(frame, "prediction", weights=weighted["w"])
    assert posterior.predict(weighted, "prediction").equals(expected)
    with pytest.raises(DataError, match="Pass weights="):
        posterior.predict(frame, "prediction")


def test_a_posterior_holds_no_rows():
    X, y = arrays(100_000, 2)
    posterior, alive = BayesianLasso.from_arrays(X, y).sample(), weakref.ref(X)
    del X
    gc.collect()
    assert alive() is None and len(pickle.dumps(posterior)) < 200_000


def test_save_and_pickle(posterior, frame, tmp_path):
    posterior.save(tmp_path / "model.json")
    for other in (shrinkpath.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(posterior))):
        assert other.predict(frame, "prediction").equals(posterior.predict(frame, "prediction"))
        assert other.tidy().equals(posterior.tidy()) and repr(other.summary()) == repr(posterior.summary())


def test_compare(posterior, frame):
    both = compare(lasso=Lasso("y ~ a + b", frame).fit(0.1), bayes=posterior)
    assert_array_equal(both.coefs["bayes"], posterior.coef)
    assert both.table.loc["bayes", "lambda"] == posterior.lam and "horseshoe" in repr(both)
    assert both.tidy()["model"].value_counts().to_dict() == {"bayes": 6, "lasso": 3}
    assert "horseshoe" in repr(compare(posterior))
