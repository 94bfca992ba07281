"""A table as it was read, with what is needed to write its cells back unchanged."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, time
from typing import Any

import numpy as np
import pyarrow as pa

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling.exceptions import InputError

MAX_BYTES = 4 * 2**30  # of one file's data in memory
BATCH_BYTES = 2**26  # far below the 2 GiB at which Arrow's offsets overflow
BATCH_ROWS = 2**16
TEXT_TYPES = (pa.string(), pa.large_string())
NO_KEY = object()  # the cell of a JSON object that lacks the column's key


@dataclass(frozen=True)
class Rows:
    """Rows of a file, or a batch of them."""

    table: pa.Table
    lines: IntArray | None = None  # each row's line in the file, or its row in the sheet
    has_header: bool = True
    verbatim: bool = False  # whether a spreadsheet would see the same cells in the input
    # By position, the Python values of columns that no Arrow type holds exactly, such as
    # numbers mixed with text. The table has the nearest that it can hold.
    originals: Mapping[int, Any] = field(default_factory=dict)

    def where(self, is_kept: BoolArray) -> "Rows":
        """Return the marked rows, with their lines."""
        return replace(
            self,
            table=self.table.filter(is_kept),
            lines=None if self.lines is None else self.lines[is_kept],
            originals={i: values[is_kept] for i, values in self.originals.items()},
        )

    def chosen(self, positions: IntArray) -> Iterator["Rows"]:
        """Yield the rows at the ascending `positions`, in batches."""
        first = 0
        for batch in self.table.to_batches(BATCH_ROWS):
            low, high = np.searchsorted(positions, [first, first + len(batch)])
            step = rows_per_batch(batch.nbytes, len(batch))
            for start in range(low, high, step):
                rows = positions[start : min(start + step, high)]
                yield replace(
                    self,
                    table=pa.Table.from_batches([batch.take(rows - first)]),
                    lines=None,
                    originals={i: values[rows] for i, values in self.originals.items()},
                )
            first += len(batch)

    def with_column(self, name: str, cells: pa.Array) -> "Rows":
        """Return the rows with these cells as the column `name`, which is the last if it is new."""
        if (position := self.table.schema.get_field_index(name)) < 0:
            return replace(self, table=self.table.append_column(name, cells))
        originals = {i: values for i, values in self.originals.items() if i != position}
        return replace(
            self, table=self.table.set_column(position, name, cells), originals=originals
        )

    def printable(self) -> list[pa.ChunkedArray]:
        """Return the columns for a format that has only text, numbers and dates."""
        return list(map(as_typed, self.table.columns, self.table.column_names))

    def values(self) -> Iterator[tuple[Any, ...]]:
        """Yield each row as Python values."""
        columns = [
            self.originals[i] if i in self.originals else cells.to_pylist()
            for i, cells in enumerate(self.printable())
        ]
        return zip(*columns, strict=True)


def rows_per_batch(n_bytes: int, n_rows: int) -> int:
    """Return how many rows make a batch, if `n_rows` take `n_bytes`."""
    return min(BATCH_ROWS, BATCH_BYTES * n_rows // max(n_bytes, 1) + 1)


def check_size(n_bytes: int, name: str, share: float = 1) -> None:
    """Refuse data too large to hold. A format that swells when read gets a `share` of the limit."""
    if n_bytes > MAX_BYTES * share:
        raise InputError(
            f"{name} holds more than {MAX_BYTES * share / 2**30:g} GiB, the limit for one such "
            "file. Use a folder of Parquet files in its place, which is streamed."
        )


def from_values(names: Sequence[str], columns: Iterable[list[Any]], lines: Any) -> Rows:
    """Build rows from Python values. A column whose values share no type becomes text."""
    arrays, originals = [], {}
    for position, values in enumerate(columns):
        cells = [None if value is NO_KEY else value for value in values]
        kinds = set(map(type, cells)) - {type(None)}
        array = None
        if len(kinds) <= 1 or kinds == {int, float}:
            with suppress(pa.ArrowException, OverflowError):
                array = pa.array(cells)
        is_exact = array is not None and "struct<" not in str(array.type)  # keys may differ
        if not is_exact:
            array = pa.array([None if cell is None else to_text(cell) for cell in cells])
        if not is_exact or len(kinds) > 1 or list in kinds or NO_KEY in values:
            originals[position] = np.fromiter(values, object, len(values))
        arrays.append(array)
    return Rows(pa.table(arrays, names=list(names)), np.array(lines), originals=originals)


def to_text(value: Any) -> str:
    """Write a Python value as a cell of text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None or value is NO_KEY else str(value)


def jsonable(value: Any) -> Any:
    """Use JSON's own types. It has no NaN, which becomes null, and no infinity."""
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value.isoformat() if isinstance(value, date | time) else value


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """Apply `change` to the plain types in a type, through lists, maps and structs."""

    def inner(part: pa.Field) -> pa.Field:
        return part.with_type(retyped(part.type, change))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    return change(kind)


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


def check_names_differ(names: Sequence[str], format_name: str) -> None:
    """Refuse repeated column names, for a format that finds columns by name."""
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(
            f"{format_name} cannot hold two columns named {twice!r}. Write CSV, or rename one."
        )
