"""Check where output may go, and write rows there in the format that its name gives."""

import gzip
import io
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from skfair_sampling._core.files import atomic, check_replaceable
from skfair_sampling.cli._formats import arrow, content, delimited, json_lines, workbook
from skfair_sampling.cli._formats.rows import Rows
from skfair_sampling.cli._formats.source import folder_of
from skfair_sampling.cli._terminal.messages import STANDARD_STREAM, until_closed
from skfair_sampling.exceptions import InputError

_GZIP_LEVEL = 6  # gzip's own default; Python's 9 is much slower for little gain
_WRITERS: dict[str, Callable[[Iterable[Rows], Any], None]] = {
    ".csv": partial(delimited.write, separator=","),
    ".tsv": partial(delimited.write, separator="\t"),
    **dict.fromkeys([".jsonl", ".ndjson"], json_lines.write),
}
_WRITERS |= {f"{suffix}.gz": write for suffix, write in _WRITERS.items()} | {
    ".xlsx": workbook.write,
    **dict.fromkeys(content.SUFFIXES[content.PARQUET], arrow.write_parquet),
    **dict.fromkeys(content.SUFFIXES[content.FEATHER], arrow.write_feather),
}
_FOR_FOLDERS = (None, arrow.write_parquet)  # a folder's name has no suffix, or Parquet's


def part_name(number: int) -> str:
    """Name a file of an output folder."""
    return f"part-{number:06}.parquet"


def writes_folder(options: Namespace) -> bool:
    """Tell whether the output is a folder: the input is one, and no other format is named."""
    is_file = options.output == STANDARD_STREAM or _writer(options.output) not in _FOR_FOLDERS
    return folder_of(options) is not None and not is_file


def check_destinations(options: Namespace) -> None:
    """Refuse, before any work is done, output that would harm the input or other files."""
    output = getattr(options, "output", None)
    if options.report == STANDARD_STREAM:
        raise InputError("--report needs a file. Name one, such as report.html.")
    if output == STANDARD_STREAM:
        if options.json:
            raise InputError("-o - and --json both need standard output. Give -o a file.")
        output = None
    paths = [Path(path).expanduser().resolve() for path in (output, options.report) if path]
    if len(set(paths)) < len(paths) or (len(paths) == 2 and paths[0] in paths[1].parents):
        raise InputError(f"--output and --report both use {output}. Give each its own path.")
    source = Path(options.input).expanduser().resolve()
    for path in paths:
        same = path.exists() and source.exists() and path.samefile(source)
        nested = source in path.parents or path in source.parents
        if options.input != STANDARD_STREAM and (same or nested):
            raise InputError(f"Writing {path} would change the input. Choose another path.")
        check_replaceable(path)
        if path.exists() and not options.force:
            raise FileExistsError(f"{path} exists. Pass --force to replace it.")
    for path in filter(Path.is_dir, paths):
        only_parts = all(entry.match("part-*.parquet") for entry in path.iterdir())
        if not (output and path == paths[0] and writes_folder(options) and only_parts):
            raise IsADirectoryError(
                f"{path} is a folder, and not the output of an earlier run on a folder, "
                "so even --force does not replace it. Choose another path."
            )
    is_named = output and (output.lower().endswith(".zip") or not writes_folder(options))
    if is_named and not _writer(options.output):
        raise InputError(
            f"The name {output} gives no format that can be written. End it in .csv, .tsv or "
            ".jsonl (with .gz if you like), .parquet, .feather or .xlsx."
        )


def write_rows(batches: Iterable[Rows], output: str, input_format: str) -> None:
    """Write one file. Standard output gets JSON Lines if the input was, and else CSV."""
    if output == STANDARD_STREAM:
        file: Any = getattr(sys.stdout, "buffer", None) or io.BytesIO()  # a notebook has none
        with until_closed():
            _WRITERS[".jsonl" if input_format == content.JSON_LINES else ".csv"](batches, file)
            if not hasattr(sys.stdout, "buffer"):
                sys.stdout.write(file.getvalue().decode())
        return
    with atomic(output) as scratch, ExitStack() as stack:
        file = stack.enter_context(scratch.open("wb"))
        if output.lower().endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", _GZIP_LEVEL, file, mtime=0))
        _writer(output)(batches, file)


def write_part(batches: Iterable[Rows], path: Path) -> None:
    """Write one file of a folder."""
    with path.open("wb") as file:
        arrow.write_parquet(batches, file)


def _writer(name: str) -> Any:
    """Return the function that writes a file of this name, or None."""
    return next((write for end, write in _WRITERS.items() if name.lower().endswith(end)), None)
