"""Dask collections, known by their methods alone so that Dask is never imported for data in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkpath.errors import DataError


def is_deferred(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_deferred_frame(data: Any) -> bool:
    """A Dask frame or series, as against a Dask array."""
    return is_deferred(data) and hasattr(type(data), "map_partitions")


def in_row_blocks(array: Any) -> Any:
    """A Dask array whose blocks hold whole rows."""
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1)) if array.ndim > 1 else array


def by_rows(predict: Callable[..., Any], new: Any, offset: Any) -> Any:
    """predict(new, offset): now for data in memory, and lazily, by partition, for a Dask collection."""
    if not is_deferred(new):
        return predict(new, offset)
    if is_deferred_frame(new):
        if not (offset is None or isinstance(offset, str) or is_deferred_frame(offset)):
            raise DataError("With a Dask frame, give offset as a column name or a Dask series.")
        # The result for no rows has the right columns and types, and shows a bad argument at once.
        meta = predict(new._meta, offset._meta if is_deferred(offset) else offset)
        if is_deferred(offset):
            from shrinkpath.data.pairing import map_pairs

            return map_pairs(predict, new, offset, meta)
        return new.map_partitions(predict, offset, meta=meta)
    return _by_blocks(predict, in_row_blocks(new if new.ndim == 2 else new[:, None]), offset)


def _by_blocks(predict: Callable[..., Any], new: Any, offset: Any) -> Any:
    no_offset = None
    if offset is not None:
        if not is_deferred(offset) or is_deferred_frame(offset) or offset.numblocks[0] != new.numblocks[0]:
            raise DataError("With a Dask array, give offset as a Dask array with the same row chunks.")
        offset = in_row_blocks(offset if offset.ndim == 2 else offset[:, None])
        no_offset = np.empty((0, offset.shape[1]))
    meta = predict(np.empty((0, new.shape[1])), no_offset)
    if offset is not None:
        from shrinkpath.data.pairing import checking_pairs

        predict = checking_pairs(predict, new, offset)
    return new.map_blocks(
        predict,
        offset,
        drop_axis=[1],
        new_axis=list(range(1, meta.ndim)),
        chunks=(new.chunks[0], *meta.shape[1:]),
        meta=meta,
    )
