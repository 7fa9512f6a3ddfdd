"""Each term's effect by level or along a grid, as a value that holds no rows, and as a tidy frame."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.data.points import Points
from shrinkpath.data.schema import Schema
from shrinkpath.errors import DataError, some
from shrinkpath.report.summary import as_text

# A straight line is listed at this many values, since its ratio is a curve.
_LINE_POINTS = 21
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Scale:
    """The places at which one factor or number is shown."""

    name: str
    levels: list | None  # a factor's, or the names of a fused term's intervals
    values: np.ndarray | None  # a number's; dates count days
    is_date: bool = False

    def __len__(self) -> int:
        return len(self.levels or ()) if self.values is None else len(self.values)

    @property
    def places(self) -> pd.Index:
        """A number's values, in the data's own type."""
        if self.values is None or not self.is_date:
            return pd.Index(self.values)
        # In seconds, since nanoseconds reach only from the year 1677 to 2262.
        return pd.DatetimeIndex(np.rint(self.values * _SECONDS_A_DAY).astype("datetime64[s]"))

    @property
    def written(self) -> list[str]:
        """A number's values as text."""
        return [str(place) if self.is_date else as_text(place) for place in self.places]

    @property
    def labels(self) -> list:
        return self.levels or [f"{self.name} = {place}" for place in self.written]


@dataclass(frozen=True)
class TermEffect:
    """The effect in each cell, which is a combination of the scales' places with the last varying fastest."""

    term: str
    aliases: list[str]  # its terms and columns, by which it may also be asked for
    column: int  # its first in the design
    scales: list[Scale]
    effect: np.ndarray  # by output and cell, relative to the baseline cell
    baseline: int
    rows: np.ndarray | None = None  # by cell
    exposure: np.ndarray | None = None

    @property
    def curve(self) -> Scale | None:
        """The number along which it is drawn."""
        return self.scales[-1] if self.scales[-1].values is not None else None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.scales))


@dataclass(frozen=True)
class Effects:
    """Those of a fit's terms. Plain numeric columns can be very many, so only their ranges are kept."""

    terms: list[TermEffect]
    plain: np.ndarray  # the design columns that are terms by themselves
    ranges: np.ndarray  # their lowest, central and highest values, by kind and column

    def chosen(self, schema: Schema, point: Points, wanted: Any) -> list[TermEffect]:
        """Those that one or several names stand for. By default all, but for numbers that the fit does not use."""
        if wanted is None:
            used = [term for term in self.terms if term.effect.any() or term.scales[0].levels is not None]
            used += self._lines(schema, point, np.flatnonzero(np.isin(self.plain, point.columns)))
            return sorted(used, key=lambda term: term.column)
        names = wanted if pd.api.types.is_list_like(wanted) else [wanted]
        return [term for name in names for term in self._named(schema, point, name)]

    def _named(self, schema: Schema, point: Points, name: Any) -> list[TermEffect]:
        plain_names = [schema.names[j] for j in self.plain.tolist()]
        key = _spelling(name)
        found = (
            [term for term in self.terms if _spelling(term.term) == key]
            or list(self._lines(schema, point, np.flatnonzero([_spelling(other) == key for other in plain_names])))
            or [term for term in self.terms if key in map(_spelling, term.aliases)]
        )
        if found:
            return found
        if key in map(_spelling, schema.terms):
            raise DataError(
                f"{name} has no table of effects: it is a basis in several columns, has too many combinations, or "
                "is a number that was fitted on partitions. Use predict() on the values of interest."
            )
        known = [*(term.term for term in self.terms), *map(str, plain_names)]
        nearest = difflib.get_close_matches(str(name), known, n=1)
        hint = f"Did you mean {nearest[0]!r}?" if nearest else f"The terms are {some(known)}."
        raise DataError(f"The model has no term {name!r}. {hint}")

    def _lines(self, schema: Schema, point: Points, places: np.ndarray) -> Iterator[TermEffect]:
        slopes = point.widened(np.arange(schema.p)).coefs[0]
        for column, (low, centre, high) in zip(self.plain[places].tolist(), self.ranges.T[places], strict=True):
            values = np.union1d(np.linspace(low, high, 2 if centre == low else _LINE_POINTS), [centre])
            name, effect = str(schema.names[column]), np.outer(slopes[:, column], values - centre)
            yield TermEffect(name, [], column, [Scale(name, None, values)], effect, int(values.searchsorted(centre)))


def _spelling(name: Any) -> str:
    return "".join(str(name).replace("`", "").split())


def table(schema: Schema, terms: list[TermEffect]) -> pd.DataFrame:
    """A row for each term, cell, and class or response."""
    names = ["term", "level", "value", schema.family.output_name, "effect", "ratio", "baseline", "rows", "exposure"]
    parts = [_columns(schema, term, output) for term in terms for output in range(schema.outputs)]
    columns = {name: np.concatenate([part[k] for part in parts] or [np.empty(0)]) for k, name in enumerate(names)}
    unused = {
        schema.family.output_name: schema.outputs == 1,
        "ratio": schema.family.ratio_name is None,
        "exposure": all(term.exposure is None for term in terms),
    }
    return pd.DataFrame(columns).drop(columns=list(filter(unused.get, unused))).astype({"term": str, "rows": "Int64"})


def _columns(schema: Schema, term: TermEffect, output: int) -> list[np.ndarray]:
    count, effect = term.effect.shape[1], term.effect[output] + 0.0
    places = np.unravel_index(np.arange(count), term.shape)
    gaps = np.full(count, np.nan)
    curve = term.curve
    named = [
        _objects(scale.labels)[at]
        for scale, at in zip(term.scales, places, strict=True)
        if scale is not curve or scale.levels
    ]
    level = named[0] if len(named) == 1 else _objects([":".join(map(str, cell)) for cell in zip(*named, strict=True)])
    value = gaps if curve is None else curve.places.astype(object if curve.is_date else float).to_numpy()[places[-1]]
    with np.errstate(over="ignore"):
        ratio = np.exp(effect)
    return [
        np.full(count, term.term, object),
        level if named else np.full(count, None),
        value,
        _objects([schema.labels[output] if schema.labels else None] * count),
        effect,
        ratio,
        np.arange(count) == term.baseline,
        gaps if term.rows is None else term.rows,
        gaps if term.exposure is None else term.exposure,
    ]


def _objects(items: list) -> np.ndarray:
    return np.fromiter(items, object, len(items))
