"""MCP and the sparse-group lasso. An answer has a column for each λ that was reached, with the intercept first.

Its error is its largest KKT violation relative to λ. Everyone gets the λ of our default path, which for MCP on wide
logistic data ends at separation.
"""

from functools import partial

import numpy as np
from scipy import special

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import MCP, Lasso

CONCAVITY = 3
SPARSITY, GROUP_SIZE = 0.5, 5
TALL, WIDE = (20_000, 200), (200, 10_000)


def mcp(family, data):
    return MCP.from_arrays(data["X"], data["y"], family=family, concavity=CONCAVITY)


def sparse_group(family, data):
    groups = np.arange(data["X"].shape[1]) // GROUP_SIZE
    return Lasso.from_arrays(data["X"], data["y"], family=family, groups=groups, sparsity=SPARSITY)


def simulated(model, family, n, p):
    """Standardised columns with correlation 0.5."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n, p)) + random.standard_normal((n, 1))
    X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    signal = X @ ((-1.0) ** np.arange(p) * np.exp(-np.arange(p) / 10))
    signal /= signal.std()
    y = (
        3 * signal + random.standard_normal(n)
        if family == "gaussian"
        else random.binomial(1, special.expit(2 * signal))
    )
    data = {"X": X, "y": y.astype(float)}
    return data | {"lambdas": model(family, data).path().lambdas}


def ours(model, family):
    return InPython("shrinkpath", lambda data: model(family, data).path(data["lambdas"]), lambda path: path.coefs)


def slopes(family, data, answer):
    """The coefficients, the loss's gradient in them, and the λ."""
    eta = data["X"] @ answer[1:] + answer[0]
    residuals = (eta if family == "gaussian" else special.expit(eta)) - data["y"][:, None]
    return answer[1:], data["X"].T @ residuals / len(eta), data["lambdas"][: answer.shape[1]]


def mcp_error(family, data, answer):
    """Each package scales the logistic concavity in its own way, so this is the least error under any of the three."""
    theta, gradient, lambdas = slopes(family, data, answer)
    curvatures = [1.0]
    if family == "binomial":
        fitted = special.expit(data["X"] @ theta + answer[0])
        curvatures += [data["y"].var(), (data["X"] ** 2).T @ (fitted * (1 - fitted)) / len(fitted)]
    errors = []
    for curvature in curvatures:
        slope = np.maximum(lambdas - curvature * np.abs(theta) / CONCAVITY, 0)
        violation = np.where(theta == 0, np.abs(gradient) - slope, np.abs(gradient + slope * np.sign(theta)))
        errors.append((violation / lambdas).max())
    return min(errors)


def sparse_group_error(family, data, answer):
    theta, gradient, lambdas = slopes(family, data, answer)
    own, shared = SPARSITY * lambdas, (1 - SPARSITY) * np.sqrt(GROUP_SIZE) * lambdas
    gradient += np.where(theta == 0, -gradient.clip(-own, own), own * np.sign(theta))
    theta, gradient = (values.reshape(-1, GROUP_SIZE, len(lambdas)) for values in (theta, gradient))
    norms = np.linalg.norm(theta, axis=1)
    residual = np.linalg.norm(gradient + shared * theta / np.where(norms > 0, norms, 1)[:, None], axis=1)
    return (np.where(norms > 0, residual, residual - shared) / lambdas).max()


def mcp_peers(family):
    shared = f'X, y, family = "{family}", lambda = lambdas, gamma = {CONCAVITY}'
    return [
        InR("picasso", f'picasso({shared}, method = "mcp")', "rbind(as.vector(fit$intercept), as.matrix(fit$beta))"),
        InR("ncvreg", f"ncvreg({shared}, convex = FALSE, returnX = FALSE)", "fit$beta"),
    ]


def sparse_group_peers(family):
    run = f'sparsegl(X, y, groups, family = "{family}", lambda = lambdas, asparse = {SPARSITY}, standardize = FALSE)'
    setup = f"groups <- (seq_len(ncol(X)) - 1) %/% {GROUP_SIZE} + 1"
    return [InR("sparsegl", run, "as.matrix(coef(fit))", setup)]


def duel(name, model, peers, error, family, shape, target):
    return Duel(
        f"{name} {family} {shape[0]:,} × {shape[1]:,}",
        target,
        partial(simulated, model, family, *shape),
        ours(model, family),
        peers(family),
        partial(error, family),
    )


mcp_duel = partial(duel, "MCP", mcp, mcp_peers, mcp_error)
sparse_group_duel = partial(duel, "sparse-group", sparse_group, sparse_group_peers, sparse_group_error)

DUELS = [
    mcp_duel("gaussian", TALL, 8),
    mcp_duel("gaussian", WIDE, 2),
    mcp_duel("binomial", TALL, 3),
    mcp_duel("binomial", WIDE, 2),
    sparse_group_duel("gaussian", TALL, 10),
    sparse_group_duel("gaussian", WIDE, 3),
    sparse_group_duel("binomial", TALL, 10),
    sparse_group_duel("binomial", WIDE, 3),
]
