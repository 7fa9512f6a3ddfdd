"""Debiased binomial intervals where strong effects almost separate the classes."""

import contextlib

import numpy as np
from error_rates import SIGNALS, covered, simulated

from shrinkpath import DataError


def test_the_intervals_that_are_given_cover():
    rng, hits = np.random.default_rng(1), []
    for _ in range(300):  # most are refused
        model, truth = simulated(rng, "binomial", 200, 40, 0, strength=3)
        fit = model.fit(0.05)
        with contextlib.suppress(DataError):
            hits.append(covered(fit.debiased([f"x{j}" for j in range(SIGNALS)]), truth[:SIGNALS]))
    assert len(hits) >= 20
    assert np.mean(hits) >= 0.9
