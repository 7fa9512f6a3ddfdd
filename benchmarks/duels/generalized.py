"""The generalised lasso against genlasso, and trend filtering against glmgen. Their λ is n times ours."""

from functools import partial

import numpy as np

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import GeneralizedLasso, TrendFilter


def running_sums(residuals, count):
    """The u with Dᵀu = residuals, for differences taken `count` times, in extended precision."""
    dual = residuals.astype(np.longdouble)
    for _ in range(count):
        dual = -np.cumsum(dual, axis=0)[:-1]
    return dual


def chain_data(n=500, p=200):
    random = np.random.default_rng(0)
    X = (random.normal(size=(n, p)) + random.normal(size=(n, 1))) / np.sqrt(2)
    y = X @ np.repeat([0.0, 1, 0, -1], p // 4) + 3 * random.normal(size=n)
    level = X.sum(axis=1)
    largest = np.abs(running_sums(X.T @ (y - level * (level @ y) / (level @ level)) / n, 1)).max()
    return {"X": X, "y": y, "lambdas": float(largest) * np.geomspace(1, 1e-4, 100)}


def fit_chain(data):
    D = np.diff(np.eye(data["X"].shape[1]), axis=0)
    return GeneralizedLasso.from_arrays(data["X"], data["y"], D=D, intercept=False).path(data["lambdas"])


def chain_error(data, coefs):
    """The worst KKT residual, relative to λ."""
    X, steps = data["X"], np.diff(coefs, axis=0)
    gradient = X.T @ (data["y"][:, None] - X @ coefs) / len(X) / data["lambdas"]
    dual = running_sums(gradient, 1)
    violation = np.where(np.abs(steps) > 1e-9, np.abs(dual - np.sign(steps)), np.abs(dual) - 1)
    return max(violation.max(), np.abs(gradient.sum(axis=0)).max())


def without_polynomial(values, order):
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, len(values)), order + 1))[0]
    return values - basis @ (basis.T @ values)


def trend_data(n, order):
    """glmgen's default grid: 50 values, down to 1e-5 of the largest."""
    place = np.arange(n) / n
    y = np.sin(12 * place) + (place > 0.5) + 0.3 * np.random.default_rng(0).normal(size=n)
    largest = np.abs(running_sums(without_polynomial(y, order), order + 1)).max() / n
    return {"t": np.arange(1.0, n + 1), "y": y, "lambdas": float(largest) * np.geomspace(1, 1e-5, 50)}


def trend_error(order, data, trends):
    """The worst duality gap, as a share of the objective."""
    y, gaps = data["y"], []
    for lam, trend in zip(len(y) * data["lambdas"], trends.T, strict=True):
        jumps = np.abs(np.diff(trend, order + 1))
        # Differences of rounded values are not jumps, and the largest λ would multiply them by 1e10.
        objective = np.sum((y - trend) ** 2) / 2 + lam * jumps[jumps > 1e-14 * np.abs(trend).max()].sum()
        residual = without_polynomial(y - trend, order)
        residual *= min(1, float(lam / np.abs(running_sums(residual, order + 1)).max()))
        gaps.append(abs(1 - (residual @ y - residual @ residual / 2) / objective))
    return max(gaps)


def coefficients(path):
    return path.coefs.to_numpy()


def trend_duel(n, order, target):
    def fit(data):
        return TrendFilter.from_arrays(data["t"], data["y"], order=order).path(data["lambdas"])

    # Without thinning, which would merge neighbouring points and solve another problem.
    run = f"trendfilter(t, y, k = {order}L, lambda = length(y) * lambdas, thinning = FALSE)"
    return Duel(
        f"trend filter, order {order}, {n:,} points",
        target,
        partial(trend_data, n, order),
        InPython("shrinkpath", fit, coefficients),
        [InR("glmgen", run, "fit$beta")],
        partial(trend_error, order),
    )


DUELS = [
    Duel(
        "chain-fused lasso 500 × 200",
        20,
        chain_data,
        InPython("shrinkpath", fit_chain, coefficients),
        [InR("genlasso", "fusedlasso1d(y, X = X)", "coef(fit, lambda = length(y) * lambdas)$beta")],
        chain_error,
    ),
    trend_duel(100_000, 0, 2),
    trend_duel(100_000, 1, 4),
    trend_duel(10_000, 2, 4),
]
