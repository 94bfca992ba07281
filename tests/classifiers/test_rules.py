"""The rules of FairThresholdClassifier, against enumeration and their linear program."""

from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.isotonic import IsotonicRegression

from skfair_sampling._core.statistics import Sample
from skfair_sampling.classifiers._criteria import Criterion
from skfair_sampling.classifiers._group_thresholds import CutoffSearch, Evidence, RuleProblem
from skfair_sampling.classifiers._prices import Beliefs, PriceSearch, as_inputs


def problem_of(seed, fairness, n=900, n_groups=3, n_classes=2, held=(1,)):
    """Return a problem whose scores are the true probabilities, and those of the groups."""
    rng = np.random.default_rng(seed)
    of_group = softmax(2 * rng.normal(size=(n, n_groups)), axis=1)
    group = (of_group.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    logits = rng.normal(size=(n, n_classes))
    logits[:, 1] += of_group @ np.linspace(-1.2, 0.8, n_groups)
    scores = softmax(logits, axis=1)
    truth = (scores.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)
    weights = rng.uniform(0.5, 1.5, n)
    rest = truth, Sample(group, n_groups, weights, None), list(held), Criterion(fairness)
    return RuleProblem(Evidence(scores, group), *rest), of_group


def best_by_linear_program(problem, values, denominators, limit, share=None):
    """Maximise the mean value over every way to split each row between the classes.

    `denominators` has a class, and a matrix of rows by groups, for each rate.
    """
    (n, n_classes), weights = values.shape, problem.weights / problem.weights.sum()
    rows, bounds = [], []
    for column, members in denominators:
        rates = (members * weights[:, None] / (weights @ members)).T
        for high, low in permutations(np.kron(rates, np.eye(n_classes)[column]), 2):
            rows.append((1 - limit) * high - low if problem.criterion.is_ratio else high - low)
            bounds.append(0 if problem.criterion.is_ratio else limit)
    equal, totals = sparse.kron(sparse.eye(n), np.ones((1, n_classes))), [1] * n
    if share is not None:
        equal = sparse.vstack([equal, np.kron(weights, np.eye(n_classes)[1])[None]])
        totals.append(share)
    return -linprog(-(values * weights[:, None]).ravel(), rows, bounds, equal, totals).fun


def full_trust(problem):
    n_groups = problem.sample.n_groups
    return [np.arange(n_groups)], np.ones((1, n_groups, len(problem.compared)))


def true_denominators(problem):
    members = np.eye(problem.sample.n_groups)[problem.sample.group]
    counts = {"selection_rate": lambda c: problem.truth >= 0}
    counts["true_positive_rate"] = lambda c: problem.truth == c
    counts["false_positive_rate"] = lambda c: problem.truth != c
    return [(c, members * counts[name](c)[:, None]) for c, name in problem.compared]


def value_and_disparity(problem, values, decisions):
    value = np.average(values[np.arange(len(values)), decisions], weights=problem.weights)
    return value, problem.criterion.disparities(problem.rates(decisions).values).max()


def values_of_cutoffs(problem):
    lead = problem.evidence.scores[:, 1]
    chance = IsotonicRegression().fit_transform(lead, problem.truth, sample_weight=problem.weights)
    return np.column_stack([1 - chance, chance])


CASES = [
    ("statistical_parity", 0.0, None),
    ("statistical_parity", 0.06, None),
    ("statistical_parity", 0.04, 0.2),
    ("disparate_impact", 0.2, None),
    ("disparate_impact", 0.2, 0.3),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("fairness", "limit", "share"), CASES)
def test_thresholds_solve_the_linear_program(seed, fairness, limit, share):
    problem, _ = problem_of(seed, fairness)
    rule = CutoffSearch(problem, *full_trust(problem)).solve(limit, {1: share} if share else {})
    values, decisions = values_of_cutoffs(problem), rule.decide(problem.evidence)
    value, disparity = value_and_disparity(problem, values, decisions)
    best = best_by_linear_program(problem, values, true_denominators(problem), limit, share)
    assert value == pytest.approx(best, abs=0.002)
    assert disparity <= limit + 0.004  # the program may split a row, which is 1/300 of a group
    if share is not None:
        assert np.average(decisions, weights=problem.weights) == pytest.approx(share, abs=0.004)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fairness", ["equal_opportunity", "equalized_odds"])
def test_thresholds_are_as_good_as_any_pair(seed, fairness):
    problem, _ = problem_of(seed, fairness, n=300, n_groups=2)
    coarse = problem.evidence.scores.round(2) // 0.04 * 0.04
    problem = replace(problem, evidence=Evidence(coarse, problem.sample.group))
    values, limit = values_of_cutoffs(problem), 0.05

    def worth(decisions):
        value, disparity = value_and_disparity(problem, values, decisions)
        return value - 2 * max(disparity - limit, 0)

    pairs = np.array(list(product([*np.unique(coarse[:, 1]), 2], repeat=2)))
    best = max(worth(1 * (coarse[:, 1] >= pair[problem.sample.group])) for pair in pairs)
    rule = CutoffSearch(problem, *full_trust(problem)).solve(limit, {})
    assert best - 0.002 <= worth(rule.decide(problem.evidence)) <= best + 1e-9


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("fairness", "limit", "share"), CASES)
def test_prices_on_known_groups_solve_the_linear_program(seed, fairness, limit, share):
    held = [0, 1, 2] if fairness == "statistical_parity" and share is None else [1]
    problem, _ = problem_of(seed, fairness, n_classes=3, held=held)
    evidence = Beliefs.fit(problem, True).add_to(problem.evidence)
    search = PriceSearch(replace(problem, evidence=evidence), *full_trust(problem))
    decisions = search.solve(limit, {1: share} if share else {}).decide(evidence)
    value, disparity = value_and_disparity(problem, evidence.chances, decisions)
    best = best_by_linear_program(
        problem, evidence.chances, true_denominators(problem), limit, share
    )
    assert value == pytest.approx(best, abs=0.003)
    assert disparity <= limit + (0.04 if fairness == "disparate_impact" else 0.02)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("fairness", ["statistical_parity", "equal_opportunity"])
def test_blind_prices_are_fair_to_the_true_groups_and_cannot_be_beaten(seed, fairness):
    problem, of_group = problem_of(seed, fairness, n=2000)
    blind = problem.evidence._replace(group=None, inferred=as_inputs(of_group, True))
    evidence = Beliefs.fit(replace(problem, evidence=blind), True).add_to(blind)
    search = PriceSearch(replace(problem, evidence=evidence), *full_trust(problem))
    decisions = search.solve(0.02, {}).decide(evidence)
    value, disparity = value_and_disparity(problem, evidence.chances, decisions)
    assert disparity <= 0.035
    # The program has the rates that the rule expects, since it too must be blind.
    (members,) = evidence.memberships
    expected = (problem.weights * decisions) @ members / (problem.weights @ members)
    best = best_by_linear_program(problem, evidence.chances, [(1, members)], np.ptp(expected))
    assert best - 0.003 <= value <= best + 1e-9
