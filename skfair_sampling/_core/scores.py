"""Read scores and thresholds, from a user or a fitted model, and give each to its label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.containers import (
    as_array,
    as_table,
    check_rows,
    column_at,
    count_columns,
    given_names,
    has_rows,
    name_of,
    read_numbers,
)
from skfair_sampling._core.estimators import final_estimator
from skfair_sampling._core.factorize import factorize
from skfair_sampling._core.labels import Labels, is_label_lists, read_labels
from skfair_sampling._core.messages import listed, suggest
from skfair_sampling._core.parameters import is_real
from skfair_sampling._core.predictions import column_order, in_order_of
from skfair_sampling.exceptions import InputError, InputTypeError

_SUM_TOLERANCE = 0.02  # how far rounding may take the sum of a row's two scores from the others'


class Scores(NamedTuple):
    """The scores of the labels that are counted, in the order of those labels."""

    values: Sequence[FloatArray]  # for each label, of shape (n_rows,)
    positions: list[int]  # for each label, the column that its scores came from
    n_given: int  # the number of columns that were given


@dataclass(frozen=True)
class SparseColumns(Sequence[Any]):
    """The columns of a sparse matrix, each made dense only while it is in use."""

    matrix: sparse.csc_array  # with no entry stored twice

    def __len__(self) -> int:
        return self.matrix.shape[1]

    def __getitem__(self, position: Any) -> Any:
        stored = slice(self.matrix.indptr[position], self.matrix.indptr[position + 1])
        column = np.zeros(self.matrix.shape[0], self.matrix.dtype)
        column[self.matrix.indices[stored]] = self.matrix.data[stored]
        return column


def is_list_form(scores: Any) -> bool:
    """Tell whether `scores` is an array for each label, as a forest's ``predict_proba`` gives."""
    return isinstance(scores, list) and len(scores) > 0 and np.ndim(scores[0]) == 2


def from_list_form(scores: list[Any], classes: Any = None, name: str = "scores") -> FloatArray:
    """Return a column for each label, given an array for each with the chances of its values.

    A label that was constant in training has one column, and only the model's `classes` tell
    whether that is the chance of 0 or of 1.
    """
    if classes is None:
        if any(np.shape(part)[1] != 2 for part in scores):
            raise InputError(
                f"{name} is a list of arrays, but not all have two columns, as happens if a label "
                "was constant in training. Pass a matrix with a column for each label: "
                f"numpy.column_stack([p @ (c == 1) for p, c in zip({name}, model.classes_)])."
            )
        classes = [[0, 1]] * len(scores)
    pairs = zip(scores, classes, strict=True)
    return np.column_stack([np.asarray(part) @ (np.asarray(values) == 1) for part, values in pairs])


def read_scores(
    scores: Any,
    outcomes: Any,
    counted: list[int],
    arguments: tuple[str, str] = ("y_true", "y_score"),
    names: Any = None,
) -> Scores:
    """Check scores against the true labels, and pick those of the labels that are counted.

    Parameters
    ----------
    scores : array-like
        A column for each class or label, or whatever ``predict_proba`` returned. Named columns
        are matched by name. Others are in the order of the truth's columns or, as in scikit-learn,
        of its sorted classes. If one label is counted, its column alone will do.
    outcomes : Labels or Outcomes
        The truth, of which ``shape``, ``names`` and the ``is_...`` fields are read.
    counted : list of int
        The positions of the counted labels among ``outcomes.names``.
    arguments : pair of str
        What the truth and the scores are called, for errors.
    names : sequence or None
        The user's argument ``labels``, which names the columns.
    """
    (truth, name), labels = (f"`{called}`" for called in arguments), outcomes.names
    n_rows = outcomes.shape[0]
    scores = from_list_form(scores, name=name) if is_list_form(scores) else scores
    check_rows(scores, name, n_rows, truth)
    table, names = as_table(scores), score_names(scores, names, arguments[1])
    width = count_columns(table) or 1
    if width == 1 == len(counted):
        _check_not_another_labels((names or [name_of(scores)])[0], labels, counted[0])
        column = table.toarray() if sparse.issparse(table) else table
        return Scores([read_numbers(column, name, n_rows, truth)], [0], 1)
    if width != len(labels):
        raise InputError(
            f"{name} has {width} columns, but {truth} has the labels {listed(labels)}. Pass a "
            "column for each of those, or pass one column and name its label as `pos_label`.",
            in_python="If the rows lack some label, name all the columns with `labels`.",
        )
    if names is None and outcomes.is_lists and labels != list(range(width)):
        raise InputError(
            f"{truth} lists labels by name, such as {listed(labels, 3)}, but the columns of {name} "
            "have no names. Pass them in order as `labels`, such as a MultiLabelBinarizer's "
            "classes_ or a fitted model's label_names_."
        )
    if outcomes.is_matrix and not outcomes.is_named and set(names or ()).isdisjoint(labels):
        names = None
    order = column_order(labels, names, arguments)
    positions = [order[label] for label in counted]
    if width == 2 and not outcomes.is_matrix and set(names or ()) != set(labels):
        _check_two_classes(
            [read_numbers(column_at(table, i), name, n_rows, truth) for i in order], name
        )
    if not sparse.issparse(table):
        values = [read_numbers(column_at(table, own), name, n_rows, truth) for own in positions]
        return Scores(values, positions, width)
    matrix = sparse.csc_array(table, dtype=float)[:, positions]
    matrix.sum_duplicates()
    if np.isnan(matrix.data).any():
        row = matrix.indices[np.isnan(matrix.data)].min()
        raise InputError(f"{name} has NaN, in `row {row}`. Fill in a number.")
    return Scores(SparseColumns(matrix), positions, width)


def score_names(scores: Any, labels: Any, called: str) -> list[Any] | None:
    """Return the names of the columns of `scores`: the user's `labels`, a frame's own, or None."""
    if labels is None:
        return given_names(scores)
    width = len(scores) if is_list_form(scores) else count_columns(as_table(scores)) or 1
    names = as_array(labels).tolist() if has_rows(labels) else []
    if not len(names) == len(set(names)) == width:
        raise InputError(
            f"`labels` must be a list with a different name for each of the {width} column(s) of "
            f"`{called}`, in order; got {labels!r:.200}."
        )
    if set(given_names(scores) or ()) == set(names) and given_names(scores) != names:
        raise InputError(
            f"`labels` is {listed(names)}, but the columns of `{called}` are named "
            f"{listed(given_names(scores) or [])}. Leave `labels` out."
        )
    return names


def with_scored_labels(labels: Labels, scored: list[Any] | None) -> Labels:
    """Add the classes, or the labels in lists, that have a `scored` column but that no row has."""
    can_lack = labels.is_lists or not labels.is_matrix
    if not (can_lack and set(labels.names) < set(scored or ())):
        return labels
    every = factorize(np.fromiter(scored or (), object))[1]
    kind = "names" if labels.is_matrix else "classes"
    return in_order_of(every, labels, ("the scores", "the truth"), kind=kind)


def _check_two_classes(columns: list[FloatArray], name: str) -> None:
    """Refuse two columns that are not the chances of two classes, such as two models' scores."""
    with np.errstate(invalid="ignore"):
        is_constant = np.ptp(columns[0] + columns[1]) <= _SUM_TOLERANCE
    if not is_constant:
        raise InputError(
            f"{name} has shape {(len(columns[0]), 2)}, but its rows do not add up to 1 as the "
            "chances of two classes do. Pass one score for each row. Of two logits, that is their "
            "difference.",
            in_python="If the columns are two models, evaluate takes them as a dict of models.",
        )


def _check_not_another_labels(column: Any, labels: list[Any], counted: int) -> None:
    if isinstance(column, str) and column != labels[counted] and column in labels:
        raise InputError(
            f"The scores are named {column!r}, but the label that is counted is "
            f"{labels[counted]!r}. Pass the scores for that label, or change "
            f"`pos_label`."
        )


def read_thresholds(
    threshold: Any, scores: Scores, labels: list[Any], counted: list[int]
) -> list[float]:
    """Return the threshold of each counted label, so that ``score >= threshold`` selects.

    Parameters
    ----------
    threshold : number, sequence, dict or pandas series
        One for all; one for each column of the scores, in their order; or one by label.
    scores : Scores
        What `read_scores` returned.
    labels : list
        The names of all the classes or labels.
    counted : list of int
        The positions among them of those that `scores` holds.
    """
    wanted = [labels[label] for label in counted]
    values: list[Any]
    if hasattr(threshold, "items"):
        by_label = dict(threshold.items())
        names, given = list(by_label), list(by_label.values())
        if set(names) <= set(labels):
            values = [by_label.get(label) for label in wanted]
        elif len(names) == len(labels):  # as when they are named after the columns of the scores
            order = column_order(labels, names, ("y_true", "threshold"))
            values = [given[order[label]] for label in counted]
        else:
            wrong = next(name for name in names if name not in labels)
            raise InputError(
                f"`threshold` names {wrong!r}, which is no label. " + suggest(wrong, labels)
            )
    elif not has_rows(threshold) or len(threshold) == 1:
        values = [next(iter(threshold)) if has_rows(threshold) else threshold] * len(counted)
    elif len(threshold) == scores.n_given:
        values = [list(threshold)[column] for column in scores.positions]
    else:
        raise InputError(
            f"`threshold` has {len(threshold)} values, for {scores.n_given} "
            "column(s) of scores. Give one for all, or one for each."
        )
    if not all(map(is_real, values)):
        raise InputError(
            f"`threshold` must be a number, or one for each of {listed(wanted)}; got {threshold!r}."
        )
    return [as_stored(float(cut), of) for cut, of in zip(values, scores.values, strict=True)]


def as_stored(edge: float, values: FloatArray) -> float:
    """Return the least value that counts as at or above `edge`.

    In single precision 0.7 is stored as 0.69999999, which must still reach an edge of 0.7.
    """
    with np.errstate(over="ignore"):
        single = np.float32(edge)
    is_same = float(str(single)) == edge and float(single) < edge
    return float(single) if is_same and (values == float(single)).any() else edge


def learnt_labels(estimator: Any) -> list[Any] | None:
    """Return the names of the labels that a fitted model predicts, if it kept them."""
    names = getattr(final_estimator(estimator), "label_names_", None)
    return None if names is None else np.asarray(names, dtype=object).tolist()


def with_label_names(predicted: Any, estimator: Any, y: Any) -> Any:
    """Return a model's predictions of `y` in a form that has its labels' names, if it kept them."""
    names = learnt_labels(estimator)
    if names is None:
        return predicted
    labels = read_labels(predicted, "y_pred", trusted=True)
    if not labels.is_matrix:
        return predicted
    # A model that learnt from lists knows only the labels of its training rows.
    return replace(labels, names=names, is_named=True, is_lists=is_label_lists(y))


def check_has_scores(estimator: Any) -> None:
    """Refuse an unfitted estimator that will have no scores.

    A classifier passes, since some, such as a stack, gain their methods by fitting.
    """
    if not is_classifier(estimator):
        gives_probabilities(estimator)


def gives_probabilities(estimator: Any) -> bool:
    """Tell whether a fitted estimator's scores are probabilities, or a decision function."""
    if hasattr(estimator, "predict_proba"):
        return True
    if hasattr(estimator, "decision_function"):
        return False
    raise InputTypeError(
        f"{type(estimator).__name__} has neither predict_proba nor decision_function, "
        "so it has no score to threshold. Use a classifier that has one."
    )


def own_threshold(estimator: Any) -> float:
    """Return the score at which a fitted estimator itself predicts a label."""
    return 0.5 if gives_probabilities(estimator) else 0.0


def scores_of(estimator: Any, X: Any, classes: list[Any] | None) -> FloatArray:
    """Return a column of scores for each of `classes` or, with None, for each label."""
    are_probabilities = gives_probabilities(estimator)
    if are_probabilities:
        scores = estimator.predict_proba(X)
        scores = from_list_form(scores, estimator.classes_) if is_list_form(scores) else scores
    else:
        # A decision of exactly 0, as for a label never seen, is a no.
        scores = np.nextafter(np.asarray(estimator.decision_function(X), dtype=float), -np.inf)
    scores = np.asarray(scores, dtype=float).reshape(len(scores), -1)
    if classes is None:
        return scores
    known = np.asarray(estimator.classes_).tolist()
    if len(known) == 2 and scores.shape[1] == 1:
        scores = np.column_stack([are_probabilities - scores, scores])
    if scores.shape[1] != len(known):
        raise InputError(
            f"The estimator has {len(known)} classes, but gives {scores.shape[1]} scores a "
            'row. Make it give one for each class, as decision_function_shape="ovr" does.'
        )
    # A class that the estimator never saw, as in a fold, scores no higher than any other.
    lowest = 0.0 if are_probabilities else scores.min() - 1
    full = np.full((len(scores), len(classes)), lowest)
    full[:, [classes.index(name) for name in known]] = scores
    return full


def check_finite(scores: FloatArray) -> None:
    """Refuse scores that no threshold can be compared with."""
    if not np.isfinite(scores).all():
        raise InputError(
            "The model gave a NaN or infinite score, which no threshold can be compared "
            "with. Check the data, or lower the learning rate."
        )


def between(scores: FloatArray) -> FloatArray:
    """Return a threshold for each distinct score, half way to the one below."""
    distinct = np.unique(scores)
    return np.append(distinct[0], half_way(distinct[:-1], distinct[1:]))


def half_way(low: Any, high: Any) -> Any:
    """Return a threshold that `high` reaches and `low` does not, at any precision.

    The exact middle of two adjacent float32 scores can round onto the lower one, when the two
    are compared in float32. The next number above the middle rounds onto the higher one.
    """
    return np.minimum(np.nextafter(low / 2 + high / 2, np.inf), high)


def select_class(scores: FloatArray, column: int, threshold: float) -> IntArray:
    """Give the class `column` to rows that reach the threshold, and others their next best."""
    check_finite(scores)
    others = np.where(np.arange(scores.shape[1]) == column, -np.inf, scores)
    return np.where(scores[:, column] >= threshold, column, others.argmax(axis=1))


def top_threshold(
    scores: FloatArray, selection_rate: float, weights: FloatArray | None = None
) -> float:
    """Return the t at which the share of rows with ``score >= t`` is nearest the rate.

    Equal scores get equal decisions, so ties can keep the share from being exact. The
    highest score is always selected.
    """
    levels, level_of_row = np.unique(scores, return_inverse=True)
    at_or_above = np.bincount(level_of_row, weights)[::-1].cumsum()[::-1]
    return float(levels[np.argmin(np.abs(at_or_above - selection_rate * at_or_above[0]))])
