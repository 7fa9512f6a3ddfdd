"""Results cannot be changed once made."""

from typing import Any


class Immutable:
    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"A {type(self).__name__} cannot be changed, so {name} cannot be set.")
        object.__setattr__(self, name, value)
