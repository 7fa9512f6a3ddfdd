"""How one Python type is taken apart for the model file, and put together again."""

import inspect
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.lazy import lazy

# A field that counts or measures something holds no larger whole number, which NumPy could not take.
_LARGEST_COUNT = 2**63 - 1


class Own(NamedTuple):
    """A function, family or link of the user's. A file holds only its name."""

    name: str
    value: Any


@dataclass(frozen=True)
class Record:
    """A type under its tag. The annotated parameters of `build` are its fields in the file.

    By default the type builds itself, and each field is the attribute of that name.
    """

    tag: str
    kind: type
    build: Callable[..., Any] | None = None
    parts: Callable[[Any], dict[str, Any]] | None = None
    check: Callable[[Any], None] | None = None  # raises a DataError if the fields do not fit together

    @lazy
    def fields(self) -> dict[str, Any]:
        """The annotation of each."""
        maker: Any = self.build or self.kind
        has_constructor = inspect.isclass(maker) and not is_dataclass(maker) and not issubclass(maker, tuple)
        hints = typing.get_type_hints(maker.__init__ if has_constructor else maker)
        return {name: hints[name] for name in inspect.signature(maker).parameters}

    def take_apart(self, value: Any) -> dict[str, Any]:
        parts = self.parts(value) if self.parts else {name: getattr(value, name) for name in self.fields}
        # Where a field is declared a number, it does not matter that NumPy computed it.
        return {
            name: part.item() if isinstance(part, np.generic) and self.fields[name] is not Any else part
            for name, part in parts.items()
        }

    def put_together(self, parts: dict[str, Any]) -> Any:
        for name, part in parts.items():
            require(name in self.fields, f"a record of type {self.tag} has the unknown field {name[:50]!r}")
            require(conforms(part, self.fields[name]), f"{self.tag}.{name} has the wrong type")
        try:
            value = (self.build or self.kind)(**parts)
            if self.check:
                self.check(value)
        except DataError:
            raise
        except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
            raise DataError(f"a record of type {self.tag} is not valid ({str(error)[:200]})") from error
        return value


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise DataError(fault)


def conforms(value: Any, hint: Any) -> bool:
    """Whether a value is what its annotation says. A record's own fields were checked when it was built."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any or hint is object:
        return True
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, choice) for choice in arguments)
    if origin is Literal:
        return isinstance(value, str | int) and value in arguments
    if hint is float and isinstance(value, float):
        return True
    if hint in (int, float):
        return isinstance(value, int | np.integer) and not isinstance(value, bool) and abs(int(value)) <= _LARGEST_COUNT
    if not isinstance(value, origin or hint):
        return False
    if origin in (dict, Mapping):
        return _all_conform(value.keys(), arguments[0]) and _all_conform(value.values(), arguments[1])
    if origin is tuple and arguments[-1] is not Ellipsis:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    if origin in (list, tuple, set, frozenset, Sequence):
        return _all_conform(value, arguments[0])
    return True


def _all_conform(items: Any, hint: Any) -> bool:
    if hint is Any or (hint in (str, float) and set(map(type, items)) <= {hint}):  # long lists of names or numbers
        return True
    return all(conforms(item, hint) for item in items)
