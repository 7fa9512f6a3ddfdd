"""Large data is read in place. These spot checks notice if it changes while a model depends on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data.arrays import Matrix
from shrinkpath.design.steps import Steps
from shrinkpath.errors import DataError

# Arrays up to this many values are copied.
_COPY_UP_TO = 250_000
# Every column of a larger one is watched in this share of its rows, within these limits.
_WATCHED_SHARE, _FEWEST_WATCHED, _MOST_WATCHED = 0.01, 3, 256
# The golden ratio spreads positions evenly and in step with no period of the data.
_GOLDEN = (5**0.5 - 1) / 2


def changed() -> DataError:
    return DataError("The data was changed after the model was built on it. Build the model on a copy.")


def _watched_rows(n: int) -> np.ndarray:
    count = min(max(int(_WATCHED_SHARE * n), _FEWEST_WATCHED), _MOST_WATCHED)
    return np.sort((np.arange(count) * _GOLDEN % 1 * n).astype(np.int64))


@dataclass(frozen=True)
class Watch:
    """Some entries of a borrowed array, and what they held."""

    values: np.ndarray
    places: np.ndarray  # along the first axis
    seen: bytes

    @classmethod
    def of(cls, block: Matrix) -> "Watch":
        if isinstance(block, np.ndarray):
            values, places = block, _watched_rows(len(block))
        else:
            filled = np.diff(block.indptr) > 0
            ends = [block.indptr[:-1][filled], block.indptr[1:][filled] - 1]
            values, places = block.data, np.concatenate([*ends, _watched_rows(len(block.data))])
        return cls(values, places, values[places].tobytes())

    def check(self) -> None:
        if self.values[self.places].tobytes() != self.seen:
            raise changed()


def owned_or_watched(blocks: list[Any]) -> tuple[list[Any], list[Watch]]:
    """Copies of the small blocks, and the large ones as they are with a watch on each."""
    kept: list[Any] = []
    watches = []
    for block in blocks:
        if isinstance(block, Steps):  # it borrows nothing
            kept.append(block)
        elif block.size > _COPY_UP_TO:
            kept.append(block)
            watches.append(Watch.of(block))
        else:
            kept.append(block.copy(order="K") if isinstance(block, np.ndarray) else block.copy())
    return kept, watches


def excerpt(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy of some rows. Without copy-on-write, as in pandas 2, a shallow copy of a frame follows its changes."""
    return frame.take(_watched_rows(len(frame)))
