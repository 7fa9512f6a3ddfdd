"""Every form of folds picks the same rows, and each kind of data gives the same cross-validation."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulate import dataset
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, StratifiedKFold

from shrinkpath import DataError, Lars, Lasso, Ridge

LAMBDAS = [0.2, 0.05, 0.01]
COLUMNS = list("abcd")


def frame_with_gaps(family="gaussian", seed=0, n=90):
    (X, y), rng = dataset(family, n, 4, seed), np.random.default_rng(seed)
    frame = pd.DataFrame(X, rng.permutation(n) + 100, COLUMNS).assign(y=y, fold=rng.permutation(n) % 3)
    for column in ("a", "c"):
        frame.loc[frame.index[rng.choice(np.arange(3, n), 6)], column] = np.nan
    return frame


def scores(cv):
    return cv.table[["mean", "se"]].to_numpy()


@settings(max_examples=12)
@given(
    seed=st.integers(0, 10**6),
    family=st.sampled_from(["gaussian", "binomial", "poisson"]),
    library=st.sampled_from([pd.DataFrame.copy, pl.from_pandas, lambda f: pa.table(f.reset_index(drop=True))]),
)
def test_every_form_of_folds_means_the_users_rows(seed, family, library):
    frame = frame_with_gaps(family, seed)
    complete, labels = frame.dropna(), frame["fold"].to_numpy()
    arrays = Lasso.from_arrays(complete[COLUMNS].to_numpy(), complete["y"].to_numpy(), family=family, tol=1e-8)
    expected = scores(arrays.cv(complete["fold"].to_numpy(), lambdas=LAMBDAS))
    model = Lasso("y ~ a + b + c + d", library(frame), family=family, missing="drop", tol=1e-8)
    masks = [(labels != k, labels == k) for k in range(3)]
    positions = [(np.flatnonzero(train), np.flatnonzero(test)) for train, test in masks]
    lists = [[train.tolist(), test.tolist()] for train, test in positions]
    for folds in ("fold", labels, list(labels), pl.Series(labels), PredefinedSplit(labels), masks, positions, lists):
        assert_allclose(scores(model.cv(folds, lambdas=LAMBDAS)), expected, rtol=1e-6)


@pytest.mark.parametrize("splitter", [KFold(3), StratifiedKFold(3, shuffle=True, random_state=0)])
def test_a_splitter_sees_the_incomplete_rows_too(splitter):
    frame = frame_with_gaps("binomial")
    model = Lasso("y ~ . - fold", frame, family="binomial", missing="drop")
    by_hand = list(splitter.split(frame, frame["y"]))
    assert_allclose(scores(model.cv(splitter, lambdas=LAMBDAS)), scores(model.cv(by_hand, lambdas=LAMBDAS)))


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("metric", ["mse", "rmse", "r2", "mae"])
def test_one_pair_is_a_validation_set(wrapped, metric):
    (X, y), train, test = dataset(n=400), np.arange(200), np.arange(200, 400)
    cv = Lasso.from_arrays(X, y, tol=1e-8).cv([(train, test)] if wrapped else (train, test), 0, metric, LAMBDAS)
    path = Lasso.from_arrays(X[train], y[train], tol=1e-8).path(LAMBDAS)
    assert_allclose(cv.table["mean"], [path.at(lam).assess(X[test], y[test])[metric] for lam in LAMBDAS], rtol=1e-6)
    assert_allclose(cv.at("min").coef, Lasso.from_arrays(X, y, tol=1e-8).fit(cv.lambda_min).coef, atol=1e-7)
    assert np.isnan(cv.out_of_fold()[train]).all() and "one validation set" in repr(cv.summary())
    if metric == "mse":
        errors = (y[test, None] - path.predict(X[test])) ** 2
        assert_allclose(cv.table["se"], errors.std(axis=0) / np.sqrt(200), rtol=0.5)


@pytest.mark.parametrize(
    ("folds", "cause"),
    [
        ([(np.arange(60), np.arange(60, 130))], "positions 120, .* run from 0 to 119"),
        ([(np.arange(60), [-1])], "positions -1"),
        ([(np.arange(60), np.arange(59, 70))], "uses a row twice"),
        ([(np.ones(5, bool), np.zeros(5, bool))], "masks of 120"),
        ([(np.arange(60.0), np.arange(60, 70))], "as positions"),
        (GroupKFold(3), "cluster="),
        (None, "folds must be a count"),
    ],
)
def test_bad_folds(folds, cause):
    with pytest.raises(DataError, match=cause):
        Lasso.from_arrays(*dataset()).cv(folds)


@pytest.mark.parametrize("folds", [4, "loo", GroupKFold(3)])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_cluster_stays_in_one_fold_and_out_of_the_model(folds, family):
    frame = frame_with_gaps(family).drop(columns="fold").assign(patient=np.arange(90) % 15)
    model = Lasso("y ~ .", frame, family=family, missing="drop")
    cv = model.cv(folds, cluster="patient", lambdas=LAMBDAS)
    assert cv.at("min").coef.index.tolist() == ["Intercept", *COLUMNS]
    assert (cv.folds.groupby(frame["patient"]).nunique() == 1).all()
    assert cv.folds.isna().equals(frame.isna().any(axis=1).rename("fold"))
    named = Lasso("y ~ . - patient", frame, family=family, missing="drop")
    assert_allclose(scores(named.cv(folds, cluster=frame["patient"], lambdas=LAMBDAS)), scores(cv))
    assert_allclose(scores(named.cv(cv.folds.fillna(1), lambdas=LAMBDAS)), scores(cv))


def test_clusters_spread_a_rare_class_over_the_folds():
    X, _ = dataset(n=200)
    clusters, y = np.arange(200) // 5, np.isin(np.arange(200), [0, 7, 13, 16])
    for seed in range(5):
        cv = Lasso.from_arrays(X, y, family="binomial").cv(4, seed, cluster=clusters, lambdas=[0.05])
        assert len(set(cv.folds[y])) == 4


def test_folds_that_cut_a_cluster_are_refused():
    model, clusters = Lasso.from_arrays(*dataset()), np.arange(120) // 10
    with pytest.raises(DataError, match="one cluster in both"):
        model.cv(np.arange(120) % 3, cluster=clusters)
    with pytest.raises(DataError, match="With 12 clusters"):
        model.cv(13, cluster=clusters)


def test_repeats_give_a_column_of_labels_each():
    labels = Lasso.from_arrays(*dataset()).cv(4, repeats=3, lambdas=LAMBDAS).folds
    assert labels.shape == (120, 3) and (np.repeat([1, 2, 3, 4], 30) == np.sort(labels, axis=0).T).all()


@pytest.mark.parametrize("model", [Lasso, Ridge])
@pytest.mark.parametrize("folds", [60, "loo", 5])
def test_rmse_and_r2_come_from_the_pooled_errors(model, folds):
    X, y = dataset()
    rmse, r2 = (model.from_arrays(X, y).cv(folds, metric=name, lambdas=LAMBDAS) for name in ("rmse", "r2"))
    mse = ((y[:, None] - rmse.out_of_fold(None)) ** 2).mean(axis=0)
    assert_allclose(rmse.table["mean"], np.sqrt(mse))
    assert_allclose(r2.table["mean"], 1 - mse / y.var())


def test_lars_pools_the_errors_of_small_folds():
    X, y = dataset(n=30, p=4)
    cv = Lars.from_arrays(X, y).cv(15, fraction=[0.5, 1])
    mse = ((y[:, None] - cv.out_of_fold(None)) ** 2).mean(axis=0)
    assert_allclose(cv.table[["rmse", "r2"]].T, [np.sqrt(mse), 1 - mse / y.var()])


def test_the_grid_options_are_those_of_path():
    model = Lasso.from_arrays(*dataset(p=30))
    for options in ({"n_lambdas": 20, "min_ratio": 0.1}, {"max_nonzero": 4}):
        assert_allclose(model.cv(3, **options).table["lambda"], model.path(**options).lambdas)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_class_with_one_member_is_named_with_remedies_that_work(family):
    X, y = dataset(family)
    y = np.where(np.arange(120) == 0, 9, y if family == "multinomial" else 0)
    model = Lasso.from_arrays(X, y, family=family)
    with pytest.raises(DataError, match=r'Class 9 has no rows.*fit\(at="bic"\)'):
        model.cv(lambdas=[0.1])
    assert model.path(n_lambdas=10, min_ratio=0.1).at("bic").kkt <= 1e-4
