"""Run a sampler from a file to a file."""

import secrets
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray
from skfair_sampling._core.messages import require
from skfair_sampling._core.parameters import check_number
from skfair_sampling.cli._cells.columns import Interpret
from skfair_sampling.cli._cells.names import Wanted
from skfair_sampling.cli._commands.ids import Samples, part_column, row_namer, rows_to_resample
from skfair_sampling.cli._formats.source import Source, folder_of, read_source
from skfair_sampling.cli._formats.writing import check_destinations, write_rows
from skfair_sampling.cli._terminal.output import stage
from skfair_sampling.exceptions import InputError


def seed_of(options: Namespace) -> int:
    """Return the user's seed, or a new one that the result will state."""
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    check_number("--seed", seed, 0, 2**32 - 1, integer=True)
    return seed


def resample(
    sampler: Any, wanted: Wanted, interpret: Interpret, options: Namespace
) -> dict[str, int]:
    """Fit `sampler`, write the rows that it picks, and return the counts that it does not know.

    Parameters
    ----------
    sampler : sampler
        It is fitted to the rows of --part, or with --id to their samples.
    wanted : dict
        The columns that each option names.
    interpret : callable
        Says how to read the sampler's arguments from those columns.
    options : Namespace
        The flags.
    """
    sampler._check_parameters()  # before a long read
    check_destinations(options)
    if options.part or "--column" in options.typed:  # then the input must have it
        wanted = {**wanted, "column": [options.column]}
    if path := folder_of(options):
        require("dask", "A folder of Parquet files")
        from skfair_sampling.cli._commands.cluster import resample_folder

        return resample_folder(path, sampler, wanted, interpret, options)
    if options.scheduler:
        raise InputError(
            f"--scheduler needs a folder of Parquet files, and {options.input} is none. "
            "Leave it out."
        )
    with stage("Reading"):
        whole = read_source(wanted, options)
        in_part = _in_part(whole, options)
        source = whole if in_part.all() else whole.only_rows(np.flatnonzero(in_part))
        samples = Samples.read(source, options) if wanted.get("id") else None
    options.name_row = row_namer(source, samples)
    with stage("Choosing rows"):
        arguments = _arguments(source, samples, interpret, options)
        n_units = len(arguments["y"])
        sampler.fit(np.empty((n_units, 0)), **arguments)
    times = np.bincount(sampler.sample_indices_, minlength=n_units)
    counts = {}
    if samples is not None:
        counts = {"samples_before": n_units, "samples_after": times.sum()}
        times = times[samples.of_row]
        counts |= {"rows_before": len(times), "rows_after": times.sum()}
    if options.part:
        counts["rows_passed_through"] = len(in_part) - len(times)
    if options.output:
        copies = np.ones(len(in_part), dtype=np.intp)
        copies[in_part] = times
        positions = np.repeat(np.arange(len(copies)), copies)
        with stage("Writing"):
            write_rows(whole.rows.chosen(positions), options.output, whole.format)
    return counts


def _in_part(source: Source, options: Namespace) -> BoolArray:
    """Mark the rows to resample."""
    position = part_column(source.table.column_names, options)
    if position is not None:
        (column,) = replace(source, found={"column": [position]}).columns("column")
        if marks := rows_to_resample(column, options):
            return marks.array(source.table)
    return np.ones(len(source.table), dtype=bool)


def _arguments(
    source: Source, samples: Samples | None, interpret: Interpret, options: Namespace
) -> dict[str, Any]:
    """Read the arguments of the sampler's fit, for each row or else for each of the `samples`."""
    readers = interpret(source.columns, source.where)
    y = readers.pop("y")(source.table)
    if samples is not None:
        y = samples.labels(y, counts=False)
        source = samples.as_source(set(source.found) - {"labels", "id", "column"}, options.case)
    return {"y": y} | {name: read(source.table) for name, read in readers.items()}
