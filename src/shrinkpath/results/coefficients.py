"""Solved points as labelled coefficients and predictions."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkpath.errors import DataError
from shrinkpath.formula import Gaps
from shrinkpath.inference.metrics import predicted_classes
from shrinkpath.inputs.deferred import by_rows
from shrinkpath.inputs.schema import NewData, Schema
from shrinkpath.solver.track import Track


def coefficient_array(schema: Schema, track: Track) -> np.ndarray:
    """By λ, output and coefficient, zeros included and the intercept first."""
    out = np.zeros((len(track), schema.outputs, schema.intercept + schema.p))
    out[..., track.columns + schema.intercept] = track.slopes
    if schema.intercept:
        out[..., 0] = track.intercepts
    return out


def predict(schema: Schema, track: Track, new: Any, kind: str, offset: Any, unseen: str, by_lambda: bool) -> Any:
    """`predictions` for new data as the user gave it. For a Dask collection they stay lazy."""

    def of_rows(rows: Any, offset: Any) -> Any:
        # Along a path, a gap spoils a row only at the λ that use its column.
        read = schema.read(rows, offset=offset, unseen=unseen, columns=track.columns, keep_gaps=by_lambda)
        return predictions(schema, track, read, kind, by_lambda)

    return by_rows(of_rows, new, offset)


def predictions(schema: Schema, track: Track, new: NewData, kind: str, by_lambda: bool) -> Any:
    """One entry for each row given: pandas objects for a frame, arrays for an array."""
    with np.errstate(over="ignore"):
        eta = track.predictor(new.design, new.offset)
        unknown = None if new.gaps is None else _unknown(track, new.gaps, new.design.n)
        return labelled(schema, track.lambdas if by_lambda else None, eta, new, kind, unknown)


def _unknown(track: Track, gaps: Gaps, n_rows: int) -> np.ndarray:
    """By λ and row: whether a column with a nonzero coefficient has a gap."""
    n_groups = len(gaps.group_of)
    points, places = np.nonzero(track.active)
    groups = gaps.group_of[track.columns[places]]
    uses = sparse.csr_array((np.ones(len(points), bool), (points, groups)), (len(track), n_groups))
    lacks = sparse.csr_array((np.ones(len(gaps.rows), bool), (gaps.groups, gaps.rows)), (n_groups, n_rows))
    return np.asarray((uses @ lacks).toarray())


def labelled(
    schema: Schema,
    lambdas: np.ndarray | None,
    eta: np.ndarray,
    new: NewData,
    kind: str,
    unknown: np.ndarray | None = None,
) -> Any:
    """η by λ, output and row, on the scale that `kind` names, and NaN where `unknown` by λ and row."""
    family, by_output = schema.family, schema.outputs > 1
    kinds = ["response", "link", *["class"] * family.classifies, *["risk"] * (not family.has_intercept)]
    if kind not in kinds:
        raise DataError(f"type must be one of {', '.join(map(repr, kinds))} for {family!r}, not {kind!r}.")
    if kind == "class":
        values, by_output = pd.Index(schema.labels).to_numpy()[predicted_classes(family, eta)[:, None]], False
    else:
        values = eta if kind == "link" else family.mean(eta)
    if unknown is not None:
        values = np.where(unknown[:, None], np.nan, values if values.dtype.kind == "f" else values.astype(object))
    values = new.spread(values.T)
    if new.index is None:
        values = values if by_output else values[:, 0]
        return values if lambdas is not None else values[..., 0]
    if lambdas is None:
        if by_output:
            return pd.DataFrame(values[..., 0], new.index, list(schema.labels or ()), copy=False)
        return pd.Series(values[:, 0, 0], new.index, copy=False)
    columns = pd.Index(lambdas, name="lambda")
    if by_output:
        columns = pd.MultiIndex.from_product([schema.labels, columns])
    return pd.DataFrame(values.reshape(new.n, len(columns)), new.index, columns, copy=False)
