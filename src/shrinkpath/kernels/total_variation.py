"""Trend filtering of order 0: the minimiser of ½ Σ w (y − f)² + λ Σ |f[i + 1] − f[i]|."""

import numpy as np

from shrinkpath.kernels.compile import InInts, Ints, InVector, Vector, helper, kernel

# Neighbouring levels that differ by less than this share of their size are one level, but for rounding.
_TIED = 1e-13


@helper
def _clipping_bounds(y: Vector, weights: Vector, lam: float, lower: Vector, upper: Vector) -> None:
    """Johnson's dynamic programme: the best f[i] is f[i + 1] clipped to these bounds, and the last is `lower`'s.

    The least cost of the points so far, as a function of the last level, has a piecewise linear derivative. Its
    breaks are kept in a double-ended queue, each with the change that it makes in the slope and the intercept.
    """
    n = y.size
    breaks = np.empty((2 * n + 1, 3))
    first, last = n + 1, n
    for i in range(n):
        flat = lam if i > 0 else 0.0  # outside the breaks, the earlier points' derivative is ∓λ
        target = lam if i < n - 1 else 0.0
        slope = weights[i]
        intercept = -weights[i] * y[i] - flat
        while first <= last and slope * breaks[first, 0] + intercept < -target:
            slope += breaks[first, 1]
            intercept += breaks[first, 2]
            first += 1
        if first > last:  # the sums are known, without their rounding error
            slope = weights[i]
            intercept = -weights[i] * y[i] + flat
        lower[i] = (-target - intercept) / slope

        right_slope = weights[i]
        right_intercept = -weights[i] * y[i] + flat
        while first <= last and right_slope * breaks[last, 0] + right_intercept > target:
            right_slope -= breaks[last, 1]
            right_intercept -= breaks[last, 2]
            last -= 1
        upper[i] = (target - right_intercept) / right_slope

        first -= 1
        breaks[first, 0] = lower[i]
        breaks[first, 1] = slope
        breaks[first, 2] = intercept + target
        last += 1
        breaks[last, 0] = upper[i]
        breaks[last, 1] = -right_slope
        breaks[last, 2] = target - right_intercept


@kernel
def merge(starts: Ints, means: Vector, weights: Vector, lam: float, levels: Vector) -> int:
    """Fit runs of points, and overwrite them with the longer runs that share a level. Returns their number."""
    n = means.size
    upper = np.empty(n)
    _clipping_bounds(means, weights, lam, levels, upper)
    for i in range(n - 2, -1, -1):
        levels[i] = min(max(levels[i + 1], levels[i]), upper[i])
    run = 0
    total = weights[0] * means[0]
    for i in range(1, n):
        if abs(levels[i] - levels[run]) <= _TIED * (abs(levels[i]) + abs(means[i]) + lam / weights[run]):
            total += weights[i] * means[i]
            weights[run] += weights[i]
            continue
        means[run] = total / weights[run]
        run += 1
        total = weights[i] * means[i]
        starts[run] = starts[i]
        weights[run] = weights[i]
        levels[run] = levels[i]
    means[run] = total / weights[run]
    return run + 1


@kernel
def certify(y: InVector, weights: InVector, starts: InInts, levels: InVector, lam: float) -> tuple[float, float]:
    """The loss, and the most by which the dual passes ±λ within a run or misses it at a step."""
    squares = worst = dual = 0.0
    for run in range(starts.size):
        is_last = run == starts.size - 1
        level = levels[run]
        for i in range(starts[run], y.size if is_last else starts[run + 1]):
            residual = y[i] - level
            squares += weights[i] * residual * residual
            dual -= weights[i] * residual
            if abs(dual) - lam > worst:
                worst = abs(dual) - lam
        required = 0.0 if is_last else lam if levels[run + 1] > level else -lam
        worst = max(worst, abs(dual - required))
        dual = required
    return squares / 2, worst if squares < np.inf else np.inf
