"""The matrix of a generalised lasso, from the forms in which users give it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkpath.data import arrays, options
from shrinkpath.data.schema import Schema
from shrinkpath.errors import DataError, some
from shrinkpath.formula import as_frame

# The solver keeps five square matrices of this many columns, and its time grows as the cube.
MOST_COLUMNS = 3_000
MOST_ROWS, MOST_ENTRIES = 100_000, 10_000_000


def penalty_matrix(schema: Schema, matrix: Any, edges: Any) -> sparse.csr_array:
    """A copy with a column for each of the design's, and no empty rows."""
    if (matrix is None) == (edges is None):
        raise DataError("Give exactly one of D, the penalty's matrix, and edges, the pairs of columns to fuse.")
    if schema.p > MOST_COLUMNS:
        raise DataError(
            f"GeneralizedLasso takes at most {MOST_COLUMNS:,} columns, not {schema.p:,}. "
            "For a long chain, use TrendFilter or a fused() term."
        )
    found = _of_edges(schema, edges) if matrix is None else _of_matrix(schema, matrix)
    found.sum_duplicates()
    found.eliminate_zeros()
    if not np.isfinite(found.data).all():
        raise DataError("D must be finite. Put 0 where a row does not use a column.")
    if not found.nnz:
        raise DataError("The penalty is empty. Give at least one edge, or one row of D that is not all zeros.")
    if found.nnz > MOST_ENTRIES:
        raise DataError(f"D may have at most {MOST_ENTRIES:,} nonzero entries, not {found.nnz:,}.")
    return found[np.flatnonzero(np.diff(found.indptr))]


def _require_few_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise DataError(f"The penalty may have at most {MOST_ROWS:,} edges or rows of D, not {count:,}.")


def _of_matrix(schema: Schema, given: Any) -> sparse.csr_array:
    names = None
    if arrays.is_frame(given):
        given = as_frame(given)
        only_counts = given.columns.equals(pd.RangeIndex(schema.p)) and set(given.columns) != set(schema.names)
        names = None if only_counts else given.columns.tolist()
    try:
        values = given if sparse.issparse(given) else np.atleast_2d(np.asarray(given))
        if values.dtype.kind in "cmM" or values.ndim != 2:
            raise TypeError(f"it has the type {values.dtype} and the shape {values.shape}")
        values = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"D must be a matrix of numbers ({error}).") from None
    _require_few_rows(values.shape[0])
    matrix = sparse.csr_array(values)
    if names is not None:
        columns = _columns(schema, "D", names)
        if len(set(columns)) < len(columns):
            raise DataError("D names a column more than once.")
        return sparse.csr_array((matrix.data, columns[matrix.indices], matrix.indptr), (matrix.shape[0], schema.p))
    if matrix.shape[1] != schema.p:
        raise DataError(
            f"D has {matrix.shape[1]:,} columns, but the design has {schema.p:,}, not counting the intercept: "
            f"{some(schema.names)}. As a frame with named columns, D may leave some out."
        )
    return matrix


def _of_edges(schema: Schema, edges: Any) -> sparse.csr_array:
    if arrays.is_frame(edges):
        edges = as_frame(edges).itertuples(index=False)
    pairs = list(edges) if pd.api.types.is_list_like(edges) else [edges]
    _require_few_rows(len(pairs))
    for pair in pairs:
        if not (pd.api.types.is_list_like(pair) and len(pair) == 2 and all(map(pd.api.types.is_hashable, pair))):
            raise DataError(f"edges must be pairs of columns, as in [('a', 'b'), ('b', 'c')], but has {pair!r:.80}.")
    ends = _columns(schema, "edges", [name for pair in pairs for name in pair])
    for loop in ends[::2][ends[::2] == ends[1::2]]:
        raise DataError(f"edges joins {schema.names[loop]!r} to itself. To shrink coefficients to 0, use sparsity.")
    signs = np.tile([-1.0, 1.0], len(pairs))
    return sparse.csr_array((signs, ends, np.arange(0, len(ends) + 1, 2)), (len(pairs), schema.p))


def _columns(schema: Schema, option: str, names: list) -> np.ndarray:
    """The one design column that each name stands for."""
    places: dict[Any, int] = {name: j for j, name in enumerate(schema.names)}
    for name in dict.fromkeys(names):
        if name in places:
            continue
        try:
            columns = options.named_columns(schema, option, [name])
        except DataError as error:
            has_factors = schema.terms != schema.names
            hint = ' A factor\'s first level has a column only with contrasts="full".' if has_factors else ""
            raise DataError(f"{error}{hint}") from None
        if len(columns) > 1:
            raise DataError(
                f"{option} names {name!r}, a term of several columns. "
                f"Name one of {some([schema.names[j] for j in columns])}."
            )
        places[name] = int(columns[0])
    return np.array([places[name] for name in names], np.int64)
