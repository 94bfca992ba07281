"""Plan a split: decide how many units of each kind go to each part.

`_problem.py` explains the words. The units are dealt out in proportion, and `_search.py` improves
on that. Every limit counts work, and not seconds, so that results repeat.
"""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.cells import proportional_quotas
from skfair_sampling.model_selection._problem import ROWS, SplitProblem
from skfair_sampling.model_selection._search import improve

MOST_ENUMERATED = 2_000_000  # counts, over all the plans of a problem
# With few units, few trades are open, and several short searches beat one long one.
FEW_UNITS = 100
STARTS = 8

# A problem with fixed units gets a linear program, if it has no more quotas and counts than this.
MOST_QUOTAS = 2000
MOST_COUNTS = 250
MOST_CHANGE = 2  # in a quota. Unchecked, the program would lump each kind into one part.
EFFORT_BEFORE, EFFORT_AFTER = 0.1, 0.15  # of the searches around the program
ROUNDINGS = 256  # of its answer


def plan_split(problem: SplitProblem, rng: np.random.Generator) -> tuple[IntArray, bool]:
    """Return quotas of shape (n_kinds, n_parts), and whether they are proven best.

    The proof leaves out the extras.
    """
    n_kinds, n_parts = len(problem.supply), len(problem.shares)
    if not n_kinds:
        return np.zeros((0, n_parts), dtype=np.int64), True
    quotas, least = _deal(problem, rng), problem.least_faults
    if problem.rating(quotas) == least:
        return quotas, True
    if _can_enumerate(problem):
        return _best_of_all(problem, rng), True
    is_small = n_parts * n_kinds <= MOST_QUOTAS and n_parts * problem.stratified.stop <= MOST_COUNTS
    if is_small and problem.fixed.any():
        quotas = _extend(problem, quotas, rng)
    else:
        n_starts = STARTS if problem.supply.sum() <= FEW_UNITS else 1
        for start in range(n_starts):
            found = improve(problem, _deal(problem, rng) if start else quotas, rng, 1 / n_starts)
            quotas = min(quotas, found, key=problem.rating)
            if problem.rating(quotas) == least:
                break
    return quotas, problem.rating(quotas)[:-1] == least[:-1]


# The first deal


def _deal(problem: SplitProblem, rng: np.random.Generator) -> IntArray:
    """Give each part its share of the units, and about that share of each kind.

    Parts draw at even steps along the kinds, which lie in order of size and then of
    rarest column. So whole label sets, and large and small groups, start evenly spread.
    """
    amounts, left = problem.amounts, problem.supply.copy()
    rarity = np.argsort(np.argsort(problem.totals, kind="stable"))
    rarest = np.minimum.reduceat(rarity[amounts.indices], amounts.indptr[:-1])
    size_class = np.frexp(amounts.data[amounts.indptr[:-1] + ROWS])[1]
    quotas = np.empty((len(left), len(problem.shares)), dtype=np.int64)
    for part, n_units in enumerate(_units_by_part(problem, rng)):
        order = rng.permutation(np.flatnonzero(left))
        order = order[np.lexsort((rarest[order], size_class[order]))]
        quotas[:, part] = 0
        quotas[order, part] = proportional_quotas(left[order], n_units, rng)
        left -= quotas[:, part]
    return quotas


def _units_by_part(problem: SplitProblem, rng: np.random.Generator) -> list[int]:
    """Divide the number of units between the parts, by the rows that each still needs."""
    n_units = int(problem.supply.sum())
    if not problem.fixed.any():
        return _apportion(n_units, problem.shares)
    needs = (problem.targets[1] - problem.fixed)[:, ROWS]
    return proportional_quotas(needs, n_units, rng).tolist()


def _apportion(total: int, shares: Sequence[Fraction]) -> list[int]:
    """Divide `total` by the largest remainders, but give every part at least 1."""
    ideals = [share * total for share in shares]
    counts = [max(math.floor(ideal), 1) for ideal in ideals]
    neediest = sorted(range(len(counts)), key=lambda part: counts[part] - ideals[part])
    for part in neediest[: max(total - sum(counts), 0)]:
        counts[part] += 1
    for _ in range(sum(counts) - total):
        counts[counts.index(max(counts))] -= 1
    return counts


# Trying every plan of a tiny problem


def _can_enumerate(problem: SplitProblem) -> bool:
    n_parts = len(problem.shares)
    work = n_parts * (problem.amounts.shape[1] + n_parts)
    for supply in problem.supply.tolist():
        work *= math.comb(supply + n_parts - 1, n_parts - 1)
        if work > MOST_ENUMERATED:
            return False
    return True


def _best_of_all(problem: SplitProblem, rng: np.random.Generator) -> IntArray:
    """Rate every plan, and return a random one of the best."""
    n_parts = len(problem.shares)
    options = [_divisions(supply, n_parts) for supply in problem.supply.tolist()]
    counts = problem.fixed[None]
    for divisions, amount in zip(options, problem.amounts.toarray(), strict=True):
        counts = (counts[:, None] + divisions[:, :, None] * amount).reshape(-1, *counts.shape[1:])
    best = _one_of_the_best(problem, counts, rng)
    chosen = np.unravel_index(best, [len(divisions) for divisions in options])
    return np.array([divisions[i] for divisions, i in zip(options, chosen, strict=True)])


def _one_of_the_best(problem: SplitProblem, counts: IntArray, rng: np.random.Generator) -> int:
    """Return the position of a best plan, given counts of shape (n_plans, n_parts, n_columns)."""
    best = np.arange(len(counts))
    for fault in problem.faults(counts).T:
        best = best[fault[best] == fault[best].min()]
    return int(rng.choice(best))


def _divisions(total: int, n_parts: int) -> IntArray:
    """List the ways to divide `total` units between the parts, one in each row."""
    cuts = np.array(list(itertools.combinations_with_replacement(range(total + 1), n_parts - 1)))
    return np.diff(cuts, prepend=0, append=total)


# Adding a small batch to fixed units


def _extend(problem: SplitProblem, quotas: IntArray, rng: np.random.Generator) -> IntArray:
    """Improve the plan for a small batch of units that join fixed ones.

    Exact counts are then often out of reach. The search alone would not know when to stop, and
    would end at about twice the best deviation. The best fractional plan tells it what to hope
    for, and where to start.
    """
    quotas, least = improve(problem, quotas, rng, EFFORT_BEFORE), problem.least_faults
    if problem.rating(quotas)[:-1] == least[:-1]:
        return quotas
    fractions = _best_fractions(problem, quotas)
    # The program works in floats, so this is a reason to stop, and never a proof.
    size_error, deviation = (math.ceil(fault - 1e-4) for fault in problem.rating(fractions)[2:4])
    enough = (*least[:2], size_error, deviation, math.inf)
    if problem.rating(quotas) <= enough:
        return quotas
    rounded = _best_rounding(problem, fractions, rng)
    return min(quotas, improve(problem, rounded, rng, EFFORT_AFTER, enough), key=problem.rating)


def _best_fractions(problem: SplitProblem, quotas: IntArray) -> FloatArray:
    """Return the fractional quotas near the given ones whose counts miss their targets least.

    Absent labels and the extras are left to the search.
    """
    n_kinds, n_parts = quotas.shape
    columns = slice(problem.stratified.stop)
    low, high = ((target - problem.fixed)[:, columns] for target in problem.targets)
    error_costs = np.ones(low.shape)
    if not problem.is_grouped:  # sizes come before counts
        error_costs[:, ROWS] = problem.amounts[:, columns].sum(axis=1).max() * 2

    # The variables are each part's quotas, then each count's shortage, then its excess.
    counts = sparse.kron(sparse.eye(n_parts), problem.amounts[:, columns].T)
    errors = sparse.eye(low.size)
    units = sparse.kron(np.ones((1, n_parts)), sparse.eye(n_kinds))
    rules = LinearConstraint(
        sparse.bmat([[counts, errors, -errors], [units, None, None]], format="csc"),
        np.append(low, problem.supply),
        np.append(high, problem.supply),
    )
    bounds = Bounds(
        np.append(np.maximum(quotas.T - MOST_CHANGE, 0), np.zeros(2 * low.size)),
        np.append(quotas.T + MOST_CHANGE, np.full(2 * low.size, np.inf)),
    )
    costs = np.append(np.zeros(quotas.size), [error_costs, error_costs])
    solution = milp(costs, bounds=bounds, constraints=rules, options={"presolve": False}).x
    if solution is None:
        return quotas.astype(float)
    return solution[: quotas.size].reshape(n_parts, n_kinds).T.round(9).clip(0)


def _best_rounding(
    problem: SplitProblem, fractions: FloatArray, rng: np.random.Generator
) -> IntArray:
    """Round fractional quotas up or down at random, many times over, and return the best plan."""
    quotas = np.floor(fractions).astype(np.int64)
    kinds = np.flatnonzero((quotas != fractions).any(axis=1))
    # Rounding a kind's running total over the parts keeps its number of units.
    running = (fractions - quotas)[kinds].cumsum(axis=1).round(6)
    added = np.diff((running + rng.random((ROUNDINGS, len(kinds), 1))).astype(np.int64), prepend=0)
    counts = problem.counts(quotas) + added.transpose(0, 2, 1) @ problem.amounts[kinds].toarray()
    quotas[kinds] += added[_one_of_the_best(problem, counts, rng)]
    return quotas
