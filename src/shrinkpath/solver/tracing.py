"""A small model's path, one λ at a time in one kernel. In a batch, Python's calls would outweigh the arithmetic."""

import numpy as np

from shrinkpath import costs
from shrinkpath.families.compiled import CompiledLikelihood
from shrinkpath.kernels import descent, free_set, losses, newton, search, tracing
from shrinkpath.penalties import Penalty
from shrinkpath.solver.points import Point
from shrinkpath.solver.problems import Problem, RowProblem, RowView


def can_trace(problem: Problem, penalty: Penalty) -> bool:
    if not isinstance(problem, RowProblem) or problem.quadratic or penalty.smooth is not None:
        return False
    is_small = costs.suits_tracing(problem.n, problem.design.p, problem.stored, problem.outputs)
    return is_small and isinstance(problem.likelihood, CompiledLikelihood)


class Tracer:
    """It keeps its Hessian and its last points from one batch to the next."""

    def __init__(self, view: RowView, penalty: Penalty) -> None:
        """The view holds every coordinate, in order."""
        problem = view.problem
        likelihood, offset = problem.likelihood, problem.outcome.offset
        assert isinstance(likelihood, CompiledLikelihood)
        self.penalty, self.saturated, self.loss = penalty, likelihood.saturated, likelihood.row_loss
        columns = view.design.dense()
        if problem.idle is None:
            columns = np.require(columns, requirements=["C", "W"])
        else:
            used = problem.outcome.weights > 0
            columns = np.ascontiguousarray(columns.compress(used, axis=1))
            self.loss = self.loss._replace(y=self.loss.y.compress(used, axis=1), weights=self.loss.weights[used])
            offset = None if offset is None else offset[:, used]
        (count, n), size = columns.shape, problem.size
        by_row = np.zeros((4, problem.outputs, n))
        if offset is not None:
            by_row[0] = offset
        self.rows = tracing.Rows(
            columns,
            offset=by_row[0],
            eta=by_row[1],
            gradient=by_row[2],
            nudged=by_row[3],
            coefs=np.empty(count),
            scaled=np.empty((count, n)),
            block=np.empty((count, count)),
            work=np.empty((losses.WORK_ROWS, n)),
        )
        self.model = tracing.Model(
            np.empty((size, size)),
            free_set.empty_factor(size, penalty.owners),
            descent.work_for(size),
            newton.scratch_for(size),
            np.empty((search.WORK_ROWS, size)),
        )
        past_theta, past_gradient = np.empty((2, tracing.MEMORY, size))
        self.trail = tracing.Trail(
            np.full(tracing.MEMORY, np.nan), past_theta, past_gradient, np.zeros(len(tracing.TRAIL_NUMBERS))
        )
        self.hessian_cost = costs.traced_hessian_cost(n, count, problem.outputs)
        self.work = np.empty((len(tracing.WORK_ROWS), size))

    def follow(
        self, lambdas: np.ndarray, targets: np.ndarray, warm: Point
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Each λ's θ, loss and gradient, or None if one of them resists."""
        trail = self.trail
        if trail.lambdas[0] != warm.lam:
            trail.lambdas[0] = warm.lam
            trail.theta[0] = warm.theta
            trail.gradient[0] = warm.gradient
            trail.numbers[tracing.KNOWN] = 1
            trail.numbers[tracing.LOSS] = warm.loss + self.saturated
            trail.numbers[tracing.EXTRA_STEPS] = np.inf
        theta, gradient = np.empty((2, len(lambdas), self.penalty.size))
        loss = np.empty(len(lambdas))
        problem = self.loss, self.rows, self.model, self.penalty.flat
        if tracing.follow(*problem, trail, lambdas, targets, self.hessian_cost, self.work, theta, loss, gradient):
            return theta, loss - self.saturated, gradient
        return None
