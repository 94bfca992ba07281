"""Sum an audit up in the group metrics of `skfair_sampling.metrics`."""

from typing import Any

import numpy as np

from skfair_sampling._core.arrays import FloatArray, ratio
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling.evaluation._audit.evidence import Evidence, pairs_among
from skfair_sampling.evaluation._audit.measurements import Division, Measurements
from skfair_sampling.evaluation._audit.subject import Subject
from skfair_sampling.metrics._by_group import as_score
from skfair_sampling.metrics._by_label import report_outcomes


def totals_of(subject: Subject) -> dict[str, Any]:
    """Return the number of rows and, if there are labels and decisions, how right those are."""
    totals: dict[str, Any] = {"rows": len(subject.outcomes.weights)}
    if subject.has_labels and subject.has_decisions:
        decided = subject.decided()
        checked = decided.checked_weights
        totals["accuracy"] = float(1 - ratio(checked @ decided.wrong, checked.sum()))
        totals["macro_f1"] = report_outcomes(decided).macro_f1
    return totals


def group_metrics(measured: Measurements, division: Division) -> dict[str, float]:
    """Return each group metric that the audit has the rates for, at its worst label."""
    values = {}
    for name, metric in GROUP_METRICS.items():
        rates = [measured.rate_for(rate) for rate in metric.rates]
        if None in rates or (metric.is_ratio and len(measured.outcomes) > 2):
            continue
        is_signed = division.is_pooled and metric.by_class and len(rates) == 1
        gaps = np.concatenate(
            [
                _gaps(metric, evidence, is_signed)
                for rate in filter(None, rates)
                for own, _, evidence in measured.each(rate)
                if own is division
            ]
        )
        values[name] = float(gaps[as_score(metric, gaps).argmin()])  # a NaN comes first
    return values


def _gaps(metric: GroupMetric, evidence: Evidence, is_signed: bool) -> FloatArray:
    """Compare the pairs that may be the widest: the first with the second, if `is_signed`."""
    value = evidence.estimate.value
    if len(value) < 2:
        return np.array([np.nan])
    if evidence.strata is None and not is_signed:
        first, second = value.min(keepdims=True), value.max(keepdims=True)
    else:
        first, second = (s.value for s in evidence.sides(*pairs_among(evidence.contenders(0.5))))
    if is_signed:
        return ratio(first, second) if metric.is_ratio else first - second
    lower, higher = np.minimum(first, second), np.maximum(first, second)
    return ratio(lower, higher) if metric.is_ratio else higher - lower


def group_rows(measured: Measurements, division: Division) -> list[dict[str, Any]]:
    """Return a row for each group and label, with the value of each metric."""
    return [
        {"group": group, "class": label, "size": int(division.sizes[i])}
        | {
            metric: float(measured.evidence[division.name, label, metric].estimate.value[i])
            for metric in measured.metrics
        }
        for i, group in enumerate(division.groups)
        for label in measured.outcomes
    ]
