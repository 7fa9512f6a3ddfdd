"""Summaries, assessments, comparisons, plots and the report."""

import html
import itertools
import pickle
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from simulate import FAMILIES, dataset
from sklearn import metrics

from shrinkpath import AdaptiveLasso, DataError, ElasticNet, Lars, Lasso, Ridge, SqrtLasso, compare

AWKWARD = ["<b>", "a_b%", "x|y", "$x$", r"$\frac$"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_summarised_before_and_after_pickling(family):
    X, y = dataset(family)
    cv = Lasso.from_arrays(X, y, family=FAMILIES[family]).cv(folds=3)
    fit, copy = cv.at("min"), pickle.loads(pickle.dumps(cv.at("min")))
    assert str(copy.summary()) == str(fit.summary()) == str(pickle.loads(pickle.dumps(cv)).at().summary())
    assert f"{cv.best['mean']:.4g}" in fit.summary().facts[f"CV {cv.metric}"]
    assert_allclose(copy.tidy()["estimate"], fit.coef.to_numpy().T.ravel())
    assert "p_value" not in fit.tidy()
    assert_allclose(copy.assess(X, y).metrics, fit.assess().metrics)
    assert len(fit.plot("residuals", ax=Figure().subplots()).collections[0].get_offsets()) >= len(X)
    with pytest.raises(DataError, match="pickled"):
        copy.plot("residuals")


@pytest.mark.parametrize(
    ("kind", "options", "tuning", "expected"),
    [
        (Ridge, {}, {}, "after shrinkage"),
        (Ridge, {}, {"folds": "loo"}, "120 folds"),
        (ElasticNet, {}, {"l1_ratio": [0.2, 1]}, "Best of each setting"),
        (Lasso, {"groups": np.arange(8) // 2}, {}, "enter in groups"),
        (Lasso, {}, {"gamma": [0, 0.5]}, "relaxed with gamma"),
        (AdaptiveLasso, {}, {}, "learnt from the response"),
        (SqrtLasso, {}, {}, "Noise level"),
        (Lars, {}, {"ridge": [0, 0.1]}, "of the final L1 norm"),
    ],
)
def test_every_kind_of_model_has_a_self_contained_report(kind, options, tuning, expected, tmp_path):
    settings = matplotlib.rcParams.copy()
    page = kind.from_arrays(*dataset(), **options).cv(**tuning).report(tmp_path / "r.html").read_text("utf-8")
    assert expected in page and page.count("<img") == 5
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert matplotlib.rcParams.copy() == settings


def test_a_path_pickles_and_still_solves():
    path = Lasso.from_arrays(*dataset("negative_binomial"), family="negative_binomial").path()
    assert_allclose(pickle.loads(pickle.dumps(path)).at(0.05).coef, path.at(0.05).coef, atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_grid_with_one_positive_lambda_is_plotted(ax):
    low, high = sorted(Lasso.from_arrays(*dataset()).cv(lambdas=[0.1, 0]).plot(ax=ax).get_xlim())
    assert 0 < low < 0.1 < high


def test_tidy_columns_equal_direct_calculation():
    (X, y), labels = dataset("binomial"), np.arange(120) % 4
    options = {"family": "binomial", "penalty_factor": [0] + [1] * 7}
    cv = Lasso.from_arrays(X, y, **options).cv(labels)
    fit = cv.at("min")
    table, slopes = fit.tidy().iloc[1:], fit.coef.to_numpy()[1:]
    assert_allclose(table["standardized"], slopes * X.std(axis=0))
    assert_allclose(table["odds_ratio"], np.exp(slopes))
    folds = [Lasso.from_arrays(X[labels != k], y[labels != k], **options).fit(fit.lam).coef for k in range(4)]
    assert_allclose(table["fold_share"][1:], (np.array(folds) != 0).mean(axis=0)[2:])
    entered = (cv.path.coefs != 0).idxmax(axis=1).where(fit.coef != 0)[2:]
    assert_allclose(table["entered_at"][1:], entered)
    assert_allclose(Lasso.from_arrays(X, y, **options).fit(fit.lam).tidy()["entered_at"][2:], entered)
    assert fit.summary().tables["Unpenalised terms"]["term"].tolist() == ["Intercept", "x0"]
    wide = cv.path.tidy().pivot(index="term", columns="lambda", values="estimate").fillna(0)
    assert_allclose(wide.iloc[:, ::-1], cv.path.coefs.loc[wide.index])


def test_lars_terms_enter_at_their_knots():
    path = Lars.from_arrays(*dataset()).path()
    entered = path.at(fraction=0.9).tidy().set_index("term")["entered_at"].dropna()
    assert_allclose(entered, path.steps.groupby("term")["lambda"].first()[entered.index])


def test_the_classical_table_equals_simple_regression():
    from scipy.stats import linregress

    X, y = dataset(n=12, p=1)
    table, expected = Lasso.from_arrays(X, y).fit(0).tidy(), linregress(X[:, 0], y)
    assert_allclose(table["std_error"], [expected.intercept_stderr, expected.stderr])
    assert table["p_value"][1] == pytest.approx(expected.pvalue)
    aliased = Lasso.from_arrays(np.c_[X, X, X**2], y).fit(0).tidy()
    assert aliased["std_error"].isna().tolist() == [False, True, True, False]


def test_assessment_equals_scikit_learns():
    (X, y), w = dataset("binomial"), np.linspace(1, 2, 120)
    fit = Lasso.from_arrays(X, y, family="binomial").fit(0.03)
    result, scores = fit.assess(X, y, weights=w), fit.predict(X)
    assert result["auc"] == pytest.approx(metrics.roc_auc_score(y, scores, sample_weight=w))
    assert_allclose(result.confusion, metrics.confusion_matrix(y, scores > 0.5, sample_weight=w))
    recall = metrics.recall_score(y, scores > 0.5, average=None, sample_weight=w)
    assert_allclose(result.by_class[["sensitivity", "specificity"]], np.c_[recall, recall[::-1]])
    curve = metrics.roc_curve(y, scores, sample_weight=w, drop_intermediate=False)
    assert_allclose(result.roc[["false_positive_rate", "true_positive_rate", "threshold"]].T, curve)
    assert "predicted 1" in str(result)


def test_compare_aligns_terms(hitters):
    small, large = Lasso("Salary ~ Hits", hitters).fit(1), Ridge("Salary ~ Walks + Hits", hitters).fit(1)
    both = compare(small, ridge=large)
    assert_allclose(both.coefs.loc["Walks"], [np.nan, large.coef["Walks"]])
    assert both.table["nonzero"].to_dict() == {"fit 1": 1, "ridge": 2}
    assert len(both.tidy()) == 5 and "Walks" in str(both)


def test_names_stay_text(ax):
    X, y = dataset(p=5)
    path = Ridge.from_arrays(pd.DataFrame(X, columns=AWKWARD), y).path()
    summary = path.at(0.1).summary()
    for name in AWKWARD:
        assert name in str(summary) and html.escape(name) in summary.to_html()
    assert "<b>" not in summary.to_html()
    assert all(text in summary.to_markdown() for text in (r"\<b\>", r"a\_b%", r"x\|y", r"\$x\$"))
    assert all(text in summary.to_latex() for text in (r"\textless{}b", r"a\_b\%", r"x\textbar{}y", r"\$x\$"))
    path.plot(ax=ax).figure.draw_without_rendering()  # would raise if $\frac$ were read as mathematics
    assert r"\$x\$" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("x", ["lambda", "norm", "fraction", "deviance"])
def test_path_labels_do_not_overlap(hitters, ax, x):
    assert Lasso("Salary ~ .", hitters).path().plot(x, labels=19, standardize=False, ax=ax) is ax
    ax.figure.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in ax.texts]
    assert len(boxes) == 19 and not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.parametrize(("kind", "power"), [(Lasso, 1), (Ridge, 2)])
def test_the_constraint_region_passes_through_the_fit(kind, power, ax):
    X, y = dataset(p=2)
    fit = kind.from_arrays(X, y).fit(0.3)
    boundary = fit.plot("constraint", ax=ax).patches[0].get_xy()
    norm = (np.abs(fit.coef.to_numpy()[1:] * X.std(axis=0)) ** power).sum()
    assert_allclose((np.abs(boundary) ** power).sum(axis=1), norm)


def test_the_median_survival_curve_is_the_median_rows(ax):
    X, y = dataset("cox", n=101)
    fit = Lasso.from_arrays(X, y, family="cox").fit(0.05)
    middle = X[[np.argsort(fit.predict(X))[50]]]
    assert_allclose(fit.plot("survival", ax=ax).lines[1].get_ydata()[1:], fit.survival(middle).iloc[0])


def test_a_wide_summary_stays_short(ax):
    path = Ridge.from_arrays(*dataset(n=40, p=20_000)).path(n_lambdas=5)
    text = str(path.at(path.lambdas[-1]).summary())
    assert len(text.splitlines()) < 65 and "largest 30 of 20,000" in text
    assert len(path.plot(ax=ax).texts) == 10
