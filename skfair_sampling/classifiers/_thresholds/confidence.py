"""Thresholds whose recall or precision holds on new rows, with a given confidence.

A threshold passes if a one-sided binomial test shows that its rate reaches the target. For
independent rows of equal weight this is Clopper and Pearson's exact test, and for recall it picks
the order statistic of Tong, Feng and Li (2018). Otherwise the weights of the right and of the wrong
rows each follow a gamma distribution, whose variance comes from the independent draws.
"""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv

from skfair_sampling._core.arrays import BoolArray, FloatArray, IntArray
from skfair_sampling.classifiers._thresholds.search import (
    Curve,
    LabelRows,
    best_position,
    flagged_weight,
)

_MOST_DRAWS = 10**9  # a target that takes more is out of reach


class Choice(NamedTuple):
    """A threshold for one label, and what its rows can promise."""

    position: int
    is_met: bool
    # If the target is not met: the label's positive draws, and about how many would be enough.
    n_draws: int = 0
    n_needed: int | None = None  # None if no number would do


class _Evidence(NamedTuple):
    """The weights that a rate counts as right and as wrong, at each threshold."""

    right: FloatArray
    right_squares: FloatArray  # the sum of the squared weights of the draws
    wrong: FloatArray
    wrong_squares: FloatArray
    # The test allows for one more wrong draw than was seen, of this weight.
    unseen: FloatArray

    def at(self, positions: Any) -> "_Evidence":
        return _Evidence(*(values[positions] for values in self))

    def times(self, factor: float) -> "_Evidence":
        """Return the evidence of `factor` times as many rows like these."""
        right, right_squares, wrong, wrong_squares = (factor * values for values in self[:4])
        return _Evidence(right, right_squares, wrong, wrong_squares, self.unseen)

    def _beta(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the effective numbers of right and wrong draws, and their ratio of weights."""
        wrong = self.wrong + self.unseen
        right_unit = self.right_squares / self.right
        wrong_unit = (self.wrong_squares + self.unseen**2) / wrong
        return self.right / right_unit, wrong / wrong_unit, wrong_unit / right_unit

    def p_value(self, target: float) -> FloatArray:
        """Test the hypothesis that the true rate is below the target."""
        n_right, n_wrong, ratio = self._beta()
        return betainc(n_right, n_wrong, target * ratio / (target * ratio + (1 - target)))

    def lower_bound(self, risk: float) -> FloatArray:
        """Return the rate that is reached but for a chance of `risk`."""
        n_right, n_wrong, ratio = self._beta()
        share = betaincinv(n_right, n_wrong, risk)
        return share / (share + ratio * (1 - share))


def confident_choice(
    rows: LabelRows,
    reached: IntArray,
    curve: Curve,
    objective: str,
    target: float,
    confidence: float,
) -> Choice:
    """Choose the best threshold that is shown to meet the target, or else the nearest to it.

    Parameters
    ----------
    rows : LabelRows
        One label's rows. At least one is positive.
    reached : ndarray of shape (n_rows,)
        How many of the thresholds each row reaches.
    curve : Curve
        The rows' counts at those thresholds.
    objective : {"recall", "precision"}
        The rate that must reach the target.
    target, confidence : float
        The rate to reach on new rows, and the chance of reaching it.
    """
    # The highest threshold for each number of hits. A lower one only adds false alarms.
    useful = np.flatnonzero(np.diff(curve.hits, append=0) < 0)
    if not len(useful):
        return Choice(best_position(curve, objective, target), False)
    risk = 1 - confidence
    if objective == "recall":
        evidence = _recall_evidence(rows, reached, len(curve.hits))
        passed = useful[evidence.at(useful).p_value(target) <= risk]
        is_met = len(passed) > 0
        position = passed[-1] if is_met else useful[0]
    else:
        evidence = _precision_evidence(rows, reached, len(curve.hits))
        first_risk = risk / _n_looks(rows, target, risk)
        lowest = _lowest_precise(evidence, target, first_risk, risk)
        is_met = lowest is not None
        if lowest is not None:
            position = useful[np.searchsorted(useful, lowest)]
        else:
            position = useful[np.argmax(evidence.at(useful).lower_bound(risk))]
        risk = first_risk
    # Of the thresholds that flag the same rows, take the middle one.
    same = np.flatnonzero(curve.flagged == curve.flagged[position])
    middle = (same[0] + same[-1]) // 2
    if is_met:
        return Choice(middle, True)
    n_draws = len(rows.draws(rows.truth))
    return Choice(
        middle, False, n_draws, _draws_needed(evidence.at(position), n_draws, target, risk)
    )


def _recall_evidence(rows: LabelRows, reached: IntArray, n_thresholds: int) -> _Evidence:
    hits = _flagged_draws(rows, rows.truth, reached, n_thresholds)
    # The rows that a threshold misses are those that it flags when the order is reversed.
    missed = _flagged_draws(rows, rows.truth, n_thresholds - reached, n_thresholds)
    unseen = rows.draw_weight(rows.truth) * _weight_tilt(rows, reached, n_thresholds)
    return _Evidence(*hits, missed[0][::-1], missed[1][::-1], unseen)


def _precision_evidence(rows: LabelRows, reached: IntArray, n_thresholds: int) -> _Evidence:
    hits = _flagged_draws(rows, rows.truth, reached, n_thresholds)
    false_alarms = _flagged_draws(rows, ~rows.truth, reached, n_thresholds)
    # All negative rows tell what a false alarm weighs: heavy ones may happen not to be flagged.
    unseen = rows.draw_weight(rows.truth if rows.truth.all() else ~rows.truth)
    return _Evidence(*hits, *false_alarms, np.full(n_thresholds, unseen))


def _flagged_draws(
    rows: LabelRows, chosen: BoolArray, reached: IntArray, n_thresholds: int
) -> tuple[FloatArray, FloatArray]:
    """Sum the flagged weight of the chosen rows, and its squares by draw, at every threshold."""
    weights, reached = rows.weights[chosen], reached[chosen]
    squares = weights**2
    if rows.groups is not None:
        # As the threshold falls, each row adds to the square of its group's flagged weight.
        order = np.lexsort((-reached, rows.groups[chosen]))
        weights, reached, groups = weights[order], reached[order], rows.groups[chosen][order]
        before = weights.cumsum() - weights
        squares = weights * (weights + 2 * (before - before[np.searchsorted(groups, groups)]))
    return (
        flagged_weight(reached, weights, n_thresholds),
        flagged_weight(reached, squares, n_thresholds),
    )


def _weight_tilt(rows: LabelRows, reached: IntArray, n_thresholds: int) -> FloatArray:
    """Return how much heavier the negative rows are below each threshold than above, or 1.

    Where low scores were sampled thinly and weighted up, a missed positive weighs that much more
    than those seen, and there may be none among the rows to show it.
    """
    weights, reached = rows.weights[~rows.truth], reached[~rows.truth]
    above = flagged_weight(reached, weights, n_thresholds)
    n_above = flagged_weight(reached, np.ones(len(weights)), n_thresholds)
    below, n_below = weights.sum() - above, len(weights) - n_above
    tilt = np.ones(n_thresholds)
    np.divide(below * n_above, above * n_below, out=tilt, where=(n_above > 0) & (n_below > 0))
    return np.maximum(tilt, 1)


def _n_looks(rows: LabelRows, target: float, risk: float) -> float:
    """Count the separate chances that a precision has to pass by luck.

    Near thresholds flag nearly the same rows. So there is one chance at the fewest hits that
    could pass, and another each time that they double.
    """
    n_positives = rows.weights[rows.truth].sum() / rows.draw_weight(rows.truth)
    fewest = max(np.log(risk) / np.log(target), 1) if 0 < target < 1 else np.inf
    return 1 + np.log2(max(n_positives / fewest, 1))


def _lowest_precise(
    evidence: _Evidence, target: float, first_risk: float, risk: float
) -> int | None:
    """Return the position of the lowest threshold that is shown to be precise enough, or None.

    Precision need not rise with the threshold, and among many thresholds some pass by luck. So
    the most convincing one must pass at the stricter `first_risk`. From there the threshold is
    lowered until a test fails, which is wrong only if the first imprecise threshold passes.
    """
    right, wrong = evidence.right, evidence.wrong
    hopeful = (right > 0) & (right >= target * (right + wrong))
    p_values = np.ones(len(right))
    p_values[hopeful] = evidence.at(hopeful).p_value(target)
    start = np.argmin(p_values)
    if p_values[start] > first_risk:
        return None
    failed = np.flatnonzero(p_values[:start] > risk)
    return failed[-1] + 1 if len(failed) else 0


def _draws_needed(evidence: _Evidence, n_draws: int, target: float, risk: float) -> int | None:
    """Return how many positive draws like these would pass the test, or None if none would."""

    def passes(n: int) -> bool:
        return bool(evidence.times(n / n_draws).p_value(target) <= risk)

    if not passes(_MOST_DRAWS):
        return None
    return bisect_left(range(_MOST_DRAWS), True, lo=n_draws + 1, key=passes)
