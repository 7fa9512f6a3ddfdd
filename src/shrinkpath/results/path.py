"""The solutions along a grid."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.predictions import coefficient_array, predict
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import LAMBDA
from shrinkpath.report import path_plots
from shrinkpath.results import terms
from shrinkpath.results.fit import Fit
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.selection import Selector
from shrinkpath.results.training import Origin, Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Path(Immutable):
    """A model solved at every point of a grid. `at` leads from it to a Fit."""

    def __init__(self, selector: Selector) -> None:
        self._selector, self._points = selector, selector.points
        self._fitter, self._schema = selector.fitter, selector.data.schema

    def __len__(self) -> int:
        return len(self._points)

    @property
    def lambdas(self) -> np.ndarray:
        """The λ values, decreasing."""
        return self._points.lambdas.copy()

    @property
    def kkt(self) -> np.ndarray:
        """Each point's certificate."""
        return self._points.kkt.copy()

    @property
    def ending(self) -> str:
        """Why the path has no more points."""
        return self._selector.solution.ending.value

    @property
    def coefs(self) -> pd.DataFrame:
        """A row for each coefficient and a column for each point. Classes or responses add a row level."""
        index = self._schema.coefficient_index.view()
        if self._schema.outputs > 1:
            index = pd.MultiIndex.from_product([self._schema.labels, index])
        values = coefficient_array(self._schema, self._points).reshape(len(self), -1)
        return pd.DataFrame(values.T, index, self._selector.axis, copy=False)

    def _by_point(self, **columns: np.ndarray) -> pd.DataFrame:
        axis = self._selector.axis
        return pd.DataFrame({axis.name: axis.to_numpy(), **columns})

    @property
    def table(self) -> pd.DataFrame:
        """By point: `lambda` or `size`, `nonzero`, `df`, `deviance_explained`, `kkt`, and the method's own."""
        points = self._points
        return self._by_point(
            nonzero=points.nonzero,
            df=self._selector.df,
            deviance_explained=self._fitter.explained(points),
            kkt=points.kkt,
            **points.facts,
        )

    def predict(self, new: Any, type: str = "response", *, offset: Any = None, unseen: str = "error") -> Any:
        """As `Fit.predict`, with a column for each point."""
        return predict(self._schema, self._points, new, type, offset, unseen, self._selector.axis)

    def tidy(self) -> pd.DataFrame:
        """A row for each point and nonzero coefficient: `lambda`, `term` and `estimate`."""
        return terms.of_path(self._schema, self._points, self._selector.axis)

    @property
    def criteria(self) -> pd.DataFrame:
        """A row for each point: `lambda`, `df`, `aic`, `aicc`, `bic`, `ebic`, `gcv` and, if it exists, `cp`."""
        names = self._selector.criteria.names
        return self._by_point(df=self._selector.df, **{name: self._selector.criterion(name) for name in names})

    def mfdr(self) -> pd.DataFrame:
        """The marginal false discovery rate at each λ: `lambda`, `selected`, `expected_false` and `mfdr`."""
        return self._selector.false_discoveries(self._points)

    def at(
        self,
        lam: float | str | None = None,
        *,
        gamma: float = 1.0,
        size: int | None = None,
        norm: float | None = None,
        fraction: float | None = None,
        df: float | None = None,
        mfdr: float | None = None,
    ) -> Fit:
        """The Fit that one of these picks out. A point off the grid is solved exactly.

        A criterion, and `mfdr`, search past the end of a default path for as long as a better point may lie there.

        Args:
            lam: a λ (on a path that is indexed by size, a size), or the criterion to minimise: "aic", "aicc", "bic",
                "ebic", "cp" or "gcv".
            size: the number of columns, on a path that is indexed by size. If no model has it, the next smaller.
            norm: the constraint Σ f_j |θ_j| ≤ norm on the penalised scale; for ridge Σ f_j θ_j² ≤ norm.
            fraction: that norm as a share of the unpenalised fit's.
            df: the last fit before the effective degrees of freedom first exceed this.
            mfdr: the last point of the grid whose marginal false discovery rate is at most this.
            gamma: then relax the fit, from 1 (as it is) to 0 (the unpenalised refit of its columns).
        """
        gamma = options.number("gamma", gamma, 0, 1)
        choice = self._selector.choose(lam, size=size, norm=norm, fraction=fraction, df=df, mfdr=mfdr)
        training = Training(self._selector.data, self._fitter, choice.point, gamma)
        return Fit(training.estimate(Origin(choice.chosen_by, choice.path)), training)

    def plot(
        self, x: str | None = None, *, standardize: bool = True, labels: int = 10, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the coefficients against the path's own axis, "norm", "fraction" or "deviance", and return the axes.

        The `labels` largest curves are named. `standardize=False` shows the data's own units.
        A fused term has a curve for each level: its effect relative to the first, which is never standardised.
        """
        points, schema = self._points, self._schema
        places = self._selector.places(x)
        shown = (places > 0).to_numpy() | (places.name != LAMBDA.name)  # λ = 0 has no place on a log scale
        if not shown.any():
            raise DataError("This path has only lambda = 0. Plot its fit instead, with at(0).plot().")
        deviation = self._fitter.sample.statistics.deviation
        if schema.fused:
            readable = terms.readable(schema, coefficient_array(schema, points), deviation, merged=False)
            slopes = slice(int(schema.intercept), None)
            values, names = (
                (readable.standardised if standardize else readable.values)[..., slopes],
                readable.names[slopes],
            )
        else:
            values = points.coefs * deviation[points.columns] if standardize else points.coefs
            names = [schema.names[j] for j in points.columns]
        curves = values[shown].reshape(shown.sum(), -1)
        used = np.flatnonzero(curves.any(axis=0))

        def name_of(curve: int) -> str:
            output, place = divmod(int(used[curve]), len(names))
            return terms.with_output(schema, str(names[place]), output)

        y_label = "standardised coefficient" if standardize else "coefficient"
        if schema.fused:
            y_label += " or fused effect"
        count = options.count("labels", labels, 0)
        return path_plots.coefficient_paths(
            ax, places[shown], curves[:, used], name_of, points.nonzero[shown], y_label, count
        )

    def __repr__(self) -> str:
        points, axis = self._points, self._selector.axis
        columns = {"nonzero": points.nonzero, "%dev": 100 * self._fitter.explained(points), axis.name: axis.to_numpy()}
        columns |= {name: values for name, values in points.facts.items() if values.dtype == bool}
        formats = {"%dev": lambda share: f"{abs(share):.2f}", "lambda": "{:.4g}".format}
        table = pd.DataFrame(columns).to_string(formatters=formats, max_rows=120)
        certificate = self._fitter.describe(points.last).certificate
        return f"Path of {len(self)} points, worst {certificate} {points.kkt.max():.1e}; {self.ending}\n{table}"
