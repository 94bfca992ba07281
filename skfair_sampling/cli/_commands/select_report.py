"""The report of the command `select`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._report.glossary import meaning_of
from skfair_sampling._report.page import Figure, Section
from skfair_sampling._report.text import group_text, joined, plural, text_of
from skfair_sampling.cli._cells.columns import Input
from skfair_sampling.cli._terminal.output import facts_section, write_page
from skfair_sampling.coverage import CoverageResult
from skfair_sampling.evaluation import LabelCountsDisplay

_AIMS = {
    "unfairness": "to make the label counts as equal as possible (Dantas and others, 2023)",
    "proportional": "to lift the rare labels without throwing the common ones away",
    "representative": "to stay as near as possible to the input's own mix of label sets",
}
_MEANINGS = {
    "s": "The fewest labels, summed over the chosen rows, that the choice had to have.",
    "objective value": "What the search made as small as it could.",
}


def write_selection(
    options: Namespace, given: Input, result: CoverageResult, facts: dict[str, Any]
) -> None:
    """Write the findings, a plot, the tables and the method."""
    order = np.argsort(-result.available_counts, kind="stable")
    before, after = result.available_counts[order], result.label_counts[order]
    names = [result.labels[label] for label in order]
    table = {"label": names, "before": before, "after": after}
    table["after, as a share"] = [
        f"{new / old:.1%}" if old else "" for old, new in zip(before, after, strict=True)
    ]
    by_group = {
        group_text(given.names["sensitive"], group): counts[order]
        for group, counts in result.group_counts.items()
    }
    findings = [
        *_counts(facts, names, before, after, by_group, options.max_copies > 1),
        _proof(result, options),
    ]
    plot = LabelCountsDisplay(result.labels, result.available_counts, result.label_counts)
    sections = [
        Section("Findings", "", points=findings),
        Section("Before and after", "", figures=[Figure("Rows of each label", [plot])]),
        Section("Tables", "A row counts for each label that it has.", table),
    ]
    if by_group:
        sections.append(Section("Chosen rows by group", "", {"label": names} | by_group, level=3))
    sections += [
        facts_section(facts),
        Section("Method and limits", "", points=list(_method(options))),
    ]
    meanings = {name: meaning_of(name) for name in ("status", "unfairness", "bound", "gap")}
    write_page(options, "Selection", sections, meanings | _MEANINGS)


def _counts(
    facts: dict[str, Any],
    names: list[Any],
    before: Any,
    after: Any,
    by_group: dict[str, Any],
    has_copies: bool,
) -> Iterator[str]:
    """Say what changed. The labels run from the commonest to the rarest."""
    texts = [text_of(name, 60) for name in names]
    texts = [t if isinstance(n, str) else f"label {t}" for n, t in zip(names, texts, strict=True)]
    present = np.flatnonzero(before)

    def spread(counts: Any) -> str:
        low, high = (present[pick(counts[present])] for pick in (np.argmin, np.argmax))
        if counts[low] == counts[high]:
            return f"every label has {plural(int(counts[low]), 'row')}"
        return (
            f"the labels have from {plural(int(counts[low]), 'row')} ({texts[low]}) to "
            f"{counts[high]:,} ({texts[high]})"
        )

    yield (
        f"In the {plural(facts['rows_after'], 'chosen row')}, {spread(after)}. In the input's "
        f"{facts['rows_before']:,}, {spread(before)}."
    )
    mix = [
        f"{facts[f'unlabelled_{when}'] / facts[f'rows_{when}']:.1%}" for when in ("after", "before")
    ]
    yield (
        f"A chosen row has {facts['labels_per_row_after']:.2f} labels on average, against "
        f"{facts['labels_per_row_before']:.2f} in the input."
        + f" Rows with no label are {mix[0]}, against {mix[1]}."
        * bool(facts["unlabelled_before"])
    )
    spent = [texts[c] for c in present[::-1] if after[c] == before[c]]
    if spent and facts["rows_after"] < facts["rows_before"] and not has_copies:
        yield f"Every row of {joined(spent)} is taken, which leaves none for another subset."
    if lost := [texts[c] for c in present if not after[c]]:
        yield f"No chosen row has {joined(lost)}."
    lacks = [f"{g} ({texts[c]})" for g, own in by_group.items() for c in present if not own[c]]
    if lacks:
        yield f"Some groups have no chosen row of a label: {joined(lacks, between='; ')}."


def _proof(result: CoverageResult, options: Namespace) -> str:
    if result.status == "optimal" and options.k == "min":
        return "It is proven that no fewer rows meet the limits."
    if result.status == "optimal":
        return "It is proven that no other choice of rows meets the aim better."
    limit = {"work_limit": "--work-limit", "time_limit": "--time-limit"}.get(
        result.stopped_by or ""
    )
    return (
        f"This choice is not proven the best. No other lowers its objective value by more than "
        f"{100 * result.gap:.2g}%." + (f" A larger {limit} may narrow that." if limit else "")
    )


def _method(options: Namespace) -> Iterator[str]:
    aim = _AIMS[options.objective] + ", within each sensitive group" * bool(options.sensitive)
    yield f"The aim was {'to take the fewest rows, and then ' * (options.k == 'min')}{aim}."
    if limits := list(_limits(options)):
        yield f"The limits were {joined(limits, most=20, between='; ')}."
    if options.random_share:
        yield f"{options.random_share:.0%} of the rows are a random draw, which the others balance."
    drawn = f"by the highest {text_of(options.priority)}" if options.priority else "at random"
    yield (
        "Rows with the same labels are interchangeable. A solver settles how many of each kind "
        f"to take, and they are then picked {drawn}."
    )
    if options.objective != "representative":
        yield (
            "Even counts favour rows with many labels, so they make a poor test set, and do not "
            "promise a better model. Check on test rows that were set aside before this choice."
        )


def _limits(options: Namespace) -> Iterator[str]:
    def amount(count: float) -> str:
        return plural(count, "row") if isinstance(count, int) else f"{100 * count:g}% of the rows"

    for end, terms in (("at least", options.min_count), ("at most", options.max_count)):
        for label, count in sorted(terms, key=lambda term: term[0] is None):
            every = "each other label" if len(terms) > 1 else "each label"
            yield f"{end} {amount(count)} of {every if label is None else text_of(label, 60)}"
    if options.unlabelled is not None:
        yield f"{amount(options.unlabelled)} with no label"
    if options.group:
        yield f"at most {amount(options.max_per_group)} for each {text_of(options.group)}"
    if options.max_copies > 1:
        yield f"no row more than {options.max_copies} times"
    if options.keep:
        yield f"every row that {text_of(options.keep)} marks"
