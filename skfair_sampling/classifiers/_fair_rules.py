"""Tune fair rules on held-out scores, and measure what they reach.

`tune_rules` tries ever tighter limits on the disparity. It judges each by cross-validation over
the held-out rows, picks the loosest that meets the target, and tunes for it on all of them.

The scores come from the folds' models, but the rules will meet the final model, whose scores are
spread a little differently. Its scores of its own training rows show that, though flattered by
its having seen them. So they count for as much as the model is free of overfitting.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray, ratio
from skfair_sampling._core.scores import gives_probabilities
from skfair_sampling._core.statistics import Sample
from skfair_sampling._core.stored import Stored
from skfair_sampling.classifiers._criteria import ROUNDING, Criterion, Rates
from skfair_sampling.classifiers._group_thresholds import (
    UNKNOWN,
    Cutoffs,
    CutoffSearch,
    Evidence,
    ModelDecisions,
    MostLikely,
    RuleProblem,
    lead_of,
)
from skfair_sampling.classifiers._held_out import Scored, known_labels
from skfair_sampling.classifiers._prices import (
    Beliefs,
    Calibration,
    Prices,
    PriceSearch,
    as_inputs,
)
from skfair_sampling.model_selection._inner import Split

Rule = Cutoffs | Prices | ModelDecisions | MostLikely

_STRENGTHS = (0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 1.0)  # shares of the model's disparity to remove
_INSIDE_AIM = (1.0, 0.9, 0.75, 0.5)  # further limits to try, as shares of the one that is aimed at
_MOST_STEPS = 20  # in tightening a limit until it can be promised
# A rule is degenerate if it sets fewer rows apart than this share of what the model does.
_DEGENERATE = 0.25
# A model has an operating point of its own if a class's share is off by this many standard
# deviations of one row, which is .02 for a share of a half, and by this many standard errors.
_OWN_SHARE, _OWN_SHARE_ERRORS = 0.04, 2

# The final model's scores count for nothing if seeing the rows takes away this share of the
# ranking errors. Rates that depend on the rows' classes are flattered sooner than selection rates.
_OVERFITTED, _OVERFITTED_BY_CLASS = 0.8, 0.4
# From this weight, the final model decides its training rows much as it will new ones.
_REPRESENTATIVE = 0.5
# A rule that is tuned on the folds' models meets the final one unseen. That adds this multiple of
# a rate's sampling variance to its error on new rows, as measured on simulated data.
_UNSEEN_MODEL = 1.0
_LARGE_TIE = 0.05  # the share of rows with one score, from which the scores are coarse
_DRIFT, _DRIFT_ERRORS = 0.03, 3  # a real shift in a rate is this large, and this many errors
_OTHER_SHARE = 0.1  # a change in a class's share of the decisions that the report must show


class Point(NamedTuple):
    """What one limit on the disparity gave out of fold, over all the labels."""

    limit: float  # infinity for the model's own decisions
    disparity: float  # NaN if no two groups have enough rows
    accuracy: float
    rates: Rates  # the labels' columns, side by side
    shares: list[FloatArray]  # of the classes, for each label
    is_final: bool = False  # whether the rates are the final model's, on its training rows


class Promise(NamedTuple):
    """A limit to tune for, and the confidence bound that it gives for the least certain label."""

    limit: float
    bound: float  # the disparity that new rows stay within
    is_kept: bool  # whether that meets the target, or there is no rate to hold to it
    rates: Rates  # what the bound rests on
    variance: float  # as in `Criterion.bound`


@dataclass(frozen=True)
class Decider(Stored):
    """Turns a model's scores into decisions, with a rule for y's classes or for each label."""

    rules: dict[int, Rule]  # by label; a vector of classes has one, under 0
    beliefs: dict[int, Beliefs]  # likewise, for the rules that read them
    is_matrix: bool
    are_probabilities: bool
    n_columns: int

    @property
    def reads_decisions(self) -> bool:
        """Whether some rule keeps the model's own decisions."""
        return any(isinstance(rule, ModelDecisions) for rule in self.rules.values())

    def split(self, evidence: Evidence) -> Iterator[Evidence]:
        """Yield the evidence for each label, or for the one vector of classes."""
        for key in range(self.n_columns if self.is_matrix else 1):
            own = evidence.of_label(key, self.are_probabilities) if self.is_matrix else evidence
            yield self.beliefs[key].add_to(own) if key in self.beliefs else own

    def decide(self, evidence: Evidence) -> IntArray:
        """Return a column of 0 or 1 for each label, or one with the positions of the classes."""
        parts = enumerate(self.split(evidence))
        return np.column_stack(
            [self.rules.get(key, MostLikely()).decide(own) for key, own in parts]
        )

    def margins(self, evidence: Evidence, classes: list[int]) -> FloatArray:
        """Return each row's distance above the cut-off of each of `classes`, for each label."""
        columns = []
        for key, own in enumerate(self.split(evidence)):
            rule = self.rules.get(key, MostLikely())
            decided = rule.decide(own)
            for column in classes:
                margin = rule.margin(own, column)
                # A row that ties with the cut-off, and is refused, is just below it.
                below = np.minimum(margin, -np.finfo(float).tiny)
                columns.append(np.where(decided == column, np.maximum(margin, 0), below))
        return np.column_stack(columns)

    def thresholds(self, n_groups: int) -> FloatArray:
        """Return each group's threshold, and each label's, unless the rules are `Prices`."""
        two_classes = self.is_matrix or self.n_columns == 2
        usual = 0.5 if two_classes and self.are_probabilities else 0.0
        found = np.full((n_groups, self.n_columns if self.is_matrix else 1), usual)
        for key, rule in self.rules.items():
            cutoffs = rule.nearest if isinstance(rule, ModelDecisions) else rule
            if isinstance(cutoffs, Cutoffs):
                found[:, key] = cutoffs.thresholds
        return found if self.is_matrix else found[:, 0]


def pose_problems(
    scored: Scored,
    held_out: Evidence,
    sample: Sample,
    attributes: tuple[IntArray, ...],
    constrained: list[int],
    criterion: Criterion,
) -> tuple[Decider, dict[int, RuleProblem]]:
    """Return a decider that keeps the model's own decisions, and the problems to make fair.

    There is a problem for each `constrained` label, or one under 0 for a vector of classes. The
    other arguments are as in `RuleProblem`.
    """
    is_matrix, are_probabilities = scored.labels.is_matrix, gives_probabilities(scored.estimator)
    decider = Decider({}, {}, is_matrix, are_probabilities, len(scored.labels.names))
    truth = scored.truth.astype(np.intp) if is_matrix else scored.truth.argmax(1)[:, None]
    if (known := known_labels(scored.labels)) is not None:
        truth[~known] = UNKNOWN
    problems = {}
    for key, evidence in enumerate(decider.split(held_out)):
        problem = RuleProblem(
            evidence,
            np.ascontiguousarray(truth[:, key]),
            sample,
            [1] if is_matrix else constrained,
            criterion,
            attributes,
        )
        if is_matrix and key not in constrained:
            decider.rules[key] = ModelDecisions.of(problem)
        else:
            problems[key] = problem
    return decider, problems


def tune_rules(
    decider: Decider,
    problems: dict[int, RuleProblem],
    folds: list[Split],
    selection_rate: float | None,
    final: Evidence | None,
) -> tuple[list[Point], Point, Promise | None]:
    """Give the `decider` the most accurate rules that meet the criterion's target.

    Parameters
    ----------
    decider, problems
        From `pose_problems`. Both are filled in.
    folds : list of (ndarray, ndarray)
        They split the problems' rows.
    selection_rate : float or None
        The share of the rows to select.
    final : Evidence or None
        What the final model says of the same rows, unless it came fitted.

    Returns
    -------
    points : list of Point
        The trade-off curve. The first is the model's own decisions.
    chosen : Point
    promise : Promise or None
        None unless the target is to hold with a confidence.
    """
    criterion = next(iter(problems.values())).criterion
    differ = any(RuleFinder(own, selection_rate).trust.any() for own in problems.values())
    finals = {} if final is None else dict(enumerate(decider.split(final)))
    if differ or criterion.confidence:
        for key, problem in problems.items():
            problems[key] = _prepared(decider, key, problem)
    finders = [RuleFinder(problems[key], selection_rate, finals.get(key)) for key in problems]

    aim, promise, is_trusting = criterion.limit, None, False
    if criterion.confidence is not None:
        trusting = [replace(finder, is_trusting=True) for finder in finders]
        promise = _loosest_promise(trusting, criterion)
        aim, is_trusting = min(promise.limit, aim), promise.is_kept and promise.limit < np.inf
        finders = trusting if is_trusting else finders
    judge = _cross_validator(finders, folds)
    points = [chosen := judge(np.inf)]
    if differ or is_trusting:
        limits = {chosen.disparity * (1 - strength) for strength in _STRENGTHS}
        limits |= {aim * share for share in _INSIDE_AIM}
        points += [judge(own) for own in sorted(limits, reverse=True) if own < chosen.disparity]
        is_met = chosen.disparity <= criterion.limit + ROUNDING
        if not is_met or (promise is not None and promise.limit < np.inf):
            chosen = _choose(points, criterion, aim)

    for key, finder in zip(problems, finders, strict=True):
        decider.rules[key] = finder.rule(chosen.limit)
        if not isinstance(decider.rules[key], Prices):
            decider.beliefs.pop(key, None)
    return points, chosen, promise


def _prepared(decider: Decider, key: int, problem: RuleProblem) -> RuleProblem:
    """Calibrate a problem that needs prices, and settle whether it keeps the model's shares."""
    if problem.evidence.group is None or len(problem.constrained) > 1:
        decider.beliefs[key] = Beliefs.fit(problem, decider.are_probabilities)
        problem = replace(problem, evidence=decider.beliefs[key].add_to(problem.evidence))
    return replace(problem, keeps_shares=_has_own_shares(problem, decider.are_probabilities))


def _has_own_shares(problem: RuleProblem, are_probabilities: bool) -> bool:
    """Tell whether the model gives some class more or less often than accuracy would have it.

    Class weights do that, and so do resampling and a threshold of the model's own. Its owner
    then values the errors unequally, which the most accurate fair rule would undo.
    """
    evidence, weights = problem.evidence, problem.known_weights
    if not weights.any():
        return False
    n_classes = evidence.scores.shape[1]
    base_rates = np.bincount(problem.truth.clip(0), weights, n_classes) / weights.sum()
    deviations = max(_OWN_SHARE, _OWN_SHARE_ERRORS / np.sqrt(np.count_nonzero(weights)))
    tolerance = deviations * np.sqrt(np.abs(base_rates * (1 - base_rates)))

    def is_most_accurate(chances: FloatArray) -> bool:
        shift = problem.shares(evidence.decisions) - problem.shares(chances.argmax(axis=1))
        return bool(np.all(np.abs(shift) <= tolerance))

    # Probabilities that are right on average are taken at their word. Others are calibrated.
    error = np.average(evidence.scores, axis=0, weights=weights) - base_rates
    if are_probabilities and np.all(np.abs(error) <= tolerance):
        return not is_most_accurate(evidence.scores)
    inputs = as_inputs(evidence.scores, are_probabilities)
    return not is_most_accurate(Calibration.fit(inputs, problem.truth, n_classes, weights)(inputs))


@dataclass
class RuleFinder:
    """Finds one problem's most accurate rule for any limit on the disparity."""

    problem: RuleProblem
    selection_rate: float | None
    final: Evidence | None = None  # what the final model says of the problem's rows
    # Whether to take every reliable rate as it is, which a promise needs. Otherwise a group's rate
    # is held near the common one, as far as its gap could be chance.
    is_trusting: bool = False

    def __post_init__(self) -> None:
        problem, self.tuned_on, self.variance = self.problem, self.problem, 1.0
        if self.final is not None:
            self.weight = _weight_of(self.final, problem)
            # The final model's scores help to place thresholds. Prices rest on held-out ones alone.
            weight = self.weight if problem.evidence.chances is None else 0
            self.tuned_on = _with_both_scores(problem, self.final, weight) if weight else problem
            self.variance += _UNSEEN_MODEL * (1 - weight)
        self.untreated: Rule = (
            ModelDecisions.of(self.tuned_on)
            if self.selection_rate is None
            else Cutoffs.for_share(self.tuned_on, self.selection_rate)
        )
        rates = self.rates(self.untreated)
        self.disparity, self.trust = problem.criterion.disparity(rates), rates.trust()
        if self.is_trusting:
            for trust, codes, own in zip(self.trust, rates.levels, rates.by_level(), strict=True):
                trust[~np.isnan(own.reliable[codes])] = 1

    def rule(self, limit: float) -> Rule:
        """Return the most accurate rule within `limit`, or the model's own if that will do."""
        if not (self.disparity > limit and self.trust.any()):
            return self.untreated
        if self.selection_rate is not None:
            return self._search.solve(limit, {self.problem.constrained[0]: self.selection_rate})
        own = dict(enumerate(self._own_shares.tolist()))
        rule = self._search.solve(limit, own if self.problem.keeps_shares else {}, is_firm=False)
        # Turning nearly everyone down is fair, and accurate if the class is rare, but of no use.
        shares = self.tuned_on.shares(rule.decide(self.tuned_on.evidence))
        if len(self.problem.constrained) == 1 and is_degenerate(shares, self._own_shares):
            return self._search.solve(limit, own)
        return rule

    def rates(self, rule: Rule) -> Rates:
        """Measure a rule on the rows that it is tuned on."""
        rates, both = self.problem.rates(rule.decide(self.problem.evidence)), self.tuned_on
        if both is self.problem:
            return rates
        # Two scores of one row tell no more than one row does, so only the values change.
        decided, pairs = rule.decide(both.evidence), zip(both.compared, both.counted, strict=True)
        selected = both.by_group([counted * (decided == column) for (column, _), counted in pairs])
        return rates._replace(values=ratio(selected, both.by_group(both.counted)).T)

    @cached_property
    def _own_shares(self) -> FloatArray:
        """The share of new rows that the model itself is expected to give each class."""
        held_out = self.problem.shares(self.problem.evidence.decisions)
        if self.final is None:
            return held_out
        return held_out + self.weight * (self.problem.shares(self.final.decisions) - held_out)

    @cached_property
    def _search(self) -> CutoffSearch | PriceSearch:
        problem, weights = self.tuned_on, self.tuned_on.known_weights
        # If the model selects few rows, its decisions hide how much the groups differ.
        base_rate = weights @ (problem.truth == problem.constrained[0]) / (weights.sum() or 1)
        wider = self.rates(Cutoffs.for_share(problem, base_rate))
        search = CutoffSearch if problem.evidence.chances is None else PriceSearch
        return search(problem, wider.levels, np.maximum(self.trust, wider.trust()))


def is_degenerate(shares: FloatArray, untreated: FloatArray) -> bool:
    """Tell whether decisions with these shares of the classes are all, or nearly all, alike."""
    return bool(1 - shares.max() <= _DEGENERATE * (1 - untreated.max()) + ROUNDING)


def _loosest_promise(finders: list[RuleFinder], criterion: Criterion) -> Promise:
    """Tighten the limit until its bound is within the target. If none is, return the nearest."""

    def promise_at(limit: float) -> Promise:
        measured = [(finder.rates(finder.rule(limit)), finder.variance) for finder in finders]
        bounds = [criterion.bound(*own) for own in measured]
        worst = np.argmax(np.nan_to_num(bounds))
        is_kept = not bounds[worst] > criterion.limit + ROUNDING
        return Promise(limit, bounds[worst], is_kept, *measured[worst])

    if (untreated := promise_at(np.inf)).is_kept:
        return untreated
    start = min(criterion.limit, np.fmax.reduce([finder.disparity for finder in finders]))
    tried = [promise_at(start)]
    while not tried[-1].is_kept and tried[-1].limit > 0:
        # The bound falls about as fast as the limit does, and no faster.
        step = max(tried[-1].bound - criterion.limit, start / _MOST_STEPS)
        tried.append(promise_at(max(tried[-1].limit - step, 0)))
    return min(tried, key=lambda promise: promise.bound)


def _cross_validator(finders: list[RuleFinder], folds: list[Split]) -> Callable[[float], Point]:
    """Return a function that judges a limit, by deciding each fold with the other folds' rule."""
    problems = [finder.problem for finder in finders]
    parts = [
        (label, replace(own, problem=own.problem.take(train), final=None), test)
        for label, own in enumerate(finders)
        for train, test in folds
    ]
    tested = [problems[label].evidence.take(test) for label, _, test in parts]

    def judge(limit: float) -> Point:
        decisions = [np.empty_like(problem.truth) for problem in problems]
        for (label, finder, test), evidence in zip(parts, tested, strict=True):
            decisions[label][test] = finder.rule(limit).decide(evidence)
        return _measure(problems, decisions, limit)

    return judge


def _measure(problems: list[RuleProblem], decisions: list[IntArray], limit: float) -> Point:
    """Sum up the decisions that a limit led to, which are one array for each problem."""
    pairs = list(zip(problems, decisions, strict=True))
    tables = zip(*(problem.rates(decided)[:3] for problem, decided in pairs), strict=True)
    values, sizes, independent = map(np.hstack, tables)
    rates = Rates(values, sizes, independent, problems[0].attributes)
    right = sum(problem.known_weights @ (decided == problem.truth) for problem, decided in pairs)
    accuracy = ratio(right, sum(problem.known_weights.sum() for problem in problems))
    shares = [problem.shares(decided) for problem, decided in pairs]
    return Point(limit, problems[0].criterion.disparity(rates), float(accuracy), rates, shares)


def _choose(points: list[Point], criterion: Criterion, aim: float) -> Point:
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


# The final model


def _weight_of(final: Evidence, problem: RuleProblem) -> float:
    """Return how much the final model's scores count, from 0 to 1. Held-out ones have the rest."""
    held_out, seen = (_ranking(own, problem)[0] for own in (problem.evidence, final))
    optimism = 1 - seen / held_out if held_out else 0.0
    by_class = problem.criterion.rates != ("selection_rate",)
    limit = _OVERFITTED_BY_CLASS if by_class else _OVERFITTED
    return 1 - float(np.clip(optimism / limit, 0, 1)) ** 2


def _ranking(evidence: Evidence, problem: RuleProblem) -> tuple[float, float]:
    """Return the weight of the pairs in the wrong order, and the largest share of equal scores.

    A pair is a positive row and a negative one, and a tie counts half, as in 1 - AUC.
    """
    positive, weights = problem.truth == problem.constrained[0], problem.known_weights
    _, level = np.unique(lead_of(evidence.scores, problem.constrained[0])[0], return_inverse=True)
    hits, misses = np.bincount(level, weights * positive), np.bincount(level, weights * ~positive)
    total = weights.sum() or 1
    return float(misses @ (hits.cumsum() - hits / 2)), float((hits + misses).max() / total)


def _with_both_scores(problem: RuleProblem, final: Evidence, weight: float) -> RuleProblem:
    """Return the problem with each row twice: as it is, and as the final model scores it."""
    held_out = problem.evidence
    evidence = Evidence(
        np.vstack([held_out.scores, final.scores]),
        None if held_out.group is None else np.tile(held_out.group, 2),
        np.append(held_out.decisions, final.decisions),
    )
    weights = np.outer([1 - weight, weight], problem.weights).ravel()
    sample = Sample(np.tile(problem.sample.group, 2), problem.sample.n_groups, weights, None)
    twice = replace(problem, evidence=evidence, truth=np.tile(problem.truth, 2), sample=sample)
    return twice if weight < 1 else twice.take(np.flatnonzero(weights))


def judge_final_model(
    decider: Decider,
    problems: dict[int, RuleProblem],
    chosen: Point,
    held_out: Evidence,
    final: Evidence,
    infer_groups: Callable[[], FloatArray] | None,
) -> Point:
    """Return `chosen`, or what the final model reaches if that is clearly another thing.

    It can be if the model's scores have large ties, or change much from one fit to the next.

    Parameters
    ----------
    decider, problems, chosen
        As `tune_rules` left them.
    held_out, final : Evidence
        What the folds' models say of the rows, and what the final model does.
    infer_groups : callable or None
        For a blind rule, it gives ``inferred`` as ``predict`` would, and not out of fold.
    """
    finals = list(decider.split(final))
    representative = [
        key for key, own in problems.items() if _weight_of(finals[key], own) > _REPRESENTATIVE
    ]
    if not representative:
        return chosen
    is_coarse = any(
        _ranking(finals[key], problems[key])[1] > _LARGE_TIE
        and _ranking(problems[key].evidence, problems[key])[0] > 0
        for key in representative
    )
    if is_coarse and infer_groups:
        # With ties, the model of the groups decides much, so it too must be the final one.
        final = final._replace(inferred=infer_groups())
    before, after = decider.decide(held_out).T, decider.decide(final).T
    if not (
        is_coarse or any(_has_drifted(problems[k], before[k], after[k]) for k in representative)
    ):
        return chosen
    decisions = [(after if key in representative else before)[key] for key in problems]
    found = _measure(list(problems.values()), decisions, chosen.limit)
    criterion = problems[representative[0]].criterion
    is_less_fair = found.disparity > chosen.disparity and criterion.is_biased(found.rates)
    if is_less_fair or np.abs(np.subtract(found.shares, chosen.shares)).max() > _OTHER_SHARE:
        return found._replace(accuracy=chosen.accuracy, is_final=True)
    return chosen


def _has_drifted(problem: RuleProblem, held_out: IntArray, final: IntArray) -> bool:
    """Tell whether one rule selects from some group very differently with two sets of scores.

    `held_out` are its decisions from the folds' models, and `final` from the final one.
    Selection rates are compared whatever the criterion, since overfitting moves them least.
    """
    selection = replace(problem, criterion=Criterion("statistical_parity"))
    before, after = selection.rates(held_out), selection.rates(final)
    mean = (before.values + after.values) / 2
    error = np.sqrt(np.abs(mean * (1 - mean)) / before.independent)
    shift = np.abs(after.values - before.values)
    return bool(np.any(shift > np.maximum(_DRIFT, _DRIFT_ERRORS * error)))
