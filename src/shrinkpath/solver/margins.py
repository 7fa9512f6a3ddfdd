"""What the responses demand of a direction along which the loss never rises.

Each demand is a constraint a·direction ≥ 0, and a·direction is its margin:

- a response at the edge of the link's range (a 0 or a 1, a zero count) lets its linear predictor move towards that
  edge, and any other response holds it still;
- an observed class must not lose ground to any other class of its row;
- an event must not lose ground to any row in its risk set.

The loss falls for ever exactly when no margin is negative and one is positive. Weights and offsets play no part.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkpath.design import Design
from shrinkpath.families.base import Family
from shrinkpath.families.outcome import Outcome


class Margins(NamedTuple):
    """One direction, measured against the constraints of some rows."""

    least: float
    greatest: float
    violated: np.ndarray  # the vectors a of the most violated constraints, one a row
    total: np.ndarray  # a positive combination of all the vectors a
    # False if a response lies beyond the link's range, where the loss can level off in other directions too.
    complete: bool

    @classmethod
    def union(cls, parts: Sequence["Margins"]) -> "Margins":
        """For disjoint sets of rows. It keeps as many violated constraints as one part has, the worst parts' first."""
        most = max(len(part.violated) for part in parts)
        worst_first = sorted(parts, key=lambda part: part.least)
        places = np.concatenate([np.arange(len(part.violated)) for part in worst_first])
        violated = np.concatenate([part.violated for part in worst_first])
        return cls(
            least=worst_first[0].least,
            greatest=max(part.greatest for part in parts),
            violated=violated[np.argsort(places, kind="stable")[:most]],
            total=np.sum([part.total for part in parts], axis=0),
            complete=all(part.complete for part in parts),
        )


def unweighted(outcome: Outcome) -> Outcome:
    """The same responses with no offset, and a weight of 1 on each row that has any."""
    return replace(outcome, weights=(outcome.weights > 0).astype(np.float64), offset=None)


def margins(design: Design, outcome: Outcome, family: Family, change: np.ndarray, most: int) -> Margins:
    """For a `change` in η by output and row. The vectors are by output and column, with `most` violated ones."""
    if family.multiple:
        return _of_classes(design, outcome, change, most)
    if not family.has_intercept:
        return _of_risk_sets(design, outcome, family, change[0], most)
    return _of_single_rows(design, outcome, family, change[0], most)


def _of_single_rows(design: Design, outcome: Outcome, family: Family, change: np.ndarray, most: int) -> Margins:
    y = outcome.y[0]
    used = outcome.weights > 0
    perfect_eta = family.link.link(y)
    beyond = np.isnan(perfect_eta)
    side = np.where(np.isinf(perfect_eta), np.sign(perfect_eta), 0)
    if beyond.any():
        lowest, highest = family.link.inverse(np.array([-np.inf, np.inf]))
        side[beyond & (y <= lowest)] = -1
        side[beyond & (y >= highest)] = 1
    # A row that is held still has two constraints, of which this is the violated one.
    signs = np.where(side == 0, -np.sign(change), side)
    margin = np.where(used, signs * change, 0)
    rows = _most_negative(margin, most)
    violated = _values(design, rows) * signs[rows, None]
    total = design.tdot(np.where(used, side, 0)[None])
    return Margins(margin.min(), margin.max(), violated[:, None], total, complete=not (beyond & used).any())


def _of_classes(design: Design, outcome: Outcome, change: np.ndarray, most: int) -> Margins:
    used = outcome.weights > 0
    observed = outcome.y > 0
    of_observed = np.where(observed, change, np.inf)
    margin = np.where(used, of_observed.min(axis=0) - change.max(axis=0), 0)
    lead = np.where(observed, change, -np.inf).max(axis=0) - change.min(axis=0)
    rows = _most_negative(margin, most)
    values = _values(design, rows)
    violated = np.zeros((len(rows), len(change), design.p))
    violated[np.arange(len(rows)), of_observed[:, rows].argmin(axis=0)] = values
    violated[np.arange(len(rows)), change[:, rows].argmax(axis=0)] = -values
    total = design.tdot(np.where(used, observed - observed.mean(axis=0), 0))
    return Margins(margin.min(), lead.max(where=used, initial=0), violated, total, complete=True)


def _of_risk_sets(design: Design, outcome: Outcome, family: Family, change: np.ndarray, most: int) -> Margins:
    _, stop, died = outcome.y
    used = outcome.weights > 0
    events = (used & (died > 0)).nonzero()[0]
    # Number the times within each stratum, so that a row is at risk for a run of consecutive events.
    times, ranks = np.unique(outcome.y[:2], return_inverse=True)
    ranks = ranks.reshape(2, len(stop))
    if outcome.strata is not None:
        ranks = ranks + outcome.strata.codes.astype(np.int64) * len(times)
    start_ranks, stop_ranks = ranks
    events = events[np.argsort(stop_ranks[events])]
    first = np.searchsorted(stop_ranks[events], start_ranks, side="right")
    last = np.where(used, np.searchsorted(stop_ranks[events], stop_ranks, side="right"), first)

    rivals = _largest_covering(change, first, last, len(events))
    margin = change[events] - change[rivals]
    lead = change[events] - change[_largest_covering(-change, first, last, len(events))]
    worst = _most_negative(margin, most)
    violated = _values(design, events[worst]) - _values(design, rivals[worst])
    _, gradient = family.likelihood(unweighted(outcome), 1.0).evaluate(np.zeros((1, 1, len(stop))))
    return Margins(margin.min(initial=0), lead.max(initial=0), violated[:, None], -design.tdot(gradient[0]), True)


def _largest_covering(values: np.ndarray, first: np.ndarray, stop: np.ndarray, count: int) -> np.ndarray:
    """For each place in range(count), the row of largest value among those with first ≤ place < stop.

    Two runs of length 2ᵏ cover each row's places. The runs are halved level by level, as in a sparse table.
    """
    order = np.argsort(values)
    ranks = np.argsort(order)
    levels = np.frexp(stop - first)[1] - 1  # ⌊log₂⌋, and −1 for no places
    best = np.zeros(count, np.int64)  # the highest rank of a run that starts here
    for level in range(levels.max(), -1, -1):
        length = 2**level
        best[length:] = np.maximum(best[length:], best[:-length])
        rows = (levels == level).nonzero()[0]
        np.maximum.at(best, first[rows], ranks[rows])
        np.maximum.at(best, stop[rows] - length, ranks[rows])
    return order[best]


def _most_negative(margin: np.ndarray, most: int) -> np.ndarray:
    """Positions of negative margins, the worst first. Equal margins are mostly of equal rows, so one stands for all."""
    negative = (margin < 0).nonzero()[0]
    _, firsts = np.unique(margin[negative], return_index=True)
    distinct = negative[firsts[:most]]
    # A sparse direction ties rows that differ in other columns, so ties fill what room is left.
    tied = np.delete(negative, firsts)
    room = most - len(distinct)
    return np.concatenate([distinct, tied[:: len(tied) // max(room, 1) + 1][:room]])


def _values(design: Design, rows: np.ndarray) -> np.ndarray:
    return design.rows(rows).dense().T if len(rows) else np.empty((0, design.p))
