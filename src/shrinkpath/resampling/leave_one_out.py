"""Leave-one-out cross-validation of Gaussian ridge, from one decomposition.

The columns' scales and the response's scale c are those of all the rows; given them, the result is exact.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath import parallel
from shrinkpath.costs import PIECE
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.paths import GridRequest, searched, solve_path
from shrinkpath.fitting.traces import spectrum
from shrinkpath.inference.metrics import Metric, response_variance
from shrinkpath.inferences import Inference
from shrinkpath.resampling.curves import Curve
from shrinkpath.resampling.folds import RowFolds
from shrinkpath.resampling.splits import Split

_MOST_VALUES = 100_000_000
# A row with a leverage this near 1 is fitted exactly whatever its response.
_FULL_LEVERAGE = 1 - 1e-10


def has_shortcut(fitter: Fitter, rows: RowSample, metric: Metric) -> bool:
    linear = fitter.family.quadratic and not fitter.objective.spec.penalty.selects and fitter.objective.penalty.is_ridge
    of_errors = metric.by_fold.is_squared_error or metric.name == "mae"
    return linear and of_errors and rows.outcome.frequency is None and not fitter.why_not(Inference.LEVERAGES)


def _column_space(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared singular values and left singular vectors, from the smaller of the two Gram matrices."""
    if matrix.shape[0] <= matrix.shape[1]:
        return spectrum(matrix @ matrix.T)
    values, vectors = spectrum(matrix.T @ matrix)
    return values, matrix @ (vectors / np.sqrt(values))


class LeaveOneOut:
    """A row's held-out error is its residual over one minus its leverage."""

    def __init__(self, data: Dataset, rows: RowSample, objective: Objective) -> None:
        if rows.design.n * rows.design.p > _MOST_VALUES:
            raise DataError(f'folds="loo" copies the design, up to {_MOST_VALUES:,} values. Use folds=10.')
        self._data, self._rows = data, rows
        self.names = np.flatnonzero(rows.weights).tolist()
        self._weights = rows.weights[self.names]
        problem = rows.row_problem(objective.scaling, 1.0)
        ridge = objective.penalty.ridge_weights
        x = problem.design.dense().T[self.names] * np.sqrt(self._weights)[:, None]
        y = problem.outcome.y[0, self.names] * np.sqrt(self._weights)
        _, unpenalised = _column_space(x[:, ridge == 0])
        unpenalised_leverage = np.square(unpenalised).sum(axis=1)
        if (unpenalised_leverage > _FULL_LEVERAGE).any():
            raise DataError("An unpenalised column depends on a single row, which cannot then be left out.")
        x = x[:, ridge > 0] / np.sqrt(ridge[ridge > 0])
        x -= unpenalised @ (unpenalised.T @ x)
        self._values, self._vectors = _column_space(x)
        self._effects = y @ self._vectors
        self._squares = self._vectors**2
        # The parts of the residual and of 1 − leverage that no λ changes: exactly 0 if the columns span the rows.
        self._fixed_residual, self._fixed_slack = np.zeros((2, len(y)))
        if unpenalised.shape[1] + len(self._values) < len(y):
            self._fixed_residual = y - unpenalised @ (y @ unpenalised) - self._vectors @ self._effects
            self._fixed_slack = 1 - unpenalised_leverage - self._squares.sum(axis=1)

    def _errors(self, lambdas: np.ndarray) -> np.ndarray:
        """By λ and row. A refit's weights sum to 1 again, which scales λ by the weight that remains."""
        weights = self._weights
        if np.ptp(weights) == 0:
            shrinkage = self._shrinkage(lambdas[:, None] * (1 - weights[0]))
            residuals = self._fixed_residual + shrinkage * self._effects @ self._vectors.T
            return residuals / (self._fixed_slack + shrinkage @ self._squares.T) / np.sqrt(weights)
        errors = np.empty((len(lambdas), len(weights)))
        for part in parallel.runs(len(weights), 1 + 50 * self._vectors.size // PIECE):
            for k, lam in enumerate(lambdas):
                shrinkage = self._shrinkage(lam * (1 - weights[part, None]))
                residuals = self._fixed_residual[part] + (shrinkage * self._vectors[part]) @ self._effects
                errors[k, part] = residuals / (self._fixed_slack[part] + np.vecdot(shrinkage, self._squares[part]))
        return errors / np.sqrt(weights)

    def _shrinkage(self, strengths: np.ndarray) -> np.ndarray:
        """The share of each principal direction that ridge leaves in the residual."""
        return strengths / (self._values + strengths)

    def losses(self, lambdas: np.ndarray, metric: Metric) -> np.ndarray:
        """By λ and row."""
        return np.abs(self._errors(lambdas)) ** (2 if metric.by_fold.is_squared_error else 1)

    def as_folds(self) -> RowFolds:
        splits = [Split(row, 0, np.array([row])) for row in self.names]
        return RowFolds(self._data, self._rows, splits)

    def score(self, lambdas: np.ndarray, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
        losses = self.losses(lambdas, metric)
        mean = losses @ self._weights
        se = np.sqrt((losses - mean[:, None]) ** 2 @ self._weights / (len(self._weights) - 1))
        if metric.from_squared_error is None:
            return mean, se
        return metric.from_squared_error(mean, se, response_variance(self._rows.outcome))

    def out_of_fold(self, fits: Sequence[Points], kind: str, axis: pd.Index | None) -> Any:
        with self._data.working():
            eta = (self._rows.outcome.y[0, self.names] - self._errors(fits[0].lambdas))[:, None]
            return self._data.labelled(np.array(self.names), eta, kind, axis)

    def labels(self) -> Any:
        table = np.full((self._data.given_rows, 1), None, object)
        table[self._data.positions[self.names], 0] = self.names
        return self._data.by_given_row(table, "fold", "repeat")

    def curve(self, fitter: Fitter, request: GridRequest, metric: Metric) -> Curve:
        path = solve_path(fitter, request, searching=True)
        if request.open_ended:
            path = searched(fitter, path, lambda points: metric.sign * self.score(points.lambdas, metric)[0])[0]
        mean, se = self.score(path.points.lambdas, metric)
        if not np.isfinite(mean).any():
            raise DataError("Without a penalty these columns fit every row exactly. Use a positive lambda.")
        return Curve({}, fitter, path, [path.points], mean, se)
