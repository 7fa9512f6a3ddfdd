"""Dense storage, in C or Fortran order, read in place."""

import numpy as np

from shrinkpath import parallel
from shrinkpath.kernels import dense as kernels
from shrinkpath.kernels import lanes, skinny
from shrinkpath.kernels.dense import TILE_ROWS, Window

# The threads' own copies of a Gram matrix may hold this many numbers in all.
_SCRATCH = 12_000_000
# BLAS is quicker than our own loops for a matrix in cache, for many vectors, and for vectors too long for cache.
_SMALL, _MOST_PACKS, _MOST_PACKED = 60_000, 4, 50_000


class Dense:
    def __init__(self, base: np.ndarray, by_column: bool, first_row: int = 0, n: int | None = None) -> None:
        self.base, self.by_column, self.first_row = base, by_column, first_row
        whole = base.T if by_column else base
        self.matrix = whole if n is None else whole[first_row : first_row + n]
        self.n, self.p = self.matrix.shape
        self.stored = self.matrix.size

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Dense":
        if matrix.flags.f_contiguous:
            return cls(matrix.T, True)
        return cls(np.ascontiguousarray(matrix), False)

    def rows(self, rows: slice | np.ndarray) -> "Dense":
        if isinstance(rows, slice):
            return Dense(self.base, self.by_column, self.first_row + rows.start, rows.stop - rows.start)
        return Dense(self.base.take(rows + self.first_row, axis=int(self.by_column)), self.by_column)

    def columns(self, columns: np.ndarray) -> "Dense":
        return Dense.of(self.matrix[:, columns])

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        if self.stored < _SMALL:
            return coefs @ self.matrix.T
        out = np.empty((len(coefs), self.n))
        self._multiply(coefs, False, out, 0)
        return out

    def tdot(self, values: np.ndarray, out: np.ndarray, first: int) -> None:
        if self.stored < _SMALL:
            np.matmul(values, self.matrix, out=out[:, first : first + self.p])
        else:
            self._multiply(values, True, out, first)

    def _multiply(self, vectors: np.ndarray, transposed: bool, out: np.ndarray, first: int) -> None:
        """Write the products with X, or with Xᵀ, to out[:, first:]. Threads share the outputs."""
        matrix, vectors = self.matrix if transposed else self.matrix.T, np.ascontiguousarray(vectors)
        (inner, outer), packs = matrix.shape, -(-len(vectors) // lanes.WIDTH)
        along_rows = transposed == self.by_column  # each output is a sum along one row of `base`

        def multiply(part: slice) -> None:
            if len(vectors) == 1 or packs > _MOST_PACKS or inner * packs > _MOST_PACKED:
                np.matmul(vectors, matrix[:, part], out=out[:, first + part.start : first + part.stop])
                return
            rows, columns = ((0, inner), (part.start, part.stop))[:: 1 if transposed else -1]
            rows = (self.first_row + rows[0], self.first_row + rows[1])
            ranges = np.array([*columns, *rows] if self.by_column else [*rows, *columns])
            if along_rows:
                kernel, work = skinny.dot_rows, packs * inner + lanes.WIDTH
            else:
                kernel, work = skinny.mix_rows, packs * (skinny.TILE + -(-inner // 8) * 8)
            kernel(self.base, ranges, vectors, lanes.zeros(work), out, first + part.start)

        parallel.map_over(multiply, parallel.shares(outer, self.stored * packs))

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Deviations from a row of the data are exactly zero for a constant, and small for a large mean.
        shift = np.array(self.matrix[weights.argmax()])
        by_rows = not self.by_column and self.n > self.p

        def sums(part: slice) -> np.ndarray:
            rows, columns = (part, slice(0, self.p)) if by_rows else (slice(0, self.n), part)
            out, corner = np.zeros((2, self.p)), np.array([self.first_row + rows.start, columns.start])
            kernels.shifted_sums(self.base, self.by_column, corner, weights[rows], shift[columns], *out[:, columns])
            return out

        first, *others = parallel.map_over(sums, parallel.shares(self.n if by_rows else self.p, self.stored))
        mean, squares = sum(others, first)
        deviation = np.sqrt(np.maximum(squares - mean * mean, 0))
        if not (deviation.min(initial=1) > 1e-140 and deviation.max(initial=1) < 1e150):
            for j in np.flatnonzero(~((deviation > 1e-140) & (deviation < 1e150))):
                centred = (self.matrix[:, j] - shift[j] - mean[j]) * np.sqrt(weights)
                unit = np.abs(centred).max()  # keeps the squares in range
                deviation[j] = unit and unit * np.linalg.norm(centred / unit)
        return shift + mean, deviation

    def standardized(
        self, columns: np.ndarray, center: np.ndarray, scale: np.ndarray, ones: bool = False
    ) -> np.ndarray:
        """These columns as (x − center) × scale, one a row, then a row of ones if asked."""
        size = len(columns) + ones
        out = np.empty((size, self.n) if self.by_column else (self.n, size))
        kernels.extract(
            self.base, Window(self.by_column, columns, center, scale, ones), self.first_row, np.ones(self.n), out
        )
        return out if self.by_column else out.T

    def gram(
        self,
        columns: np.ndarray,
        center: np.ndarray,
        scale: np.ndarray,
        ones: bool,
        beside: np.ndarray,
        weights: np.ndarray,
        single: bool,
    ) -> np.ndarray:
        size, window = len(columns) + ones + len(beside), Window(self.by_column, columns, center, scale, ones)
        multiply, dtype = (kernels.single_gram, np.float32) if single else (kernels.gram, np.float64)

        def of_rows(rows: slice) -> np.ndarray:
            height = min(TILE_ROWS, self.n) + 8 * self.by_column  # a stride of 2ᵏ would thrash the cache
            tile = np.empty((size, height) if self.by_column else (height, size), dtype)
            out = np.zeros((size, size), dtype)
            multiply(
                self.base,
                window,
                self.first_row + rows.start,
                np.sqrt(weights[rows]),
                np.ascontiguousarray(beside[:, rows]),
                tile,
                out,
            )
            return out

        shares = parallel.shares(self.n, self.n * size * (size + 32) / 32)
        count = min(len(shares), self.n // 128, max(2, _SCRATCH // max(1, size * size)))
        first, *others = parallel.map_over(of_rows, parallel.runs(self.n, count))
        for other in others:
            first += other
        return first
