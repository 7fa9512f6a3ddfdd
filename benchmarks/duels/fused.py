"""Fused terms in a Poisson pricing model, with λ chosen by five-fold cross-validation."""

import numpy as np
import pandas as pd

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import Lasso

LEVELS = (50, 30, 20, 15, 10, 6)  # of each rating factor
# Both sides penalise the unscaled differences between neighbours, so they share this grid.
LAMBDAS = np.geomspace(1e-2, 1e-5, 50)


def policies(n=100_000):
    random = np.random.default_rng(0)
    codes = np.column_stack([random.integers(count, size=n) for count in LEVELS])
    share = codes / LEVELS
    eta = -1.5 + 0.5 * (share[:, 0] < 0.15) + 0.4 * share[:, 1] + 0.3 * (share[:, 2] > 0.6) - 0.2 * (share[:, 3] > 0.3)
    exposure = random.uniform(0.2, 1, n)
    return {"codes": codes, "exposure": exposure, "claims": random.poisson(exposure * np.exp(eta)), "lambdas": LAMBDAS}


def cross_validate(data):
    frame = pd.DataFrame(data["codes"]).add_prefix("x")
    terms = " + ".join(f"fused({name})" for name in frame)
    frame = frame.assign(claims=data["claims"], exposure=data["exposure"])
    model = Lasso(f"claims ~ offset(log(exposure)) + {terms}", frame, family="poisson", standardize=False)
    return model.cv(5, lambdas=data["lambdas"]).at("min")


def kkt_residual(data, answer):
    """Over λ, for an answer that holds λ, the intercept, and each factor's steps."""
    lam, intercept, steps = answer[0], answer[1], answer[2:]
    by_factor = np.split(steps, np.cumsum(np.subtract(LEVELS, 1))[:-1])
    codes = data["codes"].T
    eta = intercept + sum(np.append(0, np.cumsum(own))[x] for own, x in zip(by_factor, codes, strict=True))
    residual = (data["exposure"] * np.exp(eta) - data["claims"]) / len(eta)
    gradient = np.concatenate([np.cumsum(np.bincount(x, residual)[::-1])[::-1][1:] for x in codes])
    violation = np.where(steps == 0, np.abs(gradient) - lam, np.abs(gradient + lam * np.sign(steps)))
    return max(violation.max(), abs(residual.sum())) / lam


SMURF = InR(
    "smurf",
    setup="""{
        frame <- data.frame(lapply(as.data.frame(codes), factor), claims = as.vector(claims))
        terms <- sprintf('p(V%d, pen = "flasso")', seq_len(ncol(codes)))
        cores <- as.integer(Sys.getenv("OMP_NUM_THREADS", parallel::detectCores()))
        control <- list(lambda.vector = lambdas, k = 5L, reest = FALSE, ncores = cores)
    }""",
    run="""glmsmurf(reformulate(terms, "claims"), poisson(), frame, offset = log(exposure), lambda = "cv.dev",
        pen.weights = "eq", control = control)""",
    answer="""{
        effects <- split(coef(fit)[-1], rep(seq_len(ncol(codes)), apply(codes, 2, max)))
        c(fit$lambda, coef(fit)[1], unlist(lapply(effects, function(own) diff(c(0, own)))))
    }""",
)

DUELS = [
    Duel(
        "fused terms, Poisson CV, 100,000 rows",
        20,
        policies,
        InPython("shrinkpath", cross_validate, lambda fit: np.append(fit.lam, fit.coef)),
        [SMURF],
        kkt_residual,
    )
]
DRAWS = []  # smurf takes too long for the sweep
