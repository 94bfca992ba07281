"""DEMV's plan: the size of each (group, class) cell, in closed form."""

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray


def expected_sizes(observed: IntArray) -> FloatArray:
    """Return the cell sizes at which group and class would be independent."""
    by_group = observed.sum(axis=1, dtype=float)
    return np.outer(by_group, observed.sum(axis=0)) / observed.sum()


def final_sizes(observed: IntArray, expected: FloatArray, strength: float) -> IntArray:
    """Move each cell `strength` of the way to its expected size.

    A cell that has rows keeps at least one, and an empty cell has none to copy.
    """
    target = np.rint(observed + strength * (expected - observed))
    return np.where(observed > 0, np.maximum(target, 1), 0).astype(np.int64)
