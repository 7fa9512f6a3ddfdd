"""Dense storage, in C or Fortran order, read in place."""

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.design.coarse import Coarse
from shrinkpath.kernels import dense as kernels
from shrinkpath.kernels import lanes, skinny
from shrinkpath.kernels.dense import TILE_ROWS, Window
from shrinkpath.lazy import lazy


class Dense:
    """n rows, from `first_row` on, of a C-ordered `base`, which holds one column a row if `by_column`."""

    def __init__(self, base: np.ndarray, by_column: bool, first_row: int = 0, n: int | None = None) -> None:
        self.base = base
        self.by_column = by_column
        self.first_row = first_row
        whole = base.T if by_column else base
        self.matrix = whole if n is None else whole[first_row : first_row + n]
        self.n, self.p = self.matrix.shape
        self.stored = self.matrix.size

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Dense":
        if matrix.flags.f_contiguous:
            return cls(matrix.T, True)
        return cls(np.ascontiguousarray(matrix), False)

    @lazy
    def coarse(self) -> Coarse:
        """It is kept here so that all the training sets share it."""
        return Coarse(self.base, self.by_column, self.first_row, (self.n, self.p))

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "coarse"}

    def rows(self, rows: slice | np.ndarray) -> "Dense":
        if isinstance(rows, slice):
            return Dense(self.base, self.by_column, self.first_row + rows.start, rows.stop - rows.start)
        return Dense(self.base.take(rows + self.first_row, axis=int(self.by_column)), self.by_column)

    def columns(self, columns: np.ndarray) -> "Dense":
        return Dense.of(self.matrix[:, columns])

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        if self.stored < costs.CACHED_MATRIX:
            return coefs @ self.matrix.T
        out = np.empty((len(coefs), self.n))
        self._multiply(coefs, False, out, 0)
        return out

    def tdot(self, values: np.ndarray, out: np.ndarray, first: int) -> None:
        if self.stored < costs.CACHED_MATRIX:
            np.matmul(values, self.matrix, out=out[:, first : first + self.p])
        else:
            self._multiply(values, True, out, first)

    def _multiply(self, vectors: np.ndarray, transposed: bool, out: np.ndarray, first: int) -> None:
        """Write the products with X, or with Xᵀ, to out[:, first:]. Threads share the outputs."""
        matrix = self.matrix if transposed else self.matrix.T
        vectors = np.ascontiguousarray(vectors)
        inner, outer = matrix.shape
        packs = -(-len(vectors) // lanes.WIDTH)
        use_blas = len(vectors) == 1 or packs > costs.OWN_LOOP_PACKS or inner * packs > costs.OWN_LOOP_LENGTH
        along_rows = transposed == self.by_column  # each output is a sum along one row of `base`

        def multiply(part: slice) -> None:
            if use_blas:
                np.matmul(vectors, matrix[:, part], out=out[:, first + part.start : first + part.stop])
                return
            summed = slice(0, inner)
            own_rows = summed if transposed else part
            own_columns = part if transposed else summed
            rows = (self.first_row + own_rows.start, self.first_row + own_rows.stop)
            columns = (own_columns.start, own_columns.stop)
            ranges = np.array([*columns, *rows] if self.by_column else [*rows, *columns])
            if along_rows:
                kernel = skinny.dot_rows
                work = packs * inner + lanes.WIDTH
            else:
                kernel = skinny.mix_rows
                padded = -(-inner // 8) * 8
                work = packs * (skinny.TILE + padded)
            kernel(self.base, ranges, vectors, lanes.zeros(work), out, first + part.start)

        parallel.map_over(multiply, parallel.shares(outer, self.stored * packs))

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each column's weighted mean and standard deviation."""
        # Deviations from a row of the data are exactly zero for a constant, and small for a large mean.
        shift = np.array(self.matrix[weights.argmax()])
        by_rows = not self.by_column and self.n > self.p

        def sums(part: slice) -> np.ndarray:
            rows = part if by_rows else slice(0, self.n)
            columns = slice(0, self.p) if by_rows else part
            corner = np.array([self.first_row + rows.start, columns.start])
            out = np.zeros((2, self.p))
            kernels.shifted_sums(self.base, self.by_column, corner, weights[rows], shift[columns], *out[:, columns])
            return out

        first, *others = parallel.map_over(sums, parallel.shares(self.n if by_rows else self.p, self.stored))
        mean, squares = sum(others, first)
        deviation = np.sqrt(np.maximum(squares - mean * mean, 0))
        if not (deviation.min(initial=1) > 1e-140 and deviation.max(initial=1) < 1e150):
            for j in np.flatnonzero(~((deviation > 1e-140) & (deviation < 1e150))):
                centred = (self.matrix[:, j] - shift[j] - mean[j]) * np.sqrt(weights)
                unit = np.abs(centred).max()  # keeps the squares in range
                deviation[j] = unit * np.linalg.norm(centred / unit) if unit else 0.0
        return shift + mean, deviation

    def standardized(
        self, columns: np.ndarray, center: np.ndarray, scale: np.ndarray, ones: bool = False
    ) -> np.ndarray:
        """These columns as (x − center) × scale, one a row, then a row of ones if asked."""
        size = len(columns) + 1 if ones else len(columns)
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
        """The weighted Gram matrix of the `standardized` columns and, after them, the rows of `beside`."""
        window = Window(self.by_column, columns, center, scale, ones)
        size = len(columns) + len(beside) + (1 if ones else 0)
        multiply = kernels.single_gram if single else kernels.gram
        dtype = np.float32 if single else np.float64

        def of_rows(rows: slice) -> np.ndarray:
            height = min(TILE_ROWS, self.n)
            if self.by_column:
                height += 8  # a stride of 2ᵏ would thrash the cache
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

        shares = parallel.shares(self.n, self.n * size * (size + costs.GRAM_SPEEDUP) / costs.GRAM_SPEEDUP)
        most_copies = max(2, costs.GRAM_SCRATCH // max(1, size * size))
        count = min(len(shares), self.n // costs.GRAM_ROWS_PER_THREAD, most_copies)
        first, *others = parallel.map_over(of_rows, parallel.runs(self.n, count))
        for other in others:
            first += other
        return first
