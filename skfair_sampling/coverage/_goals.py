"""What a plan may ask of the solver beside even counts, each goal restated as costs on the sets."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.objectives import CostsAlone
from skfair_sampling._solver.problem import Budget, ChoiceProblem, dot
from skfair_sampling._solver.relaxation import relax
from skfair_sampling._solver.solve import Solution, solve

_EXACT_ROWS = 4  # the distance from the data's mix is modelled exactly this far from the centre
_MOST_CENTRES = 12
_CENTRE_WORK = 5e7
_MOST_SOLVES = 3


class Task(NamedTuple):
    """The solver's part: to choose further rows of the `undecided` pools, beyond `chosen`."""

    problem: ChoiceProblem
    budget: Budget
    undecided: IntArray
    chosen: IntArray
    start: IntArray | None  # further rows that are known to be allowed
    any_k: bool  # whether the goal decides the number of rows, and not the problem's k


Goal = Callable[[Task], Solution]


def carried_labels(sign: int, task: Task) -> Solution:
    """Carry the fewest labels, for a `sign` of 1, or the most, for -1."""
    problem = task.problem.with_costs_alone(sign * task.problem.widths)
    return solve(problem, CostsAlone(whole=True), task.budget, task.start)


def fewest_rows(task: Task) -> Solution:
    """Meet the limits with as few rows as can be. The value and the bound count all the rows."""
    problem, start = task.problem, task.start
    most = _most_needed(problem) if start is None else int(start.sum())
    problem = problem.with_costs_alone(np.ones_like(problem.costs))
    solution, n_chosen = _solve_up_to(most, problem, task.budget, start), int(task.chosen.sum())
    return replace(solution, value=solution.value + n_chosen, bound=solution.bound + n_chosen)


def drawn_rows(drawn: IntArray, task: Task) -> Solution:
    """Keep as many as can be of the `drawn` quotas. The value is minus the further rows kept."""
    problem = task.problem
    wanted = np.clip((drawn - task.chosen)[task.undecided], 0, problem.capacity)
    lengths = np.column_stack([wanted, problem.capacity - wanted])
    pieces = _Pieces(problem, lengths, np.broadcast_to([-1.0, 0.0], lengths.shape))
    start = None if task.start is None else pieces.split(task.start)
    if task.any_k:
        most = max(int(wanted.sum()) + _most_needed(problem), 0 if start is None else start.sum())
        solution = _solve_up_to(int(most), pieces.problem, task.budget, start)
    else:
        solution = solve(pieces.problem, CostsAlone(whole=True), task.budget, start)
    return replace(solution, take=pieces.join(solution.take))


def any_rows(task: Task) -> Solution:
    """Meet the limits, with no other goal."""
    return drawn_rows(task.chosen, task)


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


def data_mix(sizes: IntArray, order: IntArray, k: int, first: int) -> Goal:
    """Return the representative objective: to stay near the data's own mix of label sets.

    Rounding each pool's share of k to the nearest whole number would drop every rare label set.
    So the shares are laid end to end, and rows are picked at steps of 1 from a random start,
    which gives each pool its share on average. That *even draw* has the distance 0. If a pool's
    first pick falls `offset` into its share, its row j = 0, 1, ... costs
    ``log((j + offset) / share)``, which is negative for just the rows of the even draw. The costs
    add up to about k times the Kullback-Leibler divergence of the chosen mix from the data's.

    Parameters
    ----------
    sizes : ndarray of shape (n_pools,)
        The rows of each pool.
    order : ndarray of shape (n_pools,)
        The order in which to lay them out. A run of pools gets its share to within a row.
    k : int
    first : int
        The random start, from 0 to the number of rows.
    """
    n_rows, place = int(sizes.sum()), np.argsort(order)
    # In units of 1 / n_rows, and as Python's ints, since k times n_rows can be huge.
    ends = np.cumsum(np.append(0, sizes[order])).astype(object) * k
    even = np.diff(((ends - first + n_rows - 1) // n_rows).astype(np.int64))[place]
    offsets = ((((first - ends[:-1]) % n_rows).astype(float) + 0.5) / n_rows)[place]
    shares = sizes * (k / n_rows)

    def goal(task: Task) -> Solution:
        undecided = task.undecided

        def distance(take: IntArray) -> float:
            quotas = task.chosen.copy()
            quotas[undecided] += take
            logs = gammaln(quotas + offsets) - gammaln(even + offsets)
            return float(np.maximum(logs - (quotas - even) * np.log(shares), 0).sum())

        def next_row(taken: NDArray[Any]) -> FloatArray:
            before = (task.chosen + offsets)[undecided, None]
            return np.log((taken + before) / shares[undecided, None])

        centre = np.clip((even - task.chosen)[undecided], 0, task.problem.capacity)
        return _minimise_rising(task, distance, next_row, centre)

    return goal


def _minimise_rising(
    task: Task,
    cost: Callable[[IntArray], float],
    next_row: Callable[[NDArray[Any]], FloatArray],
    centre: IntArray,
) -> Solution:
    """Minimise a `cost` of at least 0, to which each further row of a set adds more than the last.

    `next_row` says what one more row adds, given rows taken in the shape (n_sets, any), and
    `centre` is the best choice but for the limits.

    Each set is cut into *pieces* of rows that share one cost: single rows near the
    centre, and ever longer pieces further off. Relaxations move the centre to the
    optimum. There, each piece gets the cost of its row nearest to the centre. That
    never overstates a choice's cost, and is exact near the centre, so bounds stay true.
    """
    problem, budget = task.problem, task.budget
    if problem.allows(centre):
        return Solution("optimal", centre, cost(centre), cost(centre))
    objective = CostsAlone(whole=False)
    for _ in range(_MOST_CENTRES if 0 < problem.k < problem.capacity.sum() else 0):
        edges = _edges(centre, problem.capacity)
        middles = np.maximum(edges[:, :-1] + edges[:, 1:] - 1, 0) / 2
        pieces = _Pieces(problem, np.diff(edges), next_row(middles))
        relaxation = relax(pieces.problem, objective, budget, budget.work_limit * _CENTRE_WORK)
        before, centre = centre, np.rint(pieces.join(relaxation.iterate.take)).astype(np.int64)
        if np.abs(centre - before).max() <= _EXACT_ROWS or relaxation.certificate.bound == math.inf:
            break

    take, bound = task.start, 0.0
    for _ in range(_MOST_SOLVES):
        edges = _edges(centre, problem.capacity)
        is_below = edges[:, 1:] <= centre[:, None]
        nearest = np.where(is_below, np.maximum(edges[:, 1:] - 1, 0), edges[:, :-1])
        pieces = _Pieces(problem, np.diff(edges), next_row(nearest))
        base_cost = cost(centre) - dot(pieces.problem.costs, pieces.split(centre))
        linear = replace(pieces.problem, base_cost=base_cost)
        solution = solve(linear, objective, budget, None if take is None else pieces.split(take))
        found, bound = pieces.join(solution.take), max(bound, solution.bound)
        if not solution.found:
            return replace(solution, take=found)
        take = found if take is None else min(found, take, key=cost)
        if np.abs(found - centre).max(initial=0) <= _EXACT_ROWS:
            bound = math.inf if solution.status == "optimal" else bound
            break
        centre = found
    assert take is not None
    value = cost(take)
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
