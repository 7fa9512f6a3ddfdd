"""The least-squares lasso from knot to knot. On wide data it follows a working set, which grows on the way."""

from typing import NamedTuple

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.errors import ConvergenceError
from shrinkpath.kernels import homotopy
from shrinkpath.solver.path import PathSolver
from shrinkpath.solver.points import leading
from shrinkpath.solver.problems import MomentProblem, View
from shrinkpath.solver.quadratic import grown

# A path may have this many knots for each column that can be active.
_KNOTS_PER_COLUMN = 30
# A gradient that passes its threshold by this share, or a λ of this share of the first, is rounding error.
_ROUNDING = 1e-9


class Knots(NamedTuple):
    """Every event in order. Ties give several events at one λ."""

    lambdas: np.ndarray
    coordinates: np.ndarray
    theta: np.ndarray
    events: np.ndarray  # a position in `coordinates`, or NO_COLUMN at the end of the path


class Homotopy:
    """One walk from λ_max, which is `entry`, to 0. `ridge` has a fixed weight for each coordinate but the intercept."""

    def __init__(self, solver: PathSolver, entry: float, ridge: np.ndarray, most_active: int, drops: bool) -> None:
        self.problem = solver.problem
        self.thresholds = solver.penalty.thresholds[: len(ridge)]
        self.entry = entry
        self.ridge = ridge
        self.drops = drops
        self.lam = 2 * entry
        self.gradient = solver.null.gradient[: len(ridge)]  # at that λ, for the columns outside the working set
        self.outside = np.ones(len(ridge), bool)
        self.coordinates = np.empty(0, np.int64)
        self.view: View | None = None
        self.gram = np.empty((0, 0))
        upper = np.empty((most_active, most_active | 8))  # a stride of 2ᵏ would thrash the cache
        self.state = homotopy.State(np.empty(0), np.empty(0), np.empty(0), upper, np.empty(most_active, np.int64))

    def knots(self) -> Knots:
        most_active = len(self.state.order)
        if len(self.ridge) <= costs.HOMOTOPY_UNSCREENED * most_active or isinstance(self.problem, MomentProblem):
            self._admit(self.outside.nonzero()[0])
        else:
            self._admit(self._strongest(np.abs(self.gradient) / (self.entry * self.thresholds), 0))
        stretches: list[Knots] = []
        # Each stretch that is cut short admits a column.
        for _ in range(1 + _KNOTS_PER_COLUMN * most_active // costs.KNOTS + np.count_nonzero(self.outside)):
            parallel.checkpoint()
            stretches.append(self._follow_checked() if self.outside.any() else self._follow(costs.KNOTS))
            if self.lam == 0:
                return _joined(stretches)
        raise ConvergenceError("The LARS path keeps changing among tied columns. Use Lasso, or a small ridge.")

    def _follow(self, most: int) -> Knots:
        """Go on for at most this many knots."""
        lambdas = np.empty(most)
        events = np.empty(most, np.int64)
        theta = np.empty((most, len(self.coordinates)))
        thresholds = self.thresholds[self.coordinates]
        count = homotopy.follow(self.gram, thresholds, self.lam, self.drops, self.state, lambdas, events, theta)
        if count:
            self.lam = lambdas[count - 1]
        return Knots(lambdas[:count], self.coordinates, theta[:count], events[:count])

    def _follow_checked(self) -> Knots:
        """Go on for as long as no column outside would enter, then admit those that are about to.

        Between knots the gradient is linear, so it is enough to check the knots.
        """
        assert self.view is not None
        start = self.lam
        saved = homotopy.State(*(array.copy() for array in self.state))
        stretch = self._follow(costs.KNOTS)
        gradients = self.view.evaluate(stretch.theta, whole=True)[1][:, : len(self.ridge)]
        ratios = np.abs(gradients)
        ratios *= self.outside / self.thresholds
        ratios /= np.maximum(stretch.lambdas, _ROUNDING * self.entry)[:, None]
        valid = leading(ratios.max(axis=1) <= 1 + _ROUNDING)
        if valid < len(stretch.lambdas):
            self.lam = start
            self.state = saved
            stretch = self._follow(valid)
        if valid:
            self.gradient = gradients[valid - 1]
        if self.lam > 0:
            self._admit(self._strongest(ratios[max(valid - 1, 0) :].max(axis=0), costs.HOMOTOPY_NEAR))
        return stretch

    def _strongest(self, ratios: np.ndarray, least: float) -> np.ndarray:
        """The columns outside whose gradient is the largest share of its threshold. Tied ones stay together."""
        count = min(costs.HOMOTOPY_ADMITTED, len(ratios))
        return (self.outside & (ratios >= max(np.partition(ratios, -count)[-count], least))).nonzero()[0]

    def _admit(self, new: np.ndarray) -> None:
        if not len(new):
            return
        known = len(self.coordinates)
        self.outside[new] = False
        self.coordinates = np.concatenate([self.coordinates, new])
        self.view = self.problem.restrict(self.coordinates, self.view)
        self.gram = grown(self.gram, self.view.gram(known))
        places = np.arange(known, len(self.coordinates))
        self.gram[places, places] += self.ridge[new]
        zeros = np.zeros(len(new))
        self.state = self.state._replace(
            theta=np.concatenate([self.state.theta, zeros]),
            negative_gradient=np.concatenate([self.state.negative_gradient, -self.gradient[new]]),
            sign=np.concatenate([self.state.sign, zeros]),
        )


def _joined(stretches: list[Knots]) -> Knots:
    """Each stretch's coordinates begin with those of the one before. The result's increase."""
    coordinates = stretches[-1].coordinates
    places = coordinates.argsort().argsort()
    lambdas = np.concatenate([stretch.lambdas for stretch in stretches])
    events = np.concatenate([stretch.events for stretch in stretches])
    theta = np.zeros((len(lambdas), len(coordinates)))
    first = 0
    for stretch in stretches:
        theta[first : first + len(stretch.lambdas), places[: len(stretch.coordinates)]] = stretch.theta
        first += len(stretch.lambdas)
    return Knots(lambdas, np.sort(coordinates), theta, np.where(events == homotopy.NO_COLUMN, events, places[events]))
