"""Seeded simulations of the error rates in docs/selection.md. Run this file to print them."""

import numpy as np
import pandas as pd
from scipy import special

from shrinkpath import Lasso

SIGNALS = 5
EFFECTS = {"gaussian": 0.5, "binomial": 0.8, "poisson": 0.3}


def simulated(rng, family, n, p, correlation):
    """A model whose first columns matter, and its true coefficients. Neighbouring columns are correlated."""
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    truth = np.where(np.arange(p) < SIGNALS, EFFECTS[family], 0) * np.where(np.arange(p) < 3, 1, -1)
    eta = X @ truth
    if family == "gaussian":
        y = eta + rng.normal(size=n)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(n) < special.expit(eta)
    return Lasso.from_arrays(X, y, family=family), truth


def means(experiment, family, runs, n=200, p=100, correlation=0.0):
    rng = np.random.default_rng(1)
    return pd.DataFrame([experiment(*simulated(rng, family, n, p, correlation)) for _ in range(runs)]).mean()


def mfdr(model, truth):
    path = model.path(n_lambdas=40, min_ratio=0.1)
    chosen = path.at(mfdr=0.1).coef.to_numpy()[1:] != 0
    false = chosen[truth == 0].sum()
    return {"false_share": false / max(chosen.sum(), 1), "power": chosen[truth != 0].mean()}


def stability(model, truth):
    result = model.stability(expected_false=1, pairs=25)
    chosen = np.isin([f"x{j}" for j in range(len(truth))], result.selected)
    return {
        "bound": result.expected_false,
        "false": chosen[truth == 0].sum(),
        "power": chosen[truth != 0].mean(),
    }


def debiased(model, truth):
    lambdas = model.path(n_lambdas=30, min_ratio=0.03).lambdas
    table = model.cv(folds=5, lambdas=lambdas).at("min").debiased([f"x{j}" for j in range(3 * SIGNALS)])
    covered = ((table["conf_low"] <= truth[: len(table)]) & (truth[: len(table)] <= table["conf_high"])).to_numpy()
    return {"covers_signal": covered[:SIGNALS].mean(), "covers_noise": covered[SIGNALS:].mean()}


if __name__ == "__main__":
    for experiment, runs, sizes in ((mfdr, 200, [100]), (stability, 30, [100]), (debiased, 60, [40, 300])):
        rates = {
            (family, p, correlation): means(experiment, family, runs, p=p, correlation=correlation)
            for family in EFFECTS
            for p in sizes
            for correlation in (0, 0.5)
        }
        table = pd.DataFrame(rates).T.rename_axis(["family", "p", "correlation"])
        print(f"{experiment.__name__}, {runs} runs\n{table.round(3)}\n", flush=True)
