"""Measure the metrics that compare groups, and hold them against the user's limits."""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, ratio
from skfair_sampling._core.inputs.parameters import check_number
from skfair_sampling._core.registry import GROUP_METRICS, GroupMetric
from skfair_sampling._report.text import group_text, joined, text_of
from skfair_sampling.cli._commands.audit.groups import Division
from skfair_sampling.evaluation._audit.wording import METRICS, value_text
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics._disparities import as_score, measure
from skfair_sampling.metrics._table import Table


class Limit(NamedTuple):
    """The most that a difference, or the least that a ratio, may be."""

    metric: GroupMetric
    value: float

    @property
    def flag(self) -> str:
        """Return the flag that sets it."""
        return f"--{self.metric.limit.replace('_', '-')}"

    def allows(self, measured: float) -> bool:
        """Tell whether a value of the metric is within the limit. NaN is not."""
        score = float(as_score(self.metric, np.array(measured)))
        least = self.value if self.metric.is_ratio else -self.value
        return score >= least or math.isclose(score, least)


class Verdict(NamedTuple):
    """What a limit found."""

    metric: str
    kind: str  # "passed", "failed", or "unproven" if --only-significant lets it pass
    sentence: str


@dataclass(frozen=True)
class Measured:
    """The metrics of one division of the rows."""

    division: Division
    table: Table  # of its groups
    compared: Table  # the same, or the unprivileged rows and everyone else
    has_decisions: bool

    def values(self) -> dict[str, float]:
        """Return each metric that applies."""
        return {
            name: measure(name, self.table_for(metric))
            for name, metric in GROUP_METRICS.items()
            if (self.has_decisions or not metric.needs_truth)
            and not (metric.is_ratio and len(self.table.classes) > 2)
        }

    def table_for(self, metric: GroupMetric) -> Table:
        """Return the table that a metric is read from."""
        return self.compared if metric.by_class else self.table


def read_limits(options: Namespace, has_decisions: bool) -> list[Limit]:
    """Return the limits that are set, and refuse those that cannot be measured."""
    given = {metric: vars(options)[metric.limit] for metric in GROUP_METRICS.values()}
    limits = [Limit(metric, value) for metric, value in given.items() if value is not None]
    for limit in limits:
        check_number(limit.flag, limit.value, 0, 1)
        if not has_decisions and (options.score or limit.metric.needs_truth):
            needed = "--threshold or --top" if options.score else "--prediction"
            raise InputError(f"{limit.flag} needs {needed} here. Pass it, or leave the limit out.")
    if options.only_significant and not limits:
        raise InputError(
            "--only-significant changes when a limit fails, but none is set. Add one, such as "
            "--min-disparate-impact 0.8."
        )
    return limits


def judge(limit: Limit, measured: Measured, values: dict[str, float], disparities: Any) -> Verdict:
    """Hold one division against a limit.

    With the audit's `disparities`, only the reference group and those that differ from it
    beyond chance can fail. With None, any two groups can.
    """
    metric = limit.metric
    if metric.name not in values:
        raise InputError(f"{limit.flag} needs --pos-label here. Pass it, or leave the limit out.")
    table, value = measured.table_for(metric), values[metric.name]
    attribute = measured.division.pooled if table.signed else measured.division.attribute
    subject = f"{metric.name} by {text_of(measured.division.attribute.name, 80)}"
    against = f"{limit.flag} {limit.value:g}"
    if limit.allows(value):
        return Verdict(metric.name, "passed", f"{subject} is {value:.4g}, within {against}.")
    opening = f"{subject} is {value:.4g}, which is outside {against}"
    if math.isnan(value):
        opening = f"{subject} is undefined, which counts as outside {against}"
    if table.defect or attribute is None:
        return Verdict(metric.name, "failed", f"{opening}: {table.defect}.")

    names = [group_text(attribute.columns, group) for group in attribute.groups]
    rates = {}  # under their names in the audit
    for rate in metric.rates:
        rates[rate if measured.has_decisions else "base_rate"] = table.rate(rate)
    cause = (
        _undefined(rates, names, table)
        if math.isnan(value)
        else _widest(limit, rates, names, table)
    )
    if disparities is not None:
        sure = {
            rate: np.where(_counts(disparities, attribute, table, rate, own.shape), own, np.nan)
            for rate, own in rates.items()
        }
        if not (sure_cause := _widest(limit, sure, names, table)):
            sentence = (
                f"{opening}: {cause}. No gap that large is beyond chance, so --only-significant "
                "lets it pass. That does not show that there is none."
            )
            return Verdict(metric.name, "unproven", sentence)
        cause = f"{sure_cause}, which is beyond chance"
    if "(missing)" in cause:
        cause += ". To leave out rows with a missing value, pass --missing exclude"
    return Verdict(metric.name, "failed", f"{opening}: {cause}.")


def _widest(limit: Limit, rates: dict[str, FloatArray], names: list[str], table: Table) -> str:
    """Name the two groups that are furthest outside the limit, or return "" if none are.

    Each of `rates` is groups by classes, with NaN for what does not count.
    """

    def outside() -> Iterator[tuple[float, str]]:
        for rate, by_class in rates.items():
            for c, own in enumerate(by_class.T):
                if np.count_nonzero(~np.isnan(own)) < 2 or not np.nanmax(own):
                    continue
                low, high = np.nanargmin(own), np.nanargmax(own)
                gap = ratio(own[low], own[high]) if limit.metric.is_ratio else own[high] - own[low]
                if not limit.allows(float(gap)):
                    sides = [f"{value_text(rate, own[g])} for {names[g]}" for g in (low, high)]
                    noun = METRICS[rate].noun + _of_class(table, c) * limit.metric.by_class
                    size = -gap if limit.metric.is_ratio else gap
                    yield float(size), f"the {noun} is {sides[0]}, and {sides[1]}"

    return max(outside(), default=(0, ""))[1]


def _undefined(rates: dict[str, FloatArray], names: list[str], table: Table) -> str:
    for rate, by_class in rates.items():
        for c in np.flatnonzero(np.isnan(by_class).any(axis=0)).tolist():
            lacking = [names[g] for g in np.flatnonzero(np.isnan(by_class[:, c]))]
            noun = METRICS[rate].noun + _of_class(table, c)
            return f"no rows give a {noun} for {joined(lacking, between='; ')}"
    never = np.flatnonzero(~table.counts.numerator("selection_rate").any(axis=0))
    return f"no row gets the outcome {joined([text_of(table.classes[c]) for c in never])}"


def _of_class(table: Table, position: int) -> str:
    return f" (of the outcome {text_of(table.classes[position])})"


def _counts(disparities: Any, attribute: Any, table: Table, rate: str, shape: Any) -> BoolArray:
    """Mark, by group and class, the reference and the groups that differ from it."""
    rows = disparities[
        disparities["significant"]
        & (disparities["attribute"] == attribute.name)
        & (disparities["metric"] == rate)
    ]
    place = {group: position for position, group in enumerate(attribute.groups)}
    marked = np.zeros(shape, bool)
    for group, reference, label in zip(
        rows["group"], rows["reference"], rows["label"], strict=True
    ):
        column = table.classes.index(label) if shape[1] > 1 else 0  # errors have one for all
        marked[[place[group], place[reference]], column] = True
    return marked
