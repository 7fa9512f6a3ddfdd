"""Minimising a penalised quadratic model of the loss by reading the columns, for a batch of λ."""

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.kernels import lanes, momentum, row_sweeps
from shrinkpath.kernels.vectors import TINY
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import RowView
from shrinkpath.solver.quadratic import Batch

# Columns are sorted by length up to this one, which fits a byte and so allows a radix sort.
_LONG_COLUMN = 255


class RowSweepModel:
    """The Hessian is never formed: sweeps read the columns, with each λ's own row weights.

    Coupling between classes, and within Cox's risk sets, is left out; Anderson mixing makes up for it.
    """

    def __init__(self, view: RowView, penalty: Penalty, intercept: bool) -> None:
        problem = view.problem
        self.view = view
        self.outputs = problem.outputs
        self.n = problem.n
        self.gave_up = False

        # The kernel profiles the intercepts out, so only the other blocks are swept.
        is_intercept = (view.coordinates >= problem.size - self.outputs) & intercept
        self.intercepts = is_intercept.nonzero()[0]
        self.intercept_output = view.coordinates[self.intercepts] % self.outputs
        blocks = (~is_intercept[penalty.blocks.starts[:-1]]).nonzero()[0]

        # Short columns of equal length come together, so that the processor foresees where each loop ends.
        column_of = np.arange(penalty.size) if self.outputs == 1 else view.column_of
        stored, center, scale = view.design.as_sparse()
        lengths = stored.counts[column_of[penalty.blocks.starts[blocks]]]
        blocks = blocks[np.argsort(np.minimum(lengths, _LONG_COLUMN).astype(np.uint8), kind="stable")]

        self.penalty = penalty.restrict(blocks)
        swept = penalty.coordinates(blocks)
        columns = column_of[swept]
        output = view.coordinates[swept] % self.outputs
        data, rows, pointers = stored.columns(columns).packed(scale[columns], output * self.n)
        self.columns = row_sweeps.PackedColumns(
            data,
            rows,
            pointers,
            center=(center * scale)[columns],
            output=output,
            place=swept,
            width=(self.penalty.sizes + self.outputs - 1) // self.outputs,
            centred=intercept or not problem.family.has_intercept,
        )

        self.most_sweeps = costs.most_row_sweeps(len(columns), len(data) + self.n)
        # A fixed order reads memory best and suits momentum, but crawls on correlated or very many columns.
        self.shuffled = len(swept) > costs.CROWDED * self.n * self.outputs or problem.correlated

    def solve(self, batch: Batch) -> np.ndarray:
        """The minimisers, or the points reached if the sweeps ran out."""
        out = np.empty((len(batch.lambdas), batch.centers.shape[1]))
        out[:] = batch.centers
        parallel.map_over(lambda pack: self._solve_pack(batch.take(pack), out[pack]), lanes.packs(len(out)))
        return out

    def _row_weights(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights in lanes, and their sum for each output."""
        if not self.view.problem.quadratic:
            weights = self.view.row_curvature(self.view.predictor(centers))
            return _in_lanes(weights.reshape(len(centers), -1), np.float32), _in_lanes(weights.sum(axis=2) + TINY)
        weights = self.view.problem.likelihood.weights
        rows = weights[:1] if weights.min() == weights.max() else np.tile(weights, self.outputs)
        return _in_lanes(rows[None], np.float32), _in_lanes(np.full((1, self.outputs), weights.sum()))

    def _quadratic(self, batch: Batch) -> row_sweeps.RowQuadratic:
        """The model about the batch's centres, with room for what the kernel works out."""
        weights, weight_sums = self._row_weights(batch.centers)
        intercept_gradients = np.zeros((len(batch.gradients), self.outputs))
        intercept_gradients[:, self.intercept_output] = batch.gradients[:, self.intercepts]
        return row_sweeps.RowQuadratic(
            weights,
            weight_sums,
            intercept=_in_lanes(intercept_gradients),
            mean=lanes.zeros(self.penalty.size, np.float32),
            curvature=lanes.zeros(self.penalty.count, np.float32),
            gradient=lanes.zeros(self.penalty.size),
        )

    def _zero_iterate(self) -> row_sweeps.RowIterate:
        return row_sweeps.RowIterate(
            theta=lanes.zeros(self.penalty.size),
            fitted=lanes.zeros(self.outputs * self.n, np.float32),
            sums=lanes.zeros(self.outputs),
        )

    def _solve_pack(self, batch: Batch, out: np.ndarray) -> None:
        """Move the centres in `out` to the minimisers, for as many λ as fit the lanes."""
        model = self._quadratic(batch)
        schedule = np.zeros((len(out), momentum.ROWS))
        schedule[:, momentum.LAMBDA] = batch.lambdas
        schedule[:, momentum.TOLERANCE] = batch.tolerances
        sweeps = row_sweeps.minimize(
            self.columns,
            model,
            self.penalty.flat,
            _in_lanes(schedule),
            batch.gradients,
            self.shuffled,
            self.most_sweeps,
            now=self._zero_iterate(),
            before=self._zero_iterate(),
            order=np.arange(self.penalty.count),
            proposal=lanes.zeros(self.penalty.sizes.max(initial=1)),
            out=out,
        )
        if sweeps == self.most_sweeps:  # try a random order before giving up
            self.gave_up = self.shuffled
            self.shuffled = True
        out[:, self.intercepts] += model.intercept[self.intercept_output, : len(out)].T


def _in_lanes(values: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """One row of values in each lane. The last row fills those left over."""
    out = lanes.zeros(values.shape[1], dtype)
    out[:, : len(values)] = values.T
    out[:, len(values) :] = values[-1, :, None]
    return out
