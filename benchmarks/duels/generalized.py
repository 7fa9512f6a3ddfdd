"""The generalised lasso against genlasso, and trend filtering against glmgen. Their λ is n times ours."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import optimize

from benchmarks.data import standardized_columns
from benchmarks.draws import draw_dense, draw_seed, draw_size, pick
from benchmarks.duel import Duel, InPython, InR
from benchmarks.workloads import Workload
from shrinkpath import GeneralizedLasso, TrendFilter

# The longest series of each order that glmgen filters in a few seconds.
MOST_POINTS = {0: 300_000, 1: 10_000, 2: 5_000}


def running_sums(residuals, count):
    """The u with Dᵀu = residuals, for differences taken `count` times, in extended precision."""
    dual = residuals.astype(np.longdouble)
    for _ in range(count):
        dual = -np.cumsum(dual, axis=0)[:-1]
    return dual


def neighbours(height, width):
    """The differences between neighbours on a lattice, which is a chain if its height is 1."""
    across, down = (np.diff(np.eye(size), axis=0) for size in (width, height))
    return np.vstack([np.kron(np.eye(height), across), np.kron(down, np.eye(width))])


def fused_data(workload, height):
    """The coefficients are constant on each quarter of the columns."""
    rng = np.random.default_rng(workload.seed)
    n, p = workload.n, workload.p
    X, D = standardized_columns(workload, rng), neighbours(height, p // height)
    y = X @ np.array([0.0, 1, 0, -1])[4 * np.arange(p) // p] + 3 * rng.normal(size=n)
    level = X.sum(axis=1)
    gradient = X.T @ (y - level * (level @ y) / (level @ level)) / n
    largest = np.abs(np.linalg.lstsq(D.T, gradient)[0]).max()
    return {"X": X, "y": y, "D": D, "lambdas": largest * np.geomspace(1, 1e-4, 100)}


def fit_fused(data):
    return GeneralizedLasso.from_arrays(data["X"], data["y"], D=data["D"], intercept=False).path(data["lambdas"])


def fused_error(data, coefs):
    """The worst KKT residual relative to λ, with the multipliers in [−1, 1] that suit the fused pairs best."""
    X, D, worst = data["X"], data["D"], 0.0
    gradients = X.T @ (data["y"][:, None] - X @ coefs) / len(X) / data["lambdas"]
    for gradient, steps in zip(gradients.T, (D @ coefs).T, strict=True):
        fused = np.abs(steps) <= 1e-9
        residual = gradient - D[~fused].T @ np.sign(steps[~fused])
        if fused.any():
            residual = optimize.lsq_linear(D[fused].T, residual, (-1, 1), method="bvls").fun
        worst = max(worst, np.abs(residual).max())
    return worst


def without_polynomial(values, order):
    basis = np.linalg.qr(np.vander(np.linspace(-1, 1, len(values)), order + 1))[0]
    return values - basis @ (basis.T @ values)


def trend_data(n, order, seed):
    """glmgen's default grid: 50 values, down to 1e-5 of the largest."""
    place = np.arange(n) / n
    y = np.sin(12 * place) + (place > 0.5) + 0.3 * np.random.default_rng(seed).normal(size=n)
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


def fused_duel(workload, target=None, height=1):
    name = "chain-fused lasso" if height == 1 else "lattice-fused lasso"
    run = "fusedlasso1d(y, X = X)" if height == 1 else "fusedlasso(y, X, D)"
    return Duel(
        f"{name}, {workload.data_label}",
        target,
        partial(fused_data, workload, height),
        InPython("shrinkpath", fit_fused, coefficients),
        [InR("genlasso", run, "coef(fit, lambda = length(y) * lambdas)$beta")],
        fused_error,
        seed=workload.seed,
    )


def trend_duel(n, order, target=None, seed=0):
    def fit(data):
        return TrendFilter.from_arrays(data["t"], data["y"], order=order).path(data["lambdas"])

    # Without thinning, which would merge neighbouring points and solve another problem.
    run = f"trendfilter(t, y, k = {order}L, lambda = length(y) * lambdas, thinning = FALSE)"
    return Duel(
        f"trend filter, order {order}, {n:,} points",
        target,
        partial(trend_data, n, order, seed),
        InPython("shrinkpath", fit, coefficients),
        [InR("glmgen", run, "fit$beta")],
        partial(trend_error, order),
        seed=seed,
    )


def draw_fused(rng):
    # genlasso adds a ridge penalty unless the columns are independent.
    workload = draw_dense(rng, lambda n, p: 2 * p <= n <= 2_000 and p <= 80)
    height = pick(rng, 1, math.isqrt(workload.p))
    return fused_duel(replace(workload, p=workload.p // height * height), height=height)


def draw_trend(rng):
    order = pick(rng, *MOST_POINTS)
    return trend_duel(draw_size(rng, 50, MOST_POINTS[order]), order, seed=draw_seed(rng))


DUELS = [
    fused_duel(Workload("gaussian", 500, 200), 20),
    trend_duel(100_000, 0, 2),
    trend_duel(100_000, 1, 4),
    trend_duel(10_000, 2, 4),
]
DRAWS = [draw_fused, draw_trend]
