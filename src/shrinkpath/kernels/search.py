"""Optimality checks, and the bookkeeping of a line search with Anderson mixing, for many λ at once."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks, violations
from shrinkpath.kernels.compile import InInts, InMatrix, Ints, InVector, Matrix, Stack, Vector, helper, kernel
from shrinkpath.kernels.vectors import add_multiple, copy, dot, largest

MEMORY = 6


class Search(NamedTuple):
    """The state of each λ. Its accepted points fill a ring of MEMORY places; the newest is the best."""

    theta: Matrix
    gradient: Matrix
    loss: Vector
    objective: Vector
    worst: Vector
    step: Vector  # the share of the next proposed step to take
    accepted: Ints  # points since the last rejection
    past_theta: Stack
    past_gradient: Stack
    past_residual: Stack


@helper
def _judge(penalty: Blocks, lam: float, theta: Vector, gradient: Vector, work: Matrix) -> tuple[float, float]:
    """The worst violation and the penalty's value. Leaves the residual in the first of four rows of `work`."""
    pull, sizes, l1, l2 = work[1], work[2], penalty.l1, penalty.l2
    for c in range(pull.size):
        pull[c] = -gradient[c]
    violations(penalty, lam, theta, pull, sizes, work[0], work[3])
    worst, value = largest(work[3]), 0.0
    for c in range(pull.size):
        value += theta[c] * (l1[c] * (theta[c] / max(sizes[c], 1e-300)) + l2[c] * theta[c] / 2)
    return worst if worst == worst else np.inf, lam * value


@kernel
def judge(
    penalty: Blocks, lambdas: InVector, theta: Matrix, gradient: Matrix, worst: Vector, value: Vector, work: Matrix
) -> None:
    """Write each point's worst violation of the optimality conditions, and its penalty. `work` has four rows."""
    for lane in range(lambdas.size):
        worst[lane], value[lane] = _judge(penalty, lambdas[lane], theta[lane], gradient[lane], work)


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
def judge_outside(l1: InVector, lambdas: InVector, pulls: InMatrix, worst: Vector, pressure: Vector) -> None:
    """Write each λ's largest |pull| − λ l1. Where that is positive, raise `pressure` to |pull| / (λ l1)."""
    for lane in range(lambdas.size):
        row, lam, violators = pulls[lane], max(lambdas[lane], 1e-150), 0
        for b in range(l1.size):  # counting vectorises, and most λ need no more
            violators += not abs(row[b]) <= lam * l1[b]
        worst[lane] = 0.0
        for b in range(l1.size if violators else 0):
            if not abs(row[b]) <= lam * l1[b]:
                worst[lane] = max(worst[lane], abs(row[b]) - lam * l1[b]) if row[b] == row[b] else np.inf
        for b in range(l1.size if violators else 0):
            ratio = abs(row[b]) / (lam * l1[b])
            pressure[b] = ratio if ratio > pressure[b] else pressure[b]


@kernel
def advance(
    search: Search,
    penalty: Blocks,
    lambdas: InVector,
    targets: InVector,
    slack: float,
    lanes: InInts,
    trial: Matrix,
    loss: InVector,
    gradient: Matrix,
) -> None:
    """Accept or reject each trial point, and overwrite it and its gradient with the next model's centre."""
    work, all_shares = np.empty((4, trial.shape[1])), np.empty(MEMORY)
    for k in range(lanes.size):
        lane, center, slope = lanes[k], trial[k], gradient[k]
        worst, value = _judge(penalty, lambdas[lane], center, slope, work)
        solved = worst <= targets[lane] and loss[k] < np.inf
        if solved or (loss[k] + value <= search.objective[lane] + slack and worst < np.inf):
            search.loss[lane], search.objective[lane], search.worst[lane] = loss[k], loss[k] + value, worst
            search.step[lane] = min(1.0, 2 * search.step[lane])
            copy(center, search.theta[lane])
            copy(slope, search.gradient[lane])
            if solved:
                continue
            place = search.accepted[lane] % MEMORY
            search.accepted[lane] += 1
            copy(center, search.past_theta[lane, place])
            copy(slope, search.past_gradient[lane, place])
            copy(work[0], search.past_residual[lane, place])
            if search.accepted[lane] > 1:
                shares = all_shares[: min(search.accepted[lane], MEMORY)]
                _mixture(search.past_residual[lane], shares)
                for c in range(center.size):
                    center[c] = slope[c] = 0.0
                for i in range(shares.size):
                    add_multiple(shares[i], search.past_theta[lane, i], center)
                    add_multiple(shares[i], search.past_gradient[lane, i], slope)
        else:
            # A mixed step need not point downhill, so try the plain one before shortening it.
            if search.accepted[lane] <= 1:
                search.step[lane] *= 0.5 if search.step[lane] > 0.1 else 0.1
            search.accepted[lane] = 0
            copy(search.theta[lane], center)
            copy(search.gradient[lane], slope)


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
