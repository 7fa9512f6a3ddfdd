"""Solved points in the data's own units."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath.design import Design


@dataclass(frozen=True)
class Track:
    """One entry for each λ. Only the columns that are ever nonzero are kept."""

    lambdas: np.ndarray
    columns: np.ndarray  # increasing
    slopes: np.ndarray  # by λ, output and column
    intercepts: np.ndarray  # by λ and output
    loss: np.ndarray  # half the mean deviance
    kkt: np.ndarray

    def __len__(self) -> int:
        return len(self.lambdas)

    def take(self, rows: slice | Sequence[int] | np.ndarray) -> "Track":
        slopes = self.slopes[rows]
        used = slopes.any(axis=(0, 1))
        return Track(
            self.lambdas[rows],
            self.columns[used],
            slopes[..., used],
            self.intercepts[rows],
            self.loss[rows],
            self.kkt[rows],
        )

    def moved(self, columns: np.ndarray, rows: slice) -> "Track":
        """Some points, for a design that has their columns in these places."""
        return Track(
            self.lambdas[rows],
            columns,
            self.slopes[rows],
            self.intercepts[rows],
            self.loss[rows],
            self.kkt[rows],
        )

    def widened(self, columns: np.ndarray) -> "Track":
        """The same points over more columns."""
        slopes = np.zeros((*self.slopes.shape[:2], len(columns)))
        slopes[..., np.searchsorted(columns, self.columns)] = self.slopes
        return replace(self, columns=columns, slopes=slopes)

    @classmethod
    def join(cls, tracks: Sequence["Track"]) -> "Track":
        columns = np.unique(np.concatenate([track.columns for track in tracks]))
        wide = [track.widened(columns) for track in tracks]
        names = ("lambdas", "slopes", "intercepts", "loss", "kkt")
        return cls(columns=columns, **{name: np.concatenate([getattr(t, name) for t in wide]) for name in names})

    @property
    def active(self) -> np.ndarray:
        """By λ and column: nonzero for any output."""
        return np.asarray(self.slopes.any(axis=1))

    def predictor(self, design: Design, offset: np.ndarray | None = None) -> np.ndarray:
        """η by λ, output and row, for an unscaled design."""
        count, outputs = self.intercepts.shape
        chosen = design.select(self.columns) if 8 * len(self.columns) > design.p else design.compact(self.columns)
        eta = chosen.dot(self.slopes.reshape(count * outputs, chosen.p)).reshape(count, outputs, design.n)
        eta += self.intercepts[..., None]
        if offset is not None:
            eta += offset
        return eta
