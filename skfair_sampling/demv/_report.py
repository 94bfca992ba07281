"""The report of what DEMV did."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.files import PathLike
from skfair_sampling._report.displays import CellsDisplay
from skfair_sampling._report.page import Figure, Section, Settings, write_report
from skfair_sampling._report.text import group_text, joined, meaning_of, plural

_MOST_CLASSES = 6  # that get a sentence
_LONGEST_GROUP, _LONGEST_CLASS = 26, 12  # the plot shortens longer names
_METHOD = (
    "A cell is the rows of one group and one class. DEMV (d'Aloisio and others, 2022) resizes each "
    "cell towards the size that it would have if class did not depend on group.",
    "A cell that is too large loses rows at random. One that is too small keeps every row, and "
    "repeats them as evenly as it can. No row is made up or edited.",
    "Resample only the training rows, after any split, or copies of a row will land on both sides.",
    "Equal rates in the data do not promise equal decisions from a model. Audit its predictions.",
)
_WEIGHTED = (
    "The rows have weights, and it is the cells' total weights that were balanced. The shares on "
    "this page count rows, so they need not come out equal."
)


def write_debiasing(
    cells: Mapping[str, Any],
    settings: Mapping[str, Any],
    path: PathLike,
    title: str,
    origin: Settings,
) -> None:
    """Write the findings, a plot, the table and the method.

    Parameters
    ----------
    cells : dict of ndarray
        The sampler's ``cells_``.
    settings : dict
        Of the fit: its ``strength``, ``is_weighted``, ``sensitive_names`` and ``y_name``. A
        sampler that was stored before version 2.0 has only the first.
    path, title, origin
        As in the sampler's ``to_html``, which calls the last ``settings``.
    """
    n_classes = len(set(cells["class"]))
    groups = [group_text(settings.get("sensitive_names", ["group"]), g) for g in cells["group"]]
    classes = [group_text([settings.get("y_name") or "class"], c) for c in cells["class"]]
    before, after = (cells[name].reshape(-1, n_classes) for name in ("observed", "final"))
    findings = list(_findings(before, after, groups[::n_classes], classes[:n_classes]))
    if settings.get("is_weighted"):
        findings.insert(0, _WEIGHTED)
    named = {**cells, "group": groups, "class": classes}
    fits = max(map(len, groups)) <= _LONGEST_GROUP and max(map(len, classes)) <= _LONGEST_CLASS
    plot = CellsDisplay(named if fits else cells)
    table = named | {"expected": [f"{rows:,.1f}" for rows in cells["expected"]]}
    for name, rows in (("share before", before), ("share after", after)):
        table[name] = [f"{share:.1%}" for share in _shares(rows).ravel()]
    strength = (
        f"The strength was {settings['strength']:g}. A strength of 0 changes nothing, 1 goes to "
        "the expected sizes, and more goes past them."
    )
    sections = [
        Section("Findings", "", points=findings),
        Section("Before and after", "", figures=[Figure("Rows by group and class", [plot])]),
        Section("Tables", "A share is the part of its group's rows that a cell has.", table),
        Section("Method and limits", "", points=[_METHOD[0], strength, *_METHOD[1:]]),
    ]
    meanings = {name: meaning_of(name) for name in ("observed", "expected", "final")}
    write_report(path, title, sections, meanings, origin)


def _shares(rows: IntArray) -> FloatArray:
    return rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)


def _findings(
    before: IntArray, after: IntArray, groups: Sequence[str], classes: Sequence[str]
) -> Iterator[str]:
    """Put the cells into sentences.

    Parameters
    ----------
    before, after : ndarray of shape (n_groups, n_classes)
        The rows of each cell.
    groups, classes : sequence of str
        Their names.
    """
    old, new = _shares(before), _shares(after)
    # Two classes mirror each other. Of more, those that differed most come first.
    widest = [1] if len(classes) == 2 else np.argsort(-np.ptp(old, axis=0), kind="stable")
    for c in widest[:_MOST_CLASSES]:
        low, high = int(old[:, c].argmin()), int(old[:, c].argmax())
        left = new[after.any(axis=1), c]
        yield (
            f"{classes[c]} was {old[low, c]:.1%} of the rows with {groups[low]}, and "
            f"{old[high, c]:.1%} of those with {groups[high]}. In the output it is "
            f"{new[low, c]:.1%} and {new[high, c]:.1%}. The widest gap between groups goes from "
            f"{100 * np.ptp(old[:, c]):.1f} to {100 * np.ptp(left):.1f} points."
        )
    dropped, copies = np.maximum(before - after, 0).sum(), np.maximum(after - before, 0).sum()
    yield (
        f"The output has {after.sum():,} rows, and the input {before.sum():,}. Left out: "
        f"{dropped:,}. Added as copies: {copies:,}."
    )
    growth = after / np.maximum(before, 1)
    if growth.max() > 1:
        g, c = divmod(int(growth.argmax()), len(classes))
        yield (
            f"The cell that grows most is {groups[g]}, {classes[c]}: from "
            f"{plural(int(before[g, c]), 'row')} to {after[g, c]:,}."
        )
    if empty := [f"{groups[g]}, {classes[c]}" for g, c in np.argwhere(before == 0)]:
        yield f"There are no rows to copy for {joined(empty, between='; ')}, so a gap remains."
