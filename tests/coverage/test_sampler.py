import dataclasses
import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from benchmarks import datasets
from skfair_sampling import FairerCoverageSampler, herding, typicality
from skfair_sampling.coverage import _choices, _priorities
from skfair_sampling.exceptions import (
    EmptyCellWarning,
    InfeasibleCoverageError,
    UncoveredLabelWarning,
)

# 100 rows carry from 100 to 200 labels.
STEPS = np.array([[1, 0], [0, 1]] * 50 + [[1, 1]] * 100)


@pytest.mark.parametrize(
    ("k", "rows"), [(7, 7), (np.int8(7), 7), (0.25, 50), (1.0, 200), (np.float32(0.1), 20)]
)
def test_k_is_a_count_or_a_share(k, rows):
    sampler = FairerCoverageSampler(k).fit(STEPS, STEPS)
    assert sampler.k_ == len(set(sampler.sample_indices_)) == rows


@pytest.mark.parametrize(
    ("s", "labels"),
    [("auto", 150), (0.0, 100), (0.07, 107), (1.0, 200), (120, 120), (0, 0), (5, 5)],
)
def test_s_is_exact(s, labels):
    sampler = FairerCoverageSampler(100, s).fit(STEPS, STEPS)
    assert sampler.s_ == labels
    assert sampler.result_.label_counts.sum() >= labels


def test_the_ints_one_are_caught():
    with pytest.raises(ValueError, match=r"s=1\.0"):
        FairerCoverageSampler(s=1).fit(STEPS, STEPS)
    with pytest.raises(ValueError, match=r"k=1\.0"):
        FairerCoverageSampler(k=1).fit(STEPS, STEPS)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"k": 201}, "k=201 is more than the 200 rows"),
        *[({"k": k}, f"k must be.*got {k!r}") for k in (0, -1, 1.5, True, "all", np.nan)],
        *[({"s": s}, f"s must be.*got {s!r}") for s in (-1, 1.5, True, "half", None)],
        ({"objective": "log"}, "'unfairness', 'proportional', 'representative'; got 'log'"),
        ({"random_share": 2}, "random_share.*got 2"),
        ({"work_limit": -1}, "work_limit.*got -1"),
        ({"time_limit": "1m"}, "time_limit.*got '1m'"),
    ],
)
def test_bad_parameters_are_named(params, message):
    with pytest.raises(ValueError, match=message):
        FairerCoverageSampler(**params).fit(STEPS, STEPS)


@pytest.mark.parametrize("params", [{"k": 0}, {"s": 1}, {"objective": "log"}, {"work_limit": -1}])
def test_parameters_are_checked_before_the_priority_runs(params):
    sampler = FairerCoverageSampler(priority=lambda X, y: pytest.fail("it ran"), **params)
    with pytest.raises(ValueError, match=next(iter(params))):
        sampler.fit(STEPS, STEPS)


def test_a_label_that_a_group_lacks_is_named_at_the_users_line():
    y = pd.DataFrame({"a": [1, 1, 1, 0, 1, 1], "b": [0, 0, 0, 1, 0, 0], "never": 0})
    with pytest.warns(EmptyCellWarning, match=r"1 of the .* pairs: \('b', 'f'\)\.") as caught:
        FairerCoverageSampler(3).fit(y, y, sensitive_features=list("ffmmmf"))
    assert caught[0].filename == __file__


def test_an_infeasible_s_gives_the_range():
    with pytest.raises(InfeasibleCoverageError, match="s=201.*100 to 200"):
        FairerCoverageSampler(100, 201).fit(STEPS, STEPS)


def test_an_absent_label_is_left_out_and_stays_a_column(tags):
    X, y = tags
    frame = pd.DataFrame(y, columns=list("abcde")).assign(never=0)
    sampler = FairerCoverageSampler(100)
    _, y_res = sampler.fit_resample(X, frame)
    assert sampler.sampling_strategy_ == y_res.sum().to_dict()
    assert sampler.result_.labels == (*"abcde", "never")
    assert sampler.result_.unfairness == FairerCoverageSampler(100).fit(X, y).result_.unfairness


def test_unlabelled_rows_are_not_taken_for_label_zero():
    y = np.array([[0, 0]] * 6 + [[1, 0], [0, 1]], dtype=np.uint8)
    sampler = FairerCoverageSampler(4, 1.0)
    assert sampler.fit_resample(y, y)[1].sum(axis=0).tolist() == [1, 1]
    assert sampler.result_.available_counts.tolist() == [1, 1]


def test_uint8_counts_do_not_overflow():
    y = np.tile(STEPS, (5, 1)).astype(np.uint8)
    assert FairerCoverageSampler(1.0).fit(y, y).result_.label_counts.tolist() == [750, 750]


def test_labels_left_with_no_rows_are_named(data):
    y = datasets.label_matrix(data, "chestxray14")
    with pytest.warns(UncoveredLabelWarning, match="14 of the labels: 0, 1.*higher s"):
        assert not FairerCoverageSampler(0.2, 0.0).fit_resample(y, y)[1].any()


def test_the_result_prints_the_counts_and_the_proof():
    y = pd.DataFrame({"cat": [1] * 6 + [0] * 2, "dog": [0] * 6 + [1] * 2})
    result = FairerCoverageSampler(5).fit(y, y).result_
    assert result.findings[:2] == [
        "In the 5 chosen rows, the labels have from 2 rows (dog) to 3 (cat). In the input's 8, "
        "the labels have from 2 rows (dog) to 6 (cat).",
        "It is proven that no other choice of rows meets the aim better.",
    ]
    assert all(finding in " ".join(str(result).split()) for finding in result.findings)
    assert result.gap_per_pair == 0


@pytest.mark.parametrize("groups", [None, np.arange(300) % 2], ids=["labels", "pairs"])
def test_a_gap_of_100_percent_is_told_in_rows_for_each_pair(groups):
    y = np.random.default_rng(0).random((300, 30)) < 0.4
    sampler = FairerCoverageSampler(100, 0.4, work_limit=0.05, random_state=0)
    result = sampler.fit(y, y, sensitive_features=groups).result_
    counts = np.ravel(list(result.group_counts.values()) or result.label_counts)
    mean = np.mean([abs(a - b) for a, b in combinations(counts, 2)])
    assert (result.gap, result.gap_per_pair) == (1, pytest.approx(mean))
    assert f"Two counts differ by {mean:.2f} rows on average" in result.findings[1]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"k": "min", "min_count": 20}, "No fewer than .* rows can meet the limits"),
        ({"k": 60, "objective": "proportional"}, "objective value by more than .*%"),
    ],
)
def test_other_aims_have_no_gap_for_each_pair(params, words):
    y = np.random.default_rng(0).random((300, 30)) < 0.2
    result = FairerCoverageSampler(**params, work_limit=0, random_state=0).fit(y, y).result_
    assert result.gap_per_pair is None
    assert re.search(words, result.findings[1])


def test_the_result_is_frozen(tags):
    result = FairerCoverageSampler().fit(*tags).result_
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.status = "optimal"
    with pytest.raises(ValueError, match="read-only"):
        result.label_counts[0] = 0


def test_sizes_past_the_limits_are_refused(monkeypatch, tags):
    wide = sparse.vstack([sparse.eye_array(20_001), np.ones((1, 20_001))])
    with pytest.raises(ValueError, match="20,001 labels, which is over the limit of 20,000"):
        FairerCoverageSampler().fit(wide, wide)
    monkeypatch.setattr(_choices, "MAX_SETS", 5)
    with pytest.raises(ValueError, match="distinct label sets, which is over the limit of 5"):
        FairerCoverageSampler().fit(*tags)


def test_a_full_random_share_is_a_uniform_draw():
    y = np.array([[1, 0]] * 10 + [[1, 1]] * 6 + [[0, 1]] * 4)
    hits = np.zeros(20)
    for seed in range(400):
        sampler = FairerCoverageSampler(15, random_share=1.0, random_state=seed)
        hits[sampler.fit(y, y).sample_indices_] += 1
    assert stats.chisquare(hits).pvalue > 0.5


def test_priority_decides_within_label_sets_only(tags):
    X, y = tags
    sampler = FairerCoverageSampler(100).fit(X, y, priority=X[:, 0])
    assert_array_equal(
        sampler.result_.label_counts, FairerCoverageSampler(100).fit(X, y).result_.label_counts
    )
    chosen = np.isin(np.arange(len(y)), sampler.sample_indices_)
    for row in sampler.sample_indices_:
        assert np.all(X[(y == y[row]).all(axis=1) & ~chosen, 0] <= X[row, 0])


def test_a_subset_can_be_grown(tags):
    first = FairerCoverageSampler(40, random_state=0).fit(*tags).sample_indices_
    mask = np.isin(np.arange(400), first)
    grown = [
        FairerCoverageSampler(90, random_state=1).fit(*tags, keep=k).sample_indices_
        for k in (first, mask)
    ]
    assert set(first) < set(grown[0])
    assert_array_equal(*grown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"keep": range(60)}, "keep marks 60 rows, but only k=50"),
        ({"keep": [200]}, "position 200"),
        ({"keep": [0.5]}, "boolean mask or a list"),
        ({"keep": [True]}, "keep has 1 rows"),
        ({"keep": np.arange(200) % 2}, r"astype\(bool\)"),
        ({"priority": np.full(200, np.nan)}, "priority has NaN"),
        ({"priority": ["high"] * 200}, "priority must hold a number"),
    ],
)
def test_bad_per_row_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        FairerCoverageSampler(50).fit(STEPS, STEPS, **arguments)


def test_unlabelled_rows_come_from_every_group():
    y = np.array([[0, 0]] * 180 + [[1, 0], [0, 1]] * 10)
    sex = np.arange(200) // 2 % 2
    sampler = FairerCoverageSampler(100, 1.0, random_state=0).fit(y, y, sensitive_features=sex)
    assert sex[sampler.sample_indices_].mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_typicality_is_the_mean_cosine_to_the_centroids(tags, form):
    X, y = tags
    members = np.column_stack([y, ~y.any(axis=1)]).astype(bool)
    centroids = [normalize(X)[column].mean(axis=0) for column in members.T]
    expected = np.average(cosine_similarity(X, centroids), axis=1, weights=members)
    assert_allclose(typicality(form(X), y), expected)


def test_typicality_of_text_gives_a_way_out():
    with pytest.raises(ValueError, match="For text or images"):
        typicality(["a cat", "a dog"], [0, 1])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_herding_keeps_the_running_mean_nearest_to_the_sets(tags, form):
    X, y = tags
    own = (y == y[0]).all(axis=1)
    ranked = normalize(X[own])[np.argsort(-herding(form(X), y)[own])]
    for rank in range(len(ranked)):
        means = (ranked[:rank].sum(axis=0) + ranked[rank:]) / (rank + 1)
        distances = np.linalg.norm(means - ranked.mean(axis=0), axis=1)
        assert distances[0] == pytest.approx(distances.min(), abs=1e-5)


def test_herding_ranks_every_row_of_a_set_larger_than_its_pool(tags, monkeypatch):
    monkeypatch.setattr(_priorities, "_POOL", 64)
    assert sorted(-herding(tags[0], np.zeros(400))) == list(range(400))


def test_with_a_priority_the_random_share_is_proportional(tags):
    X, y = tags
    sampler = FairerCoverageSampler(0.3, random_share=1.0, priority=herding).fit(X, y)
    _, codes, sizes = np.unique(y, axis=0, return_inverse=True, return_counts=True)
    taken = np.bincount(codes[sampler.sample_indices_], minlength=len(sizes))
    assert taken.sum() == 120
    assert np.abs(taken - 0.3 * sizes).max() < 1
