"""Nested columns, (x − edge)^order where x ≥ edge and 0 below, held as one bin for each row.

Within a bin, any combination of a term's columns is a polynomial in the distance from the bin's edge. Its coefficients
are the bin's cells in a table, and follow from those of the bin before. So a product with the columns is a cumulative
sum over the table and one look-up a row.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkpath import parallel
from shrinkpath.kernels import lanes
from shrinkpath.kernels import steps as kernels
from shrinkpath.kernels.steps import Links

# A hinge's variance below this share of its mean square is the rounding error of a constant.
_ROUNDING = 1e-13


class Binned(NamedTuple):
    """One term's values. Each edge but the first starts a column."""

    x: np.ndarray
    edges: np.ndarray
    order: int


class _Term(NamedTuple):
    """Where a term lies in the table. Power k of bin b has the cell `first_cell + k * len(edges) + b`."""

    edges: np.ndarray
    order: int
    first_cell: int
    entries: list[int]  # by power: its place among a row's entries

    def cells(self, power: int) -> np.ndarray:
        return self.first_cell + power * len(self.edges) + np.arange(len(self.edges))

    def links(self) -> Links:
        """Taylor's formula, which carries each bin's polynomial to the next edge."""
        pairs = [(low, high) for high in range(self.order + 1) for low in range(high + 1)]
        widths = np.diff(self.edges)
        return Links(
            np.column_stack([self.cells(low)[1:] for low, _ in pairs]).ravel(),
            np.column_stack([self.cells(high)[:-1] for _, high in pairs]).ravel(),
            np.column_stack([math.comb(high, low) * widths ** (high - low) for low, high in pairs]).ravel(),
        )


@dataclass(frozen=True, eq=False)
class Steps:
    """The step columns of some terms. Choosing columns or a run of rows copies nothing."""

    cells: np.ndarray  # by row: the cell of each entry
    powers: np.ndarray  # by row: the values of the first entries, powers of the distance from an edge; the rest are 1
    terms: list[_Term]
    links: Links
    table_size: int
    places: np.ndarray  # by column: the cell at which it starts

    @classmethod
    def of(cls, binned: Sequence[Binned]) -> "Steps":
        n = len(binned[0].x)
        power_count = sum(term.order for term in binned)
        cells = np.empty((n, power_count + len(binned)), np.uint32)
        powers = np.empty((n, power_count))
        terms: list[_Term] = []
        table_size = 0
        for x, edges, order in binned:
            first_power = sum(term.order for term in terms)
            entries = [power_count + len(terms), *range(first_power, first_power + order)]
            terms.append(_Term(edges, order, table_size, entries))
            bins = np.searchsorted(edges[1:], x, side="right")
            for power, entry in enumerate(entries):
                cells[:, entry] = bins + table_size
                table_size += len(edges)
                if power:
                    powers[:, entry] = np.maximum(x - edges[bins], 0) ** power
        links = Links(*map(np.concatenate, zip(*(term.links() for term in terms), strict=True)))
        places = np.concatenate([term.cells(term.order)[1:] for term in terms])
        return cls(cells, powers, terms, links, table_size, places)

    @property
    def n(self) -> int:
        return len(self.cells)

    @property
    def p(self) -> int:
        return len(self.places)

    @property
    def term_of(self) -> np.ndarray:
        """The number of each column's term."""
        return np.searchsorted([term.first_cell for term in self.terms], self.places, side="right") - 1

    def rows(self, rows: slice | np.ndarray) -> "Steps":
        return replace(self, cells=self.cells[rows], powers=self.powers[rows])

    def columns(self, columns: np.ndarray) -> "Steps":
        return replace(self, places=self.places[columns])

    def _scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """The table and the work space of one product."""
        return lanes.zeros(self.table_size), lanes.zeros(max(self.n, self.p))

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        coefs = np.ascontiguousarray(coefs)
        out = np.empty((len(coefs), self.n))

        def multiply(part: slice) -> None:
            kernels.product(self.cells, self.powers, self.links, self.places, coefs[part], *self._scratch(), out[part])

        parallel.map_over(multiply, lanes.packs(len(coefs)))
        return out

    def tdot(self, values: np.ndarray, out: np.ndarray, first: int) -> None:
        values = np.ascontiguousarray(values)

        def multiply(part: slice) -> None:
            kernels.transposed_product(
                self.cells, self.powers, self.links, self.places, values[part], *self._scratch(), out[part], first
            )

        parallel.map_over(multiply, lanes.packs(len(values)))

    def cross(self, other: "Steps", weights: np.ndarray) -> np.ndarray:
        """The weighted products with other columns of the same terms and rows."""
        half = np.zeros((self.table_size, self.table_size))
        kernels.add_two_way_tables(self.cells, self.powers, np.ascontiguousarray(weights), half)
        table = half + half.T
        np.fill_diagonal(table, half.diagonal())
        return self._from_cells(other._from_cells(table).T)

    def cross_sparse(self, by_rows: tuple[np.ndarray, ...], width: int, weights: np.ndarray) -> np.ndarray:
        """The weighted products with a sparse matrix, given by its CSR arrays."""
        table = np.zeros((width, self.table_size))
        data, columns, rows = by_rows
        kernels.add_tables_by_column(self.cells, self.powers, data, columns, rows, np.ascontiguousarray(weights), table)
        return self._from_cells(table.T)

    def _from_cells(self, sums: np.ndarray) -> np.ndarray:
        """Sums by column from sums by cell, which may be overwritten."""
        sums = np.ascontiguousarray(sums)
        kernels.accumulate(self.links, sums)
        return sums[self.places]

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.zeros((2, self.table_size))
        for term in self.terms:
            own = term.cells(term.order)[1:]
            mean[own], variance[own] = (self._hinge_moments if term.order else self._step_moments)(term, weights)
        return mean[self.places], np.sqrt(variance[self.places])

    def _bins(self, term: _Term) -> np.ndarray:
        return self.cells[:, term.entries[0]].astype(np.intp) - term.first_cell

    def _step_moments(self, term: _Term, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        in_bin = np.bincount(self._bins(term), weights, len(term.edges))
        # Each side has its own sum, so that a constant's mean and variance are exact.
        below = np.cumsum(in_bin)[:-1]
        above = np.cumsum(in_bin[::-1])[::-1][1:]
        return above / (above + below), above * below

    def _hinge_moments(self, term: _Term, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bins = self._bins(term)
        distance = self.powers[:, term.entries[1]]
        in_bin = [np.bincount(bins, weights * distance**k, len(term.edges)) for k in range(2 * term.order + 1)]
        beyond = term.edges - term.edges[1:, None]  # by column and bin

        def mean_power(power: int) -> np.ndarray:
            parts = [math.comb(power, k) * np.triu(beyond ** (power - k), 1) @ in_bin[k] for k in range(power + 1)]
            return np.sum(parts, axis=0)

        mean = mean_power(term.order)
        square = mean_power(2 * term.order)
        variance = square - mean**2
        return mean, np.where(variance < _ROUNDING * square, 0, variance)

    def standardized(self, columns: np.ndarray, center: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """These columns as dense (x − center) × scale, one a row."""
        out = self.columns(columns).dot(np.eye(len(columns)))
        out -= center[:, None]
        out *= scale[:, None]
        return out

    def to_scipy(self) -> sparse.csc_array:
        """The columns written out."""
        parts = [np.arange(self.p)[part] for part in lanes.packs(self.p)]
        written = [sparse.csc_array(self.columns(part).dot(np.eye(len(part))).T) for part in parts]
        return sparse.hstack([sparse.csc_array((self.n, 0)), *written], format="csc")


class StandardizedSteps(NamedTuple):
    """A design's step columns, as (x − center) × scale."""

    block: Steps
    positions: np.ndarray  # in the design
    center: np.ndarray
    scale: np.ndarray

    def tdot(self, values: np.ndarray) -> np.ndarray:
        out = np.empty((len(values), self.block.p))
        self.block.tdot(values, out, 0)
        return (out - np.outer(values.sum(axis=1), self.center)) * self.scale

    def cross(self, other: "StandardizedSteps", weights: np.ndarray) -> np.ndarray:
        """The weighted products with other steps of the same terms and rows."""
        out = self.block.cross(other.block, weights)
        out *= other.scale
        other_center = other.center * other.scale
        other_sums = other.tdot(weights[None])[0] + weights.sum() * other_center
        return self._centred(out, other_sums, other_center, weights)

    def cross_sparse(
        self, by_rows: tuple[np.ndarray, ...], sums: np.ndarray, center: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The weighted products with sparse columns less `center`, given their CSR arrays and weighted sums."""
        return self._centred(self.block.cross_sparse(by_rows, len(center), weights), sums, center, weights)

    def _centred(self, products: np.ndarray, sums: np.ndarray, center: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """From the raw steps' products with other columns, whose weighted sums and centre are given."""
        products *= self.scale[:, None]
        products -= np.column_stack([self.center * self.scale, self.tdot(weights[None])[0]]) @ np.stack([sums, center])
        return products
