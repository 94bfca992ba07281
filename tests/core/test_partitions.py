"""The samplers on Dask collections, on a real cluster."""

import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from skfair_sampling import DEMVSampler, FairerCoverageSampler, typicality

pytestmark = pytest.mark.usefixtures("client")
CUTS = [0, 0, 7, 300, 300, 310, 600]  # empty and uneven partitions


@pytest.fixture
def people(hiring):
    X, y = hiring
    sex = np.where(X[:, 0], "m", "f").astype(object)
    sex[-40:] = None  # a group that only the last partition has
    return pd.DataFrame({"id": range(600), "sex": sex, "hired": y})


def uneven(frame):
    return dd.from_map(lambda a, b: frame.iloc[a:b], CUTS[:-1], CUTS[1:])


@pytest.mark.parametrize("by_column", [True, False])
def test_demv_has_the_cells_it_has_in_memory(people, by_column):
    lazy = uneven(people)
    sampler = DEMVSampler("sex" if by_column else None, random_state=0)
    groups = {} if by_column else {"sensitive_features": lazy["sex"]}
    X, y = sampler.fit_resample(lazy[["id", "sex"]], lazy["hired"], **groups)
    assert isinstance(X, dd.DataFrame)
    assert isinstance(y, dd.Series)
    X, y = X.compute(), y.compute()
    pd.testing.assert_series_equal(y, people["hired"].iloc[X["id"]])
    expected = DEMVSampler("sex").fit(people, people["hired"]).cells_
    pd.testing.assert_frame_equal(pd.DataFrame(sampler.cells_), pd.DataFrame(expected))
    cells = X.assign(y=y).groupby(["sex", "y"], dropna=False)["id"]
    assert_array_equal(cells.size(), expected["final"])
    assert_array_equal(cells.nunique(), np.minimum(expected["final"], expected["observed"]))
    assert cells.agg(lambda ids: np.ptp(ids.value_counts().to_numpy())).max() <= 1


def test_coverage_reaches_the_hpa_optimum(hpa):
    n = len(hpa)
    X = da.from_array(np.arange(4 * n).reshape(n, 2, 2), ((0, 5, 9000, n - 9005), 1, 2))
    sampler = FairerCoverageSampler(k=3000, random_state=0)
    X_res, y_res = sampler.fit_resample(X, da.from_array(hpa, (5000, 7)))
    assert (X_res.shape, y_res.shape) == ((3000, 2, 2), (3000, 18))
    rows = X_res.compute()[:, 0, 0] // 4
    assert len(set(rows)) == 3000
    assert_array_equal(y_res.compute(), hpa[rows])
    assert_array_equal(hpa[rows].sum(axis=0), sampler.result_.label_counts)
    assert (sampler.result_.unfairness, sampler.result_.status) == (10_615, "optimal")


def test_columns_of_parquet_files_stay_aligned(people, tmp_path):
    # Dask's optimiser merges partitions when few of a file's columns are read.
    wide = people.assign(**{f"x{i}": 0.0 for i in range(30)})
    dd.from_pandas(wide, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    X, y = DEMVSampler("sex").fit_resample(lazy.drop(columns="hired"), lazy["hired"])
    assert_array_equal(y.compute(), people["hired"].iloc[X["id"].compute()])


def test_a_frame_with_an_array_and_labels_by_group(people):
    lazy = uneven(people)
    sampler = FairerCoverageSampler(k=60, sensitive_columns="sex")
    X, y = sampler.fit_resample(lazy, lazy["hired"].to_dask_array())
    assert_array_equal(X["hired"].compute(), y.compute())
    assert {g: c.tolist() for g, c in sampler.result_.group_counts.items()} == {
        group: [10, 10] for group in ("f", "m", None)
    }


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
def test_the_draw_is_uniform_over_partitions():
    X, y = (da.arange(30, chunks=((2, 20, 8),)), da.from_array(np.arange(30) % 2, ((2, 20, 8),)))
    hits = np.zeros(30)
    with dask.config.set(scheduler="sync"):
        for seed in range(150):
            hits[FairerCoverageSampler(10, random_state=seed).fit_resample(X, y)[0].compute()] += 1
    assert stats.chisquare(hits).pvalue > 0.01


def test_killing_a_worker_gives_the_same_rows(people, client, tmp_path):
    trigger = tmp_path / "kill"

    def read(a, b):
        if a == 310 and trigger.exists():
            trigger.unlink()
            os._exit(1)
        return people.iloc[a:b]

    def ids(kill):
        lazy = dd.from_map(read, CUTS[:-1], CUTS[1:], meta=people[:0])
        if kill:  # once while counting, and once while drawing
            trigger.touch()
        X, _ = DEMVSampler("sex", random_state=0).fit_resample(lazy, lazy["hired"])
        assert not trigger.exists()
        if kill:
            trigger.touch()
        return X["id"].compute().tolist()

    expected, workers = ids(False), set(client.run(os.getpid).values())
    assert ids(True) == expected
    assert not trigger.exists()
    client.wait_for_workers(2)
    assert set(client.run(os.getpid).values()) != workers


def test_x_is_not_read_again_until_it_is_computed(people, tmp_path):
    def read(a, b):
        (tmp_path / str(time.time_ns())).touch()
        return people.iloc[a:b]

    lazy = dd.from_map(read, CUTS[:-1], CUTS[1:], meta=people[:0])
    DEMVSampler("sex").fit_resample(lazy, lazy["hired"])
    assert len(list(tmp_path.iterdir())) == len(CUTS) - 1


def test_what_cannot_work_is_refused_by_name(people):
    lazy = uneven(people)
    for name in ("priority", "keep"):
        with pytest.raises(ValueError, match=f"{name} does not work on Dask"):
            FairerCoverageSampler().fit(lazy, lazy["hired"], **{name: lazy["id"]})
    with pytest.raises(ValueError, match="priority does not work on Dask"):
        FairerCoverageSampler(priority=typicality).fit(lazy, lazy["hired"])
    with pytest.raises(TypeError, match="y is of type Series, but with Dask"):
        DEMVSampler("sex").fit(lazy, people["hired"])
    with pytest.raises(ValueError, match="y has 2 partitions but X has 6"):
        DEMVSampler("sex").fit(lazy, dd.from_pandas(people["hired"], npartitions=2))
    with pytest.raises(ValueError, match="A partition of y has 100 rows"):
        DEMVSampler("sex").fit(lazy, dd.from_pandas(people["hired"], npartitions=6))
    with pytest.raises(ValueError, match="Did you mean 'sex'"):
        DEMVSampler("Sex").fit(lazy, lazy["hired"])


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("strength", [0, 1])
def test_x_and_y_come_back_co_aligned(people, tmp_path, strength):
    for part in range(4):  # each file's index starts at 0
        people[part * 150 : part * 150 + 150].to_parquet(tmp_path / f"{part}.parquet", index=False)
    lazy = dd.read_parquet(tmp_path)
    sampler = DEMVSampler("sex", strength=strength)
    X, y = sampler.fit_resample(lazy.drop(columns="hired"), lazy["hired"])
    assert len(X) == len(y) == sampler.cells_["final"].sum()
    assert X[["id"]].head(3).shape == (3, 1)
    for joined in (X.assign(hired=y), dd.concat([X, y], axis=1, ignore_unknown_divisions=True)):
        assert not [key for key in joined.optimize().dask if "shuffle" in str(key)]
        rows = joined.compute(scheduler="threads", num_workers=2)
        assert_array_equal(rows["hired"], people["hired"].iloc[rows["id"]])
    assert X[y == 1]["id"].isin(people["id"][people["hired"] == 1].tolist()).all().compute()


@pytest.mark.parametrize("columns", ["sex", None])
def test_counting_reads_only_the_columns_that_it_needs(people, tmp_path, columns):
    def read(a, b, columns=None):
        for name in people if columns is None else columns:
            (tmp_path / name).touch()
        return people.iloc[a:b][list(people) if columns is None else columns]

    lazy = dd.from_map(read, CUTS[:-1], CUTS[1:], meta=people[:0])
    FairerCoverageSampler(sensitive_columns=columns).fit(lazy, lazy["hired"])
    assert {path.name for path in tmp_path.iterdir()} == {"hired", columns} - {None}


def test_a_filtered_folder_is_counted_as_it_is_drawn(people, tmp_path):
    dd.from_pandas(people, npartitions=6).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path, filesystem="arrow")
    lazy = lazy[lazy["id"] >= 250]
    X, y = DEMVSampler("sex", strength=0).fit_resample(lazy, lazy["hired"])
    rows = X["id"].compute()
    assert sorted(rows) == list(range(250, 600))
    assert_array_equal(y.compute(), people["hired"][rows])
