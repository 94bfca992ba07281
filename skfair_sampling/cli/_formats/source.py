"""A file or a folder, as a table with the columns that the options name."""

from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from xlsxwriter.utility import xl_col_to_name

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.cli._cells.columns import Column, describe, plain, with_unknown
from skfair_sampling.cli._cells.names import Found, Wanted, find_all, has_all
from skfair_sampling.cli._formats import arrow, content, delimited, json_lines, workbook
from skfair_sampling.cli._formats.folder import Folder, open_file, open_folder
from skfair_sampling.cli._formats.rows import Rows
from skfair_sampling.cli._terminal.messages import STANDARD_STREAM, say
from skfair_sampling.exceptions import InputError

# The formats that each flag for reading applies to.
_APPLIES_TO = {
    **{name: [content.TEXT] for name in ("sep", "quoting", "no_quoting")},
    **{name: [content.TEXT, content.WORKBOOK] for name in ("header", "no_header", "lines")},
    "encoding": [content.TEXT, content.JSON_LINES],
    "sheet": [content.WORKBOOK],
}
_READERS = {
    content.TEXT: delimited.read,
    content.JSON_LINES: json_lines.read,
    content.WORKBOOK: workbook.read,
    content.FEATHER: arrow.read_feather,
}


@dataclass(frozen=True)
class Source:
    """A table in memory."""

    rows: Rows
    found: Found
    format: str
    header: list[str]  # of the input, also where only some of its columns are read
    options: Namespace
    folder: Folder | None = None  # if the rows are only the wanted columns of one
    positions: IntArray | None = None  # in the input, if these are only some of its rows

    @property
    def table(self) -> pa.Table:
        """Return the cells."""
        return self.rows.table

    def columns(self, option: str) -> list[Column]:
        """Describe the columns that an option names."""
        columns = (describe(i, self.table.field(i), self.table[i]) for i in self.found[option])
        return [with_unknown(column, option, self.options, self.where) for column in columns]

    def where(self, column: Column, value: Any) -> str:
        """Say where a value first stands."""
        cells = plain(self.table[column.position])
        matches = pc.is_null(cells, nan_is_null=True)
        if value is not None and value == value:
            matches = pc.equal(cells, pa.scalar(value, cells.type))
        place = self.place(pc.index(matches, True).as_py())
        if self.format == content.WORKBOOK:
            place = place.replace("line ", f"cell {xl_col_to_name(column.position)}")
        return f"Column {column.name!r}, at {place},"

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
    """Read the input. Of Parquet, only the wanted columns are read where that is enough."""
    path = folder_of(options)
    given = None if path else content.read_content(options.input, options.format)
    warn_of_idle_flags(options, given.format if given else content.PARQUET)
    if given and given.format != content.PARQUET:
        rows = _READERS[given.format](given, wanted, options)
        if not len(table := rows.table):
            raise InputError(f"{given.name} has no rows. Pass a file with data.")
        found = find_all(wanted, table.column_names, lambda i, j: table[i].equals(table[j]))
        return Source(rows, found, given.format, table.column_names, options)

    folder = open_file(given) if given else open_folder(Path(options.input).expanduser())
    header = folder.schema.names
    found, used = find_all(wanted, header), None
    if not (given and getattr(options, "output", None)):
        parts = {"column": [options.column]} if "column" in options else {}  # of an earlier split
        needed = found | (find_all(parts, header) if has_all(parts, header) else {})
        used = sorted({i for positions in needed.values() for i in positions})
        found = {option: list(map(used.index, positions)) for option, positions in found.items()}
    tables = (table for piece in folder.pieces for table in piece.batches(used))
    rows = Rows(arrow.gathered(tables, given.name) if given else pa.concat_tables(tables))
    return Source(rows, found, content.PARQUET, header, options, None if given else folder)


def warn_of_idle_flags(options: Namespace, format_name: str) -> None:
    """Name the flags for reading that mean nothing for this format."""
    for name, formats in _APPLIES_TO.items():
        if format_name not in formats and vars(options)[name] not in (None, False, "utf-8"):
            flag = f"--{name.replace('_', '-')}"
            say("warning", f"{flag} has no effect, since the input is {format_name}.")
