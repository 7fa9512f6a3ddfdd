"""A fit's scores on some rows."""

from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkpath import parallel
from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome, as_numbers
from shrinkpath.inference import calibration, classification
from shrinkpath.inference.scorecard import Calibration, Scorecard
from shrinkpath.lazy import lazy
from shrinkpath.report import assessment_plots
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.results.immutable import Immutable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOTS = ("roc", "residuals", "calibration", "lift")
_MOST_TIMES = 1000
# Residuals are averaged in about √n bins, up to this many.
_MOST_BINS = 40
# The intervals of these scores are cut off at 0 and 1.
_SHARES = ("auc", "concordance", "class")
_MEANINGS = {
    "class": "class is the share misclassified.",
    "calibration_slope": "A calibration slope of 1 is ideal; below 1, the predictions are too extreme.",
    "calibration_intercept": "A calibration intercept of 0 is ideal; above 0, the predictions are too low.",
}


def as_times(times: Any) -> np.ndarray | None:
    if times is None:
        return None
    values = np.unique(as_numbers(np.ravel(times), "times"))
    options.count("The number of times", len(values), 1, _MOST_TIMES)
    return values


def scorecard_of(family: Family, test: Outcome, eta: np.ndarray, times: Any) -> Scorecard:
    """For the rows of positive weight. `eta` is by point, of which there is one, output and row."""
    if not (used := test.weights > 0).any():
        raise DataError("There are no complete rows of positive weight to assess the fit on.")
    return Scorecard(family, test.rows(used), eta[0][:, used], as_times(times))


class Assessment(Immutable):
    """Scores on the complete rows of some data. `assessment["mse"]` gives one of them."""

    def __init__(self, card: Scorecard, labels: tuple | None, dropped: int, on_training_rows: bool = False) -> None:
        self._card = card
        self._labels, self._dropped = list(labels or ()), dropped
        self._on_training_rows = on_training_rows
        self._scores: dict[str, float] = {}

    def _score(self, name: str) -> float:
        return self._card.scorers()[name]()

    def _reach(self, name: str, level: float) -> float:
        """Half the width of a score's interval."""
        return self._card.standard_error(name) * NormalDist().inv_cdf((1 + level) / 2)

    @property
    def _rows(self) -> str:
        return f"{self._card.test.count:,} used, {self._dropped:,} dropped"

    @property
    def _source(self) -> str | None:
        """Which rows these are, unless they are the user's new ones."""
        return "on the training rows" if self._on_training_rows else None

    @property
    def _plot_title(self) -> str | None:
        return self._source and self._source.capitalize()

    @property
    def _notes(self) -> list[str]:
        flattery = "These scores flatter the fit, which has seen the rows. Use new rows, or the model's validate()."
        return [flattery] if self._on_training_rows else []

    def __getitem__(self, metric: str) -> float:
        if metric not in self._scores:
            if metric not in (known := self._card.scorers()):
                remedy = " For a Cox model, brier needs times=." if metric == "brier" else ""
                raise KeyError(f"There is no score {metric!r} here, only {', '.join(known)}.{remedy}")
            with parallel.threads(None), np.errstate(all="ignore"):
                self._scores[metric] = self._score(metric)
        return self._scores[metric]

    @property
    def metrics(self) -> pd.Series:
        """Every score that suits the family, beginning with those that `cv` takes. "class" is the error rate."""
        return pd.Series({name: self[name] for name in self._card.scorers()}, name="value").rename_axis("metric")

    def _classes(self) -> tuple[Family, Outcome, np.ndarray, list]:
        card = self._card
        if not card.family.classifies:
            raise DataError(f"This needs a binomial or multinomial model, not {card.family!r}.")
        return card.family, card.test, card.eta[None], self._labels

    @property
    def confusion(self) -> pd.DataFrame:
        """Weighted counts, with a row for each actual class and a column for each predicted one."""
        return classification.confusion_matrix(*self._classes())

    @property
    def by_class(self) -> pd.DataFrame:
        """Each class against the rest: `count`, `sensitivity`, `specificity` and `precision`."""
        with np.errstate(all="ignore"):
            return classification.rates_by_class(self.confusion)

    @property
    def roc(self) -> pd.DataFrame:
        """The ROC curve of the event, or of each class against the rest."""
        with np.errstate(all="ignore"):
            return classification.roc_curves(*self._classes())

    @lazy
    def _calibration(self) -> Calibration:
        with np.errstate(all="ignore"):
            return self._card.calibration(self._labels)

    @property
    def calibration(self) -> pd.DataFrame:
        """The rows in tenths by their prediction: `exposure`, `predicted`, `observed` and its `std_error`."""
        return self._calibration.table.copy()

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """The columns `metric` and `value`, and `conf_low` and `conf_high` at `level` for scores that have them."""
        level, scores = options.number("level", level, 0, 1, open_ends=True), self.metrics
        with np.errstate(all="ignore"):
            reach = np.array([self._reach(name, level) for name in scores.index])
        ends = pd.DataFrame({"conf_low": scores - reach, "conf_high": scores + reach})
        shares = ends.index.isin(_SHARES)
        ends[shares] = ends[shares].clip(0, 1)
        return pd.concat([scores, ends], axis=1).reset_index()

    def summary(self) -> Summary:
        """The scores and, for classes, the confusion matrix and the rates."""
        facts = {"Rows": self._rows}
        for name, value, low, high in self.tidy().itertuples(index=False):
            interval = "" if np.isnan(low) else f" (95% interval {as_text(low)} to {as_text(high)})"
            facts[name.replace("_", " ")] = (as_text(value) or "undefined") + interval
        tables = {}
        if self._card.family.classifies:
            confusion = self.confusion.rename(index=str, columns="predicted {}".format)
            tables = {"Confusion matrix": confusion, "By class": self.by_class.rename(index=str)}
        notes = [*self._notes, *(text for name, text in _MEANINGS.items() if name in self._scores)]
        title = "Assessment" if self._source is None else f"Assessment {self._source}"
        return Summary(title, facts, {name: table.reset_index() for name, table in tables.items()}, tuple(notes))

    def plot(self, ax: "Axes | None" = None, *, kind: str | None = None) -> "Axes":
        """The "roc" curve, which is the default for classes; the "residuals"; or "calibration" or "lift"."""
        match kind or ("roc" if self._card.family.classifies else "residuals"):
            case "roc":
                ax = assessment_plots.roc(ax, self.roc)
            case "residuals":
                ax = self._plot_residuals(ax)
            case "calibration":
                ax = assessment_plots.calibration(ax, *self._calibration)
            case "lift":
                ax = assessment_plots.lift(ax, *self._calibration)
            case _:
                raise DataError(f"kind must be one of {', '.join(_PLOTS)}, not {kind!r}.")
        if self._plot_title is not None:
            ax.set_title(self._plot_title, fontsize=10)
        return ax

    def _plot_residuals(self, ax: "Axes | None") -> "Axes":
        card = self._card
        with np.errstate(all="ignore"):
            found = card.centred_residuals()
        fitted = pd.Series(found.fitted.ravel(), name=found.fitted_name)
        values = pd.Series(found.values.ravel(), name=found.name)
        binned = None
        if card.is_discrete:
            copies = np.tile(card.test.copies, len(found.values))
            bins = min(int(np.sqrt(copies.sum())), _MOST_BINS)
            x = fitted.to_numpy()
            binned = calibration.grouped_means(x, x + values.to_numpy(), copies, copies, bins)
            binned["observed"] -= binned["predicted"]
            binned["std_error"] = np.sqrt(np.average(values**2, weights=copies) / binned["exposure"])
        return assessment_plots.residuals(ax, fitted, values, binned)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()
