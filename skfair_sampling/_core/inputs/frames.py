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
from skfair_sampling._core.wording import listed
from skfair_sampling.exceptions import InputError


def is_pandas(data: Any) -> bool:
    """Tell whether `data` is a frame or a series of pandas, or of one of its look-alikes."""
    return dependencies.is_pandas_like_dataframe(data) or dependencies.is_pandas_like_series(data)


def is_dataset(data: Any) -> bool:
    """Tell whether `data` is a Hugging Face ``Dataset``."""
    return all(hasattr(type(data), name) for name in ("select", "with_format", "column_names"))


def is_dataset_column(data: Any) -> bool:
    """Tell whether `data` is what ``dataset["name"]`` gives."""
    return not is_pandas(data) and is_dataset(getattr(data, "source", None))


def dataset_table(dataset: Any, names: list[str] | None = None) -> Any:
    """Return some columns of a Hugging Face data set, or all that it shows, as an Arrow table."""
    names = _shown_columns(dataset) if names is None else names
    if dataset.format["type"] == "custom":
        raise InputError(
            f"The data set has a transform, which may change {listed(names)} as the rows are read. "
            "Apply it with dataset.map(...). For the stored values, pass dataset.with_format(None)."
        )
    return dataset.with_format("arrow", columns=names)[:]


def _shown_columns(dataset: Any) -> list[str]:
    """Name the columns of a data set, without those that ``with_format`` hides."""
    shown = dataset.format
    if shown["output_all_columns"] or shown["type"] == "custom":
        return dataset.column_names
    return [name for name in dataset.column_names if name in shown["columns"]]


def is_arrow(data: Any) -> bool:
    """Tell whether `data` is an Arrow table, batch or array."""
    pa = dependencies.get_pyarrow()
    return pa is not None and isinstance(
        data, (pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray)
    )


def column_names(data: Any) -> list[Any] | None:
    """Return the column names of a frame, or None for anything else."""
    if is_dataset(data):
        return _shown_columns(data)
    for attribute in ("column_names", "columns"):
        # A pandas frame answers to the names of its columns, so ask the type.
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    return None


def given_names(data: Any) -> list[Any] | None:
    """Return the column names of a frame, or None if its library only numbered the columns."""
    names = column_names(data)
    if names is None or (is_pandas(data) and hasattr(data.columns, "step")):
        return None
    return None if names == [f"column_{i}" for i in range(len(names))] else names  # as polars does


def declared_values(column: Any, *, ordered: bool = False) -> list[Any] | None:
    """Return the categories of a categorical column, or with `ordered`, only of an ordered one."""
    series = as_series(column)
    if series is None or series.dtype not in ((nw.Enum,) if ordered else (nw.Enum, nw.Categorical)):
        return None
    if isinstance(series.dtype, nw.Enum):
        return list(series.dtype.categories)
    # Only pandas keeps a column's own unused categories.
    unused_too = getattr(getattr(series.to_native(), "dtype", None), "categories", None)
    if is_pandas(series.to_native()) and unused_too is not None:
        return list(unused_too)
    return [value for value in dict.fromkeys(series.to_list()) if value is not None]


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
        return dataset_table(frame, [_shown_columns(frame)[position]]).column(0)
    return nw.from_native(frame, eager_only=True)[:, position].to_native()


def as_series(column: Any) -> nw.Series[Any] | None:
    """Return a frame's column as a narwhals series, and None for anything else."""
    if is_dataset_column(column):
        column = dataset_table(column.source, [column.column_name]).column(0)
    if is_arrow(column) and column_names(column) is None:
        column = _plain_arrow(column)
    pd = dependencies.get_pandas()
    if pd is not None and isinstance(column, pd.api.extensions.ExtensionArray):
        column = pd.Series(column)
    if is_pandas(column) and "_view" in str(getattr(column, "dtype", "")):
        # pandas turns the nulls of Arrow's view types into empty strings.
        column = _plain_arrow(column.array.__arrow_array__())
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
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_view(field.type)) for field in kind])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(_without_view(kind.value_type), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_without_view(kind.value_type))
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
