"""Exact paths, against R's lars and elasticnet and against the optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import violations
from reference import cases, stored
from scipy import sparse
from simulate import dataset

from shrinkpath import DataError, Lars, Lasso


def arrays_of(case):
    return (np.array(stored("glmnet")["data"][case[name]]) for name in ("X", "y"))


@pytest.mark.parametrize(**cases(stored("lars")["paths"]))
def test_knots_steps_and_slopes_match_r(case):
    path = Lars.from_arrays(*arrays_of(case), ridge=case["ridge"]).path()
    assert_allclose(path.knots, case["knots"], rtol=1e-6, atol=1e-9)
    assert_allclose(path.coefs.iloc[1:], case["slopes"], rtol=1e-6, atol=1e-7)
    steps = path.steps
    signed = (steps["term"].str[1:].astype(int) + 1) * np.where(steps["action"] == "enter", 1, -1)
    assert signed.tolist() == case["actions"][: len(signed)]


@pytest.mark.parametrize(**cases(stored("lars")["paths"]))
def test_fractions_match_r(case):
    X, y = arrays_of(case)
    path = Lars.from_arrays(X, y, ridge=case["ridge"]).path()
    fitted = np.column_stack([path.at(fraction=s).predict(X) for s in case["fractions"]])
    assert_allclose(fitted, case["fitted_at_fractions"], atol=1e-6)


@pytest.mark.parametrize(("ridge", "expected"), [(0, 1.16868047), (0.1, 1.15804000)])
def test_quickstart_at_a_fraction(quickstart, ridge, expected):
    assert Lars("y ~ .", quickstart, ridge=ridge).path().at(fraction=0.6).coef["V1"] == pytest.approx(
        expected, abs=1e-8
    )


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(50, 1), (60, 15), (30, 30), (20, 400)]),
    correlation=st.sampled_from([0, 0.9]),
    storage=st.sampled_from([np.asarray, sparse.csc_array]),
    intercept=st.booleans(),
    duplicate=st.booleans(),
)
def test_knots_and_the_points_between_are_optimal(seed, shape, correlation, storage, intercept, duplicate):
    X, y = dataset("gaussian", *shape, seed, correlation=correlation)
    X = np.c_[X, -2 * X[:, 0]] if duplicate else X
    options = {"weights": np.random.default_rng(seed).uniform(0.5, 2, len(y)), "intercept": intercept}
    model = Lars.from_arrays(storage(X), y, **options)
    knots = model.path().lambdas
    assert knots[-1] == 0
    path = model.path(np.r_[knots, (knots[1:] + knots[:-1]) / 2])
    assert violations(X, y, path.lambdas, path.coefs, **options).max() < 1e-9 * knots[0]


def test_grid_search_equals_refitting_each_fold():
    (X, y), labels = dataset(n=60), np.arange(60) % 4
    cv = Lars.from_arrays(X, y).cv(folds=labels, ridge=[0, 0.1], fraction=[0.9, 0.3])
    assert len(cv.table) == 4
    for cell in cv.table.itertuples():
        scores = []
        for held in (labels == k for k in range(4)):
            fit = Lars.from_arrays(X[~held], y[~held], ridge=cell.ridge).path().at(fraction=cell.fraction)
            errors = y[held] - fit.predict(X[held])
            scores.append(
                [
                    np.sqrt(np.mean(errors**2)),
                    np.corrcoef(y[held], y[held] - errors)[0, 1] ** 2,
                    np.abs(errors).mean(),
                ]
            )
        assert_allclose([cell.rmse, cell.r2, cell.mae], np.mean(scores, axis=0), rtol=1e-7)
    assert cv.best["rmse"] == cv.table["rmse"].min()
    winner = Lars.from_arrays(X, y, ridge=cv.best["ridge"]).path().at(fraction=cv.best["fraction"])
    assert_allclose(cv.at("min").coef, winner.coef, atol=1e-8)


@pytest.mark.parametrize(
    "option", [{"lower": 0}, {"groups": "terms"}, {"family": "poisson"}, {"penalty_factor": {0: 0}}]
)
def test_unsupported_options_say_so(option):
    with pytest.raises(DataError, match="Lars does not support"):
        Lars.from_arrays(*dataset("poisson"), **option)


@pytest.mark.parametrize(**cases(stored("subsets")["least_angle"]))
def test_without_drops_the_path_is_least_angle_regression(case):
    path = Lars.from_arrays(np.array(case["X"]), np.array(case["y"]), drops=False).path()
    assert_allclose(path.knots, case["knots"], rtol=1e-6, atol=1e-9)
    assert_allclose(path.coefs.iloc[1:], case["slopes"], rtol=1e-6, atol=1e-7)
    assert (path.steps["term"].str[1:].astype(int) + 1).tolist() == case["actions"]
    assert_allclose(path.at(fraction=0.5).coef.iloc[1:], case["half"], atol=1e-7)
    assert "equal-angle residual" in repr(path) and path.kkt.max() < 1e-7
    with pytest.raises(DataError, match="without drops"):
        path.mfdr()


@pytest.mark.parametrize(("shape", "ridge"), [((20, 400), 0), ((40, 30), 0), ((20, 30), 0.1)])
def test_without_drops_active_columns_keep_equal_angles(shape, ridge):
    X, y = dataset("gaussian", *shape, correlation=0.9)
    path = Lars.from_arrays(X, y, drops=False, ridge=ridge).path()
    Z, theta = (X - X.mean(axis=0)) / X.std(axis=0), path.coefs.iloc[1:].to_numpy().T * X.std(axis=0) / (1 + ridge)
    gradient = np.abs((y - y.mean() - theta @ Z.T) @ Z / len(y) - ridge * theta)
    assert (gradient <= path.lambdas[:, None] + 1e-8).all()
    assert np.abs(gradient - path.lambdas[:, None])[theta != 0].max() < 1e-8
    assert (path.steps["action"] == "enter").all()


def test_each_model_refuses_the_others_grid():
    X, y = dataset()
    with pytest.raises(DataError, match="searches ridge and fraction"):
        Lars.from_arrays(X, y).cv(gamma=[0, 1])
    with pytest.raises(DataError, match="Only Lars"):
        Lasso.from_arrays(X, y).cv(fraction=[0.5])
