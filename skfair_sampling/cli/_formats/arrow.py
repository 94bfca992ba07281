"""Parquet and Feather. Columns keep their types, and a pandas index follows its rows."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from skfair_sampling.cli._cells.names import Wanted, find_all
from skfair_sampling.cli._formats.content import FEATHER, PARQUET, Content
from skfair_sampling.cli._formats.rows import (
    BATCH_BYTES,
    Rows,
    check_names_differ,
    check_size,
    retyped,
    rows_per_batch,
)
from skfair_sampling.exceptions import InputError

_PROBE_ROWS = 16  # read first, to learn how large a row is in memory
_ROW_GROUP_ROWS = 2**20
_UNNAMED_INDEX = "__index_level_0__"  # as pandas calls its column


class RangeIndex(NamedTuple):
    """Evenly spaced ids, which pandas keeps in a file's metadata and not in a column."""

    name: str | None
    column: str  # the name for a column of them
    start: int
    step: int

    @property
    def is_default(self) -> bool:
        """Tell whether it only counts the rows, and so is nobody's id."""
        return (self.name, self.start, self.step) == (None, 0, 1)

    def values(self, first_row: int, n_rows: int) -> pa.Array:
        """Return the ids of a run of rows."""
        return pa.array(self.start + self.step * np.arange(first_row, first_row + n_rows))


def range_index(schema: pa.Schema, n_rows: int) -> RangeIndex | None:
    """Return the index that pandas would give a file's rows from its metadata."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if (
            isinstance(index, dict)
            and len(range(index["start"], index["stop"], index["step"])) == n_rows
        ):
            name = index["name"]
            column = _UNNAMED_INDEX if name is None or str(name) in schema.names else str(name)
            return RangeIndex(name, column, index["start"], index["step"])
    return None


def with_index(schema: pa.Schema, index: RangeIndex | None) -> pa.Schema:
    """Add a column for `index`. Leave no range in the metadata, where it would not follow rows."""
    if not (pandas := schema.pandas_metadata):
        return schema
    pandas["index_columns"] = [name for name in pandas["index_columns"] if isinstance(name, str)]
    if index:
        schema = schema.append(pa.field(index.column, pa.int64()))
        pandas["index_columns"].append(index.column)
        described = {"name": index.name, "field_name": index.column, "metadata": None}
        pandas["columns"].append(described | {"pandas_type": "int64", "numpy_type": "int64"})
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(pandas)})


def workable(schema: pa.Schema, wide_codes: bool) -> pa.Schema:
    """Replace the types that Arrow cannot take rows from, or whose codes could overflow."""

    def change(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            codes = pa.int32() if wide_codes else kind.index_type
            return pa.dictionary(codes, change(kind.value_type), kind.ordered)
        views = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
        return views.get(kind.id, kind)

    return pa.schema([f.with_type(retyped(f.type, change)) for f in schema], schema.metadata)


def conformed(columns: Sequence[Any], schema: pa.Schema) -> pa.Table:
    """Make a table of `columns`, cast to the types of `schema`."""
    return pa.table(list(map(_cast, columns, schema.types)), schema=schema)


def _cast(cells: Any, kind: pa.DataType) -> Any:
    try:
        return cells if cells.type == kind else cells.cast(kind)
    except pa.ArrowNotImplementedError:  # pyarrow 17 cannot cast views
        return pa.array(cells.to_pylist(), kind)


@contextmanager
def errors_named(name: Any, format_name: str = PARQUET) -> Iterator[None]:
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


def parquet_batches(
    file: pq.ParquetFile, row_groups: Iterable[int], names: list[str] | None
) -> Iterator[pa.RecordBatch]:
    """Read the named columns in batches, each far below the 2 GiB that a column can hold."""
    for group in row_groups:
        stated = file.metadata.row_group(group)
        if not stated.num_rows:
            continue
        # The stated size counts a repeated value once, so a few rows are measured too.
        probe = next(file.iter_batches(_PROBE_ROWS, [group], names))
        plain = [c for c in probe.columns if not pa.types.is_dictionary(c.type)]
        size = min(
            rows_per_batch(sum(cells.nbytes for cells in plain), len(probe)),
            rows_per_batch(stated.total_byte_size, stated.num_rows),
        )
        yield from file.iter_batches(size, [group], names)


def read_parquet(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read a file. If no rows are to be written, only the wanted columns are read."""
    with errors_named(content.name):
        file = pq.ParquetFile(pa.BufferReader(content.data))
        stored, names = file.schema_arrow, None
        if not getattr(options, "output", None) and len(set(stored.names)) == len(stored):
            index = range_index(stored, file.metadata.num_rows)
            known = with_index(stored, None if not index or index.is_default else index).names
            used = {known[i] for own in find_all(wanted, known).values() for i in own}
            names = [name for name in stored.names if name in used] or None
        batches = parquet_batches(file, range(file.num_row_groups), names)
        return _gathered(batches, stored.metadata, content.name)


def read_feather(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read Arrow's file format, or its stream format, in which Hugging Face saves data sets."""
    with errors_named(content.name, FEATHER):
        if content.data[:6].to_pybytes() == b"ARROW1":
            reader = pa.ipc.open_file(content.data)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(content.data)
        return _gathered(batches, reader.schema.metadata, content.name)


def _gathered(batches: Iterable[pa.RecordBatch], metadata: Any, name: str) -> Rows:
    """Collect a file's batches, as long as they fit the limit."""
    kept, n_bytes = [], 0
    for batch in filter(len, batches):
        kept.append(conformed(batch.columns, workable(batch.schema, wide_codes=False)))
        n_bytes += kept[-1].nbytes
        check_size(n_bytes, name)
    if not kept:
        raise InputError(f"{name} has no rows. Pass a file with data.")
    table = pa.concat_tables(kept)
    categories_differ = any(
        not chunk.dictionary.equals(cells.chunk(0).dictionary)
        for cells in table.columns
        if pa.types.is_dictionary(cells.type)
        for chunk in cells.chunks
    )
    schema = workable(table.schema.with_metadata(metadata or {}), categories_differ)
    index = range_index(schema, len(table))
    if not index or index.is_default:
        return Rows(conformed(table.columns, with_index(schema, None)))
    columns = [*table.columns, index.values(0, len(table))]
    return Rows(conformed(columns, with_index(schema, index)))


def write_parquet(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write row groups of a size that reads well."""
    with ExitStack() as stack:
        writer = None
        for table in _row_groups(batches):
            if writer is None:
                check_names_differ(table.column_names, PARQUET)
                writer = stack.enter_context(pq.ParquetWriter(file, table.schema))
            writer.write_table(table)


def _row_groups(batches: Iterable[Rows]) -> Iterator[pa.Table]:
    tables, n_bytes, n_rows = [], 0, 0
    for rows in batches:
        tables.append(rows.table)
        n_bytes, n_rows = n_bytes + rows.table.nbytes, n_rows + len(rows.table)
        if n_bytes >= BATCH_BYTES or n_rows >= _ROW_GROUP_ROWS:
            yield pa.concat_tables(tables).unify_dictionaries()
            tables, n_bytes, n_rows = [], 0, 0
    if tables:
        yield pa.concat_tables(tables).unify_dictionaries()


def write_feather(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write Arrow's file format. It lists a column's categories once, so all rows are held."""
    tables, n_bytes = [], 0
    for rows in batches:
        n_bytes += rows.table.nbytes
        check_size(n_bytes, "The output")
        tables.append(rows.table)
    table = pa.concat_tables(tables).unify_dictionaries()
    with pa.ipc.new_file(
        file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as writer:
        writer.write_table(table)
