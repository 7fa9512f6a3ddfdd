"""One read of the data: work on each partition, merged in a tree on the workers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from dask import delayed
from dask.delayed import Delayed

from shrinkpath import parallel
from shrinkpath.data.dataset import numerical_work
from shrinkpath.data.pairing import Shuffles, require_paired
from shrinkpath.errors import DataError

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
    shuffles: Shuffles


def each(work: Callable[..., Any], partitions: Sequence[Partition]) -> list[Delayed]:
    """work(place, **pieces) for each partition, not yet run."""
    # Inside a partial, Dask does not search the work for collections or take it apart.
    return [
        delayed(partial(_on_worker, work, place, shuffles), name="shrinkpath-partition", pure=False)(**pieces)
        for place, pieces, shuffles in partitions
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


def _on_worker(work: Callable[..., T], place: Place, shuffles: Shuffles, **pieces: Any) -> T:
    try:
        require_paired(pieces, shuffles)
        with numerical_work(1):
            return work(place, **pieces)
    except DataError as error:
        raise DataError(f"In partition {place.number}: {error}") from None


def _merged(merge: Callable[[list[T]], T], *results: T | None) -> T | None:
    present = [result for result in results if result is not None]
    with numerical_work(1):
        return merge(present) if present else None
