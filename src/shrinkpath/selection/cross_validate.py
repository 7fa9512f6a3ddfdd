"""Cross-validation: every fold is fitted on the whole data's grid, and standardised on its own rows."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, warn
from shrinkpath.inference.metrics import Metric
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.relatives import relaxed
from shrinkpath.results.cross_validation import Curve
from shrinkpath.results.path import Path
from shrinkpath.selection.folds import Folds, map_folds
from shrinkpath.selection.paths import solve_path
from shrinkpath.solver.engine import Engine, Progress, Solution
from shrinkpath.solver.track import Track

T = TypeVar("T")

# An automatic grid grows by this many points, this many times at most, while its last step still gains this much.
_EXTENSION, _MOST_EXTENSIONS, _STILL_FALLING = 20, 5, 1e-4


class _Fitted(NamedTuple):
    """One fold's fits and scores, for each γ."""

    solution: Solution
    tracks: list[Track]
    scores: list[np.ndarray]


class CrossValidator:
    """Scores engines on the same folds."""

    def __init__(
        self, data: Dataset, folds: Folds, metric: Metric, gammas: list[float] | None, progress: Progress
    ) -> None:
        self.data, self.folds, self.metric, self.progress = data, folds, metric, progress
        self.gammas, self.relaxes = gammas or [1.0], gammas is not None

    def curves(self, engine: Engine, lambdas: np.ndarray, automatic: bool, setting: dict[str, float]) -> list[Curve]:
        """A curve for each γ."""
        track = solve_path(engine, lambdas, automatic, None, self.progress)
        fitted = self._fit_folds(engine, track.lambdas, None)
        shortest = min(range(len(fitted)), key=lambda k: len(fitted[k].solution.track))
        if (failure := fitted[shortest].solution.failure) is not None:
            solved, message = (
                len(fitted[shortest].solution.track),
                f"In fold {self.folds.names[shortest]!r}: {failure}",
            )
            if not automatic or solved == 0:
                raise ConvergenceError(message)
            if not engine.ends_early:
                warn(
                    f"Cross-validation covers the first {solved} points of the path. {message}",
                    ConvergenceWarning,
                )
        elif automatic and len(track) > 1 and not self.relaxes:
            track, fitted = self._extended(engine, track, fitted)
        path, curves = Path(self.data, engine, track), []
        # A γ is scored only where the whole data has a refit too.
        refitted = len(relaxed.refits(engine, track)) if min(self.gammas) < 1 else len(track)
        for g, gamma in enumerate(self.gammas):
            count = min(len(track) if gamma == 1 else refitted, *(len(fold.scores[g]) for fold in fitted))
            if count == 0:
                raise ConvergenceError(f"gamma = {gamma:g} has no finite refit in every fold at any lambda.")
            summary = summarize(self.folds, np.array([fold.scores[g][:count] for fold in fitted]), self.metric)
            own = setting | {"gamma": gamma} if self.relaxes else setting
            curves.append(Curve(own, path, [fold.tracks[g] for fold in fitted], *summary))
        return curves

    def _fit_folds(self, engine: Engine, lambdas: np.ndarray, before: list[_Fitted] | None) -> list[_Fitted]:
        def fit(k: int) -> _Fitted:
            own = engine.on(self.folds.training(k))
            solution = own.solve(lambdas, near=before and _last(before[k].tracks[0]), progress=self.progress)  # type: ignore[arg-type]
            refitted = relaxed.refits(own, solution.track) if min(self.gammas) < 1 else solution.track
            tracks = [relaxed.blend(solution.track, refitted, gamma) for gamma in self.gammas]
            scores = [self.folds.score(k, track, self.metric) if len(track) else np.empty(0) for track in tracks]
            return _Fitted(solution, tracks, scores)

        return each_fold(self.folds, fit)

    def _extended(self, engine: Engine, track: Track, fitted: list[_Fitted]) -> tuple[Track, list[_Fitted]]:
        """Go on past the end of the grid while the score is still improving there."""
        for _ in range(_MOST_EXTENSIONS):
            mean, _ = summarize(self.folds, np.array([fold.scores[0] for fold in fitted]), self.metric)
            if not _still_falling(mean, self.metric):
                break
            lambdas = track.lambdas[-1] * (track.lambdas[1] / track.lambdas[0]) ** np.arange(1, _EXTENSION + 1)
            whole = engine.solve(lambdas, near=_last(track))
            more = [] if whole.failure else self._fit_folds(engine, lambdas, fitted)
            if not more or any(fold.solution.failure for fold in more):
                break
            track = Track.join([track, whole.track])
            fitted = [
                _Fitted(
                    new.solution,
                    [Track.join(old.tracks + new.tracks)],
                    [np.concatenate(old.scores + new.scores)],
                )
                for old, new in zip(fitted, more, strict=True)
            ]
        return track, fitted


def _last(track: Track) -> Track:
    return track.take([len(track) - 1])


def each_fold(folds: Folds, work: Callable[[int], T]) -> list[T]:
    """Work on the folds in parallel. An error names its fold."""

    def named(k: int) -> T:
        try:
            return work(k)
        except (DataError, ConvergenceError) as error:
            raise type(error)(f"In fold {folds.names[k]!r}: {error}") from None

    return map_folds(folds.whole, named, range(len(folds.names)))


def _still_falling(mean: np.ndarray, metric: Metric) -> bool:
    loss = -mean if metric.higher_is_better else mean
    return bool(loss.argmin() == len(loss) - 1 and loss[-2] - loss[-1] > _STILL_FALLING * abs(loss[-1]))


def summarize(folds: Folds, scores: np.ndarray, metric: Metric) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean over folds and its standard error, each averaged over the repeats.

    Repeats reuse the same rows, so they steady the standard error but do not shrink it.
    """
    means, errors = [], []
    for repeat in np.unique(folds.repeats):
        # A fold of one class has no AUC, one of one value no R², and one without events no concordance.
        usable = (folds.repeats == repeat) & ~np.isnan(scores).all(axis=1)
        if usable.sum() < 2:
            raise DataError(f"{metric.name} is undefined in nearly every fold. Use fewer folds or another metric.")
        shares = folds.weights[usable] / folds.weights[usable].sum()
        means.append((shares[:, None] * scores[usable]).sum(axis=0))
        errors.append(np.sqrt(shares @ (scores[usable] - means[-1]) ** 2 / (usable.sum() - 1)))
    if not np.isfinite(np.sum(means, axis=0)).any():
        raise DataError(f"The held-out {metric.name} is not finite at any lambda. Look for extreme rows.")
    return np.mean(means, axis=0), np.mean(errors, axis=0)
