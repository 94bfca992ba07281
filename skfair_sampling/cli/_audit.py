"""The command `audit`: `evaluation.audit` on a file, and its verdict as the exit status."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import chain, compress
from typing import TYPE_CHECKING, Any

from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling.cli._flags import (
    SEVERAL,
    add_files,
    add_labels,
    add_list,
    add_related,
    by_column,
    check_label_forms,
    is_given,
    number,
    read_bins,
)
from skfair_sampling.cli._output import (
    in_flags,
    present,
    save_report,
    say,
    stage,
    table_text,
)
from skfair_sampling.exceptions import InputError

if TYPE_CHECKING:
    from skfair_sampling.cli._files import Source
    from skfair_sampling.evaluation import Audit, Verdict

SUMMARY = "measure how labels or predictions differ between groups"
EXAMPLE = "predictions.csv --label hired --prediction predicted --sensitive sex"
_EXIT_STATUS = {"passed": 0, "failed": 1, "inconclusive": 4}


def add_flags(parser: ArgumentParser) -> None:
    """Add the command's flags to its parser."""
    what = parser.add_argument_group("what is audited")
    add = what.add_argument
    either = what.add_mutually_exclusive_group()
    either.add_argument("--label", metavar="COLUMN", help="true classes, if there are any")
    add_labels(what, either)
    add(
        "--prediction",
        metavar="COLUMN",
        help="predicted classes or labels, or a column for each label as A,B,C or FIRST..LAST "
        "or LABEL=COLUMN,...; with no predictions or scores, the labels are audited",
    )
    add_list(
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
    add(
        "--top",
        type=_share,
        metavar="SHARE",
        help="select this share of the rows, by highest score, such as 0.1 or 10%%",
    )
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
    add_list(whom, "--sensitive", f"the values that together form groups. {SEVERAL}", required=True)
    add(
        "--each",
        action="store_true",
        help="also audit each sensitive column on its own, as is done with --judge or no labels",
    )
    add_list(whom, "--within", "compare inside each value of this, such as the job applied for")
    add_list(
        whom, "--bins", "cut a column of --sensitive into bands, as in age=25,40,62", "COLUMN=EDGES"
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
    add_related(whom, "count as one observation")
    add("--weight", metavar="COLUMN", help="how much each row counts, such as a survey's weights")
    add(
        "--missing",
        choices=["group", "exclude"],
        default="group",
        help="whether a blank sensitive value is a group, or rows with a blank in a named "
        "column are left out; a blank label beside a decision is just unknown (default: group)",
    )

    add = parser.add_argument_group(
        "limits",
        "Exit with 1 if two groups are shown to be outside a limit, with 0 if all are\n"
        "shown to be inside, and otherwise with 4.",
    ).add_argument
    for metric in GROUP_METRICS.values():
        words = metric.name.replace("_", " ")
        text = f"the {'least' if metric.is_ratio else 'greatest'} {words} between two groups"
        add(f"--{metric.limit.replace('_', '-')}", type=float, metavar="X", help=text)
    add(
        "--judge",
        nargs="+",
        metavar="COLUMN",
        help="hold only these columns of --sensitive to the limits, or a combination written as "
        "'sex & age' (default: all that are audited)",
    )
    add(
        "--pairs",
        choices=["all", "reference"],
        help="judge all pairs of groups, or each group against the reference (default: all)",
    )
    add(
        "--min-share",
        type=_share,
        metavar="SHARE",
        help="smaller groups are judged together as one, and alone can only fail (default: 0.02)",
    )
    add("--only-significant", action="store_true", help="exit with 0 in place of 4")
    add_files(parser)


def _share(text: str) -> float:
    """Read a share, written as 0.1 or as 10%."""
    return number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)


def run(options: Namespace) -> int:
    """Print the verdict, the findings and the figures. Return the verdict's exit status."""
    from dataclasses import replace

    from skfair_sampling.cli._files import read_source
    from skfair_sampling.evaluation import audit

    limits = {metric.limit: vars(options)[metric.limit] for metric in GROUP_METRICS.values()}
    has_limits = any(value is not None for value in limits.values())
    _check_flags(options, has_limits)
    pairings = _take_pairings(options)
    source = read_source(options)
    options.name_row = source.place
    with stage("Comparing"):
        result = audit(**_outcome_arguments(source, pairings), **_group_arguments(source))
        verdict = _verdict(result, limits, options) if has_limits else None
    result = replace(result, notes=tuple(in_flags(note, options) for note in result.notes))
    save_report(options, "Fairness audit", partial(result.to_html, verdict=verdict))
    _show(options, result, verdict)
    if verdict is None or (verdict.status == "inconclusive" and options.only_significant):
        return 0
    return _EXIT_STATUS[verdict.status]


def _check_flags(options: Namespace, has_limits: bool) -> None:
    """Refuse flags that have nothing to act on."""
    if not (options.label or options.labels or options.prediction or options.score):
        raise InputError("Name what to audit, with --label, --labels, --prediction or --score.")
    judging = ["--judge", "--pairs", "--min-share", "--only-significant"]
    if not has_limits and (idle := [flag for flag in judging if is_given(flag, options)]):
        raise InputError(
            f"{idle[0]} changes how a limit is judged, but none is set. Add one, such as "
            "--min-disparate-impact 0.8."
        )
    check_label_forms(options)


def _take_pairings(options: Namespace) -> dict[str, list[str]]:
    """Return the labels that --score and --prediction give as LABEL=COLUMN. Leave the columns."""
    pairings = {}
    for flag, texts in (("score", options.score), ("prediction", [options.prediction or ""])):
        terms = ",".join(texts).split(",")
        labels, equals, names = zip(*(term.rpartition("=") for term in terms), strict=True)
        # One-hot columns such as grade=a and grade=b have = in their own names, and one prefix.
        if all(equals) and len(set(labels)) == len(set(names)) == len(terms) > 1:
            pairings[flag], vars(options)[flag] = list(labels), list(names)
    return pairings


def _verdict(result: Audit, limits: dict[str, Any], options: Namespace) -> Verdict:
    """Hold the audit to the `limits`. The verdict's sentences name flags, and not arguments."""
    from dataclasses import replace

    from skfair_sampling.cli._cells import find_value

    names = [row["attribute"] for row in result.to_dict()["attributes"]] if options.judge else []
    judged = [find_value(text, names, "--judge") for text in options.judge or ()]
    given = {"attributes": judged or None, "pairs": options.pairs, "min_share": options.min_share}
    verdict = result.check(
        **limits, **{k: value for k, value in given.items() if value is not None}
    )
    return replace(
        verdict,
        limits=tuple(
            own | {"sentence": in_flags(own["sentence"], options)} for own in verdict.limits
        ),
        notes=tuple(in_flags(note, options) for note in verdict.notes),
    )


def _show(options: Namespace, result: Audit, verdict: Verdict | None) -> None:
    """Give the verdict and the findings first, then the figures."""
    from skfair_sampling._report.page import as_columns

    figures: dict[str, Any] = result.to_dict()
    more: dict[str, Any] = {name: own for name, own in figures.items() if isinstance(own, list)}
    facts = {name: value for name, value in figures.items() if name not in more}
    more["limits"] = []
    if verdict is not None:
        failed = (limit["metric"] for limit in verdict.limits if limit["status"] == "failed")
        facts |= {"failed": list(dict.fromkeys(failed)), "status": verdict.status}
        more |= verdict.to_dict() | {"notes": [*result.notes, *verdict.notes]}
        for limit in verdict.limits if options.json or not sys.stdout.isatty() else ():
            if limit["status"] != "passed":  # so that a log of standard error shows why
                say(limit["status"], limit["sentence"].partition(": ")[2])
    tables = {"Rates by group": more["groups"]} if "accuracy" in facts else {}
    if len(more["attributes"]) > 1:
        tables["Metrics by attribute"] = more["attributes"]
    texts = chain(  # which are laid out only if they are printed
        (f"{shown}\n" for shown in (verdict, result) if shown is not None),
        (table_text(as_columns(rows), title) for title, rows in tables.items()),
    )
    present(options, facts, {}, more, texts)


# What is audited


def _outcome_arguments(source: Source, pairings: dict[str, list[str]]) -> dict[str, Any]:
    """Return the arguments of `audit` that say what is audited.

    `pairings` has, for --score and --prediction, the labels that their columns were given to.
    """
    import pandas as pd

    from skfair_sampling.cli._cells import find_value, read_numbers, single

    options = source.options
    if options.labels:
        y_true, y_pred, known = _label_sets(source, pairings.get("prediction"))
    else:
        y_true, y_pred, known = _classes(source)
    scores = None
    if columns := [read_numbers(c, options.missing == "exclude") for c in source.columns("score")]:
        names = [column.name for column in columns]
        known = known or pairings.get("score", names)
        names = [find_value(text, known, "--score") for text in pairings.get("score", ())] or names
        scores = pd.DataFrame(dict(enumerate(column.array(source.table) for column in columns)))
        scores.columns = names
    weights = None
    if options.weight:
        weights = read_numbers(single(source.columns("weight"))).array(source.table)
    counted = [find_value(text, known, "--pos-label") for text in options.pos_label or ()]
    return {
        "y_true": y_true,
        "y_pred": y_pred,
        "y_score": scores,
        "sample_weight": weights,
        "threshold": options.threshold,
        "selection_rate": options.top,
        "greater_is_better": not options.low_is_better,
        "pos_label": counted[0] if len(counted) == 1 else counted or None,
        "metrics": options.metrics and ",".join(options.metrics).replace("-", "_").split(","),
    }


def _classes(source: Source) -> tuple[Any, Any, list[Any]]:
    """Return the true and the predicted classes, or None for each, and all that occur."""
    from skfair_sampling.cli._cells import check_classes, missing_as_none, read_values, single

    options = source.options
    flags = [flag for flag in ("label", "prediction") if source.found[flag]]
    columns = [missing_as_none(single(source.columns(flag))) for flag in flags]
    for column in columns:
        if_blank = "To leave such rows out, pass --missing exclude."
        check_classes(
            column,
            None if options.missing == "exclude" else if_blank,
            "To audit a number, pass it as --score.",
        )
    columns = read_values(columns, options.case)
    y = {flag: column.classes(source.table) for flag, column in zip(flags, columns, strict=True)}
    return y.get("label"), y.get("prediction"), [v for column in columns for v in column.values]


def _label_sets(source: Source, pairing: list[str] | None) -> tuple[Any, Any, list[Any]]:
    """Return the true and the predicted labels as frames, and the labels' names."""
    from dataclasses import replace

    from skfair_sampling._core.predictions import column_order
    from skfair_sampling.cli._cells import find_value, key_of, mark_missing
    from skfair_sampling.cli._labels import kept_labels, label_reader, with_the_same_labels

    options = source.options

    def read(flag: str) -> Any:
        columns = source.columns(flag)
        if options.missing == "exclude" and len(columns) > 1:  # the library drops those rows
            blanks = {
                key_of(cell) for own in columns for cell in compress(own.cells, mark_missing(own))
            }
            unknown = [*options.unknown, *blanks - set(map(key_of, options.absent))]
            columns = [replace(column, unknown=unknown) for column in columns]
        # --ignore waits until the true and the predicted labels are paired.
        return label_reader(columns, Namespace(**vars(options) | {"ignore": []}))[1](source.table)

    true, predicted = read("labels"), read("prediction") if options.prediction else None
    if len(source.found["prediction"]) == 1:
        true, predicted = with_the_same_labels(true, predicted, options)
    elif predicted is not None:
        if pairing:
            predicted.columns = [find_value(text, list(true), "--prediction") for text in pairing]
        if predicted.shape == true.shape:
            order = column_order(list(true), list(predicted), ("--labels", "--prediction"))
            predicted = predicted.iloc[:, order].set_axis(list(true), axis=1)
    if not (kept := kept_labels(list(true), options.ignore)):
        raise InputError("There are no labels. Check --labels, --label-sep and --ignore.")
    if predicted is not None and predicted.shape == true.shape:
        predicted = predicted.iloc[:, kept]
    return true.iloc[:, kept], predicted, [true.columns[i] for i in kept]


# Who is compared


def _group_arguments(source: Source) -> dict[str, Any]:
    """Return the arguments of `audit` that say who is compared."""
    import pandas as pd

    from skfair_sampling.cli import _cells
    from skfair_sampling.cli._ids import read_groups

    options, leaves_out = source.options, source.options.missing == "exclude"
    names = [_cells.tidy(source.schema.names[i]) for i in source.found["sensitive"]]
    bins = read_bins(options.bins, names)
    columns = {
        column.name: _cells.read_numbers(column, allow_missing=True)
        if column.name in bins
        else _cells.read_values([column], options.case)[0]
        for column in source.columns("sensitive")
    }

    def group(name: str, text: str, flag: str) -> Any:
        """Read a value of a sensitive column. A band goes by its name, or by a number in it."""
        return (
            _cells.key_of(text)
            if name in bins
            else _cells.find_value(text, columns[name].values, flag)
        )

    references, unprivileged = (
        {
            name: [group(name, text, flag) for text in dict.fromkeys(texts)]
            for name, texts in by_column(options.typed.get(flag, []), names, flag).items()
        }
        for flag in ("--reference", "--unprivileged")
    )
    for name, values in references.items():
        if len(set(values)) > 1:
            raise InputError(f"--reference names {len(values)} groups of {name!r}. Choose one.")
    intersections: bool | str | None = None  # the library's choice, which has each column
    if (options.label or options.labels or unprivileged) and len(names) > 1:
        intersections = not unprivileged if options.each or options.judge else "only"
    sensitive = [column.categories(source.table) for column in columns.values()]
    return {
        "sensitive_features": pd.concat(sensitive, axis=1),
        "bins": bins,
        "intersections": intersections,
        "reference": {name: values[0] for name, values in references.items()},
        "unprivileged": unprivileged or None,
        "within": _cells.frame_reader(source.columns("within"), options.case)(source.table),
        "groups": read_groups(source.columns("group"), source.table, options, leaves_out),
        "missing": options.missing,
    }
