"""True and predicted labels, read into one form for every metric."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import check_rows, count_rows, read_weights
from skfair_sampling._core.inputs.factorize import factorize, kind_of
from skfair_sampling._core.inputs.parameters import is_int
from skfair_sampling._core.outcomes.classes import check_same_classes
from skfair_sampling._core.outcomes.label_names import match_labels
from skfair_sampling._core.outcomes.labels import ScoresError, read_labels
from skfair_sampling._core.warn import warn
from skfair_sampling._core.wording import listed, suggest
from skfair_sampling.exceptions import InputError


@dataclass(frozen=True)
class Outcomes:
    """Truth and prediction as 0/1 matrices over the same classes or labels."""

    true: sparse.csr_array
    predicted: sparse.csr_array
    weights: FloatArray
    labels: list[Any]
    is_matrix: bool
    is_named: bool = True  # whether `labels` are more than the positions of columns
    is_lists: bool = False  # whether they were read from lists, and so have no fixed positions

    @property
    def wrong(self) -> BoolArray:
        """Whether each row has a wrong class, or any wrong label."""
        return np.diff((self.true != self.predicted).indptr) > 0

    def favourable(self, pos_label: Any) -> list[int]:
        """Return the column of `pos_label`, or all columns if that is left open."""
        if pos_label is None:
            if self.is_matrix or not _is_plain_binary(self.labels):
                return list(range(len(self.labels)))
            pos_label = 1
        if pos_label in self.labels:
            return [self.labels.index(pos_label)]
        has_positions = self.is_matrix and not self.is_lists
        if has_positions and is_int(pos_label) and 0 <= pos_label < len(self.labels):
            return [int(pos_label)]
        raise InputError(
            f"pos_label={pos_label!r} is none of the labels. " + suggest(pos_label, self.labels)
        )


def read_outcomes(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    pos_label: Any = None,
    classes: Iterable[Any] = (),
    **per_row: Any,
) -> Outcomes:
    """Check the arguments. `classes` count as such even where no row has them.

    The `per_row` arguments are only checked for the order of their index.
    """
    n_rows = count_rows(y_true, "y_true")
    if not n_rows:
        raise InputError("y_true is empty. Pass at least one row.")
    check_rows(y_pred, "y_pred", n_rows, "y_true")
    weights = read_weights(sample_weight, n_rows, "y_true")
    check_index_order(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, **per_row)
    true = read_labels(y_true, "y_true")
    try:
        predicted = read_labels(y_pred, "y_pred")
    except ScoresError as error:
        raise ScoresError(
            f"y_true holds {listed(true.names)} but y_pred holds continuous scores, such as "
            f"{error.example}. Turn them into classes with a threshold first. In an audit, "
            "pass them as y_score."
        ) from None
    if true.is_matrix or predicted.is_matrix:
        true, predicted = match_labels(true, predicted, ("y_true", "y_pred"))
        matrices = true.per_row(), predicted.per_row()
        return Outcomes(*matrices, weights, true.names, True, true.is_named, true.is_lists)

    classes = list(classes)
    if not {*true.names, *predicted.names} <= set(classes):
        check_same_classes(true.names, list(dict.fromkeys([*predicted.names, *classes])))
    seen = [*true.names, *predicted.names, *classes]
    if len(set(seen)) == 1:
        # Every row is of one class, so a fold may simply lack the favourable one.
        absent = 1 if pos_label is None and _is_plain_binary(seen) else pos_label
        if absent is not None and kind_of(absent) == kind_of(seen[0]):
            seen.append(absent)
    codes, labels = factorize(seen)
    one_hot = sparse.eye_array(len(labels), dtype=bool, format="csr")
    return Outcomes(
        one_hot[codes[true.codes]],
        one_hot[codes[len(true.names) :][predicted.codes]],
        weights,
        labels,
        False,
    )


def warn_of_unknown_classes(outcomes: Outcomes, columns: list[int]) -> None:
    """Warn of predicted classes that the truth lacks, where they may be its own under other names.

    That is likely if the truth has two classes, or if the favourable one is never predicted.
    `columns` are those of the classes that are measured.
    """
    if outcomes.is_matrix:
        return
    true, predicted = (
        set(np.flatnonzero(y.sum(axis=0))) for y in (outcomes.true, outcomes.predicted)
    )
    is_lost = set(columns) <= true - predicted and not _is_plain_binary(outcomes.labels)
    if predicted - true and (len(true) == 2 or is_lost):
        holds, lacks = (
            [outcomes.labels[c] for c in sorted(own)] for own in (true, predicted - true)
        )
        warn(
            f"y_true holds only {listed(holds)}, but y_pred also holds {listed(lacks)}, which "
            "counts as a class of its own. If it is none, write the classes of both in the "
            "same way.",
            UserWarning,
        )


def favourable_class(classes: list[Any], pos_label: Any, needed_by: str) -> Any:
    """Return `pos_label`, or its default, where `needed_by` can work with only one class."""
    if pos_label is None and _is_plain_binary(classes):
        return 1
    if pos_label is None:
        raise InputError(
            f"{needed_by} needs pos_label, to know which class is favourable. Choose from "
            f"{listed(classes)}."
        )
    if pos_label not in classes:
        raise InputError(
            f"pos_label={pos_label!r} is none of the labels. {suggest(pos_label, classes)}"
        )
    return pos_label


def _is_plain_binary(labels: list[Any]) -> bool:
    return set(labels) <= {0, 1} or set(labels) <= {-1, 1}


def ratio(top: FloatArray, bottom: FloatArray) -> FloatArray:
    """Divide quietly: 0/0 is NaN, and anything else over 0 is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return top / bottom
