"""The solutions along a grid of λ."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.inference.freedom import degrees_of_freedom
from shrinkpath.inputs import options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.lazy import lazy
from shrinkpath.results.coefficients import coefficient_array, predict
from shrinkpath.results.fit import Fit
from shrinkpath.results.immutable import Immutable
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track


class Path(Immutable):
    """A model solved at every λ of a grid. `at` leads from it to a Fit."""

    def __init__(self, data: Dataset, engine: Engine, track: Track) -> None:
        self._data, self._engine, self._track, self._schema = data, engine, track, data.schema

    def __len__(self) -> int:
        return len(self._track)

    @property
    def lambdas(self) -> np.ndarray:
        """The λ values, decreasing."""
        return self._track.lambdas.copy()

    @property
    def kkt(self) -> np.ndarray:
        """Each point's certificate."""
        return self._track.kkt.copy()

    @property
    def coefs(self) -> pd.DataFrame:
        """A row for each coefficient and a column for each λ. Several classes or responses add a row level."""
        index = self._schema.coefficient_index.view()
        if self._schema.outputs > 1:
            index = pd.MultiIndex.from_product([self._schema.labels, index])
        values = coefficient_array(self._schema, self._track).reshape(len(self), -1)
        return pd.DataFrame(values.T, index, pd.Index(self.lambdas, name="lambda"), copy=False)

    @lazy
    def _df(self) -> np.ndarray:
        with self._data.working():
            return degrees_of_freedom(self._engine, self._track)

    @property
    def _nonzero(self) -> np.ndarray:
        return self._track.active.sum(axis=1)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each λ: `lambda`, `nonzero`, `df`, `deviance_explained` and `kkt`."""
        track = self._track
        return pd.DataFrame(
            {
                "lambda": track.lambdas,
                "nonzero": self._nonzero,
                "df": self._df,
                "deviance_explained": self._engine.explained(track.loss),
                "kkt": track.kkt,
            }
        )

    def predict(self, new: Any, type: str = "response", *, offset: Any = None, unseen: str = "error") -> Any:
        """As `Fit.predict`, with a column for each λ."""
        return predict(self._schema, self._track, new, type, offset, unseen, by_lambda=True)

    def at(self, lam: float | str, *, gamma: float = 1.0) -> Fit:
        """The Fit at a λ. One off the grid is solved exactly."""
        chosen_by = "given"
        if isinstance(lam, str):
            if lam not in (rules := self._engine.rules()):
                raise DataError(f"Unknown rule {lam!r}.")
            lam, chosen_by = rules[lam], lam
        point = self._point(options.number("lambda", lam, 0, np.inf))
        return Fit(self._data, self._engine, point, chosen_by, options.number("gamma", gamma, 0, 1))

    def _point(self, lam: float) -> Track:
        lambdas = self._track.lambdas
        above = np.count_nonzero(lambdas >= lam)
        near = self._track.take([above - 1]) if above else None
        if near and near.lambdas[0] == lam:
            return near
        with self._data.working():
            return self._engine.solve(np.array([lam]), near=near).complete()

    def __repr__(self) -> str:
        track = self._track
        columns = {
            "nonzero": self._nonzero,
            "%dev": 100 * self._engine.explained(track.loss),
            "lambda": track.lambdas,
        }
        formats = {"%dev": lambda share: f"{abs(share):.2f}", "lambda": "{:.4g}".format}
        table = pd.DataFrame(columns).to_string(formatters=formats, max_rows=120)
        return f"Path of {len(self)} points, worst KKT residual {track.kkt.max():.1e}\n{table}"
