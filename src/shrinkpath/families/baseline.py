"""A Cox model's baseline hazard."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Baseline(NamedTuple):
    """The log cumulative hazard at η = 0, by stratum and then time. Each stratum opens with −∞ at time −∞."""

    stratum_names: pd.Index | None
    strata: np.ndarray  # positions among the names
    times: np.ndarray
    log_hazard: np.ndarray

    @property
    def event_times(self) -> np.ndarray:
        return np.unique(self.times)[1:]

    @property
    def known_strata(self) -> pd.Index | None:
        return None if self.stratum_names is None else self.stratum_names[np.unique(self.strata)]

    def at(self, times: np.ndarray, stratum: int) -> np.ndarray:
        """One stratum's log cumulative hazard at these times."""
        own = slice(*np.searchsorted(self.strata, [stratum, stratum + 1]))
        return self.log_hazard[own][np.searchsorted(self.times[own], times, side="right") - 1]

    def survival(self, eta: np.ndarray, strata: pd.Categorical | None, times: np.ndarray) -> np.ndarray:
        """The chance of outliving each time, with a row for each η. Every stratum must be known."""
        codes = np.zeros(len(eta), np.int64)
        if self.stratum_names is not None:
            codes = self.stratum_names.get_indexer(np.asarray(strata))
        present, places = np.unique(codes, return_inverse=True)
        log_hazards = np.reshape([self.at(times, stratum) for stratum in present], (len(present), len(times)))
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(log_hazards[places] + eta[:, None]))
