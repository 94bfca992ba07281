"""Figures with intervals that `evaluate` and `compare` can average and subtract.

A figure's *influence* says what each cluster of related rows adds to its error, and so how the
errors of two figures from the same rows go together. That gives means over labels, and paired
differences, without a bootstrap. Throughout, `alpha` is the chance that an interval misses.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling._core.rates import FALSE_NEGATIVE, FALSE_POSITIVE, TRUE_POSITIVE, Rate
from skfair_sampling._core.statistics import (
    Estimate,
    Sample,
    estimate_roc_auc,
    gap_between,
    lowest_gap,
    normal_reach,
    size_from_variance,
)

MOST_GROUPS = 300  # whose widest gap can be measured
# F1 is no share of rows, but this one decides it.
OVERLAP = Rate([TRUE_POSITIVE], [TRUE_POSITIVE, FALSE_POSITIVE, FALSE_NEGATIVE])
# A correlation that is measured from few clusters is too near 1. So this many clusters' share of
# each error is taken to be independent, much as in Newcombe's (1998) correction for paired shares.
_INDEPENDENT_CLUSTERS = 2
_SIMULATED_GAPS, _FEWEST_SIMULATIONS = 50_000, 50  # behind each estimate of a gap's bias


@dataclass(frozen=True)
class Measure:
    """One figure. Its interval reaches `below` and `above` it, and further by any `bias`."""

    value: float
    below: float
    above: float
    influence: FloatArray  # (n_clusters,)
    bias: tuple[float, float] = (0.0, 0.0)  # the least and most by which `value` runs too high
    step: float = 0.0  # about how far it moves if a model changes its mind on one cluster
    is_skewed: bool = False  # whether a few badly ranked clusters decide it, as for a ROC AUC
    disparity: "Disparity | None" = None  # every pair of groups, if this is the widest gap

    @property
    def is_defined(self) -> bool:
        """Whether there is a value."""
        return not math.isnan(self.value)

    def ends(self, lowest: float = 0.0, highest: float = 1.0) -> tuple[float, float]:
        """Return the interval. It holds the value, and stays in the range that is possible."""
        low, high = self.value - self.bias[1] - self.below, self.value - self.bias[0] + self.above
        return max(min(low, self.value), lowest), min(max(high, self.value), highest)

    def subtracted_from(self, number: float) -> "Measure":
        """Return the measure of `number` minus this figure."""
        mirrored = number - self.value, self.above, self.below, -self.influence
        return Measure(*mirrored, (-self.bias[1], -self.bias[0]), self.step, self.is_skewed)

    def p_value(self, alpha: float) -> float:
        """Test whether the figure is 0. Its interval was made to miss with chance `alpha`."""
        if not self.is_defined:
            return math.nan
        positive = self if self.value >= 0 else self.subtracted_from(0)
        distance = positive.value - positive.bias[1]
        if positive.value == 0 or distance <= 0 or positive.below <= 0:
            return 1.0
        return float(2 * special.ndtr(-normal_reach(alpha) * distance / positive.below))


UNDEFINED = Measure(math.nan, math.nan, math.nan, np.zeros(0))


def measure_of(estimate: Estimate, alpha: float, is_ranking: bool = False) -> Measure:
    """Return the measure of an estimate that was made for all rows as one group.

    A share moves by whole rows. A metric of a ranking moves by less, the more rows there are.
    """
    low, value, high = estimate.ends(alpha)[:, 0].tolist()
    step = 1 / max(float(np.nan_to_num(estimate.size[0])), 1)
    step = min(2 * step, 1) ** 1.5 if is_ranking else step
    return Measure(value, value - low, high - value, estimate.influence.toarray()[0], step=step)


def f1_from_overlap(overlap: Measure) -> Measure:
    """Turn the measure of `OVERLAP`, J, into that of F1, which is 2 J / (1 + J)."""
    low, value, high = (2 * j / (1 + j) for j in np.insert(overlap.ends(), 1, overlap.value))
    slope = 2 / (1 + overlap.value) ** 2
    step = slope * overlap.step
    return Measure(value, value - low, high - value, slope * overlap.influence, step=step)


def zero_if_undefined(measure: Measure) -> Measure:
    """Give a share of no rows the value 0, as scikit-learn does, and an interval up to 1."""
    return measure if measure.is_defined else Measure(0.0, 0.0, 1.0, measure.influence, step=1.0)


def widened(measure: Measure, reach: float) -> Measure:
    """Add an independent error, whose own interval reaches this far."""
    below, above = np.hypot([measure.below, measure.above], reach)
    return replace(measure, below=below, above=above)


def difference(first: Measure, second: Measure, alpha: float, differs: bool) -> Measure:
    """Return the paired difference `first` minus `second`.

    Two figures with the same influence are taken to be one model's, and so differ by exactly 0,
    unless the caller knows that the model `differs`.
    """
    if not (first.is_defined and second.is_defined):
        return UNDEFINED
    if first.disparity and second.disparity:
        return first.disparity.minus(second.disparity, differs)
    value, influence = first.value - second.value, first.influence - second.influence
    if not (differs or value or influence.any()):
        return Measure(0.0, 0.0, 0.0, influence)
    squares, reach = influence**2, normal_reach(alpha)
    variance = float(squares.sum())
    # The models may differ on one more cluster than was seen, as Agresti and Min (2005) assume for
    # paired shares. It counts as much as a typical one that was seen, and at least as one step.
    unseen = max(float(squares @ squares) / (variance or 1), (first.step**2 + second.step**2) / 2)
    # A few clusters can make most of a lead. The interval then reaches further on their side, by
    # the first term of an Edgeworth expansion (Hall, 1992).
    skew = first.is_skewed * (2 * reach**2 + 1) / 6 * float(squares @ influence) / (variance or 1)
    below, above = reach * math.sqrt(variance + unseen) + np.maximum([-skew, skew], 0)
    bias = min(first.bias[0] - second.bias[1], 0), max(first.bias[1] - second.bias[0], 0)
    return Measure(value, below, above, influence, bias)


class RunningSum:
    """Adds measures up one at a time, so that memory does not grow with their number.

    Each side of the sum's interval combines the same side of its terms' intervals, allowing for
    their correlation. That is the method of variance estimates recovery (Zou and Donner, 2008).
    A sum of many lopsided terms is nearly normal, so no side is shorter than the normal one.
    """

    def __init__(self, alpha: float) -> None:
        self.alpha, self.n_terms, self._value, self._steps = alpha, 0, 0.0, 0.0
        self._bias, self._independent = np.zeros(2), np.zeros(2)
        self._is_skewed = False
        self._influence: Any = 0.0
        self._correlated: Any = 0.0  # (2, n_clusters): the influence, scaled to each side's reach

    def add(self, term: Measure) -> None:
        """Add a term, unless it is undefined."""
        if not term.is_defined:
            return
        squares, reaches = term.influence**2, np.array([term.below, term.above])
        variance, independent = squares.sum(), 1.0
        if variance > 1e-24:  # rounding leaves a trace of influence where there is none
            independent = min(1.0, _INDEPENDENT_CLUSTERS * (squares @ squares) / variance**2)
        scale = math.sqrt((1 - independent) / (variance or 1.0))
        self._correlated += np.outer(reaches * scale, term.influence)
        self._independent += independent * reaches**2
        self._influence += term.influence
        self._value += term.value
        self._bias += term.bias
        self._steps += term.step**2
        self._is_skewed |= term.is_skewed
        self.n_terms += 1

    def mean(self) -> Measure:
        """Return the mean of the terms so far."""
        if not (n := self.n_terms):
            return UNDEFINED
        recovered = np.sqrt((self._correlated**2).sum(axis=1) + self._independent)
        normal = normal_reach(self.alpha) * np.linalg.norm(self._influence)
        (below, above), (least, most) = np.maximum(recovered, normal) / n, self._bias / n
        step, influence = math.sqrt(self._steps / n) / n, self._influence / n
        return Measure(
            self._value / n, below, above, influence, (least, most), step, self._is_skewed
        )


# How well scores rank


def measure_roc_auc(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray, alpha: float
) -> Measure:
    """Measure the ROC AUC. The arguments are those of `measure_average_precision`."""
    auc = estimate_roc_auc(sample, truth, scores, by_score)
    return replace(measure_of(auc, alpha, is_ranking=True), is_skewed=True)


def measure_average_precision(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray, alpha: float
) -> Measure:
    """Measure the mean, over positive rows, of the precision at that row's score.

    Parameters
    ----------
    sample : Sample
        The rows as one group, with their clusters. At least one is positive.
    truth, scores : ndarray of shape (n_rows,)
        Each row's label and score.
    by_score : ndarray of shape (n_rows,)
        Sorts the rows by score.
    """
    # Rows with equal scores share a level. Level 0 has the highest score.
    descending, level = by_score[::-1], np.empty(len(scores), dtype=np.intp)
    ordered = scores[descending]
    level[descending] = np.append(0, np.cumsum(ordered[1:] != ordered[:-1]))
    weights = np.ones(len(scores)) if sample.weights is None else sample.weights
    positives = np.bincount(level, weights * truth)
    hits, selected = positives.cumsum(), np.bincount(level, weights).cumsum()
    precision, total = hits / selected, hits[-1]
    value = min(positives @ precision / total, 1.0)

    # A row adds its own precision if it is positive, and moves that of every positive below it.
    def from_here_down(of_levels: FloatArray) -> FloatArray:
        return of_levels[::-1].cumsum()[::-1]

    if_positive = precision - value + from_here_down(positives / selected)
    of_rows = truth * if_positive[level] - from_here_down(positives * precision / selected)[level]
    influence = sample.by_unit(of_rows / total)

    clusters = sample.n_equal_units(sample.by_unit(truth))
    n, share = sample.n_rows, np.array([value])
    rarer = 2 * clusters * min(value, 1 - value)
    size = np.fmin(size_from_variance(share, sample.by_group(influence**2), clusters, rarer), n)
    measure = measure_of(Estimate(share, n, size, sample.by_cluster(influence)), alpha, True)

    # The figure runs high, since each positive row counts itself and its relatives as hits. That
    # is small beside one label's error, but it does not shrink in a mean over labels. So the bias
    # is found by leaving each positive row's own cluster out of its precision.
    cluster, at = np.asarray(sample.cluster), level[truth]
    keys = cluster.astype(np.int64) * len(hits) + level

    def in_own_cluster(marked: BoolArray) -> FloatArray:
        """Weigh the marked rows of each positive row's cluster that score at least as high."""
        order = np.argsort(keys[marked])
        running, rising = np.append(0, weights[marked][order].cumsum()), keys[marked][order]
        start = rising.searchsorted(keys[truth] - at)
        stop = rising.searchsorted(keys[truth], "right")
        return running[stop] - running[start]

    relatives = np.bincount(cluster, truth).astype(bool)[cluster]
    other_hits, others = hits[at] - in_own_cluster(truth), selected[at] - in_own_cluster(relatives)
    # Above the top cluster there is no other, so the next row of another cluster stands in.
    next_row = descending[np.argmax(cluster[descending] != cluster[descending[0]])]
    apart = np.where(others > 1e-9 * selected[at], ratio(other_hits, others), truth[next_row])
    bias = value - float(np.average(apart, weights=weights[truth]))
    return replace(measure, bias=(bias, bias))


# The widest gap between sensitive groups


def measure_disparity(rates: Sequence[Estimate], is_ratio: bool, alpha: float) -> Measure:
    """Measure a group metric, from 0 to 1. It is undefined if some group's rate is.

    The arguments are those of `Disparity`.
    """
    values = np.array([rate.value for rate in rates])
    if values.shape[1] < 2 or np.isnan(values).any() or (is_ratio and not values.any(1).all()):
        return UNDEFINED
    return Disparity(rates, is_ratio, alpha).measure()


class Disparity:
    """The widest gap between any two sensitive groups in any of some rates, or their lowest ratio.

    Some gap is widest by chance, so the interval of that pair alone would miss. Every pair gets
    one, and the ends are read from them all. A pair's gap is that of `gap_between`, so the lowest
    ratio is 1 minus the widest gap. Arrays of pairs have the shape (n_rates, n_groups, n_groups),
    and hold each pair in both orders.

    Parameters
    ----------
    rates : sequence of Estimate
        Each has the same sensitive groups, and an influence.
    is_ratio : bool
        Whether groups are compared by their ratio.
    """

    def __init__(self, rates: Sequence[Estimate], is_ratio: bool, alpha: float) -> None:
        self._rates, self._is_ratio, self._alpha = rates, is_ratio, alpha
        values = np.array([rate.value for rate in rates])
        first, second = values[:, :, None], values[:, None, :]
        higher = np.maximum(first, second) if is_ratio else np.ones_like(first + second)
        is_pair = np.broadcast_to(~np.eye(values.shape[1], dtype=bool), higher.shape)
        self._gaps = np.nan_to_num(gap_between(first, second, is_ratio))
        # How fast a gap grows with its first group's rate. By symmetry, that gives the second's.
        self._slopes = np.nan_to_num(ratio(second, higher**2)) if is_ratio else higher
        self._covariance = self._covariance_with(self)
        self._top = np.unravel_index(np.where(is_pair, self._gaps, -1).argmax(), higher.shape)
        steps = np.array([1 / np.maximum(rate.size, 1) for rate in rates])[..., None] * self._slopes
        self._steps = np.maximum(steps, _swapped(steps))

        self._lows = self._lowest_gaps(alpha)
        highs = -_swapped(self._lows)
        # Only a pair that may truly be the widest can have come out widest by chance.
        self._rivals = is_pair & (highs >= self._lows[is_pair].max())
        self._pair_alpha = alpha / max(1, self._rivals.sum() / 2)
        low, high = self._lowest_gaps(self._pair_alpha)[is_pair].max(), highs[is_pair].max()
        (rate, *pair), value = self._top, self._gaps[self._top]
        weights = np.zeros(values.shape[1])
        weights[pair] = self._slopes[self._top], -_swapped(self._slopes)[self._top]
        influence, step = weights @ rates[int(rate)].influence, self._steps[self._top]
        self._widest = Measure(value, value - low, high - value, influence, step=step)

    def measure(self) -> Measure:
        """Return the metric. It keeps the pairs, which `difference` needs."""
        return replace(self._as_metric(self._widest), disparity=self)

    def _as_metric(self, gap: Measure, parity: float = 1.0) -> Measure:
        """Turn a gap into the metric. If that is a ratio, it is `parity` where the gap is 0."""
        return gap.subtracted_from(parity) if self._is_ratio else gap

    def _covariance_with(self, other: "Disparity") -> FloatArray:
        """Return that of each group's rate here with each group's in the `other`."""
        pairs = zip(self._rates, other._rates, strict=True)
        return np.array([(own.influence @ its.influence.T).toarray() for own, its in pairs])

    def _lowest_gaps(self, alpha: float) -> FloatArray:
        """Return the low end of each pair's interval."""
        variance = np.einsum("rgg->rg", self._covariance)
        apart = variance[:, :, None] + variance[:, None, :]
        # As in the audit, related rows that pull two groups apart widen the interval.
        stretch = np.sqrt(np.fmax(1, 1 - ratio(2 * self._covariance, apart)))
        ends = np.stack([rate.ends(alpha) for rate in self._rates], axis=1)[..., None]
        first = np.clip(ends[1] + stretch * (ends - ends[1]), 0, 1)
        return lowest_gap(first, _swapped(first), self._is_ratio)

    def _of_pairs(self, of_groups: FloatArray) -> FloatArray:
        """Turn small changes in the groups' rates into changes in the pairs' gaps."""
        of_first = self._slopes * of_groups[..., None]
        return of_first - _swapped(of_first)

    def _pair_covariance(self, other: "Disparity", of_groups: FloatArray) -> FloatArray:
        """Return that of each pair's gap here with the same pair's in the `other`."""
        alike = self._slopes * other._slopes * np.einsum("rgg->rg", of_groups)[..., None]
        half = alike - self._slopes * _swapped(other._slopes) * of_groups
        return half + _swapped(half)

    def minus(self, other: "Disparity", differs: bool) -> Measure:
        """Return the paired difference from another model's disparity, as `difference` does."""
        gap = difference(self._widest, other._widest, self._alpha, differs)
        if gap.below:
            shared = self._pair_covariance(other, self._covariance_with(other))
            low, high = self._least_lead_over(other, shared), -other._least_lead_over(self, shared)
            gap = replace(gap, below=max(gap.value - low, 0), above=max(high - gap.value, 0))
        return self._as_metric(gap, parity=0)

    def _least_lead_over(self, other: "Disparity", with_same: FloatArray) -> float:
        """Return the low end for this disparity minus the `other`.

        The other's is the gap of one of its rival pairs, so the lowest bound over those holds.
        This one is at least the gap of that same pair, and at least that of its own top pair.
        `with_same` is the covariance of each pair's gaps in the two.
        """
        own = self._pair_covariance(self, self._covariance)
        its = other._pair_covariance(other, other._covariance)
        top = self._widest.influence
        with_top = other._of_pairs(np.array([rate.influence @ top for rate in other._rates]))

        def bound(pair: Any, covariance: FloatArray, alpha: float) -> FloatArray:
            unseen = (self._steps[pair] ** 2 + other._steps**2) / 2
            variance = np.maximum(own[pair] + its - 2 * covariance, 0) + unseen
            return self._gaps[pair] - other._gaps - normal_reach(alpha) * np.sqrt(variance)

        bounds = bound(..., with_same, self._alpha), bound(self._top, with_top, self._pair_alpha)
        return float(np.maximum(*bounds)[other._rivals].min())

    def term_of_mean(self, rng: np.random.Generator) -> Measure:
        """Return the measure to add to a mean over labels.

        The widest gap runs high, and that bias does not shrink in a mean, as the noise does. It
        is greatest if all the rival pairs truly have the same gap, which is simulated.
        """
        bias = 0.0
        if self._rivals.sum() > 1:
            widths = np.array([np.ptp(rate.ends(self._alpha), axis=0) for rate in self._rates])
            errors = widths / (2 * normal_reach(self._alpha))
            n_simulations = max(_FEWEST_SIMULATIONS, _SIMULATED_GAPS // self._gaps.size)
            noise = self._of_pairs(errors * rng.standard_normal((n_simulations, *errors.shape)))
            bias = max(0.0, noise[:, self._rivals].max(axis=1).mean())
        below = self._widest.value - self._lows[self._top]
        return self._as_metric(replace(self._widest, below=below, bias=(0, bias)))


def _swapped(of_pairs: FloatArray) -> FloatArray:
    """Swap the two groups of each pair."""
    return of_pairs.swapaxes(-1, -2)
