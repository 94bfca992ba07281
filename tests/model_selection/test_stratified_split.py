import itertools
import math
import os
import pickle
import subprocess
import sys
import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from benchmarks import datasets
from skfair_sampling._core.labels import read_labels
from skfair_sampling.exceptions import InputError, SplitWarning
from skfair_sampling.model_selection import _plan, _problem, related_rows, stratified_split
from skfair_sampling.model_selection._inner import inner_splits

THREE = (0.7, 0.15, 0.15)
FIVE = (0.2,) * 5


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SplitWarning)
        return stratified_split(*arguments, **options)


def outside(counts, sizes):
    """The deviation, from its definition. `counts` is (..., parts, labels)."""
    totals = counts.reshape(-1, *counts.shape[-2:])[0].sum(axis=0).tolist()
    ideal = [[Fraction(str(share)) * total for total in totals] for share in sizes]
    low, high = (np.array([list(map(f, row)) for row in ideal]) for f in (math.floor, math.ceil))
    return (np.maximum(low - counts, 0) + np.maximum(counts - high, 0)).sum(axis=(-1, -2))


def counted(y, split):
    return np.array([y[rows].sum(axis=0, dtype=int) for rows in split.indices])


def ranks(parts, y, sizes, grouped):
    """Rate assignments of rows, of shape (n, n_rows), by the documented order of aims."""
    member = (parts[:, None, :] == np.arange(len(sizes))[:, None]).astype(int)
    counts, rows = member @ y, member.sum(axis=2, keepdims=True)
    importance = 100 ** np.unique(sizes, return_inverse=True)[1]
    size, deviation = outside(rows, sizes), outside(counts, sizes)
    last = [size + deviation] if grouped else [size, deviation]
    first = [(rows == 0).sum(axis=(1, 2)), (counts == 0).sum(axis=2) @ importance]
    return list(zip(*first, *last, strict=True))


def patients(seed, n_rows=1500, n_labels=8):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(n_rows), rng.geometric(0.4, n_rows))[:n_rows]
    prone = rng.gamma(2, 0.5, (n_rows, n_labels))[patient]
    y = rng.random((n_rows, n_labels)) < prone * np.geomspace(0.4, 0.03, n_labels)
    return y.astype(int), patient


@pytest.mark.parametrize("extends", [False, True])
@pytest.mark.parametrize("enumerates", [True, False])
def test_optimal_agrees_with_enumeration(enumerates, extends, monkeypatch):
    if not enumerates:
        monkeypatch.setattr(_plan, "MOST_ENUMERATED", 0)
    if not extends:  # to save time; an extension's searches are short already
        monkeypatch.setattr("skfair_sampling.model_selection._search.PATIENCE_PER_PART", 12)
    proven = best_found = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        sizes = [(0.5, 0.5), (0.8, 0.2), THREE, (0.5, 0.3, 0.2), (0.4, 0.4, 0.2)][seed % 5]
        n_free, n_fixed, grouped = rng.integers(3, 8), extends * rng.integers(1, 7), seed % 2
        n_units = n_free + n_fixed
        unit = np.repeat(np.arange(n_units), rng.integers(1, 5, n_units) if grouped else 1)
        y = (rng.random((len(unit), 4)) < rng.uniform(0.1, 0.7, 4)).astype(int)
        if seed % 3 == 0:  # objects
            y *= rng.integers(1, 4, y.shape)
        placed = rng.choice(len(sizes), n_fixed, p=sizes if seed % 4 < 2 else None)
        fixed = np.append(placed, [-1] * n_free)[unit]
        fixed[1:][unit[1:] == unit[:-1]] = -1  # a group's later rows are new
        options = {"groups": unit if grouped else None, "fixed": fixed if extends else None}
        split = quietly(y, sizes, random_state=seed, **options)
        every = [[*placed, *new] for new in itertools.product(range(len(sizes)), repeat=n_free)]
        every = np.array(every)[:, unit]
        assert (every == split.parts).all(axis=1).any()
        rank, *others = ranks(np.vstack([split.parts, every]), y, sizes, len(unit) > n_units)
        assert split.deviation == outside(counted(y, split), sizes)
        assert split.status == "feasible" or rank == min(others)
        proven += split.status == "optimal"
        best_found += rank == min(others)
    assert proven >= (60 if enumerates else 15)
    assert best_found >= 54


@pytest.mark.parametrize("seed", range(12))
def test_parts_are_a_partition_and_no_group_is_cut(seed):
    y, patient = patients(seed, n_rows=[40, 600, 1500][seed % 3], n_labels=4)
    sizes = [THREE, FIVE, (0.9, 0.1), (0.5, 0.5)][seed % 4]
    split = quietly(y, sizes, groups=patient, random_state=seed)
    assert sorted(np.concatenate(split.indices)) == list(range(len(y)))
    assert all((np.diff(rows) > 0).all() and len(rows) for rows in split.indices)
    assert split.n_groups == tuple(len(set(patient[rows])) for rows in split.indices)
    assert sum(split.n_groups) == len(set(patient))
    assert split.sizes == tuple(map(len, split.indices))
    assert (split.label_counts == counted(y, split)).all()
    assert split.deviation == outside(split.label_counts, sizes)


@pytest.mark.parametrize("sizes", [THREE, FIVE])
@pytest.mark.parametrize("name", ["yeast", "bibtex"])
def test_public_sets_are_split_exactly(data, name, sizes):
    y = datasets.label_matrix(data, name)
    split = stratified_split(y, sizes, random_state=0)
    assert (split.deviation, split.status) == (0, "optimal")
    assert outside(counted(np.column_stack([y, np.ones(len(y), int)]), split), sizes) == 0


def test_patients_pairs_and_sexes_all_get_their_share():
    y, patient = patients(0, n_rows=4000)
    sex = patient % 3 == 0
    split = stratified_split(y, THREE, groups=patient, sensitive_features=sex, random_state=0)
    first_visit = np.diff(patient, prepend=-1)
    columns = np.column_stack([y, y * sex[:, None], y * ~sex[:, None], sex, ~sex, first_visit])
    assert outside(counted(columns, split), THREE) == split.deviation == 0


def test_the_deviation_counts_pairs():
    y, sex = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 0, 1])
    family = [0, 0, 1, 1, 2, 3]
    split = stratified_split(y, (0.5, 0.5), groups=family, sensitive_features=sex)
    assert split.label_counts.tolist() == [[2, 1], [2, 1]]
    assert (split.deviation, split.status) == (4, "optimal")


@pytest.mark.parametrize("grouped", [False, True])
def test_every_row_is_as_likely_to_be_tested(grouped):
    y, patient = patients(1, n_rows=240, n_labels=4)
    tested = np.zeros((60, len(y)))
    for seed, row in enumerate(tested):
        groups = patient if grouped else None
        row[quietly(y, (0.75, 0.25), groups=groups, random_state=seed).indices[1]] = 1
    assert len(np.unique(tested, axis=0)) == len(tested)
    by_chance = math.sqrt(0.25 * 0.75 / len(tested))
    assert tested.mean(axis=0).std() < 1.3 * by_chance


@pytest.mark.parametrize("order", ["given", "sorted"])
def test_pairs_of_labels_are_spread_better_than_by_chance(order):
    y, _ = patients(2, n_labels=20)
    y = y[np.lexsort(y.T)] if order == "sorted" else y
    pairs = np.column_stack([a * b for a, b in itertools.combinations(y.T, 2)])
    split = stratified_split(y, FIVE, random_state=0)
    chance = [
        pairs[rows].sum(axis=0)
        for rows in np.random.default_rng(0).permutation(1500).reshape(5, -1)
    ]
    assert split.deviation == 0
    assert outside(counted(pairs, split), FIVE) < outside(np.array(chance), FIVE)
    assert all(abs(rows.mean() - 750) < 75 for rows in split.indices)


def test_a_seed_gives_the_same_rows_in_any_container():
    y, patient = patients(3, n_rows=400, n_labels=4)
    before = y.copy()
    first = stratified_split(y, THREE, groups=patient, random_state=0)
    frame = pd.DataFrame(y, columns=list("abcd"), index=np.arange(400)[::-1])
    for labels, groups in [
        (frame, pd.Series([f"{p:04}" for p in patient], index=frame.index)),
        (y > 0, pa.array(patient)),
        (sparse.csr_array(y), patient[:, None]),
        (y.tolist(), patient.tolist()),
    ]:
        again = stratified_split(labels, np.array([280, 60, 60]), groups=groups, random_state=0)
        assert all(map(np.array_equal, first.indices, again.indices))
    assert (y == before).all()


def test_lists_of_labels_are_split_and_a_shuffled_index_is_noticed():
    y = pd.Series([["a", "b"], ["a"], [], ["b", "a"]] * 4)
    with pytest.raises(InputError, match="different orders"):
        stratified_split(y, (0.5, 0.5), groups=pd.Series(range(16))[::-1] // 4)
    split = stratified_split(y, (0.5, 0.5))
    assert (split.labels, split.label_counts.tolist()) == (("a", "b"), [[6, 4], [6, 4]])


def test_many_small_classes_are_exact():
    y = np.repeat(np.arange(3000), np.random.default_rng(0).integers(4, 30, 3000))
    split = stratified_split(y, THREE, random_state=0)
    assert (split.deviation, split.status) == (0, "optimal")
    assert split.label_counts.all()


def test_rare_labels_reach_the_largest_parts_first_and_are_named():
    y = ["common"] * 94 + ["one"] + ["two"] * 2 + ["three"] * 3
    with pytest.warns(SplitWarning, match="fewer than 3 rows: 'one', 'two'") as caught:
        split = stratified_split(y, (0.1, 0.75, 0.15), random_state=0)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    counts = dict(zip(split.labels, split.label_counts.T.tolist(), strict=True))
    assert [counts[name] for name in ("one", "two", "three")] == [[0, 1, 0], [0, 1, 1], [1, 1, 1]]
    assert split.sizes == (10, 75, 15)
    assert split.shortfalls[0] in repr(split)


def test_a_label_of_one_row_trains_whatever_that_costs_the_test_part():
    # Row 0 has a label of its own, and shares three with each other row.
    y = np.column_stack([[1, 0, 0], *[[1, 1, 0]] * 3, *[[1, 0, 1]] * 3])
    assert quietly(y, (0.7, 0.3), random_state=0).label_counts[0].all()


def test_labels_that_block_each_other_are_named():
    with pytest.warns(SplitWarning, match="1 of the labels did not reach"):
        split = stratified_split([[1, 1, 0], [0, 1, 1], [1, 0, 1], [0, 0, 0]], (0.5, 0.5))
    assert split.status == "optimal"


def test_sizes_that_give_way_to_labels_are_reported():
    with pytest.warns(SplitWarning, match="have 80, 20 rows, where about 90, 10"):
        stratified_split(np.arange(100) % 20, (0.9, 0.1), random_state=0)


def test_a_patient_too_large_for_a_part_is_named():
    patient = ["Ann"] * 50 + [f"p{i}" for i in range(50)]
    with pytest.warns(SplitWarning) as caught:
        stratified_split(np.arange(100) % 2, FIVE, groups=patient, random_state=0)
    assert "row 0 (id 'Ann') is too large for its part: it has 50 rows" in str(caught[0].message)
    assert "where about 20, 20" in str(caught[1].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 0.2}, "at least two parts"),
        ({"sizes": (0.7, 0.2)}, "add up to 0.9, not to 1"),
        ({"sizes": (70, 30)}, "add up to 100, but there are 6"),
        ({"sizes": (4, 0.5)}, "add up to 4.5"),
        ({"sizes": (1.0, 0.0)}, "above 0"),
        ({"sizes": (0.5, np.nan)}, "above 0"),
        ({"sizes": (0.125,) * 8}, "at least 8 rows, but the data has 6"),
        ({"groups": [1] * 6}, "at least 2 sets of related rows, but the data has 1"),
        ({"groups": [1, 1, None, 2, 2, None]}, "missing value in 2 of its rows, first in row 2"),
        ({"groups": np.array([1, 1, 2, 2, 3, np.nan])}, "missing value"),
        ({"groups": [1, 2]}, "groups has 2 rows but y has 6"),
        ({"groups": np.ones((6, 2))}, "one value for each row"),
        ({"sensitive_features": [1, 2]}, "sensitive_features has 2 rows"),
        ({"groups": ["a", "a", " ", "b", "b", "c"]}, "missing value in 1 of its rows"),
        ({"fixed": [0, 1]}, "fixed has 2 rows but y has 6"),
        ({"fixed": [0, 1, 2, -1, -1, -1]}, "from 0 to 1, or -1 .* found 2"),
        ({"fixed": [0, 1, None, -1, -1, -1]}, "found None"),
        ({"fixed": np.array([0, 1, np.nan, 0, 0, 0])}, "found nan"),
        ({"fixed": ["train"] * 6}, "found 'train'"),
        ({"fixed": [True, False] * 3}, "got bool"),
        ({"fixed": [0] * 6}, "leave 1 of the 2 parts empty"),
        (
            {"fixed": [0, -1, 1, 1, 0, -1], "groups": list("aaabcc")},
            r"row 0 \(id 'a'\) and row 2 \(id 'a'\) are in different parts",
        ),
        ({"y": [[0, 2], [1, 3]] * 3}, "counts or labels"),
        ({"y": np.array([[1, 2], [2, 1]] * 3)}, "1 and 2 but no 0"),
        ({"y": np.array([[0, 2], [-1, 1]] * 3)}, "only 0 and 1"),
        ({"y": np.array([[0, 1], [-1, 1]] * 3)}, '"not known", replace it with NaN'),
        ({"y": np.array([[0, 2], [1e9, 1]] * 3)}, "over the limit"),
        ({"y": pd.Series([[0, 0, 2], [1, 3, 0]] * 3)}, "counts or labels"),
        ({"y": pd.DataFrame({"id": range(30), "a": [0, 1] * 15})}, "'id' numbers the rows"),
        ({"y": [1, None] * 3}, r"no class but \[1\]"),
        ({"y": None}, "y is None"),
        ({"y": np.linspace(0, 1, 6)}, "continuous"),
        ({"y": np.zeros((0, 3))}, "the data has 0"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        stratified_split(**{"y": [0, 1] * 3, "sizes": (0.5, 0.5), **options})


@pytest.mark.parametrize("limit", ["MAX_COUNTS", "MAX_QUOTAS"])
def test_input_past_a_limit_is_refused(limit, monkeypatch):
    monkeypatch.setattr(_problem, limit, 3)
    with pytest.raises(ValueError, match="over the limit of 3"):
        stratified_split([0, 1] * 3, (0.5, 0.5))


def test_thirds_are_exact_and_the_record_pickles():
    split = stratified_split([0, 1] * 30, (1 / 3,) * 3, random_state=0)
    assert (split.label_counts == 10).all()
    assert repr(pickle.loads(pickle.dumps(split))) == repr(split)
    with pytest.raises(AttributeError):
        split.deviation = 1


@pytest.mark.parametrize("share", [0.2, 0.5, 0.7])
def test_a_hold_out_trains_on_a_label_of_one_patient_and_does_not_warn(share):
    y, patient = patients(4, n_rows=300, n_labels=3)
    y = np.column_stack([y, patient == 7])
    ((train, held),) = inner_splits(share, read_labels(y), groups=patient, random_state=0)
    assert 7 in patient[train]
    assert not set(patient[train]) & set(patient[held])
    assert len(held) == round(share * 300)


@pytest.mark.parametrize(
    "spelling",
    [
        *(str, float, b"%d".__mod__),
        *(form.format for form in (" {}", "{}.0", "{:05}", "{:+}", "{:.1e}", "\ufeff{}")),
    ],
)
def test_an_id_is_the_same_in_any_type_or_spelling(spelling):
    ids = pd.Series([*range(100), *map(spelling, range(100))], dtype=object)
    split = stratified_split([0, 1] * 100, (0.5, 0.5), groups=ids, random_state=0)
    assert split.n_groups == (50, 50)
    assert (split.parts[:100] == split.parts[100:]).all()


@pytest.mark.parametrize(
    "other", ["DE LEE 7", "de  lee 7", "de_lee_7", "'de lee 7'", "de lee \uff17"]
)
def test_ids_that_differ_in_case_or_spacing_stay_together_unless_numbered_first(other):
    ids, y = ["de lee 7", other, "a", "a", "b", "b"], [0, 1] * 3
    split = quietly(y, (0.5, 0.5), groups=ids)
    assert (sum(split.n_groups), split.parts[0]) == (3, split.parts[1])
    assert related_rows(ids).tolist() == [0, 0, 2, 2, 4, 4]
    apart = np.unique(ids, return_inverse=True)[1]
    assert sum(quietly(y, (0.5, 0.5), groups=apart).n_groups) == 4


def test_ids_that_never_repeat_get_a_warning():
    with pytest.warns(SplitWarning, match="No value of groups repeats"):
        split = stratified_split([0, 1] * 2, (0.5, 0.5), groups=["1.1", "1.10", "1-1", "11"])
    assert split.n_groups == (2, 2)


def test_a_split_grows_and_no_row_moves():
    y, patient = patients(5, n_rows=3000)
    order = np.random.default_rng(0).permutation(3000)  # old patients come back
    y, patient, parts = y[order], patient[order], np.arange(0)
    for n_rows in (600, 601, 1200, 1200, 1800, 2400, 3000):
        fixed = np.append(parts, np.full(n_rows - len(parts), -1))
        split = quietly(y[:n_rows], THREE, groups=patient[:n_rows], fixed=fixed, random_state=0)
        assert (split.parts[: len(parts)] == parts).all()
        parts = split.parts
        assert pd.Series(parts).groupby(patient[:n_rows]).nunique().max() == 1
    assert split.deviation == outside(counted(y, split), THREE) < 20


def test_new_rows_make_up_for_fixed_ones_that_are_far_off():
    y = np.tile([0, 1], 50_000)
    fixed = np.full(100_000, -1)
    fixed[:20_000] = y[:20_000]  # the test part has 10,000 rows of one class, and none of the other
    split = stratified_split(y, (0.8, 0.2), fixed=fixed, random_state=0)
    assert (split.sizes, split.deviation, split.status) == ((80_000, 20_000), 0, "optimal")
    assert split.n_fixed == 20_000


def test_an_overfull_part_is_named_and_the_others_go_short_in_proportion():
    fixed = np.repeat([2, -1], [280, 720])
    with pytest.warns(SplitWarning, match="more fixed rows than that"):
        split = stratified_split([0, 1] * 500, (0.8, 0.1, 0.1), fixed=fixed, random_state=0)
    assert (split.sizes, split.status) == ((640, 80, 280), "optimal")


def test_a_label_that_is_fixed_in_one_part_is_named():
    with pytest.warns(SplitWarning, match="too few of the rows that are not fixed: 'b'"):
        stratified_split(list("bbaaaa"), (0.5, 0.5), fixed=[0, 0, -1, -1, -1, -1])


@pytest.mark.parametrize("seed", range(3))
def test_objects_are_shared_out_in_any_container(seed):
    birds = np.array([0] * 80 + [1] * 15 + [20] * 5)
    counts = np.column_stack([birds, np.ones(100, int)])
    frame = pd.DataFrame(counts, columns=["bird", "car"])
    lists = [["car"] + ["bird"] * n for n in birds]
    first = stratified_split(pd.Series(lists), (0.8, 0.2), random_state=seed)
    assert first.label_counts.tolist() == counted(counts, first).tolist() == [[92, 80], [23, 20]]
    assert first.label_rows.tolist() == [[16, 80], [4, 20]]
    assert (first.deviation, first.status) == (0, "optimal")
    assert "count objects" in repr(first)
    for y in (lists, pa.array(lists), counts, sparse.csr_array(counts), frame.astype("Int64")):
        assert (stratified_split(y, (0.8, 0.2), random_state=seed).parts == first.parts).all()
    assert stratified_split(pa.table(frame), (0.8, 0.2)).labels == ("bird", "car")


def test_a_split_writes_its_report(tmp_path):
    y = pd.Series([["<b>"] * 2, ["elm"]] * 10)
    fixed, sex = [0] + [-1] * 19, {"sex": list("ffmm" * 5)}
    split = stratified_split(y, (0.8, 0.2), sensitive_features=sex, fixed=fixed, random_state=0)
    split.to_html(tmp_path / "a.html", "Trees", names=("train", "test"))
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<h1>Trees</h1>" in page
    assert "divided into train (16, or 80.0%) and test (4, or 20.0%)" in page
    assert "to the object, also within each group of sex" in page
    assert "The parts of 1 row were fixed" in page
    assert "<b>" not in page
    with pytest.raises(ValueError, match="2 different names"):
        split.to_html(tmp_path / "a.html", names=["train"])


@pytest.mark.parametrize("most", [1, 3])
def test_positive_and_known_rows_are_shared_out(most):
    rng = np.random.default_rng(0)
    y = (rng.random((600, 3)) < [0.4, 0.2, 0.1]) * rng.integers(1, most + 1, (600, 3))
    y = np.where(rng.random(y.shape) < [0.7, 0.1, 0], np.nan, y)
    split = stratified_split(y, THREE, groups=np.arange(600) // 2, random_state=0)
    assert (split.label_counts == counted(np.nan_to_num(y), split)).all()
    assert outside(counted(~np.isnan(y), split), THREE) == split.deviation == 0
    again = stratified_split(
        pd.DataFrame(y).astype("Int64"), THREE, groups=np.arange(600) // 2, random_state=0
    )
    assert (again.parts == split.parts).all()
    with pytest.raises(ValueError, match="no 0 for 'a'"):
        stratified_split(pd.DataFrame({"a": [most, None] * 2, "b": [0, 1] * 2}), (0.5, 0.5))


@pytest.mark.parametrize(("share", "tolerance"), [(0.02, 0.03), (0.3, 0.014)])
def test_unknown_cells_in_many_labels_leave_the_positives_exact(share, tolerance):
    rng, shape = np.random.default_rng(0), (1500, 100)
    y = np.where(rng.random(shape) < share, np.nan, rng.random(shape) < 0.04)
    split = stratified_split(y, (0.8, 0.2), random_state=0)
    assert outside(counted(np.nan_to_num(y), split), (0.8, 0.2)) == split.deviation == 0
    unknown = counted(np.isnan(y), split)
    assert np.abs(unknown[1] - 0.2 * unknown.sum(axis=0)).max() < tolerance * split.sizes[1]


def test_one_column_may_have_unknown_rows_too():
    y = np.repeat([0, 1, np.nan], [60, 10, 30])
    split = stratified_split(y, (0.8, 0.2), random_state=0)
    assert split.label_counts.tolist() == [[48, 8], [12, 2]]
    assert [np.isnan(y[rows]).sum() for rows in split.indices] == [24, 6]


def test_a_seed_gives_the_same_split_without_the_vector_instructions_of_this_processor():
    program = """
import numpy as np
from skfair_sampling.model_selection import stratified_split

rng = np.random.default_rng(0)
for n_labels in (6, 30, 60):
    y = rng.random((4000, n_labels)) < 0.4 / np.arange(1, n_labels + 1)
    related = {"groups": rng.integers(1500, size=4000), "sensitive_features": y[::-1, 0]}
    print(stratified_split(y, (0.6, 0.15, 0.25), random_state=0, **related).parts.tolist())
"""
    found = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    fast, plain = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"NPY_DISABLE_CPU_FEATURES": disabled}
        )
        for disabled in ("", " ".join(found))
    )
    assert fast.count(b"\n") == 3
    assert fast == plain


def test_shortfalls_are_in_the_words_of_the_warnings():
    with pytest.warns(SplitWarning, match="No value of groups repeats") as caught:
        split = stratified_split([0, 1] * 4, (0.5, 0.5), groups=range(8))
    assert split.shortfalls == (str(caught[0].message),)
    assert "`" not in repr(split)
