"""The median and Huber lasso against hqreg, hdqr, conquer and quantreg, on one grid and standardised columns.

The error is the objective's largest relative excess over that of a fit certified to 1e-9. An answer has a column for
each λ, with the intercept first.
"""

import numpy as np

from benchmarks.duel import Duel, InPython, InR
from shrinkpath import Lasso
from shrinkpath.families import Huber, Quantile

DELTA = 1.5
# Where hqreg's own grid ends, as a share of its start.
MIN_RATIO = 0.05
REFERENCE_TOL = 1e-9


def check_loss(residuals):
    return np.abs(residuals) / 2


def huber_loss(residuals):
    clipped = residuals.clip(-DELTA, DELTA)
    return clipped * (residuals - clipped / 2)


def objectives(data, coefs, loss):
    residuals = data["y"][:, None] - coefs[0] - data["X"] @ coefs[1:]
    return loss(residuals).mean(axis=0) + data["lambdas"] * np.abs(coefs[1:]).sum(axis=0)


def study(n, p, family, loss, points):
    """Correlation 0.5, twenty effects of falling size, and Student's t noise with 3 degrees of freedom."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X[:, :20] @ (-np.exp(-0.1)) ** np.arange(20) + rng.standard_t(3, n)
    model = Lasso.from_arrays(X, y, family=family, tol=REFERENCE_TOL)
    lambdas = model.path(n_lambdas=1).lambdas[0] * np.geomspace(1, MIN_RATIO, 100)[points]
    data = {"X": X, "y": y, "lambdas": lambdas}
    return data | {"best": objectives(data, model.path(lambdas).coefs.to_numpy(), loss)}


def duel(name, n, p, target, family, loss, peers, points=slice(None)):
    def excess(data, answer):
        return max((objectives(data, answer.reshape(p + 1, -1), loss) / data["best"] - 1).max(), 0)

    return Duel(
        f"{name} {n:,} x {p:,}",
        target,
        lambda: study(n, p, family, loss, points),
        InPython(
            "shrinkpath",
            lambda data: Lasso.from_arrays(data["X"], data["y"], family=family).path(data["lambdas"]),
            lambda path: path.coefs,
        ),
        peers,
        excess,
    )


HQREG = InR("hqreg", 'hqreg(X, y, method = "quantile", tau = 0.5, lambda = lambdas)', "fit$beta")
HDQR = InR("hdqr", "hdqr(X, y, tau = 0.5, lambda = lambdas, lam2 = 0)", "as.matrix(coef(fit))")
# conquer sorts its λ upward.
CONQUER = InR(
    "conquer", "conquer.reg(X, y, lambda = lambdas, tau = 0.5)", "as.matrix(fit$coeff)[, rev(seq_along(lambdas))]"
)
QUANTREG = InR(
    "quantreg", "rq.fit.lasso(design, y, 0.5, 2 * length(y) * lambdas)", "fit$coefficients", "design <- cbind(1, X)"
)
HQREG_HUBER = InR("hqreg", f'hqreg(X, y, method = "huber", gamma = {DELTA}, lambda = lambdas / {DELTA})', "fit$beta")

DUELS = [
    *(
        duel("median", n, p, target, Quantile(), check_loss, [HQREG, HDQR, CONQUER])
        for n, p, target in [(500, 20, 1.5), (5000, 100, 3), (50_000, 50, 5), (200, 5000, 10)]
    ),
    duel("median at one lambda", 5000, 100, 2, Quantile(), check_loss, [QUANTREG], points=slice(-1, None)),
    *(
        duel("Huber", n, p, target, Huber(DELTA), huber_loss, [HQREG_HUBER])
        for n, p, target in [(20_000, 200, 5), (200, 10_000, 3)]
    ),
]
