"""The folded coverage problem: how many rows to take of each distinct label set."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skfair_sampling._core.arrays import IntArray


@dataclass(frozen=True)
class Problem:
    """Choose ``0 <= take <= capacity`` with k rows that carry at least s labels.

    The label counts are then ``base + sets.T @ take``, where `base` stands for rows
    that are already chosen and count towards neither k nor s.
    """

    sets: sparse.csr_array  # (n_sets, n_labels), float 0/1
    capacity: IntArray
    base: IntArray
    k: int
    s: int

    @cached_property
    def widths(self) -> IntArray:
        """The number of labels in each set."""
        return np.diff(self.sets.indptr).astype(np.int64)

    @cached_property
    def ceiling(self) -> IntArray:
        """A count that each label cannot pass."""
        return np.minimum(self.counts(self.capacity), self.base + self.k)

    @property
    def n_labels(self) -> int:
        """The number of labels."""
        return len(self.base)

    def counts(self, take: IntArray) -> IntArray:
        """Return the label counts that `take` leads to."""
        return self.base + (self.sets.T @ take).astype(np.int64)

    def surplus(self, take: IntArray) -> int:
        """Return how many more labels than s the rows carry."""
        return int(self.widths @ take) - self.s

    def allows(self, take: IntArray) -> bool:
        """Tell whether `take` meets every constraint."""
        within = np.all((take >= 0) & (take <= self.capacity))
        return bool(within and take.sum() == self.k and self.surplus(take) >= 0)

    def between(self, low: IntArray, high: IntArray) -> tuple["Problem", IntArray]:
        """Return the problem left once `take` is confined, and which sets are in it."""
        free = np.flatnonzero(high > low)
        k, s = self.k - int(low.sum()), -self.surplus(low)
        return Problem(self.sets[free], (high - low)[free], self.counts(low), k, s), free


def cheapest(costs: NDArray[Any], capacity: IntArray, k: int) -> IntArray:
    """Take the k rows of lowest cost, and return how many come from each set."""
    order = np.argsort(costs, kind="stable")
    room = capacity[order]
    take = np.empty_like(room)
    take[order] = np.clip(k - (np.cumsum(room) - room), 0, room)
    return take


def label_range(widths: IntArray, capacity: IntArray, k: int) -> tuple[int, int]:
    """Return the fewest and the most labels that k rows can carry."""
    low, high = (int(widths @ cheapest(w, capacity, k)) for w in (widths, -widths))
    return low, high


def dot(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Multiply vectors without BLAS, whose rounding depends on its thread count."""
    return float(np.add.reduce(a * b))


def level(base: IntArray, capacity: IntArray, k: int) -> IntArray:
    """Solve the case of one label a row, by raising the lowest counts first.

    No other choice has more even counts, so this minimises every objective.
    """
    low, high = 0, int((base + capacity).max())
    while low < high:
        middle = (low + high + 1) // 2
        if np.clip(middle - base, 0, capacity).sum() <= k:
            low = middle
        else:
            high = middle - 1
    take = np.clip(low - base, 0, capacity)
    can_rise = (base + take == low) & (take < capacity)
    return take + cheapest(-capacity, can_rise.astype(np.int64), k - int(take.sum()))
