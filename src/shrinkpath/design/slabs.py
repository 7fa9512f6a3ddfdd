"""A float32 copy of a design, for steps and Hessians. Its products are twice as quick, and good to seven digits."""

from collections.abc import Callable, Sequence

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.design.design import Design
from shrinkpath.kernels import lanes
from shrinkpath.kernels import slabs as kernels
from shrinkpath.kernels.dense import mirror
from shrinkpath.kernels.losses import RowLoss
from shrinkpath.kernels.slabs import SLAB, TILE, TRIO, VECTORS


class Slabs:
    """n rows and p columns, in the layout of `kernels.slabs`. It multiplies as a `Design` does."""

    def __init__(self, slabs: np.ndarray, n: int, p: int) -> None:
        self.slabs = slabs
        self.n = n
        self.p = p

    @classmethod
    def of(cls, design: Design) -> "Slabs":
        width = TRIO * (-(-design.p // TRIO) | 1)  # odd, since a stride of 2ᵏ would thrash the cache
        count = _rounded_up(design.n, SLAB * TRIO) // SLAB
        slabs = lanes.zeros(count * width, np.float32, SLAB).reshape(count, width, SLAB)

        def fill(rows: slice) -> None:
            part = design if rows.stop - rows.start == design.n else design.rows(rows)
            kernels.fill(np.ascontiguousarray(part.dense()), slabs[rows.start // SLAB :])

        parallel.map_over(fill, in_tiles(design.n, design.n * design.p // costs.CACHED_COPY))
        return cls(slabs, design.n, design.p)

    def rows(self, rows: slice) -> "Slabs":
        """A run that `in_tiles` has made."""
        return Slabs(self.slabs[rows.start // SLAB :], rows.stop - rows.start, self.p)

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        packed = _side_by_side(coefs)
        out = np.empty((len(coefs), self.n))

        def predict(slabs: np.ndarray, rows: slice) -> None:
            kernels.predict(slabs, packed, _work(len(coefs)), out, rows.start, rows.stop - rows.start)

        self._share(predict, len(coefs))
        return out

    def tdot(self, values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values)

        def correlate(slabs: np.ndarray, rows: slice) -> np.ndarray:
            out = self._zeros(len(values))
            kernels.correlate(slabs, values, rows.start, rows.stop - rows.start, _work(len(values)), out)
            return out

        return self._total(self._share(correlate, len(values)), len(values))

    def evaluate(self, coefs: np.ndarray, loss: RowLoss, offset: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each λ's loss, and `tdot` of its gradient in η, in one pass."""
        packed = _side_by_side(coefs)
        offset = np.empty((0, 0)) if offset is None else np.ascontiguousarray(np.broadcast_to(offset, loss.y.shape))

        def evaluate(slabs: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
            values, out = np.zeros(len(coefs) // len(loss.y)), self._zeros(len(coefs))
            count = rows.stop - rows.start
            kernels.evaluate(slabs, packed, loss, offset, rows.start, count, _work(len(coefs)), values, out)
            return values, out

        values, products = zip(*self._share(evaluate, 2 * len(coefs)), strict=True)
        return np.sum(values, axis=0), self._total(products, len(coefs))

    def _zeros(self, vectors: int) -> np.ndarray:
        """Room for the columns' products with this many vectors."""
        return np.zeros((self.slabs.shape[1], _rounded_up(vectors, VECTORS)))

    def _total(self, products: Sequence[np.ndarray], vectors: int) -> np.ndarray:
        """The sum of some threads' products, with a row for each vector."""
        first, *others = products
        for other in others:
            first += other
        return np.ascontiguousarray(first[: self.p, :vectors].T)

    def gram(self, weights: np.ndarray) -> np.ndarray:
        """Xᵀ diag(weights) X."""

        def triangle(slabs: np.ndarray, rows: slice) -> np.ndarray:
            out = self._zeros(slabs.shape[1])
            kernels.gram(slabs, weights[rows], _work(kernels.PANEL + 1), out)
            return out

        gram = self._total(self._share(triangle, self.p / 2, most=max(2, costs.GRAM_SCRATCH // self.p**2)), self.p)
        mirror(gram)
        return gram

    def _share(self, function: Callable, vectors: float, most: float = np.inf) -> list:
        """Call a function on runs of the slabs and their rows, on as many threads as these products keep busy."""
        threads = len(parallel.shares(self.n, self.n * self.p * vectors / costs.GRAM_SPEEDUP))
        if threads == 1:
            return [function(self.slabs, slice(0, self.n))]
        runs = in_tiles(self.n, int(min(threads, most)))
        return parallel.map_over(lambda rows: function(self.slabs[rows.start // SLAB :], rows), runs)


def in_tiles(n: int, count: int) -> list[slice]:
    """range(n) as at most `count` runs of nearly equal size, each of which starts a tile of rows."""
    return [slice(run.start * TILE, min(run.stop * TILE, n)) for run in parallel.runs(-(-n // TILE), count)]


def _work(vectors: int) -> np.ndarray:
    return lanes.zeros(_rounded_up(vectors, VECTORS), np.float32, TILE)


def _side_by_side(coefs: np.ndarray) -> kernels.Coefficients:
    used = np.flatnonzero(coefs.any(axis=0))
    values = np.zeros((len(used), _rounded_up(len(coefs), VECTORS)), np.float32)
    values[:, : len(coefs)] = coefs.T[used]
    return kernels.Coefficients(used.astype(np.uint32), values)


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit
