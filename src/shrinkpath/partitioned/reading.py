"""On a worker: one partition as design rows, and the folds that they fall in."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families.outcome import Outcome
from shrinkpath.formula import column
from shrinkpath.inputs.schema import NewData, Schema
from shrinkpath.partitioned.passes import Place
from shrinkpath.selection.splits import by_label, dealt

FoldKey = tuple[int, Any]  # the repeat, and the fold's label


class Rows(NamedTuple):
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
    """Folds are dealt from a seed, named by a column, or given with the partition as `labels`."""

    schema: Schema
    fold_column: str | None = None
    fold_count: int = 0
    repeats: int = 1
    seed: int = 0

    def __call__(self, place: Place, data: Any, labels: Any = None, **by_row: Any) -> Rows:
        new = self.schema.read(data, response=True, **by_row)
        assert new.outcome is not None
        splits = []
        if self.fold_column is not None:
            labels = column(data, self.fold_column)
        if labels is not None:
            if np.shape(labels) != (new.n,):
                raise DataError(f"folds has shape {np.shape(labels)}, but the data has {new.n:,} rows.")
            if new.design.n:
                splits = by_label(np.asarray(labels)[slice(None) if new.kept is None else new.kept], 0)
        elif self.fold_count and new.design.n:
            # The partition's own stream: computed again, on any worker, it falls into the same folds.
            random = np.random.default_rng([self.seed, place.number])
            for repeat in range(self.repeats):
                labels = dealt(self.schema.family, new.outcome, self.fold_count, random, place.first_row)
                splits += by_label(labels, repeat)
        return Rows(new, new.outcome, {(split.repeat, split.name): split.test for split in splits})
