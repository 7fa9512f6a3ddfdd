"""The solver's failures, in the user's terms."""

import numpy as np

from shrinkpath.errors import ConvergenceError, some
from shrinkpath.families import Family
from shrinkpath.solver.points import Unsolved

# Below this, a tolerance can be out of floating point's reach.
_TIGHT_TOLERANCE = 1e-7


def no_finite_fit(family: Family, names: list, unpenalised: bool) -> ConvergenceError:
    """`names` are the columns whose coefficients run away, and `unpenalised` says that their factors are 0."""
    culprits = f" The coefficients of {some(names)} grow without limit." if names else ""
    remedy = "Give those columns a positive penalty_factor" if unpenalised and names else "Use a positive lambda"
    return ConvergenceError(
        f"There is no finite fit without a penalty: {family.unbounded_cause}.{culprits} "
        f"{remedy}, or bound them with lower= and upper=."
    )


def uncertified(error: Unsolved, family: Family, standardize: bool, tol: float) -> ConvergenceError:
    if error.lam == np.inf:
        return ConvergenceError(
            "The loss of the null model is not finite. Check the size of the response, and that the "
            "offset is on the scale of the linear predictor (log(exposure), not exposure)."
        )
    causes = [] if family.quadratic else [family.unbounded_cause]
    causes.append("columns are nearly collinear" if standardize else "columns differ vastly in scale")
    if tol < _TIGHT_TOLERANCE:
        causes.append("tol is below rounding error")
    return ConvergenceError(
        f"The fit at lambda = {error.lam:.6g} could not be certified: its KKT residual is {error.kkt:.2g}, "
        f"above tol = {tol:g}. Likely causes: {'; '.join(causes)}."
    )
