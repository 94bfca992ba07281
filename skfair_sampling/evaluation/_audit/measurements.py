"""Everything that an audit measured, from which its findings, verdicts and reports are read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling._core.stored import Stored
from skfair_sampling._report.text import group_text
from skfair_sampling.evaluation._audit.evidence import Evidence

MIN_SHARE = 0.02  # of the rows; New York City's Local Law 144 lets smaller groups be left out
WHOLE_ROW = "row_error_rate"  # the share of rows with a wrong class, or with any wrong label


@dataclass(frozen=True)
class Division(Stored):
    """The sensitive groups of one attribute."""

    name: Any
    columns: tuple[Any, ...]  # the names of those that it is made from
    groups: list[Any]  # plain values, or tuples of them for several columns
    sizes: IntArray  # their rows
    is_pooled: bool = False  # whether they are the unprivileged rows, and everyone else

    @property
    def is_known(self) -> BoolArray:
        """Mark the groups that have no missing value."""
        values = self.groups if len(self.columns) > 1 else zip(self.groups)
        return np.array([None not in own for own in values])

    def is_large(self, min_share: float = MIN_SHARE) -> BoolArray:
        """Mark the groups with at least `min_share` of the rows."""
        return self.sizes / self.sizes.sum() >= min_share

    @property
    def may_lead(self) -> BoolArray:
        """Mark the groups that can be the reference: the large known ones, or else the largest."""
        known = self.is_known if self.is_known.any() else ~self.is_known
        return known & (self.is_large() | (self.sizes == self.sizes[known].max()))

    def text(self, group: int) -> str:
        """Name the group at a position, as ``sex=female``."""
        return group_text(self.columns, self.groups[group])


@dataclass(frozen=True)
class Measurements(Stored):
    """The evidence of an audit, and what it is about."""

    divisions: list[Division]
    outcomes: dict[Any, str]  # for each label, what sentences call it, such as "hired=1"
    metrics: list[str]  # those that are reported
    headline: str  # the selection rate, or else the scoring rate, or else the base rate
    evidence: dict[tuple[Any, Any, str], Evidence]  # by attribute, label and metric
    alpha: float
    n_tests: int  # the pairs of groups, over all attributes, labels and reported metrics
    totals: dict[str, Any]  # figures of all the rows together
    has_labels: bool
    is_matrix: bool
    is_named: bool  # whether the outcomes have names, and not just numbers
    is_class_assumed: bool  # whether 1 is counted only because pos_label was not given
    is_weighted: bool
    within: str | None  # the name of the factor
    n_significant: int = 0  # of the comparisons with the reference

    @property
    def level(self) -> float:
        """The p-value at which any pair differs beyond chance: the last step of Holm's method."""
        return self.alpha / max(self.n_tests - self.n_significant, 1)

    def level_alone(self, metric: str) -> float:
        """Return what `level` would be if only this metric were tested, as under one limit."""
        n_pairs = sum(evidence.n_pairs for *_, evidence in self.each(metric))
        if len(self.outcomes) == 2 and not self.is_matrix and metric != WHOLE_ROW:
            n_pairs = (n_pairs + 1) // 2  # each of two classes is judged on its own
        return max(self.alpha / max(n_pairs, 1), self.level)

    def each(self, metric: str) -> Iterator[tuple[Division, Any, Evidence]]:
        """Yield the evidence on a metric, with its division and its label."""
        for division in self.divisions:
            for label in [None] if metric == WHOLE_ROW else self.outcomes:
                yield division, label, self.evidence[division.name, label, metric]

    def rate_for(self, rate: str) -> str | None:
        """Return the metric that stands for a group metric's `rate`, if it is reported."""
        metric = self.headline if rate == "selection_rate" else rate
        if metric not in self.metrics or (metric == "base_rate" and "roc_auc" in self.metrics):
            return None
        has_whole_rows = (self.divisions[0].name, None, WHOLE_ROW) in self.evidence
        return WHOLE_ROW if metric == "error_rate" and has_whole_rows else metric

    def judged(self, min_share: float) -> dict[Any, BoolArray]:
        """Mark, by attribute, the groups that a pass must be shown for.

        They are the large ones. If no two of those can be compared, all groups are judged, so
        that a pass never rests on nothing.
        """
        large = {own.name: own.is_large(min_share) for own in self.divisions}
        if any(marked.sum() > 1 for marked in large.values()):
            return large
        return {name: np.ones_like(marked) for name, marked in large.items()}
