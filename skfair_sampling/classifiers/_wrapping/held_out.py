"""Scores of rows that the model did not learn from, which is what thresholds are tuned on."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.parallel import Parallel, delayed

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._core.inputs.containers import as_table, count_columns
from skfair_sampling._core.outcomes.labels import Labels, read_labels
from skfair_sampling._core.outcomes.models import check_finite, learnt_labels, scores_of
from skfair_sampling._core.outcomes.names import in_order_of
from skfair_sampling.classifiers._wrapping.folds import fit_on
from skfair_sampling.classifiers._wrapping.kernels import rows_for
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split


class Scored(NamedTuple):
    """Held-out scores beside the truth, with a column for each class or label."""

    estimator: Any  # fitted, and ready for new rows
    rows: IntArray  # (n,): positions in X. A row repeats if test folds overlap.
    truth: BoolArray  # (n, n_columns)
    scores: FloatArray  # (n, n_columns)
    names: list[Any]  # of the columns
    is_matrix: bool
    label_names: list[Any] | None  # `names`, if they are labels with names of their own
    known: BoolArray | None = None  # like `truth`, if some labels are unknown
    refit_scores: FloatArray | None = None  # like `scores`, from `estimator`, which saw the rows

    def with_refit_scores(self, X: Any) -> "Scored":
        """Add the scores that the estimator gives the rows of X that it learnt from."""
        scores = scores_of(self.estimator, X, None if self.is_matrix else self.names)
        return self._replace(refit_scores=scores[self.rows])


def read_target(y: Any, *, unknown: bool = False) -> tuple[Any, Labels]:
    """Return y as an estimator takes it, which is no lists of labels, and its labels."""
    labels = read_labels(y, unknown=unknown)
    if labels.is_lists or (labels.is_matrix and count_columns(as_table(y)) != len(labels.names)):
        y, known = labels.per_row().toarray().astype(int), known_labels(labels)
        y = y if known is None else np.where(known, y, np.nan)
    return y, labels


def known_labels(labels: Labels) -> BoolArray | None:
    """Mark the labels that are known in each row, unless all are."""
    unknown = labels.unknown_per_row()
    return None if unknown is None else ~unknown.toarray()


def score_out_of_fold(
    estimator: Any,
    X: Any,
    y: Any,
    labels: Labels,
    splits: list[Split],
    params: dict[str, Any],
    n_jobs: int | None = None,
) -> Scored:
    """Score each split's test rows, then fit a clone of the estimator on all rows."""
    classes = None if labels.is_matrix else labels.names
    parts = Parallel(n_jobs)(
        delayed(_score_fold)(estimator, X, y, split, params, classes) for split in splits
    )
    rows, scores = np.concatenate([test for _, test in splits]), np.vstack(parts)
    truth = labels.per_row()[rows].toarray()
    _check_scores(truth, scores)
    fitted = clone(estimator).fit(X, y, **params)
    return Scored(
        fitted,
        rows,
        truth,
        scores,
        labels.names,
        labels.is_matrix,
        labels.names if labels.is_named else None,
        known_labels(labels.take(rows)),
    )


def _score_fold(
    estimator: Any, X: Any, y: Any, split: Split, params: dict[str, Any], classes: list[Any] | None
) -> FloatArray:
    train, test = split
    model = fit_on(estimator, X, y, train, params)
    return scores_of(model, rows_for(estimator, X, test, train), classes)


def score_prefit(estimator: Any, X: Any, labels: Labels) -> Scored:
    """Score all rows with a fitted estimator. The columns are in the estimator's order."""
    own_names = labels.names if labels.is_named else None
    arguments = "the fitted estimator", "y"
    if labels.is_matrix:
        scores, learnt = scores_of(estimator, X, None), learnt_labels(estimator)
        names, own_names = learnt or labels.names, learnt or own_names
        if learnt is not None:
            labels = in_order_of(learnt, labels, arguments, kind="names")
    else:
        if not hasattr(estimator, "classes_"):
            raise NotFittedError(
                f'cv="prefit" needs a fitted classifier, but this {type(estimator).__name__} '
                "has no classes_. Fit it first, or set cv to a number of folds."
            )
        names = [np.asarray(name).tolist() for name in estimator.classes_]
        if any(isinstance(name, list) for name in names):
            raise InputError(
                "y is a class vector, but the estimator was fitted on several labels. "
                "Pass them all."
            )
        labels = in_order_of(names, labels, arguments, kind="classes")
        scores = scores_of(estimator, X, names)
    truth = labels.per_row().toarray()
    _check_scores(truth, scores)
    rows, known = np.arange(len(truth)), known_labels(labels)
    return Scored(estimator, rows, truth, scores, names, labels.is_matrix, own_names, known)


def _check_scores(truth: BoolArray, scores: FloatArray) -> None:
    if truth.shape != scores.shape:
        raise InputError(
            f"y has {truth.shape[1]} labels, but the estimator scores "
            f"{scores.shape[1]}. Pass the columns that it was fitted on."
        )
    check_finite(scores)
