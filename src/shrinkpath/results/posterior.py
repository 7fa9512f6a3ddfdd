"""Draws from a posterior, as tables, a picture and predictions."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.lazy import lazy
from shrinkpath.methods.bayesian.convergence import LEAST_ESS, MOST_R_HAT, Mixing, mixing
from shrinkpath.report import posterior_plots
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.results import model_file, terms
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.posterior_draws import PosteriorDraws
from shrinkpath.results.posterior_predictions import Predictor
from shrinkpath.results.summaries import data_facts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INTERVALS = (None, "credible", "prediction", "predictive")


class Posterior(Immutable):
    """Draws from chains that have converged. It holds no training rows."""

    def __init__(self, value: PosteriorDraws) -> None:
        self._value, self._schema = value, value.schema
        self._coefs = value.coef.reshape(value.sigma.size, -1)

    def __reduce__(self) -> tuple:
        return Posterior, (self._value,)

    def save(self, path: str | os.PathLike) -> None:
        """Write the draws to a JSON file that `shrinkpath.load` reads."""
        model_file.save(self._value, path)

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """Read-only arrays by chain and draw: `sigma`, `lam`, and `coef` with a last axis of coefficients."""
        views = {"coef": self._value.coef.view(), "sigma": self._value.sigma.view(), "lam": self._value.lam.view()}
        for view in views.values():
            view.flags.writeable = False
        return views

    @lazy
    def _medians(self) -> np.ndarray:
        return np.asarray(np.median(self._coefs, axis=0))

    @property
    def coef(self) -> pd.Series:
        """The posterior medians, in the data's own units."""
        return pd.Series(self._medians.copy(), self._schema.coefficient_index.view(), name="coef")

    @property
    def sigma(self) -> float:
        """The posterior median of the noise level."""
        return float(np.median(self._value.sigma))

    @property
    def lam(self) -> float:
        """The posterior median of λ, or the value at which it was fixed."""
        return float(np.median(self._value.lam))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient: `term`, `estimate` (the median), `std_error` (the posterior deviation),
        `conf_low` and `conf_high` (the central credible interval at `level`), `r_hat` and `ess`.
        A fused term has a row for each level, with its effect relative to the first.
        """
        return self._terms_table(np.arange(len(self._readable.names)), level)

    @lazy
    def _readable(self) -> terms.Readable:
        return terms.readable(self._schema, self._coefs, self._value.deviation, merged=False)

    def _terms_table(self, rows: np.ndarray, level: float) -> pd.DataFrame:
        value, readable = self._value, self._readable
        draws, positions = readable.values[:, rows], readable.coefficient[rows]
        mixed = Mixing(value.r_hat[positions], value.ess[positions])
        if (is_level := positions == terms.LEVEL).any():
            effects = draws[:, is_level]
            varying = np.flatnonzero(np.ptp(effects, axis=0))
            mixed.r_hat[is_level], mixed.ess[is_level] = mixing(effects.reshape(*value.sigma.shape, -1), varying)
        return self._table(readable.names[rows], draws, mixed, level)

    def _table(self, names: Any, draws: np.ndarray, mixed: Mixing, level: float) -> pd.DataFrame:
        ordered = np.sort(draws.T)
        low, high = np.quantile(ordered, _ends(level), axis=1)
        unit = np.abs(ordered[:, [0, -1]]).max(axis=1, initial=np.finfo(float).tiny)  # keeps the squares in range
        columns = {
            "term": names,
            "estimate": np.median(ordered, axis=1),
            "std_error": unit * (ordered / unit[:, None]).std(axis=1, ddof=1),
            "conf_low": low,
            "conf_high": high,
            "r_hat": mixed.r_hat,
            "ess": mixed.ess,
        }
        return pd.DataFrame(columns)

    def _largest(self, top: int) -> np.ndarray:
        """The rows of `tidy()` with the largest standardised medians, the largest first, without the intercept."""
        first = int(self._schema.intercept)
        sizes = np.abs(np.median(self._readable.standardised[:, first:], axis=0))
        return first + np.argsort(-sizes, kind="stable")[: options.count("top", top, 1)]

    def summary(self, top: int = 30, level: float = 0.95) -> Summary:
        """The model, how well its chains mixed, and its `top` largest terms with credible intervals at `level`."""
        value, schema = self._value, self._schema
        chains, draws = value.sigma.shape
        fixed = f", with lambda fixed at {self.lam:.4g}" if value.lam_is_fixed else ""
        spacing = "" if value.thin == 1 else f", one in {value.thin:,} kept"
        facts = data_facts(schema) | {
            "Prior": value.prior.capitalize() + fixed,
            "Chains": f"{chains} of {draws:,} draws ({value.iterations:,} iterations each{spacing})",
            "Deviance explained": f"{100 * value.deviance_explained:z.2f}%",
            "Largest R-hat": f"{np.nanmax(value.r_hat):.4f} (at most {MOST_R_HAT})",
            "Least ESS": f"{as_text(int(np.nanmin(value.ess)))} (at least {LEAST_ESS})",
        }

        shown, count = self._largest(top), len(self._readable.names) - schema.intercept
        caption = "Coefficients" if len(shown) == count else f"Coefficients (the largest {top:,} of {count:,})"
        if schema.intercept:
            shown = np.append(0, shown)
        both = np.column_stack([value.sigma.ravel(), value.lam.ravel()])
        mixed = Mixing(value.r_hat[-2:], value.ess[-2:])
        scales = self._table(["sigma", "lambda"], both, mixed, level).dropna(subset="r_hat")
        tables = {caption: _shown(self._terms_table(shown, level), level), "Noise and shrinkage": _shown(scales, level)}
        note = (
            "No coefficient is shrunk to exactly zero. The intervals are credible intervals, and depend on the prior."
        )
        if schema.fused:
            note += " A fused term's effects are relative to its first level."
        return Summary(value.title, facts, tables, (note,))

    def plot(self, ax: "Axes | None" = None, *, top: int = 20, level: float = 0.95) -> "Axes":
        """The medians and credible intervals of the `top` largest standardised coefficients. Returns the axes."""
        if isinstance(ax, str):
            raise DataError("A Posterior has one plot, its intervals. Call plot() with no kind.")
        readable, rows = self._readable, self._largest(top)
        standardised = readable.values[:, rows] * readable.scale[rows]
        low, high = _ends(level)
        shares = {"low": low, "lower_quartile": 0.25, "median": 0.5, "upper_quartile": 0.75, "high": high}
        quantiles = np.quantile(standardised, list(shares.values()), axis=0)
        table = pd.DataFrame(quantiles.T, readable.names[rows], list(shares))
        label = terms.size_label(self._schema, len(rows), len(readable.names) - self._schema.intercept)
        return posterior_plots.intervals(ax, table, level, label)

    @lazy
    def _predictor(self) -> Predictor:
        return Predictor(self._value)

    def predict(
        self,
        new: Any,
        interval: str | None = None,
        level: float = 0.95,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: str = "error",
    ) -> Any:
        """The posterior mean for each row, NaN where an input is missing.

        With `interval`, a frame of `estimate`, `conf_low` and `conf_high` at `level`: "credible" for the mean response,
        or "prediction" for a new observation. The noise in that depends on the row's weight, so a weighted model reads
        its column of weights or takes `weights`: one number, or one a row. `offset` and `unseen` are as for a Fit.
        """
        if not isinstance(interval, str | None) or interval not in _INTERVALS:
            raise DataError(f'interval must be None, "credible" or "prediction", not {interval!r}.')
        ends = _ends(level)
        with_noise = interval in ("prediction", "predictive")
        if weights is not None and not with_noise:
            raise DataError('weights change only the width of interval="prediction".')
        if interval is None:
            return self._predictor.means(new, offset, unseen)
        return self._predictor.intervals(new, offset, unseen, ends, with_noise, weights)

    def __repr__(self) -> str:
        value = self._value
        chains, draws = value.sigma.shape
        return (
            f"<Posterior: {value.prior} prior, {self._schema.p:,} columns, {chains} × {draws:,} draws, "
            f"R-hat ≤ {np.nanmax(value.r_hat):.3f}, ESS ≥ {int(np.nanmin(value.ess)):,}>"
        )


def draws_of(posterior: Posterior) -> PosteriorDraws:
    """A posterior's whole value, for the rest of the package."""
    return posterior._value


def readable_medians(posterior: Posterior) -> terms.Readable:
    """The medians of what `tidy()` lists."""
    return posterior._readable._replace(values=np.median(posterior._readable.values, axis=0))


def _ends(level: float) -> tuple[float, float]:
    tail = (1 - options.number("level", level, 0, 1, open_ends=True)) / 2
    return tail, 1 - tail


def _shown(table: pd.DataFrame, level: float) -> pd.DataFrame:
    low, high = (f"{100 * end:.6g}%" for end in _ends(level))
    headers = {"estimate": "median", "std_error": "sd", "conf_low": low, "conf_high": high, "r_hat": "R-hat"}
    return table.astype({"term": str}).round({"r_hat": 3, "ess": 0}).rename(columns=headers | {"ess": "ESS"})
