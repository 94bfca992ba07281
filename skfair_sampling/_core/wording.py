"""The wording that messages share, and the names by which they call arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any

import numpy as np

_FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("flags", default=None)


@contextmanager
def speaking_of_flags(flags: Mapping[str, str]) -> Iterator[None]:
    """Make messages call arguments by a command's `flags`, which are keyed by argument."""
    token = _FLAGS.set(flags)
    try:
        yield
    finally:
        _FLAGS.reset(token)


def argument(name: str) -> str:
    """Name an argument as the user gave it: ``pos_label`` in Python, or ``--pos-label``."""
    return (_FLAGS.get() or {}).get(name, name)


def setting(name: str, value: Any) -> str:
    """Write an argument with a value: ``k='min'`` in Python, or ``--k min``."""
    flag = argument(name)
    if flag == name:
        return f"{name}={value!r}"
    return flag if isinstance(value, bool) else f"{flag} {value}"


def way_out(in_python: str, on_command_line: str) -> str:
    """Choose the advice that the user can follow, where the two differ by more than names."""
    return in_python if _FLAGS.get() is None else on_command_line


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
