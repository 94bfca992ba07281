"""What is known of a column before its values are given a meaning."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.cli._cells.names import tidy
from skfair_sampling.cli._cells.spellings import key_of, shell_words
from skfair_sampling.cli._formats.rows import as_typed
from skfair_sampling.exceptions import InputError

BETWEEN_ITEMS = "\x1f"
# What a spreadsheet shows in place of a formula's result, and writes into CSV.
_ERRORS = {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}


@dataclass(frozen=True)
class Column:
    """A column's place, name and distinct values."""

    position: int
    name: str
    distinct: list[Any]
    is_list: bool = False  # whether the cells were lists, which `plain` turns into text
    unknown: Sequence[str] = ()  # the values of --unknown

    @cached_property
    def known(self) -> list[Any]:
        """The distinct values, with None for those that --unknown names."""
        return [None if self.is_unknown(value) else value for value in self.distinct]

    def is_unknown(self, value: Any) -> bool:
        """Tell whether --unknown names a value."""
        return bool(self.unknown) and key_of(value) in map(key_of, self.unknown)


Columns = Callable[[str], list[Column]]  # describes the columns that an option names
Where = Callable[[Column, Any], str]  # says where a column has a value
# For each argument of a sampler's fit, a function that reads it from a table.
Readers = dict[str, Callable[[Any], Any]]
Interpret = Callable[[Columns, Where], Readers]


def plain(cells: Any, name: str = "") -> pa.Array:
    """Return the column `name` as one array of plain values. A list becomes text in brackets."""
    cells = as_typed(cells, name)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    items = as_typed(cells.flatten(), name) if _is_list(cells.type) else cells
    if pa.types.is_nested(items.type) or isinstance(items.type, pa.BaseExtensionType):
        raise InputError(
            f"Column {name!r} is of type {cells.type}. Use a column of plain values, or of lists "
            "of them."
        )
    if items is cells:
        return cells
    starts = np.append(0, pc.list_value_length(cells).fill_null(0).to_numpy().cumsum())
    texts = items.cast(pa.large_string()).fill_null("")
    lists = pa.LargeListArray.from_arrays(starts, texts, mask=cells.is_null())
    between, *brackets = pa.array([BETWEEN_ITEMS, "[", "]"], pa.large_string())
    return pc.binary_join_element_wise(*brackets, pc.binary_join(lists, between))


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_nested(kind) and hasattr(kind, "value_type") and not pa.types.is_map(kind)


def describe(position: int, field: pa.Field, cells: Any) -> Column:
    """Collect the distinct values of a column."""
    distinct = pc.unique(plain(cells, field.name)).to_pylist()
    return Column(position, tidy(field.name), distinct, _is_list(field.type))


def joined(parts: list[Column]) -> Column:
    """Describe a column from the descriptions of its parts."""
    distinct = dict.fromkeys(value for part in parts for value in part.distinct)
    return replace(parts[0], distinct=list(distinct))


def with_unknown(column: Column, option: str, options: Namespace, where: Where) -> Column:
    """Apply --unknown to a column of `option`, and refuse a spreadsheet's error that is left."""
    column = replace(column, unknown=options.unknown)
    if errors := [value for value in column.known if value in _ERRORS]:
        way_out = "Fix the cell."
        if option in ("labels", "sensitive") or (options.command, option) == ("audit", "label"):
            way_out += if_unknown(column, errors)
        raise InputError(
            f"{where(column, errors[0])} has the spreadsheet error {errors[0]}. {way_out}"
        )
    return column


def if_unknown(column: Column, values: list[Any]) -> str:
    """Offer --unknown for some of a column's `values`."""
    return f" If it is not known, pass --unknown {shell_words([*column.unknown, *values[:8]])}."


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
