"""Replace values by small integer codes, in about one pass over the rows.

Codes always follow the sorted order of the values, with a missing value last. The
same data therefore gets the same codes, and a seed the same rows, in any container.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import CHUNK_ROWS, IntArray, chunks
from skfair_sampling._core.containers import as_array


def factorize(column: Any) -> tuple[IntArray, list[Any]]:
    """Return each row's code and the distinct values. A missing value is None."""
    if hasattr(column, "iloc") and column.dtype.kind not in "biuf":
        codes, found = column.factorize(use_na_sentinel=False)
        return _in_order(codes, list(found))
    if hasattr(column, "iloc") and not isinstance(column.dtype, np.dtype):
        column = column.astype(object) if column.hasnans else column.to_numpy()
    values = as_array(column)
    if values.dtype.kind in "OT":
        seen: dict[Any, int] = {}
        try:
            first = [seen.setdefault(value, len(seen)) for value in values.tolist()]
        except TypeError as error:
            raise TypeError(
                f"Each class or group in an argument must be a string, a number or another "
                f"plain value ({error}). Turn lists of labels into 0/1 columns with "
                "sklearn.preprocessing.MultiLabelBinarizer."
            ) from error
        return _in_order(np.array(first, dtype=np.intp), list(seen))
    codes, distinct = factorize_array(values)
    plain = list(distinct) if values.dtype.kind in "mM" else distinct.tolist()
    return codes, [None if is_missing(value) else value for value in plain]


def factorize_array(values: NDArray[Any]) -> tuple[IntArray, NDArray[Any]]:
    """Do as ``np.unique(return_inverse=True)``, in a fraction of its time and space."""
    n = len(values)
    if n and values.dtype.kind in "biu":
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < max(n, CHUNK_ROWS):
            return _by_table(values, high + 1)
    distinct = np.unique(
        np.concatenate([values[:0], *(np.unique(values[rows]) for rows in chunks(n))])
    )
    codes = np.empty(n, dtype=_code_type(len(distinct)))
    for rows in chunks(n):
        codes[rows] = np.searchsorted(distinct, values[rows])
    return codes, distinct


def combine(columns: Sequence[IntArray], sizes: Sequence[int]) -> tuple[IntArray, int]:
    """Code the combinations of several columns of codes, in lexical order."""
    codes, n_codes = columns[0], sizes[0]
    for column, size in zip(columns[1:], sizes[1:], strict=True):
        keys = codes.astype(_code_type(n_codes * size + 1))
        keys *= size
        np.add(keys, column, out=keys, casting="unsafe")
        codes, distinct = factorize_array(keys)
        n_codes = len(distinct)
    return codes, n_codes


def _code_type(n_codes: int) -> Any:
    # uint64 is avoided, since it turns into float when it meets a signed type.
    return np.min_scalar_type(n_codes) if n_codes < 2**32 else np.dtype(np.int64)


def _by_table(values: NDArray[Any], size: int) -> tuple[IntArray, NDArray[Any]]:
    present = np.zeros(size, dtype=bool)
    for rows in chunks(len(values)):
        present[values[rows].astype(np.intp, copy=False)] = True
    distinct = np.flatnonzero(present)
    table = np.zeros(size, dtype=_code_type(len(distinct)))
    table[distinct] = np.arange(len(distinct))
    codes = np.empty(len(values), dtype=_code_type(len(distinct)))
    for rows in chunks(len(values)):
        codes[rows] = table.take(values[rows].astype(np.intp, copy=False))
    return codes, distinct.astype(values.dtype)


def is_missing(value: Any) -> bool:
    """Tell whether `value` is None, NaN, NaT or pandas.NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _in_order(codes: IntArray, found: list[Any]) -> tuple[IntArray, list[Any]]:
    """Renumber `codes` so that they follow sorted values, with one kind of missing."""
    plain = [
        None
        if is_missing(value)
        else value.item()
        if isinstance(value, np.number | np.bool_ | np.str_)
        else value
        for value in found
    ]
    distinct = list(dict.fromkeys(plain))
    try:
        distinct.sort(key=lambda value: (value is None, kind_of(value), value))
    except TypeError:
        distinct.sort(key=lambda value: (value is None, kind_of(value), repr(value)))
    rank = {value: code for code, value in enumerate(distinct)}
    table = np.array([rank[value] for value in plain], dtype=_code_type(len(rank)))
    return table[codes], distinct


def kind_of(value: Any) -> str:
    """Name the family of values that `value` could equal."""
    if isinstance(value, Real | np.bool_):
        return "number"
    return "text" if isinstance(value, str) else "other"
