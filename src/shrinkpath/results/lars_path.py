"""A path that holds every knot."""

import numpy as np
import pandas as pd

from shrinkpath.kernels.homotopy import NO_COLUMN
from shrinkpath.relatives.lars import LarsEngine
from shrinkpath.results.path import Path


class LarsPath(Path):
    """A Path that is exactly linear between its knots."""

    _engine: LarsEngine

    @property
    def knots(self) -> np.ndarray:
        """The λ values at which a column enters or leaves, decreasing, and then 0."""
        return self._engine.grid(0, None)

    @property
    def steps(self) -> pd.DataFrame:
        """The events in order: `lambda`, `term`, and `action`, which is "enter" or "leave"."""
        knots = self._engine.knots
        real = knots.events != NO_COLUMN
        columns = self._engine.scaling.columns[knots.coordinates[knots.events[real]]]
        steps = pd.DataFrame(
            {"lambda": knots.lambdas[real], "term": [self._schema.names[j] for j in columns]}
        )
        return steps.assign(
            action=np.where(steps.groupby("term", sort=False).cumcount() % 2, "leave", "enter")
        )
