"""MCP and SCAD: descent along the lasso's grid, to stationary points of an objective that need not be convex."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shrinkpath.data import options
from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.errors import ConvergenceError, DataError, some
from shrinkpath.families import Family
from shrinkpath.fitting import grids
from shrinkpath.fitting.method import Description, Method
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.stopping import EarlyStop, Ending, Solution, Stopping
from shrinkpath.inferences import Inference
from shrinkpath.methods.descent import DescentFitter
from shrinkpath.penalties.concave import Shape, is_convex
from shrinkpath.solver.points import NoFiniteFit, Unsolved

# The ladder has the automatic grid's steps, so that a default path is the ladder itself and costs nothing more.
_DEFAULT_STEPS = 99


class Separated(ConvergenceError):
    """At a positive λ, coefficients on the flat part of the penalty grow without limit."""


@dataclass(frozen=True)
class Concave(Method):
    """The objective of `spec`, with its L1 part given this shape."""

    shape: Shape
    concavity: float

    reasons: ClassVar = {
        Inference.DEBIASING: "its correction is derived for a convex penalty. Debias a Lasso instead",
        Inference.CONSTRAINT: "the path of a concave penalty can jump past any given value",
        Inference.CONSTRAINT_PICTURE: "a concave penalty is not equivalent to a constraint on a norm",
        Inference.LEVERAGES: "the fit is not linear in the response",
    }
    inferences = frozenset(Inference) - frozenset(reasons)
    tunable = frozenset({"l1_ratio", "concavity"})

    def __post_init__(self) -> None:
        options.number("concavity", self.concavity, self.shape.least_concavity, np.inf, open_ends=True)
        if not self.spec.penalty.selects:
            raise DataError(f"With l1_ratio = 0 nothing is left of {self.shape.name}. Use Ridge.")

    @property
    def title(self) -> str:
        return f"{self.shape.name} regression"

    def check(self, family: Family) -> None:
        family.require_smooth(self.shape.name)
        if family.multiple:
            raise DataError(f"{self.shape.name} needs a single response, which {family!r} does not have. Use Lasso.")
        if self.spec.penalty.groups is not None:
            raise DataError(f"{self.shape.name} does not support groups. Use Lasso, with sparsity= if you like.")

    def bind(self, sample: Sample, point_count: int) -> "ConcaveFitter":
        return ConcaveFitter(self, _ConcaveObjective(sample, self.spec, point_count, self.shape, self.concavity))


class _ConcaveObjective(Objective):
    """The lasso's objective, with a concave term that is scaled by the curvature at its null model."""

    def __init__(self, sample: Sample, spec: Specification, lambda_count: int, shape: Shape, concavity: float) -> None:
        super().__init__(sample, spec, lambda_count)
        scale = np.ones(self.penalty.size)
        scale[: len(self.scaling.columns)] = self.scaling.penalty_scale
        rung_ratio = grids.default_min_ratio(self) ** (1 / _DEFAULT_STEPS)
        self.penalty = shape.applied(self.penalty, concavity, self._row_curvature() * scale**2, rung_ratio)
        self.solver = self.solver.with_penalty(self.penalty)

    def _row_curvature(self) -> float:
        """v: the mean over the rows of Fisher's information about η, at the null model."""
        if self.family.quadratic:
            return 1.0
        if not self.family.by_rows:  # a row's is its expected events, and those add up to the observed ones
            return float(self.sample.statistics.y_mean[-1])
        intercept = self.solver.null.theta[-1:] if self.scaling.intercept else np.zeros(1)
        problem = self.sample.problem(replace(self.scaling, intercept=True), 1)
        return float(problem.restrict(np.array([problem.size - 1])).hessian(intercept, expected=True)[0, 0])

    def _early_stop(self) -> EarlyStop | None:
        """The loss stands still whenever every nonzero coefficient is on the flat part, and then falls again."""
        early_stop = super()._early_stop()
        return None if early_stop is None else EarlyStop(early_stop.base_loss, has_levelled_off=None)

    def failure(self, error: Unsolved) -> ConvergenceError:
        if not isinstance(error, NoFiniteFit) or error.lam == 0:
            return super().failure(error)
        columns = self.scaling.columns[error.coordinates[error.coordinates < len(self.scaling.columns)]]
        if not self.spec.penalty.penalised(columns).any():
            return super().failure(error)
        names = "" if self.spec.schema is None else f" of {some([self.spec.schema.names[j] for j in columns])}"
        return Separated(
            f"There is no finite fit at lambda = {error.lam:.6g}: {self.family.unbounded_cause}, and the penalty is "
            f"flat for large coefficients, so those{names} grow without limit. Use a larger lambda or l1_ratio < 1."
        )


class ConcaveFitter(DescentFitter):
    """Every call follows the same route from λ_max, so a nearby point is no help."""

    method: Concave
    ends_early = True

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        solution = self.objective.solve(grid, None, stopping)
        if not isinstance(solution.failure, Separated):
            return solution
        # With as many columns as rows, that is how an automatic path is expected to end.
        expected = stopping is not None and stopping.early and self.objective.is_wide
        return Solution(solution.points, Ending.SEPARATED, None if expected else solution.failure)

    def describe(self, point: Points) -> Description:
        plain = super().describe(point)
        note = "The certificate shows a stationary point, which need not be the global optimum."
        return plain._replace(
            details=[f"concavity {self.method.concavity:g}", *plain.details],
            notes=[] if self.is_unpenalised(point) else [note],
        )

    def locally_convex(self, path: Points) -> np.ndarray:
        """For each point: whether the objective is convex around it and every earlier one (Breheny and Huang 2011).

        The coordinates that count are those that are free there or at the next point, all at the greatest concavity.
        """
        objective, penalty = self.objective, self.objective.penalty
        convex = np.zeros(len(path), bool)
        for k, lam in enumerate(path.lambdas):
            theta = objective.theta(path[k : k + 2])
            active = np.flatnonzero(penalty.active(theta).any(axis=0))
            if len(active):
                hessian = objective.solver.problem.restrict(active).hessian(theta[0, active])
                if not is_convex(hessian, penalty.restrict(active), lam, theta[:, active]):
                    break
            convex[k] = True
        return convex
