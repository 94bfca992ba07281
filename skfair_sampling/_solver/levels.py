"""Bounds on unfairness that know that counts are whole numbers.

The relaxation holds a tie of many labels at one fractional level, at no cost. Whole
counts cannot do that: either the tie's sum moves to a multiple of its size, or the labels
differ. Relaxations with that sum *pinned* put a price on both. docs/mathematics.md has
the proof.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.objectives import TIE, Unfairness, level_slacks, ties
from skfair_sampling._solver.problem import EPS, Budget, ChoiceProblem, dot
from skfair_sampling._solver.relaxation import Iterate, Relaxation, certify_linear, relax

_MOST_PINS = 5
_PRICE_HASTE = 4  # a pin moves the prices far more than the rows, so they get longer steps
_LEAST_SHARE = 0.025  # of the gap, which a tie must be able to explain to be worth pinning
_WORTHWHILE = 0.02  # the least gain in the bound, for each label of the tie, that is worth a pin
_BELOW, _TIED, _ABOVE = range(3)  # the blocks of labels


def bound_by_levels(
    problem: ChoiceProblem, root: Relaxation, budget: Budget, work: float, cutoff: float
) -> tuple[float, Relaxation]:
    """Return a lower bound, and the relaxation that promises to round best.

    Parameters
    ----------
    problem : ChoiceProblem
    root : Relaxation
        The relaxation of `problem` for unfairness. Its costliest tie is pinned.
    budget : Budget
    work : float
        The allowance of each pinned relaxation.
    cutoff : float
        A bound above this completes the proof.
    """
    counts, known = root.iterate.counts, root.certificate
    bound = _by_parity(problem, known.bound, [known.limit_prices])
    tie = max(ties(counts), key=lambda labels: _cost_of_tie(counts[labels]), default=None)
    least_cost = max(1, _LEAST_SHARE * (cutoff - bound)) if cutoff < math.inf else 1
    if tie is None or _cost_of_tie(counts[tie]) < least_cost or bound > cutoff:
        return bound, root
    size, height = len(tie), float(counts[tie].mean())
    nearest_first = sorted({math.floor(height), math.ceil(height)}, key=lambda h: abs(h - height))
    by_sum = _BoundsBySum(problem, counts, tie)
    bound = max(bound, by_sum.add(root.iterate))

    start = replace(root.iterate, balance=_PRICE_HASTE * root.iterate.balance)
    waiting = [level * size for level in nearest_first]
    tried: list[int] = []
    promise, guide = known.bound + _cost_of_tie(counts[tie]), root
    while len(tried) < _MOST_PINS and bound <= cutoff and not budget.expired():
        pin = waiting.pop(0) if waiting else by_sum.weakest()
        if pin in tried:
            break
        tried.append(pin)
        solved = relax(problem, _Pinned(counts, tie, pin), budget, work, start, cutoff)
        bound = max(bound, by_sum.add(solved.iterate))
        expected = solved.certificate.bound + (pin % size) * (-pin % size)
        if expected < promise:
            promise, guide = expected, solved
        # No pin can add much, nor the little that would complete the proof.
        if expected <= min(math.ceil(bound) + size * _WORTHWHILE, cutoff):
            break

    if bound <= cutoff and promise > bound + size:
        # A few labels may be holding the tie back, and do better to leave it.
        part, others = _split_tie(tie, root.iterate.prices[tie])
        leave_upwards = root.iterate.prices[others[0]] > root.iterate.prices[part[0]]
        order = counts.copy()
        order[others] = counts[part[0]] + (TIE if leave_upwards else -TIE)
        level = math.floor(height) if leave_upwards else math.ceil(height)
        pinned = _Pinned(order, part, level * len(part))
        solved = relax(problem, pinned, budget, work, start, promise)
        reached = root.objective.value(solved.iterate.counts) + problem.cost(solved.iterate.take)
        if max(reached, solved.certificate.bound) < promise:
            guide = solved
    return bound, guide


class _BoundsBySum:
    """For each sum that a tie's counts might have, a bound on the choices with that sum."""

    def __init__(self, problem: ChoiceProblem, counts: FloatArray, tie: IntArray) -> None:
        self.problem, self.tie, self.blocks = problem, tie, _Pinned(counts, tie, 0)
        level = math.floor(counts[tie].mean())
        self.sums = np.arange((level - 1) * len(tie), (level + 2) * len(tie) + 1)
        self.bounds = np.full(len(self.sums), -np.inf)
        self.below = self.above = -np.inf  # for the sums outside that window
        self.limit_prices: list[FloatArray] = []

    def add(self, iterate: Iterate) -> float:
        """Use these prices too, and return the bound that holds whatever the sum.

        They bound every sum: by a straight line, plus what its remainder must cost.
        """
        linear = certify_linear(self.problem, iterate.prices, iterate.limit_prices)
        pin_price, within = self.blocks.split(iterate.prices)
        slack = self.blocks.block_slack(iterate.prices, self.problem.ceiling)
        line = linear.bound + slack - pin_price * self.sums
        remainders = _remainder_costs(within[self.tie])[self.sums % len(self.tie)]
        self.bounds = np.maximum(self.bounds, line + remainders)
        if pin_price >= 0:
            self.below = max(self.below, line[0])
        if pin_price <= 0:
            self.above = max(self.above, line[-1])
        self.limit_prices.append(linear.limit_prices)
        lowest = float(min(self.bounds.min(), self.below, self.above))
        return _by_parity(self.problem, lowest, self.limit_prices)

    def weakest(self) -> int:
        """Return the sum with the lowest bound."""
        return int(self.sums[np.argmin(self.bounds)])


def _split_tie(tie: IntArray, prices: FloatArray) -> tuple[IntArray, IntArray]:
    """Split a tie where its prices say that it is cheapest. The larger part comes first."""
    sizes = np.arange(1, len(tie))
    slacks = level_slacks(prices - prices.mean())[sizes]
    n_upper = sizes[np.argmin(slacks / (sizes * sizes[::-1]))]
    upper, lower = np.split(tie[np.argsort(-prices, kind="stable")], [n_upper])
    return (upper, lower) if len(upper) >= len(lower) else (lower, upper)


def _by_parity(problem: ChoiceProblem, bound: float, limit_prices: list[FloatArray]) -> float:
    """Raise `bound`, which rests on these prices, where s decides the parity.

    With an even number of labels every weight is odd, so unfairness is even exactly when
    the counts' sum is. If that sum has a lower limit, a choice either sits on the limit
    and has its parity, or pays the limit's price for one more label.
    """
    if problem.n_labels % 2 or problem.costs.any() or problem.s_limit is None or math.isinf(bound):
        return bound
    reward = max(0, -np.max(limit_prices, axis=0)[problem.s_limit])
    parity = problem.s + int(problem.base_cost)
    on_the_limit = math.ceil(bound) + (math.ceil(bound) - parity) % 2
    return min(on_the_limit, bound + reward * (1 - 1e-9))


class _Pinned(Unfairness):
    """Unfairness with the sum of one tie fixed, and the tie's place in the order.

    The labels form three blocks: below the tie, the tie, and above it. Pairs across blocks
    count with a fixed sign, so this never exceeds unfairness.
    """

    def __init__(self, counts: FloatArray, tie: IntArray, pin: int) -> None:
        super().__init__(len(counts))
        self.tie, self.pin = tie, pin
        self.block = np.where(counts < counts[tie[0]], _BELOW, _ABOVE)
        self.block[tie] = _TIED
        self.across = np.zeros(len(counts))  # each label's weight from pairs across blocks
        self.parts = []
        for block in np.unique(self.block):
            labels = np.flatnonzero(self.block == block)
            self.across[labels] = np.sign(block - self.block).sum()
            self.parts.append((labels, Unfairness(len(labels))))
        self.block_in_order = np.sort(self.block)

    def value(self, counts: NDArray[Any]) -> float:
        within = sum(part.value(counts[labels]) for labels, part in self.parts)
        return within + dot(self.across, counts)

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        order = np.lexsort((point, self.block))
        moved = point[order] - step * self.weights
        # Lifting each block above the one before keeps them from pooling.
        lift = self.block_in_order * (moved.max() - moved.min())
        pulled = np.empty_like(point)
        pulled[order] = isotonic_regression(moved + lift)["x"] - lift
        tied = pulled[self.tie]
        pulled[self.tie] = tied + (self.pin - np.add.reduce(tied)) / len(tied)
        return pulled

    def split(self, prices: FloatArray) -> tuple[float, FloatArray]:
        """Return the price of the pin, and what is left of the prices in each block."""
        within = prices - self.across
        pin_price = float(within[self.tie].mean())
        within[self.tie] -= pin_price
        return pin_price, within

    def block_slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Bound the cost of leaving the blocks' permutahedra, and of rounding in `split`."""
        pin_price, within = self.split(prices)
        error = 8 * EPS * dot(abs(prices) + abs(pin_price) + len(prices), ceiling)
        slacks = (part.slack(within[labels], ceiling[labels]) for labels, part in self.parts)
        return sum(slacks) - error

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        return self.block_slack(prices, ceiling) - self.split(prices)[0] * self.pin


def _cost_of_tie(counts: FloatArray) -> float:
    """Return r (g - r), which g whole counts with this sum, g q + r, must differ by."""
    share = counts.mean() % 1
    return len(counts) ** 2 * share * (1 - share)


def _remainder_costs(prices: FloatArray) -> FloatArray:
    """For each r, return the least slack of levels whose sizes sum to r modulo g.

    `prices` are those within a tie of g labels. This is Dijkstra's algorithm on the
    remainders, in which a level of n labels leads n further.
    """
    size = len(prices)
    edges = np.maximum(level_slacks(prices)[:size], 0)
    costs = edges.copy()
    unsettled = np.ones(size, dtype=bool)
    for _ in range(size):
        nearest = int(np.argmin(np.where(unsettled, costs, np.inf)))
        unsettled[nearest] = False
        np.minimum(costs, costs[nearest] + np.roll(edges, nearest), out=costs)
    return costs * (1 - 1e-9)
