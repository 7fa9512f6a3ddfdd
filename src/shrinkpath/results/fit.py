"""The solution at one point."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.dataset import numerical_work
from shrinkpath.data.points import Points
from shrinkpath.data.predictions import coefficient_array, predict
from shrinkpath.data.samples import RowSample, require_rows
from shrinkpath.data.schema import NewData
from shrinkpath.errors import DataError, some
from shrinkpath.families import Family
from shrinkpath.inference.classical import wald_table
from shrinkpath.inference.debiased import debias
from shrinkpath.inferences import Inference
from shrinkpath.lazy import lazy
from shrinkpath.report import fit_plots
from shrinkpath.report.summary import Summary
from shrinkpath.results import effects, fit_pictures, model_file, summaries, terms
from shrinkpath.results.assessment import Assessment, scorecard_of
from shrinkpath.results.effects import Effects
from shrinkpath.results.estimate import Estimate, Findings
from shrinkpath.results.geometry import geometry
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.training import Training

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Each debiased interval may cost a lasso fit, so beyond this many the user must name the terms.
_MOST_DEBIASED = 2000
_PLOTS = ("coefficients", "effect", "residuals", "roc", "calibration", "lift", "survival", "constraint")


class Fit(Immutable):
    """A model solved at one point. It pickles without its training rows, for use by the same version."""

    def __init__(self, estimate: Estimate, training: Training | None = None) -> None:
        self._estimate, self._training = estimate, training
        self._schema, self._point = estimate.schema, estimate.point

    @lazy
    def _with_findings(self) -> Estimate:
        if self._training is None:
            return self._estimate
        return replace(self._estimate, findings=self._training.findings(self._estimate))

    @lazy
    def _summarised(self) -> Estimate:
        """With the points of entry too, which a fit that came from no path has to solve one for."""
        estimate = self._with_findings
        if self._training is None or estimate.entered is not None:
            return estimate
        return replace(estimate, entered=self._training.entries(self._point.columns))

    @lazy
    def _effects(self) -> Effects:
        if self._estimate.effects is not None:
            return self._estimate.effects
        return self._require_training("effects()").effects(self._estimate)

    @property
    def _whole(self) -> Estimate:
        """With all that a fit without its training rows can show."""
        return self._summarised if self._training is None else replace(self._summarised, effects=self._effects)

    @property
    def _findings(self) -> Findings:
        return self._with_findings.found

    def detached(self) -> "Fit":
        """The same fit without its training rows, which can then be freed. It solves no path for `entered_at`."""
        return self if self._training is None else Fit(replace(self._with_findings, effects=self._effects))

    def save(self, path: str | os.PathLike) -> None:
        """Write the model, without its training rows, to a JSON file that `shrinkpath.load` reads."""
        model_file.save(self._whole, path)

    def __reduce__(self) -> tuple:
        return Fit, (self._whole,)

    def __copy__(self) -> "Fit":
        return Fit(self._estimate, self._training)

    def __deepcopy__(self, memo: dict) -> "Fit":
        return self.__copy__()  # nothing in it ever changes

    @property
    def lam(self) -> float:
        """The penalty's strength, λ."""
        return float(self._point.lambdas[0])

    @property
    def l1_ratio(self) -> float:
        """The lasso's share of the penalty."""
        return self._estimate.l1_ratio

    @property
    def gamma(self) -> float:
        """The relaxation: 1 is the penalised fit, and 0 the unpenalised refit of its columns."""
        return self._estimate.gamma

    @property
    def sigma(self) -> float:
        """The noise level of a Gaussian fit: its root mean square residual."""
        sigma = self.family.noise_level(self._point.loss[0], self._schema.outputs)
        if sigma is None:
            raise DataError(f"sigma is the noise level of a Gaussian model, not of {self._schema.family!r}.")
        return sigma

    @property
    def penalty_factor(self) -> pd.Series:
        """Each column's factor as used: rescaled, and for the adaptive lasso learnt from the pilot."""
        factors = self._estimate.penalty_factors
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
    def selected(self) -> list:
        """The names of the columns with a nonzero coefficient."""
        return [self._schema.names[j] for j in self._point.columns]

    @property
    def deviance_explained(self) -> float:
        """The share of the null deviance that the fit explains."""
        return self._estimate.deviance_explained

    @property
    def coef(self) -> pd.Series | pd.DataFrame:
        """The coefficients in the data's own units; a frame with several classes or responses."""
        values, index = coefficient_array(self._schema, self._point)[0], self._schema.coefficient_index.view()
        if self._schema.outputs == 1:
            return pd.Series(values[0], index, name="coef", copy=False)
        return pd.DataFrame(values.T, index, list(self._schema.labels or ()), copy=False)

    @property
    def df(self) -> float:
        """The effective degrees of freedom, not counting the intercept."""
        return self._findings.df

    @property
    def mfdr(self) -> float:
        """The share of the selected columns expected by chance: the mean of their local false discovery rates."""
        rates = self._findings.selected_fdr
        if rates is None:
            reason = self._findings.why_no_mfdr or "nothing is penalised"
            raise DataError(f"This fit has no marginal false discovery rate, because {reason}.")
        return float(rates.sum() / max(len(rates), 1))

    @property
    def family(self) -> Family:
        """The family, with what it estimates beside the coefficients, such as a negative binomial's theta."""
        return self._estimate.family

    def predict(self, new: Any, type: str = "response", *, offset: Any = None, unseen: str = "error") -> Any:
        """One prediction for each row, NaN where an input that the fit uses is missing.

        `type` is "response" (for Cox the risk relative to the training mean), "link" or "class". `offset` is
        needed if the model was given one as values. For a new factor level, `unseen="baseline"` predicts as
        for the baseline, and `unseen="nan"` gives NaN.
        """
        return predict(self._schema, self._point, new, type, offset, unseen, axis=None)

    def survival(
        self, new: Any, times: Any = None, *, offset: Any = None, strata: Any = None, unseen: str = "error"
    ) -> pd.DataFrame:
        """A Cox model's survival curves: a row for each row of `new`, a column for each time.

        The times default to the event times. A model fitted to arrays takes the new rows' `strata` here.
        """
        known = self.family.known_strata()
        rows = self._schema.read(
            new, offset=offset, strata=strata, unseen=unseen, columns=self._point.columns, known_strata=known
        )
        curves = self.family.survival(self._point.predictor(rows.design, rows.offset)[0, 0], rows.strata, times)
        return pd.DataFrame(rows.spread(curves.to_numpy()), rows.index, curves.columns)

    def summary(self, top: int = 30) -> Summary:
        """The model, how it was chosen and how well it fits, its `top` largest terms, and all unpenalised ones."""
        return summaries.of_estimate(self._summarised, options.count("top", top, 1))

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each coefficient, zeros included: `term`, `estimate`, `standardized` and `penalised`.

        Where they apply it adds the odds, rate or hazard ratio, `local_fdr`, `entered_at` and `fold_share`.
        A fit without a penalty has `std_error`, `statistic`, `p_value`, `conf_low` and `conf_high` at `level`.
        """
        return terms.of_estimate(self._summarised, options.number("level", level, 0, 1, open_ends=True))

    def effects(self, term: Any = None) -> pd.DataFrame:
        """Each term's effect on the linear predictor: at every `level` of a factor, or along a grid of `value`.

        `effect`, and its `ratio` for a log or logit link or Cox, are relative to the row marked `baseline`.
        `rows` and `exposure` say how much training data each rests on. An interaction's effect includes
        those of its parts. `term` names one or several terms, or their columns of the data; the default
        is all but the numbers that the fit does not use.
        """
        return effects.table(self._schema, self._effects.chosen(self._schema, self._point, term))

    def residuals(
        self,
        new: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        strata: Any = None,
        unseen: str = "error",
    ) -> Any:
        """One for each row of `new`, read as by `assess`, or of the training data. NaN in incomplete rows.

        They are y − fitted for least squares and for several classes, martingale residuals for Cox, and
        otherwise deviance residuals.
        """
        if new is None:
            data = self._require_training("residuals() without new data").data
            outcome, rows = require_rows(data.sample, "residuals() without new data").outcome, data.as_new()
        else:
            rows = self._read_with_response(new, y, weights=weights, offset=offset, strata=strata, unseen=unseen)
            assert rows.outcome is not None
            outcome, data = rows.outcome, None
        with numerical_work(None) if data is None else data.working():
            found = self.family.residuals(outcome, self._point.predictor(rows.design, outcome.offset)[0])
        values = rows.spread(found.values.T)
        if self._schema.outputs > 1:
            return values if rows.index is None else pd.DataFrame(values, rows.index, list(self._schema.labels or ()))
        return values[:, 0] if rows.index is None else pd.Series(values[:, 0], rows.index, name=found.name)

    def _read_with_response(self, new: Any, y: Any, **reading: Any) -> NewData:
        if (y is None) == (self._schema.encoder is None):
            raise DataError("Give y for a model fitted to arrays. A formula reads its response from the frame.")
        return self._schema.read(new, response=True, y=y, columns=self._point.columns, **reading)

    def assess(
        self,
        new: Any = None,
        y: Any = None,
        *,
        times: Any = None,
        weights: Any = None,
        frequency: Any = None,
        offset: Any = None,
        strata: Any = None,
        unseen: str = "error",
    ) -> Assessment:
        """The family's metrics on new rows, or by default on the training rows, where they flatter.

        A frame for a formula holds its own response; arrays need `y`. Incomplete rows are left out.
        """
        schema = self._schema
        if new is None:
            rows, eta = self._training_predictor("Assessing or plotting without new data")
            card = scorecard_of(self.family, rows.outcome, eta, times)
            return Assessment(card, schema.labels, schema.rows_dropped, on_training_rows=True)
        read = self._read_with_response(
            new, y, weights=weights, frequency=frequency, offset=offset, strata=strata, unseen=unseen
        )
        assert read.outcome is not None
        eta = self._point.predictor(read.design, read.offset)
        return Assessment(scorecard_of(self.family, read.outcome, eta, times), schema.labels, read.n - read.outcome.n)

    def debiased(self, terms: Any = None, level: float = 0.95, *, cluster: Any = None) -> pd.DataFrame:
        """Debiased-lasso estimates, confidence intervals and p-values, for Gaussian, binomial and Poisson.

        `terms` names columns or whole terms; the default is all, selected or not. Each interval holds by
        itself, in large samples and if few columns matter, so correct the p-values for their number.
        The errors allow for unequal variances, and for dependence within each `cluster`: a column name, or
        one label a row.
        """
        training = self._require_training("debiased()")
        training.fitter.require(Inference.DEBIASING)
        schema, level = self._schema, options.number("level", level, 0, 1, open_ends=True)
        if terms is None and schema.p > _MOST_DEBIASED:
            raise DataError(f"Each of {schema.p:,} intervals costs a fit. Name some with terms=[...].")
        wanted = np.arange(schema.p) if terms is None else options.named_columns(schema, "terms", terms)
        clusters = None if cluster is None else training.clusters(cluster)
        with training.data.working():
            estimates, errors, df = debias(training.fitter.objective, self._point, wanted, clusters)
        table = pd.DataFrame({"term": schema.coefficient_index[wanted + schema.intercept], "estimate": estimates})
        return table.join(wald_table(estimates, errors, df, level))

    def plot(
        self,
        kind: str = "coefficients",
        new: Any = None,
        *,
        ax: "Axes | None" = None,
        top: int = 20,
        term: Any = None,
        y: Any = None,
        times: Any = None,
        weights: Any = None,
        offset: Any = None,
        strata: Any = None,
        unseen: str | None = None,
    ) -> "Axes":
        """Draw on `ax`, or on a new figure, and return the axes.

        `kind` is "coefficients" (the `top` largest, standardised), "effect" (of one `term`), or, with two
        columns, "constraint". "residuals", "roc", "calibration", "lift" and "survival" use the training rows
        unless given `new` ones, which the further keywords read as `assess` or `survival` does.
        """
        given = {"y": y, "weights": weights, "offset": offset, "strata": strata, "unseen": unseen}
        reading = {name: value for name, value in given.items() if value is not None}
        reads_no_rows = kind in ("coefficients", "effect", "constraint")
        if reading and (new is None or reads_no_rows):
            raise TypeError(f"plot takes {', '.join(reading)} only to read new rows.")
        if times is not None and reads_no_rows:
            raise TypeError(f"plot({kind!r}) takes no times.")
        if (term is None) == (kind == "effect"):
            raise DataError('plot("effect") and term= go together, as in plot("effect", term="age").')
        match kind:
            case "coefficients":
                return fit_pictures.coefficients(ax, self._estimate, options.count("top", top, 1))
            case "effect":
                found = self._effects.chosen(self._schema, self._point, term)
                if len(found) != 1:
                    raise DataError(f"Plot one term at a time: {term!r} stands for {some([x.term for x in found])}.")
                return fit_pictures.effect(ax, self._schema, found[0])
            case "residuals" | "roc" | "calibration" | "lift":
                return self.assess(new, times=times, **reading).plot(ax, kind=kind)
            case "survival" if new is not None:
                return fit_plots.survival(ax, self.survival(new, times, **reading))
            case "survival":
                self.family.known_strata()
                rows, eta = self._training_predictor("Survival curves without new data")
                return fit_plots.survival(ax, fit_pictures.typical_survival(self.family, rows, eta, times))
            case "constraint":
                training = self._require_training("The constraint picture")
                with training.data.working():
                    picture = geometry(training.fitter, training.penalised, self._schema.names)
                return fit_plots.constraint(ax, picture)
        raise DataError(f"kind must be one of {some(_PLOTS, len(_PLOTS))}, not {kind!r}.")

    def _require_training(self, purpose: str) -> Training:
        if self._training is None:
            raise DataError(f"{purpose} needs the training rows, which a saved, pickled or detached Fit leaves behind.")
        return self._training

    def _training_predictor(self, purpose: str) -> tuple[RowSample, np.ndarray]:
        data = self._require_training(purpose).data
        rows = require_rows(data.sample, purpose)
        with data.working():
            return rows, rows.predictor(self._point)

    def __repr__(self) -> str:
        estimate = self._estimate
        return (
            f"<Fit: {estimate.axis} {estimate.position:.4g}, {self.nonzero:,} of {self._schema.p:,} columns nonzero, "
            f"{100 * self.deviance_explained:.2f}% of deviance explained, "
            f"{estimate.description.certificate} {self.kkt:.1e}>"
        )


def estimate_of(fit: Fit) -> Estimate:
    """A fit's whole value, for the rest of the package."""
    return fit._whole


def point_of(fit: Fit) -> Points:
    """Only its coefficients, which take no further work on the training rows."""
    return fit._point
