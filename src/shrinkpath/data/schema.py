"""What a result remembers of its data in order to read new data: names and codings, and no rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data import arrays
from shrinkpath.data.deferred import is_deferred
from shrinkpath.data.frequency import with_frequency
from shrinkpath.data.points import Points
from shrinkpath.design import Design
from shrinkpath.errors import DataError, some
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome, as_numbers, require
from shrinkpath.formula import (
    DesignBlocks,
    Encoder,
    FusedTerm,
    Gaps,
    ModelFrame,
    as_categorical,
    as_frame,
    check_unseen,
)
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
    gaps: Gaps | None = None  # in rows that were kept in spite of them

    def only(self, rows: np.ndarray) -> "NewData":
        """With the complete rows cut down to these positions among them."""
        return replace(
            self,
            design=self.design.rows(rows),
            offset=None if self.offset is None else self.offset[:, rows],
            strata=None if self.strata is None else self.strata[rows],
            outcome=None if self.outcome is None else self.outcome.rows(rows),
            kept=rows if self.kept is None else self.kept[rows],
        )

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for the complete rows, with NaN in the places of the others."""
        if self.kept is None:
            return values
        out = np.full((self.n, *values.shape[1:]), np.nan, np.float64 if values.dtype.kind == "f" else object)
        out[self.kept] = values
        return out


@dataclass(frozen=True)
class Schema:
    """The training data's columns, response and options, without its rows."""

    family: Family
    p: int
    intercept: bool
    labels: tuple | None  # the classes, or the names of several responses
    encoder: Encoder | None = None  # for a formula
    columns: list | None = None  # for a frame given as X
    offset: str | bool = False  # the `offset` option: its column, or whether it was given as values
    weights: str | None = None  # the `weights` option, if it named a column
    frequency: str | None = None  # likewise
    # Without an intercept in the likelihood: the mean of each column, then of the offset.
    origin: np.ndarray | None = None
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

    @property
    def fused(self) -> dict[str, FusedTerm]:
        """The fused() terms by label, which give their effects by level."""
        return {} if self.encoder is None else self.encoder.fused

    @lazy
    def coefficient_index(self) -> pd.Index:
        return pd.Index(["Intercept"] * self.intercept + self.names, tupleize_cols=False)

    @property
    def outputs(self) -> int:
        return len(self.labels) if self.labels and self.family.multiple else 1

    def for_predictions(self, points: Points, kind: str) -> Points:
        """Where only differences in η have a meaning, a prediction is relative to the training rows' mean η."""
        if self.origin is None or kind == "link":
            return points
        mean_eta = points.coefs @ self.origin[points.columns] + self.origin[-1]
        return replace(points, intercepts=points.intercepts - mean_eta)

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
        frequency: Any = None,
        columns: np.ndarray | None = None,
        keep_gaps: bool = False,
        known_strata: pd.Index | None = None,
    ) -> NewData:
        """New data as the fit saw its own. With `response`, the outcome is read too: from `y` for arrays.

        Given the design `columns` in use, only what they need is read, and the design's others must not be used.
        With `keep_gaps` as well, rows with gaps in the predictors are kept, and the result says where those are.
        Strata are read with the response, or to be matched with `known_strata`.
        """
        check_unseen(unseen)
        if is_deferred(new):
            raise DataError("Only predict takes a Dask collection as new data. Call .compute() on it first.")
        if offset is None and self.offset is True:
            raise DataError("The model was fitted with an offset, so pass offset= for the new rows too.")
        if offset is not None and not self.offset:
            raise DataError("The model was fitted without the offset option, so it takes none here.")
        arrays.require_same_order(new, y=y, weights=weights, frequency=frequency, offset=offset, strata=strata)
        if self.encoder is None:
            response_options = {"y": y, "weights": weights, "frequency": frequency} if response else {}
            rows = self._read_arrays(new, offset, strata, response_options, columns, keep_gaps)
            return _in_known_strata(rows, known_strata, unseen)
        extras = {"offset": self.offset if offset is None else offset} if self.offset else {}
        if response and (weights is not None or self.weights):
            extras["weights"] = self.weights if weights is None else weights
        if response and frequency is None and self.frequency is not None:
            new = as_frame(new)  # a test set may have a row for each observation
            frequency = self.frequency if self.frequency in map(str, new.columns) else None
        if response and frequency is not None:
            extras["frequency"] = frequency
        frame = self.encoder.encode(
            new,
            unseen=unseen,
            response=response,
            strata=known_strata is not None,
            extras=extras,
            columns=columns,
            keep_gaps=keep_gaps,
        )
        design = Design.of(frame.columns.blocks, frame.columns.order)
        outcome = frame_outcome(self.family, frame, self.labels) if response else None
        total = total_offset(frame.offset, frame.extras.get("offset"), design.n, self.outputs)
        rows = NewData(design, total, frame.strata, outcome, frame.kept, len(frame.index), frame.index, frame.gaps)
        return _in_known_strata(rows, known_strata, unseen)

    def _read_arrays(
        self, new: Any, offset: Any, strata: Any, response: dict[str, Any], columns: np.ndarray | None, keep_gaps: bool
    ) -> NewData:
        matrix, held, finite = self._matrix(new, columns)
        n = matrix.shape[0]
        total, strata = total_offset(None, offset, n, self.outputs), as_strata(strata, n)
        outcome = None
        if response:
            outcome = read_outcome(self.family, response["y"], n, response["weights"], total, strata, self.labels)
            outcome = with_frequency(outcome, response["frequency"])
        gaps = None
        if not finite:
            places = np.arange(self.p) if held is None else held
            names = [self.names[j] for j in places.tolist()]
            arrays.refuse(matrix, np.isinf, "infinite values", names, "Replace them with NaN or a number.")
            gap_rows, gap_columns = arrays.places(matrix, np.isnan)
            gaps = Gaps(gap_rows, places[gap_columns], np.arange(self.p))
            if keep_gaps:
                matrix = arrays.zero_filled(matrix)
        order = None if held is None else DesignBlocks.placed([matrix], held, self.p).order
        index = getattr(new, "index", pd.RangeIndex(n)) if arrays.is_frame(new) else None
        rows = NewData(Design.of([matrix], order), total, strata, outcome, None, n, index)
        if gaps is None:
            return rows
        return replace(rows, gaps=gaps) if keep_gaps else rows.only(np.delete(np.arange(n), gaps.rows))

    def _matrix(self, new: Any, columns: np.ndarray | None) -> tuple[arrays.Matrix, np.ndarray | None, bool]:
        """The predictors; the design columns that they are, unless all; and whether every value is finite."""
        if columns is not None and len(columns) == self.p:
            columns = None
        if self.columns is not None and (arrays.is_frame(new) or isinstance(new, pd.Series | dict)):
            chosen = arrays.fitted_columns(new, self.columns, columns)
            return chosen, columns, arrays.all_finite(chosen)
        matrix = arrays.as_matrix(new)
        if np.ndim(new) == 1 and self.p > 1:
            matrix = arrays.as_matrix(matrix.T)
        if matrix.shape[1] != self.p:
            raise DataError(f"The new data has {matrix.shape[1]:,} columns, but the model was fitted on {self.p:,}.")
        if arrays.all_finite(matrix):  # the usual case needs no copy
            return matrix, None, True
        if columns is not None:
            matrix = arrays.as_matrix(matrix[:, columns])
        return matrix, columns, arrays.all_finite(matrix)


def _in_known_strata(rows: NewData, known: pd.Index | None, unseen: str) -> NewData:
    if known is None or rows.strata is None:
        return rows
    is_known = rows.strata.isin(known)
    if is_known.all():
        return rows
    if unseen != "nan":
        raise DataError(
            f"The stratum {some(rows.strata[~is_known].unique().tolist())} was not seen at fit, so it has no "
            'baseline hazard. Pass unseen="nan" to get NaN for those rows.'
        )
    return rows.only(np.flatnonzero(is_known))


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
    family.check_layout(None, stratified=strata is not None)
    if family.classifies and (classes := as_categorical(y)) is not None:
        y = pd.Series(classes)
    outcome = family.outcome(y, weights, labels)
    return outcome if offset is None and strata is None else replace(outcome, offset=offset, strata=strata)


def frame_outcome(family: Family, frame: ModelFrame, labels: tuple | None = None) -> Outcome:
    if frame.response is not None:
        family.check_layout(frame.survival, stratified=frame.strata is not None)
    n = len(frame.index if frame.kept is None else frame.kept)
    outcome = read_outcome(family, frame.response, n, frame.extras.get("weights"), None, frame.strata, labels)
    outcome = with_frequency(outcome, frame.extras.get("frequency"))
    return with_offset(outcome, family, frame.offset, frame.extras.get("offset"))


def with_offset(outcome: Outcome, family: Family, in_formula: np.ndarray | None, given: Any) -> Outcome:
    offset = total_offset(in_formula, given, outcome.n, family.outputs(len(outcome.y)))
    return outcome if offset is None else replace(outcome, offset=offset)
