"""Coefficients as tidy frames: one row for each term and, with several of them, class or response."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.inference.classical import wald_table
from shrinkpath.inputs.schema import Schema
from shrinkpath.penalties import PenaltySpec
from shrinkpath.results.coefficients import coefficient_array
from shrinkpath.results.findings import Findings
from shrinkpath.solver.track import Track


def output_name(schema: Schema) -> str:
    return "class" if schema.family.classifies else "response"


def ratio_column(schema: Schema) -> str | None:
    name = schema.family.ratio_name
    return name and name.replace(" ", "_")


def term_label(schema: Schema, column: int, output: int) -> str:
    name = str(schema.names[column])
    return f"{name} ({schema.labels[output]})" if schema.labels and schema.outputs > 1 else name


def _labels(schema: Schema, coefficients: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
    labels = {"term": schema.coefficient_index[coefficients]}
    if schema.outputs > 1:
        labels[output_name(schema)] = pd.Index(schema.labels)[outputs]
    return labels


def of_path(schema: Schema, track: Track) -> pd.DataFrame:
    values, columns = track.slopes, track.columns + schema.intercept
    if schema.intercept:
        values, columns = np.concatenate([track.intercepts[..., None], values], axis=2), np.append(0, columns)
    points, outputs, places = ((values != 0) | (columns < schema.intercept)).nonzero()
    labels = _labels(schema, columns[places], outputs)
    return pd.DataFrame({"lambda": track.lambdas[points], **labels, "estimate": values[points, outputs, places]})


def of_fit(schema: Schema, penalty: PenaltySpec, point: Track, findings: Findings, level: float) -> pd.DataFrame:
    values = coefficient_array(schema, point)[0]
    outputs, coefficients = np.divmod(np.arange(values.size), values.shape[1])

    def spread(by_column: np.ndarray, at_intercept: Any = np.nan) -> np.ndarray:
        return np.insert(by_column, 0, at_intercept)[coefficients + (not schema.intercept)]

    estimate = values.ravel()
    columns = _labels(schema, coefficients, outputs)
    columns |= {"estimate": estimate, "standardized": estimate * spread(findings.deviation)}
    if ratio := ratio_column(schema):
        with np.errstate(over="ignore"):
            columns[ratio] = np.where(coefficients < schema.intercept, np.nan, np.exp(estimate))
    penalised = np.ones(schema.p, bool) if penalty.factors is None else penalty.factors > 0
    columns["penalised"] = spread(penalised, False)
    for name, by_column in (("entered_at", findings.entered), ("fold_share", findings.kept)):
        if by_column is not None:
            columns[name] = spread(np.where(penalised, by_column, np.nan))
    table = pd.DataFrame(columns)
    return table if findings.errors is None else table.join(wald_table(estimate, *findings.errors, level))
