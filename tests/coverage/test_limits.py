"""Limits on counts, the representative mix, related rows and copies."""

from itertools import combinations, count, islice

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold, cross_validate

from benchmarks import datasets, exactness, limits_oracle
from skfair_sampling import FairerCoverageSampler
from skfair_sampling.coverage import _choices
from skfair_sampling.exceptions import InfeasibleCoverageError, WorkLimitError

# 10 rows of a, 4 of b, 2 of both, and 4 of neither.
Y = pd.DataFrame([[1, 0]] * 10 + [[0, 1]] * 4 + [[1, 1]] * 2 + [[0, 0]] * 4, columns=["a", "b"])
LIMITS = ["min_count", "max_count", "unlabelled", "max_per_group", "max_copies", "k"]
OTHERS = ["keep", "random_share", "sensitive_features", "priority"]


def options_of(seed):
    """Return the options that a seeded case uses. With k="min", min_count is part of "k"."""
    _, params, arguments = limits_oracle.limited_case(seed)
    unused = {"min_count" if params["k"] == "min" else "k"}
    unused |= {"max_copies"} if params["max_copies"] == 1 else set()
    return {*params, *arguments} & {*LIMITS, *OTHERS} - unused


def statuses_of(seeds):
    """Check the cases against enumeration."""
    results = {seed: limits_oracle.check(seed) for seed in seeds}
    assert {seed: faults for seed, (_, faults) in results.items() if faults} == {}
    return {status for status, _ in results.values()}


@pytest.mark.parametrize("limit", LIMITS)
def test_each_limit_alone_equals_enumeration_with_each_objective(limit):
    n_objectives = len(limits_oracle.OBJECTIVES)
    for first in range(n_objectives):  # the seed decides the objective
        alone = (seed for seed in count(first, n_objectives) if options_of(seed) == {limit})
        assert "optimal" in statuses_of(islice(alone, 6))


def test_limits_in_every_pair_equal_enumeration_infeasible_ones_included():
    seeds = range(150)
    used = [options_of(seed) for seed in seeds]
    pairs = map(set, combinations(LIMITS + OTHERS, 2))
    assert [pair for pair in pairs if not any(pair <= own for own in used)] == [{"min_count", "k"}]
    assert statuses_of(seeds) == {"optimal", "infeasible"}


def test_tight_limits_are_refused_only_if_highs_finds_no_rows():
    results = {seed: limits_oracle.check_tight(seed) for seed in [*range(1006, 1016), 1031]}
    assert {seed: faults for seed, (_, faults) in results.items() if faults} == {}
    assert {status for status, _ in results.values()} == {"rows", "infeasible"}


@pytest.fixture(scope="module")
def skewed():
    return (np.random.default_rng(0).random((3000, 5)) < [0.6, 0.3, 0.1, 0.05, 0.02]).astype(int)


@pytest.mark.parametrize("seed", range(10))
def test_the_fewest_rows_give_up_drawn_rows_that_the_limits_cannot_hold(skewed, seed):
    options = {"min_count": 25, "max_count": 60, "random_share": 0.7, "work_limit": 0.1}
    sampler = FairerCoverageSampler("min", random_state=seed, **options)
    counts = sampler.fit_resample(skewed, skewed)[1].sum(axis=0)
    assert np.all((counts >= 25) & (counts <= 60))


def test_a_full_random_share_stops_at_the_row_that_meets_the_last_limit(skewed):
    sampler = FairerCoverageSampler("min", min_count=25, random_share=1.0, random_state=0)
    counts = sampler.fit_resample(skewed, skewed)[1].sum(axis=0)
    assert counts.min() == 25
    assert counts[:3] / sampler.k_ == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


@pytest.mark.parametrize("unlabelled", [0.05, 0.6])
def test_a_share_of_unlabelled_rows_does_not_swell_the_random_share(skewed, unlabelled):
    sampler = FairerCoverageSampler("min", min_count=10, random_share=0.5, unlabelled=unlabelled)
    result = sampler.set_params(work_limit=0.1, random_state=0).fit(skewed, skewed).result_
    assert result.unlabelled_rows == pytest.approx(unlabelled * sampler.k_, abs=0.5)
    assert sampler.k_ - result.unlabelled_rows <= 50


@pytest.mark.parametrize(("k", "work_limit"), [("min", 0.1), ("min", 0), (343, 0.02)])
def test_many_sparse_labels_get_their_least_counts(k, work_limit):
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 501) ** 0.9
    cells = np.repeat(np.arange(5000), 5), rng.choice(500, 25000, p=shares / shares.sum())
    y = (sparse.csr_array((np.ones(25000), cells)) > 0).astype(int)
    sampler = FairerCoverageSampler(k, 0, min_count=0.05, work_limit=work_limit, random_state=0)
    assert np.all(sampler.fit_resample(y, y)[1].sum(axis=0) >= 0.05 * y.sum(axis=0) - 1e-9)
    assert sampler.k_ <= 343 or not work_limit  # a greedy choice takes 343


@pytest.fixture(scope="module")
def chest(data):
    return datasets.label_matrix(data, "chestxray14"), datasets.chest_patients(data)[0]


def test_an_evaluation_set_keeps_the_mix_and_every_limit(chest):
    y, patient = chest
    sampler = FairerCoverageSampler(
        2000, objective="representative", min_count=100, max_count=0.5, max_per_group=1
    )
    rows = sampler.set_params(random_state=0).fit(y, y, groups=patient).sample_indices_
    counts, findings = y[rows].sum(axis=0), y[rows].sum(axis=1)
    assert len(set(patient[rows])) == 2000
    assert np.all((counts >= 100) & (counts <= y.sum(axis=0) / 2))
    assert np.mean(findings == 0) >= 0.42
    assert np.mean(findings[y[rows, y.sum(axis=0).argmax()] == 1] == 1) >= 0.33


def test_the_fewest_rows_on_chest_xrays(chest):
    sampler = FairerCoverageSampler("min", min_count=100).fit(chest[0], chest[0])
    assert (sampler.k_, sampler.result_.bound, sampler.result_.status) == (378, 378, "optimal")


def test_the_representative_mix_gives_rare_label_sets_their_share():
    # Half of the rows are label sets of their own, each with a share of a tenth of a row.
    rare = (np.arange(1, 101)[:, None] >> np.arange(7)) & 1
    y = np.vstack([np.column_stack([rare, np.ones(100)]), np.eye(8)[[0] * 100]]).astype(int)
    hits = np.zeros(200)
    for seed in range(100):
        sampler = FairerCoverageSampler(20, objective="representative", random_state=seed).fit(y, y)
        assert (sampler.result_.label_counts[-1], sampler.result_.objective_value) == (10, 0)
        hits[sampler.sample_indices_] += 1
    assert 0 < hits.min() <= hits.max() < 25


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("objective", limits_oracle.OBJECTIVES)
def test_limits_are_met_at_a_billion_rows(objective):
    sets, sizes = np.unique(Y, axis=0), np.array([9 * 10**8, 3 * 10**6, 4 * 10**8, 10**6 + 7])
    sampler = FairerCoverageSampler(10**7, objective=objective, min_count=2 * 10**6, max_count=0.9)
    counts = exactness.plan(sampler.set_params(work_limit=0.3), sets, sizes) @ sets
    assert sampler.k_ == 10**7
    assert np.all((counts >= 2 * 10**6) & (counts <= 0.9 * sizes @ sets))


def test_groups_are_respected_when_the_solver_runs_out_of_rounds(monkeypatch, tags):
    monkeypatch.setattr(_choices, "_MOST_QUICK_SOLVES", 1)
    y, group = tags[1], np.random.default_rng(0).integers(100, size=400)
    sampler = FairerCoverageSampler(80, objective="proportional", max_per_group=1, work_limit=0.1)
    result = sampler.fit(y, y, groups=group).result_
    assert len(set(group[sampler.sample_indices_])) == 80
    monkeypatch.undo()
    assert result.bound <= sampler.fit(y, y, groups=group).result_.objective_value
    assert (result.status, result.stopped_by) == ("feasible", "work_limit")


def test_many_labels_stay_near_their_bound_under_the_groups_limit():
    rng = np.random.default_rng(0)
    y, group = (
        rng.random((6000, 400)) < 0.3 / np.arange(1, 401) ** 0.9,
        rng.integers(2000, size=6000),
    )
    sampler = FairerCoverageSampler(0.1, max_per_group=1, random_state=0).fit(y, y, groups=group)
    assert sampler.result_.gap < 0.1


def test_a_priority_picks_within_the_groups_limit():
    y, group = np.repeat([0, 1], 6), np.tile([0, 0, 1, 1, 2, 2], 2) + np.repeat([0, 3], 6)
    sampler = FairerCoverageSampler(4, max_per_group=1)
    assert sampler.fit(y, y, groups=group, priority=range(12)).sample_indices_.tolist() == [
        3,
        5,
        9,
        11,
    ]


def test_copies_are_even_and_become_weights():
    sampler = FairerCoverageSampler(1.5, objective="proportional", max_copies=3, random_state=0)
    _, y_res = sampler.fit_resample(Y, Y)
    times = np.bincount(sampler.sample_indices_)
    assert (len(y_res), times.min(), times.max()) == (30, 1, 3)
    assert np.ptp(times[10:14]) <= 1
    assert_allclose(sampler.sample_weights_ @ Y, y_res.sum())
    assert np.ptp(sampler.sample_weights_[10:14]) == 0


@pytest.mark.parametrize("picked_by", ["chance", "priority", "groups"])
def test_weights_are_the_mean_number_of_copies_over_seeds(picked_by):
    arguments = {"priority": {"priority": range(20)}, "groups": {"groups": np.arange(20) // 2}}
    sampler = FairerCoverageSampler(8, 0, min_count=3, unlabelled=1, max_copies=2)
    sampler.set_params(max_per_group=2 if picked_by == "groups" else None)
    copies, weights = np.zeros((2, 20))
    for seed in range(100 if picked_by == "chance" else 1):
        sampler.set_params(random_state=seed).fit(Y, Y, keep=[0], **arguments.get(picked_by, {}))
        copies += np.bincount(sampler.sample_indices_, minlength=20)
        weights += sampler.sample_weights_
    assert_allclose(weights, copies, atol=20 if picked_by == "chance" else 0)
    assert weights.sum() == pytest.approx(copies.sum())
    assert sampler.sample_weights_[0] == 1


def test_the_result_shows_the_mix_before_and_after():
    result = FairerCoverageSampler(6, 1.0, unlabelled=1).fit(Y, Y).result_
    assert (result.n_rows, result.unlabelled_rows, result.labels_per_row) == (6, 1, 7 / 6)
    assert (result.available_rows, result.available_unlabelled_rows) == (20, 4)
    assert result.available_labels_per_row == 0.9


def test_a_random_share_gives_way_to_the_limits_as_little_as_it_can():
    y = np.array([[0, 0]] * 90 + [[1, 0]] * 60 + [[0, 1]] * 50)
    plain, limited = (
        FairerCoverageSampler(40, 0, random_share=1.0, unlabelled=n, random_state=0).fit(y, y)
        for n in (None, 2)
    )
    assert limited.result_.unlabelled_rows == 2 < plain.result_.unlabelled_rows
    assert np.all(limited.result_.label_counts >= plain.result_.label_counts)


def test_a_label_that_max_count_bars_gives_no_warning():
    assert FairerCoverageSampler(5, max_count={"b": 0}).fit(Y, Y).sampling_strategy_["b"] == 0


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({"min_count": 7}, {}, "min_count cannot be met: 'b' can reach 6 rows, not 7"),
        ({"k": 6, "min_count": 5}, {}, r"No 6 rows meet.*rows of label '.' \(min_count is 5\)"),
        ({"min_count": 4, "max_count": 0.5}, {}, r"above max_count for 'b' \(4 and 3\)"),
        ({"max_count": 1}, {"keep": [0, 1]}, "'a' must have 2 rows, not 1"),
        ({"unlabelled": 5}, {}, "5 rows with no label, but only from 0 to 4"),
        ({"min_count": 1}, {"sensitive_features": Y["a"]}, r"'a' can reach 0 rows.*none in 0"),
        ({"max_per_group": 2}, {"groups": np.arange(20) % 3}, "allows at most 6 rows"),
        ({"max_per_group": 1}, {"groups": ["p"] * 20, "keep": [0, 1]}, "keep marks 2 of 'p'"),
        (
            {"max_per_group": 1, "min_count": 2},
            {"groups": np.where(Y["b"] > 0, Y["b"], Y.index + 2)},
            "'b' can reach 1 rows",
        ),
    ],
)
def test_limits_that_cannot_be_met_name_the_labels(params, arguments, message):
    with pytest.raises(InfeasibleCoverageError, match=message):
        FairerCoverageSampler(**params).fit(Y, Y, **arguments)


def test_running_out_of_work_is_not_infeasibility():
    y = np.random.default_rng(0).random((300, 12)) < 0.2
    with pytest.raises(WorkLimitError, match="its work_limit.*nearest choice found"):
        FairerCoverageSampler(60, 0, min_count=14, max_count=14, work_limit=0).fit(y, y)
    result = FairerCoverageSampler(60, 0, min_count=14, max_count=14).fit(y, y).result_
    assert set(result.label_counts) == {14}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"min_count": -1}, "min_count must be.*got -1"),
        ({"min_count": 30.0}, r"from 0.0 to 1.0.*got 30.0"),
        ({"max_count": {"a": "5"}}, "max_count must be.*got '5' for 'a'"),
        ({"min_count": [1, 2]}, r"dict of those by label; got \[1, 2\]"),
        ({"min_count": {"A": 1}}, "names 'A', which is no label of y. Did you mean 'a'"),
        ({"unlabelled": 1.5}, "unlabelled must be.*got 1.5"),
        ({"max_copies": 0}, "max_copies must be"),
        ({"max_per_group": 0.5}, "max_per_group must be"),
        ({"max_per_group": 1}, r"fit_resample\(X, y, groups=...\)"),
        ({"k": 41, "max_copies": 2}, "20 rows there are, 2 times over"),
        ({"k": "min"}, "meet min_count, so set that too"),
        ({"k": "min", "min_count": 0}, "would choose no row"),
        ({"k": "min", "min_count": 1, "s": 0.5}, "Give s as a number of labels"),
    ],
)
def test_bad_limits_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        FairerCoverageSampler(**params).fit(Y, Y)


def test_groups_with_no_limit_are_refused():
    with pytest.raises(ValueError, match="reads it only for max_per_group"):
        FairerCoverageSampler().fit(Y, Y, groups=range(20))


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("most", [None, 1])
def test_a_search_hands_groups_to_the_sampler_only_for_max_per_group(most):
    group, y = np.arange(60) // 3, np.arange(60) % 2
    model = make_pipeline(FairerCoverageSampler(10, max_per_group=most), DummyClassifier())
    found = cross_validate(
        model, y[:, None], y, cv=GroupKFold(2), params={"groups": group}, return_estimator=True
    )
    for fitted in found["estimator"] if most else ():
        assert len(set(fitted[0].sample_indices_ // 3)) == 10
    assert np.isfinite(found["test_score"]).all()


@pytest.mark.parametrize(
    "params",
    [
        {"k": "min", "min_count": {"a": 4, "b": 5}, "unlabelled": 1},
        {"k": 10, "objective": "representative", "min_count": 5, "max_count": 0.9},
        {"k": 1.5, "objective": "proportional", "max_copies": 3},
    ],
)
def test_dask_follows_the_same_plan(params):
    sampler = FairerCoverageSampler(**params, random_state=0)
    expected = sampler.fit_resample(Y, Y)[1]
    frame = dd.from_pandas(Y, npartitions=3)
    found = sampler.fit_resample(frame, frame)[1].compute(scheduler="sync")
    assert_array_equal([len(found), *found.sum()], [len(expected), *expected.sum()])


def test_dask_refuses_max_per_group_by_name():
    frame = dd.from_pandas(Y, npartitions=2)
    with pytest.raises(ValueError, match="max_per_group does not work on Dask"):
        FairerCoverageSampler(max_per_group=1).fit(frame, frame, groups=frame["a"])


def test_too_many_groups_times_classes_are_refused():
    y = np.arange(10_001)
    with pytest.raises(ValueError, match="10,001 sensitive groups and 10,001 labels"):
        FairerCoverageSampler().fit(y, y, sensitive_features=y)
