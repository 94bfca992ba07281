"""Run a sampler over a folder of Parquet files, on a Dask cluster."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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

from skfair_sampling._core.files import atomic
from skfair_sampling.cli._cells.columns import (
    Column,
    Input,
    Interpret,
    describe,
    joined,
    with_unknown,
)
from skfair_sampling.cli._cells.names import Wanted, find_all
from skfair_sampling.cli._formats.content import PARQUET
from skfair_sampling.cli._formats.folder import Piece, open_folder
from skfair_sampling.cli._formats.source import warn_of_idle_flags
from skfair_sampling.cli._formats.writing import part_name, write_part, write_rows, writes_folder
from skfair_sampling.cli._terminal.output import stage
from skfair_sampling.exceptions import InputError

# These choose among the rows of a cell, which no worker sees all of. Each names a column.
_NOT_ON_FOLDERS = {"--priority": "priority", "--keep": "keep", "--max-per-group": "group"}

# With no dashboard address at all, the scheduler serves HTTP on every interface.
LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


def resample_folder(
    path: Path, sampler: Any, wanted: Wanted, interpret: Interpret, options: Namespace
) -> Input:
    """Do as `resample` does, piece by piece."""
    for flag, option in _NOT_ON_FOLDERS.items():
        if wanted.get(option):
            raise InputError(f"{flag} does not work on a folder. Leave it out, or pass one file.")
    warn_of_idle_flags(options, PARQUET)
    schema, pieces = open_folder(path)
    found = find_all(wanted, schema.names)
    with _connected(options.scheduler):
        with stage(f"Reading {len(pieces):,} pieces"):
            readers = interpret(
                lambda option: [_describe(pieces, i, options.unknown) for i in found[option]],
                _where,
            )
        empty = schema.empty_table()
        arguments = {name: _lazy(read, pieces, read(empty)) for name, read in readers.items()}
        # The sampler picks positions, so the rows themselves never leave Arrow.
        positions = _lazy(_positions, pieces, pd.DataFrame({"position": np.arange(0)}))
        with stage("Counting and choosing"):
            chosen, _ = sampler.fit_resample(positions, **arguments)
        if options.output:
            with stage("Writing"):
                _write(pieces, chosen.to_delayed(), options)
    return Input.of(sum(piece.n_rows for piece in pieces), schema.names, found)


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


def _describe_piece(position: int, piece: Piece) -> Column:
    return describe(position, piece.schema.field(position), piece[position])


def _where(column: Column, value: Any) -> str:
    return f"Column {column.name!r}"


def _describe(pieces: list[Piece], position: int, unknown: list[str]) -> Column:
    """Collect a column's distinct values from every piece."""
    parts = compute(*(delayed(partial(_describe_piece, position, p))() for p in pieces))
    return with_unknown(joined(list(parts)), unknown, _where)


def _positions(piece: Piece) -> pd.DataFrame:
    return pd.DataFrame({"position": np.arange(piece.n_rows)})


def _lazy(read: Callable[[Any], Any], pieces: list[Piece], meta: Any) -> Any:
    return dd.from_map(read, pieces, meta=meta, enforce_metadata=False)


def _write_piece(piece: Piece, path: Path, chosen: pd.DataFrame) -> None:
    if len(chosen):
        write_part(piece.chosen(chosen["position"].to_numpy()), path)


def _write(pieces: list[Piece], chosen: list[Any], options: Namespace) -> None:
    """Have the workers write a folder, or write one file here, a piece at a time."""
    pairs = list(zip(pieces, chosen, strict=True))
    if not writes_folder(options):
        batches = (b for p, rows in pairs for b in p.chosen(rows.compute()["position"].to_numpy()))
        write_rows(batches, options.output, PARQUET)
        return
    with atomic(options.output) as folder:
        folder.mkdir()
        compute(
            delayed(partial(_write_piece, piece, folder / part_name(number)))(rows)
            for number, (piece, rows) in enumerate(pairs)
        )
