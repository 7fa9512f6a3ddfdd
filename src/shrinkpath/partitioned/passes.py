"""One read of the data: work on each partition, merged in a tree on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import dask.array as da
import numpy as np
from dask import delayed
from dask.delayed import Delayed

from shrinkpath import parallel
from shrinkpath.errors import DataError
from shrinkpath.inputs.dataset import numerical_work
from shrinkpath.inputs.deferred import in_row_blocks, is_deferred, is_deferred_frame

T = TypeVar("T")

# A merge holds this many partitions' sums at once.
_FAN_IN = 4


class Place(NamedTuple):
    number: int
    first_row: int = 0


class Partition(NamedTuple):
    """Where some rows are, and their frame or predictors (`data`) with whatever else was given row by row."""

    place: Place
    pieces: dict[str, Delayed]


def pieces_of(collection: Any) -> list[Delayed]:
    if is_deferred_frame(collection):
        return list(collection.to_delayed())
    # Left as they are, X and y that come from one source share each read of it.
    return list(in_row_blocks(collection).to_delayed(optimize_graph=False).ravel())


def aligned(name: str, values: Any, lengths: Sequence[float]) -> list[Delayed]:
    """One value a row, cut where the data is. `lengths` are the partitions', NaN where not yet known."""
    if not is_deferred(values):
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    if not values.ndim:
        raise DataError(f"{name} must have one value a row.")
    if not is_deferred_frame(values) and not np.isnan(values.shape[0] + sum(lengths)):
        if values.shape[0] != sum(lengths):
            raise DataError(f"{name} has {values.shape[0]:,} rows, but the data has {sum(lengths):,}.")
        values = values.rechunk({0: tuple(lengths)})
    pieces = pieces_of(values)
    if len(pieces) != len(lengths):
        raise DataError(
            f"{name} has {len(pieces):,} partitions, but the data has {len(lengths):,}. Partition them alike."
        )
    return pieces


def each(work: Callable[..., Any], partitions: Sequence[Partition]) -> list[Delayed]:
    """work(place, **pieces) for each partition, not yet run."""
    # Inside a partial, Dask does not search the work for collections or take it apart.
    return [
        delayed(partial(_on_worker, work, place), name="shrinkpath-partition", pure=False)(**pieces)
        for place, pieces in partitions
    ]


def total(work: Callable[..., T | None], merge: Callable[[list[T]], T], partitions: Sequence[Partition]) -> T | None:
    """The partitions' results merged in order, so that a sum has the same digits every time.

    A partition with nothing to add returns None.
    """
    parallel.checkpoint()
    level, merging = each(work, partitions), delayed(partial(_merged, merge), name="shrinkpath-merge")
    while len(level) > 1:
        level = [merging(*level[k : k + _FAN_IN]) for k in range(0, len(level), _FAN_IN)]
    return level[0].compute()


def _on_worker(work: Callable[..., T], place: Place, **pieces: Any) -> T:
    try:
        with numerical_work(1):
            return work(place, **pieces)
    except DataError as error:
        raise DataError(f"In partition {place.number}: {error}") from None


def _merged(merge: Callable[[list[T]], T], *results: T | None) -> T | None:
    present = [result for result in results if result is not None]
    with numerical_work(1):
        return merge(present) if present else None
