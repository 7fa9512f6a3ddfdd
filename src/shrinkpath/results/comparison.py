"""Several fits side by side."""

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.results.fit import Fit, estimate_of
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.summaries import capitalised


class Comparison(Immutable):
    """What `compare` returns. It prints as its summary."""

    def __init__(self, fits: dict[str, Fit]) -> None:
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
        """A row for each term and a column for each fit, NaN where a model lacks the term."""
        return self._side_by_side(scaled=False)

    def _side_by_side(self, scaled: bool) -> pd.DataFrame:
        columns = {}
        for name, fit in self._fits.items():
            coef = fit.coef
            if scaled:
                estimate = estimate_of(fit)
                sizes = np.append(np.nan, estimate.deviation) if estimate.schema.intercept else estimate.deviation
                coef = coef.mul(sizes, axis=0).abs().fillna(np.inf)
            if isinstance(coef, pd.DataFrame):
                labels = [f"{term} ({output})" for output in coef.columns for term in coef.index]
                coef = pd.Series(coef.to_numpy().T.ravel(), labels)
            columns[name] = coef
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


def _facts(fit: Fit) -> dict[str, object]:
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
    held = estimate.held_out
    return facts | ({} if held is None else {f"cv_{held.metric}": held.mean, f"cv_{held.metric}_se": held.se})


def compare(*fits: Fit, **named: Fit) -> Comparison:
    """Fits side by side: `compare(a, b)`, or with names of your own, `compare(lasso=a, ridge=b)`."""
    everything = {f"fit {number}": fit for number, fit in enumerate(fits, 1)} | named
    if not everything or not all(isinstance(fit, Fit) for fit in everything.values()):
        raise DataError("compare takes one or more Fits. Get one from a path or a cross-validation with at().")
    return Comparison(everything)
