"""Unfairness as a convex function: the sorted counts, each weighted by its rank."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._solver.bound import EPS
from skfair_sampling._solver.convex import Convex

TIE = 0.05  # fractional counts this close are taken to be equal
_PRECISION = 0.02  # of the number of labels, which is about what one count out of place costs
_FEW_LABELS, _NARROW_RANGE = 200, 30


class RankedSum(Convex):
    """The sum of ``|X_c - X_d|`` over pairs, as the sorted counts dotted with 2i - L - 1.

    That is the largest ``w @ counts`` over the averages of reorderings of those weights,
    a set called the permutahedron. So no variable for a pair of labels is needed.
    """

    def __init__(self, n_labels: int) -> None:
        self.weights = rank_weights(n_labels)

    def value(self, counts: NDArray[Any]) -> Any:
        """Evaluate along the last axis."""
        return (np.sort(counts) * self.weights).sum(axis=-1)

    def marginals(self, counts: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the change if each count alone went up by one, and down by one."""
        n_labels = len(counts)
        if n_labels > _FEW_LABELS and np.ptp(counts) < _NARROW_RANGE * n_labels:
            heights = counts - counts.min()  # counting them is faster than sorting
            n_equal = np.bincount(heights)
            n_up_to = n_equal.cumsum()[heights]
            n_below = n_up_to - n_equal[heights]
        else:
            ordered = np.sort(counts)
            n_up_to = ordered.searchsorted(counts, side="right")
            n_below = ordered.searchsorted(counts, side="left")
        return 2.0 * n_up_to - (n_labels + 1), (n_labels - 1) - 2.0 * n_below

    def prox(self, point: FloatArray, step: float) -> FloatArray:
        """Pull the counts together, pooling those that would cross."""
        order = point.argsort()
        pulled = np.empty_like(point)
        pulled[order] = isotonic_regression(point[order] - step * self.weights)["x"]
        return pulled

    def slack(self, prices: FloatArray, ceiling: IntArray) -> float:
        """Return 0 for prices in the permutahedron, and less for any outside it."""
        return min(0.0, float(level_slacks(prices).min())) * int(ceiling.max())

    def precision(self, value: float) -> float:
        """Return how closely the relaxation is worth solving."""
        return max(_PRECISION * len(self.weights), 1e-9 * abs(value))


def rank_weights(n_labels: int) -> IntArray:
    """Return the weight of each rank, from the lowest count to the highest."""
    return 2 * np.arange(n_labels) - (n_labels - 1)


def level_slacks(prices: FloatArray) -> FloatArray:
    """For n = 0..L, bound what unfairness exceeds the prices by on a level of n labels.

    Counts are a stack of levels, each the set of labels that reach some height. A
    level of n labels adds n (L - n) to unfairness, and at most the n highest prices
    to ``prices @ counts``. No entry is negative if prices lie in the permutahedron.
    """
    spare = rank_weights(len(prices))[::-1] - np.sort(prices)[::-1]
    running = np.cumsum(spare)
    # Each subtraction and addition is off by at most eps times its own result.
    error = EPS * np.cumsum(np.abs(running) + np.abs(spare))
    return np.concatenate([[0.0], running - error])


def ties(counts: FloatArray) -> list[IntArray]:
    """Return each *tie*: two or more labels whose fractional counts are equal."""
    order = np.argsort(counts, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(counts[order]) > TIE) + 1)
    return [np.sort(run) for run in runs if len(run) > 1]
