"""A table as it was read: its rows, the columns that flags name, and its first and last row.

A text file or a sheet may have a title above its header, a row of units below it, and notes at
its end. None of these may be taken for a row, and no row may be dropped as one of them.
"""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.messages import listed, suggest
from skfair_sampling.cli._cells import PLACEHOLDERS, as_number, as_typed, key_of, tidy, to_text
from skfair_sampling.cli._output import say
from skfair_sampling.exceptions import InputError

MAX_BYTES = 4 * 2**30  # of one file's data in memory
BATCH_BYTES = 2**26  # far below the 2 GiB at which Arrow's offsets overflow
BATCH_ROWS = 2**16
TEXT_TYPES = (pa.string(), pa.large_string())
HEAD_LINES = 200  # the header is looked for in these
SEPARATORS = "\t,;|"  # that are tried, in this order
_IF_NO_HEADER = (
    "If the file has no header, pass --no-header, and name the columns 1, 2, 3 and so on."
)
_IF_NOT_FOUND = (
    "If the names are misread, pass --sep, --sep whitespace for aligned columns, "
    "--encoding utf-16-le or --format jsonl."
)
_LAST_ROWS = 20  # notes are looked for in these
_FIRST_ROWS = 1000  # and these show what a column holds
_MOST_HEADERS = 3  # that are looked for below the first
_MOST_ALONE = 0.2  # the share of cells that may occur once in a column of repeated answers
_FEWEST_NUMBERS = 3  # that make a column one of numbers
_TOTAL = re.compile(r"(grand )?totals?:?")

Head = Sequence[Sequence[str]]  # the cells of each of the first lines


@dataclass(frozen=True)
class Rows:
    """The rows of a file, or a batch of them, with what is needed to write them back unchanged."""

    table: pa.Table
    lines: Any = None  # an array with each row's line in the file, or its row in the sheet
    has_header: bool = True
    verbatim: bool = False  # whether a spreadsheet would see the same cells in the input
    # By position, the Python values of columns that no Arrow type holds exactly, such as
    # numbers mixed with text. The table has the nearest that it can hold.
    originals: Mapping[int, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> "Rows":
        """Return a slice of the rows, or those at an array of positions."""
        return replace(
            self,
            table=self.table[rows] if isinstance(rows, slice) else self.table.take(rows),
            lines=None if self.lines is None else self.lines[rows],
            originals={i: values[rows] for i, values in self.originals.items()},
        )

    def batches(self, positions: Sequence[int] | None = None) -> Iterator["Rows"]:
        """Yield the rows in batches, with the columns at `positions` or with all of them."""
        rows = self if positions is None else Rows(self.table.select(positions))
        ends = np.cumsum([0, *map(len, rows.table.to_batches(BATCH_ROWS))])
        return (rows[start:end] for start, end in pairwise(ends))

    def with_column(self, name: str, cells: pa.Array) -> "Rows":
        """Return the rows with these cells as the column `name`, which is the last if it is new."""
        if (position := self.table.schema.get_field_index(name)) < 0:
            return replace(self, table=self.table.append_column(name, cells))
        originals = {i: values for i, values in self.originals.items() if i != position}
        return replace(
            self, table=self.table.set_column(position, name, cells), originals=originals
        )

    def values(self) -> Iterator[tuple[Any, ...]]:
        """Yield each row as Python values."""
        columns = [
            self.originals[i] if i in self.originals else as_typed(cells, name).to_pylist()
            for i, (name, cells) in enumerate(zip(self.table.column_names, self.table, strict=True))
        ]
        return zip(*columns, strict=True)


def from_values(names: Sequence[str], columns: Iterable[list[Any]], lines: Any) -> Rows:
    """Build rows from Python values. A column whose values share no type becomes text.

    An ellipsis is the cell of a JSON object that lacks the column's key.
    """
    arrays, originals = [], {}
    for position, values in enumerate(columns):
        cells = [None if value is ... else value for value in values]
        kinds = set(map(type, cells)) - {type(None)}
        array = None
        if len(kinds) <= 1 or kinds == {int, float}:
            with suppress(pa.ArrowException, OverflowError):
                array = pa.array(cells)
        is_exact = array is not None and "struct<" not in str(array.type)  # keys may differ
        if not is_exact:
            array = pa.array([None if cell is None else to_text(cell) for cell in cells])
        if not is_exact or len(kinds) > 1 or list in kinds or ... in values:
            originals[position] = np.fromiter(values, object, len(values))
        arrays.append(array)
    return Rows(pa.table(arrays, names=list(names)), lines, originals=originals)


def rows_at(batches: Iterable[Rows], positions: Any) -> Iterator[Rows]:
    """Yield the rows at the ascending `positions`, which count through all the `batches`."""
    for rows in batches:
        own, positions = np.split(positions, [np.searchsorted(positions, len(rows))])
        step = rows_per_batch(rows.table.nbytes, len(rows))  # copies could make a batch too large
        yield from (rows[own[start : start + step]] for start in range(0, len(own), step))
        positions = positions - len(rows)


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


def check_names_differ(names: Sequence[str], format_name: str) -> None:
    """Refuse repeated column names, for a format that finds columns by name."""
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{format_name} cannot hold two columns named {twice[0]!r}. Write CSV, or rename one."
        )


# The columns that flags name


def columns_by_flag(options: Namespace) -> dict[str, list[str]]:
    """Return what the user typed for each flag that names columns."""
    flags = ["label", "labels", "prediction", "score", "weight", "priority", "keep"]
    flags += ["sensitive", "within", "group", "id"]
    typed = {flag: vars(options).get(flag) or [] for flag in flags}
    # `split` adds the column of parts, unless it extends them. The others read it if present.
    is_named = {"--part", "--column"} & options.typed.keys()
    needs_parts = options.extend if options.command == "split" else is_named
    typed["column"] = options.column if needs_parts else []
    return {flag: [value] if isinstance(value, str) else value for flag, value in typed.items()}


def find_columns(
    texts: Iterable[str],
    header: Sequence[str],
    are_equal: Callable[[int, int], bool] = lambda *_: True,
) -> list[int]:
    """Return the positions of the columns that `texts` name.

    Each text is one name, several with commas, or a run FIRST..LAST. Two columns of one name are
    refused, unless `are_equal` says that their cells are.
    """
    names = list(map(tidy, header))

    def expand(text: str) -> list[int]:
        found = [i for i, name in enumerate(names) if name == text]
        found = found or [i for i, name in enumerate(names) if name.casefold() == text.casefold()]
        if not all(are_equal(found[0], other) for other in found[1:]):
            raise InputError(
                f"{text!r} could be any of the columns {listed([names[i] for i in found])}, "
                "which differ. Type it in the same letter case, or rename one of them."
            )
        if found:
            return found[:1]
        if not all(part.strip() for part in text.replace("..", ",").split(",")):
            raise InputError(f"{text!r} has an empty name in it. Leave no space after a comma.")
        if "," in text:
            return [i for part in text.split(",") for i in expand(part.strip())]
        if text.count("..") == 1:
            first, last = sorted(expand(end.strip())[0] for end in text.split(".."))
            return list(range(first, last + 1))
        raise InputError(f"There is no column {text!r}. {suggest(text, names)}")

    return list(dict.fromkeys(i for text in texts for i in expand(tidy(text))))


def named_columns(options: Namespace) -> list[str]:
    """Return what the user typed for all the flags that name columns."""
    return [text for texts in columns_by_flag(options).values() for text in texts]


def has_columns(texts: Iterable[str], cells: Iterable[str]) -> bool:
    """Tell whether `cells` could be a header that has the columns which `texts` name."""
    known = {tidy(cell).casefold() for cell in cells}
    return all(
        text in known or {part.strip() for part in text.replace("..", ",").split(",")} <= known
        for text in (tidy(text).casefold() for text in texts)
    )


# The header


def find_header(heads: Sequence[Head], options: Namespace) -> tuple[int, int]:
    """Return which of `heads` has the header, and how many lines are above it.

    `heads` has the first lines as each of the separators cuts them. With --no-header, the
    first line that is not empty stands in for it.
    """
    lines = [
        (line, choice, cells)
        for choice, head in enumerate(heads)
        for line, cells in enumerate(head)
        if filled(cells) and options.header in (None, line + 1)
    ]
    if not lines:
        what = f"Line {options.header}, which --header names," if options.header else "The file"
        raise InputError(f"{what} is empty. It needs a header and at least one row.")
    if options.no_header:
        return _most_regular(heads), min(lines)[0]
    typed = named_columns(options)
    # The first and widest line wins. A lone cell may be a title, so it comes last.
    found = [
        (len(cells) == 1, line, -len(cells), choice)
        for line, choice, cells in lines
        if has_columns(typed, cells)
    ]
    if not found:
        likeliest = max((line < 10, filled(cells), -line, cells) for line, _, cells in lines)
        try:
            find_columns(typed, likeliest[-1])
        except InputError as error:
            raise InputError(f"{error} {_IF_NOT_FOUND} {_IF_NO_HEADER}") from None
        raise InputError(f"No line has all of the columns {listed(typed)}. {_IF_NOT_FOUND}")
    _, line, _, choice = min(found)
    if not options.header:
        _check_title(heads[choice], line)
    return choice, line


def _most_regular(heads: Sequence[Head]) -> int:
    """With no header to go by, choose the separator that gives most lines the same width."""
    widths = [[len(cells) for cells in head if filled(cells)] or [1] for head in heads]
    steady = [found.count(found[0]) if found[0] > 1 else 0 for found in widths]
    best = [SEPARATORS[choice] for choice, n_lines in enumerate(steady) if n_lines == max(steady)]
    if len(best) > 1 and max(steady) and "\t" not in best:
        raise InputError(
            f"The separator is not clear. Pass --sep {best[0]!r} or --sep {best[1]!r}."
        )
    return steady.index(max(steady))


def _check_title(head: Head, line: int) -> None:
    """Refuse to drop what is above the header's `line`, unless it looks like a title."""
    width = len(head[line])
    for number, cells in enumerate(head[:line], 1):
        if len(cells) == width and 2 * filled(cells) > width and not cells[0].startswith("#"):
            raise InputError(
                f"Line {line + 1} is the first with the columns that you name, but line {number} "
                f"above it looks like a row. {_IF_NO_HEADER} To leave out all that is above line "
                f"{line + 1}, pass --header {line + 1}."
            )
    if any(map(filled, head[:line])):
        say("note", f"The header is on line {line + 1}; what is above it is left out.")


def filled(cells: Sequence[str]) -> int:
    """Count the cells that are not blank."""
    return sum(bool(cell.strip()) for cell in cells)


def numbered(width: int) -> list[str]:
    """Name the columns of a file that has no header."""
    return [str(number) for number in range(1, width + 1)]


# The rows below it


def data_rows(lines: Any, above: int, options: Namespace) -> slice:
    """Find the `lines` that are below a header with `above` lines over it, and within --lines."""
    first, last = options.lines or (None, None)
    first = max(first or 0, above + (1 if options.no_header else 2))
    return slice(*np.searchsorted(lines, [first, (last or np.inf) + 1]))


def lines_flag(options: Namespace, first: int | None = None, last: int | None = None) -> str:
    """Write --lines with a new end, and with the other end as the user gave it."""
    typed_first, typed_last = options.lines or (None, None)
    return f"--lines {first or typed_first or ''}..{last or typed_last or ''}"


def clean_rows(rows: Rows, above: int, options: Namespace) -> Rows:
    """Check the rows below a header with `above` lines over it, and drop what is empty."""
    rows = _without_blanks(replace(rows, has_header=not options.no_header), options)
    table, lines = rows.table, rows.lines
    excerpt = _Excerpt(table)
    first, last = options.lines or (None, None)
    if rows.has_header:
        if (row := _repeated_header(table)) is not None:
            raise InputError(f"Line {lines[row]} repeats the header. Delete it. {_IF_NO_HEADER}")
        if not options.header and excerpt.names_look_like_data(named_columns(options)):
            raise InputError(
                f"Line {above + 1} looks like data, since its cells are like those below them. "
                f"{_IF_NO_HEADER} If that line is the header, pass --header {above + 1}."
            )
        # --lines 3.. may leave out a second header but not a third, so alone it settles nothing.
        is_settled = first and (options.header or first <= above + 2)
        top = range(0 if is_settled else min(_MOST_HEADERS, len(lines) - 1))
        if headers := list(takewhile(excerpt.is_header, top)):
            if_data = f"--header {above + 1} " * int(lines[0] > above + 2)
            raise InputError(
                f"Line {lines[0]} looks like a second header or a row of units. Pass "
                f"{lines_flag(options, first=lines[headers[-1]] + 1)} to start below the headers, "
                f"or {if_data}{lines_flag(options, first=lines[0])} if that line is data."
            )
    last_rows = range(len(lines) - 1, 0, -1)[: 0 if last else _LAST_ROWS]
    if row := min(takewhile(lambda row: excerpt.is_note(row, lines), last_rows), default=None):
        raise InputError(
            f"Line {lines[row]} starts with {next(iter(excerpt.filled(row).values()))[:40]!r}, and "
            f"looks like a note or a sum. Pass {lines_flag(options, last=lines[row - 1])} to end "
            f"the table above it, or {lines_flag(options, last=lines[-1])} if it is data."
        )
    return rows


def _without_blanks(rows: Rows, options: Namespace) -> Rows:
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
    if len(inner) and _may_lack_labels(table, int(is_empty.argmin()), options):
        raise InputError(
            f"Line {rows.lines[inner[0]]} is empty, and could be a row with no label. "
            "If so, give the file a column of ids. If not, delete the empty lines."
        )
    while not names[-1].strip() and set(table[len(names) - 1].unique().to_pylist()) <= {"", None}:
        names.pop()
    rows = replace(rows, table=table.select(range(len(names))))
    return rows[np.flatnonzero(~is_empty)] if is_empty.any() else rows


def _may_lack_labels(table: pa.Table, filled_row: int, options: Namespace) -> bool:
    """Tell whether a row with no label would be empty: there are only labels, and blank is "no"."""
    names = table.column_names
    if len(find_columns(columns_by_flag(options)["labels"], names)) < len(names):
        return False
    # Among tick boxes, which hold words or nothing, a blank means "no" without --absent.
    are_words = all(isinstance(key_of(cells[filled_row].as_py()), str) for cells in table.columns)
    return len(names) == 1 or "" in options.absent or are_words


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


class _Excerpt:
    """The first and the last rows of a table, by which to tell headers and notes from data.

    Cells are compared by `key_of`.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        tail = table.slice(max(_FIRST_ROWS, len(table) - _LAST_ROWS))
        self.rows = pa.concat_tables([table.slice(0, _FIRST_ROWS), tail])
        self.counts = cache(self._count)

    def _count(self, column: int) -> Counter[Any]:
        return Counter(key for key in map(key_of, self.rows[column].to_pylist()) if key != "")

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

    def names_look_like_data(self, typed: list[str]) -> bool:
        """Tell whether the wanted names, or all the words, would pass for values below them."""
        names = self.table.column_names
        keys = list(map(key_of, names))
        words = [i for i, key in enumerate(keys) if key and isinstance(key, str)]
        # pandas names columns by counting, and such names are no sign of data.
        numerals = [key for key in keys if not isinstance(key, str)]
        is_counted = numerals[:1] in ([0], [1]) and set(np.diff(np.array(numerals, float))) == {1}
        suspects = [words] if is_counted else [words, find_columns(typed, names)]
        if not any(found and all(self.fits(i, names[i], 0) for i in found) for found in suspects):
            return False
        return not any(self.numbers(i) for i in words if keys[i] not in PLACEHOLDERS)

    def unusual_cells(self, row: int) -> dict[int, str]:
        """Return a row's cells that have a value, if none is like the others of its column."""
        cells = {
            i: text for i, text in self.filled(row).items() if key_of(text) not in PLACEHOLDERS
        }
        return {} if any(self.fits(i, text, 1) for i, text in cells.items()) else cells

    def has_numbers(self, columns: Iterable[int]) -> bool:
        """Tell whether one of the columns holds numbers."""
        return any(len(self.numbers(column)) >= _FEWEST_NUMBERS for column in columns)

    def is_header(self, row: int) -> bool:
        """Tell whether one of the first rows names or describes the columns.

        It does if it has words, or only dashes, where the others have numbers. Where the answers
        are words too, it does if it has no number, and at least two cells that stand alone in
        columns of repeated answers, and twice as many such cells as any row further down.
        """
        cells = self.filled(row)
        if self.has_numbers(cells if set(cells.values()) == {"-"} else self.unusual_cells(row)):
            return True
        if any(as_number(text) is not None for text in cells.values()):
            return False
        alone = np.array([~self.rows[i].to_pandas().duplicated(keep=False) for i in cells])
        n_alone = alone[alone.mean(axis=1) <= _MOST_ALONE].sum(axis=0)
        return n_alone[row] >= 2 * n_alone[_MOST_HEADERS:].max(initial=1)

    def is_note(self, row: int, lines: Any) -> bool:
        """Tell whether a row is a sum, or is unusual and set apart or has misplaced words."""
        column, text = next(iter(self.filled(row).items()), (0, ""))
        if _TOTAL.fullmatch(key := text.casefold()) and self.counts(column)[key] == 1:
            return True
        is_apart = lines[row] - lines[row - 1] > np.diff(lines[:row]).max(initial=1)
        is_prose = self.table.num_columns <= 2 and " " in self.filled(0).get(column, "")
        is_sentence = " " in text and len(self.filled(row)) == 1 and not is_prose
        cells = self.unusual_cells(row)
        return bool(cells) and (is_apart or is_sentence or self.has_numbers(cells))
