"""A file or a folder, as a table with the columns that the options name."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skfair_sampling._core.arrays import IntArray
from skfair_sampling.cli._delimited import check_size, read_delimited
from skfair_sampling.cli._names import Found, Wanted, find_all, tidy

PARQUET = (".parquet", ".pq", ".parq")
_SPREADSHEETS = (".xlsx", ".xls", ".ods")


@dataclass(frozen=True)
class Column:
    """What is known of a column before its values are given a meaning."""

    position: int
    name: str
    distinct: list[Any]  # of a list column, its distinct items
    is_list: bool


@dataclass(frozen=True)
class Source:
    """A table in memory."""

    table: pa.Table
    found: Found
    lines: IntArray | None = None  # of a text file
    verbatim: bool = False  # whether its cells are as a spreadsheet would already see them

    def columns(self, option: str) -> list[Column]:
        """Describe the columns that an option names."""
        return [describe(i, self.table.field(i), self.table[i]) for i in self.found[option]]

    def where(self, column: Column, value: Any) -> str:
        """Say where a value first stands."""
        cells = plain(self.table[column.position])
        if column.is_list:
            return f"Column {column.name!r}"
        matches = pc.is_null(cells, nan_is_null=True)
        if value is not None and value == value:
            matches = pc.equal(cells, pa.scalar(value, cells.type))
        row = pc.index(matches, True).as_py()
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"Column {column.name!r}, at {place},"


def plain(cells: Any) -> pa.Array:
    """Return a column as one array, with categories spelled out."""
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def describe(position: int, field: pa.Field, cells: Any) -> Column:
    """Collect the distinct values of a column."""
    cells = plain(cells)
    is_list = hasattr(cells.type, "value_type")
    items = plain(cells.flatten()) if is_list else cells
    if pa.types.is_nested(items.type):
        raise ValueError(
            f"Column {field.name!r} is of type {field.type}. Use a column of plain "
            "values, or of lists of them."
        )
    return Column(position, tidy(field.name), pc.unique(items).to_pylist(), is_list)


def read_source(wanted: Wanted, options: Namespace) -> Source:
    """Read the input. Of a folder, only the wanted columns are read."""
    path = Path(options.input)
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}. Check the path.")
    if path.suffix.lower() in _SPREADSHEETS:
        raise ValueError(f"{path} is a spreadsheet. Save it as CSV first.")
    if path.is_dir():
        dataset = open_folder(path)
        found = find_all(wanted, dataset.schema.names)
        used = sorted({i for positions in found.values() for i in positions})
        with parquet_errors(path):
            table = dataset.to_table([dataset.schema.names[i] for i in used])
        return Source(table, {o: list(map(used.index, own)) for o, own in found.items()})
    if path.suffix.lower() not in PARQUET:
        table, lines, verbatim = read_delimited(path, wanted, options)
        return Source(table, find_all(wanted, table.column_names), lines, verbatim)
    with parquet_errors(path), pq.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), path)
        table = file.read()
    if not len(table):
        raise ValueError(f"{path} has no rows. Pass a file with data.")
    return Source(table, find_all(wanted, table.column_names))


def open_folder(path: Path) -> ds.Dataset:
    """Open the Parquet files under a folder. Folders named column=value add that column."""
    with parquet_errors(path):
        dataset = ds.dataset(path.resolve(), format="parquet", partitioning="hive")
        schemas = [fragment.physical_schema for fragment in dataset.get_fragments()]
        if not schemas or not dataset.count_rows():
            raise ValueError(f"{path} holds no Parquet rows. Pass a folder that does.")
        stored = pa.unify_schemas(schemas, promote_options="permissive")
        # As text, so that zip=01000 keeps its zero.
        named = [(n, pa.string()) for n in dataset.schema.names if n not in stored.names]
        return ds.dataset(
            path.resolve(),
            pa.schema([*stored, *named], stored.metadata),
            "parquet",
            partitioning=ds.partitioning(pa.schema(named), flavor="hive"),
        )


@contextmanager
def parquet_errors(path: Path) -> Iterator[None]:
    """Add the way out to Arrow's errors."""
    try:
        yield
    except pa.ArrowException as error:
        raise ValueError(
            f"Cannot read {path} as Parquet: {str(error).rstrip('.')}. Use whole Parquet "
            "files whose columns agree in type, and no other files."
        ) from error
