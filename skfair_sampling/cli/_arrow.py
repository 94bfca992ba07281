"""Parquet and Feather. Types are kept, and a pandas index follows its rows.

Parquet is never held whole. Each file is read one batch at a time: first for the columns that flags
name, and again when rows are written.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import feather

from skfair_sampling._core.containers import retyped, without_views
from skfair_sampling._core.messages import listed
from skfair_sampling.cli._tables import Rows, check_names_differ, check_size, rows_per_batch
from skfair_sampling.exceptions import InputError

_UNNAMED_INDEX = "__index_level_0__"  # as pandas calls its column
_KEY = re.compile(r"/([^/=]+)=([^/]*)(?=/)")  # a folder such as year=2020
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__")  # or Hive's null

# This makes pandas register its periods and intervals, which Arrow would else read as integers.
pa.array(pd.array([], "period[D]"))


# Parquet


@dataclass(frozen=True)
class ParquetFile:
    """One Parquet file, alone or in a folder."""

    file: Any  # a fragment of a dataset
    name: str  # for messages
    schema: pa.Schema  # of all the files
    ids: dict[str, Any]  # the column, if any, that pandas keeps in the file's metadata

    def __len__(self) -> int:
        return self.file.metadata.num_rows

    def batches(self, positions: Sequence[int] | None = None) -> Iterator[Rows]:
        """Yield the rows in batches, with the columns at `positions` or with all of them."""
        names = None if positions is None else [self.schema.names[i] for i in positions]
        row = 0
        with _errors_named(self.name, "Parquet"):
            for group in self.file.split_by_row_group():  # or the scanner reads all in advance
                size = rows_per_batch(group.row_groups[0].total_byte_size, group.count_rows())
                for batch in group.to_batches(self.schema, names, batch_size=size):
                    rows = Rows(pa.Table.from_batches([batch]))
                    for name in self.ids.keys() & batch.column_names:
                        rows = rows.with_column(name, pa.array(self.ids[name][row:][: len(batch)]))
                    yield rows
                    row += len(batch)


def open_parquet(source: Path | pa.Buffer, name: str, is_written: bool) -> list[ParquetFile]:
    """Open a folder of Parquet files, or the bytes of one. `is_written` says if rows will be."""
    with _errors_named(name, "Parquet"):
        files, keys = _open(source, name, "us")
        if is_written and _has_nanoseconds(files, lambda: _open(source, name, "ns")[0]):
            files, keys = _open(source, name, "ns")
        return _with_one_schema(files, keys)


def _open(source: Path | pa.Buffer, name: str, unit: str) -> tuple[dict[str, Any], pa.Schema]:
    """Return the files that have rows, by name, and the columns that folders' names add.

    `unit` is that of INT96 times, in which Spark and Hive store theirs.
    """
    parquet, keys = ds.ParquetFileFormat(coerce_int96_timestamp_unit=unit), pa.schema([])
    if not isinstance(source, Path):
        files = {name: parquet.make_fragment(source)}
    elif (source / "_delta_log").is_dir():
        raise InputError(
            f"{name} is a Delta table, whose files also hold deleted rows. Export it as plain "
            "Parquet files first."
        )
    else:
        keys = _keys(source)
        dataset = ds.dataset(source, keys, parquet, partitioning=ds.HivePartitioning(keys))
        files = {file.path: file for file in sorted(dataset.get_fragments(), key=_natural_order)}
    if not (files := {path: file for path, file in files.items() if file.metadata.num_rows}):
        raise InputError(
            f"{name} holds no Parquet rows. In a folder, names that start with _ or . are passed "
            "over. Pass a file or folder with rows."
        )
    return files, keys


def _keys(folder: Path) -> pa.Schema:
    """Return the columns that subfolders name. Arrow's own guess would read zip=01000 as 1000."""
    paths = (
        path.removeprefix(folder.as_posix()) for path in ds.dataset(folder, pa.schema([])).files
    )
    found = [(unquote(key), value) for path in paths for key, value in _KEY.findall(path)]
    texts = {key for key, value in found if not _PLAIN_NUMBER.fullmatch(value)}
    return pa.schema({key: pa.string() if key in texts else pa.int64() for key, _ in found})


def _natural_order(file: Any) -> list[Any]:
    """Put part.2 before part.10, as Dask does."""
    return [int(run) if i % 2 else run for i, run in enumerate(re.split(r"(\d+)", file.path))]


def _has_nanoseconds(files: dict[str, Any], in_nanoseconds: Callable[[], dict[str, Any]]) -> bool:
    """Tell whether INT96 times need nanoseconds. In those, a year such as 9999 would wrap round."""
    columns = next(iter(files.values())).metadata.schema
    names = list({own.path.partition(".")[0] for own in columns if own.physical_type == "INT96"})
    pairs = list(zip(files.values(), in_nanoseconds().values(), strict=True)) if names else []
    times = ([file.to_table(columns=names) for file in pair] for pair in pairs)
    if all(coarse.cast(fine.schema, safe=False).equals(fine) for coarse, fine in times):
        return False
    try:
        for coarse, fine in pairs:
            coarse.to_table(columns=names).cast(pa.schema(map(fine.physical_schema.field, names)))
    except pa.ArrowInvalid as error:
        raise InputError(
            f"The INT96 times in {listed(names)} have both nanoseconds and years outside 1678 to "
            "2261, which no one unit holds. Save them again as plain timestamps, or as text."
        ) from error
    return True


def _with_one_schema(files: dict[str, Any], keys: pa.Schema) -> list[ParquetFile]:
    """Give the files one schema, with the folders' `keys`."""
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
    added = pa.schema(key for key in keys if key.name not in schemas[0].names)  # polars stores them
    schema = pa.unify_schemas([*schemas, added], promote_options="permissive")
    return [
        ParquetFile(file, name, schema, {} if index is None else {own.names[-1]: index})
        for (name, file), own, index in zip(files.items(), schemas, indexes, strict=True)
    ]


def write_parquet(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write each batch as a row group."""
    tables = (rows.table for rows in batches)
    first = next(tables)
    check_names_differ(first.column_names, "Parquet")
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


# Feather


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
        columns = table.columns + ([] if index is None else [pa.array(index)])
        return Rows(pa.table(list(map(pc.cast, columns, schema.types)), schema=schema))


def write_feather(batches: Iterable[Rows], file: BinaryIO) -> None:
    """Write Arrow's file format. It lists a column's categories once, so all rows are held."""
    tables, n_bytes = [], 0
    for rows in batches:
        check_size(n_bytes := n_bytes + rows.table.nbytes, "The output")
        tables.append(rows.table)
    feather.write_feather(pa.concat_tables(tables).unify_dictionaries(), file, "lz4")


# Both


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
            return pa.dictionary(codes, without_views(kind.value_type), kind.ordered)
        return without_views(kind)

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
