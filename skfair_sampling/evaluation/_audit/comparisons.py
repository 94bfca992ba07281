"""Compare two estimates, and allow for how many comparisons are made."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import stats

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray, ratio
from skfair_sampling.evaluation._audit.estimates import Estimate

_SMALLEST_P = 1e-15  # of those that are found by search
_SEARCH_STEPS = 24


def pair_intervals(own: Estimate, base: Estimate, alpha: float) -> dict[str, FloatArray]:
    """Return the difference and the ratio of each entry of `own` to that of `base`, with intervals.

    They combine the two estimates' intervals, by the method of variance estimates recovery
    (Newcombe, 1998; Donner and Zou, 2012). What can be negative has no ratio.
    """
    first, second = _ends(own, alpha), _ends(base, alpha)
    ratios = np.full_like(first, np.nan)
    if own.standard_error is None:
        highest = ratio(np.ones(len(own.value)), lowest_ratio(second, first))
        ratios = np.array([ratio(own.value, base.value), lowest_ratio(first, second), highest])
    return {
        "difference": own.value - base.value,
        "difference_low": lowest_difference(first, second),
        "difference_high": 0 - lowest_difference(second, first),
        **dict(zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)),
    }


def _ends(estimate: Estimate, alpha: Any) -> FloatArray:
    low, high = estimate.interval(alpha)
    return np.array([low, estimate.value, high])


def lowest_difference(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the low end for first - second, given each one's (low, value, high)."""
    return first[1] - second[1] - np.hypot(first[1] - first[0], second[2] - second[1])


def lowest_ratio(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the r at which the low end for first - r * second is 0."""
    product = first[1] * second[1]
    top, bottom = first[0] * (2 * first[1] - first[0]), second[2] * (2 * second[1] - second[2])
    root = np.sqrt(np.maximum(product**2 - top * bottom, 0))
    return np.where(product + top == 0, 0, ratio(top, product + root))


def are_apart(own: Estimate, base: Estimate, alpha: Any) -> BoolArray:
    """Mark the entries whose difference has an interval that leaves out 0."""
    first, second = _ends(own, alpha), _ends(base, alpha)
    return (lowest_difference(first, second) > 0) | (lowest_difference(second, first) > 0)


def interval_p_values(own: Estimate, base: Estimate) -> FloatArray:
    """Find, by halving, the least alpha at which each difference's interval leaves out 0."""
    low, high = np.array(np.log(_SMALLEST_P)), np.array(0.0)
    for _ in range(_SEARCH_STEPS):
        middle = (low + high) / 2
        apart = are_apart(own, base, np.exp(middle))
        low, high = np.where(apart, low, middle), np.where(apart, middle, high)
    return np.where(np.isnan(own.value + base.value), np.nan, np.exp(high))


def fisher_p_values(own: Estimate, base: Estimate) -> FloatArray:
    """Test each pair of shares by Fisher's exact test, as counts out of their effective sizes."""
    p_values = [_fisher_exact(*table) for table in _tables(own, base).T.tolist()]
    return np.where(np.isnan(own.value + base.value), np.nan, p_values)


def fisher_rejects(own: Estimate, base: Estimate, level: float) -> BoolArray:
    """Tell whether each of `fisher_p_values` is at most `level`, without finding most of them.

    The p-value sums the chances of the tables that are no likelier than the one that was seen.
    So it is at least that table's chance, and at most that times the number of tables.
    """
    tables = a, b, c, d = _tables(own, base)
    margins = np.array([a + b, c + d, a + c, b + d])
    chance = np.exp(stats.hypergeom.logpmf(a, a + b + c + d, a + b, a + c))
    rejects = chance * (margins.min(axis=0) + 1) <= level
    for pair in np.flatnonzero(~rejects & (chance <= level)):
        rejects[pair] = _fisher_exact(*tables[:, pair].tolist()) <= level
    return rejects


def _tables(own: Estimate, base: Estimate) -> IntArray:
    """Return the hits and the misses of `own`, then those of `base`: shape (4, n_pairs)."""
    counts = [share * side.size for side in (own, base) for share in (side.value, 1 - side.value)]
    return np.rint(np.nan_to_num(counts, posinf=0)).astype(np.int64)


@lru_cache(maxsize=4096)  # many small groups have the same few tables
def _fisher_exact(*table: int) -> float:
    return float(stats.fisher_exact(np.reshape(table, (2, 2))).pvalue)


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
