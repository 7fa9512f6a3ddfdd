"""KKT checks, and the bookkeeping of a line search with Anderson mixing, for many λ at once."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, violations
from shrinkpath.kernels.compile import InInts, InMatrix, Ints, InVector, Mask, Matrix, Stack, Vector, helper, kernel
from shrinkpath.kernels.vectors import add_multiple, copy, dot, largest

# The accepted points that Anderson mixing combines.
MEMORY = 6
# The rows of the scratch matrix for a KKT check.
WORK_ROWS = 4
_RESIDUAL, _DESCENT, _NORMS, _DISTANCE = range(WORK_ROWS)


class Search(NamedTuple):
    """The best point so far for each λ, and a ring of its last MEMORY accepted points."""

    theta: Matrix
    gradient: Matrix
    loss: Vector
    objective: Vector
    violation: Vector  # of the KKT conditions
    step: Vector  # the share of the next proposed step to take
    accepted: Ints  # points since the last rejection
    past_theta: Stack
    past_gradient: Stack
    past_residual: Stack


@helper
def measure_one(penalty: Blocks, lam: float, theta: Vector, gradient: Vector, work: Matrix) -> tuple[float, float]:
    """The largest KKT violation and the penalty's value. Leaves the KKT residual in `work`."""
    descent = work[_DESCENT]
    sizes = work[_NORMS]
    for c in range(theta.size):
        descent[c] = -gradient[c]
    violations(penalty, lam, theta, descent, sizes, work[_RESIDUAL], work[_DISTANCE])
    violation = largest(work[_DISTANCE])
    l1, l2 = penalty.l1, penalty.l2
    value = 0.0
    for c in range(theta.size):
        value += theta[c] * (l1[c] * (theta[c] / max(sizes[c], 1e-300)) + l2[c] * theta[c] / 2)
    for c in range(penalty.sparsity.size):
        value += l1[c] * penalty.sparsity[c] * abs(theta[c])
    return np.inf if np.isnan(violation) else violation, lam * value


@kernel
def measure(
    penalty: Blocks, lambdas: InVector, theta: Matrix, gradient: Matrix, violation: Vector, value: Vector, work: Matrix
) -> None:
    """Write each point's largest KKT violation, and its penalty."""
    for lane in range(lambdas.size):
        violation[lane], value[lane] = measure_one(penalty, lambdas[lane], theta[lane], gradient[lane], work)


@kernel
def norms(starts: InInts, values: InMatrix, out: Matrix) -> None:
    """The norm of each block in each row."""
    for lane in range(len(values)):
        for b in range(starts.size - 1):
            total = 0.0
            for c in range(np.uint64(starts[b]), np.uint64(starts[b + 1])):
                total += values[lane, c] ** 2
            out[lane, b] = np.sqrt(total)


@kernel
def measure_outside(l1: InVector, lambdas: InVector, gradients: InMatrix, violation: Vector, scores: Vector) -> None:
    """Write each λ's largest |gradient| − λ l1. Where that is positive, raise `scores` to |gradient| / (λ l1)."""
    for lane in range(lambdas.size):
        gradient = gradients[lane]
        lam = max(lambdas[lane], 1e-150)
        violators = 0
        for b in range(l1.size):  # counting vectorises, and most λ need no more
            violators += 0 if abs(gradient[b]) <= lam * l1[b] else 1
        violation[lane] = 0.0
        if violators == 0:
            continue
        for b in range(l1.size):
            if not abs(gradient[b]) <= lam * l1[b]:  # true of NaN too
                excess = np.inf if np.isnan(gradient[b]) else abs(gradient[b]) - lam * l1[b]
                violation[lane] = max(violation[lane], excess)
        for b in range(l1.size):
            ratio = abs(gradient[b]) / (lam * l1[b])
            scores[b] = ratio if ratio > scores[b] else scores[b]


@kernel
def mark_doubtful(
    l1: InVector, lambdas: InVector, gradients: InMatrix, errors: InVector, lengths: InVector, doubtful: Mask
) -> None:
    """Mark each block whose |gradient| + error × length may exceed λ l1, at some λ. NaN may."""
    for lane in range(lambdas.size):
        gradient = gradients[lane]
        lam = lambdas[lane]
        error = errors[lane]
        for b in range(l1.size):
            doubtful[b] |= not abs(gradient[b]) + error * lengths[b] <= lam * l1[b]


@kernel
def update(
    search: Search,
    penalty: Blocks,
    lambdas: InVector,
    targets: InVector,
    slack: float,
    lanes: InInts,
    trials: Matrix,
    losses: InVector,
    gradients: Matrix,
) -> None:
    """Accept or reject each trial point, and overwrite it and its gradient with the next model's centre."""
    work = np.empty((WORK_ROWS, trials.shape[1]))
    all_shares = np.empty(MEMORY)
    for k in range(lanes.size):
        lane = lanes[k]
        theta = trials[k]
        gradient = gradients[k]
        violation, value = measure_one(penalty, lambdas[lane], theta, gradient, work)
        objective = losses[k] + value
        solved = violation <= targets[lane] and losses[k] < np.inf
        descends = objective <= search.objective[lane] + slack and violation < np.inf
        if not (solved or descends):
            # A mixed step need not point downhill, so try the plain one before shortening it.
            if search.accepted[lane] <= 1:
                search.step[lane] *= 0.5 if search.step[lane] > 0.1 else 0.1
            search.accepted[lane] = 0
            copy(search.theta[lane], theta)
            copy(search.gradient[lane], gradient)
            continue
        search.loss[lane] = losses[k]
        search.objective[lane] = objective
        search.violation[lane] = violation
        search.step[lane] = min(1.0, 2 * search.step[lane])
        copy(theta, search.theta[lane])
        copy(gradient, search.gradient[lane])
        if solved:
            continue
        place = search.accepted[lane] % MEMORY
        search.accepted[lane] += 1
        copy(theta, search.past_theta[lane, place])
        copy(gradient, search.past_gradient[lane, place])
        copy(work[_RESIDUAL], search.past_residual[lane, place])
        if search.accepted[lane] > 1:
            shares = all_shares[: min(search.accepted[lane], MEMORY)]
            _mixture(search.past_residual[lane], shares)
            for c in range(theta.size):
                theta[c] = gradient[c] = 0.0
            for i in range(shares.size):
                add_multiple(shares[i], search.past_theta[lane, i], theta)
                add_multiple(shares[i], search.past_gradient[lane, i], gradient)


@helper
def _mixture(residuals: Matrix, shares: Vector) -> None:
    """Write the weights, summing to 1, whose mixture of residuals is shortest."""
    count = shares.size
    system = np.empty((count, count))
    for i in range(count):
        shares[i] = 1.0
        for j in range(i + 1):
            system[i, j] = system[j, i] = dot(residuals[i], residuals[j])
        system[i, i] *= 1 + 1e-6
    for i in range(count):  # Gauss–Jordan; the matrix is positive definite
        for j in range(count):
            if j != i:
                ratio = system[j, i] / system[i, i]
                add_multiple(-ratio, system[i], system[j])
                shares[j] -= ratio * shares[i]
    total = 0.0
    for i in range(count):
        shares[i] /= system[i, i]
        total += shares[i]
    for i in range(count):
        shares[i] /= total
