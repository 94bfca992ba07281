"""Read scikit-learn's ``groups``: rows that belong together, such as one patient's."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from math import inf
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.containers import as_table, check_rows, column_at, count_columns
from skfair_sampling._core.factorize import factorize, kind_of, value_spelling
from skfair_sampling.exceptions import InputError

_NUMBER = re.compile(r"[+-]?\d+(\.0*|(\.\d+)?[eE]\+\d\d?)?", re.ASCII)  # R writes 1e+05
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
# Most ids are a code such as P-17, or a number. They need no more than lower() and lstrip("0").
_SIMPLE = re.compile(r"(?:[1-9]|[A-Za-z][A-Za-z/-]*\d)[A-Za-z\d/-]*|0+[1-9]\d*", re.ASCII)


@dataclass(frozen=True)
class Related:
    """The groups of related rows."""

    codes: IntArray  # (n_rows,): the group that each row is in
    names: list[Any]  # of the groups

    def row_name(self, position: int) -> str:
        """Name a row and its id, for a message."""
        return f"`row {position} (id {self.names[self.codes[position]]!r})`"


def read_related(groups: Any, n_rows: int, other: str = "y", name: str = "groups") -> Related:
    """Check scikit-learn's `groups`, and number its values.

    Values that `plain_ids` writes alike are one. Those that only `loose_ids` does are refused.

    Parameters
    ----------
    groups : array-like of shape (n_rows,)
        Each row's id.
    n_rows, other
        The number of rows, and the name of the argument that has them.
    name : str
        What messages about the values call `groups`.
    """
    check_rows(groups, "groups", n_rows, other)
    table = as_table(groups)
    if count_columns(table) not in (None, 1) or getattr(table, "ndim", 1) > 2:
        raise InputError(
            f"groups has shape {table.shape}. Pass one value for each row, such as its "
            "patient's id. If rows that share any of several ids are related, pass "
            "related_rows(groups). If the columns form one id together, join them into one."
        )
    codes, names = factorize(column_at(table, 0) if count_columns(table) else table)
    # Numbers sort first, so the last name tells whether there is anything else.
    if not names or kind_of(names[-1]) == "number":
        return Related(codes, names)
    texts = plain_ids("" if value is None else value for value in names)
    if "" in texts:
        missing = np.flatnonzero(np.array([not text for text in texts])[codes])
        raise InputError(
            f"`{name}` has a missing value in {len(missing):,} of its rows, first in "
            f"`row {missing[0]}`, so their relatives are unknown. Drop such rows, or",
            in_python="pass related_rows(groups) if they have none.",
            on_command_line="give each an id of its own.",
        )
    first_spelling = dict(zip(texts[::-1], names[::-1], strict=True))
    _check_one_spelling(first_spelling, name)
    if len(first_spelling) == len(names):
        return Related(codes, names)
    # Whole numbers keep their order, so that a seed gives the split that clean ids would get.
    merged = sorted(first_spelling, key=lambda text: (len(text) if text.isdigit() else inf, text))
    code_of = {text: code for code, text in enumerate(merged)}
    renumbered = np.array([code_of[text] for text in texts], dtype=codes.dtype)
    return Related(renumbered[codes], [first_spelling[text] for text in merged])


def _check_one_spelling(values: dict[str, Any], name: str) -> None:
    """Refuse ids that may or may not be one. `values` are keyed by their `plain_ids`."""
    seen: dict[str, Any] = {}
    for key, value in zip(loose_ids(values), values.values(), strict=True):
        if seen.setdefault(key, value) is not value:
            raise InputError(
                f"`{name}` holds both {value!r} and {seen[key]!r}. If they are the same,",
                in_python="pass related_rows(groups), which links them. If they differ, pass "
                "numpy.unique(groups, return_inverse=True)[1].",
                on_command_line="pass --case merge. If they differ, pass --case keep.",
            )


def plain_ids(values: Iterable[Any]) -> list[str]:
    """Write ids as text, so that 7, 7.0, " 7", b"7" and "007" are all "7".

    One id gets such spellings when tables from several sources are joined.
    """
    return [
        text.lstrip("0") if _SIMPLE.fullmatch(text) else _plain(text) for text in map(_text, values)
    ]


def loose_ids(values: Iterable[Any]) -> list[str]:
    """Do as `plain_ids`, and also drop letter case, inner spacing, quotes and the like."""
    return [
        text.lower().lstrip("0")
        if _SIMPLE.fullmatch(text)
        else _plain(value_spelling(_plain(text)))
        for text in map(_text, values)
    ]


def _text(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()
    if _NUMBER.fullmatch(text) and (number := Decimal(text)) == number.to_integral_value():
        return f"{number.to_integral_value():f}"
    return text
