"""The penalty's proximal map. It is written for lanes of any width, and a single λ is one lane."""

import math

from shrinkpath.kernels.blocks import Blocks
from shrinkpath.kernels.compile import Matrix, helper, inlined
from shrinkpath.kernels.lanes import Lanes, any_nonzero, clip, larger, load_like, root, store
from shrinkpath.kernels.vectors import TINY

# These leave a relative error of 3e-14.
_BISECTIONS = 45


@inlined
def prox(penalty: Blocks, first: int, stop: int, lam: Lanes, curvature: Lanes, z: Matrix) -> None:
    """Replace z by the minimiser of curvature ‖θ‖²/2 − z·θ + penalty, for the block of coordinates first:stop.

    The block is in the first rows of z. The curvature, with the penalty's ridge part, must be positive.
    """
    threshold = lam * penalty.l1[first]
    total_curvature = curvature + lam * penalty.l2[first]
    if stop - first == 1:
        value = _soft_threshold(load_like(z, 0, lam), threshold) * (1.0 / total_curvature)
        store(z, 0, clip(value, penalty.lower[first], penalty.upper[first]))
    else:
        _shrink_group(penalty, first, stop, threshold, total_curvature, z)


@inlined
def _soft_threshold(value: Lanes, threshold: Lanes) -> Lanes:
    """Move towards zero by the threshold, and no further than zero."""
    return value - clip(value, 0.0 - threshold, threshold)


@helper
def _shrink_group(penalty: Blocks, first: int, stop: int, threshold: Lanes, curvature: Lanes, z: Matrix) -> None:
    """The minimiser is clip(scale · z) for one scale, which has a closed form unless a bound cuts the group."""
    lower = penalty.lower[first:stop]
    upper = penalty.upper[first:stop]
    zero = curvature * 0.0

    # Each coordinate by itself: its own threshold, and a bound at zero forbids one sign, whatever the scale.
    own_threshold = threshold * (penalty.sparsity[first] if penalty.sparsity.size else 0.0)
    squares = zero
    for c in range(stop - first):
        value = _soft_threshold(load_like(z, c, zero), own_threshold)
        value = clip(value, -math.inf if lower[c] else 0.0, math.inf if upper[c] else 0.0)
        store(z, c, value)
        squares = squares + value * value

    # The group as a whole.
    norm = root(squares) + TINY
    scale = larger(norm - threshold, 0.0) / (norm * curvature)
    overshoot = zero
    for c in range(stop - first):
        value = scale * load_like(z, c, zero)
        overshoot = larger(overshoot, larger(value - upper[c], lower[c] - value))

    if any_nonzero(overshoot):  # bisect for (1 − scale · curvature) ‖θ‖ = threshold · scale, from the upper end
        step = scale
        for _ in range(_BISECTIONS):
            squares = zero
            for c in range(stop - first):
                value = clip(scale * load_like(z, c, zero), lower[c], upper[c])
                squares = squares + value * value
            gap = (1.0 - scale * curvature) * root(squares) - threshold * scale
            sign = clip(gap * (1 / TINY), -1.0, 1.0)
            step = step * 0.5
            scale = scale + sign * step

    for c in range(stop - first):
        store(z, c, clip(scale * load_like(z, c, zero), lower[c], upper[c]))
