"""What the methods with a penalty λ‖Dβ‖₁ share. Their fits are simple through equal coefficients, not zero ones."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.errors import ConvergenceError
from shrinkpath.fitting.method import Fitter, Method
from shrinkpath.inferences import Inference

# The key in `Points.facts` of ‖Dβ‖₁.
NORM = "norm"
CERTIFICATE = "dual residual"


@dataclass(frozen=True)
class Structured(Method):
    """A method whose penalty is the L1 norm of some combinations of the coefficients."""

    inferences = frozenset({Inference.CRITERIA, Inference.CONSTRAINT})
    reasons = dict.fromkeys(
        (Inference.FALSE_DISCOVERIES, Inference.DEBIASING, Inference.STABILITY, Inference.RELAXATION),
        "the penalty is on combinations of coefficients, not on single columns",
    )


class StructuredFitter(Fitter):
    """`objective` is the plain lasso's, and serves for the loss alone."""

    @property
    @abstractmethod
    def df_range(self) -> tuple[float, float]:
        """The degrees of freedom where Dβ = 0, and without a penalty."""

    def is_unpenalised(self, point: Points) -> bool:
        return bool(point.lambdas[0] == 0)

    def entries(self, path: Points, point: Points, columns: np.ndarray) -> None:
        """Columns do not enter one by one."""

    def entries_on_automatic_grid(self, point: Points, columns: np.ndarray) -> None:  # type: ignore[override]
        """As `entries`."""

    def uncertified(self, lam: float, kkt: float, causes: str) -> ConvergenceError:
        return ConvergenceError(
            f"The fit at lambda = {lam:.6g} could not be certified: its {CERTIFICATE} is {kkt:.2g}, "
            f"above tol = {self.objective.spec.tol:g}. Likely causes: {causes}; tol is below rounding error."
        )
