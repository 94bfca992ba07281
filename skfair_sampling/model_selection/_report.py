"""The report of a split."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skfair_sampling._core.files import PathLike
from skfair_sampling._report.page import Figure, Section, Settings, write_report
from skfair_sampling._report.split_display import SplitDisplay
from skfair_sampling._report.text import column_text, joined, plural, text_of
from skfair_sampling.exceptions import InputError

_METHOD = (
    "The aims come in this order. Fixed rows stay where they are, and related rows stay together. "
    "Each label reaches every part if it can, the largest parts first. Sizes and label counts are "
    "exact.",
    "A search settles how many rows, or sets of related rows, of each kind go to each part. Which "
    "ones go is left to chance, and a seed repeats it.",
    "The split knows only the columns that it was given. It does not find duplicates, nor keep "
    "earlier rows apart from later ones.",
)
_MEANINGS = {
    "exact": "A count is exact if it is the part's share of that label, rounded up or down.",
    "deviation": "By how much counts are not exact, summed over all parts and labels, the pairs "
    "of a label and a sensitive group, and the known rows of a label that some rows leave unknown.",
    "status": '"optimal" only if it is proven that no split is better.',
}


def write_split(
    result: Any, path: PathLike, title: str, names: Sequence[Any] | None, settings: Settings
) -> None:
    """Write the findings, a plot, the tables and the method of a `SplitResult`.

    Parameters
    ----------
    result : SplitResult
        The split.
    path, title, names
        As in its ``to_html``.
    """
    n_parts = len(result.sizes)
    given = range(n_parts) if names is None else names
    names = [text_of(name) if isinstance(name, str) else f"part {name}" for name in given]
    if not len(set(names) - {"label", "total"}) == len(names) == n_parts:
        raise InputError(
            f"names must be {n_parts} different names, other than 'label' and 'total'; got {names}."
        )
    noun = "row" if result.label_rows is None else "object"
    plot = SplitDisplay(result.labels, result.label_counts, result.shares, names)
    parts = {"part": names, "share": [f"{s:.1%}" for s in result.shares], "rows": result.sizes}
    if result.n_groups is not None:
        parts["sets of related rows"] = result.n_groups
    order = np.argsort(-result.label_counts.sum(axis=0), kind="stable")

    def by_label(counts: Any) -> dict[str, Any]:
        table = {"label": [result.labels[c] for c in order], "total": counts.sum(axis=0)[order]}
        return table | dict(zip(names, counts[:, order], strict=True))

    sections = [
        Section("Findings", "", points=list(_findings(result, names, noun))),
        Section(
            "Labels by part",
            "A line is the share that a part was to get, and a point what it got of one label.",
            figures=[Figure(f"Share of each label's {noun}s", [plot])],
        ),
        Section(
            "Tables", f"The deviation is {result.deviation:,}, and the status {result.status}."
        ),
        Section("Parts", "", parts, level=3),
        Section(f"{noun.title()}s of each label", "", by_label(result.label_counts), level=3),
    ]
    if result.label_rows is not None:
        sections.append(Section("Rows of each label", "", by_label(result.label_rows), level=3))
    sections.append(Section("Method and limits", "", points=_METHOD))
    write_report(path, title, sections, _MEANINGS, settings)


def _findings(result: Any, names: list[str], noun: str) -> Iterator[str]:
    """Say what the split achieved. `names` are the parts', and `noun` is what a label counts."""
    n_rows = sum(result.sizes)
    sizes = [
        f"{name} ({size:,}, or {size / n_rows:.1%})"
        for name, size in zip(names, result.sizes, strict=True)
    ]
    yield f"The {n_rows:,} rows are divided into {joined(sizes)}."
    if result.n_fixed:
        yield (
            f"The parts of {plural(result.n_fixed, 'row')} were fixed, for themselves or for a "
            f"related row. That left {n_rows - result.n_fixed:,} to place."
        )
    yield from _exactness(result, names, noun)
    yield from result.shortfalls
    if result.n_groups is None:
        yield (
            "Rows are taken to be unrelated. If several come from one person or source, say which "
            "with groups, or a model will be tested on what it has seen."
        )
    elif sum(result.n_groups) < n_rows:
        yield f"Each of the {sum(result.n_groups):,} sets of related rows is in one part only."


def _exactness(result: Any, names: list[str], noun: str) -> Iterator[str]:
    within = ""
    if None in result.sensitive_names:
        within = ", also within each sensitive group"
    elif result.sensitive_names:
        columns = joined([column_text(name) for name in result.sensitive_names])
        within = f", also within each group of {columns}"
    if not result.deviation:
        yield f"Each part has its share of every label, to the {noun}{within}."
        return
    proof = "No split does better" if result.status == "optimal" else "A better split may exist"
    yield (
        f"The label counts are {plural(result.deviation, noun)} away from their shares in "
        f"all{within}. {proof}."
    )
    ideal = np.outer(result.shares, result.label_counts.sum(axis=0))
    distance = np.abs(result.label_counts - ideal)
    part, label = np.unravel_index(distance.argmax(), distance.shape)
    if distance[part, label] >= 1:
        got = plural(int(result.label_counts[part, label]), noun)
        yield (
            f"The furthest is the label {text_of(result.labels[label], 60)} in {names[part]}, "
            f"with {got} for a share of {ideal[part, label]:,.1f}."
        )
