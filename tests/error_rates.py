"""Seeded simulations of the error rates in docs/inference.md. Run this file to print them."""

import numpy as np
import pandas as pd
from scipy import special

from shrinkpath import DataError, Lasso

SIGNALS = 5
EFFECTS = {"gaussian": 0.5, "binomial": 0.8, "poisson": 0.3}


def simulated(rng, family, n, p, correlation, strength=1):
    """A model whose first columns matter, and its true coefficients. Neighbouring columns are correlated."""
    X = rng.normal(size=(n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    truth = np.where(np.arange(p) < SIGNALS, strength * EFFECTS[family], 0) * np.where(np.arange(p) < 3, 1, -1)
    eta = X @ truth
    if family == "gaussian":
        y = eta + rng.normal(size=n)
    else:
        y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.random(n) < special.expit(eta)
    return Lasso.from_arrays(X, y, family=family), truth


def means(experiment, family, runs, n=200, p=100, correlation=0.0, strength=1):
    rng = np.random.default_rng(1)
    results = [experiment(*simulated(rng, family, n, p, correlation, strength)) for _ in range(runs)]
    return pd.DataFrame(results).mean()


def tuned(model):
    return model.cv(folds=5, n_lambdas=25, min_ratio=0.05).at("min")


def local_fdr(model, truth):
    """The false columns among the selected, as counted and as expected: in all, and in each band of the rate."""
    rates = tuned(model).detached().tidy()["local_fdr"].to_numpy()[1:]
    found = {"false": np.sum((truth == 0) & (rates >= 0)), "expected": np.nansum(rates)}
    for name, band in {"low": rates < 0.1, "middle": (rates >= 0.1) & (rates < 0.5), "high": rates >= 0.5}.items():
        found |= {name: band.sum(), f"{name}_false": np.sum(truth[band] == 0), f"{name}_expected": rates[band].sum()}
    return found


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


def covered(table, truth):
    return ((table["conf_low"] <= truth) & (truth <= table["conf_high"])).to_numpy()


def debiased(model, truth):
    try:
        hits = covered(tuned(model).debiased([f"x{j}" for j in range(2 * SIGNALS)]), truth[: 2 * SIGNALS])
    except DataError:
        return {"refused": 1}
    return {"covers_signal": hits[:SIGNALS].mean(), "covers_noise": hits[SIGNALS:].mean(), "refused": 0}


def unequal_variances(runs, p):
    """The coverage for a 0/1 column that marks a fifth of the rows, whose noise is three times the others'."""
    rng, hits = np.random.default_rng(1), []
    for _ in range(runs):
        X = rng.normal(size=(200, p))
        X[:, 0] = rng.random(200) < 0.2
        y = X[:, :3].sum(axis=1) + rng.normal(size=200) * (1 + 2 * X[:, 0])
        hits.append(covered(Lasso.from_arrays(X, y).fit(0.15).debiased(["x0"]), 1))
    return np.mean(hits)


def clustered(runs, p, clusters=20):
    """The coverage for a column that is constant within clusters, which also share half of their noise."""
    rng, hits, labels = np.random.default_rng(1), [], np.arange(200) % clusters
    for _ in range(runs):
        X = rng.normal(size=(200, p))
        X[:, 0] = rng.normal(size=clusters)[labels]
        y = X[:, :3].sum(axis=1) + rng.normal(size=200) + rng.normal(size=clusters)[labels]
        hits.append(covered(Lasso.from_arrays(X, y).fit(0.15).debiased(["x0"], cluster=labels), 1))
    return np.mean(hits)


def show(experiment, runs, sizes):
    rates = {
        (family, p, correlation): means(experiment, family, runs, p=p, correlation=correlation)
        for family in EFFECTS
        for p in sizes
        for correlation in (0, 0.5)
    }
    table = pd.DataFrame(rates).T.rename_axis(["family", "p", "correlation"])
    print(f"{experiment.__name__}, {runs} runs\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    show(local_fdr, 50, [100])
    show(mfdr, 60, [100])
    show(debiased, 60, [40, 300])
    for experiment in (unequal_variances, clustered):
        print(experiment.__name__, {p: float(experiment(400, p)) for p in (10, 300)}, flush=True)
    show(stability, 30, [100])
