"""Estimates for each sensitive group, their intervals, and the tests that compare them.

The audit, `evaluate`, `compare` and the classifiers all take their statistics from here.

A *cluster* is what was sampled independently: a set of related rows, or else one row. The
*effective size* of a share is the number of plain rows that would leave it as uncertain. With no
weights and no related rows, that is its denominator. Every interval and test treats a share as a
count out of its effective size, as Korn and Graubard (1998) do for surveys, and so holds where
positive rows are few. Throughout, `alpha` is the chance that an interval misses the truth.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from skfair_sampling._core.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    ratio,
    representatives,
    sum_by,
)
from skfair_sampling._core.factorize import combine
from skfair_sampling._core.rates import N_KINDS, UNKNOWN_REFUSED, Rate, count_kinds
from skfair_sampling._core.stored import Stored

# A variance is measured from the clusters that have the rarer outcome. With this many, the
# measurement counts as much as the assumption that related rows are all alike.
_HALF_TRUSTED_CLUSTERS = 10
# Every row of the rarer outcome tells of an AUC's variance, so that is trusted sooner.
_HALF_TRUSTED_FOR_AUC = 2
_BEYOND_DOUBT = 1e-4  # the alpha at which scores are taken to rank worse than chance
_SMALLEST_P, _SEARCH_STEPS = 1e-15, 18  # for p-values that are found by halving
_SAME_CHANCE = 1e-7  # two tables whose log chances are this near are equally likely
_TERMS_AT_ONCE = 8192  # of all the tails that Fisher's test is summing
_SIMULATED_RATES = 2_000_000  # in all the samples from which a bound is read


@dataclass(frozen=True)
class Estimate(Stored):
    """One metric in each of several groups of rows. Each array has an entry for each group."""

    value: FloatArray  # NaN where it is undefined
    n: IntArray  # the rows in its denominator
    size: FloatArray  # the effective size
    influence: Any = None  # sparse (n_groups, n_clusters): what each cluster adds to the error
    # A mean has a `standard_error`, and Student's interval. A calibration gap is a mean score
    # minus a share. Its interval is that share's, mirrored, or wider if its error says so.
    subtracted_share: FloatArray | None = None
    standard_error: FloatArray | None = None

    @classmethod
    def concatenate(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Put the entries of several estimates one after another, without their influence."""
        filled = [name for name, field in vars(parts[0]).items() if isinstance(field, np.ndarray)]
        return cls(**{name: np.concatenate([vars(p)[name] for p in parts]) for name in filled})

    def take(self, groups: Any, inflation: Any = 1.0) -> "Estimate":
        """Return the entries of some `groups`, with the variance multiplied by `inflation`."""
        share, error = self.subtracted_share, self.standard_error
        return Estimate(
            self.value[groups],
            self.n[groups],
            self.size[groups] / inflation,
            subtracted_share=None if share is None else share[groups],
            standard_error=None if error is None else error[groups] * np.sqrt(inflation),
        )

    def ends(self, alpha: Any) -> FloatArray:
        """Return the low end of each entry's two-sided interval, its value, and the high end."""
        if self.standard_error is None:
            low, high = clopper_pearson(self.value, self.size, alpha)
        elif (share := self.subtracted_share) is None:
            arm = -special.stdtrit(np.maximum(self.size - 1, 1), alpha / 2) * self.standard_error
            low, high = self.value - arm, self.value + arm
        else:
            arms = np.abs(clopper_pearson(share, self.size, alpha) - share)
            above, below = np.maximum(arms, normal_reach(alpha) * self.standard_error)
            low, high = np.clip([self.value - below, self.value + above], -1, 1)
        return np.array([low, self.value, high])


class Sample:
    """Rows with their sensitive groups, weights and clusters.

    Sums go through *units*. A unit is the rows of one cluster that are in one sensitive group.

    Parameters
    ----------
    group : ndarray of shape (n_rows,)
        Each row's sensitive group, from 0 to `n_groups` - 1.
    weights, cluster : ndarray of shape (n_rows,) or None
        Each row's weight, and the number of its cluster. Estimates have an ``influence`` only if
        `cluster` is given.
    n_parts : int
        If the groups are parts of larger ones, such as their strata: how many in a row make one.
    """

    def __init__(
        self,
        group: IntArray,
        n_groups: int,
        weights: FloatArray | None,
        cluster: IntArray | None,
        n_parts: int = 1,
    ) -> None:
        self.group, self.n_groups, self.n_parts = group.astype(np.intp), n_groups, n_parts
        self.weights, self.cluster = weights, cluster
        self._unit, self._unit_group, self._unit_cluster = None, self.group, cluster
        self._n_clusters = 0 if cluster is None else int(cluster.max(initial=0)) + 1
        if cluster is not None and np.any(cluster[1:] <= cluster[:-1]):
            unit, n_units = combine([group, cluster], [n_groups, self._n_clusters])
            rows = representatives(unit, n_units)
            self._unit = unit.astype(np.intp)
            self._unit_group, self._unit_cluster = self.group[rows], cluster[rows]

    @classmethod
    def of_all(cls, n_rows: int, weights: FloatArray | None, cluster: IntArray | None) -> "Sample":
        """Return the rows as one group."""
        return cls(np.zeros(n_rows, dtype=np.intp), 1, weights, cluster)

    def only(self, rows: Any) -> "Sample":
        """Return the sample of some `rows`. Groups and clusters keep their numbers."""
        weights = None if self.weights is None else self.weights[rows]
        cluster = None if self.cluster is None else self.cluster[rows]
        sample = Sample(self.group[rows], self.n_groups, weights, cluster, self.n_parts)
        sample._n_clusters = self._n_clusters
        return sample

    @property
    def n_rows(self) -> IntArray:
        """The number of rows in each sensitive group."""
        return np.bincount(self.group, minlength=self.n_groups)

    def by_unit(self, values: Any) -> FloatArray:
        """Sum the rows' weighted `values` within each unit."""
        weighted = np.asarray(values, dtype=float) * (1 if self.weights is None else self.weights)
        return weighted if self._unit is None else sum_by(self._unit, weighted)

    def by_group(self, of_units: FloatArray) -> FloatArray:
        """Sum the units' values within each sensitive group."""
        if self.n_groups == 1:
            return of_units.sum(keepdims=True)
        return sum_by(self._unit_group, of_units, self.n_groups)

    def by_cluster(self, of_units: FloatArray) -> Any:
        """Lay the units' values out as (n_groups, n_clusters), or return None with no clusters."""
        if self._unit_cluster is None:
            return None
        values = np.where(np.isfinite(of_units), of_units, 0)
        shape = self.n_groups, self._n_clusters
        if self.n_groups == 1:  # there is nothing to sort
            return sparse.csr_array((values, self._unit_cluster, [0, len(values)]), shape)
        return sparse.csr_array((values, (self._unit_group, self._unit_cluster)), shape)

    def n_equal_units(self, of_units: FloatArray) -> FloatArray:
        """Return how many equally heavy units those of each group are worth."""
        return kish_size(self.by_group(of_units), self.by_group(of_units**2))

    def mean(self, tops: FloatArray, bottoms: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each group's sum of `tops` over that of `bottoms`, and each unit's influence."""
        total = self.by_group(bottoms)
        mean = ratio(self.by_group(tops), total)
        return mean, ratio(tops - mean[self._unit_group] * bottoms, total[self._unit_group])


# The effective size


def kish_size(total: Any, squares: Any) -> FloatArray:
    """Return how many equal weights are worth some whose sum, and sum of `squares`, are given."""
    return ratio(np.square(total), np.where(squares > 0, squares, np.inf))


def effective_size(
    hits: FloatArray, misses: FloatArray, squares: Sequence[FloatArray], heavier: Any = 1.0
) -> FloatArray:
    """Return the effective size of the share ``hits / (hits + misses)``.

    Each array has an entry for each share, such as one for each group or for each threshold.

    Parameters
    ----------
    hits, misses : ndarray
        The weight of the rows that the share counts, and of the others in its denominator.
    squares : three ndarrays
        Sums over the clusters: of the square of a cluster's hits, of the square of its misses,
        and of the square of both together.
    heavier : float or ndarray
        At least 1. How many times heavier than those seen the rows are feared to be, where heavy
        ones may happen to be absent. It matters less as the rarer outcome gets more clusters.
    """
    (of_hits, of_misses, of_both), total = squares, hits + misses
    share = ratio(hits, total)
    # The sum of (hits - share * total) ** 2 over the clusters, multiplied out.
    residuals = (1 - share) * of_hits + share * of_misses - share * (1 - share) * of_both
    variance = ratio(np.maximum(residuals, 0), total**2)
    rarer = np.minimum(kish_size(hits, of_hits), kish_size(misses, of_misses))
    return size_from_variance(share, variance, kish_size(total, of_both) / heavier, rarer)


def size_from_variance(
    share: FloatArray,
    variance: FloatArray,
    assumed: FloatArray,
    rarer: FloatArray,
    half_trusted: float = _HALF_TRUSTED_CLUSTERS,
) -> FloatArray:
    """Return the effective size of any figure between 0 and 1, given its measured `variance`.

    Parameters
    ----------
    assumed : ndarray
        The size if related rows were all alike, which holds until the data says more.
    rarer : ndarray
        The clusters of the rarer outcome, which say how far `variance` can be trusted.
    half_trusted : float
        The value of `rarer` at which `variance` counts as much as `assumed`.
    """
    trust = rarer / (rarer + half_trusted)
    measured = np.where(rarer > 0, ratio(variance, share * (1 - share)), 0)
    return ratio(1, trust * np.nan_to_num(measured, posinf=0) + ratio(1 - trust, assumed))


# Estimates


def estimate_rates(
    sample: Sample, kinds: IntArray, rates: Mapping[str, Rate]
) -> dict[str, Estimate]:
    """Estimate some `rates` in each sensitive group. `kinds` is what `row_kinds` returned."""
    counts = count_kinds(kinds, sample.group, sample.n_groups).by_kind
    is_plain = sample.weights is None and sample.cluster is None
    if not is_plain:
        of_kind = {k: sample.by_unit(kinds == k) for k in range(len(counts)) if counts[k].any()}
        nothing = sample.by_unit(np.zeros(len(kinds)))
    if sample.weights is not None:
        weights, squares = (
            count_kinds(kinds, sample.group, sample.n_groups, sample.weights**power).by_kind
            for power in (1, 2)
        )
    estimates = {}
    for name, (counted, among) in rates.items():
        n = counts[among].sum(axis=0).astype(np.int64)
        if is_plain:
            estimates[name] = Estimate(ratio(counts[counted].sum(axis=0), n), n, n.astype(float))
            continue
        sides = counted, [kind for kind in among if kind not in counted]
        hits, misses = (sum((of_kind[k] for k in side if k in of_kind), nothing) for side in sides)
        share, influence = sample.mean(hits, hits + misses)
        sums = sample.by_group(hits), sample.by_group(misses)
        of_squares = [sample.by_group(own**2) for own in (hits, misses, hits + misses)]
        if sample.weights is None:
            size = np.minimum(effective_size(*sums, of_squares), n)
        else:  # a rare outcome that is sampled more often can be worth more than its rows
            heavier = _unseen_weight(share, sides, weights, squares, sample.n_parts)
            size = effective_size(*sums, of_squares, heavier)
        estimates[name] = Estimate(share, n, size, sample.by_cluster(influence))
    return estimates


def _unseen_weight(
    share: FloatArray,
    sides: tuple[list[int], list[int]],
    weights: FloatArray,
    squares: FloatArray,
    n_parts: int,
) -> FloatArray:
    """Return how much more a share varies than the weights in its own denominator suggest.

    If negatives were thinned and weighted up, a small group may happen to have no false
    positive. Its precision is then 100%, among light rows alone. So the rows on each side of
    the share are expected to be as heavy as that side's are in all the groups together.

    Parameters
    ----------
    share : ndarray of shape (n_groups,)
        The estimate.
    sides : pair of lists
        The kinds of row that the share counts, and the other kinds in its denominator.
    weights, squares : ndarray of shape (N_KINDS, n_groups)
        The sums of the rows' weights, and of their squares.
    n_parts : int
        As in `Sample`. A part may be too small to show its group's typical weight.
    """
    among = [*sides[0], *sides[1]]
    every = slice(N_KINDS if UNKNOWN_REFUSED in among else UNKNOWN_REFUSED)
    # Weights count in units of their group's typical weight, so groups may be sampled unequally.
    of_wholes = (
        own[every].sum(axis=0).reshape(-1, n_parts).sum(axis=1) for own in (squares, weights)
    )
    unit = ratio(*of_wholes).repeat(n_parts)
    # The added 1 is one row of typical weight, which decides for a side that no group has.
    hit, miss = (
        (np.nansum(ratio(squares[side], unit**2)) + 1) / (np.nansum(ratio(weights[side], unit)) + 1)
        for side in sides
    )
    seen = ratio(squares[among].sum(axis=0), weights[among].sum(axis=0))
    return np.fmax(1, ratio(unit * ((1 - share) * hit + share * miss), seen))


def estimate_roc_auc(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray | None = None
) -> Estimate:
    """Estimate the chance that a positive row outscores a negative one of its group.

    `by_score` sorts the rows by score, if the caller has done that. The variance is that of
    DeLong et al. (1988), summed over related rows as in Obuchowski (1997).
    """
    by_score = scores.argsort() if by_score is None else by_score
    placement = _placements(sample, truth, scores, by_score)
    positives, negatives = sample.by_unit(truth), sample.by_unit(~truth)
    auc, of_positives = sample.mean(sample.by_unit(placement * truth), positives)
    _, of_negatives = sample.mean(sample.by_unit(placement * ~truth), negatives)
    influence = of_positives + of_negatives
    units = np.array([sample.n_equal_units(positives), sample.n_equal_units(negatives)])
    rarer, n = units.min(axis=0), sample.n_rows
    auc = np.where(rarer > 0, auc.clip(0, 1), np.nan)
    # Random scores give an AUC that varies as a share of this many rows does.
    assumed = ratio(3 * units.prod(axis=0), units.sum(axis=0))
    # With no row misplaced, the data shows nothing of the variance.
    freedom = np.where(np.minimum(auc, 1 - auc) > 1e-12, np.maximum(rarer - 1, 0), 0)
    variance = sample.by_group(influence**2) * rarer / np.maximum(freedom, 1)
    size = size_from_variance(auc, variance, assumed, freedom, _HALF_TRUSTED_FOR_AUC)
    return Estimate(auc, n, np.fmin(size, n), sample.by_cluster(influence))


def _placements(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray
) -> FloatArray:
    """For each row, the share of its group's other outcome that it is rightly ranked against.

    A tie counts as half.
    """
    narrow = sample.group[by_score].astype(np.min_scalar_type(sample.n_groups))
    order = by_score[np.argsort(narrow, kind="stable")]
    group, truth, scores = sample.group[order], truth[order], scores[order]
    weights = np.ones(len(order)) if sample.weights is None else sample.weights[order]
    starts_level = np.ones(len(order), dtype=bool)
    starts_level[1:] = (scores[1:] != scores[:-1]) | (group[1:] != group[:-1])
    level, group_of_level = starts_level.cumsum() - 1, group[starts_level]

    def share_below(marked: BoolArray) -> FloatArray:
        at_level = np.bincount(level, weights * marked)
        in_group = np.bincount(group_of_level, at_level, sample.n_groups)
        in_earlier_groups = (in_group.cumsum() - in_group)[group_of_level]
        below = at_level.cumsum() - at_level / 2 - in_earlier_groups
        return (below / np.where(in_group > 0, in_group, np.inf)[group_of_level])[level]

    placement = np.empty(len(order))
    placement[order] = np.where(truth, share_below(~truth), 1 - share_below(truth))
    return placement


def ranks_worse_than_chance(auc: Estimate, n_labels: int = 1) -> bool:
    """Tell whether scores are reversed: their one `auc` is below 0.5 beyond doubt.

    It allows for a look at each of `n_labels`.
    """
    return bool(auc.value[0] < 0.5 and auc.ends(_BEYOND_DOUBT / n_labels)[2, 0] < 0.5)


def estimate_calibration_gap(sample: Sample, truth: BoolArray, scores: FloatArray) -> Estimate:
    """Estimate the mean score minus the base rate."""
    positives, negatives = sample.by_unit(truth), sample.by_unit(~truth)
    every, n = positives + negatives, sample.n_rows
    base_rate, _ = sample.mean(positives, every)
    gap, influence = sample.mean(sample.by_unit(scores - truth), every)
    variance = sample.by_group(influence**2)
    rarer = np.minimum(sample.n_equal_units(positives), sample.n_equal_units(negatives))
    size = np.fmin(size_from_variance(base_rate, variance, sample.n_equal_units(every), rarer), n)
    return Estimate(gap, n, size, sample.by_cluster(influence), base_rate, np.sqrt(variance))


def estimate_mean(sample: Sample, scores: FloatArray) -> Estimate:
    """Estimate the mean score.

    A few rows can happen to lie close together, so a small group is taken to vary at least
    about as much as rows do within all the groups.
    """
    every, n = sample.by_unit(np.ones(len(scores))), sample.n_rows
    mean, influence = sample.mean(sample.by_unit(scores), every)
    size = sample.n_equal_units(every)
    freedom, n_filled = np.maximum(size - 1, 0), np.count_nonzero(n)
    variance = np.nan_to_num(sample.by_group(influence**2)) * size / np.maximum(freedom, 1)
    pooled = np.var(scores)
    if len(scores) > n_filled:
        pooled = np.sum((scores - mean[sample.group]) ** 2) / (len(scores) - n_filled)
    trust = freedom / (freedom + _HALF_TRUSTED_CLUSTERS)
    variance += (1 - trust) * np.maximum(ratio(pooled, size) - variance, 0)
    return Estimate(mean, n, size, sample.by_cluster(influence), None, np.sqrt(variance))


# Intervals and bounds


def normal_reach(alpha: Any) -> Any:
    """Return the standard errors on each side of a two-sided normal interval."""
    return -special.ndtri(alpha / 2)


def clopper_pearson(share: FloatArray, size: FloatArray, alpha: Any) -> FloatArray:
    """Return the two ends of the exact binomial interval. `size` need not be whole.

    Each end alone is a one-sided bound that misses with half of `alpha`.
    """
    hits, misses = share * size, (1 - share) * size
    low = np.where(hits == 0, 0, special.betaincinv(hits, misses + 1, alpha / 2))
    high = np.where(misses == 0, 1, special.betainccinv(hits + 1, misses, alpha / 2))
    return np.array([low, high])


def lowest_difference(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the low end for first - second, given the `Estimate.ends` of each.

    This is the method of variance estimates recovery (Newcombe, 1998).
    """
    return first[1] - second[1] - np.hypot(first[1] - first[0], second[2] - second[1])


def lowest_ratio(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the r at which the low end for first - r * second is 0 (Donner and Zou, 2012)."""
    product, low = first[1] * second[1], np.maximum(first[0], 0)
    top, bottom = low * (2 * first[1] - low), second[2] * (2 * second[1] - second[2])
    root = np.sqrt(np.maximum(product**2 - top * bottom, 0))
    return np.where(top == 0, 0, ratio(top, product + root))


def gap_between(first: FloatArray, second: FloatArray, is_ratio: bool) -> FloatArray:
    """Return the *gap*: first minus second, which for a ratio is divided by the higher of them.

    So a ratio of 0.8 is a gap of 0.2 or of -0.2, and either kind of gap is 0 at parity.
    """
    return ratio(first - second, np.maximum(first, second)) if is_ratio else first - second


def lowest_gap(first: FloatArray, second: FloatArray, is_ratio: bool) -> FloatArray:
    """Return the low end for `gap_between`. The high end is ``-lowest_gap(second, first)``.

    The highest of all pairs' high ends bounds the widest gap between any two groups. That needs no
    correction for the number of pairs, since only the truly widest one must be covered.
    """
    if not is_ratio:
        return lowest_difference(first, second)
    lowest = lowest_ratio(first, second)
    return np.where(lowest > 1, 1 - ratio(1, lowest), lowest - 1)


def tuned_gap_bound(rates: FloatArray, sizes: FloatArray, is_ratio: bool, alpha: float) -> float:
    """Bound the widest gap on new rows, for rates that were tuned to agree on these rows.

    Tuning hides the rates' errors, so any pair may turn out the widest, and `lowest_gap` would be
    too hopeful. Here all rates get random errors at once, many times over.

    Parameters
    ----------
    rates, sizes : ndarray of shape (n_groups, n_rates)
        The shares and their effective sizes. A NaN rate is passed over, but not all may be NaN.
    is_ratio : bool
        As in `gap_between`.
    alpha : float
        The chance that the bound is exceeded.
    """
    smoothed = (rates * sizes + 1) / (sizes + 2)  # a rate of 0 or 1 is not certain either
    errors = np.sqrt(ratio(smoothed * (1 - smoothed), sizes))
    n_samples = np.clip(_SIMULATED_RATES // rates.size, 500, 10_000)
    noise = np.random.default_rng(0).standard_normal((*rates.shape, n_samples))
    samples = np.clip(rates[..., None] + errors[..., None] * noise, 0, 1)
    gaps = gap_between(np.fmax.reduce(samples), np.fmin.reduce(samples), is_ratio)
    return float(np.quantile(np.nan_to_num(gaps).max(axis=0), 1 - alpha))


def more_rows_needed(
    is_enough: Callable[[float], bool], most: float = 1000, tolerance: float = 0.05
) -> float | None:
    """Return the least factor on the number of rows that `is_enough`, or None if `most` is not.

    The factor is above 1, and at most a share of `tolerance` too high.
    """
    if not is_enough(most):
        return None
    too_few, enough = 1.0, float(most)
    while enough > too_few * (1 + tolerance):
        middle = (too_few * enough) ** 0.5
        too_few, enough = (too_few, middle) if is_enough(middle) else (middle, enough)
    return enough


# Tests


def binomial_p_values(share: FloatArray, size: FloatArray, target: float) -> FloatArray:
    """Test whether each true share is below `target`. It inverts `clopper_pearson`'s low end."""
    hits = share * size
    return np.where(hits > 0, special.betainc(hits, (1 - share) * size + 1, target), 1.0)


def independence_p_value(counts: FloatArray) -> float:
    """Test whether the rows and the columns of a table of counts are independent (chi-squared)."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if min(counts.shape) < 2:
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(special.chdtrc(freedom, np.sum((counts - expected) ** 2 / expected)))


def fisher_p_values(first: Estimate, second: Estimate, relevant: float = 1.0) -> FloatArray:
    """Test pairs of shares by Fisher's exact test, as counts out of their effective sizes.

    A two-sided p-value sums the chances of the tables with the same margins that are no likelier
    than the one that was seen. To save time, one that is above `relevant` may be given as 1.
    """
    counts = [own * side.size for side in (first, second) for own in (side.value, 1 - side.value)]
    a, b, c, d = np.rint(np.nan_to_num(counts, posinf=0))
    # The group with the lower share comes first, so that the table is in the lower tail.
    tables = np.where(a * d > b * c, [c, d, a, b], [a, b, c, d])
    p_values = np.where(np.isnan(first.value + second.value), np.nan, 1.0)
    seen = _log_chance(tables)
    wanted = np.flatnonzero((np.exp(seen) <= relevant) & ~np.isnan(p_values))
    if not len(wanted):
        return p_values
    tables, seen = tables[:, wanted], seen[wanted]

    # Find by halving how many hits must move to the first group to reach the other tail. That is
    # about twice the `shortfall`, so no early guess goes far beyond it.
    (a, b, c, d), move = tables, np.array([[1], [-1], [-1], [1]])
    most, shortfall = np.minimum(b, c), (b * c - a * d) / np.maximum(a + b + c + d, 1)
    too_few, enough = np.zeros(len(wanted)), most + 1
    while np.any(enough - too_few > 1):
        middle = np.ceil(np.minimum((too_few + enough) / 2, 2 * too_few + 3 * shortfall + 1))
        is_in_tail = (middle > most) | (_log_chance(tables + move * middle) <= seen + _SAME_CHANCE)
        too_few, enough = np.where(is_in_tail, [too_few, middle], [middle, enough])
    opposite = (tables + move * np.minimum(enough, most))[[2, 3, 0, 1]]
    lower, upper = _lower_tail(np.hstack([tables, opposite])).reshape(2, -1)
    p_values[wanted] = np.minimum(lower + (enough <= most) * upper, 1)
    return p_values


def _log_chance(tables: FloatArray) -> FloatArray:
    """Return the log chance of 2 x 2 tables, of shape (4, n_tables), given their margins."""
    a, b, c, d = tables
    of_margins = special.gammaln(np.array([a + b, c + d, a + c, b + d]) + 1).sum(axis=0)
    return of_margins - special.gammaln(tables + 1).sum(axis=0) - special.gammaln(a + b + c + d + 1)


def _lower_tail(tables: FloatArray) -> FloatArray:
    """Sum the chances of each table, and of those with the same margins and a lower first cell."""
    total = np.exp(_log_chance(tables))
    last, unfinished, n_summed = total.copy(), np.arange(len(total)), 0
    while len(unfinished):
        n_terms = np.clip(_TERMS_AT_ONCE // len(unfinished), 8, 64 + n_summed)
        (a, b, c, d), moved = tables[:, unfinished], n_summed + np.arange(n_terms)[:, None]
        steps = (a - moved) * (d - moved) / ((b + moved + 1) * (c + moved + 1))
        terms = last * steps.cumprod(axis=0)
        total[unfinished] += terms.sum(axis=0)
        still_matters = terms[-1] > 1e-11 * total[unfinished]
        last, unfinished = terms[-1, still_matters], unfinished[still_matters]
        n_summed += n_terms
    return total


def interval_p_values(first: Estimate, second: Estimate, relevant: float = 1.0) -> FloatArray:
    """Test pairs of any estimates: find the least alpha at which a difference's interval lacks 0.

    To save time, a p-value that is above `relevant` is given as 1.
    """

    def are_apart(pairs: Any, alpha: Any) -> BoolArray:
        one, other = first.take(pairs).ends(alpha), second.take(pairs).ends(alpha)
        return (lowest_difference(one, other) > 0) | (lowest_difference(other, one) > 0)

    p_values = np.where(np.isnan(first.value + second.value), np.nan, 1.0)
    wanted = np.flatnonzero(are_apart(slice(None), relevant))
    low, high = np.log(_SMALLEST_P), np.log(relevant)
    for _ in range(_SEARCH_STEPS if len(wanted) else 0):
        middle = (low + high) / 2
        apart = are_apart(wanted, np.exp(middle))
        low, high = np.where(apart, low, middle), np.where(apart, middle, high)
    p_values[wanted] = np.minimum(np.exp(high), relevant)
    return p_values


def holm(p_values: FloatArray, alpha: float, n_tests: int | None = None) -> BoolArray:
    """Mark what is significant, with at most `alpha` chance of any false mark (Holm, 1979).

    This holds however the tests depend on each other. A NaN is no test. If the `p_values` were
    picked from among more tests, `n_tests` is the number of those.
    """
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    remaining = (n_tests or len(order)) - np.arange(len(order))
    marked = np.zeros(len(p_values), dtype=bool)
    marked[order] = np.logical_and.accumulate(p_values[order] * remaining <= alpha)
    return marked
