"""What a result remembers of its data in order to read new data: names and codings, and no rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data import arrays
from shrinkpath.data.deferred import is_deferred
from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome, as_numbers, require
from shrinkpath.formula import Encoder, ModelFrame
from shrinkpath.lazy import lazy


@dataclass(frozen=True)
class NewData:
    """The complete rows of some new data."""

    design: Design
    offset: np.ndarray | None
    strata: pd.Categorical | None
    outcome: Outcome | None
    kept: np.ndarray | None  # their positions, unless all are complete
    n: int  # complete or not
    index: pd.Index | None  # None for arrays

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for the complete rows, with NaN in the places of the others."""
        if self.kept is None:
            return values
        out = np.full((self.n, *values.shape[1:]), np.nan, np.float64 if values.dtype.kind == "f" else object)
        out[self.kept] = values
        return out


@dataclass(frozen=True)
class Schema:
    family: Family
    p: int
    intercept: bool
    labels: tuple | None  # the classes, or the names of several responses
    encoder: Encoder | None = None  # for a formula
    columns: list | None = None  # for a frame given as X
    offset: str | bool = False  # the `offset` option: its column, or whether it was given as values
    weights: str | None = None  # the `weights` option, if it named a column
    rows_used: int = 0
    rows_dropped: int = 0
    missing: dict[str, int] = field(default_factory=dict)

    @lazy
    def names(self) -> list:
        """The design's columns."""
        if self.encoder is not None:
            return self.encoder.names
        if self.columns is not None:
            return ["`Intercept`" if name == "Intercept" else name for name in self.columns]
        return [f"x{j}" for j in range(self.p)]

    @property
    def terms(self) -> list:
        """The term of each column."""
        return self.names if self.encoder is None else self.encoder.terms

    @lazy
    def coefficient_index(self) -> pd.Index:
        return pd.Index(["Intercept"] * self.intercept + self.names, tupleize_cols=False)

    @property
    def outputs(self) -> int:
        return len(self.labels) if self.labels and self.family.multiple else 1

    def read(
        self,
        new: Any,
        *,
        offset: Any = None,
        strata: Any = None,
        unseen: str = "error",
        response: bool = False,
        y: Any = None,
        weights: Any = None,
    ) -> NewData:
        """New data as the fit saw its own. With `response`, the outcome is read too: from `y` for arrays."""
        if is_deferred(new):
            raise DataError("Only predict takes a Dask collection as new data. Call .compute() on it first.")
        if offset is None and self.offset is True:
            raise DataError("The model was fitted with an offset, so pass offset= for the new rows too.")
        if offset is not None and not self.offset:
            raise DataError("The model was fitted without the offset option, so it takes none here.")
        arrays.require_same_order(new, y=y, weights=weights, offset=offset, strata=strata)
        if self.encoder is None:
            return self._read_arrays(new, offset, strata, y if response else None, weights)
        extras = {"offset": self.offset if offset is None else offset} if self.offset else {}
        if response and (weights is not None or self.weights):
            extras["weights"] = self.weights if weights is None else weights
        frame = self.encoder.encode(new, unseen=unseen, response=response, extras=extras)
        design = Design.of(frame.columns.blocks, frame.columns.order)
        outcome = frame_outcome(self.family, frame, self.labels) if response else None
        total = total_offset(frame.offset, frame.extras.get("offset"), design.n, self.outputs)
        return NewData(design, total, frame.strata, outcome, frame.kept, len(frame.index), frame.index)

    def _read_arrays(self, new: Any, offset: Any, strata: Any, y: Any, weights: Any) -> NewData:
        if self.columns is not None and (arrays.is_frame(new) or isinstance(new, pd.Series | dict)):
            new = arrays.in_fitted_order(new, self.columns)
        matrix = arrays.as_matrix(new)
        if np.ndim(new) == 1 and self.p > 1:
            matrix = arrays.as_matrix(matrix.T)
        n, kept = matrix.shape[0], None
        if matrix.shape[1] != self.p:
            raise DataError(f"The new data has {matrix.shape[1]:,} columns, but the model was fitted on {self.p:,}.")
        total, strata = total_offset(None, offset, n, self.outputs), as_strata(strata, n)
        outcome = None if y is None else read_outcome(self.family, y, n, weights, total, strata, self.labels)
        if not np.isfinite((matrix if isinstance(matrix, np.ndarray) else matrix.data).sum()):
            arrays.refuse(matrix, np.isinf, "infinite values", self.names, "Replace them with NaN or a number.")
            kept = np.delete(np.arange(n), arrays.places(matrix, np.isnan)[0])
            matrix, outcome = arrays.as_matrix(matrix[kept]), outcome and outcome.rows(kept)
            total, strata = (
                None if total is None else total[:, kept],
                None if strata is None else strata[kept],
            )
        index = getattr(new, "index", pd.RangeIndex(n)) if arrays.is_frame(new) else None
        return NewData(Design.of([matrix]), total, strata, outcome, kept, n, index)


def _require_rows(count: int, n: int, what: str) -> None:
    if count != n:
        raise DataError(f"{what} has {count:,} rows, but the predictors have {n:,}.")


def total_offset(in_formula: np.ndarray | None, given: Any, n: int, outputs: int) -> np.ndarray | None:
    """The offset() terms plus the option, by output and row."""
    parts = [as_numbers(part, "The offset") for part in (in_formula, given) if part is not None]
    for part in parts:
        _require_rows(part.shape[1], n, "The offset")
        if len(part) not in (1, outputs):
            raise DataError(f"The offset has {len(part)} columns, but the model has {outputs} linear predictors.")
    return sum(parts, np.zeros((outputs, n))) if parts else None


def as_strata(strata: Any, n: int) -> pd.Categorical | None:
    if strata is None:
        return None
    labels = pd.Categorical(strata).remove_unused_categories()
    _require_rows(len(labels), n, "strata")
    require(labels.codes >= 0, np.asarray(labels), "strata must have a label in every row")
    return labels


def read_outcome(
    family: Family,
    y: Any,
    n: int,
    weights: Any,
    offset: Any,
    strata: pd.Categorical | None,
    labels: tuple | None = None,
) -> Outcome:
    """The response and weights, checked. `offset` is by output and row."""
    if y is None or np.ndim(y) == 0:
        raise DataError("The model needs a response: y, or a left side in the formula.")
    _require_rows(np.shape(y)[0], n, "The response")
    if weights is None:
        weights = np.ones(n)
    else:
        weights, *more = as_numbers(weights, "The weights")
        _require_rows(len(weights) * (1 + len(more)), n, "The weights")
        require(weights >= 0, weights, "The weights must not be negative")
    if strata is not None and family.has_intercept:
        raise DataError("strata are for family='cox'. In other models, use the column as a factor.")
    outcome = family.outcome(y, weights, labels)
    return outcome if offset is None and strata is None else replace(outcome, offset=offset, strata=strata)


def frame_outcome(family: Family, frame: ModelFrame, labels: tuple | None = None) -> Outcome:
    if frame.response is not None and frame.survival == family.has_intercept:
        raise DataError("family='cox' and Surv(time, event) on the left of the formula go together.")
    n = frame.columns.blocks[0].shape[0]
    outcome = read_outcome(family, frame.response, n, frame.extras.get("weights"), None, frame.strata, labels)
    return with_offset(outcome, family, frame.offset, frame.extras.get("offset"))


def with_offset(outcome: Outcome, family: Family, in_formula: np.ndarray | None, given: Any) -> Outcome:
    offset = total_offset(in_formula, given, outcome.n, len(outcome.y) if family.multiple else 1)
    return outcome if offset is None else replace(outcome, offset=offset)
