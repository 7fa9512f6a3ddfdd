"""The solution at one λ."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.families import Cox, Family
from shrinkpath.inference.freedom import degrees_of_freedom
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.lazy import lazy
from shrinkpath.relatives import relaxed
from shrinkpath.results.coefficients import coefficient_array, predict
from shrinkpath.results.immutable import Immutable
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.samples import RowSample
from shrinkpath.solver.track import Track


class Fit(Immutable):
    """A model solved at one λ. It pickles without its training rows, for use by the same version."""

    def __init__(
        self, data: Dataset, engine: Engine, point: Track, chosen_by: str = "given", gamma: float = 1.0
    ) -> None:
        """`point` is the penalised solution; with `gamma` below 1 it is blended with its refit."""
        self._penalised, self._gamma = point, gamma
        if gamma < 1:
            with data.working():
                point = relaxed.at(engine, point, gamma)
        self._data, self._engine, self._point, self._chosen_by = data, engine, point, chosen_by
        self._schema, self._spec = data.schema, engine.spec
        self._explained = float(engine.explained(point.loss)[0])

    @property
    def lam(self) -> float:
        """The penalty's strength, λ."""
        return float(self._point.lambdas[0])

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty."""
        return self._spec.penalty.l1_ratio

    @property
    def gamma(self) -> float:
        """The relaxation: 1 is the penalised fit, and 0 the unpenalised refit of its columns."""
        return self._gamma

    @property
    def sigma(self) -> float:
        """The noise level of a Gaussian fit: its root mean square residual."""
        if not self._schema.family.quadratic:
            raise DataError(f"sigma is the noise level of a Gaussian model, not of {self._schema.family!r}.")
        return float(np.sqrt(2 * max(self._point.loss[0], 0) / self._schema.outputs))

    @property
    def penalty_factor(self) -> pd.Series:
        """Each column's factor as used: rescaled, and for the adaptive lasso learnt from the pilot."""
        factors = self._spec.penalty.factors
        return pd.Series(
            1.0 if factors is None else factors.copy(), self._schema.names, name="penalty_factor"
        )

    @property
    def kkt(self) -> float:
        """The certificate: the worst violation of the optimality conditions, relative to λ."""
        return float(self._point.kkt[0])

    @property
    def nonzero(self) -> int:
        """The number of columns with a nonzero coefficient."""
        return len(self._point.columns)

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the fit explains."""
        return self._explained

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients in the data's own units; a frame with several classes or responses."""
        values, index = coefficient_array(self._schema, self._point)[0], self._schema.coefficient_index.view()
        if self._schema.outputs == 1:
            return pd.Series(values[0], index, name="coef", copy=False)
        return pd.DataFrame(values.T, index, list(self._schema.labels or ()), copy=False)

    @lazy
    def df(self) -> float:
        """The effective degrees of freedom, not counting the intercept."""
        with self._data.working():
            return float(degrees_of_freedom(self._engine, self._point)[0])

    @lazy
    def family(self) -> Family:
        """The family, with what it estimates beside the coefficients, such as a negative binomial's theta."""
        family = self._schema.family
        if family.by_rows or not isinstance(sample := self._data.sample, RowSample):
            return family
        with self._data.working():
            return family.fitted(
                sample.outcome, self._point.predictor(sample.design, sample.outcome.offset)[0]
            )

    def predict(self, new: Any, type: str = "response", *, offset: Any = None, unseen: str = "error") -> Any:
        """One prediction for each row, NaN where an input is missing.

        `type` is "response" (for Cox the relative risk), "link" or "class". `offset` is needed if the model
        was given one as values. `unseen="baseline"` treats a new factor level as the baseline.
        """
        return predict(self._schema, self._point, new, type, offset, unseen, by_lambda=False)

    def survival(
        self, new: Any, times: Any = None, *, offset: Any = None, strata: Any = None, unseen: str = "error"
    ) -> pd.DataFrame:
        """A Cox model's survival curves: a row for each row of `new`, a column for each time.

        The times default to the event times. A model fitted to arrays takes the new rows' `strata` here.
        """
        if not isinstance(family := self.family, Cox) or (baseline := family.log_baseline) is None:
            raise DataError(f"Survival curves need family='cox', not {family!r}.")
        rows = self._schema.read(new, offset=offset, strata=strata, unseen=unseen)
        if (rows.strata is None) == family.stratified:
            raise DataError("Give the new rows' strata if, and only if, the model has strata.")
        curves = np.zeros(rows.design.n, np.int64)
        if rows.strata is not None:
            curves = baseline.columns.get_indexer(np.asarray(rows.strata))
            if (curves < 0).any():
                raise DataError(
                    f"The stratum {some(rows.strata[curves < 0].unique().tolist())} was not seen at fit."
                )
        times = baseline.index[1:].to_numpy() if times is None else np.array(times, np.float64, ndmin=1)
        if np.isnan(times).any():
            raise DataError("times must not be missing.")
        log_hazard = baseline.to_numpy()[baseline.index.searchsorted(times, side="right") - 1].T[curves]
        with np.errstate(over="ignore"):
            curve = np.exp(-np.exp(log_hazard + self._point.predictor(rows.design, rows.offset)[0].T))
        return pd.DataFrame(rows.spread(curve), rows.index, pd.Index(times, name="time"))

    def __getstate__(self) -> dict[str, Any]:
        for name in ("df", "family"):  # what needs the rows is worked out before they are left behind
            getattr(self, name)
        return {name: value for name, value in vars(self).items() if name not in ("_data", "_engine")}

    def __repr__(self) -> str:
        return (
            f"<Fit: lambda {self.lam:.4g}, {self.nonzero:,} of {self._schema.p:,} columns nonzero, "
            f"{100 * self._explained:.2f}% of deviance explained, KKT residual {self.kkt:.1e}>"
        )
