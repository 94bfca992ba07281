"""Each stage's own promise, on problems with costs and limits, against enumeration."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg, optimize

from benchmarks import oracles
from skfair_sampling._solver import exact, levels
from skfair_sampling._solver.levels import bound_by_levels
from skfair_sampling._solver.objectives import CostsAlone, Proportional, Unfairness
from skfair_sampling._solver.problem import Budget, ChoiceProblem, Limits, cheapest
from skfair_sampling._solver.relaxation import certify, refutes, relax
from skfair_sampling._solver.rounding import pass_messages, round_take
from skfair_sampling._solver.search import Effort, improve
from skfair_sampling._solver.solve import solve

WORK = 1e8


class Case:
    """A seeded small problem, with every allowed choice and its value."""

    def __init__(self, seed, n_limits=None):
        self.rng = rng = np.random.default_rng(seed)
        sets = rng.random((7, rng.integers(2, 6))) < 0.45
        capacity = rng.integers(1, 4, size=7)
        every = np.array(list(itertools.product(*(range(n + 1) for n in capacity))))
        k = int(rng.integers(2, capacity.sum() - 1))
        every = every[every.sum(axis=1) == k]
        n_limits = seed % 4 if n_limits is None else n_limits
        matrix = (
            rng.integers(-1, 3, size=(7, n_limits)) if seed % 2 else rng.random((7, n_limits)) < 0.5
        )
        middle = every[rng.integers(len(every))] @ matrix + rng.integers(-1, 2, size=n_limits)
        low = middle - rng.choice([0, 1, np.inf], n_limits)
        high = middle + rng.choice([0, 1, np.inf], n_limits)
        base = rng.integers(3, size=sets.shape[1])
        costs = 2.0 * rng.integers(-2, 3, size=7) * (seed % 3 == 2 or seed % 5 == 0)
        problem = ChoiceProblem.of_counts(sets, capacity, k, Limits.on(1 * matrix, low, high))
        self.problem = replace(problem, base=base, costs=costs)
        self.choices = every[np.all((every @ matrix >= low) & (every @ matrix <= high), axis=1)]
        counts, self.values = base + self.choices @ sets, self.choices @ costs
        if seed % 3 == 0:
            self.objective = Unfairness(len(base))
            self.values += oracles.unfairness(counts)
        elif seed % 3 == 1:
            self.objective = Proportional()
            self.values += oracles.OBJECTIVES["proportional"](counts)
        else:
            self.objective = CostsAlone(whole=True)
            self.problem = self.problem.with_costs_alone(costs)
        self.best = self.values.min(initial=math.inf)

    def relax(self):
        return relax(self.problem, self.objective, Budget(), WORK)

    def value(self, take):
        matches = np.all(self.choices == take, axis=1)
        return self.values[matches][0] if matches.any() else math.inf


def feasible_cases(n):
    return [case for case in map(Case, range(n)) if len(case.choices)]


def test_any_prices_give_a_true_bound_and_confine_no_good_choice():
    for case in feasible_cases(90):
        problem = case.problem
        for size in (0.1, 1, 10):
            prices = (
                size * case.rng.normal(size=n) for n in (problem.n_labels, len(problem.limits))
            )
            certificate = certify(problem, case.objective, *prices)
            assert certificate.bound <= case.best
            target = np.median(case.values)
            low, high = certificate.confine(problem.capacity, target)
            good = case.choices[case.values <= target]
            assert np.all((low <= good) & (good <= high))
            assert not refutes(problem, certificate.limit_prices)


def test_the_relaxation_reaches_the_linear_programs_optimum():
    for case in map(Case, range(2, 90, 3)):
        problem, limits = case.problem, case.problem.limits
        rows = [(np.ones((1, 7)), problem.k, problem.k)]
        rows += [(limits.matrix.toarray().T, limits.low, limits.high)] * bool(len(limits))
        linear = optimize.milp(problem.costs, constraints=rows, bounds=(0, problem.capacity))
        bound = case.relax().certificate.bound
        assert bound > 100 if linear.x is None else linear.fun - 0.25 <= bound <= linear.fun + 1e-9


def test_the_bounds_for_whole_counts_are_true():
    for case in feasible_cases(240):
        if isinstance(case.objective, Unfairness):
            assert (
                bound_by_levels(case.problem, case.relax(), Budget(), WORK, math.inf)[0]
                <= case.best
            )
            assert case.objective.quick_bound(case.problem) <= case.best


def test_the_bound_from_two_ties_is_true(monkeypatch):
    n_ties, add = [], levels._BoundsBySum.add
    spy = lambda self, iterate: n_ties.append(len(self.ties)) or add(self, iterate)  # noqa: E731
    monkeypatch.setattr(levels._BoundsBySum, "add", spy)
    for seed in range(30):
        # Two families of labels that never meet, of which the first has too few rows to keep up.
        rng = np.random.default_rng(seed)
        sets = linalg.block_diag(*[1 - np.eye(3, dtype=int)] * 2, [1])
        capacity, k = np.append(rng.integers(3, 5, size=6), 1), int(rng.integers(9, 18))
        matrix = np.column_stack([sets.sum(axis=1), np.arange(7) < 3])
        limits = Limits.on(matrix, [2 * k - 1, -np.inf], [np.inf, rng.choice([4, 5])])
        problem, objective = ChoiceProblem.of_counts(sets, capacity, k, limits), Unfairness(7)
        every = np.indices(capacity + 1).reshape(7, -1).T
        every = every[(every.sum(axis=1) == k) & ~limits.misses(every @ matrix).any(axis=1)]
        if len(every):
            best = oracles.unfairness(every @ sets).min()
            root = relax(problem, objective, Budget(), WORK)
            for cutoff in (best - 2, best):
                assert bound_by_levels(problem, root, Budget(), WORK, cutoff)[0] <= best
    assert 2 in n_ties


@pytest.mark.parametrize("seed", range(40))
def test_the_bound_by_total_is_the_best_of_any_counts_with_such_a_sum(seed):
    rng = np.random.default_rng(seed)
    sets = rng.random((rng.integers(4, 9), 4)) < rng.uniform(0.1, 0.9, 4)
    sets[0], k = True, int(rng.integers(1, len(sets)))
    widths = np.sort(sets.sum(axis=1))
    s = rng.integers(widths[-k:].sum() + 1)
    every = np.array(list(np.ndindex(*np.minimum(sets.sum(axis=0), k) + 1)))
    sums = every.sum(axis=1)
    allowed = every[(sums >= max(s, widths[:k].sum())) & (sums <= widths[-k:].sum())]
    limits = Limits.on(sets.sum(axis=1), low=s)
    problem = ChoiceProblem.of_counts(sets, np.ones(len(sets), int), k, limits)
    assert Unfairness(4).quick_bound(problem) == oracles.unfairness(allowed).min()


def test_rounding_keeps_k_and_the_capacities_and_meets_a_lone_limit():
    for seed in range(60):
        case = Case(seed, n_limits=1)
        problem = case.problem
        fractions = case.rng.random(7) * problem.capacity
        take = round_take(problem, fractions, case.rng.normal(size=7), case.rng)
        assert take.sum() == problem.k
        assert np.all((take >= 0) & (take <= problem.capacity))
        if len(case.choices) and math.isinf(problem.limits.high[0] - problem.limits.low[0]):
            assert case.value(take) < math.inf


def test_the_search_never_returns_worse_than_its_start_and_mostly_the_best():
    found = []
    for case in feasible_cases(45):
        start = case.choices[np.argmax(case.values)]
        arguments = case.relax().certificate, Effort(7, WORK, 30), Budget(), case.rng
        value = case.value(improve(case.problem, case.objective, start, *arguments))
        assert value <= case.values.max()
        found.append(value < case.best + 1e-9)
    assert np.mean(found) > 0.8


def equally_common(n_rows, n_labels, share, k, s):
    """Return a problem in which fractions of rows can make all counts equal, and its relaxation."""
    sets = np.random.default_rng(0).random((n_rows, n_labels)) < share
    limits = Limits.on(sets.sum(axis=1), low=s)
    problem = ChoiceProblem.of_counts(sets, np.ones(n_rows, int), k, limits)
    return problem, relax(problem, Unfairness(n_labels), Budget(), WORK)


def test_passing_messages_leaves_few_fractions_and_beats_plain_rounding():
    (problem, root), rng = equally_common(1200, 40, 0.06, 300, 720), np.random.default_rng(0)
    takes = root.iterate.take, pass_messages(problem, root, Budget(), rng, 2 * WORK)
    assert np.all((takes[1] >= 0) & (takes[1] <= 1 + 1e-9))
    assert (
        np.abs(takes[1] - takes[1].round()).sum() < np.abs(takes[0] - takes[0].round()).sum() / 20
    )
    plain, careful = (round_take(problem, take, root.certificate.reduced, rng) for take in takes)
    assert problem.allows(careful)
    assert (
        oracles.unfairness(problem.counts(careful)) < oracles.unfairness(problem.counts(plain)) / 2
    )


@pytest.mark.parametrize(
    "shape", [(6000, 200, 0.015, 1200, 3700), (700, 14, 0.4, 300, 1700)], ids=["sparse", "dense"]
)
def test_the_target_search_makes_all_counts_equal(shape):
    (problem, root), rng = equally_common(*shape), np.random.default_rng(0)
    start = round_take(problem, root.iterate.take, root.certificate.reduced, rng)
    arguments = root.certificate, Effort(6000, 3 * WORK, math.inf), Budget(), rng
    take = improve(
        problem, root.objective, start, *arguments, targets=root.targets(problem), enough=0
    )
    assert problem.allows(take)
    assert np.ptp(problem.counts(start)) > np.ptp(problem.counts(take)) == 0


def test_the_exact_stage_finds_and_proves_the_best_from_the_worst():
    for case in feasible_cases(60):
        worst, root = case.choices[np.argmax(case.values)], case.relax()
        take, bound = exact.prove(case.problem, case.objective, worst, root, Budget(), 1e9)
        assert case.value(take) == pytest.approx(case.best)
        assert case.best - case.objective.resolution(case.best) < bound <= case.best


def test_the_exact_stage_claims_nothing_past_its_precision(monkeypatch):
    monkeypatch.setattr(exact, "_TRUSTED_ROWS", 0)
    case, budget = Case(0), Budget()
    worst = case.choices[np.argmax(case.values)]
    take, bound = exact.prove(case.problem, case.objective, worst, case.relax(), budget, 1e9)
    assert (case.value(take), bound, budget.stopped_by) == (case.best, -math.inf, "precision")


def test_the_whole_solver_equals_enumeration():
    statuses = set()
    for case in map(Case, range(100)):
        solution = solve(case.problem, case.objective, Budget())
        assert solution.status == ("optimal" if len(case.choices) else "infeasible")
        assert solution.value == pytest.approx(case.best) == case.value(solution.take)
        statuses.add(solution.status)
    assert len(statuses) == 2


def test_no_shortcut_is_taken_past_costs_or_limits():
    classes = ChoiceProblem.of_counts(np.eye(2), np.array([5, 5]), 4, Limits.none(2))
    costly = replace(classes, costs=np.array([10.0, 0.0]))
    limited = replace(classes, limits=Limits.on(np.array([1, 0]), low=3))
    for objective in (Proportional(), Unfairness(2)):
        takes = [solve(asked, objective, Budget()).take for asked in (classes, costly, limited)]
        assert np.array(takes).tolist() == [[2, 2], [0, 4], [3, 1]]


def test_the_cheapest_rows_are_the_first_of_a_stable_sort():
    rng = np.random.default_rng(0)
    for n_sets in range(40):
        costs, capacity = rng.integers(4, size=n_sets) / 2, rng.integers(3, size=n_sets)
        rows = np.repeat(np.arange(n_sets), capacity)
        rows = rows[np.argsort(costs[rows], kind="stable")]
        for k in range(len(rows) + 2):
            expected = np.bincount(rows[:k], minlength=n_sets)
            assert cheapest(costs, capacity, k).tolist() == expected.tolist()


def test_the_exact_stage_settles_a_lone_undecided_set_without_cbc(monkeypatch):
    monkeypatch.setattr(exact, "optimize", lambda *_, **__: pytest.fail("CBC was asked"))
    problem = ChoiceProblem.of_counts(
        np.eye(2), np.array([5, 1]), 2, Limits.on(np.array([1, 0]), low=1)
    )
    problem, objective = problem.with_costs_alone(np.array([1, 9])), CostsAlone(whole=True)
    root = relax(problem, objective, Budget(), work=0)  # its prices rule out the second set
    take, bound = exact.prove(problem, objective, np.array([1, 1]), root, Budget(), 1e9)
    assert (take.tolist(), bound) == ([2, 0], 2)
