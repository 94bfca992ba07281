"""The widest gap between any two sensitive groups, with an interval.

Some gap is widest by chance, so the interval of that pair alone would miss. Every pair gets one,
and the ends are read from them all.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skfair_sampling._core.arrays import FloatArray, ratio
from skfair_sampling.evaluation._audit.comparisons import lowest_difference, lowest_ratio
from skfair_sampling.evaluation._audit.estimates import Estimate
from skfair_sampling.evaluation._measures.measure import (
    UNDEFINED,
    Measure,
    independent_share,
    normal_reach,
)

MOST_GROUPS = 300
_SIMULATED_GAPS = 50_000  # behind each estimate of the bias
_FEWEST_SIMULATIONS = 50


class Disparity:
    """The widest gap in any of some rates, or their lowest ratio.

    A pair's *gap* is the first group's rate minus the second's. If the metric is a ratio, that is
    divided by the higher rate, so that the lowest ratio is 1 minus the widest gap. Arrays of
    pairs have the shape (n_rates, n_groups, n_groups), and hold each pair in both orders.

    Parameters
    ----------
    rates : sequence of Estimate
        Each has the same sensitive groups, and an influence.
    is_ratio : bool
        Whether groups are compared by their ratio.
    alpha : float
        The chance that an interval misses.

    Attributes
    ----------
    measure : Measure
        The metric, from 0 to 1. It is undefined if some group's rate is.
    """

    def __init__(self, rates: Sequence[Estimate], is_ratio: bool, alpha: float) -> None:
        self._rates, self._is_ratio, self._alpha = rates, is_ratio, alpha
        self._values = values = np.array([rate.value for rate in rates])
        self.measure = UNDEFINED
        if values.shape[1] < 2 or np.isnan(values).any() or (is_ratio and not values.any(1).all()):
            return
        first, second = values[:, :, None], values[:, None, :]
        higher = np.maximum(first, second) if is_ratio else np.ones_like(first + second)
        self._is_pair = np.broadcast_to(~np.eye(values.shape[1], dtype=bool), higher.shape)
        self._gaps = np.nan_to_num(ratio(first - second, higher))
        # How fast a gap grows with its first group's rate. By symmetry, that gives the second's.
        self._slopes = np.nan_to_num(ratio(second, higher**2)) if is_ratio else higher
        self._covariance = np.array([(r.influence @ r.influence.T).toarray() for r in rates])
        self._top = np.unravel_index(np.where(self._is_pair, self._gaps, -1).argmax(), higher.shape)

        below = self._reach_below(alpha)
        highs = self._gaps + _reversed(below)
        # Only a pair that may truly be the widest can have come out widest by chance.
        self._rivals = self._is_pair & (highs >= (self._gaps - below)[self._is_pair].max())
        self._pair_alpha = alpha / max(1, self._rivals.sum() / 2)
        value = self._gaps[self._top]
        low = (self._gaps - self._reach_below(self._pair_alpha))[self._is_pair].max()
        high = highs[self._is_pair].max()
        self._widest = Measure(value, value - low, high - value, self._top_influence())
        self.measure = self._as_metric(self._widest)

    def _as_metric(self, gap: Measure, parity: float = 1.0) -> Measure:
        """Turn a gap into the metric. If that is a ratio, it is `parity` where the gap is 0."""
        return gap.subtracted_from(parity) if self._is_ratio else gap

    def _reach_below(self, alpha: float) -> FloatArray:
        """Return how far each pair's interval reaches below its gap."""
        variance = np.einsum("rgg->rg", self._covariance)
        apart = variance[:, :, None] + variance[:, None, :]
        # As in the audit, related rows that pull two groups apart widen the interval.
        stretch = np.sqrt(np.fmax(1, 1 - ratio(2 * self._covariance, apart)))
        values = self._values[:, :, None]
        first = np.clip(values + stretch * (self._ends(alpha)[..., None] - values), 0, 1)
        if not self._is_ratio:
            return self._gaps - lowest_difference(first, _reversed(first))
        lowest = lowest_ratio(first, _reversed(first))
        return self._gaps - (lowest - 1) / np.maximum(lowest, 1)

    def _ends(self, alpha: float) -> FloatArray:
        """Return each group's low end, value and high end, of shape (3, n_rates, n_groups)."""
        low, high = np.stack([rate.interval(alpha) for rate in self._rates], axis=1)
        return np.array([low, self._values, high])

    def _top_influence(self) -> FloatArray:
        rate, first, second = self._top
        weights = np.zeros(self._values.shape[1])
        weights[[first, second]] = self._slopes[self._top], -_reversed(self._slopes)[self._top]
        return weights @ self._rates[int(rate)].influence

    def _of_pairs(self, of_groups: FloatArray) -> FloatArray:
        """Turn small changes in the groups' rates into changes in the pairs' gaps."""
        of_first = self._slopes * of_groups[..., None]
        return of_first - _reversed(of_first)

    def minus(self, other: "Disparity") -> Measure:
        """Return the paired difference from another model's disparity on the same rows."""
        if not (self.measure.is_defined and other.measure.is_defined):
            return UNDEFINED
        value = self._widest.value - other._widest.value
        influence = self._widest.influence - other._widest.influence
        low, high = self._least_lead_over(other), -other._least_lead_over(self)
        return self._as_metric(Measure(value, value - low, high - value, influence), parity=0)

    def _least_lead_over(self, other: "Disparity") -> float:
        """Return the low end for this disparity minus the `other`.

        This one is at least the gap of its top pair, and the other is the gap of one of its own
        pairs. So the low end is the lowest of those for the top pair minus each of the other's.
        """
        influence = self._widest.influence
        covariance = other._of_pairs(
            np.array([rate.influence @ influence for rate in other._rates])
        )
        of_first = other._slopes**2 * np.einsum("rgg->rg", other._covariance)[..., None]
        shared = other._slopes * _reversed(other._slopes) * other._covariance
        variance = np.maximum(of_first + _reversed(of_first) - 2 * shared, 0)
        correlation = ratio(covariance, np.sqrt(variance * (influence @ influence)))
        correlation = np.nan_to_num(correlation).clip(-1, 1) * (1 - independent_share(influence))
        below = self._reach_below(self._pair_alpha)[self._top]
        above = _reversed(other._reach_below(self._pair_alpha))
        reach = np.sqrt(below**2 + above**2 - 2 * correlation * below * above)
        return float((self._widest.value - other._gaps - reach)[other._is_pair].min())

    def term_of_mean(self, rng: np.random.Generator) -> Measure:
        """Return the measure to add to a mean over labels.

        The widest gap runs high, and that bias does not shrink in a mean, as the noise does. It
        is greatest if all the rival pairs truly have the same gap, which is simulated.
        """
        if not self.measure.is_defined:
            return UNDEFINED
        bias = 0.0
        if self._rivals.sum() > 1:
            low, _, high = self._ends(self._alpha)
            errors = (high - low) / (2 * normal_reach(self._alpha))
            n_simulations = max(_FEWEST_SIMULATIONS, _SIMULATED_GAPS // self._gaps.size)
            noise = self._of_pairs(errors * rng.standard_normal((n_simulations, *errors.shape)))
            bias = max(0.0, noise[:, self._rivals].max(axis=1).mean())
        below = self._reach_below(self._alpha)[self._top]
        return self._as_metric(replace(self._widest, below=below, bias=(0, bias)))


def _reversed(of_pairs: FloatArray) -> FloatArray:
    """Swap the two groups of each pair."""
    return of_pairs.swapaxes(-1, -2)
