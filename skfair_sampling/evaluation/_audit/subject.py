"""Read what is audited: true labels, and the decisions or scores that were given for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.inputs.containers import (
    column_at,
)
from skfair_sampling._core.inputs.parameters import check_number
from skfair_sampling._core.outcomes.predictions import Outcomes, read_outcomes
from skfair_sampling._core.outcomes.scores import read_scores, read_thresholds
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
        return [self.outcomes.names[column] for column in self.columns]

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
    outcomes, columns = outcomes.counting(pos_label)
    counted = None if outcomes.weights.all() else outcomes.weights > 0
    scores = thresholds = None
    if y_score is not None:
        read = read_scores(y_score, outcomes, columns)
        scores = read.values
        if threshold is not None:
            thresholds = read_thresholds(threshold, read, outcomes.names, columns)
        elif selection_rate is not None:
            thresholds = top_thresholds(scores, selection_rate, outcomes.weights)
    return Subject(outcomes, columns, counted, y_pred is not None, scores, thresholds)
