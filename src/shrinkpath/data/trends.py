"""Fitted trends, held by their knots so that a path costs far less memory than its fitted values."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.data.points import Points, Selection
from shrinkpath.data.products import library_product
from shrinkpath.design import Design

# Whether t counts days since 1970, and if so whether its dates had a time zone.
Calendar = Literal["none", "naive", "UTC"]
# A count of days in float64 is good to about a microsecond.
_DATE_RESOLUTION = "10us"
_MICROSECONDS_A_DAY = 86_400e6


class Spline(NamedTuple):
    """A piecewise polynomial on some increasing positions."""

    starts: np.ndarray  # the place among the positions at which each piece begins; the first is 0
    polynomials: np.ndarray  # by piece and power of t − its first position

    @property
    def order(self) -> int:
        return self.polynomials.shape[1] - 1

    @property
    def jumps(self) -> np.ndarray:
        """The change in the highest derivative at each knot."""
        return np.diff(self.polynomials[:, -1]) * max(self.order, 1)

    def breaks(self, positions: np.ndarray) -> np.ndarray:
        """Where each piece but the last ends. A step lies midway between two positions."""
        knots = self.starts[1:]
        if self.order:
            return positions[knots]
        before, after = positions[knots - 1], positions[knots]
        return np.minimum((before + after) / 2, np.nextafter(after, before))

    def at(self, positions: np.ndarray, t: np.ndarray) -> np.ndarray:
        """The first and last pieces go on for ever."""
        pieces = np.searchsorted(self.breaks(positions), t, side="right" if self.order else "left")
        values = self.polynomials[pieces, -1]
        if self.order:
            distance = t - positions[self.starts[pieces]]
            for power in reversed(range(self.order)):
                values = values * distance + self.polynomials[pieces, power]
        return values


@dataclass(frozen=True, kw_only=True)
class TrendPoints(Points):
    """Points whose η is a spline in the design's one column. `coefs` is 1, which says only that the column is used."""

    positions: np.ndarray  # the distinct t of the training rows
    splines: list[Spline]
    calendar: Calendar

    def __getitem__(self, chosen: Selection) -> "TrendPoints":
        splines = [self.splines[k] for k in np.arange(len(self))[chosen]]
        return replace(self, **vars(super().__getitem__(chosen)), splines=splines)

    def take(self, chosen: Selection) -> "TrendPoints":
        return self[chosen]

    @property
    def nonzero(self) -> np.ndarray:
        """The number of knots at each point."""
        return np.array([len(spline.starts) - 1 for spline in self.splines], np.int64)

    def values(self, t: np.ndarray) -> np.ndarray:
        """By point and t."""
        out = np.empty((len(self), len(t)))
        for row, spline in zip(out, self.splines, strict=True):
            row[:] = spline.at(self.positions, t)
        return out

    def predictor(self, design: Design, offset: np.ndarray | None = None) -> np.ndarray:
        (t,) = library_product(design, np.arange(1), np.ones((1, 1)))  # `design.dense` would compile a kernel
        eta = self.values(t)[:, None]
        return eta if offset is None else eta + offset

    def labels(self, t: np.ndarray, name: object) -> pd.Index:
        """Values of t as the user knows them: numbers or dates."""
        if self.calendar == "none":
            return pd.Index(t, name=name, copy=True)
        stamps = np.rint(t * _MICROSECONDS_A_DAY).astype("datetime64[us]")
        dates = pd.DatetimeIndex(stamps, name=name).round(_DATE_RESOLUTION)
        return dates.tz_localize("UTC") if self.calendar == "UTC" else dates
