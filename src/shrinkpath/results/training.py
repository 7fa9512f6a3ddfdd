"""A solved point together with its training problem, from which an Estimate is made."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from shrinkpath.data.dataset import Dataset
from shrinkpath.data.points import Points
from shrinkpath.data.samples import require_rows
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.families import Family
from shrinkpath.families.concordance import concordance
from shrinkpath.fitting import relaxation
from shrinkpath.fitting.degrees_of_freedom import refit_degrees_of_freedom
from shrinkpath.fitting.method import Fitter
from shrinkpath.inference import classical, discoveries
from shrinkpath.resampling.splits import cluster_codes
from shrinkpath.results.effect_grids import effects_of
from shrinkpath.results.effects import Effects
from shrinkpath.results.estimate import Estimate, Findings, HeldOut


class Origin(NamedTuple):
    """Where a point came from."""

    chosen_by: str
    path: Points
    held_out: HeldOut | None = None
    fold_points: list[Points] | None = None  # each fold's fit at the same place


@dataclass(frozen=True)
class Training:
    """`penalised` is the method's own solution; with `gamma` below 1 the estimate blends it with its refit."""

    data: Dataset
    fitter: Fitter
    penalised: Points
    gamma: float = 1.0

    def estimate(self, origin: Origin) -> Estimate:
        fitter, point = self.fitter, self.penalised
        spec, statistics = fitter.objective.spec, fitter.sample.statistics
        if self.gamma < 1:
            with self.data.working():
                point = relaxation.relaxed(fitter, point, self.gamma)
        selects = self._selects
        return Estimate(
            schema=self.data.schema,
            point=point,
            family=self._family(point),
            description=fitter.describe(point),
            axis=fitter.axis.name,
            chosen_by=origin.chosen_by,
            l1_ratio=spec.penalty.l1_ratio,
            gamma=self.gamma,
            tol=spec.tol,
            selects=selects,
            unpenalised=fitter.is_unpenalised(self.penalised),
            observations=statistics.n,
            deviance_explained=float(fitter.explained(point)[0]),
            deviation=statistics.deviation,
            penalty_factors=spec.penalty.factors,
            entered=fitter.entries(origin.path, self.penalised, point.columns) if selects else None,
            held_out=origin.held_out,
            fold_shares=self._fold_shares(origin.fold_points) if selects and origin.fold_points else None,
        )

    @property
    def _selects(self) -> bool:
        return self.fitter.objective.spec.penalty.selects and not self.fitter.is_unpenalised(self.penalised)

    def _family(self, point: Points) -> Family:
        family, rows = self.fitter.family, self.data.sample.in_memory
        if family.by_rows or rows is None:
            return family
        with self.data.working():
            return family.fitted(rows.outcome, point.predictor(rows.design, rows.outcome.offset)[0])

    def _fold_shares(self, fold_points: list[Points]) -> np.ndarray:
        counts = np.zeros(self.data.schema.p)
        for point in fold_points:
            counts[point.columns] += point.active[0]
        return counts / len(fold_points)

    def findings(self, estimate: Estimate) -> Findings:
        fitter, point = self.fitter, self.penalised
        why_no_errors, why_no_mfdr = classical.why_not(fitter), discoveries.why_not(fitter)
        errors, test_df, local_fdr = None, np.inf, None
        with self.data.working():
            if fitter.is_unpenalised(point) and not why_no_errors:
                errors, test_df = classical.standard_errors(fitter.objective, point)
            if self._selects and not why_no_mfdr:
                local_fdr = np.full(self.data.schema.p, np.nan)
                local_fdr[point.columns] = discoveries.local_rates(fitter.objective, point)
                local_fdr = local_fdr[estimate.point.columns]  # a relaxed fit may have fewer
            findings = Findings(
                df=self._degrees_of_freedom(),
                standard_errors=errors,
                test_df=test_df,
                robust_errors=errors is not None and classical.needs_sandwich(fitter.objective),
                why_no_errors=why_no_errors,
                local_fdr=local_fdr,
                why_no_mfdr=why_no_mfdr,
            )
            rows = fitter.sample.in_memory
            if rows is None or "concordance" not in fitter.family.metric_names:
                return findings
            score = concordance(rows.outcome, rows.predictor(estimate.point)[0])[0]
            return replace(findings, events=int(rows.outcome.copies @ rows.outcome.y[-1]), concordance=float(score))

    def effects(self, estimate: Estimate) -> Effects:
        with self.data.working():
            return effects_of(self.data, estimate.point)

    def entries(self, columns: np.ndarray) -> np.ndarray | None:
        """Where these columns entered, for a point that came from no fine path. Partitions are not read for this."""
        if not self._selects or self.fitter.sample.in_memory is None:
            return None
        with self.data.working():
            try:
                return self.fitter.entries_on_automatic_grid(self.penalised, columns)
            except ConvergenceError:
                return None

    def clusters(self, cluster: Any) -> np.ndarray:
        """A number for the cluster of each training row, from a column's name or one label a row."""
        require_rows(self.data.sample, "cluster")
        if isinstance(cluster, str):
            if self.data.schema.encoder is None:
                raise DataError("With arrays, give cluster as one label a row. A column name needs a formula.")
            cluster = self.data.labels_in(cluster)
        return cluster_codes(self.data, cluster)

    def _degrees_of_freedom(self) -> float:
        df = self.fitter.degrees_of_freedom(self.penalised)[0]
        if self.gamma == 1:
            return float(df)
        # A blend of two fits has the same blend of their degrees of freedom.
        of_refit = refit_degrees_of_freedom(self.fitter.objective, self.penalised)[0]
        return float(self.gamma * df + (1 - self.gamma) * of_refit)
