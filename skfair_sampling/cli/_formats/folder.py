"""A Parquet file or a folder of them, as pieces that are read one at a time with one schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.messages import listed
from skfair_sampling.cli._formats import arrow
from skfair_sampling.cli._formats.content import PARQUET, Content
from skfair_sampling.cli._formats.rows import Rows, rows_per_batch
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.exceptions import InputError

_PIECE_BYTES, _PIECE_ROWS = 2**27, 2**20  # row groups are gathered up to about either size
# Spark's timestamps would be read as nanoseconds, in which the year 9999 wraps round.
_FORMAT = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file. Indexing reads one column, as a table's would."""

    file: Any  # a fragment of a dataset
    name: str  # for messages
    row_groups: list[int]
    n_rows: int
    schema: pa.Schema  # of the folder
    ids: dict[str, Any]  # the column, if any, that pandas keeps in the file's metadata

    def batches(self, positions: Sequence[int] | None = None) -> Iterator[pa.Table]:
        """Read the columns at `positions`, or all of them."""
        names = None if positions is None else [self.schema.names[i] for i in positions]
        row = 0
        with arrow.errors_named(self.name, PARQUET):
            for number in self.row_groups:  # one at a time, or the scanner reads all in advance
                group = self.file.subset(row_group_ids=[number])
                size = rows_per_batch(group.row_groups[0].total_byte_size, group.count_rows())
                for batch in group.to_batches(self.schema, names, batch_size=size):
                    rows = Rows(pa.Table.from_batches([batch]))
                    for name in self.ids.keys() & batch.column_names:
                        rows = rows.with_column(name, pa.array(self.ids[name][row:][: len(batch)]))
                    yield rows.table
                    row += len(batch)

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
    name = content.name
    with arrow.errors_named(name, PARQUET):
        return _joined({name: _FORMAT.make_fragment(content.data)}, pa.schema([]), name)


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
    stored = [(file.physical_schema, file.metadata.num_rows) for file in files.values()]
    # One frame cut into files can have a range from 0 in the first, and other ids in the rest.
    has_ids = any(
        arrow.UNNAMED_INDEX in schema.names or arrow.range_index(schema, n_rows) is not None
        for schema, n_rows in stored
    )
    indexes = [arrow.range_index(schema, n_rows, has_ids) for schema, n_rows in stored]
    schemas = [
        arrow.with_index(arrow.workable(schema, has_parts), index)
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
    return Folder(schema, pieces)
