"""Run an audit from a file, and show it."""

import sys
from argparse import Namespace
from functools import partial
from typing import Any

from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._report.page import Section
from skfair_sampling.cli._commands.audit.groups import read_whom
from skfair_sampling.cli._commands.audit.outcomes import read_what
from skfair_sampling.cli._formats.source import Source, read_source
from skfair_sampling.cli._formats.writing import check_destinations
from skfair_sampling.cli._terminal.messages import say, until_closed
from skfair_sampling.cli._terminal.output import present, save_report, stage
from skfair_sampling.evaluation import Audit, Verdict, audit
from skfair_sampling.exceptions import InputError

_EXIT_STATUS = {"passed": 0, "failed": 1, "inconclusive": 4}


def run(options: Namespace) -> int:
    """Print the verdict, the findings and the figures. Return the verdict's exit status."""
    limits = {metric.limit: vars(options)[metric.limit] for metric in GROUP_METRICS.values()}
    limits = {name: value for name, value in limits.items() if value is not None}
    _check_flags(options, bool(limits))
    if options.min_share is not None:
        limits["min_share"] = options.min_share
    check_destinations(options)
    wanted = {
        name: vars(options)[name] or [] for name in ("labels", "sensitive", "within", "group")
    }
    wanted["label"] = [options.label] if options.label else []
    wanted["prediction"] = [options.prediction] if options.prediction else []
    wanted["score"] = options.score
    with stage("Reading"):
        source, pairings = _read(wanted, options)
        arguments = read_what(source, pairings, options) | read_whom(source, options)
    with stage("Comparing"):
        result = audit(**arguments)
        verdict = result.check(**limits) if limits else None
    save_report(options, "Fairness audit", partial(result.to_html, verdict=verdict))
    _show(options, result, verdict)
    if verdict is None or (verdict.status == "inconclusive" and options.only_significant):
        return 0
    return _EXIT_STATUS[verdict.status]


def _read(wanted: dict[str, list[str]], options: Namespace) -> tuple[Source, dict[str, list[str]]]:
    """Read the input, and return the labels that --score and --prediction give as LABEL=COLUMN."""
    pairings = {}
    for option in ("score", "prediction"):
        terms = [term for text in wanted[option] for term in text.split(",")]
        labels, equals, names = zip(*(t.rpartition("=") for t in terms or [""]), strict=True)
        # One-hot columns such as grade=a and grade=b have = in their own names, and one prefix.
        if all(equals) and len(set(labels)) == len(set(names)) == len(terms) > 1:
            pairings[option], wanted[option] = list(labels), list(names)
    return read_source(wanted, options), pairings


def _check_flags(options: Namespace, has_limits: bool) -> None:
    """Refuse flags that have nothing to act on."""
    if not (options.label or options.labels or options.prediction or options.score):
        raise InputError("Name what to audit, with --label, --labels, --prediction or --score.")
    if not has_limits and (options.only_significant or options.min_share is not None):
        flag = "--only-significant" if options.only_significant else "--min-share"
        raise InputError(
            f"{flag} changes how a limit is judged, but none is set. Add one, such as "
            "--min-disparate-impact 0.8."
        )
    forms = options.label_sep, options.label_min, *options.ignore, *options.absent, *options.literal
    if not options.labels and any(value is not None for value in forms):
        raise InputError(
            "--label-sep, --label-min, --literal, --ignore and --absent are for several labels a "
            "row. Pass --labels in place of --label, or leave them out."
        )


def _show(options: Namespace, result: Audit, verdict: Verdict | None) -> None:
    """Give the verdict and the findings first, then the figures."""
    figures: dict[str, Any] = result.to_dict()
    more = {name: value for name, value in figures.items() if isinstance(value, list)}
    facts = {name: value for name, value in figures.items() if name not in more}
    more["limits"] = [] if verdict is None else list(verdict.limits)
    if verdict is not None:
        failed = (limit["metric"] for limit in verdict.limits if limit["status"] == "failed")
        facts |= {"failed": list(dict.fromkeys(failed)), "status": verdict.status}
        more["notes"] += verdict.notes
        for limit in verdict.limits if options.json or not sys.stdout.isatty() else ():
            if limit["status"] != "passed":  # so that a log of standard error shows why
                say(limit["status"], limit["sentence"].partition(": ")[2])
    if not options.json:
        with until_closed():
            print(*([] if verdict is None else [verdict]), result, sep="\n\n", end="\n\n")
    tables = {"Rates by group": more["groups"]} if "accuracy" in facts else {}
    if len(more["attributes"]) > 1:
        tables["Metrics by attribute"] = more["attributes"]
    sections = [
        Section(title, "", {name: [row[name] for row in rows] for name in rows[0]})
        for title, rows in tables.items()
    ]
    present(options, facts, {}, sections, more)
