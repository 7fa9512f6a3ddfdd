"""Every score that applies to one fit's predictions for some rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.families import Cox, Family
from shrinkpath.families.base import Residuals
from shrinkpath.families.outcome import Outcome
from shrinkpath.inference import calibration, censoring, discrimination
from shrinkpath.inference.metrics import Metric, metrics_for
from shrinkpath.inferences import Inference
from shrinkpath.lazy import lazy


class Calibration(NamedTuple):
    """Observed against predicted in groups of rows, and what is being predicted."""

    table: pd.DataFrame
    quantity: str


def check_times(family: Family, test: Outcome, times: np.ndarray | None) -> None:
    """Raise a DataError unless survival can be judged on these rows at any times that are given."""
    if times is None:
        return
    if not isinstance(family, Cox):
        raise DataError(f"times is for the survival of a Cox model, not for {family!r}.")
    censoring.require_followed(test, times)


@dataclass(frozen=True)
class Scorecard:
    """Rows of positive weight, and their η by output and row."""

    family: Family  # as fitted
    test: Outcome
    eta: np.ndarray
    times: np.ndarray | None = None  # at which survival is judged

    def __post_init__(self) -> None:
        check_times(self.family, self.test, self.times)

    @property
    def _has_survival(self) -> bool:
        return isinstance(self.family, Cox)

    @property
    def _has_rates(self) -> bool:
        """Whether the response is an amount in proportion to an exposure."""
        family = self.family
        return family.link.name == "log" and not (family.multiple or self._has_survival or family.classifies)

    def scorers(self) -> dict[str, Callable[[], float]]:
        """By name. They are functions because some cost a fit."""
        family, rows = self.family, (self.family, self.test, self.eta)
        found: dict[str, Callable[[], float]] = {m.name: partial(self._score, m) for m in metrics_for(family)}
        if family.classifies:
            found["brier"] = self._class_brier
        if self.times is not None:
            found["brier"] = lambda: float(self._survival_brier.mean())
            if len(self.times) > 1:
                found |= {f"brier_{t:.10g}": partial(self._brier_at, k) for k, t in enumerate(self.times)}
        if Inference.STANDARD_ERRORS in family.inferences:  # a likelihood in one linear predictor
            found["calibration_slope"] = partial(calibration.slope, *rows)
            if family.has_intercept:
                found["calibration_intercept"] = partial(calibration.intercept, *rows)
        if self._has_rates and self.test.y.min() >= 0:
            found["gini"] = self.gini
        return found

    def standard_error(self, name: str) -> float:
        of_rows = discrimination.STANDARD_ERRORS.get(name)
        return np.nan if of_rows is None else of_rows(self.test, self.eta[0])

    def _score(self, metric: Metric) -> float:
        return float(metric.score(self.family, self.test, self.eta[None])[0])

    def _class_brier(self) -> float:
        """Each observation's squared error, which for a row of several trials is not that of their mean."""
        y, mu = self.test.y, self.family.mean(self.eta)
        return float(np.average((y * (1 - mu) ** 2 + (1 - y) * mu**2).sum(axis=0), weights=self.test.weights))

    def survival(self, times: np.ndarray) -> np.ndarray:
        """By row and time."""
        known, strata = self.family.known_strata(), self.test.strata
        if known is not None and strata is not None and len(new := pd.Index(strata.unique()).difference(known)):
            raise DataError(f"The fit has no baseline hazard for the strata {some(new)}. Leave those rows out.")
        return self.family.survival(self.eta[0], strata, times).to_numpy()

    @lazy
    def _survival_brier(self) -> np.ndarray:
        assert self.times is not None
        return censoring.brier_scores(self.test, self.survival(self.times), self.times)

    def _brier_at(self, position: int) -> float:
        return float(self._survival_brier[position])

    @property
    def _exposure(self) -> np.ndarray:
        """What an offset multiplies each row's rate by."""
        offset = self.test.offset
        return np.exp(offset[0]) if self._has_rates and offset is not None else np.ones(self.test.n)

    def gini(self) -> float:
        test = self.test
        # Fewer digits, so that subtracting the offset splits no tie.
        rates = np.exp(calibration.without_offset(test, self.eta)[0]).astype(np.float32)
        return discrimination.gini(test.weights * self._exposure, test.weights * test.y[0], rates)

    @property
    def is_discrete(self) -> bool:
        """Whether the responses are counts, classes or events, or amounts that are often zero."""
        return self.family.fixed_dispersion or (self._has_rates and not self.test.y.all())

    def centred_residuals(self) -> Residuals:
        """The family's own, except that the deviance residuals of a discrete response do not average zero."""
        family, test = self.family, self.test
        if not self.is_discrete or family.multiple or self._has_survival:
            return family.residuals(test, self.eta)
        mu = family.mean(self.eta)
        precision = test.weights / test.copies / family.variance(mu)
        return Residuals((test.y - mu) * np.sqrt(precision), "Pearson residual", mu)

    def calibration(self, labels: list) -> Calibration:
        family, test = self.family, self.test
        if not family.smooth:
            raise DataError(f"Calibration compares means, which {family!r} does not predict.")
        if self._has_survival:
            time = np.median(test.y[1, test.y[2] > 0]) if self.times is None else self.times[-1]
            censoring.require_followed(test, np.array([time]))
            table = censoring.grouped_risks(test, self.survival(np.array([time]))[:, 0], time)
            return Calibration(table.rename_axis("group"), f"risk by time {time:g}")
        exposure = self._exposure
        tables = [
            calibration.grouped_means(mu / exposure, y / exposure, test.weights * exposure, test.copies)
            for mu, y in zip(family.mean(self.eta), test.y, strict=True)
        ]
        quantity = "probability" if family.classifies else "rate" if np.ptp(exposure) > 0 else "mean"
        if not family.multiple:
            return Calibration(tables[0].rename_axis("group"), quantity)
        return Calibration(pd.concat(tables, keys=labels, names=[family.output_name, "group"]), quantity)
