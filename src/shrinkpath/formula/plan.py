"""A formula read against the columns of a frame: its response, terms, offsets and strata."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkpath.errors import DataError, some
from shrinkpath.formula.compiler import Compiler
from shrinkpath.formula.contrasts import Contrast
from shrinkpath.formula.expressions import Call, Column, Constant, Expression
from shrinkpath.formula.formulaic_bridge import RightSide
from shrinkpath.formula.frames import Table
from shrinkpath.formula.syntax import split_formula
from shrinkpath.formula.values import Kind, kind_of


@dataclass(frozen=True)
class Run:
    """Plain numeric columns under `.`, which travel together: a slice of the plan's `block`."""

    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start


@dataclass
class Response:
    """The left side of a formula."""

    label: str
    parts: dict[str, Expression]
    form: str = "single"  # or "cbind", "Surv"


@dataclass
class Plan:
    """What a formula asks for. Variables are numbered, and each is an expression or a run of columns."""

    formula: str
    intercept: bool = True
    response: Response | None = None
    terms: list[tuple[int, ...]] = field(default_factory=list)  # products of variables
    variables: dict[int, Expression] = field(default_factory=dict)
    order: list[int] = field(default_factory=list)  # the variables as they are written
    runs: dict[int, Run] = field(default_factory=dict)
    block: list[str] = field(default_factory=list)
    offsets: list[Expression] = field(default_factory=list)
    strata: list[Expression] = field(default_factory=list)
    unnamed: set[int] = field(default_factory=set)  # variables that only `.` brought in
    doubts: list[str] = field(default_factory=list)  # warnings, given once however many partitions there are

    @property
    def expressions(self) -> list[Expression]:
        response = self.response.parts.values() if self.response else ()
        return [*response, *self.variables.values(), *self.offsets, *self.strata]


def read_formula(formula: str, table: Table, context: Mapping[str, Any], reserved: Collection[str]) -> Plan:
    try:
        return _Reader(formula, table, context).read(reserved)
    except RecursionError:
        raise DataError("The formula chains too many operations. Compute part of it as a column.") from None


def _column_made_a_factor(expression: Expression) -> str | None:
    """The x of factor(x), as.factor(x), C(x) or C(x, contr.sum), all of which span what x does."""
    root = expression.root
    if not isinstance(root, Call) or root.is_own or root.name not in ("factor", "as.factor", "C"):
        return None
    for option, node in root.options.items():
        if option not in ("contr", "contrasts") or not isinstance(node, Constant):
            return None
        if not isinstance(node.value, str | Contrast) or getattr(node.value, "how_many", None):
            return None
    (argument,) = root.args
    return argument.name if isinstance(argument, Column) else None


class _Reader:
    """Builds the plan of one formula."""

    def __init__(self, formula: str, table: Table, context: Mapping[str, Any]) -> None:
        self._table = table
        self._context = context
        self._plan = Plan(formula)
        self._numbers: dict[tuple[bool, str], int] = {}
        self._counter = itertools.count()
        self._variables: dict[int, Expression] = {}
        self._specials: dict[int, tuple[str, list[Expression]]] = {}
        self._dot: list[int] | None = None

    def read(self, reserved: Collection[str]) -> Plan:
        plan = self._plan
        left, right = split_formula(plan.formula)
        plan.response = self._response(left) if left else None
        side = RightSide(right, self._identify)
        expansion = side.expand(lambda: self._expand_dot(reserved, side))
        plan.intercept = side.intercept
        plan.order = expansion.order
        if any(self._specials[variable][0] == "offset" for variable in side.subtracted.intersection(self._specials)):
            raise DataError("offset() cannot be subtracted: R would add it all the same. Write + offset(-x).")
        for variable, power in expansion.idle_powers:
            if variable in self._variables and power > 1:
                x = self._variables[variable].label
                plan.doubts.append(f"{x}^{power} in a formula is just {x}. For its power, write I({x}^{power}).")
        outcomes = self._outcome_columns()
        for term in expansion.terms:
            if any(variable in self._specials for variable in term):
                self._add_special(term)
                continue
            used = {v: self._variables[v] for v in term if v in self._variables}
            if any(outcomes.intersection(expression.columns) for expression in used.values()):
                self._leave_out(":".join(expression.label for expression in used.values()))
            else:
                plan.terms.append(term)
                plan.variables.update(used)
        self._keep_used_runs()
        return plan

    def _leave_out(self, label: str) -> None:
        """R drops the response itself from the terms, and would fit any other term that is made of it."""
        response = self._plan.response
        if response is None or label != response.label:
            raise DataError(
                f"The term {label} uses the response, which is not known when predicting. "
                "Remove it, or copy that column under another name if it is meant."
            )
        self._plan.doubts.append(f"The term {label} was left out, because it uses the response.")

    def _response(self, text: str) -> Response:
        if text in self._table.positions:
            return Response(text, {text: Expression(text, Column(text))})
        compiler = Compiler(text, self._table, self._context)
        label = compiler.source.label(compiler.source.tree)
        form, args, keywords = compiler.arguments("cbind", "Surv") or ("single", [compiler.source.tree], {})
        if form == "Surv":
            given = dict(zip((x for x in ("time", "time2", "event") if x not in keywords), args, strict=False))
            given |= keywords
            ordered = [given[name] for name in ("time", "time2", "event") if name in given]
            if len(ordered) != len(args) + len(keywords) or len(ordered) < 2:
                raise DataError(f"{label} must be Surv(time, event) or Surv(start, stop, event).")
            names = ("time", "event") if len(ordered) == 2 else ("start", "stop", "event")
            return Response(label, dict(zip(names, map(compiler.expression, ordered), strict=True)), form)
        parts = {expression.label: expression for expression in map(compiler.expression, args)}
        parts |= {name: compiler.expression(arg) for name, arg in keywords.items()}
        if not parts or len(parts) != len(args) + len(keywords):
            raise DataError(f"{label} must list one or more responses, each once.")
        return Response(label, parts, form)

    def _outcome_columns(self) -> set[str]:
        """Columns that are a response by themselves; the z of `y - z` and an entry time are not."""
        response = self._plan.response
        if response is None:
            return set()
        parts = [part for name, part in response.parts.items() if (response.form, name) != ("Surv", "start")]
        return {part.columns[0] for part in parts if len(part.columns) == 1}

    def _identify(self, text: str, is_code: bool) -> int:
        attribute = text not in self._table.positions and text.partition(".")[0] in self._table.positions
        if not is_code and not attribute:
            self._table.position(text)
            return self._number(Expression(text, Column(text)))
        compiler = Compiler(text, self._table, self._context)
        special = compiler.arguments("offset", "strata")
        if special is None:
            return self._number(compiler.expression())
        head, args, keywords = special
        if keywords or not args or (head == "offset" and len(args) > 1):
            raise DataError(f"{text} must be written as offset(x), strata(a) or strata(a, b).")
        number = self._numbers.setdefault((False, compiler.source.label(compiler.source.tree)), next(self._counter))
        self._specials[number] = head, [compiler.expression(arg) for arg in args]
        return number

    def _number(self, expression: Expression) -> int:
        root = expression.root
        key = (True, root.name) if isinstance(root, Column) else (False, expression.label)
        number = self._numbers.setdefault(key, next(self._counter))
        self._variables.setdefault(number, expression)
        return number

    def _add_special(self, term: tuple[int, ...]) -> None:
        if len(term) > 1:
            raise DataError("offset() and strata() cannot be part of an interaction. Add them as terms.")
        head, expressions = self._specials[term[0]]
        (self._plan.offsets if head == "offset" else self._plan.strata).extend(expressions)

    def _expand_dot(self, reserved: Collection[str], side: RightSide) -> list[int]:
        if self._dot is not None:
            return self._dot
        table, plan = self._table, self._plan
        elsewhere = [*plan.expressions, *(x for _, special in self._specials.values() for x in special)]
        taken = {*map(str, reserved), *(name for expression in elsewhere for name in expression.columns)}
        named = {name for is_column, name in self._numbers if is_column}
        apart = ~table.plain if side.dot_is_summed else np.ones(len(table.names), dtype=bool)
        if not side.intercept:  # a logical may then need a column for each of its values
            apart |= np.array([dtype.kind == "b" for dtype in table.frame.dtypes.tolist()], dtype=bool)
        as_factors = self._declared_factors(named, side.subtracted)
        apart[[table.positions[name] for name in taken | named if name in table.positions]] = True
        self._dot, start = [], 0
        for stop in [*np.flatnonzero(apart).tolist(), len(table.names)]:
            if stop > start:
                self._dot.append(next(self._counter))
                plan.runs[self._dot[-1]] = Run(start, stop)
            if stop < len(table.names) and (name := table.names[stop]) not in taken:
                self._dot.append(as_factors[name] if name in as_factors else self._identify(name, False))
                if name not in named and name not in as_factors:
                    plan.unnamed.add(self._dot[-1])
            start = stop + 1
        if saved_index := sorted({"Unnamed: 0", ""}.intersection(table.positions) - taken - named):
            plan.doubts.append(
                f"`.` takes in the column {some(saved_index)}, which looks like saved row numbers. "
                "Drop it, or read the file with index_col=0."
            )
        return self._dot

    def _declared_factors(self, named: Collection[str], subtracted: Collection[int]) -> dict[str, int]:
        """Text columns that the formula writes as factor(x), with that variable, which `.` then takes for x.

        R would give both, whose columns are copies of each other.
        """
        found: dict[str, int] = {}
        for variable, expression in self._variables.items():
            name = _column_made_a_factor(expression)
            if name is None or name in named or variable in subtracted:
                continue
            if kind_of(self._table.column(name)) in (Kind.TEXT, Kind.FACTOR, Kind.UNKNOWN):
                found.setdefault(name, variable)
        return found

    def _keep_used_runs(self) -> None:
        """Turn runs of the frame's columns into runs of the plan's own block."""
        plan = self._plan
        in_frame, plan.runs = plan.runs, {}
        for variable, *_ in plan.terms:
            if run := in_frame.get(variable):
                plan.runs[variable] = Run(len(plan.block), len(plan.block) + run.width)
                plan.block += self._table.names[run.start : run.stop]
