"""The plain search: one label's counts at every threshold, and the best of those thresholds."""

from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray

ROUNDING = 1e-12  # rates that differ by less are equal


class LabelRows(NamedTuple):
    """The rows that tune one label: its outcome is known, and their weight is above 0."""

    truth: BoolArray
    scores: FloatArray
    weights: FloatArray
    groups: IntArray | None  # related rows share a code

    def draws(self, chosen: BoolArray) -> FloatArray:
        """Return the weight of each independent draw among the chosen rows."""
        if self.groups is None:
            return self.weights[chosen]
        totals = np.bincount(self.groups[chosen], self.weights[chosen]).astype(float)
        return totals[totals > 0]

    def draw_weight(self, chosen: BoolArray) -> float:
        """Return the weight that counts as one draw, by Kish's effective sample size."""
        draws = self.draws(chosen)
        return draws @ draws / draws.sum()


class Curve(NamedTuple):
    """The weight of one label's flagged rows, at each of a rising list of thresholds."""

    hits: FloatArray  # flagged, and positive
    flagged: FloatArray
    positives: float
    total: float

    @property
    def recall(self) -> FloatArray:
        return self.hits / self.positives

    @property
    def precision(self) -> FloatArray:
        return self.hits / np.where(self.flagged > 0, self.flagged, 1)

    @property
    def f1(self) -> FloatArray:
        return 2 * self.hits / (self.flagged + self.positives)

    @property
    def youden(self) -> FloatArray:
        return self.recall - (self.flagged - self.hits) / (self.total - self.positives or 1)


def between(scores: FloatArray) -> FloatArray:
    """Return a threshold for each distinct score, half way to the one below."""
    distinct = np.unique(scores)
    return np.append(distinct[0], half_way(distinct[:-1], distinct[1:]))


def half_way(low: Any, high: Any) -> Any:
    """Return a threshold that `high` reaches and `low` does not, at any precision.

    The exact middle of two adjacent float32 scores can round onto the lower one, when the two
    are compared in float32. The next number above the middle rounds onto the higher one.
    """
    return np.minimum(np.nextafter(low / 2 + high / 2, np.inf), high)


def place_rows(scores: FloatArray, candidates: FloatArray | None) -> tuple[FloatArray, IntArray]:
    """Return the thresholds to try, and how many of them each score reaches.

    The rising `candidates` are tried or, with None, a threshold for each distinct score.
    """
    if candidates is not None:
        return candidates, np.searchsorted(candidates, scores, side="right")
    distinct, positions = np.unique(scores, return_inverse=True)
    return between(distinct), positions + 1


def flagged_weight(reached: IntArray, weights: FloatArray, n_thresholds: int) -> FloatArray:
    """Sum the weights of the flagged rows at every threshold, given how many each row reaches."""
    return np.bincount(reached, weights, n_thresholds + 1)[:0:-1].cumsum()[::-1]


def count_curve(rows: LabelRows, reached: IntArray, n_thresholds: int) -> Curve:
    """Count a label's rows at every threshold, given how many each row reaches."""
    positive_weights = rows.weights[rows.truth]
    return Curve(
        flagged_weight(reached[rows.truth], positive_weights, n_thresholds),
        flagged_weight(reached, rows.weights, n_thresholds),
        positive_weights.sum(),
        rows.weights.sum(),
    )


def best_position(curve: Curve, objective: str, target: float | None = None) -> int:
    """Return the position of the best threshold. A target out of reach is lowered.

    Where several are equally good, it is the middle one of the longest run of them, which is
    furthest from worse ones.
    """
    values = getattr(curve, objective)
    if target is None:
        best = _highest(values)
    else:
        best = _highest(np.minimum(values, target))
        if objective == "precision":
            best = _highest(np.where(best, curve.recall, -np.inf))
        best = _highest(np.where(best, -curve.flagged / curve.total, -np.inf))
    starts, stops = np.flatnonzero(np.diff(best, prepend=False, append=False)).reshape(-1, 2).T
    run = np.argmax(stops - starts)
    return (starts[run] + stops[run] - 1) // 2


def _highest(values: FloatArray) -> BoolArray:
    return values >= values.max() - ROUNDING
