"""Frames and vectors of polars and Arrow as those of pandas, with the same values, zones and level order."""

import re
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from shrinkpath.errors import DataError
from shrinkpath.formula.values import as_labels

# Arrow's name for an unnamed pandas index, which is no column of the data.
_SAVED_INDEX = re.compile(r"__index_level_\d+__")


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, polars or Arrow frame, a dict of columns, or one row, as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects()
    if isinstance(data, Mapping):
        one_row = all(pd.api.types.is_scalar(value) for value in data.values())
        try:
            return pd.DataFrame([data] if data and one_row else {name: _as_pandas(x) for name, x in data.items()})
        except ValueError as error:
            raise DataError(f"The dict of columns does not make a data frame: {error}") from error
    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(data, arrow.Table | arrow.RecordBatch):
        return _arrow_frame(data)
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise DataError(
            f"The data must be a pandas, polars or Arrow frame or a dict of columns, not {type(data).__name__}. "
            "Collect a lazy frame first; for arrays, use from_arrays."
        )
    if {nw.Float64} == set(frame.schema.values()):
        return pd.DataFrame(frame.to_numpy(), columns=frame.columns, copy=False)
    return pd.DataFrame({series.name: _polars_column(series) for series in frame.iter_columns()}, copy=False)


def as_categorical(response: Any) -> pd.Categorical | None:
    """A text or categorical vector of any library, with the levels that a formula gives it. Otherwise None."""
    if not isinstance(response, np.ndarray) and nw.dependencies.is_into_dataframe(response):
        if response.shape[1] != 1:
            return None
        response = as_frame(response).iloc[:, 0]
    values = _as_pandas(response)
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
        if values.dtype.kind not in "OUT" or values.size != len(values):
            return None
        # As objects, or NumPy would spell a NaN among texts as "nan".
        values = values.ravel() if values.dtype == object else np.asarray(response, dtype=object).ravel()
    series = with_pandas_categories(pd.Series(values))
    if isinstance(series.dtype, pd.CategoricalDtype):
        return pd.Categorical(series)
    if infer_dtype(series, skipna=True) not in ("string", "mixed-integer"):
        return None
    labels = as_labels(series)
    return pd.Categorical.from_codes(labels.codes, labels.levels)


def with_pandas_categories(series: pd.Series) -> pd.Series:
    """A pandas column that is stored as an Arrow dictionary, as a categorical. Any other is returned as it is."""
    if isinstance(series.dtype, pd.ArrowDtype):
        arrow = nw.dependencies.get_pyarrow()
        if arrow.types.is_dictionary(series.dtype.pyarrow_dtype):
            return pd.Series(_arrow_column(arrow.array(series)), series.index, name=series.name)
    return series


def _as_pandas(vector: Any) -> Any:
    if nw.dependencies.is_polars_series(vector):
        return _polars_column(nw.from_native(vector, series_only=True))
    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(vector, arrow.Array | arrow.ChunkedArray):
        return _arrow_column(vector)
    return vector


def _nested_column(n_rows: int) -> np.ndarray:
    """Stands in for lists or structs, which are slow to convert and an error to read."""
    return np.full(n_rows, {}, dtype=object)


def _polars_column(series: nw.Series) -> Any:
    # By way of NumPy, because polars' own conversion needs pyarrow.
    dtype = series.dtype
    if dtype.is_nested():
        return _nested_column(len(series))
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(series.to_numpy(), categories=list(dtype.categories), ordered=True)
    if isinstance(dtype, nw.Categorical):
        return pd.Categorical(series.cast(nw.String).to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.to_datetime(series.to_numpy(), utc=True).tz_convert(dtype.time_zone).array
    return series.to_numpy()


def _arrow_frame(table: Any) -> pd.DataFrame:
    from_pandas = table.schema.pandas_metadata is not None
    names = table.column_names
    kept = [j for j, name in enumerate(names) if not (from_pandas and _SAVED_INDEX.fullmatch(name))]
    frame = pd.DataFrame({j: _arrow_column(table.column(j), from_pandas) for j in kept}, copy=False)
    frame.columns = [names[j] for j in kept]  # set afterwards, since Arrow's names may repeat
    return frame


def _arrow_column(column: Any, from_pandas: bool = False) -> Any:
    if nw.dependencies.get_pyarrow().types.is_nested(column.type):
        return _nested_column(len(column))
    series = column.to_pandas(date_as_object=False)
    if isinstance(series.dtype, pd.CategoricalDtype) and not (series.cat.ordered or from_pandas):
        # Such a dictionary is in order of first appearance, and the order of rows must not choose the baseline.
        series = series.cat.reorder_categories(series.cat.categories.sort_values())
    return series.array if isinstance(series.dtype, pd.api.extensions.ExtensionDtype) else series.to_numpy()
