"""The schema of a Dask frame or of Dask arrays, learnt from every partition."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath import formula as formulas
from shrinkpath.data import arrays
from shrinkpath.data.dataset import DataOptions, Dataset
from shrinkpath.data.deferred import is_deferred, is_deferred_frame
from shrinkpath.data.schema import Schema, as_strata, read_outcome
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.multinomial import MOST_CLASSES
from shrinkpath.families.outcome import has_columns
from shrinkpath.partitioned.passes import Place, total
from shrinkpath.partitioned.sample import PartitionedSample
from shrinkpath.partitioned.sources import Sources

# Every partition returns a square matrix of this side: 32 MB at the limit.
MOST_COEFFICIENTS = 2_000


class LabelColumn(NamedTuple):
    """Labels of folds or clusters that each partition takes from its own rows."""

    name: str


@dataclass(frozen=True)
class PartitionedDataset(Dataset):
    """A dataset whose rows stay in a Dask collection."""

    collection: Any = None
    sources: Sources | None = None

    @property
    def table(self) -> Any:
        return self.collection

    def labels_in(self, name: str) -> LabelColumn:
        formulas.column(self.collection._meta, name)  # for the error that names the nearest column
        return LabelColumn(name)


class _Seen(NamedTuple):
    """What a first read learns."""

    lengths: list[int]
    survey: formulas.Survey | None = None
    responses: Any = None  # enough of them to show every class


def from_formula(
    formula: str, data: Any, options: DataOptions, context: Mapping[str, Any], reserved: Collection[str] = ()
) -> Dataset:
    family, extras = options.family, options.by_row
    _require_sum_over_rows(family)
    if not is_deferred_frame(data) or data.ndim != 2:
        raise DataError("A formula needs a Dask data frame. For Dask arrays, use from_arrays.")
    named = {role: given for role, given in extras.items() if isinstance(given, str)}
    # A variable that only shares its name with a column may be large, and must not travel with every task.
    context = {
        name: value
        for name, value in context.items()
        if callable(value) or not (name in data.columns or is_deferred(value))
    }
    survey = partial(
        formulas.survey,
        formula,
        context=context,
        contrasts=options.contrasts,
        missing=options.missing,
        extras=named,
        reserved=reserved,
    )
    sources = Sources(data, {role: given for role, given in extras.items() if role not in named})
    partitions = sources.partitions()
    seen = total(partial(_survey_frame, survey), _merge, partitions)
    assert seen is not None and seen.survey is not None
    encoder, found = seen.survey.encoder(), seen.survey
    _require_few_enough(len(encoder.names))
    responses = None
    if encoder.response_levels is not None:
        responses = pd.Series(pd.Categorical(encoder.response_levels, encoder.response_levels))
    elif family.classifies or family.multiple:
        classes = total(partial(_survey_response, encoder, named), _merge, partitions)
        responses = classes and classes.responses
    schema = Schema(
        family,
        len(encoder.names),
        encoder.intercept,
        None if responses is None else _labels(family, responses),
        encoder=encoder,
        rows_used=found.n_complete,
        rows_dropped=found.n_rows - found.n_complete,
        missing=found.missing,
        **options.schema_fields,
    )
    sources.lengths = seen.lengths
    return _dataset(schema, sources, options.threads, data)


def from_arrays(X: Any, y: Any, options: DataOptions, intercept: bool, strata: Any) -> Dataset:
    family = options.family
    _require_sum_over_rows(family)
    options.refuse_column_names()
    if y is None or strata is not None:  # the usual errors
        read_outcome(family, y if y is None else [0], 1, None, None, as_strata([0], 1))
    if X.ndim == 1:
        X = X.to_frame() if is_deferred_frame(X) else X[:, None]
    columns = X.columns.tolist() if is_deferred_frame(X) else None
    p = X.shape[1]
    if X.ndim != 2 or not p > 0:
        raise DataError(f"X must have rows and a known number of columns, not shape {X.shape}.")
    _require_few_enough(p)
    schema = Schema(family, p, intercept, None, columns=columns, **options.schema_fields)
    sources = Sources(X, {"y": y, **options.by_row})
    seen = total(partial(_survey_arrays, schema), _merge, sources.partitions("y"))
    if seen is None or not sum(seen.lengths):
        raise DataError("X has no rows.")
    labels = None if seen.responses is None else _labels(family, seen.responses)
    schema = replace(schema, labels=labels, rows_used=sum(seen.lengths))
    sources.lengths = seen.lengths
    return _dataset(schema, sources, options.threads, None)


def _require_sum_over_rows(family: Family) -> None:
    if not family.by_rows:
        reason = (
            "it estimates a parameter from all rows at once. Give that a value, as in NegativeBinomial(theta)"
            if family.has_intercept
            else "its risk sets span partitions. Fit it in memory"
        )
        raise DataError(f"The {family.name} family cannot be fitted on partitioned data: {reason}.")


def _require_few_enough(coefficients: int) -> None:
    if coefficients > MOST_COEFFICIENTS:
        raise DataError(
            f"The model has {coefficients:,} coefficients; on partitioned data the limit is "
            f"{MOST_COEFFICIENTS:,}, because each partition returns their Gram matrix. "
            "Use fewer columns, merge rare levels, or fit in memory."
        )


def _dataset(schema: Schema, sources: Sources, threads: int | None, collection: Any) -> Dataset:
    _require_few_enough(schema.p * schema.outputs)
    sample = PartitionedSample(schema, sources.occupied(), sources.known_lengths())
    return PartitionedDataset(schema, sample, threads, collection=collection, sources=sources)


def _survey_frame(survey: Any, place: Place, data: pd.DataFrame) -> _Seen:
    return _Seen([len(data)], survey(data))


def _survey_response(
    encoder: formulas.Encoder, extras: dict[str, str], place: Place, data: pd.DataFrame
) -> _Seen | None:
    with formulas.rereading_training_rows():
        response = encoder.encode(data, response=True, extras=extras).response if len(data) else None
    return None if response is None or not len(response) else _Seen([], responses=_distinct(response))


def _survey_arrays(schema: Schema, place: Place, data: Any, y: Any) -> _Seen:
    matrix, family = arrays.as_matrix(data), schema.family
    if not np.isfinite(matrix.sum()):
        arrays.require_finite(matrix, schema.names)
    labelled = (family.classifies or family.multiple) and len(y) > 0
    return _Seen([matrix.shape[0]], responses=_distinct(y) if labelled else None)


def _distinct(response: Any) -> pd.Series | pd.DataFrame:
    """A few responses from which a family finds the same labels as from all."""
    if has_columns(response):
        return pd.DataFrame(response).iloc[:1].copy()
    values = response if isinstance(response, pd.Series) else pd.Series(np.ravel(response))
    values = values.drop_duplicates(ignore_index=True)
    if pd.api.types.is_numeric_dtype(values):
        # Proportions may all differ. The extremes show whether they are proportions.
        values = values.sort_values(ignore_index=True)
    return values.drop(values.index[MOST_CLASSES:-1])


def _labels(family: Family, responses: pd.Series | pd.DataFrame) -> tuple | None:
    return read_outcome(family, responses, len(responses), None, None, None).labels


def _merge(parts: list[_Seen]) -> _Seen:
    surveys = [part.survey for part in parts if part.survey is not None]
    responses = [part.responses for part in parts if part.responses is not None]
    return _Seen(
        [length for part in parts for length in part.lengths],
        reduce(formulas.Survey.merge, surveys) if surveys else None,
        _distinct(pd.concat(responses)) if responses else None,
    )
