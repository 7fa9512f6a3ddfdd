"""Minimising a quadratic model of the loss plus a penalty with a concave term, for a batch of λ."""

import numpy as np

from shrinkpath.kernels import concave, newton
from shrinkpath.penalties import Penalty
from shrinkpath.penalties.concave import Taper
from shrinkpath.solver.quadratic import Batch, NewtonModel


class ConcaveModel:
    """Each λ descends from its warm start, or else from the λ before it, to a local minimum."""

    def __init__(self, gram: np.ndarray, penalty: Penalty) -> None:
        assert isinstance(penalty.smooth, Taper)
        self.taper = penalty.smooth
        self.convex_part = NewtonModel(gram, penalty, 1)

    def solve(self, batch: Batch, convex: np.ndarray | None = None) -> np.ndarray:
        """The batch has a centre for each λ, and its gradients include the concave term's.

        For the λ in the mask `convex`, that term is replaced by its tangent at the centre.
        """
        model = self.convex_part
        size = model.penalty.size
        out = np.empty((len(batch.lambdas), size))
        if convex is not None and convex.any():
            out[convex] = model.solve(batch.take(convex))
            if not convex.all():
                out[~convex] = self.solve(batch.take(~convex))
            return out
        concave.minimize(
            model.gram,
            model.factor,
            model.penalty.flat,
            concave.Tapers(self.taper.onset, self.taper.rate),
            batch.lambdas,
            batch.tolerances,
            batch.centers,
            batch.gradients - self.taper.gradient(batch.lambdas, batch.centers),
            batch.warm_starts,
            concave.work_for(size),
            newton.scratch_for(size),
            out,
        )
        return out
