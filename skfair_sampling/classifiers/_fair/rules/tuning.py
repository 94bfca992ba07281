"""Tune the rules of a whole outcome on held-out scores, and measure what they reach."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skfair_sampling._core.arrays import IntArray
from skfair_sampling._core.scores import gives_probabilities
from skfair_sampling.classifiers._fair.rules.beliefs import Beliefs
from skfair_sampling.classifiers._fair.rules.decider import Decider, Readings
from skfair_sampling.classifiers._fair.rules.finder import RuleFinder
from skfair_sampling.classifiers._fair.rules.path import Point, choose, measure, trace
from skfair_sampling.classifiers._fair.rules.prices import Prices
from skfair_sampling.classifiers._fair.rules.problem import UNKNOWN, Rule, RuleProblem
from skfair_sampling.classifiers._fair.rules.promise import Promise, loosest_promise, promise_at
from skfair_sampling.classifiers._fair.rules.refit import Refit, has_drifted
from skfair_sampling.classifiers._fair.rules.rows import TuningRows
from skfair_sampling.classifiers._fair.rules.untreated import ModelDecisions
from skfair_sampling.classifiers._parity.criterion import ROUNDING, Criterion
from skfair_sampling.exceptions import InputError

MAX_THRESHOLDS = 1000
MAX_PRICES = 64
_OTHER_SHARE = 0.1  # a change in a class's share of the decisions that the report must show
# A rule that is tuned on the folds' models meets the final one unseen. That adds this multiple of
# a rate's sampling variance to its error on new rows, as measured on simulated data.
_UNSEEN_MODEL = 1.0


def check_size(n_groups: int, n_classes_held: int, criterion: Criterion, *, blind: bool) -> None:
    """Refuse more sensitive groups than a rule that holds this many classes can be tuned for."""
    most = MAX_THRESHOLDS
    if blind or n_classes_held > 1:
        most = MAX_PRICES // (n_classes_held * len(criterion.rates))
    if n_groups > max(most, 1):
        rule, options = "this rule", "unprivileged"
        if n_classes_held > 1:
            rule, options = f"a rule that holds {n_classes_held} classes", f"{options} or pos_label"
        raise InputError(
            f"{n_groups:,} sensitive groups are over the limit of {most:,} for {rule}. Bin the "
            f"sensitive columns, or set {options}."
        )


class Tuned(NamedTuple):
    """The tuned rules, and what they reach."""

    decider: Decider
    points: list[Point]  # the trade-off curve
    chosen: Point
    promise: Promise | None  # None unless the target is to hold with a confidence


def tune_rules(
    rows: TuningRows, held: list[int], criterion: Criterion, selection_rate: float | None
) -> Tuned:
    """Find the most accurate rules that meet the criterion's target.

    Parameters
    ----------
    rows : TuningRows
        What to tune on.
    held : list of int
        The classes or labels whose rates must agree.
    criterion : Criterion
        What to aim at.
    selection_rate : float or None
        The share of the rows to select.
    """
    scored, inferred = rows.scored, rows.held_out.inferred
    form = scored.is_matrix, gives_probabilities(scored.estimator)
    problems = _problems(rows, held, criterion, form)
    left_alone = set(problems) - set(held) if scored.is_matrix else set()
    rules: dict[int, Rule] = {key: ModelDecisions.of(problems.pop(key)) for key in left_alone}
    differ = any(RuleFinder(problem, selection_rate).trust.any() for problem in problems.values())
    beliefs = {}
    for key, problem in problems.items():
        if (differ or criterion.confidence) and (inferred is not None or len(problem.held) > 1):
            beliefs[key] = Beliefs.fit(problem, form[1], inferred)
            evidence = beliefs[key].add_to(problem.evidence, inferred)
            problems[key] = replace(problem, evidence=evidence)
    refits = {}
    if rows.final is not None:
        refits = {k: Refit.of(problems[k], rows.final.evidence(k, *form)) for k in problems}
    # The final model's scores help to place thresholds. Prices rest on held-out chances alone.
    joined = {} if beliefs else {key: refits[key].joined_to(problems[key]) for key in refits}

    def finders(*, is_trusting: bool) -> list[RuleFinder]:
        return [
            RuleFinder(problem, selection_rate, joined.get(key), is_trusting=is_trusting)
            for key, problem in problems.items()
        ]

    promise, is_trusting = None, False
    if criterion.confidence is not None:
        unseen = [(key in refits) - (refits[key].weight if joined else 0) for key in problems]
        variances = [1 + _UNSEEN_MODEL * share for share in unseen]
        trusting = finders(is_trusting=True)
        promise = promise_at(np.inf, trusting, variances)
        if not promise.is_kept(criterion):
            promise = loosest_promise(trusting, variances)
            is_trusting = promise.is_kept(criterion)
    aim = criterion.limit if promise is None else min(promise.limit, criterion.limit)
    finder_for = partial(RuleFinder, selection_rate=selection_rate, is_trusting=is_trusting)
    is_treated = differ or is_trusting
    points = trace(list(problems.values()), rows.folds, finder_for, aim if is_treated else None)
    is_met = points[0].disparity <= criterion.limit + ROUNDING
    if not is_treated or (is_met and (promise is None or promise.limit == np.inf)):
        chosen = points[0]
    else:
        chosen = choose(points, criterion, aim)

    found = [finder.rule(chosen.limit) for finder in finders(is_trusting=is_trusting)]
    rules |= dict(zip(problems, found, strict=True))
    beliefs = {key: beliefs[key] for key in beliefs if isinstance(rules[key], Prices)}
    decider = Decider(rules, beliefs, *form, len(scored.names))
    if final := _final_point(decider, rows, problems, refits, chosen):
        points, chosen = [final if point is chosen else point for point in points], final
    return Tuned(decider, points, chosen, promise)


def _problems(
    rows: TuningRows, held: list[int], criterion: Criterion, form: tuple[bool, bool]
) -> dict[int, RuleProblem]:
    """Return a problem for each label, or one under 0 for a vector of classes.

    `form` says whether y is a matrix, and whether the scores are probabilities.
    """
    scored = rows.scored
    truth = scored.truth.astype(np.intp) if scored.is_matrix else scored.truth.argmax(1)[:, None]
    if (known := scored.known) is not None:
        truth[~known] = UNKNOWN
    classes = [1] if scored.is_matrix else held
    return {
        key: RuleProblem(
            rows.held_out.evidence(key, *form), column, rows.population, classes, criterion
        )
        for key, column in enumerate(np.ascontiguousarray(truth.T))
    }


def _final_point(
    decider: Decider,
    rows: TuningRows,
    problems: dict[int, RuleProblem],
    refits: dict[int, Refit],
    chosen: Point,
) -> Point | None:
    """Return what the final model reaches, if that differs much from the out-of-fold figures.

    It can if the model's scores have large ties, or change much from one fit to the next.

    Parameters
    ----------
    decider : Decider
        The tuned rules.
    rows : TuningRows
        What they were tuned on.
    problems, refits : dict
        By label: the held-out rows, and the final model's scores of them.
    chosen : Point
        What the rules reached out of fold.
    """
    telling = [key for key, refit in refits.items() if refit.is_telling]
    if rows.final is None or not telling:
        return None
    is_coarse = any(refits[key].is_coarse for key in telling)

    def decide(readings: Readings) -> dict[int, IntArray]:
        found = decider.decide(readings)
        return {key: found[:, key] if decider.is_matrix else found for key in problems}

    readings = rows.final
    if is_coarse and rows.infer_anew:
        # With ties, the model of the groups decides much, so it too must be the final one.
        readings = readings._replace(inferred=rows.infer_anew())
    final, held_out = decide(readings), decide(rows.held_out)
    if not (is_coarse or any(has_drifted(problems[k], held_out[k], final[k]) for k in telling)):
        return None
    decisions = [(final if key in telling else held_out)[key] for key in problems]
    found = measure(list(problems.values()), decisions, chosen.limit)
    criterion = problems[telling[0]].criterion
    is_less_fair = found.disparity > chosen.disparity and criterion.is_biased(found.rates)
    if is_less_fair or np.abs(np.subtract(found.shares, chosen.shares)).max() > _OTHER_SHARE:
        return found._replace(accuracy=chosen.accuracy, is_final=True)
    return None
