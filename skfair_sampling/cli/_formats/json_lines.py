"""JSON Lines: one object a line, whose keys are the columns."""

import io
import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, BinaryIO

from skfair_sampling.cli._cells.names import Wanted
from skfair_sampling.cli._formats.content import JSON_LINES, Content, decoded
from skfair_sampling.cli._formats.rows import (
    NO_KEY,
    Rows,
    check_names_differ,
    check_size,
    from_values,
    jsonable,
)
from skfair_sampling.exceptions import InputError

_SHARE_OF_LIMIT = 1 / 4  # as Python objects, the values take several times the file's size
_CELL_BYTES = 8
_CONVERT = (
    "Only JSON Lines is read, with one object a line. Convert it: "
    "pandas.read_json(path).to_json(new_path, orient='records', lines=True)."
)


def read(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read every line. Arrow's own reader would turn text into dates, and round long ids."""
    check_size(content.data.size, content.name, _SHARE_OF_LIMIT)
    data = decoded(content, options.encoding).encode()
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    records: list[dict[str, Any]] = []
    lines = []
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "utf-8"), 1):
        if not line.strip():
            continue
        try:
            record = decoder.decode(line.removeprefix("\ufeff"))  # as in files that were joined
        except (ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            way_out = "Fix that line." if records else _CONVERT
            raise InputError(
                f"Line {number} is no whole JSON object ({reason}). {way_out}"
            ) from error
        if not isinstance(record, dict):
            raise InputError(f"Line {number} is JSON, but no object. {_CONVERT}")
        records.append(record)
        lines.append(number)
    if len(records) < 2:
        raise InputError(f"{content.name} is at most one JSON document, not rows. {_CONVERT}")
    names = list(dict.fromkeys(key for record in records for key in record))
    check_size(_CELL_BYTES * len(names) * len(records), content.name)
    try:
        return from_values(names, ([row.get(n, NO_KEY) for row in records] for n in names), lines)
    except UnicodeError as error:
        raise InputError(
            f"{content.name} has half of a character's escape code ({error}). Fix that text."
        ) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise InputError("it has a key twice")
    return record


def write(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write UTF-8. What JSON has no type for, such as a date, is written as text."""
    encoder = json.JSONEncoder(ensure_ascii=False, default=str)
    for rows in batches:
        names = rows.table.column_names
        check_names_differ(names, JSON_LINES)
        records = (
            {
                name: jsonable(value)
                for name, value in zip(names, row, strict=True)
                if value is not NO_KEY
            }
            for row in rows.values()
        )
        file.write("".join(f"{encoder.encode(record)}\n" for record in records).encode())
