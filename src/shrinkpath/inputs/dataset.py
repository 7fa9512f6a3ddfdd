"""Training data, checked: from a formula and a frame, or from arrays."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath import formula as formulas
from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.inputs import arrays
from shrinkpath.inputs.schema import Schema, as_strata, frame_outcome, read_outcome, with_offset
from shrinkpath.solver.samples import RowSample, Sample, Statistics

# Arrays up to this many values are copied. Larger ones are read in place, and spot-checked for changes.
_COPY_UP_TO = 250_000


@dataclass(frozen=True)
class Dataset:
    schema: Schema
    sample: Sample
    threads: int | None = None
    # While this shallow copy lives, pandas copies on the user's writes instead of changing our view.
    frame: pd.DataFrame | None = None
    kept: np.ndarray | None = None  # the positions of the rows used, unless all are
    borrowed: list[tuple[np.ndarray, bytes]] = field(default_factory=list)

    @property
    def table(self) -> Any:
        """The frame that the data came from, if any."""
        return self.frame

    def fold_labels(self, name: str) -> Any:
        """A column of `table`, in the form that this data's folds take."""
        return formulas.column(self.frame, name).to_numpy()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """The setting for all numerical work on this data."""
        if any(view.tobytes() != seen for view, seen in self.borrowed):
            raise DataError("The data was changed after the model was built on it. Build the model on a copy.")
        with numerical_work(self.threads):
            yield


@contextlib.contextmanager
def numerical_work(threads: int | None) -> Iterator[None]:
    # A trial step may overflow; the line search and the certificate reject what is not finite.
    with parallel.threads(threads), np.errstate(all="ignore"):
        yield


def from_formula(
    formula: str,
    data: Any,
    family: Family,
    *,
    context: Mapping[str, Any],
    weights: Any,
    offset: Any,
    contrasts: str,
    missing: str,
    threads: int | None,
    reserved: Collection[str] = (),
) -> Dataset:
    arrays.require_same_order(data, weights=weights, offset=offset)
    data = formulas.as_frame(data).copy(deep=False)
    extras = {name: value for name, value in (("weights", weights), ("offset", offset)) if value is not None}
    frame = formulas.build(
        formula,
        data,
        context=context,
        contrasts=contrasts,
        missing=missing,
        extras=extras,
        reserved=reserved,
        baseline=not family.has_intercept,
    )
    blocks, borrowed = _own_or_borrow(frame.columns.blocks)
    sample = _sample(Design.of(blocks, frame.columns.order), frame_outcome(family, frame), family, threads)
    schema = Schema(
        family,
        sample.design.p,
        frame.encoder.intercept and family.has_intercept,
        sample.labels,
        encoder=frame.encoder,
        offset=offset if isinstance(offset, str) else offset is not None,
        weights=weights if isinstance(weights, str) else None,
        rows_used=sample.design.n,
        rows_dropped=len(data) - sample.design.n,
        missing=frame.missing,
    )
    require_representable(sample.statistics, schema)
    return Dataset(schema, sample, threads, data, frame.kept, borrowed)


def from_arrays(
    X: Any,
    y: Any,
    family: Family,
    *,
    intercept: bool,
    weights: Any,
    offset: Any,
    strata: Any,
    threads: int | None,
) -> Dataset:
    refuse_column_names(weights, offset)
    arrays.require_same_order(X, y=y, weights=weights, offset=offset, strata=strata)
    frame = formulas.as_frame(X).copy(deep=False) if arrays.is_frame(X) else None
    (matrix,), borrowed = _own_or_borrow([arrays.as_matrix(X if frame is None else frame)])
    n, p = matrix.shape
    if n == 0 or p == 0:
        raise DataError(f"X has {n} rows and {p} columns; it needs at least one of each.")
    outcome = with_offset(read_outcome(family, y, n, weights, None, as_strata(strata, n)), family, None, offset)
    sample = _sample(Design.of([matrix]), outcome, family, threads)
    columns = None if frame is None else frame.columns.tolist()
    schema = Schema(
        family,
        p,
        intercept and family.has_intercept,
        sample.labels,
        columns=columns,
        offset=offset is not None,
        rows_used=n,
    )
    if not np.isfinite(sample.statistics.mean.sum()):
        arrays.require_finite(matrix, schema.names)
    require_representable(sample.statistics, schema)
    return Dataset(schema, sample, threads, frame, None, borrowed)


def refuse_column_names(weights: Any, offset: Any) -> None:
    if isinstance(weights, str) or isinstance(offset, str):
        raise DataError("With arrays, give weights and offset as one value a row. Column names need a formula.")


def _own_or_borrow(blocks: list[arrays.Matrix]) -> tuple[list[arrays.Matrix], list[tuple[np.ndarray, bytes]]]:
    owned, borrowed = [], []
    for block in blocks:
        values = block.ravel(order="K") if isinstance(block, np.ndarray) else block.data
        if values.size <= _COPY_UP_TO:
            block = block.copy(order="K") if isinstance(block, np.ndarray) else block.copy()
        else:
            spots = values[:: values.size // 2000 | 1]
            borrowed.append((spots, spots.tobytes()))
        owned.append(block)
    return owned, borrowed


def _sample(design: Design, outcome: Outcome, family: Family, threads: int | None) -> RowSample:
    require_weight(outcome.weights.sum())
    with numerical_work(threads):
        sample = RowSample(design, outcome, family)
        if not family.quadratic:
            family.null_intercept(sample.statistics.y_mean, sample.labels)
    return sample


def require_weight(total: float) -> None:
    if not 0 < total < np.inf:
        raise DataError("The weights are all zero, or too large to add up. Some rows need a positive weight.")


def require_representable(statistics: Statistics, schema: Schema) -> None:
    deviation = statistics.deviation
    if not (deviation.max(initial=0) < 1e300 and deviation.min(where=deviation > 0, initial=1) > 1e-300):
        extreme = (~(deviation < 1e300) | ((deviation > 0) & (deviation <= 1e-300))).argmax()
        raise DataError(f"Column {schema.names[extreme]!r} is at the limit of floating point. Rescale it.")
    if schema.family.has_intercept and not statistics.y_deviation.max() < 1e150:
        raise DataError("The response is too large to square. Rescale it.")
