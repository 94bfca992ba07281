"""The report of a choice of rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.files import PathLike
from skfair_sampling._core.parameters import is_int
from skfair_sampling._report.label_counts_display import LabelCountsDisplay
from skfair_sampling._report.page import Figure, Section, Settings, cell_text, write_report
from skfair_sampling._report.text import group_text, joined, meaning_of, plural, text_of

_AIMS = {
    "unfairness": "to make the label counts as equal as possible (Dantas and others, 2023)",
    "proportional": "to lift the rare labels without throwing the common ones away",
    "representative": "to stay as near as possible to the input's own mix of label sets",
}
_FIGURES = ("status", "unfairness", "objective_value", "bound", "gap")


def write_selection(result: Any, path: PathLike, title: str, settings: Settings) -> None:
    """Write the findings, a plot, the tables and the method of a `CoverageResult`."""
    order = np.argsort(-result.available_counts, kind="stable")
    before, after = result.available_counts[order], result.label_counts[order]
    names = [result.labels[label] for label in order]
    table = {"label": names, "before": before, "after": after}
    table["after, as a share"] = [
        f"{new / old:.1%}" if old else "" for old, new in zip(before, after, strict=True)
    ]
    columns = result.settings.get("sensitive_names", ["group"])
    by_group = {
        group_text(columns, group): counts[order] for group, counts in result.group_counts.items()
    }
    findings = [*_findings(result, order, by_group), _proof(result)]
    plot = LabelCountsDisplay(result.labels, result.available_counts, result.label_counts)
    sections = [
        Section("Findings", "", points=findings),
        Section("Before and after", "", figures=[Figure("Rows of each label", [plot])]),
        Section("Tables", "A row counts for each label that it has.", table),
    ]
    if by_group:
        sections.append(Section("Chosen rows by group", "", {"label": names} | by_group, level=3))
    figures = {name.replace("_", " "): cell_text(getattr(result, name)) for name in _FIGURES}
    figures["gap"] = f"{100 * result.gap:.2g}%"
    sections.append(
        Section("Figures", "", {"figure": list(figures), "value": list(figures.values())}, level=3)
    )
    if result.settings:
        sections.append(Section("Method and limits", "", points=list(_method(result.settings))))
    meanings = {name: meaning_of(name) for name in _FIGURES if name != "objective_value"}
    meanings["objective value"] = "What the search made as small as it could."
    write_report(path, title, sections, meanings, settings)


def _findings(result: Any, order: IntArray, by_group: dict[str, IntArray]) -> Iterator[str]:
    """Say what changed. `order` runs from the commonest label to the rarest, as `by_group` does."""
    before, after = result.available_counts[order], result.label_counts[order]
    names = [result.labels[label] for label in order]
    texts = [text_of(n, 60) if isinstance(n, str) else f"label {text_of(n, 60)}" for n in names]
    present = np.flatnonzero(before)
    noun = "element" if result.n_rows is None else "row"

    def spread(counts: IntArray) -> str:
        low, high = (present[pick(counts[present])] for pick in (np.argmin, np.argmax))
        if counts[low] == counts[high]:
            return f"every label has {plural(int(counts[low]), noun)}"
        return (
            f"the labels have from {plural(int(counts[low]), noun)} ({texts[low]}) to "
            f"{counts[high]:,} ({texts[high]})"
        )

    if result.n_rows is None:
        yield f"In the choice, {spread(after)}. In the input, {spread(before)}."
    else:
        yield (
            f"In the {plural(result.n_rows, 'chosen row')}, {spread(after)}. In the input's "
            f"{result.available_rows:,}, {spread(before)}."
        )
        yield (
            f"A chosen row has {result.labels_per_row:.2f} labels on average, against "
            f"{result.available_labels_per_row:.2f} in the input."
        )
        if result.available_unlabelled_rows:
            yield (
                f"Of the chosen rows, {result.unlabelled_rows / result.n_rows:.1%} have no label, "
                f"against {result.available_unlabelled_rows / result.available_rows:.1%}."
            )
        spent = [texts[c] for c in present[::-1] if after[c] == before[c]]
        has_copies = result.settings.get("max_copies", 1) > 1
        if spent and result.n_rows < result.available_rows and not has_copies:
            yield f"Every row of {joined(spent)} is taken, which leaves none for another subset."
    if lost := [texts[c] for c in present if not after[c]]:
        yield f"No chosen {noun} has {joined(lost)}."
    lacks = [
        f"{group} ({texts[c]})" for group, held in by_group.items() for c in present if not held[c]
    ]
    if lacks:
        yield f"Some groups have no chosen row of a label: {joined(lacks, between='; ')}."


def _proof(result: Any) -> str:
    if result.status == "optimal" and result.settings.get("k") == "min":
        return "It is proven that no fewer rows meet the limits."
    if result.status == "optimal":
        return "It is proven that no other choice of rows meets the aim better."
    text = (
        "This choice is not proven the best. No other lowers its objective value by more than "
        f"{100 * result.gap:.2g}%."
    )
    if result.stopped_by in ("work_limit", "time_limit"):
        text += f" A larger {result.stopped_by} may narrow that."
    return text


def _method(settings: Mapping[str, Any]) -> Iterator[str]:
    aim = _AIMS[settings["objective"]]
    if settings["k"] == "min":
        aim = f"to take the fewest rows, and then {aim}"
    if settings["sensitive_names"]:
        aim += ", within each sensitive group"
    yield f"The aim was {aim}."
    if limits := list(_limits(settings)):
        yield f"The limits were {joined(limits, most=20, between='; ')}."
    if settings["random_share"]:
        share = settings["random_share"]
        yield f"{share:.0%} of the rows are a random draw, which the others balance."
    yield (
        "Rows with the same labels are interchangeable. A solver settles how many of each kind to "
        f"take, and they are then picked {'by priority' if settings['ranked'] else 'at random'}."
    )
    if settings["objective"] != "representative":
        yield (
            "Even counts favour rows with many labels, so they make a poor test set, and do not "
            "promise a better model. Check on test rows that were set aside before this choice."
        )


def _limits(settings: Mapping[str, Any]) -> Iterator[str]:
    def amount(count: Any) -> str:
        return plural(count, "row") if is_int(count) else f"{100 * count:g}% of the rows"

    if settings["s"]:
        yield f"at least {plural(settings['s'], 'label')} in all the rows together"
    for end, limit in (("at least", settings["min_count"]), ("at most", settings["max_count"])):
        if isinstance(limit, Mapping):
            for count in dict.fromkeys(limit.values()):
                labels = [text_of(label, 60) for label in limit if limit[label] == count]
                each = "each of " if len(labels) > 1 else ""
                yield f"{end} {amount(count)} of {each}{joined(labels)}"
        elif limit is not None:
            yield f"{end} {amount(limit)} of each label"
    if settings["unlabelled"] is not None:
        yield f"{amount(settings['unlabelled'])} with no label"
    if settings["max_per_group"] is not None:
        yield f"at most {amount(settings['max_per_group'])} of each set of related rows"
    if settings["max_copies"] > 1:
        yield f"no row more than {settings['max_copies']} times"
    if settings["n_kept"]:
        yield f"the {amount(settings['n_kept'])} that had to be kept"
