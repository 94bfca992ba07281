"""A bound on unfairness that knows that counts are integers.

The relaxation holds many labels at one fractional level, for free. Whole counts cannot
do that: either the group's total moves to a multiple of its size, or the labels differ.
Relaxations with that total pinned put a price on both. docs/mathematics.md has the proof.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._bound import certify_linear
from skfair_sampling.coverage._budget import Budget
from skfair_sampling.coverage._problem import Problem, dot
from skfair_sampling.coverage._relaxation import Relaxation, relax
from skfair_sampling.coverage._unfairness import Unfairness, level_slack, tied_groups

_MOST_PINS = 5


class _Pinned:
    """Unfairness with one group's total fixed, and its place in the order.

    Pairs across the blocks (below the group, the group, above it) count with a fixed
    sign, so this never exceeds unfairness.
    """

    def __init__(self, counts: FloatArray, group: IntArray, total: int) -> None:
        rank = np.where(counts < counts[group[0]], 0, 2)
        rank[group] = 1
        self.group, self.total = group, total
        self.across = np.zeros(len(counts))
        self.blocks = []
        for own in np.unique(rank):
            labels = np.flatnonzero(rank == own)
            self.across[labels] = np.sign(own - rank).sum()
            self.blocks.append((labels, Unfairness(len(labels))))

    def value(self, counts: NDArray[Any]) -> float:
        within = sum(part.value(counts[labels]) for labels, part in self.blocks)
        return within + dot(self.across, counts)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        return Unfairness(len(counts)).marginals(counts)

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        pulled = point - step * self.across
        for labels, part in self.blocks:
            pulled[labels] = part.prox(pulled[labels], step)
        pulled[self.group] += (self.total - pulled[self.group].sum()) / len(self.group)
        return pulled

    def split(self, prices: FloatArray) -> tuple[float, FloatArray]:
        """Return the price of the pin, and what is left of the prices in each block."""
        within = prices - self.across
        pin = float(within[self.group].mean())
        within[self.group] -= pin
        return pin, within

    def block_slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Bound the cost of leaving the permutahedra, and of rounding in `split`."""
        pin, within = self.split(prices)
        error = 8 * np.finfo(float).eps * dot(abs(prices) + abs(pin) + len(prices), ceiling)
        return sum(part.slack(within[c], ceiling[c]) for c, part in self.blocks) - error

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        return self.block_slack(prices, ceiling) - self.split(prices)[0] * self.total

    def precision(self, value: float) -> float:
        return self.blocks[0][1].precision(value)


def bound_by_levels(
    problem: Problem, free: Relaxation, budget: Budget, work: float, cutoff: float
) -> tuple[float, Relaxation]:
    """Return a lower bound, and the relaxation that promises to round best."""
    relaxed = free.point
    groups = tied_groups(relaxed.counts)
    if not groups:
        return -np.inf, free
    group = max(groups, key=lambda labels: _cost_of_tie(relaxed.counts[labels]))
    g = len(group)
    if _cost_of_tie(relaxed.counts[group]) < 1:
        return -np.inf, free
    level = int(np.floor(relaxed.counts[group].mean()))
    totals = np.arange((level - 1) * g, (level + 2) * g + 1)
    bounds = np.full(len(totals), -np.inf)
    below = above = -np.inf  # for totals outside that window
    nearest = round(relaxed.counts[group].mean())
    waiting = [nearest * g, (2 * level + 1 - nearest) * g]
    tried: list[int] = []
    promise, best = free.certificate.bound + _cost_of_tie(relaxed.counts[group]), free
    while len(tried) < _MOST_PINS and not budget.expired():
        total = waiting.pop(0) if waiting else int(totals[np.argmin(bounds)])
        if total in tried:
            break
        tried.append(total)
        pinned = _Pinned(relaxed.counts, group, total)
        solved = relax(problem, pinned, budget, work, relaxed, cutoff)
        state = solved.point
        expected = solved.certificate.bound + (total % g) * (-total % g)
        if expected < promise:
            promise, best = expected, solved
        pin, within = pinned.split(state.prices)
        line = (
            certify_linear(problem, state.prices, state.reward).bound
            + pinned.block_slack(state.prices, problem.ceiling)
            - pin * totals
        )
        bounds = np.maximum(bounds, line + _remainder_costs(within[group])[totals % g])
        below = max(below, line[0]) if pin >= 0 else below
        above = max(above, line[-1]) if pin <= 0 else above
    return float(min(bounds.min(), below, above)), best


def _cost_of_tie(counts: FloatArray) -> float:
    """Return r (g - r), what g labels that tie at this level must differ by."""
    share = counts.mean() % 1
    return len(counts) ** 2 * share * (1 - share)


def _remainder_costs(prices: FloatArray) -> FloatArray:
    """For each r, the least slack of levels whose sizes sum to r modulo g.

    This is Dijkstra's algorithm on the remainders.
    """
    g = len(prices)
    edges = np.maximum(level_slack(prices)[:g], 0)
    costs = edges.copy()
    unsettled = np.ones(g, dtype=bool)
    for _ in range(g):
        nearest = int(np.argmin(np.where(unsettled, costs, np.inf)))
        unsettled[nearest] = False
        np.minimum(costs, costs[nearest] + np.roll(edges, nearest), out=costs)
    return costs * (1 - 1e-9)
