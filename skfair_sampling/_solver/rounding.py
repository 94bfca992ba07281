"""Turn a fractional choice into whole rows."""

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._solver.problem import ChoiceProblem, cheapest

_BULK_SHARE = 4  # one trade makes up at most a quarter of what a limit is missed by


def round_take(
    problem: ChoiceProblem, take: FloatArray, reduced: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Return whole numbers near `take` that sum to k and fit the capacities.

    A lone one-sided limit, such as s, is met if any choice meets it. Several limits may
    be missed by a little, which `search.improve` then mends.

    Parameters
    ----------
    problem : ChoiceProblem
    take : ndarray of shape (n_sets,)
        Fractional rows of each set.
    reduced : ndarray of shape (n_sets,)
        Reduced costs, which say where to add or drop rows that are still missing or over.
    rng : Generator
        Decides which fractions round up.
    """
    # Systematic sampling keeps the sum, and by width it nearly keeps the labels too.
    order = np.lexsort((rng.random(len(take)), np.diff(problem.effects.indptr)))
    whole = np.floor(take + 1e-9).astype(np.int64)
    running = np.floor(np.cumsum((take - whole)[order]) + rng.random())
    whole[order] += np.diff(running, prepend=0).astype(np.int64)
    whole = np.clip(whole, 0, problem.capacity)
    extra = int(whole.sum()) - problem.k
    if extra > 0:
        whole -= cheapest(-reduced, whole, extra)
    elif extra < 0:
        whole += cheapest(reduced, problem.capacity - whole, -extra)
    if len(problem.limits) != 1 or not problem.miss(whole):
        return whole
    limits = problem.limits
    amounts = limits.matrix.toarray().ravel().astype(np.int64)
    if amounts @ whole < limits.low[0]:
        return _raise_total(amounts, int(limits.low[0]), whole, problem.capacity, reduced)
    return _raise_total(-amounts, -int(limits.high[0]), whole, problem.capacity, reduced)


def _raise_total(
    amounts: IntArray, wanted: int, take: IntArray, capacity: IntArray, reduced: FloatArray
) -> IntArray:
    """Trade rows until ``amounts @ take >= wanted``, the cheapest for a unit gained first."""
    while (missing := wanted - int(amounts @ take)) > 0:
        out = _cheapest_of_each(amounts, -reduced, take > 0)
        into = _cheapest_of_each(amounts, reduced, take < capacity)
        gains = amounts[into] - amounts[out][:, None]
        if not np.any(gains > 0):
            break
        costs = (reduced[into] - reduced[out][:, None]) / np.clip(gains, 1, missing)
        i, j = np.unravel_index(np.argmin(np.where(gains > 0, costs, np.inf)), gains.shape)
        leaving = take * (amounts == amounts[out[i]])
        entering = (capacity - take) * (amounts == amounts[into[j]])
        rows = min(max(missing // (_BULK_SHARE * gains[i, j]), 1), leaving.sum(), entering.sum())
        take = take - cheapest(-reduced, leaving, rows) + cheapest(reduced, entering, rows)
    return take


def _cheapest_of_each(amounts: IntArray, costs: FloatArray, allowed: BoolArray) -> IntArray:
    """Return the cheapest allowed set for each distinct amount."""
    candidates = np.flatnonzero(allowed)
    by_cost = candidates[np.argsort(costs[candidates], kind="stable")]
    return by_cost[np.unique(amounts[by_cost], return_index=True)[1]]
