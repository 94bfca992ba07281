"""Run an audit from a file, and show it."""

from argparse import Namespace
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling import metrics
from skfair_sampling._core.inputs.parameters import check_number
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._report.glossary import meaning_of
from skfair_sampling._report.page import Section
from skfair_sampling._report.text import joined
from skfair_sampling.cli._cells import values as _values
from skfair_sampling.cli._cells.columns import only
from skfair_sampling.cli._commands.audit.groups import (
    Division,
    attributes_of,
    read_divisions,
    without_missing,
)
from skfair_sampling.cli._commands.audit.limits import Measured, Verdict, judge, read_limits
from skfair_sampling.cli._commands.audit.outcomes import read_outcomes
from skfair_sampling.cli._formats.source import read_source
from skfair_sampling.cli._formats.writing import check_destinations
from skfair_sampling.cli._terminal.messages import say
from skfair_sampling.cli._terminal.output import facts_section, present, records, stage, write_page
from skfair_sampling.evaluation import Audit
from skfair_sampling.evaluation._audit.function import audit_attributes
from skfair_sampling.evaluation._audit.layout import table_sections
from skfair_sampling.evaluation._audit.subject import Subject
from skfair_sampling.evaluation._audit.tables import MAX_CELLS
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._table import tabulate

_CONFIDENCE = 0.95
_OF_LABELS = ("group", "class", "size", "base_rate")
_MESSAGES = {"failed": "failed", "unproven": "warning"}  # how each kind of verdict is announced


class _Decisions(NamedTuple):
    """Truth and decisions as the metrics take them. With no decisions, the truth twice."""

    y: tuple[Any, Any]
    pos_label: Any
    classes: list[Any]  # the user's names for the classes that the metrics will report


def run(options: Namespace) -> int:
    """Print the findings, the rates and the metrics. Return 1 if a limit fails."""
    has_decisions = _check_flags(options)
    limits = read_limits(options, has_decisions)
    check_destinations(options)
    wanted = {name: vars(options)[name] for name in ("labels", "sensitive", "score")}
    for name in ("label", "prediction", "group"):
        wanted[name] = [vars(options)[name]] if vars(options)[name] else []
    with stage("Reading"):
        everything = read_source(wanted, options)
        source, left_out = without_missing(everything, options)
        subject, pos_label, y = read_outcomes(source, options)
        divisions = read_divisions(source, options)
        related = None
        if options.group:
            ids = _values.read_related(only(source.columns("group")), options.case, source.where)
            related = ids.categories(source.table)
    with stage("Comparing"):
        result = _audit(subject, divisions, related, pos_label, options)
        decisions = _decisions(subject, y, pos_label)
        measured = [_measure(division, decisions, has_decisions) for division in divisions]
        values = [own.values() for own in measured]
    sure = result.disparities if result and options.only_significant else None
    verdicts = [
        judge(limit, *pair, sure) for limit in limits for pair in zip(measured, values, strict=True)
    ]

    facts: dict[str, Any] = {"rows": len(source.table)}
    if options.missing == "exclude":
        facts["rows_left_out"] = len(everything.table) - len(source.table)
    facts["favourable"] = subject.names[0] if len(subject.names) == 1 else None
    facts |= values[0]
    if has_decisions:
        facts["accuracy"] = measured[0].table.accuracy
        facts["macro_f1"] = metrics.macro_f1(*decisions.y)
    failed = list(dict.fromkeys(v.metric for v in verdicts if v.kind == "failed"))
    if limits:
        facts["failed"] = failed
    if len(subject.names) > 1:
        kind = "label" if options.labels else "class"
        say("note", f"Each metric is that of the worst {kind}. To choose one, pass --pos-label.")
    for verdict in verdicts:
        if verdict.kind in _MESSAGES:
            say(_MESSAGES[verdict.kind], verdict.sentence)

    tables = {"groups": _group_table(divisions[0], decisions, has_decisions)}
    if options.each:
        names = [division.attribute.name for division in divisions]
        tables["attributes"] = {"attribute": names} | {
            n: [own[n] for own in values] for n in values[0]
        }
    if result:
        result = replace(result, notes=(*result.notes, *left_out))
    _show(options, result, verdicts, facts, tables, has_decisions)
    return 1 if failed else 0


def _check_flags(options: Namespace) -> bool:
    """Refuse flags that contradict each other. Tell whether there are decisions to audit."""
    sources = {
        "--prediction": options.prediction,
        "--threshold": options.threshold,
        "--top": options.top,
    }
    given = [flag for flag, value in sources.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"{joined(given)} each say who is selected. Pass only one of them.")
    if given and not options.prediction and not options.score:
        raise InputError(f"{given[0]} turns scores into decisions. Name their column with --score.")
    if options.top is not None:
        check_number("--top", options.top, 0, 1, exclusive=True)
    if options.label and (options.label_sep is not None or options.ignore or options.absent):
        raise InputError(
            "--label-sep, --ignore and --absent are for several labels a row. Pass --labels in "
            "place of --label, or leave them out."
        )
    return bool(given)


def _audit(
    subject: Subject, divisions: list[Division], related: Any, pos_label: Any, options: Namespace
) -> Audit | None:
    """Run the library's audit. Past its limit, the metrics can still be given alone."""
    attributes = attributes_of(divisions)
    n_cells = len(subject.names) * sum(len(attribute.groups) for attribute in attributes)
    needs_tests = options.only_significant or options.group or options.score or options.reference
    if n_cells > MAX_CELLS and not needs_tests:
        say(
            "warning",
            f"{n_cells:,} groups and classes are too many for intervals and tests; the limit is "
            f"{MAX_CELLS:,}. Cut numbers into bands with --bins, or pass --pos-label.",
        )
        return None
    return audit_attributes(subject, attributes, related, _CONFIDENCE, pos_label)


def _decisions(subject: Subject, y: tuple[Any, Any], pos_label: Any) -> _Decisions:
    if subject.thresholds is None:
        return _Decisions((y[0], y[0] if y[1] is None else y[1]), pos_label, subject.names)
    pairs = [(label.truth, label.decisions) for label in subject.labels()]
    truth, decided = (np.column_stack(side) for side in zip(*pairs, strict=True))
    if len(pairs) == 1:
        return _Decisions((truth[:, 0], decided[:, 0]), True, subject.names)
    return _Decisions((truth, decided), None, subject.names)


def _measure(division: Division, decisions: _Decisions, has_decisions: bool) -> Measured:
    def table(unprivileged: Any) -> Any:
        counted = tabulate(*decisions.y, division.groups, decisions.pos_label, unprivileged)
        return replace(counted, classes=decisions.classes)

    whole = table(None)
    compared = table(division.unprivileged) if division.unprivileged else whole
    return Measured(division, whole, compared, has_decisions)


def _group_table(division: Division, decisions: _Decisions, has_decisions: bool) -> dict[str, Any]:
    table: dict[str, Any] = metrics.group_table(
        *decisions.y, sensitive_features=division.groups, pos_label=decisions.pos_label
    )
    table["class"] = decisions.classes * len(division.attribute.groups)
    return table if has_decisions else {name: table[name] for name in _OF_LABELS}


def _show(
    options: Namespace,
    result: Audit | None,
    verdicts: list[Verdict],
    facts: dict[str, Any],
    tables: dict[str, Any],
    has_decisions: bool,
) -> None:
    """Give the verdicts and findings first, then the figures."""
    sentences = [f"{v.kind.capitalize()}: {v.sentence}" for v in verdicts]
    limits = [Section("Pass or fail", "", points=sentences)] if verdicts else []
    by_attribute = (
        [Section("Metrics by attribute", "", tables["attributes"], level=3)] if options.each else []
    )
    by_group = [Section("Rates by group", "", tables["groups"], level=3)]
    more: dict[str, Any] = {"limits": [verdict._asdict() for verdict in verdicts]}
    if options.report:
        page = [*limits, *by_group, *by_attribute, facts_section(facts)]
        if result:
            findings, *rest, method = result._sections()
            page = [findings, *limits, *rest, *by_attribute, facts_section(facts), method]
        explained = [name for name in facts if name in (*GROUP_METRICS, "accuracy", "macro_f1")]
        meanings = result._meanings() if result else {}
        meanings |= {name.replace("_", " "): meaning_of(name) for name in explained}
        write_page(options, "Fairness audit", page, meanings)

    text = by_group
    if result and options.json:
        more |= {"findings": result.findings, "notes": result.notes}
        more |= {name: records(getattr(result, name)) for name in ("rates", "disparities")}
    elif result:
        text = result._summary()
        headline = "selection_rate" if has_decisions else "base_rate"
        for metric in (headline, "roc_auc"):
            text += table_sections(result.rates, result.disparities, result._columns, metric)
        text += by_group * has_decisions
    present(options, facts, tables, [*text, *by_attribute], more)
