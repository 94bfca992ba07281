"""The paper's objective: the sum of |X_c - X_d| over unordered pairs of labels."""

import math
from itertools import combinations

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.budget import Budget
from skfair_sampling._solver.levels import bound_by_levels
from skfair_sampling._solver.objective import ExactAt, Objective, most_even
from skfair_sampling._solver.problem import ChoiceProblem, cheapest
from skfair_sampling._solver.program import Program
from skfair_sampling._solver.ranks import RankedSum, rank_weights, ties
from skfair_sampling._solver.relaxation import Relaxation

_NEAR = 1.0  # labels whose guessed counts are this close may change order
_COEFFICIENTS_PER_PAIR = 5


class Unfairness(RankedSum, Objective):
    """Unfairness, with what whole counts add to the convex function."""

    scale = 1.0

    def __init__(self, n_labels: int) -> None:
        super().__init__(n_labels)
        # With an odd number of labels every weight is even.
        self._spacing = 1 + n_labels % 2

    def resolution(self, value: float) -> float:
        """Return the spacing of the values that unfairness takes."""
        return self._spacing

    def round_up(self, bound: float) -> float:
        """Raise a lower bound to the next value that unfairness can take."""
        return self._spacing * math.ceil(bound / self._spacing)

    def shortcut(self, problem: ChoiceProblem) -> IntArray | None:
        """Solve the cases of one label, of one label a row, and of enough unlabelled rows."""
        if problem.costs.any():
            return None
        if problem.n_labels == 1:  # every choice is fair, so keep the label
            return cheapest(-problem.widths, problem.capacity, problem.k)
        narrowest = cheapest(problem.widths, problem.capacity, problem.k)
        if not problem.widths @ narrowest and not np.ptp(problem.base):
            return narrowest
        return most_even(problem)

    def tighten(
        self, problem: ChoiceProblem, root: Relaxation, budget: Budget, work: float, cutoff: float
    ) -> tuple[float, Relaxation]:
        """Put a price on ties at fractional levels."""
        return bound_by_levels(problem, root, budget, work, cutoff)

    def size(self, counts: FloatArray) -> tuple[int, int]:
        """Estimate the rows and coefficients that `write` adds."""
        ordered = np.sort(counts)
        near = np.searchsorted(ordered, ordered + _NEAR, side="right")
        n_pairs = int((near - np.arange(1, len(ordered) + 1)).sum())
        return n_pairs, _COEFFICIENTS_PER_PAIR * n_pairs

    def write(
        self, program: Program, offsets: range, origin: IntArray, guesses: list[FloatArray]
    ) -> ExactAt:
        """Add the costs. Only pairs that may change order get a variable."""
        # |a - b| >= a - b, with equality as long as a pair keeps its order.
        gaps = guesses[0][:, None] - guesses[0]
        order = (np.sign(gaps) * (np.abs(gaps) > _NEAR)).astype(np.int64)
        tied = ties(guesses[0])
        for tie in tied:
            order[np.ix_(tie, tie)] = 0
        for guess in guesses[1:]:
            order[order * (guess[:, None] - guess) < 0] = 0

        # For the others, |a - b| = (a - b) + 2 max(0, b - a), which takes one row.
        pairs = np.argwhere(np.triu(order == 0, 1)).tolist()
        variables = program.add(np.zeros(len(pairs)), math.inf, 2)
        excess = dict(zip(map(tuple, pairs), variables, strict=True))
        weights = order.sum(axis=1)
        for (c, d), variable in excess.items():
            weights[c] += 1
            weights[d] -= 1
            terms = variable, offsets[c], offsets[d]
            program.require(terms, (1, 1, -1), ">", origin[d] - origin[c])
        program.charge(offsets, weights)
        program.constant += int(weights @ origin) - int(self.value(origin))
        for tie in tied:
            within = [excess[pair] for pair in combinations(tie.tolist(), 2)]
            _write_tie(program, [offsets[c] for c in tie], origin[tie], within)
        return lambda counts: bool(np.all(order * (counts[:, None] - counts) >= 0))


def _write_tie(program: Program, offsets: list[int], origin: IntArray, excess: list[int]) -> None:
    """State that g counts that sum to g q + r differ by at least r (g - r) in all.

    Without this, the LP holds such labels at one fractional level at no cost, and
    branching on single label sets hardly moves its bound. `excess` has the variable of
    each pair of the tie.
    """
    g, start = len(offsets), int(origin.sum()) % len(offsets)
    r = np.arange(1, g)
    low, high = (np.sum([program.span(offset) for offset in offsets], axis=0) + start) // g
    (quotient,) = program.add(low, high, integer=True)
    has_remainder = program.add(np.zeros(g - 1), 1, integer=True)
    program.require(has_remainder, np.ones(g - 1), "<", 1)
    program.require((*offsets, quotient, *has_remainder), (*np.ones(g), -g, *-r), "=", -start)
    program.require(
        (*offsets, *excess, *has_remainder),
        (*-rank_weights(g), *np.full(len(excess), 2), *(-r * (g - r))),
        ">",
        rank_weights(g) @ origin,
    )
