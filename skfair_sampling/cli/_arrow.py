"""Parquet and Feather. Types are kept, and a pandas index follows its rows.

Parquet is never held whole. A file, or a folder of them, is cut into pieces that are read one
batch at a time: first for the columns that flags name, and again when rows are written.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import feather

from skfair_sampling._core.messages import listed
from skfair_sampling.cli._cells import retyped
from skfair_sampling.cli._output import say
from skfair_sampling.cli._tables import Rows, check_names_differ, check_size, rows_per_batch
from skfair_sampling.exceptions import InputError

_UNNAMED_INDEX = "__index_level_0__"  # as pandas calls its column
_PIECE_BYTES, _PIECE_ROWS = 2**27, 2**20  # row groups are gathered up to about either size
# Spark's timestamps would be read as nanoseconds, in which the year 9999 wraps round.
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")

# This makes pandas register its periods and intervals, which Arrow would else read as integers.
pa.array(pd.array([], "period[D]"))


@dataclass(frozen=True)
class Piece:
    """Some row groups of one Parquet file."""

    file: Any  # a fragment of a dataset
    name: str  # for messages
    row_groups: list[int]
    n_rows: int
    schema: pa.Schema  # of all the files
    ids: dict[str, Any]  # the column, if any, that pandas keeps in the file's metadata

    def __len__(self) -> int:
        return self.n_rows

    def batches(self, positions: Sequence[int] | None = None) -> Iterator[Rows]:
        """Yield the rows in batches, with the columns at `positions` or with all of them."""
        names = None if positions is None else [self.schema.names[i] for i in positions]
        row = 0
        with _errors_named(self.name, "Parquet"):
            for number in self.row_groups:  # one at a time, or the scanner reads all in advance
                group = self.file.subset(row_group_ids=[number])
                size = rows_per_batch(group.row_groups[0].total_byte_size, group.count_rows())
                for batch in group.to_batches(self.schema, names, batch_size=size):
                    rows = Rows(pa.Table.from_batches([batch]))
                    for name in self.ids.keys() & batch.column_names:
                        rows = rows.with_column(name, pa.array(self.ids[name][row:][: len(batch)]))
                    yield rows
                    row += len(batch)


def open_parquet(data: pa.Buffer, name: str) -> list[Piece]:
    """Open one file, as a folder that holds only that."""
    with _errors_named(name, "Parquet"):
        return _joined({name: _FORMAT.make_fragment(data)}, pa.schema([]), name)


def open_folder(folder: Path) -> list[Piece]:
    """Open the Parquet files under a folder. Folders named column=value add that column."""
    folder = folder.resolve()
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files also hold deleted rows. Export it as plain "
            "Parquet files first."
        )
    with _errors_named(folder, "Parquet"):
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


def _joined(files: dict[str, Any], keys: pa.Schema, where: Any) -> list[Piece]:
    """Give the fragments of a dataset one schema, with its `keys`, and cut them into pieces."""
    files = {name: file for name, file in files.items() if file.metadata.num_rows}
    if not files:
        raise InputError(f"{where} holds no Parquet rows. Pass a file or folder that does.")
    has_parts = sum(file.num_row_groups for file in files.values()) > 1
    stored = [(file.physical_schema, file.metadata.num_rows) for file in files.values()]
    # One frame cut into files can have a range from 0 in the first, and other ids in the rest.
    has_ids = any(
        _UNNAMED_INDEX in schema.names or _range_index(schema, n_rows) is not None
        for schema, n_rows in stored
    )
    indexes = [_range_index(schema, n_rows, has_ids) for schema, n_rows in stored]
    schemas = [
        _with_index(_workable(schema, has_parts), index)
        for (schema, _), index in zip(stored, indexes, strict=True)
    ]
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
    pieces = []
    for (name, file), own, index in zip(files.items(), schemas, indexes, strict=True):
        sizes = np.array([(0, 0)] + [(g.num_rows, g.total_byte_size) for g in file.row_groups])
        starts = sizes.cumsum(axis=0)
        piece_of = (starts[:-1] // (_PIECE_ROWS, _PIECE_BYTES)).sum(axis=1)
        for _, run in groupby(np.flatnonzero(sizes[1:, 0]).tolist(), piece_of.__getitem__):
            groups = list(run)
            first, end = starts[[groups[0], groups[-1] + 1], 0].tolist()
            ids = {} if index is None else {own.names[-1]: index[first:end]}
            pieces.append(Piece(file, name, groups, end - first, schema, ids))
    return pieces


def read_feather(data: pa.Buffer, name: str) -> Rows:
    """Read Arrow's file format, or its stream format, in which Hugging Face saves data sets."""
    with _errors_named(name, "Feather"):
        try:
            table = feather.read_table(pa.BufferReader(data))
        except pa.ArrowInvalid:
            table = pa.ipc.open_stream(data).read_all()
        check_size(table.get_total_buffer_size(), name)
        index = _range_index(table.schema, len(table))
        schema = _with_index(_workable(table.schema, len(table.to_batches()) > 1), index)
        columns = [
            pc.run_end_decode(c) if pa.types.is_run_end_encoded(c.type) else c for c in table
        ]
        columns += [] if index is None else [pa.array(index)]
        return Rows(pa.table(list(map(pc.cast, columns, schema.types)), schema=schema))


def write_feather(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write Arrow's file format. It lists a column's categories once, so all rows are held."""
    tables, n_bytes = [], 0
    for rows in batches:
        check_size(n_bytes := n_bytes + rows.table.nbytes, "The output")
        tables.append(rows.table)
    feather.write_feather(pa.concat_tables(tables).unify_dictionaries(), file, "lz4")


def write_parquet(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write each batch as a row group."""
    tables = (rows.table for rows in batches)
    first = next(tables)
    check_names_differ(first.column_names, "Parquet")
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _range_index(schema: pa.Schema, n_rows: int, keep_count: bool = False) -> pd.RangeIndex | None:
    """Return the evenly spaced ids that pandas keeps in a file's metadata, and not in a column.

    An index that only counts the rows is nobody's id, and is returned only with `keep_count`.
    """
    for kept in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(kept, dict):
            index = pd.RangeIndex(kept["start"], kept["stop"], kept["step"], name=kept["name"])
            if len(index) == n_rows and (keep_count or not index.identical(pd.RangeIndex(n_rows))):
                return index
    return None


def _with_index(schema: pa.Schema, index: pd.RangeIndex | None) -> pa.Schema:
    """Add a last column for `index`. A range left in the metadata would not follow the rows."""
    if not (pandas := schema.pandas_metadata):
        return schema
    pandas["index_columns"] = [name for name in pandas["index_columns"] if isinstance(name, str)]
    if index is not None:
        is_free = index.name is not None and str(index.name) not in schema.names
        column = str(index.name) if is_free else _UNNAMED_INDEX
        schema = schema.append(pa.field(column, pa.int64()))
        pandas["index_columns"].append(column)
        described = {"name": index.name, "field_name": column, "metadata": None}
        pandas["columns"].append(described | {"pandas_type": "int64", "numpy_type": "int64"})
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(pandas)})


def _workable(schema: pa.Schema, wide_codes: bool) -> pa.Schema:
    """Replace the types that Arrow cannot take rows from, or whose codes could overflow."""

    def change(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            codes = pa.int32() if wide_codes else kind.index_type
            return pa.dictionary(codes, change(kind.value_type), kind.ordered)
        if pa.types.is_run_end_encoded(kind):
            return change(kind.value_type)
        views = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
        return views.get(kind.id, kind)

    return pa.schema([f.with_type(retyped(f.type, change)) for f in schema], schema.metadata)


@contextmanager
def _errors_named(name: Any, format_name: str) -> Iterator[None]:
    """Add the way out to Arrow's errors."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot read {name} as {format_name}: {str(error).rstrip('.')}. Use whole "
            f"{format_name} files whose columns agree in type, and no other files."
        ) from error
