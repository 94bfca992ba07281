"""What is known of a column before its values are given a meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.cli._cells.names import Found, tidy
from skfair_sampling.cli._cells.spellings import key_of, shell_words
from skfair_sampling.cli._formats.rows import as_typed
from skfair_sampling.exceptions import InputError

# What a spreadsheet shows in place of a formula's result, and writes into CSV.
_ERRORS = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}


@dataclass(frozen=True)
class Column:
    """A column's place, name and distinct values."""

    position: int
    name: str
    distinct: list[Any]  # of a list column, its distinct items
    lengths: frozenset[int] | None = None  # of a list column, those of its lists that have items
    unknown: Sequence[str] = ()  # the values of --unknown

    @property
    def is_list(self) -> bool:
        """Tell whether each cell is a list."""
        return self.lengths is not None

    @cached_property
    def known(self) -> list[Any]:
        """The distinct values, with None for those that --unknown names."""
        return [None if self.is_unknown(value) else value for value in self.distinct]

    def is_unknown(self, value: Any) -> bool:
        """Tell whether --unknown names a value."""
        return bool(self.unknown) and key_of(value) in map(key_of, self.unknown)


class Input(NamedTuple):
    """What a result says of the table that it came from."""

    n_rows: int
    names: dict[str, list[str]]  # for each option, its columns as the table spells them

    @classmethod
    def of(cls, n_rows: int, header: list[str], found: Found) -> "Input":
        """Look the `found` columns up in the header."""
        return cls(
            n_rows, {option: [tidy(header[i]) for i in own] for option, own in found.items()}
        )


Columns = Callable[[str], list[Column]]  # describes the columns that an option names
Where = Callable[[Column, Any], str]  # says where a column has a value
# For each argument of a sampler's fit, a function that reads it from a table.
Readers = dict[str, Callable[[Any], Any]]
Interpret = Callable[[Columns, Where], Readers]


def plain(cells: Any) -> pa.Array:
    """Return a column as one array, with categories spelled out."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type in (pa.float16(), pa.float32()):
        cells = as_typed(cells)
    if getattr(cells.type, "extension_name", None) == "arrow.uuid":
        cells = pa.array([value and str(value) for value in cells.to_pylist()], pa.string())
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def describe(position: int, field: pa.Field, cells: Any) -> Column:
    """Collect the distinct values of a column."""
    cells = plain(cells)
    is_list = hasattr(cells.type, "value_type") and not pa.types.is_map(cells.type)
    items = plain(cells.flatten()) if is_list else cells
    if pa.types.is_nested(items.type) or isinstance(items.type, pa.BaseExtensionType):
        raise InputError(
            f"Column {field.name!r} is of type {field.type}. Use a column of plain "
            "values, or of lists of them."
        )
    lengths = None
    if is_list:
        lengths = frozenset(filter(None, pc.unique(pc.list_value_length(cells)).to_pylist()))
    return Column(position, tidy(field.name), pc.unique(items).to_pylist(), lengths)


def joined(parts: list[Column]) -> Column:
    """Describe a column from the descriptions of its parts."""
    first = parts[0]
    distinct = dict.fromkeys(value for part in parts for value in part.distinct)
    lengths = frozenset(n for part in parts for n in part.lengths or ()) if first.is_list else None
    return Column(first.position, first.name, list(distinct), lengths)


def with_unknown(column: Column, unknown: Sequence[str], where: Where) -> Column:
    """Apply --unknown, and refuse a spreadsheet's error that it does not name."""
    column = replace(column, unknown=unknown)
    if errors := [value for value in column.known if value in _ERRORS]:
        raise InputError(
            f"{where(column, errors[0])} has the spreadsheet error {errors[0]}. Fix the cell, or "
            f"if its value is not known, pass --unknown {shell_words([*unknown, *errors])}."
        )
    return column


def places(cells: Any, distinct: list[Any]) -> IntArray:
    """Return the position in `distinct` of each cell's value."""
    cells = plain(cells)
    if pa.types.is_null(cells.type):
        return np.zeros(len(cells), dtype=np.intp)
    return pc.index_in(cells, pa.array(distinct, cells.type)).to_numpy()


def only(columns: list[Column]) -> Column:
    """Return the column of an option that takes just one."""
    if len(columns) > 1:
        names = ", ".join(repr(column.name) for column in columns)
        raise InputError(f"{names} were given to an option that takes one column. Choose one.")
    return columns[0]
