"""Training rows as a method sees them: their statistics, and a problem once a scaling is chosen."""

from typing import Protocol

import numpy as np

from shrinkpath import costs
from shrinkpath.data.points import Points
from shrinkpath.data.scaling import Scaling
from shrinkpath.data.statistics import Statistics
from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families.base import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.families.weighting import Weighting
from shrinkpath.lazy import lazy
from shrinkpath.solver.problems import Problem, RowProblem


class Sample(Protocol):
    """Rows in memory, their moments, or partitions."""

    family: Family
    labels: tuple | None

    @property
    def statistics(self) -> Statistics: ...

    @property
    def in_memory(self) -> "RowSample | None":
        """The rows themselves, if they are at hand."""

    def problem(self, scaling: Scaling, lambda_count: int) -> Problem: ...


class LikelihoodSample(Sample, Protocol):
    """A sample of any family but least squares, which moments could stand in for."""

    @property
    def weighting(self) -> Weighting: ...

    def pearson_statistic(self, point: Points) -> float: ...


def require_rows(sample: Sample, purpose: str) -> "RowSample":
    if sample.in_memory is None:
        raise DataError(f"{purpose} needs the training rows in memory, and this model's are distributed.")
    return sample.in_memory


class RowSample:
    """An unscaled design and its outcome, in memory."""

    def __init__(self, design: Design, outcome: Outcome, family: Family) -> None:
        self.outcome, self.family, self.labels = outcome, family, outcome.labels
        total = float(outcome.weights.sum())
        self.weights = outcome.weights / total
        mean, deviation = design.moments(self.weights)
        self.design = design.with_small_means(mean, deviation)
        self.y = outcome.y
        offset_mean = 0.0
        if outcome.offset is not None and family.quadratic:
            self.y = outcome.y - outcome.offset
        elif outcome.offset is not None:
            offset_mean = outcome.offset @ self.weights
        shift = self.y[:, self.weights.argmax()]  # so that a constant's deviation is exactly zero
        spread = self.y - shift[:, None]
        y_mean = spread @ self.weights
        spread -= y_mean[:, None]
        y_deviation = np.sqrt((spread * spread) @ self.weights)
        self.statistics = Statistics(
            outcome.count, total, mean, deviation, shift + y_mean, y_deviation, offset_mean, design.steps
        )

    @property
    def in_memory(self) -> "RowSample":
        return self

    def rows(self, rows: slice | np.ndarray) -> "RowSample":
        return RowSample(self.design.rows(rows), self.outcome.rows(rows), self.family)

    def predictor(self, points: Points) -> np.ndarray:
        """η by point, output and row; 0 in rows without weight, where it could overflow."""
        return points.predictor(self.design, self.outcome.offset) * (self.weights > 0)

    @lazy
    def weighting(self) -> Weighting:
        return Weighting.of(self.outcome)

    def pearson_statistic(self, point: Points) -> float:
        used = self.weights > 0
        return self.family.pearson_statistic(self.outcome.rows(used), self.predictor(point)[0][:, used])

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
