"""Cross-validation on partitions. One read gives every fold's moments: all that least squares needs."""

import itertools
import numbers
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask import delayed

from shrinkpath import parallel
from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import SQUARED_CORRELATION, Metric, as_metric, metrics_for
from shrinkpath.inputs import options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.inputs.deferred import is_deferred
from shrinkpath.inputs.schema import Schema
from shrinkpath.partitioned.loading import FoldColumn, PartitionedDataset
from shrinkpath.partitioned.passes import each, total
from shrinkpath.partitioned.reading import FoldKey, PartitionRows, Reader, checksum
from shrinkpath.partitioned.sample import PartitionedSample, on_rows
from shrinkpath.partitioned.totals import Totals
from shrinkpath.results.coefficients import labelled
from shrinkpath.selection.folds import FoldMoments, Folds
from shrinkpath.selection.splits import checked_repeats, require_two_folds
from shrinkpath.solver.samples import Sample
from shrinkpath.solver.track import Track

# Each fold has its own Gram matrix. Together they may hold this many numbers: 10 folds at the column limit.
_MOST_FOLDS, _MOMENT_BUDGET = 1_000, 48_000_000
# Linear predictors are scored this many numbers at a time.
_SCORED_AT_ONCE = 1_000_000
# The metrics that are weighted means over rows, or follow from one.
_MEAN_BEHIND = {name: name for name in ("deviance", "mse", "mae", "class")} | {"rmse": "mse", "r2": "mse"}


def make_folds(data: Dataset, folds: Any, seed: Any, repeats: int, metric: Metric) -> Folds:
    """`folds` is a count, a column, or one label a row."""
    sample, schema, repeats = data.sample, data.schema, checked_repeats(folds, repeats)
    assert isinstance(sample, PartitionedSample) and isinstance(data, PartitionedDataset) and data.sources is not None
    usable = [known for known in metrics_for(schema.family) if known.name in _MEAN_BEHIND]
    if metric not in (*usable, SQUARED_CORRELATION):
        raise DataError(
            f"The metric {metric.name} needs all of a fold's rows at once, so it cannot be used on "
            f"partitioned data. Use one of {', '.join(known.name for known in usable)}."
        )
    reader = Reader(schema)
    partitions = sample.partitions
    lengths = sample.lengths
    if isinstance(folds, numbers.Real):
        count = options.count("folds", folds, 2, schema.rows_used)
        _require_few_enough(schema, count * repeats)
        seed = int(np.random.default_rng(seed).integers(2**63))
        reader = replace(reader, fold_count=count, repeats=repeats, seed=seed)
        if data.sources.shuffles:
            checksums = total(partial(checksum, schema), partial(reduce, operator.or_), partitions)
            reader = replace(reader, checksums=checksums)
    elif isinstance(folds, FoldColumn):
        reader = replace(reader, fold_column=folds.name)
    elif is_deferred(folds) or (hasattr(folds, "__len__") and len(folds) and np.isscalar(next(iter(folds)))):
        sources = data.sources.with_folds(folds)
        partitions = sources.occupied()
        lengths = sources.known_lengths()
    else:
        raise DataError(
            "On partitioned data, folds is a count, a column name or one label a row. "
            "A splitter or (train, test) pairs would list every row on the client."
        )
    return PartitionedFolds(sample, PartitionedSample(schema, partitions, lengths, reader))


def _require_few_enough(schema: Schema, count: int) -> None:
    most = min(_MOST_FOLDS, _MOMENT_BUDGET // (schema.p + schema.outputs) ** 2)
    if count > most:
        raise DataError(
            f"There are at least {count:,} folds, repeats included; with {schema.p:,} columns of partitioned "
            f"data the limit is {most:,}."
        )


class PartitionedFolds:
    def __init__(self, whole: PartitionedSample, labelled_rows: PartitionedSample) -> None:
        """`labelled_rows` is the same sample, with a reader that knows the folds."""
        self.rows, self.schema = labelled_rows, whole.schema
        found = labelled_rows.read(partial(_fold_totals, self.schema), partial(_merge, self.schema)) or {}
        self.keys = sorted(found)
        self.totals, self.names = [found[key] for key in self.keys], [name for _, name in self.keys]
        self.repeats = np.array([repeat for repeat, _ in self.keys])
        self.weights = np.array([part.moments.weight for part in self.totals])
        first = [found[key] for key in self.keys if key[0] == 0]
        vars(whole).setdefault("totals", whole.checked(Totals.union(first) if first else None))
        require_two_folds(len(first))
        self.whole: Sample = whole
        self.sums = FoldMoments([part.moments for part in self.totals], self.repeats)

    def training(self, fold: int) -> Sample:
        rows = self.rows
        sample = PartitionedSample(self.schema, rows.partitions, rows.lengths, rows.reader, self.keys[fold])
        others = [k for k in (self.repeats == self.repeats[fold]).nonzero()[0] if k != fold]
        sample.totals = Totals.union([self.totals[k] for k in others])
        return sample

    def score(self, fold: int, track: Track, metric: Metric) -> np.ndarray:
        if metric is SQUARED_CORRELATION:
            return self._squared_correlation(fold, track)
        mean = as_metric(_MEAN_BEHIND[metric.name], self.schema.family)
        scores = self.sums.score(fold, track, mean) if self.schema.family.quadratic else None
        if scores is None:
            work = partial(_weighted_score, self.schema, self.keys[fold], track, mean)
            scores = self.rows.read(work, partial(np.sum, axis=0)) / self.weights[fold]
        if metric.name == "r2":
            return 1 - scores / (self.totals[fold].response_variance(self.schema.outputs) or np.nan)
        return np.sqrt(scores) if metric.name == "rmse" else scores

    def _squared_correlation(self, fold: int, track: Track) -> np.ndarray:
        moments, with_offset = self.totals[fold]
        if with_offset is not None:
            raise DataError("The squared correlation is not supported with an offset on partitioned data.")
        slopes = track.slopes[:, 0] * moments.deviation[track.columns]
        variance = np.vecdot(slopes @ moments.correlation[np.ix_(track.columns, track.columns)], slopes)
        return np.where(variance > 0, (slopes @ moments.correlation[track.columns, -1]) ** 2 / variance, 0)

    def out_of_fold(self, tracks: Sequence[Track], kind: str, by_lambda: bool) -> Any:
        """A lazy Dask collection."""
        work = partial(_out_of_fold, self.schema, dict(zip(self.keys, tracks, strict=True)), kind, by_lambda)
        parts = each(partial(on_rows, self.rows.reader, work), self.rows.partitions)
        meta = delayed(_no_rows)(parts[0]).compute()
        if not isinstance(meta, np.ndarray):
            return dd.from_delayed(parts, meta, verify_meta=False)
        shapes = [(length, *meta.shape[1:]) for length in self.rows.lengths if length]
        return da.concatenate(
            [da.from_delayed(part, shape, meta.dtype) for part, shape in zip(parts, shapes, strict=True)]
        )


def _fold_totals(schema: Schema, rows: PartitionRows) -> dict[FoldKey, Totals]:
    _require_few_enough(schema, len(rows.folds))
    return {
        key: Totals.of(*held, schema.family)
        for _, keys in itertools.groupby(rows.folds, key=lambda key: key[0])  # a repeat at a time
        for key, held in rows.held_out(list(keys)).items()
    }


def _merge(schema: Schema, parts: list[dict[FoldKey, Totals]]) -> dict[FoldKey, Totals]:
    by_fold = defaultdict(list)
    for part in parts:
        for key, totals in part.items():
            by_fold[key].append(totals)
    _require_few_enough(schema, len(by_fold))
    return {key: Totals.union(found) for key, found in by_fold.items()}


def _weighted_score(schema: Schema, fold: FoldKey, track: Track, metric: Metric, rows: PartitionRows) -> Any:
    if (held := rows.held_out([fold]).get(fold)) is None:
        return None
    design, outcome = held
    scores = [
        metric.score(schema.family, outcome, track.take(part).predictor(design, outcome.offset))
        for part in parallel.runs(len(track), 1 + track.intercepts.size * outcome.n // _SCORED_AT_ONCE)
    ]
    return np.concatenate(scores) * outcome.weights.sum()


def _out_of_fold(schema: Schema, tracks: dict[FoldKey, Track], kind: str, by_lambda: bool, rows: PartitionRows) -> Any:
    new, first = rows.new, next(iter(tracks.values()))
    eta, counts = np.zeros((*first.intercepts.shape, new.design.n)), np.zeros(new.design.n)
    for key in sorted(rows.folds.keys() & tracks.keys()):
        test = rows.folds[key]
        eta[..., test] += tracks[key].predictor(new.design.rows(test), rows.outcome.rows(test).offset)
        counts[test] += 1
    tested = counts.nonzero()[0]
    if len(tested) < new.design.n:
        new = replace(new, kept=tested if new.kept is None else new.kept[tested])
    return labelled(schema, first.lambdas if by_lambda else None, eta[..., tested] / counts[tested], new, kind)


def _no_rows(predictions: Any) -> Any:
    return getattr(predictions, "iloc", predictions)[:0].copy()
