"""Three ways to minimise a penalised quadratic model of the loss, for a batch of λ.

Each model is slope·(θ − center) + ½ (θ − center)ᵀ H (θ − center) + penalty, with a row of `centers` and
`slopes` for each λ or one for all.
"""

from typing import Protocol

import numpy as np

from shrinkpath import parallel
from shrinkpath.design.dense import Dense
from shrinkpath.kernels import descent, lanes, plain_descent, sweeps
from shrinkpath.kernels.free_set import Factor
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import RowView

_MOST_SWEEPS = 400
_LARGE = 300  # coordinates in a Gram matrix that is worth a second thread
_SHORT = 100  # entries in a column
COUNTS: list = []


class Model(Protocol):
    def solve(
        self,
        lambdas: np.ndarray,
        tolerances: np.ndarray,
        centers: np.ndarray,
        slopes: np.ndarray,
        starts: np.ndarray,
    ) -> np.ndarray: ...


class GramModel:
    """H is held whole, with a Cholesky factor of its active part that is kept between calls."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, plain: bool) -> None:
        """With `plain`, coordinate descent is tried alone, until it proves slow."""
        self.gram, self.penalty, self.plain = gram, penalty, plain and not penalty.grouped
        self.factor = self._empty_factor(len(gram))
        self.second: Factor | None = None  # for the later half of a batch, on another thread

    def _empty_factor(self, capacity: int) -> Factor:
        upper = np.empty((capacity, capacity // 16 * 16 + 24))  # a stride of 2ᵏ would thrash the cache
        owner = self.penalty.by_coordinate(np.arange(self.penalty.count))
        return Factor(upper, np.empty(capacity, np.int64), np.zeros(2, np.int64), owner, np.empty((2, capacity)))

    def grow(self, rows: np.ndarray, penalty: Penalty) -> None:
        """Take in more coordinates, given their rows of H."""
        old, size, factor = self.penalty.size, penalty.size, self.factor
        self.penalty, self.second = penalty, None
        if size > len(self.gram):
            capacity, used = size + min(size, 1000), factor.tally[0]
            gram, self.factor = np.empty((capacity, capacity)), self._empty_factor(capacity)
            gram[:old, :old], self.gram = self.gram[:old, :old], gram
            self.factor.upper[:used, :used], self.factor.order[:used] = (
                factor.upper[:used, :used],
                factor.order[:used],
            )
            self.factor.tally[:], self.factor.curvature[:, :old] = factor.tally, factor.curvature[:, :old]
        self.factor = self.factor._replace(owner=penalty.by_coordinate(np.arange(penalty.count)))
        self.gram[old:size, :size] = rows
        self.gram[:old, old:size] = rows[:, :old].T

    def solve(
        self,
        lambdas: np.ndarray,
        tolerances: np.ndarray,
        centers: np.ndarray,
        slopes: np.ndarray,
        starts: np.ndarray,
    ) -> np.ndarray:
        out = np.empty((len(lambdas), self.penalty.size))
        if self.plain:
            self.plain = lambdas[-1] > 0 and self._solve_plainly(lambdas, tolerances, centers, slopes, out)
        if not self.plain:
            self._solve_by_newton(lambdas, tolerances, centers, slopes, starts, out)
        return out

    def _solve_by_newton(
        self, lambdas: np.ndarray, tolerances: np.ndarray, centers: np.ndarray, slopes: np.ndarray, starts: np.ndarray, out: np.ndarray
    ) -> None:
        parts = [slice(0, len(lambdas))]
        if len(starts) > 1 and self.penalty.size == len(self.gram) > _LARGE:
            # One product for the batch reads the Gram matrix once, not once for each λ.
            centers, slopes = starts, slopes + Dense(self.gram, by_column=False).dot(starts - centers)
        if len(centers) > 1 and self.penalty.size > _LARGE:
            parts = parallel.runs(len(lambdas), min(2, parallel.available()))
            self.second = self.second or self._empty_factor(len(self.gram))

        def solve_part(work: tuple[slice, Factor]) -> None:
            part, factor = work
            points = (x[part] if len(x) > 1 else x for x in (centers, slopes, starts))
            descent.minimize(self.gram, factor, self.penalty.flat, lambdas[part], tolerances[part], *points, out[part])

        parallel.map_over(solve_part, list(zip(parts, [self.factor, self.second or self.factor], strict=False)))

    def _solve_plainly(
        self, lambdas: np.ndarray, tolerances: np.ndarray, centers: np.ndarray, slopes: np.ndarray, out: np.ndarray
    ) -> bool:
        size, flat = self.penalty.size, self.penalty.flat
        most = 12 + 2000 // size  # about what Newton steps would cost

        def solve_part(part: slice) -> bool:
            own = part if len(centers) > 1 else slice(1)
            model, work = (lambdas[part], tolerances[part], centers[own], slopes[own]), lanes.zeros(2 * size + 2)
            return plain_descent.minimize(self.gram, flat, *model, most, work, out[part])

        return all(parallel.map_over(solve_part, lanes.packs(len(lambdas)))) if size > _LARGE else solve_part(slice(None))


class SpectralModel:
    """Ridge without bounds: one eigendecomposition serves every λ."""

    def __init__(self, gram: np.ndarray, penalty: Penalty) -> None:
        ridge = penalty.by_coordinate(penalty.blocks.l2)
        self.gram, self.ridge, self.free, self.shrunk = gram, ridge, ridge == 0, ridge > 0
        self.free_inverse = np.linalg.pinv(gram[self.free][:, self.free], rtol=1e-13, hermitian=True)
        between = gram[self.free][:, self.shrunk]
        self.absorbed = self.free_inverse @ between
        unit = ridge[self.shrunk] ** -0.5
        profiled = gram[self.shrunk][:, self.shrunk] - between.T @ self.absorbed
        values, vectors = np.linalg.eigh(profiled * unit * unit[:, None])
        self.values, self.vectors = np.maximum(values, 0), vectors * unit[:, None]

    def solve(
        self,
        lambdas: np.ndarray,
        tolerances: np.ndarray,
        centers: np.ndarray,
        slopes: np.ndarray,
        starts: np.ndarray,
    ) -> np.ndarray:
        linear = centers @ self.gram - slopes
        free = linear[:, self.free]
        rotated = (linear[:, self.shrunk] - free @ self.absorbed) @ self.vectors
        shrunk = (rotated / (self.values + lambdas[:, None])) @ self.vectors.T
        out = np.empty((len(lambdas), len(self.ridge)))
        out[:, self.shrunk], out[:, self.free] = shrunk, free @ self.free_inverse - shrunk @ self.absorbed.T
        return out


class SweepModel:
    """H is never formed: sweeps read the columns, with each λ's own row weights.

    Coupling between classes, and within Cox's risk sets, is left out; Anderson mixing makes up for it.
    """

    def __init__(self, view: RowView, penalty: Penalty, intercept: bool) -> None:
        self.view, problem = view, view.problem
        self.outputs, self.n = problem.outputs, problem.n
        self.centred = intercept or not problem.family.has_intercept
        constant = (view.coordinates >= problem.size - self.outputs) & intercept
        self.intercepts, blocks = constant.nonzero()[0], (~constant[penalty.blocks.starts[:-1]]).nonzero()[0]
        column_of = np.arange(penalty.size) if self.outputs == 1 else view.column_of
        stored, center, scale = view.design.as_sparse()
        # Columns of equal length come together, so that the processor foresees where each loop ends.
        lengths = stored.counts[column_of[penalty.blocks.starts[blocks]]]
        blocks = blocks[np.argsort(np.minimum(lengths, _SHORT).astype(np.uint8), kind="stable")]
        self.moving, self.penalty = penalty.coordinates(blocks), penalty.restrict(blocks)
        columns = column_of[self.moving]
        self.columns, self.center, self.scale = stored.columns(columns), center[columns], scale[columns]
        if self.columns.stored < _SHORT * len(columns):
            self.columns = self.columns.packed()
        self.output = view.coordinates[self.moving] % self.outputs
        self.intercept_output = view.coordinates[self.intercepts] % self.outputs
        # Columns that share many rows may be correlated.
        self.ordered = 0 if self.columns.stored > 0.02 * self.n * len(columns) else sweeps.ORDERED_SWEEPS
        self.hit_limit = False

    def solve(
        self,
        lambdas: np.ndarray,
        tolerances: np.ndarray,
        centers: np.ndarray,
        slopes: np.ndarray,
        starts: np.ndarray,
    ) -> np.ndarray:
        centers, slopes = (np.broadcast_to(x, (len(lambdas), x.shape[1])) for x in (centers, slopes))

        def solve_pack(pack: slice) -> np.ndarray:
            padded = np.minimum(np.arange(pack.start, pack.start + lanes.WIDTH), pack.stop - 1)
            solved = self._solve_pack(lambdas[padded], tolerances[padded], centers[padded], slopes[padded])
            return solved[: pack.stop - pack.start]

        return np.concatenate(parallel.map_over(solve_pack, lanes.packs(len(lambdas))))

    def _row_weights(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights in lanes, and their sum for each output."""
        likelihood = self.view.problem.likelihood
        if not self.view.problem.quadratic:
            weights = self.view.row_curvature(self.view.predictor(centers))
            return _in_lanes(weights.reshape(lanes.WIDTH, -1), np.float32), _in_lanes(weights.sum(axis=2) + 1e-300)
        weights = likelihood.weights
        rows = weights[:1] if weights.min() == weights.max() else np.tile(weights, self.outputs)
        return _in_lanes(rows[None], np.float32), _in_lanes(np.full((1, self.outputs), weights.sum()))

    def _solve_pack(
        self, lambdas: np.ndarray, tolerances: np.ndarray, centers: np.ndarray, slopes: np.ndarray
    ) -> np.ndarray:
        size, penalty = len(self.moving), self.penalty
        matrix = (self.columns.data, self.columns.indices, self.columns.spans)
        weights, totals = self._row_weights(centers)
        mean, diagonal, slope = lanes.zeros(size, np.float32), lanes.zeros(size, np.float32), _in_lanes(slopes[:, self.moving])
        model = sweeps.Quadratic(self.n, self.scale, self.output, weights, totals, mean, diagonal, slope)
        sweeps.weighted_sums(*matrix, model, self.centred)
        level_slope = np.zeros((self.outputs, lanes.WIDTH))
        level_slope[self.intercept_output] = slopes[:, self.intercepts].T
        drift = mean - (self.center * self.scale)[:, None]  # each column's mean under the weights
        slope -= drift * level_slope[self.output]
        if penalty.grouped:
            # Columns of different outputs do not interact, and within an output the trace bounds the rest.
            bound = np.maximum.reduceat(diagonal, penalty.blocks.starts[:-1])
            model = model._replace(curvature=bound * np.ceil(penalty.sizes / self.outputs, dtype=np.float32)[:, None])

        start = centers[:, self.moving]
        now, before = (sweeps.Iterate(_in_lanes(start), lanes.zeros(self.outputs * self.n, np.float32), lanes.zeros(self.outputs)) for _ in range(2))
        count = sweeps.sweep(
            *matrix, model, penalty.flat, lambdas[None], tolerances, self.ordered, _MOST_SWEEPS, now, before
        )
        COUNTS.append((count, self.columns.stored))
        self.hit_limit |= count == _MOST_SWEEPS
        out = centers.copy()
        out[:, self.moving] = now.theta.T
        shifts = drift * (now.theta - start.T)
        for place, k in zip(self.intercepts, self.intercept_output, strict=True):
            out[:, place] -= level_slope[k] / totals[k] + (self.output == k) @ shifts
        return out


def _in_lanes(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    out = lanes.zeros(values.shape[1], dtype)
    out[:] = values.T
    return out
