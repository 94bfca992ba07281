"""The rules of a whole outcome: one for a vector of classes, or one for each label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skfair_sampling._core.arrays import FloatArray, IntArray
from skfair_sampling._core.outcomes.classes import counted_columns
from skfair_sampling._core.outcomes.models import gives_probabilities
from skfair_sampling._core.registry import GROUP_METRICS
from skfair_sampling._core.stored import Stored
from skfair_sampling._core.wording import listed
from skfair_sampling.classifiers._criterion import Criterion
from skfair_sampling.classifiers._fair.rules.beliefs import Beliefs
from skfair_sampling.classifiers._fair.rules.cutoffs import Cutoffs
from skfair_sampling.classifiers._fair.rules.path import (
    MostLikely,
    Point,
    Tuner,
    choose,
    measure,
    trace,
)
from skfair_sampling.classifiers._fair.rules.problem import Evidence, Problem, Rule
from skfair_sampling.classifiers._fair.rules.refit import Refit, has_drifted
from skfair_sampling.classifiers._wrapping.held_out import Scored
from skfair_sampling.exceptions import InputError
from skfair_sampling.model_selection._inner import Split

MAX_THRESHOLDS = 1000
MAX_PRICES = 64
_OTHER_SHARE = 0.1  # a change in a class's share of the decisions that the report must show


def held_columns(
    names: list[Any],
    is_matrix: bool,
    criterion: Criterion,
    pos_label: Any,
    selection_rate: float | None,
) -> list[int]:
    """Return the columns of the classes, or of the labels, whose rates must agree."""
    if len(names) < 2:
        raise InputError(f"y has only one class, {listed(names)}. Pass two or more.")
    columns = counted_columns(names, pos_label, is_matrix=is_matrix)
    if is_matrix or len(columns) == 1:
        return columns
    if selection_rate is not None:
        needs = "selection_rate"
    elif GROUP_METRICS[criterion.name].needs_class(len(names)):
        needs = f"fairness={criterion.name!r}"
    else:
        # Two classes have equal and opposite gaps, so either stands for both.
        return columns if len(columns) > 2 else columns[1:]
    raise InputError(
        f"{needs} needs the favourable class. Set pos_label to one of {listed(names)}."
    )


def check_size(n_groups: int, n_classes_held: int, criterion: Criterion, blind: bool) -> None:
    """Refuse more groups than a rule can be tuned for."""
    most = MAX_THRESHOLDS
    if blind or n_classes_held > 1:
        most = MAX_PRICES // (n_classes_held * len(criterion.rates))
    if n_groups > max(most, 1):
        rule = f"a rule that holds {n_classes_held} classes" if n_classes_held > 1 else "this rule"
        raise InputError(
            f"{n_groups:,} sensitive groups are over the limit of {most:,} for {rule}. Bin the "
            f"sensitive columns, or set unprivileged{' or pos_label' * (n_classes_held > 1)}."
        )


@dataclass(frozen=True)
class Decider(Stored):
    """Turns a model's scores into decisions."""

    rules: dict[int, Rule]  # by label; a vector of classes has one, under 0
    beliefs: dict[int, Beliefs]  # likewise, for the rules that read them
    is_matrix: bool
    are_probabilities: bool
    n_columns: int

    def decide(self, scores: FloatArray, group: IntArray | None, inferred: Any) -> IntArray:
        """Return each row's class as a column of `scores`, or a 0/1 matrix of labels.

        `inferred` is the output of the model of the groups, for a blind rule.
        """
        decisions = []
        for key, own in enumerate(_by_decision(scores, self.is_matrix, self.are_probabilities)):
            evidence = Evidence(own, group)
            if key in self.beliefs:
                evidence = self.beliefs[key].add_to(evidence, inferred)
            decisions.append(self.rules.get(key, MostLikely()).decide(evidence))
        return np.column_stack(decisions) if self.is_matrix else decisions[0]

    def thresholds(self, n_groups: int) -> FloatArray:
        """Return each group's threshold, and each label's, if the rules are no prices."""
        two_classes = self.is_matrix or self.n_columns == 2
        own = 0.5 if two_classes and self.are_probabilities else 0.0
        found = np.full((n_groups, self.n_columns if self.is_matrix else 1), own)
        for key, rule in self.rules.items():
            if isinstance(rule, Cutoffs):
                found[:, key] = rule.thresholds
        return found if self.is_matrix else found[:, 0]


def _by_decision(scores: FloatArray, is_matrix: bool, are_probabilities: bool) -> list[FloatArray]:
    """Return the scores of each class, for each decision. A label's classes are no and yes."""
    if not is_matrix:
        return [scores]
    return [np.column_stack([are_probabilities - own, own]) for own in scores.T]


class Rows(NamedTuple):
    """What is known of each scored row, beside its scores and its truth."""

    group: IntArray
    n_groups: int
    weights: FloatArray
    inferred: FloatArray | None  # for a blind rule, the output of the model of the groups
    infer_anew: Callable[[], FloatArray] | None  # gives that output as `predict` would


def fit_decider(
    scored: Scored,
    rows: Rows,
    held: list[int],
    criterion: Criterion,
    selection_rate: float | None,
    folds: list[Split],
) -> tuple[Decider, list[Point], Point]:
    """Return the tuned rules, the trade-off curve, and the point of it that was chosen.

    `held` are the columns of `scored` whose rates must agree, and `folds` split its rows.
    """
    group, n_groups, weights, inferred, _ = rows
    are_probabilities = gives_probabilities(scored.estimator)
    scores = _by_decision(scored.scores, scored.is_matrix, are_probabilities)
    problems = {
        key: Problem(
            Evidence(scores[key], group if inferred is None else None),
            scored.truth[:, key].astype(np.intp) if scored.is_matrix else scored.truth.argmax(1),
            group,
            weights,
            n_groups,
            [1] if scored.is_matrix else held,
            criterion,
        )
        for key in (held if scored.is_matrix else [0])
    }
    differ = any(Tuner(problem, selection_rate).trust.any() for problem in problems.values())
    beliefs = {}
    for key, problem in problems.items():
        if differ and (inferred is not None or len(problem.held) > 1):
            beliefs[key] = Beliefs.fit(problem, are_probabilities, inferred)
            evidence = beliefs[key].add_to(problem.evidence, inferred)
            problems[key] = replace(problem, evidence=evidence)
    points = trace(list(problems.values()), folds, selection_rate, treat=differ)
    chosen = choose(points, criterion)
    tuners = {key: Tuner(problem, selection_rate) for key, problem in problems.items()}
    refits = {}
    if scored.refit_scores is not None:
        refit_scores = _by_decision(scored.refit_scores, scored.is_matrix, are_probabilities)
        refits = {key: Refit.of(problem, refit_scores[key]) for key, problem in problems.items()}
    if differ and not beliefs:
        for key, refit in refits.items():
            tuners[key] = Tuner(refit.joined_to(problems[key]), selection_rate, problems[key].sizes)
    rules = {key: tuner.rule(chosen.limit) for key, tuner in tuners.items()}
    decider = Decider(rules, beliefs, scored.is_matrix, are_probabilities, len(scored.names))
    if found := _correction(decider, scored, rows, problems, refits, chosen):
        points, chosen = [found if point is chosen else point for point in points], found
    return decider, points, chosen


def _correction(
    decider: Decider,
    scored: Scored,
    rows: Rows,
    problems: dict[int, Problem],
    refits: dict[int, Refit],
    chosen: Point,
) -> Point | None:
    """Return what the final model reaches, if that belies the out-of-fold point `chosen`.

    It can if the model's scores have large ties, or change much from one fit to the next.
    """
    telling = [key for key, refit in refits.items() if refit.is_telling]
    if scored.refit_scores is None or not telling:
        return None
    coarse = any(refits[key].is_coarse for key in telling)

    def decide(scores: FloatArray, inferred: FloatArray | None) -> dict[int, IntArray]:
        found = decider.decide(scores, rows.group if inferred is None else None, inferred)
        return {key: found[:, key] if scored.is_matrix else found for key in problems}

    # With ties, the model of the groups decides much, so it too must be the final one.
    final = decide(
        scored.refit_scores, rows.infer_anew() if coarse and rows.infer_anew else rows.inferred
    )
    held_out = decide(scored.scores, rows.inferred)
    if not (coarse or any(has_drifted(problems[k], held_out[k], final[k]) for k in telling)):
        return None
    decisions = [(final if key in telling else held_out)[key] for key in problems]
    found = measure(list(problems.values()), decisions, chosen.limit)
    is_less_fair = found.is_biased and found.disparity > chosen.disparity
    if is_less_fair or np.abs(np.subtract(found.shares, chosen.shares)).max() > _OTHER_SHARE:
        return found._replace(accuracy=chosen.accuracy, is_final=True)
    return None
