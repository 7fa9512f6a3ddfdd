"""What is known of a sample's columns and response before any fit."""

from typing import NamedTuple

import numpy as np


class Statistics(NamedTuple):
    """Weighted means and standard deviations (divisor n). A least-squares y is net of its offset."""

    n: int  # rows of positive weight, each counted as often as its frequency
    weight: float
    mean: np.ndarray
    deviation: np.ndarray
    y_mean: np.ndarray
    y_deviation: np.ndarray
    offset_mean: np.ndarray | float = 0.0
