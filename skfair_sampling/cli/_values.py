"""Give cells a meaning: as classes, groups, flags or numbers.

A meaning is settled from a column's distinct values, and then applied to its rows. A
folder's pieces are therefore all read alike, and as one file would be.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.factorize import factorize
from skfair_sampling.cli._names import tidy
from skfair_sampling.cli._source import Column, plain

Where = Callable[[Column, Any], str]  # says where a column has a value

_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)?((?<=\d)\.\d*|\.\d+|(?<=\d))([eE][+-]\d+)?", re.ASCII)
_BOOLEANS = {"true": True, "false": False}
_FLAGS = {"yes": True, "no": False, **_BOOLEANS}
_MISSING = {"na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}


def meanings(values: Iterable[Any], case: str | None, what: str) -> list[Any]:
    """Read values that belong together. An empty one is None.

    They are numbers, or true and false, only if all are; 01000 is always text.
    """
    values = [tidy(v) or None if isinstance(v, str) else v if v == v else None for v in values]
    texts = sorted({value for value in values if isinstance(value, str)})
    read: dict[Any, Any]
    if all(map(_NUMBER.fullmatch, texts)):
        read = {text: _number(text) for text in texts}
    elif all(text.lower() in _BOOLEANS for text in texts):
        read = {text: _BOOLEANS[text.lower()] for text in texts}
    else:
        read = _spellings(texts, case, what)
    whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
    return [read[value] if isinstance(value, str) else value for value in whole]


def _number(text: str) -> float:
    whole, _, rest = text.partition(".")
    if whole.lstrip("+-").isdigit() and not rest.strip("0"):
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
            raise ValueError(
                f"{what} has {merged[text]!r} beside {text!r}. Pass --case merge if they are "
                "the same, or --case keep if they differ."
            )
    return merged


def places(cells: Any, distinct: list[Any]) -> IntArray:
    """Return the position in `distinct` of each cell's value."""
    cells = plain(cells)
    if pa.types.is_null(cells.type):
        return np.zeros(len(cells), dtype=np.intp)
    return pc.index_in(cells, pa.array(distinct, cells.type)).to_numpy()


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
        if column.is_list:
            raise ValueError(f"Column {column.name!r} holds lists. Use one with one value a row.")
    what = "Column " + " with ".join(repr(column.name) for column in columns)
    read = iter(meanings((v for column in columns for v in column.distinct), case, what))
    return [Meaning(column, [next(read) for _ in column.distinct]) for column in columns]


def read_classes(columns: list[Column], case: str | None, where: Where) -> list[Meaning]:
    """Read class columns, in which no row may be without a class."""
    for column in columns:
        texts = [str(value).strip().lower() for value in column.distinct]
        # Beside numbers NA is a gap. Beside other words it may be a class.
        numeric = all(
            not t or t in _MISSING or t in _BOOLEANS or _NUMBER.fullmatch(t) for t in texts
        )
        for raw, text in zip(column.distinct, texts, strict=True):
            if raw is None or raw != raw or not text or (numeric and text in _MISSING):
                raise ValueError(
                    f"{where(column, raw)} has no class{f' but {raw!r}' * bool(raw)}. "
                    "Fill it in, or delete the row."
                )
            if numeric and text not in _BOOLEANS and not float(text).is_integer():
                raise ValueError(
                    f"{where(column, raw)} has {raw}, which is no class. Turn scores "
                    "into classes first."
                )
    return read_together(columns, case)


def read_flags(column: Column, where: Where) -> Meaning:
    """Read a column of 0 and 1, true and false, or yes and no."""
    values = []
    for raw in column.distinct:
        text = str(raw).strip().lower()
        flag = _FLAGS.get(text, _number(text) if _NUMBER.fullmatch(text) else None)
        if column.is_list or flag not in (0, 1):
            raise ValueError(
                f"{where(column, raw)} has {raw!r} where 0 or 1 belongs. Fix the cell, "
                "or name only columns of 0 and 1."
            )
        values.append(bool(flag))
    return Meaning(column, values)


def read_scores(column: Column, where: Where) -> Meaning:
    """Read a column of numbers."""
    values = pd.to_numeric(pd.Series(column.distinct, dtype=object), errors="coerce")
    if column.is_list or values.isna().any():
        raw = column.distinct[values.isna().argmax()]
        raise ValueError(
            f"{where(column, raw)} has {raw!r} where a number belongs. Write numbers "
            "with a decimal point, as in 0.5."
        )
    return Meaning(column, values.tolist())


def group_frame(groups: list[Meaning], table: Any) -> pd.DataFrame:
    """Read a table's sensitive columns."""
    return pd.concat([meaning.categories(table) for meaning in groups], axis=1)


def read_sensitive(columns: list[Column], case: str | None) -> list[Meaning]:
    """Read sensitive columns, each by itself."""
    return [read_together([column], case)[0] for column in columns]


def only(columns: list[Column]) -> Column:
    """Return the column of an option that takes just one."""
    if len(columns) > 1:
        names = ", ".join(repr(column.name) for column in columns)
        raise ValueError(f"{names} were given to an option that takes one column. Choose one.")
    return columns[0]
