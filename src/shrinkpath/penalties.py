"""A penalty as data: what the user asked for, and the same in the solver's coordinates."""

from dataclasses import dataclass

import numpy as np

from shrinkpath.kernels import search
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.lazy import lazy


@dataclass(frozen=True)
class PenaltySpec:
    """One value for each column of the design. None stands for the default throughout."""

    l1_ratio: float
    factors: np.ndarray | None = None  # averaging 1 over the finite ones; infinity excludes a column
    lower: np.ndarray | None = None  # in the data's own units
    upper: np.ndarray | None = None
    groups: np.ndarray | None = None  # codes from 0


class Penalty:
    """The penalty on blocks of adjacent coordinates; see `Blocks`."""

    def __init__(self, blocks: Blocks, bounded: bool) -> None:
        self.blocks, self.bounded = blocks, bounded
        self.count, self.size = len(blocks.l1), len(blocks.lower)
        self.grouped = self.count < self.size

    @lazy
    def sizes(self) -> np.ndarray:
        return np.diff(self.blocks.starts)

    @lazy
    def owners(self) -> np.ndarray:
        """Each coordinate's block."""
        return self.by_coordinate(np.arange(self.count))

    @lazy
    def flat(self) -> Blocks:
        """The blocks as kernels take them."""
        return self.blocks._replace(l1=self.by_coordinate(self.blocks.l1), l2=self.by_coordinate(self.blocks.l2))

    @lazy
    def unpenalised(self) -> np.ndarray:
        """By block."""
        return self.blocks.l1 + self.blocks.l2 == 0

    @lazy
    def is_ridge(self) -> bool:
        return not self.bounded and not self.blocks.l1.any()

    def coordinates(self, blocks: np.ndarray) -> np.ndarray:
        if not self.grouped:
            return blocks
        sizes = self.sizes[blocks]
        return np.repeat(self.blocks.starts[blocks] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())

    def restrict(self, blocks: np.ndarray) -> "Penalty":
        _, l1, l2, lower, upper = self.blocks
        starts = np.concatenate([[0], np.cumsum(self.sizes[blocks])]) if self.grouped else np.arange(len(blocks) + 1)
        coordinates = self.coordinates(blocks)
        return Penalty(Blocks(starts, l1[blocks], l2[blocks], lower[coordinates], upper[coordinates]), self.bounded)

    def by_coordinate(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.sizes, axis=-1) if self.grouped else values

    def norms(self, values: np.ndarray) -> np.ndarray:
        """The norm of each block, along the last axis."""
        if not self.grouped:
            return np.abs(values)
        out = np.empty((*values.shape[:-1], self.count))
        search.norms(
            self.blocks.starts, np.ascontiguousarray(values).reshape(-1, self.size), out.reshape(-1, self.count)
        )
        return out

    def pulls(self, gradient: np.ndarray) -> np.ndarray:
        """How hard the gradient pulls each block away from zero, in the directions that bounds allow."""
        if self.bounded:
            gradient = gradient * np.where(gradient > 0, self.blocks.lower < 0, self.blocks.upper > 0)
        return self.norms(gradient)

    def judge(self, lambdas: np.ndarray, theta: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's worst violation of the optimality conditions, and its penalty."""
        worst, value = np.empty((2, len(lambdas)))
        points = np.ascontiguousarray(theta), np.ascontiguousarray(gradient)
        search.judge(self.flat, lambdas, *points, worst, value, np.empty((4, self.size)))
        return worst, value

    def judge_among(
        self, lambdas: np.ndarray, coordinates: np.ndarray, theta: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """The worst violations, given θ on some coordinates, which increase, and the gradient on all."""
        if len(coordinates) == self.size:
            return self.judge(lambdas, theta, gradient)[0]
        member = np.zeros(self.count, bool)
        member[self.owners[coordinates]] = True
        member |= self.blocks.l1 == 0
        blocks = member.nonzero()[0]
        own = self.coordinates(blocks)
        padded = np.zeros((len(lambdas), len(own)))
        padded[:, np.searchsorted(own, coordinates)] = theta
        inside = self.restrict(blocks).judge(lambdas, padded, gradient.take(own, axis=1))[0]
        return np.maximum(inside, self.outside(lambdas, gradient, member)[0])

    def outside(self, lambdas: np.ndarray, gradient: np.ndarray, member: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For the blocks at zero outside a set: each λ's worst violation, and each block's pull over threshold."""
        pulls = self.pulls(gradient) if self.grouped or self.bounded else gradient
        worst, pressure = np.empty(len(lambdas)), np.zeros(self.count)
        search.judge_outside(np.where(member, np.inf, self.blocks.l1), lambdas, pulls, worst, pressure)
        return worst, pressure

    def curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """The penalty's Hessian, where no penalised block is zero."""
        sizes = self.norms(theta)
        bend = np.divide(lam * self.blocks.l1, sizes, out=np.zeros(self.count), where=(sizes > 0) & (self.sizes > 1))
        out = np.diag(self.by_coordinate(lam * self.blocks.l2 + bend))
        for block in bend.nonzero()[0]:
            part = slice(*self.blocks.starts[block : block + 2])
            out[part, part] -= bend[block] * np.outer(theta[part], theta[part]) / sizes[block] ** 2
        return out
