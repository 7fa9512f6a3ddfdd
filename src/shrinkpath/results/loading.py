"""Opening a saved model."""

import os
from collections.abc import Mapping
from typing import Any

from shrinkpath.results import model_file
from shrinkpath.results.estimate import Estimate
from shrinkpath.results.fit import Fit


def load(path: str | os.PathLike, functions: Mapping[str, Any] | None = None) -> Any:
    """The model in a file that `save` wrote. Loading runs no code from the file.

    `functions` holds your own functions, families and links by name, for a model that uses any.
    """
    return Fit(model_file.read(path, functions, (Estimate,)))
