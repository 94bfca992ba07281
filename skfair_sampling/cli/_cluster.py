"""Run a sampler over a folder of Parquet files, on a Dask cluster."""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from dask.base import compute
from dask.delayed import delayed
from distributed import Client, KilledWorker

from skfair_sampling._core.files import atomic
from skfair_sampling.cli._names import Wanted, find_all
from skfair_sampling.cli._output import stage
from skfair_sampling.cli._resample import Interpret
from skfair_sampling.cli._source import Column, describe, open_folder, parquet_errors
from skfair_sampling.cli._writing import separator_of, write_text

_PIECE_BYTES = 2**27  # row groups are gathered up to this size,
_PIECE_ROWS = 2**20  # or this many rows


# With no dashboard address at all, the scheduler serves HTTP on every interface.
LOCAL: dict[str, Any] = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.CRITICAL,
}


@dataclass(frozen=True)
class _Piece:
    """Some row groups of one file. Indexing reads one column, as a table's would."""

    fragment: Any
    schema: Any
    n_rows: int

    def read(self, names: list[str] | None = None) -> Any:
        with parquet_errors(self.fragment.path):
            return self.fragment.to_table(schema=self.schema, columns=names)

    def __getitem__(self, position: int) -> Any:
        return self.read([self.schema.names[position]])[0]


def resample_folder(sampler: Any, wanted: Wanted, interpret: Interpret, options: Namespace) -> int:
    """Do as `resample` does, piece by piece."""
    for option in ("priority", "keep"):
        if wanted.get(option):
            raise ValueError(
                f"--{option} does not work on a folder. Leave it out, or pass one file."
            )
    dataset = open_folder(Path(options.input))
    found = find_all(wanted, dataset.schema.names)
    pieces = list(_pieces(dataset))
    with _connected(options.scheduler):
        with stage(f"Reading {len(pieces):,} pieces"):
            readers = interpret(
                lambda option: [_describe(pieces, i) for i in found[option]],
                lambda column, _: f"Column {column.name!r}",
            )
        empty = dataset.schema.empty_table()
        arguments = {name: _lazy(read, pieces, read(empty)) for name, read in readers.items()}
        # The sampler picks positions, so the rows themselves never leave Arrow.
        positions = _lazy(_positions, pieces, pd.DataFrame({"position": np.arange(0)}))
        with stage("Counting and choosing"):
            chosen, _ = sampler.fit_resample(positions, **arguments)
        if options.output:
            with stage("Writing"):
                _write(pieces, chosen.to_delayed(), Path(options.output))
    return sum(piece.n_rows for piece in pieces)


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


def _pieces(dataset: Any) -> Iterator[_Piece]:
    for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
        groups = fragment.row_groups
        ids, n_rows, n_bytes = [], 0, 0
        for group in groups:
            ids.append(group.id)
            n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
            if n_rows >= _PIECE_ROWS or n_bytes >= _PIECE_BYTES or group is groups[-1]:
                if n_rows:
                    yield _Piece(fragment.subset(row_group_ids=ids), dataset.schema, n_rows)
                ids, n_rows, n_bytes = [], 0, 0


def _describe_piece(position: int, piece: _Piece) -> Column:
    return describe(position, piece.schema.field(position), piece[position])


def _describe(pieces: list[_Piece], position: int) -> Column:
    """Collect a column's distinct values from every piece."""
    parts = compute(*(delayed(partial(_describe_piece, position, p))() for p in pieces))
    distinct = dict.fromkeys(value for part in parts for value in part.distinct)
    return replace(parts[0], distinct=list(distinct))


def _positions(piece: _Piece) -> pd.DataFrame:
    return pd.DataFrame({"position": np.arange(piece.n_rows)})


def _lazy(read: Callable[[Any], Any], pieces: list[_Piece], meta: Any) -> Any:
    return dd.from_map(read, pieces, meta=meta, enforce_metadata=False)


def _write_piece(piece: _Piece, path: Path, chosen: pd.DataFrame) -> None:
    if len(chosen):
        pq.write_table(piece.read().take(chosen["position"].to_numpy()), path)


def _write(pieces: list[_Piece], chosen: list[Any], path: Path) -> None:
    """Have the workers write a folder. For a text file, join its parts here."""
    with atomic(path) as scratch:
        folder = scratch.with_name(f"{scratch.name}.parts")
        folder.mkdir()
        compute(
            delayed(partial(_write_piece, piece, folder / f"part-{i:06}.parquet"))(rows)
            for i, (piece, rows) in enumerate(zip(pieces, chosen, strict=True))
        )
        if separator_of(path):
            parts = ds.dataset(folder)
            write_text(parts.schema, parts.to_batches(), scratch, verbatim=False)
        else:
            folder.rename(scratch)
