"""Best subsets and stepwise selection. An answer marks the columns of each model."""

from functools import partial

import numpy as np
from scipy import special

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import BestSubset, Stepwise

CORRELATION = 0.5
SIGNALS = 10


def simulated(n, p, logistic=False):
    rng = np.random.default_rng(0)
    X = np.sqrt(1 - CORRELATION) * rng.normal(size=(n, p)) + np.sqrt(CORRELATION) * rng.normal(size=(n, 1))
    eta = X[:, rng.choice(p, SIGNALS, replace=False)] @ rng.normal(size=SIGNALS)
    eta *= 2 / eta.std()
    return {"X": X, "y": rng.binomial(1, special.expit(eta)).astype(float) if logistic else eta + rng.normal(size=n)}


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
    return max(0, aic(inside) - min(aic(inside[inside != out]) for out in inside))


def leaps(method):
    run = f'regsubsets(X, y, nvmax = ncol(X), method = "{method}", really.big = TRUE)'
    return InR("leaps", run, "summary(fit)$which[, -1] + 0", 'colnames(X) <- paste0("x", seq_len(ncol(X)))')


OURS_BEST = InPython("shrinkpath", lambda data: BestSubset.from_arrays(data["X"], data["y"]).path(), members)
LM_SUBSETS = InR(
    "lmSubsets",
    "lmSubsets(X, y)",
    "as.matrix(na.omit(fit$subset))[, -1] + 0",
    'colnames(X) <- paste0("x", seq_len(ncol(X)))',
)

DUELS = [
    Duel(
        "best subset 1,000 x 40",
        2,
        partial(simulated, 1000, 40),
        OURS_BEST,
        [LM_SUBSETS, leaps("exhaustive")],
        best_exchange,
    ),
    Duel("best subset 1,000 x 50", 2, partial(simulated, 1000, 50), OURS_BEST, [LM_SUBSETS], best_exchange),
    Duel(
        "forward steps 5,000 x 500",
        5,
        partial(simulated, 5000, 500),
        InPython("shrinkpath", lambda data: Stepwise.from_arrays(data["X"], data["y"]).path(), members),
        [leaps("forward")],
        wrong_steps,
    ),
    Duel(
        "logistic backward steps 2,000 x 40",
        30,
        partial(simulated, 2000, 40, logistic=True),
        InPython(
            "shrinkpath",
            lambda data: Stepwise.from_arrays(data["X"], data["y"], family="binomial", direction="backward").fit("aic"),
            lambda fit: fit.coef.to_numpy()[1:] != 0,
        ),
        [
            InR(
                "MASS",
                'stepAIC(glm(y ~ ., binomial, frame), direction = "backward", trace = 0)',
                "(names(frame)[-1] %in% names(coef(fit))) + 0",
                "frame <- data.frame(y, X)",
            )
        ],
        best_removal,
    ),
]
