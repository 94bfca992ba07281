"""Check where output may go, and write tables there."""

import csv
import gzip
import io
import re
from argparse import Namespace
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from skfair_sampling._core.files import atomic
from skfair_sampling.cli._messages import say
from skfair_sampling.cli._source import PARQUET

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*(e[+-]?\d+)?$)", re.IGNORECASE)
_BATCH_ROWS = 20_000


def separator_of(path: Path) -> str | None:
    """Return the separator that a file's name stands for, if it is that of a text table."""
    return _SEPARATORS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def check_destinations(options: Namespace) -> None:
    """Refuse, before any work is done, output that would harm the input or other files."""
    source = Path(options.input).resolve()
    output = getattr(options, "output", None)
    paths = [Path(path).expanduser().resolve() for path in (output, options.report) if path]
    if len(set(paths)) < len(paths):
        raise ValueError(f"--output and --report are both {output}. Give each its own path.")
    for path in paths:
        same = path.exists() and source.exists() and path.samefile(source)
        if same or source in path.parents or path in source.parents:
            raise ValueError(f"Writing {path} would change the input. Choose another path.")
        if not path.parent.is_dir():
            raise FileNotFoundError(f"There is no folder {path.parent}. Create it first.")
        if path.exists() and not options.force:
            raise FileExistsError(f"{path} exists. Pass --force to replace it.")
    for path in filter(Path.is_dir, paths):
        only_parts = all(entry.match("part-*.parquet") for entry in path.iterdir())
        if not (source.is_dir() and output and path == paths[0] and only_parts):
            raise IsADirectoryError(
                f"{path} is a folder, and not the output of an earlier run on a folder, "
                "so even --force does not replace it. Choose another path."
            )
    if output and source.is_file():
        path = Path(output)
        if not separator_of(path) and path.suffix.lower() not in PARQUET:
            raise ValueError(
                f"The name {output} gives no format. End it in .csv, .tsv, .csv.gz, "
                ".tsv.gz or .parquet."
            )


def write_table(table: pa.Table, path: Path, verbatim: bool) -> None:
    """Write one file, in the format that its name gives."""
    if separator_of(path):
        write_text(table.schema, table.to_batches(_BATCH_ROWS), path, verbatim)
        return
    if len(set(table.column_names)) < table.num_columns:
        raise ValueError("Parquet cannot hold two columns of one name. Write CSV, or rename one.")
    with atomic(path) as scratch:
        pq.write_table(table, scratch)


def write_text(schema: pa.Schema, batches: Iterable[Any], path: Path, verbatim: bool) -> None:
    """Write CSV or TSV in UTF-8.

    Unless the cells are `verbatim` from such a file, text that a spreadsheet would run
    as a formula gets an apostrophe.
    """
    guarded = 0

    def written(value: Any) -> Any:
        nonlocal guarded
        if not verbatim and isinstance(value, str) and _FORMULA.match(value):
            guarded += 1
            return f"'{value}"
        return value

    with atomic(path) as scratch, ExitStack() as stack:
        raw: Any = stack.enter_context(scratch.open("wb"))
        if path.suffix.lower() == ".gz":
            raw = stack.enter_context(gzip.GzipFile("", "wb", 6, raw, mtime=0))
        text = stack.enter_context(io.TextIOWrapper(raw, "utf-8", newline=""))
        writer = csv.writer(_UnixLines(text), delimiter=separator_of(path) or ",")
        writer.writerow(map(written, schema.names))
        for batch in batches:
            columns = [column.to_pylist() for column in batch.columns]
            writer.writerows(
                zip(*(c if verbatim else map(written, c) for c in columns), strict=True)
            )
    if guarded:
        say(
            "warning",
            f"{guarded} cells would be formulas in a spreadsheet, so they start with an "
            "apostrophe. Write Parquet to keep them as they are.",
        )


class _UnixLines:
    """End rows with LF. A writer told to do so would leave a CR in a cell unquoted."""

    def __init__(self, file: Any) -> None:
        self.file = file

    def write(self, row: str) -> None:
        self.file.write(row[:-2] + "\n")
