"""A penalty as the user gave it."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PenaltySpec:
    """One value for each column of the design. None stands for the default throughout."""

    l1_ratio: float
    factors: np.ndarray | None = None  # averaging 1 over the finite ones; infinity excludes a column
    lower: np.ndarray | None = None  # in the data's own units
    upper: np.ndarray | None = None
    groups: np.ndarray | None = None  # codes from 0
