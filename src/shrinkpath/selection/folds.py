"""Training samples and held-out scores, fold by fold."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import Metric
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.inputs.schema import NewData
from shrinkpath.lazy import lazy
from shrinkpath.results.coefficients import labelled
from shrinkpath.selection.splits import Split
from shrinkpath.solver.samples import Moments, MomentSample, RowSample, Sample
from shrinkpath.solver.track import Track

T = TypeVar("T")
R = TypeVar("R")

# Linear predictors are scored this many numbers at a time; the folds' Gram matrices may hold this many in all.
_SCORED_AT_ONCE = 1_000_000
_MOMENT_BUDGET = 16_000_000


class Folds(Protocol):
    names: list
    repeats: np.ndarray  # the repeat that each fold belongs to
    weights: np.ndarray  # each fold's held-out weight
    whole: Sample

    def training(self, fold: int) -> Sample: ...

    def score(self, fold: int, track: Track, metric: Metric) -> np.ndarray: ...

    def out_of_fold(self, tracks: Sequence[Track], kind: str, by_lambda: bool) -> Any: ...


def map_folds(whole: Sample, work: Callable[[T], R], folds: Sequence[T]) -> list[R]:
    """Small fits are mostly Python, so threads would only fight over the interpreter."""
    large = whole.statistics.n * len(whole.statistics.mean) > 20_000
    return parallel.map_over(work, folds) if large else list(map(work, folds))


def make_folds(data: Dataset, sample: RowSample, splits: list[Split]) -> Folds:
    size, tested = (
        (sample.design.p + len(sample.y)) ** 2,
        np.concatenate([s.test for s in splits if s.repeat == 0]),
    )
    partition = all(split.unused is None for split in splits) and bool(
        (np.bincount(tested, minlength=sample.design.n) == 1)[sample.weights > 0].all()
    )
    affordable = size * len(splits) <= _MOMENT_BUDGET + sample.design.stored // 4 and len(splits) <= 200
    return (MomentFolds if partition and affordable and sample.suits_moments(100) else RowFolds)(data, sample, splits)


class RowFolds:
    """A training set is the whole design with no weight on the fold."""

    def __init__(self, data: Dataset, sample: RowSample, splits: list[Split]) -> None:
        self.data, self.sample, self.splits = data, sample, splits
        self.names, self.repeats = (
            [split.name for split in splits],
            np.array([split.repeat for split in splits]),
        )
        self.weights = np.array([sample.outcome.weights[split.test].sum() for split in splits])
        self.whole: Sample = sample

    def training(self, fold: int) -> Sample:
        left_out = self.splits[fold].left_out
        if np.count_nonzero(self.sample.weights[left_out]) == self.sample.statistics.n:
            raise DataError("No rows of positive weight are left to train on.")
        return self.sample.without(left_out)

    def _design(self, track: Track, rows: np.ndarray) -> tuple[Design, np.ndarray]:
        """Some rows of the design, and where in it the track's columns are."""
        design = self.sample.design
        if 4 * len(track.columns) < design.p:
            return design.compact(track.columns).rows(rows), np.arange(len(track.columns))
        return design.rows(rows), track.columns

    def score(self, fold: int, track: Track, metric: Metric) -> np.ndarray:
        split, family = self.splits[fold], self.sample.family
        # Risk sets and a negative binomial's theta depend on the training rows too.
        joint = metric.is_deviance and not family.by_rows
        rows = (
            np.delete(np.arange(self.sample.design.n), [] if split.unused is None else split.unused)
            if joint
            else split.test
        )
        rows = rows[self.sample.weights[rows] > 0]
        outcome, held = (
            self.sample.outcome.rows(rows),
            np.isin(rows, split.test).nonzero()[0] if joint else None,
        )
        design, columns = self._design(track, rows)
        scores = []
        for part in parallel.runs(len(track), 1 + track.intercepts.size * len(rows) // _SCORED_AT_ONCE):
            eta = track.moved(columns, part).predictor(design, outcome.offset)
            scores.append(
                metric.score(family, outcome, eta) if held is None else family.held_out_deviance(outcome, eta, held)
            )
        return np.concatenate(scores)

    def out_of_fold(self, tracks: Sequence[Track], kind: str, by_lambda: bool) -> Any:
        data, outcome = self.data, self.sample.outcome
        eta, counts = np.zeros((*tracks[0].intercepts.shape, outcome.n)), np.zeros(outcome.n)
        with data.working():
            for split, track in zip(self.splits, tracks, strict=True):
                design, columns = self._design(track, split.test)
                eta[..., split.test] += track.moved(columns, slice(None)).predictor(
                    design, outcome.rows(split.test).offset
                )
                counts[split.test] += 1
            tested, n = counts.nonzero()[0], outcome.n + data.schema.rows_dropped
            kept = None if len(tested) == n else tested if data.kept is None else data.kept[tested]
            rows = NewData(
                self.sample.design,
                None,
                None,
                None,
                kept,
                n,
                None if data.frame is None else data.frame.index,
            )
            lambdas = tracks[0].lambdas if by_lambda else None
            return labelled(data.schema, lambdas, eta[..., tested] / counts[tested], rows, kind)


class MomentFolds(RowFolds):
    """Least squares on tall data: one pass gives each fold's moments, and nothing reads the rows again."""

    def __init__(self, data: Dataset, sample: RowSample, splits: list[Split]) -> None:
        super().__init__(data, sample, splits)
        self.sums = FoldMoments(
            map_folds(sample, lambda split: Moments.of_rows(sample, split.test), splits), self.repeats
        )
        self.whole = MomentSample(self.sums.whole, sample.family, sample.labels, sample)

    def training(self, fold: int) -> Sample:
        return MomentSample(self.sums.without(fold), self.sample.family, self.sample.labels)

    def score(self, fold: int, track: Track, metric: Metric) -> np.ndarray:
        scores = self.sums.score(fold, track, metric)
        return super().score(fold, track, metric) if scores is None else scores


class FoldMoments:
    """The moments of each fold, where the folds of each repeat partition the rows."""

    def __init__(self, parts: list[Moments], repeats: np.ndarray) -> None:
        self.parts, self.repeats = parts, repeats

    @lazy
    def whole(self) -> Moments:
        return Moments.union([self.parts[k] for k in (self.repeats == 0).nonzero()[0]])

    def without(self, fold: int) -> Moments:
        return Moments.union([self.parts[k] for k in (self.repeats == self.repeats[fold]).nonzero()[0] if k != fold])

    def score(self, fold: int, track: Track, metric: Metric) -> np.ndarray | None:
        """The held-out score, if it is a function of squared error."""
        if not metric.of_squared_error:
            return None
        part = self.parts[fold]
        error = part.squared_error(track.columns, track.slopes, track.intercepts)
        return np.sqrt(error) if metric.name == "rmse" else error
