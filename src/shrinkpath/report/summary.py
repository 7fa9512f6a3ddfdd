"""Facts, tables and notes, as text, HTML, Markdown or LaTeX."""

import numbers
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.report import page

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's \\ these would be read as its arguments.
    "[": "{[}",
    "*": "{*}",
}
# In a table, a variable's name is cut to this many characters. Its level, in brackets, is never cut.
_LONGEST_VARIABLE = 32
_LEVEL = re.compile(r"(\[T\..*?\]|\[[^\[]*?\])(?=:|$)")
# A column's largest number gets the first of these many significant digits, and its smallest the second,
_DIGITS, _LEAST_DIGITS = 4, 3
# within this many decimals. Scientific notation has as many characters after its point, so it lines up with them.
_MOST_DECIMALS = 6
# A ratio's digits that matter follow its leading 1.
_RATIO_DECIMALS = 3
_CHANCES = frozenset({"p value", "local FDR"})


def as_text(value: Any) -> str:
    """One line: four significant digits for a number, and nothing for a missing one."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 9999.5 <= abs(value) < 1e9 else f"{value + 0:.4g}"
    return re.sub(r"[\x00-\x1f\x7f]", " ", str(value))


def _aligned(column: pd.Series) -> list[str]:
    """Floats with one number of decimals, so that their points line up."""
    values = column.to_numpy(np.float64, na_value=np.nan)
    if column.name in _CHANCES:
        return ["" if np.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}" for value in values]
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    whole_digits = np.floor(np.log10(sizes)) + 1
    wanted = max(_DIGITS - whole_digits.max(), _LEAST_DIGITS - whole_digits.min(), 0) if len(sizes) else 0
    decimals = int(np.clip(wanted, _RATIO_DECIMALS if "ratio" in str(column.name).split() else 0, _MOST_DECIMALS))
    while decimals and np.array_equal(sizes, sizes.round(decimals - 1)):
        decimals -= 1

    def written(value: float) -> str:
        if value and not 10.0 ** (_LEAST_DIGITS - 1 - _MOST_DECIMALS) <= abs(value) < 1e9:
            return f"{value:.2e}"
        return f"{value:z,.{decimals}f}"

    return ["" if np.isnan(value) else written(value) for value in values]


def _shortened(names: list[str]) -> list[str]:
    """With long variables cut in the middle, unless two names would then look alike."""

    def cut(text: str) -> str:
        half = _LONGEST_VARIABLE // 2
        return text if len(text) <= _LONGEST_VARIABLE else f"{text[:half]}...{text[3 - half :]}"

    def shortened(name: str) -> str:
        pieces = _LEVEL.split(name)
        pieces[::2] = [":".join(map(cut, variables.split(":"))) for variables in pieces[::2]]
        return "".join(pieces)

    short = {name: shortened(name) for name in names}
    uses = Counter(short.values())
    return [short[name] if uses[short[name]] == 1 else name for name in names]


def _texts(column: pd.Series) -> list[str]:
    if column.dtype.kind == "f":
        return _aligned(column)
    texts = ["" if value is pd.NA else as_text(value) for value in column]
    return _shortened(texts) if column.name == "term" else texts


def _latex(text: str) -> str:
    return text.translate(str.maketrans(_LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#])", r"\\\1", text)


@dataclass(frozen=True)
class _Cells:
    headers: list[str]
    rows: list[list[str]]
    alignment: list[str]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "_Cells":
        rows = [list(row) for row in zip(*(_texts(column) for _, column in frame.items()), strict=True)]
        alignment = ["right" if dtype.kind in "iuf" else "left" for dtype in frame.dtypes]
        return cls([as_text(name) for name in frame.columns], rows, alignment)

    def drawn(self, style: str, escape: Callable[[str], str] = str) -> str:
        from tabulate import tabulate  # slow to import

        rows, headers = [list(map(escape, row)) for row in self.rows], list(map(escape, self.headers))
        return tabulate(rows, headers, style, disable_numparse=True, colalign=self.alignment)


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """A title, `facts` by name, `tables` by caption, and `notes`. It prints, and shows in a notebook."""

    title: str
    facts: Mapping[str, str]
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def _fact_cells(self, *headers: str) -> _Cells:
        rows = [[name, as_text(value)] for name, value in self.facts.items()]
        return _Cells(list(headers), rows, ["left", "left"])

    def _table_cells(self) -> Iterator[tuple[str, _Cells]]:
        return ((as_text(caption), _Cells.of(frame)) for caption, frame in self.tables.items() if len(frame))

    def __repr__(self) -> str:
        parts = [
            f"{self.title}\n{'=' * len(self.title)}",
            self._fact_cells().drawn("plain") if self.facts else "",
        ]
        parts += [f"{caption}\n{cells.drawn('simple')}" for caption, cells in self._table_cells()]
        parts.append("\n".join(textwrap.fill(note, 100, subsequent_indent="  ") for note in self.notes))
        return "\n\n".join(filter(None, parts))

    def to_markdown(self) -> str:
        """GitHub-flavoured Markdown."""
        parts = [f"### {_markdown(self.title)}"]
        parts += [self._fact_cells("", "").drawn("pipe", _markdown)] if self.facts else []
        for caption, cells in self._table_cells():
            parts += [f"**{_markdown(caption)}**", cells.drawn("pipe", _markdown)]
        return "\n\n".join([*parts, *map(_markdown, self.notes)]) + "\n"

    def to_latex(self) -> str:
        """A LaTeX fragment that needs no packages."""
        parts = [f"\\subsection*{{{_latex(self.title)}}}"]
        parts += [self._fact_cells().drawn("latex_raw", _latex)] if self.facts else []
        for caption, cells in self._table_cells():
            parts += [f"\\subsubsection*{{{_latex(caption)}}}", cells.drawn("latex_raw", _latex)]
        return "\n\n".join([*parts, *map(_latex, self.notes)]) + "\n"

    def to_html(self) -> str:
        """An HTML fragment that carries its own style."""
        return page.fragment(self.title, self._fact_cells().rows, list(self._table_cells()), self.notes)

    def _repr_html_(self) -> str:
        return self.to_html()
