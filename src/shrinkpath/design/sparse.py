"""Sparse storage by columns, read in place."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkpath import costs, parallel
from shrinkpath.kernels import lanes
from shrinkpath.kernels import sparse as kernels
from shrinkpath.kernels.sparse import Spans


class Sparse:
    """CSC arrays, of which each column reads one span. Choosing columns or a run of rows copies no values."""

    def __init__(self, data: np.ndarray, indices: np.ndarray, spans: Spans, n: int) -> None:
        self.data = data
        self.indices = indices
        self.spans = spans
        self.n = n
        self.p = len(spans.starts)
        self.counts = spans.stops - spans.starts
        self.stored = int(self.counts.sum())

    @classmethod
    def of(cls, matrix: sparse.csc_array) -> "Sparse":
        """Wrap a float64 CSC matrix with sorted indices and no duplicates."""
        pointers = matrix.indptr.astype(np.int64)
        indices = np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32)
        return cls(np.ascontiguousarray(matrix.data), indices, Spans(pointers[:-1], pointers[1:], 0), matrix.shape[0])

    @classmethod
    def full(cls, matrix: np.ndarray) -> "Sparse":
        """A dense matrix with every value stored."""
        n, p = matrix.shape
        pointers = n * np.arange(p + 1)
        indices = np.tile(np.arange(n, dtype=np.uint32), p)
        return cls(matrix.ravel(order="F"), indices, Spans(pointers[:-1], pointers[1:], 0), n)

    def packed(self, scale: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """CSC arrays of the scaled columns in float32, with each column's offset added to its rows."""
        values = np.empty(self.stored, np.float32)
        rows = np.empty(self.stored, np.uint32)
        kernels.pack_scaled(self.data, self.indices, self.spans, scale, offsets, values, rows)
        return values, rows, np.concatenate([[0], np.cumsum(self.counts)])

    def with_empty_column(self) -> "Sparse":
        starts, stops, first_row = self.spans
        return Sparse(self.data, self.indices, Spans(np.append(starts, 0), np.append(stops, 0), first_row), self.n)

    def to_scipy(self) -> sparse.csc_array:
        pointers = np.concatenate([[0], np.cumsum(self.counts)])
        entries = np.repeat(self.spans.starts - pointers[:-1], self.counts) + np.arange(self.stored)
        rows = self.indices.view(np.int32)[entries] - np.int32(self.spans.first_row)
        pointers = pointers.astype(np.int32 if self.stored < 2**31 else np.int64)
        return sparse.csc_array((self.data[entries], rows, pointers), shape=(self.n, self.p))

    def rows(self, rows: slice | np.ndarray) -> "Sparse":
        if not isinstance(rows, slice):
            return Sparse.of(self.to_scipy()[rows].sorted_indices())
        starts, stops, first_row = self.spans
        new_starts, new_stops = np.empty((2, self.p), np.int64)
        kernels.seek(self.indices, starts, stops, first_row + rows.start, new_starts)
        kernels.seek(self.indices, starts, stops, first_row + rows.stop, new_stops)
        spans = Spans(new_starts, new_stops, first_row + rows.start)
        return Sparse(self.data, self.indices, spans, rows.stop - rows.start)

    def columns(self, columns: np.ndarray) -> "Sparse":
        starts, stops, first_row = self.spans
        return Sparse(self.data, self.indices, Spans(starts[columns], stops[columns], first_row), self.n)

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        coefs = np.ascontiguousarray(coefs)
        out = np.empty((len(coefs), self.n))

        def multiply(part: slice) -> None:
            kernels.product(self.data, self.indices, self.spans, coefs[part], lanes.zeros(self.n + self.p), out[part])

        parallel.map_over(multiply, lanes.packs(len(coefs)))
        return out

    def tdot(self, values: np.ndarray, out: np.ndarray, first: int) -> None:
        values = np.ascontiguousarray(values)

        def multiply(part: slice) -> None:
            work = lanes.zeros(self.n + lanes.WIDTH)
            kernels.transposed_product(self.data, self.indices, self.spans, values[part], work, out[part], first)

        parallel.map_over(multiply, lanes.packs(len(values)))

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, deviation = np.empty((2, self.p))
        kernels.moments(self.data, self.indices, self.spans, weights, mean, deviation)
        return mean, deviation

    def standardized(self, columns: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """These columns as dense (x − center) × scale, one a row."""
        out = self.columns(columns).to_scipy().T.toarray()
        out -= center[:, None]
        out *= scale[:, None]
        return out

    def scaled(self, columns: np.ndarray, scale: np.ndarray) -> sparse.csc_array:
        matrix = self.columns(columns).to_scipy()
        matrix.data *= np.repeat(scale, self.counts[columns])
        return matrix

    def add_cross(
        self, scale: np.ndarray, places: np.ndarray, right: "ByRows", weights: np.ndarray, lower: bool, out: np.ndarray
    ) -> None:
        """Add to out[places], or to its `lower` triangle, the scaled columns' weighted products with `right`."""
        starts, stops, first_row = self.spans

        def add(part: slice) -> None:
            spans = Spans(starts[part], stops[part], first_row)
            kernels.add_cross_products(
                self.data, self.indices, spans, scale[part], places[part], *right.arrays, weights, lower, out
            )

        work = self.stored * (costs.SPARSE_ROW + right.matrix.nnz / self.n)
        parallel.map_over(add, parallel.runs(self.p, costs.PARTS_PER_THREAD * (len(parallel.shares(self.p, work)) - 1)))


class ByRows(NamedTuple):
    """A design's sparse columns, scaled but not centred, and stored by rows. Its other columns are empty."""

    matrix: sparse.csr_array
    center: np.ndarray
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray]


def centring_terms(left: ByRows, right: ByRows, weights: np.ndarray) -> np.ndarray:
    """What centring adds to the products of the stored values. It has rank two."""
    x_sums = weights @ left.matrix
    y_sums = x_sums if right is left else weights @ right.matrix
    return np.stack([-left.center, weights.sum() * left.center - x_sums], axis=1) @ np.stack([y_sums, right.center])
