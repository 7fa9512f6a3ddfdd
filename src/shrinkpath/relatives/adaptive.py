"""The adaptive lasso: penalty factors from a pilot fit on the same rows."""

from dataclasses import replace

import numpy as np

from shrinkpath.penalties import PenaltySpec
from shrinkpath.solver.engine import Engine, Specification
from shrinkpath.solver.samples import Sample


class AdaptiveEngine(Engine):
    def __init__(
        self,
        sample: Sample,
        spec: Specification,
        lambda_count: int,
        pilot: float | None,
        power: float,
        unit: float | None = None,
    ) -> None:
        """`pilot` is the ridge pilot's λ, or None for the default. `unit` is what the factors are divided by."""
        self.given, self.pilot, self.power = spec, pilot, power
        sizes = _pilot_sizes(sample, spec, pilot)
        given = np.ones(len(sizes)) if spec.penalty.factors is None else spec.penalty.factors
        factors = np.where(given > 0, given / sizes**power, 0)
        finite = factors[np.isfinite(factors)]
        self.unit = unit or (float(finite.mean()) if finite.any() else 1.0)
        super().__init__(
            sample, replace(spec, penalty=replace(spec.penalty, factors=factors / self.unit)), lambda_count
        )

    @property
    def title(self) -> str:
        return f"Adaptive {super().title.lower()}"

    def on(self, sample: Sample) -> Engine:
        # The mean factor swings with the smallest pilot coefficient. Keeping its unit keeps λ comparable.
        spec = replace(self.given, allow_separation=True)
        return AdaptiveEngine(sample, spec, self.lambda_count, self.pilot, self.power, self.unit)


def _pilot_sizes(sample: Sample, spec: Specification, lam: float | None) -> np.ndarray:
    """Each column's, or its group's, root mean square pilot coefficient, relative to that of all columns."""
    given, p = spec.penalty, len(sample.statistics.mean)
    engine = Engine(sample, replace(spec, penalty=PenaltySpec(0.0, given.factors), scale_response=False), 1)
    if not len(engine.scaling.columns):
        return np.zeros(p)
    if lam is None:
        # The best ridge for signal and noise of equal variance. It vanishes as 1/n, as the theory needs.
        null = engine.solver.null.theta
        coordinates = np.union1d(np.arange(min(len(null), 50)), null.nonzero()[0])
        hessian = engine.solver.problem.restrict(coordinates).hessian(null[coordinates])
        information = hessian.diagonal()[coordinates < len(engine.scaling.columns) * engine.outputs].mean()
        lam = information * len(engine.scaling.columns) / sample.statistics.n / engine.lambda_unit**2
    theta = engine.theta(engine.solve(np.array([lam])).complete())[0].reshape(-1, engine.outputs)
    squares = np.zeros(p)
    squares[engine.scaling.columns] = (theta * theta).sum(axis=1)[: len(engine.scaling.columns)]
    if given.groups is not None:
        squares = (np.bincount(given.groups, squares) / np.bincount(given.groups))[given.groups]
    return np.sqrt(squares / (squares.mean() or 1))
