"""A path that holds every knot."""

import numpy as np
import pandas as pd

from shrinkpath.inference.constrained import penalty_norm
from shrinkpath.kernels.homotopy import NO_COLUMN
from shrinkpath.lazy import lazy
from shrinkpath.relatives.lars import LarsEngine
from shrinkpath.results.path import Path
from shrinkpath.solver.track import Track


class LarsPath(Path):
    """A Path that is exactly linear between its knots."""

    _engine: LarsEngine

    @property
    def knots(self) -> np.ndarray:
        """The λ values at which a column enters or leaves, decreasing, and then 0."""
        return self._engine.grid(0, None)

    @lazy
    def _full_norm(self) -> float:
        """At the last knot, which wide data has too."""
        return float(penalty_norm(self._engine, self._point(0.0))[0])

    def _at_fraction(self, fraction: float) -> Track:
        return self._point(float(self._engine.lambdas_at(np.array([fraction]))[0]))

    def _at_norm(self, norm: float) -> Track:
        return self._at_fraction(min(norm / (self._full_norm or 1), 1))

    @property
    def steps(self) -> pd.DataFrame:
        """The events in order: `lambda`, `term`, and `action`, which is "enter" or "leave"."""
        knots = self._engine.knots
        real = knots.events != NO_COLUMN
        columns = self._engine.scaling.columns[knots.coordinates[knots.events[real]]]
        steps = pd.DataFrame({"lambda": knots.lambdas[real], "term": [self._schema.names[j] for j in columns]})
        return steps.assign(action=np.where(steps.groupby("term", sort=False).cumcount() % 2, "leave", "enter"))
