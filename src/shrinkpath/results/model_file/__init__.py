"""The model file: one JSON document that holds a fitted model, and no code or training rows."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from shrinkpath.errors import DataError, some
from shrinkpath.results.model_file import codec, document
from shrinkpath.results.model_file.families import FAMILY_BASES, UnsuitableArgument
from shrinkpath.results.model_file.record import conforms, require


def save(estimate: Any, path: str | os.PathLike) -> None:
    """Write a record. It is first read back, so that no file is written that could not be loaded."""
    writer = codec.Writer()
    try:
        content = document.as_bytes(writer.write(estimate), sorted(writer.functions))
        codec.read(document.parse(content)["model"], writer.functions)
    except DataError as error:
        raise DataError(f"The model cannot be saved: {error}.") from None
    document.write_atomically(content, path)


def read(path: str | os.PathLike, functions: Mapping[str, Any] | None, kinds: tuple[type, ...]) -> Any:
    """The record in a file, which must be of one of these kinds."""
    if not isinstance(functions, Mapping | None):
        raise DataError('functions must be a dict by name, as in functions={"dose": dose}.')
    try:
        return _model(document.parse(document.read_bytes(path)), functions or {}, kinds)
    except (DataError, UnsuitableArgument) as error:
        raise DataError(f"Cannot load {os.fspath(path)}: {str(error).rstrip('.')}.") from None


def _model(content: dict[str, Any], functions: Mapping[str, Any], kinds: tuple[type, ...]) -> Any:
    try:
        require(conforms(content["functions"], list[str]), "its functions are not a list of names")
        model = codec.read(content["model"], _needed(content["functions"], functions))
        require(isinstance(model, kinds), "it holds no model")
    except DataError as error:
        raise DataError(f"it was edited or damaged: {error}") from None
    return model


def _needed(names: list[str], functions: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's value for each name. A family or a link is also found by its class, whatever its key."""
    by_class = {(value if inspect.isclass(value) else type(value)).__name__: value for value in functions.values()}
    given = by_class | dict(functions)
    if lacking := [name for name in names if name not in given]:
        raise UnsuitableArgument(
            f"the model uses your own {some(lacking, 20)}, which a file holds only by name. "
            f"Pass each to load, as in functions={{{lacking[0]!r}: ...}}"
        )
    for name in names:
        if not callable(given[name]) and not isinstance(given[name], FAMILY_BASES):
            raise UnsuitableArgument(f"functions[{name!r}] must be a function, a family or a link")
    return {name: given[name] for name in names}
