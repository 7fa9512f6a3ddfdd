"""Signs that a text column is not the factor that it would be taken for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from shrinkpath.errors import DataError, DataWarning, some, warn
from shrinkpath.formula.values import describe_text

_NUMBER = re.compile(r"['(<>]?\s*[-+−]?\s*[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s*[%$€£¥]?[-)]?")
_NO_VALUE = re.compile(r"[-–—?.*]+|#.*|n\.?/?a\.?|nan|null|none|missing|unknown", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/.])(?:\d{1,2}|[A-Za-z]{3})\1\d{2,4}(?:[ T].*)?")
_FEWEST_ROWS_TO_JUDGE = 10


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def refuse_numbers_as_text(name: str, levels: Sequence[Any]) -> None:
    texts = [text for level in levels if not _NO_VALUE.fullmatch(text := str(level).strip())]
    if texts and all(_DATE.fullmatch(text) for text in texts):
        raise DataError(
            f"Column {name!r} holds dates as text: {some(texts)}. Convert it with pandas.to_datetime, "
            f"or write factor({_quoted(name)}) if each date is meant as a level."
        )
    if 2 * sum(_NUMBER.fullmatch(text) is not None for text in texts) > len(texts):
        raise DataError(
            f"Column {name!r} looks numeric, but {describe_text(levels)} "
            f"If it is meant as a factor, write factor({_quoted(name)})."
        )


def check_identifier(name: str, n_levels: int, n_rows: int, named: bool) -> None:
    """`named` is whether the formula names the column; if only `.` brought it in, it is refused."""
    if n_rows < _FEWEST_ROWS_TO_JUDGE or n_levels < 0.9 * n_rows:
        return
    fact = f"Column {name!r} is text with {n_levels:,} different values in {n_rows:,} rows"
    if not named:
        raise DataError(f"{fact}, like an identifier. Leave it out with `. - {_quoted(name)}`.")
    warn(f"{fact}. If a level for each is meant, write factor({_quoted(name)}).", DataWarning)


def warn_of_near_duplicates(label: str, levels: Sequence[Any]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        spellings[str(level).strip().casefold()].append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"{label} has levels that differ only in case or surrounding spaces: {some(alike, 10)}. "
            "They are kept apart; .str.strip().str.lower() on the column would merge them.",
            DataWarning,
        )
