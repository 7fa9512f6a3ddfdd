"""The objective's optimality conditions in plain NumPy, sharing no code with the package."""

import numpy as np
from scipy import sparse, special, stats


def cox_risk_sets(y, w, eta, ties, strata):
    """For each event: its stratum, time and weight, the log of its risk set's sum, and each row's share of that."""
    start = y[:, 0] if y.shape[1] == 3 else np.full(len(y), -np.inf)
    stop, event = y[:, -2], (y[:, -1] == 1) & (w > 0)
    for stratum in np.unique(strata):
        inside = (strata == stratum) & (w > 0)
        for time in np.unique(stop[inside & event]):
            at_risk, dying = inside & (start < time) & (time <= stop), inside & event & (stop == time)
            top = eta[at_risk].max()
            risk = w * np.exp(np.where(at_risk, eta - top, -np.inf))
            for h in range(dying.sum()):
                share = risk * (1 - (ties == "efron") * h / dying.sum() * dying)
                yield stratum, time, w[dying].mean(), top + np.log(share.sum()), share / share.sum()


def cox_gradient(y, w, eta, ties, strata):
    expected = sum(weight * shares for _, _, weight, _, shares in cox_risk_sets(y, w, eta, ties, strata))
    return expected - w * (y[:, -1] == 1)


def row_gradient(family, y, w, eta, strata=None):
    """The derivative of the mean loss in η, which is (rows, outputs). The weights sum to 1."""
    name, _, detail = family.partition(":")
    if name == "cox":
        strata = np.zeros(len(y)) if strata is None else strata
        return cox_gradient(y, w, eta[:, 0], detail or "efron", strata)[:, None]
    y = y.reshape(len(y), -1)
    eta = np.where(w[:, None] > 0, eta, 0)
    if name == "multinomial":
        slope = special.softmax(eta, axis=1) - (y == np.unique(y))
    elif name in ("gaussian", "mgaussian"):
        slope = eta - y
    elif family == "binomial:probit":
        signs = 2 * y - 1
        slope = -signs * np.exp(stats.norm.logpdf(eta) - stats.norm.logcdf(signs * eta))
    elif family == "binomial:cloglog":
        slope = np.where(y == 1, -1 / special.exprel(np.exp(eta)), np.exp(eta))
    elif name == "binomial":
        slope = special.expit(eta) - y
    elif name == "negative_binomial":
        slope = (np.exp(eta) - y) / (1 + np.exp(eta) / float(detail))
    else:
        power = {"poisson": 1, "gamma": 2, "inverse_gaussian": 3}.get(name) or float(detail)
        slope = (np.exp(eta) - y) * np.exp(eta) ** (1 - power)
    return w[:, None] * slope


def violations(
    X,
    y,
    lambdas,
    coefs,
    family="gaussian",
    l1_ratio=1.0,
    *,
    weights=None,
    offset=None,
    strata=None,
    penalty_factor=None,
    lower=-np.inf,
    upper=np.inf,
    groups=None,
    intercept=True,
    standardize=True,
    scale_response=True,
):
    """Each point's worst violation, in absolute terms. `coefs` is laid out as `Path.coefs`."""
    X = X.toarray() if sparse.issparse(X) else np.asarray(X, float)
    (n, p), y = X.shape, np.asarray(y, float)
    w = np.full(n, 1 / n) if weights is None else weights / np.sum(weights)
    cox, intercept = family.startswith("cox"), intercept and not family.startswith("cox")
    offset = np.zeros((n, 1)) if offset is None else np.reshape(offset, (n, -1))
    mean = w @ X
    deviation = np.sqrt(w @ (X - mean) ** 2)
    factors = np.ones(p) if penalty_factor is None else np.array(penalty_factor, float)
    included = np.isfinite(factors)
    factors = factors / (factors[included].mean() if factors[included].any() else 1)
    constant = np.ptp(X[w > 0], axis=0) == 0
    stands_in = constant & (X[w > 0][0] != 0) & (not intercept and not cox)  # for the intercept
    usable = included & (~constant | stands_in)
    unit = np.where(usable & standardize, np.where(constant, np.abs(mean), deviation), 1)
    Z = (X - mean * (intercept or cox)) / unit
    c = 1.0
    if family == "gaussian" and scale_response:
        net = y - offset[:, 0]
        c = np.sqrt(w @ (net - intercept * (w @ net)) ** 2) or 1.0
    together = groups is not None or family in ("mgaussian", "multinomial:grouped")
    groups = np.arange(p) if groups is None else np.asarray(groups)
    lower, upper = (np.broadcast_to(bound, p)[:, None] for bound in (lower, upper))

    worst = []
    for lam, column in zip(lambdas, np.reshape(np.asarray(coefs), (-1, len(lambdas))).T, strict=True):
        table = column.reshape(-1, p + intercept).T
        beta = table[intercept:]
        assert not beta[~usable].any() and (lower <= beta).all() and (beta <= upper).all()
        slopes = row_gradient(family, y, w, X @ beta + intercept * table[0] + offset, strata)
        gradient, theta = Z.T @ slopes, beta * unit[:, None]
        found = [np.abs(slopes.sum(axis=0)).max() * intercept]
        for group in np.unique(groups[usable]):
            rows = np.flatnonzero((groups == group) & usable)
            strength = lam * factors[rows[0]]
            l1 = strength * l1_ratio * np.sqrt(((groups == group) & included).sum())
            for outputs in [slice(None)] if together else [[k] for k in range(beta.shape[1])]:
                own, raw = theta[rows][:, outputs], beta[rows][:, outputs]
                size = np.linalg.norm(own)
                g = gradient[rows][:, outputs] + strength * (1 - l1_ratio) / c * own
                g = g + (l1 * own / size if size else 0)
                g = np.where((raw == upper[rows]) & (g < 0) | (raw == lower[rows]) & (g > 0), 0, g)
                found.append(np.linalg.norm(g) - (0 if size else l1))
        worst.append(max(found))
    return np.array(worst)


def assert_optimal(path, X, y, *arguments, tol=1e-4, **options):
    """Every point is within `tol` of optimal relative to λ, or to 1e-5 of the first λ below that."""
    lambdas = path.lambdas
    assert (path.kkt <= tol).all()
    found = violations(X, y, lambdas, path.coefs, *arguments, **options)
    allowed = tol * np.maximum(lambdas, 1e-5 * lambdas[0])
    assert (found <= allowed * 1.001 + 1e-12).all(), (found / allowed).max()
