"""Solving a path as the user asked for it, and going on past its end when a rule is looking for the best point."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.errors import ConvergenceWarning, DataError, warn
from shrinkpath.fitting.grids import is_exact
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.stopping import SATURATED, Ending, Solution, Stopping
from shrinkpath.solver.points import leading

# A held-out score is still improving while its last step gains this share of it.
_STILL_IMPROVING = 1e-4
# Only a fit that explains this share of the deviance is checked for separation.
_MAY_SEPARATE = 0.5


@dataclass(frozen=True)
class GridRequest:
    """Which points are wanted."""

    given: np.ndarray | None = None  # positions on the axis; by default an automatic grid
    count: int = 100
    min_ratio: float | None = None
    max_nonzero: int | None = None
    stops_early: bool = True  # an automatic grid ends by glmnet's rules
    open_ended: bool = True  # the user set no limit, so a search may go past the end

    @property
    def automatic(self) -> bool:
        return self.given is None


def solve_path(
    fitter: Fitter, request: GridRequest, progress: Callable[[int], object] | None = None, searching: bool = False
) -> Solution:
    """Every position that the user gave, or an automatic grid for as long as it is worth following."""
    grid = request.given
    if grid is None:
        choose = fitter.search_grid if searching and request.open_ended else fitter.grid
        grid = choose(request.count, request.min_ratio)
    stopping = Stopping(request.automatic and request.stops_early, request.max_nonzero, progress)
    solution = fitter.solve(grid, stopping=stopping)
    points = solution.points if request.automatic and len(solution.points) else solution.complete()
    if not len(points):
        raise DataError(f"Even the first point has more than max_nonzero = {request.max_nonzero} nonzero columns.")
    if solution.failure is not None:
        warn(f"The path ends after {len(points)} points. {solution.failure}", ConvergenceWarning)
    elif stopping.early and _separates(fitter, points):
        warn(
            f"The path ends at lambda = {points.lambdas[-1]:.4g} with a perfect fit: {fitter.family.unbounded_cause}. "
            "Its points are solved, but the coefficients grow without limit as lambda falls.",
            ConvergenceWarning,
        )
    return solution


def _separates(fitter: Fitter, points: Points) -> bool:
    family, rows = fitter.family, fitter.sample.in_memory
    # With as many columns as rows a perfect fit is no news.
    if not family.can_separate or fitter.sample.statistics.n <= len(fitter.objective.scaling.columns):
        return False
    explained = fitter.explained(points)[-1]
    if explained < _MAY_SEPARATE or rows is None:
        return bool(explained > SATURATED)
    return family.separates(rows.outcome, points.last.predictor(rows.design, rows.outcome.offset)[0])


def still_improving(scores: np.ndarray, resolution: float | None = None) -> bool:
    """Whether the last of these scores is the smallest, by more than `resolution` or else a small share of itself."""
    if len(scores) < 2 or np.isnan(scores[-2:]).any() or np.nanargmin(scores) < len(scores) - 1:
        return False
    return bool(scores[-2] - scores[-1] > (resolution or _STILL_IMPROVING * abs(scores[-1])))


def next_stretch(fitter: Fitter, points: Points, improving: bool) -> Points | None:
    """Further points past the end of an automatic path, unless none of them can be better.

    A score that has levelled off proves nothing: columns in small units, or the difference of two nearly
    equal ones, enter long after the others have settled. So the residuals are asked too.
    """
    grid, last = fitter.beyond(points), points.last
    if grid is None or _is_separated(fitter, last)[0]:
        return None
    if not improving and not fitter.objective.signal_remains(last):
        return None
    more = fitter.solve(grid, near=last).points
    is_final = _is_separated(fitter, more) | is_exact(fitter.objective, more)
    more = more.take(slice(leading(~is_final) + 1))
    return more if len(more) else None


def _is_separated(fitter: Fitter, points: Points) -> np.ndarray:
    """Past such a point a smaller λ only inflates the coefficients."""
    return (fitter.explained(points) > SATURATED) & fitter.family.can_separate


def searched(
    fitter: Fitter, path: Solution, score: Callable[[Points], np.ndarray], resolution: float | None = None
) -> tuple[Solution, np.ndarray]:
    """An automatic path, continued for as long as its smallest score may lie further on; and those scores."""
    scores = score(path.points)
    while path.failure is None and (stretch := next_stretch(fitter, path.points, still_improving(scores, resolution))):
        path = Solution(Points.join([path.points, stretch]), Ending.SEARCHED)
        scores = np.concatenate([scores, score(stretch)])
    return path, scores
