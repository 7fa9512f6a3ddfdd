"""Cross-validation: every fold is fitted on the whole data's grid, and standardised on its own rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, warn
from shrinkpath.fitting import relaxation
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.paths import GridRequest, next_stretch, solve_path, still_improving
from shrinkpath.fitting.stopping import Ending, Solution, Stopping
from shrinkpath.inference.metrics import Metric
from shrinkpath.resampling.folds import Folds


@dataclass(frozen=True)
class Curve:
    """The scores along one path, for one setting of whatever else was tuned."""

    setting: dict[str, float]
    fitter: Fitter
    path: Solution  # on all the rows
    fold_fits: list[Points]
    mean: np.ndarray  # for the first points of the path, as far as every fold has a fit
    se: np.ndarray
    other_scores: dict[str, np.ndarray] = field(default_factory=dict)  # the means of further metrics

    @property
    def gamma(self) -> float:
        return self.setting.get("gamma", 1.0)


class _FoldFits(NamedTuple):
    """One fold's penalised fits, and for each γ its blended fits and their scores by metric."""

    solution: Solution
    blends: list[Points]
    scores: list[np.ndarray]

    def followed_by(self, more: "_FoldFits") -> "_FoldFits":
        """A γ whose refits ran out before the end of the first stretch stays as short as it is."""
        blends, scores = list(self.blends), list(self.scores)
        for g, blend in enumerate(self.blends):
            if len(blend) == len(self.solution.points):
                blends[g] = Points.join([blend, more.blends[g]])
                scores[g] = np.hstack([scores[g], more.scores[g]])
        return _FoldFits(Solution(Points.join([self.solution.points, more.solution.points])), blends, scores)


@dataclass(frozen=True)
class CrossValidator:
    """Scores fitters on the same folds. The first metric guides the search."""

    folds: Folds
    metrics: Sequence[Metric]
    gammas: list[float] | None = None
    progress: Callable[[int], object] | None = None

    @property
    def _gammas(self) -> list[float]:
        return self.gammas or [1.0]

    def curves(self, fitter: Fitter, request: GridRequest, setting: dict[str, float]) -> list[Curve]:
        """A curve for each γ."""
        path = solve_path(fitter, request, self.progress, searching=True)
        fits = self._fit_folds(fitter, path.points, None)
        if self._all_solved(fitter, fits, request) and request.open_ended and path.failure is None:
            path, fits = self._searched(fitter, path, fits)
        # A γ is scored only where the whole data has a refit too.
        refitted = len(self._refits(fitter, path.points))
        curves = []
        for g, gamma in enumerate(self._gammas):
            count = min(len(path.points) if gamma == 1 else refitted, *(len(fold.blends[g]) for fold in fits))
            if count == 0:
                raise ConvergenceError(f"gamma = {gamma:g} has no finite refit in every fold at any lambda.")
            (mean, se), *others = (self._summary(fits, g, m, count) for m in range(len(self.metrics)))
            other_scores = {metric.name: score for metric, (score, _) in zip(self.metrics[1:], others, strict=True)}
            own = setting if self.gammas is None else setting | {"gamma": gamma}
            curves.append(Curve(own, fitter, path, [fold.blends[g] for fold in fits], mean, se, other_scores))
        return curves

    def _refits(self, fitter: Fitter, points: Points) -> Points:
        return relaxation.refits(fitter, points) if min(self._gammas) < 1 else points

    def _fit_folds(self, fitter: Fitter, points: Points, before: list[_FoldFits] | None) -> list[_FoldFits]:
        """Fit each fold where the whole data has these points, going on from its fits `before`."""
        grid = fitter.axis.of(points)

        def fit(fold: int, training: Sample) -> _FoldFits:
            own = fitter.on(training)
            near = None if before is None else before[fold].solution.points.last
            solution = own.solve(grid, near, Stopping(progress=self.progress))
            refitted = self._refits(own, solution.points)
            blends = [relaxation.blend(solution.points, refitted, gamma) for gamma in self._gammas]
            return _FoldFits(solution, blends, [self._scores(fold, blend) for blend in blends])

        return self.folds.each(fit)

    def _scores(self, fold: int, points: Points) -> np.ndarray:
        if not len(points):
            return np.empty((len(self.metrics), 0))
        by_metric = {metric.by_fold: None for metric in self.metrics}
        scores = {metric: self.folds.score(fold, points, metric) for metric in by_metric}
        return np.array([scores[metric.by_fold] for metric in self.metrics])

    def _all_solved(self, fitter: Fitter, fits: list[_FoldFits], request: GridRequest) -> bool:
        """Whether every fold reached the end of the path. Falling short of a given grid is an error."""
        shortest = min(range(len(fits)), key=lambda fold: len(fits[fold].solution.points))
        solution = fits[shortest].solution
        if solution.failure is None:
            return True
        message = f"In fold {self.folds.names[shortest]!r}: {solution.failure}"
        if not request.automatic or not len(solution.points):
            raise ConvergenceError(message)
        if not fitter.ends_early:
            covered = f"Cross-validation covers the first {len(solution.points)} points of the path."
            warn(f"{covered} {message}", ConvergenceWarning)
        return False

    def _searched(self, fitter: Fitter, path: Solution, fits: list[_FoldFits]) -> tuple[Solution, list[_FoldFits]]:
        """Go on past the end of the grid for as long as a better point may lie there."""
        while (stretch := next_stretch(fitter, path.points, self._improving(fits, len(path.points)))) is not None:
            more = self._fit_folds(fitter, stretch, fits)
            fits = [old.followed_by(new) for old, new in zip(fits, more, strict=True)]
            solved = min(len(fold.solution.points) for fold in more)
            points = Points.join([path.points, stretch.take(slice(solved))])
            if solved < len(stretch):
                return Solution(points, Ending.UNCERTIFIED), fits
            path = Solution(points, Ending.SEARCHED)
        return path, fits

    def _improving(self, fits: list[_FoldFits], count: int) -> bool:
        """Whether some γ reaches the last of `count` points, and scores clearly best there."""
        whole = [g for g in range(len(self._gammas)) if all(len(fold.blends[g]) == count for fold in fits)]
        return any(still_improving(self.metrics[0].sign * self._summary(fits, g, 0, count)[0]) for g in whole)

    def _summary(self, fits: list[_FoldFits], g: int, m: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard error of metric m under γ number g, at the first `count` points."""
        folds, metric = self.folds, self.metrics[m]
        scores = np.array([fold.scores[g][m, :count] for fold in fits])
        if len(fits) > 1:
            mean, se = mean_over_folds(folds, scores, metric.name)
        else:
            mean, se = scores[0], _validation_error(folds.parts(), fits[0].blends[g][:count], metric.by_fold)
        if metric.from_squared_error is not None:
            mean, se = metric.from_squared_error(mean, se, folds.response_variance)
        if not np.isfinite(mean).any():
            raise DataError(
                f"The held-out {metric.name} is undefined or infinite at every lambda. "
                "Look for extreme rows or a response that does not vary, or use another metric."
            )
        return mean, se


def mean_over_folds(folds: Folds, scores: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of scores by fold and point, and its standard error, each averaged over the repeats.

    Repeats reuse the same rows, so they steady the standard error but do not shrink it.
    """
    means, errors = [], []
    for repeat in np.unique(folds.repeats):
        # A fold of one class has no AUC, and one without events no concordance.
        usable = (folds.repeats == repeat) & ~np.isnan(scores).all(axis=1)
        if usable.sum() < 2:
            raise DataError(f"{name} is undefined in nearly every fold. Use fewer folds or another metric.")
        shares = folds.weights[usable] / folds.weights[usable].sum()
        means.append((shares[:, None] * scores[usable]).sum(axis=0))
        errors.append(np.sqrt(shares @ (scores[usable] - means[-1]) ** 2 / (usable.sum() - 1)))
    return np.mean(means, axis=0), np.mean(errors, axis=0)


def _validation_error(parts: Folds, points: Points, metric: Metric) -> np.ndarray:
    """The standard error of a score on one validation set, from the spread over its parts."""
    scores = np.array([parts.score(part, points, metric) for part in range(len(parts.names))])
    if (~np.isnan(scores).all(axis=1)).sum() < 2:
        return np.full(len(points), np.nan)
    return mean_over_folds(parts, scores, metric.name)[1]
