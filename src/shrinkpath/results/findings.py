"""What a Fit knows beyond its coefficients. Each part is worked out on first use and survives pickling."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.errors import ConvergenceError
from shrinkpath.inference import classical, discoveries
from shrinkpath.inference.rows import rows_of
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.lazy import lazy
from shrinkpath.relatives.lars import LarsEngine
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track

# A path with fewer points than this is too coarse to say where a column entered.
_FINE_GRID = 20


class HeldOut(NamedTuple):
    """Cross-validation at one point."""

    metric: str
    mean: float
    se: float
    folds: int
    fraction: float | None  # where a grid of fractions was searched
    fold_tracks: list[Track]
    position: int


class Origin(NamedTuple):
    """Where a Fit came from."""

    chosen_by: str = "given"
    track: Track | None = None
    held_out: HeldOut | None = None


class Findings:
    def __init__(self, data: Dataset, engine: Engine, penalised: Track, origin: Origin) -> None:
        self._data, self._engine, self._point, self._origin = data, engine, penalised, origin
        self.title, self.held_out = engine.title, origin.held_out
        self.unpenalised = classical.is_unpenalised(engine, penalised)
        self.selects = engine.spec.penalty.l1_ratio > 0 and not self.unpenalised
        self.ridge = engine.ridge if isinstance(engine, LarsEngine) else 0.0
        self.deviation = engine.sample.statistics.deviation
        self.why_no_errors, self.why_no_mfdr = classical.why_not(engine), discoveries.why_not(engine)

    @lazy
    def errors(self) -> tuple[np.ndarray, float] | None:
        """The classical standard errors, and their tests' degrees of freedom."""
        if not self.unpenalised or self.why_no_errors:
            return None
        with self._data.working():
            return classical.standard_errors(self._engine, self._point)

    @lazy
    def discoveries(self) -> pd.Series | None:
        if not self.selects or self.why_no_mfdr:
            return None
        with self._data.working():
            return discoveries.false_discoveries(self._engine, self._point).iloc[0]

    @lazy
    def kept(self) -> np.ndarray | None:
        """For each column, the share of folds in which it is nonzero."""
        if self.held_out is None or not self.selects:
            return None
        counts = np.zeros(len(self.deviation))
        for track in self.held_out.fold_tracks:
            counts[track.columns] += track.slopes[self.held_out.position].any(axis=0)
        return counts / len(self.held_out.fold_tracks)

    @property
    def _known_path(self) -> Track | None:
        """The path that the fit came from, if it is fine and starts from the null model."""
        track = self._origin.track
        if track is None or len(track) < _FINE_GRID or isinstance(self._engine, LarsEngine):
            return None
        return None if discoveries.selected_counts(self._engine, track.take([0]))[0] else track

    @lazy
    def entered(self) -> np.ndarray | None:
        """For each selected column, the largest λ of the grid at which it is nonzero; for LARS, its knot."""
        engine, lam, track = self._engine, self._point.lambdas[0], self._known_path
        exact = isinstance(engine, LarsEngine)
        if not self.selects or (track is None and rows_of(engine.sample) is None and not exact):
            return None
        if track is None:
            with self._data.working():
                try:
                    grid = engine.grid(100, None)
                except ConvergenceError:
                    return None
                track = engine.solve(grid[: 1 + np.count_nonzero(grid > lam)]).track
        out = np.full(len(self.deviation), np.nan)
        out[self._point.columns] = lam
        if len(track):
            first = np.maximum(track.active.argmax(axis=0) - exact, 0)
            out[track.columns] = np.maximum(out[track.columns], track.lambdas[first])
        return out

    def __getstate__(self) -> dict[str, Any]:
        state = {"errors": self.errors, "discoveries": self.discoveries, "kept": self.kept}
        # Pickling must be quick, so it solves no path for the sake of the entry points.
        state["entered"] = self.entered if "entered" in vars(self) or self._known_path else None
        state["held_out"] = self.held_out and self.held_out._replace(fold_tracks=[])
        return {name: value for name, value in vars(self).items() if not name.startswith("_")} | state
