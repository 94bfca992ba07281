"""Tell when two values are one name, written in two ways."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from skfair_sampling.exceptions import InputError

_WHOLE_NUMBER = re.compile(r"(-?)0*(\d+)(\.0*)?", re.ASCII)
_TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_DECLARE = "If they differ, declare that with pandas.Categorical(values, ordered=True)."


def spelling(value: Any) -> str:
    """Write a value without what people vary: letter case, spacing, quotes and a full stop."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("\N{EN DASH}", "-")
    words = unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split()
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
