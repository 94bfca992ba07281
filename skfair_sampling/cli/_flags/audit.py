"""The flags of the command `audit`."""

import argparse

from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.cli._flags.shared import (
    LABEL_FORMS,
    SEVERAL,
    add_columns,
    add_files,
    add_label_forms,
    add_related,
)
from skfair_sampling.cli._flags.values import share

SUMMARY = "measure how labels or predictions differ between groups"
EXAMPLE = "predictions.csv --label hired --prediction predicted --sensitive sex"


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    what = parser.add_argument_group("what is audited")
    add = what.add_argument
    either = what.add_mutually_exclusive_group()
    either.add_argument("--label", metavar="COLUMN", help="true classes, if there are any")
    add_columns(either, "--labels", f"true labels, if a row can have several: {LABEL_FORMS}")
    add_label_forms(what)
    add(
        "--prediction",
        metavar="COLUMN",
        help="predicted classes or labels, or a column for each label as A,B,C or FIRST..LAST "
        "or LABEL=COLUMN,...; with no predictions or scores, the labels are audited",
    )
    add_columns(
        what,
        "--score",
        "scores for the class that is counted, or for each class or label, by name or as "
        "LABEL=COLUMN; with no labels, any number such as pay",
    )
    add(
        "--low-is-better",
        action="store_true",
        help="a low score means the class that is counted, as for a risk; it is then the scores "
        "of X or less, or the lowest, that are selected",
    )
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
        nargs=1,
        metavar="CLASS",
        help="the class that is counted; repeat it to count several as one (default: 1 or true, "
        "or else each class in turn)",
    )
    add(
        "--metrics",
        nargs="+",
        metavar="NAME",
        help="test and report only these, such as selection_rate true_positive_rate",
    )

    whom = parser.add_argument_group("who is compared")
    add = whom.add_argument
    add_columns(whom, "--sensitive", f"the values that together form groups. {SEVERAL}", True)
    add(
        "--each",
        action="store_true",
        help="also audit each sensitive column on its own, as is done with no labels",
    )
    add_columns(whom, "--within", "compare inside each value of this, such as the job applied for")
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
        help="the group that the others are tested against (default: the most selected)",
    )
    add(
        "--unprivileged",
        nargs="+",
        metavar="COLUMN=VALUE",
        help="measure this group against everyone else, with several values of a column pooled "
        "(default: every pair of groups)",
    )
    add_related(whom, "count as one draw")
    add(
        "--missing",
        choices=["group", "exclude"],
        default="group",
        help="whether a blank sensitive value is a group, or rows with a blank in a named "
        "column are left out; a blank label beside a decision is just unknown (default: group)",
    )

    add = parser.add_argument_group(
        "limits",
        "Exit with 1 if two groups are outside a limit and differ beyond chance, with 0 if all "
        "are shown to be inside, and otherwise with 4.",
    ).add_argument
    for metric in GROUP_METRICS.values():
        words = metric.name.replace("_", " ")
        text = f"the {'least' if metric.is_ratio else 'greatest'} {words} between two groups"
        add(f"--{metric.limit.replace('_', '-')}", type=float, metavar="X", help=text)
    add(
        "--min-share",
        type=share,
        metavar="SHARE",
        help="a smaller group can fail a limit, but cannot cause exit status 4 (default: 0.02)",
    )
    add("--only-significant", action="store_true", help="exit with 0 in place of 4")
    add_files(parser)
