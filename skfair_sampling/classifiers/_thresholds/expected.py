"""The threshold with the best expected result on new rows.

With few positive rows, the threshold that does best on them has fitted their luck. Here each row
counts by its calibrated chance of having the label instead. As a label's positive rows grow, their
observed outcomes take over from the chances, and the result approaches that of the plain search.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from skfair_sampling._core.arrays import FloatArray
from skfair_sampling.classifiers._thresholds.calibration import calibrate
from skfair_sampling.classifiers._thresholds.search import (
    Curve,
    LabelRows,
    best_position,
    half_way,
)

_BIN_WIDTH = 0.15  # in the logit of a score's rank, so that bins are finest at both ends
_EQUAL_TRUST = 300  # with this many positive rows, outcomes count as much as chances
_LEAST_CHANCE = 0.03  # a label that no row has is flagged only where its chance is this high
_LEAST_STEP = 0.05  # a threshold lies at least this share of the way from one score to the next
_NARROW_GAP = 2**-6  # relative; a short step in a narrower gap would be lost in half precision


class _Bins(NamedTuple):
    """One label's rows, in bins of rising scores. Sizes are in effective rows."""

    lowest: FloatArray
    highest: FloatArray
    means: FloatArray
    sizes: FloatArray
    positives: FloatArray


def expected_best(labels: Iterable[LabelRows], objective: str, probabilities: bool) -> FloatArray:
    """Return each label's threshold, or NaN where neither its rows nor the others give one.

    Parameters
    ----------
    labels : iterable of LabelRows
        The rows of each label. At least one label has a positive row.
    objective : {"f1", "youden"}
        What to make highest.
    probabilities : bool
        Whether the scores are probabilities.
    """
    binned = [_bin_rows(rows, objective) for rows in labels]
    means, sizes, positives = np.zeros((3, len(binned), max(len(bins.sizes) for bins in binned)))
    for label, bins in enumerate(binned):
        filled = label, slice(len(bins.sizes))
        means[filled], sizes[filled], positives[filled] = bins.means, bins.sizes, bins.positives
    chances = calibrate(means, sizes, positives, probabilities)
    return np.array(
        [
            _best_threshold(bins, chances[label, : len(bins.sizes)], objective)
            for label, bins in enumerate(binned)
        ]
    )


def _curve(positives: FloatArray, sizes: FloatArray) -> Curve:
    hits, flagged = positives[::-1].cumsum()[::-1], sizes[::-1].cumsum()[::-1]
    return Curve(hits, flagged, hits[0], flagged[0])


def _bin_rows(rows: LabelRows, objective: str) -> _Bins:
    """Sum up a label's rows in at most a few hundred bins, however many rows there are."""
    distinct, positions = np.unique(rows.scores, return_inverse=True)
    sizes = np.bincount(positions, rows.weights).astype(float)
    positives = np.bincount(positions, rows.weights * rows.truth).astype(float)
    running = sizes.cumsum()
    steps = np.arange(np.log(2 * len(rows.scores)) / _BIN_WIDTH) * _BIN_WIDTH
    edges = np.searchsorted(running - sizes / 2, expit(np.append(-steps, steps)) * running[-1])
    # The plain search's threshold is an edge too, so that it can be chosen.
    plain = np.argmax(getattr(_curve(positives, sizes), objective)) if rows.truth.any() else 0
    starts = np.unique(np.append(edges[edges < len(distinct)], [0, plain]))
    lowest, highest = distinct[starts], distinct[np.append(starts[1:], 0) - 1]
    bin_sizes = np.add.reduceat(sizes, starts)
    means = np.add.reduceat(sizes / running[-1] * distinct, starts) / (bin_sizes / running[-1])
    unit = _effective_row(rows)
    return _Bins(
        lowest,
        highest,
        np.clip(means, lowest, highest),
        bin_sizes / unit,
        np.add.reduceat(positives, starts) / unit,
    )


def _effective_row(rows: LabelRows) -> float:
    """Return the weight that tells as much about a label as one independent row.

    That lies mostly in its positive rows. Related rows tell more than one row and less than all,
    so the geometric mean of the two is taken: a few large groups, such as sites, still count.
    """
    telling = rows.truth if rows.truth.any() else ~rows.truth
    return np.sqrt(rows.draw_weight(telling) * rows._replace(groups=None).draw_weight(telling))


def _best_threshold(bins: _Bins, chances: FloatArray, objective: str) -> float:
    """Return the threshold that is best for the chances and the outcomes together, or NaN."""
    n_positives = bins.positives.sum()
    trust = n_positives / (n_positives + _EQUAL_TRUST)
    curve = _curve(trust * bins.positives + (1 - trust) * chances * bins.sizes, bins.sizes)
    if not n_positives and chances[-1] < _LEAST_CHANCE:
        return np.nan
    first = best_position(curve, objective)
    if not n_positives:
        first = max(first, int(np.argmax(chances >= _LEAST_CHANCE)))
    if first == 0:
        return bins.lowest[0] if n_positives else np.nan

    low, high = bins.highest[first - 1], bins.lowest[first]
    rise = chances[first] - chances[first - 1]
    if rise <= 0 or high / 2 - low / 2 < _NARROW_GAP * abs(low) / 2:
        return half_way(low, high)
    # A new row is worth flagging if its chance is above half of the best F1 (Lipton, Elkan and
    # Naryanaswamy, 2014) or, for Youden's index, above the label's share of the rows.
    break_even = curve.f1[first] / 2 if objective == "f1" else curve.positives / curve.total
    step = np.clip(break_even - chances[first - 1], _LEAST_STEP * rise, rise) / rise
    return np.clip((1 - step) * low + step * high, np.nextafter(low, high), high)
