"""Which design columns each term gives, and their names."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkpath.errors import DataError, some
from shrinkpath.formula.contrasts import reduced_coding
from shrinkpath.formula.expressions import Column, Expression
from shrinkpath.formula.fusion import FusedPiece, Fusion
from shrinkpath.formula.limits import MAX_COLUMNS, MAX_STEP_CELLS, check_limit
from shrinkpath.formula.plan import Plan, Run
from shrinkpath.formula.scoping import Scope, r_scopes, without_redundancy
from shrinkpath.formula.values import Labels, LevelIndex


class Levels:
    """The levels of a factor at fit, and its coding where one level is dropped."""

    def __init__(self, label: str, levels: list[Any], reference: Any = None, contrasts: Any = None) -> None:
        for level in reference or ():
            first = LevelIndex(levels).find(level)
            if first < 0:
                raise DataError(f"{label} has no level {level!r}. Its levels are {some(levels)}.")
            levels = [levels[first], *levels[:first], *levels[first + 1 :]]
        self.levels = levels
        self._index = LevelIndex(levels)
        try:
            self.suffixes, self.coding = reduced_coding(contrasts, levels)
        except (TypeError, ValueError) as error:
            raise DataError(f"Cannot code {label}, whose levels are {some(levels)}. {error}") from error

    def codes(self, labels: Labels) -> np.ndarray:
        """Positions in the stored levels; -1 for a level not seen at fit."""
        return labels.spread(map(self._index.find, labels.levels), -1, np.int32)


@dataclass(frozen=True)
class BothTruthValues:
    """The coding matrix of a logical that keeps both levels. It is indexed by numbers, which a logical stays."""

    def __getitem__(self, truth: np.ndarray) -> np.ndarray:
        return np.column_stack([1 - truth, truth])


@dataclass(frozen=True)
class Part:
    """One variable's share in a product. A factor has `column_of` or `matrix`; both end in a row for -1."""

    variable: int
    width: int
    column_of: np.ndarray | None = None  # level -> indicator column, or -1 for none
    matrix: np.ndarray | BothTruthValues | None = None  # level -> row of contrasts


@dataclass(frozen=True)
class Product:
    """Adjacent design columns: every combination of the parts' columns, the first varying fastest."""

    parts: tuple[Part, ...]

    @property
    def width(self) -> int:
        return math.prod(part.width for part in self.parts)

    @property
    def variables(self) -> list[int]:
        return [part.variable for part in self.parts]

    @property
    def entries_per_row(self) -> int:
        return math.prod(part.width for part in self.parts if part.column_of is None)


@dataclass(frozen=True)
class Layout:
    """The design's columns in order, with the name and the term of each."""

    pieces: list[Product | Run | FusedPiece]
    names: list[str]
    terms: list[str]


def lay_out(
    plan: Plan,
    factors: Mapping[int, Levels],
    fields: Mapping[int, tuple[str, ...]],
    full: bool,
    intercept: bool,
    fusions: Mapping[int, Fusion],
) -> Layout:
    """`fields` names the columns of each basis; with `full`, no factor drops a level."""
    cells = sum(len(fusion.edges) * (fusion.order + 1) for fusion in fusions.values())
    check_limit(cells, MAX_STEP_CELLS, "fused steps, each counted order + 1 times", "The formula", "Use fewer knots.")
    # To the coding of other terms, a fused variable is a basis like any other.
    fields = {**fields, **{variable: tuple(fusion.column_names) for variable, fusion in fusions.items()}}
    factors = {variable: factor for variable, factor in factors.items() if variable not in fusions}
    logicals = {v for v, x in plan.variables.items() if x.logical and v not in factors and v not in fusions}
    coded: dict[tuple[int, bool], tuple[Part, list[str]]] = {}

    def code(variable: int, reduced: bool) -> Part:
        if (variable, reduced) in coded:
            return coded[variable, reduced][0]
        if variable in logicals and not reduced:
            coded[variable, reduced] = Part(variable, 2, matrix=BothTruthValues()), ["[False]", "[True]"]
        else:
            coded[variable, reduced] = _code(variable, reduced, factors.get(variable), fields.get(variable))
        return coded[variable, reduced][0]

    scopes = _scopes(plan, factors, logicals, full, intercept)
    products = [[Product(tuple(code(*part) for part in scope)) for scope in scoped] for scoped in scopes]
    width = len(plan.block) - len(plan.runs) + sum(x.width for group in products for x in group)
    check_limit(width, MAX_COLUMNS, "columns", "The formula", "Cross fewer factors, or merge rare levels.")

    def named(clashes: set[str]) -> Layout:
        layout = Layout([], [], [])
        labels = {number: _label(expression, clashes) for number, expression in plan.variables.items()}
        block = plan.block
        if ":" in "".join(block) or not clashes.isdisjoint(block):
            block = [_column_label(name, clashes) for name in block]
        for term, scoped, group in zip(plan.terms, scopes, products, strict=True):
            if run := plan.runs.get(term[0]):
                layout.pieces.append(run)
                layout.names.extend(block[run.start : run.stop])
                layout.terms.extend(block[run.start : run.stop])
                continue
            for scope, product in zip(scoped, group, strict=True):
                choices = [[labels[v] + suffix for suffix in coded[v, reduced][1]] for v, reduced in scope]
                layout.pieces.append(FusedPiece(term[0], fusions[term[0]]) if term[0] in fusions else product)
                layout.names.extend(":".join(reversed(x)) for x in itertools.product(*reversed(choices)))
                layout.terms.extend([":".join(labels[variable] for variable in term)] * product.width)
        return layout

    layout = named({"Intercept"})
    if clashes := _repeated(layout.names):
        layout = named({"Intercept", *clashes})
        if clashes := _repeated(layout.names):
            raise DataError(f"Several design columns would be named {some(clashes)}. Rename columns or levels.")
    return layout


def _scopes(
    plan: Plan, factors: Mapping[int, Levels], logicals: set[int], full: bool, intercept: bool
) -> list[list[Scope]]:
    """For each term, the products that give its columns."""
    scopes = list(r_scopes(plan.terms, logicals.union(factors), intercept, plan.order))
    if full:
        return [[tuple((variable, drops and variable in logicals) for variable, drops in scope)] for scope in scopes]
    complete = {variable for variable, factor in factors.items() if len(factor.suffixes) == len(factor.levels) - 1}
    return list(without_redundancy(scopes, logicals | complete, intercept))


def _code(
    variable: int, reduced: bool, factor: Levels | None, fields: tuple[str, ...] | None
) -> tuple[Part, list[str]]:
    if factor is None:
        suffixes = [""] if fields is None else [f"[{field}]" for field in fields]
        return Part(variable, len(suffixes)), suffixes
    column_of = np.append(np.arange(len(factor.levels), dtype=np.int32), np.int32(-1))
    if not reduced:
        return Part(variable, len(factor.levels), column_of), [f"[{level}]" for level in factor.levels]
    if isinstance(factor.coding, np.ndarray):
        return Part(variable, len(factor.suffixes), matrix=np.pad(factor.coding, ((0, 1), (0, 0)))), factor.suffixes
    column_of[factor.coding] = -1
    column_of[factor.coding + 1 : -1] -= 1
    return Part(variable, len(factor.suffixes), column_of), factor.suffixes


def _column_label(name: str, clashes: set[str]) -> str:
    """Backticks keep a column apart from an interaction, the intercept or a generated name."""
    return f"`{name}`" if ":" in name or name in clashes else name


def _label(expression: Expression, clashes: set[str]) -> str:
    return _column_label(expression.label, clashes) if isinstance(expression.root, Column) else expression.label


def _repeated(names: list[str]) -> list[str]:
    return [] if len(set(names)) == len(names) else [name for name, n in Counter(names).items() if n > 1]
