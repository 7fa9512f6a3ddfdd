"""A penalty in the solver's coordinates: its value, its curvature and its KKT conditions."""

import numpy as np

from shrinkpath.kernels import search
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.lazy import lazy


class Penalty:
    """λ Σ_b (threshold_b ‖θ_b‖ + ridge_b ‖θ_b‖² / 2) within bounds, over blocks b of adjacent coordinates."""

    def __init__(self, blocks: Blocks, bounded: bool) -> None:
        self.blocks = blocks
        self.bounded = bounded
        self.count = len(blocks.l1)  # of blocks
        self.size = len(blocks.lower)  # in coordinates
        self.grouped = self.count < self.size

    @classmethod
    def ridge(cls, weights: np.ndarray, block_size: int = 1) -> "Penalty":
        """Ridge without bounds, with one weight for each block."""
        count = len(weights)
        infinite = np.full(count * block_size, np.inf)
        return cls(Blocks(np.arange(count + 1) * block_size, np.zeros(count), weights, -infinite, infinite), False)

    # What kind of penalty it is

    @lazy
    def selects(self) -> bool:
        """Whether it sets blocks to exactly zero."""
        return bool(self.blocks.l1.any())

    @lazy
    def has_ridge(self) -> bool:
        return bool(self.blocks.l2.any())

    @property
    def is_ridge(self) -> bool:
        """Whether it is a quadratic form, without bounds."""
        return not self.bounded and not self.selects

    @property
    def has_curvature(self) -> bool:
        """Without curvature, each free coefficient is one degree of freedom."""
        return self.grouped or self.has_ridge

    @property
    def thresholds(self) -> np.ndarray:
        """By block: the norm of the gradient at which it leaves zero, for each unit of λ."""
        return self.blocks.l1

    @lazy
    def ridge_weights(self) -> np.ndarray:
        """By coordinate: the ridge part's second derivative, for each unit of λ."""
        return self.by_coordinate(self.blocks.l2)

    @property
    def lower(self) -> np.ndarray:
        """By coordinate; at most 0."""
        return self.blocks.lower

    @property
    def upper(self) -> np.ndarray:
        """By coordinate; at least 0."""
        return self.blocks.upper

    @lazy
    def unpenalised(self) -> np.ndarray:
        """A mask of blocks."""
        return self.blocks.l1 + self.blocks.l2 == 0

    # Blocks and coordinates

    @lazy
    def sizes(self) -> np.ndarray:
        """The coordinates in each block."""
        return np.diff(self.blocks.starts)

    @lazy
    def owners(self) -> np.ndarray:
        """Each coordinate's block."""
        return self.by_coordinate(np.arange(self.count))

    @lazy
    def flat(self) -> Blocks:
        """The blocks as kernels take them."""
        return self.blocks._replace(l1=self.by_coordinate(self.blocks.l1), l2=self.by_coordinate(self.blocks.l2))

    def coordinates(self, blocks: np.ndarray) -> np.ndarray:
        """The coordinates of the blocks at these positions."""
        if not self.grouped:
            return blocks
        sizes = self.sizes[blocks]
        new_starts = np.cumsum(sizes) - sizes
        return np.repeat(self.blocks.starts[blocks] - new_starts, sizes) + np.arange(sizes.sum())

    def restrict(self, blocks: np.ndarray) -> "Penalty":
        """The penalty on the blocks at these positions."""
        whole = self.blocks
        starts = np.concatenate([[0], np.cumsum(self.sizes[blocks])]) if self.grouped else np.arange(len(blocks) + 1)
        own = self.coordinates(blocks)
        part = Blocks(starts, whole.l1[blocks], whole.l2[blocks], whole.lower[own], whole.upper[own])
        return Penalty(part, self.bounded)

    def by_coordinate(self, values: np.ndarray) -> np.ndarray:
        """Each block's value, repeated for its coordinates."""
        return np.repeat(values, self.sizes, axis=-1) if self.grouped else values

    def norms(self, values: np.ndarray) -> np.ndarray:
        """The norm of each block, along the last axis."""
        if not self.grouped:
            return np.abs(values)
        out = np.empty((*values.shape[:-1], self.count))
        rows = np.ascontiguousarray(values).reshape(-1, self.size)
        search.norms(self.blocks.starts, rows, out.reshape(-1, self.count))
        return out

    def active(self, theta: np.ndarray) -> np.ndarray:
        """A mask of the blocks that are not held at zero: those that are nonzero or have no threshold."""
        return (self.blocks.l1 == 0) | (self.norms(theta) > 0)

    def clip(self, theta: np.ndarray) -> np.ndarray:
        """The nearest θ within the bounds."""
        return theta.clip(self.lower, self.upper) if self.bounded else theta

    # Value and curvature

    def norm_part(self, theta: np.ndarray) -> np.ndarray:
        """Σ threshold ‖θ_b‖, along the last axis."""
        return self.norms(theta) @ self.blocks.l1

    def ridge_part(self, theta: np.ndarray) -> np.ndarray:
        """Σ ridge ‖θ_b‖² / 2, along the last axis."""
        return theta**2 @ self.ridge_weights / 2

    def value(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The penalty of each row of θ at its λ."""
        return lambdas * (self.norm_part(theta) + self.ridge_part(theta))

    def curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """The penalty's Hessian, where no block with a threshold is zero."""
        norms = self.norms(theta)
        across = self._norm_curvature(lam, norms)
        out = np.diag(self.by_coordinate(lam * self.blocks.l2 + across))
        for block in across.nonzero()[0]:
            part = slice(*self.blocks.starts[block : block + 2])
            out[part, part] -= across[block] * np.outer(theta[part], theta[part]) / norms[block] ** 2
        return out

    def curvature_eigenvalues(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """The eigenvalues of `curvature`, block by block. Without groups they are its diagonal."""
        across = self.by_coordinate(self._norm_curvature(lam, self.norms(theta)))
        across[self.blocks.starts[:-1]] = 0
        return across + lam * self.ridge_weights

    def _norm_curvature(self, lam: float, norms: np.ndarray) -> np.ndarray:
        """By block. A group's norm curves equally in every direction but the group's own, where it is straight."""
        curved = (norms > 0) & (self.sizes > 1)
        return np.divide(lam * self.blocks.l1, norms, out=np.zeros(self.count), where=curved)

    # KKT conditions. Each `gradient` is that of the loss.

    def gradient_norms(self, gradient: np.ndarray) -> np.ndarray:
        """The norm of each block's gradient, in the directions in which the bounds let it leave zero."""
        if self.bounded:
            gradient = gradient * np.where(gradient > 0, self.lower < 0, self.upper > 0)
        return self.norms(gradient)

    def violation_and_value(
        self, lambdas: np.ndarray, theta: np.ndarray, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's largest violation of the KKT conditions, and its penalty."""
        violation, value = np.empty((2, len(lambdas)))
        theta = np.ascontiguousarray(theta)
        gradient = np.ascontiguousarray(gradient)
        search.measure(self.flat, lambdas, theta, gradient, violation, value, np.empty((search.WORK_ROWS, self.size)))
        return violation, value

    def violation(self, lambdas: np.ndarray, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Each point's largest violation of the KKT conditions."""
        return self.violation_and_value(lambdas, theta, gradient)[0]

    def violation_of_sparse(
        self, lambdas: np.ndarray, coordinates: np.ndarray, theta: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """As `violation`, given θ on some coordinates, which increase, and the gradient on all."""
        if len(coordinates) == self.size:
            return self.violation(lambdas, theta, gradient)
        member = self.blocks.l1 == 0
        member[self.owners[coordinates]] = True
        blocks = member.nonzero()[0]
        own = self.coordinates(blocks)
        padded = np.zeros((len(lambdas), len(own)))
        padded[:, np.searchsorted(own, coordinates)] = theta
        inside = self.restrict(blocks).violation(lambdas, padded, gradient.take(own, axis=1))
        outside, _ = self.violation_outside(lambdas, gradient, member)
        return np.maximum(inside, outside)

    def violation_outside(
        self, lambdas: np.ndarray, gradient: np.ndarray, member: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the blocks at zero outside a mask: each λ's largest violation, and each block's score.

        A score is the largest ratio of gradient to threshold, over the λ at which any block violates.
        """
        norms = self.gradient_norms(gradient) if self.grouped or self.bounded else gradient
        violation = np.empty(len(lambdas))
        scores = np.zeros(self.count)
        search.measure_outside(np.where(member, np.inf, self.blocks.l1), lambdas, norms, violation, scores)
        return violation, scores
