"""Run a sampler from a file to a file, or over a folder of Parquet files on a Dask cluster."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skfair_sampling._core.files import atomic
from skfair_sampling._core.messages import require
from skfair_sampling.cli import _files
from skfair_sampling.cli._arrow import ParquetFile
from skfair_sampling.cli._cells import Column, new_column, plain
from skfair_sampling.cli._ids import Samples, rows_to_resample
from skfair_sampling.cli._output import stage
from skfair_sampling.cli._tables import Rows, rows_at
from skfair_sampling.exceptions import InputError

# A command's `readers` gets a function that describes the columns of a flag. For each argument of
# the sampler's fit, it returns a function that reads that argument from a table.
Readers = Callable[[Callable[[str], list[Column]]], dict[str, Callable[[Any], Any]]]

# With no dashboard address at all, the scheduler serves HTTP on every interface.
LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


def resample(sampler: Any, readers: Readers, options: Namespace) -> dict[str, int]:
    """Fit `sampler`, write the rows that it picks, and return the counts that it does not know.

    It is fitted to the rows of --part or, with --id, to their samples.
    """
    if _files.is_folder(options):
        return _resample_folder(sampler, readers, options)
    if options.scheduler:
        raise InputError(
            f"--scheduler needs a folder of Parquet files, and {options.input} is none. "
            "Leave it out."
        )
    whole = rows = _files.read_source(options)
    for column in whole.columns("column"):
        rows = whole.filter(in_part := rows_to_resample(column, options).array(whole.table))
        if whole.found["id"]:  # a sample that lay partly outside would lose some of its rows
            Samples(whole).value_of_each(in_part.astype(int), column.name)
    samples = Samples(rows) if rows.found["id"] else None
    with stage("Choosing rows"):
        read = readers(rows.columns)
        y, units = read.pop("y")(rows.table), rows
        if samples is not None:
            y = samples.labels(y, counts=False)
            units = samples.as_source("group", "keep", "priority", "sensitive")
        options.name_row = units.place
        sampler.fit(np.empty((len(y), 0)), y, **{name: read[name](units.table) for name in read})
    times, counts = np.bincount(sampler.sample_indices_, minlength=len(y)), {}
    if samples is not None:
        counts = {"samples_before": len(y), "samples_after": times.sum()}
        times = times[samples.of_row]
        counts |= {"rows_before": len(times), "rows_after": times.sum()}
    if options.part:
        counts["rows_passed_through"] = len(whole.positions) - len(times)
    if options.output:
        copies = np.ones_like(whole.positions)
        copies[rows.positions] = times
        _files.write_rows(whole, [rows_at(whole.batches(), np.repeat(whole.positions, copies))])
    return counts


# A folder


@dataclass(frozen=True)
class _Slice:
    """The rows of a file that are to be resampled. Indexing reads one of their columns."""

    piece: ParquetFile
    in_part: Column | None = None  # as `rows_to_resample` reads it; None takes every row

    def mask(self) -> Any:
        """Mark these rows in the file."""
        if self.in_part is None:
            return np.ones(len(self.piece), bool)
        return self.in_part.array(_Slice(self.piece))

    def __getitem__(self, position: int) -> pa.ChunkedArray:
        cells = pa.concat_tables(rows.table for rows in self.piece.batches([position]))[0]
        return cells if self.in_part is None else cells.filter(self.mask())

    def distinct(self, position: int) -> list[Any]:
        """Return the distinct cells of a column."""
        return pc.unique(plain(self[position], self.piece.schema.names[position])).to_pylist()

    def positions(self) -> pd.DataFrame:
        """Return what the sampler picks from, so that the rows themselves never leave Arrow."""
        return pd.DataFrame({"position": np.flatnonzero(self.mask())})

    def output(self, picked: pd.DataFrame) -> Iterator[Rows]:
        """Yield the `picked` rows, among those that are passed through."""
        others = np.flatnonzero(~self.mask())
        return rows_at(self.piece.batches(), np.sort(np.append(picked["position"], others)))

    def write(self, folder: Path, number: int, picked: pd.DataFrame) -> None:
        """Write the output as a file of a folder, unless it has no rows."""
        if len(picked) or not self.mask().all():
            _files.write_part(self.output(picked), folder, number)


def _resample_folder(sampler: Any, readers: Readers, options: Namespace) -> dict[str, int]:
    """Do as `resample` does, while each worker reads and writes one file at a time."""
    require("dask", "A folder of Parquet files")
    import dask.dataframe as dd
    from dask.base import compute
    from dask.delayed import delayed

    source = _files.open_source(options)
    for flag in ("priority", "keep", "group", "id"):  # no one worker has all the rows they need
        if source.found[flag]:
            raise InputError(f"--{flag} does not work on a folder. Leave it out, or pass one file.")
    slices = list(map(_Slice, source.pieces))

    def describe(position: int, flag: str) -> Column:
        parts = compute(*(delayed(partial(rows.distinct, position))() for rows in slices))
        cells = list(dict.fromkeys(cell for part in parts for cell in part))
        unknown = _files.unknown_in(flag, options)
        return new_column(position, source.schema.field(position), cells, unknown)

    def lazy(read: Callable[[Any], Any], empty: Any) -> Any:
        return dd.from_map(read, slices, meta=empty, enforce_metadata=False)

    with _connected(options.scheduler):
        with stage(f"Choosing rows from {len(slices):,} files"):
            for position in source.found["column"]:
                in_part = rows_to_resample(describe(position, "column"), options)
                slices = [_Slice(piece, in_part) for piece in source.pieces]
            read = readers(lambda flag: [describe(i, flag) for i in source.found[flag]])
            empty = source.schema.empty_table()
            positions = lazy(_Slice.positions, pd.DataFrame({"position": np.arange(0)}))
            arguments = {name: lazy(read[name], read[name](empty)) for name in read}
            picked = sampler.fit_resample(positions, **arguments)[0].to_delayed()
        pairs = list(zip(slices, picked, strict=True))
        if options.output and _files.writes_folder(options):
            with stage("Writing"), atomic(options.output) as folder:
                folder.mkdir()
                compute(
                    delayed(partial(rows.write, folder, number))(own)
                    for number, (rows, own) in enumerate(pairs)
                )
        elif options.output:
            _files.write_rows(source, (rows.output(own.compute()) for rows, own in pairs))
        n_rows = sum(map(len, source.pieces))
        return {"rows_passed_through": n_rows - len(positions)} if options.part else {}


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    """Use the cluster whose scheduler has this address, or start one on this machine."""
    import dask
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=10) if address else Client(**LOCAL)
    except (OSError, ValueError) as error:
        raise OSError(
            f"Cannot reach the scheduler {address or 'on this machine'}: {error}. Start "
            "one with dask scheduler, and pass its address as --scheduler."
        ) from error
    try:
        with client, dask.config.set({"dataframe.convert-string": False}):
            yield
    except KilledWorker as error:
        raise OSError(
            "A file stopped several workers, probably for lack of memory. Give the "
            "workers more, or write smaller files."
        ) from error
