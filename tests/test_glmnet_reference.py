"""Agreement with R's glmnet 5.0, run to convergence by reference/make_glmnet.R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import cases, family_named, stored
from scipy import sparse

from shrinkpath import ElasticNet, Lasso

GLMNET = stored("glmnet")
PATHS = GLMNET["paths"]

# glmnet stops on the change in its objective, which leaves its coefficients good to about 1e-7.
CLOSE = {"rtol": 1e-5, "atol": 1e-6}
# glmnet raises γ = 0 to 1e-5, so its refit keeps that much of the penalised fit.
CLOSE_TO_RELAXED = {"rtol": 1e-4, "atol": 5e-5}
STEP_METRICS = ("class", "auc", "concordance")


def build(model, storage=np.asarray):
    options = {"l1_ratio": 1, **model, "family": family_named(model["family"])}
    for field in options.keys() & {"X", "y", "weights", "offset", "strata"}:
        options[field] = np.array(GLMNET["data"][options[field]])
    return ElasticNet.from_arrays(storage(options.pop("X")), options.pop("y"), tol=1e-8, **options)


def paths_where(condition):
    return cases({name: case for name, case in PATHS.items() if condition(case["model"])})


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(**cases(PATHS))
def test_coefficients_and_deviance(case, storage):
    path = build(case["model"], storage).path(lambdas=case["lambdas"])
    # glmnet reports a row of zeros for an intercept that is not there.
    expected = case["coefs"] if case["model"].get("intercept", True) else case["coefs"][1:]
    assert_allclose(path.coefs.to_numpy(), expected, **CLOSE)
    assert_allclose(path.table["deviance_explained"], case["dev_ratio"], **CLOSE)


# A bound at zero can hold back the first column to enter, which glmnet's largest λ ignores.
@pytest.mark.parametrize(**paths_where(lambda model: model.get("lower") != 0))
def test_default_grid(case):
    lambdas = build(case["model"]).path().lambdas
    shared = min(len(lambdas), len(case["grid"]))  # families differ in when they stop early
    assert shared > len(case["grid"]) / 2
    assert_allclose(lambdas[:shared], case["grid"][:shared], rtol=1e-6)


@pytest.mark.parametrize(**paths_where(lambda model: model["family"] == "gaussian" and "lower" not in model))
def test_gaussian_path_stops_where_glmnet_does(case):
    assert len(build(case["model"]).path().lambdas) == len(case["grid"])


@pytest.mark.parametrize(**cases(GLMNET["cv"]))
def test_cross_validation(case):
    folds = np.array(case["folds"])
    cv = build(case["model"]).cv(folds=folds, lambdas=case["lambdas"], metric=case["metric"])
    assert_allclose(cv.table["mean"], case["mean"], **CLOSE)
    assert_allclose(cv.table["se"], case["se"], **CLOSE)
    if case["metric"] not in STEP_METRICS:  # these tie at their best, and rounding picks glmnet's winner
        assert cv.lambda_min == pytest.approx(case["lambda_min"])
        assert cv.lambda_1se == pytest.approx(case["lambda_1se"])


@pytest.mark.parametrize(**cases(GLMNET["relaxed"]))
def test_relaxed_coefficients(case):
    path = build(case["model"]).path(lambdas=case["lambdas"])
    for blend in case["by_gamma"]:
        coefs = np.column_stack([path.at(lam, gamma=blend["gamma"]).coef for lam in case["lambdas"]])
        assert_allclose(coefs, blend["coefs"], **CLOSE_TO_RELAXED)


@pytest.mark.parametrize(**cases(GLMNET["relaxed"]))
def test_relaxed_cross_validation(case):
    gammas = [blend["gamma"] for blend in case["by_gamma"]]
    table = build(case["model"]).cv(folds=np.array(case["folds"]), lambdas=case["lambdas"], gamma=gammas).table
    for blend in case["by_gamma"]:
        curve = table[table["gamma"] == blend["gamma"]].sort_values("lambda", ascending=False)
        assert_allclose(curve["mean"], blend["mean"], **CLOSE_TO_RELAXED)
        assert_allclose(curve["se"], blend["se"], **CLOSE_TO_RELAXED)


@pytest.fixture
def quickstart_path(quickstart):
    return Lasso("y ~ .", quickstart).path()


def test_quickstart_path_is_the_one_glmnet_prints(quickstart_path, shared_data):
    printed, table = pd.read_csv(shared_data / "quickstart_path.csv"), quickstart_path.table
    assert_array_equal(table["nonzero"], printed["nonzero"])
    # Half a unit in the last printed place, and a little for glmnet's default tolerance.
    assert_allclose(100 * table["deviance_explained"], printed["percent_deviance"], rtol=0, atol=0.006)
    assert_allclose(table["lambda"], printed["lambda"], rtol=5e-4, atol=5e-6)


def test_quickstart_coefficients(quickstart_path):
    coef = quickstart_path.at(0.08307327).coef
    assert_allclose(coef[["Intercept", "V1"]], [0.14937, 1.32974], rtol=0, atol=2e-5)
