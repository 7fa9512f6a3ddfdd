"""Which rows each fold trains on, and which it holds out."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.arrays import require_same_order
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.samples import RowSample, require_rows
from shrinkpath.errors import DataError, some
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome, require

MOST_FITS = 100_000
# Up to this many, the observations of a frequency table are dealt one by one, exactly as repeated rows are.
_MOST_DEALT = 2_000_000


@dataclass(frozen=True)
class Split:
    """A test set and a training set. By default the training set is every observation that is not tested."""

    name: Any
    repeat: int
    test: np.ndarray  # rows, increasing
    test_copies: np.ndarray | None = None  # how many of each one's observations, if not all
    training_copies: np.ndarray | None = None  # for every row, where the training set is any other

    def training(self, outcome: Outcome) -> Outcome:
        """All the rows, weighted as the training set has them."""
        if self.training_copies is not None:
            return outcome.with_copies(self.training_copies)
        if self.test_copies is None:
            return outcome.without(self.test)
        copies = outcome.copies
        copies[self.test] -= self.test_copies
        return outcome.with_copies(copies)

    def held_out(self, outcome: Outcome) -> tuple[np.ndarray, Outcome]:
        """The test rows of positive weight, and their outcome."""
        present = outcome.weights[self.test] > 0
        rows = self.test[present]
        held = outcome.rows(rows)
        return rows, held if self.test_copies is None else held.with_copies(self.test_copies[present])


@dataclass(frozen=True)
class SplitRequest:
    """The folds as the user asked for them. Column names have been replaced by their values."""

    folds: Any = 10  # a count, one label a row, a scikit-learn splitter, or (train, test) pairs of positions
    seed: Any = 0
    repeats: int = 1
    cluster: Any = None  # one label a row

    @property
    def counted(self) -> bool:
        return isinstance(self.folds, numbers.Real)

    def __post_init__(self) -> None:
        if options.count("repeats", self.repeats, 1, MOST_FITS) > 1 and not self.counted:
            raise DataError("repeats needs folds to be a count: given folds would be the same each time.")

    def leaving_one_out(self, data: Dataset) -> "SplitRequest":
        """A fold for each observation, or for each cluster."""
        rows = require_rows(data.sample, 'folds="loo"')
        if self.cluster is not None:
            return replace(self, folds=self.cluster)
        options.count('For folds="loo", the number of rows', rows.statistics.n, 2, MOST_FITS)
        is_repeated = rows.outcome.frequency is not None or rows.design.n > data.schema.rows_used
        return replace(self, folds=rows.statistics.n if is_repeated else np.arange(data.given_rows))


def make_splits(data: Dataset, sample: RowSample, request: SplitRequest) -> list[Split]:
    """Labels and positions refer to the user's data, incomplete rows included."""
    outcome = sample.outcome
    clusters = None if request.cluster is None else cluster_codes(data, request.cluster)
    if request.counted:
        return counted_splits(sample.family, outcome, request, clusters)
    given = request.folds
    if hasattr(given, "split"):
        given = _pairs_of_splitter(given, data, sample, request.cluster)
    elif not hasattr(given, "shape"):
        if not isinstance(given, Iterable):
            raise DataError(f"folds must be a count, labels, a splitter or (train, test) pairs, not {given!r}.")
        given = list(given)
    if isinstance(given, list) and given and pd.api.types.is_list_like(given[0]):
        splits = _by_pairs(given if _is_pair(given[0]) else [given], data, outcome)
    else:
        splits = by_label(labels_of_rows(data, "folds", given), repeat=0)
        require_two_folds(sum(outcome.weights[split.test].any() for split in splits))
    splits = [split for split in splits if outcome.weights[split.test].any()]
    if not splits:
        raise DataError("No test set holds a complete row of positive weight.")
    if clusters is not None:
        _require_whole_clusters(splits, outcome, clusters)
    return splits


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and all(map(pd.api.types.is_list_like, item))


def require_two_folds(count: int) -> None:
    if count < 2:
        raise DataError("Cross-validation needs at least two folds that hold rows of positive weight.")


def labels_of_rows(data: Dataset, name: str, labels: Any) -> np.ndarray:
    """The labels of the sample's rows, from one for each row of the user's data."""
    require_same_order(data.frame, **{name: labels})
    values = np.asarray(labels)
    if values.shape != (data.given_rows,):
        raise DataError(
            f"{name} must have one label for each of the {data.given_rows:,} rows, not shape {values.shape}."
        )
    return values[data.positions]


def cluster_codes(data: Dataset, cluster: Any) -> np.ndarray:
    """A number from 0 for the cluster of each of the sample's rows."""
    return _codes(labels_of_rows(data, "cluster", cluster), "cluster")[0]


def _codes(labels: np.ndarray, name: str) -> tuple[np.ndarray, np.ndarray]:
    codes, distinct = pd.factorize(labels, sort=True)
    require(codes >= 0, labels, f"{name} must have a label in every row")
    return codes, distinct


def by_label(labels: np.ndarray, repeat: int) -> list[Split]:
    codes, names = _codes(labels, "folds")
    order = np.argsort(codes.astype(np.min_scalar_type(len(names))), kind="stable")
    tests = np.split(order, np.cumsum(np.bincount(codes))[:-1])
    return [Split(name, repeat, test) for name, test in zip(names.tolist(), tests, strict=True)]


def counted_splits(family: Family, outcome: Outcome, request: SplitRequest, clusters: np.ndarray | None) -> list[Split]:
    repeats = int(request.repeats)
    units = outcome.count if clusters is None else len(np.unique(clusters[outcome.weights > 0]))
    name = "folds" if clusters is None else f"With {units:,} clusters, folds"
    count = options.count(name, request.folds, 2, min(units, MOST_FITS // repeats))
    random = np.random.default_rng(request.seed)
    return [split for repeat in range(repeats) for split in deal(family, outcome, count, random, repeat, clusters)]


def deal(
    family: Family,
    outcome: Outcome,
    count: int,
    random: np.random.Generator,
    repeat: int,
    clusters: np.ndarray | None = None,
    first: int = 0,
) -> list[Split]:
    """One round of folds, each with its share of every class. `first` counts the rows of earlier partitions."""
    classes = family.strata_for_folds(outcome)
    if classes is None and outcome.weights.all():
        piles = None
    else:  # rows without weight come last, so that they leave no fold short
        piles = np.where(outcome.weights > 0, 0 if classes is None else classes, np.iinfo(np.int16).max)
    if clusters is not None:
        return by_label(_cluster_labels(clusters, piles, count, random)[clusters], repeat)
    if outcome.frequency is None:
        return by_label(_dealt(outcome.n, piles, count, random, first), repeat)
    copies = outcome.copies
    if copies.sum() <= _MOST_DEALT:
        rows = np.repeat(np.arange(outcome.n), copies)
        labels = _dealt(len(rows), None if piles is None else piles[rows], count, random, first)
        held = (np.bincount(rows[labels == fold], minlength=outcome.n) for fold in range(1, count + 1))
    else:
        held = (column for column in random.multinomial(copies, np.full(count, 1 / count)).T)
    return [Split(k, repeat, np.flatnonzero(own), own[own > 0]) for k, own in enumerate(held, 1) if own.any()]


def _dealt(n: int, piles: np.ndarray | None, count: int, random: np.random.Generator, first: int = 0) -> np.ndarray:
    """Shuffle n things and deal them out like cards, pile by pile."""
    order = random.permutation(n)
    if piles is not None:
        order = order[np.argsort(piles[order].astype(np.int16), kind="stable")]
    labels = np.empty(n, np.int64)
    labels[order] = (first + np.arange(n)) % count + 1
    return labels


def _cluster_labels(
    clusters: np.ndarray, piles: np.ndarray | None, count: int, random: np.random.Generator
) -> np.ndarray:
    """A fold for each cluster. A cluster is dealt with the rarest class that it holds, which spreads that class."""
    if piles is None:
        return _dealt(clusters.max() + 1, None, count, random)
    weightless = piles == np.iinfo(np.int16).max
    _, codes, sizes = np.unique(piles, return_inverse=True, return_counts=True)
    rarity = np.where(weightless, len(sizes), np.argsort(np.argsort(sizes))[codes])
    return _dealt(clusters.max() + 1, pd.Series(rarity).groupby(clusters).min().to_numpy(), count, random)


def _pairs_of_splitter(splitter: Any, data: Dataset, sample: RowSample, cluster: Any) -> list:
    groups = {} if cluster is None else {"groups": np.asarray(cluster)}
    try:
        return list(splitter.split(np.empty((data.given_rows, 1)), data.responses_for_splitter(), **groups))
    except ValueError as error:
        remedy = " Give the groups as cluster=." if cluster is None and "groups" in str(error) else ""
        raise DataError(f"{type(splitter).__name__} cannot split these rows: {error}{remedy}") from error


def _by_pairs(pairs: list, data: Dataset, outcome: Outcome) -> list[Split]:
    splits = []
    for number, pair in enumerate(pairs, 1):
        if not _is_pair(pair):
            raise DataError(f"Fold {number} must be a (train, test) pair.")
        training, tested = (_row_counts(rows, data.given_rows, number) for rows in pair)
        if (training + tested > 1).any():
            raise DataError(f"Fold {number} uses a row twice. Its training and test rows must all differ.")
        training, tested = training[data.positions], tested[data.positions]
        copies = None if (training + tested).all() else outcome.copies * training
        splits.append(Split(number, 0, np.flatnonzero(tested), training_copies=copies))
    return splits


def _row_counts(rows: Any, n: int, fold: int) -> np.ndarray:
    """How often a mask or a list of positions names each of n rows."""
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n,):
        return rows.astype(np.int64)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise DataError(f"Fold {fold} must give its rows as positions, or as masks of {n:,} truth values.")
    outside = rows[(rows < 0) | (rows >= n)]
    if len(outside):
        raise DataError(
            f"Fold {fold} has the row positions {some(outside)}, but they run from 0 to {n - 1:,}. "
            "For index labels, use data.index.get_indexer(labels)."
        )
    return np.bincount(rows.astype(np.int64), minlength=n)


def _require_whole_clusters(splits: list[Split], outcome: Outcome, clusters: np.ndarray) -> None:
    for split in splits:
        tested = clusters[split.held_out(outcome)[0]]
        if np.isin(tested, clusters[split.training(outcome).weights > 0]).any():
            raise DataError(
                f"Fold {split.name!r} has rows of one cluster in both its training and its test set. "
                "Give folds as a count, or use a splitter that keeps groups whole, such as GroupKFold."
            )
