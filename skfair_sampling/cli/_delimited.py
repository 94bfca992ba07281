"""Read CSV and TSV, keeping every cell as the text that was typed."""

import codecs
import csv
import gzip
import re
import zlib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.cli._messages import say
from skfair_sampling.cli._names import Wanted, find_all, has_all

MAX_BYTES = 4 * 2**30
_MAX_CELL = 2**24
_HEAD_LINES = 200  # the header is looked for in these
_BATCH_CELLS = 500_000
_SEPARATORS = ",;\t|"
_TOTAL = re.compile(r"\s*(grand )?totals?:?\s*", re.IGNORECASE)


class Delimited(NamedTuple):
    """A text table."""

    table: pa.Table
    lines: IntArray  # where each row starts
    verbatim: bool  # whether cells still have their leading spaces


def read_delimited(path: Path, wanted: Wanted, options: Namespace) -> Delimited:
    """Read the table whose header has the wanted columns."""
    try:
        encoding = codecs.lookup(options.encoding).name
    except LookupError:
        raise ValueError(
            f"There is no encoding {options.encoding!r}. Try --encoding cp1252 or utf-16."
        ) from None
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    csv.field_size_limit(_MAX_CELL)
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            lines = _limited(file, path)
            head = list(islice(lines, _HEAD_LINES))
            if any("\0" in line for line in head):
                raise UnicodeError("it has NUL characters")
            head[:1] = [line.removeprefix("\ufeff") for line in head[:1]]
            start, dialect = _layout(head, wanted, options)
            return _parse(chain(head[start:], lines), start, dialect)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}). Name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is no whole gzip file: {error}. Use another copy.") from error


def check_size(n_bytes: int, path: Path) -> None:
    """Refuse a file too large to hold in memory."""
    if n_bytes > MAX_BYTES:
        raise ValueError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GiB, the limit for one file. "
            "Pass a folder of Parquet files, which is streamed."
        )


def _limited(file: Any, path: Path) -> Iterator[str]:
    check_size(path.stat().st_size, path)
    size = 0
    for line in file:
        size += len(line)
        check_size(size, path)
        yield line


def _layout(head: list[str], wanted: Wanted, options: Namespace) -> tuple[int, dict[str, Any]]:
    """Find the header's line and separator: those that give the wanted columns."""
    given = {"tab": "\t", "\\t": "\t"}.get(options.sep, options.sep)
    if given is not None and (len(given) != 1 or given in '"\r\n'):
        raise ValueError(f"--sep takes one character, or the word tab; got {given!r}.")
    readings = []
    for separator in given or _SEPARATORS:
        # In `a, "b"` the quote opens a cell only if the space is skipped.
        sep = re.escape(separator)
        spaced = bool(re.search(f'(^|{sep}) +"[^"{sep}\r\n]', "".join(head)))
        dialect: dict[str, Any] = {"delimiter": separator, "quoting": csv.QUOTE_NONE}
        if not options.no_quoting:
            dialect = {"delimiter": separator, "skipinitialspace": spaced, "strict": not spaced}
        for start in range(len(head)):
            with suppress(csv.Error):
                readings.append((start, next(csv.reader(head[start:], **dialect)), dialect))
    readings = [reading for reading in readings if "".join(reading[1]).strip()]
    if not readings:
        raise ValueError("The file is empty. It needs a header and at least one row.")
    headers = [reading for reading in readings if has_all(wanted, reading[1])]
    if not headers:
        _, cells, _ = max(readings, key=lambda r: (r[0] < 10, sum(map(bool, r[1])), -r[0]))
        try:
            find_all(wanted, cells)
        except ValueError as error:
            hint = "" if len(cells) > 1 else " For another separator, pass --sep."
            raise ValueError(f"{error}{hint}") from None
    start, _, dialect = max(headers, key=lambda r: (len(r[1]) > 1, -r[0], len(r[1])))
    if "".join(head[:start]).strip():
        say("note", f"The header is on line {start + 1}; what is above it is left out.")
    return start, dialect


def _parse(lines: Iterator[str], skipped: int, dialect: dict[str, Any]) -> Delimited:
    records = _records(lines, skipped, dialect)
    _, header = next(records)
    batches, numbers = [], []
    while batch := list(islice(records, _BATCH_CELLS // len(header) + 1)):
        for line, cells in batch:
            if len(cells) != len(header):
                raise ValueError(
                    f"Line {line} has {len(cells)} cells, but the header has {len(header)}."
                    f" Fix that line, and quote any cell that holds {dialect['delimiter']!r};"
                    " or name another separator with --sep."
                )
            if cells == header:
                raise ValueError(f"Line {line} repeats the header. Delete that line.")
        columns = zip(*(cells for _, cells in batch), strict=True)
        arrays = [pa.array(column, pa.large_string()) for column in columns]
        batches.append(pa.record_batch(arrays, header))
        numbers.append(np.array([line for line, _ in batch]))
    if not batches:
        raise ValueError("The file has a header but no rows. Pass one with data.")
    table = pa.Table.from_batches(batches)
    last = table[0][-1]
    if _TOTAL.fullmatch(last.as_py()) and table[0].index(last).as_py() == len(table) - 1:
        raise ValueError(
            f"Line {numbers[-1][-1]} starts with {last.as_py()!r}, and looks like a sum. Delete "
            "it, or if it is data, move it up."
        )
    verbatim = not dialect.get("skipinitialspace")
    return Delimited(table, np.concatenate(numbers), verbatim)


def _records(
    lines: Iterator[str], skipped: int, dialect: dict[str, Any]
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty, with the number of its first line."""
    reader = csv.reader(lines, **dialect)
    line = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f"The row at line {line} cannot be read: {error}. Check its quotes, or pass "
            "--no-quoting if they are ordinary characters."
        ) from error
