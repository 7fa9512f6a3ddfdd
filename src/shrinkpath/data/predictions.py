"""Solved points as labelled coefficients and predictions."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkpath.data.deferred import by_rows
from shrinkpath.data.points import Points
from shrinkpath.data.schema import NewData, Schema
from shrinkpath.errors import DataError
from shrinkpath.formula import Gaps


def coefficient_array(schema: Schema, points: Points) -> np.ndarray:
    """By λ, output and coefficient, zeros included and the intercept first."""
    out = np.zeros((len(points), schema.outputs, schema.intercept + schema.p))
    out[..., points.columns + schema.intercept] = points.coefs
    if schema.intercept:
        out[..., 0] = points.intercepts
    return out


def predict(
    schema: Schema, points: Points, new: Any, kind: str, offset: Any, unseen: str, axis: pd.Index | None
) -> Any:
    """`predictions` for new data as the user gave it. For a Dask collection they stay lazy."""

    def of_rows(rows: Any, offset: Any) -> Any:
        # Along a path, a gap spoils a row only at the λ that use its column.
        read = schema.read(rows, offset=offset, unseen=unseen, columns=points.columns, keep_gaps=axis is not None)
        return predictions(schema, points, read, kind, axis)

    return by_rows(of_rows, new, offset)


def predictions(schema: Schema, points: Points, new: NewData, kind: str, axis: pd.Index | None) -> Any:
    """One entry for each row given: pandas objects for a frame, arrays for an array."""
    with np.errstate(over="ignore"):
        eta = schema.for_predictions(points, kind).predictor(new.design, new.offset)
        unknown = None if new.gaps is None else _unknown(points, new.gaps, new.design.n)
        return labelled(schema, axis, eta, new, kind, unknown)


def _unknown(points: Points, gaps: Gaps, n_rows: int) -> np.ndarray:
    """By λ and row: whether a column with a nonzero coefficient has a gap."""
    n_groups = len(gaps.group_of)
    positions, places = np.nonzero(points.active)
    groups = gaps.group_of[points.columns[places]]
    uses = sparse.csr_array((np.ones(len(positions), bool), (positions, groups)), (len(points), n_groups))
    lacks = sparse.csr_array((np.ones(len(gaps.rows), bool), (gaps.groups, gaps.rows)), (n_groups, n_rows))
    return np.asarray((uses @ lacks).toarray())


def labelled(
    schema: Schema,
    axis: pd.Index | None,
    eta: np.ndarray,
    new: NewData,
    kind: str,
    unknown: np.ndarray | None = None,
) -> Any:
    """η by λ, output and row, on the scale that `kind` names, and NaN where `unknown` by λ and row."""
    family, by_output = schema.family, schema.outputs > 1
    kinds = family.prediction_types
    if kind not in kinds:
        raise DataError(f"type must be one of {', '.join(map(repr, kinds))} for {family!r}, not {kind!r}.")
    if kind == "class":
        values, by_output = pd.Index(schema.labels).to_numpy()[family.predicted_classes(eta)[:, None]], False
    else:
        values = eta if kind == "link" else family.mean(eta)
    if unknown is not None:
        values = np.where(unknown[:, None], np.nan, values if values.dtype.kind == "f" else values.astype(object))
    values = new.spread(values.T)
    if new.index is None:
        values = values if by_output else values[:, 0]
        return values if axis is not None else values[..., 0]
    if axis is None:
        if by_output:
            return pd.DataFrame(values[..., 0], new.index, list(schema.labels or ()), copy=False)
        return pd.Series(values[:, 0, 0], new.index, copy=False)
    columns = pd.MultiIndex.from_product([schema.labels, axis]) if by_output else axis
    return pd.DataFrame(values.reshape(new.n, len(columns)), new.index, columns, copy=False)
