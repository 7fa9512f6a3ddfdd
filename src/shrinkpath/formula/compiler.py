"""Resolves the names in an expression: to columns, to R's functions, or to the caller's variables."""

import ast
import copy
import difflib
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.formula.contrasts import CONTRASTS, from_formulaic
from shrinkpath.formula.dates import has_time_of_day
from shrinkpath.formula.expressions import Call, Column, Constant, Expression, Node
from shrinkpath.formula.frames import Table
from shrinkpath.formula.syntax import Source
from shrinkpath.formula.values import Kind, kind_of
from shrinkpath.formula.vocabulary import BUILTINS, OPERATOR_NAMES, R_FUNCTIONS, library_name, match_arguments

_LITERALS: dict[str, Any] = {"TRUE": True, "FALSE": False, "NULL": None, "Inf": np.inf}
_LITERALS |= dict.fromkeys(("NA", "NaN", "NA_real_", "NA_integer_", "NA_character_"), np.nan)
_LITERALS |= {"True": True, "False": False, "None": None}
# Without brackets, a contrast is its name, which C() looks up.
_FALLBACKS = {"T": True, "F": False, "pi": np.pi, "np": np, "pd": pd, **BUILTINS, **{x: x for x in CONTRASTS}}
_SHORT_CONTRASTS = ("treatment", "sum", "helmert", "poly", "SAS")  # R reads C(g, sum) as C(g, contr.sum)
_MISSING_AWARE = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num", "na", "addNA"}
_SPECIALS = ("offset", "strata", "Surv")
# What to write for functions that R's packages have.
_SUBSTITUTES = {
    **dict.fromkeys(("rcs", "s", "pspline", "lo", "nsk"), "For a smooth curve, write ns(x, df=4)."),
    **dict.fromkeys(("lsp", "lspline"), "For a broken line, write bs(x, knots=c(1, 2), degree=1)."),
    **dict.fromkeys(("te", "ti", "t2"), "For a smooth surface, write ns(x, df=3) * ns(z, df=3)."),
    **dict.fromkeys(("pol", "polym"), "Write poly(x, 2), or cross two such calls."),
    **dict.fromkeys(("interaction", "paste", "paste0"), "For every combination of two factors, write a * b."),
    **dict.fromkeys(("droplevels", "catg"), "Write factor(g); unused levels are always dropped."),
    **dict.fromkeys(("months", "weekdays", "format"), "For a part of a date, write factor(day.dt.month)."),
    **dict.fromkeys(("cluster", "frailty", "tt", "Error"), "There are no random or time-transformed terms."),
    "difftime": "Write I(end - start), which is in days.",
    "strat": "Write strata(g).",
}
_LEAST_LIKENESS = 0.7  # of a misspelt function to the one that is suggested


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
                return self._apply("%in%", left, right)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATOR_NAMES:
                return self._apply(OPERATOR_NAMES[type(op)], left, right)
            case ast.UnaryOp(unary, operand):
                return self._apply(OPERATOR_NAMES[type(unary)], operand)
            case ast.BoolOp(junction, values):
                return self._apply(OPERATOR_NAMES[type(junction)], *values)
            case ast.IfExp(test, yes, no):
                return self._apply("np.where", test, yes, no)
            case ast.List(items) | ast.Tuple(items):
                return self._apply("list", *items)
            case ast.Attribute(value, name):
                return self._attribute(self._compile(value), name)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Slice(lower, upper, step):
                return self._apply("slice", *(x or ast.Constant(None) for x in (lower, upper, step)))
            case ast.Call():
                return self._call(node)
        raise DataError(f"A formula cannot hold {self.source.label(node)}. Compute it as a column first.")

    def _apply(self, name: str, *args: ast.expr) -> Node:
        operands = [self._compile(arg) for arg in args]
        if name in ("+", "-"):
            self._refuse_seconds(operands)
        return self._fold(Call.named(name, operands))

    def _refuse_seconds(self, operands: list[Node]) -> None:
        """A number added to a date counts days, but R counts one that is added to a time in seconds."""
        if not any(isinstance(x, Constant) and kind_of(x.value) is Kind.NUMBER for x in operands):
            return
        for operand in operands:
            if isinstance(operand, Column) and has_time_of_day(self._table.column(operand.name)):
                raise DataError(
                    f"{self.source.text} adds a number to a time, which R would count in seconds. "
                    f"Give its unit, as in {operand.name} + pd.Timedelta(hours=1)."
                )

    def _subscript(self, node: ast.Subscript) -> Node:
        """Allowed only where it cannot be R, which counts from 1 and drops what a negative position names."""
        target, key = self._compile(node.value), self._compile(node.slice)
        on_python = isinstance(target, Call) and target.name.startswith(("attribute", "method", "np.", "pd."))
        on_dict = isinstance(target, Constant) and isinstance(target.value, Mapping)
        if not (on_python or on_dict or (isinstance(key, Constant) and _is_python_key(key.value))):
            raise DataError(
                f"A formula cannot hold the index in {self.source.label(node)}, because R and Python read it "
                "differently. Ask for the value itself, as in quantile(x, 0.75), or put it in a variable."
            )
        return self._fold(Call.named("subscript", [target, key]))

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
        return self._fold(Call.named("attribute", [target, Constant(name)]))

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
                        return _frozen(functools.reduce(getattr, attributes, scope[name]), spelling)
                    except AttributeError as error:
                        raise DataError(f"Cannot compute {self.source.text}. {error}") from error
        raise self._no_function(spelling) if called else self._table.no_column(".".join(parts))

    def _no_function(self, name: str) -> DataError:
        if name in _SPECIALS:
            return DataError(f"{name}() must stand alone: Surv() as the response, the others as terms.")
        nearest = difflib.get_close_matches(name, [*R_FUNCTIONS, *_SPECIALS], n=1, cutoff=_LEAST_LIKENESS)
        hint = f"Did you mean {nearest[0]}()?" if nearest else "Define or import it before the model."
        return DataError(f"The formula calls {name}(), which is not defined. {_SUBSTITUTES.get(name, hint)}")

    def _call(self, node: ast.Call) -> Node:
        name = self.source.spelling(node.func.id) if isinstance(node.func, ast.Name) else ""
        self._words.add(name.rpartition(".")[2])
        if name in R_FUNCTIONS and not (name in CONTRASTS and name in self._context):
            return self._r_call(name, node)
        if name == "Q" and len(node.args) == 1 and isinstance(quoted := self._compile(node.args[0]), Constant):
            self._table.position(str(quoted.value))
            return Column(str(quoted.value))
        callee = self._name(name, called=True) if name else self._compile(node.func)
        args = [self._compile(arg) for arg in node.args]
        options = {key.replace(".", "_"): self._compile(arg) for key, arg in self._keywords(node).items()}
        if isinstance(callee, Call) and callee.name == "attribute":
            return Call.named("method", [*callee.args, *args], options)
        if not isinstance(callee, Constant) or not callable(callee.value):
            raise self._no_function(self.source.label(node.func))
        known = library_name(callee.value)
        if known is None or (options and isinstance(callee.value, np.ufunc)):
            return self._fold(Call.named(self.source.label(node.func), args, options, own=callee.value))
        return self._fold(Call.named(known, args, options))

    def _r_call(self, name: str, node: ast.Call) -> Node:
        try:
            args, options = match_arguments(name, node.args, self._keywords(node))
        except DataError as error:
            raise DataError(f"Cannot compute {self.source.text}. {error}") from None
        compiled = {key: self._contrast(arg) if key == "contr" else self._compile(arg) for key, arg in options.items()}
        return self._fold(Call.named(name, [self._compile(arg) for arg in args], compiled))

    def _contrast(self, node: ast.expr) -> Node:
        if isinstance(node, ast.Name) and (short := self.source.spelling(node.id)) in _SHORT_CONTRASTS:
            return Constant(f"contr.{short}")
        return self._compile(node)


def _is_python_key(key: Any) -> bool:
    """Text, or a slice that R would not accept, such as [1:] or [1:-1]."""
    if isinstance(key, slice):
        return key.start is None or key.stop is None or key.start > 0 > key.stop
    return isinstance(key, str)


def _frozen(value: Any, name: str | None = None) -> Constant:
    """A copy of anything that the caller could later change in place."""
    value = from_formulaic(value)
    if callable(value):
        return Constant(value, library_name(value) or name)
    mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
    return Constant(copy.deepcopy(value) if mutable else value)
