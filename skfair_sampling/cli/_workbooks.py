"""Workbooks. A formula is read as its stored result, and text is written as text."""

import io
import math
import re
import zipfile
from argparse import Namespace
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import xlsxwriter
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from skfair_sampling._core.messages import listed
from skfair_sampling.cli import _tables
from skfair_sampling.cli._cells import tidy, to_text
from skfair_sampling.cli._output import say
from skfair_sampling.cli._tables import (
    Rows,
    check_size,
    find_columns,
    from_values,
    has_columns,
    named_columns,
    numbered,
)
from skfair_sampling.exceptions import InputError

_SHARE_OF_LIMIT = 1 / 4  # for the unpacked XML
_BOOK, _ODS = "xl/workbook.xml", "content.xml"  # inside an .xlsx file, and an .ods file
_LOST_IN_ODS = re.compile(rb'covered-table-cell|value-type="error"')  # calamine shows only blanks
# What Excel can hold.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _MOST_DIGITS, _FIRST_YEAR = 2**20, 2**14, 32767, 15, 1901
_LONGEST_ID = 1e21  # a larger whole number is a measurement, and stays a float
_OVERLAPPING_ESCAPES = re.compile(
    r"_x[\da-fA-F]{4}(_x[\da-fA-F]{4}|[\0-\x08\x0b-\x1f\ufffe\uffff])"
)
_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}

Grid = list[list[Any]]  # a sheet's cells from A1 on, with "" for an empty one


# Reading


def read_workbook(data: pa.Buffer, name: str, options: Namespace) -> Rows:
    """Read the sheet that has the wanted columns."""
    file = io.BytesIO(data)
    try:
        archive = zipfile.ZipFile(file) if zipfile.is_zipfile(file) else None
        sizes = {own.filename: own.file_size for own in archive.infolist()} if archive else {}
        check_size(sum(sizes.values()), name, _SHARE_OF_LIMIT)
        title, grid = _choose_sheet(
            CalamineWorkbook.from_filelike(io.BytesIO(data)), _ODS in sizes, options
        )
        uncalculated = _uncalculated(archive, title) if _BOOK in sizes else []
        hides_cells = archive and _ODS in sizes and _LOST_IN_ODS.search(archive.read(_ODS))
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(
            f"Cannot read {name} as a workbook: {error}. Save it again with no password, "
            "or if it is no workbook, name its format, such as --format csv."
        ) from error

    head = _head(grid, options)
    above = _tables.find_header([head], options)[1]
    names = numbered(len(grid[0])) if options.no_header else head[above]
    lines = np.arange(len(grid)) + 1
    rows = _tables.data_rows(lines, above, options)
    is_written = "--output" in options.typed
    used = range(len(names)) if is_written else find_columns(named_columns(options), names)
    for row, column in uncalculated:
        if rows.start <= row < rows.stop and column in used:
            raise InputError(
                f"Cell {xl_rowcol_to_cell(row, column)} has a formula that was never calculated. "
                "Open the workbook in a spreadsheet, recalculate it, and save it."
            )
    columns = (_column([row[i] for row in grid[rows]]) for i in range(len(names)))
    read = from_values(names, columns, lines[rows])
    if hides_cells and (blank := [names[i] for i in used if read.table[i].null_count]):
        raise InputError(
            f"Column {blank[0]!r} has a cell that is blank, merged or an error. Save the workbook "
            "as .xlsx, in which these can be told apart."
        )
    return _tables.clean_rows(read, above, options)


def _choose_sheet(book: CalamineWorkbook, is_ods: bool, options: Namespace) -> tuple[str, Grid]:
    """Return the sheet that --sheet names, or else the visible one with the wanted columns."""
    sheets = {own.name: own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet}
    titles = [title for title in sheets if sheets[title].visible == SheetVisibleEnum.Visible]
    hidden = [title for title in sheets if title not in titles]
    if options.sheet:
        titles = [t for t in sheets if tidy(t).casefold() == tidy(options.sheet).casefold()]
    grids = {title: grid for title in titles if (grid := _grid(book, title, is_ods))}
    fitting = [
        title
        for title, grid in grids.items()
        if options.no_header
        or any(has_columns(named_columns(options), row) for row in _head(grid, options))
    ]
    if len(fitting) != 1 and (len(grids) != 1 or (hidden and not options.sheet)):
        raise InputError(
            f"{len(fitting)} sheets were found with the columns that you name. Pass one of "
            f"{listed(list(sheets))} as --sheet."
            + (f" {listed(hidden)} are hidden." if hidden else "")
        )
    title = next(iter(fitting or grids))
    if len(grids) > 1:
        say("note", f"Only the sheet {title!r} is read, since it has the columns that you name.")
    return title, grids[title]


def _grid(book: CalamineWorkbook, title: str, is_ods: bool) -> Grid:
    """Read a sheet. Merged cells all get their value, but a title does not fill its row."""
    sheet = book.get_sheet_by_name(title, load_merged_cells=not is_ods)
    grid: Grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, left), (bottom, right) in [] if is_ods else sheet.merged_cell_ranges:
        if top < len(grid) and left < len(grid[0]):
            is_title = right > left and grid[top].count("") == len(grid[top]) - 1
            for row in [] if is_title else grid[top : bottom + 1]:
                row[left : right + 1] = [grid[top][left]] * len(row[left : right + 1])
    return grid


def _head(grid: Grid, options: Namespace) -> list[list[str]]:
    return [
        list(map(to_text, _column(row))) for row in grid[: options.header or _tables.HEAD_LINES]
    ]


def _column(cells: Iterable[Any]) -> list[Any]:
    """Return cells as the sheet shows them. calamine would give midnight as a plain date."""
    values = list(map(_value, cells))
    has_times = datetime in set(map(type, values))
    return [datetime.combine(v, time()) if has_times and type(v) is date else v for v in values]


def _value(cell: Any) -> Any:
    """Make a whole number an int, with the digits that were typed, and an error its text."""
    if type(cell) is float and cell % 1 == 0 and abs(cell) < _LONGEST_ID:
        return int(cell if abs(cell) < 10**_MOST_DIGITS else Decimal(repr(cell)))
    return cell.value if type(cell) is CellError else None if cell == "" else cell


def _uncalculated(archive: Any, title: str) -> list[tuple[int, int]]:
    """Return the row and column of each formula that has no result, which calamine does not show.

    A program that cannot calculate stores no result, or it stores 0 for every formula of a
    column and asks the next spreadsheet to calculate them.
    """
    book = ElementTree.fromstring(archive.read(_BOOK))
    sheet = next(s for s in book.iterfind(".//{*}sheet") if s.get("name") == title)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(found.attrib["Target"] for found in links if found.get("Id") == link)
    xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"f[ >/](?<=[<:]f.)", xml):  # no formula, and no need to parse it
        return []
    results: dict[tuple[int, int], str | None] = {}
    rows = (row for _, row in ElementTree.iterparse(io.BytesIO(xml)) if row.tag.endswith("}row"))
    for number, row in enumerate(rows):
        for position, cell in enumerate(row):
            if cell.find("{*}f") is not None:
                place = xl_cell_to_rowcol(cell.get("r")) if cell.get("r") else (number, position)
                results[place] = cell.findtext("{*}v") or ("" if cell.get("t") == "str" else None)
        row.clear()
    flags = {pair for found in book.iterfind("{*}calcPr") for pair in found.items()}
    asks = flags & {("fullCalcOnLoad", "1"), ("fullCalcOnLoad", "true"), ("calcOnSave", "0")}
    calculated = {column for (_, column), result in results.items() if result not in (None, "0")}
    return [
        at for at, result in results.items() if result is None or (asks and at[1] not in calculated)
    ]


# Writing


def write_workbook(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write one sheet, or refuse what Excel would cut or change."""
    packed = io.BytesIO()  # XlsxWriter would hide why a disk cannot be written
    book = xlsxwriter.Workbook(packed, {"in_memory": True})
    sheet = book.add_worksheet()
    formats = {kind: book.add_format({"num_format": code}) for kind, code in _FORMATS.items()}
    line = 0
    for rows in batches:
        names = [rows.table.column_names] if rows.has_header and not line else []
        if line + len(names) + len(rows.table) > _MOST_ROWS or rows.table.shape[1] > _MOST_COLUMNS:
            raise InputError(
                f"A sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. "
                "Write CSV or Parquet."
            )
        for column, kind in enumerate(rows.table.schema.types):
            if pa.types.is_temporal(kind):
                sheet.set_column(column, column, len(_FORMATS[datetime]))  # or Excel shows ####
        for row in [*names, *rows.values()]:
            for column, value in enumerate(row):
                _write_cell(sheet, (line, column), value, formats)
            line += 1
    book.close()
    file.write(packed.getbuffer())


def _write_cell(sheet: Any, place: tuple[int, int], value: Any, formats: dict[type, Any]) -> None:
    """Write a value in its own type if Excel holds that exactly, and else as text."""
    if value is None or value is ... or value == "" or value != value:
        return
    if isinstance(value, bool):
        sheet.write_boolean(*place, value)
    elif isinstance(value, int) and abs(value) < 10**_MOST_DIGITS:
        sheet.write_number(*place, value)
    elif isinstance(value, float) and math.isfinite(value):
        sheet.write_number(*place, _AllDigits(value))
    elif isinstance(value, date | time | timedelta) and _is_plain_time(value):
        sheet.write_datetime(
            *place, value, next(formats[k] for k in formats if isinstance(value, k))
        )
    elif _fits_a_cell(text := to_text(value)):
        sheet.write_string(*place, text)
    else:
        raise InputError(
            f"A workbook cannot hold the cell that starts {text[:40]!r}: it has more than "
            f"{_LONGEST_TEXT:,} characters (an emoji counts as two), or codes such as "
            "_x1024_x2048, which spreadsheets would read as other characters. Write CSV or Parquet."
        )


def _fits_a_cell(text: str) -> bool:
    n_units = len(text.encode("utf-16-le")) // 2  # as Excel counts
    return n_units <= _LONGEST_TEXT and not _OVERLAPPING_ESCAPES.search(text)


def _is_plain_time(value: Any) -> bool:
    """Tell whether a sheet holds a time: with no zone, in whole milliseconds, not too early."""
    if isinstance(value, timedelta):
        return value >= timedelta() and not value % timedelta(milliseconds=1)
    too_fine = getattr(value, "microsecond", 0) % 1000 or getattr(value, "nanosecond", 0)
    too_early = getattr(value, "year", _FIRST_YEAR) < _FIRST_YEAR
    return not (too_fine or too_early or getattr(value, "tzinfo", None))


class _AllDigits(float):
    """A float that XlsxWriter prints in full. It would round to 16 digits, where 17 are needed."""

    def __format__(self, _: str) -> str:
        return repr(float(self))
