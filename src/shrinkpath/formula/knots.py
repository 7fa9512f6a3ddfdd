"""Learning a fused() term: its options, the order of its levels, and where its steps go."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.formula.expressions import Call, Column, Expression, Node, walk
from shrinkpath.formula.factors import DEFAULT_KNOTS
from shrinkpath.formula.frames import Table
from shrinkpath.formula.fusion import Fusion
from shrinkpath.formula.limits import MAX_BASIS, check_limit
from shrinkpath.formula.plan import Plan
from shrinkpath.formula.values import (
    GAP_LEVEL,
    MISSING_LEVEL,
    Basis,
    Kind,
    Labels,
    as_numbers,
    kind_of,
    text_of,
    whole_number,
)

_GAP_LEVELS = (GAP_LEVEL, MISSING_LEVEL)
_MOST_CELLS = 2**15  # of a histogram
_MAGNITUDE = np.int64(2**63 - 1)  # the bits of a float but its sign


@dataclass(frozen=True)
class Histogram:
    """A column's distinct values and their counts, in bounded memory.

    Where they are too many, values that agree but for their last bits share a cell. As few bits as possible are
    ignored, so the result does not depend on how the rows were partitioned.
    """

    lowest: np.ndarray  # in each cell
    counts: np.ndarray
    highest: float
    ignored_bits: int

    @classmethod
    def of(cls, x: np.ndarray) -> "Histogram":
        values, counts = np.unique(x + 0.0, return_counts=True)  # the sum turns −0 into 0
        return cls._coarsened(values, counts, values.max(initial=-np.inf), 0)

    def merge(self, other: "Histogram") -> "Histogram":
        values = np.concatenate([self.lowest, other.lowest])
        order = np.argsort(values, kind="stable")
        counts = np.concatenate([self.counts, other.counts])[order]
        bits = max(self.ignored_bits, other.ignored_bits)
        return self._coarsened(values[order], counts, max(self.highest, other.highest), bits)

    @classmethod
    def _coarsened(cls, values: np.ndarray, counts: np.ndarray, highest: float, bits: int) -> "Histogram":
        if not len(values):
            return cls(values, counts, highest, bits)
        patterns = values.view(np.int64)
        differences = patterns[1:] ^ patterns[:-1]
        differences = np.where(differences < 0, _MAGNITUDE, differences)  # the signs differ
        if len(values) > _MOST_CELLS:
            largest_merged = np.partition(differences, -_MOST_CELLS)[-_MOST_CELLS]
            bits = max(bits, int(largest_merged).bit_length())
        starts = np.append(0, np.flatnonzero(differences >> bits) + 1)
        return cls(values[starts], np.add.reduceat(counts, starts), float(highest), bits)

    def quantiles(self, count: int) -> np.ndarray:
        """For each of `count` equally spaced shares, the first value that has that share of the rows below it."""
        below = np.cumsum(self.counts) - self.counts
        places = np.searchsorted(below * (count + 1), self.counts.sum() * np.arange(1, count + 1))
        return np.unique(self.lowest[np.minimum(places, len(below) - 1)])


@dataclass(frozen=True)
class FusedRequest:
    """What a formula asks of one fused() term, and what the rows have shown of a number."""

    label: str
    order: int
    monotone: str | None
    knots: int | np.ndarray  # how many, or where
    is_date: bool
    has_given_order: bool  # of a factor's levels
    histogram: Histogram | None  # None for a factor

    def merge(self, other: "FusedRequest") -> "FusedRequest":
        if self.histogram is None or other.histogram is None:
            return self
        return replace(self, histogram=self.histogram.merge(other.histogram))

    def in_order(self, levels: list[Any], partitions_agree: bool) -> list[Any]:
        """A factor's levels as neighbours, and then the one for gaps."""
        gaps = [level for level in levels if level in _GAP_LEVELS]
        others = [level for level in levels if level not in _GAP_LEVELS]
        if not self.has_given_order:
            _require_numbers(self.label, levels)
            return sorted(others) + gaps
        if not partitions_agree:
            raise DataError(
                f"The partitions give {self.label} different categories, so their order is not known. Give the "
                "column one dtype, as in .astype(pandas.CategoricalDtype([...], ordered=True))."
            )
        return others + gaps

    def of_factor(self, levels: list[Any]) -> Fusion:
        """For levels in the order of `in_order`."""
        if isinstance(self.knots, np.ndarray):
            raise DataError(f"{self.label} has a step at each level. Only a number can be given knots.")
        has_gap_level = len(levels) > 1 and levels[-1] in _GAP_LEVELS
        names = [text_of(level) for level in (levels[:-1] if has_gap_level else levels)]
        check_limit(len(names), MAX_BASIS, "levels", self.label, "Merge some, or give it as a number.")
        fusion = self._at_each(np.arange(len(names), dtype=np.float64))
        return replace(fusion, levels=names, has_gap_level=has_gap_level)

    def of_number(self) -> Fusion:
        histogram = self.histogram
        assert histogram is not None
        if isinstance(self.knots, np.ndarray):
            knots = self.knots
        elif len(histogram.lowest) <= self.knots + 1:
            return self._at_each(histogram.lowest)
        else:
            knots = histogram.quantiles(self.knots)
        lowest, highest = histogram.lowest[0], histogram.highest
        # A column that is constant, or a hinge that is linear, over all the rows says nothing.
        knots = knots[(knots > lowest) & (knots < highest if self.order else knots <= highest)]
        return Fusion(
            self.order,
            self.monotone,
            np.append(lowest, knots),
            highest,
            exact=False,
            at_quantiles=isinstance(self.knots, int),
            is_date=self.is_date,
        )

    def _at_each(self, values: np.ndarray) -> Fusion:
        """Just enough columns to give each value an effect of its own."""
        order = min(self.order, len(values) - 1)
        edges, highest = values[: len(values) - order], float(values[-1])
        second_highest = float(values[-2]) if order == 2 else None
        return Fusion(order, self.monotone, edges, highest, is_date=self.is_date, second_highest=second_highest)


def _is_fused(node: Node) -> bool:
    return isinstance(node, Call) and node.name == "fused" and not node.is_own


def fused_variables(plan: Plan) -> list[int]:
    """The variables that are a call of fused(), which is refused anywhere but as a term by itself."""
    found = [number for number, expression in plan.variables.items() if _is_fused(expression.root)]
    terms = {id(plan.variables[number].root) for number in found}
    for expression in plan.expressions:
        if any(_is_fused(node) and id(node) not in terms for node in walk(expression.root)):
            raise DataError(
                f"{expression.label} has fused() where it is not a term. It says how a term is penalised, so it must "
                "be the outermost call on the right side, as in fused(log(x))."
            )
    for term in plan.terms if found else ():
        if len(term) > 1 and not set(found).isdisjoint(term):
            label = ":".join(plan.variables[number].label for number in term)
            raise DataError(
                f"{label} crosses a fused() term, whose penalty ties neighbours along one variable only. Keep fused(x) "
                "as a term by itself, and cross the plain variable, as in fused(x) + x:g or fused(x) + cut(x, 4):g."
            )
    return found


def read_request(expression: Expression, value: Any, table: Table) -> FusedRequest:
    """`value` is the variable on the table's complete rows."""
    call, label = expression.root, expression.label
    assert isinstance(call, Call)
    options = {name: node.evaluate(table) for name, node in call.options.items()}
    order, monotone = options.get("order", 0), options.get("monotone")
    if np.ndim(order) or kind_of(order) is not Kind.NUMBER or order not in (0, 1, 2):
        raise DataError(f"The order of {label} must be 0 (steps), 1 (a broken line) or 2 (a smooth curve).")
    if monotone is not None and not (isinstance(monotone, str) and monotone in ("increasing", "decreasing")):
        raise DataError(f'In {label}, monotone must be "increasing" or "decreasing".')
    if monotone is not None and order:
        raise DataError(
            f"In {label}, monotone needs order=0: the steps of a higher order are changes of slope or curvature, "
            "whose signs do not give the curve's direction."
        )
    if isinstance(value, Basis):
        raise DataError(f"{label} needs a single column.")
    histogram = None
    has_given_order = False
    if isinstance(value, Labels):
        has_given_order = _has_given_order(expression, value, table)
    else:
        histogram = Histogram.of(as_numbers(value))
    source = call.args[0]
    is_date = source.kind is Kind.DATE if isinstance(source, Column) else getattr(source, "name", "") == "as.Date"
    knots = _checked_knots(options.get("knots", DEFAULT_KNOTS), label)
    return FusedRequest(label, int(order), monotone, knots, is_date, has_given_order, histogram)


def _checked_knots(knots: Any, label: str) -> int | np.ndarray:
    if not np.ndim(knots):
        count = whole_number(knots, f"In {label}, knots, unless it lists their places,")
        check_limit(count, MAX_BASIS, "knots", label, "Use fewer.")
        return count
    places = np.unique(as_numbers(knots))
    if not np.isfinite(places).all():
        raise DataError(f"The knots of {label} must be finite.")
    check_limit(len(places), MAX_BASIS, "knots", label, "Use fewer.")
    return places


def _has_given_order(expression: Expression, labels: Labels, table: Table) -> bool:
    """Filling a column's gaps loses its dtype, so that is read from the table."""
    dtypes = [table.column(name).dtype for name in expression.columns]
    ordered_column = labels.own_order and any(isinstance(x, pd.CategoricalDtype) and x.ordered for x in dtypes)
    return labels.ordered or labels.stated or ordered_column


def _require_numbers(label: str, levels: list[Any]) -> None:
    if any(isinstance(level, str) and level not in _GAP_LEVELS for level in levels):
        raise DataError(
            f"{label} merges neighbouring levels, but {some(levels)} have no order. Give one, as in "
            'fused(ordered(x, levels=c("low", "mid", "high"))), or make the column an ordered pandas Categorical.'
        )
