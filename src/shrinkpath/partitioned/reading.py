"""On a worker: one partition as design rows, and the folds that they fall in."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.data.schema import NewData, Schema
from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families.outcome import Outcome, require
from shrinkpath.formula import column, rereading_training_rows
from shrinkpath.partitioned.passes import Place
from shrinkpath.resampling.splits import Split, by_label, deal

FoldKey = tuple[int, Any]  # the repeat, and the fold's label

# Rows are hashed this many columns at a time, so that a sparse design is never dense as a whole.
_HASHED_COLUMNS = 64


class PartitionRows(NamedTuple):
    """A partition's complete rows."""

    new: NewData
    outcome: Outcome
    folds: dict[FoldKey, Split]

    def held_out(self, folds: list[FoldKey]) -> dict[FoldKey, tuple[Design, Outcome]]:
        """The rows of positive weight in each of these folds, where this partition has any."""
        tests = {key: self.folds[key].held_out(self.outcome) for key in folds if key in self.folds}
        tests = {key: (rows, outcome) for key, (rows, outcome) in tests.items() if len(rows)}
        if not tests:
            return {}
        # Gathering all the folds at once reads each column from memory once, not once a fold.
        design = self.new.design.rows(np.concatenate([rows for rows, _ in tests.values()]))
        edges = itertools.pairwise(itertools.accumulate((len(rows) for rows, _ in tests.values()), initial=0))
        return {key: (design.rows(slice(*edge)), tests[key][1]) for key, edge in zip(tests, edges, strict=True)}

    def without(self, fold: FoldKey | None) -> Outcome:
        """The outcome with no weight on the fold."""
        return self.outcome if fold not in self.folds else self.folds[fold].training(self.outcome)


@dataclass(frozen=True)
class Reader:
    """Folds are dealt from a seed, named by a column, or given with the partition as `folds`. So are clusters."""

    schema: Schema
    label_columns: Mapping[str, str] = field(default_factory=dict)  # for "folds" and "cluster"
    fold_count: int = 0
    repeats: int = 1
    seed: int = 0
    # For shuffled data, whose rows are dealt in the order of their hashes: each partition's sum of those.
    checksums: dict[int, int] | None = None

    def __call__(self, place: Place, data: Any, folds: Any = None, cluster: Any = None, **by_row: Any) -> PartitionRows:
        with rereading_training_rows():
            new = self.schema.read(data, response=True, **by_row)
        assert new.outcome is not None
        folds, clusters = self._labels("folds", folds, data, new), self._labels("cluster", cluster, data, new)
        splits = []
        if new.design.n and folds is not None:
            splits = by_label(folds, 0)
        elif new.design.n and clusters is not None:
            splits = self._by_cluster(clusters)
        elif new.design.n and self.fold_count:
            splits = self._dealt(place, new.design, new.outcome)
        return PartitionRows(new, new.outcome, {(split.repeat, split.name): split for split in splits})

    def _labels(self, role: str, given: Any, data: Any, new: NewData) -> np.ndarray | None:
        """Those of the complete rows."""
        labels = column(data, self.label_columns[role]) if role in self.label_columns else given
        if labels is None:
            return None
        if np.shape(labels) != (new.n,):
            raise DataError(f"{role} has shape {np.shape(labels)}, but the data has {new.n:,} rows.")
        return np.asarray(labels)[slice(None) if new.kept is None else new.kept]

    def _by_cluster(self, clusters: np.ndarray) -> list[Split]:
        """A cluster's fold follows from a hash of its label, on which all partitions agree."""
        codes, distinct = pd.factorize(clusters)
        require(codes >= 0, clusters, "cluster must have a label in every row")
        # A gap in a dropped row turns one partition's whole numbers into floats.
        labels = distinct.astype(np.float64 if distinct.dtype.kind in "iuf" else str).astype(str).astype(object)
        splits = []
        for repeat in range(self.repeats):
            hashes = pd.util.hash_array(pd.util.hash_array(labels) + np.uint64(self.seed + repeat))
            splits += by_label((hashes % np.uint64(self.fold_count)).astype(np.int64)[codes] + 1, repeat)
        return splits

    def _dealt(self, place: Place, design: Design, outcome: Outcome) -> list[Split]:
        """Computed again, on any worker, the partition falls into the same folds."""
        order = np.arange(outcome.n)
        if self.checksums is not None:
            hashes = _row_hashes(design, outcome)
            if int(hashes.sum()) != self.checksums[place.number]:
                raise DataError(
                    "The partition holds other rows each time it is computed, as when it is split after a shuffle, "
                    "so counted folds would change between reads. Give folds as a column name."
                )
            order = np.argsort(hashes)
            outcome = outcome.rows(order)
        random = np.random.default_rng([self.seed, place.number])
        return [
            replace(split, test=order[split.test])
            for repeat in range(self.repeats)
            for split in deal(self.schema.family, outcome, self.fold_count, random, repeat, first=place.first_row)
        ]


def checksum(schema: Schema, place: Place, data: Any, **by_row: Any) -> dict[int, int]:
    """This partition's entry in `Reader.checksums`."""
    rows = Reader(schema)(place, data, **by_row)
    return {place.number: int(_row_hashes(rows.new.design, rows.outcome).sum())}


def _row_hashes(design: Design, outcome: Outcome) -> np.ndarray:
    """Of all that the model sees of each row, so that rows with equal hashes can stand in for each other."""
    own = [outcome.y, outcome.weights] if outcome.offset is None else [outcome.y, outcome.weights, outcome.offset]
    hashes = _hashed(np.vstack(own))
    for first in range(0, design.p, _HASHED_COLUMNS):
        columns = design.select(slice(first, first + _HASHED_COLUMNS)).dense()
        hashes = pd.util.hash_array(hashes) + _hashed(columns)
    return hashes


def _hashed(columns: np.ndarray) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(columns.T, copy=False), index=False).to_numpy()
