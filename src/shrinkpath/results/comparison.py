"""Several fits side by side."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.predictions import coefficient_array
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import SIZE
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.resampling.paired import paired_differences
from shrinkpath.results import terms
from shrinkpath.results.cross_validation import CrossValidation, fold_scores
from shrinkpath.results.fit import Fit, estimate_of
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.posterior import Posterior, draws_of, readable_medians
from shrinkpath.results.summaries import capitalised
from shrinkpath.results.trends import TrendFit


class Comparison(Immutable):
    """What `compare` returns. It prints as its summary."""

    def __init__(self, fits: Mapping[str, Fit | Posterior]) -> None:
        self._fits = fits

    def tidy(self) -> pd.DataFrame:
        """Every fit's `tidy()`, stacked, with a first column `model`."""
        stacked = pd.concat({name: fit.tidy() for name, fit in self._fits.items()}, names=["model", "row"])
        return stacked.reset_index("model").reset_index(drop=True)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each fit: its penalty, size, share of deviance and cross-validated score."""
        return pd.DataFrame([_facts(fit) for fit in self._fits.values()], pd.Index(list(self._fits), name="model"))

    @property
    def coefs(self) -> pd.DataFrame:
        """A row for each term or fused level and a column for each fit, NaN where a model lacks the term."""
        return self._side_by_side(scaled=False)

    def _side_by_side(self, scaled: bool) -> pd.DataFrame:
        columns = {}
        for name, fit in self._fits.items():
            if isinstance(fit, TrendFit):  # what it selects is its knots
                columns[name] = fit.knots.abs().reindex(fit.coef.index, fill_value=0) if scaled else fit.coef
                continue
            if isinstance(fit, Posterior):
                schema, readable = draws_of(fit).schema, readable_medians(fit)
            else:
                estimate = estimate_of(fit)
                schema, coefs = estimate.schema, coefficient_array(estimate.schema, estimate.point)[0]
                # Fits merge different levels, so only single ones line up.
                readable = terms.readable(schema, coefs, estimate.deviation, merged=False)
            values = np.nan_to_num(np.abs(readable.standardised), nan=np.inf) if scaled else readable.values
            labels = readable.names
            if schema.outputs > 1:
                labels = pd.Index([terms.with_output(schema, x, k) for k in range(schema.outputs) for x in labels])
            columns[name] = pd.Series(values.ravel(), labels)
        return pd.concat(columns, axis=1, sort=False).rename_axis("term")

    def summary(self, top: int = 30) -> Summary:
        """The facts, and the `top` largest terms that any fit selects."""
        sizes = self._side_by_side(scaled=True).max(axis=1).to_numpy()
        count, top = int(np.count_nonzero(sizes)), options.count("top", top, 1)
        coefs = self.coefs.iloc[np.sort(np.argsort(-sizes, kind="stable")[: min(top, count)])]
        caption = "Coefficients" if count <= top else f"Coefficients (the largest {top:,} of {count:,}; coefs has all)"
        facts = self.table.astype(object).map(as_text).T.rename(index=lambda name: name.replace("_", " "))
        tables = {
            "Fits": facts.reset_index(names="", allow_duplicates=True),
            caption: coefs.rename(index=str).reset_index(allow_duplicates=True),
        }
        note = "A zero is a term that the fit dropped, and a blank one that its model does not have."
        return Summary("Comparison", {}, tables, (note,))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()


def _posterior_facts(posterior: Posterior) -> dict[str, object]:
    draws = draws_of(posterior)
    return {
        "penalty": draws.title,
        "family": repr(draws.schema.family),
        "rows": draws.schema.rows_used,
        "lambda": posterior.lam,
        "chosen_by": "given" if draws.lam_is_fixed else "posterior median",
        "nonzero": int(np.count_nonzero(posterior.coef.to_numpy()[draws.schema.intercept :])),
        "deviance_explained": draws.deviance_explained,
    }


def _facts(fit: Fit | Posterior) -> dict[str, object]:
    if isinstance(fit, Posterior):
        return _posterior_facts(fit)
    estimate = estimate_of(fit)
    facts = {
        "penalty": capitalised(estimate.description.title),
        "family": repr(estimate.schema.family),
        "rows": estimate.schema.rows_used,
        "lambda": fit.lam,
        "chosen_by": estimate.chosen_by,
        "l1_ratio": fit.l1_ratio,
        "gamma": fit.gamma,
        "nonzero": fit.nonzero,
        "df": fit.df,
        "deviance_explained": fit.deviance_explained,
    }
    if estimate.axis == SIZE.name:  # `nonzero` is its size
        del facts["lambda"], facts["l1_ratio"], facts["gamma"]
    held = estimate.held_out
    return facts | ({} if held is None else {f"cv_{held.metric}": held.mean, f"cv_{held.metric}_se": held.se})


class PairedComparison(Comparison):
    """Cross-validations on the same folds. What the folds have in common cancels from their differences."""

    def __init__(self, results: dict[str, CrossValidation], at: str) -> None:
        super().__init__({name: result.at(at) for name, result in results.items()})
        self._differences = paired_differences({name: fold_scores(result, at) for name, result in results.items()})

    @property
    def table(self) -> pd.DataFrame:
        """As for fits, and each score's `difference` from the first model's, with its `difference_se`."""
        return super().table.join(self._differences)

    def summary(self, top: int = 30) -> Summary:
        """The facts and differences, and the `top` largest terms that any fit selects."""
        summary = super().summary(top)
        note = (
            "The difference is a model's cross-validated score less the first model's, on the same folds. "
            "One within about two standard errors of zero may be chance."
        )
        return replace(summary, notes=(note, *summary.notes))


def compare(
    *models: Fit | Posterior | CrossValidation, at: str = "min", **named: Fit | Posterior | CrossValidation
) -> Comparison:
    """Fits and posteriors side by side: `compare(a, b)`, or with names of your own, `compare(lasso=a, ridge=b)`.

    Cross-validations on the same folds give their fits `at` "min" or "1se", with paired differences of the score.
    """
    everything = {f"fit {number}": model for number, model in enumerate(models, 1)} | named
    results = {name: model for name, model in everything.items() if isinstance(model, CrossValidation)}
    fits = {name: model for name, model in everything.items() if isinstance(model, Fit | Posterior)}
    if not everything or len(everything) not in (len(results), len(fits)):
        raise DataError(
            "compare takes one or more Fits or Posteriors, or cross-validations. Get a Fit from a path with at()."
        )
    return PairedComparison(results, at) if results else Comparison(fits)
