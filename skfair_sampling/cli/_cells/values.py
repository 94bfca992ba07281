"""Give a column a meaning: as classes, groups, ids, yes and no, or numbers.

A meaning is settled from a column's distinct values, and then applied to its rows. A
folder's pieces are therefore all read alike, and as one file would be.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from skfair_sampling._core.factorize import factorize
from skfair_sampling.cli._cells.columns import Column, Where, if_unknown, places
from skfair_sampling.cli._cells.spellings import (
    PLACEHOLDERS,
    as_number,
    key_of,
    meanings,
    shell_words,
)
from skfair_sampling.exceptions import InputError


@dataclass(frozen=True)
class Meaning:
    """A column, and what each of its distinct values stands for."""

    column: Column
    values: list[Any]

    def categories(self, table: Any) -> pd.Series:
        """Read a table's rows. The library takes ordered categories to be spelled as meant."""
        codes, known = factorize(np.fromiter(self.values, object))
        is_missing = [value is None or value != value for value in self.values]
        codes = np.where(is_missing, -1, codes.astype(int))
        rows = codes[places(table[self.column.position], self.column.distinct)]
        names = pd.Index([value for value in known if value is not None], dtype=object)
        return pd.Series(
            pd.Categorical.from_codes(rows, names, ordered=True), name=self.column.name
        )

    def array(self, table: Any) -> Any:
        """Read a table's rows as an array."""
        return np.array(self.values)[places(table[self.column.position], self.column.distinct)]


def gaps(column: Column) -> list[bool]:
    """Mark the distinct values that stand for no value, those of --unknown among them.

    Beside numbers NA is a gap. Beside other words it may be a class or a group.
    """
    texts = ["" if v is None or v != v else str(v).strip().lower() for v in column.known]
    is_numeric = all(not t or t in PLACEHOLDERS or as_number(t) is not None for t in texts)
    return [not text or (is_numeric and text in PLACEHOLDERS) for text in texts]


def read_sensitive(columns: list[Column], case: str | None) -> list[Meaning]:
    """Read sensitive columns, each by itself. A blank or unknown value is None."""
    return [_read_together([column], case)[0] for column in columns]


def group_frame(groups: list[Meaning], table: Any) -> pd.DataFrame:
    """Read a table's sensitive columns."""
    return pd.concat([meaning.categories(table) for meaning in groups], axis=1)


def read_classes(
    columns: list[Column],
    case: str | None,
    where: Where,
    if_blank: str = "",
    if_score: str = "",
    allow_unknown: bool = False,
) -> list[Meaning]:
    """Read columns that share their classes, such as labels and predictions.

    Parameters
    ----------
    columns, case, where
        The columns, the value of --case, and the function that finds a value in the input.
    if_blank, if_score : str
        The ways out that a command adds, for a row with no class and for a fraction.
    allow_unknown : bool
        Whether the first column may have the values of --unknown, which are read as None.
    """
    for column in columns:
        may_be_unknown = allow_unknown and column is columns[0]
        _check_filled(column, "class", f"or delete the row.{if_blank}", where, may_be_unknown)
        numbers = {value: as_number(value) for value in column.known if value is not None}
        fractions = [value for value, number in numbers.items() if number and number % 1]
        if fractions and None not in numbers.values():
            raise InputError(
                f"{where(column, fractions[0])} has {fractions[0]}, which is no class. Turn "
                f"scores into classes first.{if_score}"
            )
    return _read_together(columns, case)


def read_id_column(column: Column, case: str | None, where: Where) -> Meaning:
    """Read the ids that mark related rows."""
    _check_filled(column, "id", "with an id of its own if need be.", where, False)
    return _read_together([column], case)[0]


def read_scores(column: Column, where: Where, allow_missing: bool = False) -> Meaning:
    """Read a column of numbers. With `allow_missing`, a gap or an unknown value is NaN."""
    _check_plain(column)
    texts = [str(value).strip() for value in column.known]
    has_decimal_commas = not any("." in text for text in texts) and any(
        "," in text and as_number(text) is not None for text in texts
    )
    numbers = [_float(text.replace(",", ".") if has_decimal_commas else text) for text in texts]
    is_odd = np.isnan(numbers)
    if allow_missing and is_odd.any():
        is_odd &= ~np.array(gaps(column))
    if odd := list(compress(column.distinct, is_odd)):
        way_out = "Write a number there, with a decimal point and no mark between thousands."
        if allow_missing and not any(map(str.isdigit, str(odd[0]))):
            way_out = f"Write a number there.{if_unknown(column, odd)}"
        raise InputError(
            f"{where(column, odd[0])} {_has(odd[0])} where a number belongs. {way_out}"
        )
    return Meaning(column, numbers)


def read_flags(column: Column, where: Where) -> Meaning:
    """Read one column of 0 and 1, true and false, or yes and no."""
    _check_plain(column)
    (marks,) = read_marks([column.distinct], lambda _, value: where(column, value))
    return Meaning(column, list(map(bool, marks)))


def read_marks(
    columns: list[list[Any]],
    where: Callable[[int, Any], str],
    absent: Sequence[str] | None = None,
    unknown: Sequence[str] = (),
    counts: bool = False,
) -> list[list[float]]:
    """Read the distinct values of columns of 0 and 1, -1 and 1, true and false, or yes and no.

    Parameters
    ----------
    columns : list of lists
        The distinct values of each column.
    where : callable
        Says where the column with a given number has a value.
    absent, unknown : sequence of str
        The values to read as 0, and as NaN. `absent` is None where these flags do not apply.
    counts : bool
        Whether a whole number above 1 stands for itself.
    """
    for text in absent or ():
        if key_of(text) in (1, *map(key_of, unknown)):
            meaning = "yes" if key_of(text) == 1 else "unknown"
            raise InputError(f"--absent takes values that mean no, and {text!r} means {meaning}.")
    keys = [list(map(key_of, values)) for values in columns]
    seen = {key for column in keys for key in column}
    # Beside 0 or a blank, -1 may mean "uncertain", and only the user can say what that is.
    marks: dict[Any, float] = {1: 1, -1 if seen - set(map(key_of, unknown)) <= {1, -1} else 0: 0}
    marks |= {key: key for key in seen if counts and isinstance(key, int) and key > 1}
    marks |= dict.fromkeys(map(key_of, absent or ()), 0)
    marks |= dict.fromkeys(map(key_of, unknown), math.nan)
    odd = [
        (number, value)
        for number, values in enumerate(columns)
        for value, key in zip(values, keys[number], strict=True)
        if key not in marks
    ]
    if odd:
        way_out = "Fix the cell."
        if absent is not None and not any(isinstance(key_of(v), float) for _, v in odd):
            more = [value for _, value in odd]
            way_out = f"Pass --absent {shell_words([*absent, *more])} for what means no"
            # A label that would have only ones and unknown cells cannot be measured.
            if all(0 in map(marks.get, keys[number]) for number, _ in odd):
                way_out += f", or --unknown {shell_words([*unknown, *more])} for what is not known"
            way_out += "."
        raise InputError(f"{where(*odd[0])} {_has(odd[0][1])} where 0 or 1 belongs. {way_out}")
    return [[marks[key] for key in column] for column in keys]


def _read_together(columns: list[Column], case: str | None) -> list[Meaning]:
    for column in columns:
        _check_plain(column)
    what = "Column " + " with ".join(repr(column.name) for column in columns)
    read = iter(meanings((value for column in columns for value in column.known), case, what))
    return [Meaning(column, [next(read) for _ in column.distinct]) for column in columns]


def _check_plain(column: Column) -> None:
    if column.is_list:
        raise InputError(f"Column {column.name!r} holds lists. Use one with one value a row.")


def _check_filled(column: Column, noun: str, way_out: str, where: Where, allowed: bool) -> None:
    """Refuse a gap, unless --unknown names it and that is `allowed`."""
    _check_plain(column)
    blanks = list(compress(column.distinct, gaps(column)))
    if blanks := [value for value in blanks if not (allowed and column.is_unknown(value))]:
        instead = "" if key_of(blanks[0]) == "" else f" but {blanks[0]!r}"
        raise InputError(
            f"{where(column, blanks[0])} has no {noun}{instead}. Fill it in, {way_out}"
            + (if_unknown(column, blanks) if allowed else "")
        )


def _has(value: Any) -> str:
    return "is blank" if key_of(value) == "" else f"has {value!r}"


def _float(text: str) -> float:
    try:
        return float({"True": 1, "False": 0}.get(text.title(), text))
    except ValueError:
        return math.nan
