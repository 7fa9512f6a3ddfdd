"""The worst KKT violation of a path, in plain NumPy. It shares no code with any contender."""

import numpy as np
from scipy import special

from benchmarks.problem import column_scales

# Exact paths end at λ = 0, where a violation relative to λ would mean nothing.
SMALLEST_DIVISOR = 1e-5
LAMBDAS_AT_ONCE = 20


def worst_kkt(problem, solution):
    """The largest violation over all coefficients and all λ, each divided by its λ."""
    X, shares = problem.design(), problem.row_shares()
    scales = column_scales(X, shares)
    scales[scales == 0] = 1
    means = X.T @ shares
    worst = []
    for start in range(0, len(solution.lambdas), LAMBDAS_AT_ONCE):
        lambdas = solution.lambdas[start : start + LAMBDAS_AT_ONCE]
        coefs = solution.coefs[:, :, start : start + LAMBDAS_AT_ONCE]
        eta = coefs[0] + _times(X, coefs[1:])
        if problem.offset is not None:
            eta += problem.offset[:, None, None]
        residuals = np.stack([_residuals(problem, at, shares) for at in np.moveaxis(eta, 2, 0)], axis=2)
        intercept_pull = residuals.sum(0)
        pull = (_times(X.T, residuals) - means[:, None, None] * intercept_pull) / scales[:, None, None]
        slopes = _slope_violations(problem, pull, coefs[1:], scales, lambdas)
        violations = np.maximum(slopes, np.abs(intercept_pull).max(0))
        worst.extend(violations / np.maximum(lambdas, SMALLEST_DIVISOR * solution.lambdas[0]))
    return float(np.max(worst))


def largest_lambda(problem):
    """The λ at which the first coefficient leaves zero, for a problem without an offset."""
    X, shares, y = problem.design(), problem.row_shares(), _targets(problem)
    if problem.family == "cox":
        residuals = _residuals(problem, np.zeros((len(y), 1)), shares)
    else:
        residuals = shares[:, None] * (y - shares @ y) / (shares @ y if problem.family == "gamma" else 1)
    pull = _block_norms(problem, (X.T @ residuals)[:, :, None])
    return pull.max() / np.sqrt(problem.group_size) / max(problem.l1_ratio, 1e-3)


def _times(matrix, stack):
    return (matrix @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


def _targets(problem):
    if problem.family == "multinomial":
        return (problem.y[:, None] == np.unique(problem.y)).astype(float)
    return problem.y.reshape(len(problem.y), -1)


def _residuals(problem, eta, shares):
    """Minus the derivative of the mean loss in the linear predictor."""
    y, weights = _targets(problem), shares[:, None]
    match problem.family:
        case "gaussian" | "mgaussian":
            return weights * (y - eta)
        case "binomial":
            return weights * (y - special.expit(eta))
        case "poisson":
            return weights * (y - np.exp(eta))
        case "gamma":
            return weights * (y * np.exp(-eta) - 1)
        case "multinomial":
            return weights * (y - special.softmax(eta, axis=1))
        case "cox":
            return _efron_residuals(y[:, 0], y[:, 1], eta[:, 0], shares)[:, None]
    raise ValueError(f"unknown family {problem.family!r}")


def _efron_residuals(time, event, eta, shares):
    times, slot = np.unique(time, return_inverse=True)

    def by_time(values, slots=slot):
        return np.bincount(slots, values, len(times))

    risk = shares * np.exp(eta - eta.max())
    at_risk = np.cumsum(by_time(risk)[::-1])[::-1]
    deaths = np.sort(slot[event == 1])
    tied = by_time(event)[deaths]
    already_gone = (np.arange(len(deaths)) - np.searchsorted(deaths, deaths)) / tied
    remaining = at_risk[deaths] - already_gone * by_time(risk * event)[deaths]
    hazard = by_time(shares * event)[deaths] / tied / remaining
    exposure = np.cumsum(by_time(hazard, deaths))[slot] - event * by_time(hazard * already_gone, deaths)[slot]
    return shares * event - risk * exposure


def _blocks(problem, stack):
    """Reshape (p, responses, lambdas) so that axis 1 holds coefficients that are penalised together."""
    size = problem.group_size * (stack.shape[1] if problem.family == "mgaussian" else 1)
    return stack.reshape(-1, size, stack.shape[2])


def _block_norms(problem, stack):
    return np.linalg.norm(_blocks(problem, stack), axis=1, keepdims=True)


def _slope_violations(problem, pull, beta, scales, lambdas):
    theta = beta * scales[:, None, None]
    pull = _blocks(problem, pull - lambdas * (1 - problem.l1_ratio) * theta)
    threshold = lambdas * problem.l1_ratio * np.sqrt(problem.group_size)
    norms = _block_norms(problem, theta)
    direction = _blocks(problem, theta) / np.where(norms > 0, norms, 1)
    unbalanced = pull - threshold * direction
    if problem.bound is not None:
        at_bound = _blocks(problem, np.abs(beta) >= problem.bound * (1 - 1e-6))
        unbalanced[at_bound & (unbalanced * direction > 0)] = 0
    slack = np.where(norms[:, 0] > 0, 0, threshold)
    return np.maximum(np.linalg.norm(unbalanced, axis=1) - slack, 0).max(0)
