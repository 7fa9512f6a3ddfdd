"""The means, deviations and correlations of some rows, in a form that adds up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkpath.data.moments import Moments
from shrinkpath.data.samples import RowSample
from shrinkpath.data.statistics import Statistics
from shrinkpath.design import Design
from shrinkpath.families import Family, Gaussian
from shrinkpath.families.outcome import Outcome
from shrinkpath.families.weighting import Weighting


class Totals(NamedTuple):
    """What one read learns of some rows."""

    moments: Moments  # of the predictors, then the response; for least squares that is net of the offset
    with_offset: Moments | None  # of the offset, then the response as given
    weighting: Weighting

    @classmethod
    def of(cls, design: Design, outcome: Outcome, family: Family) -> "Totals":
        with_offset = None
        if outcome.offset is not None:
            plain = Outcome(outcome.y, outcome.weights)
            with_offset = Moments.of(RowSample(Design.of([outcome.offset.T]), plain, Gaussian()))
        return cls(Moments.of(RowSample(design, outcome, family)), with_offset, Weighting.of(outcome))

    @classmethod
    def union(cls, parts: Sequence["Totals"]) -> "Totals":
        offsets = [part.with_offset for part in parts if part.with_offset is not None]
        return cls(
            Moments.union([part.moments for part in parts]),
            Moments.union(offsets) if offsets else None,
            Weighting.union([part.weighting for part in parts]),
        )

    def statistics(self, p: int) -> Statistics:
        offset = 0.0 if self.with_offset is None else self.with_offset.mean[: len(self.moments.mean) - p]
        return self.moments.statistics(p)._replace(offset_mean=offset)

    def response_variance(self, outputs: int) -> float:
        """Summed over responses."""
        return float(np.square((self.with_offset or self.moments).deviation[-outputs:]).sum())
