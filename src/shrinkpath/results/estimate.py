"""A fit's result as a value: no rows and no solver. It predicts, and it is what a model file holds."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.schema import Schema
from shrinkpath.families import Family
from shrinkpath.fitting.method import Axis, Description
from shrinkpath.results.effects import Effects


class HeldOut(NamedTuple):
    """The cross-validated score at one point."""

    metric: str
    mean: float
    se: float
    folds: int


@dataclass(frozen=True)
class Findings:
    """What takes further work on the training problem. Arrays run over the coefficients or the columns."""

    df: float
    standard_errors: np.ndarray | None  # the intercept's first
    test_df: float  # of the tests that go with them
    robust_errors: bool  # they are sandwich errors
    why_no_errors: str | None
    local_fdr: np.ndarray | None  # for each nonzero column; NaN for one that is not penalised
    why_no_mfdr: str | None
    events: int | None = None  # of a survival model
    concordance: float | None = None  # likewise, on the training rows

    @property
    def selected_fdr(self) -> np.ndarray | None:
        """The local false discovery rates of the nonzero columns among the penalised."""
        return None if self.local_fdr is None else self.local_fdr[~np.isnan(self.local_fdr)]


@dataclass(frozen=True)
class Estimate:
    """The coefficients at one point, how to read new data for them, and the facts of their summary."""

    schema: Schema
    point: Points
    family: Family  # with what it estimates beside the coefficients
    description: Description
    axis: str  # what the method's path is indexed by
    chosen_by: str
    l1_ratio: float
    gamma: float
    tol: float
    selects: bool  # the method chose among the columns
    unpenalised: bool  # this is the plain fit of columns that were chosen in advance
    observations: int
    deviance_explained: float
    deviation: np.ndarray  # of each column
    penalty_factors: np.ndarray | None
    entered: np.ndarray | None  # for each nonzero column: where on the axis it entered the path
    held_out: HeldOut | None
    fold_shares: np.ndarray | None  # for each column: the share of folds in which it is nonzero
    # These can cost as much as the fit itself, so a Fit adds them when they are first needed.
    findings: Findings | None = None
    effects: Effects | None = None

    @property
    def penalised(self) -> np.ndarray:
        """By column."""
        return np.ones(self.schema.p, bool) if self.penalty_factors is None else self.penalty_factors > 0

    @property
    def position(self) -> float:
        """On the axis."""
        return float(Axis(self.axis).of(self.point)[0])

    @property
    def found(self) -> Findings:
        """The findings, which every estimate outside a Fit has."""
        assert self.findings is not None
        return self.findings
