"""The elastic net as the user asks for it, with factors, bounds and groups; and the same on coordinates."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.blocks import Blocks
from shrinkpath.penalties.penalty import Penalty

# Responses that enter together must stay one block, and a block needs a threshold. This share is rounding error.
_LEAST_GROUP_SHARE = 2.0**-52


class Coordinates(NamedTuple):
    """How the solver's coordinates stand to the design's columns."""

    columns: np.ndarray  # of the design; a group's are adjacent
    unit: np.ndarray  # by column: the solver's coefficient over the data's
    penalty_scale: np.ndarray  # by column: the penalised coefficient over the solver's
    intercept: bool  # an unpenalised column follows them
    outputs: int  # coordinates for each column
    outputs_together: bool  # a column enters for all outputs or for none
    response_scale: float  # the c that divides the ridge part


@dataclass(frozen=True)
class ElasticNetPenalty:
    """Σ_j f_j [ l1_ratio·|θ_j| + (1 − l1_ratio)·θ_j² / (2c) ]; for a group, √size·‖θ_g‖₂ replaces |θ_j|.

    With `sparsity` s, a group has (1 − s)·√size·‖θ_g‖₂ + s·‖θ_g‖₁.
    Each array has one value for each column of the design. None stands for the default throughout.
    Another penalty is a subclass with its own `on`, `title` and `details`.
    """

    l1_ratio: float
    factors: np.ndarray | None = None  # averaging 1 over the finite ones; infinity excludes a column
    lower: np.ndarray | None = None  # in the data's own units
    upper: np.ndarray | None = None
    groups: np.ndarray | None = None  # codes from 0
    sparsity: float = 0.0

    @property
    def selects(self) -> bool:
        """Whether it sets coefficients to exactly zero."""
        return self.l1_ratio > 0

    @property
    def bounded(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def included(self) -> np.ndarray | None:
        return None if self.factors is None else np.isfinite(self.factors)

    def penalised(self, columns: np.ndarray) -> np.ndarray:
        """Which of these columns it applies to."""
        return np.ones(len(columns), bool) if self.factors is None else self.factors[columns] > 0

    @property
    def title(self) -> str:
        if not self.selects:
            return "ridge"
        name = "lasso" if self.l1_ratio == 1 else "elastic net"
        if 0 < self.sparsity < 1:
            return f"sparse-group {name}"
        return name if self.groups is None or self.sparsity == 1 else f"group {name}"

    @property
    def details(self) -> list[str]:
        """Its settings, in words."""
        details = []
        if 0 < self.l1_ratio < 1:
            details.append(f"l1_ratio {self.l1_ratio:g}")
        if self.sparsity > 0 and self.selects:
            details.append(f"sparsity {self.sparsity:g}")
        if self.bounded:
            details.append("with bounds")
        return details

    def on(self, coordinates: Coordinates) -> Penalty:
        """The penalty on the solver's coordinates."""
        columns, outputs = coordinates.columns, coordinates.outputs
        count = len(columns)
        size = count + coordinates.intercept
        factors = coordinates.penalty_scale * (1 if self.factors is None else self.factors[columns])
        l1, l2 = np.zeros((2, size))
        l1[:count] = factors * self.l1_ratio
        l2[:count] = factors * coordinates.penalty_scale * ((1 - self.l1_ratio) / coordinates.response_scale)
        lower = self._bounds(self.lower, -np.inf, coordinates)
        upper = self._bounds(self.upper, np.inf, coordinates)
        starts = np.arange(size + 1)
        lasso = l1.copy()
        if self.groups is not None:
            groups = self.groups[columns]
            l1[:count] *= np.sqrt(np.bincount(self.groups, self.included)[groups])
            starts = np.concatenate([np.flatnonzero(np.diff(groups, prepend=-1)), starts[count:]])
            l1, l2, lasso = l1[starts[:-1]], l2[starts[:-1]], lasso[starts[:-1]]
        if coordinates.outputs_together or self.groups is not None:
            starts = starts * outputs
        elif outputs > 1:
            l1, l2 = l1.repeat(outputs), l2.repeat(outputs)
            starts = np.arange(size * outputs + 1)
        blocks = Blocks(starts, l1, l2, lower, upper)
        if self.sparsity > 0 and self.selects and (coordinates.outputs_together or self.groups is not None):
            blocks = self._made_sparse(blocks, lasso)
        return Penalty(blocks, self.bounded)

    def _made_sparse(self, blocks: Blocks, lasso: np.ndarray) -> Blocks:
        """The group lasso's blocks, mixed with a lasso of these weights by block."""
        sizes = np.diff(blocks.starts)
        of_group = blocks.l1 * max(1 - self.sparsity, _LEAST_GROUP_SHARE)
        own = lasso * self.sparsity
        l1 = np.where(sizes == 1, of_group + own, of_group)  # for one coordinate the two norms are the same
        ratios = np.divide(own, l1, out=np.zeros(len(l1)), where=(sizes > 1) & (l1 > 0))
        return blocks._replace(l1=l1, sparsity=ratios.repeat(sizes)) if ratios.any() else blocks._replace(l1=l1)

    @staticmethod
    def _bounds(given: np.ndarray | None, default: float, coordinates: Coordinates) -> np.ndarray:
        bounds = np.full(len(coordinates.columns) + coordinates.intercept, default)
        if given is not None:
            bounds[: len(coordinates.columns)] = given[coordinates.columns] * coordinates.unit
        return bounds.repeat(coordinates.outputs)
