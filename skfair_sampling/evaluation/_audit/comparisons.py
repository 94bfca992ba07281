"""Compare each sensitive group with the reference, and allow for how many were compared."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling.evaluation._audit.estimates import Estimate

_SMALLEST_P = 1e-15  # of those that are found by search
_SEARCH_STEPS = 24


def compare_groups(
    estimate: Estimate, others: IntArray, reference: int, alpha: float, is_count: bool
) -> dict[str, FloatArray]:
    """Return the columns that compare each of the groups `others` with the `reference`.

    The intervals combine those of the two estimates, by the method of variance estimates
    recovery (Newcombe, 1998; Donner and Zou, 2012). If the metric `is_count` over a count,
    the test is Fisher's.
    """
    references = np.full_like(others, reference)
    inflation = _inflation(estimate, others, reference)

    def ends(level: Any) -> list[FloatArray]:
        """Return (low, value, high) for the groups, and for the reference."""
        return [
            np.insert(estimate.take(at, inflation).interval(level), 1, estimate.value[at], axis=0)
            for at in (others, references)
        ]

    own, base = ends(alpha)
    difference = own[1] - base[1]
    if is_count:
        sizes = [estimate.size[at] / inflation for at in (others, references)]
        p_value = np.array(list(map(_fisher, own[1], sizes[0], base[1], sizes[1])), dtype=float)
    else:
        p_value = np.where(np.isnan(difference), np.nan, _level_that_touches_zero(ends))
    ratios = np.full((3, len(others)), np.nan)
    if estimate.subtracted_share is None:  # a gap has a sign, and so no ratio
        highest = ratio(np.ones(len(others)), _lowest_ratio(base, own))
        ratios = np.array([ratio(own[1], base[1]), _lowest_ratio(own, base), highest])
    return {
        "difference": difference,
        "difference_low": _lowest_difference(own, base),
        "difference_high": 0 - _lowest_difference(base, own),
        **dict(zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)),
        "p_value": p_value,
    }


def _inflation(estimate: Estimate, others: IntArray, reference: int) -> FloatArray:
    """Return how much more a difference varies than if its two sides were independent.

    Related rows in two groups can pull apart, as when applicants compete for one post.
    Where they pull together, nothing is taken off.
    """
    if estimate.influence is None:
        return np.ones(len(others))
    influence = estimate.influence
    variance = influence.multiply(influence).sum(axis=1)
    covariance = (influence @ influence[[reference]].T).toarray().ravel()
    return np.fmax(1, 1 - ratio(2 * covariance, variance + variance[reference]))[others]


def _lowest_difference(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the low end for first - second, given each one's (low, value, high)."""
    return first[1] - second[1] - np.hypot(first[1] - first[0], second[2] - second[1])


def _lowest_ratio(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the r at which the low end for first - r * second is 0."""
    product = first[1] * second[1]
    top, bottom = first[0] * (2 * first[1] - first[0]), second[2] * (2 * second[1] - second[2])
    root = np.sqrt(np.maximum(product**2 - top * bottom, 0))
    return np.where(product + top == 0, 0, ratio(top, product + root))


def _fisher(share: float, size: float, other_share: float, other_size: float) -> float:
    if np.isnan(share + other_share):
        return np.nan
    counts = np.array([[share, 1 - share], [other_share, 1 - other_share]])
    return _fisher_exact(*np.rint(counts * [[size], [other_size]]).astype(int).ravel().tolist())


@lru_cache(maxsize=4096)  # many small groups have the same few tables
def _fisher_exact(*table: int) -> float:
    return float(stats.fisher_exact(np.reshape(table, (2, 2))).pvalue)


def _level_that_touches_zero(ends: Any) -> FloatArray:
    """Find, by halving, the least alpha at which a difference's interval leaves out 0."""
    low, high = np.array(np.log(_SMALLEST_P)), np.array(0.0)
    for _ in range(_SEARCH_STEPS):
        middle = (low + high) / 2
        own, base = ends(np.exp(middle))
        apart = (_lowest_difference(own, base) > 0) | (_lowest_difference(base, own) > 0)
        low, high = np.where(apart, low, middle), np.where(apart, middle, high)
    return np.exp(high)


def holm(p_values: FloatArray, alpha: float) -> BoolArray:
    """Mark what is significant, with at most `alpha` chance of any false mark (Holm, 1979).

    This holds however the tests depend on each other. A NaN is no test.
    """
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    marked = np.zeros(len(p_values), dtype=bool)
    marked[order] = np.logical_and.accumulate(
        p_values[order] * np.arange(len(order), 0, -1) <= alpha
    )
    return marked
