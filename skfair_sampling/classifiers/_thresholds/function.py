"""Thresholds for scores that come from any model."""

from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from skfair_sampling._core.arrays import BoolArray, FloatArray
from skfair_sampling._core.containers import check_index_order, count_rows, read_weights
from skfair_sampling._core.labels import Labels, is_plain_binary, positive_class, read_labels
from skfair_sampling._core.messages import listed
from skfair_sampling._core.predictions import in_order_of
from skfair_sampling._core.related import read_related
from skfair_sampling._core.scores import read_scores
from skfair_sampling.classifiers._thresholds.tuning import (
    check_no_pos_label,
    check_objective,
    check_thresholds,
    find_thresholds,
)
from skfair_sampling.classifiers._wrapping.held_out import known_labels
from skfair_sampling.exceptions import InputError

# Scores belong to the other class if their ROC AUC is this low, at this level of significance.
_REVERSED_AUC = 0.4
_REVERSED_LEVEL = 1e-4


def tune_thresholds(
    y: Any,
    scores: Any,
    *,
    objective: str = "f1",
    target: float | None = None,
    confidence: float | None = 0.9,
    pos_label: Any = None,
    thresholds: Any = "auto",
    sample_weight: Any = None,
    groups: Any = None,
) -> FloatArray:
    """Find each label's best decision threshold, for scores from any model.

    A row is flagged where its score is at least the threshold. An
    :class:`~skfair_sampling.exceptions.UntunedThresholdWarning` names the labels that cannot
    be tuned, that cannot be shown to meet the target, or whose threshold flags every row.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, or a vector of two classes. Use rows that the model did
        not learn from. In a matrix, NaN means that the label is not known for that row.
    scores : array-like of shape (n_rows, n_labels) or (n_rows,)
        Probabilities, logits or any numbers that rise with the label's likelihood, or
        whatever ``predict_proba`` returned. A vector holds the scores of `pos_label`. Named
        columns are matched to those of y by name.
    objective : {"f1", "youden", "recall", "precision"}, default="f1"
        ``"f1"`` takes the best F1, and ``"youden"`` the largest true minus false positive
        rate. ``"recall"`` flags the fewest rows that reach a recall of `target`.
        ``"precision"`` takes the best recall at a precision of `target` or more.
    target : float, default=None
        The recall or precision to reach, from 0 to 1.
    confidence : float or None, default=0.9
        The chance that a label meets `target` on new rows. None aims at the target itself,
        and so misses it about half the time.
    pos_label : scalar, default=None
        Which of two classes to tune for. It is required unless the classes are 0/1, -1/1
        or booleans.
    thresholds : "auto", "paper", "all" or array-like, default="auto"
        ``"auto"`` takes the best expected F1 or Youden's index on new rows, for which rare
        labels borrow from the others. With a `target` it is ``"all"``. The rest are plain
        searches on these rows: ``"paper"`` tries 0.01 to 1.00 in steps of 0.01, as the Fairer
        Coverage paper does; ``"all"`` tries every distinct score; and a list tries its values.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row. Only the ratios matter: a heavy row is still one draw.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's. They count as one draw for `confidence`,
        and tell ``"auto"`` less than independent rows. A plain search has no use for them.

    Returns
    -------
    ndarray of shape (n_labels,)
        In the order of the columns of `scores`. Two classes have one threshold. A label
        that cannot be tuned gets 0.5, or 0 if any score is outside 0 to 1.

    See Also
    --------
    PerLabelThresholdClassifier : Does this for an estimator, on out-of-fold scores.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling import tune_thresholds
    >>> rng = np.random.default_rng(0)
    >>> scores = rng.beta(1, 4, size=1000)
    >>> y = rng.random(1000) < scores
    >>> tune_thresholds(y, scores).round(2)
    array([0.22])
    >>> tune_thresholds(y, scores, objective="recall", target=0.9).round(2)
    array([0.09])
    """
    check_objective(objective, target, confidence)
    check_thresholds(thresholds)
    n_rows = count_rows(y, "y")
    if not n_rows:
        raise InputError("y is empty. Pass at least one row.")
    check_index_order(y=y, scores=scores, sample_weight=sample_weight, groups=groups)
    labels, counted = _counted_labels(read_labels(y, unknown=True), pos_label)
    read = read_scores(scores, labels, counted, ("y", "scores"))
    as_given = np.argsort(read.positions)
    columns = np.take(counted, as_given)
    truth, known = labels.per_row().toarray()[:, columns], known_labels(labels)
    if pos_label is not None:
        _check_direction(truth[:, 0], read.values[0], pos_label)
    return find_thresholds(
        truth,
        np.array([read.values[label] for label in as_given]).T,
        [labels.names[column] for column in columns],
        thresholds=thresholds,
        weights=read_weights(sample_weight, n_rows, "y"),
        known=None if known is None else known[:, columns],
        groups=None if groups is None else read_related(groups, n_rows).codes,
        objective=objective,
        target=target,
        confidence=confidence,
    )


def _counted_labels(labels: Labels, pos_label: Any) -> tuple[Labels, list[int]]:
    """Return the labels, with both classes of a 0/1 vector, and the positions of those to tune."""
    classes = labels.names
    if labels.is_matrix:
        check_no_pos_label(pos_label)
        return labels, list(range(len(classes)))
    if len(classes) == 1 and is_plain_binary(classes):
        classes = [0, 1] if classes == [1] else [*classes, 1]
    if len(classes) == 1:
        raise InputError(f"y holds only the class {listed(classes)}. Pass rows of both classes.")
    if len(classes) > 2:
        raise InputError(
            f"y must be a vector of two classes, or a 0/1 matrix; it holds {listed(classes)}. "
            "For one threshold a class, pass y one-hot."
        )
    positive = positive_class(classes, pos_label, "tune_thresholds")
    return in_order_of(classes, labels, ("scores", "y"), kind="classes"), [classes.index(positive)]


def _check_direction(truth: BoolArray, scores: FloatArray, pos_label: Any) -> None:
    """Refuse scores that are clearly those of the other class."""
    if truth.all() or not truth.any():
        return
    test = mannwhitneyu(scores[truth], scores[~truth], alternative="less", method="asymptotic")
    auc = test.statistic / truth.sum() / np.sum(~truth)
    if auc < _REVERSED_AUC and test.pvalue < _REVERSED_LEVEL:
        raise InputError(
            f"The scores are lower for pos_label={pos_label!r} than for the other class, with a "
            f"ROC AUC of {auc:.2f}. Pass the scores of {pos_label!r}: both columns of "
            "predict_proba, or 1 - scores, or -scores for logits."
        )
