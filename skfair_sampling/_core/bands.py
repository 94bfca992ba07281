"""Cut a column of numbers, such as ages, into named bands."""

from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import as_array, has_rows
from skfair_sampling._core.factorize import is_missing, kind_of
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import is_int, is_real
from skfair_sampling._core.scores import as_stored
from skfair_sampling.exceptions import InputError


def cut(column: Any, bins: Any, name: Any) -> tuple[IntArray, list[str | None]]:
    """Return the band of each number, and the names of the bands.

    The last band is for missing values, and its name is None. Some bands may be empty.

    Parameters
    ----------
    column : array-like of shape (n_rows,)
        The numbers.
    bins : int or sequence of numbers
        How many bands of equal size to make, or their edges. An edge is in the band above it.
    name : object
        What messages call the column.
    """
    numbers = _as_numbers(column, name)
    edges = _edges(numbers, bins, name)
    texts = [f"{float(edge):.15g}" for edge in edges]
    between = [f"{low} to under {high}" for low, high in pairwise(texts)]
    names = [f"under {texts[0]}", *between, f"{texts[-1]} and over"] if edges else ["all"]
    stored = [as_stored(float(edge), numbers) for edge in edges]
    bands = np.where(np.isnan(numbers), len(names), np.searchsorted(stored, numbers, side="right"))
    return bands, [*names, None]


def band_of(number: float, column: Any, bins: Any, name: Any) -> int:
    """Return which of the bands that `cut` makes of `column` a `number` falls in."""
    edges = _edges(_as_numbers(column, name), bins, name)
    return sum(number >= as_stored(float(edge), np.array([number], float)) for edge in edges)


def _edges(numbers: FloatArray, bins: Any, name: Any) -> list[float]:
    if is_int(bins) and bins > 1:
        return _quantile_edges(numbers, bins)
    edges = list(bins) if has_rows(bins) else []
    if not edges or not all(map(is_real, edges)) or any(a >= b for a, b in pairwise(edges)):
        raise InputError(
            f"The `bins` of {name!r} must be rising numbers, such as [25, 40, 62], or a number "
            f"of bands, from 2 up; got {bins!r}."
        )
    return edges


def _as_numbers(column: Any, name: Any) -> FloatArray:
    """Return the column as floats, with NaN for a missing value."""
    values = as_array(column)
    if values.dtype.kind in "biuf":
        return values.astype(float, copy=False)
    cells = [np.nan if is_missing(value) else value for value in values]
    if others := [c for c in cells if kind_of(c) != "number" and not isinstance(c, Decimal)]:
        others = list(dict.fromkeys(others))
        raise InputError(
            f"`bins` cuts numbers, but {name!r} holds {listed(others)}. Convert it to numbers."
        )
    return np.array(cells, dtype=float)


def _quantile_edges(numbers: FloatArray, n_bands: int) -> list[float]:
    """Return the edges that make the bands as equal in size as ties allow.

    Equal numbers are never parted, so a column that is mostly 0 gets fewer bands.
    """
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if len(values) < 2:
        return []
    rows_below = counts[:-1].cumsum()  # of each gap between two neighbouring values
    wanted = np.linspace(0, counts.sum(), min(n_bands, len(numbers)) + 1)[1:-1]
    gaps = np.rint(np.interp(wanted, rows_below, np.arange(len(rows_below)))).astype(int)
    return [_roundest(*values[gap : gap + 2].tolist()) for gap in np.unique(gaps)]


def _roundest(low: float, high: float) -> float:
    """Return a number of few digits that is above `low`, and no greater than `high`."""
    rounded = (
        float(f"{x:.{digits}g}") for digits in range(1, 16) for x in (high, low / 2 + high / 2)
    )
    return next((number for number in rounded if low < number <= high), high)
