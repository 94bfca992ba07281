"""The report of the command `split`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._report.page import Figure, Section
from skfair_sampling._report.split_display import SplitDisplay
from skfair_sampling._report.text import joined, plural, text_of
from skfair_sampling.cli._cells.columns import Input
from skfair_sampling.cli._flags.checks import in_flags
from skfair_sampling.cli._terminal.output import facts_section, write_page
from skfair_sampling.model_selection import SplitResult

_METHOD = (
    "The aims come in this order. Related rows stay together. Each label reaches every part if "
    "it can, the largest parts first. Sizes and label counts are exact.",
    "A search settles how many rows, or sets of related rows, of each kind go to each part. Which "
    "ones go is left to chance, and the seed repeats it.",
    "The split knows only the columns that were named. It does not find duplicates, nor keep "
    "earlier rows apart from later ones.",
)
_MEANINGS = {
    "exact": "A count is exact if it is the part's share of that label, rounded up or down.",
    "deviation": "The rows by which counts are not exact, summed over all parts and labels, and "
    "over the pairs of a label and a sensitive group.",
    "status": '"optimal" only if it is proven that no split is better.',
}


def write_split(
    options: Namespace,
    given: Input,
    result: SplitResult,
    tables: dict[str, Any],
    facts: dict[str, Any],
) -> None:
    """Write the findings, a plot, the tables and the method."""
    names = [n if isinstance(n, str) else f"part {n}" for n in tables["parts"]["part"]]
    plot = SplitDisplay(result.labels, result.label_counts, result.shares, names)
    parts = tables["parts"] | {"share": [f"{share:.1%}" for share in result.shares]}
    sections = [
        Section("Findings", "", points=list(_findings(given, result, names))),
        Section(
            "Labels by part",
            "A line is the share that a part was to get, and a point what it got of one label.",
            figures=[Figure("Share of each label's rows", [plot])],
        ),
        Section("Tables", "A row counts for each label that it has.", tables["labels"]),
        Section("Parts", "", parts, level=3),
        facts_section(facts),
        Section("Method and limits", "", points=_METHOD),
    ]
    write_page(options, "Split", sections, _MEANINGS)


def _findings(given: Input, result: SplitResult, names: list[str]) -> Iterator[str]:
    sizes = [
        f"{text_of(name)} ({size:,}, or {size / given.n_rows:.1%})"
        for name, size in zip(names, result.sizes, strict=True)
    ]
    yield f"The {given.n_rows:,} rows are divided into {joined(sizes)}."

    sensitive = [text_of(name) for name in given.names["sensitive"]]
    within = f", also within each group of {joined(sensitive)}" if sensitive else ""
    if not result.deviation:
        yield f"Each part has its share of every label, to the row{within}."
    else:
        proof = "No split does better" if result.status == "optimal" else "A better split may exist"
        yield (
            f"The label counts are {plural(result.deviation, 'row')} away from their shares in "
            f"all{within and ', counting each group of ' + joined(sensitive)}. {proof}."
        )
        ideal = np.outer(result.shares, result.label_counts.sum(axis=0))
        distance = np.abs(result.label_counts - ideal)
        part, label = np.unravel_index(distance.argmax(), distance.shape)
        if distance[part, label] >= 1:
            got = plural(int(result.label_counts[part, label]), "row")
            yield (
                f"The furthest is the label {text_of(result.labels[label], 60)} in "
                f"{text_of(names[part])}, with {got} for a share of {ideal[part, label]:,.1f}."
            )
    yield from map(in_flags, result.shortfalls)

    if result.n_groups is None:
        yield (
            "Rows are taken to be unrelated. If several come from one person or source, name "
            "that column with --group, or a model will be tested on what it has seen."
        )
    else:
        yield (
            f"Each of the {sum(result.n_groups):,} values of {text_of(given.names['group'][0])} "
            "is in one part only."
        )
