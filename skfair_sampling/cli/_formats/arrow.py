"""Feather, and what it shares with Parquet: types are kept, and a pandas index follows its rows."""

import json
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather

from skfair_sampling.cli._cells.names import Wanted
from skfair_sampling.cli._formats.content import FEATHER, Content
from skfair_sampling.cli._formats.rows import Rows, check_size, retyped
from skfair_sampling.exceptions import InputError

_UNNAMED_INDEX = "__index_level_0__"  # as pandas calls its column

# This makes pandas register its periods and intervals, which Arrow would else read as integers.
pa.array(pd.array([], "period[D]"))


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
        if pa.types.is_run_end_encoded(kind):
            return change(kind.value_type)
        views = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}
        return views.get(kind.id, kind)

    return pa.schema([f.with_type(retyped(f.type, change)) for f in schema], schema.metadata)


def conformed(columns: Sequence[Any], schema: pa.Schema) -> pa.Table:
    """Make a table of `columns`, cast to the types of `schema`."""
    decoded = (pc.run_end_decode(c) if pa.types.is_run_end_encoded(c.type) else c for c in columns)
    return pa.table(list(map(pc.cast, decoded, schema.types)), schema=schema)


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
        check_size(table.nbytes, content.name)
        if not len(table):
            raise InputError(f"{content.name} has no rows. Pass a file with data.")
        schema = workable(table.schema, wide_codes=len(table.to_batches()) > 1)
        index = range_index(schema, len(table))
        if not index or index.is_default:
            return Rows(conformed(table.columns, with_index(schema, None)))
        columns = [*table.columns, index.values(0, len(table))]
        return Rows(conformed(columns, with_index(schema, index)))


def write_feather(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write Arrow's file format. It lists a column's categories once, so all rows are held."""
    table = gathered((rows.table for rows in batches), "The output").unify_dictionaries()
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table)
