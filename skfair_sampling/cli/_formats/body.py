"""Refuse to take for data what is none, such as a row of units or a footnote, and the reverse."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling.cli._cells.names import Wanted, find_all
from skfair_sampling.cli._cells.spellings import PLACEHOLDERS, key_of
from skfair_sampling.cli._formats.header import IF_NO_HEADER
from skfair_sampling.cli._formats.rows import TEXT_TYPES, Rows, to_text
from skfair_sampling.exceptions import InputError

LAST_ROWS = 20  # notes are looked for in these
_FIRST_ROWS = 1000  # and these show what a column holds
_FEWEST_NUMBERS = 3  # that make a column one of numbers
_TOTAL = re.compile(r"(grand )?totals?:?")


def in_range(lines: IntArray, above: int, options: Namespace) -> BoolArray:
    """Mark the lines that are below a header with `above` lines over it, and within --lines."""
    first, last = options.lines or (None, None)
    is_below = lines > (above if options.no_header else above + 1)
    return is_below & (lines >= (first or 0)) & (lines <= (last or np.inf))


def lines_flag(options: Namespace, first: int | None = None, last: int | None = None) -> str:
    """Write --lines with a new end, and with the other end as the user gave it."""
    typed_first, typed_last = options.lines or (None, None)
    return f"--lines {first or typed_first or ''}..{last or typed_last or ''}"


def checked(rows: Rows, above: int, wanted: Wanted, options: Namespace) -> Rows:
    """Check the rows below a header with `above` lines over it, and drop what is empty."""
    rows = _without_blanks(replace(rows, has_header=not options.no_header), wanted, options)
    table, lines = rows.table, np.asarray(rows.lines)
    sample = _Sample(table)
    first, last = options.lines or (None, None)
    if rows.has_header:
        if (row := _repeated_header(table)) is not None:
            raise InputError(f"Line {lines[row]} repeats the header. Delete it. {IF_NO_HEADER}")
        if not options.header and sample.names_look_like_data(wanted):
            raise InputError(
                f"Line {above + 1} looks like data, since its cells are like those below them. "
                f"{IF_NO_HEADER} If that line is the header, pass --header {above + 1}."
            )
        if not first and sample.is_second_header():
            raise InputError(
                f"Line {lines[0]} looks like a second header or a row of units. Pass "
                f"{lines_flag(options, first=lines[0] + 1)} to leave it out, or "
                f"{lines_flag(options, first=lines[0])} if it is data."
            )
    last_rows = range(len(lines) - 1, 0, -1)[: 0 if last else LAST_ROWS]
    if row := min(takewhile(lambda row: sample.is_note(row, lines), last_rows), default=None):
        raise InputError(
            f"Line {lines[row]} starts with {next(iter(sample.filled(row).values()))[:40]!r}, and "
            f"looks like a note or a sum. Pass {lines_flag(options, last=lines[row - 1])} to end "
            f"the table above it, or {lines_flag(options, last=lines[-1])} if it is data."
        )
    return rows


def _without_blanks(rows: Rows, wanted: Wanted, options: Namespace) -> Rows:
    """Drop empty rows, and the empty columns with no name at the end."""
    table, names = rows.table, rows.table.column_names
    is_empty = np.ones(len(table), bool)
    for cells in table.columns:
        cells = cells.filter(is_empty)
        is_blank = cells.is_null()
        if cells.type in TEXT_TYPES and len(names) > 1:
            is_blank = pc.or_kleene(is_blank, pc.equal(pc.utf8_trim_whitespace(cells), ""))
        is_empty[is_empty] = is_blank.to_numpy()
    if is_empty.all():
        raise InputError("The file has no rows. Pass one with data.")
    inner = np.flatnonzero(np.trim_zeros(~is_empty, "b") == 0)
    is_labels_alone = len(find_all(wanted, names, lambda *_: True).get("labels", ())) == len(names)
    if len(inner) and is_labels_alone and (len(names) == 1 or "" in options.absent):
        raise InputError(
            f"Line {np.asarray(rows.lines)[inner[0]]} is empty, and could be a row with no label. "
            "If so, give the file a column of ids. If not, delete the empty lines."
        )
    while not names[-1].strip() and set(table[len(names) - 1].unique().to_pylist()) <= {"", None}:
        names.pop()
    return replace(rows, table=table.select(range(len(names)))).where(~is_empty)


def _repeated_header(table: pa.Table) -> int | None:
    """Return the first row that has the header's names, in any letter case and order."""

    def simplified(cells: Any) -> Any:  # where files were joined, each has its byte-order mark
        return pc.utf8_lower(pc.utf8_trim(pc.cast(cells, pa.large_string()), '\ufeff" \t'))

    names = simplified(table.column_names)
    words = [i for i, name in enumerate(table.column_names) if any(map(str.isalpha, name))]
    if not words or table[words[0]].type not in TEXT_TYPES:
        return None  # a header of numbers can equal a row by chance
    for row in np.flatnonzero(pc.is_in(simplified(table[words[0]]), names))[:_FIRST_ROWS]:
        texts = [to_text(cells[row].as_py()) for cells in table.columns]
        if simplified(texts).sort() == names.sort():
            return row
    return None


class _Sample:
    """What the first and the last rows of a table hold. Cells are compared by `key_of`."""

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        tail = table.slice(max(_FIRST_ROWS, len(table) - LAST_ROWS))
        self.rows = pa.concat_tables([table.slice(0, _FIRST_ROWS), tail])
        self.counts = cache(self._count)

    def _count(self, column: int) -> Counter[Any]:
        counts: Counter[Any] = Counter()
        for found in self.rows[column].value_counts().to_pylist():
            counts[key_of(found["values"])] += found["counts"]
        del counts[""]
        return counts

    def numbers(self, column: int) -> list[float]:
        """Return the numbers of a column that holds mostly numbers, and else none."""
        keys = [key for key in self.counts(column).elements() if key not in PLACEHOLDERS]
        numbers = [key for key in keys if not isinstance(key, str)]
        return numbers if 2 * len(numbers) > len(keys) else []

    def filled(self, row: int) -> dict[int, str]:
        """Return a row's cells that are not blank, by column."""
        texts = (to_text(cells[row].as_py()).strip() for cells in self.table.columns)
        return {column: text for column, text in enumerate(texts) if text}

    def fits(self, column: int, text: str, n_seen: int) -> bool:
        """Tell whether a cell is like its column, in which it is itself counted `n_seen` times."""
        key, numbers = key_of(text), self.numbers(column)
        if numbers and not isinstance(key, str):
            return min(numbers) <= key <= max(numbers)
        return self.counts(column)[key] > n_seen

    def names_look_like_data(self, wanted: Wanted) -> bool:
        """Tell whether the wanted names, or all the words, would pass for values below them."""
        names = self.table.column_names
        keys = list(map(key_of, names))
        words = [i for i, key in enumerate(keys) if key and isinstance(key, str)]
        named = [i for found in find_all(wanted, names, lambda *_: True).values() for i in found]
        numerals = [key for key in keys if not isinstance(key, str)]
        is_counted = numerals[:1] in ([0], [1]) and set(np.diff(np.array(numerals, float))) == {1}
        suspects = [words] if is_counted else [words, named]  # pandas names columns by counting
        if not any(found and all(self.fits(i, names[i], 0) for i in found) for found in suspects):
            return False
        return not any(self.numbers(i) for i in words if keys[i] not in PLACEHOLDERS)

    def strangers(self, row: int) -> dict[int, str]:
        """Return a row's cells, but for gaps, if none of them is like the others of its column."""
        cells = {
            i: text for i, text in self.filled(row).items() if key_of(text) not in PLACEHOLDERS
        }
        return {} if any(self.fits(i, text, 1) for i, text in cells.items()) else cells

    def has_numbers(self, columns: Iterable[int]) -> bool:
        """Tell whether one of the columns holds numbers."""
        return any(len(self.numbers(column)) >= _FEWEST_NUMBERS for column in columns)

    def is_second_header(self) -> bool:
        """Tell whether the first row has words, or only dashes, where the others have numbers."""
        cells = self.filled(0)
        return self.has_numbers(cells if set(cells.values()) == {"-"} else self.strangers(0))

    def is_note(self, row: int, lines: IntArray) -> bool:
        """Tell whether a row is a sum, or a stranger that is set apart or has misplaced words."""
        column, text = next(iter(self.filled(row).items()), (0, ""))
        if _TOTAL.fullmatch(key := text.casefold()) and self.counts(column)[key] == 1:
            return True
        is_apart = lines[row] - lines[row - 1] > np.diff(lines[:row]).max(initial=1)
        is_prose = self.table.num_columns <= 2 and " " in self.filled(0).get(column, "")
        is_sentence = " " in text and len(self.filled(row)) == 1 and not is_prose
        cells = self.strangers(row)
        return bool(cells) and (is_apart or is_sentence or self.has_numbers(cells))
