"""Minimising a quadratic model of the loss plus a penalty with a concave term, for a batch of λ."""

import numpy as np

from shrinkpath.kernels import concave, free_set, newton
from shrinkpath.penalties import Penalty
from shrinkpath.penalties.concave import Taper
from shrinkpath.solver.quadratic import Batch

# A λ may take a fixed number of Newton steps, and more for each coordinate. A model that is not the loss itself gets
# few, because near separation its minimum is far away and means nothing.
_BASE_STEPS = 60
_STEPS_PER_COORDINATE, _FINAL_STEPS_PER_COORDINATE = 0.25, 10
# An onset that no coefficient reaches.
_NEVER = 1e200


class ConcaveModel:
    """Each λ descends from its warm start, or else from the λ before it, to a local minimum."""

    def __init__(self, gram: np.ndarray, penalty: Penalty, final: bool) -> None:
        """`final` says that one call solves a batch, so it may take more steps."""
        assert isinstance(penalty.smooth, Taper)
        self.gram = gram
        self.penalty = penalty
        self.taper = penalty.smooth
        self.factor = free_set.empty_factor(len(gram), penalty.owners)
        per_coordinate = _FINAL_STEPS_PER_COORDINATE if final else _STEPS_PER_COORDINATE
        self.most_steps = _BASE_STEPS + int(per_coordinate * penalty.size)

    def solve(self, batch: Batch) -> np.ndarray:
        """The batch has a centre for each λ, and its gradients include the concave term's."""
        of_loss = batch.gradients - self.taper.gradient(batch.lambdas, batch.centers)
        return self._minimize(batch._replace(gradients=of_loss), self.taper.onset)

    def solve_convex(self, batch: Batch) -> np.ndarray:
        """As `solve`, with the concave term replaced by its tangent at each centre."""
        return self._minimize(batch, np.full(self.penalty.size, _NEVER))

    def _minimize(self, batch: Batch, onset: np.ndarray) -> np.ndarray:
        size = self.penalty.size
        out = np.empty((len(batch.lambdas), size))
        concave.minimize(
            self.gram,
            self.factor,
            self.penalty.flat,
            concave.Tapers(onset, self.taper.rate),
            batch.lambdas,
            batch.tolerances,
            batch.centers,
            batch.gradients,
            batch.warm_starts,
            self.most_steps,
            concave.work_for(size),
            newton.scratch_for(size),
            out,
        )
        return out
