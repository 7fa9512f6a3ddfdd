"""The marginal false discovery rate (Breheny 2019; for other families, Miller and Breheny 2019).

A column enters when its gradient passes λ times its L1 weight. For a column that is independent of the
response and of the other columns the gradient is about normal, with the variance of its score.
"""

import numpy as np
import pandas as pd

from shrinkpath.inference.classical import dispersion
from shrinkpath.inference.freedom import intercept_count
from shrinkpath.inference.rows import fitted_predictor, require_rows, rows_of
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track


def why_not(engine: Engine) -> str | None:
    reasons = {
        "ridge selects nothing": engine.spec.penalty.l1_ratio == 0,
        "there are several classes or responses": engine.outputs > 1,
        "columns enter in groups": engine.penalty.grouped,
        "the penalty factors were learnt from the response": hasattr(engine, "pilot"),
        "the coefficients are rescaled": engine.inflation != 1,
        "it needs the rows in memory": not engine.family.quadratic and rows_of(engine.sample) is None,
    }
    return next(filter(reasons.get, reasons), None)


def selected_counts(engine: Engine, track: Track) -> np.ndarray:
    """The nonzero columns among the penalised."""
    factors = engine.spec.penalty.factors
    return (track.active & (True if factors is None else factors[track.columns] > 0)).sum(axis=1)


def false_discoveries(engine: Engine, track: Track) -> pd.DataFrame:
    """For each λ: the columns `selected`, the number `expected_false`, and their ratio `mfdr`."""
    from scipy import special  # slow to import

    count, blocks = len(engine.scaling.columns), engine.penalty.blocks
    l1 = blocks.l1[:count]
    tails = (l1 > 0) * (1 * (blocks.lower[:count] < 0) + (blocks.upper[:count] > 0))
    selected, expected = selected_counts(engine, track), np.zeros(len(track))
    for k, lam in enumerate(engine.lasso_lambdas(track)):
        point = track.take([k])
        noise = dispersion(engine, point, len(point.columns) + intercept_count(engine))
        spread = np.sqrt(noise * _information(engine, point) / engine.sample.statistics.weight)
        expected[k] = tails @ np.nan_to_num(special.ndtr(-lam * l1 / spread))
    expected = np.minimum(expected, selected)
    rate = expected / np.maximum(selected, 1)
    return pd.DataFrame({"lambda": track.lambdas, "selected": selected, "expected_false": expected, "mfdr": rate})


def _information(engine: Engine, point: Track) -> np.ndarray:
    """The variance of one row's score for each column, net of the intercept and of the dispersion."""
    (columns, _, unit, intercept, _), statistics = engine.scaling, engine.sample.statistics
    total, mean, deviation = 1.0, statistics.mean, statistics.deviation
    if not engine.family.quadratic:
        rows = require_rows(engine.sample, "The false discovery rate")
        likelihood = engine.family.likelihood(rows.outcome, statistics.weight)
        eta, used = fitted_predictor(rows, point), rows.weights > 0
        weights = np.where(used, likelihood.curvature(eta, expected=True)[0, 0], 0)
        total = weights.sum()
        mean, deviation = rows.design.moments(weights / total)
        if engine.family.fixed_dispersion:
            # Signal that shrinkage leaves in the residuals spreads a noise column's gradient further.
            total = max(total, (likelihood.evaluate(eta)[1][0, 0] ** 2 / rows.weights).sum(where=used))
    if engine.family.has_intercept and not intercept:
        deviation = np.hypot(deviation, mean)
    return total * (deviation[columns] / unit) ** 2
