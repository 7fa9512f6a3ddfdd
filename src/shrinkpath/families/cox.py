"""Cox's proportional hazards model."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.families.base import SMALL_GAIN, Family, Likelihood
from shrinkpath.families.outcome import Outcome, as_numbers, require
from shrinkpath.kernels import survival


class Cox(Family):
    """The partial likelihood for `Surv(time, event)` or `Surv(start, stop, event)`, with `strata()`.

    The event is 0/1, 1/2 or boolean. `ties` is "efron", as in R's coxph, or "breslow".
    """

    has_intercept = by_rows = False
    fixed_dispersion = True
    unbounded_cause = "the predictors order the survival times perfectly, or some group has no events"
    # At a fit: the log cumulative hazard at η = 0 by event time, with a column for each stratum.
    log_baseline: pd.DataFrame | None = None
    stratified = False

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
        y = as_numbers(response, "A survival response", "Give the event as 0/1, 1/2 or a boolean")
        if len(y) not in (2, 3):
            raise DataError("A Cox response is Surv(time, event) or Surv(start, stop, event).")
        if len(y) == 2:
            require(y[0] >= 0, y[0], "Survival times must not be negative")
            y = np.concatenate([np.full((1, y.shape[1]), -np.inf), y])
        require(y[1] > y[0], y[1], "Each stop time must be later than its start time")
        # The coding is kept with the model: new data of all 1s could otherwise mean either.
        labels = labels or ((1, 2) if y[2].min() >= 1 and y[2].max() == 2 else (0, 1))
        coding = "0/1, 1/2 or a boolean, as at the fit, in the last column"
        require((y[2] == labels[0]) | (y[2] == labels[1]), y[2], f"The event must be {coding}")
        y[2] -= labels[0]
        return Outcome(y, weights, labels=labels)

    def likelihood(self, outcome: Outcome, total_weight: float) -> "PartialLikelihood":
        return PartialLikelihood(self, outcome, total_weight)

    def null_intercept(self, mean: np.ndarray, labels: tuple | None) -> np.ndarray:
        if not mean[-1] > 0:
            raise DataError("There are no events of positive weight, so a Cox model has nothing to fit.")
        return np.zeros(1)

    def gradient_unit(self, mean: np.ndarray, deviation: np.ndarray) -> float:
        return float(mean[-1])

    def held_out_deviance(self, outcome: Outcome, eta: np.ndarray, held: np.ndarray | slice) -> np.ndarray:
        """What the rows add to the deviance of the others (Verweij and van Houwelingen)."""
        weight, training = outcome.weights[held].sum(), np.delete(np.arange(outcome.n), held)
        loss = self.likelihood(outcome, weight).evaluate(eta)[0]
        if len(training):
            loss -= self.likelihood(outcome.rows(training), weight).evaluate(eta.take(training, axis=2))[0]
        return 2 * loss

    def fitted(self, outcome: Outcome, eta: np.ndarray) -> "Cox":
        family = Cox(self.ties)
        family.log_baseline = self.likelihood(outcome, 1.0).log_baseline(eta)
        family.stratified = outcome.strata is not None
        return family

    def strata_for_folds(self, outcome: Outcome) -> np.ndarray:
        return outcome.y[2].astype(np.int64)

    def separates(self, outcome: Outcome, eta: np.ndarray) -> bool:
        return bool(concordance(outcome, eta)[0] > 1 - 1e-12 and not self.likelihood(outcome, 1.0).sets.ties.max() > 1)

    def has_levelled_off(self, explained: Sequence[float]) -> bool:
        return explained[-1] - explained[-5] < 100 * SMALL_GAIN * explained[-1]


class PartialLikelihood(Likelihood):
    def __init__(self, family: Cox, outcome: Outcome, total_weight: float) -> None:
        super().__init__(family, outcome.y, outcome.weights / total_weight)
        self.sets, self.slot_times, self.slot_strata = _risk_sets(outcome, self.weights, family.ties == "efron")
        self.strata = None if outcome.strata is None else outcome.strata.categories
        self.event_weights = self.weights * outcome.y[2]
        slots = self.sets.leave[self.sets.events]
        ties, deaths = self.sets.ties[slots], self.sets.deaths[slots]
        self.mean_weights = deaths / ties
        earlier = np.arange(len(slots)) - (np.cumsum(self.sets.ties) - self.sets.ties)[slots]
        self._saturated = float(self.mean_weights @ np.log(deaths * (1 - self.sets.efron * earlier / ties)))

    def _expected(self, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turn weighted risks into expected events. Returns the denominators and the last λ's hazard."""
        denominators, hazard = np.empty((len(risk), len(self.mean_weights))), np.empty(len(self.slot_times))
        survival.expected_events(self.sets, risk, denominators, hazard)
        return denominators, hazard

    def _risk(self, eta: np.ndarray) -> np.ndarray:
        return self._shifted_risk(eta - _middle(eta))

    def _shifted_risk(self, shifted: np.ndarray) -> np.ndarray:
        risk = np.exp(shifted, out=shifted)
        risk *= self.weights
        return risk

    def evaluate(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shifted = eta[:, 0] - _middle(eta[:, 0])
        linear = shifted @ self.event_weights
        risk = self._shifted_risk(shifted)
        denominators, _ = self._expected(risk)
        risk -= self.event_weights
        loss = np.log(denominators, out=denominators) @ self.mean_weights - linear
        return loss - self._saturated, risk[:, None]

    def curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        risk = self._risk(eta[:, 0])
        self._expected(risk)
        return risk[:, None]

    def centring(self, eta: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
        """The columns' means over each event's risk set. Pooling events errs towards a larger Hessian."""
        risk, events = self._risk(eta), len(self.mean_weights)
        values = np.multiply(columns, risk, order="C")
        denominators, _ = self._expected(risk)
        pools = np.arange(events) * min(most, events) // events
        totals = np.zeros((len(columns), pools[-1] + 1))
        survival.pooled_means(self.sets, values, self.mean_weights / denominators[0], pools, totals)
        return totals / np.sqrt(np.bincount(pools, self.mean_weights))

    def pooled_rows(self, eta: np.ndarray, count: int) -> np.ndarray | None:
        """Each row's expected events in `count` periods of time."""
        if self.strata is not None or len(self.sets.enter):
            return None
        risk = self._risk(eta)
        cumulative = self._expected(risk.copy())[1].cumsum()
        # Risk sets change fastest near the end, where they are small.
        edges = cumulative[((len(cumulative) - 1) * (1 - np.linspace(1, 0, count + 1) ** 2)).astype(np.int64), None]
        expected = risk * (cumulative[self.sets.leave].clip(edges[:-1], edges[1:]) - edges[:-1])
        return expected / np.sqrt(expected.sum(axis=1, keepdims=True) + 1e-300)

    def log_baseline(self, eta: np.ndarray) -> pd.DataFrame:
        _, hazard = self._expected(self._risk(eta))
        steps = pd.DataFrame({"time": self.slot_times, "stratum": self.slot_strata, "hazard": hazard})
        table = steps.pivot(index="time", columns="stratum", values="hazard").fillna(0).cumsum()
        if self.strata is not None:
            table.columns = self.strata[table.columns]
        return np.log(table) - _middle(eta).item()


def _middle(eta: np.ndarray) -> np.ndarray:
    """The shift that leaves exp(η) the most room. The partial likelihood ignores it."""
    return (eta.max(axis=1, keepdims=True) + eta.min(axis=1, keepdims=True)) / 2


def _time_keys(outcome: Outcome) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Integers that order each row's start and stop by stratum, then time; and the distinct times."""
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


def _risk_sets(outcome: Outcome, weights: np.ndarray, efron: bool) -> tuple[survival.RiskSets, np.ndarray, np.ndarray]:
    """The risk sets, and each slot's time and stratum."""
    start, stop, times = _time_keys(outcome)
    events = (outcome.y[2] * weights > 0).nonzero()[0]
    openings = np.zeros(1, np.int64) if outcome.strata is None else np.unique(stop // len(times)) * len(times)
    keys = np.sort(np.concatenate([openings, stop[events]]))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    leave = np.searchsorted(keys, stop, side="right") - 1
    enter = np.searchsorted(keys, start, side="right") - 1 if (start % len(times)).any() else leave[:0]
    events = events[np.argsort(leave[events])]
    ties = np.bincount(leave[events], minlength=len(keys))
    deaths = np.bincount(leave[events], weights[events], len(keys)).astype(np.float64)
    return (
        survival.RiskSets(enter, leave, events, ties, deaths, efron),
        times[keys % len(times)],
        keys // len(times),
    )


def concordance(outcome: Outcome, eta: np.ndarray) -> np.ndarray:
    """Harrell's weighted C within strata, for each row of η. NaN if no pair can be compared."""
    start, stop, _ = _time_keys(outcome)
    everyone, died = np.arange(outcome.n), outcome.y[2] > 0
    # Going back in time: leave at the start; those censored at a time are compared with its events, then those join.
    rows = np.concatenate([everyone, everyone[~died], everyone[died], everyone[died]])
    keys = np.concatenate([start, stop[~died], stop[died], stop[died]])
    actions = np.repeat([-1, 1, 0, 1], [outcome.n, (~died).sum(), died.sum(), died.sum()])
    schedule = np.argsort(-keys, kind="stable")
    ranks = np.ascontiguousarray(pd.DataFrame(eta).rank(axis=1, method="dense"))
    agreeing, pairs = np.empty((2, len(eta)))
    survival.ordered_pairs(
        ranks, np.ascontiguousarray(outcome.weights), rows[schedule], actions[schedule], agreeing, pairs
    )
    return agreeing / np.where(pairs > 1e-12 * outcome.weights.mean() ** 2, pairs, np.nan)
