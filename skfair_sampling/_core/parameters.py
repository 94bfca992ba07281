"""Checks of parameter values, and the wording that error messages share."""

import math
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def is_int(value: Any) -> bool:
    """Tell whether `value` is a whole number and not a boolean."""
    return not isinstance(value, bool) and isinstance(value, Integral)


def is_real(value: Any) -> bool:
    """Tell whether `value` is a finite number and not a boolean."""
    return not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value)


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    integer: bool = False,
    exclusive: bool = False,
) -> None:
    """Refuse a `value` that is no number between `low` and `high`."""
    if (is_int if integer else is_real)(value) and (
        low < value < high if exclusive else low <= value <= high
    ):
        return
    limits = f"above {low}" if exclusive else f"of at least {low}"
    if high < math.inf:
        limits += f" and {'below' if exclusive else 'at most'} {high}"
    kind = "an int" if integer else "a finite number"
    raise ValueError(f"{name} must be {kind} {limits}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Refuse a `value` that is none of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_seed(random_state: Any) -> None:
    """Refuse a ``random_state`` that `make_rng` could not use, without drawing from it."""
    if not isinstance(random_state, np.random.Generator):
        check_random_state(random_state)


def make_rng(random_state: Any) -> np.random.Generator:
    """Turn a scikit-learn ``random_state`` into a private generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    entropy = check_random_state(random_state).randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(entropy)


def listed(values: Sequence[Any], most: int = 8) -> str:
    """Write the first few `values`, and say how many more there are."""
    shown = ", ".join(
        repr(value.item() if isinstance(value, np.generic) else value) for value in values[:most]
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"


def suggest(wrong: Any, known: Iterable[Any]) -> str:
    """Name the `known` values that are near `wrong`, or else the first few."""
    by_text = {str(value).casefold(): value for value in known}
    near = get_close_matches(str(wrong).casefold(), by_text, n=5)
    if near:
        return f"Did you mean {' or '.join(repr(by_text[text]) for text in near)}?"
    return f"Choose from {listed(list(by_text.values()))}."
