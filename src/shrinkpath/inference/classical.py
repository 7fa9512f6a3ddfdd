"""Standard errors and tests for a fit without a penalty."""

import numpy as np
import pandas as pd

from shrinkpath.inference.criteria import deviance, is_wide
from shrinkpath.inference.freedom import LARGEST_ONCE, spectrum
from shrinkpath.inference.rows import fitted_predictor, rows_of
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track


def is_unpenalised(engine: Engine, point: Track) -> bool:
    return bool(point.lambdas[0] == 0 or engine.penalty.unpenalised.all()) and not engine.fixed_ridge


def why_not(engine: Engine) -> str | None:
    """Why an unpenalised fit has no classical table."""
    reasons = {
        "the coefficients have bounds": engine.penalty.bounded,
        "there are several classes or responses": engine.outputs > 1,
        "the rows do not outnumber the columns": is_wide(engine),
        f"there are more than {LARGEST_ONCE:,} columns": engine.penalty.size > LARGEST_ONCE,
        "there are no coefficients": engine.penalty.size == 0,
    }
    return next(filter(reasons.get, reasons), None)


def dispersion(engine: Engine, point: Track, parameters: float) -> float:
    """Pearson's estimate, as R's glm has it; the deviance's when the rows are out of reach."""
    family, rows = engine.family, rows_of(engine.sample)
    if family.fixed_dispersion:
        return 1.0
    if (left := engine.sample.statistics.n - parameters) <= 0:
        return np.inf
    if family.quadratic or rows is None:
        return float(deviance(engine, point)[0] / left)
    mu = family.mean(fitted_predictor(rows, point))[0, 0]
    squares = rows.outcome.weights * (rows.outcome.y[0] - mu) ** 2 / family.variance(mu)
    return float(squares.sum(where=rows.weights > 0) / left)


def standard_errors(engine: Engine, point: Track) -> tuple[np.ndarray, float]:
    """For each coefficient, the intercept first, and the tests' degrees of freedom. NaN where aliased."""
    (columns, center, unit, intercept, _), statistics = engine.scaling, engine.sample.statistics
    theta = engine.theta(point)[0]
    information = engine.solver.problem.restrict(np.arange(len(theta))).hessian(theta, expected=True)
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
    variances = projected**2 @ (dispersion(engine, point, len(values)) / statistics.weight / values)
    errors = np.full(intercept + len(statistics.mean), np.nan)
    errors[np.append(columns + intercept, 0)[: len(theta)]] = np.where(estimable, np.sqrt(variances), np.nan)
    return errors, np.inf if engine.family.fixed_dispersion else statistics.n - len(values)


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
