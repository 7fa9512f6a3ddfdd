"""The interface between a way of fitting and everything that uses one: paths, resampling and summaries."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.fitting.degrees_of_freedom import degrees_of_freedom
from shrinkpath.fitting.objective import Objective, Specification
from shrinkpath.fitting.stopping import Solution, Stopping
from shrinkpath.inferences import Inference

# A grid of λ with fewer points than this is too coarse to say where a column entered.
_FINE_GRID = 20
# One of this many points is solved in its place.
_ENTRY_GRID = 100


class Axis(NamedTuple):
    """What a path is indexed by. Its points run from the simplest fit to the richest."""

    name: str  # "lambda", or a key of `Points.facts`

    def of(self, points: Points) -> np.ndarray:
        """Each point's position."""
        return points.lambdas if self == LAMBDA else points.facts[self.name]


LAMBDA, FRACTION, SIZE = Axis("lambda"), Axis("fraction"), Axis("size")


class Description(NamedTuple):
    """A fitted point in words, for its summary."""

    title: str  # as it stands within a sentence
    details: list[str]  # the settings
    facts: dict[str, str]  # further lines
    notes: list[str]
    certificate: str = "KKT residual"  # what `kkt` measures


@dataclass(frozen=True)
class Method(ABC):
    """A way of fitting with all its options, and no rows. A list of methods is a tuning grid."""

    spec: Specification

    # What may be asked of its fits. Anything else is refused, with the reason in `reasons` if there is one.
    inferences: ClassVar[frozenset[Inference]] = frozenset()
    reasons: ClassVar[Mapping[Inference, str]] = {}
    # The options that cross-validation may vary: its own fields, or its penalty's.
    tunable: ClassVar[frozenset[str]] = frozenset()

    @property
    @abstractmethod
    def title(self) -> str:
        """Its name as it stands within a sentence."""

    @abstractmethod
    def bind(self, sample: Sample, point_count: int) -> "Fitter":
        """The method on these rows. `point_count` is roughly how many points will be asked for."""

    def check(self, family: Family) -> None:  # noqa: B027
        """Raise a DataError if the method cannot fit this family, or with these options."""

    def tuned(self, setting: Mapping[str, Any]) -> Self:
        """The same method with other values of some options."""
        for name in setting.keys() - self.tunable:
            raise DataError(f"The {self.title} does not support {name}.")
        own = {option.name for option in fields(self)}
        penalty = replace(self.spec.penalty, **{name: value for name, value in setting.items() if name not in own})
        changes = {name: value for name, value in setting.items() if name in own}
        return replace(self, spec=replace(self.spec, penalty=penalty), **changes)


class Fitter(ABC):
    """A method bound to some rows. It chooses a grid, solves it, and says what its points mean."""

    axis: Axis = LAMBDA
    # Whether a path routinely ends short of its grid, at a place that depends on the rows.
    ends_early = False

    def __init__(self, method: Method, objective: Objective) -> None:
        self.method, self.objective = method, objective
        self.sample, self.family = objective.sample, objective.family

    @abstractmethod
    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        """The automatic positions on the axis."""

    @abstractmethod
    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        """Fit these positions in order, from the one point of `near` if that helps, until `stopping` says to end."""

    def on(self, sample: Sample) -> "Fitter":
        """The same method on a training set, standardised on those rows."""
        method = replace(self.method, spec=self.method.spec.for_training_set())
        return method.bind(sample, self.objective.lambda_count)

    def search_grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        """The positions with which a search for the best point begins."""
        return self.grid(count, min_ratio)

    def beyond(self, points: Points) -> np.ndarray | None:
        """More positions past the end of an automatic grid, if the axis goes on."""
        return None

    @property
    def on_own_axis(self) -> "Fitter":
        """The fitter behind a result, where cross-validation has compared the folds on another axis."""
        return self

    def lambdas_at(self, fractions: np.ndarray) -> np.ndarray | None:
        """Where the L1 norm is these fractions of its final value, if the method knows without a search."""
        return None

    def rules(self) -> dict[str, float]:
        """The positions that the method can name without a path."""
        return {}

    def objective_lambdas(self, points: Points) -> np.ndarray:
        """The λ at which each point solves `objective`."""
        return points.lambdas

    def degrees_of_freedom(self, points: Points) -> np.ndarray:
        """For each point, not counting the intercept."""
        return degrees_of_freedom(self.objective, points, self.objective_lambdas(points))

    def explained(self, points: Points) -> np.ndarray:
        """The share of the null deviance that each point explains."""
        return self.objective.explained(points.loss)

    def is_unpenalised(self, point: Points) -> bool:
        """Whether this is the plain fit of columns that were chosen in advance."""
        return bool(point.lambdas[0] == 0 or self.objective.penalty.unpenalised.all())

    def entries(self, path: Points, point: Points, columns: np.ndarray) -> np.ndarray | None:
        """Where on the axis these columns of a point entered, if its path is fine and starts from the null model."""
        starts_late = (path.active[0] & self.objective.spec.penalty.penalised(path.columns)).any()
        if starts_late or (self.axis == LAMBDA and len(path) < _FINE_GRID):
            return None
        return self._first_positions(path, point, columns)

    def entries_on_automatic_grid(self, point: Points, columns: np.ndarray) -> np.ndarray:
        """As `entries`, at the cost of solving the automatic path as far as the point."""
        grid, position = self.grid(_ENTRY_GRID, None), self.axis.of(point)[0]
        before = np.count_nonzero(grid > position if self.axis == LAMBDA else grid < position)
        return self._first_positions(self.solve(grid[: before + 1]).points, point, columns)

    def _first_positions(self, path: Points, point: Points, columns: np.ndarray) -> np.ndarray:
        entered = np.full(len(columns), float(self.axis.of(point)[0]))
        _, own, on_path = np.intersect1d(columns, path.columns, return_indices=True)
        if len(own):
            earliest = np.maximum if self.axis == LAMBDA else np.minimum
            entered[own] = earliest(entered[own], self.axis.of(path)[path.active[:, on_path].argmax(axis=0)])
        return entered

    def describe(self, point: Points) -> Description:
        spec = self.method.spec
        scale = "on standardised columns" if spec.standardize else "on the columns as given"
        return Description(self.method.title, [*spec.penalty.details, scale], {}, [])

    def why_not(self, inference: Inference) -> str | None:
        """The reason that an inference does not hold here, if it does not."""
        if inference not in self.method.inferences:
            return self.method.reasons.get(inference, f"it does not hold for the {self.method.title}")
        return self.family.why_not(inference)

    def require(self, inference: Inference) -> None:
        if reason := self.why_not(inference):
            subject = inference.value if inference is Inference.RELAXATION else inference.value.capitalize()
            raise DataError(f"{subject} is not supported here, because {reason}.")
