"""The scores of a whole procedure, tuning included."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath import parallel
from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import metrics_for
from shrinkpath.inference.scorecard import Scorecard, check_times
from shrinkpath.resampling.curves import mean_over_folds
from shrinkpath.resampling.validation import OuterFolds, PooledScorecard, Procedure, Resamples, Tuned
from shrinkpath.results.assessment import Assessment, as_times, scorecard_of


class NestedValidation(Assessment):
    """Each row is predicted by a model that was tuned and fitted without it.

    A score that ranks rows is averaged over the folds: across folds, it would rank the fits' intercepts too.
    """

    def __init__(self, folds: OuterFolds, procedure: Procedure, times: Any) -> None:
        schema, sample = folds.data.schema, folds.sample
        held = [split.held_out(sample.outcome) for split in folds.splits]
        test = sample.outcome.rows(np.concatenate([rows for rows, _ in held]))
        repeats = folds.repeats.max() + 1
        test = test.with_copies(np.concatenate([own.copies for _, own in held]))
        times = as_times(times)
        check_times(sample.family, test, times)  # before the long work
        fits = folds.tuned(procedure)
        parts = [fit.scorecard(sample, rows, own) for fit, (rows, own) in zip(fits, held, strict=True)]
        card = PooledScorecard.of(parts, replace(test, weights=test.weights / repeats), times)
        super().__init__(card, schema.labels, schema.rows_dropped)
        self._observations, self._repeats = test.count // repeats, repeats
        self._fold_count = len(fits) // repeats
        by_fold = {
            metric.name: np.array([folds.score(k, fit.point, metric) for k, fit in enumerate(fits)])
            for metric in metrics_for(sample.family)
            if metric.from_squared_error is None
        }
        if "gini" in self._card.scorers():
            by_fold["gini"] = np.array([[part.gini()] for part in parts])
        self._averages = {name: _averaged(folds, name, scores) for name, scores in by_fold.items()}

    def _score(self, name: str) -> float:
        return self._averages[name][0] if name in self._averages else super()._score(name)

    def _reach(self, name: str, level: float) -> float:
        from scipy import special  # slow to import

        _, error = self._averages.get(name, (np.nan, np.nan))
        return error * special.stdtrit(self._fold_count - 1, (1 + level) / 2)

    @property
    def _rows(self) -> str:
        return f"{self._observations:,} used, {self._dropped:,} dropped"

    @property
    def _source(self) -> str:
        return "on one validation set" if self._fold_count == 1 else "by nested cross-validation"

    @property
    def _notes(self) -> list[str]:
        return [
            f"The model was tuned and fitted {self._fold_count * self._repeats:,} times, each without its test rows."
        ]


def _averaged(folds: OuterFolds, name: str, scores: np.ndarray) -> tuple[float, float]:
    """The mean over the folds and its standard error; NaN if the folds are too small to have this score."""
    if len(scores) == 1:
        return float(scores[0, 0]), np.nan
    try:
        mean, error = mean_over_folds(folds, scores, name)
    except DataError:
        return np.nan, np.nan
    return float(mean[0]), float(error[0])


class BootstrapValidation(Assessment):
    """Harrell's correction: the training scores, less how much better each refit does on its own sample than on all.

    Only scores are corrected, so the tables and plots are those of the training rows.
    """

    def __init__(self, resamples: Resamples, procedure: Procedure, times: Any) -> None:
        schema, sample = resamples.data.schema, resamples.sample
        final = procedure(resamples.data)
        card = scorecard_of(final.family, sample.outcome, sample.predictor(final.point), times)
        super().__init__(card, schema.labels, schema.rows_dropped)
        everyone, self._count = np.flatnonzero(sample.weights), len(resamples.splits)

        def optimism(number: int, fit: Tuned) -> pd.Series:
            own = resamples.splits[number].training(sample.outcome)
            drawn = np.flatnonzero(own.weights)
            on_all = fit.scorecard(sample, everyone, self._card.test, self._card.times)
            try:
                return _all_scores(fit.scorecard(sample, drawn, own.rows(drawn), self._card.times)) - _all_scores(
                    on_all
                )
            except DataError:  # the sample lacks a stratum, or follows nobody up to the times
                return pd.Series(np.nan, list(on_all.scorers()))

        fits = list(enumerate(resamples.tuned(procedure)))
        self._optimism = pd.DataFrame(parallel.map_over(lambda item: optimism(*item), fits)).mean()

    def _score(self, name: str) -> float:
        return super()._score(name) - float(self._optimism[name])

    @property
    def _source(self) -> str:
        return "corrected for optimism"

    @property
    def _plot_title(self) -> str:
        return "On the training rows"

    @property
    def _notes(self) -> list[str]:
        return [
            f"The model was tuned and fitted again on {self._count:,} bootstrap samples. "
            "Only the scores are corrected: tables and plots show the training rows."
        ]


def _all_scores(card: Scorecard) -> pd.Series:
    return pd.Series({name: score() for name, score in card.scorers().items()})
