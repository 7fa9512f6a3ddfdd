"""The scikit-learn adapters, against scikit-learn's own models and checks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulate import dataset
from sklearn import config_context, linear_model
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from shrinkpath import DataError, Fit
from shrinkpath.estimators import (
    ElasticNetClassifier,
    ElasticNetClassifierCV,
    ElasticNetRegressor,
    ElasticNetRegressorCV,
)

TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.mark.parametrize(
    "estimator",
    [
        ElasticNetRegressor(),
        ElasticNetClassifier(),
        ElasticNetRegressorCV(alphas=10),
        ElasticNetClassifierCV(alphas=10, cv=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("l1_ratio", [0.2, 1.0])
def test_regressor_is_scikit_learns_elastic_net(l1_ratio, options, storage):
    X, y = dataset(density=0.6)
    weights = np.random.default_rng(1).uniform(0, 3, len(y))
    ours = ElasticNetRegressor(0.1, l1_ratio, **options).fit(storage(X), y, weights)
    theirs = linear_model.ElasticNet(0.1, l1_ratio=l1_ratio, **options, **TIGHT).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert_allclose(ours.predict(storage(X)), theirs.predict(X), atol=1e-6)
    assert isinstance(ours.fit_, Fit) and ours.fit_.kkt <= ours.tol


@pytest.mark.filterwarnings("ignore::FutureWarning")  # older versions need penalty=, and newer ones deprecate it
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_classifier_is_logistic_regression_with_c_from_alpha(family):
    X, y = dataset(family)
    X, y = StandardScaler().fit_transform(X), np.array(["a", "b", "c"])[y.astype(int)]
    weights = np.random.default_rng(1).uniform(0.5, 3, len(y))
    ours = ElasticNetClassifier(0.02, 0.5).fit(X, y, weights)
    theirs = linear_model.LogisticRegression(
        C=1 / (0.02 * weights.sum()), l1_ratio=0.5, solver="saga", random_state=0, **TIGHT
    )
    if theirs.get_params().get("penalty") == "l2":
        theirs.set_params(penalty="elasticnet")
    theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert (ours.predict(X) == theirs.predict(X)).all()


def test_other_families_are_scikit_learns_too():
    X, y = dataset("poisson")
    theirs = linear_model.PoissonRegressor(alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ElasticNetRegressor(0.1, 0, family="poisson").fit(X, y).predict(X), theirs.predict(X), 1e-6)
    X, y = dataset("mgaussian")
    theirs = linear_model.MultiTaskElasticNet(0.1, **TIGHT).fit(X, y)
    assert_allclose(ElasticNetRegressor(0.1, family="mgaussian").fit(X, y).coef_, theirs.coef_, atol=1e-6)


def test_cross_validation_chooses_as_elastic_net_cv_does():
    X, y = dataset(p=20)
    options = {"l1_ratio": [0.3, 0.9], "cv": KFold(4)}
    ours, theirs = ElasticNetRegressorCV(**options), linear_model.ElasticNetCV(**options, **TIGHT)
    ours.fit(X, y), theirs.fit(X, y)
    assert_allclose([ours.alpha_, ours.l1_ratio_], [theirs.alpha_, theirs.l1_ratio_])
    assert_allclose(ours.cv_results_["mean"], theirs.mse_path_.mean(axis=2).ravel(), rtol=1e-6)
    assert ElasticNetRegressorCV(**options, rule="1se").fit(X, y).alpha_ > ours.alpha_


def test_groups_reach_the_splitter_and_a_higher_score_can_win():
    X, y = dataset("binomial")
    tuned = ElasticNetClassifierCV(cv=GroupKFold(3), alphas=8, l1_ratio=[0.1, 1], metric="auc")
    best = tuned.fit(X, y, groups=np.arange(len(y)) // 10).cv_results_.query("mean == mean.max()")
    assert (tuned.alpha_, tuned.l1_ratio_) in zip(best.alpha, best.l1_ratio, strict=True)


def test_selection_in_a_pipeline_keeps_the_nonzero_columns():
    X, y = dataset()
    X = pd.DataFrame(X, columns=list("abcdefgh"))
    lasso = ElasticNetRegressor(0.3, 1, penalty_factor={"h": 0})
    selector = make_pipeline(SelectFromModel(lasso), ElasticNetRegressor(0)).fit(X, y)[0]
    kept = selector.get_feature_names_out().tolist()
    assert kept == X.columns[selector.estimator_.coef_ != 0].tolist()
    assert "h" in kept and len(kept) < 8


def test_grid_search_in_two_processes_equals_scikit_learns():
    X, y = dataset()
    ours, theirs = (
        GridSearchCV(model, {"alpha": [0.01, 0.1, 1]}, cv=3, n_jobs=jobs, error_score="raise").fit(X, y)
        for model, jobs in ((ElasticNetRegressor(), 2), (linear_model.ElasticNet(**TIGHT), 1))
    )
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=1e-6)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (ElasticNetRegressor(-1), "alpha must be"),
        (ElasticNetClassifier(family="poisson"), "binomial or multinomial"),
        (ElasticNetRegressorCV(rule="best"), "rule must be"),
    ],
)
def test_bad_parameters_are_named(estimator, cause):
    with pytest.raises(DataError, match=cause):
        estimator.fit(*dataset("binomial"))


@pytest.mark.parametrize("name", ["groups", "clinic"])
def test_groups_are_routed_to_the_splitter(name):
    X, y = dataset()
    groups = np.random.default_rng(0).integers(8, size=len(y))

    def scores(rows):
        direct = ElasticNetRegressorCV(cv=GroupKFold(3), alphas=4)
        return direct.fit(X[rows], y[rows], groups=groups[rows]).cv_results_["mean"]

    everything, training = scores(slice(None)), scores(slice(60, None))
    with config_context(enable_metadata_routing=True):
        splitter = GroupKFold(3) if name == "groups" else GroupKFold(3).set_split_request(groups=name)
        tuned, routed = ElasticNetRegressorCV(cv=splitter, alphas=4), {name: groups}
        assert_allclose(make_pipeline("passthrough", tuned).fit(X, y, **routed)[-1].cv_results_["mean"], everything)
        search = GridSearchCV(tuned, {"rule": ["min"]}, cv=splitter, error_score="raise").fit(X, y, **routed)
        assert_allclose(search.best_estimator_.cv_results_["mean"], everything)
        outer = cross_validate(tuned, X, y, cv=2, params=routed, return_estimator=True, error_score="raise")
        assert_allclose(outer["estimator"][0].cv_results_["mean"], training)
        # Groups that only the outer splitter wants are no error.
        cross_validate(ElasticNetRegressorCV(cv=2, alphas=2), X, y, cv=splitter, params=routed, error_score="raise")


@pytest.mark.parametrize(
    ("family", "scorer"),
    [
        ("gaussian", "neg_mean_absolute_error"),
        ("gaussian", "explained_variance"),
        ("binomial", "roc_auc"),
        ("binomial", "neg_log_loss"),
        ("binomial", make_scorer(f1_score, pos_label="a", zero_division=0)),
        ("multinomial", "balanced_accuracy"),
        ("multinomial", "roc_auc_ovr"),
        ("cox", make_scorer(lambda y, risk: -np.mean(y["died"] * y["days"] * (risk > np.median(risk))))),
    ],
)
def test_a_scorer_scores_and_chooses_as_in_a_grid_search(family, scorer):
    X, y = dataset(family)
    single, tuned = ElasticNetRegressor, ElasticNetRegressorCV
    if family == "cox":
        y = as_survival_records(y)
    elif family != "gaussian":
        single, tuned = ElasticNetClassifier, ElasticNetClassifierCV
        y = np.array(["a", "b", "c"])[y.astype(int)]
    alphas = [0.1, 0.03, 0.01]
    ours = tuned(family=family, alphas=alphas, cv=KFold(3), metric=scorer).fit(X, y)
    theirs = GridSearchCV(single(family=family), {"alpha": alphas}, cv=KFold(3), scoring=scorer).fit(X, y)
    assert_allclose(ours.cv_results_["mean"], theirs.cv_results_["mean_test_score"], rtol=1e-5)
    assert ours.alpha_ == theirs.best_params_["alpha"]


def test_a_scorer_is_given_the_weights():
    X, y = dataset()
    weights = np.random.default_rng(0).uniform(0, 3, len(y))
    own, scored = (
        ElasticNetRegressorCV(alphas=5, l1_ratio=[0.1, 1], metric=metric).fit(X, y, weights)
        for metric in ("mae", "neg_mean_absolute_error")
    )
    assert_allclose(scored.cv_results_["mean"], -own.cv_results_["mean"])
    assert (scored.alpha_, scored.l1_ratio_) == (own.alpha_, own.l1_ratio_)


def as_survival_records(y):
    return np.array([(event, time) for time, event in y], dtype=[("died", bool), ("days", float)])


def test_a_survival_estimator_takes_records_and_scores_by_concordance():
    X, y = dataset("cox")
    model = ElasticNetRegressor(0.02, family="cox").fit(X, as_survival_records(y))
    assert_allclose(model.coef_, ElasticNetRegressor(0.02, family="cox").fit(X, y).coef_)
    (time, event), risk = y.T, model.predict(X)
    pairs = (event[:, None] == 1) & ((time > time[:, None]) | ((time == time[:, None]) & (event == 0)))
    assert_allclose(model.score(X, as_survival_records(y)), (risk[:, None] > risk)[pairs].mean())


@pytest.mark.parametrize("dtype", [float, pd.SparseDtype(float, 0)], ids=str)
def test_a_frames_columns_go_by_name(dtype):
    X, y = dataset(p=3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).astype(dtype)
    model = ElasticNetRegressor(0.3, penalty_factor=pd.Series({"c": 0, "a": 2, "b": 1})).fit(frame, y)
    assert_allclose(model.coef_, ElasticNetRegressor(0.3, penalty_factor=[2, 1, 0]).fit(X, y).coef_, atol=1e-7)
    assert model.fit_.coef.index.tolist() == ["Intercept", "a", "b", "c"]
    assert_allclose(model.fit_.predict(frame[["c", "a", "b"]]), model.predict(frame))
