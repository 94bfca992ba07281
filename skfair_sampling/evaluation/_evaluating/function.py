"""The function `evaluate`."""

from typing import Any

from skfair_sampling._core.parameters import check_number, make_rng
from skfair_sampling.evaluation._evaluating.inputs import read_rows
from skfair_sampling.evaluation._evaluating.notes import describe
from skfair_sampling.evaluation._evaluating.result import Evaluation
from skfair_sampling.evaluation._evaluating.tables import measure_all


def evaluate(
    y_true: Any,
    y_score: Any,
    *,
    threshold: Any = None,
    pos_label: Any = None,
    groups: Any = None,
    sensitive_features: Any = None,
    confidence: float = 0.95,
    random_state: Any = None,
) -> Evaluation:
    """Measure models' scores on test rows, with intervals and paired differences.

    Each label gets ``roc_auc`` and ``average_precision``. A `threshold` adds ``f1``, ``recall``,
    ``precision`` and ``specificity``. Several labels also get their macro means. The values are
    scikit-learn's, but a label with no positive row is NaN, and the means leave it out.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or (n_rows, n_labels)
        True classes, a 0/1 matrix of labels, or a list of labels for each row. NaN means
        unknown, and each label is measured on its known rows.
    y_score : array-like of shape (n_rows,) or (n_rows, n_labels), or dict of them
        Scores for `pos_label`, or a column for each label or sorted class. Named columns are
        matched by name. A dict holds several models, of which the first is the baseline.
    threshold : float, list or dict, default=None
        A score at or above it flags the row. Give one for all labels or one for each, or a dict
        of those by model. Tune it on other rows than these.
    pos_label : class or label, default=None
        The outcome to measure. None means 1 for 0/1, -1/1 or boolean classes, and otherwise
        measures each class or label against the rest.
    groups : array-like of shape (n_rows,), default=None
        Marks related rows, such as one patient's images, which count as one draw.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns), default=None
        The values whose combinations form the sensitive groups. They need a `threshold`, and add
        the five group metrics of :mod:`skfair_sampling.metrics` for each label.
    confidence : float, default=0.95
        The level of the intervals. If the models are equally good, at most ``1 - confidence``
        of evaluations have any significant difference.
    random_state : int, RandomState instance or None, default=None
        Seeds a small simulation behind the intervals of the group metrics' macro means. Nothing
        else is random.

    Returns
    -------
    Evaluation
        The findings, and the frames ``scores`` and ``differences``.

    Examples
    --------
    >>> import numpy as np
    >>> from skfair_sampling.evaluation import evaluate
    >>> rng = np.random.default_rng(0)
    >>> y, noise = rng.random(1000) < 0.2, rng.normal(size=1000)
    >>> result = evaluate(y, {"old": y + noise, "new": 1.5 * y + noise})
    >>> result.differences[["metric", "difference", "significant"]].round(2)
                  metric  difference  significant
    0            roc_auc        0.10         True
    1  average_precision        0.18         True
    """
    check_number("confidence", confidence, 0, 1, exclusive=True)
    rng = make_rng(random_state, "evaluate")
    rows = read_rows(y_true, y_score, threshold, pos_label, groups, sensitive_features)
    scores, differences = measure_all(rows, 1 - confidence, rng)
    return Evaluation(
        confidence=confidence, notes=tuple(describe(rows)), _scores=scores, _differences=differences
    )
