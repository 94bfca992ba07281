"""The solver against enumeration, the paper's literal model and known optima."""

import numpy as np
import pytest

from benchmarks import datasets, exactness, oracles, peers
from skfair_sampling import FairerCoverageSampler
from skfair_sampling._solver import solve

pytestmark = pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.UncoveredLabelWarning")
HPA = {
    1000: (2064, 1309),
    2000: (3847, 5721),
    3000: (5347, 10_615),
    4000: (6847, 15_905),
    5000: (8347, 22_549),
    10_000: (16_093, 92_973),
}


@pytest.mark.parametrize("start", range(0, 800, 200))
def test_no_false_proof_and_no_false_bound(start):
    assert [seed for seed in range(start, start + 200) if exactness.check(seed)[1]] == []


def test_the_ilp_alone_finds_and_proves_the_optimum(monkeypatch):
    monkeypatch.setattr(solve, "improve", lambda problem, objective, take, *_, **__: take)
    assert [seed for seed in range(1000, 1300) if exactness.check(seed)[1]] == []


def test_the_total_alone_proves_few_rows_with_many_labels():
    y = np.random.default_rng(0).random((160, 160)) < 0.02
    sampler = FairerCoverageSampler(9).fit(y, y)
    n_labels, total = y.any(axis=0).sum(), sampler.s_
    result = sampler.result_
    assert (result.status, result.unfairness) == ("optimal", total * (n_labels - total))


def test_500_equally_common_labels_get_equal_counts():
    y = np.random.default_rng(1).random((20_000, 500)) < 0.008
    assert np.ptp(FairerCoverageSampler(0.2).fit_resample(y, y)[1].sum(axis=0)) == 0


def test_no_false_bound_at_large_counts():
    assert [seed for seed in range(14) if exactness.check_large(seed)[1]] == []


def test_cbcs_tolerances_prove_nothing_at_18_million_rows():
    words = (
        "000001000 000000100 000100000 001101000 001100100 010001000 000000101 001001001 "
        "011001101 100000000 110000000 110001000 111000000 111000100 110101100 101000001 "
        "010010000 011011000 000011001 011011001 100011000 101010000 101011000 110011000 "
        "111011000 100010001 101010001 110010001 111011001 000100010 110001010 010010010 000110011"
    )
    sizes = (
        "9862 378207 2 27817 132 3123 44717 1 965787 3 290 322261 10505 1536 582 3899282 2301691 "
        "602 2335623 24 2510354 1315895 26 76 21097 854264 1103116 17 2096121 17332 331999 7 1286"
    )
    sets = np.array([list(word) for word in words.split()], dtype=np.int64)
    sampler = FairerCoverageSampler(9_117_075, 31_844_063)
    exactness.plan(sampler, sets, np.array(sizes.split(), dtype=np.int64))
    assert sampler.result_.bound <= sampler.result_.unfairness <= 85_491_828


@pytest.mark.parametrize("seed", range(15))
def test_equals_the_papers_literal_model(seed):
    rng = np.random.default_rng(seed)
    y = rng.random((30, 5)) < rng.uniform(0.1, 0.7, size=5)
    k = int(rng.integers(4, 26))
    result = FairerCoverageSampler(k).fit(y, y).result_
    expected = oracles.literal_model(y, k, oracles.floor_of(y, k))
    assert (result.unfairness, result.status == "optimal") == expected


@pytest.mark.parametrize("seed", range(12))
def test_equals_highs_where_many_labels_tie(seed):
    rng = np.random.default_rng(seed)
    y = rng.random((400, 7)) < [0.5, 0.2, 0.2, 0.2, 0.15, 0.15, 0.02]
    k = int(rng.integers(30, 150))
    sampler = FairerCoverageSampler(k, rng.choice([0.2, 0.4, 0.6])).fit(y, y)
    result = sampler.result_
    assert (result.unfairness, result.status == "optimal") == peers.highs(y, k, sampler.s_)


def test_pinning_two_ties_proves_hpas_3000_rows_without_cbc(hpa, monkeypatch):
    monkeypatch.setattr(solve, "prove", lambda *_: pytest.fail("CBC was asked"))
    result = FairerCoverageSampler(3000).fit(hpa, hpa).result_
    assert (result.bound, result.status) == (HPA[3000][1], "optimal")


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("k", HPA)
def test_proves_the_hpa_optima(hpa, k, shuffled):
    rng = np.random.default_rng(k)
    y = rng.permutation(rng.permutation(hpa), axis=1) if shuffled else hpa
    sampler = FairerCoverageSampler(k, random_state=0)
    _, y_res = sampler.fit_resample(y, y)
    assert (sampler.s_, oracles.unfairness(y_res.sum(axis=0))) == HPA[k]
    assert (sampler.result_.status, sampler.result_.bound) == ("optimal", HPA[k][1])
    assert y_res.sum() >= sampler.s_


@pytest.mark.parametrize(
    ("name", "optimum"),
    [
        ("yeast", 2708),
        ("chestxray14", 33_883),
        ("planet", 199_340),
        ("tmc2007", 49_069),
        ("goemotions", 51_319),
        ("enron", 27_314),
    ],
)
def test_proves_other_label_sets(data, name, optimum):
    y = datasets.label_matrix(data, name)
    result = FairerCoverageSampler(len(y) // 5).fit(y, y).result_
    assert (result.unfairness, result.status) == (optimum, "optimal")


@pytest.mark.parametrize(
    ("name", "known_value", "known_bound", "gap"),
    [
        ("coco", 1_430_308, 1_430_280, 0.0001),
        ("bibtex", 38_142, 37_903, 0.004),
        ("delicious", 26_678_212, 26_677_116, 0.001),
    ],
)
def test_certifies_large_label_sets(data, name, known_value, known_bound, gap):
    y = datasets.label_matrix(data, name)
    result = FairerCoverageSampler(len(y) // 5).fit(y, y).result_
    assert result.bound <= known_value
    assert result.unfairness >= known_bound
    assert result.gap <= gap


@pytest.mark.parametrize("objective", oracles.OBJECTIVES)
@pytest.mark.parametrize("seed", range(40))
def test_kept_rows_equal_enumeration(seed, objective):
    y, k, share = oracles.small_case(seed)
    keep = np.random.default_rng(seed).permutation(len(y))[: k // 2]
    sampler = FairerCoverageSampler(float(k / len(y)), share, objective=objective)
    sampler.fit(y, y, keep=keep)
    assert set(keep) <= set(sampler.sample_indices_)
    best = oracles.enumerate_best(y, k, sampler.s_, objective, keep)
    assert sampler.result_.objective_value == pytest.approx(best)


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.EmptyCellWarning")
@pytest.mark.parametrize("objective", oracles.OBJECTIVES)
@pytest.mark.parametrize("seed", range(40))
def test_labels_by_group_equal_enumeration(seed, objective):
    y, k, share = oracles.small_case(seed)
    group = np.random.default_rng(seed).integers(3, size=len(y))
    pairs = np.hstack([y * (group == g)[:, None] for g in range(3)])
    sampler = FairerCoverageSampler(float(k / len(y)), share, objective=objective)
    rows = sampler.fit(y, y, sensitive_features=group).sample_indices_
    reached = oracles.OBJECTIVES[objective](pairs[rows].sum(axis=0)[pairs.any(axis=0)])
    assert reached == pytest.approx(oracles.enumerate_best(pairs, k, sampler.s_, objective))
    for g, counts in sampler.result_.group_counts.items():
        assert counts.tolist() == y[rows][group[rows] == g].sum(axis=0).tolist()


@pytest.mark.parametrize("objective", oracles.OBJECTIVES)
@pytest.mark.parametrize("seed", range(30))
def test_the_rest_is_optimal_given_the_random_share(seed, objective):
    y = np.random.default_rng(seed).random((12, 4)) < [0.7, 0.5, 0.3, 0.2]
    # Equal seeds draw the same three rows' label sets, whatever is chosen beside them.
    drawn = FairerCoverageSampler(3, 0, random_share=1.0, random_state=seed).fit(y, y)
    sampler = FairerCoverageSampler(
        6, 0.4, objective=objective, random_share=0.5, random_state=seed
    )
    value = sampler.fit(y, y).result_.objective_value
    assert value == pytest.approx(
        oracles.enumerate_best(y, 6, sampler.s_, objective, drawn.sample_indices_)
    )


@pytest.mark.parametrize("seed", range(30))
def test_classes_are_levelled_optimally(seed):
    rng = np.random.default_rng(seed)
    y = np.append([0, 1], rng.choice(4, size=10, p=[0.5, 0.3, 0.1, 0.1]))
    k = int(rng.integers(2, 13))
    result = FairerCoverageSampler(k).fit(y, y).result_
    assert result.unfairness == oracles.enumerate_best(np.eye(4)[y], k, k)
