"""The quantile and Huber lasso against hqreg, hdqr, conquer and quantreg, on one grid and standardised columns.

The error is the objective's largest relative excess over that of a fit certified to 1e-9. An answer has a column for
each λ that was reached, with the intercept first.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.data import falling_signal, standardized_columns
from benchmarks.draws import draw_dense, pick
from benchmarks.duel import Duel, InPython, InR
from benchmarks.workloads import Workload
from shrinkpath import Lasso
from shrinkpath.families import Huber, Quantile

DELTA = 1.5
# Where hqreg's own grid ends, as a share of its start.
MIN_RATIO = 0.05
REFERENCE_TOL = 1e-9
SIGNALS = 20


def check_loss(tau, residuals):
    return residuals * np.where(residuals < 0, tau - 1, tau)


def huber_loss(delta, residuals):
    clipped = residuals.clip(-delta, delta)
    return clipped * (residuals - clipped / 2)


def objectives(data, coefs, loss):
    residuals = data["y"][:, None] - coefs[0] - data["X"] @ coefs[1:]
    return loss(residuals).mean(axis=0) + data["lambdas"][: coefs.shape[1]] * np.abs(coefs[1:]).sum(axis=0)


def study(workload, family, loss):
    """The noise is Student's t with 3 degrees of freedom. A single λ is the grid's last."""
    rng = np.random.default_rng(workload.seed)
    X = standardized_columns(workload, rng)
    y = falling_signal(X[:, :SIGNALS]) + rng.standard_t(3, workload.n)
    model = Lasso.from_arrays(X, y, family=family, tol=REFERENCE_TOL)
    grid = model.path(n_lambdas=1).lambdas[0] * np.geomspace(1, MIN_RATIO, 100)
    data = {"X": X, "y": y, "lambdas": grid[-1:] if workload.task == "single" else grid}
    return data | {"best": objectives(data, model.path(data["lambdas"]).coefs.to_numpy(), loss)}


def duel(name, workload, target, family, loss, peers):
    def excess(data, answer):
        found = objectives(data, answer.reshape(workload.p + 1, -1), loss)
        return max((found / data["best"][: len(found)] - 1).max(), 0)

    return Duel(
        f"{name}, {workload.data_label}",
        target,
        partial(study, workload, family, loss),
        InPython(
            "shrinkpath",
            lambda data: Lasso.from_arrays(data["X"], data["y"], family=family).path(data["lambdas"]),
            lambda path: path.coefs,
        ),
        peers,
        excess,
        seed=workload.seed,
    )


def quantile_duel(workload, target=None, tau=0.5, conquer=True):
    name = "median" if tau == 0.5 else f"quantile {tau}"
    if workload.task == "single":
        name += " at one λ"
        run = f"rq.fit.lasso(design, y, {tau}, 2 * length(y) * lambdas)"
        peers = [InR("quantreg", run, "fit$coefficients", "design <- cbind(1, X)")]
    else:
        shared = f"X, y, tau = {tau}, lambda = lambdas"
        peers = [
            InR("hqreg", f'hqreg({shared}, method = "quantile")', "fit$beta"),
            InR("hdqr", f"hdqr({shared}, lam2 = 0)", "as.matrix(coef(fit))"),
        ]
        if conquer:  # which sorts its λ upward
            peers.append(InR("conquer", f"conquer.reg({shared})", "as.matrix(fit$coeff)[, rev(seq_along(lambdas))]"))
    return duel(name, workload, target, Quantile(tau), partial(check_loss, tau), peers)


def huber_duel(workload, target=None, delta=DELTA):
    name = "Huber" if delta == DELTA else f"Huber, delta {delta}"
    peer = InR("hqreg", f'hqreg(X, y, method = "huber", gamma = {delta}, lambda = lambdas / {delta})', "fit$beta")
    return duel(name, workload, target, Huber(delta), partial(huber_loss, delta), [peer])


def draw_quantile(rng):
    workload = draw_dense(rng, lambda n, p: n * p <= 150_000 and n * p * min(n, p) <= 3_000_000)
    if workload.n > workload.p:  # quantreg factors a matrix of the columns' size
        workload = replace(workload, task=pick(rng, "single", "path", "path"))
    # conquer takes seconds for a path on even the smallest data.
    return quantile_duel(workload, tau=pick(rng, 0.1, 0.25, 0.5, 0.5, 0.9), conquer=False)


def draw_huber(rng):
    return huber_duel(draw_dense(rng, lambda n, p: n * p <= 2_000_000), delta=pick(rng, 0.5, DELTA, 3))


DUELS = [
    quantile_duel(Workload("gaussian", 500, 20), 1.5),
    quantile_duel(Workload("gaussian", 5000, 100), 3),
    quantile_duel(Workload("gaussian", 50_000, 50), 5),
    quantile_duel(Workload("gaussian", 200, 5000), 10),
    quantile_duel(Workload("gaussian", 5000, 100, task="single"), 2),
    huber_duel(Workload("gaussian", 20_000, 200), 5),
    huber_duel(Workload("gaussian", 200, 10_000), 3),
]
DRAWS = [draw_quantile, draw_huber]
