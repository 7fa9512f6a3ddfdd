"""The path of MCP or SCAD."""

import numpy as np
import pandas as pd

from shrinkpath.lazy import lazy
from shrinkpath.methods.concave import ConcaveFitter
from shrinkpath.results.path import Path


class ConcavePath(Path):
    """A Path that also says how far it is locally convex."""

    @lazy
    def _convex(self) -> np.ndarray:
        assert isinstance(self._fitter, ConcaveFitter)
        with self._selector.data.working():
            return self._fitter.locally_convex(self._points)

    @property
    def table(self) -> pd.DataFrame:
        """As `Path.table`, with `locally_convex`: true until the path reaches `nonconvex_from`."""
        return super().table.assign(locally_convex=self._convex.copy())

    @property
    def nonconvex_from(self) -> float | None:
        """The first λ at which the objective is not locally convex, so that the path may jump. Otherwise None."""
        return None if self._convex.all() else float(self.lambdas[self._convex.argmin()])
