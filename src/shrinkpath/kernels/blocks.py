"""The penalty on one block of coordinates: its norm, proximal map and optimality condition."""

import math
from typing import NamedTuple

from shrinkpath.kernels.compile import Ints, Vector, helper


class Blocks(NamedTuple):
    """λ Σ_b (l1_b ‖θ_b‖ + l2_b ‖θ_b‖² / 2) within bounds. For the lasso each block is one coordinate."""

    starts: Ints  # block b holds the coordinates starts[b]:starts[b + 1]
    l1: Vector  # by block
    l2: Vector  # by block
    lower: Vector  # by coordinate, at most 0
    upper: Vector  # by coordinate, at least 0


@helper
def norm(theta: Vector, first: int, stop: int) -> float:
    if stop - first == 1:
        return abs(theta[first])
    squares = 0.0
    for c in range(first, stop):
        squares += theta[c] * theta[c]
    return math.sqrt(squares)


@helper
def violation(penalty: Blocks, b: int, lam: float, theta: Vector, pull: Vector, residual: Vector) -> float:
    """The distance from `pull`, the negative gradient, to the subdifferential. Writes it as a vector too."""
    first, stop = penalty.starts[b], penalty.starts[b + 1]
    size, l1 = norm(theta, first, stop), lam * penalty.l1[b]
    shrink = lam * penalty.l2[b] + (l1 / size if size > 0.0 else 0.0)
    for c in range(first, stop):
        left = pull[c] - shrink * theta[c]
        held = theta[c] >= penalty.upper[c] if left > 0.0 else theta[c] <= penalty.lower[c]
        residual[c] = 0.0 if held and left == left else left
    distance = norm(residual, first, stop)
    if size > 0.0 or distance != distance:
        return distance
    share = 1.0 - l1 / distance if distance > l1 else 0.0
    for c in range(first, stop):
        residual[c] *= share
    return share * distance


@helper
def shrink(penalty: Blocks, b: int, lam: float, curvature: float, z: Vector) -> None:
    """Replace block b of z by the minimiser of curvature ‖θ‖²/2 − z·θ + penalty.

    The minimiser is clip(s z) for one number s, which has a closed form unless a bound cuts a group.
    """
    first, stop = penalty.starts[b], penalty.starts[b + 1]
    lower, upper, l1 = penalty.lower, penalty.upper, lam * penalty.l1[b]
    curvature += lam * penalty.l2[b]
    for c in range(first, stop):
        if (upper[c] if z[c] > 0.0 else lower[c]) == 0.0:
            z[c] = 0.0
    size = norm(z, first, stop)
    s = (1.0 - l1 / size) / curvature if size > l1 and curvature > 0.0 else 0.0
    cut = False
    for c in range(first, stop):
        cut |= s * z[c] > upper[c] or s * z[c] < lower[c]
    if cut and stop - first > 1:
        low, high = 0.0, s
        for _ in range(60):
            s, squares = (low + high) / 2, 0.0
            for c in range(first, stop):
                value = min(max(s * z[c], lower[c]), upper[c])
                squares += value * value
            if (1.0 - s * curvature) * math.sqrt(squares) > l1 * s:
                low = s
            else:
                high = s
    for c in range(first, stop):
        z[c] = min(max(s * z[c], lower[c]), upper[c])
