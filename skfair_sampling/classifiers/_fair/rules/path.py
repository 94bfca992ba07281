"""Rules from the model's own decisions to parity, each judged on rows it was not tuned on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling.classifiers._fair.rules.finder import RuleFinder
from skfair_sampling.classifiers._fair.rules.problem import RuleProblem
from skfair_sampling.classifiers._parity.criterion import ROUNDING, Criterion
from skfair_sampling.classifiers._parity.rates import Rates
from skfair_sampling.model_selection._inner import Split

_STRENGTHS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1.0)
_INSIDE_AIM = (1.0, 0.9, 0.75, 0.5)  # limits to try, as shares of the one that is aimed at


class Point(NamedTuple):
    """What one limit gave out of fold, over all the problems."""

    limit: float
    disparity: float  # NaN if no two groups have enough rows
    accuracy: float
    rates: Rates  # the problems' columns, side by side
    shares: list[FloatArray]  # of the classes, for each problem
    is_final: bool = False  # whether the rates are the final model's, on its training rows


def measure(problems: list[RuleProblem], decisions: list[IntArray], limit: float) -> Point:
    """Sum up the decisions that a limit led to, which are one array for each problem."""
    pairs = list(zip(problems, decisions, strict=True))
    rates = Rates.side_by_side([problem.rates(decided) for problem, decided in pairs])
    right = sum(problem.known_weights @ (decided == problem.truth) for problem, decided in pairs)
    accuracy = ratio(right, sum(problem.known_weights.sum() for problem in problems))
    shares = [problem.shares(decided) for problem, decided in pairs]
    return Point(limit, problems[0].criterion.disparity(rates), float(accuracy), rates, shares)


def trace(
    problems: list[RuleProblem],
    folds: list[Split],
    finder_for: Callable[[RuleProblem], RuleFinder],
    aim: float | None,
) -> list[Point]:
    """Judge ever tighter limits, by tuning on each fold's training rows and deciding the rest.

    Parameters
    ----------
    problems : list of RuleProblem
        One for each label.
    folds : list of (ndarray, ndarray)
        They split the problems' rows.
    finder_for : callable
        It gives the rules for some of a problem's rows.
    aim : float or None
        A limit to try, with a few inside it. None tries nothing.

    Returns
    -------
    list of Point
        The first is the model's own decisions, with a limit of infinity.
    """
    finders = [[finder_for(problem.take(train)) for train, _ in folds] for problem in problems]
    tested = [[problem.evidence.take(test) for _, test in folds] for problem in problems]

    def judge(limit: float) -> Point:
        decisions = [np.empty_like(problem.truth) for problem in problems]
        for label, decided in enumerate(decisions):
            for fold, (_, test) in enumerate(folds):
                decided[test] = finders[label][fold].rule(limit).decide(tested[label][fold])
        return measure(problems, decisions, limit)

    untreated = judge(np.inf)
    if aim is None:
        return [untreated]
    limits = {untreated.disparity * (1 - strength) for strength in _STRENGTHS}
    limits |= {aim * share for share in _INSIDE_AIM}
    tighter = [limit for limit in limits if limit < untreated.disparity]
    return [untreated, *map(judge, sorted(tighter, reverse=True))]


def choose(points: list[Point], criterion: Criterion, aim: float) -> Point:
    """Return the loosest point within `aim` that meets the target, or else the best there is."""
    aimed = [point for point in points if point.limit <= aim]
    for point in aimed:
        if point.disparity <= criterion.limit + ROUNDING:
            return point
    if not aimed:
        return points[0]
    # A looser limit is taken only for a real fault in the tight ones, since chance alone
    # can make it look fairer.
    best = min(aimed, key=lambda point: point.disparity)
    is_faulty = criterion.is_biased(best.rates)
    return min(points, key=lambda point: point.disparity) if is_faulty else best
