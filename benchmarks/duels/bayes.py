"""The Bayesian lasso and the horseshoe. Times are for each effective draw of the slowest coefficient or σ.

An answer is draws by chain, draw and quantity. Its error is its largest R̂ less 1. The peers run one chain, of
about the length at which ours stops on tall data.
"""

import itertools
from functools import partial

import numpy as np
from sklearn.datasets import load_diabetes

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import BayesianLasso
from shrinkpath.methods.bayesian.convergence import mixing

WARM_UP, DRAWS = 200, 4000


def diabetes():
    """With the products and squares of its columns. The second has two values, so its square is left out."""
    X, y = load_diabetes(return_X_y=True)
    pairs = [pair for pair in itertools.combinations_with_replacement(range(10), 2) if pair != (1, 1)]
    return {"X": np.column_stack([X, *(X[:, i] * X[:, j] for i, j in pairs)]), "y": y}


def wide(n=100, p=1000):
    random = np.random.default_rng(0)
    X = np.sqrt(0.5) * (random.standard_normal((n, p)) + random.standard_normal((n, 1)))
    signal = X @ ((-1.0) ** np.arange(p) * np.exp(-np.arange(p) / 10))
    return {"X": X, "y": signal + random.normal(0, signal.std() / 3, n)}


def ours(prior, data):
    return BayesianLasso.from_arrays(data["X"], data["y"], prior=prior).sample()


def our_draws(posterior):
    return np.dstack([posterior.draws["coef"][..., 1:], posterior.draws["sigma"]])


def as_one_chain(matrix):
    return f"{{m <- {matrix}; array(m, c(1, dim(m)))}}"


def monomvn(prior):
    call = "blasso(X, y, rd = c(1, 1.78)" if prior == "laplace" else "bhs(X, y"
    run = f"{call}, T = {WARM_UP + DRAWS}, RJ = FALSE, thin = 1, verb = 0)"
    return InR("monomvn", run, as_one_chain(f"cbind(fit$beta, sqrt(fit$s2))[-(1:{WARM_UP}), ]"))


def bayesreg(prior):
    name = "lasso" if prior == "laplace" else "hs"
    run = f'bayesreg(y ~ ., frame, prior = "{name}", n.samples = {DRAWS}, burnin = {WARM_UP}, thin = 1, n.cores = 1)'
    return InR("bayesreg", run, as_one_chain("cbind(t(fit$beta), sqrt(c(fit$sigma2)))"), "frame <- data.frame(X, y)")


def diagnosed(draws):
    return mixing(draws, np.arange(draws.shape[2]))


def duel(name, target, data, prior, peers):
    return Duel(
        f"Bayesian {prior}, {name}",
        target,
        data,
        InPython("shrinkpath", partial(ours, prior), our_draws),
        [peer(prior) for peer in peers],
        error=lambda data, draws: diagnosed(draws).r_hat.max() - 1,
        work=lambda data, draws: diagnosed(draws).ess.min(),
    )


# monomvn factors a matrix of the columns' size in every iteration, so it does not race on wide data.
DUELS = [
    *(duel("442 × 64", 4, diabetes, prior, [monomvn, bayesreg]) for prior in ("laplace", "horseshoe")),
    *(duel("100 × 1,000", 30, wide, prior, [bayesreg]) for prior in ("laplace", "horseshoe")),
]
