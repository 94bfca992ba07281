"""Plan: decide how many units of each kind go to each part."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.cells import proportional_quotas
from skfair_sampling.model_selection._integer_program import is_small, solve_near
from skfair_sampling.model_selection._problem import ROWS, SplitProblem
from skfair_sampling.model_selection._search import improve

MOST_ENUMERATED = 2_000_000  # counts, over all the plans of a problem
# With few units, few trades are open, and several short searches beat one long one.
FEW_UNITS = 100
STARTS = 8


def plan_split(problem: SplitProblem, rng: np.random.Generator) -> tuple[IntArray, bool]:
    """Return quotas of shape (n_kinds, n_parts), and whether they are proven best.

    The proof leaves out the extras.
    """
    if not len(problem.supply):
        return np.zeros((0, len(problem.shares)), dtype=np.int64), True
    quotas = _deal(problem, rng)
    faults = problem.faults(problem.counts(quotas))
    if (faults == problem.least_faults).all():
        return quotas, True
    if _can_enumerate(problem):
        return _best_of_all(problem, rng), True
    plans = [quotas]
    least = tuple(problem.least_faults)

    def rating(plan: IntArray) -> tuple[int, ...]:
        return tuple(problem.faults(problem.counts(plan)))

    extends = problem.fixed.any() and is_small(problem)
    n_starts = STARTS if problem.supply.sum() <= FEW_UNITS and not extends else 1
    for start in range(n_starts):
        plans.append(improve(problem, _deal(problem, rng) if start else quotas, rng, 1 / n_starts))
        if rating(plans[-1]) == least:
            break
    if extends and rating(plans[-1])[:-1] > least[:-1]:
        # The program leaves the extras out, so a short search follows it.
        plans.append(improve(problem, solve_near(problem, plans[-1]), rng, 1 / STARTS))
    best = min(plans, key=rating)
    return best, rating(best)[:-1] == least[:-1]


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
    best = np.arange(len(counts))
    for fault in problem.faults(counts).T:
        best = best[fault[best] == fault[best].min()]
    chosen = np.unravel_index(rng.choice(best), [len(divisions) for divisions in options])
    return np.array([divisions[i] for divisions, i in zip(options, chosen, strict=True)])


def _divisions(total: int, n_parts: int) -> IntArray:
    """List the ways to divide `total` units between the parts, one in each row."""
    cuts = np.array(list(itertools.combinations_with_replacement(range(total + 1), n_parts - 1)))
    return np.diff(cuts, prepend=0, append=total)
