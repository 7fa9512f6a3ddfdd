"""MCP, SCAD and the sparse-group lasso. An answer has a column for each λ that was reached, with the intercept first.

Its error is its largest KKT violation relative to λ. Everyone gets the λ of our default path, which for a concave
penalty on wide logistic data ends at separation.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from benchmarks.data import falling_signal, noisy_response, standardized_columns
from benchmarks.draws import draw_dense, pick
from benchmarks.duel import Duel, InPython, InR
from benchmarks.workloads import FAMILY_LABELS, Workload
from shrinkpath import MCP, SCAD, Lasso

CONCAVITY = 3
SPARSITY, GROUP_SIZE = 0.5, 5
TALL, WIDE = (20_000, 200), (200, 10_000)


def simulated(model, workload):
    rng = np.random.default_rng(workload.seed)
    X = standardized_columns(workload, rng)
    data = {"X": X, "y": noisy_response(workload.family, falling_signal(X), rng)}
    return data | {"lambdas": model(data).path().lambdas}


def slopes(family, data, answer):
    """The coefficients, the loss's gradient in them, and the λ."""
    eta = data["X"] @ answer[1:] + answer[0]
    residuals = (eta if family == "gaussian" else special.expit(eta)) - data["y"][:, None]
    return answer[1:], data["X"].T @ residuals / len(eta), data["lambdas"][: answer.shape[1]]


def penalty_slope(penalty, concavity, lambdas, size):
    if penalty is MCP:
        return np.maximum(lambdas - size / concavity, 0)
    return np.clip((concavity * lambdas - size) / (concavity - 1), 0, lambdas)


def concave_error(family, penalty, concavity, data, answer):
    """Each package scales the logistic concavity in its own way, so this is the least error under any of the three."""
    theta, gradient, lambdas = slopes(family, data, answer)
    curvatures = [1.0]
    if family == "binomial":
        fitted = special.expit(data["X"] @ theta + answer[0])
        curvatures += [data["y"].var(), (data["X"] ** 2).T @ (fitted * (1 - fitted)) / len(fitted)]
    errors = []
    for curvature in curvatures:
        slope = penalty_slope(penalty, concavity, lambdas, curvature * np.abs(theta))
        violation = np.where(theta == 0, np.abs(gradient) - slope, np.abs(gradient + slope * np.sign(theta)))
        errors.append((violation / lambdas).max())
    return min(errors)


def sparse_group_error(family, sparsity, size, data, answer):
    theta, gradient, lambdas = slopes(family, data, answer)
    own, shared = sparsity * lambdas, (1 - sparsity) * np.sqrt(size) * lambdas
    gradient += np.where(theta == 0, -gradient.clip(-own, own), own * np.sign(theta))
    theta, gradient = (values.reshape(-1, size, len(lambdas)) for values in (theta, gradient))
    norms = np.linalg.norm(theta, axis=1)
    residual = np.linalg.norm(gradient + shared * theta / np.where(norms > 0, norms, 1)[:, None], axis=1)
    return (np.where(norms > 0, residual, residual - shared) / lambdas).max()


def duel(name, options, workload, target, model, peers, error):
    return Duel(
        f"{name} {FAMILY_LABELS[workload.family]}, {workload.data_label}{options}",
        target,
        partial(simulated, model, workload),
        InPython("shrinkpath", lambda data: model(data).path(data["lambdas"]), lambda path: path.coefs),
        peers,
        error,
        seed=workload.seed,
    )


def concave_duel(workload, target=None, penalty=MCP, concavity=CONCAVITY):
    family, name = workload.family, penalty.__name__

    def model(data):
        return penalty.from_arrays(data["X"], data["y"], family=family, concavity=concavity)

    shared = f'X, y, family = "{family}", lambda = lambdas, gamma = {concavity}'
    stacked = "rbind(as.vector(fit$intercept), as.matrix(fit$beta))"
    peers = [
        InR("picasso", f'picasso({shared}, method = "{name.lower()}")', stacked),
        InR("ncvreg", f'ncvreg({shared}, penalty = "{name}", convex = FALSE, returnX = FALSE)', "fit$beta"),
    ]
    options = "" if (penalty, concavity) == (MCP, CONCAVITY) else f", concavity {concavity}"
    return duel(name, options, workload, target, model, peers, partial(concave_error, family, penalty, concavity))


def sparse_group_duel(workload, target=None, sparsity=SPARSITY, size=GROUP_SIZE):
    family = workload.family

    def model(data):
        groups = np.arange(workload.p) // size
        return Lasso.from_arrays(data["X"], data["y"], family=family, groups=groups, sparsity=sparsity)

    run = f'sparsegl(X, y, groups, family = "{family}", lambda = lambdas, asparse = {sparsity}, standardize = FALSE)'
    peers = [InR("sparsegl", run, "as.matrix(coef(fit))", f"groups <- (seq_len(ncol(X)) - 1) %/% {size} + 1")]
    options = "" if (sparsity, size) == (SPARSITY, GROUP_SIZE) else f", groups of {size}, sparsity {sparsity}"
    error = partial(sparse_group_error, family, sparsity, size)
    return duel("sparse-group", options, workload, target, model, peers, error)


def draw_data(rng):
    # Near a square, the end of the path takes the peers far longer than its entries suggest.
    def affordable(n, p):
        return n <= 20_000 and n * p <= 1_000_000 and n * p * min(n, p) <= 30_000_000

    return draw_dense(rng, affordable, pick(rng, "gaussian", "binomial"))


def draw_concave(rng):
    return concave_duel(draw_data(rng), penalty=pick(rng, MCP, SCAD), concavity=pick(rng, CONCAVITY, 3.7, 8))


def draw_sparse_group(rng):
    workload, size = draw_data(rng), pick(rng, 2, GROUP_SIZE, 10)
    groups = max(workload.p // size, 2)
    return sparse_group_duel(replace(workload, p=groups * size), sparsity=pick(rng, 0.05, SPARSITY, 0.95), size=size)


DUELS = [
    concave_duel(Workload("gaussian", *TALL), 8),
    concave_duel(Workload("gaussian", *WIDE), 2),
    concave_duel(Workload("binomial", *TALL), 3),
    concave_duel(Workload("binomial", *WIDE), 2),
    sparse_group_duel(Workload("gaussian", *TALL), 10),
    sparse_group_duel(Workload("gaussian", *WIDE), 3),
    sparse_group_duel(Workload("binomial", *TALL), 10),
    sparse_group_duel(Workload("binomial", *WIDE), 3),
]
DRAWS = [draw_concave, draw_sparse_group]
