"""The flags that several commands have."""

import argparse
from typing import Any

from skfair_sampling.cli._flags.values import (
    any_or_number,
    line_number,
    line_range,
    regular_expression,
)

LABEL_FORMS = "one column of joined or listed labels, or several of 0 and 1"
SEVERAL = "Name several with spaces or commas, or a run of them as FIRST..LAST."


def add_columns(parser: Any, flag: str, text: str, required: bool = False) -> None:
    """Add a flag that names several columns."""
    parser.add_argument(flag, nargs="+", default=[], metavar="COLUMN", required=required, help=text)


def add_label_sets(parser: argparse.ArgumentParser) -> None:
    """Add --labels, and the flags that say how its cells are written."""
    add_columns(parser, "--labels", f"{LABEL_FORMS}. {SEVERAL}", required=True)
    add_label_forms(parser)


def add_label_forms(parser: Any) -> None:
    """Add the flags that say how labels are written."""
    add = parser.add_argument
    add(
        "--label-sep",
        metavar="TEXT",
        help="what joins labels (default: |, or spaces between numbers)",
    )
    add(
        "--label-min",
        type=any_or_number,
        metavar="X",
        help="a key of a dict is a label if its value is X or more; 'any' takes every key",
    )
    add(
        "--literal",
        nargs="+",
        default=[],
        metavar="LABEL",
        help="words such as NA or none that are real labels",
    )
    add(
        "--ignore",
        nargs="+",
        default=[],
        metavar="LABEL",
        help="labels to leave out, such as 'No Finding'",
    )
    add(
        "--absent",
        nargs="+",
        default=[],
        metavar="VALUE",
        help="cells of 0/1 columns that also mean no, such as ''",
    )


def add_related(parser: Any, purpose: str) -> None:
    """Add --group and --group-pattern. `purpose` says what becomes of the related rows."""
    parser.add_argument(
        "--group",
        nargs="+",
        metavar="COLUMN",
        help=f"rows that share a value in any of these, such as a patient or a family, {purpose}",
    )
    parser.add_argument(
        "--group-pattern",
        type=regular_expression,
        metavar="REGEX",
        help=r"finds the id in the first column of --group, as 'patient\d+' does in a path",
    )


def add_samples(parser: argparse.ArgumentParser) -> None:
    """Add --id."""
    parser.add_argument(
        "--id",
        metavar="COLUMN",
        help="names each row's sample, in a file with a row for each label or box; samples are "
        "then counted in place of rows, and taken whole",
    )


def add_drawing(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that draws rows and writes them."""
    add = parser.add_argument
    add("--seed", type=int, help="repeat a draw (default: a new seed, which is printed)")
    add(
        "-o",
        "--output",
        metavar="PATH",
        help="a .csv, .tsv or .jsonl file (or with .gz), a .parquet, .feather or .xlsx file, "
        "a folder if the input is one, or - for standard output; without it no rows are written",
    )


def add_resampling(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a command that draws rows, from a file or a folder."""
    add_drawing(parser)
    parser.add_argument(
        "--part",
        nargs="+",
        metavar="NAME",
        help="in a file that is split, resample these parts, such as train, and pass the others "
        "through",
    )
    parser.add_argument(
        "--column", default="split", metavar="NAME", help="names each row's part (default: split)"
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="the Dask scheduler for a folder (default: a cluster on this machine)",
    )


def add_files(parser: argparse.ArgumentParser) -> None:
    """Add the input, and the flags for reading and reporting."""
    parser.add_argument(
        "input",
        help="a CSV, TSV, JSON Lines, Parquet or Feather file or a workbook (or one of them "
        "compressed), a folder of Parquet files, or - for standard input",
    )
    reading = parser.add_argument_group("reading and reporting")
    add = reading.add_argument
    add(
        "--format",
        metavar="SUFFIX",
        help="such as jsonl, xlsx or csv.gz, for an input whose name does not say (default: text)",
    )
    add(
        "--sep",
        help="what is between cells: a character, tab or whitespace (default: the header's)",
    )
    add("--encoding", default="utf-8", help="of a text file (default: utf-8)")
    either = reading.add_mutually_exclusive_group().add_argument
    either(
        "--no-header", action="store_true", help="the first line is data; columns are 1, 2, 3..."
    )
    either(
        "--header",
        type=line_number,
        metavar="LINE",
        help="the header's line (default: the first that has the columns you name)",
    )
    add(
        "--lines",
        type=line_range,
        metavar="FIRST..LAST",
        help="the lines that hold data, such as 3.. below a row of units, or ..80 above a footnote",
    )
    either = reading.add_mutually_exclusive_group().add_argument
    either("--no-quoting", action="store_true", help='read " as an ordinary character')
    either(
        "--quoting", action="store_true", help="a quoted cell may hold lines that look like rows"
    )
    add(
        "--sheet", metavar="NAME", help="of a workbook (default: the one with the columns you name)"
    )
    add(
        "--case",
        choices=["merge", "keep"],
        help="whether values such as Male and male are one or two (default: stop and ask)",
    )
    add(
        "--unknown",
        nargs="+",
        default=[],
        metavar="VALUE",
        help="cells of the named columns whose value is not known, such as -1, '?' or ''",
    )
    add("--json", action="store_true", help="print the result as JSON")
    add("--report", metavar="FILE.html", help="also write a report with plots")
    add("--force", action="store_true", help="replace output that exists")
    add("--debug", action="store_true", help="show where in the code an error arose")
