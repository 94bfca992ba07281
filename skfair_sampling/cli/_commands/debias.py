"""The command `debias`."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from skfair_sampling._report.glossary import meaning_of
from skfair_sampling._report.page import Figure, Section
from skfair_sampling._report.text import group_text, joined, plural, text_of
from skfair_sampling.cli._cells import values as _values
from skfair_sampling.cli._cells.columns import Columns, Input, Readers, Where, only
from skfair_sampling.cli._commands.resample import resample, seed_of
from skfair_sampling.cli._terminal.output import facts_section, present, write_page
from skfair_sampling.demv import DEMVSampler
from skfair_sampling.evaluation import CellsDisplay
from skfair_sampling.exceptions import InputError

_MOST_CLASSES = 6  # that get a sentence in a report
_LONGEST_GROUP, _LONGEST_CLASS = 26, 12  # the plot shortens longer names
_METHOD = (
    "A cell is the rows of one group and one class. DEMV (d'Aloisio and others, 2022) resizes each "
    "cell towards the size that it would have if class did not depend on group.",
    "A cell that is too large loses rows at random. One that is too small keeps every row, and "
    "repeats them as evenly as it can. No row is made up or edited.",
    "Resample only the training rows, after any split, or copies of a row will land on both sides.",
    "Equal rates in the data do not promise equal decisions from a model. Audit its predictions.",
)


def run(options: Namespace) -> int:
    """Resample with DEMV, and print the cells."""
    sampler = DEMVSampler(strength=options.strength, random_state=seed_of(options))
    wanted = {"label": [options.label], "sensitive": options.sensitive}
    given = resample(sampler, wanted, partial(_interpret, options), options)
    cells = sampler.cells_
    facts = {
        "rows_before": given.n_rows,
        "rows_after": cells["final"].sum(),
        "strength": options.strength,
        "seed": sampler.random_state,
    }
    if options.report:
        _report(options, given, cells, facts)
    present(options, facts, {"cells": cells})
    return 0


def _interpret(options: Namespace, columns: Columns, where: Where) -> Readers:
    label, sensitive = only(columns("label")), columns("sensitive")
    if any(column.position == label.position for column in sensitive):
        raise InputError(f"{label.name!r} is both --label and --sensitive. Make it one of them.")
    (classes,) = _values.read_classes([label], options.case, where)
    groups = _values.read_sensitive(sensitive, options.case)
    return {"y": classes.categories, "sensitive_features": partial(_values.group_frame, groups)}


def _report(options: Namespace, given: Input, cells: dict[str, Any], facts: dict[str, Any]) -> None:
    (label,) = given.names["label"]
    shape = -1, len(set(cells["class"]))  # groups by classes
    groups = [group_text(given.names["sensitive"], group) for group in cells["group"]]
    classes = [group_text([label], value) for value in cells["class"]]
    before, after = (cells[name].reshape(shape) for name in ("observed", "final"))
    shares = [rows / np.maximum(rows.sum(axis=1, keepdims=True), 1) for rows in (before, after)]
    findings = _findings(before, after, shares, groups[:: shape[1]], classes[: shape[1]])
    named = cells | {"group": groups, "class": classes}
    fits = max(map(len, groups)) <= _LONGEST_GROUP and max(map(len, classes)) <= _LONGEST_CLASS
    plot = CellsDisplay(named if fits else cells)
    table = named | {"expected": [f"{rows:,.1f}" for rows in cells["expected"]]}
    for name, own in zip(("share before", "share after"), shares, strict=True):
        table[name] = [f"{share:.1%}" for share in own.ravel()]
    caption = f"Rows by {joined([text_of(name) for name in (*given.names['sensitive'], label)])}"
    sections = [
        Section("Findings", "", points=list(findings)),
        Section("Before and after", "", figures=[Figure(caption, [plot])]),
        Section("Tables", "A share is the part of its group's rows that a cell has.", table),
        facts_section(facts),
        Section("Method and limits", "", points=_METHOD),
    ]
    meanings = {name: meaning_of(name) for name in ("observed", "expected", "final")}
    meanings["strength"] = "0 changes nothing, 1 goes to the expected sizes, and more goes past."
    write_page(options, "Debiasing", sections, meanings)


def _findings(
    before: Any, after: Any, shares: list[Any], groups: list[str], classes: list[str]
) -> Iterator[str]:
    """Put the cells into sentences. The arrays are groups by classes."""
    old, new = shares
    # Two classes mirror each other. Of more, those that differed most come first.
    widest = [1] if len(classes) == 2 else np.argsort(-np.ptp(old, axis=0), kind="stable")
    for c in widest[:_MOST_CLASSES]:
        low, high = old[:, c].argmin(), old[:, c].argmax()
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
        g, c = np.unravel_index(growth.argmax(), growth.shape)
        yield (
            f"The cell that grows most is {groups[g]}, {classes[c]}: from "
            f"{plural(int(before[g, c]), 'row')} to {after[g, c]:,}."
        )
    if empty := [f"{groups[g]}, {classes[c]}" for g, c in np.argwhere(before == 0)]:
        yield f"There are no rows to copy for {joined(empty, between='; ')}, so a gap remains."
