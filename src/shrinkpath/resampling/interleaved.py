"""Folds for a curve, in which every held-out observation lies between two that are trained on."""

import numpy as np

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.families.outcome import Outcome
from shrinkpath.resampling.splits import MOST_FITS, Split, SplitRequest, require_two_folds


def interleaved_splits(t: np.ndarray, outcome: Outcome, request: SplitRequest) -> list[Split]:
    """The observations are dealt in the order of t, except the first and the last, which no fold holds out."""
    if request.repeats > 1:
        raise DataError("repeats is not supported here: interleaved folds would be the same each time.")
    inner = outcome.count - 2
    count = min(options.count("folds", request.folds, 2, min(outcome.count, MOST_FITS)), inner)
    require_two_folds(count)
    order = np.argsort(t, kind="stable")
    # How many inner observations come before each row in that order, and last of all their number.
    before = np.clip(np.append(0, np.cumsum(outcome.copies[order])) - 1, 0, inner)
    splits = []
    for fold in range(count):
        held = np.empty(outcome.n, np.int64)
        held[order] = np.diff((before + (count - 1 - fold)) // count)
        test = np.flatnonzero(held)
        splits.append(Split(fold + 1, 0, test, None if outcome.frequency is None else held[test]))
    return splits
