"""The debiased lasso (Zhang and Zhang 2014; van de Geer, Bühlmann, Ritov and Dezeure 2014).

Each coefficient takes one Newton step along z, the part of its column that the others do not explain. With few enough
columns z is exact, and the steps are taken together until no shrinkage is left.
"""

from typing import NamedTuple

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.data.points import Points
from shrinkpath.data.samples import RowSample, require_rows
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.families import Gaussian
from shrinkpath.families.outcome import Outcome
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.traces import spectrum
from shrinkpath.inference.dispersion import known_dispersion
from shrinkpath.inference.sandwich import Sandwich, leverages, whitening
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

# The nodewise λ in units of √(log p / n). Smaller trades wider intervals for less bias.
_NODEWISE = 0.5
# With fewer cases of the rarer class than this for each coefficient, binomial intervals cover less than 90%.
_CASES_PER_COEFFICIENT = 2
# Fisher scoring moves no η by more than the first of these in a step, and ends when none moves by the second.
_LONGEST_MOVE, _SETTLED = 4.0, 1e-6
_MOST_STEPS = 500
# The link's second derivative is measured over this distance.
_SHIFT = 1e-4
_REMEDY = "Fit fewer columns, or judge the selected ones by local_fdr in tidy() or by stability()."


class Debiased(NamedTuple):
    """For each wanted column, in the data's units. NaN where there is none."""

    estimates: np.ndarray
    errors: np.ndarray
    test_df: np.ndarray


class _Start(NamedTuple):
    """A fit in the solver's coordinates, with the loss's gradient and Fisher's information in each row's η."""

    theta: np.ndarray
    eta: np.ndarray
    gradient: np.ndarray
    weights: np.ndarray


def debias(objective: Objective, point: Points, wanted: np.ndarray, clusters: np.ndarray | None) -> Debiased:
    if objective.spec.penalty.l1_ratio == 0 or objective.penalty.bounded:
        raise DataError("Debiased intervals need a sparse fit without bounds. Use Lasso or ElasticNet.")
    problem = _Problem(objective, require_rows(objective.sample, "debiased()"))
    design, rows, scaling = problem.design, problem.rows, objective.scaling
    start = problem.at(objective.theta(point)[0], rows.predictor(point))
    exact = design.p <= min(rows.statistics.n / 2, costs.TRACE_EACH) and problem.has_full_rank(start)
    likeliest = None
    if objective.family.can_separate:
        _require_enough_cases(rows, design.p, exact)
        likeliest = _maximum_likelihood(problem, point)
    if exact:
        start, inverse = problem.unshrunk(start)
        fitted, left = design, 1.0
    else:
        fitted = design.select(np.flatnonzero((start.theta != 0) | (np.arange(design.p) >= len(scaling.columns))))
        # The selected columns absorb the rest of what a step is meant to undo (Bellec and Zhang 2022).
        left = 1 - fitted.p / rows.statistics.n
        if left <= 0:
            raise DataError(
                "This fit has as many coefficients as rows, so it leaves no residuals. Use a larger lambda."
            )
    sandwich = Sandwich(fitted, start.weights, start.gradient, rows.outcome.copies, clusters)
    # A few rows that all have one class, or no counts, show no spread at all. The family's variance is the least.
    least_noise = problem.noise(start, fitted.p) if objective.family.fixed_dispersion else 0.0
    widening = 1.0 if likeliest is None else _widening(start, likeliest, design.p / rows.statistics.n)

    def corrected(column: int) -> tuple[float, float, float]:
        if not len(places := np.flatnonzero(scaling.columns == column)):
            return np.nan, np.nan, np.nan
        place, x = places[0], design.select(places).dense()[0]
        z = design.dot(inverse[places])[0] if exact else problem.nodewise_residual(start, place, x)
        overlap = z * start.weights @ x
        step = 0.0 if exact else z @ start.gradient / overlap / left
        variance = max(sandwich.variance(z), least_noise * (z * z @ start.weights)) / left / overlap**2
        unit = scaling.unit[place]
        return (start.theta[place] - step) / unit, widening * np.sqrt(variance) / unit, sandwich.degrees_of_freedom(z)

    return Debiased(*np.reshape(parallel.map_over(corrected, wanted.tolist()), (-1, 3)).T)


def _require_enough_cases(rows: RowSample, size: int, exact: bool) -> None:
    """Shrinkage flattens all of a binomial model's coefficients at once, which no step in one of them undoes."""
    outcome = rows.outcome
    trials = outcome.copies if outcome.trials is None else outcome.copies * outcome.trials
    cases = rows.statistics.n
    if rows.weighting.counted:  # proportions come from an unknown number of trials
        cases = min(outcome.y[0] @ trials, (1 - outcome.y[0]) @ trials)
    if not exact or cases < _CASES_PER_COEFFICIENT * size:
        raise DataError(
            f"Binomial intervals would cover less than they claim here. They need at most {costs.TRACE_EACH:,} "
            f"coefficients, none collinear, and for each of them two rows and {_CASES_PER_COEFFICIENT} cases of the "
            f"rarer class; this model has {size:,} coefficients, {rows.statistics.n:,} rows and {cases:,.0f} cases. "
            f"{_REMEDY}"
        )


def _maximum_likelihood(problem: "_Problem", point: Points) -> _Start:
    """Refuses classes that are wholly separable, which say nothing of how large the coefficients are."""
    objective, rows = problem.objective, problem.rows
    unpenalised = Objective(rows, objective.spec.for_training_set(), 1).solve(np.zeros(1), point).points
    if not len(unpenalised) or objective.family.separates(rows.outcome, rows.predictor(unpenalised)[0]):
        raise DataError(f"Binomial intervals do not hold where the columns separate the classes. {_REMEDY}")
    return problem.at(objective.theta(unpenalised)[0], rows.predictor(unpenalised))


def _widening(firth: _Start, likeliest: _Start, coefficients_per_row: float) -> float:
    """A factor on the errors, for classes so nearly separable that Firth's correction flattens the fit too much.

    The rows' total information falls about inversely with the coefficients' size, so its ratio measures how far the
    two fits are apart. The share that comes from the number of coefficients alone does no harm, and is left out.
    """
    return max(float(firth.weights.sum() / likeliest.weights.sum()) * (1 - coefficients_per_row), 1.0)


class _Problem:
    """The rows, on the solver's standardised columns."""

    def __init__(self, objective: Objective, rows: RowSample) -> None:
        self.objective, self.rows = objective, rows
        self.design = rows.row_problem(objective.scaling, rows.statistics.weight).design
        self._likelihood = objective.family.likelihood(rows.outcome, rows.statistics.weight)

    def at(self, theta: np.ndarray, eta: np.ndarray) -> _Start:
        gradient = self._likelihood.evaluate(eta.copy())[1][0, 0]
        return _Start(theta, eta, gradient, self._likelihood.curvature(eta, expected=True)[0, 0])

    def has_full_rank(self, start: _Start) -> bool:
        return len(spectrum(self.design.gram(start.weights))[0]) == self.design.p

    def noise(self, start: _Start, parameters: int) -> float:
        """The variance of a row's gradient for each unit of its information."""
        statistics, known = self.rows.statistics, known_dispersion(self.objective)
        if known is not None:
            return known / statistics.weight
        return float((start.gradient**2 / start.weights).sum(where=start.weights > 0)) / (statistics.n - parameters)

    def unshrunk(self, start: _Start) -> tuple[_Start, np.ndarray]:
        """The fit without a penalty, and its inverse information.

        Firth's (1993) term in the score removes the first-order bias of maximum likelihood, and keeps it finite.
        """
        design, family, used = self.design, self.objective.family, self.rows.weights > 0
        for _ in range(_MOST_STEPS):
            basis = whitening(design, start.weights)
            inverse, gradient, damping = basis.T @ basis, start.gradient, 1.0
            if not family.quadratic:
                hat = leverages(design, start.weights, basis)
                below, above = (family.link.derivative(start.eta[0, 0] + shift) for shift in (-_SHIFT, _SHIFT))
                bend = np.nan_to_num((above - below) / (above + below) / _SHIFT)  # μ″ / μ′
                gradient = gradient - self.noise(start, design.p) * hat * bend / 2
                damping = 1 + (hat / np.maximum(self.rows.outcome.copies, 1)).max()
            step = design.tdot(gradient[None]) @ inverse
            move = design.dot(step)[0] * used
            if not family.quadratic:
                damping = max(damping, np.abs(move).max() / _LONGEST_MOVE)
            start = self.at(start.theta - step[0] / damping, start.eta - move / damping)
            if family.quadratic or np.abs(move).max() < _SETTLED * max(np.abs(start.eta).max(), 1):
                return start, inverse
        raise ConvergenceError("The debiased estimates did not settle. Remove rare levels or nearly collinear columns.")

    def nodewise_residual(self, start: _Start, place: int, x: np.ndarray) -> np.ndarray:
        """What a lasso on the other columns leaves of x."""
        rows, scaling, penalty = self.rows, self.objective.scaling, self.objective.penalty
        factors = np.full(rows.design.p, np.inf)
        factors[scaling.columns] = penalty.by_coordinate(~penalty.unpenalised)[: len(scaling.columns)]
        factors[scaling.columns[place]] = np.inf
        sample = RowSample(rows.design, Outcome(x[None], start.weights), Gaussian())
        lam = _NODEWISE * sample.statistics.y_deviation * np.sqrt(np.log(self.design.p + 1) / rows.statistics.n)
        spec = Specification(ElasticNetPenalty(1.0, factors), scaling.intercept)
        return x - Objective(sample, spec, 1).solve(lam).complete().predictor(rows.design)[0, 0]
