"""A Dask collection and the values given with it row by row, cut into matching partitions."""

import itertools
import operator
from collections.abc import Mapping
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from dask import delayed
from dask.delayed import Delayed

from shrinkpath.data.deferred import is_deferred, is_deferred_frame
from shrinkpath.data.pairing import pieces_of, require_same_count, shuffles_behind
from shrinkpath.errors import DataError
from shrinkpath.formula import as_categorical
from shrinkpath.partitioned.passes import Partition, Place, total


class Sources:
    """`by_row` holds y and the options given row by row. Whoever first reads all partitions should set `lengths`."""

    def __init__(self, data: Any, by_row: Mapping[str, Any]) -> None:
        self.data = data
        self.by_row = {role: values for role, values in by_row.items() if values is not None}
        self.pieces = pieces_of(data, alone=not any(map(is_deferred_frame, self.by_row.values())))
        self.shuffles = shuffles_behind(self.pieces)
        self.lengths: list[int] | None = None
        if not is_deferred_frame(data) and not np.isnan(data.shape[0]):
            self.lengths = list(data.chunks[0])

    def with_labels(self, labels: Mapping[str, Any]) -> "Sources":
        """The same rows, which are cut anew if the data was read alone and now has to share its source."""
        sources = Sources(self.data, self.by_row | dict(labels))
        if [piece.key for piece in sources.pieces] == [piece.key for piece in self.pieces]:
            sources.lengths = self.lengths
        return sources

    def known_lengths(self) -> list[int]:
        """Each partition's rows, at the cost of a read if no earlier one has counted them."""
        if self.lengths is None:
            self.lengths = total(_length, partial(reduce, operator.add), self.partitions())
        assert self.lengths is not None
        return self.lengths

    def partitions(self, *roles: str) -> list[Partition]:
        """Every partition, with its share of these row-wise values."""
        cut = {"data": self.pieces} | {role: self._cut(role) for role in roles}
        shuffles = {role: shuffles_behind(pieces) for role, pieces in cut.items()}
        return [
            Partition(Place(number), {role: pieces[number] for role, pieces in cut.items()}, shuffles)
            for number in range(len(self.pieces))
        ]

    def occupied(self) -> list[Partition]:
        """The partitions that have rows, with all their values and the number of their first row."""
        lengths = self.known_lengths()
        first_rows = list(itertools.accumulate(lengths, initial=0))
        return [
            partition._replace(place=Place(number, first_rows[number]))
            for number, partition in enumerate(self.partitions(*self.by_row))
            if lengths[number]
        ]

    def _cut(self, role: str) -> list[Delayed]:
        values = self.by_row[role]
        if not is_deferred(values) and not isinstance(values, pd.Series | pd.DataFrame):
            classes = as_categorical(values)  # which keeps the order of a factor's levels
            values = np.asarray(values) if classes is None else pd.Series(classes)
        if not values.ndim:
            raise DataError(f"{role} must have one value a row.")
        if is_deferred_frame(values) or np.isnan(values.shape[0]):
            pieces = pieces_of(values)
            require_same_count(role, pieces, len(self.pieces))
            return pieces

        lengths = self.known_lengths()
        if values.shape[0] != sum(lengths):
            raise DataError(f"{role} has {values.shape[0]:,} rows, but the data has {sum(lengths):,}.")
        if is_deferred(values):
            return pieces_of(values.rechunk({0: tuple(lengths)}))
        rows = getattr(values, "iloc", values)
        edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
        return [delayed(rows[start:end].copy(), traverse=False, pure=False) for start, end in edges]


def _length(place: Place, data: Any) -> list[int]:
    return [data.shape[0]]
