"""The plug-in penalty, and one effect among many controls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import stored
from scipy import sparse

from shrinkpath import DataError, Lasso, Ridge

HDM = {name: np.array(values) for name, values in stored("assessment")["treatment"].items()}
CONTROLS = pd.DataFrame(HDM["x"]).add_prefix("x").assign(d=HDM["d"], y=HDM["y"])
INSTRUMENTS = pd.DataFrame(HDM["z"]).add_prefix("z")
BOTH = CONTROLS.join(INSTRUMENTS)


def figures(table):
    return table[["estimate", "std_error"]].to_numpy()


def test_the_plugin_penalty_equals_hdms():
    fit = Lasso.from_arrays(HDM["x"], HDM["y"]).fit(at="plugin")
    assert fit.selected == [f"x{j}" for j in HDM["plugin_columns"]]
    assert_allclose(fit.lam * fit.penalty_factor * HDM["x"].std(axis=0), HDM["plugin_penalties"], rtol=1e-6)


def test_double_selection_equals_hdms():
    assert_allclose(figures(Lasso("y ~ .", CONTROLS).treatment_effect("d"))[0], HDM["selected"], rtol=1e-7)
    as_sparse = Lasso.from_arrays(sparse.csr_array(np.c_[HDM["d"], HDM["x"]]), HDM["y"])
    assert_allclose(figures(as_sparse.treatment_effect(0))[0], HDM["selected"], rtol=1e-7)


def test_instruments_equal_hdms_inside_the_formula_or_outside_it():
    names = list(INSTRUMENTS)
    inside = Lasso("y ~ .", BOTH).treatment_effect("d", instruments=names)
    outside = Lasso("y ~ " + " + ".join(CONTROLS.columns[:-1]), BOTH).treatment_effect("d", instruments=names)
    assert_allclose(figures(outside), figures(inside))
    assert inside.estimate[0] == pytest.approx(HDM["instrumented"][0], rel=1e-7)
    assert inside.std_error[0] == pytest.approx(HDM["instrumented"][1], rel=0.03)  # hdm counts no degrees of freedom


def test_units_weights_and_frequencies():
    plain = figures(Lasso("y ~ .", CONTROLS).treatment_effect("d"))
    rescaled = CONTROLS.assign(y=CONTROLS.y * 1e-6 + 1, d=CONTROLS.d * 1e3 + 1e6, x1=CONTROLS.x1 * 1e8)
    found = Lasso("y ~ .", rescaled, weights=np.full(120, 0.01), standardize=False).treatment_effect("d")
    assert_allclose(figures(found) * 1e9, plain, rtol=1e-6)
    counts = np.arange(120) % 4
    repeated = Lasso("y ~ .", CONTROLS.loc[CONTROLS.index.repeat(counts)]).treatment_effect("d")
    assert_allclose(figures(Lasso("y ~ .", CONTROLS, frequency=counts).treatment_effect("d")), figures(repeated))


def test_a_factor_with_fixed_controls_is_least_squares():
    frame = CONTROLS.assign(arm=np.array(["a", "b", "c"])[np.arange(120) % 3])
    model = Lasso("y ~ arm + x1 + x6", frame, penalty_factor={"x1": 0, "x6": 0})
    found = model.treatment_effect("arm")
    X = np.c_[frame.arm == "b", frame.arm == "c", frame.x1, frame.x6, np.ones(120)]
    influence = np.linalg.pinv(X)
    coef = influence @ frame.y
    errors = np.sqrt(influence**2 @ (frame.y - X @ coef) ** 2 * 120 / 116)
    assert_allclose(figures(found), np.c_[coef, errors][:2])


@pytest.mark.parametrize("case", ["unequal variances", "wide", "clustered", "endogenous"])
def test_intervals_cover(case):
    n, p, covered = 400, 500 if case == "wide" else 30, []
    cluster = np.arange(n) // 8 if case == "clustered" else None
    for seed in range(40 if case == "wide" else 150):
        rng = np.random.default_rng(seed)
        X, (push, noise) = rng.normal(size=(n, p)), rng.normal(size=(2, n))
        if cluster is not None:
            push, noise = np.array([push, noise]) / 2 + rng.normal(size=(2, n // 8))[:, cluster]
        # x0 moves the treatment much and the response little, so a single lasso would miss it.
        d = X[:, 0] + X[:, 1] / 2 + push + (X[:, 5] + X[:, 6] / 2 if case == "endogenous" else 0)
        y = d / 2 + X[:, 0] / 5 + X[:, 2] + noise * (0.5 + abs(push)) + (push if case == "endogenous" else 0)
        instruments = [5, 6, 7, 8] if case == "endogenous" else None
        row = Lasso.from_arrays(np.c_[X, d], y).treatment_effect(p, cluster, instruments).iloc[0]
        covered.append(row.conf_low < 0.5 < row.conf_high)
    assert abs(np.mean(covered) - 0.95) < 2.5 * np.sqrt(0.05 * 0.95 / len(covered))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Ridge("y ~ .", BOTH).treatment_effect("d"), "plain lasso"),
        (lambda: Lasso("I(y > 0) ~ x0 + d", BOTH, family="binomial").fit(at="plugin"), "Gaussian"),
        (lambda: Lasso("y ~ .", BOTH).treatment_effect("dose"), "dose"),
        (lambda: Lasso("y ~ . + I(2 * d)", BOTH).treatment_effect("d"), "does not vary apart"),
        (lambda: Lasso("y ~ .", BOTH.assign(d=1.0)).treatment_effect("d"), "does not vary apart"),
        (lambda: Lasso("y ~ .", BOTH).treatment_effect("d", instruments="z5"), "weak instruments"),
        (lambda: Lasso("y ~ .", BOTH).treatment_effect("d", instruments="d"), "other column"),
        (lambda: Lasso("y ~ .", BOTH).treatment_effect("d", cluster=np.ones(120)), "two clusters"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(DataError, match=message):
        call()
