"""Errors that allow for unequal variances and for clusters, corrected for small samples (Bell and McCaffrey 2002).

A fit draws its residuals towards zero, most of all in rows or clusters of high leverage. They are scaled back, which
gives the errors known as HC2 and CR2, and the tests count only the units that bear on a coefficient.
"""

from collections.abc import Iterator

import numpy as np

from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.fitting.traces import spectrum

# Rows are made dense in batches of about this many numbers.
_BATCH = 4_000_000
# A leverage this close to 1 belongs to an exact fit, whose residual is rounding error.
_EXACT = 1e-8


class Sandwich:
    """The variance of Σ z·g, where g is the loss's gradient in each row's η and z is any direction."""

    def __init__(
        self, fitted: Design, weights: np.ndarray, gradient: np.ndarray, copies: np.ndarray, clusters: np.ndarray | None
    ) -> None:
        """`fitted` has the columns that the residuals were fitted to, and `weights` is the loss's curvature."""
        if clusters is not None and len(np.unique(clusters[copies > 0])) < 2:
            raise DataError("cluster needs at least two clusters that hold rows of positive weight.")
        self._weights, self._clusters = weights, clusters
        # A cluster holds all the copies of its rows. Without clusters, each copy is a unit of its own.
        self._copies = np.maximum(copies, 1) if clusters is None else np.ones(clusters.max() + 1)
        self._gradient = self._restored(fitted, gradient) if fitted.p else gradient

    def variance(self, z: np.ndarray) -> float:
        return float(self._by_unit(z * self._gradient) ** 2 @ (1 / self._copies))

    def degrees_of_freedom(self, z: np.ndarray) -> float:
        """One less than the number of equal units that would be as informative, and at least 1."""
        shares = self._by_unit(self._weights * z**2)
        return float(max(shares.sum() ** 2 / (shares**2 @ (1 / self._copies)) - 1, 1))

    def _by_unit(self, values: np.ndarray) -> np.ndarray:
        return values if self._clusters is None else np.bincount(self._clusters, values)

    def _restored(self, fitted: Design, gradient: np.ndarray) -> np.ndarray:
        """Each unit's residuals times (I − H)^(−1/2), with H its own block of the hat matrix."""
        basis = whitening(fitted, self._weights)
        if self._clusters is None:
            return gradient * _stretch(leverages(fitted, self._weights, basis) / self._copies)
        root = np.sqrt(self._weights)
        residuals = np.divide(gradient, root, out=np.zeros(len(root)), where=root > 0)
        for units in _of_equal_size(self._clusters, max(_BATCH // fitted.p, 1)):
            rows = units.ravel()
            blocks = (fitted.rows(rows).dot(basis) * root[rows]).T.reshape(*units.shape, -1)
            directions, singular, _ = np.linalg.svd(blocks, full_matrices=False)
            along = np.einsum("urd,ur->ud", directions, residuals[units])
            residuals[units] += np.einsum("urd,ud->ur", directions, along * (_stretch(singular**2) - 1))
        return residuals * root


def whitening(design: Design, weights: np.ndarray) -> np.ndarray:
    """Each row combines the columns into one of an orthonormal basis under these weights."""
    values, vectors = spectrum(design.gram(weights))
    return (vectors / np.sqrt(values)).T


def leverages(design: Design, weights: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The diagonal of the hat matrix, given the design's `whitening`."""
    step = max(_BATCH // design.n, 1)
    batches = (design.dot(basis[first : first + step]) for first in range(0, len(basis), step))
    return weights * sum(np.square(batch).sum(axis=0) for batch in batches)


def _of_equal_size(clusters: np.ndarray, most_rows: int) -> Iterator[np.ndarray]:
    """Row numbers, by cluster and row, for clusters of one size at a time."""
    sizes = np.bincount(clusters)[clusters]
    order = np.lexsort((clusters, sizes))
    distinct, firsts = np.unique(sizes[order], return_index=True)
    for size, rows in zip(distinct, np.split(order, firsts[1:]), strict=True):
        units, step = rows.reshape(-1, size), max(most_rows // size, 1)
        yield from (units[first : first + step] for first in range(0, len(units), step))


def _stretch(hat: np.ndarray) -> np.ndarray:
    return np.where(hat < 1 - _EXACT, 1 / np.sqrt(np.maximum(1 - hat, _EXACT)), 0)
