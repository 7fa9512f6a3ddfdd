"""The solutions along a grid of λ."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, DataWarning, warn
from shrinkpath.inference import constrained, criteria, discoveries
from shrinkpath.inference.freedom import degrees_of_freedom, is_count
from shrinkpath.inputs import options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.lazy import lazy
from shrinkpath.report import path_plots
from shrinkpath.results import terms
from shrinkpath.results.coefficients import coefficient_array, predict
from shrinkpath.results.findings import Origin
from shrinkpath.results.fit import Fit
from shrinkpath.results.immutable import Immutable
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.track import Track

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        """A row for each coefficient and a column for each λ. Classes or responses add a row level."""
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

    def tidy(self) -> pd.DataFrame:
        """A row for each λ and nonzero coefficient: `lambda`, `term` and `estimate`."""
        return terms.of_path(self._schema, self._track)

    @property
    def criteria(self) -> pd.DataFrame:
        """A row for each λ: `lambda`, `df`, `aic`, `aicc`, `bic`, `ebic`, `gcv` and, if it exists, `cp`."""
        names = [name for name in criteria.NAMES if name != "cp" or criteria.has_cp(self._engine)]
        return pd.DataFrame({"lambda": self.lambdas, "df": self._df} | {name: self._criterion(name) for name in names})

    def _criterion(self, name: str) -> np.ndarray:
        df = self._df
        with self._data.working():
            return criteria.criterion(name, self._engine, self._track, df)

    def mfdr(self) -> pd.DataFrame:
        """The marginal false discovery rate at each λ: `lambda`, `selected`, `expected_false` and `mfdr`."""
        if reason := discoveries.why_not(self._engine):
            raise DataError(f"This path has no marginal false discovery rate, because {reason}.")
        with self._data.working():
            return discoveries.false_discoveries(self._engine, self._track)

    def at(
        self,
        lam: float | str | None = None,
        *,
        gamma: float = 1.0,
        norm: float | None = None,
        fraction: float | None = None,
        df: float | None = None,
        mfdr: float | None = None,
    ) -> Fit:
        """The Fit that one of these picks out. A point off the grid is solved exactly.

        Args:
            lam: a λ, or the criterion to minimise on the grid: "aic", "aicc", "bic", "ebic", "cp" or "gcv".
            norm: the constraint Σ f_j |θ_j| ≤ norm on the penalised scale; for ridge Σ f_j θ_j² ≤ norm.
            fraction: that norm as a share of the unpenalised fit's.
            df: the last fit before the effective degrees of freedom first exceed this.
            mfdr: the last point of the grid whose marginal false discovery rate is at most this.
            gamma: then relax the fit, from 1 (as it is) to 0 (the unpenalised refit of its columns).
        """
        asked = {"lambda": lam, "norm": norm, "fraction": fraction, "df": df, "mfdr": mfdr}
        given = [(name, value) for name, value in asked.items() if value is not None]
        if len(given) != 1:
            raise DataError("Give exactly one of a lambda or a rule, norm, fraction, df and mfdr.")
        if isinstance(lam, str):
            point, chosen_by = self._by_rule(lam), lam
        else:
            name, value = given[0]
            value = options.number(name, value, 0, 1 if name in ("fraction", "mfdr") else np.inf)
            find = {
                "lambda": self._point,
                "norm": self._at_norm,
                "fraction": self._at_fraction,
                "df": self._at_df,
                "mfdr": self._at_mfdr,
            }[name]
            point, chosen_by = find(value), "given" if name == "lambda" else f"{name} = {value:g}"
        origin = Origin(chosen_by, self._track)
        return Fit(self._data, self._engine, point, origin, options.number("gamma", gamma, 0, 1))

    def _by_rule(self, rule: str) -> Track:
        if rule not in criteria.NAMES:
            if rule not in (rules := self._engine.rules()):
                known = ", ".join(map(repr, [*criteria.NAMES, *rules]))
                raise DataError(f'Unknown rule {rule!r}. A path has {known}; "min" and "1se" need cv().')
            return self._point(rules[rule])
        scores = self._criterion(rule)
        best = int(np.where(np.isnan(scores), np.inf, scores).argmin())
        if criteria.is_wide(self._engine) and self._df[best] > criteria.observations(self._engine) / 2:
            warn(
                f"{rule} chose {self._df[best]:.0f} degrees of freedom for "
                f"{self._engine.sample.statistics.n:,} rows. Near a perfect fit it is not reliable: "
                "cross-validate, or limit the path with max_nonzero.",
                DataWarning,
            )
        return self._track.take([best])

    @lazy
    def _norms(self) -> np.ndarray:
        return constrained.penalty_norm(self._engine, self._track)

    @lazy
    def _full_norm(self) -> float:
        with self._data.working():
            return float(constrained.penalty_norm(self._engine, constrained.unpenalised_point(self._engine))[0])

    def _at_norm(self, norm: float) -> Track:
        engine = self._engine
        with self._data.working():
            return constrained.point_where(
                engine, self._track, self._norms, lambda point: constrained.penalty_norm(engine, point), norm
            )

    def _at_fraction(self, fraction: float) -> Track:
        norm = fraction * self._full_norm
        return self._point(0.0) if fraction == 1 else self._at_norm(norm)

    def _at_df(self, df: float) -> Track:
        engine, known = self._engine, self._df
        # A count moves in steps, and a root finder needs a change of sign at the step.
        limit = np.floor(df) + 0.5 if is_count(engine) else df
        with self._data.working():
            return constrained.point_where(
                engine, self._track, known, lambda point: degrees_of_freedom(engine, point), limit
            )

    def _at_mfdr(self, rate: float) -> Track:
        if not len(allowed := np.flatnonzero(self.mfdr()["mfdr"] <= rate)):
            raise DataError(f"No point of this path has a marginal false discovery rate of {rate:g} or less.")
        return self._track.take(allowed[-1:])

    def plot(
        self, x: str = "lambda", *, standardize: bool = True, labels: int = 10, ax: "Axes | None" = None
    ) -> "Axes":
        """Draw the coefficients against "lambda", "norm", "fraction" or "deviance", and return the axes.

        The `labels` largest curves are named. `standardize=False` shows the data's own units.
        """
        track, schema = self._track, self._schema
        places = self._axis(x)
        shown = (places > 0).to_numpy() | (x != "lambda")  # λ = 0 has no place on a log scale
        if not shown.any():
            raise DataError("This path has only lambda = 0. Plot its fit instead, with at(0).plot().")
        scale = self._engine.sample.statistics.deviation[track.columns] if standardize else 1.0
        curves = (track.slopes[shown] * scale).reshape(shown.sum(), -1)
        used = curves.any(axis=0).nonzero()[0]

        def name_of(curve: int) -> str:
            output, place = divmod(int(used[curve]), len(track.columns))
            return terms.term_label(schema, track.columns[place], output)

        y_label = "standardised coefficient" if standardize else "coefficient"
        count = options.count("labels", labels, 0)
        return path_plots.coefficient_paths(
            ax, places[shown], curves[:, used], name_of, self._nonzero[shown], y_label, count
        )

    def _axis(self, x: str) -> pd.Series:
        norm = "squared L2 norm" if self._engine.spec.penalty.l1_ratio == 0 else "L1 norm"
        match x:
            case "lambda":
                return pd.Series(self.lambdas, name="lambda")
            case "norm":
                return pd.Series(self._norms, name=norm)
            case "fraction":
                return pd.Series(self._norms / (self._full_norm or 1), name=f"fraction of the final {norm}")
            case "deviance":
                return pd.Series(self._engine.explained(self._track.loss), name="share of deviance explained")
        raise DataError(f'x must be "lambda", "norm", "fraction" or "deviance", not {x!r}.')

    def _point(self, lam: float) -> Track:
        lambdas = self._track.lambdas
        above = int(np.count_nonzero(lambdas >= lam))
        near = self._track.take([above - 1]) if above else None
        if near and near.lambdas[0] == lam:
            return near
        with self._data.working():
            return self._engine.solve(np.array([lam]), near=near).complete()

    def __getstate__(self) -> dict[str, Any]:
        engine = copy.copy(self._engine)
        vars(engine).pop("solver", None)  # large, and rebuilt on demand
        return vars(self) | {"_engine": engine}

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
