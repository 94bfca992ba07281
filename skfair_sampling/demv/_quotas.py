"""DEMV's plan: the size of each (group, class) cell, in closed form.

Every array here has the shape (n_groups, n_classes).
"""

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray


def expected_sizes(observed: IntArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the cell sizes at which group and class would be independent.

    Given each cell's total weight, it is the weighted totals that would be. A row keeps
    its weight, so a cell needs its expected total over its rows' mean weight.
    """
    totals = observed if weights is None else weights
    expected = np.outer(totals.sum(axis=1, dtype=float), totals.sum(axis=0)) / totals.sum()
    if weights is None:
        return expected
    overall = np.full(weights.shape, weights.sum() / observed.sum())
    mean_weight = np.divide(weights, observed, out=overall, where=weights > 0)
    # No number of weightless rows changes a total.
    return np.where((observed > 0) & (weights == 0), observed, expected / mean_weight)


def target_sizes(observed: IntArray, expected: FloatArray, strength: float) -> FloatArray:
    """Move each cell `strength` of the way to its expected size, but never to nothing."""
    return np.maximum(observed + strength * (expected - observed), np.minimum(expected, 1))


def final_sizes(observed: IntArray, target: FloatArray) -> IntArray:
    """Round the `target`. A cell that has rows keeps one, and an empty cell has none to copy."""
    return np.where(observed > 0, np.maximum(np.rint(target), 1), 0).astype(np.int64)
