"""Rows that each stand for several observations."""

from typing import Any

import numpy as np

from shrinkpath.data.samples import RowSample
from shrinkpath.errors import DataError, DataWarning, warn
from shrinkpath.families.outcome import Outcome, as_numbers, require

# Where rows must really be repeated, they may make this many.
MOST_REPEATED = 20_000_000
# Whole numbers are exact up to here.
_MOST_OBSERVATIONS = 2**53
# No table of factors that people weight by hand has more cells than this.
_MOST_CELLS = 100_000


def as_counts(given: Any, n: int) -> np.ndarray:
    counts = as_numbers(given, "frequency")
    if counts.shape != (1, n):
        raise DataError(f"frequency must have one value for each of the {n:,} rows, not {counts.size:,}.")
    whole = (counts[0] >= 0) & (counts[0] % 1 == 0)
    require(whole, counts[0], "frequency must hold whole numbers, not negative (other values go in weights=)")
    if counts.sum() > _MOST_OBSERVATIONS:
        raise DataError(f"frequency adds up to {counts.sum():.3g}; the limit is 2^53.")
    return counts[0].astype(np.int64)


def with_frequency(outcome: Outcome, given: Any) -> Outcome:
    return outcome if given is None else outcome.with_copies(as_counts(given, outcome.n))


def repeated_rows(frequency: np.ndarray, reason: str) -> np.ndarray:
    """Each row's position, as often as its frequency."""
    if frequency.sum() > MOST_REPEATED:
        raise DataError(
            f"frequency adds up to {frequency.sum():,} rows, which would have to be repeated because {reason}; "
            f"the limit is {MOST_REPEATED:,}."
        )
    return np.repeat(np.arange(len(frequency)), frequency)


def warn_if_weights_are_counts(sample: RowSample, weights: np.ndarray) -> None:
    """Whole-number weights on a table, where each combination of levels and response has one row, are ambiguous."""
    outcome, statistics = sample.outcome, sample.statistics
    if outcome.n > _MOST_CELLS or np.ptp(weights) == 0 or (weights % 1).any() or (outcome.y % 1).any():
        return
    share = statistics.mean
    if not sample.design.p or not np.allclose(statistics.deviation**2, share * (1 - share)):  # true of 0/1 columns
        return
    random = np.random.default_rng(0)
    cells = sample.design.dot(random.integers(2**32, size=(1, sample.design.p)).astype(np.float64))
    if np.unique(np.vstack([cells.round(), outcome.y]), axis=1).shape[1] == outcome.n:
        warn(
            "The weights are whole numbers on a table of factors, so they may be counts of observations. If so, "
            "pass them as frequency=: weights keep a cell's observations in one fold, and do not add to the sample "
            "size. If they are not counts, divide them by their mean, which changes no result.",
            DataWarning,
        )
