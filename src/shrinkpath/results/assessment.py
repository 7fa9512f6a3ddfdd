"""A fit's scores on some rows."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.families import Family
from shrinkpath.families.outcome import Outcome
from shrinkpath.inference import classification
from shrinkpath.inference.metrics import metrics_for
from shrinkpath.lazy import lazy
from shrinkpath.report import fit_plots
from shrinkpath.report.summary import Summary, as_text
from shrinkpath.results.immutable import Immutable

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Assessment(Immutable):
    """Scores on the complete rows of some data. `assessment["mse"]` gives one of them."""

    def __init__(self, family: Family, labels: tuple | None, test: Outcome, eta: np.ndarray, dropped: int) -> None:
        if not test.weights.any():
            raise DataError("There are no complete rows of positive weight to assess the fit on.")
        self._family, self._test, self._eta, self._dropped = family, test, eta, dropped
        self._labels = list(labels or ())

    @lazy
    def _scores(self) -> dict[str, float]:
        with np.errstate(all="ignore"):
            return {m.name: float(m.score(self._family, self._test, self._eta)[0]) for m in metrics_for(self._family)}

    @property
    def metrics(self) -> pd.Series:
        """Every metric that suits the family, under the names that `cv` takes. "class" is the error rate."""
        return pd.Series(self._scores, name="value").rename_axis("metric")

    def __getitem__(self, metric: str) -> float:
        return self._scores[metric]

    def _classes(self) -> tuple[Family, Outcome, np.ndarray, list]:
        if not self._family.classifies:
            raise DataError(f"This needs a binomial or multinomial model, not {self._family!r}.")
        return self._family, self._test, self._eta, self._labels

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

    def tidy(self) -> pd.DataFrame:
        """The columns `metric` and `value`."""
        return self.metrics.reset_index()

    def summary(self) -> Summary:
        """The scores and, for classes, the confusion matrix and the rates."""
        facts = {"Rows": f"{self._test.n:,} used, {self._dropped:,} dropped"}
        for name, value in self._scores.items():
            facts["class (error rate)" if name == "class" else name] = as_text(value) or "undefined"
        tables = {}
        if self._family.classifies:
            confusion = self.confusion.rename(index=str, columns="predicted {}".format)
            tables = {"Confusion matrix": confusion, "By class": self.by_class.rename(index=str)}
        return Summary("Assessment", facts, {name: table.reset_index() for name, table in tables.items()})

    def plot(self, ax: "Axes | None" = None, *, kind: str | None = None) -> "Axes":
        """The "roc" curve, which is the default for classes, or the "residuals"."""
        if kind == "roc" or (kind is None and self._family.classifies):
            return fit_plots.roc(ax, self.roc)
        if kind not in (None, "residuals"):
            raise DataError(f'kind must be "roc" or "residuals", not {kind!r}.')
        used = self._test.weights > 0
        with np.errstate(all="ignore"):
            found = self._family.residuals(self._test.rows(used), self._eta[0][:, used])
        fitted = pd.Series(found.fitted.ravel(), name=found.fitted_name)
        return fit_plots.residuals(ax, fitted, pd.Series(found.values.ravel(), name=found.name))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()
