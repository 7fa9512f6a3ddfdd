"""Least squares from sums over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shrinkpath import parallel
from shrinkpath.costs import PIECE
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample
from shrinkpath.data.scaling import Scaling
from shrinkpath.data.statistics import Statistics
from shrinkpath.families import Family
from shrinkpath.kernels.dense import add_scaled
from shrinkpath.solver.problems import MomentProblem, Problem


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
    steps: tuple[np.ndarray, ...] = ()  # the step columns of each fused term

    @classmethod
    def of(cls, sample: RowSample) -> "Moments":
        statistics, p = sample.statistics, sample.design.p
        mean = np.concatenate([statistics.mean, statistics.y_mean])
        deviation = np.concatenate([statistics.deviation, statistics.y_deviation])
        scale = _reciprocal(deviation)
        design = sample.design.standardized(np.arange(p), statistics.mean, scale[:p], ones=False)
        y = (sample.y - statistics.y_mean[:, None]) * scale[p:, None]
        correlation = design.gram_beside(y, sample.weights)
        return cls(statistics.n, statistics.weight, mean, deviation, correlation, statistics.steps)

    @classmethod
    def of_rows(cls, sample: RowSample, rows: np.ndarray) -> "Moments":
        """The moments of some rows, copied a piece at a time."""
        rows = rows[sample.weights[rows] > 0]
        pieces = parallel.runs(len(rows), 1 + sample.design.stored * len(rows) // sample.design.n // PIECE)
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
        n = sum(part.n for part in parts)
        return cls(n, weights.sum(), parts[0].mean + shift, deviation, correlation, parts[0].steps)

    def statistics(self, p: int) -> Statistics:
        """Given the number of predictors."""
        mean, deviation = self.mean, self.deviation
        return Statistics(self.n, self.weight, mean[:p], deviation[:p], mean[p:], deviation[p:], steps=self.steps)

    def squared_error(self, points: Points) -> np.ndarray:
        """Each point's mean squared error, summed over responses."""
        count, outputs = points.intercepts.shape
        used = np.concatenate([points.columns, len(self.mean) - outputs + np.arange(outputs)])
        # A residual is this combination of the columns and the responses, plus the intercept.
        contrast = np.concatenate([points.coefs, np.broadcast_to(-np.eye(outputs), (count, outputs, outputs))], axis=2)
        bias = points.intercepts + contrast @ self.mean[used]
        scaled = (contrast * self.deviation[used]).reshape(-1, len(used))
        spread = np.vecdot(scaled @ self.correlation.take(used, axis=0).take(used, axis=1), scaled)
        return (bias * bias + np.maximum(spread, 0).reshape(bias.shape)).sum(axis=1)


class MomentSample:
    """Least squares without its rows. If they are `in_memory` too, they refine fits that need more digits."""

    def __init__(
        self, moments: Moments, family: Family, labels: tuple | None, in_memory: RowSample | None = None
    ) -> None:
        self.moments, self.family, self.labels, self.in_memory = moments, family, labels, in_memory
        p = len(moments.mean) - (len(labels) if labels else 1)
        self.statistics = moments.statistics(p)

    def problem(self, scaling: Scaling, lambda_count: int) -> Problem:
        moments, count = self.moments, len(scaling.columns)
        size = count + scaling.intercept
        responses = len(self.statistics.mean) + np.arange(scaling.outputs)
        # Any column can stand in for the ones, once it is given a mean of 1 and no spread.
        used = np.concatenate([scaling.columns, np.zeros(size - count, np.int64), responses])
        mean, spread = moments.mean[used], moments.deviation[used]
        mean[:count] = (mean[:count] - scaling.center) / scaling.unit
        spread[:count] /= scaling.unit
        mean[count:size] = 1
        spread[count:size] = 0
        mean[size:] -= scaling.level
        sums = np.outer(mean, mean)
        add_scaled(moments.correlation.take(used, axis=0).take(used, axis=1), spread, sums)
        rows = None if self.in_memory is None else self.in_memory.row_problem(scaling, moments.weight)
        return MomentProblem(sums, scaling.outputs, moments.n, rows)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
