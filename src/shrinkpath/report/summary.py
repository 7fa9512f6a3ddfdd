"""Facts, tables and notes, as text, HTML, Markdown or LaTeX."""

import numbers
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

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


def as_text(value: Any) -> str:
    """One line: four significant digits for a number, and nothing for a missing one."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 9999.5 <= abs(value) < 1e9 else f"{value + 0:.4g}"
    return re.sub(r"[\x00-\x1f\x7f]", " ", str(value))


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
        rows = [[as_text(value) for value in row] for row in frame.itertuples(index=False)]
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
