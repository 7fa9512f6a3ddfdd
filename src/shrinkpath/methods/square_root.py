"""The square-root lasso. Its fit at λ is the lasso's at λσ, where σ is that fit's own root mean square residual."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.errors import ConvergenceError
from shrinkpath.families import Family
from shrinkpath.fitting import grids
from shrinkpath.fitting.method import Fitter, Method
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.stopping import Solution, Stopping
from shrinkpath.inferences import Inference
from shrinkpath.lazy import lazy
from shrinkpath.solver.path import SMALLEST_SCALE
from shrinkpath.solver.points import leading

# Below this share of the null model's σ the fit counts as interpolating, and the loss has no gradient there.
_SMALLEST_NOISE = 1e-4
# The pivotal λ exceeds this multiple of the largest noise gradient, except with this probability.
_PIVOTAL_SLACK, _PIVOTAL_RISK = 1.1, 0.05
# Even one λ takes about this many lasso fits to find,
_LASSO_FITS = 30
# in at most this many rounds of interpolation.
_MOST_ROUNDS = 30
# The lasso's λ is lowered by these ratios at a time, until it brackets those asked for or falls to this share.
_DESCENT, _DEEPEST = 0.8 ** np.arange(1, 7), 1e-12
# The lasso fits get this share of the tolerance, so that their errors leave room for that of the search.
_LASSO_SHARE = 0.1
# Two λ this close are the same.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class SquareRoot(Method):
    """Minimises ‖y − η‖₂/√n + λ‖θ‖₁ by searching the lasso's path."""

    inferences = frozenset(Inference) - {Inference.LEVERAGES}

    @property
    def title(self) -> str:
        return f"square-root {self.spec.penalty.title}"

    def check(self, family: Family) -> None:
        family.require_least_squares("SqrtLasso")

    def bind(self, sample: Sample, point_count: int) -> "SquareRootFitter":
        return SquareRootFitter(self, Objective(sample, self.spec, max(point_count, _LASSO_FITS)))


class SquareRootFitter(Fitter):
    """`objective` is the plain lasso's."""

    ends_early = True
    _grid_fits: Points | None = None  # the lasso path behind the automatic grid

    @lazy
    def _lasso(self) -> Objective:
        return self.objective.with_tolerance(self.objective.spec.tol * _LASSO_SHARE)

    def objective_lambdas(self, points: Points) -> np.ndarray:
        return points.lambdas * _noise(points)

    def rules(self) -> dict[str, float]:
        """Belloni, Chernozhukov and Wang's λ, which outweighs the noise gradient of the column in the largest units."""
        scaling, statistics = self.objective.scaling, self.sample.statistics
        penalised = self.objective.spec.penalty.penalised(scaling.columns)
        tests = max(int(self.objective.solver.penalised.sum()), 1)
        quantile = NormalDist().inv_cdf(1 - _PIVOTAL_RISK / (2 * tests))
        column_size = 1 / scaling.penalty_scale[penalised].min() if penalised.any() else 1.0
        return {"pivotal": _PIVOTAL_SLACK * quantile * column_size / np.sqrt(statistics.n)}

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        """A grid down to where the lasso's own path ends; a geometric one in λ could run into interpolation."""
        objective = self.objective
        lambdas = grids.geometric(objective, grids.largest_lambda(objective), count, min_ratio)
        self._grid_fits = None
        grid = self._adopt(self._lasso.solve(lambdas, stopping=Stopping(early=True)).complete())
        return np.zeros(1) if grid is None else grid

    def beyond(self, points: Points) -> np.ndarray | None:
        lasso = replace(points, lambdas=self.objective_lambdas(points))
        lambdas = grids.continued(self.objective, lasso)
        if lambdas is None or (grid := self._adopt(self._lasso.solve(lambdas, lasso.last).points)) is None:
            return None
        further = grid[grid < points.lambdas[-1] * (1 - self.method.spec.tol)]
        return further if len(further) else None

    def _adopt(self, lasso: Points) -> np.ndarray | None:
        """Keep those of these lasso fits that do not interpolate, and give their λ values, if there are any."""
        lasso = lasso.take(np.flatnonzero(_noise(lasso) > 10 * self._smallest_noise))
        if not len(lasso) or lasso.lambdas[0] == 0:
            return None
        self._grid_fits = lasso if self._grid_fits is None else _merged(self._grid_fits, lasso)
        return np.unique(_ratio(lasso))[::-1].copy()

    @property
    def _smallest_noise(self) -> float:
        return _SMALLEST_NOISE * np.sqrt(2 * self.objective.solver.start.loss)

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        objective, positive = self.objective, grid[grid > 0]
        known = self._bracketing(grid)
        ratios = _ratio(known)
        reaches_zero = ratios[-1] < _ROUNDING * ratios[0]
        reachable = positive if reaches_zero else positive[positive >= ratios[-1] * (1 - _ROUNDING)]
        points = self._lasso_fits(known, reachable)
        if len(positive) == len(reachable) < len(grid):
            points = Points.join([points, objective.solve(np.zeros(1)).complete()])
        if len(points):
            points = objective.certified(replace(points, lambdas=grid[: len(points)] * _noise(points)))
        solved = leading(points.kkt <= objective.spec.tol)
        failure = None
        if solved < len(grid):
            failure = ConvergenceError(
                f"At lambda = {grid[solved]:.6g} the square-root lasso fits the response exactly, "
                "so its loss has no gradient to certify. Use a larger lambda."
            )
        return (stopping or Stopping()).cut(replace(points.take(slice(solved)), lambdas=grid[:solved]), failure)

    def _lasso_fits(self, known: Points, lambdas: np.ndarray) -> Points:
        """The lasso fit for each λ, found by interpolating among those `known` and solving there."""
        precision = self.objective.spec.tol / 100
        for _ in range(_MOST_ROUNDS):
            guesses, nearest, errors = _lasso_lambdas(known, lambdas)
            if not (errors > precision).any():
                break
            unmet = np.unique(guesses[errors > precision])[::-1].copy()
            known = _merged(known, self._lasso.solve(unmet).complete())
        return known.take(nearest)

    def _bracketing(self, lambdas: np.ndarray) -> Points:
        """Lasso points, from the null model down to below every positive λ if the data allow."""
        objective = self.objective
        entry = grids.largest_lambda(objective) or 1.0
        known = self._grid_fits or objective.solve(np.array([entry])).complete()
        lowest = lambdas.min(where=lambdas > 0, initial=np.inf)
        while _ratio(known)[-1] > lowest * (1 + _ROUNDING) and known.lambdas[-1] > _DEEPEST * entry:
            more = self._lasso.solve(known.lambdas[-1] * _DESCENT, known.last).points
            more = more.take(np.flatnonzero(_noise(more) > self._smallest_noise))
            if not len(more):
                break
            known = Points.join([known, more])
        return known


def _merged(first: Points, second: Points) -> Points:
    """Both sets of points, in decreasing order of λ."""
    both = Points.join([first, second])
    return both.take(np.unique(-both.lambdas, return_index=True)[1])


def _noise(points: Points) -> np.ndarray:
    return np.sqrt(2 * np.maximum(points.loss, 0))


def _ratio(lasso: Points) -> np.ndarray:
    """The square-root lasso's λ at each lasso point. It falls along the path."""
    return np.where(lasso.loss > 0, lasso.lambdas / _noise(lasso), 0)


def _lasso_lambdas(known: Points, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A guess at each λ's lasso λ, the nearest known point, and that point's relative error.

    While the active set holds, σ² is linear in the lasso's λ², so 1/λ² is linear in its reciprocal.
    """
    ratio = np.minimum.accumulate(_ratio(known))
    wanted = np.minimum(lambdas, ratio[0])[:, None]
    errors = np.abs(ratio - wanted) / np.maximum(wanted, SMALLEST_SCALE * ratio[0])
    guesses = np.interp(lambdas**-2, ratio**-2, known.lambdas**-2) ** -0.5
    return guesses, errors.argmin(axis=1), np.nan_to_num(errors.min(axis=1))
