"""Pairing the rows of several Dask collections. Only code that holds a collection imports this module.

A shuffle (in a merge, `set_index` or a sort) gives a partition's rows in a different order each time it runs. Two
collections are sure to agree only if the very same tasks shuffle both.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask import delayed
from dask.delayed import Delayed
from dask.utils import key_split

from shrinkpath.data.deferred import in_row_blocks, is_deferred_frame
from shrinkpath.errors import DataError

# Dask's names for the tasks whose rows come in the order in which they happened to arrive.
_UNORDERED = ("diskshuffle", "p2pshuffle", "hashjoinp2p")

ONE_FRAME = "Take the data and {role} as columns of one Dask frame, without converting them to arrays."

# For the data and each thing given row by row, the names of the shuffles that it has been through.
Shuffles = Mapping[str, frozenset[str]]


def pieces_of(collection: Any, alone: bool = False) -> list[Delayed]:
    """The partitions. Unless a frame is read `alone`, its graph is left as written, so that its source is shared.

    The optimiser would give X and y a shuffle each, of their own columns, and fuse their Parquet files differently.
    """
    if is_deferred_frame(collection):
        return list(collection.to_delayed(optimize_graph=alone))
    return list(in_row_blocks(collection).to_delayed(optimize_graph=False).ravel())


def shuffles_behind(pieces: list[Delayed]) -> frozenset[str]:
    """All of a collection's pieces carry its whole graph."""
    names = {key[0] for key in pieces[0].dask if isinstance(key, tuple)}
    return frozenset(name for name in names if key_split(name).lower().startswith(_UNORDERED))


def require_same_count(role: str, pieces: list[Delayed], count: int) -> None:
    if len(pieces) != count:
        raise DataError(
            f"{role} has {len(pieces):,} partitions, but the data has {count:,}, so their rows cannot be paired. "
            + ONE_FRAME.format(role=role)
        )


def require_paired(pieces: Mapping[str, Any], shuffles: Shuffles) -> None:
    """On a worker: refuse a partition unless row k of each piece belongs to row k of the piece `data`."""
    data = pieces["data"]
    for role, values in pieces.items():
        if role == "data":
            continue
        remedy = ONE_FRAME.format(role=role)
        if values.shape[0] != data.shape[0]:
            raise DataError(f"{role} has {values.shape[0]:,} rows, but the data has {data.shape[0]:,}. {remedy}")
        if _has_labels(data) and _has_labels(values) and not data.index.equals(values.index):
            raise DataError(
                f"{role} and the data have different index labels. {remedy} "
                f"Or, to pair rows by position, give {role} with .reset_index(drop=True)."
            )
        same_shuffles = shuffles[role] == shuffles["data"]
        same_keys = _has_key(data) and _has_key(values)
        fixed_orders = _has_fixed_order(data, shuffles["data"]) and _has_fixed_order(values, shuffles[role])
        if not (same_shuffles or same_keys or fixed_orders):
            raise DataError(
                f"The rows of {role} and of the data cannot be paired: a merge, sort or shuffle that they do not "
                f"share leaves the order of rows to chance. {remedy}"
            )


def _has_labels(piece: Any) -> bool:
    """Whether it has an index that does more than count the partition's rows."""
    if not isinstance(piece, pd.Series | pd.DataFrame):
        return False
    return _has_named_index(piece) or not piece.index.equals(pd.RangeIndex(len(piece)))


def _has_named_index(piece: Any) -> bool:
    return isinstance(piece, pd.Series | pd.DataFrame) and piece.index.name is not None


def _has_key(piece: Any) -> bool:
    """Whether its index identifies rows. One without a name may only number them as a merge left them."""
    return _has_named_index(piece) and piece.index.is_unique


def _has_fixed_order(piece: Any, shuffles: frozenset[str]) -> bool:
    return not shuffles or (_has_key(piece) and piece.index.is_monotonic_increasing)


def checking_pairs(predict: Callable[..., Any], new: Any, offset: Any) -> Callable[..., Any]:
    """predict(rows, offset) for one partition of these collections, once they are seen to be paired."""
    shuffles = {"data": shuffles_behind(pieces_of(new)), "offset": shuffles_behind(pieces_of(offset))}
    return partial(_checked, predict, shuffles)


def _checked(predict: Callable[..., Any], shuffles: Shuffles, rows: Any, offset: Any) -> Any:
    require_paired({"data": rows, "offset": offset}, shuffles)
    return predict(rows, offset)


def map_pairs(predict: Callable[..., Any], new: Any, offset: Any, meta: Any) -> Any:
    """predict(rows, offset) for each partition of a Dask frame and series, as a lazy frame or series."""
    rows, offsets = pieces_of(new), pieces_of(offset)
    require_same_count("offset", offsets, len(rows))
    task = delayed(checking_pairs(predict, new, offset), name="shrinkpath-predict", pure=False)
    parts = [task(*pair) for pair in zip(rows, offsets, strict=True)]
    return dd.from_delayed(parts, meta, divisions=new.divisions if new.known_divisions else None, verify_meta=False)
