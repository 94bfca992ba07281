"""Bounds on unfairness that know that counts are whole numbers.

The relaxation holds a tie of many labels at one fractional level, at no cost. Whole counts cannot
do that: either the tie's sum moves to a multiple of its size, or the labels differ. Relaxations
with that sum *pinned* put a price on both. The proof follows on from the bound by prices in
docs/mathematics.md, where U is the unfairness of the L counts X, and w are the prices.

Picture the counts as a bar chart, and cut it into horizontal *levels*, one row high. A level that n
labels reach adds n (L - n) to U. To ``w @ X`` it adds at most the n highest prices. The difference
is the level's *slack*, which the bound from prices gives away.

Now take a tie G of g labels, whose counts sum to T. We know which labels lie below G and which
above, so we fix the signs of the differences between those three blocks. That can only lower U.
Each block then needs prices only for its own pairs, and a further price p on G holds its sum at T::

    U(X)  >=  w @ X - p T + the slacks of G's levels

A level that all of G reaches has no slack. So if g does not divide T, some level is incomplete, and
the least slack that this forces is a shortest path over the remainders modulo g. Any prices thus
give a bound for every T. The solver finds prices for a few values of T, keeps the best bound for
each T, and reports the lowest of those. If a second tie could complete the proof, it does the same
for both sums at once.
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
_SECOND_TIE_WORK = 0.06  # as a share; pins that need more seldom complete a proof
_PRICE_HASTE = 4  # a pin moves the prices far more than the rows, so they get longer steps
_LEAST_SHARE = 0.025  # of the gap, which a tie must be able to explain to be worth pinning
_WORTHWHILE = 0.02  # the least gain in the bound, for each label of the tie, that is worth a pin


def bound_by_levels(
    problem: ChoiceProblem, root: Relaxation, budget: Budget, work: float, cutoff: float
) -> tuple[float, Relaxation]:
    """Return a lower bound, and the relaxation that promises to round best.

    Parameters
    ----------
    problem : ChoiceProblem
    root : Relaxation
        The relaxation of `problem` for unfairness. Its costliest ties are pinned.
    budget : Budget
    work : float
        The allowance of each pinned relaxation.
    cutoff : float
        A bound above this completes the proof.
    """
    counts, known = root.iterate.counts, root.certificate
    bound = _by_parity(problem, known.bound, [known.limit_prices])
    tied = sorted(ties(counts), key=lambda labels: -_cost_of_tie(counts[labels]))
    least_cost = max(1, _LEAST_SHARE * (cutoff - bound)) if cutoff < math.inf else 1
    if not tied or _cost_of_tie(counts[tied[0]]) < least_cost or bound > cutoff:
        return bound, root

    start = replace(root.iterate, balance=_PRICE_HASTE * root.iterate.balance)
    promise, guide = known.bound + _cost_of_tie(counts[tied[0]]), root
    by_sum = _BoundsBySum(problem, counts)
    for tie, allowed in zip(tied, (work, _SECOND_TIE_WORK * work), strict=False):
        # A second tie is pinned too only if it may complete the proof.
        if by_sum.ties and not bound <= cutoff < bound + _cost_of_tie(counts[tie]):
            break
        height = counts[tie].mean()
        levels = sorted({math.floor(height), math.ceil(height)}, key=lambda h: abs(h - height))
        waiting = [(*by_sum.weakest(), level * len(tie)) for level in levels]
        by_sum.include(tie)
        bound = max(bound, by_sum.add(root.iterate))
        tried: list[tuple[int, ...]] = []
        while len(tried) < _MOST_PINS and bound <= cutoff and not budget.expired():
            pins = waiting.pop(0) if waiting else by_sum.weakest()
            if pins in tried:
                break
            tried.append(pins)
            solved = relax(
                problem, _Pinned(counts, by_sum.ties, pins), budget, allowed, start, cutoff
            )
            bound = max(bound, by_sum.add(solved.iterate))
            sizes = np.array(list(map(len, by_sum.ties)))
            expected = solved.certificate.bound + (pins % sizes) @ (-(pins % sizes) % sizes)
            if expected < promise:
                promise, guide = expected, solved
            # Stop once no pin can complete the proof, unless those of the first tie can add much.
            adds_much = len(pins) == 1 and expected > math.ceil(bound) + len(tie) * _WORTHWHILE
            if expected <= cutoff and not adds_much:
                break

    tie, height = tied[0], counts[tied[0]].mean()
    if bound <= cutoff and promise > bound + len(tie):
        # A few labels may be holding the tie back, and do better to leave it.
        part, others = _split_tie(tie, root.iterate.prices[tie])
        leave_upwards = root.iterate.prices[others[0]] > root.iterate.prices[part[0]]
        order = counts.copy()
        order[others] = counts[part[0]] + (TIE if leave_upwards else -TIE)
        level = math.floor(height) if leave_upwards else math.ceil(height)
        pinned = _Pinned(order, [part], (level * len(part),))
        solved = relax(problem, pinned, budget, work, start, promise)
        reached = root.objective.value(solved.iterate.counts) + problem.cost(solved.iterate.take)
        if max(reached, solved.certificate.bound) < promise:
            guide = solved
    return bound, guide


class _BoundsBySum:
    """For the sums that some ties' counts might have, a bound on the choices with those sums.

    `bounds` has an axis for each tie. Its first and last entries stand for all the sums beyond too.
    """

    def __init__(self, problem: ChoiceProblem, counts: FloatArray) -> None:
        self.problem, self.counts, self.bounds = problem, counts, np.array(-np.inf)
        self.ties: list[IntArray] = []
        self.sums: list[IntArray] = []
        self.limit_prices: list[FloatArray] = []

    def include(self, tie: IntArray) -> None:
        """Tell choices apart by this tie's sum too."""
        level = math.floor(self.counts[tie].mean())
        self.ties.append(tie)
        self.sums.append(np.arange((level - 1) * len(tie), (level + 2) * len(tie) + 1))
        self.bounds = np.add.outer(self.bounds, np.zeros(len(self.sums[-1])))

    def add(self, iterate: Iterate) -> float:
        """Use these prices too, and return the bound that holds whatever the sums.

        They bound every sum: by a straight line, plus what its remainder must cost.
        """
        blocks = _Pinned(self.counts, self.ties, ())
        linear = certify_linear(self.problem, iterate.prices, iterate.limit_prices)
        pin_prices, within = blocks.split(iterate.prices)
        bounds: Any = linear.bound + blocks.block_slack(iterate.prices, self.problem.ceiling)
        for tie, sums, price in zip(self.ties, self.sums, pin_prices, strict=True):
            line = _remainder_costs(within[tie])[sums % len(tie)] - price * sums
            if price:  # then the line falls without end on one side
                line[-1 if price > 0 else 0] = -np.inf
            bounds = np.add.outer(bounds, line)
        self.bounds = np.maximum(self.bounds, bounds)
        self.limit_prices.append(linear.limit_prices)
        return _by_parity(self.problem, float(self.bounds.min()), self.limit_prices)

    def weakest(self) -> tuple[int, ...]:
        """Return the sums with the lowest bound."""
        places = np.unravel_index(self.bounds.argmin(), self.bounds.shape)
        return tuple(int(sums[place]) for sums, place in zip(self.sums, places, strict=True))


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
    """Unfairness with the sums of some ties fixed, and those ties' places in the order.

    The labels form blocks: each tie, and what lies below, between and above them. Pairs across
    blocks count with a fixed sign, so this never exceeds unfairness.
    """

    def __init__(self, counts: FloatArray, tied: list[IntArray], pins: tuple[int, ...]) -> None:
        super().__init__(len(counts))
        self.ties, self.pins = tied.copy(), pins
        labels = np.arange(len(counts))
        sides = [np.where(np.isin(labels, tie), 1, 2 * (counts >= counts[tie[0]])) for tie in tied]
        self.block = np.sum(sides, axis=0)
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
        for tie, pin in zip(self.ties, self.pins, strict=True):
            pulled[tie] += (pin - np.add.reduce(pulled[tie])) / len(tie)
        return pulled

    def split(self, prices: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the price of each pin, and what is left of the prices in each block."""
        within = prices - self.across
        pin_prices = np.array([within[tie].mean() for tie in self.ties])
        for tie, price in zip(self.ties, pin_prices, strict=True):
            within[tie] -= price
        return pin_prices, within

    def block_slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Bound the cost of leaving the blocks' permutahedra, and of rounding in `split`."""
        pin_prices, within = self.split(prices)
        error = 8 * EPS * dot(abs(prices) + abs(pin_prices).sum() + len(prices), ceiling)
        slacks = (part.slack(within[labels], ceiling[labels]) for labels, part in self.parts)
        return sum(slacks) - error

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        return self.block_slack(prices, ceiling) - dot(self.split(prices)[0], np.array(self.pins))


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
