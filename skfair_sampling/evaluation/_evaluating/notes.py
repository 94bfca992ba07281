"""Say what was evaluated, and what the rows are too few for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skfair_sampling._report.text import column_text, joined, plural, text_of
from skfair_sampling.evaluation._evaluating.inputs import HeldOutRows

_FEW_POSITIVES = 20  # independent rows; with fewer, the coverage of an interval is not promised


def describe(rows: HeldOutRows) -> Iterator[str]:
    """Yield the notes of an evaluation."""
    n_rows, n_draws = len(rows.draw), int(rows.draw.max()) + 1
    names = [text_of(name, 60) for name in rows.names]
    what = f"the label {names[0]}" if len(names) == 1 else plural(len(names), "label")
    if not rows.outcomes.is_matrix:
        what = (
            f"the class {names[0]}" if len(names) == 1 else f"{len(names):,} classes, each in turn"
        )
    yield f"There are {plural(n_rows, 'row')}, and the figures are for {what}."
    if n_draws < n_rows:
        yield f"The rows form {plural(n_draws, 'set')} of related rows. Each counts as one draw."
    if rows.sensitive is not None:
        columns = [column_text(name, 60) for name in rows.sensitive.names if name is not None]
        by = f" by {joined(columns)}" if columns else ""
        between = "; " if len(rows.sensitive.names) > 1 else ", "
        groups = joined([text_of(group, 60) for group in rows.sensitive.labels], between=between)
        yield f"The sensitive groups{by} are {groups}. Each gap is for the two that differ most."
    yield from _of_labels(rows, names)


def _of_labels(rows: HeldOutRows, names: list[str]) -> Iterator[str]:
    absent, few, partly_known = [], [], []
    unflagged: dict[Any, list[str]] = {model.name: [] for model in rows.models}
    for position, (name, (truth, unknown)) in enumerate(zip(names, rows.labels(), strict=True)):
        n_positive = len(np.unique(rows.draw[truth]))
        if not n_positive:
            absent.append(name)
            continue
        if n_positive < _FEW_POSITIVES:
            few.append(f"{name} ({n_positive})")
        if unknown is not None and unknown.any():
            partly_known.append(f"{name} ({unknown.sum():,})")
        known = slice(None) if unknown is None else ~unknown
        for model, scores, thresholds in rows.models:
            if thresholds is not None and scores[position][known].max() < thresholds[position]:
                unflagged[model].append(name)
    if partly_known:
        yield (
            f"The truth is unknown in some rows for {joined(partly_known)}. Those rows count only "
            "in the label's selection rates."
        )
    if absent:
        left_out = ", and the macro means leave such labels out" if len(names) > 1 else ""
        yield f"No row is positive for {joined(absent)}. The figures are undefined{left_out}."
    if few:
        yield (
            f"Fewer than {_FEW_POSITIVES} independent rows are positive for {joined(few)}, so "
            "those intervals are rough."
        )
    for model, labels in unflagged.items():
        if labels:
            yield f"{model} flags no row for {joined(labels)}. That counts as a precision of 0."
