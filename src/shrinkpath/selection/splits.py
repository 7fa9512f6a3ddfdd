"""Which rows each fold holds out."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome, require
from shrinkpath.inputs import options
from shrinkpath.inputs.arrays import require_same_order
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.solver.samples import RowSample

MOST_FITS = 100_000


class Split(NamedTuple):
    name: Any
    repeat: int
    test: np.ndarray  # increasing
    unused: np.ndarray | None = None  # rows that are in neither the test nor the training set

    @property
    def left_out(self) -> np.ndarray:
        return self.test if self.unused is None else np.concatenate([self.test, self.unused])


def make_splits(data: Dataset, sample: RowSample, folds: Any, seed: Any, repeats: int) -> list[Split]:
    """`folds` is a count, one label a row, a scikit-learn splitter, or (train, test) pairs of positions."""
    repeats, outcome = checked_repeats(folds, repeats), sample.outcome
    if isinstance(folds, numbers.Real):
        count = options.count("folds", folds, 2, min(sample.statistics.n, MOST_FITS // repeats))
        random = np.random.default_rng(seed)
        return [
            split
            for repeat in range(repeats)
            for split in by_label(dealt(sample.family, outcome, count, random), repeat)
        ]
    if hasattr(folds, "split"):
        classes = sample.family.strata_for_folds(outcome)
        if sample.family.classifies and not sample.family.multiple:
            classes = (outcome.y[0] > 0.5).astype(np.int64)
        pairs = folds.split(np.empty((outcome.n, 1)), outcome.y[0] if classes is None else classes)
        splits = _by_pairs(pairs, np.arange(outcome.n))
    else:
        require_same_order(data.frame, folds=folds)
        given = folds if hasattr(folds, "shape") else list(folds)
        kept = np.arange(outcome.n) if data.kept is None else data.kept
        total = outcome.n + data.schema.rows_dropped
        if isinstance(given, list) and given and isinstance(given[0], tuple | list):
            splits = _by_pairs(given, kept)
        elif np.shape(given) != (total,):
            raise DataError(f"folds must have one label for each of the {total:,} rows, not shape {np.shape(given)}.")
        else:
            splits = by_label(np.asarray(given)[kept], 0)
    splits = [split for split in splits if outcome.weights[split.test].any()]
    require_two_folds(len(splits))
    return splits


def checked_repeats(folds: Any, repeats: int) -> int:
    repeats = options.count("repeats", repeats, 1, MOST_FITS)
    if repeats > 1 and not isinstance(folds, numbers.Real):
        raise DataError("repeats needs folds to be a count: given folds would be the same each time.")
    return repeats


def require_two_folds(count: int) -> None:
    if count < 2:
        raise DataError("Cross-validation needs at least two folds that hold rows of positive weight.")


def dealt(family: Family, outcome: Outcome, count: int, random: np.random.Generator, first: int = 0) -> np.ndarray:
    """Shuffle the rows and deal them out like cards, class by class, so that each fold has its share.

    `first` is the number of rows already dealt, from earlier partitions.
    """
    order, classes = random.permutation(outcome.n), family.strata_for_folds(outcome)
    if classes is not None or not outcome.weights.all():
        piles = np.where(outcome.weights > 0, 0 if classes is None else classes, np.iinfo(np.int16).max)
        order = order[np.argsort(piles[order].astype(np.int16), kind="stable")]
    labels = np.empty(outcome.n, np.int64)
    labels[order] = (first + np.arange(outcome.n)) % count + 1
    return labels


def by_label(labels: np.ndarray, repeat: int) -> list[Split]:
    codes, names = pd.factorize(labels, sort=True)
    require(codes >= 0, labels, "folds must have a label in every row")
    order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
    tests = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    return [Split(name, repeat, test) for name, test in zip(names.tolist(), tests, strict=True)]


def _by_pairs(pairs: Iterable, kept: np.ndarray) -> list[Split]:
    splits = []
    for number, (train, test) in enumerate(pairs, 1):
        in_train, in_test = np.isin(kept, train), np.isin(kept, test)
        if (in_train & in_test).any() or len(np.unique(train)) < len(train):
            raise DataError(f"Fold {number} uses a row twice. Its training and test rows must all differ.")
        unused = (~(in_train | in_test)).nonzero()[0]
        splits.append(Split(number, 0, in_test.nonzero()[0], unused if len(unused) else None))
    return splits
