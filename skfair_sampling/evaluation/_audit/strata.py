"""Compare two sensitive groups inside each value of a factor, and pool the results.

The values of the factor are the *strata*. Mantel and Haenszel (1959) give a stratum the weight
``a * b / (a + b)``, where a and b are the two groups' rows in it. Their pooled ratio and
difference are then those of the two groups' weighted means over the strata.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling._core.stored import Stored
from skfair_sampling.evaluation._audit.comparisons import fisher_p_values
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample, effective_size

_LEAST_VARIANCE = 5  # of a count, below which the normal approximation is not trusted alone


@dataclass(frozen=True)
class Strata(Stored):
    """One metric in each *cell*, which is one sensitive group in one stratum."""

    cells: Estimate  # in the order of the flattened `mass`
    mass: FloatArray  # (n_groups, n_strata): the weight of the rows in each cell's denominator
    spread: FloatArray  # (n_groups,): from `spread_over_strata`

    def _of(self, field: Any, groups: Any) -> FloatArray:
        """Lay a field of the cells out as (n_groups, n_strata), with 0 where it is undefined."""
        return np.nan_to_num(field.reshape(self.mass.shape)[groups], posinf=0)

    def _weights(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return each pair's weights, which add up to 1. With no shared stratum they are NaN."""
        a, b = self.mass[first], self.mass[second]
        weights = np.nan_to_num(ratio(a * b, a + b))
        return ratio(weights, weights.sum(axis=1, keepdims=True))

    def standing(self) -> FloatArray:
        """Return each group's rate over the rate that its mix of strata would lead to expect."""
        hits = self.mass * self._of(self.cells.value, slice(None))
        usual = np.nan_to_num(ratio(hits.sum(axis=0), self.mass.sum(axis=0)))
        return ratio(hits.sum(axis=1), self.mass @ usual)

    def sides(self, first: IntArray, second: IntArray) -> tuple[Estimate, Estimate]:
        """Return the pooled estimates of the `first` and of the `second` group of each pair."""
        weights = self._weights(first, second)
        return self._pooled(first, weights), self._pooled(second, weights)

    def _pooled(self, groups: IntArray, weights: FloatArray) -> Estimate:
        cells = self.cells
        values, sizes = self._of(cells.value, groups), self._of(cells.size, groups)
        value, n = (weights * values).sum(axis=1), self._of(cells.n, groups).sum(axis=1)
        per_draw = ratio(weights**2, np.where(sizes > 0, sizes, np.inf))
        draws = ratio(np.ones(len(groups)), per_draw.sum(axis=1))
        if cells.standard_error is None:
            value = value.clip(0, 1)
            # A small cell shows too little variance, so each gets one row of the pooled share's.
            within = values * (1 - values) + (value * (1 - value))[:, None] / np.maximum(sizes, 1)
            rarer = draws * np.minimum(value, 1 - value)
            size = effective_size(value, (per_draw * within).sum(axis=1), draws, rarer, np.inf)
            pooled = Estimate(value, n, size)
        else:
            error = np.linalg.norm(weights * self._of(cells.standard_error, groups), axis=1)
            share = cells.subtracted_share
            if share is not None:
                share = (weights * self._of(share, groups)).sum(axis=1).clip(0, 1)
            pooled = Estimate(value, n, draws, None, share, error)
        return pooled.take(slice(None), self.spread[groups])

    def p_values(self, first: IntArray, second: IntArray, inflation: FloatArray) -> FloatArray:
        """Test pairs of shares as Cochran, Mantel and Haenszel do, with a continuity correction.

        Weights and related rows enter through the cells' effective sizes, and each pair's
        `inflation` of the variance. With few hits, Fisher's test of the pooled shares must agree.
        """
        weights, pair = self._weights(first, second), (first, second)
        mass = np.array([self.mass[groups] for groups in pair])
        value = np.array([self._of(self.cells.value, groups) for groups in pair])
        size = np.array([self._of(self.cells.size, groups) for groups in pair])
        size = np.where(size > 0, size, np.inf)
        common = np.nan_to_num(ratio((mass * value).sum(axis=0), mass.sum(axis=0)))
        unit_variance = common * (1 - common) / (1 - 1 / np.maximum(size.sum(axis=0), 2))
        per_draw = (self.spread[np.array(pair)][:, :, None] / size).sum(axis=0) * inflation[:, None]
        variance = (weights**2 * unit_variance * per_draw).sum(axis=1)
        step = (weights**2 * per_draw).sum(axis=1)  # how far one hit moves the difference
        excess = np.abs((weights * (value[0] - value[1])).sum(axis=1)) - step / 2
        z = np.where(excess <= 0, 0, ratio(excess, np.sqrt(np.maximum(variance, 0))))
        p_values = 2 * special.ndtr(-z)
        few = np.flatnonzero(variance < _LEAST_VARIANCE * step**2)
        sides = (side.take(few, inflation[few]) for side in self.sides(first, second))
        p_values[few] = np.maximum(p_values[few], fisher_p_values(*sides))
        return p_values

    def complement(self) -> "Strata":
        """Return the strata of one minus the share."""
        return replace(self, cells=replace(self.cells, value=1 - self.cells.value))


def spread_over_strata(sample: Sample, by_stratum: Estimate, mass: FloatArray) -> FloatArray:
    """Return how much more each group's pooled estimate varies than if strata were independent.

    Related rows can lie in several strata, as when one person applies for several jobs.

    Parameters
    ----------
    sample : Sample
        The rows, by sensitive group.
    by_stratum : Estimate
        The metric in each stratum, over all the groups.
    mass : ndarray of shape (n_strata,)
        The weight of the rows in each stratum's denominator.
    """
    if by_stratum.influence is None:
        return np.ones(sample.n_groups)
    errors = by_stratum.influence.multiply(mass[:, None])  # (n_strata, n_draws)
    members = sample.by_draw(sample.by_unit(np.ones(len(sample.group)))) > 0
    together, apart = errors.sum(axis=0) ** 2, errors.multiply(errors).sum(axis=0)
    return np.fmax(1, ratio(members @ together, members @ apart))
