"""Counting the pairs that a score puts in the right order, in n log n steps."""

import numpy as np

from shrinkpath.kernels.compile import InInts, InVector, Vector, helper, kernel

# What the schedule does with a row: take it out of the comparison set, compare it with the set, or put it in.
LEAVE, COMPARE, JOIN = range(3)


@helper
def _weight_below(tree: Vector, leaf: int) -> float:
    """The sum of the leaves before this one."""
    total = 0.0
    while leaf > 1:
        total += tree[np.uint64(leaf - 1)] if leaf & 1 else 0.0
        leaf >>= 1
    return total


@kernel
def ordered_pairs(
    scores: InVector, order: InInts, weights: InVector, rows: InInts, actions: InInts, below: Vector, compared: Vector
) -> None:
    """At each step that compares: the set's weight `below` the row's score, ties counting half, and all its weight.

    `order` sorts the scores. The comparison set is a binary tree with a leaf for each row, in that order. A node is
    always added up afresh from its children, so a heavy row that has left leaves no rounding error behind.
    """
    n = scores.size
    first_leaf = 1
    while first_leaf <= n:
        first_leaf *= 2
    tree = np.zeros(2 * first_leaf)

    leaves = np.empty(n, np.int64)
    tie_start = np.empty(n, np.int64)
    tie_end = np.empty(n, np.int64)
    start = 0
    for end in range(1, n + 1):
        if end == n or scores[order[end]] != scores[order[start]]:
            for place in range(start, end):
                leaves[order[place]] = first_leaf + place
                tie_start[order[place]] = first_leaf + start
                tie_end[order[place]] = first_leaf + end
            start = end

    for step in range(rows.size):
        row = rows[step]
        if actions[step] == COMPARE:
            lower = _weight_below(tree, tie_start[row])
            not_higher = lower if tie_end[row] == tie_start[row] + 1 else _weight_below(tree, tie_end[row])
            below[step] = (lower + not_higher) / 2
            compared[step] = tree[1]
        else:
            node = leaves[row]
            total = weights[row] if actions[step] == JOIN else 0.0
            while node > 0:
                tree[np.uint64(node)] = total
                total += tree[np.uint64(node ^ 1)]
                node >>= 1
