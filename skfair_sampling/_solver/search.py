"""Improve a choice by swapping rows one for one: a tabu search.

Each step makes the best swap that it finds, even one for the worse, and may not undo it
for a few steps. That walks out of dead ends. A limit may be missed on the way, for a
penalty that grows while it is missed, so the same search also mends a choice that
misses some.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.bound import Certificate
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.objective import Objective
from skfair_sampling._solver.problem import ChoiceProblem

_PAIRS = 16_000  # swaps estimated in a step, if that is between these numbers of rows to drop:
_FEWEST_LEAVING, _MOST_LEAVING = 12, 48
_EXACT = 24  # swaps evaluated exactly in a step
_PENALTY_GROWTH, _PENALTY_DECAY = 1.2, 0.95  # in each step that misses a limit, or misses none
_PENALTY_RANGE = 1e6
_STEP_WORK = 100_000  # a step's fixed cost, in matrix entries


class Effort(NamedTuple):
    """How hard to search."""

    breadth: int  # the number of sets that may move
    work: float  # in matrix entries touched
    patience: float  # steps with no gain, after which to give up
    tenure: int  # a swap may not be undone for up to this many further steps


def improve(
    problem: ChoiceProblem,
    objective: Objective,
    take: IntArray,
    certificate: Certificate,
    effort: Effort,
    budget: Budget,
    rng: np.random.Generator,
    *,
    target: float = -math.inf,
    cutoff: float = math.inf,
) -> IntArray:
    """Return the best choice that a search from `take` meets.

    Of two choices, the better one misses the limits by less, or else has the lower value.

    Parameters
    ----------
    problem, objective
        What to solve.
    take : ndarray of shape (n_sets,)
        Where to start: k rows, which may miss limits.
    certificate : Certificate
        Its reduced costs say which sets are worth moving.
    effort, budget
        When to give up.
    rng : Generator
        Breaks ties.
    target : float
        A value that is good enough to stop at.
    cutoff : float
        A value that is not worth reaching. Sets that would lead above it stay out.
    """
    margins = certificate.margins(take, problem.capacity)
    # Of sets that are about as cheap, the narrow ones make the finest changes.
    grain = objective.precision(0)
    movable: IntArray = np.lexsort((problem.widths, np.rint(margins / grain)))[: effort.breadth]
    if cutoff > certificate.bound:
        movable = movable[margins[movable] <= cutoff - certificate.bound]
    low, high = take.copy(), take.copy()
    low[movable], high[movable] = 0, problem.capacity[movable]
    rest, movable = problem.between(low, high)
    if len(movable) < 2:
        return take
    walk = _Walk(rest, objective, take[movable], certificate.limit_prices, effort.tenure, rng)
    best, best_miss, best_value = walk.take.copy(), walk.miss, walk.value
    idle = 0
    for _ in range(int(effort.work // walk.step_work)):
        if (not best_miss and best_value <= target) or idle >= effort.patience or budget.expired():
            break
        walk.step()
        idle += 1
        gains = walk.value < best_value - objective.resolution(best_value) / 2
        if walk.miss < best_miss or (walk.miss == best_miss and gains):
            best, best_miss, best_value, idle = walk.take.copy(), walk.miss, walk.value, 0
            budget.report("swap", throttle=True, best=best_value)
    low[movable] = best
    return low


class _Walk:
    """The state of a search: the present choice, the penalties, and the forbidden moves."""

    def __init__(
        self,
        problem: ChoiceProblem,
        objective: Objective,
        take: IntArray,
        limit_prices: FloatArray,
        tenure: int,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.objective, self.tenure, self.rng = problem, objective, tenure, rng
        self.take, self.steps = take, 0
        self.counts, self.totals = problem.counts(take), problem.limits.totals(take)
        self.cost = problem.cost(take)
        self.value = objective.value(self.counts) + self.cost
        self.miss = problem.miss(take)
        # The step from which each set may give up a row, and gain one.
        self.may_leave, self.may_enter = np.zeros((2, len(take)), dtype=np.int64)

        # A limit that counts rows is estimated like a label. Others are worked out in full.
        matrix = problem.limits.matrix
        weighted = np.unique(matrix.indices[matrix.data != 1])
        self.weighted = list(zip(weighted, matrix[:, weighted].toarray().T, strict=True))
        self.counts_rows = ~np.isin(np.arange(len(problem.limits)), weighted)

        up, down = objective.marginals(self.counts)
        slopes = np.abs(np.concatenate([up, down, problem.costs - problem.costs.mean()]))
        typical = float(slopes[slopes > 0].mean()) if slopes.any() else 1.0
        self.noise = 1e-6 * typical
        self.least_penalties = np.abs(limit_prices) + typical / 10
        self.penalties = 2 * self.least_penalties

        self.n_leaving = min(max(_PAIRS // len(take), _FEWEST_LEAVING), _MOST_LEAVING)
        per_leaving = problem.effects.nnz // 2 + (4 + 4 * len(weighted)) * len(take)
        self.step_work = (
            _STEP_WORK + self.n_leaving * per_leaving + 20 * _EXACT * problem.effects.shape[1]
        )

    def step(self) -> None:
        """Make the best allowed swap, if there is any."""
        problem, n_labels = self.problem, self.problem.n_labels
        self.steps += 1
        up, down = self._marginals()
        out = self._shortlist(up - down)
        if not len(out):
            return
        leaving = _dense_rows(problem.effects, out)
        estimates = self._estimates(out, leaving, up, down)
        partners = estimates.argmin(axis=1)
        lowest = estimates[np.arange(len(partners)), partners]
        lowest += self.noise * self.rng.random(len(lowest))
        into = _lowest(lowest, _EXACT)
        into = into[lowest[into] < np.inf]
        if not len(into):
            return
        partners = partners[into]

        changes = _dense_rows(problem.effects, into) - leaving[partners]
        counts = self.counts + changes[:, :n_labels].astype(np.int64)
        totals = self.totals + changes[:, n_labels:]
        costs = self.cost + problem.costs[into] - problem.costs[out[partners]]
        values, misses = self.objective.value(counts) + costs, problem.limits.misses(totals)
        pick = (values + (misses * self.penalties).sum(axis=1)).argmin()

        enters, leaves = into[pick], out[partners[pick]]
        self.take[enters] += 1
        self.take[leaves] -= 1
        self.counts, self.totals, self.cost = counts[pick], totals[pick], costs[pick]
        self.value, self.miss = values[pick], misses[pick].sum()
        self.may_leave[enters] = self.steps + 2 + int(self.tenure * self.rng.random())
        self.may_enter[leaves] = self.steps + 2 + int(self.tenure * self.rng.random())
        if self.miss:
            grown = np.where(misses[pick], _PENALTY_GROWTH, 1) * self.penalties
            self.penalties = np.minimum(grown, _PENALTY_RANGE * self.least_penalties)
        else:
            self.penalties = np.maximum(_PENALTY_DECAY * self.penalties, self.least_penalties)

    def _marginals(self) -> tuple[FloatArray, FloatArray]:
        """Return what one more, and one less, in each column of the effects would add."""
        up, down = self.objective.marginals(self.counts)
        limits, totals = self.problem.limits, self.totals
        penalties = self.penalties * self.counts_rows
        above = penalties * (1.0 * (totals >= limits.high) - (totals < limits.low))
        below = penalties * (1.0 * (totals <= limits.low) - (totals > limits.high))
        return np.concatenate([up, above]), np.concatenate([down, below])

    def _shortlist(self, slopes: FloatArray) -> IntArray:
        """Pick sets to drop a row of: those with labels in excess, and some at random."""
        allowed = np.flatnonzero((self.take > 0) & (self.may_leave <= self.steps))
        if len(allowed) <= self.n_leaving:
            return allowed
        excess = (self.problem.effects @ slopes + 2 * self.problem.costs)[allowed]
        noise = self.rng.gumbel(size=len(allowed)) * (excess.std() + self.noise)
        return allowed[_lowest(-excess - noise, self.n_leaving)]

    def _estimates(
        self, out: IntArray, leaving: FloatArray, up: FloatArray, down: FloatArray
    ) -> FloatArray:
        """Estimate what each swap adds, as an array of shape (n_sets, len(out)).

        A label that both rows have does not move. The others move as if each were alone.
        """
        problem, limits = self.problem, self.problem.limits
        estimates = problem.effects @ (up - leaving * (up + down)).T
        estimates += (leaving * down).sum(axis=1) - problem.costs[out]
        barred = (self.take == problem.capacity) | (self.may_enter > self.steps)
        estimates += np.where(barred, np.inf, problem.costs)[:, None]
        for limit, amounts in self.weighted:
            penalty, others = self.penalties[limit], self.totals[limit] - amounts[out]
            for sign, side in ((-1, limits.low[limit]), (1, limits.high[limit])):
                if math.isfinite(side):
                    over = (sign * penalty * amounts)[:, None] + sign * penalty * (others - side)
                    estimates += np.maximum(over, 0, out=over)
        estimates[out, np.arange(len(out))] = np.inf
        return estimates


def _lowest(values: FloatArray, n: int) -> IntArray:
    """Return the positions of the n lowest values, the lowest first."""
    if len(values) > 8 * n:
        near = np.flatnonzero(values <= np.partition(values, n)[n])
        return near[np.argsort(values[near], kind="stable")[:n]]
    return np.argsort(values, kind="stable")[:n]


def _dense_rows(matrix: sparse.csr_array, rows: IntArray) -> FloatArray:
    """Do as ``matrix[rows].toarray()``, without SciPy's overhead."""
    starts = matrix.indptr[rows]
    lengths = matrix.indptr[rows + 1] - starts
    ends = lengths.cumsum()
    entries = (starts + lengths - ends).repeat(lengths) + np.arange(ends[-1])
    dense = np.zeros((len(rows), matrix.shape[1]))
    dense[np.arange(len(rows)).repeat(lengths), matrix.indices[entries]] = matrix.data[entries]
    return dense
