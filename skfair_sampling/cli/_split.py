"""The command `split`: a stratified split, as a new column of the file."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from skfair_sampling.cli._flags import (
    SEVERAL,
    add_drawing,
    add_files,
    add_labels,
    add_list,
    add_related,
    add_samples,
    check_label_forms,
    number,
    read_bins,
    seed_of,
)
from skfair_sampling.cli._output import in_flags, present, save_report, say, stage
from skfair_sampling.exceptions import InputError

if TYPE_CHECKING:
    from skfair_sampling.cli._files import Source
    from skfair_sampling.cli._ids import Samples
    from skfair_sampling.model_selection import SplitResult

SUMMARY = "divide the rows into parts that each get their share of every label"
EXAMPLE = "images.csv --labels findings --group patient --sizes 0.7 0.15 0.15 -o parts.csv"
_MOST_FOLDS = 1_000_000
_NAMES = {2: ["train", "test"], 3: ["train", "valid", "test"]}
_TABLE_COLUMNS = ("label", "object", "total")  # beside which the parts' names stand


def add_flags(parser: ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    add = parser.add_argument
    what = parser.add_mutually_exclusive_group(required=True)
    add_list(what, "--label", f"columns that each have one class a row, or a number. {SEVERAL}")
    add_labels(parser, what)
    add("--counts", action="store_true", help="whole numbers in columns of --labels count objects")
    add_list(
        parser,
        "--bins",
        "cut the numbers of --label into N bands with about as many rows each, or at edges, as in "
        "age=25,40,62",
        "N|COLUMN=EDGES",
    )
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either(
        "--sizes",
        nargs="+",
        type=number,
        metavar="SIZE",
        help="the parts' shares, which add up to 1, or their rows",
    )
    either("--folds", type=int, metavar="N", help="make N equal parts, numbered from 0")
    add_related(parser, "stay together")
    add_samples(parser)
    add(
        "--independent",
        action="store_true",
        help="the rows are unrelated. Without this, --group or --id, a column that looks like "
        "repeated ids stops the command, and equal rows stay together if most rows are distinct",
    )
    add_list(parser, "--sensitive", "also share out each label within the groups of these")
    add(
        "--names",
        nargs="+",
        metavar="NAME",
        help="of the parts (default: train test, or train valid test, or else numbers)",
    )
    add(
        "--extend",
        action="store_true",
        help="keep the parts that --column has already, and fill its blank cells",
    )
    add_drawing(parser)
    add_files(parser)


def run(options: Namespace) -> int:
    """Give each row a part, and print each part's label counts."""
    from dataclasses import replace

    import numpy as np

    from skfair_sampling.cli._files import read_source
    from skfair_sampling.cli._ids import Samples
    from skfair_sampling.model_selection import stratified_split

    _check_flags(options)
    seed, sizes = seed_of(options), options.sizes or [1 / options.folds] * options.folds
    names = _part_names(options, len(sizes))
    source = read_source(options)
    if source.found["column"] and options.output and not options.extend:
        raise InputError(
            f"The input has a column {options.column!r} already. To keep its parts and fill its "
            "blank cells, pass --extend. For a new split, name the new column with --column."
        )
    samples = Samples(source) if options.id else None
    with stage("Splitting"):
        arguments = _arguments(source, samples, names)
        result = stratified_split(sizes=sizes, random_state=seed, **arguments)
    result = replace(result, shortfalls=tuple(in_flags(own, options) for own in result.shortfalls))
    part_of_row = result.parts if samples is None else result.parts[samples.of_row]
    if options.output:
        _write(source, names, part_of_row)
    save_report(options, "Split", partial(result.to_html, names=names), seed)

    facts: dict[str, Any] = {"rows": len(part_of_row)}
    parts = {"part": names, "share": result.shares, "rows": np.bincount(part_of_row)}
    if samples is not None:
        facts["samples"], parts["samples"] = sum(result.sizes), result.sizes
    if result.n_groups is not None:
        parts["groups"] = result.n_groups
    if result.n_groups is not None and not (options.group or options.id):
        facts["copies"] = len(part_of_row) - sum(result.n_groups)
        if result.deviation and result.shortfalls:
            say("note", "Equal rows count as related. If they are not, pass --independent.")
    if options.extend:
        facts["fixed"] = result.n_fixed
    facts |= {"deviation": result.deviation, "status": result.status, "seed": seed}
    tables = _label_tables(result, names) | {"parts": parts}
    present(options, facts, tables, more={"shortfalls": result.shortfalls})
    return 0


def _check_flags(options: Namespace) -> None:
    if options.folds is not None and not 2 <= options.folds <= _MOST_FOLDS:
        raise InputError(f"--folds must be from 2 to {_MOST_FOLDS:,}; got {options.folds}.")
    if options.independent and (options.group or options.id):
        raise InputError("--independent denies what --group and --id say. Leave it out.")
    if options.bins and not options.label:
        raise InputError("--bins cuts a number. Name its column with --label, and not --labels.")
    check_label_forms(options)


def _part_names(options: Namespace, n_parts: int) -> list[Any]:
    from skfair_sampling.cli._cells import key_of

    if not options.names:
        numbers = list(range(n_parts))
        return numbers if options.folds else _NAMES.get(n_parts, numbers)
    usable = set(map(key_of, options.names)) - {"", *_TABLE_COLUMNS}
    if not len(usable) == len(options.names) == n_parts:
        raise InputError(
            f"--names needs {n_parts} different names, other than {', '.join(_TABLE_COLUMNS)}; "
            f"got {options.names}."
        )
    return options.names


def _arguments(source: Source, samples: Samples | None, names: list[Any]) -> dict[str, Any]:
    """Read the arguments of `stratified_split` that have a value for each row, or sample."""
    from skfair_sampling.cli._cells import frame_reader
    from skfair_sampling.cli._ids import fixed_parts, read_groups, undeclared_groups
    from skfair_sampling.cli._labels import label_reader

    options, y, bins = source.options, None, None
    if options.labels:
        y = label_reader(source.columns("labels"), options, counts=True)[1](source.table)
    fixed = fixed_parts(source, names) if options.extend else None
    if samples is not None:
        y = None if y is None else samples.labels(y, counts=True)
        fixed = None if fixed is None else samples.value_of_each(fixed, options.column)
        source = samples.as_source("label", "group", "sensitive")
    if options.label:
        y, bins = _classes(source)
    options.name_row, groups = source.place, None
    # The rows of a sample stay together anyway, and as one row its id would not repeat.
    if source.found["group"] != source.found["id"] or options.group_pattern:
        groups = read_groups(source.columns("group"), source.table, options)
    elif not (options.id or options.independent):
        groups = undeclared_groups(source, fixed)
    sensitive = frame_reader(source.columns("sensitive"), options.case)(source.table)
    return {
        "bins": bins,
        "y": y,
        "fixed": fixed,
        "groups": groups,
        "sensitive_features": sensitive,
    }


def _classes(source: Source) -> tuple[Any, dict[str, Any] | None]:
    """Read the columns of --label, and return them with the bands for those that are numbers."""
    import pandas as pd

    from skfair_sampling.cli import _cells

    options, columns = source.options, source.columns("label")
    names = [column.name for column in columns]
    if len(options.bins) == 1 and options.bins[0].isdigit():
        numeric = [own.name for own in columns if any(map(_cells.as_number, own.values))]
        bins: dict[str, Any] = dict.fromkeys(numeric or names, int(options.bins[0]))
    else:
        bins = read_bins(options.bins, names)

    def read(column: _cells.Column) -> pd.Series:
        if column.name in bins:
            return pd.Series(
                _cells.read_numbers(column, True).array(source.table), name=column.name
            )
        _cells.check_classes(column, "", "To cut it into bands, pass --bins 5.")
        (column,) = _cells.read_values([column], options.case)
        return (column.categories if len(columns) > 1 else column.classes)(source.table)

    y = pd.concat(map(read, columns), axis=1)
    return y if bins else y.squeeze(axis=1), bins or None


def _label_tables(result: SplitResult, names: list[Any]) -> dict[str, Any]:
    """Lay out each part's rows of each label, and its objects if the input counts them."""

    def table(heading: str, counts: Any) -> dict[str, Any]:
        order = (-counts.sum(axis=0)).argsort(kind="stable")
        columns = {heading: [result.labels[c] for c in order], "total": counts.sum(axis=0)[order]}
        return columns | dict(zip(map(str, names), counts[:, order], strict=True))

    if result.label_rows is None:
        return {"labels": table("label", result.label_counts)}
    return {
        "labels": table("label", result.label_rows),
        "objects": table("object", result.label_counts),
    }


def _write(source: Source, names: list[Any], part_of_row: Any) -> None:
    """Write every row, in its order, with the name of its part."""
    import pyarrow as pa

    from skfair_sampling.cli._files import write_rows

    column = next((source.schema.names[i] for i in source.found["column"]), source.options.column)
    cells = pa.array(names).take(part_of_row)

    def with_parts(piece: Any) -> Iterator[Any]:
        nonlocal cells
        for rows in piece.batches():
            yield rows.with_column(column, cells[: len(rows)])
            cells = cells[len(rows) :]

    write_rows(source, map(with_parts, source.pieces))
