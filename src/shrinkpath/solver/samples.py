"""Rows, or their sums, as the engine sees them: column statistics, and a problem once a scaling is chosen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.design import Design
from shrinkpath.families.base import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.kernels.dense import add_scaled
from shrinkpath.solver.problems import MomentProblem, Problem, RowProblem


class Statistics(NamedTuple):
    """Weighted means and standard deviations (divisor n). A least-squares y is net of its offset."""

    n: int  # rows of positive weight
    weight: float
    mean: np.ndarray
    deviation: np.ndarray
    y_mean: np.ndarray
    y_deviation: np.ndarray
    offset_mean: np.ndarray | float = 0.0


class Scaling(NamedTuple):
    """The solver's columns are (x[columns] − center) / unit, then ones; a least-squares y is less `level`."""

    columns: np.ndarray
    center: np.ndarray
    unit: np.ndarray
    intercept: bool
    level: np.ndarray


class Sample(Protocol):
    family: Family
    labels: tuple | None

    @property
    def statistics(self) -> Statistics: ...

    def problem(self, scaling: Scaling, lambda_count: int) -> Problem: ...


class RowSample:
    """An unscaled design and its outcome, in memory."""

    def __init__(self, design: Design, outcome: Outcome, family: Family) -> None:
        self.outcome, self.family, self.labels = outcome, family, outcome.labels
        total = float(outcome.weights.sum())
        self.weights = outcome.weights / total
        mean, deviation = design.moments(self.weights)
        self.design = design.with_small_means(mean, deviation)
        self.y, offset_mean = outcome.y, 0.0
        if outcome.offset is not None and family.quadratic:
            self.y = outcome.y - outcome.offset
        elif outcome.offset is not None:
            offset_mean = outcome.offset @ self.weights
        shift = self.y[:, self.weights.argmax()]  # so that a constant's deviation is exactly zero
        spread = self.y - shift[:, None]
        y_mean = spread @ self.weights
        spread -= y_mean[:, None]
        y_deviation = np.sqrt((spread * spread) @ self.weights)
        n = int(np.count_nonzero(self.weights))
        self.statistics = Statistics(n, total, mean, deviation, shift + y_mean, y_deviation, offset_mean)

    def rows(self, rows: slice | np.ndarray) -> "RowSample":
        return RowSample(self.design.rows(rows), self.outcome.rows(rows), self.family)

    def without(self, rows: np.ndarray) -> "RowSample":
        """The sample with no weight on these rows. It shares the design, so folds copy nothing."""
        weights = self.outcome.weights.copy()
        weights[rows] = 0
        return RowSample(self.design, replace(self.outcome, weights=weights), self.family)

    def suits_moments(self, lambda_count: int) -> bool:
        """Whether the whole Gram matrix costs less than a working set's passes over the rows."""
        design = self.design
        return self.family.quadratic and costs.suits_moments(design.n, design.p, design.stored, lambda_count)

    def row_problem(self, scaling: Scaling, total_weight: float, lambda_count: int = 16) -> RowProblem:
        design = self.design.standardized(scaling.columns, scaling.center, 1 / scaling.unit, scaling.intercept)
        outcome = self.outcome
        if self.family.quadratic:
            outcome = Outcome(self.y - scaling.level[:, None], outcome.weights)
        return RowProblem(design, outcome, self.family, total_weight, lambda_count)

    def problem(self, scaling: Scaling, lambda_count: int) -> Problem:
        problem = self.row_problem(scaling, self.statistics.weight, lambda_count)
        return problem.as_moments() if self.suits_moments(lambda_count) else problem


@dataclass(frozen=True)
class Moments:
    """All that least squares needs of some rows. The columns are those of X, then those of y.

    Each set of rows is centred on its own means, and sets are only ever added. So no digits cancel, and
    a column that is constant in the union has a deviation of exactly zero.
    """

    n: int
    weight: float
    mean: np.ndarray
    deviation: np.ndarray
    correlation: np.ndarray

    @classmethod
    def of(cls, sample: RowSample) -> "Moments":
        n, weight, x_mean, x_deviation, y_mean, y_deviation, _ = sample.statistics
        p, deviation = len(x_mean), np.concatenate([x_deviation, y_deviation])
        scale = _reciprocal(deviation)
        design = sample.design.standardized(np.arange(p), x_mean, scale[:p], ones=False)
        y = (sample.y - y_mean[:, None]) * scale[p:, None]
        correlation = design.gram_beside(y, sample.weights)
        return cls(n, weight, np.concatenate([x_mean, y_mean]), deviation, correlation)

    @classmethod
    def of_rows(cls, sample: RowSample, rows: np.ndarray) -> "Moments":
        """The moments of some rows, copied a piece at a time."""
        rows = rows[sample.weights[rows] > 0]
        pieces = parallel.runs(len(rows), 1 + sample.design.stored * len(rows) // sample.design.n // costs.PIECE)
        total = cls.of(sample.rows(rows[pieces[0]]))
        for piece in pieces[1:]:
            total = cls.union([total, cls.of(sample.rows(rows[piece]))])
        return total

    @classmethod
    def union(cls, parts: Sequence["Moments"]) -> "Moments":
        weights = np.array([part.weight for part in parts])
        shares = weights / weights.sum()
        gaps = np.array([part.mean for part in parts]) - parts[0].mean
        shift = shares @ gaps
        gaps -= shift
        deviations = np.array([part.deviation for part in parts])
        unit = np.maximum(deviations, np.abs(gaps)).max(axis=0)  # keeps the squares in range
        scale = _reciprocal(unit)
        deviation = unit * np.sqrt(shares @ ((deviations * scale) ** 2 + (gaps * scale) ** 2))
        scale = np.sqrt(shares)[:, None] * _reciprocal(deviation)
        gaps *= scale
        correlation = gaps.T @ gaps
        for part, ratio in zip(parts, deviations * scale, strict=True):
            add_scaled(part.correlation, ratio, correlation)
        return cls(sum(part.n for part in parts), weights.sum(), parts[0].mean + shift, deviation, correlation)

    def squared_error(self, columns: np.ndarray, slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """The mean squared error, summed over responses, of each λ's (response, column) slopes."""
        outputs = slopes.shape[1]
        used = np.concatenate([columns, len(self.mean) - outputs + np.arange(outputs)])
        contrast = np.concatenate([slopes, np.broadcast_to(-np.eye(outputs), (len(slopes), outputs, outputs))], axis=2)
        bias = intercepts + contrast @ self.mean[used]
        scaled = (contrast * self.deviation[used]).reshape(-1, len(used))
        spread = np.vecdot(scaled @ self.correlation.take(used, axis=0).take(used, axis=1), scaled)
        return (bias * bias + np.maximum(spread, 0).reshape(bias.shape)).sum(axis=1)


class MomentSample:
    """Least squares without its rows. If `rows` is given, it refines fits that need more digits."""

    def __init__(self, moments: Moments, family: Family, labels: tuple | None, rows: RowSample | None = None) -> None:
        self.moments, self.family, self.labels, self.rows = moments, family, labels, rows
        p = len(moments.mean) - (len(labels) if labels else 1)
        mean, deviation = moments.mean, moments.deviation
        self.statistics = Statistics(moments.n, moments.weight, mean[:p], deviation[:p], mean[p:], deviation[p:])

    def problem(self, scaling: Scaling, lambda_count: int) -> Problem:
        moments, p, outputs = self.moments, len(self.statistics.mean), len(scaling.level)
        # The ones are any column, with no spread and a mean of 1.
        used = np.concatenate([scaling.columns, np.zeros(int(scaling.intercept), np.int64), p + np.arange(outputs)])
        size = len(used) - outputs
        unit = np.concatenate([scaling.unit, np.ones(len(used) - len(scaling.unit))])
        spread, mean = moments.deviation[used] / unit, moments.mean[used]
        mean[: len(scaling.center)] -= scaling.center
        mean[size:] -= scaling.level
        mean /= unit
        spread[len(scaling.unit) : size], mean[len(scaling.unit) : size] = 0, 1
        sums = np.outer(mean, mean)
        add_scaled(moments.correlation.take(used, axis=0).take(used, axis=1), spread, sums)
        rows = None if self.rows is None else self.rows.row_problem(scaling, moments.weight)
        return MomentProblem(sums, outputs, moments.n, rows)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
