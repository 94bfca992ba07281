"""Tell when two values are one name, written in two ways."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from skfair_sampling.exceptions import InputError

_DECLARE = "If they differ, declare that with pandas.Categorical(values, ordered=True)."


def spelling(value: Any) -> str:
    """Write a value without what people vary: letter case, spacing, quotes and a full stop."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    words = unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split()
    return " ".join(words).strip("'\"").rstrip(".") or text.strip()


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
        if value is not None and first_seen.setdefault(spelling(value), value) is not value:
            raise InputError(
                f"{name} holds both {first_seen[spelling(value)]!r} and {value!r}. If they are the "
                f"same, write them in one way. {if_different}"
            )
