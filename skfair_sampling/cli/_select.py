"""The command `select`: Fairer Coverage, from a file to a file."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from skfair_sampling.cli._flags import (
    add_files,
    add_labels,
    add_list,
    add_related,
    add_resampling,
    add_samples,
    number,
    seed_of,
)
from skfair_sampling.cli._output import present, save_report
from skfair_sampling.exceptions import InputError

SUMMARY = "choose k rows whose label counts are as equal as possible"
EXAMPLE = "train.csv --labels Label --k 3000 --seed 0 -o subset.csv"
_PASSED_ON = (
    "objective",
    "unlabelled",
    "max_per_group",
    "max_copies",
    "random_share",
    "work_limit",
    "time_limit",
    "verbose",
)


def add_flags(parser: ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    add = parser.add_argument
    add_labels(parser)
    add(
        "-k",
        "--k",
        type=partial(number, word="min"),
        default=0.5,
        help="how many rows: a whole number, a share such as 0.1 or 1.0, or min for the fewest "
        "that meet --min-count (default: 0.5)",
    )
    add(
        "-s",
        "--s",
        type=partial(number, word="auto"),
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
            type=_label_and_number,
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
    add_related(parser, "share the limit of --max-per-group")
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
    add_list(parser, "--sensitive", "balance each label within the groups of these")
    add(
        "--priority",
        metavar="COLUMN",
        help="among rows with the same labels, take the highest of this",
    )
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


def _label_and_number(text: str) -> tuple[str | None, float]:
    """Read LABEL=N, or N alone for every label."""
    label, equals, count = text.rpartition("=")
    return label if equals else None, number(count)


def run(options: Namespace) -> int:
    """Choose the rows, and print the label counts, the status and the gap."""
    from skfair_sampling._report.text import text_of
    from skfair_sampling.cli._resampling import resample
    from skfair_sampling.coverage import FairerCoverageSampler

    if (options.max_per_group is None) != (options.group is None):
        raise InputError(
            "--max-per-group and --group go together, as in --max-per-group 1 --group patient. "
            "Pass both, or neither."
        )
    if options.id and options.max_copies > 1:
        raise InputError(
            "--max-copies does not go with --id: the copies of a sample would share its id, and "
            "read as one sample with more rows. Leave out --max-copies."
        )
    passed = {name: vars(options)[name] for name in _PASSED_ON}
    sampler = FairerCoverageSampler(options.k, options.s, random_state=seed_of(options), **passed)
    counts = resample(sampler, partial(_readers, sampler, options), options)

    result = sampler.result_
    order = (-result.available_counts).argsort(kind="stable")
    table: dict[str, Any] = {
        "label": [result.labels[label] for label in order],
        "before": result.available_counts[order],
        "after": result.label_counts[order],
        **{f"after, {text_of(g, 200)}": own[order] for g, own in result.group_counts.items()},
    }
    facts = {
        "rows_before": result.available_rows,
        "rows_after": sampler.k_,
        **counts,
        "unlabelled_before": result.available_unlabelled_rows,
        "unlabelled_after": result.unlabelled_rows,
        "labels_per_row_before": result.available_labels_per_row,
        "labels_per_row_after": result.labels_per_row,
        "s": sampler.s_,
    }
    for name in ("status", "unfairness", "objective_value", "bound", "gap"):
        facts[name] = getattr(result, name)
    save_report(options, "Selection", result.to_html, sampler.random_state)
    facts["seed"] = sampler.random_state
    more = {"gap_per_pair": result.gap_per_pair, "findings": result.findings}
    present(options, facts, {"labels": table}, more, [f"{result}\n"])
    return 0


def _readers(sampler: Any, options: Namespace, columns: Any) -> dict[str, Any]:
    """Say how to read the sampler's arguments, and give it the limits by the labels' own names."""
    from skfair_sampling.cli._cells import frame_reader, read_marks, read_numbers, single
    from skfair_sampling.cli._ids import read_groups
    from skfair_sampling.cli._labels import label_reader

    names, read_labels = label_reader(columns("labels"), options)
    sampler.set_params(
        **{name: _counts(options, name, names) for name in ("min_count", "max_count")}
    )
    readers: dict[str, Any] = {"y": read_labels}
    if options.group or options.group_pattern:
        readers["groups"] = partial(read_groups, columns("group"), options=options)
    if options.sensitive:
        readers["sensitive_features"] = frame_reader(columns("sensitive"), options.case)
    if options.priority:
        readers["priority"] = read_numbers(single(columns("priority"))).array
    if options.keep:
        (marks,) = read_marks([single(columns("keep"))])
        readers["keep"] = marks.with_values(map(bool, marks.values)).array
    return readers


def _counts(options: Namespace, name: str, labels: list[Any]) -> Any:
    """Turn terms such as ``100 Hernia=50`` into the sampler's number, or its dict by label."""
    from skfair_sampling.cli._cells import find_value

    flag = f"--{name.replace('_', '-')}"
    limits: dict[Any, float] = {}
    for label, count in vars(options)[name]:
        key = None if label is None else find_value(label, labels, flag)
        if limits.setdefault(key, count) != count:
            what = "all labels" if key is None else repr(key)
            raise InputError(f"{flag} gives {what} both {limits[key]} and {count}. Choose one.")
    for_all = limits.pop(None, None)
    if limits and for_all is not None:
        return dict.fromkeys(labels, for_all) | limits
    return limits or for_all
