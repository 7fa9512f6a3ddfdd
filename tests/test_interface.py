"""Options, predictions and results as users meet them."""

import _thread
import io
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulate import dataset

from shrinkpath import DataError, DataWarning, ElasticNet, Lasso, families, progress


def test_alpha_is_refused_with_both_meanings(hitters):
    with pytest.raises(TypeError, match=r"l1_ratio.*lambdas"):
        ElasticNet("Salary ~ .", hitters, alpha=0.5)
    with pytest.raises(TypeError, match="Did you mean standardize"):
        Lasso("Salary ~ .", hitters, standardise=False)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"l1_ratio": 1.5}, "l1_ratio must be a number between 0 and 1"),
        ({"tol": 0}, "tol must be"),
        ({"threads": 0}, "threads must be"),
        ({"standardize": "no"}, "True or False"),
        ({"penalty_factor": {"Hit": 0}}, "Did you mean 'Hits'"),
        ({"penalty_factor": [1, 2]}, "2 values, but the design has 19"),
        ({"penalty_factor": -1}, "at least 0"),
        ({"lower": {"Hits": 1}}, "at most 0, but is 1 for 'Hits'"),
        ({"upper": np.nan}, "at least 0"),
        ({"upper": "high"}, "must hold numbers"),
        ({"groups": [1, 2]}, "one label for each"),
        ({"weights": "hits"}, "Did you mean 'Hits'"),
    ],
)
def test_bad_options(hitters, options, cause):
    with pytest.raises(DataError, match=cause):
        ElasticNet("Salary ~ .", hitters, **options)


@pytest.mark.parametrize("lambdas", [[], [-1], [np.nan], [np.inf], "big", [[1, 2]]])
def test_bad_lambdas(lambdas):
    with pytest.raises(DataError, match="lambdas must be"):
        Lasso.from_arrays(*dataset()).path(lambdas)


def test_every_given_lambda_is_fitted_in_decreasing_order():
    assert Lasso.from_arrays(*dataset()).path([0, 1e-9, 50, 0.1]).lambdas.tolist() == [50, 0.1, 1e-9, 0]


@pytest.mark.parametrize("lam", [1e4, 33.3, 1e-3, 0])
def test_a_lambda_off_the_grid_is_solved(hitters, lam):
    model = Lasso("Salary ~ .", hitters)
    assert_allclose(model.path(n_lambdas=3).at(lam).coef, model.fit(lam).coef, rtol=1e-7, atol=1e-9)


def test_max_nonzero_ends_the_path():
    model = Lasso.from_arrays(*dataset(n=50, p=400))
    whole, short = model.path().table["nonzero"], model.path(max_nonzero=10).table["nonzero"]
    assert short.max() <= 10 < whole[len(short)]


def test_names_and_printing(hitters):
    path = Lasso("Salary ~ League + Hits", hitters).path()
    assert path.at(1).coef.index.tolist() == ["Intercept", "League[T.N]", "Hits"]
    assert path.table.columns.tolist() == ["lambda", "nonzero", "df", "deviance_explained", "kkt"]
    assert repr(path).splitlines()[2].split() == ["0", "0", "0.00", f"{path.lambdas[0]:.4g}"]
    assert Lasso("Salary ~ League + Hits - 1", hitters).fit(1).coef.index.tolist() == ["League[A]", "League[N]", "Hits"]


def test_results_cannot_be_changed(hitters):
    path = Lasso("Salary ~ .", hitters).path()
    fit = path.at(10)
    coef, lambdas, before = fit.coef, path.lambdas, fit.predict(hitters)
    coef[:], lambdas[:] = 0, 0
    assert fit.predict(hitters).equals(before) and fit.coef.any() and path.lambdas.all()
    with pytest.raises(AttributeError):
        fit.lam = 3


def test_predictions_keep_every_row(hitters):
    fit = Lasso("Salary ~ Hits + League", hitters).fit(1)
    new = hitters.head(4).assign(Hits=[100, np.nan, 50, 70], League=["A", "N", None, "N"])
    intercept, hits, league = fit.coef
    expected = pd.Series([intercept + 100 * hits, np.nan, np.nan, intercept + 70 * hits + league], new.index)
    pd.testing.assert_series_equal(fit.predict(new), expected)
    assert_allclose(fit.predict(pl.from_pandas(new)), expected)
    assert fit.predict(new.iloc[[1]]).isna().all() and fit.predict(new.iloc[:0]).empty
    with pytest.raises(DataError, match="type must be"):
        fit.predict(new, type="class")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_array_predictions(storage):
    X, y = dataset("multinomial")
    path = Lasso.from_arrays(X, np.array(["a", "b", "c"])[y], family="multinomial").path([0.1, 0.01])
    fit, new = path.at(0.01), X[:5].copy()
    new[2, 7] = np.nan
    shares = fit.predict(storage(new))
    assert_allclose(shares.sum(axis=1), [1, 1, np.nan, 1, 1])
    assert_allclose(path.predict(storage(new))[..., 1], shares)
    assert_allclose(fit.predict(new[0]), shares[:1])
    assert fit.predict(storage(new), type="class")[0] == "abc"[shares[0].argmax()]
    with pytest.raises(DataError, match="3 columns, but the model was fitted on 8"):
        fit.predict(storage(new[:, :3]))


def test_an_offset_is_never_forgotten():
    X, y = dataset("poisson")
    fit = Lasso.from_arrays(X, y, family="poisson", offset=X[:, 0] / 9).fit(0.1)
    with pytest.raises(DataError, match="offset="):
        fit.predict(X)
    assert fit.predict(X, offset=X[:, 0] / 9).mean() == pytest.approx(y.mean(), rel=1e-5)


def test_incomplete_rows_warn_once_at_the_users_line(hitters):
    hitters.iloc[:3, 0] = np.nan
    with pytest.warns(DataWarning, match="AtBat") as caught:
        Lasso("Salary ~ .", hitters).cv(3).at("1se")
    assert [warning.filename for warning in caught] == [__file__]


def test_formulas_see_the_callers_variables(hitters):
    degree = 3
    assert len(Lasso("Salary ~ poly(Years, degree)", hitters).fit(1).coef) == 1 + degree


def test_a_pickled_fit_holds_no_rows():
    X, y = dataset("binomial", n=20_000)
    fit = Lasso.from_arrays(X, y, family="binomial").cv(3, lambdas=[0.1, 0.01]).at("min")
    stored = pickle.dumps(fit)
    assert len(stored) < 20_000
    assert_allclose(pickle.loads(stored).predict(X), fit.predict(X))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "shown"), [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)]
)
def test_progress_shows_only_for_long_work_on_a_terminal(monkeypatch, stream, delay, shown):
    monkeypatch.setattr(progress, "DELAY", delay)
    monkeypatch.setattr("sys.stderr", output := stream())
    Lasso.from_arrays(*dataset()).cv()
    assert ("cross-validation" in output.getvalue()) == shown


@pytest.fixture
def ctrl_c_raises():
    """A process that is started in the background ignores SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_every_thread(ctrl_c_raises):
    class Interrupting(families.Binomial):
        calls, interrupt_at = 0, None

        def loss_and_gradient(self, *arguments):
            self.calls += 1
            if self.interrupt_at and self.calls >= self.interrupt_at:
                self.interrupt_at = None
                _thread.interrupt_main()
            return super().loss_and_gradient(*arguments)

    family, threads = Interrupting("probit"), threading.active_count()
    model = Lasso.from_arrays(*dataset("binomial", 3000), family=family, threads=2)
    model.cv(40)
    whole, family.calls = family.calls, 0
    family.interrupt_at = whole // 4
    with pytest.raises(KeyboardInterrupt):
        model.cv(40)
    assert family.calls < whole / 2 and threading.active_count() <= threads


def test_rows_labelled_in_another_order_are_ambiguous(hitters):
    shuffled = hitters["Years"].sort_values()
    for build in (
        lambda: Lasso("Salary ~ .", hitters, weights=shuffled),
        lambda: Lasso.from_arrays(hitters[["Hits"]], shuffled),
        lambda: Lasso("Salary ~ .", hitters).cv(shuffled % 3),
    ):
        with pytest.raises(DataError, match="labels in another order"):
            build()
    assert Lasso("Salary ~ .", hitters, weights=shuffled.reset_index(drop=True)).fit(1).nonzero
