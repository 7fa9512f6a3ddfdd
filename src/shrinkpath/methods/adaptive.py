"""The adaptive lasso: penalty factors from a pilot fit on the same rows."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkpath.data.samples import Sample
from shrinkpath.families import Family
from shrinkpath.fitting.method import Fitter, Method
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.inferences import Inference
from shrinkpath.methods.descent import Descent, fitter_for
from shrinkpath.methods.quantile import ridge_pilot
from shrinkpath.penalties.elastic_net import ElasticNetPenalty


@dataclass(frozen=True)
class Adaptive(Method):
    """Descent, with each penalty factor divided by |pilot coefficient| ** power."""

    pilot: float | None  # the ridge pilot's λ, or None for the default
    power: float
    divisor: float | None = None  # of the factors; by default their mean

    inferences = frozenset(Inference) - {Inference.FALSE_DISCOVERIES, Inference.LEVERAGES}
    reasons = {Inference.FALSE_DISCOVERIES: "the penalty factors were learnt from the response"}  # noqa: RUF012
    tunable = frozenset({"l1_ratio"})

    @property
    def title(self) -> str:
        return f"adaptive {self.spec.penalty.title}"

    def check(self, family: Family) -> None:
        Descent(self.spec).check(family)

    def bind(self, sample: Sample, point_count: int) -> Fitter:
        penalty = self.spec.penalty
        sizes = _pilot_sizes(sample, self.spec, self.pilot)
        given = np.ones(len(sizes)) if penalty.factors is None else penalty.factors
        factors = np.where(given > 0, given / sizes**self.power, 0)
        finite = factors[np.isfinite(factors)]
        divisor = self.divisor or (float(finite.mean()) if finite.any() else 1.0)
        spec = replace(self.spec, penalty=replace(penalty, factors=factors / divisor))
        # The mean factor swings with the smallest pilot coefficient. Folds keep this divisor, so that λ compares.
        return fitter_for(replace(self, divisor=divisor), sample, spec, point_count)


def _pilot_sizes(sample: Sample, spec: Specification, lam: float | None) -> np.ndarray:
    """Each column's, or its group's, root mean square pilot coefficient, relative to that of all columns."""
    groups = spec.penalty.groups
    ridge_spec = replace(spec, penalty=ElasticNetPenalty(0.0, spec.penalty.factors), scale_response=False)
    ridge = Objective(sample, ridge_spec, 1) if sample.family.smooth else ridge_pilot(sample, ridge_spec, lam)
    columns, penalty_scale = ridge.scaling.columns, ridge.scaling.penalty_scale
    squares = np.zeros(len(sample.statistics.mean))
    if not len(columns):
        return squares
    largest_scale = penalty_scale.max()  # relative to this, squares stay in range whatever the units
    relative_scale = penalty_scale / largest_scale
    if lam is None:
        # The best ridge for signal and noise of equal variance. It vanishes as 1/n, as the theory needs.
        curvature = ridge.null_curvature * np.mean(relative_scale**-2) / largest_scale**2
        lam = curvature * len(columns) / sample.statistics.n
    theta = ridge.theta(ridge.solve(np.array([lam])).complete())[0].reshape(-1, ridge.outputs)
    squares[columns] = np.square(theta[: len(columns)] * relative_scale[:, None]).sum(axis=1)
    if groups is not None:
        squares = (np.bincount(groups, squares) / np.bincount(groups))[groups]
    return np.sqrt(squares / (squares.mean() or 1))
