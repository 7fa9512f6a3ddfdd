"""Minimising a penalised quadratic model of the loss by reading the columns, for a batch of λ."""

import numpy as np

from shrinkpath import parallel
from shrinkpath.design.sparse import SHORT
from shrinkpath.kernels import lanes, sweeps
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import RowView
from shrinkpath.solver.quadratic import Batch

# A call may always sweep this often. It reads at most this many entries in more sweeps, so that Ctrl-C is heard.
_LEAST_SWEEPS, _MOST_ENTRIES = 400, 300_000_000


class SweepModel:
    """The Hessian is never formed: sweeps read the columns, with each λ's own row weights.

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
        blocks = blocks[np.argsort(np.minimum(lengths, SHORT).astype(np.uint8), kind="stable")]
        self.moving, self.penalty = penalty.coordinates(blocks), penalty.restrict(blocks)
        columns = column_of[self.moving]
        self.columns, self.center, self.scale = stored.columns(columns).packed(), center[columns], scale[columns]
        self.output = view.coordinates[self.moving] % self.outputs
        self.intercept_output = view.coordinates[self.intercepts] % self.outputs
        # Columns that share many rows may be correlated.
        self.ordered = 0 if self.columns.stored > 0.02 * self.n * len(columns) else sweeps.ORDERED_SWEEPS
        # Giving up means a Gram matrix, so sweeps go on for as long as factoring one would take.
        self.most = max(_LEAST_SWEEPS, min(len(columns) ** 3 // 20, _MOST_ENTRIES) // (self.columns.stored + self.n))
        self.hit_limit = False

    def solve(self, batch: Batch) -> np.ndarray:
        def solve_pack(pack: slice) -> np.ndarray:
            padded = np.minimum(np.arange(pack.start, pack.start + lanes.WIDTH), pack.stop - 1)
            solved = self._solve_pack(batch.take(padded))
            return solved[: pack.stop - pack.start]

        return np.concatenate(parallel.map_over(solve_pack, lanes.packs(len(batch.lambdas))))

    def _row_weights(self, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weights in lanes, and their sum for each output."""
        likelihood = self.view.problem.likelihood
        if not self.view.problem.quadratic:
            weights = self.view.row_curvature(self.view.predictor(centers))
            return _in_lanes(weights.reshape(lanes.WIDTH, -1), np.float32), _in_lanes(weights.sum(axis=2) + 1e-300)
        weights = likelihood.weights
        rows = weights[:1] if weights.min() == weights.max() else np.tile(weights, self.outputs)
        return _in_lanes(rows[None], np.float32), _in_lanes(np.full((1, self.outputs), weights.sum()))

    def _solve_pack(self, batch: Batch) -> np.ndarray:
        lambdas, tolerances = batch.lambdas, batch.tolerances
        centers, slopes = (np.broadcast_to(x, (lanes.WIDTH, x.shape[1])) for x in (batch.centers, batch.slopes))
        size, penalty = len(self.moving), self.penalty
        matrix = (self.columns.data, self.columns.indices, self.columns.spans)
        weights, totals = self._row_weights(centers)
        mean, diagonal = lanes.zeros(size, np.float32), lanes.zeros(size, np.float32)
        slope = _in_lanes(slopes[:, self.moving])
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
        now, before = (
            sweeps.Iterate(_in_lanes(start), lanes.zeros(self.outputs * self.n, np.float32), lanes.zeros(self.outputs))
            for _ in range(2)
        )
        count = sweeps.sweep(
            *matrix, model, penalty.flat, lambdas[None], tolerances, self.ordered, self.most, now, before
        )
        self.hit_limit |= count == self.most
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
