"""The results of trend filtering, which speak of values of t and of knots where others speak of columns."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.samples import require_rows
from shrinkpath.data.schema import Schema
from shrinkpath.data.trends import TrendPoints
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import LAMBDA
from shrinkpath.report import path_plots, trend_plots
from shrinkpath.report.summary import Summary
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.fit import Fit
from shrinkpath.results.structured import StructuredPath

if TYPE_CHECKING:
    from matplotlib.axes import Axes

P = ParamSpec("P")
S = TypeVar("S")

_JUMPS = ("level", "slope", "second derivative")
# A path's plots show this many whole trends, or the trend at this many values of t.
_FITS_SHOWN, _POSITIONS_SHOWN = 5, 100


class TrendFit(Fit):
    """A trend at one λ. It has one coefficient for each distinct t: the fitted value there."""

    _point: TrendPoints

    @classmethod
    def _of(cls, fit: Fit) -> "TrendFit":
        return cls(fit._estimate, fit._training)

    def detached(self) -> "TrendFit":
        """The same fit without its training rows, which can then be freed."""
        return self._of(super().detached())

    def __reduce__(self) -> tuple:
        return TrendFit, (self._whole,)

    def __copy__(self) -> "TrendFit":
        return self._of(self)

    @property
    def coef(self) -> pd.Series:
        """The trend at each distinct t."""
        return _fitted(self._schema, self._point, pd.Index(["coef"]))["coef"]

    @property
    def knots(self) -> pd.Series:
        """By the t at which each new piece begins: the jump in the level, the slope or the second derivative."""
        (spline,) = self._point.splines
        index = self._point.labels(self._point.positions[spline.starts[1:]], self._schema.names[0])
        return pd.Series(spline.jumps, index, name="jump")

    @property
    def nonzero(self) -> int:
        """The number of knots."""
        return int(self._point.nonzero[0])

    @property
    def selected(self) -> list:
        """The t of each knot."""
        return self.knots.index.tolist()

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each distinct t: that `term`, the trend's `estimate` there, and its `jump`, 0 except at knots."""
        options.number("level", level, 0, 1, open_ends=True)
        coef, (spline,) = self.coef, self._point.splines
        jumps = np.zeros(len(coef))
        jumps[spline.starts[1:]] = spline.jumps
        return pd.DataFrame({"term": coef.index, "estimate": coef.to_numpy(), "jump": jumps})

    def effects(self, term: Any = None) -> pd.DataFrame:
        """Refused: a trend has no terms to set apart."""
        raise DataError("A trend is the whole effect of its one variable. Use coef, knots or plot().")

    def summary(self, top: int = 30) -> Summary:
        """The model, how it was chosen and how well it fits, and its `top` largest knots."""
        plain, knots = super().summary(top), _knot_table(self._point, 0)
        caption = "Knots" if len(knots) <= top else f"Knots (the largest {top:,} of {len(knots):,}; `knots` has all)"
        largest = knots.loc[knots["jump"].abs().nlargest(int(top)).index].sort_index()
        jump = f"jump in {_JUMPS[self._point.splines[0].order]}"
        # As text, so that a year or a time is not rounded to four digits.
        table = largest.astype({"term": str}).set_axis(["at", "trend", jump], axis=1)
        facts = {name: fact for name, fact in plain.facts.items() if name != "Nonzero columns"}
        note = "The penalty shrinks each jump, and the knots were chosen from the data, so no p-values are shown."
        return replace(plain, facts=facts, tables={caption: table}, notes=(note,))

    def plot(self, kind: str = "trend", new: Any = None, *, ax: "Axes | None" = None, **reading: Any) -> "Axes":
        """Draw the trend over its training rows, or over `new` ones, and return the axes.

        `kind` may also be "residuals", "calibration" or "lift". The further keywords read `new`, as in `Fit.plot`.
        """
        if kind in ("residuals", "calibration", "lift"):
            return super().plot(kind, new, ax=ax, **reading)
        if kind != "trend":
            raise DataError(f'kind must be "trend", "residuals", "calibration" or "lift" for a trend, not {kind!r}.')
        point, rows = self._point, None
        if new is not None:
            read = self._schema.read(new, response=True, **reading)
            assert read.outcome is not None
            rows = read.design, read.outcome
        elif reading:
            raise TypeError(f"plot takes {', '.join(reading)} only to read new rows.")
        elif self._training is not None:
            rows = _training_rows(self._training.data)
        return trend_plots.trends(ax, point, rows, *_axis_names(self._schema))

    def __repr__(self) -> str:
        return (
            f"<Fit: lambda {self.lam:.4g}, order {self._point.splines[0].order} with {self.nonzero:,} knots, "
            f"{100 * self.deviance_explained:.2f}% of deviance explained, "
            f"{self._estimate.description.certificate} {self.kkt:.1e}>"
        )


def _giving_a_trend(at: Callable[Concatenate[S, P], Fit]) -> Callable[Concatenate[S, P], TrendFit]:
    @functools.wraps(at)
    def trend_at(self: S, /, *arguments: P.args, **keywords: P.kwargs) -> TrendFit:
        return TrendFit._of(at(self, *arguments, **keywords))

    return trend_at


class TrendPath(StructuredPath):
    """Trends along a grid of λ. `nonzero` counts knots."""

    _points: TrendPoints

    at = _giving_a_trend(StructuredPath.at)

    @property
    def coefs(self) -> pd.DataFrame:
        """The trends, with a row for each distinct t and a column for each λ. It is built on each use."""
        return _fitted(self._schema, self._points, self._selector.axis)

    def tidy(self) -> pd.DataFrame:
        """A row for each λ and knot: `lambda`, the knot's t as `term`, the trend's `estimate` there, and `jump`."""
        tables = [_knot_table(self._points, k) for k in range(len(self))]
        return pd.concat(tables, keys=self.lambdas, names=["lambda"]).reset_index("lambda").reset_index(drop=True)

    def plot(
        self, x: str | None = None, *, standardize: bool = True, labels: int = 10, ax: "Axes | None" = None
    ) -> "Axes":
        """As `Path.plot`, for the trend's value at some of the t. `x="t"` draws a few whole trends over the data."""
        points, name = self._points, self._schema.names[0]
        if x == "t":
            rows = _training_rows(self._selector.data)
            return trend_plots.trends(ax, points[_spread(len(self), _FITS_SHOWN)], rows, *_axis_names(self._schema))
        places = self._selector.places(x)
        shown = np.flatnonzero((places > 0) | (places.name != LAMBDA.name))  # λ = 0 has no place on a log scale
        if not len(shown):
            return self.plot("t", ax=ax)
        t = points.positions[_spread(len(points.positions), _POSITIONS_SHOWN)]
        names = points.labels(t, name).astype(str)
        some = points[shown]
        count = options.count("labels", labels, 0)
        return _counting_knots(
            path_plots.coefficient_paths(
                ax, places[shown], some.values(t), names.__getitem__, some.nonzero, "trend", count
            )
        )


class TrendCrossValidation(CrossValidation):
    """Held-out scores of trends."""

    at = _giving_a_trend(CrossValidation.at)

    def plot(self, *arguments: Any, **keywords: Any) -> "Axes":
        """As `CrossValidation.plot`, with the number of knots along the top."""
        return _counting_knots(super().plot(*arguments, **keywords))


def _counting_knots(ax: "Axes") -> "Axes":
    for top in ax.child_axes:
        top.set_xlabel("knots")
    return ax


def _spread(count: int, most: int) -> np.ndarray:
    """Evenly spaced places among `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(np.int64))


def _fitted(schema: Schema, points: TrendPoints, columns: pd.Index) -> pd.DataFrame:
    index = points.labels(points.positions, schema.names[0])
    return pd.DataFrame(points.values(points.positions).T, index, columns, copy=False)


def _knot_table(points: TrendPoints, k: int) -> pd.DataFrame:
    spline = points.splines[k]
    terms = points.labels(points.positions[spline.starts[1:]], "term")
    return pd.DataFrame({"term": terms, "estimate": spline.polynomials[1:, 0], "jump": spline.jumps})


def _training_rows(data: Dataset) -> trend_plots.Rows:
    with data.working():
        rows = require_rows(data.sample, "This plot")
        return rows.design, rows.outcome


def _axis_names(schema: Schema) -> tuple[object, str]:
    response = "y" if schema.encoder is None else schema.encoder.formula.partition("~")[0].strip()
    return schema.names[0], response
