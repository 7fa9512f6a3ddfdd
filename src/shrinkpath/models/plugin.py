"""What a Gaussian lasso offers through the plug-in penalty: a fit, and a treatment's effect."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.samples import require_rows
from shrinkpath.errors import DataError, some
from shrinkpath.fitting.method import Method
from shrinkpath.inference import treatment
from shrinkpath.inference.classical import wald_table
from shrinkpath.inference.plugin import PluginLasso
from shrinkpath.resampling.splits import cluster_codes
from shrinkpath.results.fit import Fit
from shrinkpath.results.training import Origin, Training


def _plugin_lasso(data: Dataset, method: Method, subject: str, cluster: Any = None) -> PluginLasso:
    data.schema.family.require_least_squares(subject)
    if method.title != "lasso" or method.spec.penalty.bounded:
        raise DataError(f"{subject} rests on the theory of the plain lasso. Use Lasso, without groups or bounds.")
    rows = require_rows(data.sample, subject)
    return PluginLasso(rows, method.spec, None if cluster is None else cluster_codes(data, cluster))


def fit(data: Dataset, method: Method) -> Fit:
    with data.working():
        lasso = _plugin_lasso(data, method, 'at="plugin"')
        chosen = lasso.select(lasso.sample.y[0], excluded=np.arange(0))
        spec = replace(lasso.spec, penalty=replace(lasso.spec.penalty, factors=chosen.factors))
        fitter = replace(method, spec=spec).bind(data.sample, 1)
        point = fitter.solve(np.array([chosen.lam])).complete().take([0])
    training = Training(data, fitter, point)
    return Fit(training.estimate(Origin("plugin", point)), training)


def outside_the_model(data: Dataset, names: list) -> list[str]:
    """Those that name columns of a formula's frame, but nothing in the model."""
    if data.schema.encoder is None:
        return []
    known = {*data.schema.names, *data.schema.terms}
    return [name for name in names if name in data.table.columns and not {name, f"`{name}`"} & known]


def treatment_effect(
    data: Dataset, method: Method, term: Any, cluster: Any, instruments: list | None, level: float
) -> pd.DataFrame:
    schema = data.schema
    columns = options.named_columns(schema, "term", term)
    names = [schema.names[j] for j in columns]
    if not names:
        raise DataError("term must name the treatment.")
    with data.working():
        lasso = _plugin_lasso(data, method, "treatment_effect()", cluster)
        if instruments is None:
            found = treatment.double_selection(lasso, columns, names)
        else:
            levers = options.named_columns(schema, "instruments", instruments)
            if len(levers) < len(columns) or np.isin(levers, columns).any():
                raise DataError(f"instruments must name at least one other column for each of {some(names)}.")
            found = treatment.instrumented(lasso, columns, levers, names)
    table = pd.DataFrame({"term": names, "estimate": found.estimates})
    return table.join(wald_table(found.estimates, found.errors, found.test_df, level)).assign(
        controls=len(found.controls)
    )
