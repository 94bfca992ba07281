"""The report of the command `select`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling.cli._columns import Input
from skfair_sampling.cli._output import facts_section, write_page
from skfair_sampling.coverage import CoverageResult
from skfair_sampling.evaluation import LabelCountsDisplay
from skfair_sampling.evaluation._audit._wording import group_text, joined, plural
from skfair_sampling.evaluation._canvas import text_of
from skfair_sampling.evaluation._glossary import meaning_of
from skfair_sampling.evaluation._report import Figure, Section

_AIMS = {
    "unfairness": "to make the label counts as equal as possible (Dantas and others, 2023)",
    "proportional": "to lift the rare labels without throwing the common ones away",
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
    table["kept"] = [
        f"{new / old:.1%}" if old else "" for old, new in zip(before, after, strict=True)
    ]
    by_group = {
        group_text(given.names["sensitive"], group): counts[order]
        for group, counts in result.group_counts.items()
    }
    findings = [*_counts(facts, names, before, after, by_group), _proof(result)]
    plot = LabelCountsDisplay(result.labels, result.available_counts, result.label_counts)
    sections = [
        Section("Findings", "", points=findings),
        Section("Before and after", "", figures=[Figure("Rows of each label", [plot])]),
        Section("Tables", "A row counts for each label that it has.", table),
    ]
    if by_group:
        sections.append(Section("Chosen rows by group", "", {"label": names} | by_group, level=3))
    sections += [facts_section(facts), Section("Method and limits", "", points=_method(options))]
    meanings = {name: meaning_of(name) for name in ("status", "unfairness", "bound", "gap")}
    write_page(options, "Selection", sections, meanings | _MEANINGS)


def _counts(
    facts: dict[str, Any], names: list[Any], before: Any, after: Any, by_group: dict[str, Any]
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
    spent = [texts[c] for c in present[::-1] if after[c] == before[c]]
    if spent and facts["rows_after"] < facts["rows_before"]:
        yield f"Every row of {joined(spent)} is taken, which leaves none for another subset."
    if lost := [texts[c] for c in present if not after[c]]:
        yield f"No chosen row has {joined(lost)}."
    lacks = [f"{g} ({texts[c]})" for g, own in by_group.items() for c in present if not own[c]]
    if lacks:
        yield f"Some groups have no chosen row of a label: {joined(lacks, between='; ')}."


def _proof(result: CoverageResult) -> str:
    if result.status == "optimal":
        return "It is proven that no other choice of rows meets the aim better."
    limit = result.stopped_by and f"--{result.stopped_by.replace('_', '-')}"
    return (
        f"This choice is not proven the best. No other lowers its objective value by more than "
        f"{100 * result.gap:.2g}%." + (f" A larger {limit} may narrow that." if limit else "")
    )


def _method(options: Namespace) -> list[str]:
    within = ", within each sensitive group" * bool(options.sensitive)
    drawn = f"by the highest {text_of(options.priority)}" if options.priority else "at random"
    return [
        f"The aim was {_AIMS[options.objective]}{within}.",
        f"Rows with the same labels are interchangeable. A solver settles how many of each kind "
        f"to take, and they are then picked {drawn}.",
        "Even counts favour rows with many labels, and do not promise a better model. Check on "
        "test rows that were set aside before this choice.",
    ]
