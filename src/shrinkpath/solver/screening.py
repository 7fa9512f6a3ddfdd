"""Guessing which blocks a batch of λ will need, on data too wide to take them all."""

import math

import numpy as np

from shrinkpath.penalties import Penalty
from shrinkpath.solver.routes import Routes
from shrinkpath.solver.working_set import Point

# A block is a candidate when its gradient is expected to reach this share of its threshold.
_NEAR = 0.9


class Screen:
    def __init__(self, penalty: Penalty, routes: Routes) -> None:
        self.penalty, self.routes = penalty, routes
        self.suspects = np.zeros(penalty.count, bool)  # blocks that a guess has missed

    def certain(self, anchor: Point) -> np.ndarray:
        return self.penalty.unpenalised | (self.penalty.norms(anchor.theta) > 0)

    def candidates(self, lam: float, anchor: Point, earlier: Point | None, size: int) -> np.ndarray:
        """The blocks that are active, or whose gradient is heading for its threshold by this λ."""
        certain, gradient = self.certain(anchor), anchor.gradient
        if earlier is not None:
            gradient = gradient + (anchor.lam - lam) / (earlier.lam - anchor.lam) * (gradient - earlier.gradient)
        pressure = self.penalty.pulls(gradient) / (max(lam, 1e-6 * anchor.lam) * self.penalty.blocks.l1)
        pressure[certain] = 0
        return certain | self.suspects | self.strongest(pressure, size)

    def strongest(self, pressure: np.ndarray, size: int) -> np.ndarray:
        """The blocks whose gradient is near or past its threshold, as many as may join `size` coordinates.

        The set may double, so that a few rounds reach any size. A spare column costs little if it is sparse.
        """
        problem, room = self.routes.problem, 100 + size
        if self.routes.by_rows(4 * room):
            room = max(room, 300_000 * problem.size // (problem.stored * problem.outputs))
        most, mask = room * self.penalty.count // self.penalty.size + 10, pressure > _NEAR
        near = mask.nonzero()[0]
        if len(near) > most:
            mask[near[np.argpartition(pressure[near], -most)[:-most]]] = False
        return mask


def with_stepping_stones(lambdas: np.ndarray, start: float, lowest: float) -> tuple[np.ndarray, np.ndarray]:
    """More λ, down to `lowest`, and a mask of the given ones. A long jump would admit far too many columns."""
    edges, given = np.concatenate([[start], lambdas]).clip(lowest, start), np.ones(len(lambdas), bool)
    for gap in (edges[1:] < 0.4 * edges[:-1]).nonzero()[0][::-1]:
        count = int(math.log2(edges[gap] / edges[gap + 1]))
        lambdas = np.insert(lambdas, gap, np.geomspace(edges[gap], edges[gap + 1], count + 2)[1:-1])
        given = np.insert(given, gap, np.zeros(count, bool))
    return lambdas, given
