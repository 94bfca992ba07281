"""Improve a choice by swapping rows one for one: a tabu search with changing weights.

Each step drops the row that is best to drop, and then adds the row that is best to add, even
if the two are for the worse. It may not undo either for a few steps, which walks it out of dead
ends. A label whose count stays wrong gains weight, until the search mends it at the cost of
others. A limit may be missed on the way, for a penalty that grows likewise, so the same search
also mends a choice that misses some.

The *target search* is the same walk, steered by the squared distance from a target for each count
in place of the objective. That tells a count that is two rows off from one that is one row off,
which unfairness hardly does.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.objectives import Objective
from skfair_sampling._solver.problem import Budget, ChoiceProblem, dot
from skfair_sampling._solver.relaxation import Certificate

_DROP, _ADD = -1, 1
_TENURES = 3  # a move stays for one further step, or for up to this many, at random
_WEIGH_EVERY = 4  # steps between changes of the labels' weights
_WEIGHT_GROWTH = 0.06  # for a label whose count is wrong
_WEIGHT_DECAY = 0.0012  # the share of its excess that each weight then loses
_MEAN_WEIGHT = 0.7  # below 1, the search roams more freely than the objective would let it
_WRONG = 0.02  # a count is wrong if a change would gain this share of a typical slope
_PENALTY_GROWTH = 0.1  # of its least penalty, for each limit that a step misses
_PENALTY_DECAY = 0.95  # in each step that misses none
_DENSE, _FEW_CELLS = 0.1, 150_000  # a matrix with this share of ones, or this small, is made dense
_PAIRED = 16  # drops that are then tried against every add
# A step's cost beside its matrix entries: a fixed part, and a part for each set and column.
_STEP_WORK, _WORK_PER_SET, _WORK_PER_COLUMN = 45_000, 4, 30


class Effort(NamedTuple):
    """How hard to search."""

    breadth: int  # the number of sets that may move
    work: float  # in matrix entries touched
    patience: float  # steps with no gain, after which to give up


def improve(
    problem: ChoiceProblem,
    objective: Objective,
    take: IntArray,
    certificate: Certificate,
    effort: Effort,
    budget: Budget,
    rng: np.random.Generator,
    *,
    targets: tuple[IntArray, FloatArray] | None = None,
    enough: float = -math.inf,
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
    targets : tuple of ndarray, default=None
        For the target search: the counts to aim for, and what it costs each to be one row off.
    enough : float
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
    walk = _Walk(rest, objective, take[movable], certificate, targets, rng)
    best, best_miss, best_value = walk.take.copy(), walk.miss, walk.value
    idle = 0
    for _ in range(int(effort.work // walk.step_work)):
        if (not best_miss and best_value <= enough) or idle >= effort.patience or budget.expired():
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
    """The state of a search: the present choice, the weights, and the forbidden moves.

    The *columns* are the labels, and the limits that count rows. A move is estimated by adding
    up the slopes of its row's columns. The other limits, such as s, are worked out in full.
    """

    def __init__(
        self,
        problem: ChoiceProblem,
        objective: Objective,
        take: IntArray,
        certificate: Certificate,
        targets: tuple[IntArray, FloatArray] | None,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.objective, self.targets, self.rng = problem, objective, targets, rng
        self.take, self.steps, self.prices = take, 0, certificate.prices
        n_labels, limits = problem.n_labels, problem.limits
        is_plain = np.ones(len(limits), dtype=bool)
        is_plain[limits.matrix.indices[limits.matrix.data != 1]] = False
        self.columns = problem.effects[:, np.append(np.ones(n_labels, dtype=bool), is_plain)]
        self.sums = np.append(problem.counts(take), limits.totals(take)[is_plain]).astype(np.int64)
        self.counts, self.totals = self.sums[:n_labels], self.sums[n_labels:]
        self.low, self.high = limits.low[is_plain], limits.high[is_plain]
        self.cost = problem.cost(take)
        self.value = objective.value(self.counts) + self.cost
        self.miss = problem.miss(take)

        self.up, self.down = self._marginals()
        sizes = np.abs(np.concatenate([self.up, self.down, problem.costs - problem.costs.mean()]))
        self.typical = float(sizes[sizes > 0].mean()) if sizes.any() else 1.0
        self.slopes = {sign: np.zeros(len(self.sums)) for sign in (_DROP, _ADD)}
        self.blame = np.ones(n_labels)  # the weights, before they are scaled to their mean
        self._weigh_labels()
        least = np.abs(certificate.limit_prices) + self.typical / 10
        self.least_penalties, self.penalties = least[is_plain], 2 * least[is_plain]
        self.weighted = [
            _WeightedLimit(problem, limit, take, certificate.limit_prices[limit], least[limit])
            for limit in np.flatnonzero(~is_plain).tolist()
        ]

        # What each move costs apart from its columns: infinite while it is not allowed.
        noise = 1e-5 * self.typical * rng.random(len(take))  # breaks ties
        self.free_costs = {sign: sign * problem.costs + noise for sign in (_DROP, _ADD)}
        self.move_costs = {
            _DROP: np.where(take > 0, self.free_costs[_DROP], np.inf),
            _ADD: np.where(take < problem.capacity, self.free_costs[_ADD], np.inf),
        }
        self.allowed_at: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self.step_work = (
            _STEP_WORK
            + self.columns.nnz
            + _WORK_PER_SET * len(take) * (1 + len(self.weighted))
            + _WORK_PER_COLUMN * len(self.sums)
        )
        n_cells = len(take) * len(self.sums)
        self.dense = None
        if targets is not None and n_cells <= max(self.columns.nnz / _DENSE, _FEW_CELLS):
            self.dense = self.columns.T.astype(np.float32).toarray()
            self.step_work += _STEP_WORK + n_cells // 3 + _PAIRED * len(take)

    def step(self) -> None:
        """Drop a row and add another, if any may move. Then update the weights."""
        self.steps += 1
        for sign, moved in self.allowed_at.pop(self.steps, ()):
            if 0 <= self.take[moved] + sign <= self.problem.capacity[moved]:
                self.move_costs[sign][moved] = self.free_costs[sign][moved]
        estimates = self._estimates(_DROP)
        dropped = int(estimates.argmin()) if self.dense is None else self._best_paired(estimates)
        if estimates[dropped] == math.inf:
            return
        self._move(_DROP, dropped)
        estimates = self._estimates(_ADD)
        added = int(estimates.argmin())
        self._move(_ADD, added if estimates[added] < math.inf else dropped)
        self.value = self.objective.value(self.counts) + self.cost

        self.miss = sum(limit.weigh() for limit in self.weighted)
        if len(self.totals):
            misses = np.maximum(np.maximum(self.low - self.totals, self.totals - self.high), 0)
            if missed := np.add.reduce(misses):
                self.miss += missed
                self.penalties += _PENALTY_GROWTH * self.least_penalties * (misses > 0)
            else:
                self.penalties = np.maximum(_PENALTY_DECAY * self.penalties, self.least_penalties)
        if self.steps % _WEIGH_EVERY == 0:
            self._weigh_labels()

    def _marginals(self) -> tuple[FloatArray, FloatArray]:
        """Return what steers the search: the change if each count went up by one, and down."""
        if self.targets is None:
            return self.objective.marginals(self.counts)
        targets, stiffness = self.targets
        slopes = self.prices + 2 * stiffness * (self.counts - targets)
        return stiffness + slopes, stiffness - slopes

    def _slopes(self, sign: int) -> FloatArray:
        """Return what it costs in each column to drop a row, or to add one."""
        n_labels, totals, slopes = len(self.counts), self.totals, self.slopes[sign]
        changes = self.up if sign == _ADD else self.down
        slopes[:n_labels] = self.weights * changes + self.unweighted[sign]
        if len(totals):
            if sign == _ADD:
                harms, helps = totals >= self.high, totals < self.low
            else:
                harms, helps = totals <= self.low, totals > self.high
            slopes[n_labels:] = self.penalties * np.subtract(harms, helps, dtype=float)
        return slopes

    def _estimates(self, sign: int) -> FloatArray:
        """Return what it costs to drop a row of each set, or to add one."""
        estimates = self.columns @ self._slopes(sign)
        estimates += self.move_costs[sign]
        for limit in self.weighted:
            estimates += limit.cost_of_adding() if sign == _ADD else limit.cost_of_dropping
        return estimates

    def _best_paired(self, estimates: FloatArray) -> int:
        """Of the few best drops, return the one that does best with the add that would follow.

        Where rows have many labels, a good swap is of two rows that share most of them.
        """
        assert self.dense is not None
        drops = estimates.argpartition(min(_PAIRED, len(estimates) - 1))[:_PAIRED]
        slopes = np.where(self.dense.T[drops], -self.slopes[_DROP], self._slopes(_ADD))
        # As whole numbers the products are exact, however many threads work them out.
        scale = 2**24 / slopes.shape[1] / (np.abs(slopes).max() or 1)
        adds = np.trunc(scale * slopes).astype(np.float32) @ self.dense
        others = self.move_costs[_ADD] - sum(limit.cost_of_dropping for limit in self.weighted)
        adds += (scale * others).astype(np.float32)
        adds[np.arange(len(drops)), drops] = np.inf
        return int(drops[np.argmin(scale * estimates[drops] + adds.min(axis=1))])

    def _move(self, sign: int, moved: int) -> None:
        """Drop or add a row of the set `moved`, and forbid the reverse for a few steps."""
        columns = self.columns
        self.take[moved] += sign
        self.sums[columns.indices[columns.indptr[moved] : columns.indptr[moved + 1]]] += sign
        self.cost += sign * self.problem.costs[moved]
        for limit in self.weighted:
            limit.total += sign * limit.amounts[moved]
        if len(self.counts):
            self.up, self.down = self._marginals()
        if self.take[moved] in (0, self.problem.capacity[moved]):
            self.move_costs[sign][moved] = math.inf
        self.move_costs[-sign][moved] = math.inf
        until = self.steps + 2 + int(_TENURES * self.rng.random())
        self.allowed_at[until].append((-sign, moved))

    def _weigh_labels(self) -> None:
        """Give more weight to the labels whose counts would do better to change, at the prices.

        A weight multiplies only what a label's slope differs from its price by. The prices
        themselves say which rows are worth having, whatever the weights are.
        """
        gains = np.minimum(self.up - self.prices, self.down + self.prices)
        self.blame += _WEIGHT_GROWTH * (gains < -_WRONG * self.typical)
        self.blame -= _WEIGHT_DECAY * (self.blame - 1)
        total = max(np.add.reduce(self.blame), 1)
        self.weights = self.blame * (_MEAN_WEIGHT * len(self.blame) / total)
        rest = (1 - self.weights) * self.prices
        self.unweighted = {_ADD: rest, _DROP: -rest}


class _WeightedLimit:
    """A limit to which rows add different amounts, with its total and its penalty in a search.

    A dropped row pays only the limit's price, since the row that is added may make up for it.
    """

    def __init__(
        self, problem: ChoiceProblem, limit: int, take: IntArray, price: float, least: float
    ) -> None:
        self.amounts: FloatArray = problem.limits.matrix[:, [limit]].toarray().ravel()
        self.low, self.high = float(problem.limits.low[limit]), float(problem.limits.high[limit])
        self.total = dot(self.amounts, take)
        self.price, self.least_penalty, self.penalty = price, least, 2 * least
        self.weigh()

    def cost_of_adding(self) -> FloatArray:
        """Return the penalty after one more row of each set."""
        misses = np.maximum((self.low - self.total) - self.amounts, 0)
        if self.high < math.inf:
            np.maximum(misses, self.amounts - (self.high - self.total), out=misses)
        misses *= self.penalty
        return misses

    def weigh(self) -> float:
        """Raise the penalty if the limit is missed, and else lower it. Return the miss."""
        miss = max(self.low - self.total, self.total - self.high, 0)
        if miss:
            self.penalty += _PENALTY_GROWTH * self.least_penalty
            slope = self.penalty if self.total > self.high else -self.penalty
        else:
            self.penalty = max(_PENALTY_DECAY * self.penalty, self.least_penalty)
            slope = self.price
        self.cost_of_dropping = -slope * self.amounts
        return miss
