"""Decide when two cells have the same value: 1 and 1.0, 1 and TRUE, or Male and male."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

from skfair_sampling._core.factorize import value_spelling
from skfair_sampling._core.messages import suggest
from skfair_sampling.cli._cells.names import tidy
from skfair_sampling.exceptions import InputError

PLACEHOLDERS = {"na", "n/a", "nan", "null", "none", "?", "-"}  # words for no value
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,999})(\.\d*)?|\.\d+)(e[+-]\d+)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?\d+,\d+(e[+-]\d+)?")  # not 1,234
_BOOLEANS = {"true": True, "false": False}
_ANSWERS = {"yes": True, "no": False}


def as_number(value: Any) -> float | None:
    """Read a number, or true and false. Anything else is None, and so is a code such as 007."""
    text = str(value).strip().lower()
    if "," in text and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text)
    whole, _, fraction = text.partition(".")
    return int(whole) if whole.lstrip("+-").isdigit() and not fraction.strip("0") else float(text)


def key_of(value: Any) -> Any:
    """Give one key to the ways of typing a cell in a flag: -1 and -1.0, or a blank and a null."""
    text = "" if value is None or value != value else tidy(str(value)).casefold()
    number = _ANSWERS.get(text, as_number(text))
    return text if number is None else number


def shell_words(values: Iterable[Any]) -> str:
    """Write cells as they would be typed after a flag."""
    texts = ("" if key_of(value) == "" else str(value).strip()[:60] for value in values)
    return " ".join(map(shlex.quote, dict.fromkeys(texts)))


def meanings(
    values: Iterable[Any], case: str | None, what: str, are_codes: bool = False
) -> list[Any]:
    """Read values that belong together. They are numbers, or true and false, only if all are.

    Parameters
    ----------
    values : iterable
        The distinct cells. An empty one is read as None.
    case : {"merge", "keep"} or None
        What to do with two spellings of one text. None refuses them.
    what : str
        Where the values stand, for that message.
    are_codes : bool
        Whether a number with decimals stays text, as the diagnosis 250.10 should. It always
        does if two such as 1.1 and 1.10 would become one.
    """
    values = [tidy(v) or None if isinstance(v, str) else v if v == v else None for v in values]
    read: dict[str, Any] = {value: as_number(value) for value in values if isinstance(value, str)}
    fractions = [number for number in read.values() if isinstance(number, float)]
    if None in read.values() or (fractions and (are_codes or len(set(fractions)) < len(fractions))):
        read = _one_spelling(sorted(read), case, what)
    values = [read[value] if isinstance(value, str) else value for value in values]
    has_numbers = any(type(value) in (int, float) for value in values)
    is_whole = [has_numbers and isinstance(v, bool | float) and v % 1 == 0 for v in values]
    return [int(value) if whole else value for value, whole in zip(values, is_whole, strict=True)]


def _one_spelling(texts: list[str], case: str | None, what: str) -> dict[str, str]:
    """Map each text to the first with its spelling, or to itself if the user keeps them apart."""
    first: dict[str, str] = {}
    merged = {}
    for text in texts:
        merged[text] = text if case == "keep" else first.setdefault(value_spelling(text), text)
        if merged[text] != text and case is None:
            raise InputError(
                f"{what} has {merged[text]!r} beside {text!r}. Pass --case merge if they are "
                "the same, or --case keep if they differ."
            )
    return merged


def typed(text: str, known: list[Any], flag: str) -> Any:
    """Return the value among `known` that the user means by `text`."""
    known = [value for value in dict.fromkeys(known) if value is not None]
    matches = [value for value in known if str(value) == tidy(text)]
    matches += [value for value in known if key_of(value) == key_of(text)]
    if not matches:
        raise InputError(f"{flag} {text!r} is not in its column. {suggest(text, known)}")
    return matches[0]
