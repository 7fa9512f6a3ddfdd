"""Picking one point of a path: by its position, by a criterion or a rule, or by a constraint."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.points import Points
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.fitting.method import LAMBDA, SIZE, Fitter
from shrinkpath.fitting.paths import GridRequest, next_stretch, searched, solve_path
from shrinkpath.fitting.stopping import Solution
from shrinkpath.inference import constrained, criteria, discoveries
from shrinkpath.inference.criteria import Criteria, Score
from shrinkpath.inferences import Inference
from shrinkpath.lazy import lazy

# glmnet's names for the choices of cross-validation.
_GLMNET_RULES = {"lambda.min": "min", "lambda.1se": "1se", "lambda_min": "min", "lambda_1se": "1se"}


class Choice(NamedTuple):
    """A point, how it was picked, and the path that leads to it."""

    point: Points
    chosen_by: str
    path: Points


def refuse_glmnet_spelling(rule: object) -> None:
    if isinstance(rule, str) and rule in _GLMNET_RULES:
        raise DataError(f'Unknown rule {rule!r}. Write "{_GLMNET_RULES[rule]}", as in cv.at("{_GLMNET_RULES[rule]}").')


class Selector:
    """A solved path with its training problem. `request` says whether a rule may look past the path's end."""

    def __init__(self, data: Dataset, fitter: Fitter, solution: Solution, request: GridRequest) -> None:
        self.data, self.fitter, self.solution, self.request = data, fitter, solution, request
        self.points = solution.points

    @property
    def axis(self) -> pd.Index:
        """The points' positions, under the axis's name."""
        return pd.Index(self.fitter.axis.of(self.points), name=self.fitter.axis.name, copy=True)

    @lazy
    def df(self) -> np.ndarray:
        with self.data.working():
            return self.fitter.degrees_of_freedom(self.points)

    @lazy
    def criteria(self) -> Criteria:
        self.fitter.require(Inference.CRITERIA)
        return Criteria(self.fitter.objective, self._pilot, unshrunken=self.fitter.axis == SIZE)

    def criterion(self, name: str) -> np.ndarray:
        """At the path's own points."""
        with self.data.working():
            return self.criteria.values(name, self.points, self.df)

    def _df_of(self, points: Points) -> np.ndarray:
        return self.df if points is self.points else self.fitter.degrees_of_freedom(points)

    def _minimum(self, score: Score, resolution: float | None) -> tuple[Points, Points]:
        """The point with the smallest score, and the path as far as the search for it went."""

        def scores_of(points: Points) -> np.ndarray:
            return score(points, self._df_of(points))

        if self.request.open_ended:
            path, scores = searched(self.fitter, self._search_start, scores_of, resolution)
        else:
            path, scores = self.solution, scores_of(self.points)
        return path.points.take([int(np.where(np.isnan(scores), np.inf, scores).argmin())]), path.points

    def _pilot(self, score: Score) -> tuple[Points, float]:
        point, _ = self._minimum(score, criteria.resolution("aicc"))
        return point, float(self._df_of(point)[0])

    def false_discoveries(self, points: Points) -> pd.DataFrame:
        if reason := discoveries.why_not(self.fitter):
            raise DataError(f"This path has no marginal false discovery rate, because {reason}.")
        with self.data.working():
            return discoveries.false_discoveries(self.fitter, points)

    @lazy
    def norms(self) -> np.ndarray:
        return constrained.penalty_norm(self.fitter.objective, self.points)

    @lazy
    def full_norm(self) -> float:
        """The norm at the end of the whole path: the unpenalised fit's."""
        with self.data.working():
            exact = self.fitter.lambdas_at(np.ones(1)) is not None
            end = self._at_position(0.0) if exact else constrained.unpenalised_point(self.fitter)
            return float(constrained.penalty_norm(self.fitter.objective, end)[0])

    def choose(self, at: float | str | None, **constraints: float | None) -> Choice:
        """The point that exactly one of a position or a rule, `size`, `norm`, `fraction`, `df` and `mfdr` picks."""
        axis = self.fitter.axis
        given = [(name, value) for name, value in [(axis.name, at), *constraints.items()] if value is not None]
        if len(given) != 1:
            others = "such as size=6" if axis == SIZE else "norm, fraction, df and mfdr"
            raise DataError(f"Give exactly one of a {axis.name} or a rule, {others}.")
        if isinstance(at, str):
            return self._by_rule(at)
        ((name, value),) = given
        value = options.number(name, value, 0, 1 if name in ("fraction", "mfdr") else np.inf)
        if name == axis.name:
            position = options.count(name, value, 0) if axis == SIZE else value
            return Choice(self._at_position(position), "given", self.points)
        if name == SIZE.name:
            raise DataError("size is for paths that are indexed by size. Here use df=, or max_nonzero in path().")
        if name == "mfdr":
            return self._at_mfdr(value)
        self.fitter.require(Inference.CONSTRAINT)
        find = {"norm": self._at_norm, "fraction": self._at_fraction, "df": self._at_df}[name]
        with self.data.working():
            return Choice(find(value), f"{name} = {value:g}", self.points)

    def _at_position(self, position: float) -> Points:
        positions = self.fitter.axis.of(self.points)
        passed = np.flatnonzero(positions >= position if self.fitter.axis == LAMBDA else positions <= position)
        near = self.points.take(passed[-1:]) if len(passed) else None
        if near is not None and positions[passed[-1]] == position:
            return near
        with self.data.working():
            return self.fitter.solve(np.array([position]), near).complete()

    @lazy
    def _search_start(self) -> Solution:
        """The path itself, unless a search begins on another grid."""
        request, fitter = self.request, self.fitter
        if fitter.search_grid(1, None)[0] == fitter.grid(1, None)[0]:
            return self.solution
        return solve_path(fitter, request, searching=True)

    def _by_rule(self, rule: str) -> Choice:
        refuse_glmnet_spelling(rule)
        if rule not in criteria.NAMES:
            if rule not in (rules := self.fitter.rules()):
                known = ", ".join(map(repr, [*criteria.NAMES, *rules]))
                raise DataError(f'Unknown rule {rule!r}. A path has {known}; "min" and "1se" need cv().')
            return Choice(self._at_position(rules[rule]), rule, self.points)
        with self.data.working():
            point, path = self._minimum(partial(self.criteria.values, rule), criteria.resolution(rule))
        return Choice(point, rule, path)

    def _at_mfdr(self, rate: float) -> Choice:
        path = self.points
        rates = self.false_discoveries(path)["mfdr"].to_numpy()
        with self.data.working():
            while self.request.open_ended and (stretch := next_stretch(self.fitter, path, improving=False)):
                path = Points.join([path, stretch])
                rates = np.concatenate([rates, self.false_discoveries(stretch)["mfdr"]])
        allowed = np.flatnonzero(rates <= rate)
        if not len(allowed):
            raise DataError(f"No point of this path has a marginal false discovery rate of {rate:g} or less.")
        return Choice(path.take(allowed[-1:]), f"mfdr = {rate:g}", path)

    def _at_norm(self, norm: float) -> Points:
        fitter = self.fitter
        if fitter.lambdas_at(np.ones(1)) is not None:
            return self._at_fraction(min(norm / (self.full_norm or 1), 1))
        return constrained.point_where(
            fitter, self.points, self.norms, lambda point: constrained.penalty_norm(fitter.objective, point), norm
        )

    def _at_fraction(self, fraction: float) -> Points:
        if (exact := self.fitter.lambdas_at(np.array([fraction]))) is not None:
            return self._at_position(float(exact[0]))
        norm = fraction * self.full_norm
        return self._at_position(0.0) if fraction == 1 else self._at_norm(norm)

    def _at_df(self, df: float) -> Points:
        # A count moves in steps, and a root finder needs a change of sign at the step.
        counts = not self.fitter.objective.penalty.has_curvature and not (self.df % 1).any()
        limit = np.floor(df) + 0.5 if counts else df
        return constrained.point_where(self.fitter, self.points, self.df, self.fitter.degrees_of_freedom, limit)

    def places(self, x: str | None) -> pd.Series:
        """Where each point lies on a plot's horizontal axis, under that axis's label."""
        axis = self.axis
        norm = "L1 norm" if self.fitter.objective.spec.penalty.selects else "squared L2 norm"
        if x is None or x == axis.name:
            return pd.Series(axis)
        if x == "deviance":
            return pd.Series(self.fitter.explained(self.points), name="share of deviance explained")
        if self.fitter.axis == SIZE:
            raise DataError(f'x must be "size" or "deviance", not {x!r}.')
        if x == "norm":
            return pd.Series(self.norms, name=norm)
        if x == "fraction":
            try:
                return pd.Series(self.norms / (self.full_norm or 1), name=f"fraction of the final {norm}")
            except (DataError, ConvergenceError):  # wide or separated data have no unpenalised fit
                return pd.Series(self.norms / (self.norms.max() or 1), name=f"fraction of the path's largest {norm}")
        raise DataError(f'x must be "{axis.name}", "norm", "fraction" or "deviance", not {x!r}.')
