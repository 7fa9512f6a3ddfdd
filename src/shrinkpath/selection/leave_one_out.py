"""Leave-one-out cross-validation of Gaussian ridge, from one decomposition.

The columns' scales and the response's scale c are those of all the rows; given them, the result is exact.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shrinkpath import parallel
from shrinkpath.costs import PIECE
from shrinkpath.errors import DataError
from shrinkpath.inference.freedom import spectrum
from shrinkpath.inference.metrics import Metric
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.inputs.schema import NewData
from shrinkpath.results.coefficients import labelled
from shrinkpath.results.cross_validation import CrossValidation, Curve
from shrinkpath.results.path import Path
from shrinkpath.selection.cross_validate import _EXTENSION, _MOST_EXTENSIONS, _still_falling
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.samples import RowSample
from shrinkpath.solver.track import Track

_MOST_VALUES = 100_000_000


def has_shortcut(engine: Engine, metric: Metric) -> bool:
    least_squares = engine.family.quadratic and engine.outputs == 1
    by_row = metric.of_squared_error or metric.name == "mae"
    return least_squares and by_row and engine.spec.penalty.l1_ratio == 0 and engine.penalty.is_ridge


def _column_space(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values and left singular vectors, from the smaller of the two Gram matrices."""
    if matrix.shape[0] <= matrix.shape[1]:
        return spectrum(matrix @ matrix.T)
    values, vectors = spectrum(matrix.T @ matrix)
    return values, matrix @ (vectors / np.sqrt(values))


class LeaveOneOut:
    """A row's held-out error is its residual over one minus its leverage."""

    def __init__(self, data: Dataset, rows: RowSample, engine: Engine) -> None:
        if rows.design.n * rows.design.p > _MOST_VALUES:
            raise DataError(f'folds="loo" copies the design, up to {_MOST_VALUES:,} values. Use folds=10.')
        self.data, self.rows = data, rows
        self.names = rows.weights.nonzero()[0].tolist()
        self.weights, problem = rows.weights[self.names], rows.row_problem(engine.scaling, 1.0)
        roots, ridge = np.sqrt(self.weights), engine.penalty.ridge_weights
        x = problem.design.dense().T[self.names] * roots[:, None]
        y = problem.outcome.y[0, self.names] * roots
        _, free = _column_space(x[:, ridge == 0])
        x = x[:, ridge > 0] / np.sqrt(ridge[ridge > 0])
        x -= free @ (free.T @ x)
        self.values, self.vectors = _column_space(x)
        self.effects, self.squares = y @ self.vectors, self.vectors**2
        # What no λ changes of the residual and of 1 − leverage: exactly 0 if the columns span the rows.
        spare = free.shape[1] + len(self.values) < len(y)
        self.unexplained = spare * (y - free @ (y @ free) - self.vectors @ self.effects)
        self.slack = spare * (1 - (free**2).sum(axis=1) - self.squares.sum(axis=1))
        if ((free**2).sum(axis=1) > 1 - 1e-10).any():
            raise DataError("An unpenalised column depends on a single row, which cannot then be left out.")

    def errors(self, lambdas: np.ndarray) -> np.ndarray:
        """By λ and row. A refit's weights sum to 1 again, which scales λ by the weight that remains."""
        out = np.empty((len(lambdas), len(self.weights)))
        if np.ptp(self.weights) == 0:
            strengths = lambdas[:, None] * (1 - self.weights[0])
            left = strengths / (self.values + strengths)
            out = (self.unexplained + left * self.effects @ self.vectors.T) / (self.slack + left @ self.squares.T)
            return out / np.sqrt(self.weights)
        for part in parallel.runs(len(self.weights), 1 + 50 * self.vectors.size // PIECE):
            for k, lam in enumerate(lambdas):
                strengths = lam * (1 - self.weights[part, None])
                left = strengths / (self.values + strengths)
                residual = self.unexplained[part] + (left * self.vectors[part]) @ self.effects
                out[k, part] = residual / (self.slack[part] + np.vecdot(left, self.squares[part]))
        return out / np.sqrt(self.weights)

    def score(self, lambdas: np.ndarray, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        losses = np.abs(self.errors(lambdas)) ** (2 if metric.of_squared_error else 1)
        mean = losses @ self.weights
        se = np.sqrt((losses - mean[:, None]) ** 2 @ self.weights / (len(self.weights) - 1))
        return (np.sqrt(mean), se / (2 * np.sqrt(mean))) if metric.name == "rmse" else (mean, se)

    def out_of_fold(self, tracks: Sequence[Track], kind: str, by_lambda: bool) -> Any:
        data, lambdas = self.data, tracks[0].lambdas
        with data.working():
            eta = (self.rows.outcome.y[0, self.names] - self.errors(lambdas))[:, None]
        kept = np.array(self.names) if data.kept is None else data.kept[self.names]
        index, n = (
            None if data.frame is None else data.frame.index,
            self.rows.design.n + data.schema.rows_dropped,
        )
        rows = NewData(self.rows.design, None, None, None, kept, n, index)
        return labelled(data.schema, lambdas if by_lambda else None, eta, rows, kind)


def leave_one_out(
    data: Dataset, rows: RowSample, engine: Engine, metric: Metric, given: np.ndarray | None
) -> CrossValidation:
    folds, lambdas = LeaveOneOut(data, rows, engine), engine.grid(100, None) if given is None else given
    mean, se = folds.score(lambdas, metric)
    for _ in range(_MOST_EXTENSIONS if given is None and len(lambdas) > 1 else 0):
        if not _still_falling(mean, metric):
            break
        lambdas = np.append(lambdas, lambdas[-1] * (lambdas[1] / lambdas[0]) ** np.arange(1, _EXTENSION + 1))
        mean, se = folds.score(lambdas, metric)
    if not np.isfinite(mean).any():
        raise DataError("Without a penalty these columns fit every row exactly. Use a positive lambda.")
    path = Path(data, engine, engine.solve(lambdas).complete())
    return CrossValidation([Curve({}, path, [path._track], mean, se)], metric, folds)
