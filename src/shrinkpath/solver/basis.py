"""The simplex's state on a working set of columns, which may change between calls of the kernel."""

import numpy as np

from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.kernels import simplex
from shrinkpath.kernels.pivots import Programme, Vertex

# The inverse of the basis is dense, and each pivot rewrites it: the most coefficients that may be nonzero at once.
MOST_ACTIVE = 2000
# Working columns are dense copies. Unless the design is as large, they may hold this many numbers.
MOST_ENTRIES = 250_000_000
# Each response is moved by up to this share of its size, so that no ties are left to stall the pivots.
_PERTURBATION = 1e-9
# What is left of the perturbation after each failure to certify.
_PERTURBATION_DECAY = 0.02
# The kernel returns after about this many multiplications, so that Ctrl-C is seen.
_BUDGET = 3e8
# The basis is inverted afresh after this many pivots at one λ for each working column, as rounding errors add up.
_PIVOTS_PER_INVERSION = 20


class Basis:
    """A vertex of the programme on some columns of a design. It starts at θ = 0, with no column."""

    def __init__(self, design: Design, y: np.ndarray, weights: np.ndarray, factors: np.ndarray, tau: float) -> None:
        self._design, self._y, self._factors = design, y, factors
        self._noise = _PERTURBATION * (1 + np.abs(y)) * np.random.default_rng(0).uniform(-1, 1, len(y))
        self.working = np.empty(0, np.int64)
        self._programme = Programme(np.empty((0, len(y))), y + self._noise, weights, np.empty(0), tau)
        sides = np.where(self._programme.y > 0, 1.0, -1.0) * (weights > 0)
        indices, values = np.empty(0, np.int64), np.empty(0)
        self._vertex = Vertex(np.empty((0, 0)), indices, indices, values, values, sides, values, np.zeros(1, np.int64))
        self._walk = simplex.Walk(np.array([len(y)]), np.zeros(1, np.int64), np.zeros(1, np.int64))
        self._reach = np.ones(len(y))
        self._inverted_at = 0

    @property
    def size(self) -> int:
        """The number of active columns, which is also that of tight rows."""
        return int(self._vertex.size[0])

    @property
    def active(self) -> np.ndarray:
        return self.working[self._vertex.active[: self.size]]

    @property
    def columns(self) -> np.ndarray:
        """The working columns' values, one column a row."""
        return self._programme.columns

    @property
    def pivots(self) -> int:
        """Those spent on a λ that is not yet solved."""
        return int(self._walk.pivots[0])

    def hold(self, wanted: np.ndarray) -> None:
        """Work on the columns in this mask, and on the active ones."""
        old, size, design = self._vertex, self.size, self._design
        kept = wanted[self.working]
        kept[old.active[:size]] = True
        fresh = wanted.copy()
        fresh[self.working] = False
        added = np.flatnonzero(fresh)
        self.working = np.concatenate([self.working[kept], added])
        count, known = len(self.working), np.count_nonzero(kept)
        if count * design.n > max(MOST_ENTRIES, design.stored + design.n):
            raise DataError(
                f"This quantile fit needs {count:,} columns of {design.n:,} rows as a dense matrix; the limit is "
                f"{MOST_ENTRIES:,} numbers. Use a larger lambda, or max_nonzero."
            )
        columns = np.ascontiguousarray(design.select(added).dense()) if len(added) else np.empty((0, design.n))
        if known:
            columns = np.concatenate([self._programme.columns[kept], columns])
        self._programme = self._programme._replace(columns=columns, factors=self._factors[self.working])
        # A row without weight is never near the fit.
        self._reach = np.sqrt(np.einsum("ji,ji->i", columns, columns)) * (self._programme.weights > 0)
        self._vertex = self._carried_over(kept)

    def _carried_over(self, kept: np.ndarray) -> Vertex:
        """The vertex on new working columns, of which the first are those `kept` of the old ones."""
        old, size, columns = self._vertex, self.size, self._programme.columns
        count, known = len(columns), np.count_nonzero(kept)
        places = np.cumsum(kept) - 1
        row_edges, column_edges = np.flatnonzero(old.tight >= 0), np.flatnonzero(old.tight < 0)
        column_edges = column_edges[kept[~old.tight[column_edges]]]
        rows = old.tight[row_edges]
        slots = min(count, self._design.n + 1)
        edges = np.empty((count, slots))
        edges[:known, :size] = old.edges[np.concatenate([row_edges, column_edges]), :size]
        edges[known:, :size] = -columns[known:, rows] @ edges[:size, :size]
        tight = np.concatenate([rows, ~places[~old.tight[column_edges]], ~np.arange(known, count)])
        active, theta, signs = np.empty(slots, np.int64), np.empty(slots), np.empty(slots)
        active[:size] = places[old.active[:size]]
        theta[:size] = old.theta[:size]
        signs[:size] = old.signs[:size]
        return Vertex(edges, tight, active, theta, signs, old.sides, self._scores(), old.size)

    def _scores(self) -> np.ndarray:
        programme, sides = self._programme, self._vertex.sides
        return programme.columns @ (programme.weights * np.abs(sides) * (sides / 2 + programme.tau - 0.5))

    def invert(self) -> None:
        """Compute the edges and the scores afresh."""
        vertex, size = self._vertex, self.size
        by_row = vertex.tight >= 0
        at_rows = self._programme.columns[:, vertex.tight[by_row]]
        inverse = np.linalg.inv(at_rows[vertex.active[:size]])
        vertex.edges[by_row, :size] = inverse
        vertex.edges[~by_row, :size] = -at_rows[~vertex.tight[~by_row]] @ inverse
        vertex.scores[:] = self._scores()
        self._inverted_at = self.pivots

    def perturb_less(self) -> None:
        """For residuals so small that the perturbation changes their signs."""
        self._noise *= _PERTURBATION_DECAY
        self._programme = self._programme._replace(y=self._y + self._noise)

    def follow(self, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ on the working columns and the dual solution, for as many of these λ as a short time allows."""
        count = len(self.working)
        thetas, duals = np.empty((len(lambdas), count)), np.empty((len(lambdas), len(self._y)))
        solved = simplex.follow(
            self._programme, self._vertex, self._walk, self._y, self._reach, lambdas, _BUDGET, thetas, duals
        )
        if self.size > MOST_ACTIVE:
            raise too_many_coefficients()
        if solved:
            self._inverted_at = 0
        elif self.pivots > self._inverted_at + _PIVOTS_PER_INVERSION * count:
            self.invert()
        return thetas[:solved], duals[:solved]


def too_many_coefficients() -> DataError:
    return DataError(
        f"This quantile fit needs more than the limit of {MOST_ACTIVE:,} nonzero coefficients. "
        "Penalise more columns, use a larger lambda or min_ratio, or give max_nonzero."
    )
