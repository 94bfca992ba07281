"""Rules from the model's own decisions to parity, each judged on rows it was not tuned on."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._criterion import (
    NEGLIGIBLE,
    ROUNDING,
    Criterion,
    differ_beyond_noise,
)
from skfair_sampling.classifiers._fair.rules.cutoffs import Cutoffs, CutoffSearch, lead_of
from skfair_sampling.classifiers._fair.rules.prices import PriceSearch
from skfair_sampling.classifiers._fair.rules.problem import Evidence, Problem, Rates, Rule, trust
from skfair_sampling.metrics._decisions import top_threshold
from skfair_sampling.model_selection._inner import Split

_STRENGTHS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1.0)
_INSIDE_TARGET = (1.0, 0.9, 0.75, 0.5)  # limits to try, as shares of the one that was set
# A rule is hollow if it sets fewer rows apart than this share of what the model does.
_HOLLOW = 0.25


@dataclass(frozen=True)
class MostLikely(Stored):
    """The model's own decisions."""

    def decide(self, evidence: Evidence) -> IntArray:
        """Return each row's class."""
        return evidence.scores.argmax(axis=1)


class Tuner:
    """Finds one problem's rule for any limit on the disparity.

    `sizes` says how many rows are behind each rate, if the problem has some rows twice.
    """

    def __init__(
        self, problem: Problem, selection_rate: float | None, sizes: FloatArray | None = None
    ) -> None:
        self.problem, self.selection_rate = problem, selection_rate
        self.sizes = problem.sizes if sizes is None else sizes
        self.untreated: Rule = MostLikely() if selection_rate is None else self._top(selection_rate)
        decisions = self.untreated.decide(problem.evidence)
        rates = self._rates(decisions)
        self.disparity = _disparity(rates, problem.criterion)
        self.trust, self.shares = trust(rates), class_shares(problem, decisions)

    def _top(self, share: float) -> Cutoffs:
        """Return the one threshold for all groups that selects this share of the rows."""
        column = self.problem.held[0]
        lead, _ = lead_of(self.problem.evidence.scores, column)
        return Cutoffs(column, np.array([top_threshold(lead, share, self.problem.weights)]))

    def _rates(self, decisions: IntArray) -> Rates:
        return Rates(self.problem.rates(decisions).values, self.sizes)

    @cached_property
    def _search(self) -> CutoffSearch | PriceSearch:
        problem = self.problem
        # If the model selects few rows, its decisions hide how much the groups differ.
        base_rate = class_shares(problem, problem.truth)[problem.held[0]]
        wider = trust(self._rates(self._top(base_rate).decide(problem.evidence)))
        search = CutoffSearch if problem.evidence.chances is None else PriceSearch
        return search(problem, np.maximum(self.trust, wider))

    def rule(self, limit: float) -> Rule:
        """Return the most accurate rule within `limit`, or the model's own if that will do."""
        if not (self.disparity > limit and self.trust.any()):
            return self.untreated
        problem, rule = self.problem, self._search.solve(limit, self.selection_rate)
        if self.selection_rate is None and len(problem.held) == 1:
            # Turning nearly everyone down is fair, and accurate if the class is rare, but
            # of no use. Select as many as the model does instead.
            shares = class_shares(problem, rule.decide(problem.evidence))
            if is_hollow(shares, self.shares):
                return self._search.solve(limit, self.shares[problem.held[0]])
        return rule


def class_shares(problem: Problem, decisions: IntArray) -> FloatArray:
    """Return the share of the rows that gets each class."""
    n_classes = problem.evidence.scores.shape[1]
    return np.bincount(decisions, problem.weights, n_classes) / problem.weights.sum()


def is_hollow(shares: FloatArray, untreated: FloatArray) -> bool:
    """Tell whether decisions with these shares of the classes are all, or nearly all, alike."""
    return bool(1 - shares.max() <= _HOLLOW * (1 - untreated.max()) + ROUNDING)


def _disparity(rates: Rates, criterion: Criterion) -> float:
    return float(np.fmax.reduce(criterion.disparities(rates.reliable)))


class Point(NamedTuple):
    """What one limit gave out of fold, over all the problems."""

    limit: float
    disparity: float  # NaN if no two groups have enough rows
    accuracy: float
    rates: Rates  # the problems' columns, side by side
    shares: list[FloatArray]  # of the classes, for each problem
    is_final: bool = False  # whether the rates are the final model's, on its training rows

    @property
    def is_biased(self) -> bool:
        """Whether the disparity is both large enough to matter and beyond noise."""
        reliable, sizes = self.rates.reliable, self.rates.sizes
        return self.disparity > NEGLIGIBLE and differ_beyond_noise(reliable, sizes)


def measure(problems: list[Problem], decisions: list[IntArray], limit: float) -> Point:
    """Sum up the decisions that a limit led to, which are one array for each problem."""
    pairs = list(zip(problems, decisions, strict=True))
    rates = Rates(
        *map(np.hstack, zip(*(problem.rates(own) for problem, own in pairs), strict=True))
    )
    accuracy = np.mean(
        [np.average(own == problem.truth, weights=problem.weights) for problem, own in pairs]
    )
    shares = [class_shares(problem, own) for problem, own in pairs]
    return Point(limit, _disparity(rates, problems[0].criterion), float(accuracy), rates, shares)


def trace(
    problems: list[Problem], folds: list[Split], selection_rate: float | None, *, treat: bool = True
) -> list[Point]:
    """Judge ever tighter limits, by tuning on each fold's training rows and deciding the rest.

    The first point is the model's own decisions, with a limit of infinity. Without `treat`,
    it is the only one.
    """
    criterion = problems[0].criterion
    tuners = [[Tuner(own.take(train), selection_rate) for train, _ in folds] for own in problems]
    tested = [[own.evidence.take(test) for _, test in folds] for own in problems]

    def judge(limit: float) -> Point:
        decisions = [np.empty_like(problem.truth) for problem in problems]
        for own, own_tuners, own_evidence in zip(decisions, tuners, tested, strict=True):
            for tuner, evidence, (_, test) in zip(own_tuners, own_evidence, folds, strict=True):
                own[test] = tuner.rule(limit).decide(evidence)
        return measure(problems, decisions, limit)

    untreated = judge(np.inf)
    limits = {untreated.disparity * (1 - strength) for strength in _STRENGTHS}
    limits |= {criterion.limit * share for share in _INSIDE_TARGET}
    tighter = [limit for limit in limits if treat and limit < untreated.disparity]
    return [untreated, *map(judge, sorted(tighter, reverse=True))]


def choose(points: list[Point], criterion: Criterion) -> Point:
    """Return the loosest point that meets the target, or else the best that can be had."""
    aimed = [point for point in points[1:] if point.limit <= criterion.limit]
    for point in [points[0], *aimed]:
        if point.disparity <= criterion.limit + ROUNDING:
            return point
    if not aimed:
        return points[0]
    # A looser limit is taken only for a real fault in the tight ones, since chance alone
    # can make it look fairer.
    best = min(aimed, key=lambda point: point.disparity)
    return min(points, key=lambda point: point.disparity) if best.is_biased else best
