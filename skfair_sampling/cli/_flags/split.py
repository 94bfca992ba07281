"""The flags of the command `split`."""

import argparse

from skfair_sampling.cli._flags.shared import (
    add_columns,
    add_drawing,
    add_files,
    add_label_sets,
    add_related,
    add_samples,
)
from skfair_sampling.cli._flags.values import number

SUMMARY = "divide the rows into parts that each get their share of every label"
EXAMPLE = "images.csv --labels findings --group patient --sizes 0.7 0.15 0.15 -o parts.csv"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    add = parser.add_argument
    add_label_sets(parser)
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
    add_columns(parser, "--sensitive", "also share out each label within the groups of these")
    add(
        "--names",
        nargs="+",
        metavar="NAME",
        help="of the parts (default: train test, or train valid test, or else numbers)",
    )
    add("--column", default="split", metavar="NAME", help="gets each row's part (default: split)")
    add(
        "--extend",
        action="store_true",
        help="keep the parts that this column has already, and fill its blank cells",
    )
    add_drawing(parser)
    add_files(parser)
