"""The common families' losses. Each takes η by output and row, returns Σ w × loss, and leaves the gradient in η."""

from typing import NamedTuple

from shrinkpath.kernels.compile import Matrix, Stack, Vector, helper, keep_out_of_line, kernel
from shrinkpath.kernels.exponential import exp_of, log1p_of, log_of

LOGISTIC, POWER_VARIANCE, SOFTMAX = range(3)
# The rows of the scratch space.
WORK_ROWS = 2


class RowLoss(NamedTuple):
    """A loss on some rows."""

    kind: int
    power: float  # of the mean in the variance, with a log link
    y: Matrix
    weights: Vector


@kernel
def evaluate(loss: RowLoss, eta: Stack, work: Matrix, out: Vector) -> None:
    """For each λ."""
    for lane in range(len(eta)):
        out[lane] = loss_and_gradient(loss, eta[lane], work)


@helper
def loss_and_gradient(loss: RowLoss, eta: Matrix, work: Matrix) -> float:
    keep_out_of_line()
    if loss.kind == LOGISTIC:
        return _logistic(eta[0], loss.y[0], loss.weights, work[0])
    if loss.kind == SOFTMAX:
        return _softmax(eta, loss.y, loss.weights, work[0], work[1])
    if loss.power == 1:
        return _poisson(eta[0], loss.y[0], loss.weights)
    return _tweedie(eta[0], loss.y[0], loss.weights, loss.power)


@helper
def _logistic(eta: Vector, y: Vector, weights: Vector, all_odds: Vector) -> float:
    """log(1 + exp η) − y η."""
    keep_out_of_line()
    for i in range(eta.size):  # two short loops overlap their rows better than one long one
        all_odds[i] = exp_of(-abs(eta[i]))  # of the less likely class, so they cannot overflow
    total = 0.0
    for i in range(eta.size):
        odds = all_odds[i]
        less_likely = odds / (1 + odds)
        favours_event = eta[i] > 0
        surprise = 1 - y[i] if favours_event else y[i]
        total += weights[i] * (log1p_of(odds) + surprise * abs(eta[i]))
        eta[i] = weights[i] * (surprise - less_likely if favours_event else less_likely - surprise)
    return total


@helper
def _poisson(eta: Vector, y: Vector, weights: Vector) -> float:
    """μ − y η."""
    keep_out_of_line()
    total = 0.0
    for i in range(eta.size):
        mu = exp_of(eta[i])
        total += weights[i] * (mu - y[i] * eta[i])
        eta[i] = weights[i] * (mu - y[i])
    return total


@helper
def _tweedie(eta: Vector, y: Vector, weights: Vector, power: float) -> float:
    """μ^(2 − power) / (2 − power) + y μ^(1 − power) / (power − 1). At power 2 the first term is η."""
    keep_out_of_line()
    of_rising = 0.0 if power == 2 else 1 / (2 - power)
    of_eta = 1.0 if power == 2 else 0.0
    of_falling = 1 / (power - 1)
    total = 0.0
    for i in range(eta.size):
        rising = exp_of((2 - power) * eta[i])
        falling = y[i] * exp_of((1 - power) * eta[i])
        total += weights[i] * (of_rising * rising + of_eta * eta[i] + of_falling * falling)
        eta[i] = weights[i] * (rising - falling)
    return total


@helper
def _softmax(eta: Matrix, y: Matrix, weights: Vector, largest: Vector, sums: Vector) -> float:
    """log Σ exp η − y·η."""
    keep_out_of_line()
    n = weights.size
    for i in range(n):
        largest[i] = eta[0, i]
        sums[i] = 0.0
    for k in range(1, len(eta)):
        for i in range(n):
            largest[i] = eta[k, i] if eta[k, i] > largest[i] else largest[i]
    total = 0.0
    for k in range(len(eta)):
        for i in range(n):
            below = eta[k, i] - largest[i]
            total -= weights[i] * y[k, i] * below
            eta[k, i] = exp_of(below)
            sums[i] += eta[k, i]
    for i in range(n):
        total += weights[i] * log_of(sums[i])
        sums[i] = 1 / sums[i]
    for k in range(len(eta)):
        for i in range(n):
            eta[k, i] = weights[i] * (eta[k, i] * sums[i] - y[k, i])
    return total
