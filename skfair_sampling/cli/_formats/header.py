"""Find the header of a text file or a sheet, and refuse to take data for it."""

import re
from argparse import Namespace
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.wording import listed
from skfair_sampling.cli._cells.names import Wanted, find_all, has_all, tidy
from skfair_sampling.cli._formats.rows import Rows, to_text
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

HEAD_LINES = 200  # the header is looked for in these
_SAMPLE_ROWS = 1000  # and compared with these
_NUMERAL = re.compile(r"[+-]?(\d*+\.)?\d++", re.ASCII)
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)
_GAPS = ("na", "n/a", "nan", "null", "none")
_NO_HEADER = "pass --no-header, and name the columns 1, 2, 3 and so on"

Head = Sequence[Sequence[str]]  # the cells of each of the first lines


def filled(cells: Sequence[str]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def find_header(
    heads: Sequence[Head], wanted: Wanted, options: Namespace
) -> tuple[int, int] | None:
    """Return which of `heads` has a line with the wanted columns, and the first such line.

    `heads` are the ways to read the same lines, one for each separator.
    """
    found = [
        (len(cells) == 1, line, -len(cells), way)  # a lone cell may be a title
        for way, head in enumerate(heads)
        for line, cells in enumerate(head)
        if options.header in (None, line + 1) and has_all(wanted, cells)
    ]
    if not found:
        return None
    _, line, _, way = min(found)
    return way, line


def no_header_found(heads: Sequence[Head], wanted: Wanted, options: Namespace) -> InputError:
    """Word the error for the line that is most like a header."""
    lines = [
        (line < 10, filled(cells), -line, cells)
        for head in heads
        for line, cells in enumerate(head)
        if filled(cells) and options.header in (None, line + 1)
    ]
    if not lines:
        what = f"Line {options.header}, which --header names," if options.header else "The file"
        return InputError(f"{what} is empty. It needs a header and at least one row.")
    cells = max(lines)[-1]
    typed = [text for texts in wanted.values() for text in texts]
    message = f"No line has all of the columns {listed(typed)}."
    try:
        find_all(wanted, cells, lambda *_: True)
    except ValueError as error:
        message = str(error)
    if len(cells) == 1:
        message += " For another separator, pass --sep, or --sep whitespace for aligned columns."
    if any(_NUMERAL.fullmatch(text.strip()) for text in [*cells, *typed]):
        message += f" If the file has no header, {_NO_HEADER}."
    return InputError(message)


def check_title(head: Head, line: int, options: Namespace) -> None:
    """Refuse to drop what is above the header's `line`, unless it looks like a title."""
    if options.header or not any(map(filled, head[:line])):
        return
    width = len(head[line])
    for number, cells in enumerate(head[:line], 1):
        is_row = len(cells) == width and 2 * filled(cells) > width
        if is_row and not cells[0].startswith("#"):
            raise InputError(
                f"Line {line + 1} is the first with the columns that you name, but line {number} "
                f"above it looks like a row. If the file has no header, {_NO_HEADER}. To leave "
                f"out all that is above line {line + 1}, pass --header {line + 1}."
            )
    say("note", f"The header is on line {line + 1}; what is above it is left out.")


def numbered(width: int) -> list[str]:
    """Name the columns of a file that has no header."""
    return [str(number) for number in range(1, width + 1)]


def check_body(rows: Rows, line: int, wanted: Wanted, options: Namespace) -> None:
    """Refuse a header on `line` that looks like data, a header repeated, or a row of totals."""
    table, lines = rows.table, rows.lines
    assert lines is not None
    if rows.has_header:
        repeats = _repeats(table)
        if not options.header and _looks_like_data(table, repeats, wanted):
            raise InputError(
                f"Line {line + 1} looks like data, since its cells are like those below "
                f"them. If the file has no header, {_NO_HEADER}. If that line is "
                f"the header, pass --header {line + 1}."
            )
        if repeats:
            raise InputError(f"Line {lines[repeats[0]]} repeats the header. Delete that line.")
    last = table[0][-1]
    if _TOTAL.fullmatch(to_text(last.as_py())) and table[0].index(last).as_py() == len(table) - 1:
        raise InputError(
            f"Line {lines[-1]} starts with {last.as_py()!r}, and looks like a sum. Delete "
            "it, or if it is data, move it up."
        )


def _repeats(table: pa.Table) -> list[int]:
    """Return the rows that have the header's names, in any letter case and order."""
    names = _simplified(pa.array(table.column_names))
    if not pc.any(pc.match_substring_regex(names, r"\pL")).as_py():
        return []  # a header of numbers can equal a row by chance
    rows = np.arange(len(table))
    for cells in table.columns:
        if not len(rows) or pa.types.is_nested(cells.type):
            return []
        cells = cells if len(rows) == len(table) else cells.take(rows)
        rows = rows[np.asarray(pc.is_in(_simplified(cells), names))]
    header = sorted(names.to_pylist())
    columns = [_simplified(cells.take(rows[:_SAMPLE_ROWS])).to_pylist() for cells in table.columns]
    return [row for row, *cells in zip(rows, *columns, strict=False) if sorted(cells) == header]


def _simplified(cells: pa.Array) -> pa.Array:
    """Drop letter case, outer spaces, and a byte-order mark with the quotes that it hides."""
    text = cells.cast(pa.large_string()).fill_null("")
    return pc.utf8_lower(pc.utf8_trim(text, '\ufeff" \t'))


def _looks_like_data(table: pa.Table, repeats: list[int], wanted: Wanted) -> bool:
    """Tell whether the wanted names, or all the words, would pass for values of their columns."""
    names = list(map(tidy, table.column_names))
    sample = table.slice(0, _SAMPLE_ROWS)
    sample = sample.filter(~np.isin(np.arange(len(sample)), repeats))

    def below(position: int) -> set[str]:
        return {tidy(to_text(value)) for value in sample[position].unique().to_pylist()} - {""}

    def fits(position: int) -> bool:
        name, values = names[position], below(position)
        numbers = [float(value) for value in values if _NUMERAL.fullmatch(value)]
        if numbers and _NUMERAL.fullmatch(name):
            return min(numbers) <= float(name) <= max(numbers)
        return name in values

    def heads_numbers(position: int) -> bool:
        is_word = any(map(str.isalpha, names[position])) and names[position].lower() not in _GAPS
        return is_word and bool(values := below(position)) and all(map(_NUMERAL.fullmatch, values))

    words = [i for i, name in enumerate(names) if name and not _NUMERAL.fullmatch(name)]
    named = [i for own in find_all(wanted, names, lambda *_: True).values() for i in own]
    numerals = [float(name) for name in names if _NUMERAL.fullmatch(name)]
    is_counted = set(np.diff(numerals)) == {1} and numerals[0] in (0, 1)  # as pandas names columns
    suspect = (words and all(map(fits, words))) or (all(map(fits, named)) and not is_counted)
    return bool(suspect) and not any(map(heads_numbers, words))
