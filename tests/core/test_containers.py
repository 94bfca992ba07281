"""Both samplers hand back the kind of container that came in, untouched."""

import copy
import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skfair_sampling import DEMVSampler, FairerCoverageSampler

N = 24
Y = np.array([0, 0, 0, 1] * 3 + [1, 1, 0, 1] * 3)
SEX = np.repeat(["f", "m"], 12)
FRAME = pd.DataFrame(
    {
        "text": pd.array([f"row {i}" for i in range(N)], dtype="string"),
        "gaps": np.where(np.arange(N) % 3, 1.5, np.nan),
        "day": pd.date_range("2020-01-01", periods=N),
        "kind": pd.Categorical(list("abc") * 8),
        "count": pd.array([None, *range(1, N)], dtype="Int8"),
    }
).set_axis([f"id{i}" for i in range(N)])
TABLE = np.arange(2.0 * N).reshape(N, 2)
FORMATS = [
    f"{f}_{k}"
    for f in ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
    for k in ("matrix", "array")
]
CONTAINERS = {
    "pandas": FRAME,
    "mixed names": pd.DataFrame(TABLE, columns=[0, "a"]),
    "repeated names": pd.DataFrame(TABLE, columns=["a", "a"]),
    "series": FRAME["text"],
    "string array": FRAME["text"].array,
    "polars": pl.from_pandas(FRAME),
    "polars series": pl.Series("a", range(N)),
    "arrow": pa.Table.from_pandas(FRAME),
    "arrow array": pa.array(range(N)),
    "images": np.arange(N * 12, dtype=np.uint8).reshape(N, 2, 2, 3),
    "fortran": np.asfortranarray(TABLE),
    "objects": FRAME.iloc[:, [0, 2]].to_numpy(),
    "texts": FRAME["text"].tolist(),
    "paths": tuple(Path(f"{i}.png") for i in range(N)),
    "records": [{"day": datetime.date(2020, 1, 1 + i)} for i in range(N)],
    **{name: getattr(sparse, name)(TABLE) for name in FORMATS},
}


@pytest.fixture(params=[FairerCoverageSampler(k=10), DEMVSampler()], ids=["coverage", "demv"])
def sampler(request):
    return copy.deepcopy(request.param).set_params(random_state=0)


def rows_of(data):
    if sparse.issparse(data):
        return data.toarray().tolist()
    if isinstance(data, pd.DataFrame):
        return list(map(repr, data.itertuples()))
    for method in ("to_pylist", "rows", "to_list", "tolist"):
        if hasattr(data, method):
            return getattr(data, method)()
    return list(data)


@pytest.mark.parametrize("name", CONTAINERS)
def test_x_comes_back_as_it_went_in(sampler, name):
    X = CONTAINERS[name]
    before = rows_of(X)
    X_res, y_res = sampler.fit_resample(X, Y, sensitive_features=SEX)
    assert type(X_res) is type(X)
    assert rows_of(X_res) == [before[i] for i in sampler.sample_indices_]
    assert_array_equal(y_res, Y[sampler.sample_indices_])
    assert rows_of(X) == before


def test_pandas_keeps_index_dtypes_and_names(sampler):
    y = pd.Series(Y, FRAME.index, name="hired", dtype="category")
    X_res, y_res = sampler.fit_resample(FRAME, y, sensitive_features=SEX)
    pd.testing.assert_frame_equal(X_res, FRAME.iloc[sampler.sample_indices_])
    pd.testing.assert_series_equal(y_res, y.iloc[sampler.sample_indices_])


@pytest.mark.parametrize(
    "y",
    [
        Y.tolist(),
        Y[:, None],
        Y.astype(bool),
        2.0 * Y - 1,
        np.array(["no", "yes"])[Y],
        pd.Series(np.array(["no", "yes"])[Y]),
        pd.DataFrame({"hired": Y}),
        pl.Series(Y),
        pa.array(Y),
        np.eye(2)[Y],
        sparse.coo_matrix(np.eye(2)[Y]),
        pd.get_dummies(Y),
        pd.get_dummies(Y, sparse=True),
        pl.DataFrame(np.eye(2)[Y]),
    ],
    ids=lambda y: type(y).__name__,
)
def test_every_form_of_a_class_vector_selects_the_same_rows(sampler, y):
    expected = sampler.fit(TABLE, Y, sensitive_features=SEX).sample_indices_
    _, y_res = sampler.fit_resample(TABLE, y, sensitive_features=SEX)
    assert type(y_res) is type(y)
    assert_array_equal(sampler.sample_indices_, expected)


def test_wide_one_hot_selects_the_rows_of_its_class_vector():
    y = np.random.default_rng(0).integers(100, size=2000)
    sampler = FairerCoverageSampler(k=750, random_state=0)
    expected = sampler.fit(y, y).sample_indices_
    assert_array_equal(sampler.fit(y, np.eye(100)[y]).sample_indices_, expected)


@pytest.mark.parametrize(
    ("X", "key"),
    [
        (pd.DataFrame({"a": Y, "sex": SEX}), "sex"),
        (pd.DataFrame({"a": Y, "sex": SEX}), [-1]),
        (pd.DataFrame({1: Y, 0: SEX}), 1),  # an int is a position, even here
        (pl.DataFrame({"a": Y, "sex": SEX}), "sex"),
        (pa.table({"a": Y, "sex": SEX}), ["sex"]),
        (sparse.coo_matrix(np.column_stack([Y, SEX == "m"])), 1),
        ([[0, sex] for sex in SEX], 1),
    ],
)
def test_sensitive_columns_equal_their_values(sampler, X, key):
    expected = sampler.fit(X, Y, sensitive_features=SEX).sample_indices_
    found = sampler.set_params(sensitive_columns=key).fit(X, Y).sample_indices_
    assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y[:-1], "y has 23 rows but X has 24"),
        (np.zeros(N, int), "only one class, 0"),
        (np.where(Y, 1, np.nan), "NaN.*row 0"),
        (Y + 0.5, "continuous.*0.5"),
        (np.column_stack([Y, Y + 1]), "only 0 and 1; found 2"),
        (np.column_stack([Y, 2 * Y - 1]), "only 0 and 1; found -1"),
        (np.column_stack([Y, np.where(Y, 1, np.nan)]), "missing values but no 0"),
        (pd.DataFrame({"a": Y, "b": pd.array([1] + [None] * (N - 1), "Int8")}), "no 0 for 'b'"),
        (sparse.csr_array(np.column_stack([Y, 3 * Y])), "found 3"),
        (np.zeros((N, 3)), "only zeros"),
        (np.zeros((N, 2, 2)), r"shape \(24, 2, 2\)"),
        (None, "y is None"),
    ],
)
def test_bad_y_is_named(sampler, y, message):
    with pytest.raises(ValueError, match=message):
        sampler.fit_resample(TABLE, y, sensitive_features=SEX)


@pytest.mark.parametrize("y", [[], np.zeros((0, 3))])
def test_empty_y_is_named(sampler, y):
    with pytest.raises(ValueError, match="y is empty"):
        sampler.fit_resample(TABLE[:0], y, sensitive_features=SEX[:0])


@pytest.mark.parametrize(
    ("X", "columns", "message"),
    [
        (FRAME, "Knid", "no column 'Knid'. Did you mean 'kind'"),
        (FRAME, 5, "position 5, but X has 5 columns"),
        (TABLE, "sex", "no column names"),
        (FRAME, ["kind", 3], "repeats a column"),
        (FRAME, [], "got no groups"),
        (CONTAINERS["images"], 0, "needs a table"),
    ],
)
def test_bad_sensitive_columns_are_named(sampler, X, columns, message):
    with pytest.raises(ValueError, match=message):
        sampler.set_params(sensitive_columns=columns).fit(X, Y)


def test_groups_given_twice_or_of_another_length(sampler):
    with pytest.raises(ValueError, match="sensitive_features has 3 rows but X has 24"):
        sampler.fit(TABLE, Y, sensitive_features=SEX[:3])
    with pytest.raises(ValueError, match="given twice"):
        sampler.set_params(sensitive_columns=0).fit(TABLE, Y, sensitive_features=SEX)
