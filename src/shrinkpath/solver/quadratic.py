"""Minimising a penalised quadratic model of the loss from its Gram matrix, for a batch of λ."""

from typing import NamedTuple, Protocol

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.kernels import descent, free_set, gram_sweeps, lanes, newton
from shrinkpath.kernels.vectors import TINY
from shrinkpath.penalties import Penalty
from shrinkpath.solver.tridiagonal import Tridiagonal

# Among unpenalised columns, an eigenvalue under this share of the largest counts as zero.
_RANK_TOLERANCE = 1e-13


class Batch(NamedTuple):
    """For each λ, minimise gradient·(θ − center) + ½ (θ − center)ᵀ H (θ − center) + penalty.

    The last three have a row for each λ, or one for all.
    """

    lambdas: np.ndarray
    tolerances: np.ndarray
    centers: np.ndarray
    gradients: np.ndarray
    warm_starts: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Batch":
        """The batch of some of the λ."""
        points = (x[rows] if len(x) > 1 else x for x in (self.centers, self.gradients, self.warm_starts))
        return Batch(self.lambdas[rows], self.tolerances[rows], *points)


class QuadraticModel(Protocol):
    """The Hessian H in some form, with a way to minimise a batch."""

    def solve(self, batch: Batch) -> np.ndarray:
        """The minimisers, one row for each λ."""


def grown(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The symmetric matrix with these last rows, in the corner of an array that has room for more."""
    size = rows.shape[1]
    old = size - len(rows)
    out = gram
    if size > len(gram):
        capacity = size + min(size, costs.SPARE_GRAM_COLUMNS) if old else size
        out = np.empty((capacity, capacity), gram.dtype)
        out[:old, :old] = gram[:old, :old]
    out[old:size, :size] = rows
    out[:old, old:size] = rows[:, :old].T
    return out


def _block_curvatures(gram: np.ndarray, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Gershgorin's bound on the largest eigenvalue of each diagonal block."""
    size = int(starts[-1])
    if size == len(widths):
        return gram.diagonal()[:size]
    first = starts[:-1].repeat(widths)  # of each row's block
    width = widths.repeat(widths)
    places = np.arange(widths.max())[:, None]
    row_sums = np.abs(gram[np.arange(size), first + places % width]).sum(axis=0, where=places < width)
    return np.maximum.reduceat(row_sums, starts[:-1])


class GramSweepModel:
    """Coordinate descent with momentum on H, in float32. Least-squares responses share one H."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, final: bool) -> None:
        """`final` says that one call solves a batch, so it may take more sweeps."""
        self.gram = gram
        self.outputs = penalty.size // len(gram)
        self.gave_up = False
        self.patient = final or penalty.grouped
        self._adopt(gram.astype(np.float32, copy=False), penalty)

    def _adopt(self, single_gram: np.ndarray, penalty: Penalty) -> None:
        starts = penalty.blocks.starts // self.outputs
        widths = starts[1:] - starts[:-1]
        curvature = np.maximum(_block_curvatures(self.gram, starts, widths), TINY, dtype=np.float64)
        self.penalty = penalty
        self.blocked = gram_sweeps.BlockedGram(single_gram, self.outputs, starts, curvature)
        self.widest = int(widths.max())

    def grow(self, rows: np.ndarray, penalty: Penalty) -> None:
        """Add coordinates, given their rows of the Gram matrix and the penalty on all."""
        self.gram = grown(self.gram, rows)
        self._adopt(grown(self.blocked.matrix, rows), penalty)

    def solve(self, batch: Batch) -> np.ndarray:
        """The minimisers, or the points reached if it `gave_up`."""
        size = self.penalty.size
        most_sweeps = costs.most_gram_sweeps(size, self.outputs, self.patient)
        out = np.empty((len(batch.lambdas), size))

        def solve_pack(pack: slice) -> int:
            part = batch.take(pack)
            return gram_sweeps.minimize(
                self.blocked,
                self.penalty.flat,
                part.lambdas,
                part.tolerances,
                part.centers,
                part.gradients,
                most_sweeps,
                gram_sweeps.scratch_for(size, self.outputs, self.widest),
                out[pack],
            )

        packs = lanes.packs(len(out), lanes.SINGLES)
        sweeps = parallel.map_over(solve_pack, packs) if size > costs.SWEPT_ON_THREADS else map(solve_pack, packs)
        self.gave_up |= max(sweeps) == most_sweeps
        return out


class NewtonModel:
    """H is held whole, with a Cholesky factor of its active part that is kept between calls."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, outputs: int) -> None:
        """`outputs` responses share this Gram matrix."""
        columns = penalty.size // outputs
        self.gram = gram if outputs == 1 else np.kron(gram[:columns, :columns], np.eye(outputs))
        self.penalty = penalty
        self.outputs = outputs
        self.factor = free_set.empty_factor(len(self.gram), penalty.owners)

    def grow(self, rows: np.ndarray, penalty: Penalty) -> None:
        """Add coordinates, given their rows of the Gram matrix and the penalty on all."""
        self.gram = grown(self.gram, rows if self.outputs == 1 else np.kron(rows, np.eye(self.outputs)))
        self.penalty = penalty
        self.factor = free_set.enlarged(self.factor, len(self.gram), penalty.owners)

    def solve(self, batch: Batch) -> np.ndarray:
        """The minimisers, one row for each λ."""
        size = self.penalty.size
        out = np.empty((len(batch.lambdas), size))
        descent.minimize(
            self.gram,
            self.factor,
            self.penalty.flat,
            batch.lambdas,
            batch.tolerances,
            batch.centers,
            batch.gradients,
            batch.warm_starts,
            descent.work_for(size),
            newton.scratch_for(size),
            out,
        )
        return out


class SpectralModel:
    """Ridge without bounds: one reduction to a tridiagonal matrix serves every λ, and every least-squares response."""

    def __init__(self, gram: np.ndarray, penalty: Penalty) -> None:
        self.gram = gram
        self.outputs = penalty.size // len(gram)
        ridge = penalty.flat.l2[:: self.outputs]
        self.free = ridge == 0
        self.shrunk = ridge > 0
        # Profile the unpenalised columns out, and scale the rest so that their penalty is λ times the identity.
        self.free_inverse = np.linalg.pinv(gram[self.free][:, self.free], rtol=_RANK_TOLERANCE, hermitian=True)
        between = gram[self.free][:, self.shrunk]
        self.absorbed = self.free_inverse @ between  # the regression of the shrunk columns on the free ones
        profiled = gram[self.shrunk][:, self.shrunk] - between.T @ self.absorbed
        unit = ridge[self.shrunk] ** -0.5
        self.unit = unit
        self.reduced = Tridiagonal(profiled * unit * unit[:, None])

    def _by_response(self, points: np.ndarray) -> np.ndarray:
        """One row for each point and response."""
        size = len(self.gram)
        return points.reshape(-1, size, self.outputs).swapaxes(1, 2).reshape(-1, size)

    def solve(self, batch: Batch) -> np.ndarray:
        """Solve (H + λ ridge) θ = H center − gradient for each λ."""
        count = len(batch.lambdas)
        points = len(batch.centers)
        right_side = self._by_response(batch.centers) @ self.gram - self._by_response(batch.gradients)
        free_side = right_side[:, self.free]
        profiled = (right_side[:, self.shrunk] - free_side @ self.absorbed) * self.unit
        shrunk = self.reduced.solve_shifted(batch.lambdas, profiled.reshape(points, self.outputs, -1)) * self.unit

        out = np.empty((count, len(self.gram), self.outputs))
        by_response = out.swapaxes(1, 2)
        by_response[..., self.shrunk] = shrunk.reshape(count, self.outputs, -1)
        by_response[..., self.free] = (free_side @ self.free_inverse).reshape(points, self.outputs, -1)
        by_response[..., self.free] -= (shrunk @ self.absorbed.T).reshape(count, self.outputs, -1)
        return out.reshape(count, -1)
