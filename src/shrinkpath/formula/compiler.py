"""Resolves the names in an expression: to columns, to R's functions, or to the caller's variables."""

import ast
import builtins
import copy
import difflib
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.formula import functions
from shrinkpath.formula.expressions import Call, Column, Constant, Expression, Node, Role
from shrinkpath.formula.formulaic_bridge import CONTRAST_NAMES
from shrinkpath.formula.frames import Table
from shrinkpath.formula.syntax import Source
from shrinkpath.formula.transforms import TRANSFORMS

_LITERALS: dict[str, Any] = {"TRUE": True, "FALSE": False, "NULL": None, "NA": np.nan, "Inf": np.inf}
_LITERALS |= {"True": True, "False": False, "None": None}
_FALLBACKS = {"T": True, "F": False, "pi": np.pi, "np": np, "pd": pd, **CONTRAST_NAMES}
_FALLBACKS |= {name: getattr(builtins, name) for name in ("float", "int", "str", "bool", "len")}
_MISSING_AWARE = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "na"}
_SPECIALS = ("offset", "strata", "Surv")

_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.Mod: np.mod,
    ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_RELATIONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{kind: functions.by_row(ufunc) for kind, ufunc in _ARITHMETIC.items()},
    **{kind: functools.partial(functions.compare, relation) for kind, relation in _RELATIONS.items()},
    ast.And: functions.all_of,
    ast.Or: functions.any_of,
    ast.Not: functions.negate,
    ast.Invert: functions.negate,
}
_ELEMENTWISE = {"ifelse", "np.where", "pmin", "pmax", "log", "cbind"}


def _call_method(target: Any, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(target, name)(*args, **options)


def _as_list(*items: Any) -> list[Any]:
    return list(items)


class Compiler:
    """Parts that use no column are computed here and now, which freezes the caller's variables."""

    def __init__(self, text: str, table: Table, context: Mapping[str, Any]) -> None:
        self.source = Source(text, table.positions)
        self._table = table
        self._context = context
        self._words: set[str] = set()

    def arguments(self, *heads: str) -> tuple[str, list[ast.expr], dict[str, ast.expr]] | None:
        """The name and arguments of the outermost call, if it is to one of these."""
        tree = self.source.tree
        if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
            head = self.source.spelling(tree.func.id)
            if head in heads:
                return head, tree.args, self._keywords(tree)
        return None

    def expression(self, tree: ast.expr | None = None) -> Expression:
        tree = tree or self.source.tree
        label = self.source.label(tree)
        root = self._compile(tree)
        if isinstance(root, Constant):
            if isinstance(tree, ast.Name):
                raise self._table.no_column(label)
            raise DataError(f"{label} uses no column of the data. Name columns alone, as in log(x).")
        if isinstance(root, Call):
            root.memory.outermost = True
        return Expression(label, root, handles_missing=bool(self._words & _MISSING_AWARE))

    def _keywords(self, call: ast.Call) -> dict[str, ast.expr]:
        if any(keyword.arg is None for keyword in call.keywords):
            raise DataError(f"Cannot read {self.source.text!r}: write out each argument in place of **.")
        return {self.source.spelling(str(keyword.arg)).strip("`"): keyword.value for keyword in call.keywords}

    def _compile(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(value):
                return Constant(value)
            case ast.Name(stand_in):
                return self._name(self.source.spelling(stand_in))
            case ast.BinOp(left, ast.MatMult(), right) | ast.Compare(left, [ast.In()], [right]):
                return self._apply(functions.is_in, Role.ROW, left, right)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._apply(_OPERATORS[type(op)], Role.OPERATOR, left, right)
            case ast.UnaryOp(unary, operand):
                return self._apply(_OPERATORS[type(unary)], Role.OPERATOR, operand)
            case ast.BoolOp(junction, values):
                return self._apply(_OPERATORS[type(junction)], Role.OPERATOR, *values)
            case ast.IfExp(test, yes, no):
                return self._apply(functions.ifelse, Role.OPERATOR, test, yes, no)
            case ast.List(items) | ast.Tuple(items):
                return self._apply(_as_list, Role.ROW, *items)
            case ast.Attribute(value, name):
                return self._attribute(self._compile(value), name)
            case ast.Subscript(value, key):
                return self._apply(operator.getitem, Role.FOREIGN, value, key)
            case ast.Slice(lower, upper, step):
                return self._apply(slice, Role.ROW, *(x or ast.Constant(None) for x in (lower, upper, step)))
            case ast.Call():
                return self._call(node)
        raise DataError(f"A formula cannot hold {self.source.label(node)}. Compute it as a column first.")

    def _apply(self, function: Callable[..., Any], role: Role, *args: ast.expr) -> Node:
        return self._fold(Call(function, role, [self._compile(arg) for arg in args]))

    def _fold(self, call: Call) -> Node:
        if not all(isinstance(node, Constant) for node in (*call.args, *call.options.values())):
            return call
        try:
            with np.errstate(all="ignore"):
                args = [arg.evaluate(self._table) for arg in call.args]
                options = {name: node.evaluate(self._table) for name, node in call.options.items()}
                result = call.apply(args, options)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise DataError(f"Cannot compute {self.source.text}. {error}") from error
        # Arithmetic is in floats, but the -1 of `x.round(-1)` has to stay an integer.
        whole = isinstance(result, float) and result.is_integer() and all(type(arg) is int for arg in args)
        return _frozen(int(result) if whole else result)

    def _attribute(self, target: Node, name: str) -> Node:
        self._words.add(name)
        return self._fold(Call(getattr, Role.FOREIGN, [target, Constant(name)]))

    def _name(self, spelling: str, *, called: bool = False) -> Node:
        """The longest dotted prefix that names something; the rest are its attributes."""
        parts = [spelling.strip("`")] if spelling.startswith("`") else spelling.split(".")
        if spelling in _LITERALS:
            return Constant(_LITERALS[spelling])
        for length in range(len(parts), 0, -1):
            name, attributes = ".".join(parts[:length]), parts[length:]
            if name in self._table.positions and (attributes or not called):
                if attributes and not hasattr(pd.Series, attributes[0]):
                    break
                column: Node = Column(name)
                return functools.reduce(self._attribute, attributes, column)
            for scope in (self._context, _FALLBACKS):
                if name in scope and (not attributes or hasattr(scope[name], attributes[0])):
                    self._words.update(attributes)
                    try:
                        return _frozen(functools.reduce(getattr, attributes, scope[name]))
                    except AttributeError as error:
                        raise DataError(f"Cannot compute {self.source.text}. {error}") from error
        raise self._no_function(spelling) if called else self._table.no_column(".".join(parts))

    def _no_function(self, name: str) -> DataError:
        if name in _SPECIALS:
            return DataError(f"{name}() must stand alone: Surv() as the response, the others as terms.")
        nearest = difflib.get_close_matches(name, [*functions.ROW_FUNCTIONS, *TRANSFORMS, *_SPECIALS], n=1)
        hint = f"Did you mean {nearest[0]}()?" if nearest else "Define or import it before the model."
        return DataError(f"The formula calls {name}(), which is not defined. {hint}")

    def _call(self, node: ast.Call) -> Node:
        args = [self._compile(arg) for arg in node.args]
        options = {name.replace(".", "_"): self._compile(arg) for name, arg in self._keywords(node).items()}
        name = self.source.spelling(node.func.id) if isinstance(node.func, ast.Name) else ""
        self._words.add(name.rpartition(".")[2])
        if name == "Q" and len(args) == 1 and isinstance(args[0], Constant):
            self._table.position(str(args[0].value))
            return Column(str(args[0].value))
        for vocabulary, role in (
            (functions.ROW_FUNCTIONS, Role.OPERATOR if name in _ELEMENTWISE else Role.ROW),
            (TRANSFORMS, Role.TRANSFORM),
            (functions.STATISTICS, Role.STATISTIC),
        ):
            if name in vocabulary:
                return self._fold(Call(vocabulary[name], role, args, options))
        callee = self._name(name, called=True) if name else self._compile(node.func)
        if isinstance(callee, Call) and callee.function is getattr:
            return Call(_call_method, Role.FOREIGN, [*callee.args, *args], options)
        if not isinstance(callee, Constant) or not callable(callee.value):
            raise self._no_function(self.source.label(node.func))
        if isinstance(callee.value, np.ufunc) and not options:
            return self._fold(Call(functions.by_row(callee.value), Role.OPERATOR, args))
        return self._fold(Call(callee.value, Role.FOREIGN, args, options))


def _frozen(value: Any) -> Constant:
    """A copy of anything that the caller could later change in place."""
    mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
    return Constant(copy.deepcopy(value) if mutable else value)
