"""Turn a fractional choice into whole rows."""

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling._solver.problem import ChoiceProblem, cheapest

_BULK_SHARE = 4  # one trade makes up at most a quarter of what a limit is missed by
_MOST_TRIED = 50_000  # sets, to mend one limit


def round_take(
    problem: ChoiceProblem, take: FloatArray, reduced: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Return whole numbers near `take` that sum to k and fit the capacities.

    A lone one-sided limit, such as s, is met if any choice meets it. Several limits are
    mended one by one. What they are still missed by is left to `search.improve`.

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
    whole = _with_k_rows(problem, np.clip(whole, 0, problem.capacity), reduced)
    if not problem.miss(whole):
        return whole
    if len(problem.limits) > 1:
        return min(whole, _mend(problem, whole, reduced), key=problem.miss)
    limits = problem.limits
    amounts = limits.matrix.toarray().ravel().astype(np.int64)
    if amounts @ whole < limits.low[0]:
        return _raise_total(amounts, int(limits.low[0]), whole, problem.capacity, reduced)
    return _raise_total(-amounts, -int(limits.high[0]), whole, problem.capacity, reduced)


def _mend(problem: ChoiceProblem, take: IntArray, reduced: FloatArray) -> IntArray:
    """Add or drop rows for each limit that is missed, and then restore k.

    A move never takes another limit out of its range, unless k cannot be restored otherwise.
    So lower limits alone are always met, if there are enough other rows to drop.
    """
    limits, take = problem.limits, take.copy()
    by_set, by_limit, totals = limits.matrix, limits.matrix.tocsc(), limits.totals(take)

    def move(sign: int, sets: IntArray, effects: FloatArray, missing: float) -> None:
        """Add or drop the cheapest rows of `sets`, until their `effects` make up `missing`."""
        spare = (problem.capacity[sets] - take[sets] if sign > 0 else take[sets]) * (effects > 0)
        usable = np.flatnonzero(spare)
        for place in usable[np.argsort(sign * reduced[sets[usable]], kind="stable")[:_MOST_TRIED]]:
            if missing <= 0:
                return
            entries = slice(*by_set.indptr[sets[place] : sets[place] + 2])
            touched, amounts = by_set.indices[entries], sign * by_set.data[entries]
            sides = np.where(amounts > 0, limits.high[touched], limits.low[touched])
            room = np.floor((sides - totals[touched]) / amounts).min(initial=spare[place])
            rows = int(max(min(room, -(-missing // effects[place])), 0))
            take[sets[place]] += sign * rows
            totals[touched] += rows * amounts
            missing -= rows * effects[place]

    for limit in np.flatnonzero(limits.misses(totals)):
        entries = slice(*by_limit.indptr[limit : limit + 2])
        for sign in (1, -1):
            short, over = limits.low[limit] - totals[limit], totals[limit] - limits.high[limit]
            if max(short, over) > 0:
                effects = (sign if short > 0 else -sign) * by_limit.data[entries]
                move(sign, by_limit.indices[entries], effects, max(short, over))
    extra = int(take.sum()) - problem.k
    move(-1 if extra > 0 else 1, np.arange(len(take)), np.ones(len(take)), abs(extra))
    return _with_k_rows(problem, take, reduced)


def _with_k_rows(problem: ChoiceProblem, take: IntArray, reduced: FloatArray) -> IntArray:
    """Drop the dearest rows, or add the cheapest, until there are k."""
    extra = int(take.sum()) - problem.k
    if extra > 0:
        return take - cheapest(-reduced, take, extra)
    return take + cheapest(reduced, problem.capacity - take, -extra) if extra else take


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
