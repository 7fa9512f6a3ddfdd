import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from simulate import dataset
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold, TimeSeriesSplit

from shrinkpath import DataError, ElasticNet, Lasso, Ridge

LAMBDAS = [0.3, 0.1, 0.02]


def by_hand(X, y, pairs, score, weights=None, offset=None, **options):
    """The mean and standard error from refitting each fold."""
    weights, scores, sizes = np.ones(len(y)) if weights is None else weights, [], []
    for train, test in pairs:
        own = {"weights": weights[train], "offset": None if offset is None else offset[train]}
        path = ElasticNet.from_arrays(X[train], y[train], tol=1e-8, **own, **options).path(LAMBDAS)
        predicted = path.predict(X[test], offset=None if offset is None else offset[test])
        scores.append([score(y[test], predicted[..., k], sample_weight=weights[test]) for k in range(3)])
        sizes.append(weights[test].sum())
    mean = np.average(scores, axis=0, weights=sizes)
    return mean, np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=sizes) / (len(sizes) - 1))


def pairs_of(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    p=st.sampled_from([1, 10, 300]),
    storage=st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    options=st.fixed_dictionaries(
        {"l1_ratio": st.sampled_from([1, 0.4, 0])},
        optional={"intercept": st.just(False), "standardize": st.just(False), "upper": st.just(0.2)},
    ),
)
def test_gaussian_equals_refitting_each_fold(seed, p, storage, options):
    (X, y), rng = dataset("gaussian", 60, p, seed, density=0.5), np.random.default_rng(seed)
    labels, rows = rng.permutation(60) % 4, {"weights": rng.integers(0, 5, 60) / 3, "offset": rng.normal(size=60)}
    table = ElasticNet.from_arrays(storage(X), y, tol=1e-8, **rows, **options).cv(labels, lambdas=LAMBDAS).table
    expected = by_hand(X, y, pairs_of(labels), metrics.mean_squared_error, **rows, **options)
    assert_allclose(table[["mean", "se"]].T, expected, rtol=1e-6)


def misclassified(y, mu, sample_weight):
    return metrics.zero_one_loss(y, mu.argmax(axis=1) if mu.ndim > 1 else mu > 0.5, sample_weight=sample_weight)


@pytest.mark.parametrize(
    ("family", "metric", "score"),
    [
        ("gaussian", "mae", metrics.mean_absolute_error),
        ("gaussian", metrics.r2_score, metrics.r2_score),
        ("gaussian", metrics.mean_pinball_loss, metrics.mean_pinball_loss),
        ("mgaussian", None, lambda *pair, **w: 3 * metrics.mean_squared_error(*pair, **w)),
        ("binomial", None, lambda *pair, **w: 2 * metrics.log_loss(*pair, **w)),
        ("binomial", "auc", metrics.roc_auc_score),
        ("binomial", "class", misclassified),
        ("binomial", "mse", metrics.brier_score_loss),
        ("multinomial", None, lambda *pair, **w: 2 * metrics.log_loss(*pair, **w)),
        ("multinomial", "class", misclassified),
        ("poisson", None, metrics.mean_poisson_deviance),
        ("gamma", "deviance", metrics.mean_gamma_deviance),
    ],
)
def test_metrics_equal_scikit_learns(family, metric, score):
    (X, y), labels, weights = dataset(family), np.arange(120) % 3, np.random.default_rng(1).uniform(0.2, 2, 120)
    expected = by_hand(X, y, pairs_of(labels), score, weights, family=family)
    for scale in (1, 1e6):
        cv = ElasticNet.from_arrays(X, y, family=family, weights=scale * weights, tol=1e-8).cv(
            labels, 0, metric, LAMBDAS
        )
        assert_allclose(cv.table[["mean", "se"]].T, expected, rtol=1e-6)
        best = np.argmax(expected[0]) if metric in (metrics.r2_score, "auc") else np.argmin(expected[0].round(12))
        assert cv.lambda_min == LAMBDAS[best]


def test_concordance_counts_pairs_within_strata_and_risk_sets():
    (X, y), rng, labels = dataset("cox"), np.random.default_rng(0), np.arange(120) % 2
    start, strata, w, offset = (
        np.floor(y[:, 0] * rng.random(120) / 2),
        rng.integers(0, 2, 120),
        rng.uniform(0.5, 2, 120),
        X[:, 7] / 9,
    )
    model = Lasso.from_arrays(X, np.c_[start, y], family="cox", strata=strata, weights=w, offset=offset)
    cv = model.cv(labels, metric="concordance", lambdas=[0.05])
    eta, (stop, event) = cv.out_of_fold(type="link"), y.T
    outlives = (stop > stop[:, None]) | (stop == stop[:, None]) & (event == 0)
    pairs = (
        np.outer(w * event, w)
        * outlives
        * (start < stop[:, None])
        * (strata == strata[:, None])
        * (labels == labels[:, None])
    )
    by_fold = [(pairs * (eta < eta[:, None]))[labels == k].sum() / pairs[labels == k].sum() for k in (0, 1)]
    assert cv.best["mean"] == pytest.approx(np.average(by_fold, weights=np.bincount(labels, w)))


def test_splitters_need_not_partition_the_rows():
    (X, y), splitter = dataset(), TimeSeriesSplit(4)
    expected = by_hand(X, y, splitter.split(X), metrics.mean_squared_error)
    for folds in (splitter, splitter.split(X)):
        cv = ElasticNet.from_arrays(X, y, tol=1e-8).cv(folds, lambdas=LAMBDAS)
        assert_allclose(cv.table[["mean", "se"]].T, expected, rtol=1e-6)
    assert np.isnan(cv.out_of_fold()).sum() == 24
    X, y = dataset("binomial")
    given, labelled = (
        Lasso.from_arrays(X, y, family="binomial").cv(folds).table
        for folds in (StratifiedKFold(3), list(StratifiedKFold(3).split(X, y)))
    )
    pd.testing.assert_frame_equal(given, labelled)


@pytest.mark.filterwarnings("ignore::shrinkpath.DataWarning")
def test_folds_stay_aligned_when_rows_are_dropped():
    X, y = dataset(p=3)
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(120) % 7).assign(y=y, fold=np.arange(120) % 4)
    frame.iloc[[3, 50], 0] = np.nan
    complete = frame.dropna()
    expected = Lasso.from_arrays(complete[list("abc")], complete["y"]).cv(complete["fold"])
    for cv in (Lasso("y ~ .", frame).cv("fold"), Lasso("y ~ a + b + c", frame).cv(frame["fold"])):
        pd.testing.assert_frame_equal(cv.table, expected.table)
        pd.testing.assert_series_equal(cv.out_of_fold().dropna(), expected.out_of_fold())
        assert cv.out_of_fold().index.equals(frame.index)


def test_one_standard_error_rule(hitters):
    cv = Lasso("Salary ~ .", hitters).cv()
    table = cv.table.set_index("lambda")
    assert cv.lambda_min == table["mean"].idxmin()
    assert cv.lambda_1se == table.index[table["mean"] <= table.loc[cv.lambda_min, ["mean", "se"]].sum()].max()
    assert cv.at("1se").lam == cv.lambda_1se > cv.lambda_min == Lasso("Salary ~ .", hitters).fit().lam
    assert [line.split()[0] for line in repr(cv).splitlines()[-2:]] == ["min", "1se"]


def test_seeds_and_repeats():
    model = Lasso.from_arrays(*dataset())
    once, again, other, repeated = (
        model.cv(5, lambdas=LAMBDAS, **o).table for o in ({}, {}, {"seed": 1}, {"repeats": 20})
    )
    assert once.equals(again) and not once.equals(other)
    assert_allclose(repeated["mean"], once["mean"], rtol=0.1)
    assert 0.5 < (repeated["se"] / once["se"]).mean() < 2


def test_the_mix_is_tuned_on_the_same_folds():
    X, y = dataset("binomial", p=30)
    cv = ElasticNet.from_arrays(X, y, family="binomial").cv(5, l1_ratio=[0, 0.5, 1])
    alone = {mix: ElasticNet.from_arrays(X, y, family="binomial", l1_ratio=mix).cv(5) for mix in (0, 0.5, 1)}
    assert cv.l1_ratio == cv.at("1se").l1_ratio == min(alone, key=lambda mix: alone[mix].best["mean"])
    assert_allclose(cv.table.query("l1_ratio == 0.5")["mean"], alone[0.5].table["mean"])


def test_the_grid_grows_while_the_score_improves():
    X, _ = dataset()
    model = Ridge.from_arrays(X, X.sum(axis=1) + np.random.default_rng(1).normal(size=120) / 5)
    cv = model.cv()
    assert cv.lambda_min < model.path().lambdas[-1] / 10
    assert cv.table["mean"].iloc[-2] < 1.0001 * cv.table["mean"].iloc[-1]
    assert_allclose(cv.table["mean"], model.cv(lambdas=cv.path.lambdas).table["mean"])


def test_rare_classes():
    X, y = dataset("multinomial")
    y[:2] = 9
    assert Lasso.from_arrays(X, y, family="multinomial").cv(lambdas=[0.1]).at("min").coef.shape[1] == 4
    y[1] = 0
    with pytest.raises(DataError, match=r"In fold \d+: Class 9 has no rows"):
        Lasso.from_arrays(X, y, family="multinomial").cv(lambdas=[0.1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"folds": 1}, "folds must be"),
        ({"folds": 121}, "between 2 and 120"),
        ({"folds": [1, 2]}, "one label for each"),
        ({"folds": np.ones(120)}, "at least two folds"),
        ({"folds": np.arange(120) % 2, "repeats": 2}, "repeats needs"),
        ({"metric": "auc"}, "one of mse"),
        ({"folds": 120, "metric": lambda y, mu: np.nan}, "undefined"),
        ({"gamma": [2]}, "gamma must be"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(DataError, match=cause):
        Lasso.from_arrays(*dataset()).cv(**arguments)
