"""Estimate the rates of `_core.rates` for each sensitive group."""

from collections.abc import Mapping

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling._core.rates import N_KINDS, UNKNOWN_REFUSED, Rate, count_kinds
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample, effective_size


def estimate_rate(sample: Sample, kinds: IntArray, rate: Rate) -> Estimate:
    """Estimate one share. `kinds` has each row's kind, from `row_kinds`."""
    return estimate_rates(sample, kinds, {"rate": rate})["rate"]


def estimate_rates(
    sample: Sample, kinds: IntArray, rates: Mapping[str, Rate]
) -> dict[str, Estimate]:
    """Estimate several shares of the same rows, by name."""
    counts = count_kinds(kinds, sample.group, sample.n_groups).by_kind
    occurs = np.flatnonzero(counts.any(axis=1)).tolist()
    if not sample.is_plain:
        totals = {kind: sample.by_unit(kinds == kind) for kind in occurs}
        nothing = sample.by_unit(np.zeros(len(kinds)))
    if sample.weights is not None:
        weights, squares = (
            count_kinds(kinds, sample.group, sample.n_groups, sample.weights**power).by_kind
            for power in (1, 2)
        )
    estimates = {}
    for name, (counted, among) in rates.items():
        n = counts[among].sum(axis=0).astype(np.int64)
        if sample.is_plain:
            estimates[name] = Estimate(ratio(counts[counted].sum(axis=0), n), n, n.astype(float))
            continue
        sides = counted, [kind for kind in among if kind not in counted]
        hits, misses = (sum((totals[k] for k in side if k in occurs), nothing) for side in sides)
        share, influence = sample.mean(hits, hits + misses)
        draws = sample.draws(hits + misses)
        if sample.weights is not None:
            draws /= _unseen_weight(share, sides, weights, squares)
        rarer = np.minimum(sample.draws(hits), sample.draws(misses))
        # Sampling a rare outcome more often does make its share more certain than n plain rows.
        most = n if sample.weights is None else np.where(n > 0, np.inf, 0)
        size = effective_size(share, sample.by_group(influence**2), draws, rarer, most)
        estimates[name] = Estimate(share, n, size, sample.by_draw(influence))
    return estimates


def _unseen_weight(
    share: FloatArray, sides: tuple[list[int], list[int]], weights: FloatArray, squares: FloatArray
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
    """
    among = [*sides[0], *sides[1]]
    every = slice(N_KINDS if UNKNOWN_REFUSED in among else UNKNOWN_REFUSED)
    # Weights count in units of their group's typical weight, so groups may be sampled unequally.
    unit = ratio(squares[every].sum(axis=0), weights[every].sum(axis=0))
    # The added 1 is one row of typical weight, which decides for a side that no group has.
    hit, miss = (
        (np.nansum(ratio(squares[side], unit**2)) + 1) / (np.nansum(ratio(weights[side], unit)) + 1)
        for side in sides
    )
    seen = ratio(squares[among].sum(axis=0), weights[among].sum(axis=0))
    return np.fmax(1, ratio(unit * ((1 - share) * hit + share * miss), seen))
