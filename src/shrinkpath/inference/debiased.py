"""The debiased lasso (Zhang and Zhang 2014; van de Geer, Bühlmann, Ritov and Dezeure 2014).

Each coefficient takes one Newton step along z, the part of its column that the others do not explain.
"""

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample, require_rows
from shrinkpath.errors import DataError
from shrinkpath.families import Gaussian
from shrinkpath.families.outcome import Outcome
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.traces import spectrum
from shrinkpath.inference.dispersion import dispersion
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

# The nodewise λ in units of √(log p / n). Smaller trades wider intervals for less bias.
_NODEWISE = 0.5


def debias(objective: Objective, point: Points, df: float, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Estimates and standard errors for these columns, in the data's units. NaN where there is none."""
    family, scaling = objective.family, objective.scaling
    columns, unit, intercept = scaling.columns, scaling.unit, scaling.intercept
    if objective.spec.penalty.l1_ratio == 0 or objective.penalty.bounded:
        raise DataError("Debiased intervals need a sparse fit without bounds. Use Lasso or ElasticNet.")
    rows = require_rows(objective.sample, "debiased()")
    n, total = rows.statistics.n, rows.statistics.weight
    design = rows.row_problem(objective.scaling, total).design
    likelihood, eta = family.likelihood(rows.outcome, total), rows.predictor(point)
    weights = likelihood.curvature(eta, expected=True)[0, 0]
    slopes = likelihood.evaluate(eta)[1][0, 0]
    noise = dispersion(objective, point, df + objective.intercept_count) / total
    theta, inverse = objective.theta(point)[0], None
    if design.p <= min(n / 2, costs.TRACE_EACH):
        values, vectors = spectrum(design.gram(weights))
        inverse = vectors / values @ vectors.T if len(values) == design.p else None

    def nodewise_residual(place: int, x: np.ndarray) -> np.ndarray:
        factors = np.full(rows.design.p, np.inf)
        factors[columns] = objective.penalty.by_coordinate(~objective.penalty.unpenalised)[: len(columns)]
        factors[columns[place]] = np.inf
        sample = RowSample(rows.design, Outcome(x[None], weights), Gaussian())
        lam = _NODEWISE * sample.statistics.y_deviation * np.sqrt(np.log(design.p + 1) / n)
        node = Objective(sample, Specification(ElasticNetPenalty(1.0, factors), intercept), 1).solve(lam).complete()
        return x - node.predictor(rows.design)[0, 0]

    def corrected(column: int) -> tuple[float, float]:
        if not len(places := (columns == column).nonzero()[0]):
            return np.nan, np.nan
        place, x = places[0], design.select(places).dense()[0]
        z = nodewise_residual(place, x) if inverse is None else design.dot(inverse[places])[0]
        overlap = z * weights @ x
        error = np.sqrt(noise * (z * z @ weights)) / abs(overlap)
        return (theta[place] - z @ slopes / overlap) / unit[place], error / unit[place]

    estimates, errors = np.reshape(parallel.map_over(corrected, wanted.tolist()), (-1, 2)).T
    return estimates, errors
