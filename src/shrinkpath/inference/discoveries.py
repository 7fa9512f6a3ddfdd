"""The marginal false discovery rate (Breheny 2019; for other families, Miller and Breheny 2019).

A column enters when its gradient passes λ times its L1 weight. For a column that is independent of the
response and of the other columns the gradient is about normal, with the variance of its score.
"""

import numpy as np
import pandas as pd

from shrinkpath.data.points import Points
from shrinkpath.data.samples import require_rows
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.inference.dispersion import dispersion
from shrinkpath.inferences import Inference


def why_not(fitter: Fitter) -> str | None:
    objective = fitter.objective
    reasons = {
        "ridge selects nothing": not objective.spec.penalty.selects,
        "columns enter in groups": objective.penalty.grouped,
        "it needs the rows in memory": not objective.family.quadratic and objective.sample.in_memory is None,
    }
    return fitter.why_not(Inference.FALSE_DISCOVERIES) or next(filter(reasons.get, reasons), None)


def selected_counts(objective: Objective, points: Points) -> np.ndarray:
    """The nonzero columns among the penalised."""
    factors = objective.spec.penalty.factors
    return (points.active & (True if factors is None else factors[points.columns] > 0)).sum(axis=1)


def false_discoveries(fitter: Fitter, points: Points) -> pd.DataFrame:
    """For each λ: the columns `selected`, the number `expected_false`, and their ratio `mfdr`."""
    from scipy import special  # slow to import

    objective = fitter.objective
    count, blocks = len(objective.scaling.columns), objective.penalty.blocks
    l1 = blocks.l1[:count]
    tails = (l1 > 0) * (1 * (blocks.lower[:count] < 0) + (blocks.upper[:count] > 0))
    selected, expected = selected_counts(objective, points), np.zeros(len(points))
    for k, lam in enumerate(fitter.objective_lambdas(points)):
        point = points.take([k])
        noise = dispersion(objective, point, len(point.columns) + objective.intercept_count)
        spread = np.sqrt(noise * _information(objective, point) / objective.sample.statistics.weight)
        expected[k] = tails @ np.nan_to_num(special.ndtr(-lam * l1 / spread))
    expected = np.minimum(expected, selected)
    rate = expected / np.maximum(selected, 1)
    return pd.DataFrame({"lambda": points.lambdas, "selected": selected, "expected_false": expected, "mfdr": rate})


def _information(objective: Objective, point: Points) -> np.ndarray:
    """The variance of one row's score for each column, net of the intercept and of the dispersion."""
    scaling, statistics = objective.scaling, objective.sample.statistics
    columns, unit, intercept = scaling.columns, scaling.unit, scaling.intercept
    total, mean, deviation = 1.0, statistics.mean, statistics.deviation
    if not objective.family.quadratic:
        rows = require_rows(objective.sample, "The false discovery rate")
        likelihood = objective.family.likelihood(rows.outcome, statistics.weight)
        eta, used = rows.predictor(point), rows.weights > 0
        weights = np.where(used, likelihood.curvature(eta, expected=True)[0, 0], 0)
        total = weights.sum()
        mean, deviation = rows.design.moments(weights / total)
        if objective.family.fixed_dispersion:
            # Signal that shrinkage leaves in the residuals spreads a noise column's gradient further.
            total = max(total, (likelihood.evaluate(eta)[1][0, 0] ** 2 / rows.weights).sum(where=used))
    if objective.family.has_intercept and not intercept:
        deviation = np.hypot(deviation, mean)
    return total * (deviation[columns] / unit) ** 2
