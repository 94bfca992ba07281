"""Text files: CSV and TSV, whose cells stay the text that was typed, and JSON."""

import csv
import json
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from skfair_sampling.cli import _tables
from skfair_sampling.cli._cells import as_typed, to_text
from skfair_sampling.cli._output import jsonable, say
from skfair_sampling.cli._tables import (
    TEXT_TYPES,
    Rows,
    check_names_differ,
    check_size,
    filled,
    numbered,
)
from skfair_sampling.exceptions import InputError

_LONGEST_ROW = 2**25  # bytes
_WHITESPACE = "whitespace"
_STAND_IN = "\x1f"  # for a separator outside ASCII, which Arrow does not take
_QUOTED = r'"(?:[^"]++|"")*+"'
_LINE = re.compile(r"[^\r\n]*+(\r\n?|\n)|[^\r\n]++")
_LINE_BREAK = r"\r\n?|\n"
_SHARE_OF_LIMIT = 1 / 4  # as Python objects, the values take several times the file's size
_CELL_BYTES = 8
_COCO = ("images", "annotations", "categories")


# CSV and TSV


def read_delimited(data: pa.Buffer, name: str, options: Namespace) -> Rows:
    """Read the table whose header has the wanted columns."""
    csv.field_size_limit(2**31 - 1)
    text = _decoded(data, name, options.encoding)
    top = list(islice(_lines(text), (options.header or 0) + _tables.HEAD_LINES))
    separators = _separators(options.sep)
    # Each line is read as if the table began there, since a title's quotes need not pair up.
    heads = [[_row(top[i:], sep, options, True) for i in range(len(top))] for sep in separators]
    choice, above = _tables.find_header(heads, options)
    separator, typed = separators[choice], text[len("".join(top[:above])) :]
    text = _strict(typed, separator, above, options)

    names = _row(_lines(text), separator, options)
    widths = [len(cells) for cells in heads[choice][above + 1 :] if filled(cells)][:1]
    if options.no_header:
        names = numbered(len(names))
    elif separator == _WHITESPACE and widths == [len(names) + 1]:
        names.insert(0, "")  # row names, as R writes them and CelebA has them
    elif widths and not filled(names[widths[0] :]):
        names = names[: widths[0]]  # only the header has empty cells at its end
    rows = _parse(text, names, " " if separator == _WHITESPACE else separator, above, options)
    rows = replace(rows, verbatim=separator != _WHITESPACE and len(text) == len(typed))
    return _tables.clean_rows(rows, above, options)


def _decoded(data: pa.Buffer, name: str, encoding: str) -> str:
    check_size(data.size, name)
    try:
        return str(data, encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(
            f"{name} is not {encoding} text ({getattr(error, 'reason', error)}). Name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16. If it is no text, name "
            "its format, such as --format xlsx, or save it as CSV or Parquet."
        ) from error


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in _LINE.finditer(text))


def _count_lines(text: str) -> int:
    """Count what `_lines` would yield, many times as fast."""
    return text.count("\n") + text.count("\r") - text.count("\r\n") + (text[-1] not in "\r\n")


def _separators(typed: str | None) -> list[str]:
    if typed is None:
        return list(_tables.SEPARATORS)
    separator = {"tab": "\t", "\\t": "\t", _WHITESPACE: _WHITESPACE}.get(typed.lower(), typed)
    if separator != _WHITESPACE and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--sep takes one character, tab or whitespace; got {typed!r}.")
    return [separator]


def _row(
    lines: Iterable[str], separator: str, options: Namespace, is_padded: bool = False
) -> list[str]:
    """Read the row that starts at the first of `lines`. It may have spaces before its quotes."""
    is_aligned = separator == _WHITESPACE
    reader = csv.reader(
        (" ".join(line.split()) for line in lines) if is_aligned else lines,
        delimiter=" " if is_aligned else separator,
        skipinitialspace=is_padded,
        quoting=csv.QUOTE_NONE if options.no_quoting else csv.QUOTE_MINIMAL,
    )
    return next(reader, [])


def _strict(text: str, separator: str, above: int, options: Namespace) -> str:
    """Remove the spaces that only align cells, and refuse a quote that Arrow would just drop.

    `text` is the file without the `above` lines before its header. Lines keep their numbers.
    """
    if separator == _WHITESPACE:
        quoted = "(?!)" if options.no_quoting else rf"(?<!\S)({_QUOTED})(?!\S)"
        parts = re.split(quoted, f"\n{text}\n")
        parts[::2] = [re.sub(r" ?([\r\n]) ?", r"\1", re.sub("[ \t]+", " ", p)) for p in parts[::2]]
        text, separator = "".join(parts)[1:], " "
    inner = rf"[^{re.escape(separator)}\r\n]"  # a character that does not end a cell
    # This matches up to the first quote that neither encloses a cell nor comes after a word.
    sound = rf'(?:[^"]++|(?<!{inner}){_QUOTED}(?!{inner})|(?<={inner})%s")*+'
    if options.no_quoting or re.fullmatch(sound % "(?<! )", text):
        return text
    text = "".join(re.split(rf"(?<!{inner}) *+({_QUOTED}) *+(?!{inner})", text))
    if len(start := next(re.finditer(sound % "", text))[0]) < len(text):
        raise InputError(
            f"The quote at line {above + len(re.split(_LINE_BREAK, start))} does not close at the "
            "end of a cell. Fix it, or pass --no-quoting if quotes are ordinary characters."
        )
    return text


def _parse(text: str, names: list[str], separator: str, above: int, options: Namespace) -> Rows:
    """Read the rows of `text`, which has the columns `names`, and `above` lines before it."""
    keys, delimiter = numbered(len(names)), separator if separator.isascii() else _STAND_IN
    ragged: list[Any] = []

    def set_aside(record: Any) -> str:
        ragged.append(record)
        return "skip"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=delimiter,
        quote_char=False if options.no_quoting else '"',
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=set_aside,
    )
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.replace(separator, delimiter).encode()),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_LONGEST_ROW, column_names=keys),
            parsing,
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError("A row is longer than 32 MiB. Save the table as Parquet.") from error
    if delimiter != separator:
        table = pa.table([pc.replace_substring(c, delimiter, separator) for c in table], keys)

    heights = np.ones(len(table) + len(ragged), np.intp)  # the lines that each record takes
    records = np.delete(np.arange(len(heights)), [record.number - 1 for record in ragged])
    if '"' in text and _count_lines(text) > len(heights):
        heights[records] += sum(pc.count_substring_regex(c, _LINE_BREAK).to_numpy() for c in table)
    lines = above + 1 + heights.cumsum() - heights
    in_range = lines[_tables.data_rows(lines, above, options)]
    for record in ragged:
        line = lines[record.number - 1]
        if line in in_range and record.text.replace(delimiter, "").strip('" \t'):
            raise InputError(
                f"Line {line} has {record.actual_columns} cells, but the table has {len(names)} "
                "columns. Fix that line, and quote any cell that holds the separator. If the "
                f"table ends above it, pass {_tables.lines_flag(options, last=line - 1)}."
            )
    if not options.quoting:
        _check_stray_quotes(table, np.flatnonzero(heights[records] > 1), lines[records], separator)
    if len(names) == 1:  # there "" is how an empty cell is written, and is no empty row
        is_empty = np.array([not line.strip() for line in _lines(text)])[lines[records] - above - 1]
        table = pa.table([pc.if_else(is_empty, None, table[0])], keys)
    rows = Rows(table.rename_columns(names), lines[records])
    return rows[_tables.data_rows(rows.lines, above, options)]


def _check_stray_quotes(table: pa.Table, rows: Any, lines: Any, separator: str) -> None:
    """Refuse a file in which quotes may have paired up by chance, and swallowed rows.

    That is so if each of the `rows` that take several lines could as well be a row on each line.
    """
    for row in rows:
        text = separator.join(cells[row].as_py() for cells in table.columns)
        widths = [line.count(separator) + 1 for line in _lines(text) if line.strip()]
        if len(widths) < 2 or min(widths) < table.num_columns:  # a quoted separator adds to one
            return
    if len(rows):
        raise InputError(
            f"A quote at line {lines[rows[0]]} opens a cell that runs over lines which look like "
            "rows. Pass --no-quoting if quotes are ordinary characters, or --quoting if that is "
            "one cell."
        )


def write_delimited(batches: Iterable[Rows], file: BinaryIO, separator: str = ",") -> None:
    """Write UTF-8, with quotes only where they are needed.

    Unless the cells are verbatim from such a file, text that a spreadsheet would run as
    a formula gets an apostrophe.
    """
    n_guarded = 0

    def as_text(cells: pa.ChunkedArray, is_verbatim: bool) -> Any:
        nonlocal n_guarded
        if pa.types.is_integer(cells.type):
            return cells.cast(pa.string())
        if cells.type not in TEXT_TYPES:
            return pa.chunked_array([map(to_text, cells.to_pylist())], pa.large_string())
        if is_verbatim:
            return cells
        is_number = pc.match_substring_regex(cells, r"^[+-][\d.,]*([eE][+-]?\d+)?$")
        is_formula = pc.and_not(pc.match_substring_regex(cells, r"^[=@\t\r+-]"), is_number)
        n_guarded += pc.sum(is_formula, min_count=0).as_py()
        return pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)

    for number, rows in enumerate(batches):
        if number == 0 and rows.has_header:
            names = [pa.chunked_array([[name]]) for name in rows.table.column_names]
            file.write(_encoded([as_text(name, rows.verbatim) for name in names], separator))
        columns = list(map(as_typed, rows.table.columns, rows.table.column_names))
        for i, originals in rows.originals.items():  # so that 2 beside 2.5 is not 2.0
            texts = ["" if value is ... else to_text(value) for value in originals]
            columns[i] = pa.chunked_array([texts], pa.large_string())
        file.write(_encoded([as_text(cells, rows.verbatim) for cells in columns], separator))
    if n_guarded:
        say(
            "warning",
            f"{n_guarded} cells would be formulas in a spreadsheet, so they start with an "
            "apostrophe. Write .parquet or .xlsx to keep them as they are.",
        )


def _encoded(columns: list[pa.ChunkedArray], separator: str) -> Any:
    """Return columns of text as lines. Arrow is fastest, but quotes either all text or none."""
    if len(columns) > 1:  # or an empty cell needs quotes too
        with suppress(pa.ArrowInvalid):
            sink, table = pa.BufferOutputStream(), pa.table(columns, numbered(len(columns)))
            bare = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=separator, quoting_style="none"
            )
            pyarrow.csv.write_csv(table, sink, bare)
            return sink.getvalue()
    lines: list[str] = []
    # Up to Python 3.12.1, only the line ends that the writer itself uses make it quote a cell.
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
    writer.writerows(zip(*(cells.to_numpy().tolist() for cells in columns), strict=True))
    return b"\n".join([line[:-2].encode() for line in lines]) + b"\n"


# JSON: one object a row, whose keys are the columns


def read_json(data: pa.Buffer, name: str, options: Namespace) -> Rows:
    """Read JSON Lines, or one document. Arrow would turn text into dates, and round long ids."""
    check_size(data.size, name, _SHARE_OF_LIMIT)
    text = _decoded(data, name, options.encoding)
    lines = None
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        texts = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
        records, lines = list(map(_record, texts, texts.values())), np.array([*texts])
    else:
        records = _records_in(document, name)
    names = list(dict.fromkeys(key for record in records for key in record))
    check_size(_CELL_BYTES * len(names) * len(records), name)
    return _tables.from_values(names, ([r.get(n, ...) for r in records] for n in names), lines)


def _record(number: int, line: str) -> dict[str, Any]:
    try:
        return {**json.loads(line)}  # a TypeError, unless it is an object
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(
            f"Line {number} is no whole JSON object ({getattr(error, 'msg', error)}). Fix it."
        ) from error


def _records_in(document: Any, name: str) -> list[dict[str, Any]]:
    """Return the rows of a JSON document: a list of objects, or a data set in COCO's layout."""

    def is_table(rows: Any) -> bool:
        return isinstance(rows, list) and all(isinstance(row, dict) for row in rows)

    if is_table(document):
        return document
    coco: Any = [document.get(key, []) for key in _COCO] if isinstance(document, dict) else [None]
    if not (all(map(is_table, coco)) and coco[0] and "annotations" in document):
        if isinstance(document, dict) and ".jsonl" in name.lower():  # which has a single line
            return [document]
        raise InputError(
            f"{name} is one JSON document, but neither a list of objects nor a COCO file. Save "
            "its rows on their own, as a list of objects or with one object a line."
        )
    return _coco_rows(*coco)


def _coco_rows(images: list[Any], annotations: list[Any], categories: list[Any]) -> list[Any]:
    """Return a row for each annotation, with its image's fields, and one for each other image."""
    fields = {image.get("id"): {k: v for k, v in image.items() if k != "id"} for image in images}
    names = {own.get("id"): {"category": own.get("name")} for own in categories}
    annotated = {own.get("image_id") for own in annotations}
    empty = [{"image_id": image} for image in fields if image not in annotated]
    return [
        fields.get(row.get("image_id"), {}) | names.get(row.get("category_id"), {}) | row
        for row in [*annotations, *empty]
    ]


def write_json(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write UTF-8. What JSON has no type for, such as a date, is written as text."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=str)
    for rows in batches:
        names = rows.table.column_names
        check_names_differ(names, "JSON Lines")
        records = (
            {
                name: jsonable(value)
                for name, value in zip(names, row, strict=True)
                if value is not ...
            }
            for row in rows.values()
        )
        file.write("".join(f"{encoder.encode(record)}\n" for record in records).encode())
