"""What a search may move: the sets of columns that enter together, and the margins that each must follow."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkpath.data.schema import Schema
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

# A quoted name or string, or one character.
_TOKEN = re.compile(r"""`[^`]*`|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|.""", re.DOTALL)


class Margins(NamedTuple):
    """Pairs of terms: `outer[k]` may be in a model only if `inner[k]` is."""

    outer: np.ndarray
    inner: np.ndarray


@dataclass(frozen=True)
class Hierarchy:
    """The terms of a whole design. Groups join terms, and a column that is always in is a term of its own."""

    term_of: np.ndarray  # by column, numbered in order of appearance
    forced: np.ndarray  # by column
    margins: Margins

    @classmethod
    def of(cls, schema: Schema, penalty: ElasticNetPenalty) -> "Hierarchy":
        forced = ~penalty.penalised(np.arange(schema.p))
        term_of = np.arange(schema.p)
        margins = Margins(term_of[:0], term_of[:0])
        if schema.encoder is not None:
            term_of, labels = pd.factorize(np.array(schema.terms, object))
            margins = _margins(labels.tolist())
        if penalty.groups is not None:
            joined = _joined_by_groups(term_of, penalty.groups, margins)
            term_of = joined[term_of]
            margins = Margins(joined[margins.outer], joined[margins.inner])
        margins = Margins(*(side[margins.outer != margins.inner] for side in margins))
        # The margins of what is always in are always in.
        while (needed := np.isin(term_of, margins.inner[np.isin(margins.outer, term_of[forced])]) & ~forced).any():
            forced = forced | needed
        codes, old = pd.factorize(np.where(forced, schema.p + np.arange(schema.p), term_of))
        outer, inner = (pd.Index(old).get_indexer(side) for side in margins)
        both = (outer >= 0) & (inner >= 0)
        return cls(codes, forced, Margins(outer[both], inner[both]))

    def as_penalty(self, penalty: ElasticNetPenalty) -> ElasticNetPenalty:
        """With terms as groups, so that their columns are adjacent and count as one choice."""
        factors = penalty.factors
        if factors is not None:
            factors = np.where(np.isinf(factors), np.inf, np.where(self.forced, 0.0, 1.0))
        has_wide_terms = self.term_of.max(initial=-1) + 1 < len(self.term_of)
        return replace(penalty, factors=factors, groups=self.term_of if has_wide_terms else None)


def _variables(label: str) -> list[str]:
    """A term's label, cut at each colon that is outside quotes and brackets."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(label):
        if token in "([{":
            depth += 1
        elif token in ")]}":
            depth -= 1
        if token == ":" and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


def _margins(labels: list[str]) -> Margins:
    """One term is a margin of another if all its variables are among the other's."""
    if not any(":" in label for label in labels):
        return Margins(np.arange(0), np.arange(0))
    variables = [_variables(label) for label in labels]
    orders = np.array([len(own) for own in variables])
    codes = pd.factorize(np.array([name for own in variables for name in own], object))[0]
    has = sparse.csr_array((np.ones(len(codes)), (np.arange(len(labels)).repeat(orders), codes)))
    shared = (has @ has.T).tocoo()
    contained = shared.data == orders[shared.col]
    return Margins(shared.row[contained], shared.col[contained])


def _joined_by_groups(term_of: np.ndarray, groups: np.ndarray, margins: Margins) -> np.ndarray:
    """A code for each term, below the number of columns. Terms share one if neither can be in without the other."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    count = term_of.max() + 1
    group_of = groups + count
    tails, heads = np.r_[term_of, group_of, margins.outer], np.r_[group_of, term_of, margins.inner]
    graph = sparse.csr_matrix((np.ones(len(tails)), (tails, heads)), shape=(group_of.max() + 1,) * 2)
    graph.sum_duplicates()  # SciPy 1.13.0 leaves repeated edges in, and its search never ends on them
    return connected_components(graph, connection="strong")[1][:count]


class Terms:
    """A hierarchy on the solver's columns, where each term is a run. A term without a usable column is left out."""

    def __init__(self, hierarchy: Hierarchy, columns: np.ndarray) -> None:
        codes, firsts, self.of_column = np.unique(hierarchy.term_of[columns], return_index=True, return_inverse=True)
        self.count = len(codes)
        self.starts = np.append(firsts, len(columns))
        self.widths = np.diff(self.starts)
        self.forced = hierarchy.forced[columns[firsts]]
        present = np.isin(hierarchy.margins.outer, codes) & np.isin(hierarchy.margins.inner, codes)
        self.margins = Margins(*(np.searchsorted(codes, side[present]) for side in hierarchy.margins))
        self.is_margin = np.zeros(self.count, bool)
        self.is_margin[self.margins.inner] = True

    def columns(self, term: int) -> np.ndarray:
        return np.arange(self.starts[term], self.starts[term + 1])

    def may_enter(self, chosen: np.ndarray) -> np.ndarray:
        """A mask of the terms outside a model whose margins are all in it."""
        allowed = ~chosen
        allowed[self.margins.outer[~chosen[self.margins.inner]]] = False
        return allowed

    def may_leave(self, chosen: np.ndarray) -> np.ndarray:
        """A mask of the terms in a model that nothing in it needs."""
        allowed = chosen & ~self.forced
        allowed[self.margins.inner[chosen[self.margins.outer]]] = False
        return allowed

    def in_order(self) -> np.ndarray:
        """The terms that are not forced, each after its margins."""
        placed, layers = self.forced.copy(), [np.arange(0)]
        while not placed.all():
            layers.append(np.flatnonzero(self.may_enter(placed)))
            placed[layers[-1]] = True
        return np.concatenate(layers)
