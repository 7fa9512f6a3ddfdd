"""Guessing which blocks a batch of λ will need, on data too wide to take them all.

A block's score is the ratio of its gradient to its threshold. At zero it violates the KKT conditions if that exceeds 1.
"""

import math

import numpy as np

from shrinkpath import costs
from shrinkpath.penalties import Penalty
from shrinkpath.solver.points import Point
from shrinkpath.solver.routes import Routes


class Screen:
    """A sequential screening rule, and the KKT violators that it has missed. Sets of blocks are masks."""

    def __init__(self, penalty: Penalty, routes: Routes) -> None:
        self.penalty = penalty
        self.routes = routes
        self.violators = np.zeros(penalty.count, bool)

    def active(self, point: Point) -> np.ndarray:
        return self.penalty.unpenalised | (self.penalty.norms(point.theta) > 0)

    def candidates(self, lam: float, warm: Point, earlier: Point | None, size: int) -> np.ndarray:
        """The blocks that are active, have been missed, or whose gradient is heading for its threshold by this λ."""
        active = self.active(warm)
        gradient = warm.gradient
        if earlier is not None:
            gradient = gradient + (warm.lam - lam) / (earlier.lam - warm.lam) * (gradient - earlier.gradient)
        positive_lam = max(lam, 1e-6 * warm.lam)
        norms = self.penalty.gradient_norms(gradient, costs.NEAR_THRESHOLD * positive_lam)
        scores = norms / (positive_lam * self.penalty.thresholds)
        scores[active] = 0
        return active | self.violators | self.strongest(scores, size)

    def strongest(self, scores: np.ndarray, size: int) -> np.ndarray:
        """The blocks with a score near or past 1, as many as may join `size` coordinates.

        The set may double, so that a few rounds reach any size.
        """
        problem = self.routes.problem
        room = costs.SPARE_COORDINATES + size
        if self.routes.by_rows(costs.ROW_SWEEP_HORIZON * room):
            room = max(room, costs.SPARE_ENTRIES * problem.size // (problem.stored * problem.outputs))
        most = room * self.penalty.count // self.penalty.size + costs.SPARE_BLOCKS
        chosen = scores > costs.NEAR_THRESHOLD
        near = chosen.nonzero()[0]
        if len(near) > most:
            weakest = np.argpartition(scores[near], -most)[:-most]
            chosen[near[weakest]] = False
        return chosen


def with_continuation(lambdas: np.ndarray, start: float, lowest: float) -> tuple[np.ndarray, np.ndarray]:
    """The λ with more in each long jump from `start` down to `lowest`, and a mask of the given ones."""
    edges = np.concatenate([[start], lambdas]).clip(lowest, start)
    given = np.ones(len(lambdas), bool)
    jumps = (edges[1:] < costs.LONGEST_JUMP * edges[:-1]).nonzero()[0]
    for jump in jumps[::-1]:
        halvings = int(math.log2(edges[jump] / edges[jump + 1]))
        lambdas = np.insert(lambdas, jump, np.geomspace(edges[jump], edges[jump + 1], halvings + 2)[1:-1])
        given = np.insert(given, jump, np.zeros(halvings, bool))
    return lambdas, given
