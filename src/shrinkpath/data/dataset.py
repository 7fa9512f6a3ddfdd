"""Training data, checked: from a formula and a frame, or from arrays."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath import costs, parallel
from shrinkpath import formula as formulas
from shrinkpath.data import arrays, frequency, guard
from shrinkpath.data.predictions import labelled
from shrinkpath.data.samples import RowSample, Sample, require_rows
from shrinkpath.data.schema import NewData, Schema, as_strata, frame_outcome, read_outcome, with_offset
from shrinkpath.data.statistics import Statistics
from shrinkpath.design import Design
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.formula.limits import check_memory


@dataclass(frozen=True)
class DataOptions:
    """How to read the data."""

    family: Family
    by_row: Mapping[str, Any]  # weights, offset and frequency, where given: a column name or one value a row
    contrasts: str
    missing: str
    threads: int | None

    def column_name(self, role: str) -> str | None:
        given = self.by_row.get(role)
        return given if isinstance(given, str) else None

    def quiet(self) -> "DataOptions":
        """For a second reading, whose dropped rows have been warned of."""
        return replace(self, missing="drop") if self.missing == "warn" else self

    def refuse_column_names(self) -> None:
        for role in filter(self.column_name, self.by_row):
            raise DataError(f"With arrays, give {role} as one value a row. Column names need a formula.")

    @property
    def schema_fields(self) -> dict[str, Any]:
        """What a Schema remembers of these options."""
        return {
            "offset": self.column_name("offset") or "offset" in self.by_row,
            "weights": self.column_name("weights"),
            "frequency": self.column_name("frequency"),
        }


@dataclass(frozen=True)
class Dataset:
    """A sample, with what is needed to relate its rows and columns to the user's."""

    schema: Schema
    sample: Sample
    threads: int | None = None
    # While this shallow copy lives, pandas copies on the user's writes instead of changing our view.
    frame: pd.DataFrame | None = None
    kept: np.ndarray | None = None  # the position of each of the sample's rows, unless they are the user's
    watches: list[guard.Watch] = field(default_factory=list)
    excerpt: pd.DataFrame | None = None  # of a formula's frame, which may be read again

    @property
    def table(self) -> Any:
        """The frame that the data came from, if any, as it was then."""
        if self.frame is not None and self.excerpt is not None and not guard.excerpt(self.frame).equals(self.excerpt):
            raise guard.changed()
        return self.frame

    def labels_in(self, name: str) -> Any:
        """A column of `table`, in the form that this data's folds and clusters take."""
        return formulas.column(self.table, name).to_numpy()

    @property
    def given_rows(self) -> int:
        """The number of rows in the user's data."""
        return self.schema.rows_used + self.schema.rows_dropped

    @property
    def positions(self) -> np.ndarray:
        """Where each of the sample's rows is in the user's data."""
        return np.arange(self.given_rows) if self.kept is None else self.kept

    @property
    def _index(self) -> pd.Index | None:
        return None if self.frame is None else self.frame.index

    def as_new(self, rows: np.ndarray | slice = slice(None)) -> NewData:
        """Some of the sample's rows, placed among the user's."""
        sample, kept = require_rows(self.sample, "This"), self.positions[rows]
        whole = np.array_equal(kept, np.arange(self.given_rows))
        return NewData(sample.design, None, None, None, None if whole else kept, self.given_rows, self._index)

    def labelled(self, rows: np.ndarray, eta: np.ndarray, kind: str, axis: pd.Index | None) -> Any:
        """Predictions for the user's rows, from η for these of the sample's."""
        return labelled(self.schema, axis, eta, self.as_new(rows), kind)

    def by_given_row(self, table: np.ndarray, name: str, columns_name: str) -> Any:
        """A table with a row for each of the user's, on their index if they have one; flat if it has one column."""
        frame = pd.DataFrame(table, self._index).infer_objects().rename_axis(columns=columns_name)
        result = frame[0].rename(name) if table.shape[1] == 1 else frame
        return result.to_numpy() if self._index is None else result

    def design_matrix(self) -> pd.DataFrame:
        """One row for each of the user's that the sample holds."""
        design = require_rows(self.sample, "design_matrix()").design
        positions, rows = np.unique(self.positions, return_index=True)  # a frequency may have repeated them
        if len(rows) < design.n:
            design = design.rows(rows)
        is_sparse = design.is_sparse
        dense_columns, sparse_columns = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
        check_memory(8.0 * design.n * len(dense_columns), "design_matrix()")
        with self.working():
            frame = pd.DataFrame(design.select(dense_columns).dense().T, columns=dense_columns, copy=True)
            if len(sparse_columns):
                matrix = design.select(sparse_columns).to_scipy()
                # DataFrame.sparse.from_spmatrix fills floats with NaN in some versions of pandas.
                stored = {j: pd.arrays.SparseArray.from_spmatrix(matrix[:, [k]]) for k, j in enumerate(sparse_columns)}
                frame = pd.concat([frame, pd.DataFrame(stored)], axis=1).sort_index(axis=1)
        frame.index = pd.Index(positions) if self._index is None else self._index[positions]
        frame.columns = pd.Index(self.schema.names, tupleize_cols=False)
        return frame

    def responses_for_splitter(self) -> np.ndarray:
        """One class or number for each of the user's rows. Those without a response get the commonest."""
        schema, outcome = self.schema, require_rows(self.sample, "A splitter").outcome
        positions = self.positions
        if schema.rows_dropped and schema.encoder is not None:  # a row may lack only a predictor
            with formulas.rereading_training_rows():
                read = schema.encoder.encode(self.table, response=True, unseen="nan", columns=np.arange(0))
            outcome = frame_outcome(schema.family, read, schema.labels)
            positions = np.arange(self.given_rows) if read.kept is None else read.kept
        values = schema.family.labels_for_splitter(outcome)
        responses = np.full(self.given_rows, pd.Series(values).mode()[0])
        responses[positions] = values
        return responses

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """The setting for all numerical work on this data."""
        for watch in self.watches:
            watch.check()
        with numerical_work(self.threads):
            yield


@contextlib.contextmanager
def numerical_work(threads: int | None) -> Iterator[None]:
    # A trial step may overflow; the line search and the certificate reject what is not finite.
    with parallel.threads(threads), np.errstate(all="ignore"):
        yield


def from_formula(
    formula: str, data: Any, options: DataOptions, context: Mapping[str, Any], reserved: Collection[str] = ()
) -> Dataset:
    """`reserved` names columns that `.` leaves out."""
    family = options.family
    arrays.require_same_order(data, **options.by_row)
    data = formulas.as_frame(data).copy(deep=False)
    frame = _model_frame(formula, data, options, context, reserved)
    blocks, watches = guard.owned_or_watched(frame.columns.blocks)
    design, outcome = Design.of(blocks, frame.columns.order), frame_outcome(family, frame)
    schema = Schema(
        family,
        design.p,
        frame.encoder.intercept and family.has_intercept,
        outcome.labels,
        encoder=frame.encoder,
        rows_used=design.n,
        rows_dropped=len(data) - design.n,
        missing=frame.missing,
        **options.schema_fields,
    )
    sample, kept = _sample(design, outcome, frame.kept, options)
    if "weights" in frame.extras and outcome.frequency is None:
        frequency.warn_if_weights_are_counts(sample, frame.extras["weights"])
    require_representable(sample.statistics, schema)
    return Dataset(_with_origin(schema, sample), sample, options.threads, data, kept, watches, guard.excerpt(data))


def _model_frame(
    formula: str, data: pd.DataFrame, options: DataOptions, context: Mapping[str, Any], reserved: Collection[str]
) -> formulas.ModelFrame:
    baseline = not options.family.has_intercept
    build = partial(
        formulas.build, formula, context=context, contrasts=options.contrasts, reserved=reserved, baseline=baseline
    )
    frame = build(data, missing=options.missing, extras=options.by_row)
    if "frequency" not in options.by_row:
        return frame
    # Levels, knots and medians must be those of the repeated rows.
    name = options.column_name("frequency")
    given = options.by_row["frequency"] if name is None else formulas.column(data, name).fillna(1)
    counts = frequency.as_counts(given, len(data))
    if frame.encoder.depends_on_distribution:
        rows = frequency.repeated_rows(counts, "the formula learns knots, means or medians from them")
    elif not counts.all():
        rows = np.flatnonzero(counts)
    else:
        return frame
    require_weight(len(rows))
    named = {role: given for role, given in options.by_row.items() if options.column_name(role)}
    encoder = build(data.iloc[rows], missing=options.quiet().missing, extras=named).encoder
    with formulas.rereading_training_rows():
        return encoder.encode(data, unseen="nan", response=True, extras=options.by_row)


def from_arrays(X: Any, y: Any, options: DataOptions, intercept: bool, strata: Any) -> Dataset:
    family, by_row = options.family, options.by_row
    options.refuse_column_names()
    arrays.require_same_order(X, y=y, strata=strata, **by_row)
    frame = formulas.as_frame(X).copy(deep=False) if arrays.is_frame(X) else None
    (matrix,), watches = guard.owned_or_watched([arrays.as_matrix(X if frame is None else frame)])
    n, p = matrix.shape
    if n == 0 or p == 0:
        raise DataError(f"X has {n} rows and {p} columns; it needs at least one of each.")
    outcome = read_outcome(family, y, n, by_row.get("weights"), None, as_strata(strata, n))
    outcome = frequency.with_frequency(
        with_offset(outcome, family, None, by_row.get("offset")), by_row.get("frequency")
    )
    columns = None if frame is None else frame.columns.tolist()
    has_intercept = intercept and family.has_intercept
    schema = Schema(family, p, has_intercept, outcome.labels, columns=columns, rows_used=n, **options.schema_fields)
    sample, kept = _sample(Design.of([matrix]), outcome, None, options)
    if not np.isfinite(sample.statistics.mean.sum()):
        arrays.require_finite(matrix, schema.names)
    require_representable(sample.statistics, schema)
    return Dataset(_with_origin(schema, sample), sample, options.threads, frame, kept, watches)


def _sample(
    design: Design, outcome: Outcome, kept: np.ndarray | None, options: DataOptions
) -> tuple[RowSample, np.ndarray | None]:
    """The checked sample, and where its rows are in the user's data."""
    family = options.family
    require_weight(outcome.weights.sum())
    if outcome.frequency is not None and not family.counts_copies():
        rows = frequency.repeated_rows(outcome.frequency, f"{family!r} tells tied observations apart")
        once = outcome.with_copies(np.ones(outcome.n, np.int64))
        design, outcome = design.rows(rows), replace(once, frequency=None).rows(rows)
        kept = rows if kept is None else kept[rows]
    with numerical_work(options.threads) if design.n * design.p > costs.UNTHREADED else np.errstate(all="ignore"):
        sample = RowSample(design, outcome, family)
        if not family.quadratic:
            statistics = sample.statistics
            intercept = family.null_intercept(statistics.y_mean, sample.labels)
            family.check_loss(statistics.y_mean, statistics.y_deviation, intercept)
    return sample, kept


def _with_origin(schema: Schema, sample: Sample) -> Schema:
    if schema.family.has_intercept:
        return schema
    return replace(schema, origin=np.append(sample.statistics.mean, sample.statistics.offset_mean))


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
