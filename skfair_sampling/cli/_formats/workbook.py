"""Excel workbooks. A formula is read as its last result, and text is written as text."""

import io
import math
import re
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell import WriteOnlyCell

from skfair_sampling._core.wording import listed, suggest
from skfair_sampling.cli._cells.names import Wanted, tidy
from skfair_sampling.cli._formats import header
from skfair_sampling.cli._formats.content import Content
from skfair_sampling.cli._formats.rows import NO_KEY, Rows, check_size, from_values, to_text
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_SHARE_OF_LIMIT = 1 / 4  # for the unpacked XML, of which openpyxl reads a few MB a second
_CELL_BYTES = 16
# What Excel can hold.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT, _MOST_DIGITS, _FIRST_YEAR = 2**20, 2**14, 32767, 15, 1901
_UNWRITABLE = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff]")  # XML forbids or rewrites these


def read(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read the sheet that has the wanted columns."""
    with _damage_named(content), zipfile.ZipFile(io.BytesIO(content.data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_size(unpacked, content.name, _SHARE_OF_LIMIT)
    most = options.header or header.HEAD_LINES
    with _opened(content, results=True) as book:
        heads = {sheet.title: _texts(list(islice(_rows(sheet), most))) for sheet in book.worksheets}
    title = _choose_sheet(heads, wanted, options)
    line = 0
    if not options.no_header:
        if not (found := header.find_header([heads[title]], wanted, options)):
            raise header.no_header_found([heads[title]], wanted, options)
        line = found[1]
        header.check_title(heads[title], line, options)

    numbered = enumerate(_values(content, title)[line:], line + 1)
    grid = {number: row for number, row in numbered if any(to_text(v).strip() for v in row)}
    if len(grid) < 2 - options.no_header:
        raise InputError(f"The sheet {title!r} has no rows. Pass one with data.")
    width = max(map(len, grid.values()))
    check_size(_CELL_BYTES * width * len(grid), content.name)
    names = header.numbered(width) if options.no_header else _texts([grid.pop(line + 1)], width)[0]
    columns = ([row[i] if i < len(row) else None for row in grid.values()] for i in range(width))
    rows = replace(from_values(names, columns, list(grid)), has_header=not options.no_header)
    header.check_body(rows, line, wanted, options)
    return rows


@contextmanager
def _damage_named(content: Content) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # openpyxl has no class of its own for a damaged file
        raise InputError(
            f"Cannot read {content.name} as an Excel workbook: {error}. Open it in a "
            "spreadsheet, and save it again."
        ) from error


@contextmanager
def _opened(content: Content, results: bool) -> Iterator[Any]:
    """Open the workbook, to see either its formulas or their `results`."""
    with _damage_named(content), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(extension is not supported|no default style)")
        book = openpyxl.load_workbook(io.BytesIO(content.data), read_only=True, data_only=results)
        with closing(book):
            yield book


def _rows(sheet: Any) -> Iterator[list[Any]]:
    """Yield each row's cells, up to the last that has a value."""
    sheet.reset_dimensions()  # a size that the file states wrongly would cut rows off
    for row in sheet.iter_rows():
        ends = (i + 1 for i in reversed(range(len(row))) if row[i].value is not None)
        yield [cell.value for cell in row[: next(ends, 0)]]


def _texts(rows: list[list[Any]], width: int = 0) -> list[list[str]]:
    """Write rows as text, and make them equally long."""
    width = max([width, *map(len, rows)])
    return [[*map(to_text, row), *[""] * (width - len(row))] for row in rows]


def _choose_sheet(heads: dict[str, list[list[str]]], wanted: Wanted, options: Namespace) -> str:
    if options.sheet:
        for title in heads:
            if tidy(title).casefold() == tidy(options.sheet).casefold():
                return title
        raise InputError(f"There is no sheet {options.sheet!r}. {suggest(options.sheet, heads)}")
    used = [title for title, head in heads.items() if any(map(header.filled, head))]
    if not used:
        raise InputError("The workbook is empty. It needs a header and at least one row.")
    if len(used) == 1:
        return used[0]
    fitting = [title for title in used if header.find_header([heads[title]], wanted, options)]
    if len(fitting) != 1 or options.no_header:
        raise InputError(f"The workbook has the sheets {listed(used)}. Name one with --sheet.")
    say("note", f"Only the sheet {fitting[0]!r} is read, since it has the columns that you name.")
    return fitting[0]


def _values(content: Content, title: str) -> list[list[Any]]:
    """Read a sheet, and refuse a formula that no spreadsheet has worked out."""
    with _opened(content, results=False) as book:
        grid = list(_rows(book[title]))
    # Text that starts like a formula is looked up too, and is its own result.
    formulas = {
        (number, i)
        for number, row in enumerate(grid)
        for i, value in enumerate(row)
        if (isinstance(value, str) and value.startswith("=")) or hasattr(value, "ref")
    }
    if not formulas:
        return grid
    with _opened(content, results=True) as book:
        book[title].reset_dimensions()
        cells = [cell for row in book[title].iter_rows() for cell in row if hasattr(cell, "row")]
    for cell in cells:
        if (cell.row - 1, cell.column - 1) in formulas:
            if cell.value is None and cell.data_type == "n":
                raise InputError(
                    f"Cell {cell.coordinate} has a formula with no stored result. Open the "
                    "workbook in a spreadsheet, and save it again."
                )
            grid[cell.row - 1][cell.column - 1] = cell.value
    return grid


def write(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write one sheet, or refuse what Excel would cut or change."""
    grid: list[Any] = []
    for rows in batches:
        if not grid and rows.has_header:
            grid.append(rows.table.column_names)
        grid += ([_writable(value) for value in row] for row in rows.values())
        if len(grid) > _MOST_ROWS or rows.table.num_columns > _MOST_COLUMNS:
            raise InputError(
                f"A sheet holds at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. "
                "Write CSV or Parquet."
            )
    for text in (value for row in grid for value in row if isinstance(value, str)):
        if len(text) > _LONGEST_TEXT or _UNWRITABLE.search(text):
            raise InputError(
                f"A workbook cannot hold the cell that starts {text[:40]!r}: it has a control "
                f"character, or more than {_LONGEST_TEXT:,} characters. Write CSV or Parquet."
            )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in grid:
        sheet.append([_cell(sheet, value) for value in row])
    book.save(file)


def _writable(value: Any) -> Any:
    """Return a value that Excel holds exactly: the value itself, or else its text."""
    if value is None or value is NO_KEY or value != value:
        return None
    if isinstance(value, float):
        fits = math.isfinite(value)
    elif isinstance(value, int):
        fits = abs(value) < 10**_MOST_DIGITS
    elif isinstance(value, datetime | time):
        fine = value.microsecond % 1000 or getattr(value, "nanosecond", 0)
        fits = not fine and not value.tzinfo and getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR
    else:
        fits = isinstance(value, timedelta) or (
            isinstance(value, date) and value.year >= _FIRST_YEAR
        )
    return value if fits else to_text(value)


def _cell(sheet: Any, value: Any) -> Any:
    """Name the cell's type where openpyxl would see a formula, or round to 16 digits."""
    if not isinstance(value, str | float):
        return value
    cell = WriteOnlyCell(sheet, str(value))
    cell.data_type = "s" if isinstance(value, str) else "n"
    return cell
