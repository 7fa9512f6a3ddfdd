"""The words and tables of a fit's summary."""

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
_HEADERS = {"estimate": "coefficient", "standardized": "standardised", "fold_share": "share of folds"}
_HEADERS |= {"local_fdr": "local FDR"}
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
    rows = rows.drop(columns="penalised").dropna(axis=1, how="all")
    rows = rows.astype({name: str for name in ("term", "class", "response") if name in rows})
    return rows.rename(columns=lambda name: _HEADERS.get(name, name.replace("_", " ")))


def _largest(rows: pd.DataFrame, top: int) -> pd.DataFrame:
    """The rows with the largest standardised coefficients, an intercept before all."""
    return rows.iloc[np.argsort(-rows["standardized"].abs().fillna(np.inf).to_numpy(), kind="stable")[:top]]


def _capped(caption: str, count: int, top: int) -> str:
    return caption if count <= top else f"{caption} (the largest {top:,} of {count:,}; tidy() has all)"


def of_estimate(estimate: Estimate, top: int) -> Summary:
    findings, rows = estimate.found, terms.of_estimate(estimate, level=0.95)
    if findings.standard_errors is not None:
        caption = _capped("Coefficients", len(rows), top)
        rows = rows.drop(columns=["standardized", "conf_low", "conf_high"]).loc[_largest(rows, top).index]
        tables = {
            caption: _shown(rows.sort_index().rename(columns={"statistic": "z" if findings.test_df == np.inf else "t"}))
        }
    else:
        parts = {
            "Selected terms" if estimate.selects else "Terms": rows[rows["penalised"] & (rows["estimate"] != 0)],
            "Unpenalised terms": rows[~rows["penalised"]],
        }
        tables = {_capped(name, len(part), top): _shown(_largest(part, top)) for name, part in parts.items()}
    title = "Unpenalised fit" if estimate.unpenalised else f"{capitalised(estimate.description.title)} fit"
    return Summary(
        title, _facts(estimate), tables, (*_notes(estimate), *_score_notes(estimate), *estimate.description.notes)
    )


def _notes(estimate: Estimate) -> list[str]:
    findings, nonzero = estimate.found, len(estimate.point.columns)
    if findings.standard_errors is not None:
        notes = ["The tests hold only if these columns were chosen without looking at the response."]
        if findings.robust_errors:
            notes.append("The standard errors are robust ones, since the weights are unequal.")
        if np.isnan(findings.standard_errors).any():
            notes.append("A term without a standard error is constant, excluded or collinear with others.")
        return notes
    notes = []
    if nonzero:
        notes.append("A standardised coefficient is the effect of one standard deviation of its column.")
        if estimate.family.ratio_name:
            notes.append(f"Each {estimate.family.ratio_name} is for one unit of its column.")
    if estimate.unpenalised:
        return [*notes, f"There are no standard errors, because {findings.why_no_errors}."]
    if not nonzero:
        return [f"No column is selected at this {estimate.axis}."]
    if estimate.selects and findings.why_no_mfdr:
        notes.append(f"The marginal false discovery rate is left out, because {findings.why_no_mfdr}.")
    elif estimate.selects:
        notes.append(
            "A local FDR is the chance that a column this strong is noise. Their sum is the number expected by chance."
        )
    cause = "selection" if estimate.selects else "shrinkage"
    return [*notes, f"Ordinary p-values are not valid after {cause}, so none are shown."]


def _score_notes(estimate: Estimate) -> list[str]:
    if estimate.held_out is None or estimate.chosen_by not in ("min", "1se"):
        return []
    return ["The CV score is optimistic, since it also chose this fit. model.validate() gives a score that is not."]
