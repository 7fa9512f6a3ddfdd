"""What a call in a formula keeps of the training data: plain numbers, text, lists and arrays."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkpath.errors import DataError

_rereading = ContextVar("rereading", default=False)


@contextlib.contextmanager
def rereading_training_rows() -> Iterator[None]:
    """Within this, a fitted formula gives none of the warnings that are meant for new data."""
    token = _rereading.set(True)
    try:
        yield
    finally:
        _rereading.reset(token)


@dataclass(frozen=True)
class Spread:
    """The count, mean and sum of squares of a column's finite values, which add up over partitions."""

    count: int
    mean: float
    squares: float  # about the mean

    @classmethod
    def of(cls, x: np.ndarray) -> "Spread":
        x = x[np.isfinite(x)]
        mean = float(x.mean()) if len(x) else 0.0
        return cls(len(x), mean, float(np.sum((x - mean) ** 2)))

    def merge(self, other: "Spread") -> "Spread":
        count = self.count + other.count
        gap = other.mean - self.mean
        share = other.count / max(count, 1)
        return Spread(count, self.mean + gap * share, self.squares + other.squares + gap**2 * self.count * share)


@dataclass
class Memory:
    """What one call in a formula has learnt from the training data."""

    partial: bool = False  # the rows at hand are one partition of many
    outermost: bool = False  # nothing else is computed from the call's result
    fitted: bool = False  # learning is over
    learnt: dict[str, Any] = field(default_factory=dict)
    moments: Spread | None = None

    @property
    def sees_new_rows(self) -> bool:
        return self.fitted and not _rereading.get()

    def recall(self, what: str, learn: Callable[[], Any], remedy: str) -> Any:
        if what not in self.learnt:
            self.require_all_rows(what, remedy)
            self.learnt[what] = learn()
        return self.learnt[what]

    def require_all_rows(self, what: str, remedy: str) -> None:
        if self.partial:
            raise DataError(f"Its {what} cannot be learnt from partitioned data in one pass. {remedy}")
