"""The errors and warnings that users can catch."""

import re
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

import numpy as np


class DataError(ValueError):
    """The data, the formula or an option cannot give a model. The message names the cause."""


class AbsentClass(DataError):
    """Some training rows lack a class, or any event. Resampling adds its own remedy."""


class ConvergenceError(RuntimeError):
    """A requested fit could not be certified as the optimum."""


class DataWarning(UserWarning):
    """The model was built, but the data or the formula may not be what was meant."""


class ConvergenceWarning(UserWarning):
    """A path ended early. The points that it kept are certified."""


def _caller() -> tuple[FrameType, int]:
    """The first frame outside the package, and how many calls up it is."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(message, category, stacklevel=_caller()[1])


def _enclosing_frames(frame: FrameType) -> list[FrameType]:
    """This frame, then the running ones whose code it is written inside, as a comprehension or a lambda is."""
    frames = [frame]
    while (outer := frame.f_back) is not None:
        if any(constant is frames[-1].f_code for constant in outer.f_code.co_consts):
            frames.append(outer)
        frame = outer
    return frames


def caller_variables(text: str) -> dict[str, Any]:
    """The user's variables whose names occur in this text."""
    frame, _ = _caller()
    scopes = [frame.f_globals, *(enclosing.f_locals for enclosing in reversed(_enclosing_frames(frame)))]
    return {name: scope[name] for scope in scopes for name in re.findall(r"\w+", text) if name in scope}


def some(items: Sequence[object] | np.ndarray, most: int = 5) -> str:
    """The first few items, for a message."""
    shown = ", ".join(repr(item.item() if isinstance(item, np.generic) else item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
