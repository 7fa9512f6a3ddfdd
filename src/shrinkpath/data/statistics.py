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
    steps: tuple[np.ndarray, ...] = ()  # the step columns of each fused term

    @property
    def scale(self) -> np.ndarray:
        """What standardising divides each column by: its deviation, or the root mean square of a term's steps'."""
        if not self.steps:
            return self.deviation
        scale = self.deviation.copy()
        for columns in self.steps:
            varying = columns[scale[columns] > 0]
            if len(varying):
                scale[varying] = np.hypot.reduce(scale[varying]) / np.sqrt(len(varying))
        return scale
