"""A Parquet file or a folder of them, as pieces that are read one at a time with one schema."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.wording import listed
from skfair_sampling.cli._formats import arrow
from skfair_sampling.cli._formats.content import PARQUET, Content
from skfair_sampling.cli._formats.rows import BATCH_BYTES, Rows, check_names_differ, rows_per_batch
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_PIECE_BYTES = 2**27  # row groups are gathered up to this size,
_PIECE_ROWS = 2**20  # or this many rows
# Spark's timestamps would be read as nanoseconds, in which the year 9999 wraps round.
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file. Indexing reads one column, as a table's would."""

    file: Any  # a fragment of a dataset
    name: str  # for messages
    row_groups: list[int]
    first_row: int  # in its file
    n_rows: int
    schema: pa.Schema  # of the folder
    index: arrow.RangeIndex | None

    def batches(self, positions: Sequence[int] | None = None) -> Iterator[pa.Table]:
        """Read the columns at `positions`, or all of them."""
        names = (
            self.schema.names if positions is None else [self.schema.names[i] for i in positions]
        )
        row = self.first_row
        with arrow.errors_named(self.name, PARQUET):
            for number in self.row_groups:  # one at a time, or the scanner reads all in advance
                group = self.file.subset(row_group_ids=[number])
                size = rows_per_batch(group.row_groups[0].total_byte_size, group.count_rows())
                for batch in group.to_batches(self.schema, names, batch_size=size):
                    table = pa.Table.from_batches([batch])
                    if self.index and self.index.column in names:
                        ids = self.index.values(row, len(table))
                        table = Rows(table).with_column(self.index.column, ids).table
                    yield table
                    row += len(table)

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


def open_file(content: Content) -> Folder:
    """Open one file, as a folder that holds only that."""
    with arrow.errors_named(content.name, PARQUET):
        return _joined(
            {content.name: _FORMAT.make_fragment(content.data)}, pa.schema([]), content.name
        )


def open_folder(folder: Path) -> Folder:
    """Open the Parquet files under a folder. Folders named column=value add that column."""
    folder = folder.resolve()
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files also hold deleted rows. Export it as plain "
            "Parquet files first."
        )
    with arrow.errors_named(folder, PARQUET):
        paths = []
        for path in sorted(ds.dataset(folder, pa.schema([]), ignore_prefixes=["."]).files):
            # Writers start the names of their other files with _, but a column's name may too.
            if not re.search(r"/_[^/=]*(/|$)", path.removeprefix(folder.as_posix())):
                paths.append(path)
            elif path.endswith(".parquet"):
                say("warning", f"{path} is left out, as a name in that path starts with '_'.")
        # Keys are text, so that zip=01000 keeps its zero. polars stores them in the files too.
        names = re.findall(
            r"/([^/=]+)=[^/]*(?=/)", "".join(paths[:1]).removeprefix(folder.as_posix())
        )
        stored = pq.read_schema(paths[0]).names if paths else []
        keys = pa.schema({unquote(n): pa.string() for n in names if unquote(n) not in stored})
        dataset = ds.dataset(paths, keys, _FORMAT, None, ds.HivePartitioning(keys), str(folder))
        return _joined({file.path: file for file in dataset.get_fragments()}, keys, folder)


def _joined(files: dict[str, Any], keys: pa.Schema, where: Any) -> Folder:
    """Give the fragments of a dataset one schema, with its `keys`, and cut them into pieces."""
    files = {name: file for name, file in files.items() if file.metadata.num_rows}
    if not files:
        raise InputError(f"{where} holds no Parquet rows. Pass a file or folder that does.")
    has_parts = sum(file.num_row_groups for file in files.values()) > 1
    schemas = [arrow.workable(file.physical_schema, has_parts) for file in files.values()]
    indexes = list(map(arrow.range_index, schemas, (f.metadata.num_rows for f in files.values())))
    stored = {field.name: field for schema in schemas for field in schema}
    # One frame cut into files can have a range from 0 in the first, and other ids in the rest.
    if not any(index and (not index.is_default or index.column in stored) for index in indexes):
        indexes = [None] * len(files)
    schemas = list(map(arrow.with_index, schemas, indexes))
    for name, schema in zip(files, schemas, strict=True):
        if odd := sorted({*schemas[0].names} ^ {*schema.names}):
            raise InputError(
                f"{next(iter(files))} and {name} differ in the columns {listed(odd)}. Give all "
                "files the same columns, or keep different tables in different folders."
            )
    plain = {f.name for schema in schemas for f in schema if not pa.types.is_dictionary(f.type)}

    def alike(field: Any) -> pa.Field:
        """Spell categories out if another file does."""
        spelled = pa.types.is_dictionary(field.type) and field.name in plain
        return field.with_type(field.type.value_type) if spelled else field

    parts = [pa.schema(map(alike, schema), schema.metadata) for schema in schemas]
    schema = pa.unify_schemas([*parts, keys], promote_options="permissive")
    pieces = [
        Piece(file, name, *run, schema, index)
        for (name, file), index in zip(files.items(), indexes, strict=True)
        for run in _runs(file.row_groups)
    ]
    return Folder(schema, pieces)


def _runs(row_groups: list[Any]) -> Iterator[tuple[list[int], int, int]]:
    """Gather row groups into pieces. Yield the groups of each, its first row and its rows."""
    row_groups = [group for group in row_groups if group.num_rows]
    run, first_row, n_rows, n_bytes = [], 0, 0, 0
    for group in row_groups:
        run.append(group.id)
        n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
        if n_rows >= _PIECE_ROWS or n_bytes >= _PIECE_BYTES or group is row_groups[-1]:
            yield run, first_row, n_rows
            run, first_row, n_rows, n_bytes = [], first_row + n_rows, 0, 0


def write(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write row groups of a size that reads well."""
    tables = _row_groups(batches)
    first = next(tables)
    check_names_differ(first.column_names, PARQUET)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _row_groups(batches: Iterable[Rows]) -> Iterator[pa.Table]:
    tables, n_bytes, n_rows = [], 0, 0
    for rows in batches:
        tables.append(rows.table)
        n_bytes, n_rows = n_bytes + rows.table.nbytes, n_rows + len(rows.table)
        if n_bytes >= BATCH_BYTES or n_rows >= _PIECE_ROWS:
            yield pa.concat_tables(tables).unify_dictionaries()
            tables, n_bytes, n_rows = [], 0, 0
    if tables:
        yield pa.concat_tables(tables).unify_dictionaries()
