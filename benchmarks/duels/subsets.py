"""Best subsets and stepwise selection. An answer marks the columns of each model."""

from functools import partial

import numpy as np
from scipy import special

from benchmarks.data import standardized_columns
from benchmarks.draws import draw_dense, pick
from benchmarks.duel import Duel, InPython, InR
from benchmarks.workloads import Workload
from shrinkpath import BestSubset, Stepwise

SIGNALS = 10
MOST_FOR_LEAPS = 30  # columns; beyond them its exhaustive search takes seconds, and is far behind lmSubsets
NAME_COLUMNS = 'colnames(X) <- paste0("x", seq_len(ncol(X)))'


def simulated(workload):
    rng = np.random.default_rng(workload.seed)
    X = standardized_columns(workload, rng)
    count = min(SIGNALS, workload.p // 2)
    eta = X[:, rng.choice(workload.p, count, replace=False)] @ rng.normal(size=count)
    eta *= 2 / eta.std()
    y = rng.binomial(1, special.expit(eta)) if workload.family == "binomial" else rng.normal(eta)
    return {"X": X, "y": y.astype(float)}


def members(path):
    """By size from 1, and by column: whether the column is in the model."""
    return path.coefs.to_numpy()[1:, 1:].T != 0


def _centred_products(data):
    X, y = data["X"] - data["X"].mean(axis=0), data["y"] - data["y"].mean()
    return X.T @ X, X.T @ y, y @ y


def best_exchange(data, answer):
    """The largest share of any size's RSS that exchanging one column would save. It is 0 for best subsets."""
    gram, products, total = _centred_products(data)

    def rss(columns):
        return total - products[columns] @ np.linalg.solve(gram[np.ix_(columns, columns)], products[columns])

    worst = 0.0
    for row in answer.astype(bool):
        inside = np.flatnonzero(row)
        rivals = [rss(np.where(inside == out, new, inside)) for out in inside for new in np.flatnonzero(~row)]
        worst = max(worst, 1 - min(rivals, default=np.inf) / rss(inside))
    return worst


def wrong_steps(data, answer):
    """The share of sizes whose model is not that of plain forward steps."""
    gram, products, _ = _centred_products(data)
    inside, wrong = np.zeros(len(gram), bool), 0
    for row in answer.astype(bool):
        best = np.argmax(np.where(inside, -1, products**2 / np.where(inside, 1, gram.diagonal())))
        inside[best] = True
        products = products - gram[best] * products[best] / gram[best, best]
        gram = gram - np.outer(gram[best], gram[best] / gram[best, best])
        wrong += (row != inside).any()
    return wrong / len(answer)


def best_removal(data, answer):
    """The most that dropping one column would lower the logistic AIC. It is 0 where backward steps end."""

    def aic(columns):
        design, y = np.c_[np.ones(len(data["y"])), data["X"][:, columns]], data["y"]
        coefs = np.zeros(design.shape[1])
        for _ in range(12):
            mu = special.expit(design @ coefs)
            coefs += np.linalg.solve(design.T * (mu * (1 - mu)) @ design, design.T @ (y - mu))
        return 2 * np.logaddexp(0, (1 - 2 * y) * (design @ coefs)).sum() + 2 * len(coefs)

    inside = np.flatnonzero(answer)
    return max(0, aic(inside) - min((aic(inside[inside != out]) for out in inside), default=np.inf))


def leaps(method):
    run = f'regsubsets(X, y, nvmax = ncol(X), method = "{method}", really.big = TRUE)'
    return InR("leaps", run, "summary(fit)$which[, -1] + 0", NAME_COLUMNS)


def duel(name, workload, target, ours, peers, error):
    label = f"{name}, {workload.data_label}"
    return Duel(label, target, partial(simulated, workload), ours, peers, error, seed=workload.seed)


def best_subset_duel(workload, target=None):
    ours = InPython("shrinkpath", lambda data: BestSubset.from_arrays(data["X"], data["y"]).path(), members)
    peers = [InR("lmSubsets", "lmSubsets(X, y)", "as.matrix(na.omit(fit$subset))[, -1] + 0", NAME_COLUMNS)]
    if workload.p <= MOST_FOR_LEAPS:
        peers.append(leaps("exhaustive"))
    return duel("best subset", workload, target, ours, peers, best_exchange)


def forward_duel(workload, target=None):
    ours = InPython("shrinkpath", lambda data: Stepwise.from_arrays(data["X"], data["y"]).path(), members)
    return duel("forward steps", workload, target, ours, [leaps("forward")], wrong_steps)


def backward_duel(workload, target=None):
    ours = InPython(
        "shrinkpath",
        lambda data: Stepwise.from_arrays(data["X"], data["y"], family="binomial", direction="backward").fit("aic"),
        lambda fit: fit.coef.to_numpy()[1:] != 0,
    )
    peer = InR(
        "MASS",
        'stepAIC(glm(y ~ ., binomial, frame), direction = "backward", trace = 0)',
        "(names(frame)[-1] %in% names(coef(fit))) + 0",
        "frame <- data.frame(y, X)",
    )
    return duel("logistic backward steps", workload, target, ours, [peer], best_removal)


def draw_best_subset(rng):
    return best_subset_duel(draw_dense(rng, lambda n, p: 2 * p <= n <= 20_000 and p <= 45))


def draw_steps(rng):
    if pick(rng, "forward", "backward") == "forward":
        return forward_duel(draw_dense(rng, lambda n, p: 2 * p <= n and n * p <= 2_000_000 and p <= 500))
    # Twenty rows to a column keep the full model's classes from separating.
    return backward_duel(draw_dense(rng, lambda n, p: 20 * p <= n and n * p**2 <= 1_000_000, "binomial"))


DUELS = [
    best_subset_duel(Workload("gaussian", 1000, 40), 2),
    best_subset_duel(Workload("gaussian", 1000, 50), 2),
    forward_duel(Workload("gaussian", 5000, 500), 5),
    backward_duel(Workload("binomial", 2000, 40), 30),
]
DRAWS = [draw_best_subset, draw_steps]
