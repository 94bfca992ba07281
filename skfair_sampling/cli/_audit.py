"""The command `audit`."""

import math
from argparse import Namespace
from typing import Any

from skfair_sampling import metrics
from skfair_sampling._core.parameters import check_number, listed, suggest
from skfair_sampling.cli import _values
from skfair_sampling.cli._columns import only
from skfair_sampling.cli._messages import say
from skfair_sampling.cli._names import find_all, tidy
from skfair_sampling.cli._output import facts_section, present, stage, write_page
from skfair_sampling.cli._parser import THRESHOLDS
from skfair_sampling.cli._source import read_source
from skfair_sampling.cli._writing import check_destinations
from skfair_sampling.evaluation import SelectionRateDisplay
from skfair_sampling.evaluation._glossary import meaning_of
from skfair_sampling.evaluation._report import Figure, Section

_OF_LABELS = ("group", "class", "size", "base_rate")


def run(options: Namespace) -> int:
    """Print the group table and the metrics. Return 1 if one passes its threshold."""
    check_destinations(options)
    wanted = {"label": [options.label], "sensitive": options.sensitive}
    if options.prediction:
        wanted["prediction"] = [options.prediction]
    with stage("Reading"):
        source = read_source(wanted, options)
        columns = [only(source.columns(o)) for o in wanted if o != "sensitive"]
        classes = _values.read_classes(columns, options.case, source.where)
        groups = _values.read_sensitive(source.columns("sensitive"), options.case)
    _check_shared(classes)
    y = classes[0].categories(source.table), classes[-1].categories(source.table)
    known = [value for meaning in classes for value in meaning.values]
    shared = {
        "sensitive_features": _values.group_frame(groups, source.table),
        "pos_label": options.pos_label and _typed(options.pos_label, known, "--pos-label"),
    }
    table = metrics.group_table(*y, **shared)
    focus = shared | {"unprivileged": _unprivileged(options.unprivileged, groups)}

    values = {"statistical_parity": metrics.statistical_parity(*y, **focus)}
    if len(set(table["class"])) <= 2:
        values["disparate_impact"] = metrics.disparate_impact(*y, **focus)
    if len(set(table["class"])) > 1:
        say("note", "Each metric is that of the worst class. To choose one, pass --pos-label.")
    if options.prediction:
        values |= {
            "equal_opportunity": metrics.equal_opportunity(*y, **focus),
            "equalized_odds": metrics.equalized_odds(*y, **focus),
            "zero_one_loss_difference": metrics.zero_one_loss_difference(
                *y, sensitive_features=shared["sensitive_features"]
            ),
            "accuracy": 1 - table["error_rate"] @ table["size"] / table["size"].sum(),
            "macro_f1": metrics.macro_f1(*y),
        }
    else:
        table = {name: table[name] for name in _OF_LABELS}
    failed = _failures(values, options)
    facts: dict[str, Any] = {"rows": len(source.table), **values}
    if any(vars(options)[name] is not None for name in THRESHOLDS):
        facts["failed"] = failed
    if options.report:
        groups_section = Section(
            "Groups", "", table, [Figure("Rates", [SelectionRateDisplay(table)])]
        )
        meanings = {name: meaning_of(name) for name in values}
        write_page(options, "Audit", [facts_section(facts), groups_section], meanings)
    present(options, facts, {"groups": table})
    return 1 if failed else 0


def _check_shared(classes: list[_values.Meaning]) -> None:
    true, predicted = (sorted(set(m.values), key=str) for m in (classes[0], classes[-1]))
    if set(true).isdisjoint(predicted) and len(true) > 1:
        raise ValueError(
            f"The labels are {listed(true)}, but the predictions are {listed(predicted)}. "
            "Write the classes of both in the same way."
        )


def _typed(text: str, known: list[Any], flag: str) -> Any:
    """Return the value among `known` that the user means."""
    (value,) = _values.meanings([text], "keep", flag)
    matches = [v for v in known if v is not None and v in (value, tidy(text))]
    matches += [v for v in known if str(v).casefold() == tidy(text).casefold()]
    if not matches or matches[0] is None:
        options = dict.fromkeys(v for v in known if v is not None)
        raise ValueError(f"{flag} {text!r} is not in its column. {suggest(text, options)}")
    return matches[0]


def _unprivileged(terms: list[str] | None, groups: list[_values.Meaning]) -> Any:
    names = [meaning.column.name for meaning in groups]
    conditions = {}
    for term in terms or ():
        name, equals, text = term.partition("=")
        if not equals and len(groups) > 1:
            raise ValueError(f"--unprivileged takes COLUMN=VALUE; got {term!r}.")
        position = find_all({"": [name]}, names)[""][0] if equals else 0
        known = groups[position].values
        conditions[names[position]] = _typed(text if equals else term, known, "--unprivileged")
    return conditions or None


def _failures(values: dict[str, float], options: Namespace) -> list[str]:
    """Name the metrics that pass their thresholds. One that is undefined fails."""
    failed = []
    for threshold in THRESHOLDS:
        limit, flag = vars(options)[threshold], f"--{threshold.replace('_', '-')}"
        side, _, metric = threshold.partition("_")
        if limit is None:
            continue
        check_number(flag, limit, 0, 1)
        if metric not in values:
            needed = "--pos-label" if metric == "disparate_impact" else "--prediction"
            raise ValueError(f"{flag} needs {needed} here. Pass it, or leave the limit out.")
        value = values[metric]
        size = abs(value) if side == "max" else min(value, 1 / value if value else 0)
        within = size <= limit if side == "max" else size >= limit
        if not within and not math.isclose(size, limit):
            say("failed", f"{metric} is {value:.4g}, which is outside {flag} {limit:g}.")
            failed.append(metric)
    return failed
