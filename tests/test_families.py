import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_optimal
from scipy import optimize, stats
from simulate import FAMILIES, dataset

from shrinkpath import DataError, Lasso, families
from shrinkpath.design import Design
from shrinkpath.solver.problems import RowProblem

MORE = {
    "negative_binomial": families.NegativeBinomial(),
    "poisson:sqrt": families.Poisson("sqrt"),
    "gamma:inverse": families.Gamma("inverse"),
    "gamma:identity": families.Gamma("identity"),
}
# These use Fisher's information, or leave out theta's dependence on the coefficients.
INEXACT_HESSIAN = {"inverse_gaussian", *MORE}


@pytest.mark.parametrize("name", FAMILIES | MORE)
def test_derivatives_match_differences(name):
    family, (X, y), rng = (FAMILIES | MORE)[name], dataset(name, 60, 3), np.random.default_rng(0)
    outcome = family.outcome(y, rng.uniform(0.5, 2, 60))
    problem = RowProblem(Design.of([np.c_[X / 50, np.ones(60)]]), outcome, family, outcome.weights.sum())
    view, theta = problem.restrict(np.arange(problem.size)), rng.uniform(0.5, 1, problem.size)
    steps = 1e-4 * np.eye(problem.size)
    (above, slope_above), (below, slope_below) = view.evaluate(theta + steps), view.evaluate(theta - steps)
    assert_allclose(view.evaluate(theta[None])[1][0], (above - below) / 2e-4, rtol=1e-6, atol=1e-8)
    if name not in INEXACT_HESSIAN:
        assert_allclose(view.hessian(theta), (slope_above - slope_below) / 2e-4, rtol=1e-5, atol=1e-9)


class OwnPoisson(families.Family):
    def variance(self, mu):
        return mu

    def deviance(self, y, mu):
        return 2 * (y * np.log(np.maximum(y, 1e-300) / mu) - y + mu)


class OwnLogit(families.Link):
    def link(self, mu):
        return stats.logistic.ppf(mu)

    def inverse(self, eta):
        return stats.logistic.cdf(eta)

    def derivative(self, eta):
        return stats.logistic.pdf(eta)


@pytest.mark.parametrize(("own", "name"), [(OwnPoisson(), "poisson"), (families.Binomial(OwnLogit()), "binomial")])
def test_a_users_own_family_or_link(own, name):
    X, y = dataset(name)
    mine, builtin = (Lasso.from_arrays(X, y, family=f, tol=1e-8).cv(3, lambdas=[0.1, 0]) for f in (own, name))
    assert_allclose(mine.path.coefs, builtin.path.coefs, atol=1e-7)
    assert_allclose(mine.table["mean"], builtin.table["mean"], rtol=1e-6)


def test_theta_is_estimated_jointly_at_each_lambda():
    X, y = dataset("negative_binomial", 300)
    model = Lasso.from_arrays(X, y, family=families.NegativeBinomial(), tol=1e-7)

    def best(mu):
        def loss(theta):
            return stats.poisson.logpmf(y, y).sum() - stats.nbinom.logpmf(y, theta, theta / (theta + mu)).sum()

        return optimize.minimize_scalar(loss, bounds=(0.1, 50), options={"xatol": 1e-9})

    for lam in (0.2, 0.01):
        fit = model.fit(lam)
        found = best(fit.predict(X))
        assert fit.family.theta == pytest.approx(found.x, rel=1e-5)
        assert fit.deviance_explained == pytest.approx(1 - found.fun / best(y.mean()).fun)
        assert_optimal(model.path([lam]), X, y, f"negative_binomial:{fit.family.theta}", tol=1e-6)
    assert model.cv(5).at("min").nonzero >= 3


def test_binomial_responses_in_every_form():
    X, y = dataset("binomial", p=2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, no=1 - y, flag=y == 1, coded=y.astype(int) + 1)
    frame["text"] = np.where(y == 1, "yes", "no")
    frame["ordered"] = pd.Categorical(np.where(y == 1, "dead", "well"), ["well", "dead"])
    expected = Lasso.from_arrays(X, y, family="binomial").fit(0.01)
    events = expected.predict(X) > 0.5
    labels = {
        "flag": [False, True],
        "coded": [1, 2],
        "text": ["no", "yes"],
        "ordered": ["well", "dead"],
        "cbind(y, no)": [0, 1],
    }
    for left, (other, event) in labels.items():
        fit = Lasso(f"{left} ~ a + b", frame, family="binomial").fit(0.01)
        assert_allclose(fit.coef, expected.coef)
        assert_array_equal(fit.predict(frame, type="class"), np.where(events, event, other))


def test_counts_equal_proportions_with_weights():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=40), "wins": rng.integers(0, 6, 40), "losses": rng.integers(1, 6, 40)})
    frame["games"] = frame["wins"] + frame["losses"]
    counts = Lasso("cbind(wins, losses) ~ x", frame, family="binomial").path()
    shares = Lasso("wins / games ~ x", frame, family="binomial", weights="games").path()
    assert_allclose(counts.coefs, shares.coefs, atol=1e-10)


def test_event_codings_agree():
    X, y = dataset("cox")
    zero_one, one_two, boolean = (
        Lasso.from_arrays(X, pd.DataFrame({"t": y[:, 0], "e": event}), family="cox").fit(0.02).coef
        for event in (y[:, 1], y[:, 1] + 1, y[:, 1] == 1)
    )
    assert zero_one.any() and zero_one.equals(one_two) and zero_one.equals(boolean)


def test_survival_curves_by_stratum_after_pickling():
    X, y = dataset("cox", p=2)
    strata = np.where(np.arange(120) % 2, "odd", "even")
    fit = pickle.loads(pickle.dumps(Lasso.from_arrays(X, y, family=families.Cox("breslow"), strata=strata).fit(10)))
    time, event = y[1::2].T
    # With every coefficient zero, the curve is Nelson and Aalen's.
    hazard = sum(event[time == t].sum() / (time >= t).sum() for t in range(1, 16))
    assert_allclose(fit.survival(X[:1], [-1, 15], strata=["odd"]), [[1, np.exp(-hazard)]])
    with pytest.raises(DataError, match="'new' was not seen"):
        fit.survival(X[:1], strata=["new"])
    with pytest.raises(DataError, match="strata"):
        fit.survival(X[:1])


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("text ~ x", "gaussian", "must be numeric.*binomial"),
        ("x ~ k", "poisson", "must not be negative"),
        ("k ~ x", "gamma", "must be positive"),
        ("x ~ k", "binomial", "two classes"),
        ("text ~ x", "binomial", "multinomial"),
        ("I(0 * k) ~ x", "binomial", "Class 1 has no rows|two classes"),
        ("I(0 * k) ~ x", "poisson", "does not vary"),
        ("x ~ k", "multinomial", "labels or whole numbers"),
        ("x ~ k", "mgaussian", "several responses"),
        ("cbind(x, k) ~ text", "gaussian", "mgaussian"),
        ("k ~ x", "cox", "Surv"),
        ("Surv(k, k > 1) ~ x", "gaussian", "Surv"),
        ("Surv(abs(x), k) ~ text", "cox", "0/1, 1/2"),
        ("Surv(x, k > 1) ~ text", "cox", "must not be negative"),
        ("Surv(k, x, k > 1) ~ text", "cox", "later than its start"),
        ("Surv(k, k > 9) ~ x", "cox", "no events"),
        ("k ~ x + strata(text)", "poisson", "strata are for"),
        ("k ~ x", "poison", "Unknown family"),
    ],
)
def test_an_unsuitable_response_says_why(formula, family, cause):
    frame = pd.DataFrame({"x": np.linspace(-1, 1, 12), "k": np.arange(12) % 4, "text": list("abc") * 4})
    with pytest.raises(DataError, match=cause):
        Lasso(formula, frame, family=family)


@pytest.mark.parametrize("link", ["inverse", "identity", "sqrt"])
def test_rows_without_weight_may_lie_outside_a_links_range(link):
    X, y = dataset("gamma", 9000)
    X[:4500] *= 1e3
    masked = Lasso.from_arrays(X, y, family=families.Gamma(link), weights=np.arange(9000) >= 4500, tol=1e-8)
    kept = Lasso.from_arrays(X[4500:], y[4500:], family=families.Gamma(link), tol=1e-8)
    assert_allclose(masked.fit(0.01).coef, kept.fit(0.01).coef, atol=1e-7)
