"""Minimising a penalised quadratic model of the loss from its Gram matrix, for a batch of λ."""

from typing import NamedTuple, Protocol

import numpy as np

from shrinkpath import parallel
from shrinkpath.design.dense import Dense
from shrinkpath.kernels import descent, lanes, plain_descent
from shrinkpath.kernels.free_set import Factor
from shrinkpath.penalties import Penalty

_LARGE = 300  # coordinates in a Gram matrix that is worth a second thread


class Batch(NamedTuple):
    """For each λ, minimise slope·(θ − center) + ½ (θ − center)ᵀ H (θ − center) + penalty.

    The last three have a row for each λ, or one for all.
    """

    lambdas: np.ndarray
    tolerances: np.ndarray
    centers: np.ndarray
    slopes: np.ndarray
    starts: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Batch":
        points = (x[rows] if len(x) > 1 else x for x in self[2:])
        return Batch(self.lambdas[rows], self.tolerances[rows], *points)


class Model(Protocol):
    def solve(self, batch: Batch) -> np.ndarray: ...


class GramModel:
    """H is held whole, with a Cholesky factor of its active part that is kept between calls."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, plain: bool) -> None:
        """With `plain`, coordinate descent is tried without Newton steps, until it proves slow."""
        self.gram, self.penalty, self.plain = gram, penalty, plain and not penalty.grouped
        self.factor = self._empty_factor(len(gram))
        self.second: Factor | None = None  # for the later half of a batch, on another thread

    def _empty_factor(self, capacity: int) -> Factor:
        upper = np.empty((capacity, capacity // 16 * 16 + 24))  # a stride of 2ᵏ would thrash the cache
        owner = self.penalty.by_coordinate(np.arange(self.penalty.count))
        return Factor(upper, np.empty(capacity, np.int64), np.zeros(2, np.int64), owner, np.empty((2, capacity)))

    def grow(self, rows: np.ndarray, penalty: Penalty) -> None:
        """Take in more coordinates, given their rows of H."""
        old, size, factor = self.penalty.size, penalty.size, self.factor
        self.penalty, self.second = penalty, None
        if size > len(self.gram):
            capacity, used = size + min(size, 1000), factor.tally[0]
            gram, self.factor = np.empty((capacity, capacity)), self._empty_factor(capacity)
            gram[:old, :old], self.gram = self.gram[:old, :old], gram
            self.factor.upper[:used, :used], self.factor.order[:used] = (
                factor.upper[:used, :used],
                factor.order[:used],
            )
            self.factor.tally[:], self.factor.curvature[:, :old] = factor.tally, factor.curvature[:, :old]
        self.factor = self.factor._replace(owner=penalty.by_coordinate(np.arange(penalty.count)))
        self.gram[old:size, :size] = rows
        self.gram[:old, old:size] = rows[:, :old].T

    def solve(self, batch: Batch) -> np.ndarray:
        out = np.empty((len(batch.lambdas), self.penalty.size))
        self.plain = self.plain and batch.lambdas[-1] > 0 and self._solve_plainly(batch, out)
        if not self.plain:
            self._solve_by_newton(batch, out)
        return out

    def _solve_plainly(self, batch: Batch, out: np.ndarray) -> bool:
        size = self.penalty.size
        most = 12 + 2000 // size  # sweeps that cost about what Newton steps would

        def solve(own: Batch, place: np.ndarray) -> bool:
            return plain_descent.minimize(
                self.gram, self.penalty.flat, *own[:4], most, lanes.zeros(2 * size + 2), place
            )

        if size <= _LARGE:
            return solve(batch, out)
        return all(parallel.map_over(lambda pack: solve(batch.take(pack), out[pack]), lanes.packs(len(out))))

    def _solve_by_newton(self, batch: Batch, out: np.ndarray) -> None:
        size, work = self.penalty.size, [(slice(None), self.factor)]
        if len(batch.starts) > 1 and size == len(self.gram) > _LARGE:
            # One product for the batch reads the Gram matrix once, not once for each λ.
            moved = Dense(self.gram, by_column=False).dot(batch.starts - batch.centers)
            batch = batch._replace(centers=batch.starts, slopes=batch.slopes + moved)
        if len(batch.centers) > 1 and size > _LARGE and parallel.available() > 1:
            self.second = self.second or self._empty_factor(len(self.gram))
            work = list(zip(parallel.runs(len(out), 2), [self.factor, self.second], strict=True))

        def solve(part: slice, factor: Factor) -> None:
            descent.minimize(self.gram, factor, self.penalty.flat, *batch.take(part), out[part])

        parallel.map_over(lambda pair: solve(*pair), work)


class SpectralModel:
    """Ridge without bounds: one eigendecomposition serves every λ."""

    def __init__(self, gram: np.ndarray, penalty: Penalty) -> None:
        ridge = penalty.by_coordinate(penalty.blocks.l2)
        self.gram, self.ridge, self.free, self.shrunk = gram, ridge, ridge == 0, ridge > 0
        self.free_inverse = np.linalg.pinv(gram[self.free][:, self.free], rtol=1e-13, hermitian=True)
        between = gram[self.free][:, self.shrunk]
        self.absorbed = self.free_inverse @ between
        unit = ridge[self.shrunk] ** -0.5
        profiled = gram[self.shrunk][:, self.shrunk] - between.T @ self.absorbed
        values, vectors = np.linalg.eigh(profiled * unit * unit[:, None])
        self.values, self.vectors = np.maximum(values, 0), vectors * unit[:, None]

    def solve(self, batch: Batch) -> np.ndarray:
        linear = batch.centers @ self.gram - batch.slopes
        free = linear[:, self.free]
        rotated = (linear[:, self.shrunk] - free @ self.absorbed) @ self.vectors
        shrunk = (rotated / (self.values + batch.lambdas[:, None])) @ self.vectors.T
        out = np.empty((len(batch.lambdas), len(self.ridge)))
        out[:, self.shrunk], out[:, self.free] = shrunk, free @ self.free_inverse - shrunk @ self.absorbed.T
        return out
