"""What a response and its weights say about the size of the noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkpath.families.outcome import Outcome

# Weights that differ by less than this share have only been through different arithmetic.
_EQUAL = 1e-12


class Weighting(NamedTuple):
    """A summary of the weights that the user gave, over the observations, in a form that adds up."""

    total: float
    squares: float
    lowest: float
    highest: float
    counted: bool  # every response is a count, or a share of a known number of trials
    whole: bool  # every weight is a whole number

    @classmethod
    def of(cls, outcome: Outcome) -> "Weighting":
        used = outcome.rows(np.flatnonzero(outcome.weights))
        observations = used.copies if used.trials is None else used.copies * used.trials
        given = used.weights / observations
        counted = used.trials is not None or bool((used.y == np.floor(used.y)).all())
        whole = np.allclose(given, given.round(), rtol=_EQUAL, atol=0)
        return cls(used.weights.sum(), used.weights @ given, given.min(), given.max(), counted, whole)

    @classmethod
    def union(cls, parts: Sequence["Weighting"]) -> "Weighting":
        total, squares, lowest, highest, counted, whole = zip(*parts, strict=True)
        return cls(sum(total), sum(squares), min(lowest), max(highest), all(counted), all(whole))

    @property
    def equal(self) -> bool:
        return self.highest <= self.lowest * (1 + _EQUAL)

    @property
    def dispersion(self) -> float:
        """What a column of noise takes off the deviance, if the weights say nothing of a row's precision."""
        return float(self.squares / self.total)
