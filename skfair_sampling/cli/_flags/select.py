"""The flags of the command `select`."""

import argparse

from skfair_sampling.cli._flags.shared import (
    add_columns,
    add_files,
    add_label_sets,
    add_related,
    add_resampling,
    add_samples,
)
from skfair_sampling.cli._flags.values import (
    auto_or_number,
    label_and_number,
    min_or_number,
    number,
)

SUMMARY = "choose k rows whose label counts are as equal as possible"
EXAMPLE = "train.csv --labels Label --k 3000 --seed 0 -o subset.csv"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    add = parser.add_argument
    add_label_sets(parser)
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
    add_related(parser, "count as one for --max-per-group")
    add_samples(parser)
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
    add_columns(parser, "--sensitive", "balance each label within the groups of these")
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
    add_resampling(parser)
    add_files(parser)
