"""The columns of a data frame, by name."""

import copy
import difflib
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from shrinkpath.errors import DataError, some
from shrinkpath.formula.conversion import as_frame, with_pandas_categories
from shrinkpath.formula.values import as_numbers, as_value, is_missing
from shrinkpath.lazy import lazy

_NOT_VALUES = (list, dict, set, np.ndarray, bytes)
_FEW_VALUES = 50_000  # up to which converting a whole frame is quicker than having pandas pick columns
_SPARE_CATEGORIES = 50  # up to which reading them all is quicker than having pandas drop the unused


class _Header:
    """Column names as text, and their positions."""

    def __init__(self, columns: pd.Index) -> None:
        self.columns = columns
        self.names: list[str] = list(map(str, columns.tolist()))
        self.positions = dict(zip(self.names, range(len(self.names)), strict=True))
        self._located: tuple[Sequence[str], np.ndarray] = ((), np.empty(0, np.intp))

    def locate(self, names: Sequence[str]) -> np.ndarray:
        known, positions = self._located
        if names != known:
            positions = np.fromiter(map(self.positions.__getitem__, names), np.intp, len(names))
            self._located = copy.copy(names), positions
        return positions


_last_header = _Header(pd.Index([]))


def _header_of(columns: pd.Index) -> _Header:
    """Reading thousands of names costs more than predicting a row, so the last set is remembered."""
    global _last_header
    header = _last_header
    # Labels such as 1, 1.0 and True are equal but differ as text.
    if not (len(columns) > 500 and columns.inferred_type == "string" and columns.equals(header.columns)):
        header = _last_header = _Header(columns)
    return header


class Table:
    """A frame whose columns go by their names as text and whose rows go by position."""

    def __init__(self, data: Any) -> None:
        self.frame = as_frame(data)
        self._header = _header_of(self.frame.columns)
        self.names, self.positions = self._header.names, self._header.positions
        self._trims_categories = False
        if len(self.positions) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise DataError(f"The data has duplicate column names: {some(repeated)}. Rename or drop them.")

    def __len__(self) -> int:
        return len(self.frame)

    def trimming_categories(self) -> "Table":
        """The same table, but a column with far more categories than rows gives only those that it uses."""
        table = copy.copy(self)
        table._trims_categories = True
        return table

    @lazy
    def _dtypes(self) -> list[Any]:
        return list(self.frame.dtypes.tolist())

    @lazy
    def _one_dtype(self) -> bool:
        dtypes = self._dtypes
        if not dtypes or isinstance(dtypes[0], pd.CategoricalDtype):  # to compare those is to read every category
            return False
        return dtypes.count(dtypes[0]) == len(dtypes)

    @lazy
    def _all_floats(self) -> bool:
        return self._one_dtype and self._dtypes[0] == np.float64

    @lazy
    def plain(self) -> np.ndarray:
        """Which columns are numbers or truth values by their dtype alone."""
        dtypes = self._dtypes
        if self._one_dtype:
            return np.full(len(dtypes), dtypes[0].kind in "fiub")
        return np.array([dtype.kind in "fiub" for dtype in dtypes], dtype=bool)

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise self.no_column(name)
        return self.positions[name]

    def column(self, name: str) -> pd.Series:
        series = with_pandas_categories(self.frame.iloc[:, self.position(name)])
        if _holds_containers(series):
            raise DataError(
                f"Column {name!r} holds lists, structs or bytes, not one number or label a row. Unpack or "
                f"decode it first, or leave it out, as in `. - {quoted(name)}`."
            )
        may_trim = self._trims_categories and isinstance(series.dtype, pd.CategoricalDtype)
        if may_trim and len(series.dtype.categories) > len(series) + _SPARE_CATEGORIES:
            return pd.Series(series.array.remove_unused_categories(), series.index, name=series.name, copy=False)
        return series

    def no_column(self, name: str) -> DataError:
        folded = {other.strip().casefold(): other for other in self.names}
        nearest = difflib.get_close_matches(name.strip().casefold(), folded, n=1)
        if len(self.names) == 1 and any(mark in self.names[0] for mark in ";\t|,"):
            hint = f"Its only column is {self.names[0]!r}: read the file with the right sep=."
        elif nearest:
            hint = f"Did you mean {folded[nearest[0]]!r}?"
        else:
            hint = f"Its columns are {some(self.names, 10) or 'none'}."
            if sum(other.startswith("Unnamed: ") for other in self.names) > 1:
                hint += " If the file has a title above its header, read it with skiprows=."
        return DataError(f"The data has no column {name!r}. {hint}")

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """These columns as one contiguous float64 block, which is a view where the frame allows it."""
        if not names:
            return np.empty((len(self), 0))
        try:
            return self.matrix_at(self._header.locate(names))
        except KeyError as error:
            raise self.no_column(error.args[0]) from None

    def matrix_at(self, positions: np.ndarray) -> np.ndarray:
        plain = self.plain[positions]
        if plain.all():
            return self._plain_matrix(positions)
        block = np.empty((len(self), len(positions)), order="F")
        block[:, plain] = self._plain_matrix(positions[plain])
        for j in np.flatnonzero(~plain).tolist():
            block[:, j] = as_numbers(self.column(self.names[positions[j]]))
        return block

    def gaps(self, names: Sequence[str]) -> np.ndarray:
        """Which values of these columns are missing, by row and column."""
        positions = np.array([self.position(name) for name in names], dtype=np.intp)
        plain = self.plain[positions]
        gaps = np.empty((len(self), len(names)), dtype=bool, order="F")
        if plain.any():
            gaps[:, plain] = np.isnan(self._plain_matrix(positions[plain]))
        for j in np.flatnonzero(~plain).tolist():
            gaps[:, j] = is_missing(as_value(self.column(names[j])))
        return gaps

    def _plain_matrix(self, positions: np.ndarray) -> np.ndarray:
        adjacent = len(positions) > 0 and bool((np.diff(positions) == 1).all())
        if not adjacent and self.frame.size <= _FEW_VALUES and self._all_floats:
            return self.frame.to_numpy().take(positions, axis=1)
        chosen = self.frame.iloc[:, slice(positions[0], positions[-1] + 1) if adjacent else positions]
        block = chosen.to_numpy(dtype=np.float64, na_value=np.nan)
        return block if block.flags.forc else block.copy(order="K")

    def rows(self, mask: np.ndarray) -> str:
        """The index labels of some rows, for a message."""
        return some(self.frame.index[mask].tolist())


def _holds_containers(series: pd.Series) -> bool:
    if series.dtype == object:
        mixed = infer_dtype(series, skipna=True) in ("bytes", "mixed", "mixed-integer")
        return mixed and any(isinstance(value, _NOT_VALUES) for value in series)
    return series.dtype.type in _NOT_VALUES


def quoted(name: str) -> str:
    """A column's name as a formula has to spell it."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def column(data: Any, name: Any) -> pd.Series:
    """One column of a frame; an unknown name is an error that gives the nearest one."""
    return Table(data).column(str(name))


def numeric_matrix(frame: Any, positions: np.ndarray | None = None) -> np.ndarray:
    """A frame, or its columns at these positions, as a contiguous float64 matrix with NaN for missing values."""
    table = Table(frame)
    return table.matrix(table.names) if positions is None else table.matrix_at(positions)
