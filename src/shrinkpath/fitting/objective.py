"""A sample and a penalty as the solver takes them, and the solver's answers in the data's units."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from shrinkpath.data.points import Points
from shrinkpath.data.samples import LikelihoodSample, Sample
from shrinkpath.data.scaling import Scaling
from shrinkpath.data.schema import Schema
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.families.huber import net_response
from shrinkpath.fitting import failures
from shrinkpath.fitting.identification import Identification
from shrinkpath.fitting.pilot import with_learnt_family
from shrinkpath.fitting.remaining_signal import signal_remains
from shrinkpath.fitting.stopping import EarlyStop, Solution, Stopping
from shrinkpath.lazy import lazy
from shrinkpath.penalties import Penalty
from shrinkpath.penalties.elastic_net import Coordinates, ElasticNetPenalty
from shrinkpath.solver import huber
from shrinkpath.solver.path import PathSolver, Settings
from shrinkpath.solver.points import NoFiniteFit, Segment, Unsolved

# A null loss below this share of one row's gradient is rounding error.
_NEGLIGIBLE_LOSS = 1e-13
# Where unpenalised columns leave less than this share of the null loss, a path's gains are measured from there.
_MOSTLY_EXPLAINED = 0.1
# With more columns than this share of the rows, a path can reach the outliers.
_CAN_FIT_OUTLIERS = 0.5
# Points are certified afresh this many at a time.
_CERTIFIED_AT_ONCE = 16
# The curvature of a typical column is the mean over this many.
_CURVATURE_COLUMNS = 50


@dataclass(frozen=True)
class Specification:
    """Everything about the objective but the rows."""

    penalty: ElasticNetPenalty
    intercept: bool = True
    standardize: bool = True
    scale_response: bool = True
    tol: float = 1e-4
    schema: Schema | None = None  # names the columns, and groups them into terms
    allow_separation: bool = False  # accept coefficients that would grow without limit, once they meet `tol`

    def for_training_set(self) -> "Specification":
        """A subset of the rows may be separable by chance. Its large coefficients still predict."""
        return replace(self, allow_separation=True)


class Objective:
    """Mean loss + λ × penalty, on standardised columns."""

    def __init__(self, sample: Sample, spec: Specification, lambda_count: int = 100) -> None:
        """`lambda_count` says roughly how many λ will be asked for, which decides what is worth preparing."""
        if sample.family.needs_pilot:
            sample = with_learnt_family(sample, spec, Objective)
        self.sample, self.spec, self.family, self.lambda_count = sample, spec, sample.family, lambda_count
        self.scaling = Scaling.of(
            sample.statistics,
            self.family,
            intercept=spec.intercept,
            standardize=spec.standardize,
            included=spec.penalty.included,
            groups=spec.penalty.groups,
        )
        self.outputs = self.scaling.outputs
        self.penalty = spec.penalty.on(self.coordinates)
        self._identification = None
        if self.family.redundant_outputs:
            self._identification = Identification(spec.penalty, self.scaling, self.penalty.grouped)

    @lazy
    def coordinates(self) -> Coordinates:
        scaling, family = self.scaling, self.family
        # As glmnet does for least squares, a single response is scaled. That frees the ridge part from its units.
        scaled = self.spec.scale_response and not family.multiple
        return Coordinates(
            scaling.columns,
            scaling.unit,
            scaling.penalty_scale,
            scaling.intercept,
            scaling.outputs,
            family.grouped,
            self.coefficient_unit if scaled else 1.0,
        )

    @property
    def coefficient_unit(self) -> float:
        """The size of a large standardised coefficient: that of y for least squares, and 1 on a link's own scale."""
        if self.family.quadratic:
            return self._response_size or 1.0
        return self.family.coefficient_unit(self.sample.statistics.y_deviation)

    @lazy
    def _response_size(self) -> float:
        statistics = self.sample.statistics
        return float(np.hypot(statistics.y_deviation, statistics.y_mean - self.scaling.level).max())

    def with_mix(self, l1_ratio: float) -> Penalty:
        """The penalty with another share of lasso."""
        return replace(self.spec.penalty, l1_ratio=l1_ratio).on(self.coordinates)

    @property
    def free_outputs(self) -> int:
        """The linear predictors of a row that the loss can tell apart."""
        return self.outputs - self.family.redundant_outputs

    @property
    def intercept_count(self) -> int:
        return self.free_outputs if self.scaling.intercept else 0

    @property
    def observations(self) -> int:
        return self.sample.statistics.n * self.free_outputs

    @property
    def is_wide(self) -> bool:
        """Whether the unpenalised fit would leave no residual degrees of freedom."""
        return len(self.scaling.columns) + self.scaling.intercept >= self.sample.statistics.n

    @lazy
    def solver(self) -> PathSolver:
        statistics, family, spec = self.sample.statistics, self.family, self.spec
        family.require_smooth("This method")
        if family.quadratic:
            intercepts = np.zeros(self.outputs)
            gradient_unit = self._response_size
        else:
            intercepts = family.null_intercept(statistics.y_mean, self.sample.labels) - statistics.offset_mean
            gradient_unit = family.gradient_unit(statistics.y_mean, statistics.y_deviation)
        if family.largest_slope is not None and (rows := self.sample.in_memory) is not None:
            intercepts[0] = huber.location(net_response(rows.outcome), rows.weights, family.largest_slope)
        settings = Settings(
            tol=spec.tol,
            intercepts=intercepts if self.scaling.intercept else intercepts[:0],
            gradient_unit=gradient_unit,
            # The least that λ = 1 balances in any column, so that the certificate holds for each in its own units.
            lambda_unit=float(self.scaling.penalty_scale.min(initial=1)),
            standardized=spec.standardize or spec.penalty.groups is None,
            margin=1.0 if self._identification is None else self._identification.margin,
            allow_separation=spec.allow_separation,
        )
        try:
            return PathSolver(self.sample.problem(self.scaling, self.lambda_count), self.penalty, settings)
        except Unsolved as error:
            raise self.failure(error) from None

    def failure(self, error: Unsolved) -> ConvergenceError:
        """The solver's failure, in the user's terms."""
        if not isinstance(error, NoFiniteFit):
            return failures.uncertified(error, self.family, self.spec.standardize, self.spec.tol)
        places = np.unique(error.coordinates // self.outputs)
        columns = self.scaling.columns[places[places < len(self.scaling.columns)]]
        names = [] if self.spec.schema is None else [self.spec.schema.names[j] for j in columns]
        return failures.no_finite_fit(self.family, names, not self.spec.penalty.penalised(columns).any())

    def with_tolerance(self, tol: float) -> "Objective":
        """The same objective, sharing the work that is already done."""
        other = copy.copy(self)
        other.spec = replace(self.spec, tol=tol)
        other.solver = self.solver.with_tolerance(tol)
        return other

    def __getstate__(self) -> dict:
        large = ("solver", "simplex")  # these are rebuilt on demand
        return {name: value for name, value in vars(self).items() if name not in large}

    @property
    def null_loss(self) -> float:
        return self.solver.null.loss

    def explained(self, loss: np.ndarray) -> np.ndarray:
        """The share of the null deviance that these losses explain."""
        floor = 0.0 if self.family.quadratic else _NEGLIGIBLE_LOSS * self.solver.settings.gradient_unit
        return 1 - loss / self.null_loss if self.null_loss > floor else np.zeros(len(loss))

    @lazy
    def outlier_loss(self) -> float:
        """For a loss that is straight far out: the part that says nothing of the noise, by the unpenalised fit."""
        if self.family.largest_slope is None:
            return 0.0
        statistics = self.sample.statistics
        if len(self.scaling.columns) > _CAN_FIT_OUTLIERS * statistics.n:
            raise DataError(
                f"An information criterion is not supported for {self.family!r} with fewer than two rows for each "
                "column, because it would reward a fit of the outliers. Choose lambda by cross-validation."
            )
        full = self.solve(np.zeros(1)).complete()
        noise = cast(LikelihoodSample, self.sample).pearson_statistic(full)
        return float(full.loss[0] - noise / (2 * statistics.weight))

    @lazy
    def null_curvature(self) -> float:
        """The second derivative of the loss in a typical coefficient, at the null model."""
        null, penalised = self.solver.null.theta, len(self.scaling.columns) * self.outputs
        coordinates = np.union1d(np.arange(min(penalised, _CURVATURE_COLUMNS)), np.flatnonzero(null))
        hessian = self.solver.problem.restrict(coordinates).hessian(null[coordinates])
        return float(hessian.diagonal()[coordinates < penalised].mean())

    def solve(self, lambdas: np.ndarray, near: Points | None = None, stopping: Stopping | None = None) -> Solution:
        """Fit decreasing λ values, starting from the one point of `near` if it is given."""
        solver = self.solver
        stopping = stopping or Stopping()
        early_stop = self._early_stop() if stopping.early else None
        segments: list[Segment] = []

        def keep(segment: Segment) -> bool:
            count = stopping.keep(segment.loss, partial(self._nonzero, segment), early_stop)
            segments.append(segment if count == len(segment.lambdas) else segment.take(slice(count)))
            return stopping.ending is None

        failure = None
        try:
            start = None if near is None else solver.point_at(float(near.lambdas[0]), self.theta(near)[0])
            if self.family.largest_slope is None:
                solver.solve(lambdas, keep, start)
            else:
                huber.solve(solver, self.family.largest_slope, lambdas, keep, start)
        except Unsolved as error:
            failure = self.failure(error)
        points = self.points(segments)
        if self._identification is not None and self._identification.moves_certificate and len(points):
            points = self.certified(points)
        return stopping.conclude(points, failure)

    def signal_remains(self, point: Points) -> bool:
        """Whether a smaller λ could still lower the loss significantly."""
        return signal_remains(self, point)

    def _early_stop(self) -> EarlyStop | None:
        start = self.solver.start.loss
        if not start > 0:
            return None
        base = self.null_loss if start > _MOSTLY_EXPLAINED * self.null_loss else start
        return EarlyStop(base, None if self.penalty.bounded else self.family.has_levelled_off)

    def _nonzero(self, segment: Segment) -> np.ndarray:
        columns = segment.coordinates // self.outputs
        is_slope = columns < len(self.scaling.columns)
        return np.array([len(np.unique(columns[is_slope & (theta != 0)])) for theta in segment.theta])

    def theta(self, points: Points) -> np.ndarray:
        """Points in the solver's coordinates."""
        return self.penalty.clip(self.scaling.to_solver(points))

    def points(self, segments: list[Segment]) -> Points:
        """The solver's segments in the data's units."""
        scaling = self.scaling
        places, theta, intercepts = self._gathered(segments)
        lambdas = np.concatenate([[], *(segment.lambdas for segment in segments)])
        if self._identification is not None:
            theta = self._identification.shifted(places, theta, lambdas)
        columns = scaling.columns[places]
        coefs = scaling.coefs_in_data_units(places, theta)
        for bounds in (self.spec.penalty.lower, self.spec.penalty.upper):
            if bounds is not None:  # a coefficient at its bound is reported as exactly that
                coefs = np.where(theta == bounds[columns] * scaling.unit[places], bounds[columns], coefs)
        intercepts = scaling.intercepts_in_data_units(places, coefs, intercepts)
        if self._identification is not None:
            intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
        loss = np.concatenate([[], *(segment.loss for segment in segments)])
        kkt = np.concatenate([[], *(segment.kkt for segment in segments)])
        return Points(lambdas, columns, coefs, intercepts, loss, kkt)

    def _gathered(self, segments: list[Segment]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The places of the columns that are ever nonzero, θ on them by point and output, and the intercepts."""
        columns, outputs = self.scaling.columns, self.outputs
        used = np.zeros(len(columns) + 1, bool)
        for segment in segments:
            used[segment.coordinates[segment.theta.any(axis=0)] // outputs] = True
        places = np.flatnonzero(used[:-1])
        if self.spec.penalty.groups is not None:
            places = places[np.argsort(columns[places])]
        # After the used columns come a slot for the intercept, and one that takes the zeros of all others.
        intercept_slot = len(places)
        slots = np.full(len(used), intercept_slot + 1)
        slots[places] = np.arange(len(places))
        slots[-1] = intercept_slot
        theta = np.zeros((sum(len(segment.lambdas) for segment in segments), outputs, intercept_slot + 2))
        first = 0
        for segment in segments:
            column, output = np.divmod(segment.coordinates, outputs)
            theta[first : first + len(segment.lambdas), output, slots[column]] = segment.theta
            first += len(segment.lambdas)
        return places, theta[..., :intercept_slot], theta[..., intercept_slot]

    def certified(self, points: Points) -> Points:
        """The same points with their loss and certificate computed afresh."""
        segments = []
        for first in range(0, len(points), _CERTIFIED_AT_ONCE):
            some = points[first : first + _CERTIFIED_AT_ONCE]
            theta = self.theta(some)
            coordinates = np.flatnonzero(theta.any(axis=0))
            segments.append(self.solver.certify(some.lambdas, coordinates, theta.take(coordinates, axis=1)))
        loss = np.concatenate([segment.loss for segment in segments])
        return replace(points, loss=loss, kkt=np.concatenate([segment.kkt for segment in segments]))
