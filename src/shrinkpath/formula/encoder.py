"""A fitted formula, which turns any frame into the design columns of the training data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError, some
from shrinkpath.formula.assembly import DesignBlocks, assemble
from shrinkpath.formula.block import NumericBlock
from shrinkpath.formula.expressions import Column, Expression
from shrinkpath.formula.frames import Table, quoted
from shrinkpath.formula.fusion import FusedPiece, FusedTerm
from shrinkpath.formula.imputation import Imputation
from shrinkpath.formula.layout import Layout, Levels, Product
from shrinkpath.formula.plan import Plan, Run
from shrinkpath.formula.rows import EvaluatedRows, evaluate_rows
from shrinkpath.formula.subset import Gaps, Subset
from shrinkpath.formula.values import Basis, Labels, as_labels, as_numbers, as_value, blanked, is_missing

NO_EXTRAS: Mapping[str, Any] = MappingProxyType({})
_MOST_SUBSETS = 32  # that an encoder remembers; the fits along a path share one encoder


@dataclass(frozen=True)
class ModelFrame:
    """What a model needs from a frame. Only `index` and `missing` speak of the rows that were left out."""

    columns: DesignBlocks
    response: pd.Series | pd.DataFrame | None
    survival: bool
    offset: np.ndarray | None
    strata: pd.Categorical | None
    extras: dict[str, np.ndarray]
    kept: np.ndarray | None
    index: pd.Index
    missing: dict[str, int]
    encoder: "Encoder"
    gaps: Gaps | None = None  # in the rows that remain, if they were asked to be kept


def check_choice(option: str, value: Any, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{option} must be one of {some(choices)}, not {value!r}.")


def check_unseen(unseen: Any) -> None:
    check_choice("unseen", unseen, "error", "baseline", "nan")


def numeric_block(plan: Plan, imputation: Imputation | None) -> NumericBlock:
    if imputation is None:
        return NumericBlock(plan.block)
    written = {plan.variables[term[0]].label for term in plan.terms if len(term) == 1 and term[0] in plan.variables}
    marked = [name for name in imputation.marked if _marker_label(name) not in written]
    return NumericBlock(plan.block, np.array(imputation.medians), marked)


def _marker_label(name: str) -> str:
    return f"is.na({quoted(name)})"


def _with_markers(layout: Layout, block: NumericBlock) -> Layout:
    """The layout with a last term for the gaps of each marked column."""
    labels = [_marker_label(name) for name in block.marked]
    if taken := sorted(set(labels).intersection(layout.names)):
        raise DataError(f'missing="impute" adds columns named {some(taken)}, which the data has. Rename those.')
    run = Run(len(block.names), len(block.names) + len(labels))
    return replace(layout, pieces=[*layout.pieces, run], names=layout.names + labels, terms=layout.terms + labels)


class Encoder:
    """Holds levels, knots, means, medians and the caller's constants, and no training rows."""

    def __init__(
        self,
        plan: Plan,
        layout: Layout,
        factors: dict[int, Levels],
        classes: Levels | None,
        full: bool,
        imputation: Imputation | None = None,
    ) -> None:
        self._block = numeric_block(plan, imputation)
        if self._block.marked:
            layout = _with_markers(layout, self._block)
        self.formula = plan.formula
        self.intercept = plan.intercept
        self.names = layout.names
        self.terms = layout.terms
        self.imputation = imputation
        self._plan = plan
        self._layout = layout
        self._factors = factors
        self._classes = classes
        self._full = full
        self._subsets: dict[bytes, Subset] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_subsets": {}}

    @property
    def plan(self) -> Plan:
        return self._plan

    @property
    def layout(self) -> Layout:
        return self._layout

    @property
    def factors(self) -> Mapping[int, Levels]:
        """The levels of each variable that is a factor."""
        return self._factors

    @property
    def response_levels(self) -> list[Any] | None:
        """The classes of a response that is text or a factor."""
        return None if self._classes is None else self._classes.levels

    @property
    def fused(self) -> dict[str, FusedTerm]:
        """The fused() terms that have columns, by label."""
        found = {}
        start = 0
        for piece in self._layout.pieces:
            if isinstance(piece, FusedPiece) and piece.width:
                found[self.terms[start]] = FusedTerm(piece.fusion, start + np.arange(piece.width))
            start += piece.width
        return found

    @property
    def depends_on_distribution(self) -> bool:
        """Whether it learnt more from the training rows than their levels, as a knot or a median."""
        memories = (memory for expression in self._plan.expressions for memory in expression.memories)
        if any(term.fusion.at_quantiles for term in self.fused.values()):
            return True
        return self.imputation is not None or any(memory.learnt or memory.moments for memory in memories)

    def encode(
        self,
        data: Any,
        *,
        unseen: str = "error",
        response: bool = False,
        strata: bool = True,
        extras: Mapping[str, Any] = NO_EXTRAS,
        columns: np.ndarray | None = None,
        keep_gaps: bool = False,
    ) -> ModelFrame:
        """The design of new data. Incomplete rows are left out, and `kept` says which remain.

        Given the design `columns` in use, in increasing order, it reads only what they need; the others then hold
        no data. With `keep_gaps` as well, a row with a gap in a predictor remains, and `gaps` says where it is.
        """
        check_unseen(unseen)
        subset = None if columns is None else self._subset(columns)
        plan, block = (self._plan, self._block) if subset is None else (subset.plan, subset.block)
        table = Table(data)
        trimmed = table.trimming_categories()
        factors = {id(x): self._factors[v] for v, x in plan.variables.items() if v in self._factors}
        # Each variable is read as the kind that it was at fit, whatever its dtype is now.
        readers = {id(x): as_labels if v in self._factors else _numbers for v, x in plan.variables.items()}
        if plan.response:
            readers |= {id(x): as_labels if self._classes else _numbers for x in plan.response.parts.values()}

        def evaluate(expression: Expression) -> Any:
            # Levels are matched by label. Only foreign code, such as g.cat.codes, can tell which others there are.
            source = table if expression.is_foreign else trimmed
            value = expression.evaluate(source, readers.get(id(expression), as_value))
            if unseen == "nan" and id(expression) in factors:
                return blanked(value, factors[id(expression)].codes(value) < 0)
            return value

        strata = response or (strata and all(name in table.positions for x in plan.strata for name in x.columns))
        rows = evaluate_rows(
            plan, block, trimmed, evaluate, extras, response=response, strata=strata, keep_gaps=keep_gaps
        )
        return self.model_frame(rows, unseen, subset, keep_gaps)

    def _subset(self, columns: np.ndarray) -> Subset:
        columns = columns.astype(np.intp, copy=False)
        key = columns.tobytes()
        subset = self._subsets.get(key)
        if subset is None:
            if len(self._subsets) >= _MOST_SUBSETS:
                self._subsets.clear()
            subset = self._subsets[key] = Subset.of(self._plan, self._layout, self._block, columns)
        return subset

    def model_frame(
        self, rows: EvaluatedRows, unseen: str = "error", subset: Subset | None = None, keep_gaps: bool = False
    ) -> ModelFrame:
        values = {
            variable: self._codes(variable, value, rows, unseen) if variable in self._factors else as_numbers(value)
            for variable, value in rows.variables.items()
        }
        self._refuse_other_widths(self._layout if subset is None else subset.layout, values)
        block, gaps = rows.block, None
        if subset is not None and keep_gaps:
            in_block = np.isnan(block)
            by_variable = {variable: is_missing(value) for variable, value in rows.variables.items()}
            if in_block.any() or any(mask.any() for mask in by_variable.values()):
                gaps = subset.gaps(in_block, by_variable)
                block = np.nan_to_num(block)
                values = {variable: np.nan_to_num(value) for variable, value in values.items()}
        if subset is None:
            columns = assemble(self._layout, block, values)
        else:
            columns = subset.in_place(assemble(subset.layout, block, values))
        return ModelFrame(
            columns=columns,
            response=self._response(rows),
            survival=self._plan.response is not None and self._plan.response.form == "Surv",
            offset=np.sum(rows.offsets, axis=0) if rows.offsets else None,
            strata=_cross(rows.strata) if rows.strata else None,
            extras=rows.extras,
            kept=rows.kept,
            index=rows.table.frame.index,
            missing=rows.missing,
            encoder=self,
            gaps=gaps,
        )

    def _refuse_other_widths(self, layout: Layout, values: Mapping[int, np.ndarray]) -> None:
        """How many columns a function gives is known only once it has been called."""
        expected = [(piece.variable, 1) for piece in layout.pieces if isinstance(piece, FusedPiece)]
        for part in (part for piece in layout.pieces if isinstance(piece, Product) for part in piece.parts):
            is_coded = part.column_of is not None or part.matrix is not None
            expected.append((part.variable, 1 if is_coded else part.width))
        for variable, width in expected:
            if (found := math.prod(values[variable].shape[1:])) != width:
                raise DataError(
                    f"The number of columns of {self._plan.variables[variable].label} was {width} at fit, but is now "
                    f"{found}. If it calls a function that has changed, restore that function or fit again."
                )

    def _codes(self, variable: int, labels: Labels, rows: EvaluatedRows, unseen: str) -> np.ndarray:
        factor = self._factors[variable]
        codes = factor.codes(labels)
        if unseen == "error":
            remedy = ' Pass unseen="baseline" to treat it as the baseline, or unseen="nan" to get NaN for those rows.'
            _refuse_unseen(self._plan.variables[variable].label, factor, labels, codes, rows, remedy)
        elif isinstance(factor.coding, int) and not self._full:
            codes[codes < 0] = factor.coding
        return codes

    def _response(self, rows: EvaluatedRows) -> pd.Series | pd.DataFrame | None:
        response = self._plan.response
        if response is None or not rows.response:
            return None
        index = rows.table.frame.index
        index = index if rows.kept is None else index[rows.kept]
        if response.form != "single":
            return pd.DataFrame(rows.response, index=index)
        (value,), (part,) = rows.response.values(), response.parts.values()
        if isinstance(value, Basis):
            return pd.DataFrame(value.matrix, index, [f"{response.label}[{field}]" for field in value.fields])
        if self._classes:
            codes = self._classes.codes(value)
            _refuse_unseen(response.label, self._classes, value, codes, rows, "")
            value = pd.Categorical.from_codes(codes, self._classes.levels)
        elif isinstance(value, BooleanArray):
            value = value.to_numpy(dtype=bool)
        elif isinstance(part.root, Column) and rows.table.column(part.root.name).dtype.kind == "i":
            value = value.astype(np.int64) if np.all(abs(value) < 2**53) else value
        return pd.Series(value, index=index, name=response.label)


def _numbers(raw: Any) -> Any:
    value = as_value(raw)
    return as_numbers(raw) if isinstance(value, Labels) else value


def _refuse_unseen(
    label: str, known: Levels, labels: Labels, codes: np.ndarray, rows: EvaluatedRows, remedy: str
) -> None:
    if (new := (codes < 0) & (labels.codes >= 0)).any():
        raise DataError(
            f"{label} has {some(labels[new].present())} in rows {rows.where(new)}, not seen at fit; "
            f"its levels are {some(known.levels)}.{remedy}"
        )


def _cross(strata: dict[str, Labels]) -> pd.Categorical:
    groups = pd.MultiIndex.from_arrays([labels.codes for labels in strata.values()])
    codes, distinct = groups.factorize(sort=True)
    names = [
        ", ".join(f"{name}={x.levels[code]}" for (name, x), code in zip(strata.items(), group, strict=True))
        for group in distinct
    ]
    return pd.Categorical.from_codes(codes, names)
