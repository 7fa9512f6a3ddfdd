"""Training sets and their held-out scores, and the one loop over them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from shrinkpath import parallel
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.moments import Moments, MomentSample
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample, Sample
from shrinkpath.design import Design
from shrinkpath.errors import AbsentClass, ConvergenceError, DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.inference.metrics import Metric, response_variance
from shrinkpath.lazy import lazy
from shrinkpath.resampling.splits import Split

T = TypeVar("T")
R = TypeVar("R")

# Linear predictors are scored this many numbers at a time.
_SCORED_AT_ONCE = 1_000_000
# The folds' Gram matrices may hold this many numbers, beyond a quarter of the design's, for this many folds.
_MOMENT_BUDGET, _MOST_MOMENT_FOLDS = 16_000_000, 200
# A fit with fewer entries than this is mostly Python, so threads would only fight over the interpreter.
_WORTH_THREADS = 20_000
# A training set with at most this share of the rows is copied, if the design has at most this many entries.
_COPY_SHARE, _MOST_COPIED = 0.65, 16_000_000
# A single validation set is scored in this many parts, whose spread gives the standard error.
_VALIDATION_PARTS = 10


class Tested(NamedTuple):
    """Test sets, one after another, in a form that two cross-validations can be compared by."""

    folds: np.ndarray  # the number of each entry's fold
    positions: np.ndarray  # its row in the user's data
    weights: np.ndarray  # summing to 1
    y: np.ndarray


class Folds(ABC):
    """Some training sets, each with a test set."""

    whole: Sample
    names: list
    repeats: np.ndarray  # the repeat that each fold belongs to
    weights: np.ndarray  # each fold's held-out weight
    kind = "fold"  # for messages

    @abstractmethod
    def training(self, fold: int) -> Sample: ...

    @abstractmethod
    def score(self, fold: int, points: Points, metric: Metric) -> np.ndarray:
        """Each point's score on the fold's test set."""

    @property
    @abstractmethod
    def response_variance(self) -> float:
        """Of the held-out rows together."""

    @property
    @abstractmethod
    def fewest_rows(self) -> int:
        """The observations in the smallest test set."""

    @abstractmethod
    def out_of_fold(self, fits: Sequence[Points], kind: str, axis: pd.Index | None) -> Any:
        """Each row's prediction by the fits that held it out."""

    def labels(self) -> Any:
        """The fold of each row of the user's data."""
        raise DataError("The folds of partitioned data stay on the workers. To know them, give folds as a column.")

    def tested(self) -> "Tested":
        """Which of the user's rows each fold holds out."""
        raise DataError("Paired differences need the rows in memory. Compare the fits instead, as from cv.at().")

    def parts(self) -> "Folds":
        """The test set of a single fold, cut into several."""
        raise DataError("Cross-validation needs at least two folds that hold rows of positive weight.")

    def each(self, work: Callable[[int, Sample], T]) -> list[T]:
        """work(fold, training set) for every fold, on threads. An error names its fold."""

        def named(fold: int) -> T:
            place = f"In {self.kind} {self.names[fold]!r}"
            try:
                return work(fold, self.training(fold))
            except AbsentClass as error:
                raise DataError(
                    f"{place}: {error} They are too few to be in every training set. Drop those rows or merge them "
                    'into another class, or choose lambda without resampling, as by fit(at="bic").'
                ) from None
            except (DataError, ConvergenceError) as error:
                raise type(error)(f"{place}: {error}") from None

        return _on_threads(self.whole, named, range(len(self.names)))


def _on_threads(whole: Sample, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    n = whole.statistics.n if whole.in_memory is None else whole.in_memory.design.n
    large = n * len(whole.statistics.mean) > _WORTH_THREADS
    return parallel.map_over(work, items) if large else list(map(work, items))


def make_folds(data: Dataset, sample: RowSample, splits: list[Split]) -> "RowFolds":
    entries = len(splits) * (sample.design.p + len(sample.y)) ** 2
    affordable = entries <= _MOMENT_BUDGET + sample.design.stored // 4 and len(splits) <= _MOST_MOMENT_FOLDS
    if affordable and sample.suits_moments(100) and _are_partitions(splits, sample):
        return MomentFolds(data, sample, splits)
    return RowFolds(data, sample, splits)


def _are_partitions(splits: list[Split], sample: RowSample) -> bool:
    """Whether each training set is the union of the other test sets of its repeat."""
    if len(splits) < 2 or any(s.training_copies is not None or s.test_copies is not None for s in splits):
        return False
    tested = np.concatenate([split.test for split in splits if split.repeat == 0])
    return bool((np.bincount(tested, minlength=sample.design.n) == 1)[sample.weights > 0].all())


def in_batches(points: Points, n: int, score: Callable[[Points], np.ndarray]) -> np.ndarray:
    """Scores for all the points, from so few at a time that their predictors for n rows stay small."""
    parts = parallel.runs(len(points), 1 + points.intercepts.size * n // _SCORED_AT_ONCE)
    return np.concatenate([score(points[part]) for part in parts])


def held_out_predictors(
    design: Design, offset: np.ndarray | None, tests: Sequence[np.ndarray], fits: Sequence[Points]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that some fold tests, and their η by point, output and row, averaged over those folds."""
    eta, counts = np.zeros((*fits[0].intercepts.shape, design.n)), np.zeros(design.n)
    for rows, points in zip(tests, fits, strict=True):
        if not len(rows):
            continue
        own_design, own_points = _narrowed(design, rows, points)
        eta[..., rows] += own_points.predictor(own_design, None if offset is None else offset[:, rows])
        counts[rows] += 1
    tested = np.flatnonzero(counts)
    return tested, eta[..., tested] / counts[tested]


def _narrowed(design: Design, rows: np.ndarray, points: Points) -> tuple[Design, Points]:
    """Some rows of the design, with only the points' columns if those are few."""
    if 4 * len(points.columns) < design.p:
        return design.compact(points.columns).rows(rows), replace(points, columns=np.arange(len(points.columns)))
    return design.rows(rows), points


class RowFolds(Folds):
    """A training set is the whole design under other weights, so most folds copy nothing."""

    def __init__(self, data: Dataset, sample: RowSample, splits: list[Split]) -> None:
        self.data, self.sample, self.splits = data, sample, splits
        self.whole = sample
        self.names = [split.name for split in splits]
        self.repeats = np.array([split.repeat for split in splits])

    @lazy
    def weights(self) -> np.ndarray:
        outcome = self.sample.outcome
        if outcome.frequency is None:
            return np.array([outcome.weights[split.test].sum() for split in self.splits])
        return np.array([split.held_out(outcome)[1].weights.sum() for split in self.splits])

    def training(self, fold: int) -> Sample:
        design, outcome = self.sample.design, self.splits[fold].training(self.sample.outcome)
        count = np.count_nonzero(outcome.weights)
        if not count:
            raise DataError("No rows of positive weight are left to train on.")
        if count <= _COPY_SHARE * design.n and design.stored <= _MOST_COPIED:
            rows = np.flatnonzero(outcome.weights)
            design, outcome = design.rows(rows), outcome.rows(rows)
        return RowSample(design, outcome, self.sample.family)

    def score(self, fold: int, points: Points, metric: Metric) -> np.ndarray:
        split, family = self.splits[fold], self.sample.family
        if metric.is_deviance and not family.by_rows:
            return self._joint_deviance(split, points, family)
        rows, test = split.held_out(self.sample.outcome)
        design, points = _narrowed(self.sample.design, rows, points)
        return in_batches(
            points, len(rows), lambda some: metric.score(family, test, some.predictor(design, test.offset))
        )

    def _joint_deviance(self, split: Split, points: Points, family: Family) -> np.ndarray:
        """For a deviance that depends on the training rows too, through risk sets or an estimated theta."""
        training = split.training(self.sample.outcome)
        test_rows, test = split.held_out(self.sample.outcome)
        training_rows = np.flatnonzero(training.weights)
        rows = np.concatenate([training_rows, test_rows])
        weights = np.concatenate([training.weights[training_rows], test.weights])
        both: Outcome = replace(self.sample.outcome.rows(rows), weights=weights, frequency=None)
        held = np.arange(len(training_rows), len(rows))
        design, points = _narrowed(self.sample.design, rows, points)
        return in_batches(
            points, len(rows), lambda some: family.held_out_deviance(both, some.predictor(design, both.offset), held)
        )

    @property
    def response_variance(self) -> float:
        tested = np.unique(np.concatenate([split.test for split in self.splits]))
        return response_variance(self.sample.outcome.rows(tested))

    @property
    def fewest_rows(self) -> int:
        return min(split.held_out(self.sample.outcome)[1].count for split in self.splits)

    def tested(self) -> Tested:
        held = [split.held_out(self.sample.outcome) for split in self.splits]
        rows = np.concatenate([rows for rows, _ in held])
        weights = np.concatenate([test.weights for _, test in held])
        folds = np.repeat(np.arange(len(held)), [test.n for _, test in held])
        return Tested(folds, self.data.positions[rows], weights / weights.sum(), self.sample.outcome.y[:, rows])

    def parts(self) -> Folds:
        (split,) = self.splits
        training = split.training(self.sample.outcome).copies
        rows = split.held_out(self.sample.outcome)[0]
        count = min(_VALIDATION_PARTS, len(rows))
        parts = [Split(k, 0, rows[k::count], training_copies=training) for k in range(count)]
        return RowFolds(self.data, self.sample, parts)

    def out_of_fold(self, fits: Sequence[Points], kind: str, axis: pd.Index | None) -> Any:
        tests = [split.test for split in self.splits]
        with self.data.working():
            tested, eta = held_out_predictors(self.sample.design, self.sample.outcome.offset, tests, fits)
            return self.data.labelled(tested, eta, kind, axis)

    def labels(self) -> Any:
        if any(split.test_copies is not None for split in self.splits):
            raise DataError("With frequency=, the observations of one row fall into several folds.")
        table = np.full((self.data.given_rows, self.repeats.max() + 1), None, object)
        for split in self.splits:
            table[self.data.positions[split.test], split.repeat] = split.name
        return self.data.by_given_row(table, "fold", "repeat")


class MomentFolds(RowFolds):
    """Least squares on tall data: one pass gives each fold's moments, and nothing reads the rows again."""

    def __init__(self, data: Dataset, sample: RowSample, splits: list[Split]) -> None:
        super().__init__(data, sample, splits)
        self._moments = _on_threads(sample, lambda split: Moments.of_rows(sample, split.test), splits)
        first = [self._moments[k] for k in np.flatnonzero(self.repeats == 0)]
        self.whole = MomentSample(Moments.union(first), sample.family, sample.labels, sample)

    def training(self, fold: int) -> Sample:
        others = [self._moments[k] for k in other_folds(self.repeats, fold)]
        return MomentSample(Moments.union(others), self.sample.family, self.sample.labels)

    def score(self, fold: int, points: Points, metric: Metric) -> np.ndarray:
        if metric.is_squared_error:
            return self._moments[fold].squared_error(points)
        return super().score(fold, points, metric)


def other_folds(repeats: np.ndarray, fold: int) -> list[int]:
    """Those that make up this fold's training set, where each repeat partitions the rows."""
    return [k for k in np.flatnonzero(repeats == repeats[fold]).tolist() if k != fold]
