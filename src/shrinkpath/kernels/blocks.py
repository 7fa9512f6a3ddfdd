"""The penalty on blocks of coordinates: its norms and optimality conditions. Its proximal map is in prox.py.

Loops run over coordinates, which vectorises; only `block_sums` knows of blocks.
"""

import math
from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import Ints, Vector, helper, keep_out_of_line
from shrinkpath.kernels.vectors import TINY


class Blocks(NamedTuple):
    """λ Σ_b (l1_b ‖θ_b‖ + l2_b ‖θ_b‖² / 2) within bounds. For the lasso each block is one coordinate.

    The sparse-group lasso adds λ l1_b Σ_c sparsity_c |θ_c| within each block of several coordinates.
    Kernels take `l1` and `l2` repeated for each coordinate.
    """

    starts: Ints  # block b holds the coordinates starts[b]:starts[b + 1]
    l1: Vector
    l2: Vector
    lower: Vector  # by coordinate, at most 0
    upper: Vector  # by coordinate, at least 0
    sparsity: Vector = np.empty(0)  # by coordinate, and equal within a block; empty for any other penalty


@helper
def less_own_thresholds(penalty: Blocks, lam: float, theta: Vector, negative_gradient: Vector, out: Vector) -> None:
    """In sparse groups: what is left of the negative gradient once each |θ_c| has balanced all that it can."""
    keep_out_of_line()
    for c in range(penalty.sparsity.size):
        own = lam * penalty.l1[c] * penalty.sparsity[c]
        pull = negative_gradient[c]
        balanced = min(max(pull, -own), own) if theta[c] == 0.0 else math.copysign(own, theta[c])
        out[c] = pull - balanced


@helper
def block_sums(starts: Ints, x: Vector, y: Vector, out: Vector) -> None:
    """For each coordinate, x·y over its block."""
    keep_out_of_line()
    if starts.size > out.size:  # no groups
        for c in range(out.size):
            out[c] = x[c] * y[c]
        return
    # Running sums leave each block's total at its last coordinate, and a pass backwards spreads it.
    total = 0.0
    b = 1
    for c in range(out.size):
        total += x[c] * y[c]
        out[c] = total
        if c + 1 == starts[b]:
            total = 0.0
            b += 1
    b = starts.size - 1
    for c in range(out.size - 1, -1, -1):
        if c + 1 == starts[b]:
            total = out[c]
            b -= 1
        out[c] = total


@helper
def block_norms(starts: Ints, x: Vector, out: Vector) -> None:
    """For each coordinate, the norm of its block."""
    keep_out_of_line()
    if starts.size > out.size:  # no groups
        for c in range(out.size):
            out[c] = abs(x[c])
        return
    block_sums(starts, x, x, out)
    for c in range(out.size):
        out[c] = math.sqrt(out[c])


@helper
def violations(
    penalty: Blocks,
    lam: float,
    theta: Vector,
    negative_gradient: Vector,
    norms: Vector,
    residual: Vector,
    distance: Vector,
) -> None:
    """Write, by coordinate, its block's norm and how far the KKT conditions are from holding there.

    `residual` leads from the penalty's subdifferential to the negative gradient. `distance` is its norm by block.
    """
    starts, l1, l2, lower, upper, sparsity = penalty
    if sparsity.size:
        less_own_thresholds(penalty, lam, theta, negative_gradient, residual)
        negative_gradient = residual
    block_norms(starts, theta, norms)
    for c in range(theta.size):
        value = theta[c]
        excess = negative_gradient[c] - lam * (l2[c] * value + l1[c] * (value / max(norms[c], TINY)))
        held_by_bound = ((excess > 0.0) & (value >= upper[c])) | ((excess < 0.0) & (value <= lower[c]))
        residual[c] = 0.0 if held_by_bound else excess
    block_norms(starts, residual, distance)
    for c in range(theta.size):
        radius = lam * l1[c] if norms[c] == 0.0 else 0.0  # at zero the subdifferential is a ball
        share = 0.0 if distance[c] <= radius else 1.0 - radius / distance[c]
        residual[c] *= share
        distance[c] *= share
