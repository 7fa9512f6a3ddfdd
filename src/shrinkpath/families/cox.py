"""Cox's proportional hazards model."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from shrinkpath.errors import AbsentClass, DataError
from shrinkpath.families.base import SMALL_GAIN, Family, Residuals
from shrinkpath.families.baseline import Baseline
from shrinkpath.families.concordance import concordance
from shrinkpath.families.outcome import Outcome, as_numbers, require
from shrinkpath.families.partial_likelihood import PartialLikelihood
from shrinkpath.families.weighting import Weighting

# coxph's tolerance for tying times, absolute or relative to their size.
_TIME_TOLERANCE = np.finfo(np.float64).eps ** 0.5
# Tied times must also agree in six digits, so that times in tiny units, or of many magnitudes, stay apart.
_SAME_DIGITS = 1e-6
# No time shares digits with zero. One this close to it is the rounding error of a difference.
_ROUNDED_ZERO = 1e-12


class Cox(Family):
    """The partial likelihood for `Surv(time, event)` or `Surv(start, stop, event)`, with `strata()`.

    The event is 0/1, 1/2 or boolean. `ties` is "efron", as in R's coxph, or "breslow".
    """

    has_intercept = by_rows = False
    fixed_dispersion = can_separate = True
    metric_names = ("deviance", "concordance")
    prediction_types = ("response", "link", "risk")
    diagnostic_plot = "survival"
    unbounded_cause = "the predictors order the survival times perfectly, or some group has no events"
    baseline: Baseline | None = None  # at a fit

    def __init__(self, ties: Literal["efron", "breslow"] = "efron") -> None:
        if ties not in ("efron", "breslow"):
            raise DataError(f"ties must be 'efron' or 'breslow', not {ties!r}.")
        self.ties = ties

    @property
    def ratio_name(self) -> str:
        return "hazard ratio"

    def __repr__(self) -> str:
        return f"Cox ({self.ties.capitalize()} ties)"

    def outcome(self, response: Any, weights: np.ndarray, labels: tuple | None = None) -> Outcome:
        if isinstance(response, np.ndarray) and response.dtype.names:
            response = _fields_as_columns(response)
        y = as_numbers(response, "A survival response", "Give the event as 0/1, 1/2 or a boolean")
        if len(y) not in (2, 3):
            raise DataError("A Cox response is Surv(time, event) or Surv(start, stop, event).")
        if len(y) == 2:
            require(y[0] >= 0, y[0], "Survival times must not be negative")
        _tie_rounded_times(y[:-1])
        if len(y) == 2:
            y = np.concatenate([np.full((1, y.shape[1]), -np.inf), y])
        require(y[1] > y[0], y[1], "Each stop time must be later than its start time, by more than rounding error")
        # The coding is kept with the model: new data of all 1s could otherwise mean either.
        labels = labels or ((1, 2) if y[2].min() >= 1 and y[2].max() == 2 else (0, 1))
        coding = "0/1, 1/2 or a boolean, as at the fit, in the last column"
        require((y[2] == labels[0]) | (y[2] == labels[1]), y[2], f"The event must be {coding}")
        y[2] -= labels[0]
        return Outcome(y, weights, labels=labels)

    def likelihood(self, outcome: Outcome, total_weight: float) -> PartialLikelihood:
        return PartialLikelihood(self, outcome, total_weight, efron=self.ties == "efron")

    def null_intercept(self, mean: np.ndarray, labels: tuple | None) -> np.ndarray:
        if not mean[-1] > 0:
            raise AbsentClass("There are no events of positive weight, so a Cox model has nothing to fit.")
        return np.zeros(1)

    def gradient_unit(self, mean: np.ndarray, deviation: np.ndarray) -> float:
        return float(mean[-1])

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        """What the rows add to the deviance of the others (Verweij and van Houwelingen)."""
        weight = outcome.weights[held].sum()
        training = np.delete(np.arange(outcome.n), held)
        loss = self.likelihood(outcome, weight).evaluate(eta)[0]
        if len(training):
            loss -= self.likelihood(outcome.rows(training), weight).evaluate(eta.take(training, axis=2))[0]
        return 2 * loss

    def fitted(self, outcome: Outcome, eta: np.ndarray) -> "Cox":
        family = Cox(self.ties)
        family.baseline = self.likelihood(outcome, 1.0).baseline(eta)
        return family

    def check_layout(self, survival: bool | None, stratified: bool) -> None:
        if survival is False:
            raise DataError("family='cox' and Surv(time, event) on the left of the formula go together.")

    def counts_copies(self) -> bool:
        return self.ties == "breslow"  # Efron's rule tells the copies of an event apart

    def known_dispersion(self, weighting: Weighting) -> float | None:
        return weighting.dispersion

    def effective_n(self, n: int, y_mean: np.ndarray) -> float:
        """The events."""
        return n * float(y_mean[-1])

    def residuals(self, outcome: Outcome, eta: np.ndarray) -> Residuals:
        # The gradient in η is each row's expected events less its observed ones.
        gradient = self.likelihood(outcome, 1.0).evaluate(eta[None].copy())[1][0]
        return Residuals(-gradient / outcome.weights, "martingale residual", eta, "linear predictor")

    def for_metric(self, outcome: Outcome, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        has_start = np.isfinite(outcome.y[0, 0])
        relative_risk = np.exp(eta[:, 0] - eta[:, 0].mean(axis=1, keepdims=True))
        return outcome.y[0 if has_start else 1 :].T, relative_risk

    def perfect_predictions(self, outcome: Outcome) -> np.ndarray:
        return np.exp(-pd.Series(outcome.y[1]).rank(pct=True).to_numpy())

    def known_strata(self) -> pd.Index | None:
        assert self.baseline is not None
        return self.baseline.known_strata

    def survival(self, eta: np.ndarray, strata: pd.Categorical | None, times: Any) -> pd.DataFrame:
        assert self.baseline is not None
        if (strata is None) != (self.baseline.stratum_names is None):
            raise DataError("Give the new rows' strata if, and only if, the model has strata.")
        times = self.baseline.event_times if times is None else np.array(times, np.float64, ndmin=1)
        if np.isnan(times).any():
            raise DataError("times must not be missing.")
        return pd.DataFrame(self.baseline.survival(eta, strata, times), columns=pd.Index(times, name="time"))

    def strata_for_folds(self, outcome: Outcome) -> np.ndarray:
        return outcome.y[2].astype(np.int64)

    def separates(self, outcome: Outcome, eta: np.ndarray) -> bool:
        return bool(concordance(outcome, eta)[0] > 1 - 1e-12 and not self.likelihood(outcome, 1.0).sets.ties.max() > 1)

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        return explained[-1] - explained[-5] < 100 * SMALL_GAIN * explained[-1]


def _fields_as_columns(records: np.ndarray) -> np.ndarray:
    """scikit-survival's structured array, whose boolean field is the event, with the event last."""
    names = records.dtype.names or ()
    events = [name for name in names if records.dtype[name].kind == "b"]
    if len(events) != 1:
        raise DataError(
            f"A structured survival response needs one boolean field, the event, but has the fields {records.dtype}."
        )
    times = [name for name in names if name not in events]
    return np.column_stack([as_numbers(records[name], f"The field {name!r}")[0] for name in times + events])


def _tie_rounded_times(times: np.ndarray) -> None:
    """Replace, in place, each run of times that differ only by rounding with the earliest of them."""
    distinct = np.unique(times)
    if len(distinct) < 2:
        return
    earlier, later = distinct[:-1], distinct[1:]
    gaps = later - earlier
    # A far origin, as of seconds since 1970, makes times large but no less exact.
    size = min(np.abs(distinct).mean(), distinct[-1] - distinct[0])
    close = gaps <= _TIME_TOLERANCE * max(size, 1)
    at_zero = (earlier <= 0) & (later >= 0)
    tied = close & (gaps <= np.where(at_zero, _ROUNDED_ZERO, _SAME_DIGITS * np.abs(later)))
    if tied.any():
        kept = distinct[np.append(True, ~tied)]
        moved = np.isin(times, later[tied])
        times[moved] = kept[np.searchsorted(kept, times[moved]) - 1]
