"""The relaxed lasso: γ × the penalised fit + (1 − γ) × the unpenalised refit of its columns."""

from dataclasses import replace

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.fitting.method import Fitter
from shrinkpath.inferences import Inference
from shrinkpath.solver.points import Segment


def refits(fitter: Fitter, points: Points) -> Points:
    """The refits of the first points: up to one that has no unique, finite refit."""
    fitter.require(Inference.RELAXATION)
    objective = fitter.objective
    if not objective.spec.penalty.selects:
        raise DataError("gamma is not supported for ridge: it needs a penalty that selects columns.")
    found: list[Segment] = []
    by_active_set: dict[bytes, Segment | None] = {}
    for k in range(len(points)):
        theta = objective.theta(points[k : k + 1])[0]
        blocks = objective.penalty.unpenalised | (objective.penalty.norms(theta) > 0)
        held = objective.penalty.held_at_zero(theta) if objective.penalty.sparse_groups else None
        key = np.packbits(blocks if held is None else np.concatenate([blocks, held])).tobytes()
        if key not in by_active_set:
            if found:  # the last refit is nearer than the shrunken fit
                previous = found[-1]
                theta[previous.coordinates] = np.where(theta[previous.coordinates] != 0, previous.theta[0], 0)
            by_active_set[key] = objective.solver.refit(blocks, theta, held)
        refit = by_active_set[key]
        if refit is None:
            break
        found.append(refit)
    return objective.points(found)


def relaxed(fitter: Fitter, point: Points, gamma: float) -> Points:
    """One point, relaxed."""
    refitted = refits(fitter, point)
    if not len(refitted):
        raise ConvergenceError(
            f"The {len(point.columns):,} columns selected at lambda = {point.lambdas[0]:.6g} have no unique, finite "
            "unpenalised refit: they are too many, or they fit the response perfectly. Use a larger lambda."
        )
    blended = blend(point, refitted, gamma)
    return replace(blended, loss=fitter.objective.certified(blended).loss)


def blend(points: Points, refitted: Points, gamma: float) -> Points:
    """The blend, for the points that have a refit. Its certificate is the worse of the two, and its loss unknown."""
    if gamma == 1:
        return points
    points = points.take(slice(len(refitted)))
    columns = np.union1d(points.columns, refitted.columns)
    points, refitted = points.widened(columns), refitted.widened(columns)
    return replace(
        points,
        coefs=gamma * points.coefs + (1 - gamma) * refitted.coefs,
        intercepts=gamma * points.intercepts + (1 - gamma) * refitted.intercepts,
        loss=np.full(len(points), np.nan),
        kkt=np.maximum(points.kkt, refitted.kkt),
    )
