"""The words and tables of a fit's summary."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data.schema import Schema
from shrinkpath.inference import criteria
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.results import terms
from shrinkpath.results.estimate import Estimate

_RULES = {
    "given": "as given",
    "min": "the best cross-validated score",
    "1se": "the simplest fit within one standard error of the best cross-validated score",
    "plugin": "by the plug-in rule",
    "pivotal": "by the pivotal rule",
} | {name: f"the smallest {name.upper()}" for name in criteria.NAMES}
_RULES |= {"aicc": "the smallest AICc", "cp": "the smallest Cp"}
_HEADERS = {
    "estimate": "coefficient",
    "standardized": "standardised",
    "local_fdr": "local FDR",
    "fold_share": "share of folds",
    "conf_low": "95% low",
    "conf_high": "95% high",
}
_CERTIFICATES = {
    "kkt residual": "The KKT residual is how far the fit is from the exact optimum's conditions: 0 is exact.",
    "duality gap": "The duality gap bounds how far the fit's objective is above the exact optimum's: 0 is exact.",
}
_LONGEST_FORMULA = 300


def capitalised(title: str) -> str:
    return title[0].upper() + title[1:]


def data_facts(schema: Schema) -> dict[str, str]:
    formula = "none (arrays)" if schema.encoder is None else " ".join(schema.encoder.formula.split())
    return {
        "Formula": formula if len(formula) <= _LONGEST_FORMULA else f"{formula[:_LONGEST_FORMULA]} ...",
        "Family": schema.family.describe(schema.labels),
        "Rows": f"{schema.rows_used:,} used, {schema.rows_dropped:,} dropped",
    }


def _method(estimate: Estimate) -> str:
    parts = [estimate.description.title, *estimate.description.details]
    if estimate.gamma < 1:
        parts.insert(1, f"relaxed with gamma {estimate.gamma:g}")
    return ", ".join(parts)


def _facts(estimate: Estimate) -> dict[str, str]:
    schema, findings, point = estimate.schema, estimate.found, estimate.point
    chosen_by = _RULES.get(estimate.chosen_by, f"solved for {estimate.chosen_by}")
    facts = data_facts(schema) | {
        "Family": estimate.family.describe(schema.labels),
        "Penalty" if estimate.axis == "lambda" else "Method": _method(estimate),
        estimate.axis.capitalize(): f"{estimate.position:.4g}, {chosen_by}",
        "Nonzero columns": f"{len(point.columns):,} of {schema.p:,}",
        "Effective df": as_text(findings.df),
        "Deviance explained": f"{100 * estimate.deviance_explained:z.2f}%",
    }
    if estimate.observations > schema.rows_used:
        facts["Rows"] += f"; {estimate.observations:,} observations"
    if (sigma := estimate.family.noise_level(point.loss[0], schema.outputs)) is not None:
        facts["Noise level"] = f"{as_text(sigma)} (root mean square residual)"
    if findings.events is not None:
        facts["Rows"] += f"; {findings.events:,} events"
    if findings.concordance is not None:
        facts["Concordance"] = f"{as_text(findings.concordance) or 'undefined'} (on the training rows)"
    facts |= estimate.description.facts
    if (held := estimate.held_out) is not None:
        extent = "one validation set" if held.folds == 1 else f"{held.folds:,} folds"
        facts[f"CV {held.metric}"] = f"{as_text(held.mean)} (standard error {as_text(held.se)}, {extent})"
    if (rates := findings.selected_fdr) is not None and len(rates):
        facts["Marginal FDR"] = (
            f"{rates.mean():.1%} ({rates.sum():.1f} of the {len(rates):,} selected are expected by chance)"
        )
    certificate = capitalised(estimate.description.certificate)
    return facts | {certificate: f"{point.kkt[0]:.1e} (tolerance {estimate.tol:g})"}


def _shown(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.drop(columns=["penalised", "output", "column"]).dropna(axis=1, how="all")
    rows = rows.astype({name: str for name in ("term", "class", "response") if name in rows})
    return rows.rename(columns=lambda name: _HEADERS.get(name, name.replace("_", " ")))


def _in_design_order(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(["column", "output"], kind="stable")


def _largest(schema: Schema, caption: str, rows: pd.DataFrame, top: int) -> dict[str, pd.DataFrame]:
    """The largest standardised coefficients. A term ranks by its largest, and keeps its columns together."""
    if len(rows) > top:
        caption += f" (the largest {top:,} of {len(rows):,}; tidy() has all)"
    sizes = rows["standardized"].abs().fillna(np.inf).to_numpy()
    rows = rows.iloc[np.argsort(-sizes, kind="stable")[:top]]
    names = [None, *schema.terms]  # the intercept's column is −1
    ranks: dict[Any, int] = {}
    rank = [ranks.setdefault(names[column + 1], len(ranks)) for column in rows["column"]]
    return {caption: _shown(rows.iloc[np.lexsort((rows["output"], rows["column"], rank))])}


def _classical(estimate: Estimate, rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.drop(columns="standardized")
    if ratio := terms.ratio_column(estimate.schema):
        rows[ratio] = rows.pop(ratio)  # moved to the end, to stand beside its interval
        with np.errstate(over="ignore"):
            for end in ("low", "high"):
                rows[f"ratio_{end}"] = np.exp(rows[f"conf_{end}"]).where(rows[ratio].notna())
    return _shown(rows.rename(columns={"statistic": "z" if estimate.found.test_df == np.inf else "t"}))


def _tables(estimate: Estimate, top: int) -> dict[str, pd.DataFrame]:
    schema = estimate.schema
    rows = terms.without_fused(schema, terms.by_coefficient(estimate, level=0.95))
    fused = {}
    if schema.fused:
        fused["Fused terms"] = _shown(terms.fused_levels(estimate).rename(columns={"estimate": "effect"}))
    if estimate.found.standard_errors is not None:
        return {"Coefficients": _classical(estimate, rows)} | fused
    if estimate.axis == "size" and "entered_at" in rows:
        rows["entered_at"] = rows["entered_at"].astype("Int64")
    penalised = rows[rows["penalised"] & (rows["estimate"] != 0)]
    free = "Unpenalised terms" if estimate.axis != "size" else "Terms in every model"
    ranked = _largest(schema, "Selected terms" if estimate.selects else "Terms", penalised, top)
    return ranked | fused | {free: _shown(_in_design_order(rows[~rows["penalised"]]))}


def of_estimate(estimate: Estimate, top: int) -> Summary:
    tables = _tables(estimate, top)
    headers = {header for table in tables.values() if len(table) for header in table.columns}
    notes = [*_glossary(estimate, headers), *_cautions(estimate), *estimate.description.notes]
    title = "Unpenalised fit" if estimate.unpenalised else f"{capitalised(estimate.description.title)} fit"
    return Summary(title, _facts(estimate), tables, tuple(notes))


def _glossary(estimate: Estimate, headers: set[str]) -> list[str]:
    """What the figures that are shown mean."""
    ratio = estimate.family.ratio_name
    entry = "the largest lambda" if estimate.axis == "lambda" else f"the smallest {estimate.axis}"
    meanings = {
        "standardised": "A standardised coefficient is the effect of one standard deviation of its column.",
        ratio: f"Each {ratio} is for one unit of its column, or for a level against the baseline.",
        "ratio low": "Ratio low and ratio high are its 95% interval.",
        "local FDR": "A local FDR is the chance that so strong a column is noise. The marginal FDR is their mean.",
        "entered at": f'"Entered at" is {entry} at which the path holds the column. Strong ones enter early.',
        "share of folds": '"Share of folds" is how often cross-validation\'s fits kept the column.',
        "level": "A fused term's effects are relative to its first level, with merged levels together.",
    }
    notes = [meaning for header, meaning in meanings.items() if header in headers]
    if meaning := _CERTIFICATES.get(estimate.description.certificate.lower()):
        notes.append(meaning)
    return notes


def _cautions(estimate: Estimate) -> list[str]:
    findings, notes = estimate.found, []
    if estimate.held_out is not None and estimate.chosen_by in ("min", "1se"):
        notes.append(
            "The CV score is optimistic, since it also chose this fit. model.validate() gives one that is not."
        )
    if findings.standard_errors is not None:
        notes.append("The tests hold only if these columns were chosen without looking at the response.")
        if findings.robust_errors:
            notes.append("The standard errors are robust ones, since the weights are unequal.")
        if np.isnan(findings.standard_errors).any():
            notes.append("A term without a standard error is constant, excluded or collinear with others.")
    elif estimate.unpenalised:
        notes.append(f"There are no standard errors, because {findings.why_no_errors}.")
    elif not len(estimate.point.columns):
        notes.append(f"No column is selected at this {estimate.axis}.")
    else:
        if estimate.selects and findings.why_no_mfdr:
            notes.append(f"The false discovery rate is left out, because {findings.why_no_mfdr}.")
        cause = "selection" if estimate.selects else "shrinkage"
        notes.append(f"Ordinary p-values are not valid after {cause}, so none are shown.")
    return notes
