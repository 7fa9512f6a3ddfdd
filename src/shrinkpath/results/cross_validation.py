"""Held-out scores along a path, and the λ values that they choose."""

import os
import pathlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import Metric
from shrinkpath.inference.rows import rows_of
from shrinkpath.report import page, path_plots
from shrinkpath.report.summary import Summary
from shrinkpath.results.findings import HeldOut, Origin
from shrinkpath.results.fit import Fit
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.path import Path
from shrinkpath.solver.track import Track

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Predictor(Protocol):
    names: list  # of the folds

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
        return pd.concat([self._rows(curve, slice(len(curve.mean))) for curve in self._curves], ignore_index=True)

    @staticmethod
    def _rows(curve: Curve, rows: slice) -> pd.DataFrame:
        columns = {
            "lambda": curve.lambdas,
            "mean": curve.mean,
            "se": curve.se,
            "nonzero": curve.path._nonzero,
        } | curve.more
        return pd.DataFrame({name: values[rows] for name, values in columns.items()} | curve.setting)

    def tidy(self) -> pd.DataFrame:
        """`table`, with the band of one standard error as `low` and `high`."""
        table = self.table
        return table.assign(low=table["mean"] - table["se"], high=table["mean"] + table["se"])

    def at(self, lam: float | str | None = None, **selector: Any) -> Fit:
        """The Fit on all the rows at "min" (the default), "1se", or anything that `Path.at` takes.

        With "min" or "1se", `gamma` replaces the relaxation that cross-validation chose.
        """
        if lam is None and selector.keys() <= {"gamma"}:
            lam = "min"
        if isinstance(lam, str) and lam in self._chosen and not selector:
            curve, k = self._chosen[lam]
            path, origin = curve.path, Origin(lam, curve.path._track, self._held_out(curve, k))
            return Fit(path._data, path._engine, path._track.take([k]), origin, curve.setting.get("gamma", 1.0))
        rule = lam if isinstance(lam, str) and lam in self._chosen else None
        fit = self.path.at(lam if rule is None else self._lambda(rule), **selector)
        fit._chosen_by = rule or fit._chosen_by
        for curve in self._curves:  # a point of the grid has its score, however it was picked
            if curve.path is self.path and curve.setting.get("gamma", 1.0) == fit.gamma:
                for k in (curve.lambdas == fit.lam).nonzero()[0][:1]:
                    fit._origin = fit._origin._replace(held_out=self._held_out(curve, k))
        return fit

    def _held_out(self, curve: Curve, k: int) -> HeldOut:
        fraction = float(curve.more["fraction"][k]) if "fraction" in curve.more else None
        score = float(curve.mean[k]), float(curve.se[k])
        return HeldOut(self.metric, *score, len(self._folds.names), fraction, curve.fold_tracks, k)

    def _choices(self) -> pd.DataFrame:
        rows = pd.concat([self._rows(curve, slice(k, k + 1)) for curve, k in self._chosen.values()])
        return rows.set_axis(list(self._chosen))

    def summary(self, at: float | str = "min", top: int = 30) -> Summary:
        """The two choices of λ, the best of each tuned setting, and the summary of the fit `at` one."""
        own = self.at(at).summary(top)
        tables = {f"Cross-validated {self.metric}": self._choices().reset_index(names="rule")}
        if len(self._curves) > 1:
            sign = -1 if self._metric.higher_is_better else 1
            bests = [(c, int(np.nan_to_num(sign * c.mean, nan=np.inf).argmin())) for c in self._curves]
            tables["Best of each setting"] = pd.concat([self._rows(c, slice(k, k + 1)) for c, k in bests])
        title = f"Cross-validated {own.title[0].lower()}{own.title[1:]}"
        return replace(own, title=title, tables={**tables, **own.tables})

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the held-out score, a curve for each setting, with both choices marked. Returns the axes."""
        winner = self._chosen["min"][0]
        x = "fraction" if "fraction" in winner.more else "lambda"

        def name(curve: Curve) -> str:
            return ", ".join(f"{key} {value:g}" for key, value in curve.setting.items())

        frames = {name(curve): self._rows(curve, slice(len(curve.mean))) for curve in self._curves}
        if x == "lambda" and winner.lambdas[0] > 0:  # λ = 0 has no place on a log scale
            frames = {key: frame[frame[x] > 0] for key, frame in frames.items()}
        label = f"{self.metric} ± one standard error, {len(self._folds.names):,} folds"
        return path_plots.score_curves(ax, frames, name(winner), x, self._choices()[x].to_dict(), label)

    def report(self, path: str | os.PathLike, at: float | str = "min") -> pathlib.Path:
        """Write one self-contained HTML page with the summary and the plots, and return its path."""
        fit, summary, family = self.at(at), self.summary(at), self.path._schema.family
        plots: dict[str, Callable[[Axes], object]] = {"Cross-validation": lambda ax: self.plot(ax=ax)}

        def paths(ax: "Axes") -> None:
            self.path.plot(ax=ax)
            if fit.lam > 0:
                ax.axvline(fit.lam, color="0.2", linewidth=1, linestyle="--")

        if self.path.lambdas[0] > 0:
            plots["Coefficient paths, with this fit dashed"] = paths
        plots["Coefficients"] = lambda ax: fit.plot(ax=ax)
        if rows_of(self.path._data.sample) is not None:
            kind = "roc" if family.classifies else "residuals" if family.has_intercept else "survival"
            caption = "ROC curve" if kind == "roc" else kind.capitalize()
            plots[f"{caption}, on the training rows"] = lambda ax: fit.plot(kind, ax=ax)
        target = pathlib.Path(path)
        target.write_text(page.whole(summary.title, summary.to_html(), plots), encoding="utf-8")
        return target

    def out_of_fold(self, at: float | str | None = "min", type: str = "response") -> Any:
        """Each row's prediction by the fit that left it out.

        `at` is "min", "1se", a λ of the grid, or None for all.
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
        rows, heading = self._choices(), f"Cross-validated {self.metric}, {len(self._folds.names)} folds"
        return f"{heading}\n{rows.to_string(float_format='{:.5g}'.format)}"
