"""Partitioned rows as the solver sees them: loss, gradient and Hessian are sums over partitions."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from shrinkpath.data.dataset import require_representable, require_weight
from shrinkpath.data.moments import MomentSample
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample
from shrinkpath.data.scaling import Scaling
from shrinkpath.data.schema import Schema
from shrinkpath.data.statistics import Statistics
from shrinkpath.families.weighting import Weighting
from shrinkpath.lazy import lazy
from shrinkpath.partitioned.passes import Partition, Place, total
from shrinkpath.partitioned.reading import FoldKey, PartitionRows, Reader
from shrinkpath.partitioned.totals import Totals
from shrinkpath.solver.margins import Margins
from shrinkpath.solver.problems import Problem, View

T = TypeVar("T")


class PartitionedSample:
    """It reads nothing until asked, so a cross-validation can supply `totals` from its own read."""

    in_memory = None

    def __init__(
        self,
        schema: Schema,
        partitions: list[Partition],
        lengths: list[int],
        reader: Reader | None = None,
        without: FoldKey | None = None,
    ) -> None:
        """`partitions` are those that have rows, and `lengths` are of all."""
        self.schema, self.family, self.labels = schema, schema.family, schema.labels
        self.partitions, self.lengths = partitions, lengths
        self.reader, self.without = reader or Reader(schema), without

    def read(self, work: Callable[[PartitionRows], T | None], merge: Callable[[list[T]], T]) -> T | None:
        """One pass over the data."""
        return total(partial(on_rows, self.reader, work), merge, self.partitions)

    @lazy
    def totals(self) -> Totals:
        return self._checked(self.read(partial(_totals, self.schema), Totals.union))

    def adopt(self, totals: Totals | None) -> None:
        """Take the totals from another read of the same rows, unless they are known already."""
        if "totals" not in vars(self):
            self.totals = self._checked(totals)

    def _checked(self, totals: Totals | None) -> Totals:
        require_weight(0 if totals is None else totals.moments.weight)
        assert totals is not None
        statistics = totals.statistics(self.schema.p)
        if not self.family.quadratic:
            intercept = self.family.null_intercept(statistics.y_mean, self.labels)
            self.family.check_loss(statistics.y_mean, statistics.y_deviation, intercept)
        require_representable(statistics, self.schema)
        return totals

    @lazy
    def statistics(self) -> Statistics:
        statistics = self.totals.statistics(self.schema.p)
        return statistics._replace(offset_mean=0.0) if self.family.quadratic else statistics

    @property
    def weighting(self) -> Weighting:
        return self.totals.weighting

    def pearson_statistic(self, point: Points) -> float:
        return self.read(partial(_pearson_statistic, self.schema, self.without, point), sum) or 0.0

    def problem(self, scaling: Scaling, lambda_count: int) -> Problem:
        if self.family.quadratic:
            return MomentSample(self.totals.moments, self.family, self.labels).problem(scaling, lambda_count)
        return PartitionedProblem(self, scaling)


def on_rows(reader: Reader, work: Callable[[PartitionRows], T], place: Place, **pieces: Any) -> T:
    return work(reader(place, **pieces))


def _totals(schema: Schema, rows: PartitionRows) -> Totals | None:
    return Totals.of(rows.new.design, rows.outcome, schema.family) if rows.outcome.weights.any() else None


def _pearson_statistic(schema: Schema, without: FoldKey | None, point: Points, rows: PartitionRows) -> float | None:
    outcome = rows.without(without)
    return (
        RowSample(rows.new.design, outcome, schema.family).pearson_statistic(point) if outcome.weights.any() else None
    )


class PartitionedProblem(Problem):
    """A likelihood that is not quadratic, so that every evaluation reads the partitions."""

    quadratic = False
    # A read costs far more than the arithmetic for another λ.
    batch = 100

    def __init__(self, sample: PartitionedSample, scaling: Scaling) -> None:
        self.sample, self.scaling = sample, scaling
        self.n, self.outputs = sample.statistics.n, sample.schema.outputs
        self.size = (len(scaling.columns) + scaling.intercept) * self.outputs
        self.stored = self.n * self.size

    def restrict(self, coordinates: np.ndarray, known: View | None = None) -> "PartitionedView":
        return PartitionedView(self, coordinates)


class PartitionedView(View):
    """Some coordinates of a partitioned problem. Each method is one read."""

    # A Hessian is one read, as is an evaluation of a whole batch, which holds about this many λ.
    hessian_cost = 16.0
    problem: PartitionedProblem

    def __init__(self, problem: PartitionedProblem, coordinates: np.ndarray) -> None:
        self.problem, self.coordinates = problem, coordinates

    def _over_partitions(self, merge: Callable[[list], Any], method: str, *arguments: Any) -> Any:
        """Ask each partition's own view of its rows."""
        sample, scaling = self.problem.sample, self.problem.scaling
        share = partial(_view, sample.schema, sample.without, scaling, sample.statistics.weight, self.coordinates)
        return sample.read(partial(_ask, share, method, arguments), merge)

    def evaluate(self, theta: np.ndarray, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        loss, gradient = self._over_partitions(_add_pairs, "evaluate", theta, whole)
        return np.array(loss), np.array(gradient, order="C")  # what comes off the network may be read-only

    def hessian(self, theta: np.ndarray, rough: bool = False, expected: bool = False) -> np.ndarray:
        return np.array(self._over_partitions(sum, "hessian", theta, rough, expected), order="C")

    def reach(self, move: np.ndarray) -> float:
        return float(self._over_partitions(max, "reach", move))

    def margins(self, direction: np.ndarray, most: int) -> Margins:
        return self._over_partitions(Margins.union, "margins", direction, most)

    def reference_hessian(self) -> np.ndarray:
        return np.array(self._over_partitions(sum, "reference_hessian"))


def _view(
    schema: Schema,
    without: FoldKey | None,
    scaling: Scaling,
    weight: float,
    coordinates: np.ndarray,
    rows: PartitionRows,
) -> View | None:
    outcome = rows.without(without)
    if not outcome.weights.any():
        return None
    return RowSample(rows.new.design, outcome, schema.family).row_problem(scaling, weight).restrict(coordinates)


def _ask(share: Callable[[PartitionRows], View | None], method: str, arguments: tuple, rows: PartitionRows) -> Any:
    view = share(rows)
    return None if view is None else getattr(view, method)(*arguments)


def _add_pairs(pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, ...]:
    return tuple(np.sum(terms, axis=0) for terms in zip(*pairs, strict=True))
