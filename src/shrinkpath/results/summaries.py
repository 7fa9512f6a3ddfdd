"""The words and tables of a Fit's summary."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkpath.inference import criteria
from shrinkpath.inputs import options
from shrinkpath.inputs.schema import Schema
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.results.terms import ratio_column

if TYPE_CHECKING:
    from shrinkpath.results.fit import Fit

_RULES = {
    "given": "as given",
    "min": "the best cross-validated score",
    "1se": "the largest within one standard error of the best cross-validated score",
    "pivotal": "by the pivotal rule",
} | {name: f"the smallest {name.upper()}" for name in criteria.NAMES}
_RULES |= {"aicc": "the smallest AICc", "cp": "the smallest Cp"}
_HEADERS = {"estimate": "coefficient", "standardized": "standardised", "fold_share": "share of folds"}
_LONGEST_FORMULA = 300


def data_facts(schema: Schema) -> dict[str, str]:
    formula = "none (arrays)" if schema.encoder is None else " ".join(schema.encoder.formula.split())
    family = repr(schema.family)
    if schema.family.classifies and schema.outputs == 1 and schema.labels:
        family += f", modelling the probability of {schema.labels[1]}"
    return {
        "Formula": formula if len(formula) <= _LONGEST_FORMULA else f"{formula[:_LONGEST_FORMULA]} ...",
        "Family": family,
        "Rows": f"{schema.rows_used:,} used, {schema.rows_dropped:,} dropped",
    }


def _penalty(fit: "Fit") -> str:
    parts = [fit._findings.title.lower().replace("lars", "LARS")]
    parts += [f"l1_ratio {fit.l1_ratio:g}"] * (0 < fit.l1_ratio < 1)
    parts += [f"ridge {fit._findings.ridge:g}"] * (fit._findings.ridge > 0)
    parts += [f"relaxed with gamma {fit.gamma:g}"] * (fit.gamma < 1)
    parts += ["with bounds"] * (fit._spec.penalty.lower is not None or fit._spec.penalty.upper is not None)
    return ", ".join([*parts, "on standardised columns" if fit._spec.standardize else "on the columns as given"])


def fit_facts(fit: "Fit") -> dict[str, str]:
    findings, schema = fit._findings, fit._schema
    facts = data_facts(schema) | {
        "Penalty": _penalty(fit),
        "Lambda": f"{fit.lam:.4g}, {_RULES.get(fit._chosen_by, f'solved for {fit._chosen_by}')}",
        "Nonzero columns": f"{fit.nonzero:,} of {schema.p:,}",
        "Effective df": as_text(fit.df),
        "Deviance explained": f"{100 * fit.deviance_explained:z.2f}%",
    }
    if not schema.family.by_rows and schema.family.has_intercept:
        facts["Family"] = repr(fit.family)  # with what it estimated
    if schema.family.quadratic:
        facts["Noise level"] = f"{as_text(fit.sigma)} (root mean square residual)"
    if (held := findings.held_out) is not None:
        if held.fraction is not None:
            facts["Fraction"] = f"{held.fraction:g} of the final L1 norm"
        facts[f"CV {held.metric}"] = f"{as_text(held.mean)} (standard error {as_text(held.se)}, {held.folds:,} folds)"
    if (found := findings.discoveries) is not None and found["selected"]:
        facts["Marginal FDR"] = (
            f"{found['mfdr']:.1%} (up to {found['expected_false']:.3g} of the "
            f"{found['selected']:,.0f} selected are expected by chance)"
        )
    return facts | {"KKT residual": f"{fit.kkt:.1e} (tolerance {fit._spec.tol:g})"}


def _shown(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.drop(columns="penalised").dropna(axis=1, how="all")
    rows = rows.astype({name: str for name in ("term", "class", "response") if name in rows})
    return rows.rename(columns=lambda name: _HEADERS.get(name, name.replace("_", " ")))


def largest(rows: pd.DataFrame, top: int) -> pd.DataFrame:
    """The rows with the largest standardised coefficients, an intercept before all."""
    return rows.iloc[np.argsort(-rows["standardized"].abs().fillna(np.inf).to_numpy(), kind="stable")[:top]]


def _capped(caption: str, count: int, top: int) -> str:
    return caption if count <= top else f"{caption} (the largest {top:,} of {count:,}; tidy() has all)"


def of_fit(fit: "Fit", top: int) -> Summary:
    findings, rows, top = fit._findings, fit.tidy(), options.count("top", top, 1)
    if findings.errors is not None:
        rows = rows.drop(columns=["standardized", "conf_low", "conf_high"]).loc[largest(rows, top).index]
        rows = rows.sort_index().rename(columns={"statistic": "z" if findings.errors[1] == np.inf else "t"})
        tables = {_capped("Coefficients", len(findings.errors[0]), top): _shown(rows)}
    else:
        parts = {
            "Selected terms" if findings.selects else "Terms": rows[rows["penalised"] & (rows["estimate"] != 0)],
            "Unpenalised terms": rows[~rows["penalised"]],
        }
        tables = {_capped(name, len(part), top): _shown(largest(part, top)) for name, part in parts.items()}
    title = "Unpenalised fit" if findings.unpenalised else f"{findings.title} fit"
    return Summary(title, fit_facts(fit), tables, tuple(_notes(fit)))


def _notes(fit: "Fit") -> list[str]:
    findings, ratio = fit._findings, ratio_column(fit._schema)
    if findings.errors is not None:
        aliased = ["A term without a standard error is constant, excluded or collinear with others."]
        holds = "The tests hold only if these columns were chosen without looking at the response."
        return [holds, *aliased * bool(np.isnan(findings.errors[0]).any())]
    notes = []
    if fit.nonzero:
        notes.append("A standardised coefficient is the effect of one standard deviation of its column.")
        notes += [f"Each {fit._schema.family.ratio_name} is for one unit of its column."] * bool(ratio)
    if findings.unpenalised:
        return [*notes, f"There are no standard errors, because {findings.why_no_errors}."]
    if not fit.nonzero:
        return ["No column is selected at this lambda."]
    if findings.selects and findings.why_no_mfdr:
        notes.append(f"The marginal false discovery rate is left out, because {findings.why_no_mfdr}.")
    elif findings.selects:
        notes.append("The marginal false discovery rate errs high when many columns carry signal.")
    cause = "selection" if findings.selects else "shrinkage"
    return [*notes, f"Ordinary p-values are not valid after {cause}, so none are shown."]
