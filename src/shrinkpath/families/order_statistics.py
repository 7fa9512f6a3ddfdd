"""Weighted quantiles and robust scales. A weight of 2 acts as two rows, and the weights' scale changes nothing."""

from statistics import NormalDist

import numpy as np

# A cumulative weight this near the wanted share has reached it.
_ROUNDING = 1e-12


def weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The least value with at least this share of the weight at or below it."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, share * cumulative[-1] * (1 - _ROUNDING))]])


def typical_size(values: np.ndarray, weights: np.ndarray) -> float:
    """The median size of the values that are not zero; 0 if there are none."""
    used = (values != 0) & (weights > 0)
    return weighted_quantile(np.abs(values[used]), weights[used], 0.5) if used.any() else 0.0


def robust_scale(values: np.ndarray, weights: np.ndarray, share: float = 0.5) -> float:
    """The standard deviation of normal values, from this quantile of their distances from the median."""
    distances = np.abs(values - weighted_quantile(values, weights, 0.5))
    return weighted_quantile(distances, weights, share) / NormalDist().inv_cdf((1 + share) / 2)
