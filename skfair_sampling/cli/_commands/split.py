"""The command `split`."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from skfair_sampling._core.files import atomic
from skfair_sampling._core.inputs.parameters import check_number
from skfair_sampling._core.wording import listed
from skfair_sampling.cli._cells import values as _values
from skfair_sampling.cli._cells.columns import only
from skfair_sampling.cli._cells.label_sets import label_reader
from skfair_sampling.cli._cells.names import tidy
from skfair_sampling.cli._commands.resample import seed_of
from skfair_sampling.cli._formats.folder import Piece
from skfair_sampling.cli._formats.rows import Rows
from skfair_sampling.cli._formats.source import Source, read_source
from skfair_sampling.cli._formats.writing import (
    check_destinations,
    part_name,
    write_part,
    write_rows,
    writes_folder,
)
from skfair_sampling.cli._terminal.output import present, save_report, stage
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection import SplitResult, stratified_split

_MOST_FOLDS = 1_000_000
_NAMES = {2: ["train", "test"], 3: ["train", "valid", "test"]}
_TABLE_COLUMNS = ("label", "total")  # beside which the parts' names stand


def run(options: Namespace) -> int:
    """Give each row a part, and print each part's label counts."""
    seed, sizes = seed_of(options), _sizes(options)
    names = _part_names(options, len(sizes))
    check_destinations(options)
    wanted = {"labels": options.labels, "sensitive": options.sensitive}
    wanted["group"] = [options.group] if options.group else []
    with stage("Reading"):
        source = read_source(wanted, options)
        _check_new_column(source, options)
        arguments = _arguments(source, options)
    with stage("Splitting"):
        result = stratified_split(sizes=sizes, random_state=seed, **arguments)
    if options.output:
        with stage("Writing"):
            _write(source, result, names, options)

    totals = result.label_counts.sum(axis=0)
    order = np.argsort(-totals, kind="stable")
    labels = {"label": [result.labels[c] for c in order], "total": totals[order]}
    labels |= {str(name): row[order] for name, row in zip(names, result.label_counts, strict=True)}
    parts = {"part": names, "share": result.shares, "rows": result.sizes}
    if result.n_groups is not None:
        parts["groups"] = result.n_groups
    facts = {"rows": len(source.table), "deviation": result.deviation, "status": result.status}
    facts["seed"] = seed
    tables = {"labels": labels, "parts": parts}
    save_report(options, "Split", partial(result.to_html, names=names), seed)
    present(options, facts, tables, more={"shortfalls": result.shortfalls})
    return 0


def _sizes(options: Namespace) -> list[float]:
    if options.folds is not None:
        check_number("--folds", options.folds, 2, _MOST_FOLDS, integer=True)
        return [1 / options.folds] * options.folds
    if len(options.sizes) < 2:
        raise InputError(
            f"--sizes needs a size for each part, as in --sizes 0.8 0.2; got {options.sizes[0]}."
        )
    return options.sizes


def _part_names(options: Namespace, n_parts: int) -> list[Any]:
    if not options.names:
        numbers = list(range(n_parts))
        return numbers if options.folds else _NAMES.get(n_parts, numbers)
    usable = set(options.names) - set(_TABLE_COLUMNS)
    if not len(usable) == len(options.names) == n_parts:
        raise InputError(
            f"--names needs {n_parts} different names, other than {listed(_TABLE_COLUMNS)}; "
            f"got {listed(options.names)}."
        )
    return options.names


def _check_new_column(source: Source, options: Namespace) -> None:
    header = (source.folder or source.table).schema.names
    if options.output and tidy(options.column).casefold() in (tidy(n).casefold() for n in header):
        raise InputError(
            f"The input has a column {options.column!r} already. Name the new one with --column."
        )


def _arguments(source: Source, options: Namespace) -> dict[str, Any]:
    """Read the arguments of `stratified_split` that have a value for each row."""
    table = source.table
    arguments = {"y": label_reader(source.columns("labels"), options, source.where).read(table)}
    if options.group:
        ids = _values.read_related(only(source.columns("group")), options.case, source.where)
        arguments["groups"] = ids.categories(table)
    if options.sensitive:
        groups = _values.read_sensitive(source.columns("sensitive"), options.case)
        arguments["sensitive_features"] = _values.group_frame(groups, table)
    return arguments


def _write(source: Source, result: SplitResult, names: list[Any], options: Namespace) -> None:
    """Write every row, in its order, with the name of its part."""
    part = np.empty(len(source.table), np.intp)
    for number, rows in enumerate(result.indices):
        part[rows] = number
    cells = pa.array(names).take(part)
    if source.folder is None:
        marked = source.rows.with_column(options.column, cells)
        write_rows(marked.chosen(np.arange(len(part))), options.output, source.format)
        return

    def batches(piece: Piece, first_row: int) -> Iterator[Rows]:
        for table in piece.batches():
            yield Rows(table).with_column(options.column, cells.slice(first_row, len(table)))
            first_row += len(table)

    pieces = source.folder.pieces
    by_piece = map(batches, pieces, np.cumsum([0, *(piece.n_rows for piece in pieces)]))
    if not writes_folder(options):
        write_rows(chain.from_iterable(by_piece), options.output, source.format)
        return
    with atomic(options.output) as folder:
        folder.mkdir()
        for number, own in enumerate(by_piece):
            write_part(own, folder / part_name(number))
