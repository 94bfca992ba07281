"""Checks of parameter values."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from skfair_sampling.exceptions import InputError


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
    called = f"`{name}`" if name.isidentifier() else name
    raise InputError(f"{called} must be {kind} {limits}; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    """Refuse a `value` that is none of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_seed(random_state: Any) -> None:
    """Refuse a ``random_state`` that `make_rng` could not use, without drawing from it."""
    if not isinstance(random_state, np.random.Generator):
        check_random_state(random_state)


def make_rng(random_state: Any, step: str = "") -> np.random.Generator:
    """Turn a scikit-learn ``random_state`` into a private generator.

    Steps of different names draw independently from one seed. Otherwise a split and a sampler
    with the same seed would shuffle alike, and pick the same rows. Splits give no name.
    """
    if isinstance(random_state, np.random.Generator):
        return random_state
    entropy = check_random_state(random_state).randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=tuple(step.encode())))
