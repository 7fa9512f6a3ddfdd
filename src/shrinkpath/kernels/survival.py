"""Sums over risk sets, and their transpose, by additions alone.

A risk set's sum is never the difference of two running sums: that would lose every digit once a row of high risk
has left. Instead each row is put into one or two cells, and the cells form chains. A row is at risk at its own
cell's time and at those of all cells below it in the chain, so a running sum down each chain counts it just there.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import InInts, InMatrix, Ints, InVector, Matrix, Vector, helper, kernel


class Chains(NamedTuple):
    """The first cells are the slots: each stratum's event times, in order. Right-censored data needs no others."""

    stop_cells: Ints  # each row's cell; cell 0 is in no risk set
    start_cells: Ints  # a second cell for rows that enter late; empty if none does
    extra_slots: Ints  # the slot of each cell after the slots
    events: Ints  # the rows that have an event, by slot
    event_slots: Ints
    tie_starts: Ints  # where in `events` each group that is tied under Efron's rule begins
    tie_sizes: Ints


class Scales(NamedTuple):
    """Factors of at most 1 that take a risk from one unit to the next. An empty array stands for ones."""

    carry: Vector  # into each cell from the one above it; 0 at the top of a chain
    stop: Vector  # from each row to its cells
    start: Vector
    cell: Vector  # from each cell to its slot
    event: Vector  # from each event's row to its slot


@helper
def _deposit(values: InVector, places: Ints, scales: Vector, cells: Vector) -> None:
    if scales.size:
        for i in range(places.size):
            cells[np.uint64(places[i])] += values[i] * scales[i]
    else:
        for i in range(places.size):
            cells[np.uint64(places[i])] += values[i]


@helper
def _sum_over_risk_sets(chains: Chains, scales: Scales, values: InVector, cells: Vector, sums: Vector) -> None:
    """For each event, the sum of `values` over the rows at risk. `cells` is scratch space."""
    for cell in range(cells.size):
        cells[cell] = 0.0
    _deposit(values, chains.stop_cells, scales.stop, cells)
    _deposit(values, chains.start_cells, scales.start, cells)
    total = 0.0
    for cell in range(cells.size - 1, -1, -1):
        total = total * scales.carry[np.uint64(cell)] + cells[np.uint64(cell)]
        cells[np.uint64(cell)] = total
    for cell in range(scales.cell.size):
        cells[cell] *= scales.cell[cell]
    slot_count = cells.size - chains.extra_slots.size
    for extra in range(chains.extra_slots.size):
        cells[np.uint64(chains.extra_slots[extra])] += cells[np.uint64(slot_count + extra)]
    for event in range(sums.size):
        sums[event] = cells[np.uint64(chains.event_slots[event])]

    # Efron's rule takes off a growing share of the tied rows. At least 1/size of the sum stays, so little cancels.
    for tie in range(chains.tie_starts.size):
        first, size = chains.tie_starts[tie], chains.tie_sizes[tie]
        dying = 0.0
        for event in range(first, first + size):
            dying += values[chains.events[event]] * (scales.event[event] if scales.event.size else 1.0)
        for earlier in range(size):
            sums[first + earlier] -= dying * earlier / size


@helper
def _sum_while_at_risk(
    chains: Chains, scales: Scales, steps: InVector, cells: Vector, spared: Vector, risk: Vector
) -> None:
    """Multiply each row's risk by the sum of `steps` over the events at which it is at risk.

    This is the transpose of `_sum_over_risk_sets`. `cells` and `spared`, one for each event, are scratch space.
    """
    for cell in range(cells.size):
        cells[cell] = 0.0
    for event in range(steps.size):
        cells[np.uint64(chains.event_slots[event])] += steps[event]
    slot_count = cells.size - chains.extra_slots.size
    for extra in range(chains.extra_slots.size):
        cells[np.uint64(slot_count + extra)] = cells[np.uint64(chains.extra_slots[extra])]
    for cell in range(scales.cell.size):
        cells[cell] *= scales.cell[cell]
    total = cells[0]
    for below in range(cells.size - 1):
        total = total * scales.carry[below] + cells[below + 1]
        cells[below + 1] = total

    for tie in range(chains.tie_starts.size):
        first, size = chains.tie_starts[tie], chains.tie_sizes[tie]
        missed = 0.0
        for earlier in range(size):
            missed += steps[first + earlier] * earlier / size
        for event in range(first, first + size):
            spared[event] = missed * risk[chains.events[event]] * (scales.event[event] if scales.event.size else 1.0)

    if chains.start_cells.size or scales.stop.size:
        for i in range(risk.size):
            exposure = cells[np.uint64(chains.stop_cells[i])] * (scales.stop[i] if scales.stop.size else 1.0)
            if chains.start_cells.size:
                exposure += cells[np.uint64(chains.start_cells[i])] * (scales.start[i] if scales.start.size else 1.0)
            risk[i] *= exposure
    else:
        for i in range(risk.size):
            risk[i] *= cells[np.uint64(chains.stop_cells[i])]

    for tie in range(chains.tie_starts.size):
        for event in range(chains.tie_starts[tie], chains.tie_starts[tie] + chains.tie_sizes[tie]):
            risk[chains.events[event]] -= spared[event]


@kernel
def expected_events(
    chains: Chains, scales: Scales, event_weights: InVector, risk: Matrix, denominators: Matrix
) -> None:
    """For each λ, overwrite each row's weighted risk with its expected events, and write each event's denominator."""
    cells = np.empty(scales.carry.size)
    hazard = np.empty(event_weights.size)
    spared = np.empty(event_weights.size)
    for lane in range(risk.shape[0]):
        sums = denominators[lane]
        _sum_over_risk_sets(chains, scales, risk[lane], cells, sums)
        for event in range(hazard.size):
            hazard[event] = event_weights[event] / sums[event]
        _sum_while_at_risk(chains, scales, hazard, cells, spared, risk[lane])


@kernel
def pooled_sums(chains: Chains, scales: Scales, values: Matrix, factors: InVector, pools: InInts, out: Matrix) -> None:
    """For each row of `values`, add each event's risk-set sum, times its factor, to the event's pool."""
    cells = np.empty(scales.carry.size)
    sums = np.empty(factors.size)
    for j in range(values.shape[0]):
        _sum_over_risk_sets(chains, scales, values[j], cells, sums)
        for event in range(sums.size):
            out[j, np.uint64(pools[event])] += factors[event] * sums[event]


@kernel
def sums_while_at_risk(chains: Chains, scales: Scales, steps: InMatrix, risk: Matrix) -> None:
    """Multiply each row of `risk` by the sums of that row of `steps` over each observation's time at risk."""
    cells = np.empty(scales.carry.size)
    spared = np.empty(steps.shape[1])
    for j in range(steps.shape[0]):
        _sum_while_at_risk(chains, scales, steps[j], cells, spared, risk[j])


@kernel
def running_maximum(links: InVector, cells: Vector) -> None:
    """Down each chain, in place. `links` is 0 at the top of a chain."""
    for cell in range(cells.size - 2, -1, -1):
        if links[cell] > 0:
            cells[cell] = max(cells[cell], cells[cell + 1])
