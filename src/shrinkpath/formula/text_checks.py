"""Signs that a text column is not the factor that it would be taken for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from shrinkpath.errors import DataError, DataWarning, some, warn
from shrinkpath.formula.frames import quoted
from shrinkpath.formula.values import describe_text

_NUMBER = re.compile(r"['(<>]?\s*[-+−]?\s*[$€£¥]?\s*[-+−]?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?\s*[%$€£¥]?[-)]?")
_NO_VALUE = re.compile(r"[-–—?.*]+|#.*|n\.?/?a\.?|nan|null|none|\(?missing\)?|unknown", re.IGNORECASE)

_AMOUNT = r"[$€£¥]?\s*\d[\d.,]*\s*[%kKM]?"
_BAND = re.compile(rf"(?:[<>]=?|[≤≥])\s*-?{_AMOUNT}|{_AMOUNT}\s*\+|{_AMOUNT}\s*(?:[-–—]|to)\s*{_AMOUNT}")
_MOST_COUNTS = 20  # in a scale such as 0, 1, 2, 3+

_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?:0?[1-9]|1[0-2])"
_YEAR = r"(?:1[6-9]|2[0-2])\d\d"
_ANY_YEAR = r"\d\d(?:\d\d)?"
_MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_NTH = rf"{_DAY}(?:st|nd|rd|th)?"
_BREAK = r"[-/.,' ]{0,3}"
_DATE_SPELLINGS = (
    rf"{_ANY_YEAR}(?P<a>[-/. ]){_MONTH}(?P=a){_DAY}",  # 2021-01-31
    rf"{_DAY}(?P<b>[-/. ]|\. ){_DAY}(?P=b){_ANY_YEAR}",  # 1/2/20, with the day or the month first
    rf"{_YEAR}[-/]{_MONTH}|{_MONTH}[-/]{_YEAR}",  # 2021-01
    rf"{_NTH}(?: of)?{_BREAK}{_MONTH_NAME}(?:{_BREAK}{_ANY_YEAR})?",  # 01 Jan 2023, 5-Jan
    rf"\d\d?-[a-z]{{3}}-{_ANY_YEAR}",  # 01-Okt-2023, in another language
    rf"{_MONTH_NAME}{_BREAK}(?:{_NTH}{_BREAK})?{_ANY_YEAR}|{_MONTH_NAME}{_BREAK}{_NTH}",  # January 5, 2021; Jan 2021
    rf"{_YEAR}{_BREAK}{_MONTH_NAME}(?:{_BREAK}{_NTH})?",  # 2021-Jan
    rf"{_YEAR}年{_MONTH}月(?:{_DAY}日)?",
    rf"{_YEAR}\d{{4}}(?=T)",  # 20210131T1200
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_TIME = r"(?:T|,? +(?:at )?)\d.*"
_DATE = rf"(?i)(?:{_WEEKDAY})?(?:{'|'.join(_DATE_SPELLINGS)})(?:{_TIME})?"  # compiled at its first use
_FEWEST_ROWS_TO_JUDGE = 10


def refuse_numbers_as_text(name: str, levels: Sequence[Any]) -> None:
    """Refuse a column most of whose values are dates or numbers."""
    texts = [text for level in levels if not _NO_VALUE.fullmatch(text := str(level).strip())]
    dates = list(filter(re.compile(_DATE).fullmatch, texts))
    if 2 * len(dates) > len(texts):
        raise DataError(
            f"Column {name!r} holds dates as text: {some(dates)}. Convert it with pandas.to_datetime, giving "
            f"their format=, or write factor({quoted(name)}) if each date is meant as a level."
        )
    unbanded = [text for text in texts if not _BAND.fullmatch(text)]
    if len(unbanded) < len(texts) and _are_counts(unbanded):
        return
    if 2 * sum(_NUMBER.fullmatch(text) is not None for text in unbanded) > len(texts):
        raise DataError(
            f"Column {name!r} looks numeric, but {describe_text(levels)} "
            f"If it is meant as a factor, write factor({quoted(name)})."
        )


def _are_counts(texts: list[str]) -> bool:
    """Whether these are a short run of whole numbers, unlike the measurements beside a detection limit."""
    if not 0 < len(texts) <= _MOST_COUNTS or not all(text.isdecimal() for text in texts):
        return False
    counts = [float(text) for text in texts]
    return max(counts) - min(counts) < 2 * len(counts)


def check_identifier(name: str, n_levels: int, n_rows: int, named: bool) -> None:
    """`named` is whether the formula names the column; if only `.` brought it in, it is refused."""
    if n_rows < _FEWEST_ROWS_TO_JUDGE or n_levels < 0.9 * n_rows:
        return
    fact = f"Column {name!r} is text with {n_levels:,} different values in {n_rows:,} rows"
    if not named:
        raise DataError(f"{fact}, like an identifier. Leave it out with `. - {quoted(name)}`.")
    warn(f"{fact}. If a level for each is meant, write factor({quoted(name)}).", DataWarning)


def warn_of_near_duplicates(label: str, levels: Sequence[Any]) -> None:
    spellings = defaultdict(list)
    for level in levels:
        spellings[str(level).strip().casefold()].append(level)
    if alike := [level for group in spellings.values() if len(group) > 1 for level in group]:
        warn(
            f"{label} has levels that differ only in case or surrounding spaces: {some(alike, 10)}. "
            "They are kept apart; .str.strip().str.casefold() on the column would merge them.",
            DataWarning,
        )
