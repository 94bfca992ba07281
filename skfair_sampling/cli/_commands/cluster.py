"""Run a sampler over a folder of Parquet files, on a Dask cluster."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed
from distributed import Client, KilledWorker

from skfair_sampling._core.arrays import BoolArray
from skfair_sampling._core.files import atomic
from skfair_sampling.cli._cells.columns import (
    Column,
    Interpret,
    describe,
    joined,
    with_unknown,
)
from skfair_sampling.cli._cells.names import Wanted, find_all
from skfair_sampling.cli._cells.values import Meaning
from skfair_sampling.cli._commands.ids import part_column, rows_to_resample
from skfair_sampling.cli._formats.content import PARQUET
from skfair_sampling.cli._formats.folder import Piece, open_folder
from skfair_sampling.cli._formats.rows import Rows
from skfair_sampling.cli._formats.source import warn_of_idle_flags
from skfair_sampling.cli._formats.writing import part_name, write_part, write_rows, writes_folder
from skfair_sampling.cli._terminal.output import stage
from skfair_sampling.exceptions import InputError

# These options need to see rows together that no one worker has all of.
_NOT_ON_FOLDERS = ("priority", "keep", "group", "id")

# With no dashboard address at all, the scheduler serves HTTP on every interface.
LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


@dataclass(frozen=True)
class _Slice:
    """The rows of a piece that are to be resampled. Indexing reads one of their columns."""

    piece: Piece
    marks: Meaning | None = None  # of the parts that --part names; None takes every row

    def mask(self) -> BoolArray:
        """Mark these rows in the piece."""
        return self.marks.array(self.piece) if self.marks else np.ones(self.piece.n_rows, bool)

    def __getitem__(self, position: int) -> Any:
        cells = self.piece[position]
        return cells.filter(self.mask()) if self.marks else cells

    def output(self, chosen: pd.DataFrame) -> Iterator[Rows]:
        """Yield the `chosen` rows, among those that are passed through."""
        others = np.flatnonzero(~self.mask())
        return self.piece.chosen(np.sort(np.append(chosen["position"].to_numpy(), others)))


def resample_folder(
    path: Path, sampler: Any, wanted: Wanted, interpret: Interpret, options: Namespace
) -> dict[str, int]:
    """Do as `resample` does, piece by piece, with the folder at `path`."""
    for option in _NOT_ON_FOLDERS:
        if wanted.get(option):
            raise InputError(
                f"--{option} does not work on a folder. Leave it out, or pass one file."
            )
    warn_of_idle_flags(options, PARQUET)
    schema, pieces = open_folder(path)
    found = find_all(wanted, schema.names)
    slices, counts = list(map(_Slice, pieces)), {}
    with _connected(options.scheduler):
        with stage(f"Reading {len(pieces):,} pieces"):
            if (position := part_column(schema.names, options)) is not None:
                marks = rows_to_resample(_describe(slices, position, "column", options), options)
                slices = [_Slice(piece, marks) for piece in pieces]
            readers = interpret(
                lambda option: [_describe(slices, i, option, options) for i in found[option]],
                _where,
            )
        empty = schema.empty_table()
        arguments = {name: _lazy(read, slices, read(empty)) for name, read in readers.items()}
        # The sampler picks positions, so the rows themselves never leave Arrow.
        positions = _lazy(_positions, slices, pd.DataFrame({"position": np.arange(0)}))
        with stage("Counting and choosing"):
            chosen, _ = sampler.fit_resample(positions, **arguments)
        if options.part:
            counts["rows_passed_through"] = sum(piece.n_rows for piece in pieces) - len(positions)
        if options.output:
            with stage("Writing"):
                _write(slices, chosen.to_delayed(), options)
    return counts


@contextmanager
def _connected(address: str | None) -> Iterator[None]:
    with dask.config.set({"dataframe.convert-string": False}):
        try:
            client = Client(address, timeout=10) if address else Client(**LOCAL)
        except (OSError, ValueError) as error:
            raise OSError(
                f"Cannot reach the scheduler {address or 'on this machine'}: {error}. Start "
                "one with `dask scheduler`, and pass its address as --scheduler."
            ) from error
        try:
            with client:
                yield
        except KilledWorker as error:
            raise RuntimeError(
                "A piece stopped several workers, probably for lack of memory. Give the "
                "workers more, or write the files with smaller row groups."
            ) from error


def _describe_piece(position: int, rows: _Slice) -> Column:
    return describe(position, rows.piece.schema.field(position), rows[position])


def _where(column: Column, value: Any) -> str:
    return f"Column {column.name!r}"


def _describe(slices: list[_Slice], position: int, option: str, options: Namespace) -> Column:
    """Collect a column's distinct values from every piece."""
    parts = compute(*(delayed(partial(_describe_piece, position, rows))() for rows in slices))
    return with_unknown(joined(list(parts)), option, options, _where)


def _positions(rows: _Slice) -> pd.DataFrame:
    return pd.DataFrame({"position": np.flatnonzero(rows.mask())})


def _lazy(read: Callable[[Any], Any], slices: list[_Slice], meta: Any) -> Any:
    return dd.from_map(read, slices, meta=meta, enforce_metadata=False)


def _write_piece(rows: _Slice, path: Path, chosen: pd.DataFrame) -> None:
    if len(chosen) or not rows.mask().all():
        write_part(rows.output(chosen), path)


def _write(slices: list[_Slice], chosen: list[Any], options: Namespace) -> None:
    """Have the workers write a folder, or write one file here, a piece at a time."""
    pairs = list(zip(slices, chosen, strict=True))
    if not writes_folder(options):
        batches = (batch for rows, lazy in pairs for batch in rows.output(lazy.compute()))
        write_rows(batches, options.output, PARQUET)
        return
    with atomic(options.output) as folder:
        folder.mkdir()
        compute(
            delayed(partial(_write_piece, rows, folder / part_name(number)))(lazy)
            for number, (rows, lazy) in enumerate(pairs)
        )
