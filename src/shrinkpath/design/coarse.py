"""A dense block rounded to 16 bits. Its products have a known error, so they can prove a column far from entering."""

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.kernels import coarse as kernels
from shrinkpath.kernels import lanes
from shrinkpath.kernels.dense import shifted_sums
from shrinkpath.kernels.lanes import WIDE
from shrinkpath.kernels.tiles import HEIGHT

# Each vector is scaled to this length before it is rounded. So its entries fit 16 bits, and by Cauchy and Schwarz
# its product with another fits 32, with room to spare for the rounding.
_LENGTH = 32_000
# Lengths outside this range may have lost their digits when they were squared.
_SHORTEST, _LONGEST = 1e-140, 1e140
# Rounding moves a vector by at most √n / 2, and the product of two by twice that times _LENGTH. This is more
# than twice, for the product of the two errors and for those of float64.
_ERROR_FACTOR = 2.1


class Coarse:
    """Column j is mean[j] plus a vector of length[j], whose direction is rounded. A length of NaN is unknown."""

    def __init__(self, base: np.ndarray, by_column: bool, first_row: int, shape: tuple[int, int]) -> None:
        """The block is as `Dense` holds it."""
        self.n, self.p = n, p = shape
        count = -(-p // WIDE)
        self.panels = lanes.zeros(count * -(-n // 2), np.int32, WIDE).reshape(count, -1, WIDE)
        self.mean = np.array(base[:, first_row] if by_column else base[first_row])
        self.length = np.empty(p)
        ones = np.ones(n)

        def fill(panels: slice) -> None:
            columns = slice(panels.start * WIDE, panels.stop * WIDE)
            mean = self.mean[columns]
            corner = np.array([first_row, columns.start])
            sums, squares = np.zeros((2, len(mean)))
            shifted_sums(base, by_column, corner, ones, mean, sums, squares)
            mean += sums / n
            length = self.length[columns] = _trusted(squares - sums * sums / n)
            kernels.fill(base, by_column, corner, n, mean, _scale(length), self.panels[panels])

        with np.errstate(all="ignore"):
            parallel.map_over(fill, parallel.runs(count, n * p // costs.CACHED_PIECE))

    def tdot(self, values: np.ndarray, center: np.ndarray, scale: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write to out[:, :p] the products of (m, n) values with each column's (x − center) × scale.

        Returns an error for each of the m. Times a column's length and scale, it bounds that of their product.
        """
        count, pairs, _ = self.panels.shape
        lengths = _trusted(np.vecdot(values, values))
        rounded = np.zeros((2 * pairs, -(-len(values) // HEIGHT) * HEIGHT), np.int16)
        rounded[: self.n, : len(values)] = np.rint(values.T * _scale(lengths))
        vectors = np.stack([rounded[:pairs], rounded[pairs:]], axis=2).view(np.int32)[..., 0]
        factor, shift = np.zeros((2, count * WIDE))
        np.multiply(self.length, scale, out=factor[: self.p])
        np.multiply(self.mean - center, scale, out=shift[: self.p])
        units, sums = lengths / _LENGTH**2, values.sum(axis=1)

        def multiply(panels: slice, out: np.ndarray, place: int) -> None:
            first = panels.start * WIDE
            kernels.correlate(self.panels[panels], vectors, units, sums, factor[first:], shift[first:], out, place)

        shares = parallel.shares(count - 1, self.n * self.p * len(values) / costs.GRAM_SPEEDUP)
        parallel.map_over(lambda panels: multiply(panels, out, panels.start * WIDE), shares)
        last = np.empty((len(values), WIDE))  # it may run past the last column
        multiply(slice(count - 1, count), last, 0)
        out[:, (count - 1) * WIDE : self.p] = last[:, : self.p - (count - 1) * WIDE]
        return lengths * (_ERROR_FACTOR * np.sqrt(self.n) / 2 / _LENGTH)


def _trusted(squares: np.ndarray) -> np.ndarray:
    """The lengths with these squares, or NaN."""
    return np.sqrt(np.where((squares > _SHORTEST**2) & (squares < _LONGEST**2), squares, np.nan))


def _scale(lengths: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(lengths), 0, _LENGTH / lengths)
