"""Options are real keywords, a fit is a value, and a new method needs nothing but its own classes."""

import copy
import gc
import inspect
import pickle
import weakref
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulate import dataset

import shrinkpath
from shrinkpath import DataError, ElasticNet, Lasso, Model, Ridge
from shrinkpath.estimators import ElasticNetClassifierCV, ElasticNetRegressor
from shrinkpath.fitting.method import Fitter, Method
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.stopping import Stopping
from shrinkpath.models.regression import model_class

CLASSES = [thing for name in shrinkpath.__all__ if inspect.isclass(thing := getattr(shrinkpath, name))]


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if not issubclass(kind, Exception)])
def test_no_option_hides_behind_stars(kind):
    members = [kind, *(getattr(kind, name) for name in dir(kind) if not name.startswith("_"))]
    for member in filter(callable, members):
        assert not any(p.kind is p.VAR_KEYWORD for p in inspect.signature(member).parameters.values()), member
    if hasattr(kind, "from_arrays"):
        options = set(inspect.signature(kind).parameters) - {"formula", "data"}
        assert set(inspect.signature(kind.from_arrays).parameters) == options | {"X", "y", "intercept", "strata"}
        assert {"weights", "frequency", "family"} <= options


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_fit_is_whole(duplicate):
    fit = Lasso.from_arrays(*dataset("binomial"), family="binomial").cv(3).at("1se")
    other = duplicate(fit)
    assert other.assess().metrics.equals(fit.assess().metrics) and other.debiased().equals(fit.debiased())


@pytest.mark.parametrize("at", [0.05, "bic", "min"])
def test_a_summary_is_the_same_however_the_fit_was_passed_on(at):
    fit = ElasticNet.from_arrays(*dataset("poisson"), family="poisson").fit(at)
    assert repr(pickle.loads(pickle.dumps(fit)).summary()) == repr(fit.summary())


def test_a_summary_of_a_point_on_a_path_solves_nothing(monkeypatch):
    fit = Lasso.from_arrays(*dataset()).path().at(0.05)
    monkeypatch.setattr(Objective, "solve", None)
    assert "entered at" in fit.summary().tables["Selected terms"]


@pytest.mark.parametrize("estimator", [ElasticNetRegressor(0.01), ElasticNetClassifierCV(alphas=3, cv=2)])
def test_a_fitted_estimator_holds_no_rows(estimator):
    X, y = dataset("binomial", n=40_000)
    fitted, alive = copy.copy(estimator).fit(X, y), weakref.ref(X)
    del X
    gc.collect()
    assert alive() is None
    assert len(pickle.dumps(fitted)) < 20_000 and fitted.fit_.df > 0


@dataclass(frozen=True)
class Thresholding(Method):
    """Least squares, with standardised coefficients below λ set to zero."""

    title = "hard thresholding"

    def bind(self, sample, point_count):
        return ThresholdingFitter(self, Objective(sample, self.spec))


class ThresholdingFitter(Fitter):
    def grid(self, count, min_ratio):
        return np.geomspace(10, 0.01, count)

    def solve(self, grid, near=None, stopping=None):
        statistics, full = self.sample.statistics, self.objective.solve(np.zeros(1)).complete()[[0] * len(grid)]
        coefs = full.coefs * (np.abs(full.coefs) * statistics.deviation > grid[:, None, None])
        points = replace(full, lambdas=grid, coefs=coefs, intercepts=statistics.y_mean - coefs @ statistics.mean)
        return (stopping or Stopping()).cut(replace(points, loss=self.objective.certified(points).loss))


@model_class
class Thresholded(Model):
    def _method(self, spec):
        return Thresholding(spec)


def test_a_new_method_gets_every_result_and_no_inference_that_it_does_not_list():
    X, y = dataset()
    model = Thresholded.from_arrays(X, y)
    fit = model.cv(5, n_lambdas=20).at("1se")
    assert 0 < fit.nonzero < 8 and model.path(max_nonzero=2).table["nonzero"].max() <= 2
    assert_allclose(fit.coef[fit.selected], Ridge.from_arrays(X, y).fit(0).coef[fit.selected])
    assert fit.summary().title == "Hard thresholding fit"
    assert "p_value" not in model.fit(0).tidy()
    for ask in (lambda: fit.mfdr, fit.debiased, model.stability, lambda: model.fit("bic"), lambda: model.cv(gamma=0)):
        with pytest.raises(DataError, match="does not hold for the hard thresholding"):
            ask()
