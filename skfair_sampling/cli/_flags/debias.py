"""The flags of the command `debias`."""

import argparse

from skfair_sampling.cli._flags.shared import (
    SEVERAL,
    add_columns,
    add_files,
    add_resampling,
)

SUMMARY = "resize each group and class to the size it would have without bias"
EXAMPLE = "people.csv --label hired --sensitive sex --seed 0 -o fair.csv"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    parser.add_argument("--label", required=True, metavar="COLUMN", help="true classes")
    add_columns(parser, "--sensitive", f"the values that form groups. {SEVERAL}", True)
    parser.add_argument(
        "--strength",
        type=float,
        default=1.0,
        help="0 changes nothing, 1 balances, more over-corrects (default: 1)",
    )
    add_resampling(parser)
    add_files(parser)
