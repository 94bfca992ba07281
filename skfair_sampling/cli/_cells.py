"""Give a column a meaning: as classes, sensitive groups, yes and no, or numbers.

The meaning is settled from the column's distinct cells, and then applied to its rows. That is
quick, and it makes all the files of a folder read alike, as one file would.
"""

import json
import math
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.containers import retyped
from skfair_sampling._core.factorize import INVISIBLE, value_spelling
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling.exceptions import InputError

BETWEEN_ITEMS = "\x1f"  # of a list that `plain` has turned into text
PLACEHOLDERS = {"na", "n/a", "nan", "null", "none", "?", "-"}  # words for no value
_NUMBER = re.compile(r"[+-]?((0|[1-9]\d{0,999})(\.\d*)?|\.\d+)(e[+-]\d+)?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?\d+,\d+(e[+-]\d+)?")  # not 1,234
_BOOLEANS = {"true": True, "false": False}
_ANSWERS = {"yes": True, "no": False}
# What a spreadsheet shows in place of a formula's result, and writes into CSV.
_ERRORS = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}


@dataclass(frozen=True)
class Column:
    """A column's distinct cells, and the value that each stands for.

    The values start as the cells themselves, with None for those that --unknown names. Each
    ``read_`` function returns the column with other values.
    """

    position: int
    name: str
    cells: list[Any]
    values: list[Any]
    is_list: bool  # whether the cells were lists, which `plain` turns into text
    unknown: Any  # the values of --unknown, or None if nothing can be unknown in this column
    locate: Any  # a function from a cell to its first place, such as "line 7", or None

    def where(self, cell: Any) -> str:
        """Begin a sentence about a cell."""
        return f"Column {self.name!r}" + (f", at {self.locate(cell)}," if self.locate else "")

    def is_unknown(self, cell: Any) -> bool:
        """Tell whether --unknown names a cell."""
        return bool(self.unknown) and key_of(cell) in map(key_of, self.unknown)

    def with_values(self, values: Iterable[Any]) -> "Column":
        """Return the column with these `values`, one for each distinct cell."""
        return replace(self, values=list(values), locate=None)

    def indices(self, table: Any) -> Any:
        """Return each row's position among the distinct cells. `table` has columns by position."""
        cells = plain(table[self.position])
        if pa.types.is_null(cells.type):
            return np.zeros(len(cells), dtype=np.intp)
        return pc.index_in(cells, pa.array(self.cells, cells.type)).to_numpy()

    def array(self, table: Any) -> Any:
        """Return each row's value."""
        return np.array(self.values)[self.indices(table)]

    def categories(self, table: Any) -> pd.Series:
        """Return each row's value as a category. If ordered, the library trusts their spelling."""
        codes, names = pd.factorize(np.fromiter(self.values, object), sort=True)
        names = pd.Index(names, dtype=object)
        rows = pd.Categorical.from_codes(codes[self.indices(table)], names, ordered=True)
        return pd.Series(rows, name=self.name)

    def classes(self, table: Any) -> pd.Series:
        """Return each row's class. Numbers stay plain, so that the library refuses amounts."""
        if all(isinstance(value, int | None) for value in self.values):
            return pd.Series(self.array(table), name=self.name)
        return self.categories(table)


def new_column(
    position: int,
    field: pa.Field,
    cells: list[Any],
    unknown: Sequence[str] | None,
    locate: Callable[[Any], str] | None = None,
) -> Column:
    """Describe a column by its distinct `cells`, and refuse a spreadsheet's error among them.

    `unknown` has the values of --unknown. It is None for a column in which nothing can be unknown.
    """
    name, is_list = tidy(field.name), _is_list(field.type)
    column = Column(position, name, cells, cells, is_list, unknown, locate)
    if unknown:
        column = replace(column, values=[None if column.is_unknown(c) else c for c in cells])
    if errors := [cell for cell in column.values if cell in _ERRORS]:
        raise InputError(
            f"{column.where(errors[0])} has the spreadsheet error {errors[0]}. Fix the cell."
            + _if_unknown(column, errors)
        )
    return column


def single(columns: list[Column]) -> Column:
    """Return the column of an option that takes just one."""
    if len(columns) > 1:
        raise InputError(
            f"{listed([c.name for c in columns])} were given where one column belongs. Choose one."
        )
    return columns[0]


# Meanings


def read_values(columns: list[Column], case: str | None) -> list[Column]:
    """Read columns that share their values, such as true and predicted classes.

    A blank or unknown cell is None. `case` is the value of --case.
    """
    for column in columns:
        _check_plain(column)
    what = "Column " + " with ".join(repr(column.name) for column in columns)
    read = iter(parse_values([value for column in columns for value in column.values], case, what))
    return [column.with_values(next(read) for _ in column.cells) for column in columns]


def frame_reader(columns: list[Column], case: str | None) -> Callable[[Any], pd.DataFrame | None]:
    """Return the function that reads `columns` from a table, each as categories of its own."""
    read = [read_values([column], case)[0] for column in columns]
    return lambda table: pd.concat([c.categories(table) for c in read], axis=1) if read else None


def check_classes(column: Column, if_blank: str | None = "", if_fraction: str = "") -> None:
    """Refuse a row with no class, and a fraction.

    The arguments are a command's own ways out. With None for `if_blank`, a class may be missing.
    """
    blanks = [
        cell for cell in compress(column.cells, mark_missing(column)) if not column.is_unknown(cell)
    ]
    if blanks and if_blank is not None:
        instead = "" if key_of(blanks[0]) == "" else f" but {blanks[0]!r}"
        raise InputError(
            f"{column.where(blanks[0])} has no class{instead}. Fill it in, or delete the row."
            + f" {if_blank}".rstrip()
            + _if_unknown(column, blanks)
        )
    if fraction := first_fraction(column):
        raise InputError(
            f"{column.where(fraction)} has {fraction}, which is no class. "
            + (if_fraction or "Turn scores into classes first.")
        )


def first_fraction(column: Column) -> Any:
    """Return the first cell that is no whole number, if the column holds only numbers."""
    cells = [cell for cell in missing_as_none(column).values if cell is not None]
    if all(as_number(cell) is not None for cell in cells):
        return next((cell for cell in cells if isinstance(as_number(cell), float)), None)
    return None


def read_numbers(column: Column, allow_missing: bool = False) -> Column:
    """Read a column of numbers. With `allow_missing`, a missing or unknown value is NaN."""
    _check_plain(column)
    texts = [str(value).strip() for value in column.values]
    has_decimal_commas = not any("." in text for text in texts) and any(
        "," in text and as_number(text) is not None for text in texts
    )
    numbers = [_float(text.replace(",", ".") if has_decimal_commas else text) for text in texts]
    is_odd = np.isnan(numbers)
    if allow_missing and is_odd.any():
        is_odd &= ~np.array(mark_missing(column))
    if odd := list(compress(column.cells, is_odd)):
        way_out = "Write a number there, with a decimal point and no mark between thousands."
        if allow_missing and not any(map(str.isdigit, str(odd[0]))):
            way_out = f"Write a number there.{_if_unknown(column, odd)}"
        elif (
            column.unknown is not None and mark_missing(column)[is_odd.argmax()]
        ):  # an audit's scores
            way_out = "Write a number there. To leave such rows out, pass --missing exclude."
        raise InputError(f"{column.where(odd[0])} {_has(odd[0])} where a number belongs. {way_out}")
    return column.with_values(numbers)


def _float(text: str) -> float:
    try:
        return float({"True": 1, "False": 0}.get(text.title(), text))
    except ValueError:
        return math.nan


def read_marks(
    columns: list[Column], absent: Sequence[str] | None = None, counts: bool = False
) -> list[Column]:
    """Read columns of 0 and 1, -1 and 1, true and false, or yes and no. What is unknown is NaN.

    Parameters
    ----------
    columns : list of Column
        They are read together, since -1 means "no" only if none of them has a 0 or a blank.
    absent : sequence of str, default=None
        More cells that mean "no". It is None where --absent does not apply.
    counts : bool, default=False
        Whether a whole number above 1 stands for itself.
    """
    unknown = columns[0].unknown or ()
    if both := [text for text in absent or () if key_of(text) in (1, *map(key_of, unknown))]:
        raise InputError(f"--absent is for what means no, but {both[0]!r} means yes or unknown.")
    seen = {key_of(cell) for column in columns for cell in column.cells}
    # Beside 0 or a blank, -1 may mean "uncertain", and only the user can say what that is.
    no = -1 if seen - set(map(key_of, unknown)) <= {1, -1} else 0
    marks: dict[Any, float] = {1: 1, no: 0}
    marks |= {key: key for key in seen if counts and isinstance(key, int) and key > 1}
    marks |= dict.fromkeys(map(key_of, absent or ()), 0)
    marks |= dict.fromkeys(map(key_of, unknown), math.nan)
    read = [
        column.with_values(marks.get(key_of(cell)) for cell in column.cells) for column in columns
    ]
    odd = [(own, cell) for own in columns for cell in own.cells if key_of(cell) not in marks]
    if not odd:
        return read
    cells, way_out = [cell for _, cell in odd], "Fix the cell"
    if absent is not None and not any(isinstance(key_of(cell), float) for cell in cells):
        way_out = f"Pass --absent {shell_words([*absent, *cells])} for what means no"
        # A label that would have only ones and unknown cells cannot be measured.
        if all(0 in column.values for column in read if None in column.values):
            way_out += f", or --unknown {shell_words([*unknown, *cells])} for what is not known"
    raise InputError(
        f"{odd[0][0].where(cells[0])} {_has(cells[0])} where 0 or 1 belongs. {way_out}."
    )


def mark_missing(column: Column) -> list[bool]:
    """Mark the distinct cells that stand for no value, those of --unknown among them.

    Beside numbers, NA is a missing value. Beside other words it may be a class or a group.
    """
    texts = ["" if v is None or v != v else str(v).strip().lower() for v in column.values]
    is_numeric = all(not t or t in PLACEHOLDERS or as_number(t) is not None for t in texts)
    return [not text or (is_numeric and text in PLACEHOLDERS) for text in texts]


def missing_as_none(column: Column) -> Column:
    """Return the column with None as the value of each cell that stands for no value."""
    values = zip(column.values, mark_missing(column), strict=True)
    return replace(column, values=[None if is_missing else value for value, is_missing in values])


def _check_plain(column: Column) -> None:
    if column.is_list:
        raise InputError(f"Column {column.name!r} holds lists. Use one with one value a row.")


def _has(value: Any) -> str:
    return "is blank" if key_of(value) == "" else f"has {value!r}"


def _if_unknown(column: Column, values: list[Any]) -> str:
    """Offer --unknown for some of a column's `values`, if it applies to that column."""
    words = shell_words([*(column.unknown or ()), *values[:8]])
    return "" if column.unknown is None else f" If it is not known, pass --unknown {words}."


# Spellings: when two cells have the same value, as 1 and 1.0, 1 and TRUE, or Male and male have


def tidy(text: str) -> str:
    """Remove differences that cannot be seen: outer spaces, marks of no width, forms of accents."""
    return unicodedata.normalize("NFC", INVISIBLE.sub("", text)).strip()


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


def parse_values(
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


def find_value(text: str, known: list[Any], flag: str) -> Any:
    """Return the value among `known` that the user means by `text`."""
    known = [value for value in dict.fromkeys(known) if value is not None]
    matches = [value for value in known if str(value) == tidy(text)]
    matches += [value for value in known if key_of(value) == key_of(text)]
    if not matches:
        raise InputError(f"{flag} {text!r} is not in its column. {suggest(text, known)}")
    return matches[0]


def shell_words(values: Iterable[Any]) -> str:
    """Write cells as they would be typed after a flag."""
    texts = ("" if key_of(value) == "" else str(value).strip()[:60] for value in values)
    return " ".join(map(shlex.quote, dict.fromkeys(texts)))


# Arrow's types


def plain(cells: Any, name: str = "") -> pa.Array:
    """Return the column `name` as one array of plain values.

    A list of plain values becomes text in brackets, and anything deeper becomes JSON.
    """
    cells = as_typed(cells, name)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if not (pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType)):
        return cells
    if not _is_list(cells.type):
        return pa.array(map(to_text, cells.to_pylist()), pa.large_string())
    starts = np.append(0, pc.list_value_length(cells).fill_null(0).to_numpy().cumsum())
    texts = as_typed(cells.flatten(), name).cast(pa.large_string()).fill_null("")
    lists = pa.LargeListArray.from_arrays(starts, texts, mask=cells.is_null())
    between, *brackets = pa.array([BETWEEN_ITEMS, "[", "]"], pa.large_string())
    return pc.binary_join_element_wise(*brackets, pc.binary_join(lists, between))


def _is_list(kind: pa.DataType) -> bool:
    is_list = pa.types.is_nested(kind) and hasattr(kind, "value_type")
    return is_list and not pa.types.is_nested(kind.value_type)


def as_typed(cells: Any, name: str) -> Any:
    """Return the column `name` as people would type it.

    Categories are spelled out, and bytes and pandas' periods become text. A small float is
    widened through its text, so that 0.1 does not become 0.10000000149.
    """
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if getattr(cells.type, "extension_name", "").startswith(("pandas.", "arrow.uuid")):
        return pa.chunked_array(
            [cells.to_pandas().map(str, "ignore").astype("string")], pa.string()
        )
    if cells.type == pa.float16():  # which Arrow cannot write as text
        numbers = np.asarray(cells).astype(str).astype(float)
        return pa.chunked_array([pa.array(numbers, mask=np.asarray(cells.is_null()))])

    def replaced(small_float: pa.DataType) -> pa.DataType:
        new = dict.fromkeys([pa.binary().id, pa.large_binary().id], pa.large_string())
        return retyped(
            cells.type, lambda kind: (new | {pa.float32().id: small_float}).get(kind.id, kind)
        )

    try:
        return cells.cast(replaced(pa.large_string())).cast(replaced(pa.float64()))
    except pa.ArrowInvalid as error:
        raise InputError(
            f"Column {name!r} holds bytes that are no text. Name it in no flag, and write "
            ".parquet or .feather, which keep them."
        ) from error


def to_text(value: Any) -> str:
    """Write a Python value as a cell of text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)
