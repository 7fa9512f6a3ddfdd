"""Where a path ends, and why."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.errors import ConvergenceError

# As in glmnet, an automatic path ends once it explains this share of the deviance,
SATURATED = 0.999
# but never before it has this many points.
_FEWEST_POINTS = 5
# A path has risen once its whole gain is this many times its last step's.
_RISEN = 100


class Ending(StrEnum):
    """Why a path ended."""

    COMPLETE = "the grid ended"
    SATURATED = "the fit explains 99.9% of the deviance"
    LEVELLED_OFF = "a step gained almost nothing"
    MAX_NONZERO = "the next point has more than max_nonzero columns"
    UNCERTIFIED = "the next point could not be certified"
    SEPARATED = "at the next lambda some coefficients grow without limit"
    SEARCHED = "no smaller lambda can improve the score"


@dataclass(frozen=True)
class Solution:
    """The points that were certified, and why there are no more."""

    points: Points
    ending: Ending = Ending.COMPLETE
    failure: ConvergenceError | None = None

    def complete(self) -> Points:
        if self.failure is not None:
            raise self.failure
        return self.points


class EarlyStop:
    """glmnet's rules, except where bounds or unpenalised columns make a path flat that will rise."""

    def __init__(self, base_loss: float, has_levelled_off: Callable[[list[float]], bool] | None) -> None:
        """Gains are shares of `base_loss`. Without `has_levelled_off`, only a saturated fit ends the path."""
        self.base_loss, self._has_levelled_off = base_loss, has_levelled_off
        self._explained: list[float] = []

    def after(self, loss: float) -> Ending | None:
        """Note the next point's loss, and say whether the path ends with it."""
        explained = self._explained
        explained.append(1 - loss / self.base_loss)
        if len(explained) < _FEWEST_POINTS:
            return None
        if explained[-1] > SATURATED:
            return Ending.SATURATED
        risen = explained[-1] - explained[0] > _RISEN * (explained[-1] - explained[-2])
        if risen and self._has_levelled_off is not None and self._has_levelled_off(explained):
            return Ending.LEVELLED_OFF
        return None


class Stopping:
    """Watches one walk down a path. A fitter shows it each batch of points, and keeps as many as it says."""

    def __init__(
        self, early: bool = False, max_nonzero: int | None = None, progress: Callable[[int], object] | None = None
    ) -> None:
        """`early` allows a fitter to end an automatic path that has stopped gaining."""
        self.early, self.max_nonzero, self._progress = early, max_nonzero, progress
        self.ending: Ending | None = None

    def keep(self, loss: np.ndarray, nonzero: Callable[[], np.ndarray], early_stop: EarlyStop | None = None) -> int:
        """How many of the next points belong to the path. `ending` is set if it ends among them."""
        count = len(loss)
        if self._progress is not None:
            self._progress(count)
        if early_stop is not None:
            for position, value in enumerate(loss.tolist()):
                self.ending = early_stop.after(value)
                if self.ending is not None:
                    count = position + 1
                    break
        if self.max_nonzero is not None:
            too_many = np.flatnonzero(nonzero()[:count] > self.max_nonzero)
            if len(too_many):
                count = int(too_many[0])
                self.ending = Ending.MAX_NONZERO
        return count

    def conclude(self, points: Points, failure: ConvergenceError | None = None) -> Solution:
        """The solution, given the points that were kept and what stopped the fitter, if anything did."""
        if self.ending is not None:
            return Solution(points, self.ending)
        return Solution(points, Ending.COMPLETE if failure is None else Ending.UNCERTIFIED, failure)

    def cut(self, points: Points, failure: ConvergenceError | None = None) -> Solution:
        """`keep` and `conclude`, for a fitter that finds all its points at once."""
        count = self.keep(points.loss, lambda: points.nonzero)
        return self.conclude(points if count == len(points) else points.take(slice(count)), failure)
