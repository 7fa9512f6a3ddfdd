"""Pilot fits, from whose residuals a family learns a scale of its own."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample, Sample, require_rows
from shrinkpath.families import Family
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

if TYPE_CHECKING:
    from shrinkpath.fitting.objective import Objective, Specification

# A scale is wanted only to a few percent.
_TOLERANCE = 1e-2
# The pilot's λ is this share of the largest gradient that noise gives, where the columns are half the rows or more.
# With fewer it falls in proportion, so that the pilot is nearly the unpenalised fit.
_NOISE_SHARE = 0.7


def with_family(rows: RowSample, family: Family) -> RowSample:
    """The same rows, for a family that reads them in the same way."""
    other = copy.copy(rows)
    other.family = family
    return other


def with_learnt_family(sample: Sample, spec: "Specification", objective: Callable[..., "Objective"]) -> RowSample:
    """The pilot is a standardised lasso whatever the penalty, so that every penalty meets the same loss."""
    rows = require_rows(sample, f"Learning the scale of {sample.family!r}, unless it is given,")
    included = spec.penalty.included
    lasso = ElasticNetPenalty(1.0, None if included is None else np.where(included, 1.0, np.inf))
    pilot_spec = replace(spec, penalty=lasso, standardize=True, tol=_TOLERANCE)
    n = rows.statistics.n
    last: Points | None = None

    def residuals(family: Family, gradient_deviation: float) -> np.ndarray:
        nonlocal last
        pilot = objective(with_family(rows, family), pilot_spec, 1)
        p = max(len(pilot.scaling.columns), 1)
        lam = _NOISE_SHARE * min(1, 2 * p / n) * gradient_deviation * np.sqrt(2 * np.log(2 * p) / n)
        last = pilot.solve(np.array([lam]), last).complete()
        fitted = last.nonzero[0] + pilot.intercept_count
        return (rows.y[0] - rows.predictor(last)[0, 0]) * np.sqrt(n / max(n - fitted, 1))

    return with_family(rows, rows.family.learnt(rows.outcome, residuals))
