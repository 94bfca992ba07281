"""Give cells a meaning: as classes, groups, flags or numbers.

A meaning is settled from a column's distinct values, and then applied to its rows. A
folder's pieces are therefore all read alike, and as one file would be.
"""

import math
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skfair_sampling._core.inputs.factorize import factorize
from skfair_sampling._core.wording import suggest
from skfair_sampling.cli._cells.columns import Column, Where, places
from skfair_sampling.cli._cells.names import tidy
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)?((?<=\d)\.\d*|\.\d+|(?<=\d))([eE][+-]\d+)?", re.ASCII)
_MOST_DIGITS = 4000  # Python refuses to read an int of many more
_BOOLEANS = {"true": True, "false": False}
_ANSWERS = {"yes": True, "no": False}
PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}  # for no value


def meanings(
    values: Iterable[Any], case: str | None, what: str, are_codes: bool = False
) -> list[Any]:
    """Read values that belong together. An empty one is None.

    They are numbers, or true and false, only if all are; 01000 is always text. Numbers with
    decimals stay text if they `are_codes`, or if two such as 1.1 and 1.10 would become one.
    """
    values = [tidy(v) or None if isinstance(v, str) else v if v == v else None for v in values]
    texts = sorted({value for value in values if isinstance(value, str)})
    read: dict[Any, Any]
    if all(map(_NUMBER.fullmatch, texts)):
        read = {text: _number(text) for text in texts}
        fractions = [number for number in read.values() if isinstance(number, float)]
        if fractions and (are_codes or len(set(fractions)) < len(fractions)):
            read = {text: text for text in texts}
    elif all(text.lower() in _BOOLEANS for text in texts):
        read = {text: _BOOLEANS[text.lower()] for text in texts}
    else:
        read = _spellings(texts, case, what)
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return [read[value] if isinstance(value, str) else value for value in whole]


def typed(text: str, known: list[Any], flag: str) -> Any:
    """Return the value among `known` that the user means by `text`."""
    (value,) = meanings([text], "keep", flag)
    known = [v for v in dict.fromkeys(known) if v is not None]
    matches = [v for v in known if v in (value, tidy(text))]
    matches += [v for v in known if str(v).casefold() == tidy(text).casefold()]
    if not matches:
        raise InputError(f"{flag} {text!r} is not in its column. {suggest(text, known)}")
    return matches[0]


def as_number(value: Any) -> float | None:
    """Read a number, or true and false as 1 and 0. Anything else is None."""
    text = str(value).strip().lower()
    return _BOOLEANS.get(text, _number(text) if _NUMBER.fullmatch(text) else None)


def _number(text: str) -> float:
    whole, _, rest = text.partition(".")
    if whole.lstrip("+-").isdigit() and not rest.strip("0") and len(whole) < _MOST_DIGITS:
        return int(whole)
    return float(text)


def _spellings(texts: list[str], case: str | None, what: str) -> dict[str, str]:
    """Find values that differ only in letter case, letter width, spacing or a full stop."""
    first: dict[str, str] = {}
    merged = {}
    for text in texts:
        key = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")
        merged[text] = text if case == "keep" else first.setdefault(key, text)
        if merged[text] != text and case is None:
            raise InputError(
                f"{what} has {merged[text]!r} beside {text!r}. Pass --case merge if they are "
                "the same, or --case keep if they differ."
            )
    return merged


@dataclass(frozen=True)
class Meaning:
    """A column, and what each of its distinct values stands for."""

    column: Column
    values: list[Any]

    def categories(self, table: Any) -> pd.Series:
        """Read a table's rows as a categorical series."""
        codes, known = factorize(np.fromiter(self.values, object))
        codes = np.where([value is None for value in self.values], -1, codes.astype(int))
        rows = codes[places(table[self.column.position], self.column.distinct)]
        names = pd.Index([value for value in known if value is not None], dtype=object)
        return pd.Series(pd.Categorical.from_codes(rows, names), name=self.column.name)

    def array(self, table: Any) -> Any:
        """Read a table's rows as an array."""
        return np.array(self.values)[places(table[self.column.position], self.column.distinct)]


def read_together(columns: list[Column], case: str | None) -> list[Meaning]:
    """Read columns that share their values, such as labels and predictions."""
    for column in columns:
        _check_plain(column)
    what = "Column " + " with ".join(repr(column.name) for column in columns)
    read = iter(meanings((v for column in columns for v in column.distinct), case, what))
    return [Meaning(column, [next(read) for _ in column.distinct]) for column in columns]


def gaps(column: Column) -> list[bool]:
    """Mark the distinct values that stand for no value.

    Beside numbers NA is a gap. Beside other words it may be a class or a group.
    """
    texts = ["" if v is None or v != v else str(v).strip().lower() for v in column.distinct]
    is_numeric = all(not t or t in PLACEHOLDERS or as_number(t) is not None for t in texts)
    return [not text or (is_numeric and text in PLACEHOLDERS) for text in texts]


def _check_filled(column: Column, noun: str, way_out: str, where: Where) -> None:
    _check_plain(column)
    for raw in compress(column.distinct, gaps(column)):
        instead = f" but {raw!r}" if isinstance(raw, str) and raw.strip() else ""
        raise InputError(f"{where(column, raw)} has no {noun}{instead}. {way_out}")


def read_classes(
    columns: list[Column], case: str | None, where: Where, if_blank: str = "", if_score: str = ""
) -> list[Meaning]:
    """Read class columns, in which no row may be without a class.

    `if_blank` and `if_score` are the ways out that a command adds to those messages.
    """
    for column in columns:
        _check_filled(column, "class", f"Fill it in, or delete the row.{if_blank}", where)
        numbers = list(map(as_number, column.distinct))
        all_numbers = None not in numbers
        for raw, number in zip(column.distinct, numbers, strict=True):
            if number is not None and number % 1 and all_numbers:
                raise InputError(
                    f"{where(column, raw)} has {raw}, which is no class. Turn scores "
                    f"into classes first.{if_score}"
                )
    return read_together(columns, case)


def read_related(column: Column, case: str | None, where: Where) -> Meaning:
    """Read the ids that mark related rows."""
    _check_filled(column, "id", "Give each such row an id of its own.", where)
    return read_together([column], case)[0]


def flag_meanings(
    columns: list[list[Any]], absent: list[str] | None, where: Callable[[int, Any], str]
) -> list[list[bool]]:
    """Read the distinct values of columns of 0 and 1, -1 and 1, true and false, or yes and no.

    The values in `absent` also mean no; None says that the command has no such option.
    `where` says where the column with a given number has a value.
    """
    keys = [list(map(_flag_key, values)) for values in columns]
    seen = {key for own in keys for key in own}
    # Beside 0 or a blank, -1 may mean "uncertain", and only the user can say what that is.
    means = {1: True, -1 if seen <= {1, -1} else 0: False}
    for text in absent or ():
        if _flag_key(text) == 1:
            raise InputError(f"--absent takes values that mean no, and {text!r} means yes.")
        if _flag_key(text) not in seen:
            say("note", f"No label cell has the value {text!r}, which --absent names.")
        means[_flag_key(text)] = False
    for number, (values, own) in enumerate(zip(columns, keys, strict=True)):
        for raw, key in zip(values, own, strict=True):
            if key not in means:
                way_out = "Fix the cell, or name only columns of 0 and 1."
                if absent is not None and not (isinstance(key, float) and key % 1):
                    way_out += f" If it means no, pass --absent {_shell_words([*absent, key])}."
                found = "is blank" if key == "" else f"has {raw!r}"
                raise InputError(f"{where(number, raw)} {found} where 0 or 1 belongs. {way_out}")
    return [[means[key] for key in own] for own in keys]


def _flag_key(value: Any) -> Any:
    """Give one key to the spellings of a value, such as -1 and -1.0, or a blank and a null."""
    text = "" if value is None or value != value else str(value).strip().casefold()
    number = _ANSWERS.get(text, as_number(text))
    return text if number is None else number


def _shell_words(values: list[Any]) -> str:
    return " ".join(shlex.quote(str(value)[:40]) for value in values)


def read_flags(column: Column, where: Where) -> Meaning:
    """Read one column of 0 and 1, true and false, or yes and no."""
    _check_plain(column)
    (flags,) = flag_meanings([column.distinct], None, lambda _, value: where(column, value))
    return Meaning(column, flags)


def _check_plain(column: Column) -> None:
    if column.is_list:
        raise InputError(f"Column {column.name!r} holds lists. Use one with one value a row.")


def read_scores(column: Column, where: Where) -> Meaning:
    """Read a column of numbers."""
    _check_plain(column)
    values = []
    for raw in column.distinct:
        try:
            values.append(float(raw))
        except (TypeError, ValueError):
            values.append(math.nan)
        if math.isnan(values[-1]):
            raise InputError(
                f"{where(column, raw)} has {raw!r} where a number belongs. Write numbers "
                "with a decimal point, as in 0.5."
            )
    return Meaning(column, values)


def group_frame(groups: list[Meaning], table: Any) -> pd.DataFrame:
    """Read a table's sensitive columns."""
    return pd.concat([meaning.categories(table) for meaning in groups], axis=1)


def read_sensitive(columns: list[Column], case: str | None) -> list[Meaning]:
    """Read sensitive columns, each by itself."""
    return [read_together([column], case)[0] for column in columns]
