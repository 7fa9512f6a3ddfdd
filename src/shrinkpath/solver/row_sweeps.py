"""Minimising a penalised quadratic model of the loss by reading the columns, for a batch of λ."""

import numpy as np

from shrinkpath import parallel
from shrinkpath.kernels import lanes, momentum, row_sweeps
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import RowView
from shrinkpath.solver.quadratic import Batch

# A call may always sweep this often. It reads at most this many entries in more sweeps, so that Ctrl-C is heard.
_LEAST_SWEEPS, _MOST_ENTRIES = 100, 300_000_000


class RowSweepModel:
    """The Hessian is never formed: sweeps read the columns, with each λ's own row weights.

    Coupling between classes, and within Cox's risk sets, is left out; Anderson mixing makes up for it.
    """

    def __init__(self, view: RowView, penalty: Penalty, intercept: bool) -> None:
        self.view, problem = view, view.problem
        self.outputs, self.n = problem.outputs, problem.n
        constant = (view.coordinates >= problem.size - self.outputs) & intercept
        self.intercepts, blocks = constant.nonzero()[0], (~constant[penalty.blocks.starts[:-1]]).nonzero()[0]
        self.intercept_output = view.coordinates[self.intercepts] % self.outputs
        column_of = np.arange(penalty.size) if self.outputs == 1 else view.column_of
        stored, center, scale = view.design.as_sparse()
        # Short columns of equal length come together, so that the processor foresees where each loop ends.
        lengths = stored.counts[column_of[penalty.blocks.starts[blocks]]]
        blocks = blocks[np.argsort(np.minimum(lengths, 255).astype(np.uint8), kind="stable")]
        moving, self.penalty = penalty.coordinates(blocks), penalty.restrict(blocks)
        columns, output = column_of[moving], view.coordinates[moving] % self.outputs
        self.columns = row_sweeps.Columns(
            *stored.columns(columns).packed(scale[columns], output * self.n),
            (center * scale)[columns],
            output,
            moving,
            -(-self.penalty.sizes // self.outputs),
            intercept or not problem.family.has_intercept,
        )
        # Giving up means a Gram matrix, so sweeps go on for as long as factoring one would take.
        cost = len(self.columns.data) + self.n
        self.most = max(_LEAST_SWEEPS, min(len(columns) ** 3 // 50, _MOST_ENTRIES) // cost)
        # A fixed order reads memory best and suits momentum, but crawls on correlated or very many columns.
        self.shuffled, self.gave_up = len(moving) > 2 * self.n * self.outputs or problem.correlated, False

    def solve(self, batch: Batch) -> np.ndarray:
        out = np.empty((len(batch.lambdas), batch.centers.shape[1]))
        out[:] = batch.centers
        parallel.map_over(lambda pack: self._solve_pack(batch.take(pack), out[pack]), lanes.packs(len(out)))
        return out

    def _row_weights(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights in lanes, and their sum for each output."""
        if not self.view.problem.quadratic:
            weights = self.view.row_curvature(self.view.predictor(centers))
            return _in_lanes(weights.reshape(len(centers), -1), np.float32), _in_lanes(weights.sum(axis=2) + 1e-300)
        weights = self.view.problem.likelihood.weights
        rows = weights[:1] if weights.min() == weights.max() else np.tile(weights, self.outputs)
        return _in_lanes(rows[None], np.float32), _in_lanes(np.full((1, self.outputs), weights.sum()))

    def _solve_pack(self, batch: Batch, out: np.ndarray) -> None:
        penalty, outputs, size = self.penalty, self.outputs, self.penalty.size
        level, schedule = np.zeros((len(batch.slopes), outputs)), np.zeros((len(out), momentum.ROWS))
        level[:, self.intercept_output] = batch.slopes[:, self.intercepts]
        schedule[:, momentum.LAMBDA], schedule[:, momentum.TOLERANCE] = batch.lambdas, batch.tolerances
        by_column = lanes.zeros(size, np.float32), lanes.zeros(penalty.count, np.float32), lanes.zeros(size)
        model = row_sweeps.Quadratic(*self._row_weights(batch.centers), _in_lanes(level), *by_column)
        now, before = (
            row_sweeps.Iterate(lanes.zeros(size), lanes.zeros(outputs * self.n, np.float32), lanes.zeros(outputs))
            for _ in range(2)
        )
        scratch = np.arange(penalty.count), lanes.zeros(penalty.sizes.max(initial=1))
        count = row_sweeps.minimize(
            self.columns,
            model,
            penalty.flat,
            _in_lanes(schedule),
            batch.slopes,
            self.shuffled,
            self.most,
            now,
            before,
            *scratch,
            out,
        )
        if count == self.most:
            self.gave_up, self.shuffled = self.shuffled, True
        out[:, self.intercepts] += model.level[self.intercept_output, : len(out)].T


def _in_lanes(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """One row of values in each lane. The last row fills those left over."""
    out = lanes.zeros(values.shape[1], dtype)
    out[:, : len(values)], out[:, len(values) :] = values.T, values[-1, :, None]
    return out
