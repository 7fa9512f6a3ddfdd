"""The file itself: strict JSON of bounded size and depth, with a version and a checksum, written atomically."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.results.model_file.record import require

FORMAT, VERSION = "shrinkpath model", 1
LARGEST = 256 * 2**20  # bytes
DEEPEST = 64  # arrays and objects inside each other
# Brackets and quotes. Each pair becomes a Python object, which takes far more memory than its two bytes.
_MOST_MARKS = 2**25
_KEYS = {"format", "format_version", "sha256", "functions", "model"}
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))


def checksum(document: dict[str, Any]) -> str:
    """Of the content and not the layout, so that a change of line endings or indentation does no harm."""
    content = {key: value for key, value in document.items() if key != "sha256"}
    return hashlib.sha256(json.dumps(content, separators=(",", ":"), allow_nan=False).encode()).hexdigest()


def as_bytes(model: Any, functions: list[str]) -> bytes:
    document = {"format": FORMAT, "format_version": VERSION, "sha256": "", "functions": functions, "model": model}
    document["sha256"] = checksum(document)
    # Half a surrogate pair has no UTF-8, and its escape is the same in Python and JSON.
    return f"{_laid_out(document, '')}\n".encode(errors="backslashreplace")


def _laid_out(value: Any, indent: str) -> str:
    """A line for each entry, but one line for a list or a record of plain values."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if {list, dict}.isdisjoint(map(type, items)):
        return json.dumps(value, ensure_ascii=False)
    inner = indent + " "
    if isinstance(value, list):
        lines = ",\n".join(inner + _laid_out(item, inner) for item in value)
        return f"[\n{lines}\n{indent}]"
    lines = ",\n".join(f"{inner}{_laid_out(key, inner)}: {_laid_out(item, inner)}" for key, item in value.items())
    return f"{{\n{lines}\n{indent}}}"


def write_atomically(content: bytes, path: str | os.PathLike) -> None:
    """A reader finds the old file or the new one, whole, whatever happens meanwhile."""
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error  # under the name that the user knows
    finally:
        temporary.unlink(missing_ok=True)


def read_bytes(path: str | os.PathLike) -> bytes:
    with Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        _require_size(size)
        return file.read(size or LARGEST + 1)  # a pipe does not tell its size


def _require_size(size: int) -> None:
    require(size <= LARGEST, f"it is too large: a model file has at most {LARGEST // 2**20} MiB")


def parse(content: bytes) -> dict[str, Any]:
    """The document, once its size, depth, version and checksum have been checked."""
    _require_size(len(content))
    content = content.removeprefix(b"\xef\xbb\xbf").strip()  # some editors add a byte order mark
    require(content, "it is empty, so it was cut short")
    require(content.startswith((b"{", b"[")), "it is not a shrinkpath model file, which is JSON")
    _check_brackets(content)
    try:
        document = json.loads(content.decode(), object_pairs_hook=_without_repeats)
    except ValueError as error:
        raise DataError(f"it was edited or damaged, and is not valid JSON ({str(error)[:200]})") from None
    require(isinstance(document, dict) and document.get("format") == FORMAT, "it is not a shrinkpath model file")
    version = document.get("format_version")
    require(type(version) is int and version >= 1, "it was edited or damaged, and has no format version")
    require(
        version <= VERSION,
        f"it is in format version {version}, from a newer shrinkpath. This one reads up to {VERSION}, so upgrade it",
    )
    try:
        intact = document.keys() == _KEYS and document["sha256"] == checksum(document)
    except ValueError:  # NaN or an infinity, which JSON does not have
        intact = False
    require(intact, "it was edited or damaged, and does not match its checksum")
    return document


def _check_brackets(content: bytes) -> None:
    """Before the parser, which recurses, sees them."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_MARKS), np.uint8)
    require(len(marks) <= _MOST_MARKS, "it is too large: it has too many entries")
    quotes = marks == ord('"')
    in_text = np.logical_xor.accumulate(quotes)
    brackets = marks[~in_text & ~quotes]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    depths = np.where(opens, np.int32(1), np.int32(-1)).cumsum(dtype=np.int32)
    require(depths.max() <= DEEPEST, f"it is nested too deeply: a model file has at most {DEEPEST} levels")
    # A whole file ends with a brace that opens its line. If that is there, brackets were lost from the middle.
    require(depths[-1] <= 0 or content.endswith(b"\n}"), "it was cut short, and ends in the middle of the model")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    require(len(found) == len(pairs), "a key is repeated")
    return found
