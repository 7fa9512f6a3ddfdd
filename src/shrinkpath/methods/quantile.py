"""The quantile lasso, as a linear programme at each λ."""

from functools import partial

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample, require_rows
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.families import Family, Huber, Quantile
from shrinkpath.families.huber import net_response
from shrinkpath.families.quantile import SmoothedQuantile
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.pilot import with_family
from shrinkpath.fitting.stopping import EarlyStop, Solution, Stopping
from shrinkpath.lazy import lazy
from shrinkpath.solver.points import Segment, Unsolved
from shrinkpath.solver.quantile import QuantileSolver

# A squared score must pass the largest that noise gives by this much, so that noise seldom prolongs a search.
_MARGIN = 6.0


def require_lasso(spec: Specification, family: Family) -> None:
    penalty = spec.penalty
    if penalty.title != "lasso":
        raise DataError(
            f"{family!r} takes the lasso penalty only, not the {penalty.title}: its exact solver is a linear "
            "programme. Use Lasso without groups, or family='huber' for a robust fit with any penalty."
        )
    if penalty.bounded:
        raise DataError(
            f"{family!r} takes no bounds on the coefficients, which its exact solver cannot hold. "
            "Leave them out, or use family='huber' for a robust fit with bounds."
        )


def ridge_pilot(sample: Sample, spec: Specification, lam: float | None) -> Objective:
    """For a ridge `spec` at this λ. Ridge is no linear programme, so unless λ is 0 the loss is smoothed."""
    rows = require_rows(sample, "A quantile fit")
    if lam == 0:
        return QuantileObjective(rows, spec, 1)
    delta = Objective(with_family(rows, Huber()), spec, 1).family.largest_slope
    assert isinstance(rows.family, Quantile) and delta is not None
    return Objective(with_family(rows, SmoothedQuantile(rows.family.tau, delta)), spec, 1)


class QuantileObjective(Objective):
    """The mean check loss + λ × the lasso penalty, which the simplex solves in place of descent."""

    family: Quantile

    @lazy
    def simplex(self) -> QuantileSolver:
        rows, scaling = require_rows(self.sample, "A quantile fit"), self.scaling
        design = rows.row_problem(scaling, 1.0).design
        y = net_response(rows.outcome)
        return QuantileSolver(design, y, rows.weights, self.penalty.thresholds, self.family.tau, scaling.intercept)

    @property
    def null_loss(self) -> float:
        return self.simplex.null_loss

    def with_tolerance(self, tol: float) -> Objective:
        return self  # a vertex is as exact as it can be

    def explained(self, loss: np.ndarray) -> np.ndarray:
        return 1 - loss / self.null_loss if self.null_loss > 0 else np.zeros(len(loss))

    def solve(self, lambdas: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        """A point does not hold its basis, so `near` is of no use."""
        stopping = stopping or Stopping()
        segments: list[Segment] = []
        early_stop = failure = None
        try:
            for segment in self.simplex.path(lambdas, self.spec.tol):
                if stopping.early and not segments and segment.loss[0] > 0:
                    # The path moves in jumps, so a step that gains nothing does not mean that it has levelled off.
                    early_stop = EarlyStop(segment.loss[0], None)
                count = stopping.keep(segment.loss, partial(self._nonzero, segment), early_stop)
                segments.append(segment.take(slice(count)))
                if stopping.ending is not None:
                    break
        except Unsolved as error:
            failure = self.failure(error)
        return stopping.conclude(self.points(segments), failure)

    def failure(self, error: Unsolved) -> ConvergenceError:
        return ConvergenceError(
            f"The fit at lambda = {error.lam:.6g} could not be certified: its duality gap is {error.kkt:.2g}, above "
            f"tol = {self.spec.tol:g}. Likely causes: columns are nearly collinear; tol is below rounding error."
        )

    def signal_remains(self, point: Points) -> bool:
        """A score test of each column, whose variance under noise does not depend on the response's distribution."""
        rows, simplex = require_rows(self.sample, "A quantile fit"), self.simplex
        residuals = rows.y[0] - rows.predictor(point)[0, 0]
        # Rows on the fit may take any slope between the two, so they are left out.
        weights = np.where(np.abs(residuals) > self.spec.tol * simplex.unit, rows.weights, 0)
        slopes = weights * (simplex.tau - (residuals < 0))
        scores = simplex.design.tdot(slopes[None])[0, : len(self.scaling.columns)]
        variance = simplex.tau * (1 - simplex.tau) / self.sample.statistics.n
        return bool((scores**2 > (2 * np.log(2 * simplex.design.p) + _MARGIN) * variance).any())
