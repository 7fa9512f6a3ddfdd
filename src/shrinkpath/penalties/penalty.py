"""A penalty in the solver's coordinates: its value, its curvature and its KKT conditions."""

import numpy as np

from shrinkpath.kernels import search
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.lazy import lazy
from shrinkpath.penalties.smooth import SmoothTerm


class Penalty:
    """λ Σ_b (threshold_b ‖θ_b‖ + ridge_b ‖θ_b‖² / 2) within bounds, over blocks b of adjacent coordinates.

    A sparse group also has a threshold on each |θ_c|. That much the kernels know. A `smooth` term may be added to it.
    """

    def __init__(self, blocks: Blocks, bounded: bool, smooth: SmoothTerm | None = None) -> None:
        self.blocks = blocks
        self.bounded = bounded
        self.count = len(blocks.l1)  # of blocks
        self.size = len(blocks.lower)  # in coordinates
        self.grouped = self.count < self.size
        self.sparse_groups = len(blocks.sparsity) > 0
        self.smooth = smooth
        self.is_concave = smooth is not None and smooth.concave  # in part, so that a stationary point is only local
        if self.is_concave and self.grouped:
            raise ValueError("A concave term needs blocks of one coordinate.")

    @classmethod
    def ridge(cls, weights: np.ndarray, block_size: int = 1) -> "Penalty":
        """Ridge without bounds, with one weight for each block."""
        count = len(weights)
        infinite = np.full(count * block_size, np.inf)
        return cls(Blocks(np.arange(count + 1) * block_size, np.zeros(count), weights, -infinite, infinite), False)

    def with_smooth(self, smooth: SmoothTerm | None) -> "Penalty":
        """The same blocks with another smooth term, or with none."""
        return self if smooth is self.smooth else Penalty(self.blocks, self.bounded, smooth)

    def holding(self, at_zero: np.ndarray) -> "Penalty":
        """The same penalty, with bounds that hold the coordinates in this mask at zero."""
        bounds = {"lower": np.where(at_zero, 0, self.lower), "upper": np.where(at_zero, 0, self.upper)}
        return Penalty(self.blocks._replace(**bounds), True, self.smooth)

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
        """Whether it is λ times a quadratic form, without bounds."""
        return not self.bounded and not self.selects and self.smooth is None

    @property
    def has_curvature(self) -> bool:
        """Without curvature, each free coefficient is one degree of freedom."""
        return self.grouped or self.has_ridge or self.smooth is not None

    @property
    def thresholds(self) -> np.ndarray:
        """By block: the norm of the gradient at which it leaves zero, for each unit of λ."""
        return self.blocks.l1

    @lazy
    def own_thresholds(self) -> np.ndarray:
        """By coordinate: the weight of its own |θ| within a sparse group, for each unit of λ."""
        return self.flat.l1 * self.blocks.sparsity if self.sparse_groups else np.zeros(self.size)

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
        if self.sparse_groups:
            part = part._replace(sparsity=whole.sparsity[own])
        return Penalty(part, self.bounded, None if self.smooth is None else self.smooth.restrict(own))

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

    def held_at_zero(self, theta: np.ndarray) -> np.ndarray:
        """A mask of the coordinates that their own threshold holds at zero, whatever their group does."""
        return (self.own_thresholds > 0) & (theta == 0)

    def is_level(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """A mask of the coordinates that could grow for ever from this point at no further cost."""
        level = lam * self.flat.l1 == 0
        if self.smooth is not None:
            level |= self.smooth.cancels_threshold(lam, theta)
            level &= self.smooth.largest_curvature == 0
        return level & (lam * self.ridge_weights == 0)

    def clip(self, theta: np.ndarray) -> np.ndarray:
        """The nearest θ within the bounds."""
        return theta.clip(self.lower, self.upper) if self.bounded else theta

    # Value and curvature

    def norm_part(self, theta: np.ndarray) -> np.ndarray:
        """Σ threshold ‖θ_b‖ with the sparse groups' L1 norms, along the last axis."""
        of_blocks = self.norms(theta) @ self.blocks.l1
        return of_blocks + np.abs(theta) @ self.own_thresholds if self.sparse_groups else of_blocks

    def ridge_part(self, theta: np.ndarray) -> np.ndarray:
        """Σ ridge ‖θ_b‖² / 2, along the last axis."""
        return theta**2 @ self.ridge_weights / 2

    def value(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The penalty of each row of θ at its λ."""
        value = lambdas * (self.norm_part(theta) + self.ridge_part(theta))
        return value if self.smooth is None else value + self.smooth.value(lambdas, theta)

    def curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """The penalty's Hessian, where no block with a threshold is zero."""
        norms = self.norms(theta)
        across = self._norm_curvature(lam, norms)
        out = np.diag(self._diagonal_curvature(lam, theta) + self.by_coordinate(across))
        for block in across.nonzero()[0]:
            part = slice(*self.blocks.starts[block : block + 2])
            out[part, part] -= across[block] * np.outer(theta[part], theta[part]) / norms[block] ** 2
        return out

    def curvature_eigenvalues(self, lam: float, theta: np.ndarray) -> np.ndarray:
        """The eigenvalues of `curvature`, block by block. Without groups they are its diagonal."""
        across = self.by_coordinate(self._norm_curvature(lam, self.norms(theta)))
        across[self.blocks.starts[:-1]] = 0
        return across + self._diagonal_curvature(lam, theta)

    def curvature_products(self, lam: float, theta: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """`curvature` times each row of `vectors`, without forming it."""
        norms = self.norms(theta)
        across = self.by_coordinate(self._norm_curvature(lam, norms))
        radial = theta / self.by_coordinate(np.where(norms > 0, norms, 1))
        along = self.by_coordinate(np.add.reduceat(vectors * radial, self.blocks.starts[:-1], axis=1))
        return vectors * self._diagonal_curvature(lam, theta) + across * (vectors - along * radial)

    def _diagonal_curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        ridge = lam * self.ridge_weights
        return ridge if self.smooth is None else ridge + self.smooth.curvature(lam, theta)

    def _norm_curvature(self, lam: float, norms: np.ndarray) -> np.ndarray:
        """By block. A group's norm curves equally in every direction but the group's own, where it is straight."""
        curved = (norms > 0) & (self.sizes > 1)
        return np.divide(lam * self.blocks.l1, norms, out=np.zeros(self.count), where=curved)

    # KKT conditions. Each `gradient` is that of the loss.

    def plus_smooth(self, lambdas: np.ndarray, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """The gradient of all that is smooth in the objective."""
        return gradient if self.smooth is None else gradient + self.smooth.gradient(lambdas, theta)

    def _unblocked(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the directions in which the bounds let a coordinate leave zero."""
        return gradient * np.where(gradient > 0, self.lower < 0, self.upper > 0) if self.bounded else gradient

    def gradient_norms(self, gradient: np.ndarray, lam: float | np.ndarray) -> np.ndarray:
        """The norm of what the bounds, and the coordinates' own thresholds at λ, leave of each block's gradient."""
        gradient = self._unblocked(gradient)
        if self.sparse_groups:
            gradient = np.abs(gradient)
            gradient -= lam * self.own_thresholds
            np.maximum(gradient, 0, out=gradient)
        return self.norms(gradient)

    def entry_lambda(self, gradient: np.ndarray, thresholds: np.ndarray) -> float:
        """The least λ at which every penalised block stays at zero, if the blocks have these thresholds."""
        penalised = ~self.unpenalised
        if not self.sparse_groups:
            return float((self.gradient_norms(gradient, 0.0)[penalised] / thresholds[penalised]).max())
        # A block's ‖soft-thresholded gradient‖ − λ threshold is convex and falls with λ, so Newton's method rises
        # to its root from below. It ends when rounding error stops it.
        sizes = np.abs(self._unblocked(gradient))
        own = self.by_coordinate(thresholds) * self.blocks.sparsity
        lam = 0.0
        while True:
            excess = np.maximum(sizes - lam * own, 0)
            norms = self.norms(excess)
            entering = penalised & (norms > lam * thresholds)
            fall = np.add.reduceat(excess * own, self.blocks.starts[:-1])[entering] / norms[entering]
            step = ((norms - lam * thresholds)[entering] / (fall + thresholds[entering])).max(initial=0)
            if not lam + step > lam:
                return lam
            lam = float(lam + step)

    def violation_and_value(
        self, lambdas: np.ndarray, theta: np.ndarray, gradient: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's largest violation of the KKT conditions, and its penalty."""
        violation, value = np.empty((2, len(lambdas)))
        theta = np.ascontiguousarray(theta)
        gradient = np.ascontiguousarray(self.plus_smooth(lambdas, theta, gradient))
        search.measure(self.flat, lambdas, theta, gradient, violation, value, np.empty((search.WORK_ROWS, self.size)))
        if self.smooth is not None:
            value += self.smooth.value(lambdas, theta)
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

    def may_violate(
        self, lambdas: np.ndarray, gradient: np.ndarray, errors: np.ndarray, lengths: np.ndarray
    ) -> np.ndarray:
        """The blocks that may be violators at zero, if the gradient is known to within errors[λ] × lengths.

        A block's norm, with or without bounds and thresholds, changes by no more than the norm of the error.
        """
        norms = self.gradient_norms(gradient, lambdas[:, None]) if self.grouped or self.bounded else gradient
        doubtful = np.zeros(self.count, bool)
        search.mark_doubtful(self.blocks.l1, lambdas, norms, errors, self.norms(lengths), doubtful)
        return doubtful.nonzero()[0]

    def violation_outside(
        self, lambdas: np.ndarray, gradient: np.ndarray, member: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For the blocks at zero outside a mask: each λ's largest violation, and each block's score.

        A score is the largest ratio of gradient to threshold, over the λ at which any block violates.
        """
        norms = self.gradient_norms(gradient, lambdas[:, None]) if self.grouped or self.bounded else gradient
        violation = np.empty(len(lambdas))
        scores = np.zeros(self.count)
        search.measure_outside(np.where(member, np.inf, self.blocks.l1), lambdas, norms, violation, scores)
        return violation, scores
