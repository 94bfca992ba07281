"""What an audit keeps of one metric, so that any two sensitive groups can be compared."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling._core.stored import Stored
from skfair_sampling.evaluation._audit.comparisons import (
    are_apart,
    fisher_p_values,
    fisher_rejects,
    interval_p_values,
)
from skfair_sampling.evaluation._audit.estimates import Estimate
from skfair_sampling.evaluation._audit.strata import Strata

MOST_PAIRED = 200  # groups, of which every pair is looked at
_BATCH_CELLS = 500_000  # pairs times strata, at one time


@dataclass(frozen=True)
class Evidence(Stored):
    """One metric of one label, by one attribute. It holds nothing about single rows.

    Its methods take pairs of groups, as two arrays of positions: `first` and `second`.
    """

    estimate: Estimate
    is_share: bool  # whether it is a count over a count
    covariance: Any = None  # sparse (n_groups, n_groups), if rows are related
    strata: Strata | None = None

    @classmethod
    def of(cls, estimate: Estimate, is_share: bool, strata: Strata | None = None) -> "Evidence":
        """Keep an estimate, with the covariance in place of each draw's influence."""
        influence = estimate.influence
        covariance = None if influence is None else influence @ influence.T
        return cls(replace(estimate, influence=None), is_share, covariance, strata)

    @property
    def n_pairs(self) -> int:
        """The number of pairs among the groups in which the metric is defined."""
        n_defined = int(np.count_nonzero(~np.isnan(self.estimate.value)))
        return n_defined * (n_defined - 1) // 2

    def complement(self) -> "Evidence":
        """Return the evidence on one minus the share."""
        estimate = replace(self.estimate, value=1 - self.estimate.value)
        return replace(self, estimate=estimate, strata=self.strata and self.strata.complement())

    def sides(self, first: IntArray, second: IntArray) -> tuple[Estimate, Estimate]:
        """Return two estimates for each pair, which can be compared as if independent."""
        if self.strata is None:
            own, base = self.estimate.take(first), self.estimate.take(second)
        else:
            batches = [self.strata.sides(*pairs) for pairs in self._batches(first, second)]
            own, base = map(_joined, zip(*batches, strict=True))
        inflation = self._inflation(first, second)
        return own.take(slice(None), inflation), base.take(slice(None), inflation)

    def p_values(self, first: IntArray, second: IntArray) -> FloatArray:
        """Test each pair on its own."""
        if not self.is_share:
            return interval_p_values(*self.sides(first, second))
        if self.strata is None:
            return fisher_p_values(*self.sides(first, second))
        batches = self._batches(first, second)
        return np.concatenate([self.strata.p_values(*p, self._inflation(*p)) for p in batches])

    def differ(self, first: IntArray, second: IntArray, level: float) -> BoolArray:
        """Mark the pairs whose p-value is at most `level`."""
        if self.is_share and self.strata is not None:
            return self.p_values(first, second) <= level
        rejects = fisher_rejects if self.is_share else are_apart
        return rejects(*self.sides(first, second), level)

    def contenders(self, level: float) -> IntArray:
        """Return all the groups or, of very many, those that are most surely high or low."""
        if len(self.estimate.value) <= MOST_PAIRED:
            return np.arange(len(self.estimate.value))
        low, high = self.estimate.interval(level)
        return np.union1d(*(np.argsort(end)[: MOST_PAIRED // 2] for end in (-low, high)))

    def _inflation(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return how much more a difference varies than if its two sides were independent.

        Related rows in two groups can pull apart, as when applicants compete for one post.
        Where they pull together, nothing is taken off.
        """
        if self.covariance is None or not len(first):
            return np.ones(len(first))
        variance, shared = self.covariance.diagonal(), np.ravel(self.covariance[first, second])
        return np.fmax(1, 1 - ratio(2 * shared, variance[first] + variance[second]))

    def _batches(self, first: IntArray, second: IntArray) -> Iterator[tuple[IntArray, IntArray]]:
        assert self.strata is not None
        n_batches = 1 + len(first) * self.strata.mass.shape[1] // _BATCH_CELLS
        return zip(np.array_split(first, n_batches), np.array_split(second, n_batches), strict=True)


def pairs_among(groups: IntArray) -> tuple[IntArray, IntArray]:
    """Return every pair of the `groups` once."""
    first, second = np.triu_indices(len(groups), 1)
    return groups[first], groups[second]


def _joined(parts: tuple[Estimate, ...]) -> Estimate:
    filled = [name for name, field in vars(parts[0]).items() if field is not None]
    return Estimate(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in filled})
