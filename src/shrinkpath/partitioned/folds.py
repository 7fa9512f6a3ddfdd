"""Cross-validation on partitions. One read gives every fold's moments: all that least squares needs."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.deferred import is_deferred
from shrinkpath.data.points import Points
from shrinkpath.data.predictions import labelled
from shrinkpath.data.samples import Sample
from shrinkpath.data.schema import Schema
from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import MSE, SQUARED_CORRELATION, Metric, metrics_for
from shrinkpath.partitioned.loading import LabelColumn, PartitionedDataset
from shrinkpath.partitioned.passes import each, total
from shrinkpath.partitioned.reading import FoldKey, PartitionRows, Reader, checksum
from shrinkpath.partitioned.sample import PartitionedSample, on_rows
from shrinkpath.partitioned.totals import Totals
from shrinkpath.resampling.folds import Folds, held_out_predictors, in_batches, other_folds
from shrinkpath.resampling.splits import SplitRequest, require_two_folds

# Each fold has its own Gram matrix. Together they may hold this many numbers: 10 folds at the column limit.
_MOST_FOLDS, _MOMENT_BUDGET = 1_000, 48_000_000


def make_folds(data: Dataset, request: SplitRequest, metric: Metric) -> Folds:
    """The folds are a count, a column, or one label a row."""
    sample, schema = data.sample, data.schema
    assert isinstance(sample, PartitionedSample) and isinstance(data, PartitionedDataset) and data.sources is not None
    if not metric.by_fold.is_mean:
        usable = [known.name for known in metrics_for(schema.family) if known.by_fold.is_mean]
        raise DataError(
            f"The metric {metric.name} needs all of a fold's rows at once, so it cannot be used on "
            f"partitioned data. Use one of {', '.join(usable)}."
        )
    labels = _labels_by_role(request)
    reader = Reader(schema, {role: given.name for role, given in labels.items() if isinstance(given, LabelColumn)})
    partitions, lengths = sample.partitions, sample.lengths
    if by_row := {role: given for role, given in labels.items() if role not in reader.label_columns}:
        sources = data.sources.with_labels(by_row)
        partitions, lengths = sources.occupied(), sources.known_lengths()
    if request.counted:
        count = options.count("folds", request.folds, 2, schema.rows_used)
        _require_few_enough(schema, count * request.repeats)
        seed = int(np.random.default_rng(request.seed).integers(2**63))
        reader = replace(reader, fold_count=count, repeats=int(request.repeats), seed=seed)
        if data.sources.shuffles and not labels:
            checksums = total(partial(checksum, schema), partial(reduce, operator.or_), partitions)
            reader = replace(reader, checksums=checksums)
    return PartitionedFolds(sample, PartitionedSample(schema, partitions, lengths, reader))


def _labels_by_role(request: SplitRequest) -> dict[str, Any]:
    folds = request.folds
    if request.counted:
        return {} if request.cluster is None else {"cluster": request.cluster}
    if request.cluster is not None:
        raise DataError("On partitioned data, cluster needs folds to be a count. Given folds are taken as they are.")
    are_labels = is_deferred(folds) or (hasattr(folds, "__len__") and len(folds) and np.isscalar(next(iter(folds))))
    if not are_labels:
        raise DataError(
            "On partitioned data, folds is a count, a column name or one label a row. "
            "A splitter or (train, test) pairs would list every row on the client."
        )
    return {"folds": folds}


def _require_few_enough(schema: Schema, count: int) -> None:
    most = min(_MOST_FOLDS, _MOMENT_BUDGET // (schema.p + schema.outputs) ** 2)
    if count > most:
        raise DataError(
            f"There are at least {count:,} folds, repeats included; with {schema.p:,} columns of partitioned "
            f"data the limit is {most:,}."
        )


class PartitionedFolds(Folds):
    """Each fold's totals, from one read. Scores that need the rows take a read each."""

    def __init__(self, whole: PartitionedSample, labelled_rows: PartitionedSample) -> None:
        """`labelled_rows` is the same sample, with a reader that knows the folds."""
        self.rows, self.schema = labelled_rows, whole.schema
        found = labelled_rows.read(partial(_fold_totals, self.schema), partial(_merge, self.schema)) or {}
        self.keys = sorted(found)
        self.totals = [found[key] for key in self.keys]
        self.names = [name for _, name in self.keys]
        self.repeats = np.array([repeat for repeat, _ in self.keys])
        self.weights = np.array([part.moments.weight for part in self.totals])
        first = [found[key] for key in self.keys if key[0] == 0]
        whole.adopt(Totals.union(first) if first else None)
        require_two_folds(len(first))
        self.whole = whole
        self._whole_totals = whole.totals

    def training(self, fold: int) -> Sample:
        rows = self.rows
        sample = PartitionedSample(self.schema, rows.partitions, rows.lengths, rows.reader, self.keys[fold])
        sample.totals = Totals.union([self.totals[k] for k in other_folds(self.repeats, fold)])
        return sample

    @property
    def response_variance(self) -> float:
        return self._whole_totals.response_variance(self.schema.outputs)

    @property
    def fewest_rows(self) -> int:
        return min(part.moments.n for part in self.totals)

    def score(self, fold: int, points: Points, metric: Metric) -> np.ndarray:
        if metric is SQUARED_CORRELATION:
            return self._squared_correlation(fold, points)
        if not metric.is_mean:  # the root mean squared error of this fold alone
            return np.sqrt(self.score(fold, points, MSE))
        if self.schema.family.quadratic and metric.is_squared_error:
            return self.totals[fold].moments.squared_error(points)
        work = partial(_weighted_score, self.schema, self.keys[fold], points, metric)
        return self.rows.read(work, partial(np.sum, axis=0)) / self.weights[fold]

    def _squared_correlation(self, fold: int, points: Points) -> np.ndarray:
        moments = self.totals[fold].moments
        if self.totals[fold].with_offset is not None:
            raise DataError("The squared correlation is not supported with an offset on partitioned data.")
        coefs = points.coefs[:, 0] * moments.deviation[points.columns]
        variance = np.vecdot(coefs @ moments.correlation[np.ix_(points.columns, points.columns)], coefs)
        return np.where(variance > 0, (coefs @ moments.correlation[points.columns, -1]) ** 2 / variance, 0)

    def out_of_fold(self, fits: Sequence[Points], kind: str, axis: pd.Index | None) -> Any:
        """A lazy Dask collection."""
        work = partial(_out_of_fold, self.schema, dict(zip(self.keys, fits, strict=True)), kind, axis)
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


def _weighted_score(schema: Schema, fold: FoldKey, points: Points, metric: Metric, rows: PartitionRows) -> Any:
    if (held := rows.held_out([fold]).get(fold)) is None:
        return None
    design, outcome = held

    def score(some: Points) -> np.ndarray:
        return metric.score(schema.family, outcome, some.predictor(design, outcome.offset))

    return in_batches(points, outcome.n, score) * outcome.weights.sum()


def _out_of_fold(
    schema: Schema, fits: dict[FoldKey, Points], kind: str, axis: pd.Index | None, rows: PartitionRows
) -> Any:
    new, nobody = rows.new, np.arange(0)
    tests = [rows.folds[key].test if key in rows.folds else nobody for key in fits]
    tested, eta = held_out_predictors(new.design, rows.outcome.offset, tests, list(fits.values()))
    if len(tested) < new.design.n:
        new = replace(new, kept=tested if new.kept is None else new.kept[tested])
    return labelled(schema, axis, eta, new, kind)


def _no_rows(predictions: Any) -> Any:
    return getattr(predictions, "iloc", predictions)[:0].copy()
