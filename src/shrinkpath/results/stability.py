"""How often each column is selected across half-samples."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkpath.data import options
from shrinkpath.data.schema import Schema
from shrinkpath.report import fit_plots
from shrinkpath.report.summary import Summary
from shrinkpath.resampling.stability import Selections
from shrinkpath.results.immutable import Immutable
from shrinkpath.results.summaries import data_facts

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Stability(Immutable):
    """The result of stability selection. It prints as its summary."""

    def __init__(self, schema: Schema, found: Selections) -> None:
        self._schema, self._threshold, self._size, self._halves = schema, found.threshold, found.size, found.halves
        shares = pd.Series(found.shares, schema.coefficient_index[found.candidates + schema.intercept])
        self._shares = shares.sort_values(ascending=False, kind="stable")

    @property
    def selected(self) -> list:
        """The columns whose share of half-samples reaches the threshold, the most stable first."""
        return self._shares.index[self._shares >= self._threshold].tolist()

    @property
    def expected_false(self) -> float:
        """Meinshausen and Bühlmann's bound on the expected number of noise columns in `selected`."""
        return self._size**2 / ((2 * self._threshold - 1) * len(self._shares))

    def tidy(self) -> pd.DataFrame:
        """A row for each penalised column, the most stable first: `term`, `share` and `selected`."""
        shares = self._shares.to_numpy()
        return pd.DataFrame({"term": self._shares.index, "share": shares, "selected": shares >= self._threshold})

    def summary(self, top: int = 20) -> Summary:
        """The settings, the bound, and the `top` most stable columns."""
        facts = data_facts(self._schema) | {
            "Half-samples": f"{self._halves:,}",
            "Columns in each": f"at most {self._size:,} of {len(self._shares):,}",
            "Selected": f"{len(self.selected):,}, with a share of at least {self._threshold:g}",
            "Expected false": f"at most {self.expected_false:.3g}",
        }
        rows = self.tidy().head(options.count("top", top, 1))
        rows = rows.assign(selected=np.where(rows["selected"], "yes", "no"))[rows["share"] > 0]
        return Summary("Stability selection", facts, {"Most stable columns": rows})

    def plot(self, ax: "Axes | None" = None, top: int = 20) -> "Axes":
        """The shares of the `top` most stable columns, against the threshold."""
        ax = fit_plots.bars(ax, self._shares.head(options.count("top", top, 1)), "share of half-samples")
        ax.axvline(self._threshold, color="0.2", linestyle="--", linewidth=1)
        ax.set_xlim(0, 1)
        return ax

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()
