"""Average precision, with an interval."""

from dataclasses import replace

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling.evaluation._audit.estimates import Estimate, Sample, effective_size
from skfair_sampling.evaluation._measures.measure import Measure, measure_of


def measure_average_precision(
    sample: Sample, truth: BoolArray, scores: FloatArray, by_score: IntArray, alpha: float
) -> Measure:
    """Measure the mean, over positive rows, of the precision at that row's score.

    Parameters
    ----------
    sample : Sample
        Unweighted rows in one sensitive group, with their draws. At least one is positive.
    truth, scores : ndarray of shape (n_rows,)
        Each row's label and score.
    by_score : ndarray of shape (n_rows,)
        Sorts the rows by score.
    alpha : float
        The chance that the interval misses.
    """
    # Rows with equal scores share a level. Level 0 has the highest score.
    descending, level = by_score[::-1], np.empty(len(scores), dtype=np.intp)
    level[descending] = np.append(0, np.cumsum(np.diff(scores[descending]) != 0))
    positives = np.bincount(level, truth)
    hits, selected = positives.cumsum(), np.bincount(level).cumsum()
    precision, n_positives = hits / selected, hits[-1]
    value = min(positives @ precision / n_positives, 1.0)

    # A row adds its own precision if it is positive, and moves that of every positive below it.
    def from_here_down(of_levels: FloatArray) -> FloatArray:
        return of_levels[::-1].cumsum()[::-1]

    if_positive = precision - value + from_here_down(positives / selected)
    of_rows = truth * if_positive[level] - from_here_down(positives * precision / selected)[level]
    influence = sample.by_unit(of_rows / n_positives)

    draws, n = sample.draws(sample.by_unit(truth)), sample.count(slice(None))
    share, evidence = np.array([value]), 2 * draws * min(value, 1 - value)
    size = effective_size(share, sample.by_group(influence**2), draws, evidence, n)
    measure = measure_of(Estimate(share, n, size, sample.by_draw(influence)), alpha)
    draw = np.arange(len(truth)) if sample.draw is None else sample.draw
    bias = value - _among_other_draws(draw, truth, level, descending, hits, selected)
    return replace(measure, bias=(bias, bias))


def _among_other_draws(
    draw: IntArray,
    truth: BoolArray,
    level: IntArray,
    descending: IntArray,
    hits: FloatArray,
    selected: IntArray,
) -> float:
    """Return the average precision if each positive row's own draw is left out of its precision.

    The usual figure runs high, since each positive row counts itself and its relatives as hits.
    That is small beside one label's error, but it does not shrink in a mean over labels.

    Parameters
    ----------
    draw, truth, level : ndarray of shape (n_rows,)
        Each row's draw, label and level of score.
    descending : ndarray of shape (n_rows,)
        Sorts the rows from the highest score down.
    hits, selected : ndarray of shape (n_levels,)
        The positive rows, and all rows, at each level or a higher one.
    """
    keys = draw.astype(np.int64) * len(hits) + level
    last, at = keys[truth], level[truth]

    def in_own_draw(marked_keys: IntArray) -> IntArray:
        """Count the marked rows of each positive row's draw that score at least as high."""
        ordered = np.sort(marked_keys)
        return np.searchsorted(ordered, last, "right") - np.searchsorted(ordered, last - at)

    other_hits, other_rows = hits[at] - in_own_draw(last), selected[at] - in_own_draw(keys)
    # Above the top draw there is no other, so the next row of another draw stands in.
    next_row = descending[np.argmax(draw[descending] != draw[descending[0]])]
    precision = np.where(other_rows > 0, other_hits / np.maximum(other_rows, 1), truth[next_row])
    return float(precision.mean())
