"""A value means the same in every container."""

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.preprocessing import MultiLabelBinarizer

from skfair_sampling import DEMVSampler, FairerCoverageSampler
from skfair_sampling.exceptions import InputError
from skfair_sampling.metrics import group_table, statistical_parity


def in_chunks(values):
    kind = pa.array(values).type
    return pa.chunked_array([values[:7], values[7:]], kind)


def masked(values):
    filler = next(value for value in values if value is not None)
    filled = [filler if value is None else value for value in values]
    return np.ma.array(filled, mask=[value is None for value in values])


def text_as(convert):
    return lambda values: convert(values) if "f" in values else values


COLUMNS = {
    "list": list,
    "numpy": np.array,
    "masked": masked,
    "pandas": lambda values: pd.Series(values, dtype=object),
    "pandas categorical": lambda values: pd.Series(pd.array(values), dtype="category"),
    "pandas nullable": lambda values: pd.Series(pd.array(values)),
    "pandas array": pd.array,
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "pandas arrow dictionary": lambda values: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())
    ),
    "polars": pl.Series,
    "polars categorical": text_as(lambda values: pl.Series(values, dtype=pl.Categorical)),
    "polars enum": text_as(lambda values: pl.Series(values, dtype=pl.Enum(["x", "m", "f", "z"]))),
    "arrow": pa.array,
    "arrow chunks": in_chunks,
    "arrow dictionary": lambda values: in_chunks(values).dictionary_encode(),
    "arrow view": text_as(lambda values: pa.array(values, pa.string_view())),
    "dataset": lambda values: datasets.Dataset.from_dict({"a": values})["a"],
}
FRAMES = {
    "pandas": lambda columns: pd.DataFrame({n: pd.array(v) for n, v in columns.items()}),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow batch": pa.RecordBatch.from_pydict,
    "arrow dictionary": lambda columns: pa.table(
        {name: in_chunks(values).dictionary_encode() for name, values in columns.items()}
    ),
    "arrow from polars": lambda columns: pa.table(pl.DataFrame(columns)),
    "dataset": datasets.Dataset.from_dict,
}
# The two large numbers are one as floats.
VALUES = [["f", "m", "x"], [2**53, 2**53 + 1, -1], [True, False], [0.5, 1.5, np.nan]]


def drawn(rng, values, n=120):
    return [values[i] for i in rng.integers(len(values), size=n)]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("container", COLUMNS)
def test_columns_give_the_same_groups_classes_and_figures(container, seed):
    rng, make = np.random.default_rng(seed), COLUMNS[container]
    group = drawn(rng, [*VALUES[seed % 4], None])
    y, predicted = (drawn(rng, VALUES[seed % 3][:2]) for _ in range(2))
    plain = [None if value != value else value for value in group]
    names = [*sorted(set(plain) - {None}), None]
    favourable = max(y)
    rates = [
        np.mean([p == favourable for p, own in zip(predicted, plain, strict=True) if own == name])
        for name in names
    ]

    table = group_table(
        make(y), make(predicted), sensitive_features=make(group), pos_label=favourable
    )
    assert repr(table["group"].tolist()) == repr(names)
    assert repr(set(table["class"])) == repr({favourable})
    assert table["selection_rate"] == pytest.approx(rates)

    sampler = DEMVSampler(random_state=0)
    expected = sampler.fit(y, y, sensitive_features=plain).sample_indices_
    X_res, _ = sampler.fit_resample(make(group), make(y), sensitive_features=make(group))
    assert_array_equal(sampler.sample_indices_, expected)
    assert (type(X_res), len(X_res)) == (type(make(group)), len(expected))


@pytest.mark.parametrize("container", COLUMNS)
def test_a_missing_class_or_weight_is_refused(container):
    whole, holed = [0, 1] * 5, COLUMNS[container]([0, 1] * 4 + [None, 1])
    with pytest.raises(ValueError, match="y_true has NaN.*row 8"):
        statistical_parity(holed, whole, sensitive_features=whole)
    with pytest.raises(ValueError, match="sample_weight has NaN.*row 8"):
        statistical_parity(whole, whole, sensitive_features=whole, sample_weight=holed)


@pytest.mark.parametrize("container", FRAMES)
def test_frames_give_the_same_rows_and_come_back(container):
    rng, make = np.random.default_rng(0), FRAMES[container]
    people = {"id": list(range(120)), "sex": drawn(rng, ["f", "m", None])}
    labels = {"a": drawn(rng, [0, 1]), "b": drawn(rng, [False, False, True])}
    sampler = FairerCoverageSampler(40, random_state=0)
    matrix = np.column_stack(list(labels.values()))
    expected = sampler.fit(matrix, matrix, sensitive_features=people["sex"]).sample_indices_
    X, y = make(people), make(labels)
    X_res, y_res = sampler.set_params(sensitive_columns="sex").fit_resample(X, y)
    assert (type(X_res), type(y_res)) == (type(X), type(y))
    assert_array_equal(X_res["id"], expected)
    assert_array_equal(y_res["a"], matrix[expected, 0])
    assert list(sampler.result_.labels) == ["a", "b"]
    sampler.fit(X, make(labels | {"a": [*labels["a"][1:], None]}))
    assert sampler.result_.available_counts[0] == sum(labels["a"][1:])


def test_a_null_in_an_arrow_category_is_a_group_of_its_own():
    sex = pd.DataFrame({"sex": pd.Categorical(["f", "f", "m", "m", None, None])})
    y = [1, 0, 1, 0, 1, 1]
    assert statistical_parity(y, y, sensitive_features=pa.Table.from_pandas(sex)) == 0.5


def test_an_arrow_category_in_pandas_has_only_the_groups_that_its_rows_have():
    sex = pa.DictionaryArray.from_arrays([2, 2, 0, 0, None, None], ["m", "unused", "f"])
    y = [0, 0, 1, 0, 1, 1]
    table = group_table(y, y, sensitive_features=pd.Series(pd.arrays.ArrowExtensionArray(sex)))
    assert table["group"].tolist() == ["f", "m", None]
    assert table["selection_rate"].tolist() == [0, 0.5, 1]


def test_a_dataset_is_read_through_its_own_order():
    people = datasets.Dataset.from_dict({"sex": list("ffffmmmm"), "y": [0, 0, 0, 1, 0, 1, 1, 1]})
    people = people.shuffle(seed=0).with_format("numpy")
    X, y = DEMVSampler("sex").fit_resample(people, people["y"])
    assert sorted(zip(X["sex"], y, strict=True)) == sorted(zip("ffffmmmm", [0, 1] * 4, strict=True))
    assert X.format["type"] == "numpy"


TAGS = [["oak", "elm"], ["oak"], ["ash"], ["elm", "ash", "elm"], []] * 5
LISTS = {
    "lists": list,
    "sets": lambda rows: [set(row) for row in rows],
    "pandas": pd.Series,
    "pandas frame": lambda rows: pd.DataFrame({"tags": rows}),
    "pandas from arrow": lambda rows: pa.array(rows).to_pandas(),
    **{name: COLUMNS[name] for name in ("pandas arrow", "polars", "arrow", "dataset")},
}


@pytest.mark.parametrize("container", LISTS)
def test_lists_of_labels_equal_their_matrix_and_come_back(container):
    y, sampler = LISTS[container](TAGS), FairerCoverageSampler(6, random_state=0)
    expected = sampler.fit(TAGS, MultiLabelBinarizer().fit_transform(TAGS)).sample_indices_
    _, y_res = sampler.fit_resample(TAGS, y)
    assert_array_equal(sampler.sample_indices_, expected)
    assert list(sampler.result_.labels) == ["ash", "elm", "oak"]
    assert (type(y_res), len(y_res)) == (type(y), 6)


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array, COLUMNS["dataset"]])
def test_a_column_of_0_1_vectors_is_a_matrix(make):
    rows = [[1.0, 0.0, 0.0]] * 3 + [[1.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    result = FairerCoverageSampler(3).fit(rows, make(rows)).result_
    assert result.available_counts.tolist() == [4, 1, 1]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (pd.Series([["a"], None]), r"row 1 is None.*\[\]"),
        (pl.Series([["a"], None]), "row 1 is None"),
        (pd.Series([["a"], "b"]), "row 1 is 'b'"),
        ([["a"], ["b", None]], "Row 1.*missing"),
        (pd.Series([[0.2, 0.8], [0.5, 0.5]]), "Row 0.*score"),
        ([[0, 1, 0], [1, 0]], "from 2 to 3 entries"),
        ([["a", "b"], ["b", "c"]], r"\[set\(row\) for row in y\]"),
    ],
)
def test_bad_lists_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        FairerCoverageSampler(2).fit([0, 1], y)


def test_tuples_are_classes_only_if_declared():
    y = pd.Series([("a", "b"), ("a",)] * 3)
    with pytest.raises(ValueError, match=r"\[set\(row\) for row in y\].*Categorical"):
        FairerCoverageSampler(2).fit(y, y)
    labels = FairerCoverageSampler(2).fit(y, pd.Categorical(y)).result_.labels
    assert list(labels) == [("a",), ("a", "b")]


def test_one_index_in_two_orders_warns_at_the_users_line():
    y, sex = pd.Series([1, 1, 0, 0, 1] * 4), pd.Series(list("fm") * 10)
    shuffled = sex.sample(frac=1, random_state=0)
    for features in (shuffled, shuffled.to_frame(), {"sex": shuffled}):
        with pytest.raises(InputError, match="y and sensitive_features"):
            DEMVSampler().fit(range(20), y, sensitive_features=features)
    DEMVSampler().fit(sex.set_axis(range(5, 25)), y, sensitive_features=sex)  # another index


def test_a_data_set_is_read_as_it_is_shown():
    stored = datasets.Dataset.from_dict({"a": [0, 1] * 3, "b": [1, 1, 0] * 2, "id": [0, 1] * 3})
    shown = stored.with_format(columns=["a", "b"])
    assert list(FairerCoverageSampler(2).fit(shown, shown).result_.labels) == ["a", "b"]
    one_column = stored.with_format(columns=["b"])
    assert list(FairerCoverageSampler(2).fit(stored, one_column).result_.labels) == [0, 1]
    flipped = stored.with_transform(lambda rows: {"a": [1 - value for value in rows["a"]]})
    with pytest.raises(InputError, match=r"has a transform.*with_format\(None\)"):
        FairerCoverageSampler(2).fit(flipped, flipped["a"])
    images, _ = FairerCoverageSampler(2).fit_resample(flipped, stored["a"])
    assert sorted(images[:]["a"]) == [0, 1]


def test_nulls_of_arrows_view_types_stay_missing_in_pandas():
    sex = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["f", None, "m"], pa.string_view())))
    table = group_table([0, 1, 1], [0, 1, 1], sensitive_features=sex)
    assert table["group"].tolist() == ["f", "m", None]


def test_rows_are_taken_from_nested_view_types():
    text = pa.string_view()
    columns = {
        "tags": pa.array([["a"], ["b", "c"], [], None], pa.large_list(text)),
        "pair": pa.array([["a", "b"]] * 4, pa.list_(text, 2)),
        "counts": pa.array([[(name, 1)] for name in "wxyz"], pa.map_(text, pa.int8())),
        "about": pa.array([{"name": name} for name in "wxyz"], pa.struct([("name", text)])),
    }
    sampler, X = FairerCoverageSampler(2, random_state=0), pa.table(columns)
    taken, _ = sampler.fit_resample(X, [0, 0, 1, 1])
    assert taken.schema == X.schema
    assert taken.to_pylist() == [X.to_pylist()[row] for row in sampler.sample_indices_]
