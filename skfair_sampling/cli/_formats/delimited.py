"""CSV and TSV. Every cell stays the text that was typed."""

import csv
import io
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.cli._cells.names import Wanted
from skfair_sampling.cli._formats import header
from skfair_sampling.cli._formats.content import Content, decoded
from skfair_sampling.cli._formats.rows import Rows, as_typed, to_text
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_MAX_CELL = 2**24
_BATCH_CELLS = 500_000
_SEPARATORS = ",;\t|"
_WHITESPACE = "whitespace"
_QUOTED = rb'("(?:[^"]++|"")*+")'
_LINE_BREAK = re.compile(r"\r\n|\r|\n")


def read(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read the table whose header has the wanted columns."""
    csv.field_size_limit(_MAX_CELL)
    data = decoded(content, options.encoding).encode()
    top = list(islice(_lines(data), options.header or header.HEAD_LINES))
    separators = _separators(options.sep)
    heads = [_head("".join(top).encode(), separator, options) for separator in separators]
    if options.no_header:
        way, line = _steady_way(heads, separators), 0
    elif found := header.find_header(heads, wanted, options):
        way, line = found
        header.check_title(heads[way], line, options)
    else:
        raise header.no_header_found(heads, wanted, options)

    body = data[len("".join(top[:line]).encode()) :]
    rows = _parse(body, line, separators[way], options)
    header.check_body(rows, line, wanted, options)
    return rows


def _separators(typed: str | None) -> list[str]:
    if typed is None:
        return list(_SEPARATORS)
    separator = {"tab": "\t", "\\t": "\t", _WHITESPACE: _WHITESPACE}.get(typed.lower(), typed)
    if separator != _WHITESPACE and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--sep takes one character, tab or whitespace; got {typed!r}.")
    return [separator]


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")


def _reader(lines: Iterable[str], separator: str, options: Namespace) -> Any:
    return csv.reader(
        lines,
        delimiter=" " if separator == _WHITESPACE else separator,
        skipinitialspace=separator == _WHITESPACE,
        quoting=csv.QUOTE_NONE if options.no_quoting else csv.QUOTE_MINIMAL,
        strict=True,
    )


def _unpadded(data: bytes, separator: str, options: Namespace) -> bytes:
    """Remove the spaces that only align cells. Lines keep their numbers.

    Those are the spaces around a cell that is quoted from end to end, as in ``a, "b,c"``.
    In a table that whitespace separates, they are also those at the end of a line.
    """
    if separator == _WHITESPACE:
        parts = [data] if options.no_quoting else re.split(rb"(?<!\S)%b(?!\S)" % _QUOTED, data)
        parts[-1] = parts[-1].rstrip(b" \t")
        parts[::2] = [
            re.sub(rb"(?<! ) ++(?=[\r\n])", b"", unquoted.replace(b"\t", b" "))
            for unquoted in parts[::2]
        ]
        return b"".join(parts)
    if options.no_quoting or separator == " " or (b' "' not in data and b'" ' not in data):
        return data
    edge = rb"%b|\r|\n" % re.escape(separator.encode())
    # Every quoted cell matches, padded or not, so that no match begins inside one.
    padded = rb"(%b) *+%b *+(?=%b|\Z)" % (edge, _QUOTED, edge)
    return b"".join(re.split(padded, b"\n" + data))[1:]


def _head(data: bytes, separator: str, options: Namespace) -> list[list[str]]:
    """Read a row from each line, as if the table began there."""
    lines = list(_lines(_unpadded(data, separator, options)))
    head = []
    for start, line in enumerate(lines):
        try:
            head.append(next(_reader(lines[start:], separator, options)))
        except csv.Error:  # a title need not be CSV; a row that is not is refused later
            head.append(line.split(None if separator == _WHITESPACE else separator))
    return head


def _steady_way(heads: list[list[list[str]]], separators: list[str]) -> int:
    """With no header to go by, choose the separator that gives most lines the same width."""
    steadiness = []
    for head in heads:
        widths = [len(cells) for cells in head if header.filled(cells)] or [1]
        steadiness.append(widths.count(widths[0]) if widths[0] > 1 else 0)
    best = [s for s, n in zip(separators, steadiness, strict=True) if n == max(steadiness)]
    if len(best) > 1 and max(steadiness) and "\t" not in best:
        raise InputError(
            f"The cells could be separated by {best[0]!r} or by {best[1]!r}. Name one with --sep."
        )
    return separators.index("\t" if "\t" in best else best[0])


def _parse(body: bytes, skipped: int, separator: str, options: Namespace) -> Rows:
    """Parse strictly, from the header on. `skipped` lines came before `body`."""
    unpadded = _unpadded(body, separator, options)
    first = list(islice(_records(unpadded, skipped, separator, options), 2))
    if len(first) < 2 - options.no_header:
        raise InputError("The file has no rows. Pass one with data.")
    names = header.numbered(len(first[0][1])) if options.no_header else first[0][1]
    if separator == _WHITESPACE and not options.no_header and len(first[1][1]) == len(names) + 1:
        names = ["", *names]  # row names, as R writes them

    records = _records(unpadded, skipped, separator, options)
    batches, numbers = [], []
    for lines, cells in _batches(islice(records, not options.no_header, None), names, options):
        flat = pa.array(cells, pa.large_string())
        starts = np.arange(0, len(cells), len(names))
        batches.append(pa.record_batch([flat.take(starts + i) for i in range(len(names))], names))
        numbers.append(np.array(lines))
    table, starts = pa.Table.from_batches(batches), np.concatenate(numbers)
    if not options.no_quoting and not options.quoting and b'"' in body:
        _check_stray_quotes(table, starts, separator)
    verbatim = separator != _WHITESPACE and len(unpadded) == len(body)
    return Rows(table, starts, not options.no_header, verbatim)


def _records(
    data: bytes, skipped: int, separator: str, options: Namespace
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the number of its first line."""
    reader = _reader(_lines(data), separator, options)
    line, is_one_column = skipped + 1, None
    try:
        for cells in reader:
            # In a table of one column, "" is how an empty cell is written.
            if (cells and cells[0].strip()) or "".join(cells).strip():
                is_one_column = len(cells) == 1
                yield line, cells
            elif is_one_column and cells == [""]:
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"The row at line {line} cannot be read: {error}. Check its quotes, or pass "
            "--no-quoting if they are ordinary characters."
        ) from error


def _batches(
    records: Iterator[tuple[int, list[str]]], names: list[str], options: Namespace
) -> Iterator[tuple[list[int], list[str]]]:
    """Yield the lines of a batch of rows, and their cells as one list."""
    width = len(names)
    while True:
        lines, flat = [], []
        for line, cells in islice(records, _BATCH_CELLS // width + 1):
            if len(cells) != width:
                raise InputError(
                    f"Line {line} has {len(cells)} cells, but the "
                    f"{'first row' if options.no_header else 'header'} has {width}. Fix that "
                    "line, and quote any cell that holds the separator; or name another "
                    "separator with --sep."
                )
            lines.append(line)
            flat += cells
        if not lines:
            return
        yield lines, flat


def _check_stray_quotes(table: pa.Table, starts: IntArray, separator: str) -> None:
    """Refuse a file in which quotes may have paired up by chance, and swallowed rows.

    That is so if every row of several lines could as well be one whole row on each line.
    """
    between, width = None if separator == _WHITESPACE else separator, table.num_columns
    first = None
    rows = np.flatnonzero(np.diff(starts, append=0) != 1)  # the others take one line
    broken = [pc.match_substring_regex(c.take(rows), _LINE_BREAK.pattern) for c in table.columns]
    for row in rows[np.any(broken, axis=0)]:
        text = (between or " ").join(cells[row].as_py() for cells in table.columns)
        widths = [len(line.split(between)) for line in _LINE_BREAK.split(text) if line.strip()]
        if len(widths) < 2 or min(widths) < width:  # a rightly quoted separator adds to a width
            return
        first = first or starts[row]
    if first:
        raise InputError(
            f"A quote at line {first} opens a cell that runs over lines which look like rows. "
            "Pass --no-quoting if quotes are ordinary characters, or --quoting if that is one cell."
        )


def write(batches: Iterable[Rows], file: BinaryIO, separator: str) -> None:
    """Write UTF-8, with quotes only where they are needed.

    Unless the cells are verbatim from such a file, text that a spreadsheet would run as
    a formula gets an apostrophe.
    """
    guarded = 0
    for number, rows in enumerate(batches):
        blocks = [rows.table.columns]
        for position, values in rows.originals.items():  # so that 2 beside 2.5 is not 2.0
            blocks[0][position] = pa.chunked_array([list(map(to_text, values))], pa.large_string())
        if number == 0 and rows.has_header:
            blocks.insert(0, [pa.chunked_array([[name]]) for name in rows.table.column_names])
        for columns in blocks:
            texts = []
            for cells in columns:
                text, is_text = _as_text(cells)
                if is_text and not rows.verbatim:
                    is_formula = _is_formula(text)
                    guarded += is_formula.true_count
                    text = pc.if_else(is_formula, _joined("'", text), text)
                texts.append(_quoted(text, separator, len(columns) == 1))
            lines = _joined(_joined(*texts, separator=separator), "\n")
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    if guarded:
        say(
            "warning",
            f"{guarded} cells would be formulas in a spreadsheet, so they start with an "
            "apostrophe. Write .parquet or .xlsx to keep them as they are.",
        )


def _as_text(cells: pa.ChunkedArray) -> tuple[pa.Array, bool]:
    """Return cells as Python would print them, and whether they were text already."""
    cells = as_typed(cells).combine_chunks()
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    if not is_text and not pa.types.is_integer(cells.type):
        cells = pa.array([None if value is None else str(value) for value in cells.to_pylist()])
    return cells.cast(pa.large_string()).fill_null(""), is_text


def _is_formula(text: pa.Array) -> pa.Array:
    is_number = pc.match_substring_regex(text, r"^[+-][\d.]*([eE][+-]?\d+)?$")
    return pc.and_not(pc.match_substring_regex(text, r"^[=@\t\r+-]"), is_number)


def _quoted(text: pa.Array, separator: str, is_only_column: bool) -> pa.Array:
    """Quote the cells that need it. Arrow's own writer quotes either all text or none."""
    marks = f'"\r\n{separator}'
    all_text = bytes(text.buffers()[2] or b"")
    if not is_only_column and not any(mark in all_text for mark in marks.encode()):
        return text
    needs_quotes = pc.match_substring_regex(text, f"[{marks}]" + "|^$" * is_only_column)
    return pc.if_else(needs_quotes, _joined('"', pc.replace_substring(text, '"', '""'), '"'), text)


def _joined(*parts: Any, separator: str = "") -> pa.Array:
    """Join arrays of text and constants, row by row."""
    texts = [
        pa.scalar(p, pa.large_string()) if isinstance(p, str) else p for p in (*parts, separator)
    ]
    return pc.binary_join_element_wise(*texts)
