"""The solution at one λ."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.families import Cox, Family
from shrinkpath.inference.classical import wald_table
from shrinkpath.inference.debiased import debias
from shrinkpath.inference.freedom import degrees_of_freedom
from shrinkpath.inference.rows import fitted_predictor, require_rows
from shrinkpath.inputs import options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.lazy import lazy
from shrinkpath.relatives import relaxed
from shrinkpath.report import fit_plots
from shrinkpath.report.summary import Summary
from shrinkpath.results import summaries, terms
from shrinkpath.results.assessment import Assessment
from shrinkpath.results.coefficients import coefficient_array, predict
from shrinkpath.results.findings import Findings, Origin
from shrinkpath.results.geometry import geometry
from shrinkpath.results.immutable import Immutable
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.samples import RowSample
from shrinkpath.solver.track import Track

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each debiased interval may cost a lasso fit, so beyond this many the user must name the terms.
_MOST_DEBIASED = 2000


class Fit(Immutable):
    """A model solved at one λ. It pickles without its training rows, for use by the same version."""

    def __init__(
        self, data: Dataset, engine: Engine, point: Track, origin: Origin | str = "given", gamma: float = 1.0
    ) -> None:
        """`point` is the penalised solution; with `gamma` below 1 it is blended with its refit."""
        self._penalised, self._gamma = point, gamma
        if gamma < 1:
            with data.working():
                point = relaxed.at(engine, point, gamma)
        self._origin = Origin(origin) if isinstance(origin, str) else origin
        self._data, self._engine, self._point, self._chosen_by = data, engine, point, self._origin.chosen_by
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
        return pd.Series(1.0 if factors is None else factors.copy(), self._schema.names, name="penalty_factor")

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
            df = degrees_of_freedom(self._engine, self._penalised)[0]
            if self._gamma < 1:  # a blend of two fits has the same blend of their degrees of freedom
                refit = degrees_of_freedom(self._engine, self._penalised, refitted=True)[0]
                df += (1 - self._gamma) * (refit - df)
        return float(df)

    @lazy
    def _findings(self) -> Findings:
        return Findings(self._data, self._engine, self._penalised, self._origin)

    @property
    def mfdr(self) -> float:
        """The marginal false discovery rate: the share of selected columns expected by chance alone."""
        if (found := self._findings.discoveries) is None:
            reason = self._findings.why_no_mfdr or "nothing is penalised"
            raise DataError(f"This fit has no marginal false discovery rate, because {reason}.")
        return float(found["mfdr"])

    @lazy
    def family(self) -> Family:
        """The family, with what it estimates beside the coefficients, such as a negative binomial's theta."""
        family = self._schema.family
        if family.by_rows or not isinstance(sample := self._data.sample, RowSample):
            return family
        with self._data.working():
            return family.fitted(sample.outcome, self._point.predictor(sample.design, sample.outcome.offset)[0])

    def predict(self, new: Any, type: str = "response", *, offset: Any = None, unseen: str = "error") -> Any:
        """One prediction for each row, NaN where an input that the fit uses is missing.

        `type` is "response" (for Cox the relative risk), "link" or "class". `offset` is needed if the model
        was given one as values. `unseen="baseline"` treats a new factor level as the baseline; "nan" gives NaN.
        """
        return predict(self._schema, self._point, new, type, offset, unseen, by_lambda=False)

    def survival(
        self, new: Any, times: Any = None, *, offset: Any = None, strata: Any = None, unseen: str = "error"
    ) -> pd.DataFrame:
        """A Cox model's survival curves: a row for each row of `new`, a column for each time.

        The times default to the event times. A model fitted to arrays takes the new rows' `strata` here.
        """
        family = self._cox_family()
        baseline = family.log_baseline
        assert baseline is not None
        rows = self._schema.read(
            new,
            offset=offset,
            strata=strata,
            unseen=unseen,
            columns=self._point.columns,
            known_strata=baseline.columns if family.stratified else None,
        )
        if (rows.strata is None) == family.stratified:
            raise DataError("Give the new rows' strata if, and only if, the model has strata.")
        curves = np.zeros(rows.design.n, np.int64)
        if rows.strata is not None:
            curves = baseline.columns.get_indexer(np.asarray(rows.strata))
        times = baseline.index[1:].to_numpy() if times is None else np.array(times, np.float64, ndmin=1)
        if np.isnan(times).any():
            raise DataError("times must not be missing.")
        log_hazard = baseline.to_numpy()[baseline.index.searchsorted(times, side="right") - 1].T[curves]
        with np.errstate(over="ignore"):
            curve = np.exp(-np.exp(log_hazard + self._point.predictor(rows.design, rows.offset)[0].T))
        return pd.DataFrame(rows.spread(curve), rows.index, pd.Index(times, name="time"))

    def summary(self, top: int = 30) -> Summary:
        """The model, how it was chosen and how well it fits, and its `top` largest terms."""
        return summaries.of_fit(self, top)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient, zeros included: `term`, `estimate`, `standardized` and `penalised`.

        Where they apply it adds the odds, rate or hazard ratio, `entered_at` and `fold_share`. A fit
        without a penalty has `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high` at `level`.
        """
        level = options.number("level", level, 0, 1, open_ends=True)
        return terms.of_fit(self._schema, self._spec.penalty, self._point, self._findings, level)

    def assess(
        self,
        new: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        strata: Any = None,
        unseen: str = "error",
    ) -> Assessment:
        """The family's metrics on new rows, or by default on the training rows, where they flatter.

        A frame for a formula holds its own response; arrays need `y`. Incomplete rows are left out.
        """
        schema = self._schema
        if new is None:
            rows = self._training_rows("Assessing or plotting without new data")
            with self._data.working():
                eta = fitted_predictor(rows, self._point)
            return Assessment(self.family, schema.labels, rows.outcome, eta, schema.rows_dropped)
        if (y is None) == (schema.encoder is None):
            raise DataError("Give y for a model fitted to arrays. A formula reads its response from the frame.")
        read = schema.read(
            new,
            offset=offset,
            strata=strata,
            unseen=unseen,
            response=True,
            y=y,
            weights=weights,
            columns=self._point.columns,
        )
        assert read.outcome is not None
        eta = self._point.predictor(read.design, read.offset)
        return Assessment(self.family, schema.labels, read.outcome, eta, read.n - read.outcome.n)

    def debiased(self, terms: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Debiased-lasso estimates, confidence intervals and p-values, for Gaussian, binomial and Poisson.

        `terms` names columns or whole terms; the default is all, selected or not. Each interval holds by
        itself, in large samples and if few columns matter, so correct the p-values for their number.
        """
        self._training_rows("debiased()")
        schema, level = self._schema, options.number("level", level, 0, 1, open_ends=True)
        names, wanted = pd.Index(schema.names, tupleize_cols=False), np.arange(schema.p)
        if terms is not None:
            terms = list(terms) if pd.api.types.is_list_like(terms) else [terms]
            if unknown := list(set(terms).difference(schema.names, schema.terms)):
                raise DataError(f"The model has no column or term {some(unknown)}.")
            wanted = wanted[names.isin(terms) | pd.Index(schema.terms, tupleize_cols=False).isin(terms)]
        elif schema.p > _MOST_DEBIASED:
            raise DataError(f"Each of {schema.p:,} intervals costs a fit. Name some with terms=[...].")
        df = self.df
        with self._data.working():
            estimates, errors = debias(self._engine, self._point, df, wanted)
        table = pd.DataFrame({"term": names[wanted], "estimate": estimates})
        return table.join(wald_table(estimates, errors, np.inf, level))

    def plot(
        self,
        kind: str = "coefficients",
        new: Any = None,
        *,
        ax: "Axes | None" = None,
        top: int = 20,
        **reading: Any,
    ) -> "Axes":
        """Draw on `ax`, or on a new figure, and return the axes.

        `kind` is "coefficients" (the `top` largest, standardised), "residuals", "roc", "survival", or, with
        two columns, "constraint". "residuals", "roc" and "survival" use the training rows unless given `new`
        ones; further keywords are then those of `assess` or `survival`.
        """
        if reading and (new is None or kind in ("coefficients", "constraint")):
            raise TypeError(f"plot takes {', '.join(reading)} only to read new rows.")
        match kind:
            case "coefficients":
                return self._plot_coefficients(ax, options.count("top", top, 1))
            case "residuals":
                return self.assess(new, **reading)._plot_residuals(ax)
            case "roc":
                return fit_plots.roc(ax, self.assess(new, **reading).roc)
            case "survival":
                return fit_plots.survival(
                    ax, self._typical_survival() if new is None else self.survival(new, **reading)
                )
            case "constraint":
                self._require_data("The constraint picture")
                with self._data.working():
                    picture = geometry(self._engine, self._penalised, self._schema.names)
                return fit_plots.constraint(ax, picture)
        raise DataError(f'kind must be "coefficients", "residuals", "roc", "survival" or "constraint", not {kind!r}.')

    def _plot_coefficients(self, ax: "Axes | None", top: int) -> "Axes":
        columns = self._point.columns
        values = (self._point.slopes[0] * self._findings.deviation[columns]).ravel()
        count = np.count_nonzero(values)
        shown = np.argsort(-np.abs(values), kind="stable")[: min(top, count)]
        names = [terms.term_label(self._schema, columns[j % len(columns)], j // len(columns)) for j in shown]
        label = "standardised coefficient" + f" (the largest {top:,} of {count:,})" * int(count > top)
        return fit_plots.bars(ax, pd.Series(values[shown], names), label)

    def _typical_survival(self) -> pd.DataFrame:
        """Curves at low, median and high risk among the training rows; with strata, each one's median."""
        family = self._cox_family()
        rows, baseline = self._training_rows("Survival curves without new data"), family.log_baseline
        assert baseline is not None
        with self._data.working():
            eta = pd.Series(fitted_predictor(rows, self._point)[0, 0])[rows.weights > 0]
        if rows.outcome.strata is None:
            risks = {f"risk at the {q}th percentile": (0, eta.quantile(q / 100)) for q in (10, 50, 90)}
        else:
            medians = eta.groupby(np.asarray(rows.outcome.strata)[eta.index]).median()
            risks = {f"{name}, median risk": (baseline.columns.get_loc(name), x) for name, x in medians.items()}
        hazards = {name: baseline.iloc[1:, curve] + risk for name, (curve, risk) in risks.items()}
        return np.exp(-np.exp(pd.DataFrame(hazards).T))

    def _cox_family(self) -> Cox:
        if not isinstance(family := self.family, Cox):
            raise DataError(f"Survival curves need family='cox', not {family!r}.")
        return family

    def _require_data(self, purpose: str) -> None:
        if "_data" not in vars(self):
            raise DataError(f"{purpose} needs the training rows, which a pickled Fit leaves behind.")

    def _training_rows(self, purpose: str) -> RowSample:
        self._require_data(purpose)
        return require_rows(self._data.sample, purpose)

    def __getstate__(self) -> dict[str, Any]:
        for name in (
            "df",
            "family",
            "_findings",
        ):  # what needs the rows is worked out before they are left behind
            getattr(self, name)
        return {name: value for name, value in vars(self).items() if name not in ("_data", "_engine", "_origin")}

    def __repr__(self) -> str:
        return (
            f"<Fit: lambda {self.lam:.4g}, {self.nonzero:,} of {self._schema.p:,} columns nonzero, "
            f"{100 * self._explained:.2f}% of deviance explained, KKT residual {self.kkt:.1e}>"
        )
