"""The rows, reduced to as many as their rank, and with the coefficients that have a flat prior integrated out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkpath.data.samples import RowSample
from shrinkpath.data.scaling import Scaling
from shrinkpath.design import Design
from shrinkpath.errors import DataError, some

MOST_COLUMNS = 20_000
# The limit on columns × min(rows, columns)², to which the work of an iteration is proportional.
MOST_WORK = 10**10
MOST_OBSERVATIONS = 10**10
# An eigenvalue below this share of the largest is rounding error.
_LOST_EIGENVALUE = 1e-14
# A column or a response of which less than this share of the norm is left has been fitted exactly.
_LOST_COLUMN = 1e-6
_LOST_RESPONSE = 1e-11


class Root(NamedTuple):
    """Least squares on independent rows: the residual sum of squares is leftover + ‖response − matrix β‖²."""

    matrix: np.ndarray
    response: np.ndarray
    leftover: float


def require_tractable(sample: RowSample, columns: int) -> None:
    rows = int(np.count_nonzero(sample.weights))
    if columns > MOST_COLUMNS or columns * min(rows, columns) ** 2 > MOST_WORK:
        raise DataError(
            f"{rows:,} rows and {columns:,} columns are too many to sample. The limits are {MOST_COLUMNS:,} columns, "
            f"and {MOST_WORK:.0e} for columns × min(rows, columns)². Use fewer columns, or Lasso."
        )
    if sample.statistics.n > MOST_OBSERVATIONS:  # the log likelihood would have no digits to compare
        raise DataError(f"frequency adds up to {sample.statistics.n:,}; the limit is {MOST_OBSERVATIONS:.0e}.")


class Reduction:
    """The problem that the chains see, and the way back to the data's units.

    The weights average 1 over the observations. With them the response, and each column before its penalty factor
    divides it, has unit norm.
    """

    def __init__(self, sample: RowSample, scaling: Scaling, factors: np.ndarray, names: Sequence) -> None:
        """`factors` and `names` run over the design's columns."""
        self._scaling = scaling
        self._statistics = statistics = sample.statistics
        self._response_unit = float(np.hypot(statistics.y_deviation, statistics.y_mean - scaling.level)[0])
        if not self._response_unit > 0:
            raise DataError("The response is constant, so there is no noise level to estimate.")
        design = sample.design.standardized(scaling.columns, scaling.center, 1 / scaling.unit, ones=False)
        y = (sample.y[0] - scaling.level[0]) / self._response_unit
        is_tall = design.p <= np.count_nonzero(sample.weights)
        self._whole = (_tall_root if is_tall else _wide_root)(design, y, sample.weights)

        factors = factors[scaling.columns]
        self._flat = np.flatnonzero(factors == 0)
        root = self._whole
        if len(self._flat):
            root = self._without_flat([names[j] for j in scaling.columns[self._flat]])
        self._shrunk = np.flatnonzero(factors > 0)
        self._factors = factors[self._shrunk]
        self._require_something_to_shrink(root)
        self.root = root._replace(matrix=root.matrix[:, self._shrunk] / self._factors)
        self.df = statistics.n - scaling.intercept - len(self._flat)
        # The positions, among the coefficients, of those that are not simply zero.
        self.varying = np.r_[np.arange(scaling.intercept, dtype=int), scaling.intercept + scaling.columns]

    def _without_flat(self, names: list) -> Root:
        """The rows that are orthogonal to the flat columns. Keeps what is needed to draw their coefficients."""
        whole, count = self._whole, len(self._flat)
        left, singular, right = np.linalg.svd(whole.matrix[:, self._flat])
        if np.count_nonzero(singular > _LOST_COLUMN) < count:
            raise DataError(
                f"The columns with a penalty factor of 0 ({some(names)}) are collinear, so a flat prior on them gives "
                "no posterior. Give some of them a positive factor, or leave them out."
            )
        matrix, response = left.T @ whole.matrix, left.T @ whole.response
        self._along_flat = Root(matrix[:count], response[:count], 0.0)
        self._flat_inverse = right / singular[:, None]
        return Root(matrix[count:], response[count:], whole.leftover)

    def _require_something_to_shrink(self, root: Root) -> None:
        if not (np.linalg.norm(root.matrix[:, self._shrunk], axis=0) > _LOST_COLUMN).any():
            raise DataError(
                "The columns with a penalty factor of 0 span all the others. Give fewer of them that factor."
            )
        if root.leftover + root.response @ root.response < _LOST_RESPONSE**2:
            raise DataError("The columns with a penalty factor of 0 fit the response exactly, so there is no noise.")

    @property
    def fits_exactly(self) -> bool:
        """Whether the columns leave no residual, although there are observations to spare."""
        return self.df > len(self.root.response) and self.root.leftover < _LOST_RESPONSE**2

    def in_data_units(self, draws: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """From a row of the shrunk coefficients, σ and λ for each draw, to a row of all coefficients, σ and λ."""
        scaling, count = self._scaling, len(draws)
        sigma = draws[:, -2]
        theta = np.zeros((count, len(scaling.columns)))
        theta[:, self._shrunk] = draws[:, :-2] / self._factors
        if len(self._flat):
            residuals = self._along_flat.response - theta @ self._along_flat.matrix.T
            residuals += sigma[:, None] * random.standard_normal(residuals.shape)
            theta[:, self._flat] = residuals @ self._flat_inverse
        coefs = theta * (self._response_unit / scaling.unit)

        out = np.zeros((count, scaling.intercept + len(self._statistics.mean) + 2))
        out[:, scaling.intercept + scaling.columns] = coefs
        if scaling.intercept:
            error_of_mean = self._response_unit * sigma * random.standard_normal(count)
            out[:, 0] = scaling.level[0] + error_of_mean - coefs @ scaling.center
        out[:, -2] = sigma * (self._response_unit * np.sqrt(self._statistics.n))
        out[:, -1] = draws[:, -1]
        return out

    def explained(self, coefs: np.ndarray) -> float:
        """The share of the null deviance that these coefficients of the design's columns explain."""
        theta = coefs[self._scaling.columns] * (self._scaling.unit / self._response_unit)
        residual = self._whole.response - self._whole.matrix @ theta
        return float(1 - self._whole.leftover - residual @ residual)


def _spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The singular values that are not zero, and their vectors as rows."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _LOST_EIGENVALUE * values[-1]
    return np.sqrt(values[kept]), vectors.T[kept]


def _oriented(matrix: np.ndarray, response: np.ndarray, leftover: float) -> Root:
    """An eigenvector's sign is arbitrary, and must not change the draws."""
    return Root(matrix * np.where(response < 0, -1, 1)[:, None], np.abs(response), leftover)


def _tall_root(design: Design, y: np.ndarray, weights: np.ndarray) -> Root:
    singular, vectors = _spectrum(design.gram(weights))
    response = np.zeros(len(singular))
    residual = y
    for _ in range(2):  # the second pass recovers the digits that the normal equations lose
        response += vectors @ design.tdot((weights * residual)[None])[0] / singular
        residual = y - design.dot(((response / singular) @ vectors)[None])[0]
    return _oriented(singular[:, None] * vectors, response, float((weights * residual) @ residual))


def _wide_root(design: Design, y: np.ndarray, weights: np.ndarray) -> Root:
    used = np.flatnonzero(weights)
    roots = np.sqrt(weights[used])
    columns = design.rows(used).dense() * roots
    weighted = y[used] * roots
    _, vectors = _spectrum(columns.T @ columns)
    response = vectors @ weighted
    residual = weighted - response @ vectors
    return _oriented(vectors @ columns.T, response, float(residual @ residual))
