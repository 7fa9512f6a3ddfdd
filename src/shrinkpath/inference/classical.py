"""Standard errors and tests for a fit without a penalty."""

import numpy as np
import pandas as pd

from shrinkpath import costs
from shrinkpath.data.points import Points
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.traces import spectrum
from shrinkpath.inference.dispersion import estimated_dispersion
from shrinkpath.inferences import Inference


def why_not(fitter: Fitter) -> str | None:
    """Why an unpenalised fit has no classical table."""
    objective = fitter.objective
    reasons = {
        "the coefficients have bounds": objective.penalty.bounded,
        "the rows do not outnumber the columns": objective.is_wide,
        f"there are more than {costs.TRACE_ONCE:,} columns": objective.penalty.size > costs.TRACE_ONCE,
        "there are no coefficients": objective.penalty.size == 0,
    }
    return fitter.why_not(Inference.STANDARD_ERRORS) or next(filter(reasons.get, reasons), None)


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
    # As in R's glm, a family that fixes the dispersion takes the weights at face value.
    dispersion = 1.0 if objective.family.fixed_dispersion else estimated_dispersion(objective, point, len(values))
    variances = projected**2 @ (dispersion / statistics.weight / values)
    errors = np.full(intercept + len(statistics.mean), np.nan)
    errors[np.append(columns + intercept, 0)[: len(theta)]] = np.where(estimable, np.sqrt(variances), np.nan)
    return errors, np.inf if objective.family.fixed_dispersion else statistics.n - len(values)


def wald_table(estimates: np.ndarray, errors: np.ndarray, df: float, level: float) -> pd.DataFrame:
    """Two-sided tests and intervals, from Student's t, or the normal if `df` is infinite."""
    from scipy import special  # slow to import

    tail = (1 + level) / 2
    with np.errstate(all="ignore"):
        statistic = estimates / errors
        reach = errors * (special.ndtri(tail) if df == np.inf else special.stdtrit(df, tail))
    below = special.ndtr(-abs(statistic)) if df == np.inf else special.stdtr(df, -abs(statistic))
    return pd.DataFrame(
        {
            "std_error": errors,
            "statistic": statistic,
            "p_value": 2 * below,
            "conf_low": estimates - reach,
            "conf_high": estimates + reach,
        }
    )
