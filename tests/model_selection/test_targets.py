"""Stratifying on numbers, and on several columns of classes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate

from skfair_sampling._core.bands import cut
from skfair_sampling.exceptions import InputError, SplitWarning
from skfair_sampling.model_selection import (
    MultilabelStratifiedGroupKFold,
    MultilabelStratifiedKFold,
    MultilabelStratifiedShuffleSplit,
    stratified_split,
)

FIVE = (0.2,) * 5


def widest_spread(classes, split):
    """The most by which a class's rows differ between two parts."""
    return np.ptp(pd.crosstab(np.asarray(classes), split.parts).to_numpy(), axis=1).max()


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "grade": rng.choice(list("abcd"), 400, p=[0.5, 0.3, 0.15, 0.05]),
            "site": rng.integers(4, size=400),
            "pay": rng.lognormal(10, 1, 400),
        }
    )


def test_a_number_is_shared_out_in_the_bands_of_qcut(people):
    split = stratified_split(people.pay, FIVE, bins=8, random_state=0)
    assert split.label_counts.tolist() == [[10] * 8] * 5
    assert widest_spread(pd.qcut(people.pay, 8, labels=False), split) == 0
    pay = people.pay.tolist()
    for y in (pay, np.array(pay)[:, None], pa.array(pay), people[["pay"]], list(map(Decimal, pay))):
        assert (stratified_split(y, FIVE, bins=8, random_state=0).parts == split.parts).all()


def test_edges_name_the_bands_and_missing_numbers_are_shared_out():
    age = pd.Series([20] * 10 + [25] * 20 + [70] * 5 + [None] * 15, dtype="Int64")
    split = stratified_split(age, (0.8, 0.2), bins=[25, 40, 62], random_state=0)
    assert split.labels == ("under 25", "25 to under 40", "62 and over")
    assert split.label_counts.tolist() == [[8, 16, 4], [2, 4, 1]]
    assert age[split.indices[1]].isna().sum() == 3


@pytest.mark.parametrize(
    ("numbers", "n_bands", "names", "sizes"),
    [
        ([0] * 80 + [*range(1, 21)], 4, ["under 1", "1 and over"], [80, 20]),
        ([0.123, 0.234, 0.456, 0.789], 2, ["under 0.3", "0.3 and over"], [2, 2]),
        ([-np.inf, 1, np.inf], 10**12, ["under 1", "1 to under inf", "inf and over"], [1, 1, 1]),
        ([7, 7, None], 3, ["all"], [2, 1]),
    ],
)
def test_bands_of_equal_size_keep_ties_together_and_have_round_edges(
    numbers, n_bands, names, sizes
):
    bands, found = cut(numbers, n_bands, "x")
    assert (found, np.bincount(bands).tolist()) == ([*names, None], sizes)


def test_each_class_of_each_column_gets_its_share(people):
    y = people[["grade", "site"]]
    before = y.copy()
    split = stratified_split(y, FIVE, random_state=0)
    assert split.labels == (*(f"grade={c}" for c in "abcd"), *(f"site={c}" for c in range(4)))
    assert (split.deviation, split.status, split.label_rows) == (0, "optimal", None)
    assert max(widest_spread(y[name], split) for name in y) <= 1
    for same in (pa.table(y), y.astype("category"), y.astype(object), y.to_numpy().astype(str)):
        assert (stratified_split(same, FIVE, random_state=0).parts == split.parts).all()
    assert y.equals(before)


@pytest.mark.parametrize("bins", [4, {"pay": 4}])
def test_classes_numbers_missing_values_and_related_rows_go_together(people, bins):
    people["grade"] = people.grade.mask(people.index % 8 == 0)
    split = stratified_split(people, FIVE, bins=bins, groups=people.index // 2, random_state=0)
    assert (split.deviation, len(split.labels)) == (0, 12)
    assert (split.parts[::2] == split.parts[1::2]).all()
    for classes in (people.grade.fillna("?"), people.site, pd.qcut(people.pay, 4, labels=False)):
        assert widest_spread(classes, split) <= 1


@pytest.mark.parametrize("seed", range(2))
def test_counts_that_may_be_coded_classes_get_a_warning_and_both_ways_out_work(seed):
    rng = np.random.default_rng(seed)
    y = pd.DataFrame({"grade": rng.choice(4, 400, p=[0.5, 0.3, 0.15, 0.05])})
    y["site"] = rng.choice(4, 400)
    with pytest.warns(SplitWarning, match="read as counts of objects"):
        as_counts = stratified_split(y, FIVE, random_state=0)
    assert max(widest_spread(y[name], as_counts) for name in y) <= 2
    for declared in (sparse.csr_array(y), y.astype(pd.SparseDtype(int, 0))):
        assert (stratified_split(declared, FIVE, random_state=0).parts == as_counts.parts).all()
    as_classes = stratified_split(y.astype("category"), FIVE, random_state=0)
    assert max(widest_spread(y[name], as_classes) for name in y) <= 1


@pytest.mark.parametrize(
    "cv",
    [
        MultilabelStratifiedKFold(5, bins=4),
        MultilabelStratifiedGroupKFold(5, bins=4),
        MultilabelStratifiedShuffleSplit(5, test_size=0.2, random_state=0, bins=4),
    ],
)
def test_a_regression_is_cross_validated(people, cv):
    options = {"cv": cv, "groups": people.index // 2, "return_indices": True}
    tests = cross_validate(Ridge(), people[["site"]], people.pay, **options)["indices"]["test"]
    quarter = pd.qcut(people.pay, 4, labels=False)
    assert [np.bincount(quarter[rows]).tolist() for rows in tests] == [[20] * 4] * 5


@pytest.mark.parametrize("columns", ["pay", ["grade", "pay"], ["site", "pay"]])
def test_fractions_are_no_labels_and_the_advice_works(people, columns):
    with pytest.raises(InputError, match="pass bins=5"):
        stratified_split(people[columns], FIVE)
    assert stratified_split(people[columns], FIVE, bins=5, random_state=0).deviation == 0


def test_codes_of_1_and_2_are_refused_and_the_advice_works():
    y = np.array([[1, 2], [2, 1], [1, 1]] * 10)
    with pytest.raises(InputError, match=r"pandas.DataFrame\(y\).astype\('category'\)"):
        stratified_split(y, FIVE)
    split = stratified_split(pd.DataFrame(y).astype("category"), FIVE)
    assert split.label_counts.tolist() == [[4, 2, 4, 2]] * 5
    assert stratified_split(sparse.csr_array(y), FIVE).label_counts.tolist() == [[8, 8]] * 5


@pytest.mark.parametrize(
    ("columns", "bins", "message"),
    [
        ("pay", 1, "from 2 up; got 1"),
        ("pay", 2.5, "got 2.5"),
        ("pay", [3, 2], "rising numbers"),
        ("pay", [0.25, 0.5], "All of 'pay' falls in the band '0.5 and over'"),
        (["site", "pay"], [20_000], "All of 'site' .* pass a dict"),
        ("grade", 3, "bins cuts numbers, but 'grade' holds"),
        (["grade", "pay"], {"Pay": 3}, "Did you mean 'pay'"),
        ("pay", {}, "continuous"),
    ],
)
def test_bad_bins_are_refused(people, columns, bins, message):
    with pytest.raises(InputError, match=message):
        stratified_split(people[columns], FIVE, bins=bins)


def test_a_list_of_rows_of_text_is_not_taken_for_columns():
    with pytest.raises(InputError, match=r"\[set\(row\) for row in y\]"):
        stratified_split([["oak", "elm"], ["elm", "oak"]] * 5, (0.5, 0.5))
