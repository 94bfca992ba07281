"""The solver for subsets that share elements: greedy, swaps, then the ILP."""

import heapq
import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.cbc import CbcAnswer, affordable_nodes, optimize
from skfair_sampling._solver.program import Program
from skfair_sampling._solver.unfairness import Unfairness
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.exceptions import InfeasibleCoverageError, WorkLimitError

_SWAP_WORK = 4e8  # matrix entries touched
_STEP_OVERHEAD = 50_000
_CANDIDATES = 200_000  # subsets times colours, weighed in one step
_PROOF_WORK = 5e8  # as `affordable_nodes` counts it
_TRUSTED_ELEMENTS = 100_000  # with more, CBC's tolerance on whole numbers could hide one
_GREEDY_SHARE = 0.632  # under 1 - 1/e, the least that greedy covers of the most


@dataclass(frozen=True)
class Family:
    """Subsets of coloured elements. Every element and colour is in some subset."""

    members: sparse.csr_array  # (n_subsets, n_elements), integer 0/1
    color: IntArray  # (n_elements,)

    @cached_property
    def palette(self) -> sparse.csr_array:
        """The colours, one-hot."""
        n = len(self.color)
        return sparse.csr_array((np.ones(n, np.int64), self.color, np.arange(n + 1)))

    def elements(self, subset: int) -> IntArray:
        """Return the elements of one subset."""
        return self.members.indices[slice(*self.members.indptr[subset : subset + 2])]

    def counts(self, chosen: BoolArray) -> IntArray:
        """Count the covered elements of each colour."""
        return self.palette.T @ (self.members.T @ chosen > 0)


def solve_cover(family: Family, k: int, s: int, budget: Budget) -> CoverageResult:
    """Return the fairest cover found."""
    objective = Unfairness(family.palette.shape[1])
    chosen = _greedy(family, k)
    most = min(
        len(family.color),
        np.sort(np.diff(family.members.indptr))[-k:].sum(),
        math.floor(family.counts(chosen).sum() / _GREEDY_SHARE),
    )
    if s > most:
        raise InfeasibleCoverageError(
            f"s={s} is infeasible: {k} subsets cover no more than {most} elements. "
            "Lower s or raise k."
        )
    chosen = _swap(family, chosen, s, objective, budget)
    counts = family.counts(chosen)
    value = objective.value(counts) if counts.sum() >= s else math.inf
    bound: float = value if chosen.all() else 0
    if value > bound:
        found, bound = _prove(family, k, s, objective, value, budget)
        chosen = chosen if found is None else found
        counts = family.counts(chosen)
    if counts.sum() < s:
        if bound == math.inf:
            raise InfeasibleCoverageError(
                f"s={s} is infeasible: no {k} subsets cover that many elements. Lower "
                f"s ({counts.sum()} can be reached) or raise k."
            )
        raise WorkLimitError(
            f"The search reached its {budget.spent} before it found {k} subsets that "
            f"cover s={s} elements, or ruled them out; its best covers {counts.sum()}. "
            f"Raise {budget.spent} or lower s."
        )
    value = int(objective.value(counts))
    bound = min(int(objective.round_up(bound)), value)
    return CoverageResult(
        status="optimal" if bound == value else "feasible",
        objective_value=value,
        bound=bound,
        unfairness=value,
        label_counts=counts,
        available_counts=np.bincount(family.color),
        labels=tuple(range(len(counts))),
        indices=np.flatnonzero(chosen),
        stopped_by=None if bound == value else budget.stopped_by,
    )


def _greedy(family: Family, k: int) -> BoolArray:
    """Take the subset that covers the most new elements, k times."""
    sizes = np.diff(family.members.indptr).tolist()
    queue = sorted((-size, subset) for subset, size in enumerate(sizes))
    chosen = np.zeros(len(sizes), dtype=bool)
    uncovered = np.ones(len(family.color), dtype=bool)
    while k:
        stale, subset = heapq.heappop(queue)
        gain = np.count_nonzero(uncovered[family.elements(subset)])
        if gain < -stale:  # gains only fall, so a stale one is an upper limit
            heapq.heappush(queue, (-gain, subset))
        else:
            chosen[subset], k = True, k - 1
            uncovered[family.elements(subset)] = False
    return chosen


def _swap(
    family: Family, chosen: BoolArray, s: int, objective: Unfairness, budget: Budget
) -> BoolArray:
    """Swap subsets one for one, first to reach s and then to lower unfairness.

    `chosen`, of shape (n_subsets,), marks the start. Each step drops a random subset, and
    takes the best of a random sample of the others unless that is worse.
    """
    rng = np.random.default_rng(0)
    chosen = chosen.copy()
    counts, covers = family.counts(chosen), family.members.T @ chosen
    breadth = min(int(np.sum(~chosen)), max(_CANDIDATES // len(counts), 16))
    entries = len(counts) + family.members.nnz // len(chosen)
    cost = _STEP_OVERHEAD + 20 * breadth * entries + 2 * len(chosen)
    score = max(s - counts.sum(), 0), objective.value(counts)
    idle, patience = 0, 20 + 5 * chosen.sum()
    for _ in range(int(budget.work_limit * _SWAP_WORK // cost) if breadth else 0):
        if score == (0, 0) or idle > patience or budget.expired():
            break
        idle += 1
        leaves = rng.choice(np.flatnonzero(chosen))
        left = family.elements(leaves)
        covers[left] -= 1
        lost = np.bincount(family.color[left[covers[left] == 0]], minlength=len(counts))
        others = rng.choice(np.flatnonzero(~chosen), breadth, replace=False)
        fresh = family.members[others]
        fresh.data = fresh.data * (covers[fresh.indices] == 0)
        trials = counts - lost + (fresh @ family.palette).toarray()
        short, values = np.maximum(s - trials.sum(axis=1), 0), objective.value(trials)
        # Short of s only the shortfall counts, so that the search can drift.
        best = np.lexsort((values * (short == 0), short))[0]
        found, enters = (short[best], values[best]), leaves
        if found <= score or found[0] == score[0] > 0:
            idle *= found[0] == score[0] and (found[0] > 0 or found == score)
            score, counts, enters = found, trials[best], others[best]
        chosen[leaves] = False
        chosen[enters] = True
        covers[family.elements(enters)] += 1
        budget.report("swap", throttle=True, short=score[0], best=score[1])
    return chosen


def _prove(
    family: Family, k: int, s: int, objective: Unfairness, value: float, budget: Budget
) -> tuple[BoolArray | None, float]:
    """Let CBC look for a cover below `value`. Return it or None, and a lower bound.

    This is the paper's model: a variable for each subset, and one that says whether an
    element of several subsets is covered.
    """
    nothing = np.zeros(family.palette.shape[1], dtype=np.int64)
    guess = 1.0 * nothing  # all alike, so that no order of the colours is assumed
    work = budget.work_limit * _PROOF_WORK
    # Elements of one colour that are in the same subsets are covered together.
    by_element = family.members.tocsc()
    holders = map(tuple, np.split(by_element.indices, by_element.indptr[1:-1]))
    folded = Counter(zip(holders, family.color.tolist(), strict=True))
    shared = sum(len(subsets) + 1 for subsets, _ in folded if len(subsets) > 1)
    n_rows, n_coefficients = objective.size(guess)
    n_coefficients += 2 * family.members.shape[0] + len(folded) + 3 * shared
    if affordable_nodes(n_rows + shared, n_coefficients, work) <= 0 or budget.expired():
        return None, 0

    program = Program()
    chosen = program.add(np.zeros(family.members.shape[0]), 1, integer=True)
    counts = program.add(0, np.bincount(family.color), integer=True)
    program.require(chosen, np.ones(len(chosen)), "=", k)
    program.require(counts, np.ones(len(counts)), ">", s)
    terms = [Counter({count: -1}) for count in counts]
    for (subsets, color), weight in folded.items():
        covered = subsets[0]
        if len(subsets) > 1:
            (covered,) = program.add(0, 1)
            program.require((covered, *subsets), (-1, *[1] * len(subsets)), ">", 0)
            for subset in subsets:
                program.require((covered, subset), (1, -1), ">", 0)
        terms[color][covered] += weight
    for row in terms:
        program.require(row.keys(), row.values(), "=", 0)
    objective.write(program, counts, nothing, [guess])
    outcome = optimize(program, budget, work=work, gap=0.25, cutoff=value - 0.5)
    if len(family.color) > _TRUSTED_ELEMENTS:
        budget.past_precision = outcome.finished
        outcome = CbcAnswer(values=outcome.values)
    if outcome.values is None:
        return None, value if outcome.finished else max(outcome.bound - 0.5, 0)
    found = outcome.values[: len(chosen)] > 0.5
    reached = family.counts(found)
    if found.sum() != k or reached.sum() < s or objective.value(reached) >= value:
        return None, 0
    return found, objective.value(reached) if outcome.finished else max(outcome.bound - 0.5, 0)
