"""A fitted formula, which turns any frame into the design columns of the training data."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
from pandas.arrays import BooleanArray

from shrinkpath.errors import DataError, some
from shrinkpath.formula.assembly import Columns, assemble
from shrinkpath.formula.expressions import Column, Expression
from shrinkpath.formula.frames import Table
from shrinkpath.formula.layout import Layout, Levels
from shrinkpath.formula.plan import Plan
from shrinkpath.formula.rows import Rows, evaluate_rows
from shrinkpath.formula.values import Basis, Labels, as_labels, as_numbers, as_value

NO_EXTRAS: Mapping[str, Any] = MappingProxyType({})


@dataclass(frozen=True)
class ModelFrame:
    """What a model needs from a frame. Only `index` and `missing` speak of the rows that were left out."""

    columns: Columns
    response: pd.Series | pd.DataFrame | None
    survival: bool
    offset: np.ndarray | None
    strata: pd.Categorical | None
    extras: dict[str, np.ndarray]
    kept: np.ndarray | None
    index: pd.Index
    missing: dict[str, int]
    encoder: "Encoder"


def check_choice(option: str, value: Any, *choices: str) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DataError(f"{option} must be one of {some(choices)}, not {value!r}.")


class Encoder:
    """Holds levels, knots, means and the caller's constants, and no training rows."""

    def __init__(
        self, plan: Plan, layout: Layout, factors: dict[int, Levels], classes: Levels | None, full: bool
    ) -> None:
        self.formula = plan.formula
        self.intercept = plan.intercept
        self.names = layout.names
        self.terms = layout.terms
        self._plan = plan
        self._layout = layout
        self._factors = factors
        self._classes = classes
        self._full = full

    @property
    def response_levels(self) -> list[Any] | None:
        """The classes of a response that is text or a factor."""
        return None if self._classes is None else self._classes.levels

    def encode(
        self,
        data: Any,
        *,
        unseen: str = "error",
        response: bool = False,
        extras: Mapping[str, Any] = NO_EXTRAS,
    ) -> ModelFrame:
        """The design of new data. Incomplete rows are left out, and `kept` says which remain."""
        check_choice("unseen", unseen, "error", "baseline")
        plan, table = self._plan, Table(data)
        # Each variable is read as the kind that it was at fit, whatever its dtype is now.
        readers = {id(x): as_labels if v in self._factors else _numbers for v, x in plan.variables.items()}
        if plan.response:
            readers |= {id(x): as_labels if self._classes else _numbers for x in plan.response.parts.values()}

        def evaluate(expression: Expression) -> Any:
            return expression.evaluate(table, readers.get(id(expression), as_value))

        strata = response or all(name in table.positions for x in plan.strata for name in x.columns)
        rows = evaluate_rows(plan, table, evaluate, extras, response=response, strata=strata)
        return self.model_frame(rows, unseen)

    def model_frame(self, rows: Rows, unseen: str = "error") -> ModelFrame:
        values = {
            variable: self._codes(variable, value, rows, unseen) if variable in self._factors else as_numbers(value)
            for variable, value in rows.variables.items()
        }
        return ModelFrame(
            columns=assemble(self._layout, rows.block, values),
            response=self._response(rows),
            survival=self._plan.response is not None and self._plan.response.form == "Surv",
            offset=np.sum(rows.offsets, axis=0) if rows.offsets else None,
            strata=_cross(rows.strata) if rows.strata else None,
            extras=rows.extras,
            kept=rows.kept,
            index=rows.table.frame.index,
            missing=rows.missing,
            encoder=self,
        )

    def _codes(self, variable: int, labels: Labels, rows: Rows, unseen: str) -> np.ndarray:
        factor = self._factors[variable]
        codes = factor.codes(labels)
        if unseen == "error":
            remedy = ' Pass unseen="baseline" to treat it as the baseline.'
            _refuse_unseen(self._plan.variables[variable].label, factor, labels, codes, rows, remedy)
        elif isinstance(factor.coding, int) and not self._full:
            codes[codes < 0] = factor.coding
        return codes

    def _response(self, rows: Rows) -> pd.Series | pd.DataFrame | None:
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


def _refuse_unseen(label: str, known: Levels, labels: Labels, codes: np.ndarray, rows: Rows, remedy: str) -> None:
    if (new := codes < 0).any():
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
