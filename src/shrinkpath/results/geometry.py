"""The loss and the constraint region of a model with two columns."""

import numpy as np

from shrinkpath import parallel
from shrinkpath.data.points import Points
from shrinkpath.data.samples import require_rows
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.objective import Objective
from shrinkpath.inferences import Inference
from shrinkpath.report.canvas import literal
from shrinkpath.report.fit_plots import Geometry

_STEPS = 61
# The intercept is profiled out by this many secant steps, for this many linear predictors at a time.
_SECANT_STEPS, _AT_ONCE = 8, 1_000_000


def geometry(fitter: Fitter, point: Points, names: list) -> Geometry:
    """The picture, in the coefficients that are penalised."""
    objective = fitter.objective
    columns, scale = objective.scaling.columns, objective.scaling.penalty_scale
    if len(columns) != 2 or objective.outputs > 1 or not objective.spec.penalty.penalised(columns).all():
        raise DataError("The constraint picture needs one response and exactly two columns, both penalised.")
    fitter.require(Inference.CONSTRAINT_PICTURE)
    if not objective.family.quadratic:
        require_rows(objective.sample, "The constraint picture")
    free = fitter.solve(np.zeros(1)).complete()
    free_theta, theta = objective.theta(free)[0], objective.theta(point)[0]
    best, shrunk = free_theta[:2] * scale, theta[:2] * scale
    boundary = _boundary(objective, theta) * scale
    # Room for the region, and for the contour around the unpenalised fit that touches it.
    reach = 1.2 * np.hypot(*(best - shrunk))
    seen = np.vstack([boundary, best - reach, best + reach])
    middle = (seen.max(axis=0) + seen.min(axis=0)) / 2
    half = 0.6 * np.ptp(seen, axis=0).max() or 1.0
    grid = np.array(np.meshgrid(*np.linspace(middle - half, middle + half, _STEPS).T))
    loss = _profile(objective, grid.reshape(2, -1).T / scale, free_theta).reshape(_STEPS, _STEPS)
    kind = "standardised coefficient" if objective.spec.standardize else "coefficient"
    labels = [f"{literal(names[j])} ({kind})" for j in columns]
    levels = np.append(free.loss, point.loss)
    return Geometry(labels, f"{fitter.method.title} fit", grid, loss, levels, boundary, best, shrunk)


def _boundary(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """Where the penalty equals its value at θ. Along a ray it is a r + b r²."""
    penalty, angles = objective.penalty, np.linspace(0, 2 * np.pi, 361)
    rays = np.zeros((len(angles), len(theta)))
    rays[:, :2] = np.column_stack([np.cos(angles), np.sin(angles)]) / objective.scaling.penalty_scale
    directions = np.vstack([rays, theta])
    a, b = penalty.norm_part(directions), penalty.ridge_part(directions)
    level = a[-1] + b[-1]
    radii = np.nan_to_num(2 * level / (a + np.sqrt(a * a + 4 * b * level)))[:-1]
    return penalty.clip(rays * radii[:, None])[:, :2]


def _profile(objective: Objective, coefs: np.ndarray, best: np.ndarray) -> np.ndarray:
    """The loss at each pair of coefs, with the intercept at its best."""
    view, losses = objective.solver.problem.restrict(np.arange(len(best))), []
    steps = _SECANT_STEPS if objective.scaling.intercept and not objective.family.quadratic else 0
    for part in parallel.runs(len(coefs), 1 + len(coefs) * objective.solver.problem.n // _AT_ONCE):
        theta = np.tile(best, (len(coefs[part]), 1))
        theta[:, :2] = coefs[part]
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
