"""The matrix D of a penalty λ‖Dβ‖₁."""

import numpy as np
from scipy import linalg, sparse

from shrinkpath.kernels import box_dual

# A singular value of rows of unit length is rounding error below this.
_NEGLIGIBLE = 1e-11


class PenaltyMatrix:
    """D, without empty rows. A row is an edge if it says that two coefficients are equal, or that one is zero."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self.matrix = matrix[np.flatnonzero(np.diff(matrix.indptr))]
        self.count, self.size = self.matrix.shape
        pointers, columns, values = self.matrix.indptr, self.matrix.indices.astype(np.int64), self.matrix.data
        first, last = pointers[:-1], pointers[1:] - 1
        self._is_edge = (first == last) | ((first + 1 == last) & (values[first] == -values[last]))
        # Zero is one more node, after the coefficients.
        self._ends = columns[first], np.where(first == last, self.size, columns[last])

    def _groups(self, zero_rows: np.ndarray) -> np.ndarray:
        """A label for each coefficient, shared by those that these rows make equal, and `size` where they make it 0."""
        edges, groups = zero_rows & self._is_edge, np.empty(self.size + 1, np.int64)
        box_dual.join(self._ends[0][edges], self._ends[1][edges], groups)
        return groups[:-1]

    def fused(self, coefs: np.ndarray, zero_rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The nearest coefficients, in these weights, at which the edges among these rows are exactly zero."""
        groups = self._groups(zero_rows)
        means = np.bincount(groups, weights * coefs)[groups] / np.bincount(groups, weights)[groups]
        return np.where(groups == self.size, 0.0, means)

    def null_space(self, zero_rows: np.ndarray) -> sparse.csr_array | np.ndarray:
        """Columns that span the coefficients at which these rows are zero."""
        groups = self._groups(zero_rows)
        members = np.flatnonzero(groups < self.size)
        labels, places = np.unique(groups[members], return_inverse=True)
        basis = sparse.csr_array((np.ones(len(members)), (members, places)), (self.size, len(labels)))
        others = self.matrix[np.flatnonzero(zero_rows & ~self._is_edge)]
        if not others.shape[0] or not len(labels):
            return basis
        unit_rows = (others @ basis).toarray() / np.sqrt(others.power(2).sum(axis=1))[:, None]
        _, values, vectors = linalg.svd(unit_rows, full_matrices=len(unit_rows) < len(labels))
        return basis @ vectors[np.count_nonzero(values > _NEGLIGIBLE) :].T
