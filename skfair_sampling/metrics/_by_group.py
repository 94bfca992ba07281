"""Metrics that compare sensitive groups.

Each public function counts its arguments into one table of rates, with `tabulate`, and reads its
figure from that table, with `measure`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from skfair_sampling._core.arrays import FloatArray, ratio
from skfair_sampling._core.labels import positive_class
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.predictions import read_outcomes
from skfair_sampling._core.rates import GroupCounts, compare_groups, count_kinds, row_kinds
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling._core.sensitive import Groups, check_cells, read_groups, split_features
from skfair_sampling.exceptions import InputError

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
        -1/1 or boolean classes, and the worse column of a matrix of two labels. Other classes
        need it, and so do more labels, since a rare one could set the ratio to 0.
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
    if any of its known labels is.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,) or (n_rows, n_labels)
        True and predicted classes, or 0/1 matrices of labels. NaN in a matrix `y_true` is an
        unknown label. A row with no known label is left out.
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
        -1/1 or boolean classes, and otherwise gives each group an entry for every class or label.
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
    size = table.counts.denominator("selection_rate")[:, :1]
    columns = {
        "group": np.fromiter(table.groups, object)[:, None],
        "class": np.fromiter(table.classes, object),
        "size": size.astype(np.int64) if sample_weight is None else size,
        **{name: table.counts.rate(name) for name in _TABLE_RATES},
        "error_rate": (table.counts if table.is_matrix else table).rate("error_rate"),
    }
    shape = len(table.groups), len(table.classes)
    return {name: np.broadcast_to(v, shape).flatten() for name, v in columns.items()}


@dataclass(frozen=True)
class Table:
    """Weighted counts, with a row for each group and a column for each class.

    The classes are the counted one, or all of them where that is left open. With an
    unprivileged group there are two rows: that group, and everyone else.
    """

    groups: list[Any]
    classes: list[Any]
    counts: GroupCounts
    row_errors: FloatArray  # (2, n_groups): the rows with a wrong label, and with a known one
    is_matrix: bool  # whether the classes are labels, of which a row has any number
    signed: bool  # whether the first group is the unprivileged one
    defect: str | None  # why the groups cannot be compared

    def rate(self, name: str) -> FloatArray:
        """Return a rate by group and class. The error rate is that of whole rows, in one column."""
        return ratio(*self.row_errors)[:, None] if name == "error_rate" else self.counts.rate(name)


def tabulate(
    y_true: Any,
    y_pred: Any,
    sensitive_features: Any,
    pos_label: Any = None,
    unprivileged: Any = None,
    sample_weight: Any = None,
    classes: Sequence[Any] | None = None,
) -> Table:
    """Check the arguments of a metric, and count. `read_outcomes` explains `classes`."""
    outcomes = read_outcomes(
        y_true, y_pred, sample_weight, pos_label, classes, sensitive_features=sensitive_features
    )
    names, group, defect = compared_groups(
        sensitive_features, outcomes.weights, unprivileged, all_rows=classes is None
    )
    outcomes, columns = outcomes.counting(pos_label)
    check_cells(len(names), len(columns))
    kinds = row_kinds(outcomes.true, outcomes.predicted, outcomes.unknown)[:, columns]
    checked = outcomes.checked_weights
    return Table(
        groups=names,
        classes=[outcomes.names[column] for column in columns],
        counts=count_kinds(kinds, group, len(names), outcomes.weights),
        row_errors=np.array(
            [np.bincount(group, of, len(names)) for of in (checked * outcomes.wrong, checked)]
        ),
        is_matrix=outcomes.is_matrix,
        signed=unprivileged is not None,
        defect=defect,
    )


def compared_groups(
    groups: Any, weights: FloatArray, unprivileged: Any, *, all_rows: bool
) -> tuple[list[Any], NDArray[Any], str | None]:
    """Return the groups that a metric compares, each row's group, and any reason why it cannot.

    Parameters
    ----------
    groups : array-like, or Groups
        The sensitive features.
    weights : ndarray of shape (n_rows,)
        A group whose weights are all zero is left out, as if it had no rows.
    unprivileged
        As in the metrics. If it is given, that group is compared with everyone else.
    all_rows : bool
        False for a fold, which may happen to lack a value that `unprivileged` names.
    """
    if not isinstance(groups, Groups):
        groups = read_groups(split_features(groups, len(weights), "y_true"))
    if unprivileged is None:
        has_weight = np.bincount(groups.codes, weights, len(groups.values)) > 0
        names = [name for name, kept in zip(groups.labels, has_weight, strict=True) if kept]
        defect = f"there is only one group, {listed(names)}" if len(names) < 2 else None
        return names, np.maximum(np.cumsum(has_weight) - 1, 0)[groups.codes], defect
    is_other = (~groups.matching(unprivileged, all_rows=all_rows))[groups.codes]
    sides, defect = np.bincount(is_other, weights, 2), None
    if not sides.all():
        defect = (
            f"{'every' if sides[0] else 'no'} row is in the group "
            f"unprivileged={unprivileged!r} (the groups are {listed(groups.labels)})"
        )
    return [unprivileged, "everyone else"], is_other, defect


def measure(name: str, table: Table, *, keep_sign: bool = True) -> float:
    """Return a metric for the class that fares worst, or NaN if it is undefined for any.

    A caller that drops the sign says so with `keep_sign`, and then may not need ``pos_label``.
    """
    metric = GROUP_METRICS[name]
    if table.is_matrix and metric.is_ratio and len(table.classes) > 2:
        raise InputError(
            f"With {len(table.classes)} labels {name} needs pos_label, since one rare label "
            f"could set it to 0. Choose from {listed(table.classes)}."
        )
    if len(table.classes) > 1 and not table.is_matrix:
        if metric.needs_class(len(table.classes)):
            positive_class(table.classes, None, name)
        if keep_sign and table.signed and len(metric.rates) == 1:
            positive_class(table.classes, None, f"The sign of {name}")
    by_rate = [_compare(metric, table, table.rate(rate)) for rate in metric.rates]
    values = by_rate[0] if len(by_rate) == 1 else np.abs(by_rate).max(axis=0)
    defect = table.defect
    if defect is None and np.isnan(values).any():
        defect = metric.undefined_if.format(repr(table.classes[np.isnan(values).argmax()]))
    if defect is not None:
        return undefined(name, defect)
    return float(values[as_score(metric, values).argmin()])


def undefined(name: str, cause: str) -> float:
    """Warn that the metric `name` is undefined, and return NaN."""
    warn(
        f"{name} is undefined, and so NaN, because {cause}. Score more rows at once, or merge "
        "small groups.",
        UndefinedMetricWarning,
    )
    return math.nan


def as_score(metric: GroupMetric, values: FloatArray) -> FloatArray:
    """Turn a metric's values so that greater is better, whichever group is favoured."""
    if metric.is_ratio:
        return np.minimum(values, ratio(np.ones_like(values), values))
    return 0 - np.abs(values)


def _compare(metric: GroupMetric, table: Table, rates: FloatArray) -> FloatArray:
    """Compare the groups' `rates`, of shape (n_groups, n_classes), for each class."""
    if table.signed:
        return ratio(rates[0], rates[1]) if metric.is_ratio else rates[0] - rates[1]
    return compare_groups(rates, is_ratio=metric.is_ratio)
