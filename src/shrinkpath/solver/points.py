"""Points in the solver's coordinates, and the errors that stand for a missing one."""

from typing import NamedTuple

import numpy as np

from shrinkpath.errors import ConvergenceError


class Point(NamedTuple):
    """One θ with the loss and its gradient there: all that a warm start needs."""

    lam: float
    theta: np.ndarray
    gradient: np.ndarray
    loss: float


class Segment(NamedTuple):
    """Points at consecutive λ, one a row, that are zero outside the same coordinates."""

    lambdas: np.ndarray
    coordinates: np.ndarray
    theta: np.ndarray
    loss: np.ndarray
    kkt: np.ndarray  # the certificate: the largest KKT violation, relative to `PathSolver.scales`
    gradient: np.ndarray | None = None  # on all coordinates; only the driver keeps it

    def take(self, rows: slice | np.ndarray) -> "Segment":
        """Some points, without their gradients."""
        return Segment(self.lambdas[rows], self.coordinates, self.theta[rows], self.loss[rows], self.kkt[rows])

    def after(self, count: int) -> "Segment":
        """All but the first points, with their gradients."""
        assert self.gradient is not None
        return self.take(slice(count, None))._replace(gradient=self.gradient[count:])

    def point(self, row: int) -> Point:
        assert self.gradient is not None
        theta = np.zeros(self.gradient.shape[1])
        theta[self.coordinates] = self.theta[row]
        return Point(float(self.lambdas[row]), theta, self.gradient[row], float(self.loss[row]))


class Unsolved(ConvergenceError):
    """The point at `lam` could not be certified."""

    def __init__(self, lam: float, kkt: float) -> None:
        super().__init__(lam, kkt)
        self.lam = lam
        self.kkt = kkt


class NoFiniteFit(Unsolved):
    """The objective at `lam` falls for ever as these coordinates run away. The intercept may be among them."""

    def __init__(self, lam: float, coordinates: np.ndarray) -> None:
        super().__init__(lam, np.inf)
        self.args = (lam, coordinates)  # what pickling passes back to the constructor
        self.coordinates = coordinates


def leading(passed: np.ndarray) -> int:
    """The number of points before the first that fails."""
    return int(np.count_nonzero(np.logical_and.accumulate(passed)))
