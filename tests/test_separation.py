"""A fit is refused as infinite exactly when a linear programme finds a direction of recession."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from oracle import assert_optimal
from scipy import optimize, sparse

from shrinkpath import ConvergenceError, Lasso, Ridge, families
from shrinkpath.design import Design
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.penalties import Penalty
from shrinkpath.solver.path import PathSolver, Settings
from shrinkpath.solver.points import NoFiniteFit
from shrinkpath.solver.problems import RowProblem

FAMILIES = {
    "logit": families.Binomial(),
    "probit": families.Binomial("probit"),
    "cloglog": families.Binomial("cloglog"),
    "poisson": families.Poisson(),
    "tweedie": families.Tweedie(1.5),
    "negative_binomial": families.NegativeBinomial(2),
    "estimated_theta": families.NegativeBinomial(),
    "multinomial": families.Multinomial(),
    "cox": families.Cox(),
    "start_stop": families.Cox("breslow"),
}


def constraints(name, X, y):
    """Rows a such that the loss never rises along d if every a·d ≥ 0."""
    if name == "multinomial":
        unit = np.eye(3)
        return np.array([np.kron(x, unit[k] - unit[j]) for x, k in zip(X, y, strict=True) for j in range(3)])
    if name in ("cox", "start_stop"):
        start, stop, died = y.T
        return np.concatenate([X[i] - X[(start < stop[i]) & (stop >= stop[i])] for i in died.nonzero()[0]])
    if name in ("logit", "probit", "cloglog"):
        return np.concatenate([X[y > 0], -X[y < 1]])
    return np.concatenate([-X, X[y > 0]])


def recedes(rows, can_fall, can_rise):
    bounds = np.c_[np.where(can_fall, -1, 0), np.where(can_rise, 1, 0)]
    return -optimize.linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=bounds).fun > 1e-6


def draw(rng, name):
    """Small data with rare levels and tied values, so that about half is separated in whole or in part."""
    n, p = rng.integers(8, 40), rng.integers(1, 5)
    kinds = [rng.normal(size=(n, p)), rng.random((n, p)) < 0.12, rng.integers(-1, 2, (n, p))]
    X = np.choose(rng.integers(0, 3, p), kinds)
    X[-1] += np.ptp(X, axis=0) == 0
    eta = X @ rng.normal(size=(p, 3)) * rng.choice([0.5, 3, 10])
    if name == "multinomial":
        return X, np.r_[0, 1, 2, (eta + rng.gumbel(size=(n, 3))).argmax(axis=1)[3:]]
    if name in ("cox", "start_stop"):
        stop = np.ceil(pd.Series(rng.exponential(np.exp(-eta[:, 0]))).rank().to_numpy() / rng.choice([1, 1, 2]))
        start = np.zeros(n) if name == "cox" else np.floor(stop * rng.random(n))
        return X, np.c_[start, stop, np.r_[1, rng.random(n - 1) < 0.5]]
    if name in ("logit", "probit", "cloglog"):
        return X, np.r_[0, rng.choice([1, 1, 0.5]), eta[2:, 0] + rng.logistic(size=n - 2) > 0]
    return X, np.r_[1.0, rng.poisson(np.exp(np.minimum(eta[1:, 0] - 1, 2)))]


@pytest.mark.parametrize("name", FAMILIES)
def test_the_verdict_is_the_linear_programmes(name):
    verdicts = []
    for seed in range(25):
        rng = np.random.default_rng([seed, len(name)])
        X, y = draw(rng, name)
        (n, p), outputs = X.shape, 3 if name == "multinomial" else 1
        intercept = name not in ("cox", "start_stop") and rng.random() < 0.7
        lam = rng.choice([0, 0.05])
        factors = np.r_[0, rng.integers(0, 2, p - 1)] if lam else np.ones(p)
        lower, upper = (sign * np.where(rng.random(p) < 0.2, rng.choice([0, 3]), np.inf) for sign in (-1, 1))
        weights = np.r_[1, 1, 1, rng.choice([0, 0.5, 1, 1, 4], n - 3)]
        offset = rng.normal(size=n) if outputs == 1 and rng.random() < 0.3 else None
        used = weights > 0
        if (np.ptp(X[used], axis=0) == 0).any():
            continue
        free = (factors == 0) | (lam == 0)
        can_fall, can_rise = (np.r_[free & np.isinf(bound), intercept].repeat(outputs) for bound in (lower, upper))
        expected = recedes(constraints(name, np.c_[X, np.ones(n)][used], y[used]), can_fall, can_rise)
        options = {"intercept": intercept} if name not in ("cox", "start_stop") else {}
        if factors.any():
            options["penalty_factor"] = factors
        elif lam:
            continue
        X = sparse.csc_array(X) if seed % 3 == 0 else X
        model = Lasso.from_arrays(
            X, y, family=FAMILIES[name], weights=weights, offset=offset, lower=lower, upper=upper, **options
        )
        try:
            model.path([lam])
            refused = False
        except ConvergenceError as error:
            assert "no finite fit" in str(error), seed
            refused = True
        assert refused == expected, seed
        verdicts.append(expected)
    assert any(verdicts) and not all(verdicts)


@pytest.mark.parametrize("overlap", [1e-2, 1e-4, 1e-6])
def test_nearly_separable_data_has_a_fit(overlap):
    x = np.r_[np.linspace(-1, -0.01, 40), overlap, -overlap, np.linspace(0.01, 1, 40)][:, None]
    y = np.arange(82) > 40
    path = Lasso.from_arrays(x, y, family="binomial").path([0])
    assert path.coefs.iloc[1, 0] > 30
    assert_optimal(path, x, y.astype(float), "binomial")


def test_a_threshold_that_the_model_lacks_separates_nothing():
    x = np.arange(1.0, 21)[:, None]
    y = x[:, 0] > 8
    slope = optimize.brentq(lambda b: x[:, 0] @ (y - 1 / (1 + np.exp(-b * x[:, 0]))), 0, 1)
    fit = Lasso.from_arrays(x, y, family="binomial", intercept=False).fit(0)
    assert fit.coef["x0"] == pytest.approx(slope)


def rare_levels(n=400, p=12):
    """Columns 3 and 7 are levels with only zeros."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    y = (rng.random(n) < 0.5).astype(float)
    X[:, 3], X[:, 7], y[:9] = np.arange(n) < 4, (np.arange(n) >= 4) & (np.arange(n) < 9), 0
    return X, y


@pytest.mark.parametrize("family", [families.Binomial(), families.Poisson()])
@pytest.mark.parametrize("lam", [0, 0.01])
def test_the_error_carries_the_coordinates_that_run_away(family, lam):
    X, y = rare_levels()
    problem = RowProblem(Design.of([np.c_[X, np.ones(400)]]), family.outcome(y, np.ones(400)), family, 400)
    infinite = np.full(13, np.inf)
    penalty = Penalty(Blocks(np.arange(14), np.r_[1, 1, np.zeros(11)], np.zeros(13), -infinite, infinite), False)
    settings, kept = Settings(1e-4, np.zeros(1), 1.0, 1.0, True), []
    with np.errstate(all="ignore"):
        with pytest.raises(NoFiniteFit) as caught:
            PathSolver(problem, penalty, settings).solve(np.array([lam], float), kept.append)
        assert pickle.loads(pickle.dumps(caught.value)).coordinates.tolist() == [3, 7]
        PathSolver(problem, penalty, settings._replace(allow_separation=True)).solve(
            np.array([lam], float), kept.append
        )
    assert len(kept) == 1 and kept[0].kkt[0] <= 1e-4


def test_a_training_set_that_separates_by_chance_does_not_stop_cross_validation():
    X, y = rare_levels()
    y[0] = 1
    model = Lasso.from_arrays(X, y, family="binomial", penalty_factor=np.arange(12) != 3)
    assert len(model.cv(folds=np.arange(400) % 4).path) > 10


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_partitions_are_judged_together(family):
    X, y = rare_levels(120, 8)
    y[[60, 61]] = 2 if family == "multinomial" else 1
    options = {"family": family, "penalty_factor": np.arange(8) != 3}
    with pytest.raises(ConvergenceError, match="no finite fit"):
        Lasso.from_arrays(da.from_array(X, (40, 8)), da.from_array(y, 40), **options).fit(0.05)
    X[[60, 100], 3], y[100] = 1, 1  # the level's other responses lie in other partitions
    assert Lasso.from_arrays(da.from_array(X, (40, 8)), da.from_array(y, 40), **options).fit(0.05).kkt <= 1e-4


def test_a_reference_level_that_separates_moves_every_other_level(monkeypatch):
    sizes, linprog = [], optimize.linprog
    monkeypatch.setattr(optimize, "linprog", lambda c, **options: sizes.append(len(c)) or linprog(c, **options))
    level = np.arange(2000) % 100
    y = (np.arange(2000) // 100 % 3 == 0) & (level > 0)
    X = np.c_[np.eye(100)[level][:, 1:], np.random.default_rng(0).normal(size=2000)]
    with pytest.raises(ConvergenceError, match="no finite fit"):
        Lasso.from_arrays(X, y, family="binomial").fit(0)
    assert max(sizes) < 100  # no large programme is needed


def test_a_newton_step_proves_a_fit_finite_despite_many_flat_directions(monkeypatch):
    monkeypatch.setattr(optimize, "linprog", None)
    X, y = np.random.default_rng(0).normal(size=(600, 1)), np.arange(600) % 120
    assert_optimal(Lasso.from_arrays(X, y, family="multinomial").path([0]), X, y, "multinomial")


def test_wide_ridge():
    X, y = rare_levels(30, 200)
    with pytest.raises(ConvergenceError, match="no finite fit"):
        Ridge.from_arrays(X, y, family="binomial").fit(0)
    with pytest.raises(ConvergenceError, match="no finite fit"):
        Ridge.from_arrays(X, y, family="binomial", penalty_factor=np.arange(200) != 3).fit(1)


def test_a_level_whose_mean_is_beyond_the_links_range():
    x = (np.arange(40) < 4)[:, None].astype(float)
    y = np.r_[-2, -2, 1, -1, np.linspace(1, 3, 36)]
    with pytest.raises(ConvergenceError, match="no finite fit"):
        Lasso.from_arrays(x, y, family=families.Gaussian("log")).fit(0)
