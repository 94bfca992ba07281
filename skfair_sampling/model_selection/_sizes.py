"""Turn the sizes that users ask for into exact shares."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from skfair_sampling._core.containers import has_rows
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import is_int, is_real
from skfair_sampling.exceptions import InputError

DEFAULT_TEST_SHARE = 0.1  # as in scikit-learn's StratifiedShuffleSplit
_ROUNDING = 1e-6  # shares may miss a sum of 1 by this much


def as_fraction(share: float) -> Fraction:
    """Read a float as the user meant it: 0.7 is 7/10, and 1 / 3 is a third."""
    return Fraction(str(share)).limit_denominator(10**12)


def read_sizes(sizes: Any, n_rows: int) -> list[Fraction]:
    """Return each part's share, given the shares or the numbers of rows."""
    name = "`sizes`"
    values = (
        list(np.asarray(sizes) if hasattr(sizes, "dtype") else sizes) if has_rows(sizes) else []
    )
    if len(values) < 2:
        raise InputError(
            f"{name} must list a size for each of at least two parts, such as "
            f"0.8 and 0.2; got {listed(values) or repr(sizes)}."
        )
    if not all(is_real(value) and value > 0 for value in values):
        raise InputError(
            f"Each of {name} must be a number above 0; got {listed(values)}. Leave out a "
            "part that is to get no rows."
        )
    if all(map(is_int, values)):
        total = sum(map(int, values))
        if total != n_rows:
            raise InputError(
                f"{name} {listed(values)} are numbers of rows that add up to {total:,}, but "
                f"there are {n_rows:,}. Add a part for the rest, or give shares that add up to "
                "1, such as 0.8 and 0.2."
            )
        return [Fraction(int(value), n_rows) for value in values]
    shares = [as_fraction(value) for value in values]
    whole = sum(shares)
    if abs(float(whole) - 1) > _ROUNDING:
        raise InputError(
            f"{name} {listed(values)} are shares that add up to {float(whole):.7g}, not to 1. "
            "Give a share for every part, or give them all as ints, for numbers of rows."
        )
    return [share / whole for share in shares]


def train_and_test_rows(train_size: Any, test_size: Any, n_rows: int) -> tuple[int, int]:
    """Return the rows to train and to test on, rounded as scikit-learn rounds them."""
    if train_size is None and test_size is None:
        test_size = DEFAULT_TEST_SHARE
    n_train = _rows("train_size", train_size, n_rows, math.floor)
    n_test = _rows("test_size", test_size, n_rows, math.ceil)
    if train_size is None:
        n_train = n_rows - n_test
    if test_size is None:
        n_test = n_rows - n_train
    if min(n_train, n_test) < 1 or n_train + n_test > n_rows:
        raise InputError(
            f"train_size={train_size!r} and test_size={test_size!r} do not fit the "
            f"{n_rows:,} rows: each part needs at least one, and the two can have no more "
            "than there are. Change the sizes, or leave one of them as None."
        )
    return n_train, n_test


def check_size(name: str, size: Any) -> None:
    """Refuse a `train_size` or `test_size` that could fit no data."""
    if not (size is None or (is_int(size) and size >= 1) or (is_real(size) and 0 < size < 1)):
        raise InputError(
            f"{name} must be a number of rows (an int of at least 1), a share of them (a "
            f"float between 0 and 1) or None; got {size!r}."
        )


def _rows(name: str, size: Any, n_rows: int, rounded: Any) -> int:
    check_size(name, size)
    if size is None:
        return 0
    return int(size) if is_int(size) else rounded(as_fraction(size) * n_rows)
