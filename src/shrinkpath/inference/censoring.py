"""Predicted survival against censored times."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.families.outcome import Outcome
from shrinkpath.inference import calibration


class _LifeTable(NamedTuple):
    """The weight of the rows at each distinct time."""

    times: np.ndarray
    at_risk: np.ndarray
    events: np.ndarray
    censored: np.ndarray

    @classmethod
    def of(cls, test: Outcome) -> "_LifeTable":
        times, slots = np.unique(test.y[1], return_inverse=True)
        events = np.bincount(slots, test.weights * test.y[2])
        censored = np.bincount(slots, test.weights * (1 - test.y[2]))
        return cls(times, np.cumsum((events + censored)[::-1])[::-1], events, censored)


def require_followed(test: Outcome, times: np.ndarray) -> None:
    """Raise a DataError unless the rows can show who is alive at each time."""
    if np.isfinite(test.y[0]).any():
        raise DataError("Survival at given times is judged on Surv(time, event), not on (start, stop] intervals.")
    last = test.y[1].max()
    if len(outside := times[~((times >= 0) & (times < last))]):
        raise DataError(f"times must be from 0 to below the longest follow-up, {last:g}, not {some(outside)}.")


def brier_scores(test: Outcome, survival: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Graf's score at each time: a row whose fate is known counts for those like it that were censored.

    The chance of staying uncensored is Kaplan and Meier's, on these rows. At a tie, events come first.
    """
    table, (_, stop, event) = _LifeTable.of(test), test.y
    hazard = np.divide(
        table.censored, table.at_risk - table.events, where=table.censored > 0, out=np.zeros(len(table.times))
    )
    uncensored = np.append(1, np.cumprod(1 - hazard))
    event_weights = event / uncensored[np.searchsorted(table.times, stop)]
    survivor_weights = 1 / uncensored[np.searchsorted(table.times, times, side="right")]
    errors = np.where(
        stop[:, None] > times, survivor_weights * (1 - survival) ** 2, event_weights[:, None] * survival**2
    )
    return test.weights @ errors / test.weights.sum()


def grouped_risks(test: Outcome, survival: np.ndarray, time: float) -> pd.DataFrame:
    """In groups of like predictions: the risk by this time, and Kaplan and Meier's with Greenwood's error."""
    group = calibration.groups(-survival, test.weights)
    found = []
    for rows in (group == number for number in range(group.max() + 1)):
        own = test.rows(rows)
        table = _LifeTable.of(own)
        at_risk, events = table.at_risk[table.times <= time], table.events[table.times <= time]
        alive = np.prod(1 - events / at_risk)
        typical_weight = own.weights.sum() / own.count
        error = (
            alive * np.sqrt(typical_weight * (events / at_risk / (at_risk - events)).sum()) if 0 < alive < 1 else np.nan
        )
        found.append((own.weights.sum(), 1 - np.average(survival[rows], weights=own.weights), 1 - alive, error))
    return pd.DataFrame(found, columns=["exposure", "predicted", "observed", "std_error"])
