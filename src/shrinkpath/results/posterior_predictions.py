"""Predictions from a posterior's draws."""

from typing import Any

import numpy as np
import pandas as pd
import scipy  # loads its slow `special` module only on first use

from shrinkpath import parallel
from shrinkpath.data import arrays
from shrinkpath.data.deferred import is_deferred
from shrinkpath.data.points import Points
from shrinkpath.data.predictions import predict
from shrinkpath.data.schema import NewData
from shrinkpath.errors import DataError
from shrinkpath.families.outcome import as_numbers, require
from shrinkpath.formula import as_frame, column
from shrinkpath.results.posterior_draws import PosteriorDraws

# Rows are taken so many at a time that their draws make this many numbers.
_VALUES_AT_ONCE = 2_000_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Predictor:
    """The draws, and their mean, as points that predict."""

    def __init__(self, value: PosteriorDraws) -> None:
        self._value, self._schema = value, value.schema
        self._coefs = value.coef.reshape(value.sigma.size, -1)
        self._columns = np.flatnonzero(self._coefs[:, self._schema.intercept :].any(axis=0))
        self._mean = self._points(self._coefs.mean(axis=0, keepdims=True))

    def _points(self, coefs: np.ndarray) -> Points:
        """One point with an output for each draw. A single point predicts without a kernel."""
        zero = np.zeros(1)
        intercepts = coefs[:, 0] if self._schema.intercept else np.zeros(len(coefs))
        slopes = coefs.take(self._columns + self._schema.intercept, axis=1)
        return Points(zero, self._columns, slopes[None], intercepts[None], zero, zero)

    def means(self, new: Any, offset: Any, unseen: str) -> Any:
        return predict(self._schema, self._mean, new, "response", offset, unseen, axis=None)

    def intervals(
        self, new: Any, offset: Any, unseen: str, ends: tuple[float, float], with_noise: bool, weights: Any
    ) -> pd.DataFrame:
        """The mean, and the quantiles `ends` of the mean response or, `with_noise`, of a new observation."""
        if is_deferred(new):
            raise DataError("Intervals need the new rows in memory. Call .compute() on them first.")
        rows = self._schema.read(new, offset=offset, unseen=unseen, columns=self._columns)
        table = np.empty((rows.design.n, 3))
        table[:, 0] = self._mean.predictor(rows.design, rows.offset)[0, 0]
        points = self._points(self._coefs)
        if with_noise:
            noise = self._noise()
            spreads = self._spreads(new, rows, weights)

        def fill(part: slice) -> None:
            offset = None if rows.offset is None else rows.offset[:, part]
            draws = np.ascontiguousarray(points.predictor(rows.design.rows(part), offset)[0].T)
            if with_noise:
                draws += spreads[part, None] * noise
            draws.sort()  # quicker than the partitions that quantile would make of unsorted draws
            table[part, 1:] = np.quantile(draws, ends, axis=1, overwrite_input=True).T

        if len(table):
            with parallel.threads(None):
                parallel.map_over(fill, parallel.runs(len(table), 1 + len(table) * len(self._coefs) // _VALUES_AT_ONCE))
        return pd.DataFrame(rows.spread(table), rows.index, ["estimate", "conf_low", "conf_high"])

    def _noise(self) -> np.ndarray:
        """An error for each draw: σ times evenly spread normal scores, which repeat and beat random ones."""
        sigma = self._value.sigma.ravel()
        shuffled = np.argsort(np.arange(len(sigma)) * _GOLDEN_RATIO % 1)
        return np.asarray(sigma * scipy.special.ndtri((shuffled + 0.5) / len(sigma)))

    def _spreads(self, new: Any, rows: NewData, weights: Any) -> np.ndarray:
        """The noise level of each complete row, over σ."""
        mean_weight = self._value.mean_weight
        if weights is None and mean_weight is None:
            return np.ones(rows.design.n)
        name = self._schema.weights if weights is None else weights
        if isinstance(name, str) and self._schema.encoder is not None and name in map(str, as_frame(new).columns):
            weights = column(as_frame(new), name)
        elif weights is None or isinstance(weights, str):
            raise DataError(
                "A new observation's noise depends on its weight. Pass weights=: a column of the new rows, one value a "
                f"row, or one number. The mean weight at fit was {mean_weight or 1:.6g}."
            )
        arrays.require_same_order(new, weights=weights)
        values = as_numbers(np.full(rows.n, weights) if np.ndim(weights) == 0 else weights, "The weights")
        if values.shape != (1, rows.n):
            raise DataError(f"weights must have one value for each of the {rows.n:,} rows, not {values.size:,}.")
        require(values[0] > 0, values[0], "The weights must be positive")
        return np.asarray(np.sqrt((mean_weight or 1) / (values[0] if rows.kept is None else values[0, rows.kept])))
