"""The Bayesian lasso and the horseshoe. Times are for each effective draw of the slowest coefficient or σ.

An answer is draws by chain, draw and quantity. Its error is its largest R̂ less 1. The peers run one chain, of
about the length at which ours stops on tall data.
"""

import itertools
from functools import partial

import numpy as np
from sklearn.datasets import load_diabetes

from benchmarks.data import falling_signal, noisy_response, standardized_columns
from benchmarks.draws import draw_dense, pick
from benchmarks.duel import Duel, InPython, InR
from benchmarks.workloads import Workload
from shrinkpath import BayesianLasso
from shrinkpath.methods.bayesian.convergence import mixing

WARM_UP, KEPT = 200, 4000
PRIOR_LABELS = {"laplace": "Bayesian lasso", "horseshoe": "Bayesian horseshoe"}


def diabetes():
    """With the products and squares of its columns. The second has two values, so its square is left out."""
    X, y = load_diabetes(return_X_y=True)
    pairs = [pair for pair in itertools.combinations_with_replacement(range(10), 2) if pair != (1, 1)]
    return {"X": np.column_stack([X, *(X[:, i] * X[:, j] for i, j in pairs)]), "y": y}


def simulated(workload):
    rng = np.random.default_rng(workload.seed)
    X = standardized_columns(workload, rng)
    return {"X": X, "y": noisy_response("gaussian", falling_signal(X), rng)}


def ours(prior, data):
    return BayesianLasso.from_arrays(data["X"], data["y"], prior=prior).sample()


def our_draws(posterior):
    return np.dstack([posterior.draws["coef"][..., 1:], posterior.draws["sigma"]])


def as_one_chain(matrix):
    return f"{{m <- {matrix}; array(m, c(1, dim(m)))}}"


def monomvn(prior):
    call = "blasso(X, y, rd = c(1, 1.78)" if prior == "laplace" else "bhs(X, y"
    run = f"{call}, T = {WARM_UP + KEPT}, RJ = FALSE, thin = 1, verb = 0)"
    return InR("monomvn", run, as_one_chain(f"cbind(fit$beta, sqrt(fit$s2))[-(1:{WARM_UP}), ]"))


def bayesreg(prior):
    name = "lasso" if prior == "laplace" else "hs"
    run = f'bayesreg(y ~ ., frame, prior = "{name}", n.samples = {KEPT}, burnin = {WARM_UP}, thin = 1, n.cores = 1)'
    return InR("bayesreg", run, as_one_chain("cbind(t(fit$beta), sqrt(c(fit$sigma2)))"), "frame <- data.frame(X, y)")


def diagnosed(draws):
    return mixing(draws, np.arange(draws.shape[2]))


def duel(workload, prior, target=None, data=None):
    # monomvn factors a matrix of the columns' size in every iteration, so it does not race on wide data.
    peers = [monomvn, bayesreg] if workload.n > workload.p else [bayesreg]
    return Duel(
        f"{PRIOR_LABELS[prior]}, {workload.data_label}",
        target,
        data or partial(simulated, workload),
        InPython("shrinkpath", partial(ours, prior), our_draws),
        [peer(prior) for peer in peers],
        error=lambda data, draws: diagnosed(draws).r_hat.max() - 1,
        work=lambda data, draws: diagnosed(draws).ess.min(),
        seed=workload.seed,
    )


def draw(rng):
    return duel(draw_dense(rng, lambda n, p: p <= 70 and n * p <= 30_000), pick(rng, *PRIOR_LABELS))


DUELS = [
    *(duel(Workload("gaussian", 442, 64), prior, 4, diabetes) for prior in PRIOR_LABELS),
    *(duel(Workload("gaussian", 100, 1000), prior, 30) for prior in PRIOR_LABELS),
]
DRAWS = [draw]
