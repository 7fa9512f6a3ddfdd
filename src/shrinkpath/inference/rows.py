"""Access to the training rows, which a distributed or an unpickled result does not have."""

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.solver.samples import MomentSample, RowSample, Sample
from shrinkpath.solver.track import Track


def rows_of(sample: Sample | None) -> RowSample | None:
    rows = sample.rows if isinstance(sample, MomentSample) else sample
    return rows if isinstance(rows, RowSample) else None


def require_rows(sample: Sample | None, purpose: str) -> RowSample:
    if (rows := rows_of(sample)) is None:
        raise DataError(f"{purpose} needs the training rows in memory, and this model's are distributed.")
    return rows


def fitted_predictor(rows: RowSample, point: Track) -> np.ndarray:
    """η on the training rows, by λ, output and row; 0 in rows without weight, where it could overflow."""
    return point.predictor(rows.design, rows.outcome.offset) * (rows.weights > 0)
