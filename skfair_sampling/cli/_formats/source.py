"""A file or a folder, as a table with the columns that the options name."""

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.extras import require
from skfair_sampling.cli._cells.columns import Column, describe, plain, with_unknown
from skfair_sampling.cli._cells.names import Found, Wanted, find_all
from skfair_sampling.cli._formats import arrow, content, delimited, json_lines
from skfair_sampling.cli._formats.folder import Folder, open_folder
from skfair_sampling.cli._formats.rows import Rows
from skfair_sampling.cli._terminal.messages import STANDARD_STREAM, say

# The formats that each flag for reading applies to.
_APPLIES_TO = {
    "sep": [content.TEXT],
    "quoting": [content.TEXT],
    "no_quoting": [content.TEXT],
    "encoding": [content.TEXT, content.JSON_LINES],
    "header": [content.TEXT, content.EXCEL],
    "no_header": [content.TEXT, content.EXCEL],
    "sheet": [content.EXCEL],
}


@dataclass(frozen=True)
class Source:
    """A table in memory."""

    rows: Rows
    found: Found
    format: str
    header: list[str]  # of the input, also where only some of its columns are read
    unknown: list[str]  # the values of --unknown
    folder: Folder | None = None  # if the rows are only the wanted columns of one
    positions: IntArray | None = None  # in the input, if these are only some of its rows

    @property
    def table(self) -> pa.Table:
        """Return the cells."""
        return self.rows.table

    def columns(self, option: str) -> list[Column]:
        """Describe the columns that an option names."""
        columns = (describe(i, self.table.field(i), self.table[i]) for i in self.found[option])
        return [with_unknown(column, self.unknown, self.where) for column in columns]

    def where(self, column: Column, value: Any) -> str:
        """Say where a value first stands."""
        cells = plain(self.table[column.position])
        items = plain(cells.flatten()) if column.is_list else cells
        matches = pc.is_null(items, nan_is_null=True)
        if value is not None and value == value:
            matches = pc.equal(items, pa.scalar(value, items.type))
        row = pc.index(matches, True).as_py()
        if column.is_list:
            row = pc.list_parent_indices(cells)[row].as_py()
        return f"Column {column.name!r}, at {self.place(row)},"

    def place(self, row: int) -> str:
        """Name a row as the user would find it."""
        row = row if self.positions is None else self.positions[row]
        return f"row {row + 1}" if self.rows.lines is None else f"line {self.rows.lines[row]}"

    def only_rows(self, positions: IntArray) -> "Source":
        """Return the rows at the ascending `positions`, to be measured but not written."""
        table = pa.concat_tables(batch.table for batch in self.rows.chosen(positions))
        return replace(self, rows=Rows(table, self.rows.lines), positions=positions)


def folder_of(options: Namespace) -> Path | None:
    """Return the input's path if it is a folder."""
    path = Path(options.input).expanduser()
    return path if options.input != STANDARD_STREAM and path.is_dir() else None


def read_source(wanted: Wanted, options: Namespace) -> Source:
    """Read the input. Of a folder, only the wanted columns are read."""
    if path := folder_of(options):
        warn_of_idle_flags(options, content.PARQUET)
        folder = open_folder(path)
        found = find_all(wanted, folder.schema.names)
        used = sorted({i for positions in found.values() for i in positions})
        table = pa.concat_tables(part for piece in folder.pieces for part in piece.batches(used))
        found = {option: list(map(used.index, own)) for option, own in found.items()}
        return Source(
            Rows(table), found, content.PARQUET, folder.schema.names, options.unknown, folder
        )

    given = content.read_content(options.input)
    warn_of_idle_flags(options, given.format)
    rows = _reader(given.format)(given, wanted, options)
    table = rows.table
    found = find_all(wanted, table.column_names, lambda i, j: table[i].equals(table[j]))
    if len(found.get("labels", ())) == table.num_columns and given.format != content.JSON_LINES:
        _warn_of_empty_rows(rows)
    return Source(rows, found, given.format, table.column_names, options.unknown)


def _warn_of_empty_rows(rows: Rows) -> None:
    """In a table of labels alone, a row with no label looks like an empty line."""
    if rows.lines is not None and len(skips := np.flatnonzero(np.diff(rows.lines) > 1)):
        say(
            "warning",
            f"Empty rows are left out, as after line {rows.lines[skips[0]]}. If they are rows "
            "with no label, give the file a column of ids.",
        )


def _reader(format_name: str) -> Any:
    if format_name == content.EXCEL:
        require("cli", "An Excel workbook", "openpyxl")
        from skfair_sampling.cli._formats import workbook

        return workbook.read
    return {
        content.TEXT: delimited.read,
        content.JSON_LINES: json_lines.read,
        content.PARQUET: arrow.read_parquet,
        content.FEATHER: arrow.read_feather,
    }[format_name]


def warn_of_idle_flags(options: Namespace, format_name: str) -> None:
    """Name the flags for reading that mean nothing for this format."""
    for name, formats in _APPLIES_TO.items():
        if format_name not in formats and vars(options)[name] not in (None, False, "utf-8"):
            flag = f"--{name.replace('_', '-')}"
            say("warning", f"{flag} has no effect, since the input is {format_name}.")
