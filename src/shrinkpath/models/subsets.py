"""Stepwise and best-subset selection."""

from dataclasses import replace
from typing import Any

import numpy as np

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.fitting.objective import Specification
from shrinkpath.fitting.paths import GridRequest
from shrinkpath.methods.subsets.method import BestSubsets, Steps
from shrinkpath.methods.subsets.terms import Hierarchy
from shrinkpath.models.model import DEFAULT_POINTS, Model
from shrinkpath.models.regression import model_class

_DIRECTIONS = ("forward", "backward", "both")


@model_class
class _BySize(Model):
    """A model whose path holds an unpenalised fit for each number of columns."""

    max_size: int | None = None

    def _search_options(self, spec: Specification) -> tuple[Specification, Hierarchy, int | None]:
        name, penalty = type(self).__name__, spec.penalty
        if penalty.bounded:
            raise DataError(f"{name} does not support bounds: its models are plain refits. Use Lasso.")
        factors = np.ones(0) if penalty.factors is None else penalty.factors
        if len(np.unique(factors[(factors > 0) & (factors < np.inf)])) > 1:
            raise DataError(
                f"{name} has no penalty to weight. Give penalty_factor 0 for a column that is always in, "
                "infinity for one that never is, and 1 for the others."
            )
        hierarchy = Hierarchy.of(self._data.schema, penalty)
        max_size = None if self.max_size is None else options.count("max_size", self.max_size, 0)
        # A refit does not depend on the columns' units.
        return replace(spec, penalty=hierarchy.as_penalty(penalty), standardize=True), hierarchy, max_size

    def _grid_request(
        self, lambdas: Any, n_lambdas: int | None, min_ratio: float | None, max_nonzero: int | None
    ) -> GridRequest:
        if lambdas is not None or min_ratio is not None or n_lambdas not in (None, DEFAULT_POINTS):
            raise DataError(
                f"{type(self).__name__} does not support lambdas, n_lambdas or min_ratio: its path is indexed by size. "
                "Limit that with max_size or max_nonzero."
            )
        max_nonzero, schema = options.max_nonzero(max_nonzero), self._data.schema
        limits = [schema.p, self._data.sample.statistics.n, self.max_size, max_nonzero]
        count = min(int(limit) for limit in limits if limit is not None)
        return GridRequest(None, count, max_nonzero=max_nonzero, stops_early=False, open_ended=False)


@model_class
class Stepwise(_BySize):
    """Selection by steps, for any smooth family. Each step moves the whole term that leaves the smallest AIC.

    The path is indexed by size, the number of columns: `path.at(size=6)`, `path.at("bic")`, `cv.at("1se")`.

    Options:
        direction: "forward" from the null model, "backward" from the full one, or "both": forward, dropping a term
            whenever that is the better move.
        max_size: the most columns in a model.
        penalty_factor: 0 keeps a column in every model, and infinity keeps it out.
        groups: columns that move together, as those of one term do.

    See `Model` for the other options. There are no bounds.
    """

    direction: str = "forward"

    def _method(self, spec: Specification) -> Steps:
        if not isinstance(self.direction, str) or self.direction not in _DIRECTIONS:
            raise DataError(f'direction must be "forward", "backward" or "both", not {self.direction!r}.')
        return Steps(*self._search_options(spec), self.direction)


@model_class
class BestSubset(_BySize):
    """The least-squares model of each size that fits best, by branch and bound. `path.table` says which are `proved`.

    Options:
        max_size: the most columns in a model.
        time_limit: the seconds that one search may take. Each fold of a cross-validation has its own search.

    See `Stepwise` for sizes, `penalty_factor` and `groups`, and `Model` for the other options.
    """

    time_limit: float = 60

    def _method(self, spec: Specification) -> BestSubsets:
        seconds = self.time_limit
        if seconds != np.inf:
            seconds = options.number("time_limit", seconds, 0, np.inf, open_ends=True)
        return BestSubsets(*self._search_options(spec), seconds)
