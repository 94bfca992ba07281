"""JSON Lines: one object a line, whose keys are the columns."""

import json
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, BinaryIO

from skfair_sampling.cli._cells.names import Wanted, has_all
from skfair_sampling.cli._formats.content import JSON_LINES, Content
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


def read(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read every line. Arrow's own reader would turn text into dates, and round long ids."""
    check_size(content.data.size, content.name, _SHARE_OF_LIMIT)
    text = content.text(options.encoding)
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    records: list[dict[str, Any]] = []
    lines = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            records.append(decoder.decode(line))
            if not isinstance(records[-1], dict):
                raise InputError("it has no keys")
        except (ValueError, RecursionError) as error:
            _refuse_document(text, content.name, wanted)
            reason = getattr(error, "msg", error)
            raise InputError(
                f"Line {number} is no whole JSON object ({reason}). Fix it."
            ) from error
        lines.append(number)
    if len(records) < 2:
        _refuse_document(text, content.name, wanted)
    names = list(dict.fromkeys(key for record in records for key in record))
    check_size(_CELL_BYTES * len(names) * len(records), content.name)
    try:
        return from_values(names, ([row.get(n, NO_KEY) for row in records] for n in names), lines)
    except UnicodeError as error:
        raise InputError(
            f"{content.name} has half of a character's escape code ({error}). Fix that text."
        ) from error


def _refuse_document(text: str, name: str, wanted: Wanted) -> None:
    """If the text is one JSON document, say how to get its rows, which may be under a key."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        return
    parts = document.items() if isinstance(document, dict) else ()
    firsts = {key: rows[0] for key, rows in parts if rows and isinstance(rows, list)}
    keys = [key for key, row in firsts.items() if isinstance(row, dict) and has_all(wanted, [*row])]
    raise InputError(
        f"{name} is one JSON document, and only JSON Lines is read, with one object a line. "
        f"Convert it: pandas.DataFrame(json.loads(pathlib.Path({name!r}).read_bytes())"
        f"{keys[:1] or ''}, dtype=object).to_json('rows.jsonl', orient='records', lines=True)"
    )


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
