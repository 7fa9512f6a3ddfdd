"""A fit's effects, worked out on the training rows so that they can be shown without them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from shrinkpath.data.dataset import Dataset
from shrinkpath.data.points import Points
from shrinkpath.design import Design
from shrinkpath.formula.fusion import FusedTerm
from shrinkpath.formula.structure import Input, PlacedProduct, Structure, columns_at
from shrinkpath.results.effects import Effects, Scale, TermEffect

# A curve has at most this many points.
_CURVE_POINTS = 81
# Any further number of an interaction is shown at these quantiles.
_FURTHER_QUANTILES = (0.1, 0.5, 0.9)
_MOST_CELLS = 1_000_000
# The ranges of plain columns are read from evenly spaced rows, at least the second of these many, that hold about the
# first of these many numbers. A scikit-learn estimator does this at every fit.
_RANGE_NUMBERS, _RANGE_ROWS = 200_000, 100


class _Grid(NamedTuple):
    """The places at which an input is shown."""

    scale: Scale
    baseline: int
    by_row: np.ndarray  # the nearest place; -1 where the number is missing
    variables: dict[int, np.ndarray]  # by place


def effects_of(data: Dataset, point: Points) -> Effects:
    builder = _Builder(data, point)
    encoder = data.schema.encoder
    if encoder is None:
        plain, terms = np.arange(data.schema.p), []
    else:
        structure = Structure(encoder)
        columns = structure.plain_columns
        terms = list(builder.of_products(structure, columns))
        curves = {term.scales[0].name for term in terms if len(term.scales) == 1 and term.scales[0].levels is None}
        terms += [
            builder.of_fused(label, structure.fused_sources[label], term) for label, term in encoder.fused.items()
        ]
        plain = np.array([column for name, column in columns.items() if name not in curves], np.intp)
    return Effects(terms, plain, builder.ranges(plain))


class _Builder:
    """The training rows of positive weight, and the coefficients."""

    def __init__(self, data: Dataset, point: Points) -> None:
        self._data, self._point, self._sample = data, point, data.sample.in_memory
        self._coefs = point.widened(np.arange(data.schema.p)).coefs[0]
        self._used = np.arange(0) if self._sample is None else np.flatnonzero(self._sample.weights)

    def _totals(self, cells: np.ndarray, count: int) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The observations and the exposure in each cell, given each row's cell or -1."""
        if self._sample is None:
            return None, None
        outcome = self._sample.outcome
        copies, exposure = outcome.copies[self._used], outcome.weights[self._used]
        if outcome.offset is not None and self._sample.family.ratio_name == "rate ratio":
            exposure = exposure * np.exp(outcome.offset[0, self._used])
        rows, exposed = (np.bincount(cells + 1, amounts, count + 1)[1:] for amounts in (copies, exposure))
        return rows, None if np.array_equal(copies, exposure) else exposed

    def ranges(self, plain: np.ndarray) -> np.ndarray:
        """The centre is the mean, or the lower of two values. A column that is not read spans a deviation each way."""
        statistics, sample = self._data.sample.statistics, self._sample
        mean, deviation = statistics.mean[plain], statistics.deviation[plain]
        ranges = np.array([mean - deviation, mean, mean + deviation])
        is_small = len(plain) * len(self._used) <= _RANGE_NUMBERS
        read = np.flatnonzero(np.isin(plain, self._point.columns) | is_small)
        if sample is None or not len(read):
            return ranges
        step = max(len(self._used) // max(_RANGE_NUMBERS // len(read), _RANGE_ROWS), 1)
        values = sample.design.compact(plain[read]).rows(self._used[::step]).dense()
        low, high, mean = values.min(axis=1), values.max(axis=1), mean[read]
        two_valued = np.isclose(deviation[read] ** 2, (mean - low) * (high - mean), atol=0)
        found = np.array([np.minimum(low, mean), np.where(two_valued, low, mean), np.maximum(high, mean)])
        ranges[:, read[low < high]] = found[:, low < high]
        return ranges

    def of_fused(self, label: str, source: str, term: FusedTerm) -> TermEffect:
        levels, fusion = term.by_level(self._coefs), term.fusion
        values = levels.values if fusion.levels is None else None
        scale = Scale(source, levels.labels if not term.order or values is None else None, values, fusion.is_date)
        cells = self._used if self._sample is None else term.levels_of(self._sample.design)[self._used]
        totals = self._totals(cells, len(scale))
        return TermEffect(label, [source], int(term.columns[0]), [scale], levels.effect, 0, *totals)

    def of_products(self, structure: Structure, plain: dict[str, int]) -> Iterator[TermEffect]:
        """Terms with the same inputs, such as x and I(x^2), make one effect. It includes those of fewer inputs."""
        if self._sample is None:
            inputs = structure.inputs(None, self._used)
        else:
            inputs = structure.inputs(self._data.table, self._data.positions[self._used])
        products = structure.products
        of_term: defaultdict[str, dict[int, None]] = defaultdict(dict)
        # A term whose margins are not in the formula has several products. The fullest gives the variables' order.
        for placed in sorted(products, key=lambda placed: -len(placed.product.parts)):
            of_term[placed.term] |= dict.fromkeys(placed.product.variables)
        by_inputs: defaultdict[frozenset[str], list[PlacedProduct]] = defaultdict(list)
        for placed in products:
            if of_term[placed.term].keys() <= inputs.keys():
                by_inputs[frozenset(inputs[variable].name for variable in of_term[placed.term])].append(placed)
        for names, own in by_inputs.items():
            variables = of_term[own[0].term]
            ordered = list({inputs[variable].name: inputs[variable] for variable in variables}.values())
            grids = self._grids(structure, ordered)
            if math.prod(len(grid.scale) for grid in grids) > _MOST_CELLS:
                continue
            subsets = (frozenset(some) for size in range(len(names)) for some in combinations(sorted(names), size + 1))
            parts = [placed for subset in subsets for placed in by_inputs.get(subset, ())]
            lines = {x.name: plain[x.name] for x in ordered if x.levels is None and x.name in plain}
            terms = list(dict.fromkeys([*(lines if len(names) == 1 else ()), *(placed.term for placed in own)]))
            sources = dict.fromkeys(name for variable in variables for name in structure.data_columns(variable))
            aliases = [*terms, ":".join(sources)]
            yield TermEffect(" + ".join(terms), aliases, own[0].columns.start, *self._table(grids, parts, lines))

    def _table(
        self, grids: list[_Grid], products: list[PlacedProduct], lines: dict[str, int]
    ) -> tuple[list[Scale], np.ndarray, int, np.ndarray | None, np.ndarray | None]:
        shape = [len(grid.scale) for grid in grids]
        count = math.prod(shape)
        places = list(zip(grids, np.unravel_index(np.arange(count), shape), strict=True))
        values = {variable: by_place[at] for grid, at in places for variable, by_place in grid.variables.items()}
        columns = columns_at([placed.product for placed in products], values, count)
        coefs = np.hstack([self._coefs[:, placed.columns] for placed in products])
        effect = Design.of(columns.blocks, columns.order).dot(coefs)
        for grid, at in places:
            if grid.scale.values is not None and grid.scale.name in lines:
                effect += np.outer(self._coefs[:, lines[grid.scale.name]], grid.scale.values[at])
        baseline = int(np.ravel_multi_index([grid.baseline for grid in grids], shape))
        by_row = np.array([grid.by_row for grid in grids])
        cells = np.where((by_row < 0).any(axis=0), -1, np.ravel_multi_index(tuple(by_row), shape, mode="clip"))
        scales = [grid.scale for grid in grids]
        return scales, effect - effect[:, [baseline]], baseline, *self._totals(cells, count)

    def _grids(self, structure: Structure, inputs: list[Input]) -> list[_Grid]:
        """The factors, then any further numbers, and last the first number, which is drawn as a curve."""
        numbers = [given for given in inputs if given.levels is None]
        factors = [
            _Grid(Scale(given.name, given.levels, None), given.baseline, given.by_row, given.variables)
            for given in inputs
            if given.levels is not None
        ]
        further = [self._number_grid(structure, given, is_curve=False) for given in numbers[1:]]
        return [*factors, *further, *(self._number_grid(structure, given, is_curve=True) for given in numbers[:1])]

    def _number_grid(self, structure: Structure, number: Input, is_curve: bool) -> _Grid:
        assert self._sample is not None
        known = np.flatnonzero(np.isfinite(number.by_row))
        distinct, firsts, codes = np.unique(number.by_row[known], return_index=True, return_inverse=True)
        counts = np.bincount(codes, self._sample.outcome.copies[self._used[known]]).cumsum()
        mean = np.average(number.by_row[known], weights=self._sample.weights[self._used[known]])
        most = _CURVE_POINTS if is_curve else len(_FURTHER_QUANTILES)
        is_discrete = len(distinct) <= min(most, max(counts[-1] / 2, 2))
        if is_discrete:
            values = distinct
        elif is_curve:
            values = np.linspace(distinct[0], distinct[-1], most)
        else:
            values = np.unique(distinct[counts.searchsorted(np.multiply(_FURTHER_QUANTILES, counts[-1]))])

        if number.is_continuous and not is_discrete:
            variables = structure.variables_at(number, values)
            defined = np.isfinite(np.column_stack(list(variables.values()))).all(axis=1)
            values, variables = values[defined], {variable: found[defined] for variable, found in variables.items()}
        else:  # a function of whole numbers or dates may mean nothing between them
            chosen = np.unique(_nearest(distinct, values))
            values = distinct[chosen]
            variables = {variable: by_row[known[firsts[chosen]]] for variable, by_row in number.variables.items()}

        by_row = np.full(len(number.by_row), -1)
        by_row[known] = _nearest(values, distinct)[codes]
        baseline = 0 if len(distinct) == 2 else int(_nearest(values, mean))
        return _Grid(Scale(number.name, None, values, number.is_date), baseline, by_row, variables)


def _nearest(increasing: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((increasing[1:] + increasing[:-1]) / 2, values)
