"""Goals that need no objective of the label counts, each rewritten as costs on sets."""

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.objective import CostsAlone
from skfair_sampling._solver.problem import ChoiceProblem, dot
from skfair_sampling._solver.relaxation import relax
from skfair_sampling._solver.solve import Solution, solve

_EXACT_ROWS = 4  # a rising cost is modelled exactly this far from the centre
_MOST_CENTRES = 12
_CENTRE_WORK = 5e7
_MOST_SOLVES = 3


def fewest_rows(problem: ChoiceProblem, budget: Budget, start: IntArray | None = None) -> Solution:
    """Meet the limits with as few rows as can be, whatever the problem's k."""
    most = _most_needed(problem) if start is None else int(start.sum())
    return _solve_up_to(most, problem.with_costs_alone(np.ones_like(problem.costs)), budget, start)


def keep_most(
    problem: ChoiceProblem,
    wanted: IntArray,
    budget: Budget,
    start: IntArray | None = None,
    *,
    any_k: bool = False,
) -> Solution:
    """Take as many as can be of the `wanted` rows. The value is minus their number.

    Parameters
    ----------
    problem : ChoiceProblem
    wanted : ndarray of shape (n_sets,)
        Rows of each set.
    budget : Budget
    start : ndarray of shape (n_sets,), default=None
        A choice to fall back on.
    any_k : bool
        Whether any number of rows will do, in place of the problem's k.
    """
    wanted = np.minimum(wanted, problem.capacity)
    lengths = np.column_stack([wanted, problem.capacity - wanted])
    pieces = _Pieces(problem, lengths, np.broadcast_to([-1.0, 0.0], lengths.shape))
    start = None if start is None else pieces.split(start)
    if any_k:
        most = max(int(wanted.sum()) + _most_needed(problem), 0 if start is None else start.sum())
        solution = _solve_up_to(int(most), pieces.problem, budget, start)
    else:
        solution = solve(pieces.problem, CostsAlone(whole=True), budget, start)
    return replace(solution, take=pieces.join(solution.take))


def _most_needed(problem: ChoiceProblem) -> int:
    """Return a number of rows that is enough to meet the limits, if any number is."""
    most, limits = int(problem.capacity.sum()), problem.limits
    if limits.matrix.data.min(initial=0) < 0:
        return most
    return min(most, int(np.maximum(limits.low, 0).sum()))  # each row serves a lower limit


def _solve_up_to(
    most: int, problem: ChoiceProblem, budget: Budget, start: IntArray | None
) -> Solution:
    """Minimise whole costs with up to `most` rows, in place of exactly k.

    The rows that are not needed go to one more set, which has no cost and no effect.
    """
    limits = problem.limits
    matrix = sparse.vstack([limits.matrix, sparse.csr_array((1, len(limits)))], format="csr")
    padded = ChoiceProblem.of_costs(
        np.append(problem.costs, 0),
        np.append(np.minimum(problem.capacity, most), most),
        most,
        replace(limits, matrix=matrix),
    )
    start = None if start is None else np.append(start, most - start.sum())
    solution = solve(padded, CostsAlone(whole=True), budget, start)
    return replace(solution, take=solution.take[:-1])


class RisingCost(Protocol):
    """A cost on each set, of which each further row adds more than the one before."""

    def value(self, take: IntArray) -> float:
        """Return the cost of a choice."""

    def of_next_row(self, taken: IntArray | FloatArray) -> FloatArray:
        """Return what one more row adds, given rows taken in the shape (n_sets, any)."""


def minimise_rising(
    problem: ChoiceProblem,
    cost: RisingCost,
    centre: IntArray,
    budget: Budget,
    start: IntArray | None = None,
) -> Solution:
    """Minimise a rising cost, starting from `centre`, its best choice but for the limits.

    Each set is cut into *pieces* of rows that share one cost: single rows near the
    centre, and ever longer pieces further off. Relaxations move the centre to the
    optimum. There, each piece gets the cost of its row nearest to the centre. That
    never overstates a choice's cost, and is exact near the centre, so bounds stay true.
    """
    if problem.allows(centre):
        return Solution("optimal", centre, cost.value(centre), cost.value(centre))
    objective = CostsAlone(whole=False)
    for _ in range(_MOST_CENTRES if 0 < problem.k < problem.capacity.sum() else 0):
        edges = _edges(centre, problem.capacity)
        middles = np.maximum(edges[:, :-1] + edges[:, 1:] - 1, 0) / 2
        pieces = _Pieces(problem, np.diff(edges), cost.of_next_row(middles))
        relaxation = relax(pieces.problem, objective, budget, budget.work_limit * _CENTRE_WORK)
        before, centre = centre, np.rint(pieces.join(relaxation.iterate.take)).astype(np.int64)
        if np.abs(centre - before).max() <= _EXACT_ROWS or relaxation.certificate.bound == math.inf:
            break

    take, bound = start, -math.inf
    for _ in range(_MOST_SOLVES):
        edges = _edges(centre, problem.capacity)
        is_below = edges[:, 1:] <= centre[:, None]
        nearest = np.where(is_below, np.maximum(edges[:, 1:] - 1, 0), edges[:, :-1])
        pieces = _Pieces(problem, np.diff(edges), cost.of_next_row(nearest))
        base_cost = cost.value(centre) - dot(pieces.problem.costs, pieces.split(centre))
        linear = replace(pieces.problem, base_cost=base_cost)
        solution = solve(linear, objective, budget, None if take is None else pieces.split(take))
        found, bound = pieces.join(solution.take), max(bound, solution.bound)
        if not solution.found:
            return replace(solution, take=found)
        take = found if take is None else min(found, take, key=cost.value)
        if np.abs(found - centre).max(initial=0) <= _EXACT_ROWS:
            bound = math.inf if solution.status == "optimal" else bound
            break
        centre = found
    assert take is not None
    value = cost.value(take)
    return Solution("optimal" if bound >= value else "feasible", take, value, min(bound, value))


def _edges(centre: IntArray, capacity: IntArray) -> IntArray:
    """Return where each set's pieces begin and end, in the shape (n_sets, n_pieces + 1)."""
    doublings = max(int(capacity.max(initial=0)) // _EXACT_ROWS, 1).bit_length()
    far = _EXACT_ROWS * 2 ** np.arange(doublings + 1)
    away = np.concatenate([np.arange(1, _EXACT_ROWS), far])
    offsets = np.concatenate([-away[::-1], [0], away])
    return np.clip(centre[:, None] + offsets, 0, capacity[:, None])


class _Pieces:
    """A problem in which each piece of a set is a set of its own.

    `lengths` and `costs` have the shape (n_sets, n_pieces), with costs that rise along a row.
    """

    def __init__(self, whole: ChoiceProblem, lengths: IntArray, costs: FloatArray) -> None:
        used = lengths > 0
        self.n_sets, self.owner = len(lengths), np.nonzero(used)[0]
        self.starts = (np.cumsum(lengths, axis=1) - lengths)[used]
        limits = replace(whole.limits, matrix=whole.limits.matrix[self.owner])
        self.problem = ChoiceProblem.of_costs(costs[used], lengths[used], whole.k, limits)

    def split(self, take: IntArray) -> IntArray:
        """Return the rows of each piece, filling each set's in order."""
        return np.clip(take[self.owner] - self.starts, 0, self.problem.capacity)

    def join(self, take: NDArray[Any]) -> NDArray[Any]:
        """Return the rows of each set."""
        return np.bincount(self.owner, take, self.n_sets).astype(take.dtype)
