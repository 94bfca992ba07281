"""Metrics that give each label equal weight."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling._core.labels import read_labels
from skfair_sampling._core.predictions import (
    Outcomes,
    check_same_classes,
    match_labels,
    read_outcomes,
)
from skfair_sampling._core.stored import Stored


def macro_f1(y_true: Any, y_pred: Any, *, sample_weight: Any = None) -> float:
    """Average the F1 scores of the labels or classes.

    As in scikit-learn, a label that is neither true nor predicted in any row scores 0,
    and a class that is neither is not counted.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label, and each label is scored on its known rows.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        From 0 to 1; higher is better.

    Examples
    --------
    >>> from skfair_sampling.metrics import macro_f1
    >>> macro_f1([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    0.5
    """
    return label_report(y_true, y_pred, sample_weight=sample_weight).macro_f1


@dataclass(frozen=True, eq=False)
class LabelReport(Stored):
    """F1 by label, from the rarest label to the commonest. See :func:`label_report`.

    Attributes
    ----------
    labels : tuple
        The labels or classes, rarest first.
    counts : ndarray of shape (n_labels,)
        The number of rows of each, by which they are ordered.
    f1 : ndarray of shape (n_labels,)
        The F1 score of each.
    macro_f1 : float
        The mean over all labels.
    rarer_half, commoner_half : float
        The means over each half. The middle label of an odd number is a commoner one.
    deviation : float
        The standard deviation of `f1`. Lower means that labels fare more alike.

    Examples
    --------
    >>> from skfair_sampling.metrics import label_report
    >>> label_report(["a", "a", "b"], ["a", "a", "a"])
    LabelReport(macro_f1=0.4, rarer_half=0.0, commoner_half=0.8, deviation=0.4)
    """

    labels: tuple[Any, ...] = field(repr=False)
    counts: IntArray = field(repr=False)
    f1: FloatArray = field(repr=False)
    macro_f1: float
    rarer_half: float
    commoner_half: float
    deviation: float


def label_report(
    y_true: Any, y_pred: Any, *, y_train: Any = None, sample_weight: Any = None
) -> LabelReport:
    """Report F1 by label and by rarity, as the Fairer Coverage paper does.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label, and each label is scored on its known rows.
    y_train : array-like, default=None
        The labels of the training rows before any resampling, which say how rare each
        label is. None uses `y_true`.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    LabelReport
        F1 by label, its means over the rarer and commoner halves, and its deviation.

    Examples
    --------
    >>> from skfair_sampling.metrics import label_report
    >>> report = label_report([[1, 0], [1, 1]], [[1, 0], [1, 0]])
    >>> report.labels, report.f1
    ((1, 0), array([0., 1.]))
    """
    outcomes = read_outcomes(y_true, y_pred, sample_weight)
    counts = None if y_train is None else _training_counts(outcomes, y_true, y_train)
    return report_outcomes(outcomes, counts)


def report_outcomes(outcomes: Outcomes, counts: IntArray | None = None) -> LabelReport:
    """Build the report, given how many rows each label has; by default, in the truth."""
    if counts is None:
        counts = np.bincount(outcomes.true.indices, minlength=len(outcomes.names))
    true, predicted = outcomes.true.T, outcomes.predicted_where_known.T
    weights = outcomes.weights
    f1 = ratio(2 * (true.multiply(predicted) @ weights), true @ weights + predicted @ weights)
    order = np.argsort(counts, kind="stable")
    if not outcomes.is_matrix:
        order = order[np.ravel((true + predicted).sum(axis=1))[order] > 0]
    f1 = np.nan_to_num(f1[order])
    half = len(f1) // 2
    return LabelReport(
        labels=tuple(outcomes.names[label] for label in order),
        counts=counts[order],
        f1=f1,
        macro_f1=float(f1.mean()),
        rarer_half=float(f1[:half].mean()) if half else np.nan,
        commoner_half=float(f1[half:].mean()),
        deviation=float(f1.std()),
    )


def _training_counts(outcomes: Outcomes, y_true: Any, y_train: Any) -> IntArray:
    """Count the training rows of each of the outcomes' labels."""
    train = read_labels(y_train, "y_train", unknown=True)
    if train.is_matrix or outcomes.is_matrix:
        true = read_labels(y_true, "y_true", unknown=True)
        _, train = match_labels(true, train, ("y_true", "y_train"))
    elif not set(outcomes.names) <= set(train.names):
        check_same_classes(outcomes.names, train.names, "y_train")
    counts = train.sets.T @ np.bincount(train.codes, minlength=train.sets.shape[0])
    if train.names == outcomes.names:
        return counts
    by_label = dict(zip(train.names, counts, strict=True))
    return np.array([by_label.get(label, 0) for label in outcomes.names])
