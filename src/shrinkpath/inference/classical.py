"""Standard errors and tests for a fit without a penalty."""

from typing import cast

import numpy as np
import pandas as pd

from shrinkpath import costs
from shrinkpath.data.points import Points
from shrinkpath.data.samples import LikelihoodSample, require_rows
from shrinkpath.families.partial_likelihood import PartialLikelihood
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.traces import spectrum
from shrinkpath.inference.dispersion import estimated_dispersion, known_dispersion
from shrinkpath.inferences import Inference


def why_not(fitter: Fitter) -> str | None:
    """Why an unpenalised fit has no classical table."""
    objective = fitter.objective
    reasons = {
        "the coefficients have bounds": objective.penalty.bounded,
        "the rows do not outnumber the columns": objective.is_wide,
        f"there are more than {costs.TRACE_ONCE:,} columns": objective.penalty.size > costs.TRACE_ONCE,
        "there are no coefficients": objective.penalty.size == 0,
        "unequal weights call for robust ones, which need the rows in memory": (
            objective.sample.in_memory is None and needs_sandwich(objective)
        ),
    }
    return fitter.why_not(Inference.STANDARD_ERRORS) or next(filter(reasons.get, reasons), None)


def _weights_are_information(objective: Objective) -> bool:
    """Whether to take the weights at face value, as R does: as trials, exposures or counts of observations."""
    family = objective.family
    if not family.fixed_dispersion:
        return False
    weighting = cast(LikelihoodSample, objective.sample).weighting
    if weighting.counted or not family.by_rows:
        return weighting.whole
    return not weighting.lowest == weighting.highest == 1  # shares or rates of unknown totals have a dispersion


def needs_sandwich(objective: Objective) -> bool:
    """Whether the weights are sampling weights.

    The variance of a class, a count or a survival time follows from its mean, so its weight cannot be a precision.
    """
    if not objective.family.fixed_dispersion or _weights_are_information(objective):
        return False
    return not cast(LikelihoodSample, objective.sample).weighting.equal


def standard_errors(objective: Objective, point: Points) -> tuple[np.ndarray, float]:
    """For each coefficient, the intercept first, and the tests' degrees of freedom. NaN where aliased."""
    scaling, statistics = objective.scaling, objective.sample.statistics
    columns, center, unit, intercept = scaling.columns, scaling.center, scaling.unit, scaling.intercept
    theta = objective.theta(point)[0]
    information = objective.solver.problem.restrict(np.arange(len(theta))).hessian(theta, expected=True)
    scale = information.diagonal() ** -0.5
    values, vectors = spectrum(information * np.outer(scale, scale))
    # Each row is one reported coefficient as a combination of the solver's.
    contrasts = np.eye(len(theta))
    contrasts[: len(columns)] /= unit[:, None]
    if intercept:
        contrasts[-1, :-1] = -center / unit
    contrasts *= scale
    projected = contrasts @ vectors
    estimable = (projected**2).sum(axis=1) > (1 - 1e-8) * (contrasts**2).sum(axis=1)
    robust = needs_sandwich(objective)
    known = 1.0 if _weights_are_information(objective) else known_dispersion(objective)
    if robust:
        variances = _sandwich_variances(objective, point, projected / values @ vectors.T * scale)
    else:
        noise = known or estimated_dispersion(objective, point, len(values))
        variances = projected**2 @ (noise / statistics.weight / values)
    errors = np.full(intercept + len(statistics.mean), np.nan)
    errors[np.append(columns + intercept, 0)[: len(theta)]] = np.where(estimable, np.sqrt(variances), np.nan)
    return errors, np.inf if robust or known else statistics.n - len(values)


def _sandwich_variances(objective: Objective, point: Points, influence: np.ndarray) -> np.ndarray:
    """Each row of `influence` says how far one coefficient moves with the gradient."""
    rows = require_rows(objective.sample, "A robust standard error")
    design = rows.row_problem(objective.scaling, rows.statistics.weight).design
    likelihood, eta = objective.family.likelihood(rows.outcome, rows.statistics.weight), rows.predictor(point)
    # Each of a row's m copies has 1/m of its score.
    per_copy = 1 / np.maximum(rows.outcome.copies, 1)
    if isinstance(likelihood, PartialLikelihood):
        scores = likelihood.score_residuals(eta[0], design.dense())
        products = scores * per_copy @ scores.T
    else:
        products = design.gram(likelihood.evaluate(eta)[1][0, 0] ** 2 * per_copy)
    return np.vecdot(influence @ products, influence)


def wald_table(estimates: np.ndarray, errors: np.ndarray, df: float | np.ndarray, level: float) -> pd.DataFrame:
    """Two-sided tests and intervals, from Student's t, or the normal if `df` is infinite."""
    from scipy import special  # slow to import

    tail = (1 + level) / 2
    with np.errstate(all="ignore"):
        statistic = estimates / errors
        reach = errors * np.where(df == np.inf, special.ndtri(tail), special.stdtrit(df, tail))
    below = np.where(df == np.inf, special.ndtr(-abs(statistic)), special.stdtr(df, -abs(statistic)))
    return pd.DataFrame(
        {
            "std_error": errors,
            "statistic": statistic,
            "p_value": 2 * below,
            "conf_low": estimates - reach,
            "conf_high": estimates + reach,
        }
    )
