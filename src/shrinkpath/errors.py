"""The errors and warnings that users can catch."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

import numpy as np

_PACKAGE = str(Path(__file__).parent)


class DataError(ValueError):
    """The data, the formula or an option cannot give a model. The message names the cause."""


class ConvergenceError(RuntimeError):
    """A requested fit could not be certified as the optimum."""


class DataWarning(UserWarning):
    """The model was built, but the data or the formula may not be what was meant."""


class ConvergenceWarning(UserWarning):
    """A path ended early. The points that it kept are certified."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def some(items: Sequence[object] | np.ndarray, most: int = 5) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(item.item() if isinstance(item, np.generic) else item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
