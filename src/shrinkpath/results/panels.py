"""The pictures of a fit that its HTML report shows."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from shrinkpath.data.trends import TrendPoints
from shrinkpath.errors import DataError
from shrinkpath.results.fit import Fit, estimate_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_EFFECTS = 8


def panels_of(fit: Fit, has_rows: bool) -> dict[str, Callable[["Axes"], object]]:
    """By caption. Each draws on the axes that it is given."""

    def draw(kind: str, ax: "Axes", **keywords: Any) -> None:
        fit.plot(kind, ax=ax, **keywords).set_title("")  # the caption says it

    panels: dict[str, Callable[[Axes], object]] = {}
    if isinstance(estimate_of(fit).point, TrendPoints):
        panels["Trend"] = partial(draw, "trend")
    else:
        panels["Coefficients"] = partial(draw, "coefficients")
        for term in _strongest_terms(fit):
            panels[f"Effect of {term}"] = partial(draw, "effect", term=term)
    if has_rows:
        kind = fit.family.diagnostic_plot
        caption = "ROC curve" if kind == "roc" else kind.capitalize()
        panels[f"{caption}, on the training rows"] = partial(draw, kind)
        with contextlib.suppress(DataError):  # quantiles and (start, stop] rows have none
            if len(fit.assess().calibration) > 1:
                panels["Calibration, on the training rows"] = partial(draw, "calibration")
    return panels


def _strongest_terms(fit: Fit) -> list[str]:
    """Those with the widest range of effects, but for plain numbers, whose line the coefficient already gives."""
    effects = fit.effects()
    shaped = effects[~effects["term"].isin(fit.coef.index)].groupby("term", sort=False)["effect"]
    ranges = shaped.max() - shaped.min()
    return ranges[ranges > 0].nlargest(_MOST_EFFECTS).index.tolist()
