"""Predictors given as an array, a sparse matrix or a frame of numbers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from shrinkpath.errors import DataError, some
from shrinkpath.formula import as_frame, numeric_matrix

Matrix: TypeAlias = np.ndarray | sparse.csc_array


def is_frame(data: Any) -> bool:
    return not (isinstance(data, np.ndarray) or sparse.issparse(data)) and nw.dependencies.is_into_dataframe(data)


def as_matrix(X: Any) -> Matrix:
    """float64 and contiguous, or canonical CSC. It is X's own memory where X is already so."""
    if is_frame(X):
        return numeric_matrix(X)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        matrix = X if sparse.issparse(X) else np.asarray(X)
        if matrix.dtype.kind in "cmM":
            raise TypeError(f"its type is {matrix.dtype}")
        matrix = matrix.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise DataError(f"X must be a matrix of numbers ({error}). For factors, use a formula.") from None
    if matrix.ndim == 1:
        matrix = matrix.reshape(-1, 1)
    if matrix.ndim != 2:
        raise DataError(f"X must have rows and columns, not shape {matrix.shape}.")
    if not sparse.issparse(matrix):
        return matrix if matrix.flags.forc and matrix.flags.aligned else matrix.copy(order="K")
    matrix = sparse.csc_array(matrix)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def require_same_order(frame: Any, **by_row: Any) -> None:
    """Rows go by position, but pandas users may expect labels. Refuse where the two would pair rows differently."""
    for name, values in by_row.items():
        if isinstance(frame, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
            ours, theirs = frame.index, values.index
            if len(ours) == len(theirs) and not ours.equals(theirs) and ours.is_unique and ours.isin(theirs).all():
                raise DataError(
                    f"{name} has the data's index labels in another order. Pass it with .reindex(data.index) "
                    "to pair rows by label, or with .to_numpy() to pair them by position."
                )


def fitted_columns(X: Any, names: list, used: np.ndarray | None) -> np.ndarray:
    """The `used` ones of the fitted columns, or all, matched by name."""
    frame = as_frame(X)
    if frame.columns.tolist() == names:
        return numeric_matrix(frame, used)
    wanted = names if used is None else [names[j] for j in used.tolist()]
    if absent := [name for name in wanted if name not in frame.columns]:
        raise DataError(f"The new data lacks the columns {some(absent)}.")
    return numeric_matrix(frame[wanted])


def all_finite(matrix: Matrix) -> bool:
    """False may also mean that the sum overflowed."""
    with np.errstate(all="ignore"):
        return bool(np.isfinite((matrix if isinstance(matrix, np.ndarray) else matrix.data).sum()))


def zero_filled(matrix: Matrix) -> Matrix:
    """A copy with 0 for NaN."""
    if isinstance(matrix, np.ndarray):
        return np.nan_to_num(matrix)
    return sparse.csc_array((np.nan_to_num(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def places(matrix: Matrix, test: np.ufunc) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the values that pass `test`."""
    if isinstance(matrix, np.ndarray):
        return test(matrix).nonzero()
    found = test(matrix.data).nonzero()[0]
    return matrix.indices[found], np.searchsorted(matrix.indptr, found, side="right") - 1


def refuse(matrix: Matrix, test: np.ufunc, what: str, names: Sequence[Any], remedy: str) -> None:
    rows, columns = places(matrix, test)
    if len(rows):
        named = [names[j] for j in np.unique(columns)]
        raise DataError(f"X has {what} in column {some(named)}, at row position {some(np.unique(rows))}. {remedy}")


def require_finite(matrix: Matrix, names: Sequence[Any]) -> None:
    remedy = "Drop or fill those rows; a formula drops incomplete rows itself."
    refuse(matrix, np.isnan, "missing values (NaN)", names, remedy)
    refuse(matrix, np.isinf, "infinite values", names, "Drop those rows or replace the values.")
