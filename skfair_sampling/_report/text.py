"""Write names, groups and lists for the sentences and tables of a report."""

from collections.abc import Sequence
from typing import Any


def text_of(value: Any, longest: int = 32) -> str:
    """Write a name, or a group's values, on one short line."""
    if isinstance(value, tuple):
        value = ", ".join(text_of(part, longest) for part in value)
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "(missing)" if value is None else str(value)
    text = "".join(c if c.isprintable() else " " for c in text)
    return text if len(text) <= longest else text[: longest - 1] + "…"


def column_text(name: Any, longest: int = 32) -> str:
    """Name a sensitive column, which may have only a position, or nothing."""
    if name is None:
        return "group"
    return f"column {name}" if isinstance(name, int) else text_of(name, longest)


def group_text(columns: Sequence[Any], group: Any) -> str:
    """Name a group as the user would: ``sex=female, race=Black``."""
    values = group if len(columns) > 1 else [group]
    names = map(column_text, columns)
    return ", ".join(f"{n}={text_of(v, 60)}" for n, v in zip(names, values, strict=True))


def plural(count: int, noun: str) -> str:
    """Write a count with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(texts: Sequence[str], most: int = 6, between: str = ", ") -> str:
    """List the first few `texts` in a sentence."""
    shown = [*texts[:most], f"{len(texts) - most:,} more"] if len(texts) > most + 1 else list(texts)
    return " and ".join(filter(None, [between.join(shown[:-1]), shown[-1]]))


def capitalized(text: str) -> str:
    """Begin with a capital, and leave the other letters as they are."""
    return text[:1].upper() + text[1:]
