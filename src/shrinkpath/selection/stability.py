"""Stability selection (Meinshausen and Bühlmann 2010), on complementary pairs of half-samples."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.inference.rows import require_rows
from shrinkpath.inputs import options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.progress import progress_bar
from shrinkpath.results.stability import Stability
from shrinkpath.selection.splits import MOST_FITS, Split, make_splits
from shrinkpath.solver.engine import Engine


def stability_selection(
    data: Dataset,
    engine: Engine,
    expected_false: float,
    threshold: float,
    size: int | None,
    pairs: int,
    seed: Any,
) -> Stability:
    rows, penalty = require_rows(data.sample, "Stability selection"), engine.spec.penalty
    if penalty.l1_ratio == 0 or penalty.groups is not None:
        raise DataError("Stability selection counts single columns, so it supports neither ridge nor groups.")
    if not (threshold := options.number("threshold", threshold, 0.5, 1)) > 0.5:
        raise DataError("threshold must be above 0.5, or the error bound does not hold.")
    usable = engine.scaling.columns
    candidates = usable if penalty.factors is None else usable[penalty.factors[usable] > 0]
    if len(candidates) < 2:
        raise DataError("Stability selection needs at least two penalised columns that vary.")
    if size is None:
        budget = options.number("expected_false", expected_false, 0, np.inf, open_ends=True)
        size = int(np.clip(np.sqrt(budget * (2 * threshold - 1) * len(candidates)), 1, len(candidates) - 1))
    most = options.count("size", size, 1, len(candidates)) + len(usable) - len(candidates)
    halves = make_splits(data, rows, 2, seed, options.count("pairs", pairs, 1, MOST_FITS // 2))

    with progress_bar(len(halves), "stability selection") as progress:

        def chosen(half: Split) -> np.ndarray:
            try:
                own = engine.on(rows.rows(half.test))
                track = own.solve(own.grid(100, None), stops_early=True, max_nonzero=most).track
            except (DataError, ConvergenceError) as error:
                raise type(error)(f"In a half-sample: {error}") from None
            progress(1)
            return track.take(slice(-1, None)).columns

        counts = np.bincount(np.concatenate(parallel.map_over(chosen, halves)), minlength=data.schema.p)
    shares = pd.Series(counts / len(halves), data.schema.names).iloc[candidates]
    return Stability(data.schema, shares, threshold, size, len(halves))
