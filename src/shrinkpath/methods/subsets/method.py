"""Stepwise and best-subset selection as methods, whose paths are indexed by the number of columns."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shrinkpath import parallel
from shrinkpath.data.points import Points
from shrinkpath.data.samples import Sample, require_rows
from shrinkpath.errors import ConvergenceError, ConvergenceWarning, DataError, some, warn
from shrinkpath.families import Family
from shrinkpath.fitting.method import SIZE, Description, Fitter, Method
from shrinkpath.fitting.objective import Objective
from shrinkpath.fitting.stopping import Ending, Solution, Stopping
from shrinkpath.inferences import Inference
from shrinkpath.methods.subsets import steps
from shrinkpath.methods.subsets.best import SubsetSearch
from shrinkpath.methods.subsets.likelihood import LikelihoodWalk
from shrinkpath.methods.subsets.steps import Found, Progress
from shrinkpath.methods.subsets.terms import Hierarchy, Terms
from shrinkpath.methods.subsets.walk import LeastSquaresWalk, Refit, Walk
from shrinkpath.solver.points import Segment, leading
from shrinkpath.solver.problems import MomentProblem

# The most coefficients in one model: for least squares, and where each candidate takes an iterative refit.
MOST_LEAST_SQUARES, MOST_REFITTED = 5000, 1000
# The search keeps the product of each column of the model with every column of the design.
MOST_PRODUCTS = 10**8
# Refits are certified in batches of this many linear predictors.
_CERTIFIED_AT_ONCE = 4_000_000
_CHOSEN_BY_THE_RESPONSE = "the terms were chosen by a search that looked at the response"


@dataclass(frozen=True)
class Selection(Method):
    """A search among whole terms. Its `spec` has them as the penalty's groups."""

    hierarchy: Hierarchy
    max_size: int | None

    inferences = frozenset({Inference.CRITERIA, Inference.STABILITY})
    reasons: ClassVar = {
        Inference.STANDARD_ERRORS: _CHOSEN_BY_THE_RESPONSE,
        Inference.FALSE_DISCOVERIES: "it is defined by a penalty, and this path has none",
        Inference.DEBIASING: _CHOSEN_BY_THE_RESPONSE,
        Inference.RELAXATION: "every model of the path is an unpenalised refit already",
        Inference.CONSTRAINT: "the path is indexed by size. Use size=",
    }

    @property
    def grows(self) -> bool:
        """Whether the models up to a size can be found without those beyond it."""
        return True

    @property
    def starts_full(self) -> bool:
        return False

    @abstractmethod
    def search(self, walk: Walk, limit: int, progress: Progress) -> Found: ...

    def check(self, family: Family) -> None:
        family.require_smooth("Stepwise")

    def bind(self, sample: Sample, point_count: int) -> "SelectionFitter":
        if not sample.family.quadratic:
            require_rows(sample, f"Refitting every candidate of a {sample.family!r} model")
        return SelectionFitter(self, Objective(sample, self.spec))


@dataclass(frozen=True)
class Steps(Selection):
    """One term enters or leaves at a time."""

    direction: str

    @property
    def title(self) -> str:
        return "stepwise selection in both directions" if self.direction == "both" else f"{self.direction} selection"

    @property
    def grows(self) -> bool:
        return self.direction == "forward"

    @property
    def starts_full(self) -> bool:
        return self.direction == "backward"

    def search(self, walk: Walk, limit: int, progress: Progress) -> Found:
        if self.starts_full:
            return steps.backward(walk, progress)
        return steps.forward(walk, limit, progress, drops=self.direction == "both")


@dataclass(frozen=True)
class BestSubsets(Selection):
    """The least residual sum of squares at each size."""

    time_limit: float

    @property
    def title(self) -> str:
        return "best subset"

    def check(self, family: Family) -> None:
        if not family.quadratic or family.multiple:
            raise DataError(
                f"BestSubset does not support {family!r}: its bounds hold only for least squares with one response. "
                "Use Stepwise or Lasso."
            )

    def search(self, walk: Walk, limit: int, progress: Progress) -> Found:
        assert isinstance(walk, LeastSquaresWalk)
        return SubsetSearch(walk, limit, self.time_limit, progress).run()


class SelectionFitter(Fitter):
    """A size that no model has stands for the largest model below it.

    A path lists each model once. A fold answers every size of the grid, so that the folds line up.
    """

    axis = SIZE
    method: Selection

    def __init__(self, method: Selection, objective: Objective) -> None:
        super().__init__(method, objective)
        self._terms = Terms(method.hierarchy, objective.scaling.columns)
        self._columns = len(objective.scaling.columns)
        self._forced = int(self._terms.widths[self._terms.forced].sum())
        # Every model leaves a residual degree of freedom.
        self._largest = max(min(self._columns, self.sample.statistics.n - objective.scaling.intercept - 1), 0)
        if method.max_size is not None:
            self._largest = min(self._largest, method.max_size)
        self._is_fold = False
        self._searched_to = -1
        self._path: Solution | None = None
        self._proved: np.ndarray | None = None

    def on(self, sample: Sample) -> Fitter:
        fitter = super().on(sample)
        assert isinstance(fitter, SelectionFitter)
        fitter._is_fold = True
        return fitter

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        return np.arange(max(self._largest, self._forced if self.method.max_size is None else 0) + 1)

    def solve(self, grid: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        stopping = stopping or Stopping()
        largest = int(grid.max())
        self._check(grid)
        if stopping.max_nonzero is not None:
            largest = min(largest, stopping.max_nonzero)
        path = self._searched(min(largest, self._largest) if self.method.grows else self._largest, stopping)
        sizes = SIZE.of(path.points)
        if not len(sizes):
            return path
        if largest < sizes[0] and not self._is_fold:
            raise DataError(
                f"The smallest model has size {sizes[0]}, since columns with penalty_factor 0 are always in."
            )
        wanted = grid[grid <= largest]
        if not self._is_fold:
            wanted = wanted[wanted >= sizes[0]] if len(grid) > 1 else grid
        positions = (np.searchsorted(sizes, wanted, side="right") - 1).clip(0)
        # Where several sizes share a model, the first of them speaks for it.
        kept = slice(None) if self._is_fold else np.unique(positions, return_index=True)[1]
        points = path.points.take(positions[kept])
        if self._proved is not None:
            proved = self._proved[wanted[kept].astype(np.int64).clip(max=len(self._proved) - 1)]
            points = replace(points, facts={**points.facts, "proved": proved})
        if largest < grid.max() and len(grid) > 1:
            return Solution(points, Ending.MAX_NONZERO)
        if path.failure is not None and largest > sizes[-1]:
            return Solution(points.take(slice(leading(wanted[kept] <= sizes[-1]))), path.ending, path.failure)
        return Solution(points, path.ending if largest > sizes[-1] else Ending.COMPLETE)

    def _check(self, grid: np.ndarray) -> None:
        if self._is_fold:
            return
        if (grid % 1).any():
            raise DataError(f"size must be a whole number, not {grid[grid % 1 > 0][0]:g}.")
        if self.method.max_size is not None and grid.max() > self.method.max_size:
            raise DataError(f"size is {grid.max():g}, but the search ends at max_size = {self.method.max_size}.")
        if grid.max() > (count := len(self.sample.statistics.mean)):
            raise DataError(f"size is {grid.max():g}, but the design has {count:,} columns.")

    def _searched(self, limit: int, stopping: Stopping) -> Solution:
        """Every model up to this size. A search is kept, so that all that is said of a path is of the same models."""

        def progress(count: int) -> None:
            stopping.keep(np.zeros(count), lambda: np.zeros(count))

        if self._path is None or limit > self._searched_to:
            found = self.method.search(self._walk(limit), limit, progress)
            refits = [refit for refit in found.refits if refit.size <= limit] or found.refits[:1]
            self._path = self._certified(refits, found.separated)
            self._proved = found.proved
            self._searched_to = limit
        return self._path

    def _walk(self, limit: int) -> Walk:
        objective, method = self.objective, self.method
        if method.starts_full and objective.is_wide:
            raise DataError(
                f"Backward selection starts from all {self._columns:,} columns, which needs more than "
                f'{self.sample.statistics.n:,} rows. Use direction="forward" or "both".'
            )
        size = self._columns if method.starts_full else max(limit, self._forced)
        most = MOST_LEAST_SQUARES if self.family.quadratic else MOST_REFITTED // objective.free_outputs
        most = min(most, MOST_PRODUCTS // max(self._columns, 1))
        if size > most:
            remedy = 'direction="forward" and ' if method.starts_full else ""
            raise DataError(
                f"The {method.title} would reach a model of {size:,} columns; for this data the limit is {most:,}. "
                f"Give {remedy}a smaller max_size, or use Lasso."
            )
        capacity = min(size + int(self._terms.widths.max(initial=0)), self._columns)
        kind = LeastSquaresWalk if self.family.quadratic else LikelihoodWalk
        return kind(objective, self._terms, capacity)

    def _certified(self, refits: list[Refit], separated: Refit | None) -> Solution:
        """The certificate is the refit's largest gradient, on the scale that a lasso has at λ = 0."""
        objective = self.objective
        coordinates = np.unique(np.concatenate([refit.coordinates for refit in refits]))
        theta = np.zeros((len(refits), len(coordinates)))
        for row, refit in enumerate(refits):
            theta[row, np.searchsorted(coordinates, refit.coordinates)] = refit.theta
        zeros = np.zeros(len(refits))
        kkt = self._gradients(coordinates, theta) / objective.solver.scales(zeros)
        points = objective.points([Segment(zeros, coordinates, theta, np.array([r.loss for r in refits]), kkt)])
        facts = {SIZE.name: np.array([refit.size for refit in refits])}
        if any(refit.runaways for refit in refits):
            facts["finite"] = np.array([not refit.runaways for refit in refits])
        points = replace(points, facts=facts)
        if not objective.spec.allow_separation:
            self._warn_of_separation(refits, separated)
        count = leading(kkt <= objective.spec.tol)
        if count == len(refits):
            return Solution(points, Ending.COMPLETE if separated is None else Ending.SATURATED)
        failure = ConvergenceError(
            f"The refit of size {refits[count].size} could not be certified: its KKT residual is {kkt[count]:.2g}, "
            f"above tol = {objective.spec.tol:g}. Its columns may be nearly collinear, or tol below rounding error."
        )
        return Solution(points.take(slice(count)), Ending.UNCERTIFIED, failure)

    def _gradients(self, coordinates: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The largest gradient among each refit's own coordinates, measured afresh."""
        problem = self.objective.solver.problem
        if not len(coordinates):
            return np.zeros(len(theta))
        view = problem.restrict(coordinates)
        rows = 0 if isinstance(problem, MomentProblem) else problem.n * problem.outputs
        parts = parallel.runs(len(theta), 1 + len(theta) * rows // _CERTIFIED_AT_ONCE)
        gradient = np.concatenate([view.evaluate(theta[part])[1] for part in parts])
        return np.abs(gradient).max(axis=1, where=theta != 0, initial=0)

    def _warn_of_separation(self, refits: list[Refit], separated: Refit | None) -> None:
        cause = self.family.unbounded_cause
        if infinite := next((refit for refit in refits if refit.runaways), None):
            warn(
                f"From size {infinite.size} there are models without a finite fit: {cause}. Their deviance and "
                f"predictions are at their limits, but the coefficients of {self._runaway_names(infinite)} are only "
                "large. Merge rare levels, or use Lasso.",
                ConvergenceWarning,
            )
        # With as many columns as rows a perfect fit is no news.
        if separated is not None and not self.objective.is_wide:
            warn(
                f"The path ends before size {separated.size}, where the fit is perfect: {cause}. The coefficients of "
                f"{self._runaway_names(separated)} would grow without limit. Use Lasso or Ridge to keep them finite.",
                ConvergenceWarning,
            )

    def _runaway_names(self, refit: Refit) -> str:
        columns, schema = self.objective.scaling.columns, self.objective.spec.schema
        assert schema is not None
        places = np.unique(np.array(refit.runaways) // self.objective.outputs)
        return some([schema.names[j] for j in columns[places[places < len(columns)]]])

    def degrees_of_freedom(self, points: Points) -> np.ndarray:
        return SIZE.of(points) * float(self.objective.free_outputs)

    def is_unpenalised(self, point: Points) -> bool:
        return False

    def entries(self, path: Points, point: Points, columns: np.ndarray) -> np.ndarray:
        return self._first_positions(path if self._path is None else self._path.points, point, columns)

    def describe(self, point: Points) -> Description:
        facts, notes = {}, ["The size counts columns. The columns of a term enter and leave together."]
        if "proved" in point.facts:
            facts["Search"] = "proved best of its size" if point.facts["proved"][0] else "the best found, not proved"
        if "finite" in point.facts and not point.facts["finite"][0]:
            notes.append(f"Some coefficients would grow without limit, because {self.family.unbounded_cause}.")
        return Description(self.method.title, ["refitted without a penalty"], facts, notes)
