"""Cox's risk sets, against each one summed by itself in log space, and against R's coxph."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import assert_optimal, cox_risk_sets
from scipy import special

from shrinkpath import DataError, Lasso
from shrinkpath.families import Cox
from shrinkpath.families.concordance import concordance
from shrinkpath.families.outcome import Outcome

COXPH = json.loads((Path(__file__).parent / "reference" / "cox.json").read_text())
TIES = pytest.mark.parametrize("ties", ["efron", "breslow"])


def survival_data(random, n, late_entry):
    """Tied times, strata, and weights of which some are zero."""
    start = random.integers(0, n, n) * late_entry
    stop = start + random.integers(1, random.choice([3, n]), n)
    y = np.column_stack([start, stop, random.random(n) < 0.7]).astype(float)
    weights = random.uniform(0.2, 3, n) * (random.random(n) < 0.9)
    return y if late_entry else y[:, 1:], weights, random.integers(0, random.integers(1, 4), n)


def outcome_of(y, weights, strata):
    outcome = Cox().outcome(y, weights)
    return Outcome(outcome.y, weights, strata=pd.Categorical(strata))


@TIES
@pytest.mark.parametrize("late_entry", [False, True])
@pytest.mark.parametrize("spread", [1, 40, 150, 5000])
def test_every_sum_keeps_its_digits(ties, late_entry, spread):
    for seed in range(6):
        random = np.random.default_rng(seed)
        y, weights, strata = survival_data(random, 60, late_entry)
        weights *= 10.0 ** random.integers(-12 * (seed % 2), 1, 60)
        levels = random.normal(size=60) if seed % 3 else strata + y[:, 0] // 10
        eta = spread * levels + random.normal(size=60)
        X = random.normal(size=(60, 2))

        loss = -(weights * y[:, -1]) @ eta
        expected, outer, log_hazard = np.zeros(60), np.zeros((2, 2)), {}
        for stratum, time, weight, log_sum, shares in cox_risk_sets(y, weights, eta, ties, strata):
            loss += weight * log_sum
            expected += weight * shares
            outer += weight * np.outer(shares @ X, shares @ X)
            log_hazard.setdefault(stratum, []).append((time, np.log(weight) - log_sum))

        likelihood = Cox(ties).likelihood(outcome_of(y, weights, strata), 1.0)
        losses, gradients = likelihood.evaluate(np.stack([eta, np.zeros(60)])[:, None])
        null_loss = sum(term[2] * term[3] for term in cox_risk_sets(y, weights, np.zeros(60), ties, strata))
        assert_allclose(losses[0] - losses[1], loss - null_loss, atol=1e-12 * spread, rtol=1e-12)
        assert_allclose(gradients[0, 0], expected - weights * y[:, -1], atol=1e-10)
        assert_allclose(likelihood.curvature(eta[None, None])[0, 0], expected, rtol=1e-10, atol=1e-100)
        means = likelihood.centring(eta[None], X.T, 1000)
        assert_allclose(means @ means.T, outer, rtol=1e-9)
        assert_allclose(likelihood.score_residuals(eta[None], X.T).sum(axis=1), -gradients[0, 0] @ X, atol=1e-9)
        baseline = likelihood.baseline(eta[None])
        for stratum, steps in log_hazard.items():
            times, logs = np.transpose(steps)
            sums = [special.logsumexp(np.where(times <= time, logs, -np.inf)) for time in baseline.event_times[-9:]]
            assert_allclose(baseline.at(baseline.event_times[-9:], stratum), sums, atol=1e-10)


@pytest.mark.parametrize("late_entry", [False, True])
def test_concordance_with_weights_of_every_size(late_entry):
    for seed in range(20):
        random = np.random.default_rng(seed)
        y, weights, strata = survival_data(random, 40, late_entry)
        weights *= 1e-20
        # A heavy row that is comparable with no other.
        weights[0], strata[0] = 1, strata.max() + 1
        eta = 1e4 * random.integers(0, 25, 40)
        outcome = outcome_of(y, weights, strata)
        start, stop, event = outcome.y
        outlives = (stop > stop[:, None]) | ((stop == stop[:, None]) & (event == 0))
        pairs = np.outer(weights * event, weights) * (outlives & (start < stop[:, None]) & (strata == strata[:, None]))
        agreement = (np.sign(eta[:, None] - eta) + 1) / 2
        assert_allclose(concordance(outcome, eta[None]), (pairs * agreement).sum() / pairs.sum(), rtol=1e-12)


@pytest.mark.filterwarnings("ignore:.*order the survival times:shrinkpath.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(24))
def test_the_certificate_of_a_small_start_stop_path_is_true(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(20, 41), random.integers(4, 17)
    X = random.normal(size=(n, p))
    start = random.uniform(0, 2, n)
    y = np.column_stack([start, start + random.exponential(np.exp(-X[:, 0])), random.random(n) < 0.7])
    options = {}
    if seed % 3 == 0:
        y, weights, strata = survival_data(random, n, late_entry=True)
        options = {"weights": weights, "strata": strata}
    ties = ["efron", "breslow"][seed % 2]
    path = Lasso.from_arrays(X, y, family=Cox(ties), **options).path()
    assert_optimal(path, X, y, f"cox:{ties}", **options)


@pytest.mark.parametrize("slope", [3, 100])
@pytest.mark.parametrize("formula", ["Surv(start, stop, event) ~ x", "Surv(stop, event) ~ x + strata(period)"])
def test_a_trend_that_cancels_in_every_risk_set_changes_nothing(formula, slope):
    case = COXPH["trend"]
    data = pd.DataFrame(case["data"]).eval("start = 1000 * period").eval(f"x = z + {slope} * period")
    model = Lasso(formula, data, family="cox")
    table = model.fit(at=0).tidy()
    assert_allclose(table["estimate"], case["coef"], rtol=1e-6)
    assert_allclose(table["std_error"], case["std_error"], rtol=1e-6)
    level = Lasso(formula, data.eval("x = z"), family="cox")
    assert_allclose(model.fit().coef, level.fit().coef, rtol=1e-3)


def test_times_that_differ_by_rounding_are_tied_as_in_coxph():
    case = COXPH["rounded"]
    data = pd.DataFrame(case["data"])
    fit = Lasso("Surv(exit / 10 - entry / 10, event) ~ x", data, family="cox").fit(at=0)
    assert_allclose(fit.coef, case["duration"]["coef"], rtol=1e-6)
    start = data.entry % 7
    for sign in (1, -1):  # starts just above the stops that they equal, and just below
        y = np.column_stack([start / 10 * (1 + sign * 1e-15), (start + data.exit - data.entry) / 10, data.event])
        given = y.copy()
        assert_allclose(Lasso.from_arrays(data[["x"]], y, family="cox").fit(at=0).coef, case["interval"]["coef"], 1e-6)
        assert (y == given).all()


@pytest.mark.parametrize(
    "times",
    [1e-12 * np.arange(1, 31), 1.7e9 + np.arange(30), np.geomspace(1e-30, 1e30, 30)],
    ids=["tiny", "far", "spread"],
)
def test_times_that_really_differ_stay_apart(times):
    assert (Cox().outcome(np.column_stack([times, np.ones(30)]), np.ones(30)).y[1] == times).all()


def test_an_interval_of_rounding_error_is_refused():
    with pytest.raises(DataError, match=r"more than rounding error.*position 1"):
        Cox().outcome([[0, 1, 1], [0.3, 0.1 + 0.2, 1]], np.ones(2))


@TIES
@pytest.mark.parametrize("form", ["right", "counting"])
@pytest.mark.parametrize("stratum_shift", [0, 3000])
def test_score_residuals_are_coxphs(ties, form, stratum_shift):
    data, case = pd.DataFrame(COXPH["scores"]["data"]), COXPH["scores"][form][ties]
    y = data[["start", "stop", "event"] if form == "counting" else ["stop", "event"]]
    X = data[["x", "z"]].to_numpy()
    eta = X @ case["coef"] + stratum_shift * data.group.to_numpy()
    likelihood = Cox(ties).likelihood(outcome_of(y, data.weight.to_numpy(), data.group), 1.0)
    assert_allclose(likelihood.score_residuals(eta[None], X.T).T, case["residuals"], atol=1e-8)


def test_a_structured_response_is_read_by_the_types_of_its_fields():
    random = np.random.default_rng(0)
    X, (y, _, _) = random.normal(size=(50, 3)), survival_data(random, 50, late_entry=False)
    records = np.rec.fromarrays([y[:, 1] == 1, y[:, 0]], names="died,days")
    plain, structured = (Lasso.from_arrays(X, response, family="cox").fit(0.01).coef for response in (y, records))
    assert plain.any() and plain.equals(structured)
    with pytest.raises(DataError, match="one boolean field"):
        Lasso.from_arrays(X, np.rec.fromarrays(y.T), family="cox")
