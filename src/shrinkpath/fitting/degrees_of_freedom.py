"""Effective degrees of freedom: tr H (H + P)⁺ over the free coefficients, less the intercept.

H is the Hessian of the loss and P that of the penalty. A coefficient is free if it is neither zero nor at a bound.
The trace is taken by the cheapest of these routes:

- where P is zero, it is a count;
- for least-squares ridge, one set of eigenvalues serves every λ;
- otherwise H + P is factorised at each λ, in the free columns or in the span of the rows;
- where both are too large, it is estimated from random probes.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.data.points import Points
from shrinkpath.design import Design
from shrinkpath.fitting import traces
from shrinkpath.fitting.objective import Objective
from shrinkpath.lazy import lazy
from shrinkpath.penalties import Penalty
from shrinkpath.solver.problems import RowProblem
from shrinkpath.solver.row_space import row_factor

# A coefficient this near a bound is at it: the bound has been through the data's units and back.
_AT_BOUND = 1e-12


class _RidgeForm(NamedTuple):
    """H, and a diagonal P, in whichever coordinates are fewer."""

    hessian: np.ndarray
    ridge: np.ndarray


def degrees_of_freedom(
    objective: Objective, points: Points, lambdas: np.ndarray, penalty: Penalty | None = None
) -> np.ndarray:
    """For each point, under the objective's penalty, or another, at these λ."""
    return _Traces(objective, points, penalty or objective.penalty).at(lambdas)


def refit_degrees_of_freedom(objective: Objective, points: Points) -> np.ndarray:
    """For the unpenalised refit of each point's columns."""
    return _Traces(objective, points, objective.penalty).of_refits()


class _Traces:
    """The traces at the points of one path. They include the intercept until the last step."""

    def __init__(self, objective: Objective, points: Points, penalty: Penalty) -> None:
        self._objective, self._points, self._penalty = objective, points, penalty
        self._rows = objective.sample.in_memory
        self._last_factor: tuple[bytes, np.ndarray] | None = None

    def at(self, lambdas: np.ndarray) -> np.ndarray:
        if self._penalty.is_ridge and self._objective.family.quadratic and len(lambdas) > 1:
            size = self._penalty.size
            form = self._ridge_form(np.zeros(size), np.arange(size), self._penalty.ridge_weights, costs.TRACE_ONCE)
            if form is not None:
                return self._without_intercept(traces.along_ridge_path(form.hessian, form.ridge, lambdas))
        # At λ = 0 the columns may be dependent, and only the trace knows their rank.
        counted = np.zeros(len(lambdas), bool) if self._penalty.has_curvature else lambdas > 0
        found = self._counts() if counted.any() else np.zeros(len(lambdas))
        for k in np.flatnonzero(~counted).tolist():
            parallel.checkpoint()
            found[k] = self._trace(k, lambdas[k])
        return self._without_intercept(found)

    def of_refits(self) -> np.ndarray:
        return self._without_intercept(self._counts())

    def _without_intercept(self, found: np.ndarray) -> np.ndarray:
        intercepts = self._objective.intercept_count
        return np.clip(found, intercepts, self._objective.observations) - intercepts

    def _theta(self, k: int) -> np.ndarray:
        return self._objective.theta(self._points[k : k + 1])[0]

    def _within_bounds(self, theta: np.ndarray) -> np.ndarray:
        margin = _AT_BOUND * np.abs(theta)
        return (theta - margin > self._penalty.lower) & (theta + margin < self._penalty.upper)

    @lazy
    def _unpenalised(self) -> np.ndarray:
        """A mask of coordinates."""
        return self._penalty.by_coordinate(self._penalty.unpenalised)

    def _counts(self) -> np.ndarray:
        """The free penalised coefficients, plus the rank of the unpenalised ones."""
        asked, points = self._objective.spec.penalty, self._points
        free = (points.coefs != 0) & asked.penalised(points.columns)
        for bounds in (asked.lower, asked.upper):
            if bounds is not None:
                free &= points.coefs != bounds[points.columns]
        # Adding a constant to a column's coefficient in every class changes no probability.
        redundant = self._objective.family.redundant_outputs * free.all(axis=1).sum(axis=1)
        return free.sum(axis=(1, 2)) - redundant + self._unpenalised_ranks()

    def _unpenalised_ranks(self) -> np.ndarray:
        """By point: unpenalised columns may be collinear, or at a bound."""
        objective, count = self._objective, len(self._points)
        if self._unpenalised.sum() == (objective.outputs if objective.scaling.intercept else 0):
            return np.full(count, float(objective.intercept_count))
        by_free_set: dict[bytes, float] = {}
        ranks = []
        for k in range(count if self._penalty.bounded else 1):
            theta = self._theta(k)
            free = np.flatnonzero(self._unpenalised & self._within_bounds(theta))
            key = free.tobytes()
            if key not in by_free_set:
                by_free_set[key] = self._rank(theta, free)
            ranks.append(by_free_set[key])
        return np.broadcast_to(ranks, count)

    def _rank(self, theta: np.ndarray, free: np.ndarray) -> float:
        if not 0 < len(free) <= costs.TRACE_ONCE:
            return float(len(free))
        return traces.exact(self._hessian(theta, free), np.zeros((len(free), len(free))))

    def _trace(self, k: int, lam: float) -> float:
        theta = self._theta(k)
        blocks = np.flatnonzero(self._penalty.active(theta))
        active, own = self._penalty.coordinates(blocks), self._penalty.restrict(blocks)
        inside = (self._within_bounds(theta) & ~self._penalty.held_at_zero(theta))[active]
        free = active[inside]
        if not len(free):
            return 0.0
        largest = costs.TRACE_ONCE if len(self._points) == 1 else costs.TRACE_EACH
        diagonal = own.curvature_eigenvalues(lam, theta[active])[inside]
        if lam > 0 and own.grouped and own.selects:  # P has a dense block for each group
            if len(active) <= largest:
                return traces.exact(
                    self._hessian(theta, free), own.curvature(lam, theta[active])[np.ix_(inside, inside)]
                )
        elif not diagonal.any():
            return self._rank(theta, free)
        elif (form := self._ridge_form(theta, free, diagonal, largest)) is not None:
            return traces.exact(form.hessian, np.diag(form.ridge))
        return self._probed(theta, free, own, lam, active, inside)

    def _probed(
        self, theta: np.ndarray, free: np.ndarray, own: Penalty, lam: float, active: np.ndarray, inside: np.ndarray
    ) -> float:
        view = self._objective.solver.problem.restrict(active)

        def padded(vectors: np.ndarray) -> np.ndarray:
            out = np.zeros((len(vectors), len(active)))
            out[:, inside] = vectors
            return out

        def loss_products(vectors: np.ndarray) -> np.ndarray:
            return traces.hessian_products(view, theta[active], padded(vectors))[:, inside]

        def penalty_products(vectors: np.ndarray) -> np.ndarray:
            return own.curvature_products(lam, theta[active], padded(vectors))[:, inside]

        # A column keeps its probes along the path, so that their error cancels between neighbouring points.
        diagonal = self._objective.null_curvature + own.curvature_eigenvalues(lam, theta[active])[inside].clip(0)
        return traces.probed(loss_products, penalty_products, diagonal, self._probes[:, free])

    @lazy
    def _probes(self) -> np.ndarray:
        return traces.random_signs(self._penalty.size)

    def _hessian(self, theta: np.ndarray, free: np.ndarray) -> np.ndarray:
        if self._shared_hessian is not None:
            coordinates, hessian = self._shared_hessian
            places = np.searchsorted(coordinates, free)
            return hessian[np.ix_(places, places)]
        problem = self._objective.solver.problem
        # The Hessian of a likelihood depends on every nonzero coefficient, whether it is free or not.
        needed = free if problem.quadratic else np.union1d(free, np.flatnonzero(theta))
        if len(needed) > 2 * len(free) and self._rows is not None:
            return self._hessian_of(self._row_problem.design, free, theta)
        places = np.searchsorted(needed, free)
        return problem.restrict(needed).hessian(theta[needed])[np.ix_(places, places)]

    @lazy
    def _shared_hessian(self) -> tuple[np.ndarray, np.ndarray] | None:
        """For least squares: the coordinates that the path ever uses, and the Hessian on them, which never changes."""
        objective, penalty = self._objective, self._penalty
        if len(self._points) == 1 or not objective.family.quadratic:
            return None
        used = np.append(np.isin(objective.scaling.columns, self._points.columns), False)
        used = used.repeat(objective.outputs)[: penalty.size]
        coordinates = penalty.coordinates(np.flatnonzero(penalty.active(used.astype(np.float64))))
        if len(coordinates) > min(costs.TRACE_ONCE, costs.ROW_SPACE_GAIN * objective.observations + costs.TRACE_EACH):
            return None
        return coordinates, objective.solver.problem.restrict(coordinates).hessian(np.zeros(len(coordinates)))

    @lazy
    def _row_problem(self) -> RowProblem:
        assert self._rows is not None
        return self._rows.row_problem(self._objective.scaling, self._rows.statistics.weight)

    def _hessian_of(self, design: Design, coordinates: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The Hessian for any design on these rows, at θ's linear predictor."""
        whole = self._row_problem
        outcome = whole.outcome
        if not whole.quadratic:
            coefs = np.ascontiguousarray(theta.reshape(-1, whole.outputs).T)
            outcome = replace(outcome, offset=whole.predictor(whole.design, coefs)[0])
        problem = RowProblem(design, outcome, whole.family, whole.total_weight)
        return problem.restrict(coordinates).hessian(np.zeros(len(coordinates)))

    def _ridge_form(self, theta: np.ndarray, free: np.ndarray, ridge: np.ndarray, largest: int) -> _RidgeForm | None:
        """None if neither the free columns nor the span of the rows have at most `largest` coordinates."""
        outputs = self._objective.outputs
        n = np.inf if self._rows is None or (ridge < 0).any() else self._rows.design.n
        in_row_space = n * outputs + np.count_nonzero(ridge == 0)
        if len(free) <= min(costs.ROW_SPACE_GAIN * in_row_space, largest):
            return _RidgeForm(self._hessian(theta, free), ridge) if len(free) else None
        if in_row_space > largest or n * n * len(free) > costs.ROW_PRODUCTS_PER_TRACE * largest**3:
            return None
        strength = ridge.max()  # taken out, so that the factor stays the same while only λ changes
        columns: list[np.ndarray] = []
        reduced_ridge: list[float] = []
        coordinates: list[int] = []
        for output in range(outputs):
            own = free % outputs == output
            shrunk, unshrunk = own & (ridge > 0), own & (ridge == 0)
            factor = self._row_factor(free[shrunk] // outputs, ridge[shrunk] / strength)
            columns += [factor, self._row_problem.design.select(free[unshrunk] // outputs).dense().T]
            own_ridge = np.repeat([strength, 0], [factor.shape[1], unshrunk.sum()])
            coordinates += ((len(reduced_ridge) + np.arange(len(own_ridge))) * outputs + output).tolist()
            reduced_ridge += own_ridge.tolist()
        hessian = self._hessian_of(Design.plain(np.hstack(columns)), np.array(coordinates), theta)
        return _RidgeForm(hessian, np.array(reduced_ridge))

    def _row_factor(self, columns: np.ndarray, ridge: np.ndarray) -> np.ndarray:
        """A design that fits under a plain ridge penalty as these columns do under theirs."""
        design = self._row_problem.design
        if not len(columns):
            return np.empty((design.n, 0))
        key = columns.tobytes()
        if self._last_factor is None or self._last_factor[0] != key:
            self._last_factor = key, row_factor(design.select(columns), ridge).matrix
        return self._last_factor[1]
