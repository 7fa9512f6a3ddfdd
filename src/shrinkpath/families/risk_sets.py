"""Who is at risk at each event time, laid out for the kernels, and the units that keep each sum in range."""

import numpy as np

from shrinkpath.families.outcome import Outcome
from shrinkpath.kernels import survival

_NO_CELLS = np.empty(0, np.int64)
_ONES = np.empty(0)  # as `survival.Scales` writes them
# The log unit of a cell with no risk in it. It is finite, so that differences of units are never NaN.
_LOWEST = -1e300


def time_keys(outcome: Outcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Integers that order each row's start and stop by stratum, then time; and the distinct times, from −∞."""
    start, stop = outcome.y[:2]
    if np.isinf(start).all():
        times, stops = np.unique(stop, return_inverse=True)
        ranks = np.stack([np.zeros_like(stops), stops + 1])
    else:
        times, ranks = np.unique(outcome.y[:2], return_inverse=True)
        ranks = ranks.reshape(2, -1) + 1
    times = np.concatenate([[-np.inf], times])
    if outcome.strata is not None:
        ranks += outcome.strata.codes.astype(np.int64) * len(times)
    return ranks[0], ranks[1], times


class RiskSets:
    """A slot is a time at which some row of positive weight has an event in a stratum.

    Each stratum also opens with an empty slot, at time −∞. `kernels.survival` describes cells and chains.
    """

    def __init__(self, outcome: Outcome, weights: np.ndarray, efron: bool) -> None:
        start, stop, times = time_keys(outcome)
        events = np.flatnonzero(outcome.y[2] * weights > 0)
        strata = np.zeros(1, np.int64) if outcome.strata is None else np.unique(stop // len(times))
        keys = np.sort(np.concatenate([strata * len(times), stop[events]]))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        self.slot_strata, time_ranks = np.divmod(keys, len(times))
        self.slot_times = times[time_ranks]

        last_slots = np.searchsorted(keys, stop, side="right") - 1
        events = events[np.argsort(last_slots[events])]
        event_slots = last_slots[events]
        self.ties = np.bincount(event_slots, minlength=len(keys))
        self.first_events = np.cumsum(self.ties) - self.ties

        # Each stratum's event times form a chain, which holds the rows that are at risk from the first of them.
        has_events = self.ties > 0
        links = np.append(has_events[:-1] & has_events[1:], False)
        stop_cells = last_slots
        start_cells = extra_slots = _NO_CELLS
        if np.isfinite(outcome.y[0]).any():
            slots_before = np.searchsorted(keys, start, side="right") - 1
            late = has_events[slots_before]
            if late.any():
                stop_cells, start_cells, extra_slots, extra_links = _late_entries(
                    slots_before + 1, last_slots, late, len(keys)
                )
                links = np.concatenate([links, extra_links])

        tied = np.flatnonzero(self.ties > 1) if efron else _NO_CELLS
        self.chains = survival.Chains(
            stop_cells, start_cells, extra_slots, events, event_slots, self.first_events[tied], self.ties[tied]
        )
        self.common_unit = survival.Scales(links.astype(np.float64), _ONES, _ONES, _ONES, _ONES)

    def own_units(self, log_risk: np.ndarray) -> tuple[survival.Scales, np.ndarray]:
        """Scales that measure each cell and risk set by its largest risk, and the log of that for each event."""
        chains, links = self.chains, self.common_unit.carry
        start_risk = log_risk[: len(chains.start_cells)]
        cell_units = np.full(len(links), _LOWEST)
        np.maximum.at(cell_units, chains.stop_cells, log_risk)
        np.maximum.at(cell_units, chains.start_cells, start_risk)
        survival.running_maximum(links, cell_units)

        cell_slots = np.concatenate([np.arange(len(self.ties)), chains.extra_slots])
        slot_units = np.full(len(self.ties), _LOWEST)
        np.maximum.at(slot_units, cell_slots, cell_units)
        event_units = slot_units[chains.event_slots]

        scales = survival.Scales(
            carry=np.exp(np.where(links > 0, np.roll(cell_units, -1) - cell_units, -np.inf)),
            stop=np.exp(log_risk - cell_units[chains.stop_cells]),
            start=np.exp(start_risk - cell_units[chains.start_cells]),
            cell=np.exp(cell_units - slot_units[cell_slots]),
            event=np.exp(log_risk[chains.events] - event_units),
        )
        return scales, event_units


def _late_entries(
    first_slots: np.ndarray, last_slots: np.ndarray, late: np.ndarray, slot_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's stop cell and start cell, then the slots and links of the cells that the `late` rows need.

    As in a disjoint sparse table, a row's slots are cut at a pivot: the one divisible by the highest power of two.
    Rows that share a pivot have nested parts on either side of it, so each side is a chain that ends at the pivot.
    No slot is in more than about log₂(slots) chains.
    """
    rows = np.flatnonzero(late & (first_slots <= last_slots))
    first, last = first_slots[rows], last_slots[rows]
    _, differing_bits = np.frexp(first ^ last)
    shift = np.maximum(differing_bits - 1, 0)
    pivots = last >> shift << shift

    # Chain 2k runs forward in time from slot k, and chain 2k + 1 backward from slot k − 1.
    forward, backward = 2 * pivots, 2 * pivots + 1
    lengths = np.zeros(2 * slot_count, np.int64)
    np.maximum.at(lengths, forward, last - pivots + 1)
    np.maximum.at(lengths, backward, pivots - first)
    bottoms = np.cumsum(lengths) - lengths

    stop_cells = np.where(late, 0, last_slots)
    stop_cells[rows] = slot_count + bottoms[forward] + (last - pivots)
    start_cells = np.zeros_like(stop_cells)
    start_cells[rows] = np.where(first < pivots, slot_count + bottoms[backward] + (pivots - 1 - first), 0)

    chain = np.repeat(np.arange(len(lengths)), lengths)
    height = np.arange(len(chain)) - bottoms[chain]
    slots = np.where(chain % 2 == 0, chain // 2 + height, chain // 2 - 1 - height)
    return stop_cells, start_cells, slots, height + 1 < lengths[chain]
