"""Effective degrees of freedom."""

import numpy as np

from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track


def degrees_of_freedom(engine: Engine, track: Track) -> np.ndarray:
    """tr H (H + P)⁺ over the free coefficients, less the intercept, where P is the penalty's curvature."""
    penalty, out = engine.penalty, np.zeros(len(track))
    for k, (lam, theta) in enumerate(zip(track.lambdas, engine.theta(track), strict=True)):
        blocks = (penalty.unpenalised | (penalty.norms(theta) > 0)).nonzero()[0]
        coordinates, own = penalty.coordinates(blocks), penalty.restrict(blocks)
        free = (theta[coordinates] > own.blocks.lower) & (theta[coordinates] < own.blocks.upper)
        if free.any():
            hessian = engine.solver.problem.restrict(coordinates).hessian(theta[coordinates])[free][:, free]
            total = hessian + own.curvature(lam, theta[coordinates])[free][:, free]
            out[k] = np.vdot(hessian, np.linalg.pinv(total, rtol=1e-11, hermitian=True))
    return out - engine.scaling.intercept * (engine.outputs - engine.recentres)
