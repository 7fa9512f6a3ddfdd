"""The model file."""

import os
from typing import Any


def save(value: Any, path: str | os.PathLike) -> None:
    raise NotImplementedError
