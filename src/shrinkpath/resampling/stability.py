"""Stability selection (Meinshausen and Bühlmann 2010), on complementary pairs of half-samples."""

from typing import Any, NamedTuple

import numpy as np

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.samples import Sample, require_rows
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import Fitter
from shrinkpath.fitting.stopping import Stopping
from shrinkpath.inferences import Inference
from shrinkpath.progress import progress_bar
from shrinkpath.resampling.folds import make_folds
from shrinkpath.resampling.splits import MOST_FITS, SplitRequest, make_splits


class Selections(NamedTuple):
    """How often each candidate column was selected."""

    candidates: np.ndarray
    shares: np.ndarray
    threshold: float
    size: int  # the most that one half-sample could select
    halves: int


def stability_selection(
    data: Dataset, fitter: Fitter, expected_false: float, threshold: float, size: int | None, pairs: int, seed: Any
) -> Selections:
    fitter.require(Inference.STABILITY)
    rows, penalty = require_rows(data.sample, "Stability selection"), fitter.objective.spec.penalty
    if not penalty.selects or penalty.groups is not None:
        raise DataError("Stability selection counts single columns, so it supports neither ridge nor groups.")
    threshold = options.number("threshold", threshold, 0.5, 1)
    if threshold == 0.5:
        raise DataError("threshold must be above 0.5, or the error bound does not hold.")
    usable = fitter.objective.scaling.columns
    candidates = usable[penalty.penalised(usable)]
    if len(candidates) < 2:
        raise DataError("Stability selection needs at least two penalised columns that vary.")
    if size is None:
        budget = options.number("expected_false", expected_false, 0, np.inf, open_ends=True)
        size = int(np.clip(np.sqrt(budget * (2 * threshold - 1) * len(candidates)), 1, len(candidates) - 1))
    max_nonzero = options.count("size", size, 1, len(candidates)) + len(usable) - len(candidates)
    request = SplitRequest(2, seed, repeats=options.count("pairs", pairs, 1, MOST_FITS // 2))
    halves = make_folds(data, rows, make_splits(data, rows, request))
    halves.kind = "half-sample"

    with progress_bar(len(halves.names), "stability selection") as progress:

        def selected(half: int, training: Sample) -> np.ndarray:
            own = fitter.on(training)
            points = own.solve(own.grid(100, None), stopping=Stopping(True, max_nonzero)).points
            progress(1)
            return points.take(slice(-1, None)).columns

        counts = np.bincount(np.concatenate(halves.each(selected)), minlength=data.schema.p)
    return Selections(candidates, counts[candidates] / len(halves.names), threshold, size, len(halves.names))
