"""A threshold for each group: the fair rule where groups are known and one class is favourable.

A *rule* turns each row's `Evidence` into a class, and is tuned on a `RuleProblem`. This module has
those two, the rules that leave a model as it is, and the search for thresholds. The rules that
are blind, or constrain several classes, are in `_prices`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.rates import RATES, row_kinds
from skfair_sampling._core.scores import between, top_threshold
from skfair_sampling._core.statistics import Sample
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._criteria import Criterion, Rates, shrink

UNKNOWN = -1  # in place of the class of a row whose label is not known

_MOST_THRESHOLDS = 4096
_HEIGHTS = 1000  # windows for one rate
_HEIGHTS_OF_TWO = 200, 12  # for two rates: windows for the first, and for the second at each
# More groups than this get fewer windows, since the widest gap among them is mostly chance.
_MANY_GROUPS, _HEIGHTS_OF_MANY = 40, (40, 8)
_ROOM_FOR_TWO = 0, 0.01, 0.03
# Tied scores, or two rates at once, can put a limit out of reach. A unit of disparity over
# the limit is then worth this much accuracy.
_COST_OF_EXCESS = 2.0
# Likewise for missing the share to select. Only a firm share comes before the limit.
_COST_OF_FIRM_SHARE, _COST_OF_SHARE = 20.0, 1.0
_SHARE_TOLERANCE = 0.002


class Evidence(NamedTuple):
    """All that a rule may read of some rows. What it does not need is None."""

    scores: FloatArray  # (n_rows, n_columns), as the model gives them
    group: Any  # (n_rows,): each row's sensitive group, unless the rule is blind
    decisions: Any = None  # the model's own: (n_rows,) classes, or a 0/1 matrix of labels
    inferred: Any = None  # for a blind rule, the output of the model of the groups
    # What a rule of prices reads, which `Beliefs` works out from the above.
    chances: Any = None
    memberships: Any = None

    def of_label(self, label: int, are_probabilities: bool) -> Self:
        """Return the evidence for one column of a matrix of labels, as the classes no and yes."""
        yes = self.scores[:, label]
        decisions = None if self.decisions is None else self.decisions[:, label]
        scores = np.column_stack([are_probabilities - yes, yes])
        return self._replace(scores=scores, decisions=decisions)

    def take(self, rows: IntArray) -> "Evidence":
        """Return the evidence of some of the rows. `inferred` has served once there are chances."""
        group, decisions, chances = (
            None if values is None else values[rows]
            for values in (self.group, self.decisions, self.chances)
        )
        memberships = self.memberships and [matrix[rows] for matrix in self.memberships]
        return Evidence(self.scores[rows], group, decisions, None, chances, memberships)


@dataclass(frozen=True)
class RuleProblem:
    """Held-out rows with their classes and groups. One label is a problem of two classes."""

    evidence: Evidence
    truth: IntArray  # (n_rows,): the column of each row's class, or UNKNOWN
    sample: Sample  # the groups are known in tuning, even if the rule is blind
    constrained: list[int]  # the classes whose rates must agree: the favourable one, or all
    criterion: Criterion
    attributes: tuple[IntArray, ...] = ()  # as in `KnownGroups`
    keeps_shares: bool = False  # whether each class is to be given as often as the model gives it

    def take(self, rows: IntArray) -> Self:
        """Return the same problem on some of its rows."""
        evidence, sample = self.evidence.take(rows), self.sample.only(rows)
        return replace(self, evidence=evidence, truth=self.truth[rows], sample=sample)

    @cached_property
    def weights(self) -> FloatArray:
        """The weight of each row."""
        return np.ones(len(self.truth)) if self.sample.weights is None else self.sample.weights

    @cached_property
    def known_weights(self) -> FloatArray:
        """The weights, with 0 for each row whose class is not known."""
        return self.weights * (self.truth != UNKNOWN)

    @property
    def compared(self) -> list[tuple[int, str]]:
        """The class and the name of each rate that is compared between groups."""
        return [(column, name) for column in self.constrained for name in self.criterion.rates]

    @cached_property
    def counted(self) -> list[FloatArray]:
        """For each of `compared`, the weight of every row in its denominator."""
        return [
            self.weights * np.isin(self._kinds(column, np.False_), RATES[name].among)
            for column, name in self.compared
        ]

    def _kinds(self, column: int, selected: Any) -> IntArray:
        return row_kinds(self.truth == column, selected, self.truth == UNKNOWN)

    def rates(self, decisions: IntArray) -> Rates:
        """Measure the rates that some decisions give, with a column for each of `compared`."""
        kinds = [self._kinds(column, decisions == column) for column in self.constrained]
        return Rates.measure(self.sample, kinds, self.criterion.rates, self.attributes)

    def by_group(self, amounts: list[FloatArray]) -> FloatArray:
        """Sum each array of amounts by the rows' true groups, into (n_arrays, n_groups)."""
        return np.array([np.bincount(self.sample.group, a, self.sample.n_groups) for a in amounts])

    def shares(self, decisions: IntArray) -> FloatArray:
        """Return the share of the rows that gets each class."""
        n_classes = self.evidence.scores.shape[1]
        return np.bincount(decisions, self.weights, n_classes) / self.weights.sum()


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

    @classmethod
    def for_share(cls, problem: RuleProblem, share: float) -> Self:
        """Return the one threshold for all groups that selects this share of a problem's rows."""
        lead, _ = lead_of(problem.evidence.scores, problem.constrained[0])
        return cls(problem.constrained[0], np.array([top_threshold(lead, share, problem.weights)]))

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


@dataclass(frozen=True)
class MostLikely(Stored):
    """Give each row the class with its highest score."""

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        return evidence.scores.argmax(axis=1)

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return each row's distance from a tie."""
        scores = evidence.scores
        lead, _ = lead_of(scores, column)
        return lead - scores.mean(axis=1) if scores.shape[1] == 2 else lead


@dataclass(frozen=True)
class ModelDecisions(Stored):
    """Keep what the model's own ``predict`` gives, which need not follow its highest score."""

    nearest: MostLikely | Cutoffs  # the rule on the scores that comes nearest to those decisions

    @classmethod
    def of(cls, problem: RuleProblem) -> Self:
        """Find where the model draws its line, from its decisions in `problem`."""
        evidence, column = problem.evidence, problem.constrained[0]
        follows = np.array_equal(evidence.decisions, MostLikely().decide(evidence))
        if follows or len(problem.constrained) > 1:
            return cls(MostLikely())
        return cls(Cutoffs.for_share(problem, problem.shares(evidence.decisions)[column]))

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        return evidence.decisions

    def margin(self, evidence: Evidence, column: int) -> FloatArray:
        """Return each row's distance from the model's line, on the side of its decision."""
        distance = np.abs(self.nearest.margin(evidence, column))
        return np.where(evidence.decisions == column, distance, -distance)


class CutoffSearch:
    """Finds the most accurate `Cutoffs` for any limit on the disparity.

    Every rate falls as the threshold rises. So once a window is fixed for all groups' rates to lie
    in, each group has one run of thresholds that keep it there, and its best is the one nearest to
    the best threshold overall. The search tries windows at every height.

    Parameters
    ----------
    problem : RuleProblem
        It constrains one class.
    levels, trust
        As `Rates` gives them. They say how much a group's own rows count in its rates.
    """

    def __init__(self, problem: RuleProblem, levels: list[IntArray], trust: FloatArray) -> None:
        self.column, self.criterion = problem.constrained[0], problem.criterion
        lead, rival = lead_of(problem.evidence.scores, self.column)
        weights = problem.weights / problem.weights.sum()
        group, n_groups = problem.sample.group, problem.sample.n_groups
        self.thresholds = _candidates(lead, group)
        passed = np.searchsorted(self.thresholds, lead, side="right")
        width = len(self.thresholds) + 1

        def selected(amounts: FloatArray) -> FloatArray:
            """Sum over the rows that reach each threshold, into (n_groups, n_thresholds)."""
            cells = np.bincount(group * width + passed, amounts, n_groups * width)
            return cells.reshape(-1, width)[:, :0:-1].cumsum(axis=1)[:, ::-1]

        # Selecting a row gains 1 if it is of the class, and loses 1 if it is of the rival.
        gains = 1.0 * (problem.truth == self.column) - (problem.truth == rival)
        self.gain = selected(weights * _rising_mean(passed, gains, problem.known_weights))
        self.best = int(np.argmax(self.gain.sum(axis=0)))
        self.share = selected(weights)
        self.rates = []
        for rate, counted in enumerate(map(selected, problem.counted)):
            totals = counted[:, 0]
            if totals.any():
                own = counted / np.where(totals > 0, totals, 1)[:, None]
                shrunk = shrink(own, totals, levels, trust[..., rate])
                self.rates.append(np.minimum.accumulate(shrunk, axis=1))

    def solve(self, limit: float, shares: dict[int, float], *, is_firm: bool = True) -> Cutoffs:
        """Return the best rule whose disparity is within `limit`, or else nearest to it.

        `shares` has the share of the rows to give each class, and is empty for the most accurate.
        If the limit and the share cannot both be met, `is_firm` says that the share comes first.
        """
        # One rate can nearly always be matched. With two, the nearest rule may need more room.
        rooms = _ROOM_FOR_TWO if len(self.rates) > 1 else [0]
        lowest, highest = np.concatenate([self._runs(limit + room) for room in rooms], axis=2)
        groups, common = np.arange(len(self.gain))[:, None], np.array(self.best)
        if shares:
            common = self._common_threshold(lowest, highest, shares[self.column])
        picks = np.clip(common, lowest, highest)  # (n_groups, n_windows)
        disparity = np.max([self.criterion.disparities(r[groups, picks]) for r in self.rates], 0)
        worth = self.gain[groups, picks].sum(axis=0)
        worth -= _COST_OF_EXCESS * np.maximum(disparity - limit, 0)
        if shares:
            miss = np.abs(self.share[groups, picks].sum(axis=0) - shares[self.column])
            cost = _COST_OF_FIRM_SHARE if is_firm else _COST_OF_SHARE
            worth -= cost * np.maximum(miss - _SHARE_TOLERANCE, 0)
        return Cutoffs(self.column, self.thresholds[picks[:, np.argmax(worth)]])

    def _runs(self, limit: float) -> tuple[IntArray, IntArray]:
        """Return each group's first and last threshold in each window: (n_groups, n_windows)."""
        of_first, steps = _HEIGHTS_OF_MANY if len(self.gain) > _MANY_GROUPS else _HEIGHTS_OF_TWO
        n_heights = _HEIGHTS if len(self.rates) == 1 else of_first
        tops = np.linspace(0, 1, n_heights + 1) ** 2  # closer together where rates are low
        lowest, highest = self._run_within(self.rates[0], tops, limit)
        if len(self.rates) == 1:
            return lowest, highest
        # For the second rate, try only the heights that some group can be at.
        second = self.rates[1]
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


def _candidates(lead: FloatArray, group: IntArray) -> FloatArray:
    """Return rising thresholds, from one that selects any row to one that selects none."""
    thresholds = between(lead)
    if len(thresholds) > _MOST_THRESHOLDS:
        # Quantiles in which every group weighs the same, so that a small one is well covered.
        order = np.argsort(lead)
        passed = np.cumsum(1 / np.bincount(group)[group[order]])
        rows = order[np.searchsorted(passed, np.linspace(0, passed[-1], _MOST_THRESHOLDS))]
        thresholds = thresholds[np.unique(np.searchsorted(thresholds, lead[rows], "right") - 1)]
    return np.concatenate([[-np.inf], thresholds[1:], [np.inf]])


def _rising_mean(step: IntArray, values: FloatArray, weights: FloatArray) -> FloatArray:
    """Replace each row's value by the mean at its step, made to rise with the step."""
    totals, sums = np.bincount(step, weights), np.bincount(step, weights * values)
    there = np.flatnonzero(totals > 0)
    if not len(there):
        return np.zeros(len(step))
    means = isotonic_regression(sums[there] / totals[there], weights=totals[there]).x
    return np.interp(np.arange(len(totals)), there, means)[step]
