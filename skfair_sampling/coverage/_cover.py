"""The paper's general problem, in which subsets share elements: greedy, swaps, then CBC."""

import heapq
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import BoolArray, IntArray
from skfair_sampling._core.cells import count_cells, draw_rows
from skfair_sampling._core.parameters import check_number
from skfair_sampling._solver.cbc import CbcAnswer, affordable_nodes, optimize
from skfair_sampling._solver.objectives import Unfairness
from skfair_sampling._solver.problem import Budget
from skfair_sampling.coverage._choices import MAX_LABELS
from skfair_sampling.coverage._plan import Request, plan_coverage
from skfair_sampling.coverage._result import CoverageResult
from skfair_sampling.exceptions import (
    InfeasibleCoverageError,
    InputError,
    InputTypeError,
    WorkLimitError,
)

_SWAP_WORK = 4e8  # matrix entries touched
_STEP_OVERHEAD = 50_000
_CANDIDATES = 200_000  # subsets times colours, weighed in one step
_PROOF_WORK = 5e8  # as `affordable_nodes` counts it
_TRUSTED_ELEMENTS = 100_000  # with more, CBC's tolerance on whole numbers could hide one
_GREEDY_SHARE = 0.632  # under 1 - 1/e, the least that greedy covers of the most


def fairer_cover(
    subsets: Iterable[Iterable[Hashable]],
    colors: Mapping[Any, Hashable],
    k: int,
    s: int,
    *,
    work_limit: float = 1.0,
    time_limit: float | None = None,
    verbose: bool = False,
) -> CoverageResult:
    """Choose k subsets that cover at least s elements, as evenly by colour as can be.

    This is the Fairer Coverage problem in full: subsets may share elements, and a
    covered element counts once. A colour that no subset reaches is left out of the
    objective. The answer involves no random draw.

    Parameters
    ----------
    subsets : sequence of collections
        The elements of each subset, which are any hashable values.
    colors : mapping
        The colour of each element, also any hashable value.
    k : int
        The number of subsets to choose.
    s : int
        The fewest elements to cover.
    work_limit : float, default=1.0
        Scales the limits on swaps and on nodes.
    time_limit : float, default=None
        Seconds after which the best cover so far is returned.
    verbose : bool, default=False
        Whether to print progress to standard error.

    Returns
    -------
    CoverageResult
        Its ``indices`` are the chosen subsets, and its ``labels`` are the colours, in
        the order in which `colors` first has them.

    Raises
    ------
    InfeasibleCoverageError
        If no k subsets cover s elements.
    WorkLimitError
        If a limit ended the search before it found such a cover or ruled one out.

    Examples
    --------
    >>> from skfair_sampling import fairer_cover
    >>> colors = {1: "red", 2: "red", 3: "red", 4: "blue", 5: "blue"}
    >>> result = fairer_cover([{1, 2, 3}, {1, 4}, {1, 2, 4, 5}], colors, k=2, s=4)
    >>> result.indices, result.label_counts, result.status
    (array([1, 2]), array([2, 2]), 'optimal')
    """
    budget = Budget(work_limit, time_limit, verbose)
    family, names, reached = _read_family(subsets, colors)
    check_number("k", k, 1, family.members.shape[0], integer=True)
    check_number("s", s, 0, integer=True)
    rows = family.members @ family.palette
    disjoint = family.members.nnz == len(family.color)
    if disjoint and rows.nnz == family.members.nnz and rows.shape[1] > 1 and s != 1:
        # No shared element and no repeated colour: this is a multi-label data set.
        cells, codes = count_cells(rows, [])
        rng = np.random.default_rng(0)
        plan = plan_coverage(cells, Request(k, s), budget, rng)
        indices = draw_rows(codes, cells.sizes, plan.quotas, rng)
        result = replace(plan.result, indices=indices, settings={})
    else:
        result = _solve(family, int(k), int(s), budget)
    counts = np.zeros((2, len(names)), dtype=np.int64)
    counts[:, reached] = result.label_counts, result.available_counts
    return replace(result, labels=names, label_counts=counts[0], available_counts=counts[1])


@dataclass(frozen=True)
class _Family:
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


def _read_family(subsets: Any, colors: Any) -> tuple[_Family, tuple[Any, ...], IntArray]:
    """Return the family in numbers, the colours, and which of them it reaches."""
    if not hasattr(colors, "items") or isinstance(subsets, Mapping):
        raise InputTypeError(
            "subsets must be a sequence and colors a mapping from element to colour; "
            f"got {type(subsets).__name__} and {type(colors).__name__}. Convert them "
            "with list() and dict()."
        )
    # Numbers follow `colors`, since the order within a set changes between runs.
    codes: dict[Any, int] = {}
    numbers = {element: i for i, (element, _) in enumerate(colors.items())}
    color = [codes.setdefault(name, len(codes)) for _, name in colors.items()]
    flat: list[int] = []
    ends = [0]
    for position, subset in enumerate(subsets):
        try:
            flat += sorted({numbers[element] for element in subset})
        except KeyError as error:
            raise InputError(
                f"Subset {position} holds {error.args[0]!r}, which has no colour. Add it to colors."
            ) from None
        except TypeError as error:
            raise InputTypeError(
                f"Subset {position} must be a collection of hashable elements: {error}."
            ) from None
        ends.append(len(flat))
    if not flat:
        raise InputError("subsets holds no element, so there is nothing to cover.")
    used, elements = np.unique(flat, return_inverse=True)
    reached, element_color = np.unique(np.array(color)[used], return_inverse=True)
    if len(reached) > MAX_LABELS:
        raise InputError(
            f"The subsets have {len(reached):,} colours, which is over the limit of "
            f"{MAX_LABELS:,}. Drop or merge the rarest."
        )
    members = sparse.csr_array((np.ones(len(flat), dtype=np.int64), elements, ends))
    return _Family(members, element_color), tuple(codes), reached


def _solve(family: _Family, k: int, s: int, budget: Budget) -> CoverageResult:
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
        n_pairs=math.comb(len(counts), 2),
        indices=np.flatnonzero(chosen),
        stopped_by=None if bound == value else budget.stopped_by,
    )


def _greedy(family: _Family, k: int) -> BoolArray:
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
    family: _Family, chosen: BoolArray, s: int, objective: Unfairness, budget: Budget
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
    family: _Family, k: int, s: int, objective: Unfairness, value: float, budget: Budget
) -> tuple[BoolArray | None, float]:
    """Let CBC look for a cover below `value`. Return it or None, and a lower bound."""
    # Elements of one colour that are in the same subsets are covered together.
    by_element, available = family.members.tocsc(), np.bincount(family.color)
    holders = map(tuple, np.split(by_element.indices, by_element.indptr[1:-1]))
    alike = Counter(zip(holders, family.color.tolist(), strict=True))
    n_subsets, n_pairs = family.members.shape[0], math.comb(len(available), 2)
    n_shared = sum(len(subsets) + 1 for subsets, _ in alike if len(subsets) > 1)
    n_coefficients = 5 * n_pairs + 2 * n_subsets + len(alike) + 3 * n_shared
    nodes = affordable_nodes(n_pairs + n_shared, n_coefficients, budget.work_limit * _PROOF_WORK)
    if nodes <= 0:
        return None, 0

    by_color: list[list[Any]] = [[] for _ in available]
    for (subsets, color), n_alike in alike.items():
        by_color[color].append((n_alike, subsets))
    counts = np.outer(available, [0, 0, 1])
    program = {"subsets": [(0, 0, 1)] * n_subsets, "C": by_color, "k": k, "s": s}
    program |= {"counts": counts, "kept": 0 * available}
    # A guess of equal counts assumes no order of the colours.
    program |= objective.terms(counts, [0.0 * available]).arguments
    outcome = optimize(program, budget, nodes=nodes, gap=0.25, cutoff=value - 0.5)
    if len(family.color) > _TRUSTED_ELEMENTS:
        budget.past_precision = outcome.finished
        outcome = CbcAnswer(values=outcome.values)
    if outcome.values is None:
        return None, value if outcome.finished else max(outcome.bound - 0.5, 0)
    found = outcome.values > 0
    reached = family.counts(found)
    if found.sum() != k or reached.sum() < s or objective.value(reached) >= value:
        return None, 0
    return found, objective.value(reached) if outcome.finished else max(outcome.bound - 0.5, 0)
