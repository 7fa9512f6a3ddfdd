"""The conversion between the data's units and the solver's coordinates, in both directions.

The solver always sees columns of about unit variance, so that its tolerance means the same for each of them.
The steps of a fused term have that variance on average, since they share one scale.
With `standardize=False` it is the penalty that carries the columns' units.
"""

from dataclasses import dataclass

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.statistics import Statistics
from shrinkpath.families import Family


@dataclass(frozen=True)
class Scaling:
    """The solver's columns are (x[columns] − center) / unit, then ones; a least-squares y is less `level`.

    Coordinate j·K + k is the coefficient of its column j for output k.
    """

    columns: np.ndarray  # a group's are adjacent
    center: np.ndarray
    unit: np.ndarray
    intercept: bool
    level: np.ndarray  # by output
    penalty_scale: np.ndarray  # by column: the coefficient that is penalised, over the solver's

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        family: Family,
        *,
        intercept: bool,
        standardize: bool,
        included: np.ndarray | None = None,
        groups: np.ndarray | None = None,
    ) -> "Scaling":
        """The scaling of the `included` columns that can affect the fit."""
        intercept = intercept and family.has_intercept
        ignores_shifts = intercept or not family.has_intercept
        size = statistics.scale
        if not ignores_shifts:  # a constant column then stands in for the intercept
            size = np.where(size > 0, size, np.abs(statistics.mean))
        columns = np.flatnonzero(size > 0 if included is None else (size > 0) & included)
        if groups is not None:
            columns = columns[np.argsort(groups[columns], kind="stable")]
        unit = size[columns]
        if groups is not None and not standardize:  # a group's norm keeps its form only under a common unit
            largest = np.zeros(len(size))
            np.maximum.at(largest, groups[columns], unit)
            unit = largest[groups[columns]]
        center = statistics.mean[columns] if ignores_shifts else np.zeros(len(columns))
        outputs = family.outputs(len(statistics.y_mean))
        level = statistics.y_mean if intercept and family.quadratic else np.zeros(outputs)
        return cls(columns, center, unit, intercept, level, np.ones(len(unit)) if standardize else 1 / unit)

    @property
    def outputs(self) -> int:
        return len(self.level)

    def to_solver(self, points: Points) -> np.ndarray:
        """θ, with a row for each point."""
        everything = np.arange(max(self.columns.max(initial=-1), points.columns.max(initial=-1)) + 1)
        coefs = points.widened(everything).coefs[..., self.columns]
        theta = coefs * self.unit
        if self.intercept:
            intercepts = points.intercepts - self.level + coefs @ self.center
            theta = np.concatenate([theta, intercepts[..., None]], axis=2)
        return theta.transpose(0, 2, 1).reshape(len(points), -1)

    def coefs_in_data_units(self, places: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """For θ by point, output and column, where the columns have these places among the solver's."""
        return theta / self.unit[places]

    def intercepts_in_data_units(self, places: np.ndarray, coefs: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """For the solver's intercepts, given the coefficients in the data's units."""
        return intercepts + self.level - coefs @ self.center[places] if self.intercept else intercepts
