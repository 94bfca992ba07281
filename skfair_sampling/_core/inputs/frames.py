"""Data frames and their columns, whichever library made them. None of those is imported.

narwhals reads them. This module adds the few kinds that it does not know: single Arrow
arrays and batches, and Hugging Face data sets.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray

from skfair_sampling._core.arrays import IntArray


def is_pandas(data: Any) -> bool:
    """Tell whether `data` is a frame or a series of pandas, or of one of its look-alikes."""
    return dependencies.is_pandas_like_dataframe(data) or dependencies.is_pandas_like_series(data)


def is_dataset(data: Any) -> bool:
    """Tell whether `data` is a Hugging Face ``Dataset``."""
    return all(hasattr(type(data), name) for name in ("select", "with_format", "column_names"))


def is_dataset_column(data: Any) -> bool:
    """Tell whether `data` is what ``dataset["name"]`` gives."""
    return not is_pandas(data) and is_dataset(getattr(data, "source", None))


def is_arrow(data: Any) -> bool:
    """Tell whether `data` is an Arrow table, batch or array."""
    pa = dependencies.get_pyarrow()
    return pa is not None and isinstance(
        data, (pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray)
    )


def column_names(data: Any) -> list[Any] | None:
    """Return the column names of a frame, or None for anything else."""
    for attribute in ("column_names", "columns"):
        # A pandas frame answers to the names of its columns, so ask the type.
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    return None


def name_of(column: Any) -> Any:
    """Return the name of a frame's column, or None."""
    name = getattr(column, "name", getattr(column, "column_name", None))
    return None if name == "" else name  # polars has "" for no name


def frame_column(frame: Any, position: int) -> Any:
    """Return one column of a frame."""
    # narwhals refuses repeated names, which pandas and Arrow allow.
    if is_pandas(frame):
        return frame.iloc[:, position]
    if is_arrow(frame):
        return frame.column(position)
    if is_dataset(frame):
        return frame.with_format("arrow")[frame.column_names[position]]
    return nw.from_native(frame, eager_only=True)[:, position].to_native()


def as_series(column: Any) -> nw.Series[Any] | None:
    """Return a frame's column as a narwhals series, and None for anything else."""
    if is_dataset_column(column):
        column = column.source.with_format("arrow")[column.column_name]
    if is_arrow(column) and column_names(column) is None:
        column = _plain_arrow(column)
    pd = dependencies.get_pandas()
    if pd is not None and isinstance(column, pd.api.extensions.ExtensionArray):
        column = pd.Series(column)
    if not dependencies.is_into_series(column):
        return None
    return nw.from_native(column, series_only=True)


def series_values(series: nw.Series[Any]) -> NDArray[Any]:
    """Return the values as an array of one axis, with None for a null."""
    # In a typed array, a null turns whole numbers into floats, and lists into a second axis.
    if not series.dtype.is_nested() and not series.null_count():
        return series.to_numpy()
    values = np.fromiter(series.to_list(), object, len(series))
    values[series.is_null().to_numpy()] = None
    return values


def take_arrow_rows(data: Any, rows: IntArray) -> Any:
    """Return the given rows of an Arrow table, batch or array."""
    if column_names(data) is None:
        return data.cast(_without_view(data.type)).take(rows).cast(data.type)
    columns = [take_arrow_rows(column, rows) for column in data.columns]
    return type(data).from_arrays(columns, schema=data.schema) if columns else data.take(rows)


def _plain_arrow(column: Any) -> Any:
    """Undo the encodings that narwhals cannot read, or whose nulls NumPy misreads."""
    pa = dependencies.get_pyarrow()
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    kind = column.type
    if pa.types.is_dictionary(kind):
        kind = _without_view(kind.value_type)
        chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in chunks]
    return pa.chunked_array(chunks, kind).cast(_without_view(kind))


def _without_view(kind: Any) -> Any:
    """Return the type to use for `kind`. Arrow cannot pick rows of its view types."""
    pa = dependencies.get_pyarrow()
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
