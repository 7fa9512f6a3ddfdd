"""Cox's partial likelihood, its derivatives and the baseline hazard."""

from typing import NamedTuple

import numpy as np

from shrinkpath.families.base import Family, Likelihood
from shrinkpath.families.baseline import Baseline
from shrinkpath.families.outcome import Outcome
from shrinkpath.families.risk_sets import RiskSets
from shrinkpath.kernels import survival
from shrinkpath.kernels.exponential import exp

# Log risks that span less than this can share one unit: float64 reaches e^±709, and sums and products need room.
_WIDEST_SPAN = 1000.0


class _Risks(NamedTuple):
    """Weighted risks, w·exp(η), with a row for each λ, in units that keep every risk set's sum in range."""

    values: np.ndarray
    scales: survival.Scales
    log_units: np.ndarray  # of the sums: one for each λ, or for each event
    event_term: np.ndarray  # for each λ, the weighted sum over events of η less the log unit


class PartialLikelihood(Likelihood):
    """The loss is Σ w (log Σ_{at risk} w·exp(η) − η) over the events, with Efron's or Breslow's rule for ties."""

    def __init__(self, family: Family, outcome: Outcome, total_weight: float, efron: bool) -> None:
        super().__init__(family, outcome.y, outcome.weights / total_weight)
        self.sets = RiskSets(outcome, self.weights, efron)
        self.strata = None if outcome.strata is None else outcome.strata.categories
        self.event_weights = self.weights * outcome.y[2]
        smallest_weight = self.weights.min(where=self.weights > 0, initial=1)
        self._widest_span = _WIDEST_SPAN + 2 * np.log(smallest_weight)

        events, slots = self.sets.chains.events, self.sets.chains.event_slots
        ties = self.sets.ties[slots]
        tied_weight = np.bincount(slots, self.weights[events])[slots]
        self.mean_weights = tied_weight / ties  # each event counts as the mean of those tied with it
        if efron:
            earlier = np.arange(len(events)) - self.sets.first_events[slots]
            tied_weight = tied_weight * (1 - earlier / ties)
        self.saturated = float(self.mean_weights @ np.log(tied_weight))

    def evaluate(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts = [self._loss_and_gradient(risks) for risks in self._risks(eta[:, 0])]
        losses, gradients = zip(*parts, strict=True)
        return _joined(losses), _joined(gradients)[:, None]

    def curvature(self, eta: np.ndarray, expected: bool = False) -> np.ndarray:
        """Each row's expected events."""
        return _joined(tuple(self._expected_events(risks)[0] for risks in self._risks(eta[:, 0])))[:, None]

    def centring(self, eta: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
        """The columns' means over each event's risk set. Pooling events errs towards a larger Hessian."""
        (risks,) = self._risks(eta)
        count = len(self.mean_weights)
        pools = np.arange(count) * min(most, count) // count
        totals = self._pooled_sums(risks, columns, self.mean_weights / self._denominators(risks), pools)
        return totals / np.sqrt(np.bincount(pools, self.mean_weights))

    def pooled_rows(self, eta: np.ndarray, count: int) -> np.ndarray | None:
        """Each row's expected events in `count` periods of time."""
        chains = self.sets.chains
        if self.strata is not None or len(chains.start_cells):
            return None
        (risks,) = self._risks(eta)
        if risks.scales is not self.sets.common_unit:
            return None
        hazard = self.mean_weights / self._denominators(risks)
        cumulative = np.bincount(chains.event_slots, hazard, len(self.sets.ties)).cumsum()
        # Risk sets change fastest near the end, where they are small.
        shares = 1 - np.linspace(1, 0, count + 1) ** 2
        edges = cumulative[((len(cumulative) - 1) * shares).astype(np.int64), None]
        expected = risks.values * (cumulative[chains.stop_cells].clip(edges[:-1], edges[1:]) - edges[:-1])
        return expected / np.sqrt(expected.sum(axis=1, keepdims=True) + 1e-300)

    def score_residuals(self, eta: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Each row's share of the score: coxph's score residual times the row's weight in this likelihood.

        η has shape (1, rows). `columns` and the result have a row for each column of the design.
        """
        (risks,) = self._risks(eta)
        chains = self.sets.chains
        denominators = self._denominators(risks)
        means = self._pooled_sums(risks, columns, 1 / denominators, np.arange(len(denominators)))

        # While at risk, a row loses (x − mean) × its risk × each step of the hazard.
        residuals = np.repeat(risks.values, len(columns), axis=0)
        survival.sums_while_at_risk(chains, risks.scales, means * (self.mean_weights / denominators), residuals)
        expected, _ = self._expected_events(risks)
        residuals -= columns * expected

        # At its event it gains x − mean, averaged over the events tied with it.
        has_events = self.sets.ties > 0
        ties = self.sets.ties[has_events]
        tied_means = np.add.reduceat(means, self.sets.first_events[has_events], axis=1) / ties
        deviations = columns[:, chains.events] - np.repeat(tied_means, ties, axis=1)
        residuals[:, chains.events] += self.weights[chains.events] * deviations
        return residuals

    def baseline(self, eta: np.ndarray) -> Baseline:
        """The baseline hazard in memory proportional to the rows, however many strata there are."""
        (risks,) = self._risks(eta)
        sets = self.sets
        slots = sets.chains.event_slots
        hazard = np.bincount(slots, self.mean_weights / self._denominators(risks))
        log_hazard = np.full(len(sets.ties), -np.inf)
        log_hazard[slots] = np.log(hazard[slots]) - risks.log_units[0]
        openings = np.flatnonzero(sets.ties == 0)
        for stratum in np.split(log_hazard, openings[1:]):
            np.logaddexp.accumulate(stratum, out=stratum)
        return Baseline(self.strata, sets.slot_strata, sets.slot_times, log_hazard)

    def _risks(self, eta: np.ndarray) -> list[_Risks]:
        """One batch for all rows of η if a common unit will do for each, or else a batch for each row."""
        highest, lowest = eta.max(axis=1, keepdims=True), eta.min(axis=1, keepdims=True)
        if (highest - lowest > self._widest_span).any():
            return [self._risks_in_own_units(lane) for lane in eta]
        middle = (highest + lowest) / 2
        shifted = eta - middle
        event_term = shifted @ self.event_weights
        values = exp(shifted)
        values *= self.weights
        return [_Risks(values, self.sets.common_unit, middle, event_term)]

    def _risks_in_own_units(self, eta: np.ndarray) -> _Risks:
        """Each row's risk is its own unit, so the values are ones and the scales carry everything."""
        used = self.weights > 0
        log_risk = np.full(len(eta), -np.inf)
        log_risk[used] = eta[used] + np.log(self.weights[used])
        scales, log_units = self.sets.own_units(log_risk)
        events = self.sets.chains.events
        event_term = (eta[events] - log_units) @ self.weights[events]
        return _Risks(np.ones((1, len(eta))), scales, log_units[None], event_term[None])

    def _expected_events(self, risks: _Risks) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected events, which overwrite the risks, and each event's denominator."""
        denominators = np.empty((len(risks.values), len(self.mean_weights)))
        survival.expected_events(self.sets.chains, risks.scales, self.mean_weights, risks.values, denominators)
        return risks.values, denominators

    def _denominators(self, risks: _Risks) -> np.ndarray:
        """For one λ, leaving the risks as they are."""
        _, denominators = self._expected_events(risks._replace(values=risks.values.copy()))
        return denominators[0]

    def _loss_and_gradient(self, risks: _Risks) -> tuple[np.ndarray, np.ndarray]:
        gradient, denominators = self._expected_events(risks)
        gradient -= self.event_weights
        loss = np.log(denominators, out=denominators) @ self.mean_weights - risks.event_term
        return loss - self.saturated, gradient

    def _pooled_sums(self, risks: _Risks, columns: np.ndarray, factors: np.ndarray, pools: np.ndarray) -> np.ndarray:
        values = np.multiply(columns, risks.values, order="C")
        totals = np.zeros((len(columns), pools[-1] + 1))
        survival.pooled_sums(self.sets.chains, risks.scales, values, factors, pools, totals)
        return totals


def _joined(batches: tuple[np.ndarray, ...]) -> np.ndarray:
    """Without a copy in the usual case of one batch."""
    return batches[0] if len(batches) == 1 else np.concatenate(batches)
