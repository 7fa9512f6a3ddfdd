"""Held-out scores along a path, and the points that they choose."""

import os
import pathlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.points import Points
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import SIZE
from shrinkpath.fitting.paths import GridRequest
from shrinkpath.inference.metrics import Metric
from shrinkpath.report import page, path_plots
from shrinkpath.report.summary import Summary
from shrinkpath.resampling.curves import Curve
from shrinkpath.resampling.paired import FoldScores
from shrinkpath.results.estimate import HeldOut
from shrinkpath.results.fit import Fit, estimate_of
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.panels import panels_of
from shrinkpath.results.path import Path
from shrinkpath.results.selection import Selector, refuse_glmnet_spelling
from shrinkpath.results.training import Origin, Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HeldOutRows(Protocol):
    """What a result still needs of its folds."""

    names: list

    def out_of_fold(self, fits: Sequence[Points], kind: str, axis: pd.Index | None) -> Any: ...

    def labels(self) -> Any: ...


class _Cell(NamedTuple):
    """One point of one curve."""

    curve: Curve
    position: int

    @property
    def mean(self) -> float:
        return float(self.curve.mean[self.position])

    @property
    def se(self) -> float:
        return float(self.curve.se[self.position])

    @property
    def lam(self) -> float:
        if self.curve.fitter.axis == SIZE:
            raise DataError('This path is indexed by size, and has no lambda. Use best["size"], or at("1se").nonzero.')
        return float(self.curve.path.points.lambdas[self.position])

    @property
    def row(self) -> pd.DataFrame:
        return _table(self.curve, slice(self.position, self.position + 1))


def _table(curve: Curve, rows: slice = slice(None)) -> pd.DataFrame:
    points = curve.path.points[: len(curve.mean)]
    columns = {} if curve.fitter.axis == SIZE else {"lambda": points.lambdas}
    columns |= {"mean": curve.mean, "se": curve.se, "nonzero": points.nonzero, **points.facts, **curve.other_scores}
    if curve.fitter.axis == SIZE:
        columns = {SIZE.name: columns.pop(SIZE.name), **columns}
    return pd.DataFrame({name: values[rows] for name, values in columns.items()} | curve.setting)


def _name(curve: Curve) -> str:
    return ", ".join(f"{key} = {value:g}" for key, value in curve.setting.items())


def _choose(curves: list[Curve], sign: int) -> dict[str, _Cell]:
    """The best cell, and the simplest on the same path within one standard error of it."""
    cells = [_Cell(curve, k) for curve in curves for k in np.flatnonzero(np.isfinite(curve.mean)).tolist()]
    # Among equals, the most penalised comes first: the largest λ, then the largest γ.
    cells.sort(key=lambda cell: (cell.position, -cell.curve.gamma))
    best = min(cells, key=lambda cell: sign * cell.mean)
    limit = sign * best.mean + np.nan_to_num(best.se)
    simplest = next(cell for cell in cells if cell.curve.path is best.curve.path and sign * cell.mean <= limit)
    return {"min": best, "1se": simplest}


class CrossValidation(Immutable):
    """Cross-validated scores for every point of a path. `at` leads from it to a Fit on all the rows."""

    def __init__(
        self,
        data: Dataset,
        curves: list[Curve],
        metric: Metric,
        folds: HeldOutRows,
        request: GridRequest,
        path_type: type[Path] = Path,
        selector_type: type[Selector] = Selector,
    ) -> None:
        self._curves, self._metric, self._folds = curves, metric, folds
        self._chosen = _choose(curves, metric.sign)
        self._winner = self._chosen["min"].curve
        self._selector = selector_type(data, self._winner.fitter.on_own_axis, self._winner.path, request)
        self._path = path_type(self._selector)

    @property
    def path(self) -> Path:
        """The path on all the rows; the winner's, if `l1_ratio` was tuned."""
        return self._path

    @property
    def metric(self) -> str:
        """The name of the score."""
        return self._metric.name

    @property
    def l1_ratio(self) -> float:
        """The winning mix."""
        return self._winner.fitter.objective.spec.penalty.l1_ratio

    @property
    def lambda_min(self) -> float:
        """The λ with the best mean score."""
        return self._chosen["min"].lam

    @property
    def lambda_1se(self) -> float:
        """The largest λ whose mean score is within one standard error of the best."""
        return self._chosen["1se"].lam

    @property
    def folds(self) -> Any:
        """The fold that held out each row, missing where none did; with repeats, a column for each."""
        return self._folds.labels()

    @property
    def best(self) -> pd.Series:
        """The winning row of the table."""
        return self._chosen["min"].row.iloc[0].rename("min")

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point and setting: `lambda` or `size`, `mean`, `se`, `nonzero`, and what was tuned."""
        return pd.concat(map(_table, self._curves), ignore_index=True)

    def tidy(self) -> pd.DataFrame:
        """`table`, with the band of one standard error as `low` and `high`."""
        table = self.table
        return table.assign(low=table["mean"] - table["se"], high=table["mean"] + table["se"])

    def at(
        self,
        lam: float | str | None = None,
        *,
        gamma: float | None = None,
        size: int | None = None,
        norm: float | None = None,
        fraction: float | None = None,
        df: float | None = None,
        mfdr: float | None = None,
    ) -> Fit:
        """The Fit on all the rows at "min" (the default), "1se", or anything that `Path.at` takes.

        With "min" or "1se", `gamma` replaces the relaxation that cross-validation chose.
        """
        constraints = {"size": size, "norm": norm, "fraction": fraction, "df": df, "mfdr": mfdr}
        constrained = any(value is not None for value in constraints.values())
        if lam is None and not constrained:
            lam = "min"
        path = self._selector.points
        if isinstance(lam, str) and lam in self._chosen and not constrained:
            cell = self._chosen[lam]
            point, chosen_by = path.take([cell.position]), lam
            positions = [cell.position]
            gamma = cell.curve.gamma if gamma is None else gamma
        else:
            point, chosen_by, path = self._selector.choose(lam, **constraints)
            positions = np.flatnonzero(self._selector.axis == self._selector.fitter.axis.of(point)[0]).tolist()
        gamma = options.number("gamma", 1.0 if gamma is None else gamma, 0, 1)
        training = Training(self._selector.data, self._selector.fitter, point, gamma)
        origin = self._with_score(Origin(chosen_by, path), positions[:1], gamma)
        return Fit(training.estimate(origin), training)

    def _with_score(self, origin: Origin, positions: list[int], gamma: float) -> Origin:
        """A point of the grid has its score, however it was picked."""
        curves = [curve for curve in self._curves if curve.path is self._winner.path and curve.gamma == gamma]
        cells = [_Cell(curve, k) for curve in curves for k in positions if k < len(curve.mean)]
        if not cells:
            return origin
        (cell,) = cells
        held_out = HeldOut(self.metric, cell.mean, cell.se, len(self._folds.names))
        fold_points = [fits[cell.position : cell.position + 1] for fits in cell.curve.fold_fits]
        return origin._replace(held_out=held_out, fold_points=fold_points)

    def _choices(self) -> pd.DataFrame:
        return pd.concat([cell.row for cell in self._chosen.values()]).set_axis(list(self._chosen))

    def summary(self, at: float | str = "min", top: int = 30) -> Summary:
        """The two choices, the best of each tuned setting, and the summary of the fit `at` one."""
        own = self.at(at).summary(top)
        tables = {f"Cross-validated {self.metric}": self._choices().reset_index(names="rule")}
        if len(self._curves) > 1:
            bests = [_choose([curve], self._metric.sign)["min"] for curve in self._curves]
            tables["Best of each setting"] = pd.concat([cell.row for cell in bests])
        title = f"Cross-validated {own.title[0].lower()}{own.title[1:]}"
        return replace(own, title=title, tables={**tables, **own.tables})

    def plot(self, x: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw the held-out score, a curve for each setting, with both choices marked. Returns the axes.

        `x` is the search's own axis, or as in `Path.plot`: "norm", "fraction" or "deviance" of the fit on all the rows.
        """
        frames = {}
        by_path: dict[int, pd.Series] = {}  # the curves of several γ share a path
        for curve in self._curves:
            if id(curve.path) not in by_path:
                by_path[id(curve.path)] = self._places(curve, x)
            frames[_name(curve)] = _table(curve).assign(place=by_path[id(curve.path)])
        places = by_path[id(self._winner.path)]
        label = f"{self.metric} ± one standard error, {self._extent}"
        return path_plots.score_curves(ax, frames, _name(self._winner), str(places.name), self._marks(places), label)

    def _places(self, curve: Curve, x: str | None) -> pd.Series:
        axis = curve.fitter.axis
        if x is None or x == axis.name:
            return pd.Series(axis.of(curve.path.points), name=axis.name)
        if curve.path is self._winner.path:
            return self._selector.places(x)
        like = self._selector  # its type knows which norm the method has
        return type(like)(like.data, curve.fitter.on_own_axis, curve.path, like.request).places(x)

    def _marks(self, places: pd.Series) -> dict[str, float]:
        return {rule: float(places.iloc[cell.position]) for rule, cell in self._chosen.items()}

    @property
    def _extent(self) -> str:
        count = len(self._folds.names)
        return "one validation set" if count == 1 else f"{count:,} folds"

    def report(self, path: str | os.PathLike, at: float | str = "min") -> pathlib.Path:
        """Write one self-contained HTML page with the summary and the plots, and return its path."""
        fit, summary, data = self.at(at), self.summary(at), self._selector.data
        plots: dict[str, Callable[[Axes], object]] = {"Cross-validation": lambda ax: self.plot(ax=ax)}

        def paths(ax: "Axes") -> None:
            self.path.plot(ax=ax)
            places = self._selector.places(None)
            marks = self._marks(places)
            if not (isinstance(at, str) and at in marks):
                marks["this fit"] = estimate_of(fit).position
            path_plots.mark(ax, str(places.name), marks)

        if self._selector.axis.max() > 0:
            plots["Coefficient paths"] = paths
        plots |= panels_of(fit, has_rows=data.sample.in_memory is not None)
        target = pathlib.Path(path)
        target.write_text(page.whole(summary.title, summary.to_html(), plots), encoding="utf-8")
        return target

    def out_of_fold(self, at: float | str | None = "min", type: str = "response") -> Any:
        """Each row's prediction by the fit that left it out.

        `at` is "min", "1se", a point of the grid, or None for all.
        With repeats, the linear predictor is averaged over them.
        """
        refuse_glmnet_spelling(at)
        curve = self._winner
        axis = self._selector.axis[: len(curve.mean)]
        positions = []
        if at is None:
            positions = list(range(len(axis)))
        elif not isinstance(at, str):
            positions = np.flatnonzero(np.isclose(axis, at, rtol=1e-9, atol=0))[:1].tolist()
        elif at in self._chosen:
            curve = self._chosen[at].curve
            positions = [self._chosen[at].position]
        if not positions:
            raise DataError(f'at must be "min", "1se", None or a {axis.name} of the grid, not {at!r}.')
        schema = self._selector.data.schema
        fits = [schema.for_predictions(points.take(positions), type) for points in curve.fold_fits]
        return self._folds.out_of_fold(fits, type, axis if at is None else None)

    def __repr__(self) -> str:
        rows = self._choices().to_string(float_format="{:.5g}".format)
        return f"Cross-validated {self.metric}, {self._extent}\n{rows}"


def fold_scores(result: CrossValidation, at: str) -> FoldScores:
    """The scores of one of its two choices, for the rest of the package."""
    if at not in result._chosen:
        raise DataError(f'at must be "min" or "1se", not {at!r}.')
    curve, position = result._chosen[at]
    with result._selector.data.working():
        return FoldScores.of(result._folds, curve, position, result._metric)
