"""The command `split`."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.files import atomic
from skfair_sampling._core.messages import listed
from skfair_sampling._core.parameters import check_number
from skfair_sampling.cli._cells.columns import only
from skfair_sampling.cli._cells.label_sets import label_reader
from skfair_sampling.cli._cells.spellings import key_of
from skfair_sampling.cli._cells.values import Meaning, group_frame, read_sensitive
from skfair_sampling.cli._commands.ids import (
    Samples,
    part_column,
    part_keys,
    read_groups,
    report_title,
    row_namer,
)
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
_TABLE_COLUMNS = ("label", "object", "total")  # beside which the parts' names stand


def run(options: Namespace) -> int:
    """Give each row a part, and print each part's label counts."""
    seed, sizes = seed_of(options), _sizes(options)
    names = _part_names(options, len(sizes))
    check_destinations(options)
    wanted = {name: vars(options)[name] or [] for name in ("labels", "sensitive", "group")}
    wanted["id"] = [options.id] if options.id else []
    wanted["column"] = [options.column] if options.extend else []
    with stage("Reading"):
        source = read_source(wanted, options)
        column = _column_to_write(source, options)
        samples = Samples.read(source, options) if options.id else None
    options.name_row = row_namer(source, samples)
    with stage("Splitting"):
        arguments = _arguments(source, samples, names, options)
        result = stratified_split(sizes=sizes, random_state=seed, **arguments)
    part_of_row = result.parts if samples is None else result.parts[samples.of_row]
    if options.output:
        with stage("Writing"):
            _write(source, column, pa.array(names).take(part_of_row), options)
    save_report(options, report_title("Split", options), partial(result.to_html, names=names), seed)

    facts: dict[str, Any] = {"rows": len(part_of_row)}
    parts = {"part": names, "share": result.shares, "rows": np.bincount(part_of_row)}
    if samples is not None:
        facts["samples"], parts["samples"] = sum(result.sizes), result.sizes
    if result.n_groups is not None:
        parts["groups"] = result.n_groups
    if options.extend:
        facts["fixed"] = result.n_fixed
    facts |= {"deviation": result.deviation, "status": result.status, "seed": seed}
    tables = _label_tables(result, names) | {"parts": parts}
    present(options, facts, tables, more={"shortfalls": result.shortfalls})
    return 0


def _sizes(options: Namespace) -> list[float]:
    if options.folds is None:
        return options.sizes
    check_number("--folds", options.folds, 2, _MOST_FOLDS, integer=True)
    return [1 / options.folds] * options.folds


def _part_names(options: Namespace, n_parts: int) -> list[Any]:
    if not options.names:
        numbers = list(range(n_parts))
        return numbers if options.folds else _NAMES.get(n_parts, numbers)
    usable = set(map(key_of, options.names)) - {"", *_TABLE_COLUMNS}
    if not len(usable) == len(options.names) == n_parts:
        raise InputError(
            f"--names needs {n_parts} different names, other than {listed(_TABLE_COLUMNS)}; "
            f"got {listed(options.names)}."
        )
    return options.names


def _column_to_write(source: Source, options: Namespace) -> str:
    """Return the name of the column of parts, as the input spells it if it has one."""
    position = part_column(source.header, options)
    if position is None:
        return options.column
    if options.output and not options.extend:
        raise InputError(
            f"The input has a column {source.header[position]!r} already. To keep its parts and "
            "fill its blank cells, pass --extend. For a new split, name the new column with "
            "--column."
        )
    return source.header[position]


def _arguments(
    source: Source, samples: Samples | None, names: list[Any], options: Namespace
) -> dict[str, Any]:
    """Read the arguments of `stratified_split` that have a value for each row, or sample."""
    y = label_reader(source.columns("labels"), options, source.where, counts=True).read(
        source.table
    )
    fixed = _fixed(source, names) if options.extend else None
    if samples is not None:
        y = samples.labels(y, counts=True)
        fixed = None if fixed is None else samples.value_of_each(fixed, options.column)
        source = samples.as_source(["group", "sensitive"], options.case)
    arguments = {"y": y, "fixed": fixed}
    # The rows of a sample stay together anyway, and as one row its id would not repeat.
    if source.found["group"] != source.found["id"] or options.group_pattern:
        columns = source.columns("group")
        arguments["groups"] = read_groups(columns, source.table, options, source.where)
    if options.sensitive:
        sensitive = read_sensitive(source.columns("sensitive"), options.case)
        arguments["sensitive_features"] = group_frame(sensitive, source.table)
    return arguments


def _fixed(source: Source, names: list[Any]) -> IntArray:
    """Return the number of each row's part, and -1 where its cell is blank."""
    column = only(source.columns("column"))
    number_of = {key_of(name): number for number, name in enumerate(names)} | {"": -1}
    keys = part_keys(column)
    for cell, key in zip(column.distinct, keys, strict=True):
        if key not in number_of:
            raise InputError(
                f"{source.where(column, cell)} has {cell!r}, which is none of the parts "
                f"{listed(names)}. Give a size for each part that the file has, and name them in "
                "that order with --names."
            )
    return Meaning(column, [number_of[key] for key in keys]).array(source.table)


def _label_tables(result: SplitResult, names: list[Any]) -> dict[str, Any]:
    """Lay out each part's rows of each label, and its objects if the input counts them."""

    def table(heading: str, counts: IntArray) -> dict[str, Any]:
        order = np.argsort(-counts.sum(axis=0), kind="stable")
        columns = {heading: [result.labels[c] for c in order], "total": counts.sum(axis=0)[order]}
        return columns | dict(zip(map(str, names), counts[:, order], strict=True))

    if result.label_rows is None:
        return {"labels": table("label", result.label_counts)}
    return {
        "labels": table("label", result.label_rows),
        "objects": table("object", result.label_counts),
    }


def _write(source: Source, column: str, cells: pa.Array, options: Namespace) -> None:
    """Write every row, in its order, with the `cells` that name its part as `column`."""
    if source.folder is None:
        marked = source.rows.with_column(column, cells)
        write_rows(marked.chosen(np.arange(len(cells))), options.output, source.format)
        return

    def batches(piece: Piece, first_row: int) -> Iterator[Rows]:
        for table in piece.batches():
            yield Rows(table).with_column(column, cells.slice(first_row, len(table)))
            first_row += len(table)

    pieces = source.folder.pieces
    by_piece = map(batches, pieces, np.cumsum([0, *(piece.n_rows for piece in pieces)]))
    if not writes_folder(options):
        write_rows(chain.from_iterable(by_piece), options.output, source.format)
        return
    with atomic(options.output) as folder:
        folder.mkdir()
        for number, rows in enumerate(by_piece):
            write_part(rows, folder / part_name(number))
