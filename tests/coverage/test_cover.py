import numpy as np
import pytest

from benchmarks import oracles
from skfair_sampling import fairer_cover
from skfair_sampling.exceptions import InfeasibleCoverageError, WorkLimitError


@pytest.mark.parametrize("seed", range(150))
def test_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    colors = {("element", i): "rgby"[rng.integers(1 + seed % 4)] for i in range(14)}
    elements = list(colors)
    subsets = [{elements[i] for i in rng.integers(14, size=rng.integers(6))} for _ in range(8)]
    k, s = int(rng.integers(1, 9)), int(rng.integers(13))
    best = oracles.enumerate_covers(subsets, colors, k, s)
    if best is None:
        with pytest.raises(InfeasibleCoverageError, match=f"s={s}"):
            fairer_cover(subsets, colors, k, s)
        return
    result = fairer_cover(subsets, colors, k, s)
    covered = [colors[e] for e in set().union(*(subsets[i] for i in result.indices))]
    assert (result.unfairness, result.bound, result.status) == (best, best, "optimal")
    assert len(set(result.indices)) == k
    assert len(covered) >= s
    assert result.label_counts.tolist() == [covered.count(color) for color in result.labels]


def test_a_data_set_is_the_disjoint_case(hpa):
    subsets = [[(row, label) for label in np.flatnonzero(own)] for row, own in enumerate(hpa)]
    colors = {element: element[1] for subset in subsets for element in subset}
    result = fairer_cover(subsets, colors, 1000, 2064)
    assert (result.unfairness, result.status) == (1309, "optimal")
    assert (
        hpa[result.indices].sum(axis=0)[list(result.labels)].tolist()
        == result.label_counts.tolist()
    )


def test_running_out_of_work_is_not_infeasibility():
    subsets = [{0, 1, 3, 4}, {0, 1, 2}, {3, 4, 5}]  # greedy takes the first, and falls short
    colors = dict.fromkeys(range(6), "red")
    with pytest.raises(WorkLimitError, match="its best covers 5. Raise work_limit"):
        fairer_cover(subsets, colors, 2, 6, work_limit=0)
    assert fairer_cover(subsets, colors, 2, 6).indices.tolist() == [1, 2]


def test_a_large_family_gets_a_cover_and_an_honest_status():
    rng = np.random.default_rng(0)
    colors = dict(enumerate(rng.choice(6, 8000, p=[0.5, 0.2, 0.1, 0.1, 0.07, 0.03])))
    subsets = rng.integers(8000, size=(4000, 6)).tolist()
    result = fairer_cover(subsets, colors, 300, 1700, work_limit=0.2)
    assert result.label_counts.sum() == len(np.unique(np.array(subsets)[result.indices])) >= 1700
    assert (result.status, result.stopped_by) == ("feasible", "work_limit")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([{1}, {2}], {1: "a"}, 1, 0), ValueError, "Subset 1 holds 2, which has no colour"),
        (([{1}], {1: "a"}, 2, 0), ValueError, "k must be.*at most 1; got 2"),
        (([{1}], {1: "a"}, 1, 0.5), ValueError, "s must be an int"),
        (([], {}, 1, 0), ValueError, "no element"),
        (([1], {1: "a"}, 1, 0), TypeError, "Subset 0 must be a collection"),
        (([{0}], ["a"], 1, 0), TypeError, "colors a mapping"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        fairer_cover(*arguments)
