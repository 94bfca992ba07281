"""Read what is audited: true labels, and the decisions or scores that were given for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.inputs.containers import (
    as_table,
    check_rows,
    column_at,
    count_columns,
    has_rows,
    read_numbers,
)
from skfair_sampling._core.inputs.frames import column_names, name_of
from skfair_sampling._core.inputs.parameters import check_number, is_real
from skfair_sampling._core.outcomes.label_names import column_order
from skfair_sampling._core.outcomes.predictions import (
    Outcomes,
    read_outcomes,
    warn_of_unknown_classes,
)
from skfair_sampling._core.wording import listed, suggest
from skfair_sampling.evaluation._audit.edges import as_stored
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import top_thresholds


class Label(NamedTuple):
    """One label, or one class against the others. Each array has an entry for each row."""

    name: Any
    truth: BoolArray
    decisions: BoolArray | None
    scores: FloatArray | None


@dataclass(frozen=True)
class Subject:
    """The labels that are audited, over the rows that count."""

    outcomes: Outcomes
    columns: list[int]  # the labels' positions in `outcomes`
    counted: BoolArray | None  # the rows that have weight; None for all
    has_predictions: bool
    scores: list[FloatArray] | None  # for each label
    thresholds: list[float] | None

    @property
    def names(self) -> list[Any]:
        """The labels as the user knows them."""
        return [self.outcomes.labels[column] for column in self.columns]

    @property
    def has_probabilities(self) -> bool:
        """Whether there are scores, and all are between 0 and 1."""
        return self.scores is not None and all(s.min() >= 0 and s.max() <= 1 for s in self.scores)

    def labels(self) -> Iterator[Label]:
        """Yield one label at a time, so that a wide matrix is never dense."""
        rows = slice(None) if self.counted is None else self.counted
        true, predicted = self.outcomes.true.tocsc(), self.outcomes.predicted.tocsc()
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            scores = None if self.scores is None else self.scores[position][rows]
            decisions = column_at(predicted, column)[rows] if self.has_predictions else None
            if scores is not None and self.thresholds is not None:
                decisions = scores >= self.thresholds[position]
            yield Label(name, column_at(true, column)[rows], decisions, scores)


def check_source_of_decisions(
    y_pred: Any, y_score: Any, threshold: Any, selection_rate: Any
) -> None:
    """Refuse options that contradict each other, or that lack scores to work on."""
    sources = {"y_pred": y_pred, "threshold": threshold, "selection_rate": selection_rate}
    given = [name for name, value in sources.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say who is selected. Pass only one of them.")
    if y_score is None and given and y_pred is None:
        raise InputError(f"{given[0]} turns scores into decisions. Pass them as y_score.")
    if selection_rate is not None:
        check_number("selection_rate", selection_rate, 0, 1, exclusive=True)


def read_subject(
    y_true: Any,
    y_pred: Any,
    y_score: Any,
    threshold: Any,
    selection_rate: float | None,
    pos_label: Any,
    sample_weight: Any,
    **per_row: Any,
) -> Subject:
    """Check the arguments. Those in `per_row` are only checked for the order of their index."""
    predicted = y_true if y_pred is None else y_pred
    outcomes = read_outcomes(
        y_true, predicted, sample_weight, pos_label, y_score=y_score, **per_row
    )
    columns = outcomes.favourable(pos_label)
    warn_of_unknown_classes(outcomes, columns)
    counted = None if outcomes.weights.all() else outcomes.weights > 0
    scores = thresholds = None
    if y_score is not None:
        scores = _read_scores(y_score, outcomes, columns)
        if threshold is not None:
            written = _read_thresholds(threshold, outcomes.labels, columns)
            thresholds = list(map(as_stored, written, scores))
        elif selection_rate is not None:
            thresholds = top_thresholds(scores, selection_rate, outcomes.weights)
    return Subject(outcomes, columns, counted, y_pred is not None, scores, thresholds)


def _read_scores(y_score: Any, outcomes: Outcomes, columns: list[int]) -> list[FloatArray]:
    """Return the scores of each audited label."""
    n_rows, labels = len(outcomes.weights), outcomes.labels
    if isinstance(y_score, list) and y_score and np.ndim(y_score[0]) == 2:
        # scikit-learn's multi-output form: for each label, the chances of 0 and of 1.
        chances = map(np.asarray, y_score)
        y_score = np.column_stack([own[:, -1] * (own.shape[1] > 1) for own in chances])
    check_rows(y_score, "y_score", n_rows, "y_true")
    table = as_table(y_score)
    width = count_columns(table) or 1
    if width == 1 == len(columns):
        name, label = (column_names(table) or [name_of(y_score)])[0], labels[columns[0]]
        if isinstance(name, str) and name != label and name in labels:
            raise InputError(
                f"y_score is named {name!r}, but the audit is of {label!r}. Pass the scores "
                "for that label, or change pos_label."
            )
        return [read_numbers(table, "y_score", n_rows, "y_true")]
    if width != len(labels):
        raise InputError(
            f"y_score has {width} columns, but y_true has the labels {listed(labels)}. Pass a "
            "column for each of those and no other, or pass one column and name its label as "
            "pos_label."
        )
    order = column_order(labels, outcomes.is_named, column_names(table), ("y_true", "y_score"))
    return [read_numbers(column_at(table, order[c]), "y_score", n_rows, "y_true") for c in columns]


def _read_thresholds(threshold: Any, labels: list[Any], columns: list[int]) -> list[float]:
    """Return the threshold of each audited label."""
    audited = [labels[column] for column in columns]
    if hasattr(threshold, "items"):  # a dict, or a pandas series by label
        by_label: Mapping[Any, Any] = dict(threshold.items())
        for name in by_label:
            if name not in labels:
                raise InputError(
                    f"threshold names {name!r}, which is no label. {suggest(name, labels)}"
                )
        values: list[Any] = [by_label.get(name) for name in audited]
    elif has_rows(threshold):
        values = list(threshold)
        values = [values[column] for column in columns] if len(values) == len(labels) else values
    else:
        values = [threshold] * len(columns)
    if len(values) != len(columns) or not all(map(is_real, values)):
        raise InputError(
            f"threshold must be a number, or one for each of {listed(audited)}; got {threshold!r}."
        )
    return [float(value) for value in values]
