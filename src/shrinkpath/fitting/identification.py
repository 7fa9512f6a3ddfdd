"""The choice among equivalent multinomial fits: a constant added to a column in every class changes nothing."""

import numpy as np

from shrinkpath.data.scaling import Scaling
from shrinkpath.penalties.elastic_net import ElasticNetPenalty


class Identification:
    """As in glmnet, a lasso column has median 0 over the classes, and an unpenalised one sums to 0."""

    def __init__(self, penalty: ElasticNetPenalty, scaling: Scaling, grouped: bool) -> None:
        self._penalty, self._scaling = penalty, scaling
        # Any other penalty is strictly convex along the shift, and has made the choice itself.
        self._by_median = penalty.l1_ratio == 1 and not grouped
        # With an even number of classes the lasso is flat between the middle two. Moving along that
        # stretch can add up the classes' violations in one of them.
        self.moves_certificate = self._by_median and scaling.outputs % 2 == 0
        self.margin = 1 / scaling.outputs if self.moves_certificate else 1.0

    def shifted(self, places: np.ndarray, theta: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
        """θ by point, class and column, for the columns in these places, moved as far as bounds allow."""
        penalty = self._penalty
        columns, unit = self._scaling.columns[places], self._scaling.unit[places]
        unpenalised = ~penalty.penalised(columns)
        if self._by_median:
            shift = np.where(unpenalised, theta.mean(axis=1), np.median(theta, axis=1))
        else:
            shift = np.where(unpenalised | (lambdas == 0)[:, None], theta.mean(axis=1), 0)
        lower = -np.inf if penalty.lower is None else penalty.lower[columns] * unit
        upper = np.inf if penalty.upper is None else penalty.upper[columns] * unit
        shift = shift.clip(theta.max(axis=1) - upper, theta.min(axis=1) - lower)
        return (theta - shift[:, None]).clip(lower, upper)
