"""Coefficients as tidy frames: one row for each term and, with several of them, class or response."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.data.points import Points
from shrinkpath.data.predictions import coefficient_array
from shrinkpath.data.schema import Schema
from shrinkpath.formula.structure import Structure
from shrinkpath.inference.classical import wald_table
from shrinkpath.results.estimate import Estimate

LEVEL = -1  # the position of a fused term's level, which is no coefficient


def ratio_column(schema: Schema) -> str | None:
    name = schema.family.ratio_name
    return name and name.replace(" ", "_")


def _basis_columns(schema: Schema) -> np.ndarray:
    return np.zeros(schema.p, bool) if schema.encoder is None else Structure(schema.encoder).basis_columns()


def with_output(schema: Schema, name: str, output: int) -> str:
    return f"{name} ({schema.labels[output]})" if schema.labels and schema.outputs > 1 else name


def _labels(schema: Schema, coefficients: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
    labels = {"term": schema.coefficient_index[coefficients]}
    if schema.outputs > 1:
        labels[schema.family.output_name] = pd.Index(schema.labels)[outputs]
    return labels


def of_path(schema: Schema, points: Points, axis: pd.Index) -> pd.DataFrame:
    values, columns = points.coefs, points.columns + schema.intercept
    if schema.intercept:
        values, columns = np.concatenate([points.intercepts[..., None], values], axis=2), np.append(0, columns)
    positions, outputs, places = ((values != 0) | (columns < schema.intercept)).nonzero()
    labels = _labels(schema, columns[places], outputs)
    return pd.DataFrame({axis.name: axis[positions], **labels, "estimate": values[positions, outputs, places]})


def of_estimate(estimate: Estimate, level: float) -> pd.DataFrame:
    """The coefficients, with each fused term by its merged levels in place of its columns."""
    table, schema = by_coefficient(estimate, level), estimate.schema
    if schema.fused:
        levels = fused_levels(estimate)
        levels["term"] += "[" + levels.pop("level") + "]"
        table = pd.concat([without_fused(schema, table), levels]).sort_values(["output", "column"], kind="stable")
    return table.drop(columns=["output", "column"]).reset_index(drop=True)


def without_fused(schema: Schema, table: pd.DataFrame) -> pd.DataFrame:
    return table[~table["column"].isin([column for term in schema.fused.values() for column in term.columns])]


def fused_levels(estimate: Estimate) -> pd.DataFrame:
    """A row for each run of merged levels, or each bend of a curve, with its effect relative to the first."""
    schema, parts = estimate.schema, []
    coefs = coefficient_array(schema, estimate.point)[0][:, int(schema.intercept) :]
    for label, term in schema.fused.items():
        for output in range(schema.outputs):
            merged = term.merged(coefs[output])
            part = {"term": label, "level": merged.labels, "output": output, "column": term.columns[0]}
            if schema.outputs > 1:
                part[schema.family.output_name] = [(schema.labels or ())[output]] * len(merged.labels)
            part["estimate"] = merged.effect + 0.0
            if ratio := ratio_column(schema):
                part[ratio] = _ratios(merged.effect)
            parts.append(pd.DataFrame(part | {"penalised": estimate.penalised[term.columns].any()}))
    return pd.concat(parts, ignore_index=True)


class Readable(NamedTuple):
    """Coefficients as results show them, with each fused term by level in place of its columns."""

    names: pd.Index
    values: np.ndarray  # the last axis runs over the names
    scale: np.ndarray  # what standardises each: 1 for a level, whose effect has no unit, and NaN for the intercept
    coefficient: np.ndarray  # each one's position among the coefficients, or `LEVEL`

    @property
    def standardised(self) -> np.ndarray:
        return np.asarray(self.values * self.scale)


def readable(schema: Schema, coefs: np.ndarray, deviation: np.ndarray, *, merged: bool) -> Readable:
    """From coefficients on the last axis, the intercept first. With `merged`, levels of equal effect make one."""
    first = int(schema.intercept)
    scale = np.append(np.full(first, np.nan), deviation)

    def plain(start: int, stop: int) -> Readable:
        span = slice(start, stop)
        return Readable(schema.coefficient_index[span], coefs[..., span], scale[span], np.arange(start, stop))

    if not schema.fused:
        return plain(0, len(scale))
    parts, start = [], 0
    for label, term in schema.fused.items():
        levels = (term.merged if merged else term.by_level)(coefs[..., first:])
        names = pd.Index([f"{label}[{level}]" for level in levels.labels])
        parts.append(plain(start, first + term.columns[0]))
        parts.append(Readable(names, levels.effect + 0.0, np.ones(len(names)), np.full(len(names), LEVEL)))
        start = first + term.columns[-1] + 1
    parts.append(plain(start, len(scale)))
    all_names, values, scales, positions = (np.concatenate(field, axis=-1) for field in zip(*parts, strict=True))
    return Readable(pd.Index(all_names), values, scales, positions)


def size_label(schema: Schema, shown: int, count: int) -> str:
    """For the axis of a plot of the largest standardised coefficients."""
    label = "standardised coefficient or fused effect" if schema.fused else "standardised coefficient"
    return label if shown >= count else f"{label} (the largest {shown:,} of {count:,})"


def _ratios(effects: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(effects)


def by_coefficient(estimate: Estimate, level: float) -> pd.DataFrame:
    """With each one's `output`, and its `column` in the design, which is −1 for the intercept."""
    schema, findings, penalised = estimate.schema, estimate.found, estimate.penalised
    by_output = coefficient_array(schema, estimate.point)[0]
    outputs, coefficients = np.divmod(np.arange(by_output.size), by_output.shape[1])

    def spread(by_column: np.ndarray, at_intercept: Any = np.nan) -> np.ndarray:
        return (np.insert(by_column, 0, at_intercept) if schema.intercept else by_column)[coefficients]

    values = by_output.ravel()
    columns = _labels(schema, coefficients, outputs)
    columns |= {"estimate": values, "standardized": values * spread(estimate.deviation)}
    if ratio := ratio_column(schema):
        columns[ratio] = np.where(spread(_basis_columns(schema), True), np.nan, _ratios(values))
    columns["penalised"] = spread(penalised, False)
    for name, of_nonzero in {"local_fdr": findings.local_fdr, "entered_at": estimate.entered}.items():
        if of_nonzero is not None:
            by_column = np.full(schema.p, np.nan)
            by_column[estimate.point.columns] = of_nonzero
            columns[name] = spread(np.where(penalised, by_column, np.nan))
    if estimate.fold_shares is not None:
        columns["fold_share"] = spread(np.where(penalised, estimate.fold_shares, np.nan))
    table = pd.DataFrame(columns | {"output": outputs, "column": coefficients - schema.intercept})
    if findings.standard_errors is None:
        return table
    return table.join(wald_table(values, findings.standard_errors, findings.test_df, level))
