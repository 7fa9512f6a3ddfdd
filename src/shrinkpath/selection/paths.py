"""Solving a path, and saying why it ended where it did."""

import numpy as np

from shrinkpath.errors import ConvergenceWarning, DataError, warn
from shrinkpath.solver.engine import SATURATED, Engine, Progress
from shrinkpath.solver.samples import RowSample
from shrinkpath.solver.track import Track


def solve_path(
    engine: Engine, lambdas: np.ndarray, automatic: bool, max_nonzero: int | None, progress: Progress
) -> Track:
    """Every λ that the user gave, or an automatic grid for as long as it is worth following."""
    solution = engine.solve(lambdas, stops_early=automatic, max_nonzero=max_nonzero, progress=progress)
    track = solution.track if automatic and len(solution.track) else solution.complete()
    if not len(track):
        raise DataError(f"Even the largest lambda has more than max_nonzero = {max_nonzero} nonzero columns.")
    if solution.failure is not None:
        warn(f"The path ends after {len(track)} points. {solution.failure}", ConvergenceWarning)
    elif automatic and _separates(engine, track):
        warn(
            f"The path ends at lambda = {track.lambdas[-1]:.4g} with a perfect fit: {engine.family.unbounded_cause}. "
            "Its points are solved, but the coefficients grow without limit as lambda falls.",
            ConvergenceWarning,
        )
    return track


def _separates(engine: Engine, track: Track) -> bool:
    sample, family = engine.sample, engine.family
    explained = engine.explained(track.loss)[-1]
    # With as many columns as rows a perfect fit is no news.
    if not (family.classifies or not family.has_intercept) or sample.statistics.n <= len(engine.scaling.columns):
        return False
    if explained < 0.5 or not isinstance(sample, RowSample):
        return bool(explained > SATURATED)
    last = track.take([len(track) - 1])
    return family.separates(sample.outcome, last.predictor(sample.design, sample.outcome.offset)[0])
