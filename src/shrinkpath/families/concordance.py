"""Harrell's concordance of a risk score with survival times."""

import numpy as np

from shrinkpath.families.outcome import Outcome
from shrinkpath.families.risk_sets import time_keys
from shrinkpath.kernels.concordance import COMPARE, JOIN, LEAVE, ordered_pairs


def concordance(outcome: Outcome, eta: np.ndarray) -> np.ndarray:
    """Harrell's weighted C within strata, for each row of η. NaN if no pair can be compared."""
    rows, actions = _schedule(outcome)
    weights = outcome.weights / (outcome.weights.max(initial=0) or 1)  # or their products might overflow
    found = np.full(len(eta), np.nan)
    for lane, scores in enumerate(np.ascontiguousarray(eta, np.float64)):
        agreeing, pairs = ordered_pairs(scores, np.argsort(scores), weights, rows, actions)
        if pairs > 0:
            found[lane] = agreeing / pairs
    return found


def _schedule(outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and what to do with each, going back in time."""
    start, stop, _ = time_keys(outcome)
    died = np.flatnonzero(outcome.y[2] > 0)
    censored = np.flatnonzero(outcome.y[2] == 0)
    leaving = np.flatnonzero(start > start.min(initial=np.iinfo(np.int64).max))  # the rest stay to the end
    # At one time: rows that start there leave, the censored join, the events are compared, and then they join.
    rows = np.concatenate([leaving, censored, died, died])
    keys = np.concatenate([start[leaving], stop[censored], stop[died], stop[died]])
    actions = np.repeat([LEAVE, JOIN, COMPARE, JOIN], [len(leaving), len(censored), len(died), len(died)])
    order = np.argsort(-keys, kind="stable")
    return rows[order], actions[order]
