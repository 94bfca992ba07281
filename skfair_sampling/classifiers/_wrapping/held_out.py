"""Scores of rows that the model did not learn from, which is what thresholds are tuned on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.containers import (
    as_table,
    count_columns,
    count_rows,
    follow_rows,
    take_rows,
)
from skfair_sampling._core.labels import Labels, read_labels
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.scores import check_finite, learnt_labels, scores_of
from skfair_sampling.classifiers._wrapping.kernels import rows_for
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split


class Folds(NamedTuple):
    """The inner splits of a tuner, and what its fit arguments say of the rows."""

    splits: list[Split]
    params: dict[str, Any]  # for the estimator's fit, on all rows
    weights: FloatArray  # (n_rows,): what each row of X counts for in tuning
    draws: IntArray | None  # for each of `rows`, its independent draw; None if each is one

    @property
    def rows(self) -> IntArray:
        """The test rows of each split in turn. A row repeats if test folds overlap."""
        return np.concatenate([test for _, test in self.splits])


class Scored(NamedTuple):
    """Held-out scores beside the truth, with a column for each class or label."""

    estimator: Any  # fitted, and ready for new rows
    splits: list[Split]  # whose test rows were scored; none if the estimator came fitted
    rows: IntArray  # (n,): their positions in X
    labels: Labels  # of those rows, with the columns in the estimator's order
    truth: BoolArray  # (n, n_columns)
    scores: FloatArray  # (n, n_columns)
    decisions: IntArray | None  # the estimator's own, as `decisions_of` gives them
    weights: FloatArray  # (n,)
    draws: IntArray | None  # as in `Folds`

    @property
    def names(self) -> list[Any]:
        """The classes or labels of the columns."""
        return self.labels.names

    @property
    def is_matrix(self) -> bool:
        """Whether the columns are labels, of which a row may have any number."""
        return self.labels.is_matrix

    @property
    def label_names(self) -> list[Any] | None:
        """`names`, if they are labels with names of their own."""
        return self.names if self.labels.is_named else None

    @property
    def known(self) -> BoolArray | None:
        """Where the truth is known, unless it is everywhere."""
        return known_labels(self.labels)


def read_target(y: Any) -> tuple[Any, Labels]:
    """Return y as an estimator takes it, which is no lists of labels, and its labels.

    NaN in a matrix is an unknown label.
    """
    labels = read_labels(y, unknown=True)
    if labels.is_lists or (labels.is_matrix and count_columns(as_table(y)) != len(labels.names)):
        y, known = labels.per_row().toarray().astype(int), known_labels(labels)
        y = y if known is None else np.where(known, y, np.nan)
    return y, labels


def known_labels(labels: Labels) -> BoolArray | None:
    """Mark the labels that are known in each row, unless all are."""
    unknown = labels.unknown_per_row()
    return None if unknown is None else ~unknown.toarray()


def fit_on(estimator: Any, X: Any, y: Any, rows: IntArray, params: dict[str, Any]) -> Any:
    """Fit a clone of the estimator on some `rows`, with its per-row `params` cut to match."""
    params = follow_rows(params, rows, count_rows(X, "X"))
    return clone(estimator).fit(rows_for(estimator, X, rows, rows), take_rows(y, rows), **params)


def decisions_of(model: Any, X: Any, classes: list[Any] | None) -> IntArray:
    """Return what a model predicts: positions in `classes` or, with None, a 0/1 matrix."""
    predicted = model.predict(X)
    if classes is None:
        return np.asarray(predicted.toarray() if sparse.issparse(predicted) else predicted, int)
    found, codes = np.unique(np.ravel(predicted), return_inverse=True)
    return np.array([classes.index(name) for name in found.tolist()])[codes]


def score_out_of_fold(
    estimator: Any,
    X: Any,
    y: Any,
    labels: Labels,
    folds: Folds,
    n_jobs: int | None,
    *,
    decide: bool,
) -> Scored:
    """Score each split's test rows, then fit a clone of the estimator on all rows.

    Parameters
    ----------
    estimator : classifier
        It is not fitted.
    X, y, labels
        The training data, and y as it was read.
    folds : Folds
        The splits, and the estimator's fit arguments.
    n_jobs : int or None
        The number of folds to fit at once.
    decide : bool
        Whether to keep the estimator's own decisions too.
    """
    classes = None if labels.is_matrix else labels.names

    def score_fold(train: IntArray, test: IntArray) -> tuple[FloatArray, IntArray | None]:
        model = fit_on(estimator, X, y, train, folds.params)
        held_out = rows_for(estimator, X, test, train)
        scores = scores_of(model, held_out, classes)
        return scores, decisions_of(model, held_out, classes) if decide else None

    parts = Parallel(n_jobs)(delayed(score_fold)(*split) for split in folds.splits)
    scores = np.vstack([scores for scores, _ in parts])
    decisions = np.concatenate([decisions for _, decisions in parts]) if decide else None
    labels = labels.take(folds.rows)
    truth = _checked_truth(labels, scores)
    fitted = clone(estimator).fit(X, y, **folds.params)
    answers = truth, scores, decisions, folds.weights[folds.rows], folds.draws
    return Scored(fitted, folds.splits, folds.rows, labels, *answers)


def score_prefit(
    estimator: Any,
    X: Any,
    labels: Labels,
    weights: FloatArray,
    draws: IntArray | None,
    *,
    decide: bool,
) -> Scored:
    """Score all rows with a fitted estimator.

    `weights` and `draws` are as in `Folds`, and the rest as in `score_out_of_fold`.
    """
    arguments, classes = ("the fitted estimator", "y"), None
    if not labels.is_matrix:
        classes = _classes_of(estimator)
        labels = in_order_of(classes, labels, arguments, kind="classes")
    elif (learnt := learnt_labels(estimator)) is not None:
        labels = replace(in_order_of(learnt, labels, arguments, kind="names"), is_named=True)
    scores = scores_of(estimator, X, classes)
    truth = _checked_truth(labels, scores)
    decisions = decisions_of(estimator, X, classes) if decide else None
    rows = np.arange(len(truth))
    return Scored(estimator, [], rows, labels, truth, scores, decisions, weights, draws)


def _classes_of(estimator: Any) -> list[Any]:
    if not hasattr(estimator, "classes_"):
        raise NotFittedError(
            f'cv="prefit" needs a fitted classifier, but this {type(estimator).__name__} '
            "has no classes_. Fit it first, or set cv to a number of folds."
        )
    classes = [np.asarray(name).tolist() for name in estimator.classes_]
    if any(isinstance(name, list) for name in classes):
        raise InputError(
            "y is a class vector, but the estimator was fitted on several labels. Pass them all."
        )
    return classes


def _checked_truth(labels: Labels, scores: FloatArray) -> BoolArray:
    """Return the labels as a matrix, having checked that the `scores` are theirs, and finite."""
    if labels.shape != scores.shape:
        raise InputError(
            f"y has {labels.shape[1]} labels, but the estimator scores "
            f"{scores.shape[1]}. Pass the columns that it was fitted on."
        )
    check_finite(scores)
    return labels.per_row().toarray()
