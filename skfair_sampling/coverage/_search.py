"""Round a fractional solution, then improve it by swapping rows one for one."""

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._objective import Objective
from skfair_sampling.coverage._problem import Problem, cheapest

_LEAVING = 16  # sets tried as the row to drop, in each step
_EXACT = 24  # swaps evaluated exactly, in each step
_STEP_OVERHEAD = 100_000  # a step's fixed cost, in matrix entries
_TENURE = 8  # a swap may not be undone for about this many steps


def round_take(
    problem: Problem, take: FloatArray, reduced: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Return whole numbers near `take` that meet every constraint."""
    # Systematic sampling keeps the sum, and by width nearly keeps the labels too.
    order = np.lexsort((rng.random(len(take)), problem.widths))
    whole = np.floor(take + 1e-9).astype(np.int64)
    running = np.floor(np.cumsum((take - whole)[order]) + rng.random())
    whole[order] += np.diff(running, prepend=0).astype(np.int64)
    whole = np.clip(whole, 0, problem.capacity)
    extra = int(whole.sum()) - problem.k
    whole -= cheapest(-reduced, whole, max(extra, 0))
    whole += cheapest(reduced, problem.capacity - whole, max(-extra, 0))
    return _reach_s(problem, whole, reduced)


def _reach_s(problem: Problem, take: IntArray, reduced: FloatArray) -> IntArray:
    """Trade rows for wider ones, cheapest for a label gained first, until s is met."""
    widths = problem.widths
    while (missing := -problem.surplus(take)) > 0:
        out = _best_of_each_width(widths, -reduced, take > 0)
        into = _best_of_each_width(widths, reduced, take < problem.capacity)
        gains = widths[into] - widths[out][:, None]
        costs = (reduced[into] - reduced[out][:, None]) / np.clip(gains, 1, missing)
        i, j = np.unravel_index(np.argmin(np.where(gains > 0, costs, np.inf)), gains.shape)
        # Far from s, move many rows at once, so that the trades are few.
        leaving = take * (widths == widths[out[i]])
        entering = (problem.capacity - take) * (widths == widths[into[j]])
        rows = min(max(missing // (4 * gains[i, j]), 1), leaving.sum(), entering.sum())
        take = take - cheapest(-reduced, leaving, rows) + cheapest(reduced, entering, rows)
    return take


def _best_of_each_width(widths: IntArray, costs: FloatArray, allowed: BoolArray) -> IntArray:
    candidates = np.flatnonzero(allowed)
    by_cost = candidates[np.argsort(costs[candidates], kind="stable")]
    return by_cost[np.unique(widths[by_cost], return_index=True)[1]]


def improve(
    problem: Problem,
    objective: Objective,
    take: IntArray,
    reduced: FloatArray,
    budget: Budget,
    rng: np.random.Generator,
    *,
    breadth: int,
    work: float,
    patience: float,
    target: float,
) -> IntArray:
    """Return the best solution that a tabu search from `take` meets.

    It stops at `target`, after `patience` steps without a gain, or when `work` is spent.
    Only the `breadth` sets of least reduced cost move, since the others have no place
    in a good solution.
    """
    margin = np.where(take == 0, reduced, np.where(take == problem.capacity, -reduced, -np.inf))
    pool = np.sort(np.argsort(margin, kind="stable")[:breadth])
    sets, capacity, widths = (problem.sets[pool], problem.capacity[pool], problem.widths[pool])
    current, counts, surplus = take[pool], problem.counts(take), problem.surplus(take)
    best, best_value = current.copy(), objective.value(counts)
    may_leave, may_enter = np.zeros((2, len(pool)), dtype=np.int64)
    cost = (
        _STEP_OVERHEAD + _LEAVING * (sets.nnz // 2 + 4 * len(pool)) + 20 * _EXACT * problem.n_labels
    )
    idle = 0
    for step in range(int(work // cost)):
        if best_value <= target or idle >= patience or budget.expired():
            break
        idle += 1
        up, down = objective.marginals(counts)
        free = np.flatnonzero((current > 0) & (may_leave <= step))
        if not len(free):
            continue
        out = _shortlist(sets, free, up - down, rng)
        leaving = _dense_rows(sets, out)
        # A label that both rows have does not move; the rest move as if alone.
        estimates = sets @ (up - leaving * (up + down)).T + (leaving * down).sum(axis=1)
        estimates[(current == capacity) | (may_enter > step)] = np.inf
        estimates[widths[:, None] < widths[out] - surplus] = np.inf
        estimates[out, np.arange(len(out))] = np.inf
        partners = np.argmin(estimates, axis=1)
        lowest = estimates[np.arange(len(pool)), partners]
        lowest = lowest + np.abs(up).max() * 1e-6 * rng.random(len(pool))
        into = np.argsort(lowest)[:_EXACT]
        into = into[np.isfinite(lowest[into])]
        if not len(into):
            continue
        trials = counts + _dense_rows(sets, into) - leaving[partners[into]]
        values = objective.value(trials)
        pick = int(np.argmin(values))
        enters, leaves = into[pick], out[partners[into[pick]]]
        current[enters] += 1
        current[leaves] -= 1
        counts, surplus = trials[pick], surplus + widths[enters] - widths[leaves]
        may_leave[enters], may_enter[leaves] = step + 2 + rng.integers(_TENURE, size=2)
        if values[pick] < best_value - objective.resolution(best_value) / 2:
            best, best_value, idle = current.copy(), values[pick], 0
        budget.report("swap", throttle=True, best=best_value)
    improved = take.copy()
    improved[pool] = best
    return improved


def _shortlist(
    sets: sparse.csr_array, free: IntArray, slopes: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Pick rows to drop: those with labels in excess, and some at random."""
    if len(free) <= _LEAVING:
        return free
    excess = (sets @ slopes)[free]
    noise = rng.gumbel(size=len(free)) * (excess.std() + 1e-12)
    return free[np.argsort(-(excess + noise))[:_LEAVING]]


def _dense_rows(sets: sparse.csr_array, rows: IntArray) -> IntArray:
    """Do as ``sets[rows].toarray()``, without SciPy's overhead."""
    dense = np.zeros((len(rows), sets.shape[1]), dtype=np.int64)
    for line, row in zip(dense, rows.tolist(), strict=True):
        line[sets.indices[sets.indptr[row] : sets.indptr[row + 1]]] = 1
    return dense
