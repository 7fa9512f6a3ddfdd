"""Data frames of any library as pandas, and their columns by name."""

import copy
import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.formula.values import as_numbers
from shrinkpath.lazy import lazy


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow frame, a dict of columns, or one row, as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping):
        one_row = all(pd.api.types.is_scalar(value) for value in data.values())
        try:
            return pd.DataFrame([data] if data and one_row else dict(data))
        except ValueError as error:
            raise DataError(f"The dict of columns does not make a data frame: {error}") from error
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"The data must be a pandas or polars frame or a dict of columns, not {type(data).__name__}. "
            "Collect a lazy frame first; for arrays, use from_arrays."
        )
    if {nw.Float64} == set(frame.schema.values()):
        return pd.DataFrame(frame.to_numpy(), columns=frame.columns, copy=False)
    return pd.DataFrame({series.name: _to_pandas(series) for series in frame.iter_columns()}, copy=False)


def _to_pandas(series: nw.Series) -> Any:
    # By way of NumPy, because polars' own conversion needs pyarrow.
    dtype = series.dtype
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), categories=list(dtype.categories))
    if isinstance(dtype, nw.Categorical):
        return pd.Categorical(series.cast(nw.String).to_numpy())
    return series.to_numpy()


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
        if len(self.positions) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise DataError(f"The data has duplicate column names: {some(repeated)}. Rename or drop them.")

    def __len__(self) -> int:
        return len(self.frame)

    @lazy
    def plain(self) -> np.ndarray:
        """Which columns are numbers or truth values by their dtype alone."""
        dtypes = self.frame.dtypes.tolist()
        if dtypes and dtypes.count(dtypes[0]) == len(dtypes):
            return np.full(len(dtypes), dtypes[0].kind in "fiub")
        return np.array([dtype.kind in "fiub" for dtype in dtypes], dtype=bool)

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise self.no_column(name)
        return self.positions[name]

    def column(self, name: str) -> pd.Series:
        return self.frame.iloc[:, self.position(name)]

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
        try:
            positions = self._header.locate(names)
        except KeyError as error:
            raise self.no_column(error.args[0]) from None
        plain = self.plain[positions]
        if plain.all():
            return self._plain_matrix(positions)
        block = np.empty((len(self), len(names)), order="F")
        block[:, plain] = self._plain_matrix(positions[plain])
        for j in np.flatnonzero(~plain).tolist():
            block[:, j] = as_numbers(self.column(names[j]))
        return block

    def _plain_matrix(self, positions: np.ndarray) -> np.ndarray:
        adjacent = len(positions) > 0 and bool((np.diff(positions) == 1).all())
        chosen = self.frame.iloc[:, slice(positions[0], positions[-1] + 1) if adjacent else positions]
        block = chosen.to_numpy(dtype=np.float64, na_value=np.nan)
        return block if block.flags.forc else block.copy(order="K")

    def rows(self, mask: np.ndarray) -> str:
        """The index labels of some rows, for a message."""
        return some(self.frame.index[mask].tolist())


def column(data: Any, name: Any) -> pd.Series:
    """One column of a frame; an unknown name is an error that gives the nearest one."""
    return Table(data).column(str(name))


def numeric_matrix(frame: Any) -> np.ndarray:
    """A whole frame as a contiguous float64 matrix, with NaN for missing values."""
    table = Table(frame)
    return table.matrix(table.names)
