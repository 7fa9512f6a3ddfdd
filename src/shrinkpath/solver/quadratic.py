"""Minimising a penalised quadratic model of the loss from its Gram matrix, for a batch of λ."""

from typing import NamedTuple, Protocol

import numpy as np

from shrinkpath.kernels import descent, gram_sweeps, lanes
from shrinkpath.kernels.free_set import empty_factor
from shrinkpath.penalties import Penalty

# In one call of the sweeps: about two seconds, so that Ctrl-C is heard.
_MOST_PRODUCTS = 10_000_000_000


class Batch(NamedTuple):
    """For each λ, minimise slope·(θ − center) + ½ (θ − center)ᵀ H (θ − center) + penalty.

    The last three have a row for each λ, or one for all.
    """

    lambdas: np.ndarray
    tolerances: np.ndarray
    centers: np.ndarray
    slopes: np.ndarray
    starts: np.ndarray

    def take(self, rows: slice | np.ndarray) -> "Batch":
        points = (x[rows] if len(x) > 1 else x for x in self[2:])
        return Batch(self.lambdas[rows], self.tolerances[rows], *points)


class Model(Protocol):
    def solve(self, batch: Batch) -> np.ndarray: ...


def _grown(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The symmetric matrix with these last rows, in the corner of an array that has room for more."""
    size = rows.shape[1]
    old = size - len(rows)
    if size > len(gram):
        gram, known = np.empty((size + min(size, 1000),) * 2, gram.dtype), gram
        gram[:old, :old] = known[:old, :old]
    gram[old:size, :size] = rows
    gram[:old, old:size] = rows[:, :old].T
    return gram


class GramSweepModel:
    """Coordinate descent with momentum on H, in float32. Least-squares responses share one H."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, final: bool) -> None:
        """`final` says that one call solves a batch, so it may take more sweeps."""
        self.outputs, self.gram, self.gave_up = penalty.size // len(gram), gram, False
        self.patience = 3 if final or penalty.grouped else 1  # Newton steps on groups are slow too
        self._adopt(gram.astype(np.float32, copy=False), penalty)

    def _adopt(self, matrix: np.ndarray, penalty: Penalty) -> None:
        starts = penalty.blocks.starts // self.outputs
        size, widths = int(starts[-1]), starts[1:] - starts[:-1]
        curvature = self.gram.diagonal()[:size]
        if size > len(widths):  # Gershgorin's bound
            first, width, places = starts[:-1].repeat(widths), widths.repeat(widths), np.arange(widths.max())[:, None]
            entries = np.abs(self.gram[np.arange(size), first + places % width]) * (places < width)
            curvature = np.maximum.reduceat(entries.sum(axis=0), starts[:-1])
        self.arrays = gram_sweeps.Gram(matrix, self.outputs, starts, np.maximum(curvature, 1e-300, dtype=np.float64))
        self.penalty, self.scratch = penalty, gram_sweeps.scratch_for(penalty.size, self.outputs, int(widths.max()))

    def grow(self, rows: np.ndarray, penalty: Penalty) -> None:
        self.gram = _grown(self.gram, rows)
        self._adopt(_grown(self.arrays.matrix, rows), penalty)

    def solve(self, batch: Batch) -> np.ndarray:
        size = self.penalty.size
        most = min(self.patience * (30 + size // 8), 20 + _MOST_PRODUCTS * self.outputs // size**2)
        out = np.empty((len(batch.lambdas), size))
        for pack in lanes.packs(len(out), lanes.WIDE):
            own = batch if len(out) <= lanes.WIDE else batch.take(pack)
            count = gram_sweeps.minimize(self.arrays, self.penalty.flat, *own[:4], most, self.scratch, out[pack])
            self.gave_up |= count == most
        return out


class NewtonModel:
    """H is held whole, with a Cholesky factor of its active part that is kept between calls."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, outputs: int) -> None:
        """`outputs` responses share this Gram matrix."""
        columns = penalty.size // outputs
        self.gram = gram if outputs == 1 else np.kron(gram[:columns, :columns], np.eye(outputs))
        self.penalty, self.outputs, self.factor = penalty, outputs, empty_factor(len(self.gram), penalty.owners)

    def grow(self, rows: np.ndarray, penalty: Penalty) -> None:
        old, factor, used = self.penalty.size, self.factor, self.factor.tally[0]
        self.gram = _grown(self.gram, rows if self.outputs == 1 else np.kron(rows, np.eye(self.outputs)))
        self.penalty = penalty
        if len(self.gram) > len(factor.order):
            self.factor = new = empty_factor(len(self.gram), penalty.owners)
            new.upper[:used, :used], new.order[:used] = factor.upper[:used, :used], factor.order[:used]
            new.tally[:], new.curvature[:, :old] = factor.tally, factor.curvature[:, :old]
        self.factor = self.factor._replace(owner=penalty.owners)

    def solve(self, batch: Batch) -> np.ndarray:
        out, space = np.empty((len(batch.lambdas), self.penalty.size)), descent.space_for(self.penalty.size)
        descent.minimize(self.gram, self.factor, self.penalty.flat, *batch, space, out)
        return out


class SpectralModel:
    """Ridge without bounds: one eigendecomposition serves every λ, and every least-squares response."""

    def __init__(self, gram: np.ndarray, penalty: Penalty) -> None:
        self.outputs = penalty.size // len(gram)
        ridge = penalty.flat.l2[:: self.outputs]
        self.gram, self.free, self.shrunk = gram, ridge == 0, ridge > 0
        self.free_inverse = np.linalg.pinv(gram[self.free][:, self.free], rtol=1e-13, hermitian=True)
        between = gram[self.free][:, self.shrunk]
        self.absorbed = self.free_inverse @ between
        unit = ridge[self.shrunk] ** -0.5
        profiled = gram[self.shrunk][:, self.shrunk] - between.T @ self.absorbed
        values, vectors = np.linalg.eigh(profiled * unit * unit[:, None])
        self.values, self.vectors = np.maximum(values, 0), vectors * unit[:, None]

    def solve(self, batch: Batch) -> np.ndarray:
        count, size = len(batch.lambdas), len(self.gram)
        centers, slopes = (x.reshape(-1, size, self.outputs).swapaxes(1, 2).reshape(-1, size) for x in batch[2:4])
        linear = centers @ self.gram - slopes
        free = linear[:, self.free]
        rotated = (linear[:, self.shrunk] - free @ self.absorbed) @ self.vectors
        rotated = rotated.reshape(len(linear) // self.outputs, self.outputs, -1)
        shrunk = (rotated / (self.values + batch.lambdas[:, None, None])).reshape(
            count * self.outputs, -1
        ) @ self.vectors.T
        out = np.empty((count, size, self.outputs))
        by_output = out.swapaxes(1, 2)
        by_output[..., self.shrunk] = shrunk.reshape(count, self.outputs, -1)
        by_output[..., self.free] = (free @ self.free_inverse).reshape(len(rotated), self.outputs, -1)
        by_output[..., self.free] -= (shrunk @ self.absorbed.T).reshape(count, self.outputs, -1)
        return out.reshape(count, -1)
