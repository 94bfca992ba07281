"""Array types, and the chunking that keeps passes over many rows in cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

IntArray = NDArray[np.integer[Any]]
FloatArray = NDArray[np.floating[Any]]
BoolArray = NDArray[np.bool_]

CHUNK_ROWS = 1 << 16


def chunks(n: int, size: int = CHUNK_ROWS) -> Iterator[slice]:
    """Yield slices that cover ``range(n)``, each of at most `size` items."""
    for start in range(0, n, size):
        yield slice(start, min(start + size, n))


def tally(codes: IntArray, n_codes: int) -> IntArray:
    """Count each code, without the full-length int64 copy that `bincount` makes."""
    counts = np.zeros(n_codes, dtype=np.int64)
    for rows in chunks(len(codes), max(CHUNK_ROWS, n_codes)):
        counts += np.bincount(codes[rows], minlength=n_codes)
    return counts


def total_by(codes: IntArray, amounts: IntArray, n_codes: int) -> IntArray:
    """Sum integer `amounts` by code."""
    totals = np.zeros(n_codes, dtype=np.int64)
    np.add.at(totals, codes, amounts)
    return totals


def sum_by(codes: IntArray, amounts: FloatArray, n_codes: int = 0) -> FloatArray:
    """Sum float `amounts` by code."""
    return np.bincount(codes, amounts, n_codes).astype(float, copy=False)


def look_up(table: NDArray[Any], codes: IntArray) -> NDArray[Any]:
    """Do as ``table[codes]``, without the full-length int64 copy of narrow codes."""
    found = np.empty(len(codes), dtype=table.dtype)
    for rows in chunks(len(codes)):
        # With "clip", NumPy writes straight to `out`. No code is out of range.
        table.take(codes[rows], out=found[rows], mode="clip")
    return found


def representatives(codes: IntArray, n_codes: int) -> IntArray:
    """Return the position of one row of each code, or 0 for a code that no row has."""
    found = np.full(n_codes, -1, dtype=np.intp)
    for rows in chunks(len(codes), max(CHUNK_ROWS, n_codes)):
        found[codes[rows].astype(np.intp, copy=False)] = np.arange(rows.start, rows.stop)
        if found.min() >= 0:
            break
    return np.maximum(found, 0)


def ratio(top: Any, bottom: Any) -> FloatArray:
    """Divide quietly: 0/0 is NaN, and anything else over 0 is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return top / bottom
