"""Solved points as labelled coefficients and predictions."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data.deferred import by_rows
from shrinkpath.data.points import Points
from shrinkpath.data.schema import NewData, Schema
from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import predicted_classes


def coefficient_array(schema: Schema, points: Points) -> np.ndarray:
    """By λ, output and coefficient, zeros included and the intercept first."""
    out = np.zeros((len(points), schema.outputs, schema.intercept + schema.p))
    out[..., points.columns + schema.intercept] = points.coefs
    if schema.intercept:
        out[..., 0] = points.intercepts
    return out


def predict(schema: Schema, points: Points, new: Any, kind: str, offset: Any, unseen: str, by_lambda: bool) -> Any:
    """`predictions` for new data as the user gave it. For a Dask collection they stay lazy."""

    def of_rows(rows: Any, offset: Any) -> Any:
        return predictions(schema, points, schema.read(rows, offset=offset, unseen=unseen), kind, by_lambda)

    return by_rows(of_rows, new, offset)


def predictions(schema: Schema, points: Points, new: NewData, kind: str, by_lambda: bool) -> Any:
    """One entry for each row given: pandas objects for a frame, arrays for an array."""
    with np.errstate(over="ignore"):
        return labelled(
            schema, points.lambdas if by_lambda else None, points.predictor(new.design, new.offset), new, kind
        )


def labelled(schema: Schema, lambdas: np.ndarray | None, eta: np.ndarray, new: NewData, kind: str) -> Any:
    """η by λ, output and row, on the scale that `kind` names."""
    family, by_output = schema.family, schema.outputs > 1
    kinds = ["response", "link", *["class"] * family.classifies, *["risk"] * (not family.has_intercept)]
    if kind not in kinds:
        raise DataError(f"type must be one of {', '.join(map(repr, kinds))} for {family!r}, not {kind!r}.")
    if kind == "class":
        values, by_output = pd.Index(schema.labels).to_numpy()[predicted_classes(family, eta)[:, None]], False
    else:
        values = eta if kind == "link" else family.mean(eta)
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
