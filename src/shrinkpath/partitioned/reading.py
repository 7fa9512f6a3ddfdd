"""On a worker: one partition as design rows, and the folds that they fall in."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families.outcome import Outcome
from shrinkpath.formula import column
from shrinkpath.inputs.schema import NewData, Schema
from shrinkpath.partitioned.passes import Place
from shrinkpath.selection.splits import by_label, dealt

FoldKey = tuple[int, Any]  # the repeat, and the fold's label

# Rows are hashed this many columns at a time, so that a sparse design is never dense as a whole.
_HASHED_COLUMNS = 64


class PartitionRows(NamedTuple):
    """A partition's complete rows."""

    new: NewData
    outcome: Outcome
    folds: dict[FoldKey, np.ndarray]  # the positions that each fold holds out

    def held_out(self, folds: list[FoldKey]) -> dict[FoldKey, tuple[Design, Outcome]]:
        """The rows of positive weight in each of these folds, where this partition has any."""
        rows = {key: self.folds[key] for key in folds if key in self.folds}
        rows = {key: kept for key, test in rows.items() if len(kept := test[self.outcome.weights[test] > 0])}
        if not rows:
            return {}
        # Gathering all the folds at once reads each column from memory once, not once a fold.
        order = np.concatenate(list(rows.values()))
        design, outcome = self.new.design.rows(order), self.outcome.rows(order)
        runs = itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(map(len, rows.values()))]))
        return {key: (design.rows(run), outcome.rows(run)) for key, run in zip(rows, runs, strict=True)}

    def without(self, fold: FoldKey | None) -> Outcome:
        """The outcome with no weight on the fold."""
        if fold is None or fold not in self.folds:
            return self.outcome
        weights = self.outcome.weights.copy()
        weights[self.folds[fold]] = 0
        return replace(self.outcome, weights=weights)


@dataclass(frozen=True)
class Reader:
    """Folds are dealt from a seed, named by a column, or given with the partition as `folds`."""

    schema: Schema
    fold_column: str | None = None
    fold_count: int = 0
    repeats: int = 1
    seed: int = 0
    # For shuffled data, whose rows are dealt in the order of their hashes: each partition's sum of those.
    checksums: dict[int, int] | None = None

    def __call__(self, place: Place, data: Any, folds: Any = None, **by_row: Any) -> PartitionRows:
        new = self.schema.read(data, response=True, **by_row)
        assert new.outcome is not None
        splits = []
        labels = folds if self.fold_column is None else column(data, self.fold_column)
        if labels is not None:
            if np.shape(labels) != (new.n,):
                raise DataError(f"folds has shape {np.shape(labels)}, but the data has {new.n:,} rows.")
            if new.design.n:
                splits = by_label(np.asarray(labels)[slice(None) if new.kept is None else new.kept], 0)
        elif self.fold_count and new.design.n:
            for repeat, labels in enumerate(self._dealt(place, new.design, new.outcome)):
                splits += by_label(labels, repeat)
        return PartitionRows(new, new.outcome, {(split.repeat, split.name): split.test for split in splits})

    def _dealt(self, place: Place, design: Design, outcome: Outcome) -> list[np.ndarray]:
        """Each repeat's fold labels. Computed again, on any worker, the partition falls into the same folds."""
        places: np.ndarray | slice = slice(None)
        if self.checksums is not None:
            hashes = _row_hashes(design, outcome)
            if int(hashes.sum()) != self.checksums[place.number]:
                raise DataError(
                    "The partition holds other rows each time it is computed, as when it is split after a shuffle, "
                    "so counted folds would change between reads. Give folds as a column name."
                )
            order = np.argsort(hashes)
            outcome = outcome.rows(order)
            places = np.argsort(order)
        random = np.random.default_rng([self.seed, place.number])
        return [
            dealt(self.schema.family, outcome, self.fold_count, random, place.first_row)[places]
            for _ in range(self.repeats)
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
