"""Which factors of each term drop a level: R's choice, less the columns that it makes redundant."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from shrinkpath.formula.limits import MAX_CROSSED_FACTORS, check_limit

# A product of variables, each with whether it is a factor that drops a level.
Scope = tuple[tuple[int, bool], ...]


def r_scopes(
    terms: Sequence[tuple[int, ...]], factors: Collection[int], intercept: bool, order: Sequence[int]
) -> Iterator[Scope]:
    """R's coding: a factor drops a level if the rest of its term is part of an earlier term.

    Without an intercept, the first factor keeps every level. `order` breaks a tie within a term.
    """
    terms_with: defaultdict[int, set[int]] = defaultdict(set)
    earlier: set[frozenset[int]] = {frozenset()}

    def is_covered(margin: frozenset[int]) -> bool:
        return margin in earlier or bool(set.intersection(*(terms_with[variable] for variable in margin)))

    needs_constant = not intercept
    for position, term in enumerate(terms):
        variables = frozenset(term)
        reduced = {variable for variable in term if variable in factors and is_covered(variables - {variable})}
        if needs_constant and (crossed := [variable for variable in term if variable in factors]):
            reduced.discard(min(crossed, key=order.index))
            needs_constant = False
        yield tuple((variable, variable in reduced) for variable in term)
        if factors:
            earlier.add(variables)
            for variable in term:
                terms_with[variable].add(position)


def without_redundancy(scopes: Sequence[Scope], factors: Collection[int], intercept: bool) -> Iterator[list[Scope]]:
    """For each scope, the products that span what it adds to the earlier ones.

    All levels of a factor span its contrasts and a constant, so a scope is a sum of pieces in which each such
    factor is either reduced or absent. `factors` holds those for which that is so.
    """
    spanned: set[frozenset[tuple[int, bool]]] = {frozenset()} if intercept else set()
    for scope in scopes:
        whole = [variable for variable, reduced in scope if variable in factors and not reduced]
        if not whole:
            is_new = frozenset(scope) not in spanned
            spanned.add(frozenset(scope))
            yield [scope] if is_new else []
            continue
        check_limit(len(whole), MAX_CROSSED_FACTORS, "crossed factors", "One term", "Cross fewer factors.")
        choices = [[(variable, True), None] if variable in whole else [(variable, drops)] for variable, drops in scope]
        pieces = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
        new = [piece for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, new))
        yield [scope] if len(new) == len(pieces) else _joined(new)


def _joined(pieces: list[Scope]) -> list[Scope]:
    """As few products as possible: `x` and `x:g` without a level of g are `x:g` with every level."""
    joined: list[Scope] = []
    for piece in sorted(pieces, key=len):
        while True:
            margins = {piece[:i] + piece[i + 1 :]: variable for i, (variable, drops) in enumerate(piece) if drops}
            margin = next((other for other in joined if other in margins), None)
            if margin is None:
                break
            joined.remove(margin)
            piece = tuple((variable, drops and variable != margins[margin]) for variable, drops in piece)
        joined.append(piece)
    return joined
