"""Run a sampler from a file to a file."""

import secrets
from argparse import Namespace
from typing import Any

import numpy as np

from skfair_sampling._core.extras import require
from skfair_sampling._core.inputs.parameters import check_number
from skfair_sampling.cli._cells.columns import Input, Interpret
from skfair_sampling.cli._cells.names import Wanted
from skfair_sampling.cli._formats.source import folder_of, read_source
from skfair_sampling.cli._formats.writing import check_destinations, write_rows
from skfair_sampling.cli._terminal.output import stage
from skfair_sampling.exceptions import InputError


def seed_of(options: Namespace) -> int:
    """Return the user's seed, or a new one that the result will state."""
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    check_number("--seed", seed, 0, 2**32 - 1, integer=True)
    return seed


def resample(sampler: Any, wanted: Wanted, interpret: Interpret, options: Namespace) -> Input:
    """Fit `sampler`, and write the rows that it picks."""
    sampler._check_parameters()
    check_destinations(options)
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
        source = read_source(wanted, options)
        readers = interpret(source.columns, source.where)
        arguments = {name: read(source.table) for name, read in readers.items()}
    with stage("Choosing rows"):
        sampler.fit(np.empty((len(source.table), 0)), **arguments)
    if options.output:
        with stage("Writing"):
            write_rows(source.rows.chosen(sampler.sample_indices_), options.output, source.format)
    return Input.of(len(source.table), source.table.column_names, source.found)
