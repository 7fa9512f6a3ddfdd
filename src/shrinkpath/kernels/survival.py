"""Sums over risk sets, in one pass over the rows and one over the event times."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import InInts, InMatrix, Ints, InVector, Matrix, Vector, helper, kernel


class RiskSets(NamedTuple):
    """Event times as slots, in order. Each stratum opens with an empty slot that stands for time zero."""

    enter: Ints  # a row is at risk in the slots after this one; empty if all rows start at zero
    leave: Ints  # up to and including this one
    events: Ints  # the rows that have an event, by slot
    ties: Ints  # the number of events in each slot
    deaths: Vector  # their total weight
    efron: bool


@helper
def _at_risk(sets: RiskSets, values: InVector, out: Vector) -> None:
    """The sum of `values` over the rows at risk in each slot."""
    for slot in range(out.size):
        out[slot] = 0.0
    for i in range(values.size):
        out[np.uint64(sets.leave[i])] += values[i]
    for i in range(sets.enter.size):
        out[np.uint64(sets.enter[i])] -= values[i]
    total = 0.0
    for slot in range(out.size - 1, -1, -1):
        total = total + out[slot] if sets.ties[slot] > 0 else 0.0
        out[slot] = total


@kernel
def expected_events(sets: RiskSets, risk: Matrix, denominators: Matrix, hazard: Vector) -> None:
    """Overwrite each row's weighted risk with its expected events, and write each event's denominator.

    `hazard` gets each slot's increment for the last λ. Efron's rule spares part of it the rows that die there.
    """
    cumulative = np.empty(hazard.size)
    spared = np.zeros(sets.events.size)
    for lane in range(risk.shape[0]):
        row, out = risk[lane], denominators[lane]
        _at_risk(sets, row, cumulative)
        event, total, tied = 0, 0.0, False
        for slot in range(hazard.size):
            ties, at_risk = sets.ties[slot], cumulative[slot]
            increment, lessened = 0.0, 0.0
            if ties > 1 and sets.efron:
                dying, tied = 0.0, True
                for h in range(ties):
                    dying += row[sets.events[event + h]]
                for h in range(ties):
                    out[event + h] = at_risk - dying * h / ties
                    increment += sets.deaths[slot] / ties / out[event + h]
                    lessened += sets.deaths[slot] / ties * h / ties / out[event + h]
                for h in range(ties):
                    spared[event + h] = lessened * row[sets.events[event + h]]
            elif ties > 0:
                increment = sets.deaths[slot] / at_risk
                for h in range(ties):
                    out[event + h] = at_risk
            event += ties
            total = total + increment if ties > 0 else 0.0
            hazard[slot], cumulative[slot] = increment, total
        if sets.enter.size:
            for i in range(row.size):
                row[i] *= cumulative[sets.leave[i]] - cumulative[sets.enter[i]]
        else:
            for i in range(row.size):
                row[i] *= cumulative[np.uint64(sets.leave[i])]
        if tied:
            for event in range(spared.size):
                row[sets.events[event]] -= spared[event]


@kernel
def pooled_means(sets: RiskSets, values: Matrix, factors: InVector, pools: InInts, out: Matrix) -> None:
    """For each row of `values`, add each event's risk-set sum, times its factor, to the event's pool."""
    sums = np.empty(sets.ties.size)
    for j in range(values.shape[0]):
        row, line, event = values[j], out[j], 0
        _at_risk(sets, row, sums)
        for slot in range(sums.size):
            ties, dying = sets.ties[slot], 0.0
            if ties > 1 and sets.efron:
                for h in range(ties):
                    dying += row[sets.events[event + h]] / ties
            for h in range(ties):
                line[np.uint64(pools[event])] += factors[event] * (sums[slot] - h * dying)
                event += 1


@kernel
def ordered_pairs(
    ranks: InMatrix, weights: InVector, rows: InInts, actions: InInts, agreeing: Vector, pairs: Vector
) -> None:
    """Weigh the pairs in which the row that fails has the higher rank; ties count half.

    The schedule adds a row to the comparison set (+1), removes it (−1), or compares it with the set (0).
    """
    tree = np.empty(ranks.shape[1] + 1)  # Fenwick's prefix sums over ranks 1..n
    for lane in range(ranks.shape[0]):
        for node in range(tree.size):
            tree[node] = 0.0
        present, agree, total = 0.0, 0.0, 0.0
        for k in range(rows.size):
            weight, rank = weights[rows[k]], int(ranks[lane, rows[k]])
            if actions[k] == 0:
                total += weight * present
                for node in (rank, rank - 1):
                    while node > 0:
                        agree += weight * tree[node] / 2
                        node &= node - 1
            else:
                present += actions[k] * weight
                while rank < tree.size:
                    tree[rank] += actions[k] * weight
                    rank += rank & -rank
        agreeing[lane], pairs[lane] = agree, total
