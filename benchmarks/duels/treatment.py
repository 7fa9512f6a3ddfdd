"""Double selection against hdm. The error is the estimate's distance from the truth, in standard errors."""

import numpy as np

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import Lasso

EFFECT = 0.5


def study(n, p):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) / np.sqrt(2)
    confounding = X @ (1 / np.arange(1, p + 1) ** 2)
    dose = confounding + rng.normal(size=n)
    return {"X": np.c_[dose, X], "y": EFFECT * dose + confounding + rng.normal(size=n)}


DUELS = [
    Duel(
        f"double selection {n:,} x {p:,}",
        target,
        lambda n=n, p=p: study(n, p),
        InPython(
            "shrinkpath",
            lambda data: Lasso.from_arrays(data["X"], data["y"]).treatment_effect(0),
            lambda table: table.loc[0, ["estimate", "std_error"]],
        ),
        [InR("hdm", "rlassoEffect(controls, y, X[, 1])", "c(fit$alpha, fit$se)", setup="controls <- X[, -1]")],
        lambda data, answer: abs(answer[0] - EFFECT) / answer[1],
    )
    for n, p, target in [(20_000, 200, 50), (100, 60, None)]
]
