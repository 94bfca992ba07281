"""Feather, and what it shares with Parquet: types are kept, and a pandas index follows its rows."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather

from skfair_sampling.cli._cells.names import Wanted
from skfair_sampling.cli._formats.content import FEATHER, PARQUET, Content
from skfair_sampling.cli._formats.rows import Rows, check_names_differ, check_size, retyped
from skfair_sampling.exceptions import InputError

UNNAMED_INDEX = "__index_level_0__"  # as pandas calls its column

# This makes pandas register its periods and intervals, which Arrow would else read as integers.
pa.array(pd.array([], "period[D]"))


def range_index(schema: pa.Schema, n_rows: int, keep_count: bool = False) -> pd.RangeIndex | None:
    """Return the evenly spaced ids that pandas keeps in a file's metadata, and not in a column.

    An index that only counts the rows is nobody's id, and is returned only with `keep_count`.
    """
    for kept in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(kept, dict):
            index = pd.RangeIndex(kept["start"], kept["stop"], kept["step"], name=kept["name"])
            if len(index) == n_rows and (keep_count or not index.identical(pd.RangeIndex(n_rows))):
                return index
    return None


def with_index(schema: pa.Schema, index: pd.RangeIndex | None) -> pa.Schema:
    """Add a last column for `index`. A range left in the metadata would not follow the rows."""
    if not (pandas := schema.pandas_metadata):
        return schema
    pandas["index_columns"] = [name for name in pandas["index_columns"] if isinstance(name, str)]
    if index is not None:
        is_free = index.name is not None and str(index.name) not in schema.names
        column = str(index.name) if is_free else UNNAMED_INDEX
        schema = schema.append(pa.field(column, pa.int64()))
        pandas["index_columns"].append(column)
        described = {"name": index.name, "field_name": column, "metadata": None}
        pandas["columns"].append(described | {"pandas_type": "int64", "numpy_type": "int64"})
    return schema.with_metadata({**schema.metadata, b"pandas": json.dumps(pandas)})


def workable(schema: pa.Schema, wide_codes: bool) -> pa.Schema:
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


def gathered(tables: Iterable[pa.Table], name: str) -> pa.Table:
    """Join the batches of one file, as long as they fit the limit."""
    kept, n_bytes = [], 0
    for table in tables:
        kept.append(table)
        n_bytes += table.nbytes
        check_size(n_bytes, name)
    return pa.concat_tables(kept)


@contextmanager
def errors_named(name: Any, format_name: str) -> Iterator[None]:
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


def read_feather(content: Content, wanted: Wanted, options: Namespace) -> Rows:
    """Read Arrow's file format, or its stream format, in which Hugging Face saves data sets."""
    with errors_named(content.name, FEATHER):
        try:
            table = feather.read_table(pa.BufferReader(content.data))
        except pa.ArrowInvalid:
            table = pa.ipc.open_stream(content.data).read_all()
        check_size(table.get_total_buffer_size(), content.name)
        index = range_index(table.schema, len(table))
        schema = with_index(workable(table.schema, len(table.to_batches()) > 1), index)
        columns = [
            pc.run_end_decode(c) if pa.types.is_run_end_encoded(c.type) else c for c in table
        ]
        columns += [] if index is None else [pa.array(index)]
        return Rows(pa.table(list(map(pc.cast, columns, schema.types)), schema=schema))


def write_feather(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write Arrow's file format. It lists a column's categories once, so all rows are held."""
    table = gathered((rows.table for rows in batches), "The output").unify_dictionaries()
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table)


def write_parquet(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write each batch as a row group."""
    tables = (rows.table for rows in batches)
    first = next(tables)
    check_names_differ(first.column_names, PARQUET)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
