"""Check the parameters k and s, and turn them into whole numbers, exactly."""

import math
from fractions import Fraction
from typing import Any

from skfair_sampling._core.parameters import is_int, is_real
from skfair_sampling.exceptions import InfeasibleCoverageError, InputError


def share_of(share: float, total: int) -> Fraction:
    """Multiply as the user wrote it: in floating point, 0.07 * 100 is above 7."""
    return Fraction(str(share)) * total


def is_min(k: Any) -> bool:
    """Tell whether k asks for the fewest rows."""
    return isinstance(k, str) and k == "min"


def check_k(k: Any, max_copies: int | None = None) -> None:
    """Refuse a k that no data could make right.

    `max_copies` is None for a sampler that has no limits, and so no copies and no ``"min"``.
    """
    if is_int(k) and k == 1:
        raise InputError(
            "The int `k=1` would choose a single row, which is rarely meant. Write "
            "`k=1.0` for all the rows."
        )
    if k >= 1 if is_int(k) else is_real(k) and 0 < k <= (max_copies or 1):
        return
    shares = " or a share of them (a float above 0 and at most 1.0)"
    if max_copies is not None:
        if is_min(k):
            return
        most = f"`max_copies`, {max_copies:.1f}"
        shares = f", a share of them (a float above 0 and at most {most}) or 'min'"
    raise InputError(f"`k` must be a number of rows (an int of at least 2){shares}; got {k!r}.")


def check_s(s: Any) -> None:
    """Refuse an s that no data could make right."""
    if is_int(s) and s == 1:
        raise InputError(
            "The int `s=1` asks for one label in total, which is rarely meant. Write "
            "`s=1.0` for the most labels that the rows can carry, or "
            "`s=0` for no minimum."
        )
    is_auto = isinstance(s, str) and s == "auto"
    if not (is_auto or (s >= 0 if is_int(s) else is_real(s) and 0 <= s <= 1)):
        raise InputError(
            f"`s` must be 'auto', a number of labels (an int of at least 0) or a place "
            f"in their feasible range (a float from 0.0 to 1.0); got {s!r}."
        )


def resolve_k(k: Any, n_rows: int, max_copies: int | None = None) -> int:
    """Return the number of rows to choose. `max_copies` is as in `check_k`."""
    if not is_int(k):
        return max(1, round(share_of(k, n_rows)))
    copies = int(max_copies or 1)
    if k > n_rows * copies:
        copied = f", {copies} times over" if copies > 1 else ""
        more_copies = " raise `max_copies`," if max_copies else ""
        raise InputError(
            f"`k={int(k)}` is more than the {n_rows} rows there are{copied}. Lower "
            f"`k`,{more_copies} or give it as a share such as 0.5, which also fits "
            "every cross-validation fold."
        )
    return int(k)


def resolve_s(s: Any, k: int, low: int, high: int) -> int:
    """Return the fewest labels to carry, given that k rows carry `low` to `high`."""
    if not is_int(s):
        return low + math.ceil(share_of(s, high - low))
    if s > high:
        raise InfeasibleCoverageError(
            f"`s={int(s)}` is more than {k} rows can carry: the range is {low} to {high} "
            f"labels. Lower it, raise `k`, or give `s` as a float from "
            "0.0 to 1.0, which is always feasible."
        )
    return int(s)
