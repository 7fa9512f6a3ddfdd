"""MCP and SCAD: the L1 penalty plus a smooth concave term that takes its slope away again.

With concavity γ and L = λ × threshold, the whole penalty's slope at |θ| = t is

    MCP:   (L − v t / γ)₊
    SCAD:  min(L, (γ L − v t)₊ / (γ − 1))

v is the curvature of the loss at the null model: 1 for least squares on standardised columns. It makes γ mean the
same in every family. It may be one number, or one for each coordinate.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkpath.penalties.penalty import Penalty
from shrinkpath.penalties.smooth import SmoothTerm

# This share of the diagonal is added to a Hessian, so that collinear unpenalised columns count as convex.
_JITTER = 1e-10


def is_convex(hessian: np.ndarray, penalty: Penalty, lam: float, points: np.ndarray) -> bool:
    """Whether a loss with this Hessian outweighs the greatest concavity, on the coordinates free at any point."""
    assert isinstance(penalty.smooth, Taper)
    free = (penalty.active(points) & (points > penalty.lower) & (points < penalty.upper)).any(axis=0)
    concavity = np.where(lam * penalty.thresholds > 0, penalty.smooth.rate, 0)
    if not concavity[free].any():
        return True
    diagonal = _JITTER * hessian.diagonal() + lam * penalty.ridge_weights - concavity
    _, failed = lapack.dpotrf(hessian[np.ix_(free, free)] + np.diag(diagonal[free]))
    return not failed


class Shape(NamedTuple):
    """The slope is L up to v t = `onset` × L, and falls in a straight line to zero at v t = γ L."""

    name: str
    onset: float

    @property
    def least_concavity(self) -> float:
        """Above this γ, least squares is convex in each coefficient by itself."""
        return self.onset + 1

    def applied(self, penalty: Penalty, concavity: float, curvature: float | np.ndarray, rung_ratio: float) -> Penalty:
        """The penalty with its L1 part given this shape."""
        onset = np.full(penalty.size, self.onset / curvature)
        rate = np.full(penalty.size, curvature / (concavity - self.onset))
        return penalty.with_smooth(Taper(penalty.thresholds, onset, rate, rung_ratio))


MCP = Shape("MCP", onset=0.0)
SCAD = Shape("SCAD", onset=1.0)


class Taper(SmoothTerm):
    """Its slope in |θ| is 0 up to `onset` × L, then falls at `rate` until it reaches −L, where it stays."""

    concave = True

    def __init__(self, thresholds: np.ndarray, onset: np.ndarray, rate: np.ndarray, rung_ratio: float) -> None:
        """`rung_ratio` is the step in λ of the continuation that picks one of the stationary points."""
        self.thresholds = thresholds
        self.onset = onset
        self.rate = rate
        self.rung_ratio = rung_ratio

    def _knots(self, lam: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The |θ| at which the slope starts and stops falling."""
        level = lam * self.thresholds
        start = self.onset * level
        return start, start + level / self.rate

    def value(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        start, end = self._knots(lambdas[:, None])
        size = np.abs(theta)
        tapered = size.clip(start, end) - start
        return -(tapered * (size - start - tapered / 2)) @ self.rate

    def gradient(self, lambdas: np.ndarray, theta: np.ndarray) -> np.ndarray:
        start, end = self._knots(lambdas[:, None])
        tapered = np.abs(theta).clip(start, end) - start
        return np.copysign(self.rate * tapered, -theta)

    def curvature(self, lam: float, theta: np.ndarray) -> np.ndarray:
        start, end = self._knots(lam)
        size = np.abs(theta)
        return np.where((size >= start) & (size < end), -self.rate, 0)

    @property
    def largest_curvature(self) -> np.ndarray:
        return np.zeros(len(self.rate))

    def restrict(self, coordinates: np.ndarray) -> "Taper":
        return Taper(self.thresholds[coordinates], self.onset[coordinates], self.rate[coordinates], self.rung_ratio)

    def cancels_threshold(self, lam: float, theta: np.ndarray) -> np.ndarray:
        return np.abs(theta) >= self._knots(lam)[1]
