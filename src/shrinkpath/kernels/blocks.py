"""The penalty on blocks of coordinates: its norms, proximal map and optimality conditions.

Loops run over coordinates, which vectorises; only `block_sums` and the proximal maps know of blocks.
"""

import math
from typing import NamedTuple

from shrinkpath.kernels.compile import Ints, Matrix, Vector, helper, inlined
from shrinkpath.kernels.lanes import Lanes, any_nonzero, larger, load_like, root, smaller, store


class Blocks(NamedTuple):
    """λ Σ_b (l1_b ‖θ_b‖ + l2_b ‖θ_b‖² / 2) within bounds. For the lasso each block is one coordinate.

    Kernels take `l1` and `l2` repeated for each coordinate.
    """

    starts: Ints  # block b holds the coordinates starts[b]:starts[b + 1]
    l1: Vector
    l2: Vector
    lower: Vector  # by coordinate, at most 0
    upper: Vector  # by coordinate, at least 0


@helper
def block_sums(starts: Ints, x: Vector, y: Vector, out: Vector) -> None:
    """For each coordinate, x·y over its block."""
    if starts.size > out.size:
        for c in range(out.size):
            out[c] = x[c] * y[c]
        return
    total, b = 0.0, 1
    for c in range(out.size):
        total += x[c] * y[c]
        out[c] = total
        if c + 1 == starts[b]:
            total, b = 0.0, b + 1
    b = starts.size - 1
    for c in range(out.size - 1, -1, -1):
        if c + 1 == starts[b]:
            total, b = out[c], b - 1
        out[c] = total


@helper
def block_norms(starts: Ints, x: Vector, out: Vector) -> None:
    """For each coordinate, the norm of its block."""
    if starts.size > out.size:
        for c in range(out.size):
            out[c] = abs(x[c])
        return
    block_sums(starts, x, x, out)
    for c in range(out.size):
        out[c] = math.sqrt(out[c])


@helper
def violations(
    penalty: Blocks, lam: float, theta: Vector, pull: Vector, sizes: Vector, residual: Vector, distance: Vector
) -> None:
    """By coordinate: its block's norm, and the vector and distance from the subdifferential to `pull`.

    `pull` is the negative gradient.
    """
    starts, l1, l2, lower, upper = penalty
    block_norms(starts, theta, sizes)
    for c in range(theta.size):
        value = theta[c]
        left = pull[c] - lam * (l2[c] * value + l1[c] * (value / max(sizes[c], 1e-300)))
        held = ((left > 0.0) & (value >= upper[c])) | ((left < 0.0) & (value <= lower[c]))
        residual[c] = 0.0 if held else left
    block_norms(starts, residual, distance)
    for c in range(theta.size):
        allowed = lam * l1[c] if sizes[c] == 0.0 else 0.0
        share = 0.0 if distance[c] <= allowed else 1.0 - allowed / distance[c]
        residual[c] *= share
        distance[c] *= share


@inlined
def _clip(value: Lanes, lower: Lanes, upper: Lanes) -> Lanes:
    return larger(smaller(value, upper), lower)


@inlined
def soft_threshold(penalty: Blocks, c: int, lam: Lanes, curvature: Lanes, z: Lanes) -> Lanes:
    """`shrink` for a block of one coordinate, in lanes."""
    l1 = lam * penalty.l1[c]
    value = (z - _clip(z, 0.0 - l1, l1)) * (1.0 / (curvature + lam * penalty.l2[c]))
    return _clip(value, penalty.lower[c], penalty.upper[c])


@helper
def shrink_group(penalty: Blocks, first: int, stop: int, lam: Lanes, curvature: Lanes, z: Matrix) -> None:
    """`shrink` in lanes. The block's coordinates are the first rows of z."""
    lower, upper, l1 = penalty.lower[first:stop], penalty.upper[first:stop], lam * penalty.l1[first]
    curvature, zero = curvature + lam * penalty.l2[first], lam * 0.0
    squares = cut = zero
    for c in range(stop - first):
        value = _clip(load_like(z, c, lam), -math.inf if lower[c] else 0.0, math.inf if upper[c] else 0.0)
        store(z, c, value)
        squares = squares + value * value
    size = root(squares) + 1e-300
    s = larger(size - l1, 0.0) / (size * curvature)
    for c in range(stop - first):
        value = s * load_like(z, c, lam)
        cut = larger(cut, larger(value - upper[c], lower[c] - value))
    step = s * 0.5
    for _ in range(45 if any_nonzero(cut) else 0):  # bisection, from the upper end
        squares = zero
        for c in range(stop - first):
            value = _clip(s * load_like(z, c, lam), lower[c], upper[c])
            squares = squares + value * value
        s, step = s + step * _clip(((1.0 - s * curvature) * root(squares) - l1 * s) * 1e300, -1.0, 1.0), step * 0.5
    for c in range(stop - first):
        store(z, c, _clip(s * load_like(z, c, lam), lower[c], upper[c]))


@helper
def shrink(penalty: Blocks, first: int, stop: int, lam: float, curvature: float, z: Vector) -> None:
    """Replace one block of z by the minimiser of curvature ‖θ‖²/2 − z·θ + penalty.

    The minimiser is clip(s z) for one number s, which has a closed form unless a bound cuts a group.
    """
    lower, upper, l1 = penalty.lower, penalty.upper, lam * penalty.l1[first]
    curvature += lam * penalty.l2[first]
    squares = 0.0
    for c in range(first, stop):
        if (upper[c] if z[c] > 0.0 else lower[c]) == 0.0:
            z[c] = 0.0
        squares += z[c] * z[c]
    size = math.sqrt(squares)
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
