"""Learning an encoder from training data, which may come whole or in partitions."""

import copy
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from shrinkpath.errors import DataError, DataWarning, some, warn
from shrinkpath.formula import knots, text_checks
from shrinkpath.formula.block import NumericBlock
from shrinkpath.formula.encoder import NO_EXTRAS, Encoder, ModelFrame, check_choice, numeric_block
from shrinkpath.formula.expressions import Column, Expression
from shrinkpath.formula.frames import Table, quoted
from shrinkpath.formula.imputation import Imputation
from shrinkpath.formula.layout import Levels, lay_out
from shrinkpath.formula.plan import Plan, read_formula
from shrinkpath.formula.rows import EvaluatedRows, evaluate_rows, predictor_columns
from shrinkpath.formula.values import Basis, Labels, sort_levels

_RESPONSE = -1  # its key beside the variables' numbers
_MOST_CLASSES = 20


@dataclass(frozen=True)
class _Tally:
    """What the complete rows showed of one factor."""

    labels: Labels  # without rows
    seen: frozenset[Any]
    agreed: bool = True  # no partition gave an order of its own that differs

    @classmethod
    def of(cls, labels: Labels) -> "_Tally":
        return cls(replace(labels, codes=labels.codes[:0].copy()), frozenset(labels.present()))

    def merge(self, other: "_Tally") -> "_Tally":
        mine, theirs = self.labels.levels, other.labels.levels
        # Partitions that each chose their own categories have no common order but the sorted one.
        levels = mine if mine == theirs else sort_levels([*mine, *theirs])
        agreed = self.agreed and other.agreed and (mine == theirs or not self.labels.own_order)
        return _Tally(replace(self.labels, levels=levels), self.seen | other.seen, agreed)

    @property
    def levels(self) -> list[Any]:
        return [level for level in self.labels.levels if level in self.seen]


@dataclass(frozen=True)
class _Options:
    contrasts: str
    missing: str
    baseline: bool


@dataclass(frozen=True)
class Survey:
    """What a formula has to know about some rows, in a form that adds up over partitions."""

    n_rows: int
    n_complete: int
    missing: dict[str, int]
    _plan: Plan
    _options: _Options
    _tallies: dict[int, _Tally]
    _fields: dict[int, tuple[str, ...]]
    _partitioned: bool
    _imputation: Imputation | None
    _fused: dict[int, knots.FusedRequest]

    def merge(self, other: "Survey") -> "Survey":
        """The survey of both sets of rows."""
        # A partition without rows may have any dtypes, and one without complete rows shows no kinds.
        lead, rest = (
            (self, other) if (self.n_complete, self.n_rows) >= (other.n_complete, other.n_rows) else (other, self)
        )
        if not rest.n_rows:
            return lead
        if lead._outline() != rest._outline() or (rest.n_complete and lead._tallies.keys() != rest._tallies.keys()):
            differing = lead._numeric_columns() ^ rest._numeric_columns()
            raise DataError(
                f"Partitions differ in their columns or dtypes ({some(sorted(differing)) or 'in order'}). "
                "Give each column one dtype when reading the data."
            )
        plan = copy.deepcopy(lead._plan)
        for mine, theirs in zip(plan.expressions, rest._plan.expressions, strict=True):
            for memory, addition in zip(mine.memories, theirs.memories, strict=True):
                if memory.moments and addition.moments:
                    memory.moments = memory.moments.merge(addition.moments)
        return replace(
            lead,
            n_rows=self.n_rows + other.n_rows,
            n_complete=self.n_complete + other.n_complete,
            missing=dict(Counter(self.missing) + Counter(other.missing)),
            _plan=plan,
            _tallies={k: x.merge(rest._tallies[k]) if rest.n_complete else x for k, x in lead._tallies.items()},
            _fused={k: request.merge(rest._fused[k]) for k, request in lead._fused.items()},
        )

    def _outline(self) -> tuple[Any, ...]:
        return self._plan.block, self._plan.terms, [expression.label for expression in self._plan.expressions]

    def _numeric_columns(self) -> set[str]:
        numeric = (x.label for number, x in self._plan.variables.items() if number not in self._tallies)
        return {*self._plan.block, *numeric}

    def encoder(self) -> Encoder:
        """The encoder for all the rows surveyed. Errors and warnings about the data as a whole come here."""
        plan = self._plan
        if any(memory.partial for expression in plan.expressions for memory in expression.memories):
            plan = copy.deepcopy(plan)
            _set_partial(plan, False)
        self._require_rows()
        classes = None
        if plan.response and _RESPONSE in self._tallies:
            (part,) = plan.response.parts.values()
            classes = self._levels(_RESPONSE, part)
        factors = {v: self._levels(v, x) for v, x in plan.variables.items() if v in self._tallies}
        full = self._options.contrasts == "full"
        fusions = {
            v: request.of_factor(factors[v].levels) if v in factors else request.of_number()
            for v, request in self._fused.items()
        }
        layout = lay_out(plan, factors, self._fields, full, plan.intercept or self._options.baseline, fusions)
        for doubt in plan.doubts:
            warn(doubt, DataWarning)
        self._warn_of_dropped_rows()
        return Encoder(plan, layout, factors, classes, full, self._imputation)

    def _warn_of_dropped_rows(self) -> None:
        if self.n_complete == self.n_rows:
            return
        dropped = (
            f"Dropped {self.n_rows - self.n_complete:,} of {self.n_rows:,} rows with missing values "
            f"({self._missing_counts()})."
        )
        if self._options.missing == "warn":
            warn(f'{dropped}{self._advice_to_impute()} Pass missing="drop" to drop them silently.', DataWarning)
        elif self._options.missing == "impute":
            labels = [x.label for x in self._plan.variables.values() if not isinstance(x.root, Column)]
            if undefined := [label for label in labels if label in self.missing]:
                warn(f"{dropped} Gaps in columns are filled, but {some(undefined)} has no value there.", DataWarning)

    def _advice_to_impute(self) -> str:
        """Empty unless imputing would save rows."""
        fillable = predictor_columns(self._plan)
        hopeless = any(count == self.n_rows for name, count in self.missing.items() if name not in fillable)
        if self._options.missing == "impute" or self._partitioned or hopeless or fillable.isdisjoint(self.missing):
            return ""
        return ' Pass missing="impute" to fill the gaps in the predictors and keep their rows.'

    def _missing_counts(self) -> str:
        counts = [f"{name}: {count:,}" for name, count in Counter(self.missing).most_common()]
        return ", ".join(counts[:10]) + (f" and {len(counts) - 10:,} more columns" if len(counts) > 10 else "")

    def _require_rows(self) -> None:
        if not self.n_rows:
            raise DataError("The data has no rows.")
        if empty := [name for name, count in self.missing.items() if count == self.n_rows]:
            raise DataError(
                f"Every value of {some(empty)} is missing, so no row is complete. "
                f"Drop it from the data, or from the formula as in `. - {quoted(empty[0])}`.{self._advice_to_impute()}"
            )
        if not self.n_complete:
            raise DataError(
                f"No row is complete. The columns with most gaps in {self.n_rows:,} rows are "
                f"{self._missing_counts()}.{self._advice_to_impute()}"
            )

    def _levels(self, key: int, expression: Expression) -> Levels:
        labels, levels = self._tallies[key].labels, self._tallies[key].levels
        if isinstance(expression.root, Column) and not labels.declared:
            name = expression.root.name
            numbered_classes = len(levels) <= _MOST_CLASSES and all(str(x).isdecimal() for x in levels)
            if key != _RESPONSE or not numbered_classes:
                # All the levels: the value that made the column text may be in a dropped row.
                text_checks.refuse_numbers_as_text(name, labels.levels)
            if key != _RESPONSE:
                # Judged on all rows: in a few complete ones, the levels of any factor may all differ.
                n_values = self.n_rows - self.missing.get(name, 0)
                text_checks.check_identifier(name, len(labels.levels), n_values, key not in self._plan.unnamed)
        text_checks.warn_of_near_duplicates(expression.label, levels)
        if key in self._fused:
            if not labels.declared and len(expression.columns) == 1:
                text_checks.refuse_numbers_as_text(expression.columns[0], labels.levels)
            return Levels(expression.label, self._fused[key].in_order(levels, self._tallies[key].agreed))
        return Levels(expression.label, levels, labels.reference, labels.contrasts)


def _set_partial(plan: Plan, partial: bool) -> None:
    for expression in plan.expressions:
        for memory in expression.memories:
            memory.partial = partial


def _observe(
    formula: str,
    data: Any,
    context: Mapping[str, Any],
    options: _Options,
    extras: Mapping[str, Any],
    reserved: Collection[str],
    partial: bool,
) -> tuple[Survey, EvaluatedRows]:
    check_choice("contrasts", options.contrasts, "treatment", "full")
    check_choice("missing", options.missing, "warn", "drop", "raise", "impute")
    if partial and options.missing == "impute":
        raise DataError(
            'missing="impute" needs medians, which cannot be added up over partitions. Fill the gaps first, as in '
            'data.fillna({"x": data["x"].median_approximate().compute(), "g": "none"}), or pass missing="drop".'
        )
    table = Table(data)
    if not len(table) and not partial:
        raise DataError("The data has no rows.")
    named = [given for given in extras.values() if isinstance(given, str)]
    plan = read_formula(formula, table, context, [*reserved, *named])
    _set_partial(plan, partial)
    imputation = _impute(plan, table, extras) if options.missing == "impute" else None
    fused = knots.fused_variables(plan)
    rows = evaluate_rows(
        plan,
        numeric_block(plan, imputation),
        table,
        lambda expression: expression.learn(table),
        extras,
        response=True,
        strata=True,
        complete=options.missing == "raise",
    )
    values = rows.variables | {_RESPONSE: next(iter(rows.response.values()), None)}
    tallies = {key: _Tally.of(value) for key, value in values.items() if isinstance(value, Labels)}
    fields = {key: value.fields for key, value in values.items() if isinstance(value, Basis)}
    requests = {key: knots.read_request(plan.variables[key], values[key], table) for key in fused}
    found = Survey(len(table), len(rows), rows.missing, plan, options, tallies, fields, partial, imputation, requests)
    return found, rows


def _impute(plan: Plan, table: Table, extras: Mapping[str, Any]) -> Imputation:
    """Learn the fills from the rows that have a response, weight, offset and stratum, and put them in the plan."""
    usable = evaluate_rows(
        replace(plan, variables={}),
        NumericBlock([]),
        table,
        lambda expression: expression.learn(table),
        extras,
        response=True,
        strata=True,
    )
    # With no such row, the error that names the empty column is still to come.
    imputation = Imputation.learn(plan, table, usable.kept if len(usable) else None)
    imputation.attach(plan)
    return imputation


def build(
    formula: str,
    data: Any,
    *,
    context: Mapping[str, Any],
    contrasts: str = "treatment",
    missing: str = "warn",
    extras: Mapping[str, Any] = NO_EXTRAS,
    reserved: Collection[str] = (),
    baseline: bool = False,
) -> ModelFrame:
    """The design, response and encoder of a formula on training data.

    `context` holds the caller's variables. Each of `extras` is a column name or one value a row; such
    columns, and those in `reserved`, stay out of `.`. With `baseline`, factors are coded as if the formula
    had an intercept.
    """
    found, rows = _observe(formula, data, context, _Options(contrasts, missing, baseline), extras, reserved, False)
    return found.encoder().model_frame(rows)


def survey(
    formula: str,
    partition: Any,
    *,
    context: Mapping[str, Any],
    contrasts: str = "treatment",
    missing: str = "warn",
    extras: Mapping[str, Any] = NO_EXTRAS,
    reserved: Collection[str] = (),
    baseline: bool = False,
) -> Survey:
    """What `build` would learn, from one partition of the data. Merge the surveys, then take the encoder."""
    return _observe(formula, partition, context, _Options(contrasts, missing, baseline), extras, reserved, True)[0]
