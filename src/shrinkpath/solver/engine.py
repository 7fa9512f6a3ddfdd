"""A sample and a penalty, solved: scaling, the λ grid, early stops, and coefficients in the data's units."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkpath.errors import ConvergenceError
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.lazy import lazy
from shrinkpath.penalties import Penalty, PenaltySpec
from shrinkpath.solver.path import PathSolver, Settings
from shrinkpath.solver.points import NoFiniteFit, Segment, Unsolved
from shrinkpath.solver.samples import Sample, Scaling
from shrinkpath.solver.track import Track

# As in glmnet: ridge's grid starts where this much L1 would let the first column in,
SMALLEST_L1_RATIO = 1e-3
# and an automatic path ends once it explains this share of the deviance.
SATURATED = 0.999

Progress = Callable[[int], object]


@dataclass(frozen=True)
class Specification:
    penalty: PenaltySpec
    intercept: bool = True
    standardize: bool = True
    scale_response: bool = True
    tol: float = 1e-4
    allow_separation: bool = False


@dataclass(frozen=True)
class Solution:
    """The points that were certified, and why the next one was not."""

    track: Track
    failure: ConvergenceError | None = None

    def complete(self) -> Track:
        if self.failure is not None:
            raise self.failure
        return self.track


class Engine:
    # Only the rescaled elastic net has these: a ridge term that does not scale with λ, and a factor on the result.
    fixed_ridge, inflation = 0.0, 1.0
    # Whether a path routinely ends before λ = 0, at a place that depends on the rows.
    ends_early = False

    def __init__(self, sample: Sample, spec: Specification, lambda_count: int = 100) -> None:
        """`lambda_count` says roughly how many λ will be asked for, which decides what is worth preparing."""
        self.sample, self.spec, self.family, self.lambda_count = sample, spec, sample.family, lambda_count
        self.outputs = len(sample.statistics.y_mean) if self.family.multiple else 1
        self.scaling, self.lambda_unit = self._scaling()
        self.penalty, self.strengths = self._penalty()
        # A multinomial lasso with an even number of classes has a flat direction, fixed after solving.
        self.recentres = self.family.multiple and self.family.classifies
        self.medians = self.recentres and spec.penalty.l1_ratio == 1 and not self.penalty.grouped

    @property
    def title(self) -> str:
        penalty = self.spec.penalty
        name = {0: "ridge", 1: "lasso"}.get(penalty.l1_ratio, "elastic net")  # type: ignore[call-overload]
        return (f"group {name}" if penalty.groups is not None and penalty.l1_ratio else name).capitalize()

    @property
    def relaxable(self) -> bool:
        return self.spec.penalty.l1_ratio > 0

    def rules(self) -> dict[str, float]:
        """The λ values that this kind of model can name without a path."""
        return {}

    def lasso_lambdas(self, track: Track) -> np.ndarray:
        """The multiplier of `penalty` at which each point minimises the family's loss."""
        return track.lambdas

    def on(self, sample: Sample) -> "Engine":
        """The same model on other rows, standardised on those rows."""
        return type(self)(sample, replace(self.spec, allow_separation=True), self.lambda_count)

    def _scaling(self) -> tuple[Scaling, float]:
        statistics, penalty, family = self.sample.statistics, self.spec.penalty, self.family
        usable = statistics.deviation > 0
        if penalty.factors is not None:
            usable &= np.isfinite(penalty.factors)
        columns = usable.nonzero()[0]
        if penalty.groups is not None:
            columns = columns[np.argsort(penalty.groups[columns], kind="stable")]
        unit, common = statistics.deviation[columns], 1.0
        if not self.spec.standardize:
            # One unit for all columns leaves the problem as it is, and keeps extreme scales in range.
            common = 1.0 if 1e-3 < unit.max(initial=1e-3) < 1e3 or not len(unit) else unit.max()
            unit = np.full(len(columns), common)
        intercept = self.spec.intercept and family.has_intercept
        center = statistics.mean[columns] if intercept or not family.has_intercept else np.zeros(len(columns))
        level = statistics.y_mean if intercept and family.quadratic else np.zeros(self.outputs)
        return Scaling(columns, center, unit, intercept, level), 1 / common

    @property
    def response_scale(self) -> float:
        """The c that divides the ridge penalty."""
        if not (self.family.quadratic and self.spec.scale_response) or self.family.multiple:
            return 1.0
        statistics = self.sample.statistics
        return float(np.hypot(statistics.y_deviation[0], statistics.y_mean[0] - self.scaling.level[0])) or 1.0

    def _penalty(self) -> tuple[Penalty, np.ndarray]:
        """The penalty on the solver's coordinates, and each block's L1 weight if l1_ratio were 1."""
        spec, (columns, _, unit, intercept, _), outputs = self.spec.penalty, self.scaling, self.outputs
        count, size = len(columns), len(columns) + intercept
        factors, (lower, upper) = np.zeros(size), np.full((2, size), np.inf)
        factors[:count] = self.lambda_unit * (1 if spec.factors is None else spec.factors[columns])
        lower = -lower
        for bounds, given in ((lower, spec.lower), (upper, spec.upper)):
            if given is not None:
                bounds[:count] = given[columns] * unit
        strengths, starts = factors, np.arange(size + 1)
        if spec.groups is not None:
            groups = spec.groups[columns]
            starts = np.concatenate([np.diff(groups, prepend=-1).nonzero()[0], starts[count:]])
            sizes = np.bincount(spec.groups, None if spec.factors is None else np.isfinite(spec.factors))
            strengths = (factors * np.sqrt(np.append(sizes[groups], np.ones(size - count))))[starts[:-1]]
            factors = factors[starts[:-1]]
        if outputs > 1:
            lower, upper, starts = lower.repeat(outputs), upper.repeat(outputs), starts * outputs
            if not self.family.grouped and spec.groups is None:
                factors, strengths, starts = (
                    factors.repeat(outputs),
                    strengths.repeat(outputs),
                    np.arange(len(lower) + 1),
                )
        l2 = factors * ((1 - spec.l1_ratio) * self.lambda_unit / self.response_scale)
        bounded = spec.lower is not None or spec.upper is not None
        return Penalty(Blocks(starts, strengths * spec.l1_ratio, l2, lower, upper), bounded), strengths

    @lazy
    def solver(self) -> PathSolver:
        statistics, family = self.sample.statistics, self.family
        if family.quadratic:
            guess = np.zeros(self.outputs)
            unit = float(np.hypot(statistics.y_deviation, statistics.y_mean - self.scaling.level).max())
        else:
            guess = family.null_intercept(statistics.y_mean, self.sample.labels) - statistics.offset_mean
            unit = family.gradient_unit(statistics.y_mean, statistics.y_deviation)
        margin = 1 / self.outputs if self.medians and self.outputs % 2 == 0 else 1.0
        intercepts = guess if self.scaling.intercept else guess[:0]
        settings = Settings(
            self.spec.tol, intercepts, unit, self.lambda_unit, self.spec.standardize, margin, self.spec.allow_separation
        )
        try:
            return PathSolver(self.sample.problem(self.scaling, self.lambda_count), self.penalty, settings)
        except Unsolved:
            raise ConvergenceError(
                "The loss of the null model is not finite. Check the size of the response, and that the "
                "offset is on the scale of the linear predictor (log(exposure), not exposure)."
            ) from None

    @property
    def null_loss(self) -> float:
        return self.solver.null.loss

    def explained(self, loss: np.ndarray) -> np.ndarray:
        """The share of the null deviance that these losses explain."""
        noise = 1e-13 * self.solver.settings.gradient_unit * (not self.family.quadratic)
        return 1 - loss / self.null_loss if self.null_loss > noise else np.zeros(len(loss))

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        """The automatic λ values. Just 0 if no penalised column can improve the fit."""
        spec = self.spec.penalty
        largest = self.solver.entry_lambda(self.strengths * max(spec.l1_ratio, SMALLEST_L1_RATIO))
        if largest == 0:
            return np.zeros(1)
        if min_ratio is None:
            p = len(self.sample.statistics.mean) if spec.factors is None else np.isfinite(spec.factors).sum()
            min_ratio = 0.01 if self.sample.statistics.n < p else 1e-4
        return largest * min_ratio ** (np.arange(count) / max(count - 1, 1))

    def solve(
        self,
        lambdas: np.ndarray,
        *,
        near: Track | None = None,
        stops_early: bool = False,
        max_nonzero: int | None = None,
        progress: Progress | None = None,
    ) -> Solution:
        """Fit decreasing λ values, starting from the one point of `near` if it is given."""
        solver, runs, explained, failure = self.solver, [], [], None  # type: PathSolver, list[Segment], list[float], ConvergenceError | None

        def keep(run: Segment) -> bool:
            count = self._points_before_stop(run, explained) if stops_early and solver.start.loss > 0 else None
            going = count is None
            if max_nonzero is not None:
                sizes = [len(np.unique(run.coordinates[row != 0] // self.outputs)) for row in run.theta[:count]]
                intercepts = run.theta[:count, run.coordinates >= len(self.scaling.columns) * self.outputs]
                over = (np.array(sizes) - intercepts.any(axis=1) > max_nonzero).nonzero()[0]
                count, going = (over[0], False) if len(over) else (count, going)
            runs.append(run if going else run.take(slice(count)))
            if progress is not None:
                progress(len(run.lambdas))
            return going

        try:
            start = None if near is None else solver.point_at(float(near.lambdas[0]), self.theta(near)[0])
            solver.solve(lambdas, keep, start)
        except Unsolved as error:
            failure = ConvergenceError(self._diagnosis(error))
        return Solution(self.track(runs), failure)

    def _points_before_stop(self, run: Segment, explained: list[float]) -> int | None:
        """glmnet's rules, except where bounds or unpenalised columns make a path flat that will rise."""
        start = self.solver.start.loss
        base = self.null_loss if start > 0.1 * self.null_loss else start
        for count, share in enumerate((1 - run.loss / base).tolist(), 1):
            explained.append(share)
            if len(explained) < 5:
                continue
            risen = share - explained[0] > 100 * (share - explained[-2]) and not self.penalty.bounded
            if share > SATURATED or (risen and self.family.has_levelled_off(explained)):
                return count
        return None

    def _diagnosis(self, error: Unsolved) -> str:
        if isinstance(error, NoFiniteFit):
            return (
                f"There is no finite fit without a penalty: {self.family.unbounded_cause}. "
                "Use a positive lambda, and positive penalty factors for the columns involved."
            )
        causes = [] if self.family.quadratic else [self.family.unbounded_cause]
        causes.append("columns are nearly collinear" if self.spec.standardize else "columns differ vastly in scale")
        causes += ["tol is below rounding error"] * (self.spec.tol < 1e-7)
        return (
            f"The fit at lambda = {error.lam:.6g} could not be certified: its KKT residual is {error.kkt:.2g}, "
            f"above tol = {self.spec.tol:g}. Likely causes: {'; '.join(causes)}."
        )

    def theta(self, track: Track) -> np.ndarray:
        """Points in the solver's coordinates."""
        columns, center, unit, intercept, level = self.scaling
        slopes = track.widened(np.arange(len(self.sample.statistics.mean))).slopes[..., columns]
        theta = slopes * unit
        if intercept:
            theta = np.concatenate([theta, (track.intercepts - level + slopes @ center)[..., None]], axis=2)
        theta = theta.transpose(0, 2, 1).reshape(len(track), -1)
        return theta.clip(self.penalty.blocks.lower, self.penalty.blocks.upper) if self.penalty.bounded else theta

    def track(self, runs: list[Segment], remeasure: bool = True) -> Track:
        """Points in the data's units."""
        (columns, center, unit, intercept, level), outputs = self.scaling, self.outputs
        used = np.zeros(len(columns) + 1, bool)
        for run in runs:
            used[run.coordinates[run.theta.any(axis=0)] // outputs] = True
        chosen = used[:-1].nonzero()[0]
        if self.spec.penalty.groups is not None:
            chosen = chosen[np.argsort(columns[chosen])]
        # Unused columns land in a spare place at the end.
        places = np.full(len(used), len(chosen) + 1)
        places[chosen], places[-1] = np.arange(len(chosen)), len(chosen)
        lambdas, loss, kkt = (np.concatenate([[], *(run[field] for run in runs)]) for field in (0, 3, 4))
        theta, first = np.zeros((len(lambdas), outputs, len(chosen) + 2)), 0
        for run in runs:
            column, output = np.divmod(run.coordinates, outputs)
            theta[first : first + len(run.lambdas), output, places[column]] = run.theta
            first += len(run.lambdas)
        standardized = theta[..., :-2]
        if self.recentres:
            self._recentre(standardized, lambdas, columns[chosen], unit[chosen])
        slopes = standardized / unit[chosen]
        for bounds in (self.spec.penalty.lower, self.spec.penalty.upper):
            if bounds is not None:
                own = bounds[columns[chosen]]
                slopes = np.where(standardized == own * unit[chosen], own, slopes)
        intercepts = theta[..., -2] + level - slopes @ center[chosen] if intercept else theta[..., -2]
        if self.recentres:
            intercepts = intercepts - intercepts.mean(axis=1, keepdims=True)
        track = Track(lambdas, columns[chosen], slopes, intercepts, loss, kkt)
        return self.measured(track) if remeasure and self.solver.settings.margin < 1 and len(track) else track

    def _recentre(self, theta: np.ndarray, lambdas: np.ndarray, columns: np.ndarray, unit: np.ndarray) -> None:
        """Choose among equivalent multinomial fits as glmnet does: rows of median 0 for the lasso, else sum 0."""
        spec = self.spec.penalty
        shift = np.median(theta, axis=1) if self.medians else np.zeros_like(theta[:, 0])
        free = np.zeros(len(columns), bool) if spec.factors is None else spec.factors[columns] == 0
        if not self.medians:  # at a positive λ the penalty has chosen
            free = free | (lambdas == 0)[:, None]
        shift = np.where(free, theta.mean(axis=1), shift)
        lower, upper = (
            sign * np.inf if bounds is None else bounds[columns] * unit
            for sign, bounds in ((-1, spec.lower), (1, spec.upper))
        )
        theta -= shift.clip(theta.max(axis=1) - upper, theta.min(axis=1) - lower)[:, None]
        theta.clip(lower, upper, out=theta)

    def measured(self, track: Track) -> Track:
        """The same points with their loss and certificate computed afresh."""
        parts = []
        for first in range(0, len(track), 16):
            part = track.take(slice(first, first + 16))
            theta = self.theta(part)
            coordinates = np.flatnonzero(theta.any(axis=0))
            parts.append(self.solver.certify(part.lambdas, coordinates, theta.take(coordinates, axis=1)))
        return replace(track, loss=np.concatenate([p.loss for p in parts]), kkt=np.concatenate([p.kkt for p in parts]))
