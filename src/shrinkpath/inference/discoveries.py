"""Local false discovery rates (Miller and Breheny 2023), and their sum over the selected columns.

A column's z statistic is its score in the fit that leaves its own coefficient out. For a column that is independent
of the response and of the other columns, z is about standard normal. Its local rate is the share of the columns with
such a z that this null density accounts for.
"""

import numpy as np
import pandas as pd

from shrinkpath.data.points import Points
from shrinkpath.data.samples import require_rows
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.inference.dispersion import dispersion, known_dispersion
from shrinkpath.inferences import Inference

# The statistics are rounded to this share of the bandwidth, so that the density's cost does not grow with p.
_BIN_WIDTH = 1 / 64
# Past this z the normal density is below the smallest float.
_CERTAIN = 40.0
# Columns are made dense in batches of about this many numbers.
_BATCH = 4_000_000


def why_not(fitter: Fitter) -> str | None:
    objective = fitter.objective
    reasons = {
        "ridge selects nothing": not objective.spec.penalty.selects,
        "columns enter in groups": objective.penalty.grouped,
        "the steps of a fused term are nested": bool(objective.sample.statistics.steps),
        "it needs the rows in memory": not objective.family.quadratic and objective.sample.in_memory is None,
    }
    return fitter.why_not(Inference.FALSE_DISCOVERIES) or next(filter(reasons.get, reasons), None)


def false_discoveries(fitter: Fitter, points: Points) -> pd.DataFrame:
    """For each λ: the columns `selected`, the number `expected_false`, and their ratio `mfdr`."""
    rates = [local_rates(fitter.objective, points.take([k])) for k in range(len(points))]
    selected = np.array([np.count_nonzero(~np.isnan(local)) for local in rates])
    expected = np.array([np.nansum(local) for local in rates])
    rate = expected / np.maximum(selected, 1)
    return pd.DataFrame({"lambda": points.lambdas, "selected": selected, "expected_false": expected, "mfdr": rate})


def local_rates(objective: Objective, point: Points) -> np.ndarray:
    """For each of the point's columns: the chance that it is noise. NaN for one that is not penalised."""
    columns = objective.scaling.columns
    candidates = objective.spec.penalty.penalised(columns)
    selected = candidates & np.isin(columns, point.columns)
    rates = np.full(len(point.columns), np.nan)
    if selected.any():
        z = z_statistics(objective, point)
        rates[np.searchsorted(point.columns, columns[selected])] = _null_shares(z[selected], z[candidates])
    return rates


def z_statistics(objective: Objective, point: Points) -> np.ndarray:
    """For each of the solver's columns."""
    statistics, count = objective.sample.statistics, len(objective.scaling.columns)
    theta = objective.theta(point)[0]
    gradient = objective.solver.point_at(0.0, theta).gradient
    size = len(point.columns) + objective.intercept_count
    information, inflation = _information(objective, point)
    # The other selected columns take this share of a noise column's information. Without it, every coefficient of a
    # nearly saturated fit would look certain.
    left = max(1 - len(point.columns) / statistics.n, 0)
    score = np.sqrt(left) * information * theta[:count] - gradient[:count]
    variance = dispersion(objective, point, size) * inflation * information / statistics.weight
    return np.nan_to_num(score / np.sqrt(variance), posinf=_CERTAIN, neginf=-_CERTAIN)


def _null_shares(wanted: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The normal density over a kernel estimate of the density of all z, at the wanted ones."""
    # Silverman's bandwidth. Every z carries noise of variance 1, so a smaller spread is an accident.
    quartile_spread = np.subtract(*np.quantile(z, [0.75, 0.25])) / 1.34
    spread = max(min(z.std(ddof=1), quartile_spread), 1.0) if len(z) > 1 else 1.0
    bandwidth = 0.9 * spread * len(z) ** -0.2
    bins, counts = np.unique(np.round(z / bandwidth / _BIN_WIDTH), return_counts=True)
    shares = np.zeros(len(wanted))
    for k in np.flatnonzero(np.abs(wanted) < _CERTAIN):
        # Both densities are in units of the normal's peak, which a density of signal plus noise cannot exceed.
        density = counts @ _bell(bins * _BIN_WIDTH - wanted[k] / bandwidth) / (len(z) * bandwidth)
        shares[k] = min(_bell(wanted[k]) / min(density, 1), 1)
    return shares


def _bell(x: np.ndarray) -> np.ndarray:
    return np.exp(-(x**2) / 2)


def _information(objective: Objective, point: Points) -> tuple[np.ndarray, float]:
    """One row's information about each column, net of the intercept; and how far the scores' variance exceeds it."""
    scaling, statistics, family = objective.scaling, objective.sample.statistics, objective.family
    total, inflation = 1.0, 1.0
    mean, deviation = statistics.mean, statistics.deviation
    if not family.quadratic:
        rows = require_rows(objective.sample, "The false discovery rate")
        likelihood = family.likelihood(rows.outcome, statistics.weight)
        eta, used = rows.predictor(point), rows.weights > 0
        weights = np.where(used, likelihood.curvature(eta, expected=True)[0, 0], 0)
        total = weights.sum()
        mean, deviation = rows.design.moments(weights / total)
        if not family.by_rows:
            # A column counts only as far as it varies within risk sets.
            width = max(_BATCH // len(used), 1)
            for first in range(0, len(point.columns), width):
                batch = point.columns[first : first + width]
                centred = rows.design.standardized(batch, mean[batch], np.ones(len(batch)), ones=False).dense()
                between = np.square(likelihood.centring(eta[0], centred, len(used))).sum(axis=1) / total
                deviation[batch] = np.sqrt(np.maximum(deviation[batch] ** 2 - between, 0))
        if known_dispersion(objective) is not None:
            # Overdispersion, and signal that shrinkage leaves in the residuals, spread a noise column's score further.
            observed = (likelihood.evaluate(eta)[1][0, 0] ** 2 / rows.weights).sum(where=used)
            inflation = max(observed / total, 1.0)
    if family.has_intercept and not scaling.intercept:
        deviation = np.hypot(deviation, mean)
    return total * (deviation[scaling.columns] / scaling.unit) ** 2, inflation
