"""A response as numbers, with the row-wise data that goes with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some


@dataclass(frozen=True)
class Outcome:
    """The response of some rows, and their weights, offsets and strata."""

    y: np.ndarray  # one row for each class or response; for Cox, start, stop and event
    weights: np.ndarray  # as given, times the number of trials and the frequency
    offset: np.ndarray | None = None  # shaped as the linear predictor
    strata: pd.Categorical | None = None
    labels: tuple | None = None  # the classes, or the names of several responses
    frequency: np.ndarray | None = None  # the number of observations that each row stands for
    trials: np.ndarray | None = None  # of one such observation, where the response came as counts by class

    @property
    def n(self) -> int:
        return len(self.weights)

    @property
    def copies(self) -> np.ndarray:
        """The observations of positive weight in each row."""
        present = self.weights > 0
        return present.astype(np.int64) if self.frequency is None else self.frequency * present

    @property
    def count(self) -> int:
        """The observations of positive weight."""
        return int(np.count_nonzero(self.weights) if self.frequency is None else self.copies.sum())

    def with_copies(self, copies: np.ndarray) -> "Outcome":
        """The same rows, each standing for this many observations."""
        each = self.weights if self.frequency is None else self.weights / np.maximum(self.frequency, 1)
        return replace(self, weights=each * copies, frequency=copies)

    def without(self, rows: np.ndarray) -> "Outcome":
        """The same rows, with no weight on these."""
        weights = self.weights.copy()
        weights[rows] = 0
        return replace(self, weights=weights)

    def rows(self, rows: slice | np.ndarray) -> "Outcome":
        offset = None if self.offset is None else self.offset[:, rows]
        strata = None if self.strata is None else self.strata[rows]
        frequency = None if self.frequency is None else self.frequency[rows]
        trials = None if self.trials is None else self.trials[rows]
        return Outcome(self.y[:, rows], self.weights[rows], offset, strata, self.labels, frequency, trials)


def require(valid: np.ndarray, values: np.ndarray, problem: str) -> None:
    """Raise a DataError that shows the invalid values and their rows, which run along the last axis."""
    if not valid.all():
        places = np.nonzero(~valid)
        rows = np.unique(places[-1])
        raise DataError(f"{problem}, but has {some(pd.unique(values[places]))} at row position {some(rows)}.")


def as_numbers(values: Any, what: str, hint: str = "Convert it to numbers") -> np.ndarray:
    """Finite floats with one row for each column of `values`."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        values = np.asarray(values)
        if values.dtype.kind in "cmM":
            raise TypeError(f"its type is {values.dtype}")
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must be numeric ({error}). {hint}.") from None
    if numbers.ndim not in (1, 2):
        raise DataError(f"{what} must have one value or one row for each observation, not shape {numbers.shape}.")
    numbers = numbers[None] if numbers.ndim == 1 else np.ascontiguousarray(numbers.T)
    require(np.isfinite(numbers), numbers, f"{what} must be finite")
    return numbers


def column_names(values: Any) -> tuple:
    return tuple(values.columns) if isinstance(values, pd.DataFrame) else tuple(range(np.shape(values)[1]))


def has_columns(values: Any) -> bool:
    return np.ndim(values) == 2 and np.shape(values)[1] > 1


def as_classes(values: Any, labels: tuple | None) -> tuple[np.ndarray, tuple]:
    """Each row's position among the labels, which default to the sorted values or a factor's own levels."""
    values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values
    if not isinstance(values, pd.Series | pd.Categorical):
        values = np.ravel(values)
    codes, found = pd.factorize(values, sort=True)
    require(codes >= 0, np.asarray(values), "The response must have a class in every row")
    if labels is None:
        return codes, tuple(found.tolist())
    positions = {label: k for k, label in enumerate(labels)}
    codes = np.array([positions.get(label, -1) for label in found.tolist()], dtype=np.int64)[codes]
    require(codes >= 0, np.asarray(values), f"The response must be one of the fitted classes {some(labels)}")
    return codes, labels


def from_counts(counts: np.ndarray, weights: np.ndarray, labels: tuple) -> Outcome:
    """Counts by class as proportions, with their totals moved into the weights."""
    require(counts >= 0, counts, "A response of counts by class must not be negative")
    totals = counts.sum(axis=0)
    return Outcome(counts / np.where(totals > 0, totals, 1), weights * totals, labels=labels, trials=totals)


def x_log(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """x log y, and 0 where x is 0."""
    return x * np.log(np.where(x == 0, 1, y))
