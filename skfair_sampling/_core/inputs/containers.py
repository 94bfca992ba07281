"""Rows and columns of users' containers, reached without importing their libraries."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.inputs import frames
from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.frames import column_names
from skfair_sampling._core.inputs.parameters import is_int
from skfair_sampling.exceptions import InputError, InputTypeError


def is_dask(data: Any) -> bool:
    """Tell whether `data` is a lazy Dask collection."""
    return hasattr(type(data), "__dask_graph__") and hasattr(type(data), "npartitions")


def has_rows(data: Any) -> bool:
    """Tell whether `data` is a container of rows."""
    if hasattr(data, "shape") and not isinstance(data, type):
        return len(data.shape) > 0
    if isinstance(data, str | bytes | Mapping | type):
        return False
    return hasattr(data, "__array__") or (hasattr(data, "__len__") and hasattr(data, "__getitem__"))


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


def check_rows(data: Any, name: str, n_rows: int, other: str = "X") -> None:
    """Refuse an argument that has not one entry for each row of `other`."""
    found = count_rows(data, name)
    if found != n_rows:
        raise InputError(
            f"{name} has {found} rows but {other} has {n_rows}: inconsistent numbers "
            f"of samples. Pass one entry of {name} for each row of {other}."
        )


def check_target(X: Any, y: Any, **per_row: Any) -> int:
    """Refuse a y that is missing or not as long as X. Return the number of rows.

    It warns if X, y and the `per_row` arguments hold one index in different orders.
    """
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None. Pass the labels.")
    n_rows = count_rows(X, "X")
    check_rows(y, "y", n_rows)
    check_index_order(X=X, y=y, **per_row)
    return n_rows


def take_rows(data: Any, rows: IntArray) -> Any:
    """Return the given rows of `data`, in the kind of container it came in."""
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
    if frames.is_pandas(data):
        return data.take(rows)
    if frames.is_arrow(data):
        return frames.take_arrow_rows(data, rows)
    if frames.is_dataset(data):
        return data.select(rows)
    if frames.is_dataset_column(data):
        return data.source.select(rows)[data.column_name]
    if hasattr(data, "shape"):
        return data[rows]
    if not hasattr(data, "__getitem__"):
        return np.asarray(data)[rows]
    picked = [data[row] for row in rows.tolist()]
    return tuple(picked) if isinstance(data, tuple) else picked


def as_array(data: Any) -> NDArray[Any]:
    """Return `data` as a NumPy array. Items of a list keep their own types.

    A null or masked entry comes out as a value that `factorize.is_missing` knows.
    """
    if np.ma.isMaskedArray(data) and data.mask.any():
        return np.where(data.mask, np.array(None), data.data.astype(object))
    if (series := frames.as_series(data)) is not None:
        return frames.series_values(series)
    if (names := column_names(data)) and not frames.is_pandas(data):
        columns = [as_array(column_at(data, position)) for position in range(len(names))]
        numeric = all(column.dtype.kind in "biuf" for column in columns)
        return np.stack(columns, axis=1, dtype=None if numeric else object)
    return np.array(data, dtype=object) if isinstance(data, Sequence) else np.asarray(data)


def column_at(data: Any, position: int) -> Any:
    """Return one column of a table, leaving the other columns as they are."""
    if column_names(data) is not None:
        return frames.frame_column(data, position)
    if sparse.issparse(data):
        table = data if data.format == "csc" else data.tocsr()
        return table[:, [position]].toarray().ravel()
    if isinstance(data, Sequence):
        return np.fromiter((row[position] for row in data), object, len(data))
    return (data if np.ma.isMaskedArray(data) else np.asarray(data))[:, position]


def as_table(data: Any) -> Any:
    """Leave frames, their columns and sparse matrices alone, and make the rest arrays."""
    if sparse.issparse(data) or column_names(data) is not None:
        return data
    series = frames.as_series(data)
    return as_array(data) if series is None else series.to_native()


def count_columns(table: Any) -> int | None:
    """Return the width of what `as_table` gave, and None if it has one axis."""
    shape: tuple[int, ...] = getattr(table, "shape", ())
    return int(shape[1]) if len(shape) > 1 else None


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
