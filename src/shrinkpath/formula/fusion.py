"""A fused() term once it is learnt: its columns, their names, and its effects by level."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.design import Design
from shrinkpath.design.steps import Binned
from shrinkpath.formula.values import GAP_LEVEL

_POWER_NAMES = ("linear", "quadratic")
# Significant digits in a name, unless more are needed to tell neighbours apart.
_QUANTILE_DIGITS = 4
_VALUE_DIGITS = 10
_MOST_DIGITS = 17


@dataclass(frozen=True)
class Fusion:
    """The polynomial part and a gap level have plain columns. After them comes a step at each edge but the first.

    A factor counts as the position of its level, and its gap level comes last.
    """

    order: int
    monotone: str | None
    edges: np.ndarray  # the first is the lowest value
    highest: float
    levels: list[str] | None = None  # of a factor, without the gap level
    has_gap_level: bool = False
    exact: bool = True  # the columns can give each value at fit an effect of its own
    at_quantiles: bool = False
    is_date: bool = False
    second_highest: float | None = None  # where it is the only value inside the range that is not an edge

    @property
    def plain_width(self) -> int:
        return self.order + (1 if self.has_gap_level else 0)

    @property
    def step_count(self) -> int:
        return len(self.edges) - 1

    @property
    def column_names(self) -> list[str]:
        names = dict(zip(self.points.tolist(), self.point_names, strict=True))
        relation = ">" if self.order else ">="
        plain = [*_POWER_NAMES[: self.order], *([GAP_LEVEL] if self.has_gap_level else [])]
        return plain + [relation + names[edge] for edge in self.edges[1:].tolist()]

    @property
    def points(self) -> np.ndarray:
        """The values at which the term's effect is shown."""
        if self.levels is not None:
            return np.arange(len(self.levels), dtype=np.float64)
        if not self.order:
            return self.edges
        return np.union1d(self.edges, [x for x in (self.second_highest, self.highest) if x is not None])

    @property
    def point_names(self) -> list[str]:
        if self.levels is not None:
            return self.levels
        if self.is_date:
            times = pd.to_datetime(self.points, unit="D").round("s")
            if times.is_unique:
                return times.astype(str).tolist()
        for digits in range(_QUANTILE_DIGITS if self.at_quantiles else _VALUE_DIGITS, _MOST_DIGITS + 1):
            names = [_written(point, digits) for point in self.points.tolist()]
            if len(set(names)) == len(names):
                break
        return names

    def _numbers(self, values: np.ndarray) -> np.ndarray:
        """The gap level and unknown levels stand at the baseline."""
        if self.levels is None:
            return values
        return np.where((values >= 0) & (values < len(self.levels)), values, 0.0)

    def plain_columns(self, values: np.ndarray) -> np.ndarray:
        """For numbers, or the codes of a factor."""
        x = self._numbers(values)
        columns = [x, (x - self.edges[0]) ** 2][: self.order]
        if self.levels is not None and self.has_gap_level:
            columns.append(values == len(self.levels))
        return np.column_stack([np.empty((len(x), 0)), *columns])

    def binned(self, values: np.ndarray) -> Binned:
        return Binned(self._numbers(values), self.edges, self.order)


def _written(number: float, digits: int) -> str:
    """Rounded to these significant digits, but never before the decimal point."""
    whole_digits = len(f"{abs(number):.0f}")
    return f"{number + 0.0:.{max(digits, whole_digits) if whole_digits < _MOST_DIGITS else digits}g}"


@dataclass(frozen=True)
class FusedPiece:
    """The adjacent design columns of one fused variable."""

    variable: int
    fusion: Fusion

    @property
    def width(self) -> int:
        return self.fusion.plain_width + self.fusion.step_count

    @property
    def variables(self) -> list[int]:
        return [self.variable]


class Effects(NamedTuple):
    """A term's effect on the linear predictor, relative to its first level."""

    labels: list[str]
    effect: np.ndarray  # the last axis runs over the labels
    values: np.ndarray  # the number at which each entry starts, or its level's position
    first: np.ndarray  # each entry's first position among all the levels


@dataclass(frozen=True)
class FusedTerm:
    """Reads one term's coefficients by level. They come with those of all the design's columns, on the last axis."""

    fusion: Fusion
    columns: np.ndarray

    @property
    def order(self) -> int:
        return self.fusion.order

    @property
    def steps(self) -> np.ndarray:
        """The design columns of the steps."""
        return self.columns[self.fusion.plain_width :]

    def by_level(self, coefs: np.ndarray) -> Effects:
        """The effect of every level or interval, or a curve's at its ends and knots."""
        return self._effects(coefs, np.arange(len(self.fusion.points)))

    def merged(self, coefs: np.ndarray) -> Effects:
        """The effect of each run of merged levels, or a curve's at its ends and where it bends."""
        fusion = self.fusion
        is_used = np.atleast_2d(coefs)[..., self.steps].any(axis=tuple(range(max(coefs.ndim - 1, 1))))
        shown = [fusion.edges[0], *fusion.edges[1:][is_used], *([fusion.highest] if self.order else [])]
        return self._effects(coefs, np.flatnonzero(np.isin(fusion.points, shown)))

    def _effects(self, coefs: np.ndarray, first: np.ndarray) -> Effects:
        fusion = self.fusion
        names = fusion.point_names
        values = fusion.points[first]
        if self.order:
            labels = [names[position] for position in first]
        else:
            labels = [self._run_name(names, *run) for run in itertools.pairwise([*first.tolist(), len(names)])]
        if fusion.has_gap_level:
            labels.append(GAP_LEVEL)
            values = np.append(values, len(names))
            first = np.append(first, len(names))
        beyond = fusion.binned(values).x[:, None] - fusion.edges[1:]
        basis = np.hstack([fusion.plain_columns(values), np.where(beyond >= 0, beyond**self.order, 0)])
        return Effects(labels, coefs[..., self.columns] @ (basis - basis[0]).T, values, first)

    def _run_name(self, names: list[str], start: int, stop: int) -> str:
        if self.fusion.exact:
            return names[start] if stop == start + 1 else f"{names[start]} to {names[stop - 1]}"
        if stop == len(names):
            return f">= {names[start]}" if start else "all"
        return f"[{names[start]}, {names[stop]})" if start else f"< {names[stop]}"

    def levels_of(self, design: Design) -> np.ndarray:
        """Each row's position in `by_level`, for an unscaled design. A number goes with the knot at or below it."""
        fusion = self.fusion

        def total(columns: np.ndarray) -> np.ndarray:
            return design.select(columns).dot(np.ones((1, len(columns))))[0]

        if self.order:
            positions = np.searchsorted(fusion.points[1:], total(self.columns[:1]), side="right")
        else:
            positions = total(self.steps).astype(np.intp)
        if fusion.has_gap_level:
            positions[total(self.columns[[self.order]]) > 0] = len(fusion.points)
        return positions
