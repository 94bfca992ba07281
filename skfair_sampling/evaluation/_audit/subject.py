"""Read what is audited: true labels, and the decisions or scores that were given for them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.containers import (
    as_table,
    column_at,
    count_columns,
    count_rows,
    declared_values,
    given_names,
    name_of,
    read_weights,
)
from skfair_sampling._core.labels import ScoresError, read_labels
from skfair_sampling._core.parameters import check_number
from skfair_sampling._core.predictions import Outcomes, read_outcomes
from skfair_sampling._core.scores import as_stored, read_scores, read_thresholds
from skfair_sampling._report.text import text_of
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._decisions import top_thresholds


class Label(NamedTuple):
    """One label, or one class against the others. Each array has an entry for each row."""

    name: Any
    truth: BoolArray  # False where it is not known, and everywhere if there are no labels
    decisions: BoolArray | None
    scores: FloatArray | None  # negated if need be, so that a high one means the label
    unknown: BoolArray | None = None


@dataclass(frozen=True)
class Subject:
    """The labels that are audited, over the rows that count."""

    outcomes: Outcomes
    columns: list[int]  # the labels' positions in `outcomes`
    counted: BoolArray | None  # the rows that have weight; None for all
    has_predictions: bool
    scores: list[FloatArray] | None  # for each label, multiplied by `sign`
    thresholds: list[float] | None  # likewise
    has_labels: bool = True
    sign: int = 1  # -1 if a low score means the label
    source: Any = None  # the name of the column that the classes came from

    @property
    def names(self) -> list[Any]:
        """The labels as the user knows them."""
        return [self.outcomes.names[column] for column in self.columns]

    def outcome(self, name: Any) -> str:
        """Write a label or a class for a sentence: ``glaucoma``, or ``hired=1``."""
        if self.outcomes.is_matrix:
            return text_of(name, 60) if self.outcomes.is_named else f"label {name}"
        if self.source is not None:
            return f"{text_of(self.source)}={text_of(name, 60)}"
        return f'"{text_of(name, 60)}"' if isinstance(name, str) else f"class {text_of(name)}"

    @property
    def has_decisions(self) -> bool:
        """Whether anything says who is selected."""
        return self.has_predictions or self.thresholds is not None

    @cached_property
    def weights(self) -> FloatArray | None:
        """Those of the counted rows, at most 1 so that their squares are safe. None if equal."""
        weights = self.outcomes.weights
        weights = weights if self.counted is None else weights[self.counted]
        return weights / weights.max() if np.ptp(weights) else None

    @cached_property
    def has_probabilities(self) -> bool:
        """Whether there are scores, and all are between 0 and 1."""
        ends = [self.sign * end for own in self.scores or () for end in (own.min(), own.max())]
        return bool(ends and min(ends) >= 0 and max(ends) <= 1)

    def labels(self) -> Iterator[Label]:
        """Yield one label at a time, so that a wide matrix is never dense."""
        rows, outcomes = slice(None) if self.counted is None else self.counted, self.outcomes
        true, predicted = outcomes.true.tocsc(), outcomes.predicted.tocsc()
        unknown = None if outcomes.unknown is None else outcomes.unknown.tocsc()
        for position, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            scores = None if self.scores is None else self.scores[position][rows]
            decisions = column_at(predicted, column)[rows] if self.has_predictions else None
            if scores is not None and self.thresholds is not None:
                decisions = scores >= self.thresholds[position]
            truth = column_at(true, column)[rows] & self.has_labels
            gaps = None if unknown is None else column_at(unknown, column)[rows]
            yield Label(name, truth, decisions, scores, gaps)

    def decided(self) -> Outcomes:
        """Return the outcomes, with the thresholds' decisions as their predictions."""
        if self.scores is None or self.thresholds is None:
            return self.outcomes
        outcomes, names = self.outcomes, self.names
        pairs = zip(self.scores, self.thresholds, strict=True)
        selected = np.column_stack([own >= cut for own, cut in pairs])
        true = outcomes.true[:, self.columns].toarray()
        unknown = np.zeros_like(true)
        if outcomes.unknown is not None:
            unknown = outcomes.unknown[:, self.columns].toarray()
        if len(names) == 1:  # the label and its absence are two classes
            true, selected = np.hstack([~true & ~unknown, true]), np.hstack([~selected, selected])
            unknown, names = np.hstack([unknown, unknown]), [None, *names]
        true, selected, unknown = map(sparse.csr_array, (true, selected, unknown))
        return Outcomes(
            true, selected, outcomes.weights, names, len(self.names) > 1, unknown=unknown
        )


def check_source_of_decisions(
    y_pred: Any, y_score: Any, threshold: Any, selection_rate: Any
) -> None:
    """Refuse options that contradict each other, or that lack scores to work on."""
    sources = {"y_pred": y_pred, "threshold": threshold, "selection_rate": selection_rate}
    given = [f"`{name}`" for name, value in sources.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say who is selected. Pass only one of them.")
    if y_score is None and given and y_pred is None:
        raise InputError(f"{given[0]} turns scores into decisions. Pass them as `y_score`.")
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
    *,
    greater_is_better: bool = True,
) -> Subject:
    """Read these arguments of `audit`. At least one of the first three is not None."""
    if y_true is not None or y_pred is not None:
        outcomes = _read_classes(y_true, y_pred, sample_weight, pos_label)
    else:
        outcomes = _without_classes(y_score, sample_weight, pos_label)
    outcomes, columns = outcomes.counting(pos_label)
    counted = None if outcomes.weights.all() else outcomes.weights > 0
    scores = thresholds = None
    sign = 1 if greater_is_better else -1
    if y_score is not None:
        sides = "y_true" if y_true is not None else "y_pred", "y_score"
        read = read_scores(y_score, outcomes, columns, sides)
        scores = [sign * own for own in read.values]
        if y_true is None and not all(np.isfinite(own).all() for own in scores):
            raise InputError("`y_score` has an infinite value, and so no mean. Fill in a number.")
        if threshold is not None:
            cuts = read_thresholds(threshold, read, outcomes.names, columns)
            thresholds = [as_stored(sign * cut, own) for cut, own in zip(cuts, scores, strict=True)]
        elif selection_rate is not None:
            thresholds = top_thresholds(scores, selection_rate, outcomes.weights)
    elif not greater_is_better:
        raise InputError(
            "`greater_is_better` says how to read scores, but there are none. Pass "
            "them as `y_score`, or name the outcome with `pos_label`."
        )
    source = name_of(y_pred if y_true is None else y_true)
    has_predictions, has_labels = y_pred is not None, y_true is not None
    return Subject(
        outcomes, columns, counted, has_predictions, scores, thresholds, has_labels, sign, source
    )


def _read_classes(y_true: Any, y_pred: Any, sample_weight: Any, pos_label: Any) -> Outcomes:
    """Read labels, decisions or both. If one is not given, the other stands in for it."""
    name, y = ("y_pred", y_pred) if y_true is None else ("y_true", y_true)
    if not count_rows(y, name):
        raise InputError(f"{name} is empty. Pass at least one row.")
    try:
        may_be_unknown = y_true is not None
        labels = read_labels(y, f"`{name}`", unknown=may_be_unknown, unknown_classes=may_be_unknown)
    except ScoresError as error:
        raise ScoresError(
            f"{error.cause} To audit a number, such as pay, pass it as `y_score` in place "
            f"of `{name}`."
        ) from None
    if labels.unknown is not None and not labels.names:
        raise InputError(f"Every value of `{name}` is unknown. Leave it out.")
    if y_true is None or y_pred is None:
        return read_outcomes(labels, replace(labels, unknown=None), sample_weight, pos_label)
    # Only a categorical column can declare classes that no row has, so it is passed as it is.
    truth = labels if declared_values(y_true) is None else y_true
    return read_outcomes(truth, y_pred, sample_weight, pos_label, unknown_classes=True)


def _without_classes(y_score: Any, sample_weight: Any, pos_label: Any) -> Outcomes:
    """Return empty outcomes, with a label for each column of the scores."""
    n_rows, table = count_rows(y_score, "y_score"), as_table(y_score)
    if not n_rows:
        raise InputError("y_score is empty. Pass at least one row.")
    width = count_columns(table) or 1
    names = given_names(table) or ([name_of(y_score) or "score"] if width == 1 else None)
    if width == 1 and pos_label is not None:
        raise InputError(
            "`pos_label` names a class, but there are only scores. Leave it out. If "
            "low scores are the ones to count, pass `greater_is_better=False`."
        )
    nothing = sparse.csr_array((n_rows, width), dtype=bool)
    weights = read_weights(sample_weight, n_rows, "y_score")
    return Outcomes(nothing, nothing, weights, names or list(range(width)), True, bool(names))


def median(scores: FloatArray, weights: FloatArray | None) -> float:
    """Return the value that has at most half of the weight on each side of it."""
    if weights is None:
        return float(np.median(scores))
    order = np.argsort(scores)
    return float(scores[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]])
