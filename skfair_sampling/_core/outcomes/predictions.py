"""True and predicted labels, read into one form for every metric."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import check_rows, count_rows, read_weights
from skfair_sampling._core.inputs.factorize import factorize, kind_of
from skfair_sampling._core.inputs.frames import declared_values
from skfair_sampling._core.outcomes.classes import (
    ScoresError,
    check_same_classes,
    counted_columns,
    is_plain_binary,
)
from skfair_sampling._core.outcomes.labels import read_labels
from skfair_sampling._core.outcomes.names import match_labels
from skfair_sampling._core.wording import argument, listed, setting, suggest, way_out
from skfair_sampling.exceptions import InputError


@dataclass(frozen=True)
class Outcomes:
    """Truth and prediction as boolean matrices of shape (n_rows, n_labels). A class is a label."""

    true: sparse.csr_array
    predicted: sparse.csr_array
    weights: FloatArray
    names: list[Any]  # of the classes or labels
    is_matrix: bool  # whether a row may have any number of labels
    is_named: bool = True  # whether `names` are more than the positions of columns
    is_lists: bool = False  # whether they were read from lists, and so have no fixed positions
    unknown: sparse.csr_array | None = None  # where the truth is not known; `true` is False there
    declared: tuple[Any, ...] = ()  # classes that are real, even if no row truly has them

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of labels."""
        return len(self.weights), len(self.names)

    @property
    def predicted_where_known(self) -> sparse.csr_array:
        """The predictions, without those that cannot be checked."""
        return self.predicted if self.unknown is None else self.predicted > self.unknown

    @property
    def wrong(self) -> BoolArray:
        """Whether each row has a wrong class, or any label that is known to be wrong."""
        return np.diff((self.true != self.predicted_where_known).indptr) > 0

    @property
    def checked_weights(self) -> FloatArray:
        """The weights, with 0 for each row of which no label is known."""
        if self.unknown is None:
            return self.weights
        return self.weights * (np.diff(self.unknown.indptr) < len(self.names))

    def counting(self, pos_label: Any) -> tuple["Outcomes", list[int]]:
        """Return the outcomes, and the columns of `pos_label`: all, if that is left open.

        The classes in a list are merged into one column, which is named "a or b".
        """
        if not isinstance(pos_label, list):
            if self.is_lists and pos_label is not None and pos_label not in self.names:
                raise InputError(
                    f"{setting('pos_label', pos_label)} is none of the labels. "
                    + suggest(pos_label, self.names)
                )
            columns = counted_columns(self.names, pos_label, is_matrix=self.is_matrix)
            self._check_predicted_classes(columns)
            return self, columns
        merged = sorted({column for one in pos_label for column in self.counting(one)[1]})
        if len(merged) == 1:
            return self, merged
        if self.is_matrix or len(merged) in (0, len(self.names)):
            raise InputError(
                f"{argument('pos_label')} lists {pos_label}, but a list must hold some of the "
                "classes of a class vector, and not all. Name one label, or fewer classes."
            )
        others = [column for column in range(len(self.names)) if column not in merged]
        place = np.zeros(len(self.names), dtype=np.intp)
        place[others] = np.arange(1, len(others) + 1)
        move = sparse.eye_array(len(others) + 1, dtype=bool, format="csr")[place]
        names = [" or ".join(str(self.names[column]) for column in merged)]
        return replace(
            self,
            true=self.true @ move,
            predicted=self.predicted @ move,
            unknown=None if self.unknown is None else self.unknown @ move,
            names=names + [self.names[column] for column in others],
        ), [0]

    def _check_predicted_classes(self, counted: list[int]) -> None:
        """Refuse a predicted class that the truth lacks, where it may be a true one renamed.

        That is likely if the truth has two classes, or if no counted class is ever predicted.
        """
        if self.is_matrix or is_plain_binary(self.names):
            return
        true, predicted = (set(np.flatnonzero(y.sum(axis=0))) for y in (self.true, self.predicted))
        strangers = [self.names[c] for c in sorted(predicted - true)]
        strangers = [name for name in strangers if name not in self.declared]
        if strangers and (len(true) == 2 or set(counted) <= true - predicted):
            raise InputError(
                f"{argument('y_true')} holds only {listed([self.names[c] for c in sorted(true)])}, "
                f"but {argument('y_pred')} also holds {listed(strangers)}. Write the classes of "
                "both in the same way."
                + way_out(
                    " If it is a class of its own, pass pandas.Categorical(y_true, categories) "
                    "with all the classes.",
                    " If it stands for no decision, pass it as --unknown, with --missing exclude.",
                )
            )


def read_outcomes(
    y_true: Any,
    y_pred: Any,
    sample_weight: Any,
    pos_label: Any = None,
    classes: Iterable[Any] | None = None,
    *,
    unknown_classes: bool = False,
    **per_row: Any,
) -> Outcomes:
    """Check true and predicted labels against each other, and give them the same columns.

    Parameters
    ----------
    y_true, y_pred, sample_weight, pos_label
        As in the metrics. NaN in a matrix `y_true` is an unknown label.
    classes : iterable or None
        Given by a caller that holds a fitted model, or only a part of the rows: the classes
        that count even where no row has them. The truth is then trusted to hold classes.
    unknown_classes : bool
        Whether a class vector `y_true` may have missing values, which are then unknown.
    **per_row
        Other arguments, which are only checked for the order of their index.
    """
    n_rows = count_rows(y_true, "y_true")
    if not n_rows:
        raise InputError("y_true is empty. Pass at least one row.")
    check_rows(y_pred, "y_pred", n_rows, "y_true")
    weights = read_weights(sample_weight, n_rows, "y_true")
    check_index_order(y_true=y_true, y_pred=y_pred, sample_weight=sample_weight, **per_row)
    true = read_labels(
        y_true,
        argument("y_true"),
        unknown=True,
        unknown_classes=unknown_classes,
        trusted=classes is not None,
    )
    try:
        predicted = true if y_pred is y_true else read_labels(y_pred, "y_pred", trusted=True)
    except ScoresError as error:
        raise ScoresError(
            f"y_true holds {listed(true.names)} but y_pred holds continuous scores, such as "
            f"{error.example}. Turn them into classes with a threshold first. In an audit, "
            "pass them as y_score."
        ) from None
    if true.is_matrix or predicted.is_matrix:
        true, predicted = match_labels(true, predicted, ("y_true", "y_pred"))
        kind = true.is_matrix, true.is_named, true.is_lists
        unknown = true.unknown_per_row()
        return Outcomes(true.per_row(), predicted.per_row(), weights, true.names, *kind, unknown)

    classes = [] if classes is None else list(classes)
    declared = [*classes, *(declared_values(y_true) or [])]
    if not {*true.names, *predicted.names} <= set(declared):
        check_same_classes(true.names, list(dict.fromkeys([*predicted.names, *classes])))
    seen = [*true.names, *predicted.names, *classes]
    if len(set(seen)) == 1 and not isinstance(pos_label, list):
        # Every row is of one class, so a fold may simply lack the counted one.
        absent = 1 if pos_label is None and is_plain_binary(seen) else pos_label
        if absent is not None and kind_of(absent) == kind_of(seen[0]):
            seen.append(absent)
    codes, names = factorize(seen)
    one_hot = sparse.eye_array(len(names), dtype=bool, format="csr")[codes]
    n_true, n_predicted = len(true.names), len(predicted.names)
    unknown = None
    if true.unknown is not None:  # a row of an unknown class may be of any
        is_unknown = np.diff(true.unknown.indptr) > 0
        unknown = sparse.csr_array(np.outer(is_unknown, np.ones(len(names), bool)))[true.codes]
    return Outcomes(
        (true.sets @ one_hot[:n_true])[true.codes],
        (predicted.sets @ one_hot[n_true : n_true + n_predicted])[predicted.codes],
        weights,
        names,
        is_matrix=False,
        unknown=unknown,
        declared=tuple(declared),
    )
