"""A threshold for each group, for a rule that knows the group and has one favourable class.

Every rate falls as the threshold rises. So once a window is fixed for all groups' rates
to lie in, each group has one run of thresholds that keep it there, and its best is the
one nearest to the best threshold overall. The search tries windows at every height.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._fair.rules.problem import Evidence, RuleProblem
from skfair_sampling.classifiers._threshold_search import between
from skfair_sampling.metrics._decisions import top_threshold

_MOST_THRESHOLDS = 4096
_HEIGHTS = 1000  # windows for one rate
_HEIGHTS_OF_TWO = 200, 12  # for two rates: windows for the first, and for the second at each
_ROOM_FOR_TWO = 0, 0.01, 0.03
# Tied scores, or two rates at once, can put a limit out of reach. A unit of disparity over
# the limit is then worth this much accuracy.
_COST_OF_EXCESS = 2.0
_COST_OF_WRONG_SHARE = 20.0  # likewise for missing the selection rate, which comes first
_SHARE_TOLERANCE = 0.002


def lead_of(scores: FloatArray, column: int) -> tuple[FloatArray, IntArray]:
    """Return what a threshold is compared with, and each row's class if it falls short.

    That is the score of the class `column`. With more than two classes, the score of the
    best other class is taken off it.
    """
    if scores.shape[1] == 2:
        return scores[:, column], np.full(len(scores), 1 - column)
    others = scores.copy()
    others[:, column] = -np.inf
    rival = others.argmax(axis=1)
    return scores[:, column] - scores[np.arange(len(scores)), rival], rival


@dataclass(frozen=True)
class Cutoffs(Stored):
    """Give the class `column` to the rows that reach their group's threshold."""

    column: int
    thresholds: FloatArray  # (n_groups,), or (1,) for one that all groups share

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        lead, rival = lead_of(evidence.scores, self.column)
        return np.where(lead >= self._threshold_of_row(evidence), self.column, rival)

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return each row's distance above its threshold, which is below for the other class."""
        above = lead_of(evidence.scores, self.column)[0] - self._threshold_of_row(evidence)
        return above if column == self.column else -above

    def _threshold_of_row(self, evidence: Evidence) -> FloatArray:
        return self.thresholds[evidence.group] if len(self.thresholds) > 1 else self.thresholds


def top_cutoff(problem: RuleProblem, share: float) -> Cutoffs:
    """Return the one threshold for all groups that selects this share of a problem's rows."""
    lead, _ = lead_of(problem.evidence.scores, problem.held[0])
    return Cutoffs(problem.held[0], np.array([top_threshold(lead, share, problem.weights)]))


class CutoffSearch:
    """The most accurate `Cutoffs` for any limit on the disparity.

    Parameters
    ----------
    problem : RuleProblem
        It holds one class.
    trust : ndarray of shape (n_groups, n_rates)
        The weight of a group's own rows in its rates. All rows together make up the rest.
    """

    def __init__(self, problem: RuleProblem, trust: FloatArray) -> None:
        self.column, self.criterion = problem.held[0], problem.criterion
        lead, rival = lead_of(problem.evidence.scores, self.column)
        weights = problem.weights / problem.weights.sum()
        self.group, self.n_groups = problem.population.group, problem.population.n_groups
        order = np.argsort(lead)
        self.thresholds = _candidates(lead[order], self.group[order], self.n_groups)
        passed = np.searchsorted(self.thresholds, lead, side="right")
        # Selecting a row gains 1 if it is of the class, and loses 1 if it is of the rival.
        gains = 1.0 * (problem.truth == self.column) - (problem.truth == rival)
        expected = _rising_mean(passed, gains, problem.known_weights)
        self.gain = self._selected(passed, weights * expected)
        self.best = int(np.argmax(self.gain.sum(axis=0)))
        self.share = self._selected(passed, weights)
        self.rates = [
            _blend(self._selected(passed, counted), trusted)
            for counted, trusted in zip(problem.counted, trust.T, strict=True)
            if counted.any()
        ]

    def _selected(self, passed: IntArray, amounts: FloatArray) -> FloatArray:
        """Sum over the rows that reach each threshold, into (n_groups, n_thresholds).

        `passed` is the number of thresholds that each row reaches.
        """
        width = len(self.thresholds) + 1
        cells = np.bincount(self.group * width + passed, amounts, self.n_groups * width)
        return cells.reshape(-1, width)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    def solve(self, limit: float, selection_rate: float | None = None) -> Cutoffs:
        """Return the best rule whose disparity is within `limit`, or else nearest to it."""
        # One rate can nearly always be matched. With two, the nearest rule may need more room.
        runs = [
            self._runs(limit + room)
            for room in _ROOM_FOR_TWO[: 1 if len(self.rates) == 1 else None]
        ]
        lowest, highest = map(np.hstack, zip(*runs, strict=True))
        groups, common = np.arange(len(self.gain))[:, None], np.array(self.best)
        if selection_rate is not None:
            common = self._common_threshold(lowest, highest, selection_rate)
        picks = np.clip(common, lowest, highest)  # (n_groups, n_windows)
        disparity = np.max([self.criterion.disparities(r[groups, picks]) for r in self.rates], 0)
        worth = self.gain[groups, picks].sum(axis=0)
        worth -= _COST_OF_EXCESS * np.maximum(disparity - limit, 0)
        if selection_rate is not None:
            miss = np.abs(self.share[groups, picks].sum(axis=0) - selection_rate)
            worth -= _COST_OF_WRONG_SHARE * np.maximum(miss - _SHARE_TOLERANCE, 0)
        return Cutoffs(self.column, self.thresholds[picks[:, np.argmax(worth)]])

    def _runs(self, limit: float) -> tuple[IntArray, IntArray]:
        """Return each group's first and last threshold in each window: (n_groups, n_windows)."""
        n_heights = _HEIGHTS if len(self.rates) == 1 else _HEIGHTS_OF_TWO[0]
        tops = np.linspace(0, 1, n_heights + 1) ** 2  # closer together where rates are low
        lowest, highest = self._run_within(self.rates[0], tops, limit)
        if len(self.rates) == 1:
            return lowest, highest
        # For the second rate, try only the heights that some group can be at.
        second, steps = self.rates[1], _HEIGHTS_OF_TWO[1]
        reach = np.take_along_axis(second, lowest, 1), np.take_along_axis(second, highest, 1)
        tops = np.linspace(reach[1].min(axis=0), reach[0].max(axis=0), steps).ravel()
        low, high = self._run_within(second, tops, limit)
        lowest, highest = np.tile(lowest, steps), np.tile(highest, steps)
        return np.clip(low, lowest, highest), np.clip(high, lowest, highest)

    def _run_within(
        self, rates: FloatArray, tops: FloatArray, limit: float
    ) -> tuple[IntArray, IntArray]:
        """Return each group's first and last threshold that keep one rate in each window.

        `rates` has the shape (n_groups, n_thresholds), and a window reaches from one of `tops` down
        by `limit`. A group that steps over a window gets its nearest threshold.
        """
        bottoms = tops * (1 - limit) if self.criterion.is_ratio else tops - limit
        lowest = np.array([np.searchsorted(-curve, -tops) for curve in rates])
        highest = np.array([np.searchsorted(-curve, -bottoms, "right") - 1 for curve in rates])
        last = rates.shape[1] - 1
        lowest, highest = np.clip(lowest, 0, last), np.clip(highest, 0, last)
        below = bottoms - np.take_along_axis(rates, lowest, 1)
        above = np.take_along_axis(rates, highest, 1) - tops
        nearest = np.where(below < above, lowest, highest)
        empty = lowest > highest
        return np.where(empty, nearest, lowest), np.where(empty, nearest, highest)

    def _common_threshold(self, lowest: IntArray, highest: IntArray, share: float) -> IntArray:
        """Find by bisection, for each window, the threshold that selects nearest to `share`."""
        groups = np.arange(len(lowest))[:, None]

        def excess(common: IntArray) -> FloatArray:
            return self.share[groups, np.clip(common, lowest, highest)].sum(axis=0) - share

        low, high = lowest.min(axis=0), highest.max(axis=0)
        while np.any(high - low > 1):
            middle = (low + high) // 2
            too_many = excess(middle) > 0
            low, high = np.where(too_many, middle, low), np.where(too_many, high, middle)
        return np.where(np.abs(excess(low)) < np.abs(excess(high)), low, high)


def _candidates(sorted_leads: FloatArray, group: IntArray, n_groups: int) -> FloatArray:
    """Return rising thresholds, from one that selects any row to one that selects none."""
    thresholds = between(sorted_leads)
    if len(thresholds) > _MOST_THRESHOLDS:
        # Quantiles in which every group weighs the same, so that a small one is well covered.
        passed = np.cumsum(1 / np.bincount(group, minlength=n_groups)[group])
        rows = np.searchsorted(passed, np.linspace(0, passed[-1], _MOST_THRESHOLDS))
        kept = np.searchsorted(thresholds, sorted_leads[rows], side="right") - 1
        thresholds = thresholds[np.unique(kept)]
    return np.concatenate([[-np.inf], thresholds[1:], [np.inf]])


def _rising_mean(step: IntArray, values: FloatArray, weights: FloatArray) -> FloatArray:
    """Replace each row's value by the mean at its step, made to rise with the step."""
    totals, sums = np.bincount(step, weights), np.bincount(step, weights * values)
    there = np.flatnonzero(totals > 0)
    if not len(there):
        return np.zeros(len(step))
    means = isotonic_regression(sums[there] / totals[there], weights=totals[there]).x
    return np.interp(np.arange(len(totals)), there, means)[step]


def _blend(selected: FloatArray, trust: FloatArray) -> FloatArray:
    """Turn selected weights into rates, each pulled towards the rate of all rows."""
    totals = selected[:, :1]
    rates, overall = selected / np.where(totals > 0, totals, 1), selected.sum(0) / totals.sum()
    return trust[:, None] * rates + (1 - trust[:, None]) * overall
