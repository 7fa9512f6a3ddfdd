"""A likelihood that a kernel evaluates."""

import numpy as np

from shrinkpath.families.base import Family, Likelihood
from shrinkpath.families.outcome import Outcome
from shrinkpath.kernels import losses


class CompiledLikelihood(Likelihood):
    """The solver can also call its `row_loss` from within a kernel of its own."""

    def __init__(self, family: Family, outcome: Outcome, total_weight: float, kind: int, power: float = 0.0) -> None:
        super().__init__(family, np.require(outcome.y, requirements=["C", "W"]), outcome.weights / total_weight)
        self.row_loss = losses.RowLoss(kind, power, self.y, self.weights)

    def evaluate(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gradient, loss = np.ascontiguousarray(eta), np.empty(len(eta))
        losses.evaluate(self.row_loss, gradient, np.empty((losses.WORK_ROWS, len(self.weights))), loss)
        return loss - self.saturated, gradient
