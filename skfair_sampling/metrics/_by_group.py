"""Metrics that compare sensitive groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling.metrics._disparities import measure
from skfair_sampling.metrics._table import tabulate

_TABLE_RATES = ("base_rate", "selection_rate", "true_positive_rate", "false_positive_rate")


def statistical_parity(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
) -> float:
    """Measure the difference between groups in how often they get `pos_label`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label: the row counts in that label's selection rate, and in no other rate.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        The values whose combinations form the groups.
    pos_label : class, or name or position of a column, default=None
        The outcome that is counted; the classes in a list count as one. None means 1 for 0/1,
        -1/1 or boolean classes, and otherwise the class or column with the worst disparity.
        For other classes, `unprivileged` needs it, since it decides the sign.
    unprivileged : dict, tuple or plain value, default=None
        The group to set against everyone else: values by column name, a value for
        each column, or the value of the only column. A list in place of a value pools
        several. None compares all groups.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        The highest minus the lowest group rate. With `unprivileged`, that group's rate
        minus everyone else's, which is negative where it is worse off. 0 is parity.
        NaN, with a warning, where it is undefined.

    Examples
    --------
    >>> from skfair_sampling.metrics import statistical_parity
    >>> y, sex = [1, 0, 0, 0, 1, 1, 1, 0], ["f"] * 4 + ["m"] * 4
    >>> statistical_parity(y, y, sensitive_features=sex)
    0.5
    >>> statistical_parity(y, y, sensitive_features=sex, unprivileged="f")
    -0.5
    """
    return measure(
        "statistical_parity",
        tabulate(y_true, y_pred, sensitive_features, pos_label, unprivileged, sample_weight),
    )


def disparate_impact(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
) -> float:
    """Measure the ratio between groups of how often they get `pos_label`.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label: the row counts in that label's selection rate, and in no other rate.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        The values whose combinations form the groups.
    pos_label : class, or name or position of a column, default=None
        The outcome that is counted; the classes in a list count as one. None means 1 for 0/1,
        -1/1 or boolean classes, and the worst column of a matrix. Other classes need it.
    unprivileged : dict, tuple or plain value, default=None
        The group to set against everyone else: values by column name, a value for
        each column, or the value of the only column. A list in place of a value pools
        several. None compares all groups.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        The lowest over the highest group rate. With `unprivileged`, that group's rate
        over everyone else's, which is infinite if theirs alone is 0. 1 is parity.
        NaN, with a warning, where it is undefined.

    Examples
    --------
    >>> from skfair_sampling.metrics import disparate_impact
    >>> y, sex = [1, 0, 0, 0, 1, 1, 1, 0], ["f"] * 4 + ["m"] * 4
    >>> disparate_impact(y, y, sensitive_features=sex, unprivileged="m")
    3.0
    """
    return measure(
        "disparate_impact",
        tabulate(y_true, y_pred, sensitive_features, pos_label, unprivileged, sample_weight),
    )


def equal_opportunity(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
) -> float:
    """Measure the difference between groups in true positive rate.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label: the row counts in that label's selection rate, and in no other rate.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        The values whose combinations form the groups.
    pos_label : class, or name or position of a column, default=None
        The outcome that is counted; the classes in a list count as one. None means 1 for 0/1,
        -1/1 or boolean classes, and otherwise the class or column with the worst disparity.
        For two other classes, or with `unprivileged`, it is required.
    unprivileged : dict, tuple or plain value, default=None
        The group to set against everyone else: values by column name, a value for
        each column, or the value of the only column. A list in place of a value pools
        several. None compares all groups.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        The highest minus the lowest group rate. With `unprivileged`, that group's rate
        minus everyone else's. 0 is equality.
        NaN, with a warning, where it is undefined.

    Examples
    --------
    >>> from skfair_sampling.metrics import equal_opportunity
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 0, 0, 1, 1, 1, 1]
    >>> sex = ["f"] * 4 + ["m"] * 4
    >>> equal_opportunity(y_true, y_pred, sensitive_features=sex)
    0.5
    """
    return measure(
        "equal_opportunity",
        tabulate(y_true, y_pred, sensitive_features, pos_label, unprivileged, sample_weight),
    )


def equalized_odds(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
) -> float:
    """Measure the larger of the differences in true and in false positive rate.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label: the row counts in that label's selection rate, and in no other rate.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        The values whose combinations form the groups.
    pos_label : class, or name or position of a column, default=None
        The outcome that is counted; the classes in a list count as one. None means 1 for 0/1,
        -1/1 or boolean classes, and otherwise the class or column with the worst disparity.
    unprivileged : dict, tuple or plain value, default=None
        The group to set against everyone else: values by column name, a value for
        each column, or the value of the only column. A list in place of a value pools
        several. None compares all groups.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        From 0, which is equality, to 1. It has no sign, even with `unprivileged`.
        NaN, with a warning, where it is undefined.

    Examples
    --------
    >>> from skfair_sampling.metrics import equalized_odds
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 0, 0, 1, 1, 1, 1]
    >>> sex = ["f"] * 4 + ["m"] * 4
    >>> equalized_odds(y_true, y_pred, sensitive_features=sex)
    1.0
    """
    return measure(
        "equalized_odds",
        tabulate(y_true, y_pred, sensitive_features, pos_label, unprivileged, sample_weight),
    )


def zero_one_loss_difference(
    y_true: Any, y_pred: Any, *, sensitive_features: Any, sample_weight: Any = None
) -> float:
    """Measure the highest minus the lowest group error rate.

    This is what the DEMV authors report as zero-one loss. A multi-label row is wrong
    if any of its labels is.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label: the row counts in that label's selection rate, and in no other rate.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        The values whose combinations form the groups.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    float
        From 0 to 1. NaN, with a warning, if there is only one group.

    Examples
    --------
    >>> from skfair_sampling.metrics import zero_one_loss_difference
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 0, 0, 1, 1, 1, 1]
    >>> sex = ["f"] * 4 + ["m"] * 4
    >>> zero_one_loss_difference(y_true, y_pred, sensitive_features=sex)
    0.25
    """
    return measure(
        "zero_one_loss_difference",
        tabulate(y_true, y_pred, sensitive_features, sample_weight=sample_weight),
    )


def group_table(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    pos_label: Any = None,
    sample_weight: Any = None,
) -> dict[str, NDArray[Any]]:
    """Tabulate the rates of each group, from which every group metric is read.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label: the row counts in that label's selection rate, and in no other rate.
    sensitive_features : array-like of shape (n_rows,) or (n_rows, n_columns)
        The values whose combinations form the groups.
    pos_label : class, or name or position of a column, default=None
        The outcome that is counted; the classes in a list count as one. None means 1 for 0/1,
        -1/1 or boolean classes, and otherwise gives each group an entry for every class.
    sample_weight : array-like of shape (n_rows,), default=None
        The weight of each row.

    Returns
    -------
    dict of ndarray
        Columns, ready for ``pandas.DataFrame``: ``group``, ``class``, ``size``,
        ``base_rate`` (the class's share in `y_true`), ``selection_rate`` (in `y_pred`),
        ``true_positive_rate``, ``false_positive_rate`` and ``error_rate``. With
        several labels a row, ``error_rate`` is that label's own. A rate of no rows is NaN.

    Examples
    --------
    >>> from skfair_sampling.metrics import group_table
    >>> y_true, y_pred = [1, 1, 0, 0, 1, 1, 0, 0], [1, 0, 0, 0, 1, 1, 1, 1]
    >>> sex = ["f"] * 4 + ["m"] * 4
    >>> table = group_table(y_true, y_pred, sensitive_features=sex)
    >>> table["group"], table["selection_rate"]
    (array(['f', 'm'], dtype=object), array([0.25, 1.  ]))
    """
    table = tabulate(y_true, y_pred, sensitive_features, pos_label, None, sample_weight)
    columns = {
        "group": np.fromiter(table.groups, object)[:, None],
        "class": np.fromiter(table.classes, object),
        "size": table.size.astype(np.int64) if sample_weight is None else table.size,
        **{name: table.counts.rate(name) for name in _TABLE_RATES},
        "error_rate": (table.counts if table.is_matrix else table).rate("error_rate"),
    }
    shape = len(table.groups), len(table.classes)
    return {name: np.broadcast_to(v, shape).flatten() for name, v in columns.items()}
