"""Everything that is asked of formulaic: tokens, term algebra, rank scoping, contrasts and bases.

Variables cross this boundary as integers, so no column name or level is ever read as formula text.
"""

import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.materializers.base import FormulaMaterializer
from formulaic.materializers.types import EvaluatedFactor, FactorValues
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Factor, OrderedSet, Term, Token
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from shrinkpath.errors import DataError
from shrinkpath.formula.limits import MAX_BASIS, MAX_CROSSED_FACTORS, MAX_PRODUCTS, check_limit
from shrinkpath.formula.syntax import QUOTED

CONTRAST_NAMES = {name: TRANSFORMS[name] for name in ("contr", "Treatment", "Sum", "Helmert", "Poly", "Diff")}

_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
(_INTERACT,) = _PARSER.operator_resolver.operator_table[":"]
_ONE = "1"


@dataclass
class Expansion:
    terms: list[tuple[int, ...]] = field(default_factory=list)  # main effects first, as R orders them
    intercept: bool = False
    idle_powers: list[tuple[int, int]] = field(default_factory=list)  # (variable, k) for each x^k, which is x


def _tokens(text: str) -> list[Token]:
    """formulaic counts the brackets inside a string such as "[20,30)", so strings are hidden from it."""
    strings: list[str] = []

    def hide(match: re.Match[str]) -> str:
        if match[0].startswith("`"):
            return match[0]
        strings.append(match[0])
        return f'"\0{len(strings) - 1}"'

    tokens = list(tokenize(re.sub(QUOTED, hide, text)))
    for token in tokens:
        token.token = re.sub(r'"\0(\d+)"', lambda match: strings[int(match[1])], token.token)
    return tokens


class RightSide:
    """The right side of a formula. `identify(text, is_code)` numbers each name or call in it."""

    def __init__(self, text: str, identify: Callable[[str, bool], int]) -> None:
        self._text = text
        try:
            tokens = _tokens(text)
            self._tree = _PARSER.get_ast(" ".join(self._stand_in(token, identify) for token in tokens))
        except (FormulaicError, IndexError, AttributeError) as error:
            raise self._unreadable(str(error).splitlines()[0]) from error

    def _unreadable(self, reason: str) -> DataError:
        if reason.startswith("Missing operator"):
            reason = "Two terms have no operator between them. A name with spaces goes in `backticks`."
        return DataError(f"Cannot read {self._text.strip()!r} in the formula. {reason}")

    def _stand_in(self, token: Token, identify: Callable[[str, bool], int]) -> str:
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            return f"v{identify(token.token, token.kind is Token.Kind.PYTHON)}"
        if token.kind is Token.Kind.OPERATOR and token.token == "in":
            return "%in%"
        if token.kind is Token.Kind.OPERATOR and not set(token.token) <= set("+-*/:^"):
            raise self._unreadable(
                f"{token.token!r} is not an operator on terms. Put arithmetic inside I(), "
                "and an unusual column name in `backticks`."
            )
        return token.token

    def dot_is_summed(self) -> bool:
        """Whether `.` is only ever added or removed, so that its columns can travel in blocks."""
        pending: list[tuple[Any, bool]] = [(self._tree, True)]
        while pending:
            node, summed = pending.pop()
            if isinstance(node, ASTNode):
                if node.operator.symbol == "." and not summed:
                    return False
                pending.extend((arg, summed and node.operator.symbol in "+-") for arg in node.args)
        return True

    def expand(self, dot: Callable[[], Sequence[int]]) -> Expansion:
        expansion = Expansion()
        for term in sorted(self._terms(self._tree, dot, expansion), key=lambda term: term.degree):
            variables = tuple(int(factor.expr[1:]) for factor in term.factors if factor.expr != _ONE)
            if variables:
                expansion.terms.append(variables)
            else:
                expansion.intercept = True
        expansion.terms = list({frozenset(term): term for term in expansion.terms}.values())
        return expansion

    def _terms(self, node: Any, dot: Callable[[], Sequence[int]], notes: Expansion) -> Collection[Term]:
        # formulaic's own walk is quadratic in the length of a sum and cannot be stopped at a size.
        summands = []
        while isinstance(node, ASTNode) and node.operator.symbol in "+-" and node.operator.arity == 2:
            left, right = node.args
            summands.append((node.operator.symbol, right))
            node = left
        terms = dict.fromkeys(self._product(node, dot, notes))
        for sign, summand in reversed(summands):
            for term in self._terms(summand, dot, notes):
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
        return OrderedSet(terms)

    def _product(self, node: Any, dot: Callable[[], Sequence[int]], notes: Expansion) -> Collection[Term]:
        if isinstance(node, Token):
            if node.kind is Token.Kind.VALUE and node.token != _ONE:
                raise self._unreadable(f"{node.token} is not a term. A column of that name goes in `backticks`.")
            return node.to_terms()
        if node.operator.symbol == ".":
            return [Term([Factor(f"v{variable}")]) for variable in dot()]
        if node.operator.symbol not in ("^", "**"):
            return self._apply(node.operator, [self._terms(arg, dot, notes) for arg in node.args])
        base, exponent = self._terms(node.args[0], dot, notes), node.args[1]
        if not (isinstance(exponent, Token) and exponent.token.isdecimal()):
            raise self._unreadable("A power of terms must be a positive integer. Put arithmetic inside I().")
        if isinstance(node.args[0], Token) and node.args[0].kind is Token.Kind.NAME:
            notes.idle_powers.append((int(node.args[0].token[1:]), int(exponent.token)))
        copies = itertools.repeat(base, min(int(exponent.token), len(base)) - 1)
        return functools.reduce(lambda left, right: self._apply(_INTERACT, [left, right]), copies, base)

    def _apply(self, operator: Any, operands: list[Collection[Term]]) -> Collection[Term]:
        products = math.prod(len(operand) for operand in operands)
        check_limit(products, MAX_PRODUCTS, "products of terms", "The formula", "Cross fewer columns.")
        try:
            return operator.to_terms(*operands)
        except TypeError as error:
            raise self._unreadable(f"{operator.symbol!r} has no terms on one side.") from error


def scope_terms(
    terms: Sequence[tuple[int, ...]], factors: Collection[int], intercept: bool
) -> Iterator[list[list[tuple[int, bool]]]]:
    """For each term, the products of (variable, whether it drops a level) that keep the rank full."""

    @functools.cache
    def evaluated(variable: int) -> EvaluatedFactor:
        kind = "categorical" if variable in factors else "numerical"
        values: Any = FactorValues(0, kind=kind, spans_intercept=variable in factors)
        return EvaluatedFactor(Factor(str(variable)), values)

    span_of = FormulaMaterializer._get_scoped_terms_spanned_by_evaled_factors
    spanned = set(span_of([])) if intercept else set()
    margins = {frozenset(term).difference(factors) for term in terms if any(v in factors for v in term)}
    for term in terms:
        crossed = sum(variable in factors for variable in term)
        check_limit(crossed, MAX_CROSSED_FACTORS, "crossed factors", "One term", "Cross fewer factors.")
        if not crossed and frozenset(term) not in margins:
            yield [[(variable, False) for variable in term]]
            continue
        span = span_of(map(evaluated, term)) - spanned
        spanned.update(span)
        yield [
            [(int(part.factor.expr), part.reduced) for part in scoped.factors]
            for scoped in FormulaMaterializer._simplify_scoped_terms(span)
        ]


def reduced_coding(contrasts: Any, levels: list[Any]) -> tuple[list[str], int | np.ndarray]:
    """The suffixes of a factor's columns, and either its baseline's position or its coding matrix."""
    if contrasts is None:
        contrasts = TreatmentContrasts()
    elif isinstance(contrasts, type):
        contrasts = contrasts()
    elif not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    pattern = contrasts.get_factor_format(levels, reduced_rank=True)
    suffixes = [pattern.format(name="", field=name) for name in contrasts.get_coding_column_names(levels)]
    if isinstance(contrasts, TreatmentContrasts):
        return suffixes, levels.index(contrasts.get_drop_field(levels, reduced_rank=False))
    check_limit(len(levels), MAX_BASIS, "levels", "A dense contrast", "Use treatment contrasts.")
    return suffixes, contrasts.get_coding_matrix(levels).to_numpy(dtype=np.float64)


def basis(name: str, x: np.ndarray, state: dict[str, Any], **options: Any) -> np.ndarray:
    """formulaic's `poly`, `bs`, `cr` or `cc` of finite values. An empty `state` is filled in."""
    values = TRANSFORMS[name](x, _state=state, **options).__wrapped__
    return np.column_stack(list(values.values())) if isinstance(values, dict) else values
