"""Open the input and write the output, each in the format that its name gives."""

import bz2
import gzip
import lzma
import sys
import zipfile
import zlib
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.files import atomic, check_replaceable
from skfair_sampling._core.messages import listed
from skfair_sampling.cli import _arrow, _text
from skfair_sampling.cli._cells import Column, new_column, plain
from skfair_sampling.cli._output import STANDARD_STREAM, say, stage, until_closed
from skfair_sampling.cli._tables import Rows, check_size, columns_by_flag, find_columns, has_columns
from skfair_sampling.exceptions import InputError

_TEXT, _JSON_LINES, _WORKBOOK = "text", "JSON Lines", "a workbook"
_PARQUET, _FEATHER = "Parquet", "Feather"
_FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _TEXT),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _JSON_LINES),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _WORKBOOK),
    **dict.fromkeys([".parquet", ".pq", ".parq"], _PARQUET),
    **dict.fromkeys([".feather", ".arrow", ".ipc"], _FEATHER),
}
_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_CHUNK_BYTES = 2**24
# zipfile raises RuntimeError for a password or an unknown method.
_DAMAGE = (EOFError, OSError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
# The formats that each flag for reading applies to.
_APPLIES_TO = {
    **{name: [_TEXT] for name in ("sep", "quoting", "no_quoting")},
    **{name: [_TEXT, _WORKBOOK] for name in ("header", "no_header", "lines")},
    "encoding": [_TEXT, _JSON_LINES],
    "sheet": [_WORKBOOK],
}
_GZIP_LEVEL = 6  # gzip's own default; Python's 9 is much slower for little gain
# A notebook's standard output takes only text.
_NOTEBOOK = SimpleNamespace(write=lambda data: sys.stdout.write(str(data, "utf-8")))


@dataclass(frozen=True)
class Source:
    """The input, or some of its rows."""

    options: Namespace
    format: str
    schema: pa.Schema
    pieces: Sequence[Any]  # of all the rows: one `Rows`, or each `ParquetFile`
    found: dict[str, list[int]]  # for each flag that names columns, their positions
    table: dict[int, pa.ChunkedArray]  # the cells of those columns, by position
    positions: Any  # of these rows in the input

    def columns(self, flag: str) -> list[Column]:
        """Describe the columns that a flag names."""
        return [self._column(position, flag) for position in self.found[flag]]

    def _column(self, position: int, flag: str) -> Column:
        cells = pc.unique(plain(self.table[position], self.schema.names[position])).to_pylist()
        unknown, locate = unknown_in(flag, self.options), partial(self._locate, position)
        return new_column(position, self.schema.field(position), cells, unknown, locate)

    def _locate(self, position: int, cell: Any) -> str:
        cells = plain(self.table[position])
        row = pc.index(pc.is_in(cells, pa.array([cell], cells.type)), True).as_py()
        return self.place(row)

    def place(self, row: int) -> str:
        """Name a row as the user would find it."""
        lines, position = getattr(self.pieces[0], "lines", None), self.positions[row]
        return f"row {position + 1}" if lines is None else f"line {lines[position]}"

    def batches(self, positions: list[int] | None = None) -> Iterator[Rows]:
        """Yield all the input's rows, with the columns at `positions` or with all of them."""
        return (rows for piece in self.pieces for rows in piece.batches(positions))

    def filter(self, is_kept: Any) -> "Source":
        """Return the marked rows."""
        table = {position: cells.filter(is_kept) for position, cells in self.table.items()}
        return replace(self, table=table, positions=self.positions[is_kept])


def unknown_in(flag: str, options: Namespace) -> list[str] | None:
    """Return the values of --unknown, or None if it does not apply to the columns of `flag`."""
    if (options.command, flag) == ("debias", "label"):  # DEMV needs each row's class
        return None
    return (
        options.unknown if flag in ("label", "labels", "prediction", "score", "sensitive") else None
    )


# Reading


def read_source(options: Namespace) -> Source:
    """Open the input, and read the columns that flags name."""
    with stage("Reading"):
        source = open_source(options)
        used = sorted(set(chain(*source.found.values())))
        table = pa.concat_tables(rows.table for rows in source.batches(used))
    cells = dict(zip(used, table.columns, strict=True))
    return replace(source, table=cells, positions=np.arange(len(table)))


def open_source(options: Namespace) -> Source:
    """Check where the output goes, open the input, and find the columns that flags name."""
    _check_destinations(options)
    format_name, pieces = _open_pieces(options)
    for name, formats in _APPLIES_TO.items():
        if format_name not in formats and vars(options)[name] not in (None, False, "utf-8"):
            flag = f"--{name.replace('_', '-')}"
            say("warning", f"{flag} has no effect, since the input is {format_name}.")
    first: Any = pieces[0]
    table = first.schema.empty_table() if format_name == _PARQUET else first.table
    typed = columns_by_flag(options)
    if "column" in options and has_columns([options.column], table.column_names):
        typed["column"] = [options.column]

    def are_equal(i: int, j: int) -> bool:
        return len(table) > 0 and table[i].equals(table[j])

    found = {flag: find_columns(typed[flag], table.column_names, are_equal) for flag in typed}
    return Source(options, format_name, table.schema, pieces, found, {}, None)


def is_folder(options: Namespace) -> bool:
    """Tell whether the input is a folder."""
    return options.input != STANDARD_STREAM and Path(options.input).expanduser().is_dir()


def _open_pieces(options: Namespace) -> tuple[str, list[Any]]:
    """Return the format of the input, and its pieces. What has no known suffix is text."""
    is_written = "--output" in options.typed
    if is_folder(options):
        folder = Path(options.input).expanduser().resolve()
        return _PARQUET, _arrow.open_parquet(folder, options.input, is_written)
    data, name, suffix = _unpacked(options.input, options.format)
    format_name = _FORMATS.get(suffix, _TEXT)
    if format_name == _PARQUET:
        return format_name, _arrow.open_parquet(data, name, is_written)
    if format_name == _WORKBOOK:
        from skfair_sampling.cli._workbooks import read_workbook

        rows = read_workbook(data, name, options)
    elif format_name == _FEATHER:
        rows = _arrow.read_feather(data, name)
    else:
        read = _text.read_delimited if format_name == _TEXT else _text.read_json
        rows = read(data, name, options)
    if not len(rows):
        raise InputError(f"{name} has no rows. Pass a file with data.")
    return format_name, [rows]


def _unpacked(name: str, format_flag: str | None) -> tuple[pa.Buffer, str, str]:
    """Return the input's bytes, its name for messages, and the suffix that gives its format."""
    path = Path(name).expanduser()
    inner = PurePosixPath((f"input.{format_flag}" if format_flag else path.name).lower())
    if format_flag and not set(inner.suffixes) <= {*_FORMATS, *_PACKED, ".zip"}:
        raise InputError(f"--format takes a suffix, such as csv or jsonl.gz; got {format_flag!r}.")
    if name == STANDARD_STREAM:
        data = _read_all(sys.stdin.buffer, name := "Standard input")
    elif path.is_file():
        data = pa.memory_map(str(path)).read_buffer()
    else:  # a named pipe cannot be mapped
        with path.open("rb") as file:
            data = _read_all(file, name)
    try:
        if inner.suffix == ".zip":
            archive = zipfile.ZipFile(pa.BufferReader(data))
            member = _only_member(archive, name)
            data, name = _read_all(archive.open(member), name), f"{member} in {name}"
            inner = PurePosixPath(member.lower())
        if inner.suffix in _PACKED:
            data = _read_all(_PACKED[inner.suffix](pa.BufferReader(data)), name)
            inner = inner.with_suffix("")
    except _DAMAGE as error:
        raise InputError(
            f"{name} cannot be unpacked as {inner.suffix}: {error}. Use a whole copy, or if it is "
            "unpacked already, name its format, such as --format csv."
        ) from error
    return data, name, inner.suffix


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    files = [file for file in archive.namelist() if file.rpartition("/")[2][:1] not in ("", ".")]
    if len(files) != 1:
        raise InputError(
            f"{name} holds {len(files)} files ({listed(files, 4)}), and only a zip of one "
            "file is read. Unpack it, and pass the table."
        )
    return files[0]


def _read_all(file: Any, name: str) -> pa.Buffer:
    data = bytearray()
    while chunk := file.read(_CHUNK_BYTES):
        data += chunk
        check_size(len(data), name)
    return pa.py_buffer(data)


# Writing


def write_rows(source: Source, pieces: Iterable[Iterable[Rows]]) -> None:
    """Write the output, from the batches of rows that each piece of the input has given."""
    output = source.options.output
    with stage("Writing"):
        if writes_folder(source.options):
            with atomic(output) as folder:
                folder.mkdir()
                for number, batches in enumerate(pieces):
                    write_part(batches, folder, number)
        elif output == STANDARD_STREAM:
            write = _writer(".jsonl" if source.format == _JSON_LINES else ".csv")
            with until_closed():
                write(chain.from_iterable(pieces), getattr(sys.stdout, "buffer", _NOTEBOOK))
        else:
            with atomic(output) as scratch, scratch.open("wb") as file:
                is_packed = output.lower().endswith(".gz")
                with gzip.GzipFile("", "wb", _GZIP_LEVEL, file, 0) if is_packed else file as sink:
                    _writer(output)(chain.from_iterable(pieces), sink)


def write_part(batches: Iterable[Rows], folder: Path, number: int) -> None:
    """Write one file of a folder."""
    with (folder / f"part-{number:06}.parquet").open("wb") as file:
        _arrow.write_parquet(batches, file)


def _writer(name: str) -> Any:
    """Return the function that writes a file of this name, or None."""
    if name.lower().endswith(".xlsx"):
        from skfair_sampling.cli._workbooks import write_workbook

        return write_workbook
    writers: dict[tuple[str, ...], Any] = {
        (".csv", ".csv.gz"): _text.write_delimited,
        (".tsv", ".tsv.gz"): partial(_text.write_delimited, separator="\t"),
        (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz"): _text.write_json,
        (".parquet", ".pq", ".parq"): _arrow.write_parquet,
        (".feather", ".arrow", ".ipc"): _arrow.write_feather,
    }
    return next((write for ends, write in writers.items() if name.lower().endswith(ends)), None)


def writes_folder(options: Namespace) -> bool:
    """Tell whether the output is a folder: the input is one, and no other format is named."""
    may_be = _writer(options.output) in (None, _arrow.write_parquet)
    return is_folder(options) and may_be and options.output != STANDARD_STREAM


def _check_destinations(options: Namespace) -> None:
    """Refuse, before any work is done, output that would harm the input or other files."""
    output: Any = vars(options).get("output")
    if options.report == STANDARD_STREAM or (output == STANDARD_STREAM and options.json):
        raise InputError("--report needs a file, and so does -o beside --json. Name one.")
    has_file = output not in (None, STANDARD_STREAM)
    has_folder = has_file and writes_folder(options) and not output.lower().endswith(".zip")
    if has_file and not (has_folder or _writer(output)):
        raise InputError(
            f"The name {output} gives no format that can be written. End it in .csv, .tsv or "
            ".jsonl (with .gz if you like), .parquet, .feather or .xlsx."
        )
    taken = {Path(options.input).expanduser().resolve(): "the input"}
    for name in filter(None, [output if has_file else None, options.report]):
        path = Path(name).expanduser().resolve()
        for other, what in taken.items():
            is_same = path.exists() and other.exists() and path.samefile(other)
            if is_same or path.is_relative_to(other) or other.is_relative_to(path):
                raise InputError(f"Writing {path} would change {what}. Choose another path.")
        taken[path] = "the output"
        check_replaceable(path)
        if path.exists() and not options.force:
            raise FileExistsError(f"{path} exists. Pass --force to replace it.")
        is_ours = has_folder and name == output
        if path.is_dir() and not (
            is_ours and all(p.match("part-*.parquet") for p in path.iterdir())
        ):
            raise IsADirectoryError(
                f"{path} is a folder, and not the output of an earlier run on a folder, "
                "so even --force does not replace it. Choose another path."
            )
