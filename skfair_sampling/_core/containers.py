"""Rows and columns of users' containers, reached without importing their libraries."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray


def library_of(data: Any) -> str:
    """Return the top-level package that defines the type of `data`."""
    return type(data).__module__.partition(".")[0]


def is_dask(data: Any) -> bool:
    """Tell whether `data` is a lazy Dask collection."""
    return library_of(data) in ("dask", "dask_expr")


def has_rows(data: Any) -> bool:
    """Tell whether `data` is a container of rows."""
    if isinstance(data, str | bytes) or library_of(data) == "builtins":
        return isinstance(data, list | tuple | range)
    if hasattr(data, "shape"):
        return len(data.shape) > 0
    return hasattr(data, "__array__") or (
        hasattr(data, "__len__") and not isinstance(data, Mapping)
    )


def count_rows(data: Any, name: str) -> int:
    """Return the number of rows of the argument called `name`."""
    if not has_rows(data):
        raise TypeError(
            f"{name} must be an array, a data frame or a list with one entry per row; "
            f"got {type(data).__name__}. Convert it first."
        )
    if hasattr(data, "shape"):
        return int(data.shape[0])
    return len(data if hasattr(data, "__len__") else np.asarray(data))


def check_rows(data: Any, name: str, n_rows: int, other: str = "X") -> None:
    """Refuse an argument that has not one entry for each row of `other`."""
    found = count_rows(data, name)
    if found != n_rows:
        raise ValueError(
            f"{name} has {found} rows but {other} has {n_rows}: inconsistent numbers "
            f"of samples. Pass one entry of {name} for each row of {other}."
        )


def check_target(X: Any, y: Any) -> int:
    """Refuse a y that is missing or not as long as X. Return the number of rows."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None. Pass the labels.")
    n_rows = count_rows(X, "X")
    check_rows(y, "y", n_rows)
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
    if hasattr(data, "iloc") or library_of(data) in ("pandas", "pyarrow"):
        return data.take(rows)
    if hasattr(data, "shape"):
        return data[rows]
    if not hasattr(data, "__getitem__"):
        return np.asarray(data)[rows]
    picked = [data[row] for row in rows.tolist()]
    return tuple(picked) if isinstance(data, tuple) else picked


def column_names(data: Any) -> list[Any] | None:
    """Return the column names of a frame, or None for anything else."""
    for attribute in ("column_names", "columns"):
        # A pandas frame answers to the names of its columns, so ask the type.
        if hasattr(type(data), attribute):
            return list(getattr(data, attribute))
    return None


def as_array(data: Any) -> NDArray[Any]:
    """View `data` as a NumPy array. Items of a list keep their own types."""
    if isinstance(data, Sequence):
        return np.array(data, dtype=object)
    return np.asarray(data)


def column_at(data: Any, position: int) -> Any:
    """Return one column of a table, leaving the other columns as they are."""
    if hasattr(data, "iloc"):
        return data.iloc[:, position]
    if library_of(data) == "polars":
        return data.to_series(position)
    if library_of(data) == "pyarrow":
        return data.column(position)
    if sparse.issparse(data):
        table = data if data.format == "csc" else data.tocsr()
        return table[:, [position]].toarray().ravel()
    if isinstance(data, Sequence):
        return np.fromiter((row[position] for row in data), object, len(data))
    return np.asarray(data)[:, position]


def as_table(data: Any) -> Any:
    """Leave frames, series and sparse matrices alone, and make the rest arrays."""
    if sparse.issparse(data) or hasattr(data, "iloc") or column_names(data) is not None:
        return data
    return as_array(data)


def read_numbers(data: Any, name: str, n_rows: int, other: str = "X") -> FloatArray:
    """Return one float for each row of `other`. NaN is refused."""
    check_rows(data, name, n_rows, other)
    try:
        numbers = np.asarray(data, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold a number for each row: {error}.") from error
    if numbers.size != n_rows:
        raise ValueError(f"{name} has shape {numbers.shape}; pass one number a row.")
    if np.isnan(numbers).any():
        raise ValueError(f"{name} has NaN, in row {np.isnan(numbers).argmax()}. Fill in a number.")
    return numbers.ravel()


def read_weights(sample_weight: Any, n_rows: int, other: str = "X") -> FloatArray:
    """Return the weight of each row, which is 1 where none are given."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = read_numbers(sample_weight, "sample_weight", n_rows, other)
    wrong = weights[(weights < 0) | np.isinf(weights)]
    if len(wrong):
        raise ValueError(f"sample_weight must be finite and >= 0; found {wrong[0]}.")
    if not weights.any():
        raise ValueError("sample_weight is all zero. Give some row a positive weight.")
    return weights
