"""Turn scores into decisions."""

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray


def top_threshold(
    scores: FloatArray, selection_rate: float, weights: FloatArray | None = None
) -> float:
    """Return the t at which the share of rows with ``score >= t`` is nearest the rate.

    Equal scores get equal decisions, so ties can keep the share from being exact. The
    highest score is always selected.
    """
    levels, level_of_row = np.unique(scores, return_inverse=True)
    at_or_above = np.bincount(level_of_row, weights)[::-1].cumsum()[::-1]
    return float(levels[np.argmin(np.abs(at_or_above - selection_rate * at_or_above[0]))])


def top_share(
    scores: FloatArray, selection_rate: float, weights: FloatArray | None = None
) -> BoolArray:
    """Mark the highest-scoring share of the rows, as `top_threshold` cuts it."""
    return scores >= top_threshold(scores, selection_rate, weights)
