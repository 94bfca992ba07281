"""A folder of Parquet files, as pieces that are read one at a time with one schema."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.wording import listed
from skfair_sampling.cli._formats import arrow
from skfair_sampling.cli._formats.rows import Rows
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_PIECE_BYTES = 2**27  # row groups are gathered up to this size,
_PIECE_ROWS = 2**20  # or this many rows
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file. Indexing reads one column, as a table's would."""

    path: Path
    row_groups: list[int]
    first_row: int  # in its file
    n_rows: int
    schema: pa.Schema  # of the folder
    keys: dict[str, str | None]  # from the folders named column=value that it is in
    index: arrow.RangeIndex | None

    def batches(self, positions: Sequence[int] | None = None) -> Iterator[pa.Table]:
        """Read the columns at `positions`, or all of them."""
        schema = (
            self.schema if positions is None else pa.schema([self.schema[i] for i in positions])
        )
        with arrow.errors_named(self.path), pq.ParquetFile(self.path) as file:
            held = set(file.schema_arrow.names)
            row = self.first_row
            for batch in arrow.parquet_batches(
                file, self.row_groups, [n for n in schema.names if n in held]
            ):
                columns = [
                    batch[name] if name in held else self._implied(name, row, len(batch))
                    for name in schema.names
                ]
                yield arrow.conformed(columns, schema)
                row += len(batch)

    def _implied(self, name: str, first_row: int, n_rows: int) -> pa.Array:
        """Make a column that the file's place or metadata stands for."""
        if self.index and name == self.index.column:
            return self.index.values(first_row, n_rows)
        return pa.repeat(pa.scalar(self.keys[name], pa.string()), n_rows)

    def __getitem__(self, position: int) -> pa.ChunkedArray:
        return pa.concat_tables(self.batches([position]))[0]

    def chosen(self, positions: IntArray) -> Iterator[Rows]:
        """Yield the rows at the ascending `positions`, in batches."""
        first = 0
        for table in self.batches():
            low, high = np.searchsorted(positions, [first, first + len(table)])
            yield from Rows(table).chosen(positions[low:high] - first)
            first += len(table)


class Folder(NamedTuple):
    """The pieces of a folder, in the order of their paths."""

    schema: pa.Schema
    pieces: list[Piece]


@dataclass(frozen=True)
class _File:
    path: Path
    schema: pa.Schema
    sizes: list[tuple[int, int]]  # the rows and bytes of each row group
    keys: dict[str, str | None]
    index: arrow.RangeIndex | None


def open_folder(folder: Path) -> Folder:
    """Open the Parquet files under a folder. Folders named column=value add that column."""
    folder = folder.resolve()
    files = [_open_file(path, folder) for path in sorted(_paths(folder), key=str)]
    files = [file for file in files if any(n_rows for n_rows, _ in file.sizes)]
    if not files:
        raise InputError(f"{folder} holds no Parquet rows. Pass a folder that does.")
    schema = _common_schema(files, folder)
    return Folder(schema, [piece for file in files for piece in _pieces(file, schema)])


def _paths(folder: Path) -> Iterator[Path]:
    """List the data files. Writers give other files names that start with _ or a dot."""
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files also hold deleted rows. Export it as plain "
            "Parquet files first."
        )

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        for name in [name for name in folders if name[0] in "_." and "=" not in name]:
            folders.remove(name)
            if any(Path(parent, name).rglob("*.parquet")):
                say(
                    "warning",
                    f"{Path(parent, name)} is left out, as its name starts with {name[0]!r}.",
                )
        for name in names:
            if name[0] not in "_.":
                yield Path(parent, name)
            elif name[0] == "_" and name.endswith(".parquet"):
                say("warning", f"{Path(parent, name)} is left out, as its name starts with '_'.")


def _open_file(path: Path, folder: Path) -> _File:
    with arrow.errors_named(path), pq.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        schema = arrow.workable(file.schema_arrow, wide_codes=True)
        index = arrow.range_index(schema, file.metadata.num_rows)
    pairs = [part.partition("=") for part in path.parent.relative_to(folder).parts if "=" in part]
    keys = {unquote(k): None if v == _MISSING_KEY else unquote(v) for k, _, v in pairs}
    return _File(path, schema, sizes, keys, index)


def _common_schema(files: list[_File], folder: Path) -> pa.Schema:
    """Join the files' columns, which must have the same names."""
    stored = {name for file in files for name in file.schema.names}
    # One frame cut into files can have a range from 0 in the first, and other ids in the rest.
    has_ids = any(f.index and (not f.index.is_default or f.index.column in stored) for f in files)
    schemas = [arrow.with_index(file.schema, file.index if has_ids else None) for file in files]
    first = {*schemas[0].names, *files[0].keys}
    for file, schema in zip(files, schemas, strict=True):
        if odd := sorted(first ^ {*schema.names, *file.keys}):
            raise InputError(
                f"{files[0].path} and {file.path} differ in the columns {listed(odd)}. Give all "
                "files the same columns, or keep different tables in different folders."
            )
    plain = {f.name for schema in schemas for f in schema if not pa.types.is_dictionary(f.type)}

    def alike(field: Any) -> pa.Field:
        """Spell categories out if another file does."""
        spelled = pa.types.is_dictionary(field.type) and field.name in plain
        return field.with_type(field.type.value_type) if spelled else field

    with arrow.errors_named(folder):
        joined = pa.unify_schemas(
            [pa.schema(map(alike, schema)) for schema in schemas], promote_options="permissive"
        )
    # As text, so that zip=01000 keeps its zero. polars also writes the keys into the files.
    named = [(name, pa.string()) for name in files[0].keys if name not in joined.names]
    return pa.schema([*joined, *named], schemas[0].metadata)


def _pieces(file: _File, schema: pa.Schema) -> Iterator[Piece]:
    groups, first_row, n_rows, n_bytes = [], 0, 0, 0
    for group, (own_rows, own_bytes) in enumerate(file.sizes):
        groups.append(group)
        n_rows, n_bytes = n_rows + own_rows, n_bytes + own_bytes
        if n_rows >= _PIECE_ROWS or n_bytes >= _PIECE_BYTES or group == len(file.sizes) - 1:
            if n_rows:
                yield Piece(file.path, groups, first_row, n_rows, schema, file.keys, file.index)
            groups, first_row, n_rows, n_bytes = [], first_row + n_rows, 0, 0
