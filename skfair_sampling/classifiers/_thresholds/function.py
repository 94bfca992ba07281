"""Thresholds for scores that come from any model."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling._core.inputs.alignment import check_index_order
from skfair_sampling._core.inputs.containers import count_rows, read_weights
from skfair_sampling._core.outcomes.labels import read_labels
from skfair_sampling._core.outcomes.names import in_order_of
from skfair_sampling._core.outcomes.scores import read_scores
from skfair_sampling._core.wording import listed
from skfair_sampling.classifiers._thresholds.search import (
    check_objective,
    search_thresholds,
    warn_if_all_flagged,
)
from skfair_sampling.exceptions import InputError


def tune_thresholds(
    y: Any,
    scores: Any,
    *,
    objective: str = "f1",
    target: float | None = None,
    sample_weight: Any = None,
) -> FloatArray:
    """Find each label's best decision threshold, for scores from any model.

    A row is flagged where its score is at least the threshold. Every distinct score is
    tried, and the threshold lies half way between two of them. An
    :class:`~skfair_sampling.exceptions.UntunedThresholdWarning` names the labels that no
    row has, that miss the target, or whose threshold flags every row.

    Parameters
    ----------
    y : array-like or sparse matrix of shape (n_rows, n_labels) or (n_rows,)
        A 0/1 matrix of labels, or a vector of two classes. Use rows that the model did
        not learn from.
    scores : array-like of shape (n_rows, n_labels) or (n_rows,)
        Probabilities, logits or any numbers that rise with the label's likelihood, or
        whatever ``predict_proba`` returned. For two classes, they are the scores of the
        one that sorts last. Named columns are matched to those of y by name.
    objective : {"f1", "youden", "recall", "precision"}, default="f1"
        ``"f1"`` takes the best F1, and ``"youden"`` the largest true minus false positive
        rate. ``"recall"`` flags the fewest rows that reach a recall of `target`.
        ``"precision"`` takes the best recall at a precision of `target` or more.
    target : float, default=None
        The recall or precision to reach, from 0 to 1.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    ndarray of shape (n_labels,)
        In the order of the columns of `scores`. Two classes have one threshold. A label
        that no row has gets 0.5, or 0 if any score is outside 0 to 1.

    See Also
    --------
    PerLabelThresholdClassifier : Does this for an estimator, on out-of-fold scores.

    Examples
    --------
    >>> from skfair_sampling import tune_thresholds
    >>> y, scores = [0, 1, 0, 0, 0, 1, 1], [0.0, 0.1, 0.2, 0.3, 0.4, 0.6, 0.9]
    >>> tune_thresholds(y, scores)
    array([0.5])
    >>> tune_thresholds(y, scores, objective="recall", target=1)
    array([0.05])
    """
    check_objective(objective, target)
    n_rows = count_rows(y, "y")
    if not n_rows:
        raise InputError("y is empty. Pass at least one row.")
    check_index_order(y=y, scores=scores, sample_weight=sample_weight)
    labels, weights = read_labels(y), read_weights(sample_weight, n_rows, "y")
    counted = list(range(len(labels.names)))
    if not labels.is_matrix:
        positive = _positive_class(labels.names)
        classes = labels.names
        if len(classes) < 2:
            classes = [0, 1] if classes == [1] else [*classes, 1]
        labels = in_order_of(classes, labels, ("scores", "y"), kind="classes")
        counted = [classes.index(positive)]
    read = read_scores(scores, labels, counted, ("y", "scores"))
    as_given = np.argsort(read.positions)
    counted, matrix = np.take(counted, as_given), np.column_stack(read.values)[:, as_given]
    truth, names = labels.per_row()[:, counted].toarray(), [labels.names[c] for c in counted]
    default = 0.5 if matrix.min() >= 0 and matrix.max() <= 1 else 0.0
    found = search_thresholds(truth, matrix, None, names, weights, default, objective, target)
    warn_if_all_flagged(found, matrix, names, weights)
    return found


def _positive_class(classes: list[Any]) -> Any:
    """Return the class that the scores of a class vector belong to."""
    if len(classes) == 2:
        return classes[1]
    if classes in ([-1], [0], [1]):
        return 1
    raise InputError(
        f"y must be a vector of two classes, or a 0/1 matrix; it holds {listed(classes)}. "
        "For one threshold a class, pass y one-hot."
    )
