"""Best subsets by branch and bound on the triangular factor.

A node has some fixed terms and an ordered list of free ones. Its factor gives at once the residual sum of squares
(RSS) of every leading part of the list. Its child at a position fixes the terms before it and drops the one there,
so each subset is met exactly once. No subset of a node fits better than the whole node, which is the bound.

A child's terms are a tail of its parent's, so everything is stored flush with the end, at the parent's indices. The
response is the last column. A column that the earlier ones span has a row of zeros, and does not count in a size.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from numba import types

from shrinkpath.kernels.compile import Ints, Marks, Mask, Matrix, Stack, Vector, helper, inlined, kernel

IntMatrix = Annotated[np.ndarray, types.int64[:, ::1]]

# Columns have length 1. One is spanned by others if they leave less than this share of its sum of squares.
DEPENDENT = 1e-11
# The response has length 1 too. Sums of squares that differ by less than this are equal.
RESOLUTION = 1e-14
# The `depth` of a tree that has not been entered, and of one that has been searched to its end.
UNOPENED, EXHAUSTED = -2, -1
# A square this small is taken for zero even where no rank is being decided.
_UNDERFLOW = 1e-200


class Tree(NamedTuple):
    """The nodes from the root to the one in hand, by level. Two spare levels are scratch space."""

    factor: Stack
    rss: Vector  # with every free term in
    terms: IntMatrix  # by position
    starts: IntMatrix  # by position: the term's first column
    sizes: IntMatrix  # by position: the rank of the fixed terms and of the free ones before it
    floors: Matrix  # by position: a lower bound on the RSS without that term
    first: Ints  # the position of the first free term
    branch: Ints  # the position of the child in hand; they are taken from the last to the first
    depth: Ints  # one number
    needs: Marks  # by term and term: the second is a margin of the first, or a margin's margin
    is_margin: Mask  # by term


class Incumbents(NamedTuple):
    """For each size, the best subset so far of that size or less."""

    rss: Vector
    members: Marks


@kernel
def search(tree: Tree, best: Incumbents, low: int, high: int, sorted_from: int, budget: int) -> None:
    """Go on with the search for the sizes from `low` to `high`, for about `budget` multiplications.

    A node with at least `sorted_from` free terms has them sorted by strength.
    """
    carry = np.empty(tree.factor.shape[2])
    sums = np.empty((2, carry.size))
    count = tree.terms.shape[1]
    level = tree.depth[0]
    if level == UNOPENED:
        level = 0
        _sort(tree, 0, -1, carry)
        _enter(tree, 0, best, high)
    while level >= 0 and budget > 0:
        position = tree.branch[level] - 1
        if position < tree.first[level]:
            level -= 1
            continue
        tree.branch[level] = position
        budget -= 1
        smallest = tree.sizes[level, position] + 1  # of the child's subsets
        target = best.rss[max(smallest, low)] - RESOLUTION
        bound = max(tree.rss[level], tree.floors[level, position])
        if smallest > high or bound >= target:
            continue
        area = (carry.size - tree.starts[level, position]) ** 2
        budget -= area
        if smallest < high:
            bound = _drop(tree, level, position, carry)
            if bound >= target:
                continue
        only_smallest = smallest >= low and (smallest == high or bound >= best.rss[smallest + 1] - RESOLUTION)
        if only_smallest and _best_with_one_more(tree, level, position, sums) >= target:
            continue
        if smallest == high:
            bound = _drop(tree, level, position, carry)
        dropped = tree.terms[level, position]
        level += 1
        _inherit(tree, level, position + 1, bound)
        free = count - position - 1
        if tree.is_margin[dropped] or (free >= sorted_from and smallest + 1 < high):
            _sort(tree, level, dropped, carry)
            budget -= area * free // 2
        _enter(tree, level, best, high)
    tree.depth[0] = level


@inlined
def _inherit(tree: Tree, level: int, first: int, rss: float) -> None:
    """Give a child its parent's terms from a position on."""
    tree.first[level] = first
    tree.rss[level] = rss
    count = tree.terms.shape[1]
    for position in range(first, count):
        tree.terms[level, position] = tree.terms[level - 1, position]
        tree.starts[level, position] = tree.starts[level - 1, position]
        tree.floors[level, position] = tree.floors[level - 1, position]


@helper
def _enter(tree: Tree, level: int, best: Incumbents, high: int) -> None:
    """Count the sizes of a node's leading subsets, and keep those that are the best so far."""
    first = tree.first[level]
    count = tree.terms.shape[1]
    response = tree.factor.shape[2] - 1
    size = tree.sizes[level - 1, tree.branch[level - 1]] if level else 0
    for position in range(first, count):
        tree.sizes[level, position] = size
        for r in range(tree.starts[level, position], tree.starts[level, position + 1]):
            if tree.factor[level, r, r] != 0.0:
                size += 1
    tree.sizes[level, count] = size
    rss = tree.rss[level]
    for stop in range(count, first, -1):
        size = tree.sizes[level, stop]
        if size <= high and rss < best.rss[size] - RESOLUTION:
            tree.branch[level] = stop
            _keep(tree, level, best, size, rss)
        for r in range(tree.starts[level, stop - 1], tree.starts[level, stop]):
            rss += tree.factor[level, r, response] ** 2
    tree.branch[level] = count - 1  # dropping the last term leaves only a leading subset


@helper
def _keep(tree: Tree, level: int, best: Incumbents, size: int, rss: float) -> None:
    """Make the terms before each level's branch the best of their size, and of any larger size that they beat."""
    while size < best.rss.size and rss < best.rss[size] + RESOLUTION:
        best.rss[size] = rss
        for term in range(best.members.shape[1]):
            best.members[size, term] = False
        for above in range(level + 1):
            for position in range(tree.first[above], tree.branch[above]):
                best.members[size, tree.terms[above, position]] = True
        size += 1


@helper
def _drop(tree: Tree, level: int, position: int, carry: Vector) -> float:
    """Write the factor of the terms after a position to the next level. Returns the RSS without the term there."""
    start = tree.starts[level, position + 1]
    rss = tree.rss[level]
    source = level
    for row in range(tree.starts[level, position], start):
        for j in range(np.uint64(start), np.uint64(carry.size)):
            carry[j] = tree.factor[level, row, j]
        rss += _absorb(tree.factor, source, level + 1, start, carry, DEPENDENT)
        source = level + 1
    tree.floors[level, position] = rss
    return rss


@helper
def _absorb(factor: Stack, source: int, target: int, start: int, carry: Vector, negligible: float) -> float:
    """Rotate the row `carry` into a triangle, from column `start` on. Returns the square that is left of its response.

    A row of zeros stays so unless the square of the carried entry is above `negligible`.
    """
    response = carry.size - 1
    for r in range(start, response):
        pivot = factor[source, r, r]
        entry = carry[r]
        cosine = 1.0
        sine = 0.0
        if entry != 0.0 and (pivot != 0.0 or entry * entry > negligible):
            scale = 1 / math.sqrt(pivot * pivot + entry * entry)
            cosine = pivot * scale
            sine = entry * scale
        elif source == target:
            continue
        for j in range(np.uint64(r), np.uint64(carry.size)):
            above = factor[source, r, j]
            below = carry[j]
            factor[target, r, j] = cosine * above + sine * below
            carry[j] = cosine * below - sine * above
    return carry[response] ** 2


@helper
def _best_with_one_more(tree: Tree, level: int, position: int, sums: Matrix) -> float:
    """The least RSS of the terms before a position with any one column of the terms after it."""
    response = sums.shape[1] - 1
    start = tree.starts[level, position]
    for j in range(start, response + 1):
        sums[0, j] = 0.0  # the column's sum of squares
        sums[1, j] = 0.0  # its product with the response
    for r in range(start, response):
        effect = tree.factor[level, r, response]
        for j in range(np.uint64(r), np.uint64(response + 1)):
            sums[0, j] += tree.factor[level, r, j] ** 2
            sums[1, j] += tree.factor[level, r, j] * effect
    gain = 0.0
    for j in range(tree.starts[level, position + 1], response):
        if sums[0, j] > DEPENDENT:
            gain = max(gain, sums[1, j] ** 2 / sums[0, j])
    return tree.rss[level] + sums[0, response] - gain


@helper
def _sort(tree: Tree, level: int, dropped: int, carry: Vector) -> None:
    """Put the terms that cost most to drop first, each after its margins. Those that needed `dropped` leave too."""
    first = tree.first[level]
    count = tree.terms.shape[1]
    strength = np.empty(count)  # negative for a term that leaves
    for position in range(first, count - 1):
        strength[position] = _drop(tree, level, position, carry)
    last = count - 1
    strength[last] = tree.rss[level]
    for r in range(tree.starts[level, last], tree.starts[level, count]):
        strength[last] += tree.factor[level, r, carry.size - 1] ** 2
    tree.floors[level, last] = strength[last]
    for position in range(first, count):
        if dropped >= 0 and tree.needs[tree.terms[level, position], dropped]:
            strength[position] = -1.0
    for position in range(last, first - 1, -1):
        term = tree.terms[level, position]
        if tree.is_margin[term] and strength[position] >= 0.0:
            for later in range(position + 1, count):
                if tree.needs[tree.terms[level, later], term]:
                    strength[position] = max(strength[position], strength[later])

    order = np.empty(count, np.int64)  # a stable insertion sort, since the order seldom changes much
    kept = 0
    for position in range(first, count):
        if strength[position] < 0.0:
            continue
        slot = kept
        while slot > 0 and strength[order[slot - 1]] < strength[position]:
            order[slot] = order[slot - 1]
            slot -= 1
        order[slot] = position
        kept += 1
    _rearrange(tree, level, order, kept, carry)


@inlined
def _rearrange(tree: Tree, level: int, order: Ints, kept: int, carry: Vector) -> None:
    """Make a node's free terms those at the first `kept` positions in `order`, and factor it again."""
    count = tree.terms.shape[1]
    response = carry.size - 1
    spare = level + 1
    origin = np.empty(carry.size, np.int64)  # the column that each new one was
    origin[response] = response
    start = response
    for slot in range(kept - 1, -1, -1):
        old = order[slot]
        new = count - kept + slot
        for column in range(tree.starts[level, old + 1] - 1, tree.starts[level, old] - 1, -1):
            start -= 1
            origin[start] = column
        tree.terms[spare, new] = tree.terms[level, old]
        tree.floors[spare, new] = tree.floors[level, old]
        tree.starts[spare, new] = start
    for r in range(start, response):
        for j in range(r, response + 1):
            tree.factor[spare, r, j] = 0.0
    for row in range(tree.starts[level, tree.first[level]], response):
        for j in range(start, response + 1):
            carry[j] = tree.factor[level, row, origin[j]] if origin[j] >= row else 0.0
        tree.rss[level] += _absorb(tree.factor, spare, spare, start, carry, _UNDERFLOW)
    for r in range(start, response):
        if tree.factor[spare, r, r] ** 2 <= DEPENDENT:  # the later rows take over what this one holds
            for j in range(r, response + 1):
                carry[j] = tree.factor[spare, r, j]
                tree.factor[spare, r, j] = 0.0
            tree.rss[level] += _absorb(tree.factor, spare, spare, r + 1, carry, _UNDERFLOW)
        for j in range(r, response + 1):
            tree.factor[level, r, j] = tree.factor[spare, r, j]
    tree.first[level] = count - kept
    for position in range(count - kept, count):
        tree.terms[level, position] = tree.terms[spare, position]
        tree.floors[level, position] = tree.floors[spare, position]
        tree.starts[level, position] = tree.starts[spare, position]
