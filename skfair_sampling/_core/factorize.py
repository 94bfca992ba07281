"""Replace values by small integer codes, and tell when two values are one name written twice.

The codes of values follow their sorted order, with a missing value last. The
same data therefore gets the same codes, and a seed the same rows, in any container.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import CHUNK_ROWS, IntArray, chunks, look_up, representatives
from skfair_sampling._core.containers import as_array, as_series, is_pandas
from skfair_sampling.exceptions import InputError, InputTypeError

INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")  # marks of no width
PLAINER = {"_": " ", "\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{EN DASH}": "-"}
_TO_PLAINER = str.maketrans(PLAINER)
_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(\.0*)?", re.ASCII)
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DECLARE = "If they differ, declare that with pandas.Categorical(values, ordered=True)."


# A column in any container


def factorize(column: Any) -> tuple[IntArray, list[Any]]:
    """Return each row's code and the distinct values. A missing value is None."""
    try:
        series = as_series(column)
        return _factorize_values(as_array(column)) if series is None else _factorize_series(series)
    except (TypeError, NotImplementedError) as error:
        raise InputTypeError(
            "Each class or group in an argument must be a string, a number or another plain "
            f"value ({error}). Only y may hold lists of labels, and then in every row."
        ) from error


def _factorize_series(series: nw.Series[Any]) -> tuple[IntArray, list[Any]]:
    """Code the values that are there, so that a null cannot change their type."""
    native = series.to_native()
    dtype: Any = native.dtype if is_pandas(native) else None
    if hasattr(dtype, "pyarrow_dtype") and series.dtype == nw.Categorical:
        # pandas 2.2 gives no code to the nulls of an Arrow dictionary, and keeps unused values.
        return factorize(series.to_arrow())
    if is_pandas(native) and not (isinstance(dtype, np.dtype) and dtype.kind in "biuf"):
        codes, found = native.factorize(use_na_sentinel=False)  # the fastest, for pandas
        return _in_order(codes, found.tolist())
    present = series.drop_nulls() if series.null_count() else series
    if len(present) and present.dtype in (nw.String, nw.Categorical, nw.Enum):
        text = present.cast(nw.String)
        values = sorted(text.unique().to_list())
        numbered = text.replace_strict(values, list(range(len(values))), return_dtype=nw.Int32)
        codes = numbered.to_numpy().astype(_code_type(len(values)))
    else:
        codes, values = _factorize_values(as_array(present.to_native()))
    if len(present) == len(series):
        return codes, values
    values = [*(value for value in values if value is not None), None]  # NaN is missing too
    every = np.full(len(series), len(values) - 1, dtype=_code_type(len(values)))
    every[~series.is_null().to_numpy()] = codes
    return every, values


def _factorize_values(values: NDArray[Any]) -> tuple[IntArray, list[Any]]:
    if values.dtype.kind in "OT":
        seen: dict[Any, int] = {}
        first = [seen.setdefault(value, len(seen)) for value in values.tolist()]
        return _in_order(np.array(first, dtype=np.intp), list(seen))
    codes, distinct = factorize_array(values)
    plain = list(distinct) if values.dtype.kind in "mM" else distinct.tolist()
    return codes, [None if is_missing(value) else value for value in plain]


def _in_order(codes: IntArray, found: list[Any]) -> tuple[IntArray, list[Any]]:
    """Renumber `codes` so that they follow sorted values, with one kind of missing."""
    if set(map(type, found)) == {str}:  # as ids are, of which there may be millions
        order = sorted(range(len(found)), key=found.__getitem__)
        return np.argsort(order).astype(_code_type(len(found)))[codes], [found[i] for i in order]
    plain = [v.item() if isinstance(v, np.number | np.bool_ | np.str_) else v for v in found]
    plain = [None if is_missing(value) else value for value in plain]
    distinct = list(dict.fromkeys(plain))
    try:
        distinct.sort(key=lambda value: (value is None, kind_of(value), value))
    except TypeError:
        distinct.sort(key=lambda value: (value is None, kind_of(value), repr(value)))
    rank = {value: code for code, value in enumerate(distinct)}
    table = np.array([rank[value] for value in plain], dtype=_code_type(len(rank)))
    return table[codes], distinct


def is_missing(value: Any) -> bool:
    """Tell whether `value` is None, NaN, NaT or pandas.NA."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def kind_of(value: Any) -> str:
    """Name the family of values that `value` could equal."""
    if isinstance(value, Real | np.bool_):
        return "number"
    return "text" if isinstance(value, str) else "other"


# An array of numbers


def factorize_array(values: NDArray[Any]) -> tuple[IntArray, NDArray[Any]]:
    """Do as ``np.unique(return_inverse=True)``, in a fraction of its time and space."""
    n = len(values)
    if n and values.dtype.kind in "iuf" and (small := _as_bytes(values)) is not None:
        codes, distinct = _by_table(small, int(small.max()) + 1)
        return codes, distinct.astype(values.dtype)
    if n and values.dtype.kind in "biu":
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < max(n, CHUNK_ROWS):
            return _by_table(values, high + 1)
    distinct = _sorted_distinct(values[:CHUNK_ROWS])
    if len(distinct) > CHUNK_ROWS // 2:  # so many values are slow to look up one by one
        distinct, codes = np.unique(values, return_inverse=True)
        return codes.astype(_code_type(len(distinct))), distinct
    if n > CHUNK_ROWS:
        parts = [_sorted_distinct(values[rows]) for rows in chunks(n)]
        distinct = _sorted_distinct(np.concatenate(parts))
    codes = np.empty(n, dtype=_code_type(len(distinct)))
    for rows in chunks(n):
        codes[rows] = np.searchsorted(distinct, values[rows])
    return codes, distinct


def _as_bytes(values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Return `values` as bytes if they are all whole numbers from 0 to 255, as most codes are."""
    if values.dtype == np.uint8:
        return values
    small = np.empty(len(values), dtype=np.uint8)
    for rows in chunks(len(values)):
        block = np.ascontiguousarray(values[rows])
        with np.errstate(invalid="ignore"):
            small[rows] = block
        if not np.array_equal(small[rows], block):
            return None
    return small


def _by_table(values: NDArray[Any], size: int) -> tuple[IntArray, NDArray[Any]]:
    """Factorize whole numbers from 0 to ``size - 1``."""
    present = np.zeros(size, dtype=bool)
    for rows in chunks(len(values)):
        present[values[rows].astype(np.intp, copy=False)] = True
        if size <= CHUNK_ROWS and present.all():  # the values are their own codes
            return values.astype(_code_type(size)), np.arange(size).astype(values.dtype)
    distinct = np.flatnonzero(present)
    table = np.zeros(size, dtype=_code_type(len(distinct)))
    table[distinct] = np.arange(len(distinct))
    return look_up(table, values), distinct.astype(values.dtype)


def _sorted_distinct(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "iu":  # asked for counts, NumPy sorts, which beats its hashing
        return np.unique(values, return_counts=True)[0]
    return np.unique(values)


def _code_type(n_codes: int) -> Any:
    # uint64 is avoided, since it turns into float when it meets a signed type.
    return np.min_scalar_type(n_codes) if n_codes < 2**32 else np.dtype(np.int64)


# Several columns at once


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


def factorize_rows(matrix: sparse.csr_array) -> tuple[IntArray, sparse.csr_array]:
    """Return a code for each row of a matrix of whole numbers, and the distinct rows.

    These codes follow the rows' hashes. A clash is noticed, and other hashes are then tried.
    """
    matrix.sort_indices()
    for attempt in itertools.count():
        salt = np.random.PCG64(attempt).random_raw(matrix.shape[1])
        codes, hashes = factorize_array(sparse.csr_array(matrix, dtype=np.uint64) @ salt)
        distinct = matrix[representatives(codes, len(hashes))]
        if not any((matrix[rows] != distinct[codes[rows]]).nnz for rows in chunks(len(codes))):
            break
    return codes, distinct


# Spellings


def spelling(value: Any) -> str:
    """Write a value without what people vary: letter case, spacing, quotes and a full stop."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    plain = unicodedata.normalize("NFKC", INVISIBLE.sub("", text))
    words = plain.casefold().translate(_TO_PLAINER).split()
    return " ".join(words).strip("'\"").rstrip(".") or text.strip()


def value_spelling(value: Any) -> str:
    """Write a class or group as `spelling` does, but 007 and 7.0 as 7, and TRUE as 1."""
    text = spelling(value)
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] + whole[2] if whole else _TRUTHS.get(text, text)


def respelled(first: Iterable[Any], second: Iterable[Any]) -> bool:
    """Tell whether the second values hold another spelling of one of the first."""
    first = set(first)
    return not set(map(spelling, first)).isdisjoint(map(spelling, set(second) - first))


def check_one_spelling(values: list[Any], name: str, if_different: str = _DECLARE) -> None:
    """Refuse the distinct `values` of the argument `name` if two differ only in spelling."""
    if not any(isinstance(value, str) for value in values):
        return
    first_seen: dict[str, Any] = {}
    for value in values:
        if value is not None and first_seen.setdefault(value_spelling(value), value) is not value:
            raise InputError(
                f"{name} holds both {first_seen[value_spelling(value)]!r} and {value!r}. If they "
                f"are the same, write them in one way. {if_different}"
            )
