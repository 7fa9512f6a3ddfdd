"""Double selection against hdm. The error is the estimate's distance from the truth, in standard errors."""

from functools import partial

import numpy as np

from benchmarks.data import standardized_columns
from benchmarks.draws import draw_dense
from benchmarks.duel import Duel, InPython, InR
from benchmarks.workloads import Workload
from shrinkpath import Lasso

EFFECT = 0.5


def study(workload):
    rng = np.random.default_rng(workload.seed)
    X = standardized_columns(workload, rng)
    confounding = X @ (1 / np.arange(1, workload.p + 1) ** 2)
    dose = rng.normal(confounding)
    return {"X": np.c_[dose, X], "y": rng.normal(EFFECT * dose + confounding)}


def duel(workload, target=None):
    return Duel(
        f"double selection, {workload.data_label}",
        target,
        partial(study, workload),
        InPython(
            "shrinkpath",
            lambda data: Lasso.from_arrays(data["X"], data["y"]).treatment_effect(0),
            lambda table: table.loc[0, ["estimate", "std_error"]],
        ),
        [InR("hdm", "rlassoEffect(controls, y, X[, 1])", "c(fit$alpha, fit$se)", setup="controls <- X[, -1]")],
        lambda data, answer: abs(answer[0] - EFFECT) / answer[1],
        seed=workload.seed,
    )


def draw(rng):
    # hdm forms the columns' Gram matrix, and sweeps over it in R.
    return duel(draw_dense(rng, lambda n, p: n * p <= 1_000_000 and p <= 500))


DUELS = [duel(Workload("gaussian", 20_000, 200), 50), duel(Workload("gaussian", 100, 60))]
DRAWS = [draw]
