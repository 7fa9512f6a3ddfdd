"""The dispersion φ, for which deviance / φ is a log-likelihood. It scales with the weights, as the deviance does.

So whatever is decided from deviance / φ does not depend on the scale of the weights.
"""

from typing import cast

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import LikelihoodSample
from shrinkpath.fitting.objective import Objective


def deviance(objective: Objective, points: Points) -> np.ndarray:
    """Less what outliers hold of it, so that it is about φ for each residual degree of freedom."""
    return 2 * np.maximum(points.loss - objective.outlier_loss, 0) * objective.sample.statistics.weight


def known_dispersion(objective: Objective) -> float | None:
    """φ, where the family and the weights fix it."""
    family = objective.family
    return (
        family.known_dispersion(cast(LikelihoodSample, objective.sample).weighting) if family.fixed_dispersion else None
    )


def pearson_statistic(objective: Objective, point: Points) -> float:
    """Σ w (y − μ)² / V(μ)."""
    if objective.family.quadratic:
        return float(deviance(objective, point)[0])
    return cast(LikelihoodSample, objective.sample).pearson_statistic(point)


def estimated_dispersion(objective: Objective, point: Points, parameters: float) -> float:
    """Pearson's estimate, as R's glm has it, for a fit with this many parameters."""
    residual_df = objective.observations - parameters
    return pearson_statistic(objective, point) / residual_df if residual_df > 0 else np.inf


def dispersion(objective: Objective, point: Points, parameters: float) -> float:
    """The known φ, or else the estimate."""
    return known_dispersion(objective) or estimated_dispersion(objective, point, parameters)
