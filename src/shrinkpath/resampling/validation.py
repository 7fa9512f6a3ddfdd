"""Resampling a whole procedure, tuning included: nested cross-validation, and the bootstrap's optimism."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample, Sample, require_rows
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.inference.scorecard import Scorecard
from shrinkpath.progress import progress_bar
from shrinkpath.resampling.folds import RowFolds
from shrinkpath.resampling.splits import MOST_FITS, Split


class Tuned(NamedTuple):
    """What the procedure gave on one training set."""

    point: Points
    family: Family

    def scorecard(
        self, sample: RowSample, rows: np.ndarray, test: Outcome, times: np.ndarray | None = None
    ) -> Scorecard:
        """For these rows of the sample, which `test` weights."""
        design = sample.design if len(rows) == sample.design.n else sample.design.rows(rows)
        return Scorecard(self.family, test, self.point.predictor(design, test.offset)[0], times)


Procedure = Callable[[Dataset], Tuned]


class OuterFolds(RowFolds):
    """A training set keeps every row in its place, so that the user's cluster labels still apply within it."""

    def training(self, fold: int) -> Sample:
        return RowSample(self.sample.design, self.splits[fold].training(self.sample.outcome), self.sample.family)

    def tuned(self, procedure: Procedure) -> list[Tuned]:
        with progress_bar(len(self.splits), "validation") as progress:

            def tune(fold: int, training: Sample) -> Tuned:
                found = procedure(replace(self.data, sample=training))
                progress(1)
                return found

            return self.each(tune)


class Resamples(OuterFolds):
    """Bootstrap samples of the observations, or of whole clusters."""

    kind = "bootstrap sample"

    def __init__(self, data: Dataset, count: int, seed: object, clusters: np.ndarray | None) -> None:
        sample = require_rows(data.sample, "validate()")
        outcome, random = sample.outcome, np.random.default_rng(seed)  # type: ignore[arg-type]
        splits = [
            Split(number, 0, np.arange(0), training_copies=_drawn(sample.family, outcome, clusters, random))
            for number in range(1, options.count("bootstrap", count, 2, MOST_FITS) + 1)
        ]
        super().__init__(data, sample, splits)


def _drawn(family: Family, outcome: Outcome, clusters: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """How often each row is drawn. Classes keep their sizes, so that none goes missing."""
    copies = outcome.copies
    if clusters is not None:
        present = np.bincount(clusters, copies) > 0
        return copies * random.multinomial(present.sum(), present / present.sum())[clusters]
    classes = family.strata_for_folds(outcome)
    drawn = np.zeros(outcome.n, np.min_scalar_type(-copies.sum()))  # hundreds of these are held at once
    for own in [copies] if classes is None else (copies * (classes == k) for k in np.unique(classes[copies > 0])):
        drawn += random.multinomial(own.sum(), own / own.sum()).astype(drawn.dtype)
    return drawn


class PooledScorecard(Scorecard):
    """The rows of several test sets, each predicted by its own fit."""

    parts: list[Scorecard]

    @classmethod
    def of(cls, parts: list[Scorecard], test: Outcome, times: np.ndarray | None) -> "PooledScorecard":
        """`test` holds the parts' rows, in order."""
        family = parts[0].family
        if not family.has_intercept:  # each fit has a baseline of its own, so their η cannot be set against each other
            part = np.repeat(np.arange(len(parts)), [own.test.n for own in parts])
            strata = 0 if test.strata is None else test.strata.codes.astype(np.int64)
            test = replace(test, strata=pd.Categorical(strata * len(parts) + part))
        card = cls(family, test, np.hstack([own.eta for own in parts]), times)
        card.parts = parts
        return card

    def survival(self, times: np.ndarray) -> np.ndarray:
        return np.vstack([part.survival(times) for part in self.parts])
