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
    for lane, scores in enumerate(eta):
        agreeing, pairs = _pairs_by_step(scores, weights, rows, actions).sum(axis=1)
        if pairs > 0:
            found[lane] = agreeing / pairs
    return found


def concordance_error(outcome: Outcome, scores: np.ndarray) -> float:
    """The infinitesimal jackknife's standard error, which needs each row's part in the pairs on either side."""
    rows, actions = _schedule(outcome)
    weights = outcome.weights / outcome.weights.max()
    as_failing = _pairs_by_step(scores, weights, rows, actions)
    # With the roles exchanged, the events pile up. A row met those that came between its joining and its leaving.
    staying = np.setdiff1d(np.arange(outcome.n), rows[actions == LEAVE])
    all_rows = np.append(rows, staying)
    all_actions = np.append(actions, np.full(len(staying), LEAVE))
    as_surviving = _pairs_by_step(-scores, weights, all_rows, np.where(all_actions == COMPARE, JOIN, COMPARE))
    as_surviving[:, all_actions == JOIN] *= -1
    agreeing, pairs = as_failing.sum(axis=1)
    excess = np.array([1, -agreeing / pairs])
    influence = np.bincount(rows, excess @ as_failing, outcome.n) + np.bincount(all_rows, excess @ as_surviving)
    return float(np.sqrt((influence**2 / outcome.copies).sum()) / pairs)


def _pairs_by_step(scores: np.ndarray, weights: np.ndarray, rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The weight of the pairs in which the compared row has the higher score, and of all its pairs."""
    scores = np.ascontiguousarray(scores, np.float64)
    found = np.zeros((2, len(rows)))
    ordered_pairs(scores, np.argsort(scores), weights, rows, actions, *found)
    return found * weights[rows]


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
