"""Read any group metric from the per-group table."""

import math

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from skfair_sampling._core.arrays import FloatArray, ratio
from skfair_sampling._core.labels import positive_class
from skfair_sampling._core.messages import listed, warn
from skfair_sampling._core.rates import compare_groups
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._table import Table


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
        warn(
            f"{name} is undefined, and so NaN, because {defect}. Score more rows at "
            "once, or merge small groups.",
            UndefinedMetricWarning,
        )
        return math.nan
    return float(values[as_score(metric, values).argmin()])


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
