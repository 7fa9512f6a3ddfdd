"""Each row of docs/migration.md, against glmnet's stored results or scikit-learn itself."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from reference import stored
from sklearn import linear_model as sk
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from shrinkpath import ElasticNet, Lars, Lasso, Ridge
from shrinkpath.families import Cox, Multinomial

R = stored("migration")
D = {name: np.array(values) for name, values in R["data"].items()}
X, y, event, w, GRID = D["x"], D["y"], D["event"], D["w"], D["grid"]
SURVIVAL = np.c_[D["time"], D["died"]]
EXACT = {"tol": 1e-9}
RAW = {"standardize": False, "scale_response": False, **EXACT}


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def lasso(response=y, **options):
    return Lasso.from_arrays(X, response, **options, **EXACT)


MODELS = {
    "formula": lambda: Lasso("y ~ .", pd.DataFrame(X).add_prefix("x").assign(g=D["g"], y=y), **EXACT),
    "ridge": lambda: Ridge.from_arrays(X, y, **EXACT),
    "mix": lambda: ElasticNet.from_arrays(X, y, l1_ratio=0.3, **EXACT),
    "options": lambda: lasso(D["count"], family="poisson", weights=w, offset=D["off"], standardize=False),
    "no_intercept": lambda: lasso(intercept=False),
    "limits": lambda: lasso(penalty_factor=[0, 1, 2, 1, 3, 1], lower=-0.3, upper=1.5),
    "counts": lambda: lasso(np.c_[D["successes"], 4 - D["successes"]], family="binomial"),
    "cox": lambda: lasso(SURVIVAL, family=Cox(ties="breslow")),
}


@pytest.mark.parametrize("row", MODELS)
def test_glmnets_options(row):
    ours = MODELS[row]().path(GRID).coefs
    close(ours, R["coefs"][row][-len(ours) :])


def test_glmnet_counts_an_excluded_column_as_1_when_it_rescales():
    factors = np.array([3, np.inf, 2, 1, 3, 1])
    ratio = factors[np.isfinite(factors)].mean() / np.nan_to_num(factors, posinf=1).mean()
    close(lasso(penalty_factor=factors).path(GRID * ratio).coefs, R["coefs"]["exclude"])


def test_grouped_multinomial():
    path = lasso(D["class"], family=Multinomial(grouped=True)).path(GRID)
    close(np.transpose([path.at(lam).coef[2] for lam in GRID]), R["coefs"]["grouped"])


def test_glmnets_path():
    path, theirs = lasso().path(), R["path"]
    close(
        path.table[["lambda", "nonzero", "deviance_explained"]].T,
        [theirs[k] for k in ("lambda", "nonzero", "explained")],
    )
    close(path.coefs, theirs["coefs"])
    close(path.at(0.123).coef, theirs["exact"])
    close(lasso().path(n_lambdas=8, min_ratio=0.1).lambdas, theirs["short"])
    assert lasso().path(max_nonzero=2).table["nonzero"].tolist() == theirs["dfmax"][:-1]
    close(lasso().fit(at=0).coef, R["unpenalised"])


def test_the_norm_axis_is_of_standardised_coefficients():
    path = lasso().path()
    drawn = path.plot("norm", standardize=False, ax=Figure().subplots()).dataLim.x1
    assert drawn == pytest.approx(np.abs(R["path"]["coefs"])[1:, -1] @ X.std(axis=0), rel=1e-5)
    close(path.coefs[1:].abs().sum(), R["path"]["norm"])


@pytest.mark.parametrize(
    ("row", "model", "metric", "factor"),
    [
        ("mse", lambda: lasso(), None, 1),
        ("auc", lambda: lasso(event, family="binomial"), "auc", 1),
        ("binomial_mse", lambda: lasso(event, family="binomial"), "mse", 2),
        ("binomial_mae", lambda: lasso(event, family="binomial"), "mae", 2),
        ("concordance", MODELS["cox"], "concordance", 1),
    ],
)
def test_cv_glmnet(row, model, metric, factor):
    cv, theirs = model().cv(folds=D["id"], metric=metric, lambdas=GRID), R["cv"][row]
    close(factor * cv.table[["mean", "se"]].T, [theirs["mean"], theirs["se"]])
    assert cv.table["nonzero"].tolist() == theirs["nonzero"]
    close([cv.lambda_min, cv.lambda_1se], theirs["chosen"])
    close(cv.at("1se").coef, theirs["coef"])
    close(cv.out_of_fold(None, type="link"), theirs["held_out"])


def test_relaxed():
    close(lasso().path(GRID).at(0.2, gamma=0.25).coef, R["relaxed"]["coef"])
    table = lasso().cv(folds=D["id"], lambdas=GRID, gamma=[0, 0.25, 0.5, 0.75, 1]).table
    # glmnet's smallest gamma is really 1e-5.
    assert_allclose(table.pivot(index="lambda", columns="gamma", values="mean")[::-1], R["relaxed"]["mean"], rtol=1e-4)


def test_glmnets_predictions_and_scores():
    fit = lasso(event, family="binomial").fit(0.1)
    close(fit.predict(X, type="link"), R["link"])
    scores = fit.assess(X, event)
    for name, factor in {"deviance": 1, "class": 1, "auc": 1, "mse": 2, "mae": 2}.items():
        close(factor * scores[name], R["assessed"][name])
    assert_array_equal(scores.confusion.T, R["confusion"])
    close(scores.roc[["false_positive_rate", "true_positive_rate"]][1:], R["roc"])


def test_glmnets_survival_curves_use_efrons_rule_whatever_the_fit_did():
    fit, theirs = MODELS["cox"]().fit(0.1), R["survival"]
    close(fit.survival(X[:2], theirs["times"]).T, theirs["breslow"])
    eta = fit.predict(X, type="link")
    efron = lasso(SURVIVAL, family="cox", offset=eta).fit(100)
    close(efron.survival(X[:2], theirs["times"], offset=eta[:2]).T, theirs["curves"])


TIGHT = {"tol": 1e-12, "max_iter": 100_000}
ESTIMATORS = {
    "Lasso": (sk.Lasso(0.1, **TIGHT), y, lambda **o: Lasso.from_arrays(X, y, **o), lambda n: 0.1),
    "positive": (
        sk.Lasso(0.1, positive=True, fit_intercept=False, **TIGHT),
        y,
        lambda **o: Lasso.from_arrays(X, y, lower=0, intercept=False, **o),
        lambda n: 0.1,
    ),
    "ElasticNet": (
        sk.ElasticNet(0.1, l1_ratio=0.3, **TIGHT),
        y,
        lambda **o: ElasticNet.from_arrays(X, y, l1_ratio=0.3, **o),
        lambda n: 0.1,
    ),
    "Ridge": (sk.Ridge(5), y, lambda **o: Ridge.from_arrays(X, y, **o), lambda n: 5 / n),
    "LogisticRegression": (
        sk.LogisticRegression(C=0.2, **TIGHT),
        event,
        lambda **o: Ridge.from_arrays(X, event, family="binomial", **o),
        lambda n: 1 / (0.2 * n),
    ),
    "PoissonRegressor": (
        sk.PoissonRegressor(alpha=0.1, **TIGHT),
        D["count"],
        lambda **o: Ridge.from_arrays(X, D["count"], family="poisson", **o),
        lambda n: 0.1,
    ),
    "MultiTaskLasso": (
        sk.MultiTaskLasso(0.1, **TIGHT),
        np.c_[y, event],
        lambda **o: Lasso.from_arrays(X, np.c_[y, event], family="mgaussian", **o),
        lambda n: 0.1,
    ),
}


@pytest.mark.parametrize("row", ESTIMATORS)
@pytest.mark.parametrize("weights", [None, w])
def test_scikit_learns_estimators(row, weights):
    theirs, response, model, lam = ESTIMATORS[row]
    if row == "MultiTaskLasso":  # it takes no weights before version 1.9
        weights = None
    theirs.fit(X, response, **({} if weights is None else {"sample_weight": weights}))
    fit = model(weights=weights, **RAW).fit(at=lam(len(X) if weights is None else weights.sum()))
    close(np.squeeze(fit.coef[-6:].T), np.squeeze(theirs.coef_))
    if row == "LogisticRegression":
        close(fit.predict(X), theirs.predict_proba(X)[:, 1])
        close(fit.predict(X, type="link"), theirs.decision_function(X))
        assert_array_equal(fit.predict(X, type="class"), theirs.predict(X))
    else:
        close(fit.predict(X), theirs.predict(X))
    scores = fit.assess(X, response)
    score = {"LogisticRegression": lambda: 1 - scores["class"], "MultiTaskLasso": None}.get(row, lambda: scores["r2"])
    if row == "PoissonRegressor":
        assert weights is not None or fit.deviance_explained == pytest.approx(theirs.score(X, response))
    elif score is not None:
        assert score() == pytest.approx(theirs.score(X, response), abs=1e-6)


def test_scikit_learns_paths():
    close(lasso().fit(0.1).predict(X), make_pipeline(StandardScaler(), sk.Lasso(0.1, **TIGHT)).fit(X, y).predict(X))
    options = {"intercept": False, **RAW}
    close(Lasso.from_arrays(X, y, **options).path(GRID).coefs, sk.lasso_path(X, y, alphas=GRID, **TIGHT)[1])
    close(ElasticNet.from_arrays(X, y, **options).path(GRID).coefs, sk.enet_path(X, y, alphas=GRID, **TIGHT)[1])
    knots, _, coefs = sk.lars_path(X, y, method="lasso")
    path = Lars.from_arrays(X, y, **options).path()
    close(path.lambdas, knots)
    close(path.coefs, coefs)


def test_scikit_learns_tuning():
    theirs = sk.ElasticNetCV(l1_ratio=[0.3, 1], alphas=GRID, cv=KFold(4), **TIGHT).fit(X, y)
    cv = ElasticNet.from_arrays(X, y, **RAW).cv(folds=KFold(4), l1_ratio=[0.3, 1], lambdas=GRID)
    close(cv.table["mean"], theirs.mse_path_.mean(axis=2).ravel())
    assert (cv.lambda_min, cv.l1_ratio) == (theirs.alpha_, theirs.l1_ratio_)
    alphas = np.array([10, 1, 0.1])
    errors = sk.RidgeCV(alphas, store_cv_results=True).fit(X, y).cv_results_.mean(axis=0)
    close(Ridge.from_arrays(X, y, **RAW).cv(folds="loo", lambdas=alphas / (len(X) - 1)).table["mean"], errors)
    by_bic = Lars.from_arrays(X, y, **RAW).fit(at="bic")
    close(by_bic.coef[1:], sk.LassoLarsIC("bic").fit(X, y).coef_)
