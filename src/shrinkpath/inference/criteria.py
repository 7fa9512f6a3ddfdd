"""Information criteria along a path. Each is defined up to a constant, and smaller is better."""

import math

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.inference.freedom import degrees_of_freedom, intercept_count
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track

NAMES = ("aic", "aicc", "bic", "ebic", "cp", "gcv")


def deviance(engine: Engine, track: Track) -> np.ndarray:
    return 2 * np.maximum(track.loss, 0) * engine.sample.statistics.weight


def observations(engine: Engine) -> int:
    return engine.sample.statistics.n * (engine.outputs - engine.recentres)


def is_wide(engine: Engine) -> bool:
    """Whether the unpenalised fit would leave no residual degrees of freedom."""
    return len(engine.scaling.columns) + engine.scaling.intercept >= engine.sample.statistics.n


def has_cp(engine: Engine) -> bool:
    return engine.family.fixed_dispersion or not is_wide(engine)


def criterion(name: str, engine: Engine, track: Track, df: np.ndarray) -> np.ndarray:
    family, statistics = engine.family, engine.sample.statistics
    n, misfit, size = observations(engine), deviance(engine, track), df + intercept_count(engine)
    if name == "gcv":
        return np.where(size < n, misfit / n / (1 - size / n) ** 2, np.inf)
    if name == "cp":
        return misfit / _full_model_dispersion(engine) + 2 * size - n
    if not family.fixed_dispersion:  # profiled out, and counted as a parameter
        misfit, size = n * np.log(misfit / n), size + 1
    if name == "aic":
        return misfit + 2 * size
    if name == "aicc":
        return np.where(size + 1 < n, misfit + 2 * size * n / (n - size - 1), np.inf)
    # A partial likelihood's information grows with its events, not its rows.
    count = statistics.n if family.has_intercept else statistics.y_mean[-1] * statistics.weight
    bic = misfit + np.log(max(count, 1)) * size
    return bic if name == "bic" else bic + 2 * _log_model_count(engine, track)


def _log_model_count(engine: Engine, track: Track) -> np.ndarray:
    """The log of how many models have as many penalised columns, or groups, as each point."""
    spec, p = engine.spec.penalty, len(engine.sample.statistics.mean)
    units = np.arange(p) if spec.groups is None else spec.groups
    penalised = np.ones(p, bool) if spec.factors is None else spec.factors > 0
    total = len(np.unique(units[engine.scaling.columns[penalised[engine.scaling.columns]]]))
    sizes = [len(np.unique(units[track.columns[row]])) for row in track.active & penalised[track.columns]]
    return np.array([math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1) for k in sizes])


def _full_model_dispersion(engine: Engine) -> float:
    if not has_cp(engine):
        raise DataError(
            "Cp takes its noise level from the unpenalised fit, which needs more rows than columns. "
            'Use "ebic", "gcv" or cross-validation.'
        )
    if engine.family.fixed_dispersion:
        return 1.0
    plain = Engine(engine.sample, engine.spec, 1) if engine.fixed_ridge else engine
    full = plain.solve(np.zeros(1)).complete()
    residual_df = observations(engine) - degrees_of_freedom(plain, full)[0] - intercept_count(engine)
    return float(deviance(engine, full)[0] / residual_df)
