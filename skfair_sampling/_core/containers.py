"""Rows and columns of users' containers, whichever library made them. None of those is imported.

narwhals reads data frames. This module adds arrays, lists and sparse matrices, and the few kinds
that narwhals does not know: single Arrow arrays and batches, and Hugging Face data sets.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import is_int
from skfair_sampling.exceptions import InputError, InputTypeError

# Kinds of container


def has_rows(data: Any) -> bool:
    """Tell whether `data` is a container of rows."""
    if hasattr(data, "shape") and not isinstance(data, type):
        return len(data.shape) > 0
    if isinstance(data, str | bytes | Mapping | type):
        return False
    return hasattr(data, "__array__") or (hasattr(data, "__len__") and hasattr(data, "__getitem__"))


def is_pandas(data: Any) -> bool:
    """Tell whether `data` is a frame or a series of pandas, or of one of its look-alikes."""
    return dependencies.is_pandas_like_dataframe(data) or dependencies.is_pandas_like_series(data)


def is_sparse(table: Any) -> bool:
    """Tell whether `table` is a sparse matrix, or a frame whose columns all leave out zeros."""
    if is_pandas(table):
        return all(getattr(dtype, "fill_value", 1) == 0 for dtype in table.dtypes)
    return sparse.issparse(table)


def is_dask(data: Any) -> bool:
    """Tell whether `data` is a lazy Dask collection."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "npartitions")


def _is_arrow(data: Any) -> bool:
    """Tell whether `data` is an Arrow table, batch or array."""
    pa = dependencies.get_pyarrow()
    return pa is not None and isinstance(
        data, (pa.Table, pa.RecordBatch, pa.Array, pa.ChunkedArray)
    )


def is_dataset(data: Any) -> bool:
    """Tell whether `data` is a Hugging Face ``Dataset``."""
    return all(hasattr(type(data), name) for name in ("select", "with_format", "column_names"))


def _is_dataset_column(data: Any) -> bool:
    """Tell whether `data` is what ``dataset["name"]`` gives."""
    return not is_pandas(data) and is_dataset(getattr(data, "source", None))


# Rows


def count_rows(data: Any, name: str) -> int:
    """Return the number of rows of the argument called `name`."""
    if not has_rows(data):
        raise InputTypeError(
            f"{name} must be an array, a data frame or a list with one entry per row; "
            f"got {type(data).__name__}. Convert it first."
        )
    if is_dask(data) and not is_int(data.shape[0]):
        raise InputTypeError(
            f"{name} is a Dask collection, but it is needed in memory here. Call .compute() first."
        )
    if hasattr(data, "shape"):
        return int(data.shape[0])
    return len(data if hasattr(data, "__len__") else np.asarray(data))


def take_rows(data: Any, rows: IntArray) -> Any:
    """Return the given rows of `data`, in the kind of container it came in, or as a lazy view."""
    if sparse.issparse(data):
        if data.format in ("csr", "csc"):
            return data[rows]
        with warnings.catch_warnings():
            # Rows picked from a DIA matrix lie on many diagonals. It is still DIA.
            warnings.simplefilter("ignore", sparse.SparseEfficiencyWarning)
            return data.tocsr()[rows].asformat(data.format)
    if isinstance(data, np.ndarray):
        # `take` is the faster, but first copies an array that is not contiguous.
        return data.take(rows, axis=0) if data.flags.c_contiguous else data[rows]
    if is_pandas(data):
        return data.take(rows)
    if _is_arrow(data):
        return _take_arrow_rows(data, rows)
    if is_dataset(data):
        return data.select(rows)
    if _is_dataset_column(data):
        return data.source.select(rows)[data.column_name]
    if hasattr(data, "shape"):
        return data[rows]
    if not hasattr(data, "__getitem__"):
        return np.asarray(data)[rows]
    if not isinstance(data, list | tuple | range):
        return LazyRows(data, rows)
    picked = [data[row] for row in rows.tolist()]
    return tuple(picked) if isinstance(data, tuple) else picked


class LazyRows(Sequence[Any]):
    """Some rows of a data set that loads an item when it is indexed, as PyTorch's data sets do."""

    def __init__(self, dataset: Any, indices: IntArray) -> None:
        self.dataset, self.indices = dataset, indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        rows = self.indices[position]
        return LazyRows(self.dataset, rows) if np.ndim(rows) else self.dataset[int(rows)]


def per_row_names(params: Mapping[str, Any], n_rows: int) -> list[str]:
    """Name the arguments with one entry for each training row. A dict of such columns is one.

    Validation data is never among them, even if it happens to be as long.
    """

    def is_per_row(name: str, value: Any) -> bool:
        if isinstance(value, Mapping):
            return bool(value) and all(is_per_row(name, column) for column in value.values())
        return has_rows(value) and count_rows(value, name) == n_rows

    return [
        name
        for name, value in params.items()
        if not (name.endswith("_val") or name.rpartition("__")[2].startswith("eval_"))
        and is_per_row(name, value)
    ]


def follow_rows(params: dict[str, Any], rows: IntArray, n_rows: int) -> dict[str, Any]:
    """Index every per-row argument by `rows`."""

    def take(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: take(column) for name, column in value.items()}
        return take_rows(value, rows)

    return params | {name: take(params[name]) for name in per_row_names(params, n_rows)}


# Columns


def count_columns(table: Any) -> int | None:
    """Return the width of what `as_table` gave, and None if it has one axis."""
    if is_dataset(table):  # whose shape counts the columns that it hides
        return len(_shown_columns(table))
    shape: tuple[int, ...] = getattr(table, "shape", ())
    return int(shape[1]) if len(shape) > 1 else None


def column_at(data: Any, position: int) -> Any:
    """Return one column of a table, leaving the other columns as they are."""
    # narwhals refuses repeated names, which pandas and Arrow allow.
    if is_pandas(data):
        return data.iloc[:, position]
    if _is_arrow(data):
        return data.column(position)
    if is_dataset(data):
        return dataset_table(data, [_shown_columns(data)[position]]).column(0)
    if column_names(data) is not None:
        return nw.from_native(data, eager_only=True)[:, position].to_native()
    if sparse.issparse(data):
        table = data if data.format == "csc" else data.tocsr()
        return table[:, [position]].toarray().ravel()
    if isinstance(data, Sequence):
        return np.fromiter((row[position] for row in data), object, len(data))
    return (data if np.ma.isMaskedArray(data) else np.asarray(data))[:, position]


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


def name_of(column: Any) -> Any:
    """Return the name of a frame's column, or None."""
    name = getattr(column, "name", getattr(column, "column_name", None))
    return None if name == "" else name  # polars has "" for no name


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


# Conversions


def as_table(data: Any) -> Any:
    """Leave frames, their columns and sparse matrices alone, and make the rest arrays."""
    if sparse.issparse(data) or column_names(data) is not None:
        return data
    series = as_series(data)
    return as_array(data) if series is None else series.to_native()


def as_column(data: Any) -> Any:
    """Do as `as_table`, but give a table of one column as that column."""
    table = as_table(data)
    if count_columns(table) == 1 and getattr(table, "ndim", 2) == 2:
        return column_at(table, 0)
    return table.toarray() if sparse.issparse(table) and table.ndim == 1 else table


def as_array(data: Any) -> NDArray[Any]:
    """Return `data` as a NumPy array. Items of a list keep their own types.

    A null or masked entry comes out as a value that `factorize.is_missing` knows.
    """
    if np.ma.isMaskedArray(data) and data.mask.any():
        return np.where(data.mask, np.array(None), data.data.astype(object))
    if (series := as_series(data)) is not None:
        return _series_values(series)
    if (names := column_names(data)) and not is_pandas(data):
        columns = [as_array(column_at(data, position)) for position in range(len(names))]
        numeric = all(column.dtype.kind in "biuf" for column in columns)
        return np.stack(columns, axis=1, dtype=None if numeric else object)
    return np.array(data, dtype=object) if isinstance(data, Sequence) else np.asarray(data)


def as_series(column: Any) -> nw.Series[Any] | None:
    """Return a frame's column as a narwhals series, and None for anything else."""
    if isinstance(column, np.ndarray):  # the commonest case, which need not ask each library
        return None
    if _is_dataset_column(column):
        column = dataset_table(column.source, [column.column_name]).column(0)
    if _is_arrow(column) and column_names(column) is None:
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


def _series_values(series: nw.Series[Any]) -> NDArray[Any]:
    """Return the values as an array of one axis, with None for a null."""
    # In a typed array, a null turns whole numbers into floats, and lists into a second axis.
    if not series.dtype.is_nested() and not series.null_count():
        return series.to_numpy()
    values = np.fromiter(series.to_list(), object, len(series))
    values[series.is_null().to_numpy()] = None
    return values


# Arguments with an entry for each row


def check_target(X: Any, y: Any, **per_row: Any) -> int:
    """Refuse a y that is missing or not as long as X. Return the number of rows.

    X, y and the `per_row` arguments may not hold one index in different orders.
    """
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Pass the labels.")
    n_rows = count_rows(X, "X")
    check_rows(y, "y", n_rows)
    check_index_order(X=X, y=y, **per_row)
    return n_rows


def check_rows(data: Any, name: str, n_rows: int, other: str = "X") -> None:
    """Refuse an argument that has not one entry for each row of `other`."""
    found = count_rows(data, name)
    if found != n_rows:
        raise InputError(
            f"{name} has {found} rows but {other} has {n_rows}: inconsistent numbers "
            f"of samples. Pass one entry of {name} for each row of {other}."
        )


def check_index_order(**arguments: Any) -> None:
    """Refuse two pandas arguments that hold the same index in different orders.

    A dict counts as its values. Other arguments, None too, are passed over.
    """
    indexes = [
        (name, part.index)
        for name, given in arguments.items()
        for part in (given.values() if isinstance(given, Mapping) else [given])
        if is_pandas(part)
    ]
    for (first, index), (second, other) in combinations(indexes, 2):
        if _is_reordered(index, other):
            raise InputError(
                f"{first} and {second} hold the same index in different orders, but rows are "
                f"paired by position. To pair them by index, pass {second}.loc[{first}.index]. "
                f"If they are in order already, pass {second}.to_numpy()."
            )


def _is_reordered(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or index.equals(other):
        return False
    return bool(index.isin(other).all() and other.isin(index).all())


def read_numbers(data: Any, name: str, n_rows: int, other: str = "X") -> FloatArray:
    """Return one float for each row of `other`. NaN is refused."""
    check_rows(data, name, n_rows, other)
    try:
        numbers = as_array(data).astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold a number for each row: {error}.") from error
    if numbers.size != n_rows:
        raise InputError(f"{name} has shape {numbers.shape}; pass one number a row.")
    if np.isnan(numbers).any():
        raise InputError(f"{name} has NaN, in row {np.isnan(numbers).argmax()}. Fill in a number.")
    return numbers.ravel()


def read_weights(
    sample_weight: Any, n_rows: int, other: str = "X", name: str = "sample_weight"
) -> FloatArray:
    """Return the weight of each row of the argument `other`, which is 1 where none are given."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = read_numbers(sample_weight, name, n_rows, other)
    wrong = weights[(weights < 0) | np.isinf(weights)]
    if len(wrong):
        raise InputError(f"{name} must be finite and >= 0; found {wrong[0]}.")
    if not weights.any():
        raise InputError(f"{name} is all zero. Give some row a positive weight.")
    return weights


def read_keep(keep: Any, n_rows: int) -> BoolArray:
    """Return a mask of the rows to keep, given a mask or positions."""
    values = as_array(sorted(keep) if isinstance(keep, set) else keep)
    if values.dtype == object:  # a list; with a missing value it stays of this type
        values = np.array(values.tolist())
    mask = np.zeros(n_rows, dtype=bool)
    if not values.size:
        return mask
    if not has_rows(values) or values.ndim != 1 or values.dtype.kind not in "biu":
        raise InputError(
            "keep must be a boolean mask or a list of row positions; got "
            f"{values.dtype} values of shape {values.shape}. Convert it to one of them."
        )
    if values.dtype == bool:
        return read_numbers(values, "keep", n_rows) > 0
    outside = values[(values < 0) | (values >= n_rows)]
    if len(outside):
        raise InputError(
            f"keep holds position {outside[0]}, but X has {n_rows} rows. Use 0 to "
            f"{n_rows - 1}, or a boolean mask."
        )
    if len(values) == n_rows > 2 and values.max() <= 1:
        raise InputError(
            "keep holds a 0 or 1 for each row, but ints are positions. For a mask, "
            "convert it with keep.astype(bool)."
        )
    mask[values] = True
    return mask


# Hugging Face data sets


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


# Arrow


def _take_arrow_rows(data: Any, rows: IntArray) -> Any:
    """Return the given rows of an Arrow table, batch or array."""
    if column_names(data) is None:
        return data.cast(without_views(data.type)).take(rows).cast(data.type)
    columns = [_take_arrow_rows(column, rows) for column in data.columns]
    return type(data).from_arrays(columns, schema=data.schema) if columns else data.take(rows)


def _plain_arrow(column: Any) -> Any:
    """Undo the encodings that narwhals cannot read, or whose nulls NumPy misreads."""
    pa = dependencies.get_pyarrow()
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    kind = column.type
    if pa.types.is_dictionary(kind):
        kind = without_views(kind.value_type)
        chunks = [chunk.dictionary.cast(kind).take(chunk.indices) for chunk in chunks]
    return pa.chunked_array(chunks, kind).cast(without_views(kind))


def without_views(kind: Any) -> Any:
    """Return the type to use for `kind`. Arrow cannot pick rows of its view types."""
    pa = dependencies.get_pyarrow()
    views = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
    return retyped(kind, lambda plain: views.get(plain.id, plain))


def retyped(kind: Any, change: Callable[[Any], Any]) -> Any:
    """Apply `change` to the plain types in a type, through lists, maps and structs."""
    pa = dependencies.get_pyarrow()

    def inner(part: Any) -> Any:
        return part.with_type(retyped(part.type, change))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    return change(kind)
