"""Opening a saved model."""

from typing import Any


def load(path: Any, functions: Any = None) -> Any:
    """The model in a file that `save` wrote."""
    raise NotImplementedError
