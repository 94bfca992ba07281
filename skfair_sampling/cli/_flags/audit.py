"""The flags of the command `audit`."""

import argparse

from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.cli._flags.shared import (
    LABEL_FORMS,
    SEVERAL,
    add_columns,
    add_files,
    add_label_forms,
)
from skfair_sampling.cli._flags.values import (
    share,
)

SUMMARY = "measure how labels or predictions differ between groups"
EXAMPLE = "predictions.csv --label hired --prediction predicted --sensitive sex"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    what = parser.add_argument_group("what is audited")
    add = what.add_argument
    either = what.add_mutually_exclusive_group(required=True)
    either.add_argument("--label", metavar="COLUMN", help="true classes")
    add_columns(either, "--labels", f"true labels, if a row can have several: {LABEL_FORMS}")
    add_label_forms(what)
    add(
        "--prediction",
        metavar="COLUMN",
        help="predicted classes or labels, or a column for each label as A,B,C or FIRST..LAST; "
        "with no predictions or scores, the labels are audited",
    )
    add_columns(what, "--score", "scores for the favourable class, or for each class or label")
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
    add_columns(whom, "--sensitive", f"the values that together form groups. {SEVERAL}", True)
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
    add_files(parser)
