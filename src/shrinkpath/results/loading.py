"""Opening a saved model."""

import os
from collections.abc import Mapping
from typing import Any

from shrinkpath.data.trends import TrendPoints
from shrinkpath.results import model_file
from shrinkpath.results.estimate import Estimate
from shrinkpath.results.fit import Fit
from shrinkpath.results.posterior import Posterior
from shrinkpath.results.posterior_draws import PosteriorDraws
from shrinkpath.results.trends import TrendFit


def load(path: str | os.PathLike, functions: Mapping[str, Any] | None = None) -> Any:
    """The Fit or Posterior in a file that `save` wrote. Loading runs no code from the file.

    `functions` holds your own functions, families and links by name, for a model that uses any.
    """
    value = model_file.read(path, functions, (Estimate, PosteriorDraws))
    if not isinstance(value, Estimate):
        return Posterior(value)
    return TrendFit(value) if isinstance(value.point, TrendPoints) else Fit(value)
