"""Dense, sparse and step blocks side by side, seen as one standardised matrix."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkpath import costs, parallel
from shrinkpath.design.blocks import Block, Stored, as_block, as_sparse
from shrinkpath.design.coarse import Coarse
from shrinkpath.design.dense import Dense
from shrinkpath.design.sparse import ByRows, Sparse, centring_terms
from shrinkpath.design.steps import StandardizedSteps, Steps
from shrinkpath.kernels.dense import mirror, standardize_products
from shrinkpath.lazy import lazy

# Implicit centring loses digits in proportion to mean / deviation; past this a column is shifted outright.
_LARGE_MEAN = 256


class _Piece(NamedTuple):
    """The columns of a design that lie in one block."""

    block: Block
    positions: np.ndarray  # in the design
    columns: np.ndarray  # in the block
    center: np.ndarray
    scale: np.ndarray


class _OneDense(NamedTuple):
    """A design that lies in one dense block."""

    block: Dense
    window: tuple[np.ndarray, np.ndarray, np.ndarray, bool]  # the columns, centre, scale and ones that the block takes
    places: np.ndarray | None  # where each of the design's columns lies in the window, unless they are in order


class Design:
    """Column j is (x − center[s]) × scale[s], where x is slot s = order[j] of the blocks' columns.

    The slot after the last block is x = 0 with centre −1: the column of ones, which needs no storage.
    Products take and return one vector a row, so a batch of λ is one matrix product.
    """

    def __init__(self, blocks: Sequence[Block], order: np.ndarray, center: np.ndarray, scale: np.ndarray) -> None:
        self.blocks = blocks
        self.order = order
        self.center = center
        self.scale = scale
        self.n = blocks[0].n
        self.p = len(order)
        self._ones = len(center) - 1
        self._plain = False  # one dense block that is the matrix itself

    @classmethod
    def of(cls, matrices: Sequence[Stored], order: np.ndarray | None = None) -> "Design":
        blocks = [as_block(matrix) for matrix in matrices]
        slots = sum(block.p for block in blocks)
        center = np.zeros(slots + 1)
        center[-1] = -1
        return cls(blocks, np.arange(slots) if order is None else order, center, np.ones(slots + 1))

    @classmethod
    def plain(cls, matrix: np.ndarray) -> "Design":
        design = cls.of([matrix])
        design._plain = True
        return design

    @lazy
    def stored(self) -> int:
        """The number of stored values in the columns. Steps count in full, as a sweep over the rows reads them."""
        return sum(
            int(block.counts[columns].sum()) if isinstance(block, Sparse) else self.n * len(columns)
            for block, _, columns, _, _ in self._pieces
        )

    @property
    def steps(self) -> tuple[np.ndarray, ...]:
        """The positions of the step columns of each fused term."""
        if (piece := self._step_piece) is None:
            return ()
        assert isinstance(piece.block, Steps)
        term_of = piece.block.term_of[piece.columns]
        return tuple(piece.positions[term_of == term] for term in np.unique(term_of))

    @property
    def is_sparse(self) -> np.ndarray:
        """Which columns are stored sparse."""
        found = np.zeros(self.p, bool)
        for piece in self._pieces:
            found[piece.positions] = isinstance(piece.block, Sparse)
        return found

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of each unscaled column. A constant's deviation is exactly 0."""
        mean, deviation = np.concatenate([block.moments(weights) for block in self.blocks], axis=1)
        return mean[self._pick] - self.center[self._pick], deviation[self._pick]

    def with_small_means(self, mean: np.ndarray, deviation: np.ndarray) -> "Design":
        """The same unscaled matrix, with a shifted copy standing in for each column of large mean."""
        large = ((np.abs(mean + self.center[self._pick]) > _LARGE_MEAN * deviation) & (deviation > 0)).nonzero()[0]
        if len(large) and self._step_piece is not None:  # on their term's scale, steps have small means
            large = np.setdiff1d(large, self._step_piece.positions)
        if not len(large):
            return self
        shifted = self.standardized(large, mean[large], np.ones(len(large)), ones=False).dense()
        order = self.order.copy()
        order[large] = self._ones + np.arange(len(large))
        center = np.concatenate([self.center[:-1], -mean[large], [-1]])
        return Design([*self.blocks, Dense.of(shifted.T)], order, center, np.ones(len(center)))

    def standardized(self, columns: np.ndarray, center: np.ndarray, scale: np.ndarray, ones: bool) -> "Design":
        """Some columns of an unscaled design as (x − center) × scale, then a column of ones if asked."""
        order = self.order[columns]
        centers = self.center.copy()
        centers[order] += center
        scales = np.zeros(len(self.center))
        scales[order] = scale
        scales[self._ones] = 1
        design = Design(self.blocks, np.concatenate([order, [self._ones]]) if ones else order, centers, scales)
        # Sparse columns can be left out for free, which spares every product a reordering.
        return design._narrowed() if len(order) and all(isinstance(block, Sparse) for block in self.blocks) else design

    def select(self, columns: np.ndarray | slice) -> "Design":
        """Some columns, without a copy. Products still read every column."""
        return Design(self.blocks, self.order[columns], self.center, self.scale)

    def rows(self, rows: slice | np.ndarray) -> "Design":
        design = Design([block.rows(rows) for block in self.blocks], self.order, self.center, self.scale)
        design._plain = self._plain
        return design

    def compact(self, columns: np.ndarray, known: "Design | None" = None) -> "Design":
        """Some columns, stored for quick products. `known` is this method's result for the first of them."""
        chosen = self.select(columns)
        if costs.shares_storage(self.n, chosen.p, chosen.stored, self.p, self.stored, self.is_dense):
            return chosen
        if chosen._step_piece is None and costs.suits_dense_copy(self.n, chosen.p, chosen.stored):
            if known is None or not known._plain:
                return Design.plain(chosen.dense().T)
            return Design.plain(np.concatenate([known.dense(), chosen.select(slice(known.p, None)).dense()]).T)
        return chosen._narrowed()

    def _narrowed(self) -> "Design":
        """The same matrix, from blocks that hold nothing else."""
        pieces = self._pieces
        positions = np.concatenate([piece.positions for piece in pieces])
        order = np.full(self.p, len(positions))
        order[positions] = np.arange(len(positions))
        center = np.concatenate([*(piece.center for piece in pieces), [-1]])
        scale = np.concatenate([*(piece.scale for piece in pieces), [1]])
        return Design([piece.block.columns(piece.columns) for piece in pieces], order, center, scale)

    def dot(self, coefs: np.ndarray) -> np.ndarray:
        """(m, p) coefficients to (m, n) predictions."""
        if self._plain:
            return self.blocks[0].dot(coefs)
        raw = np.zeros((len(coefs), len(self.center)))
        raw[:, self._pick] = coefs
        raw *= self.scale
        first, *others = (block.dot(raw[:, start : start + block.p]) for start, block in self._placed())
        for other in others:
            first += other
        first -= (raw @ self.center)[:, None]
        return first

    def tdot(self, values: np.ndarray) -> np.ndarray:
        """(m, n) values to their (m, p) products with the columns."""
        if self._plain:
            out = np.empty((len(values), self.p))
            self.blocks[0].tdot(values, out, 0)
            return out
        out = np.empty((len(values), len(self.center)))
        for start, block in self._placed():
            block.tdot(values, out, start)
        out[:, self._ones] = 0
        standardize_products(out, values.sum(axis=1), self.center, self.scale)
        if isinstance(self._pick, slice):
            return np.ascontiguousarray(out[:, self._pick])
        return out.take(self._pick, axis=1)

    @property
    def is_dense(self) -> bool:
        """Whether it lies in one dense block."""
        return self._only_dense is not None

    def estimated_tdot(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """If it `is_dense`: `tdot`, to within an error for each row of values times each column's `lengths`."""
        coarse, first = self._coarse
        slots = slice(first, first + coarse.p)
        places = self._places_in_coarse
        products = np.empty((len(values), coarse.p + 1 if places is not None else self.p))
        products[:, -1] = values.sum(axis=1)  # for the ones, if they are there
        errors = coarse.tdot(values, self.center[slots], self.scale[slots], products)
        return products if places is None else products.take(places, axis=1), errors

    @lazy
    def _places_in_coarse(self) -> np.ndarray | None:
        """Where each column is in the dense block, with the ones after it; or None if they are all there in order."""
        coarse, first = self._coarse
        places = np.minimum(self.order - first, coarse.p)
        return None if self.p >= coarse.p and (places == np.arange(self.p)).all() else places

    @lazy
    def lengths(self) -> np.ndarray:
        """If it `is_dense`: each column's distance from its own mean, or NaN where that is not known."""
        coarse, first = self._coarse
        lengths = np.zeros(len(self.scale))
        lengths[first : first + coarse.p] = coarse.length
        return (lengths * self.scale)[self.order]

    @lazy
    def _coarse(self) -> tuple[Coarse, int]:
        """The rounded copy of the one dense block, and its first slot."""
        assert self._only_dense is not None
        block = self._only_dense.block
        return block.coarse, next(start for start, placed in self._placed() if placed is block)

    def dense(self) -> np.ndarray:
        """The matrix, one column a row. Do not write to it."""
        if self._plain and isinstance(self.blocks[0], Dense):
            return self.blocks[0].matrix.T
        if (only := self._only_dense) is not None:
            out = only.block.standardized(*only.window)
            return out if only.places is None else out[only.places]
        out = np.ones((self.p, self.n))
        for piece in self._pieces:
            out[piece.positions] = piece.block.standardized(piece.columns, piece.center, piece.scale)
        return out

    def gram(self, weights: np.ndarray, single: bool = False) -> np.ndarray:
        """Xᵀ diag(weights) X for weights ≥ 0. `single` allows a float32 result."""
        if self._only_dense is None:
            return self.cross(self, weights)
        return self.gram_beside(np.empty((0, self.n)), weights, single)

    def gram_beside(self, vectors: np.ndarray, weights: np.ndarray, single: bool = False) -> np.ndarray:
        """The Gram matrix with these vectors as further columns. A dense design is read only once."""
        if (only := self._only_dense) is None:
            weighted = vectors * weights
            products = self.tdot(weighted)
            return np.block([[self.cross(self, weights), products.T], [products, weighted @ vectors.T]])
        block, window, places = only
        out = block.gram(*window, np.ascontiguousarray(vectors), weights, single)
        if places is None:
            return out
        places = np.concatenate([places, np.arange(len(out) - len(vectors), len(out))])
        return out.take(places, axis=0).take(places, axis=1)

    def cross(self, other: "Design", weights: np.ndarray) -> np.ndarray:
        """Xᵀ diag(weights) Y, where X is this design."""
        if self._step_piece is not None or other._step_piece is not None:
            return self._cross_with_steps(other, weights)

        def of_dense(design: Design, against: Design) -> list[tuple[np.ndarray, np.ndarray]]:
            return [(part, against.tdot(design.select(part).dense() * weights)) for part in design._dense_parts()]

        columns: list[tuple[np.ndarray, np.ndarray]] = []
        if self._by_rows is None:
            out = np.empty((self.p, other.p))
            rows = of_dense(self, other)
        elif other._by_rows is None:
            return np.ascontiguousarray(other.cross(self, weights).T)
        else:
            out = centring_terms(self._by_rows, other._by_rows, weights)
            symmetric = other is self  # then one triangle is enough
            for block, positions, own, _, scale in self._pieces:
                if isinstance(block, Sparse):
                    block.columns(own).add_cross(scale, positions, other._by_rows, weights, symmetric, out)
            if symmetric:
                mirror(out)
            rows = of_dense(self, other)
            columns = rows if symmetric else of_dense(other, self)
        for part, products in columns:
            out[:, part] = products.T
        for part, products in rows:
            out[part] = products
        return out

    def _cross_with_steps(self, other: "Design", weights: np.ndarray) -> np.ndarray:
        out = np.empty((self.p, other.p))
        my_steps, my_others, my_rest = self._split
        their_steps, their_others, their_rest = other._split
        if my_rest.p and their_rest.p:
            among_others = my_rest.gram(weights) if other is self else my_rest.cross(their_rest, weights)
            out[np.ix_(my_others, their_others)] = among_others
        if my_steps is not None:
            beside = their_rest._products_with(my_steps, weights)
            out[np.ix_(my_steps.positions, their_others)] = beside
        if their_steps is not None:
            beside = beside if other is self else my_rest._products_with(their_steps, weights)
            out[np.ix_(my_others, their_steps.positions)] = beside.T
        if my_steps is not None and their_steps is not None:
            out[np.ix_(my_steps.positions, their_steps.positions)] = my_steps.cross(their_steps, weights)
        return out

    def _products_with(self, steps: StandardizedSteps, weights: np.ndarray) -> np.ndarray:
        """The weighted products of some steps, one a row, with the columns of a design that has none."""
        if (by_rows := self._by_rows) is None:
            out = np.empty((len(steps.positions), self.p))
        else:
            out = steps.cross_sparse(by_rows.arrays, weights @ by_rows.matrix, by_rows.center, weights)
        for part in self._dense_parts():
            out[:, part] = steps.tdot(self.select(part).dense() * weights).T
        return out

    def row_products(self, weights: np.ndarray) -> np.ndarray:
        """X diag(weights) Xᵀ, for a design without the column of ones."""
        scale = self.scale.copy()
        scale[self.order] *= np.sqrt(weights)

        def of_share(share: slice) -> np.ndarray:
            out = np.zeros((self.n, self.n))
            order = self.order[share]
            for piece in parallel.runs(len(order), len(order) * min(self.n, costs.CACHED_ROWS) // costs.CACHED_PIECE):
                part = Design(self.blocks, order[piece], self.center, scale).dense()
                out += part.T @ part
            return out

        first, *others = parallel.map_over(of_share, parallel.shares(self.p, self.n**2 * self.p / costs.GRAM_SPEEDUP))
        return sum(others, first)

    def as_sparse(self) -> tuple[Sparse, np.ndarray, np.ndarray]:
        """Sparse columns x, with the centre and scale that make them the design. The ones are left empty."""
        center = self.center[self.order]
        scale = self.scale[self.order]
        if len(self.blocks) == 1 and isinstance(block := self.blocks[0], Sparse):
            return block.with_empty_column().columns(self.order), center, scale
        if self._step_piece is not None and self._step_piece.block.p > self.p:
            return self._narrowed().as_sparse()
        stacked = [as_sparse(block) for block in self.blocks]
        if len(stacked) > 1:
            stacked = [Sparse.of(sparse.hstack([block.to_scipy() for block in stacked], format="csc"))]
        return stacked[0].with_empty_column().columns(self.order), center, scale

    def to_scipy(self) -> sparse.csc_array:
        """The columns that are stored sparse, scaled but not centred. The others are empty."""
        return sparse.csc_array((self.n, self.p)) if self._by_rows is None else self._by_rows.matrix.tocsc()

    @lazy
    def _pick(self) -> slice | np.ndarray:
        """The slots of the columns: a slice where that will do, since it copies nothing."""
        return slice(0, self.p) if (self.order == np.arange(self.p)).all() else self.order

    def _placed(self) -> Iterator[tuple[int, Block]]:
        """Each block with its first slot."""
        start = 0
        for block in self.blocks:
            yield start, block
            start += block.p

    @lazy
    def _pieces(self) -> list[_Piece]:
        pieces = []
        for start, block in self._placed():
            positions = ((self.order >= start) & (self.order < start + block.p)).nonzero()[0]
            slots = self.order[positions]
            if len(slots):
                pieces.append(_Piece(block, positions, slots - start, self.center[slots], self.scale[slots]))
        return pieces

    @lazy
    def _step_piece(self) -> _Piece | None:
        if not any(isinstance(block, Steps) for block in self.blocks):
            return None
        return next((piece for piece in self._pieces if isinstance(piece.block, Steps)), None)

    @lazy
    def _split(self) -> tuple[StandardizedSteps | None, np.ndarray, "Design"]:
        """The steps, the positions of the other columns, and the design of those."""
        if (piece := self._step_piece) is None:
            return None, np.arange(self.p), self.select(slice(None))
        block, positions, columns, center, scale = piece
        assert isinstance(block, Steps)
        others = np.delete(np.arange(self.p), positions)
        kept = np.ones(len(self.center), bool)
        start = next(start for start, found in self._placed() if found is block)
        kept[start : start + block.p] = False
        blocks = [found for found in self.blocks if found is not block] or [Dense.of(np.empty((self.n, 0)))]
        rest = Design(blocks, (np.cumsum(kept) - 1)[self.order[others]], self.center[kept], self.scale[kept])
        return StandardizedSteps(block.columns(columns), positions, center, scale), others, rest

    @lazy
    def _by_rows(self) -> ByRows | None:
        matrix = None
        center = np.zeros(self.p)
        for block, positions, columns, own_center, scale in self._pieces:
            if isinstance(block, Sparse):
                center[positions] = own_center * scale
                part = block.scaled(columns, scale).tocsr()
                arrays = part.data, positions.astype(part.indices.dtype)[part.indices], part.indptr
                part = sparse.csr_array(arrays, shape=(self.n, self.p))
                matrix = part if matrix is None else matrix + part
        if matrix is None:
            return None
        matrix.sort_indices()  # so that a symmetric product can stop at the diagonal
        return ByRows(matrix, center, (matrix.data, matrix.indices.astype(np.uint32), matrix.indptr.astype(np.int64)))

    def _dense_parts(self) -> list[np.ndarray]:
        """The positions of the dense columns, the ones among them, in parts small enough to copy."""
        dense = np.ones(self.p, bool)
        for piece in self._pieces:
            dense[piece.positions] = isinstance(piece.block, Dense)
        positions = dense.nonzero()[0]
        parts = parallel.runs(len(positions), 1 + len(positions) * self.n // costs.PIECE)
        return [positions[part] for part in parts if len(positions)]

    @lazy
    def _only_dense(self) -> _OneDense | None:
        if len(self._pieces) != 1 or not isinstance(block := self._pieces[0].block, Dense):
            return None
        _, positions, columns, center, scale = self._pieces[0]
        places = None
        if positions[-1] != len(positions) - 1:
            places = np.full(self.p, len(positions))
            places[positions] = np.arange(len(positions))
        return _OneDense(block, (columns, center, scale, len(positions) < self.p), places)
