"""What a fit's plots show."""

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.data.predictions import coefficient_array
from shrinkpath.data.samples import RowSample
from shrinkpath.data.schema import Schema
from shrinkpath.families import Family
from shrinkpath.report import effect_plots, fit_plots
from shrinkpath.results import terms
from shrinkpath.results.effects import TermEffect
from shrinkpath.results.estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def coefficients(ax: "Axes | None", estimate: Estimate, top: int) -> "Axes":
    schema, parts = estimate.schema, []
    for output, coefs in enumerate(coefficient_array(schema, estimate.point)[0]):
        shown = terms.readable(schema, coefs, estimate.deviation, merged=True)
        sizes = pd.Series(shown.standardised, shown.names).dropna().loc[lambda sizes: sizes != 0]
        parts.append(sizes.set_axis([terms.with_output(schema, str(name), output) for name in sizes.index]))
    values = pd.concat(parts).sort_values(key=abs, ascending=False, kind="stable")
    return fit_plots.bars(ax, values.iloc[:top], terms.size_label(schema, top, len(values)))


def typical_survival(family: Family, rows: RowSample, predictor: np.ndarray, times: Any) -> pd.DataFrame:
    """Curves at low, median and high risk among the training rows; with strata, each one's median."""
    eta = pd.Series(predictor[0, 0])[rows.weights > 0]
    if rows.outcome.strata is None:
        risks, strata = eta.quantile([0.1, 0.5, 0.9]), None
        names = [f"risk at the {share:.0%}".replace("%", "th percentile") for share in risks.index]
    else:
        risks = eta.groupby(np.asarray(rows.outcome.strata)[eta.index]).median()
        strata, names = pd.Categorical(risks.index), [f"{name}, median risk" for name in risks.index]
    return family.survival(risks.to_numpy(), strata, times).set_axis(names)


def effect(ax: "Axes | None", schema: Schema, term: TermEffect) -> "Axes":
    """The number, or else the factor with the most levels, runs across. The others give a line each."""
    scales = term.scales
    place = len(scales) - 1 if term.curve is not None else int(np.argmax(term.shape))
    across = scales[place]
    others = {scale.name: scale.levels or scale.written for scale in scales if scale is not across}
    if schema.outputs > 1:
        others = {schema.family.output_name: list(schema.labels or ())} | others
    names = pd.Index([", ".join(map(str, line)) for line in itertools.product(*others.values())])
    effects = np.moveaxis(term.effect.reshape(-1, *term.shape), place + 1, -1).reshape(-1, len(across))
    places = pd.Index(list(map(str, across.levels or ()))) if across.values is None else across.places
    curves = pd.DataFrame(effects, names.rename(", ".join(others)), places.rename(across.name))

    volume, amounts = None, term.rows if term.exposure is None else term.exposure
    if amounts is not None:
        totals = np.moveaxis(amounts.reshape(term.shape), place, -1).reshape(-1, len(across)).sum(axis=0)
        volume = pd.Series(totals, name="rows" if term.exposure is None else "exposure")
    style = "levels" if across.values is None else "curve" if across.levels is None else "steps"
    return effect_plots.effect(ax, effect_plots.Picture(curves, style, term.term, schema.family.ratio_name, volume))
