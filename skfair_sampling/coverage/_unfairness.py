"""The paper's objective: the sum of |X_c - X_d| over unordered pairs of labels."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling.coverage._cbc import Program

TIE = 0.05  # relaxed counts this close are taken to be equal
NEAR = 1.0


class Unfairness:
    """Unfairness, as the sorted counts dotted with the weights 2i - L - 1.

    That is the largest ``w @ counts`` over the permutahedron of the weights, which is
    why no variable for a pair of labels is needed outside the ILP.
    """

    scale = 1.0
    auto_s = 0.5

    def __init__(self, n_labels: int) -> None:
        self.weights = rank_weights(n_labels)
        # With an odd number of labels every weight is even.
        self._step = 1 + n_labels % 2

    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis."""
        return (np.sort(counts) * self.weights).sum(axis=-1)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""
        ordered = np.sort(counts)
        last = np.searchsorted(ordered, counts, side="right") - 1
        first = np.searchsorted(ordered, counts, side="left")
        return 1.0 * self.weights[last], -1.0 * self.weights[first]

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Pull the counts together, pooling those that would cross."""
        order = np.argsort(point)
        pulled = np.empty_like(point)
        pulled[order] = isotonic_regression(point[order] - step * self.weights).x
        return pulled

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Return 0 for prices in the permutahedron, and less for any outside it."""
        return min(0.0, float(level_slack(prices).min())) * int(ceiling.max())

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving."""
        return max(0.05, 1e-7 * abs(value))

    def resolution(self, value: float) -> float:
        """Return the spacing of the values that unfairness takes."""
        return self._step

    def round_up(self, bound: float) -> float:
        """Raise a lower bound to the next value that unfairness can take."""
        return self._step * math.ceil(max(bound, 0) / self._step)

    def size(self, relaxed: FloatArray) -> int:
        """Estimate the number of coefficients that `write` adds."""
        ordered = np.sort(relaxed)
        near = np.searchsorted(ordered, ordered + NEAR, side="right")
        return 5 * int((near - np.arange(1, len(ordered) + 1)).sum())

    def write(
        self, program: Program, variables: range, guesses: list[FloatArray]
    ) -> Callable[[IntArray], bool]:
        """Add the costs. Only pairs that may change order get a variable."""
        relaxed = guesses[0]
        # |a - b| >= a - b, with equality as long as a pair keeps its order.
        gaps = relaxed[:, None] - relaxed
        order = np.sign(gaps) * (np.abs(gaps) > NEAR)
        groups = tied_groups(relaxed)
        for group in groups:
            order[np.ix_(group, group)] = 0
        for guess in guesses[1:]:
            order[order * (guess[:, None] - guess) < 0] = 0
        program.charge(variables, order.sum(axis=1))
        # |a - b| = (a - b) + 2 max(0, b - a), which takes one row for a pair.
        excess = {}
        for c, d in np.argwhere(np.triu(order == 0, 1)).tolist():
            (excess[c, d],) = program.add(0, math.inf, 2)
            pair = variables[c], variables[d]
            program.charge(pair, (1, -1))
            program.require((excess[c, d], *pair), (1, 1, -1), ">", 0)
        for group in groups:
            within = [excess[pair] for pair in combinations(group.tolist(), 2)]
            _write_tie(program, [variables[c] for c in group], within)
        return lambda counts: bool(np.all(order * (counts[:, None] - counts) >= 0))


def _write_tie(program: Program, counts: list[int], excess: list[int]) -> None:
    """State that g counts that sum to g q + r differ by at least r (g - r) in all.

    Without this, the LP holds such labels at one fractional level for free, and
    branching on single label sets hardly moves its bound.
    """
    g = len(counts)
    r = np.arange(1, g)
    low, high = (sum(program.variables[c][side] for c in counts) // g for side in (0, 1))
    (quotient,) = program.add(low, high, integer=True)
    remainder = program.add(np.zeros(g - 1), 1, integer=True)
    program.require(remainder, np.ones(g - 1), "<", 1)
    program.require((*counts, quotient, *remainder), (*np.ones(g), -g, *-r), "=", 0)
    program.require(
        (*counts, *excess, *remainder),
        (*-rank_weights(g), *np.full(len(excess), 2), *(-r * (g - r))),
        ">",
        0,
    )


def rank_weights(n_labels: int) -> IntArray:
    """Return the weight of each rank, from the lowest count to the highest."""
    return 2 * np.arange(n_labels) - (n_labels - 1)


def level_slack(prices: FloatArray) -> FloatArray:
    """For n = 0..L, bound what unfairness exceeds the prices by on a level of n labels.

    Counts are a stack of levels, each the set of labels that reach some height. A
    level of n labels adds n (L - n) to unfairness, and at most the n highest prices
    to ``prices @ counts``. No entry is negative if prices lie in the permutahedron.
    """
    spare = rank_weights(len(prices))[::-1] - np.sort(prices)[::-1]
    running = np.cumsum(spare)
    # Each subtraction and addition is off by at most eps times its own result.
    error = np.finfo(float).eps * np.cumsum(np.abs(running) + np.abs(spare))
    return np.concatenate([[0.0], running - error])


def tied_groups(counts: FloatArray) -> list[IntArray]:
    """Return the groups of two or more labels whose relaxed counts tie."""
    order = np.argsort(counts, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(counts[order]) > TIE) + 1)
    return [np.sort(run) for run in runs if len(run) > 1]
