"""Coordinate descent along a geometric grid of λ: the lasso, ridge and the elastic net; or the simplex."""

from dataclasses import dataclass

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.families import Family
from shrinkpath.fitting import grids
from shrinkpath.fitting.method import Description, Fitter, Method
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.stopping import Solution, Stopping
from shrinkpath.inferences import Inference
from shrinkpath.methods.quantile import QuantileObjective, require_lasso
from shrinkpath.solver.points import Unsolved


@dataclass(frozen=True)
class Descent(Method):
    """Minimises the objective of `spec` at each λ."""

    inferences = frozenset(Inference)
    tunable = frozenset({"l1_ratio"})

    @property
    def title(self) -> str:
        return self.spec.penalty.title

    def check(self, family: Family) -> None:
        if not family.smooth:
            require_lasso(self.spec, family)

    def bind(self, sample: Sample, point_count: int) -> "DescentFitter":
        return fitter_for(self, sample, self.spec, point_count)


def fitter_for(method: Method, sample: Sample, spec: Specification, point_count: int) -> "DescentFitter":
    """Descent can stall at a kink, so the check loss goes to the simplex."""
    if sample.family.smooth:
        return DescentFitter(method, Objective(sample, spec, point_count))
    require_lasso(spec, sample.family)
    return QuantileFitter(method, QuantileObjective(sample, spec, point_count))


class DescentFitter(Fitter):
    """Hands the objective to the solver."""

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        return grids.geometric(self.objective, grids.largest_lambda(self.objective), count, min_ratio)

    def search_grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        if self.objective.spec.penalty.selects:
            return self.grid(count, min_ratio)
        return grids.geometric(self.objective, grids.largest_ridge_lambda(self.objective), count, min_ratio)

    def beyond(self, points: Points) -> np.ndarray | None:
        return grids.continued(self.objective, points)

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        return self.objective.solve(grid, near, stopping)


class QuantileFitter(DescentFitter):
    """Hands the objective to the simplex."""

    objective: QuantileObjective

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        try:
            largest = self.objective.simplex.largest_lambda
        except Unsolved as error:
            raise self.objective.failure(error) from None
        return grids.geometric(self.objective, largest, count, min_ratio)

    def degrees_of_freedom(self, points: Points) -> np.ndarray:
        """A vertex's columns are independent, and without ties it fits as many rows exactly (Li and Zhu 2008)."""
        return points.nonzero.astype(float)

    def describe(self, point: Points) -> Description:
        return super().describe(point)._replace(certificate="duality gap")
