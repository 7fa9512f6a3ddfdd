"""The loss and the constraint region of a model with two columns."""

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import DataError
from shrinkpath.inference.rows import require_rows
from shrinkpath.report.canvas import literal
from shrinkpath.report.fit_plots import Geometry
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track

_STEPS = 61


def geometry(engine: Engine, point: Track, names: list) -> Geometry:
    penalty, columns = engine.penalty, engine.scaling.columns
    if len(columns) != 2 or engine.outputs > 1 or penalty.by_coordinate(penalty.unpenalised)[:2].any():
        raise DataError("The constraint picture needs one response and exactly two columns, both penalised.")
    if engine.fixed_ridge:
        raise DataError("The rescaled elastic net solves no constrained problem. Use ElasticNet.")
    if not engine.family.quadratic:
        require_rows(engine.sample, "The constraint picture")
    free = engine.solve(np.zeros(1)).complete()
    best, shrunk = engine.theta(free)[0], engine.theta(point)[0]
    boundary = _boundary(engine, shrunk)
    # Room for the region, and for the contour around the unpenalised fit that touches it.
    reach = 1.2 * np.hypot(*(best - shrunk)[:2])
    seen = np.vstack([boundary, best[:2] - reach, best[:2] + reach])
    middle, half = (seen.max(axis=0) + seen.min(axis=0)) / 2, 0.6 * np.ptp(seen, axis=0).max() or 1.0
    grid = np.array(np.meshgrid(*np.linspace(middle - half, middle + half, _STEPS).T))
    loss = _profile(engine, grid.reshape(2, -1).T, best).reshape(_STEPS, _STEPS)
    unit = 1.0 if engine.spec.standardize else engine.lambda_unit
    kind = "standardised coefficient" if engine.spec.standardize else "coefficient"
    return Geometry(
        [f"{literal(names[j])} ({kind})" for j in columns],
        f"{engine.title.lower()} fit",
        grid * unit,
        loss,
        np.append(free.loss, point.loss),
        boundary * unit,
        best[:2] * unit,
        shrunk[:2] * unit,
    )


def _boundary(engine: Engine, theta: np.ndarray) -> np.ndarray:
    """Where the penalty equals its value at θ. Along a ray it is a r + b r²."""
    penalty, angles = engine.penalty, np.linspace(0, 2 * np.pi, 361)
    rays = np.zeros((len(angles), len(theta)))
    rays[:, 0], rays[:, 1] = np.cos(angles), np.sin(angles)
    sizes = penalty.norms(np.vstack([rays, theta]))
    a, b = sizes @ penalty.blocks.l1, sizes**2 @ penalty.blocks.l2 / 2
    level = a[-1] + b[-1]
    radii = np.nan_to_num(2 * level / (a + np.sqrt(a * a + 4 * b * level)))[:-1]
    return (rays * radii[:, None]).clip(penalty.blocks.lower, penalty.blocks.upper)[:, :2]


def _profile(engine: Engine, slopes: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The loss at each pair of slopes, with the intercept at its best."""
    view, losses = engine.solver.problem.restrict(np.arange(len(best))), []
    steps = 8 if engine.scaling.intercept and not engine.family.quadratic else 0
    for part in parallel.runs(len(slopes), 1 + len(slopes) * engine.sample.statistics.n // 1_000_000):
        theta = np.tile(best, (len(slopes[part]), 1))
        theta[:, :2] = slopes[part]
        loss, gradient = view.evaluate(theta)
        curvature = view.hessian(best)[-1, -1] if steps else 1.0
        for _ in range(steps):  # the secant method
            move = np.nan_to_num(-gradient[:, -1] / curvature).clip(-2, 2)
            theta[:, -1] += move
            before, (loss, gradient) = gradient, view.evaluate(theta)
            secant = (gradient - before)[:, -1] / move
            curvature = np.where(secant > 0, secant, curvature)
        losses.append(loss)
    loss = np.concatenate(losses)
    return np.where(np.isfinite(loss), loss, loss.max(where=np.isfinite(loss), initial=0))
