"""Held-out scores along a path, and the λ values that they choose."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import Metric
from shrinkpath.results.fit import Fit
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.path import Path
from shrinkpath.solver.track import Track


class Predictor(Protocol):
    def out_of_fold(self, tracks: Sequence[Track], kind: str, by_lambda: bool) -> Any: ...


@dataclass(frozen=True)
class Curve:
    """The scores along one path, for one setting of whatever else was tuned."""

    setting: dict[str, float]
    path: Path
    fold_tracks: list[Track]
    mean: np.ndarray  # for the first points of the path, as far as every fold has a fit
    se: np.ndarray
    more: dict[str, np.ndarray] = field(default_factory=dict)  # further columns of the table

    @property
    def lambdas(self) -> np.ndarray:
        return self.path._track.lambdas[: len(self.mean)]


class CrossValidation(Immutable):
    """Cross-validated scores for every λ. `at` leads from it to a Fit on all the rows."""

    def __init__(self, curves: list[Curve], metric: Metric, folds: Predictor) -> None:
        self._curves, self._metric, self._folds = curves, metric, folds
        sign = -1 if metric.higher_is_better else 1
        cells = [(curve, k) for curve in curves for k in np.isfinite(curve.mean).nonzero()[0].tolist()]
        # Among equals, the most penalised comes first: the largest λ, then the largest γ.
        cells.sort(key=lambda cell: (cell[1], -cell[0].setting.get("gamma", 1)))
        best, k = min(cells, key=lambda cell: sign * cell[0].mean[cell[1]])
        limit = sign * best.mean[k] + np.nan_to_num(best.se[k])
        simplest = next((c, j) for c, j in cells if c.path is best.path and sign * c.mean[j] <= limit)
        self._chosen = {"min": (best, k), "1se": simplest}

    @property
    def path(self) -> Path:
        """The path on all the rows; the winner's, if `l1_ratio` was tuned."""
        return self._chosen["min"][0].path

    @property
    def metric(self) -> str:
        """The name of the score."""
        return self._metric.name

    @property
    def l1_ratio(self) -> float:
        """The winning mix."""
        return self.path._engine.spec.penalty.l1_ratio

    @property
    def lambda_min(self) -> float:
        """The λ with the best mean score."""
        return self._lambda("min")

    @property
    def lambda_1se(self) -> float:
        """The largest λ whose mean score is within one standard error of the best."""
        return self._lambda("1se")

    @property
    def best(self) -> pd.Series:
        """The winning row of the table."""
        curve, k = self._chosen["min"]
        return self._rows(curve, slice(k, k + 1)).iloc[0].rename("min")

    def _lambda(self, rule: str) -> float:
        curve, k = self._chosen[rule]
        return float(curve.lambdas[k])

    @property
    def table(self) -> pd.DataFrame:
        """A row for each λ and setting: `lambda`, `mean`, `se`, `nonzero`, and whatever else was tuned."""
        return pd.concat(
            [self._rows(curve, slice(len(curve.mean))) for curve in self._curves], ignore_index=True
        )

    @staticmethod
    def _rows(curve: Curve, rows: slice) -> pd.DataFrame:
        columns = {
            "lambda": curve.lambdas,
            "mean": curve.mean,
            "se": curve.se,
            "nonzero": curve.path._nonzero,
        } | curve.more
        return pd.DataFrame({name: values[rows] for name, values in columns.items()} | curve.setting)

    def at(self, lam: float | str = "min") -> Fit:
        """The Fit on all the rows at "min", "1se", or anything that `Path.at` takes."""
        if not isinstance(lam, str) or lam not in self._chosen:
            return self.path.at(lam)
        curve, k = self._chosen[lam]
        return Fit(
            curve.path._data,
            curve.path._engine,
            curve.path._track.take([k]),
            lam,
            curve.setting.get("gamma", 1.0),
        )

    def out_of_fold(self, at: float | str | None = "min", type: str = "response") -> Any:
        """Each row's prediction by the fit that left it out, at "min", "1se", a λ of the grid, or None for all.

        With repeats, the linear predictor is averaged over them.
        """
        curve, k = self._chosen[at if isinstance(at, str) and at in self._chosen else "min"]
        points = [k] if isinstance(at, str) and at in self._chosen else []
        if at is None:
            points = list(range(len(curve.mean)))
        elif not isinstance(at, str):
            points = np.isclose(curve.lambdas, at, rtol=1e-9, atol=0).nonzero()[0][:1].tolist()
        if not points:
            raise DataError(f'at must be "min", "1se", None or a lambda of the grid, not {at!r}.')
        return self._folds.out_of_fold([track.take(points) for track in curve.fold_tracks], type, at is None)

    def __repr__(self) -> str:
        rows = pd.concat([self._rows(curve, slice(k, k + 1)) for curve, k in self._chosen.values()])
        rows.index = pd.Index(list(self._chosen))
        heading = f"Cross-validated {self.metric}, {len(self._curves[0].fold_tracks)} folds"
        return f"{heading}\n{rows.to_string(float_format='{:.5g}'.format)}"
