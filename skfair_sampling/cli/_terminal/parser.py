"""The commands and their options."""

import argparse
from typing import Any

from skfair_sampling import __version__
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.cli._terminal.flags import Parser

_LABEL_FORMS = "one column of joined or listed labels, or several of 0 and 1"
_SEVERAL = "Name several with spaces or commas, or a run of them as FIRST..LAST."


def make_parser() -> argparse.ArgumentParser:
    """Build the parser."""
    parser = Parser(
        prog="skfair-sampling",
        description="Make training data fairer before a model sees it.",
        epilog="example: skfair-sampling select --help",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, example: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=summary,
            allow_abbrev=False,  # or a new flag could break a script that shortens an old one
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example:\n  skfair-sampling {name} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    command("demo", "show both samplers at work on generated data", "")
    _select(
        command(
            "select",
            "choose k rows whose label counts are as equal as possible",
            "train.csv --labels Label --k 3000 --seed 0 -o subset.csv",
        )
    )
    _debias(
        command(
            "debias",
            "resize each group and class to the size it would have without bias",
            "people.csv --label hired --sensitive sex --seed 0 -o fair.csv",
        )
    )
    _split(
        command(
            "split",
            "divide the rows into parts that each get their share of every label",
            "images.csv --labels findings --group patient --sizes 0.7 0.15 0.15 -o parts.csv",
        )
    )
    _audit(
        command(
            "audit",
            "measure how labels or predictions differ between groups",
            "predictions.csv --label hired --prediction predicted --sensitive sex",
        )
    )
    return parser


def _select(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _label_sets(parser)
    add(
        "-k",
        "--k",
        type=min_or_number,
        default=0.5,
        help="rows, a share, or min for the fewest that meet --min-count (default: 0.5)",
    )
    add(
        "-s",
        "--s",
        type=auto_or_number,
        default="auto",
        help="the fewest labels in total: a number, or from 0.0 to 1.0 a place in their "
        "feasible range (default: auto)",
    )
    add(
        "--objective",
        choices=["unfairness", "proportional", "representative"],
        default="unfairness",
        help="aim at equal counts (unfairness, the default), at many of each label "
        "(proportional), or at the data's own mix (representative)",
    )
    for flag, end in (("--min-count", "fewest"), ("--max-count", "most")):
        add(
            flag,
            nargs="+",
            type=label_and_number,
            default=[],
            metavar="[LABEL=]N",
            help=f"the {end} rows of each label, or of the one named: a number, or a share of "
            "the label's rows",
        )
    add(
        "--unlabelled",
        type=number,
        metavar="N",
        help="how many chosen rows have no label: a number, or a share of k",
    )
    add("--max-per-group", type=int, metavar="N", help="the most rows for each value of --group")
    add("--group", metavar="COLUMN", help="marks related rows, such as one patient's")
    add(
        "--max-copies",
        type=int,
        default=1,
        metavar="N",
        help="how often a row may appear; above 1, k may pass the number of rows (default: 1)",
    )
    add(
        "--random-share",
        type=float,
        default=0.0,
        metavar="SHARE",
        help="the share of the rows that is a plain random draw (default: 0)",
    )
    _columns(parser, "--sensitive", "balance each label within the groups of these")
    add("--priority", metavar="COLUMN", help="among equal rows, take the highest of this")
    add("--keep", metavar="COLUMN", help="a column with 1 for rows that must be chosen")
    add(
        "--work-limit",
        type=float,
        default=1.0,
        metavar="FACTOR",
        help="scale the solver's effort (default: 1)",
    )
    add("--time-limit", type=float, metavar="SECONDS", help="stop the solver by then")
    add("-v", "--verbose", action="store_true", help="print the solver's progress")
    _resampling(parser)
    _files(parser)


def _debias(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--label", required=True, metavar="COLUMN", help="true classes")
    _columns(parser, "--sensitive", f"the values that form groups. {_SEVERAL}", True)
    parser.add_argument(
        "--strength",
        type=float,
        default=1.0,
        help="0 changes nothing, 1 balances, more over-corrects (default: 1)",
    )
    _resampling(parser)
    _files(parser)


def _split(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    _label_sets(parser)
    either = parser.add_mutually_exclusive_group(required=True).add_argument
    either(
        "--sizes",
        nargs="+",
        type=number,
        metavar="SIZE",
        help="the parts' shares, which add up to 1, or their rows",
    )
    either("--folds", type=int, metavar="N", help="make N equal parts, numbered from 0")
    add(
        "--group",
        metavar="COLUMN",
        help="rows with one value of this, such as a patient, stay together",
    )
    _columns(parser, "--sensitive", "also share out each label within the groups of these")
    add(
        "--names",
        nargs="+",
        metavar="NAME",
        help="of the parts (default: train test, or train valid test, or else numbers)",
    )
    add("--column", default="split", metavar="NAME", help="the new column (default: split)")
    _drawing(parser)
    _files(parser)


def _audit(parser: argparse.ArgumentParser) -> None:
    what = parser.add_argument_group("what is audited")
    add = what.add_argument
    either = what.add_mutually_exclusive_group(required=True)
    either.add_argument("--label", metavar="COLUMN", help="true classes")
    _columns(either, "--labels", f"true labels, if a row can have several: {_LABEL_FORMS}")
    _label_forms(what)
    add(
        "--prediction",
        metavar="COLUMN",
        help="predicted classes or labels, or a column for each label as A,B,C or FIRST..LAST; "
        "with no predictions or scores, the labels are audited",
    )
    _columns(what, "--score", "scores for the favourable class, or for each class or label")
    add(
        "--threshold",
        nargs="+",
        type=float,
        metavar="X",
        help="a score of X or more is selected; give one X, or one for each score",
    )
    add("--top", type=share, metavar="SHARE", help="the highest scores are selected, such as 0.1")
    add(
        "--pos-label",
        metavar="CLASS",
        help="the favourable class (default: 1 or true, or else each class in turn)",
    )

    whom = parser.add_argument_group("who is compared")
    add = whom.add_argument
    _columns(whom, "--sensitive", f"the values that together form groups. {_SEVERAL}", True)
    add("--each", action="store_true", help="also audit each sensitive column on its own")
    add(
        "--bins",
        nargs="+",
        default=[],
        metavar="COLUMN=EDGES",
        help="cut a number into bands, as in age=25,40,62",
    )
    add(
        "--reference",
        nargs="+",
        metavar="COLUMN=VALUE",
        help="the group that the others are tested against (default: the largest)",
    )
    add(
        "--unprivileged",
        nargs="+",
        metavar="COLUMN=VALUE",
        help="measure this group against everyone else, with several values of a column pooled "
        "(default: the highest group against the lowest)",
    )
    add(
        "--group",
        metavar="COLUMN",
        help="rows with one value of this, such as a patient, are related",
    )
    add(
        "--missing",
        choices=["group", "exclude"],
        default="group",
        help="whether a blank sensitive value is a group, or rows with any blank in the named "
        "columns are left out (default: group)",
    )

    add = parser.add_argument_group(
        "exit with status 1 if a metric is undefined, or if"
    ).add_argument
    for metric in GROUP_METRICS.values():
        words = metric.name.replace("_", " ")
        text = (
            f"{words}, or its inverse, is below"
            if metric.is_ratio
            else f"the size of {words} is above"
        )
        add(f"--{metric.limit.replace('_', '-')}", type=float, metavar="X", help=f"{text} X")
    add(
        "--only-significant",
        action="store_true",
        help="count only the groups that differ from the reference beyond chance",
    )
    _files(parser)


def _columns(parser: Any, flag: str, text: str, required: bool = False) -> None:
    parser.add_argument(flag, nargs="+", default=[], metavar="COLUMN", required=required, help=text)


def _label_sets(parser: argparse.ArgumentParser) -> None:
    _columns(parser, "--labels", f"{_LABEL_FORMS}. {_SEVERAL}", required=True)
    _label_forms(parser)


def _label_forms(parser: Any) -> None:
    add = parser.add_argument
    add("--label-sep", metavar="TEXT", help="what joins labels (default: | or spaces)")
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
        help="cells of 0/1 columns that also mean no, such as '' or -1",
    )


def _drawing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, help="repeat a draw (default: a new seed, which is printed)")
    add(
        "-o",
        "--output",
        metavar="PATH",
        help="a .csv, .tsv or .jsonl file (or with .gz), a .parquet, .feather or .xlsx file, "
        "a folder if the input is one, or - for standard output; without it no rows are written",
    )


def _resampling(parser: argparse.ArgumentParser) -> None:
    _drawing(parser)
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="the Dask scheduler for a folder (default: a cluster on this machine)",
    )


def _files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        help="a CSV, TSV, JSON Lines, Excel, Parquet or Feather file (or one of them in gzip or "
        "zip), a folder of Parquet files, or - for standard input",
    )
    reading = parser.add_argument_group("reading and reporting")
    add = reading.add_argument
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
    add("--json", action="store_true", help="print the result as JSON")
    add("--report", metavar="FILE.html", help="also write a report with plots")
    add("--force", action="store_true", help="replace output that exists")
    add("--debug", action="store_true", help="show where in the code an error arose")


def line_number(text: str) -> int:
    """Read an int of at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"the first line is 1; got {text}")
    return int(text)


def share(text: str) -> float:
    """Read a share, written as 0.1 or as 10%."""
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def number(text: str) -> float:
    """Read an int or a float, which mean different things."""
    return int(text) if text.strip().lstrip("+-").isdigit() else float(text)


def auto_or_number(text: str) -> float | str:
    """Read "auto", an int or a float."""
    return "auto" if text.strip().lower() == "auto" else number(text)


def min_or_number(text: str) -> float | str:
    """Read "min", an int or a float."""
    return "min" if text.strip().lower() == "min" else number(text)


def label_and_number(text: str) -> tuple[str | None, float]:
    """Read LABEL=N, or N alone for every label."""
    label, equals, count = text.rpartition("=")
    return label if equals else None, number(count)
