"""formulaic's parser, term algebra and spline bases, through its public interface.

Variables cross this boundary as integers, so no column name or level is ever read as formula text.
"""

import functools
import math
import operator
import re
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Factor, FormulaParser, Operator, OperatorResolver, OrderedSet, Term, Token
from formulaic.transforms import TRANSFORMS

from shrinkpath.errors import DataError
from shrinkpath.formula.limits import MAX_CROSSED_VARIABLES, MAX_PRODUCTS, check_limit
from shrinkpath.formula.syntax import QUOTED

_BINARY = {found.symbol: found for found in DefaultOperatorResolver().operators if found.arity == 2}
_POWERS = ("^", "**")
_UNARY_MINUS = "!"  # formulaic tells operators apart by their symbols
_SUMS = ("+", "-", _UNARY_MINUS)
_UNARY_SIGN = re.compile(r"(^|[-+*/:^(%])\s*((?:[-+]\s*)+)")
_VARIABLES = (Token.Kind.NAME, Token.Kind.PYTHON)
_ATTRIBUTE = re.compile(r"\.[^\W\d]")


def _within(terms: Collection[Term], parents: Collection[Term]) -> Collection[Term]:
    """`a %in% b` is `a:b` alone. formulaic's own would add `b`."""
    parent = functools.reduce(operator.mul, parents)
    return OrderedSet(parent * term for term in terms)


class _ROperators(OperatorResolver):
    """formulaic's operators with R's precedence, in which signs bind tighter than `:`, and `%in%` than `*`."""

    @property
    def operators(self) -> list[Operator]:
        above_colon = (_BINARY[":"].precedence + _BINARY["^"].precedence) / 2
        below_colon = (_BINARY["*"].precedence + _BINARY[":"].precedence) / 2
        return [
            *(_BINARY[symbol] for symbol in ("+", "-", "*", "/", ":", *_POWERS)),
            Operator(_UNARY_MINUS, arity=1, precedence=above_colon, associativity="right", fixity="prefix"),
            Operator("in", arity=2, precedence=below_colon, associativity="left", to_terms=_within),
            Operator(".", arity=0, precedence=math.inf, fixity="postfix"),
        ]

    def resolve(self, token: Token) -> Generator[tuple[Token, Iterable[Operator]], None, None]:
        # Adjacent operators, as in `x + -1`, arrive as one token.
        for symbol in re.findall(r"in|\*\*|.", token.token):
            yield from super().resolve(Token(symbol, kind=Token.Kind.OPERATOR))


_PARSER = FormulaParser(operator_resolver=_ROperators())


@dataclass
class Expansion:
    """The terms of a formula, as tuples of variables."""

    terms: list[tuple[int, ...]] = field(default_factory=list)  # main effects first, as R orders them
    order: list[int] = field(default_factory=list)  # the variables as they are written, with `.` spelt out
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
    return _with_chains_joined(tokens)


def _with_chains_joined(tokens: list[Token]) -> list[Token]:
    """formulaic ends a variable at a closing bracket or backtick, which cuts `x.abs().round()` in two."""
    joined: list[Token] = []
    for token in tokens:
        if joined and joined[-1].kind in _VARIABLES and token.kind in _VARIABLES and _ATTRIBUTE.match(token.token):
            head = joined.pop()
            target = f"({head.token})" if head.kind is Token.Kind.PYTHON else f"`{head.token}`"
            joined.append(Token(target + token.token, kind=Token.Kind.PYTHON))
        else:
            joined.append(token)
    return joined


def _check_products(count: int) -> None:
    check_limit(count, MAX_PRODUCTS, "products of terms", "The formula", "Cross fewer columns.")


def _variable(stand_in: str) -> int:
    return int(stand_in.removeprefix("v"))


def _leaves(tree: Any) -> Iterator[tuple[Any, bool, bool]]:
    """Each name, number and `.` from left to right, whether it is subtracted, and whether it is crossed."""
    pending = [(tree, False, False)]
    while pending:
        node, subtracted, crossed = pending.pop()
        if isinstance(node, Token) or node.operator.symbol == ".":
            yield node, subtracted, crossed
            continue
        symbol = node.operator.symbol
        crossed = crossed or symbol not in _SUMS
        *left, right = node.args
        if symbol not in _POWERS:
            pending.append((right, not subtracted if symbol in ("-", _UNARY_MINUS) else subtracted, crossed))
        pending.extend((arg, subtracted, crossed) for arg in left)


class RightSide:
    """The right side of a formula. `identify(text, is_code)` numbers each name or call in it."""

    def __init__(self, text: str, identify: Callable[[str, bool], int]) -> None:
        self._text = text
        try:
            tokens = _tokens(text)
            text = " ".join(self._stand_in(token, identify) for token in tokens)
            self._tree = _PARSER.get_ast(_UNARY_SIGN.sub(lambda x: x[1] + _UNARY_MINUS * x[2].count("-"), text))
        except (FormulaicError, IndexError, AttributeError) as error:
            raise self._unreadable(str(error).splitlines()[0]) from error
        if self._tree is None:
            raise self._unreadable("It has no terms.")
        self.intercept = True
        self.dot_is_summed = True  # `.` is only added or removed, so its columns can travel in blocks
        self.subtracted: set[int] = set()
        for leaf, subtracted, crossed in _leaves(self._tree):
            if isinstance(leaf, ASTNode):
                self.dot_is_summed = self.dot_is_summed and not crossed
            elif leaf.kind is Token.Kind.VALUE:
                self._set_intercept(leaf.token, subtracted)
            elif subtracted:
                self.subtracted.add(_variable(leaf.token))

    def _set_intercept(self, number: str, subtracted: bool) -> None:
        """As in R, the last 0 or 1 decides, whatever brackets it is in."""
        if number not in ("0", "1"):
            raise self._unreadable(f"{number} is not a term. A column of that name goes in `backticks`.")
        self.intercept = number == ("0" if subtracted else "1")

    def _unreadable(self, reason: str) -> DataError:
        if reason.startswith("Missing operator"):
            reason = "Two terms have no operator between them. A name with spaces goes in `backticks`."
        return DataError(f"Cannot read {self._text.strip()!r} in the formula. {reason}")

    def _stand_in(self, token: Token, identify: Callable[[str, bool], int]) -> str:
        if token.kind in _VARIABLES:
            return f"v{identify(token.token, token.kind is Token.Kind.PYTHON)}"
        if token.kind is Token.Kind.OPERATOR and token.token == "in":
            return "%in%"
        if token.kind is Token.Kind.OPERATOR and not set(token.token) <= set("+-*/:^"):
            raise self._unreadable(
                f"{token.token!r} is not an operator on terms. Put arithmetic inside I(), "
                "and an unusual column name in `backticks`."
            )
        return token.token

    def expand(self, dot: Callable[[], Sequence[int]]) -> Expansion:
        """`dot()` gives the variables that `.` stands for."""
        expansion = Expansion()
        terms = self._terms(self._tree, dot, expansion)
        expansion.terms = sorted((tuple(_variable(x.expr) for x in term.factors) for term in terms), key=len)
        return expansion

    def _terms(self, node: Any, dot: Callable[[], Sequence[int]], notes: Expansion) -> Collection[Term]:
        # formulaic's own walk is quadratic in the length of a sum and cannot be stopped at a size.
        summands = []
        while isinstance(node, ASTNode) and node.operator.symbol in _SUMS:
            *left, right = node.args
            summands.append((node.operator.symbol, right))
            node = left[0] if left else None
        terms = {} if node is None else dict.fromkeys(self._product(node, dot, notes))
        for sign, summand in reversed(summands):
            for term in self._terms(summand, dot, notes):
                if sign == "+":
                    terms[term] = None
                else:
                    terms.pop(term, None)
        return OrderedSet(terms)

    def _product(self, node: Any, dot: Callable[[], Sequence[int]], notes: Expansion) -> Collection[Term]:
        if isinstance(node, Token) and node.kind is Token.Kind.VALUE:
            return OrderedSet()
        if isinstance(node, Token) or node.operator.symbol == ".":
            variables = [_variable(node.token)] if isinstance(node, Token) else dot()
            notes.order.extend(variables)
            return [Term([Factor(f"v{variable}")]) for variable in variables]
        left, right = node.args
        if node.operator.symbol not in _POWERS:
            return self._cross(node.operator, self._terms(left, dot, notes), self._terms(right, dot, notes))
        if not (isinstance(right, Token) and right.token.isdecimal() and int(right.token) > 0):
            raise self._unreadable("A power of terms must be a positive integer. Put arithmetic inside I().")
        if isinstance(left, Token) and left.kind is Token.Kind.NAME:
            notes.idle_powers.append((_variable(left.token), int(right.token)))
        return self._power(self._terms(left, dot, notes), int(right.token))

    def _power(self, base: Collection[Term], exponent: int) -> Collection[Term]:
        # Each round crosses the base with the terms that the last round added.
        rounds = range(1, min(exponent, MAX_CROSSED_VARIABLES + 1))
        _check_products(len(base) * sum(math.comb(len(base), degree) for degree in rounds))
        terms = dict.fromkeys(base)
        newest = base
        for _ in range(exponent - 1):
            if not newest:
                break
            newest = [term for term in self._cross(_BINARY[":"], base, newest) if term not in terms]
            terms.update(dict.fromkeys(newest))
        return OrderedSet(terms)

    def _cross(self, crossing: Any, left: Collection[Term], right: Collection[Term]) -> Collection[Term]:
        if not left or not right:
            symbol = "%in%" if crossing.symbol == "in" else crossing.symbol
            raise self._unreadable(f"{symbol!r} has no terms on one side: 0, 1 and -x are not terms.")
        _check_products(len(left) * len(right))
        terms = crossing.to_terms(OrderedSet(left), OrderedSet(right))
        remedy = "For all interactions of up to three columns, write (a + b + c + d)^3."
        check_limit(max(len(term.factors) for term in terms), MAX_CROSSED_VARIABLES, "variables", "One term", remedy)
        return terms


def spline_basis(name: str, x: np.ndarray, **options: Any) -> np.ndarray:
    """formulaic's `bs`, `cr` or `cc` of finite values. The options give every knot, so nothing is learnt."""
    return np.column_stack(list(TRANSFORMS[name](x, **options).values()))
