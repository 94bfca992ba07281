"""NaN in a matrix of labels is never counted as a 1, nor taken for a 0."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skfair_sampling import FairerCoverageSampler, HerdingSampler, herding, typicality
from skfair_sampling.exceptions import InfeasibleCoverageError


@pytest.fixture
def partly_known(tags):
    X, y = tags
    return X, np.where(np.random.default_rng(1).random(y.shape) < 0.2, np.nan, y)


def is_unlabelled(y):
    return np.all(np.asarray(y) == 0, axis=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_the_best_counts_are_those_of_the_positive_labels(partly_known, form):
    X, y = partly_known
    sampler = FairerCoverageSampler(100, random_state=0)
    best = sampler.fit(X, y == 1).result_.unfairness
    result = sampler.fit(X, form(y)).result_
    assert (result.unfairness, result.status) == (best, "optimal")
    assert_array_equal(result.label_counts, np.nansum(y[result.indices], axis=0))
    assert result.available_unlabelled_rows == is_unlabelled(y).sum()
    assert result.unlabelled_rows == is_unlabelled(y[result.indices]).sum()


@pytest.mark.parametrize("objective", ["unfairness", "representative"])
@pytest.mark.parametrize("most", [None, 1])
def test_only_rows_known_to_have_no_label_count_as_unlabelled(partly_known, objective, most):
    X, y = partly_known
    keep = np.flatnonzero(~np.any(y == 1, axis=1) & ~is_unlabelled(y))[:2]
    groups = np.arange(400) % 200 if most else None
    sampler = FairerCoverageSampler(60, 0, objective=objective, unlabelled=9, max_per_group=most)
    rows = sampler.set_params(random_state=0).fit(X, y, keep=keep, groups=groups).sample_indices_
    assert is_unlabelled(y[rows]).sum() == 9
    assert set(keep) <= set(rows)


def test_rows_in_doubt_cannot_make_up_the_unlabelled_ones(partly_known):
    n_known = is_unlabelled(partly_known[1]).sum()
    with pytest.raises(InfeasibleCoverageError, match=f"only from 0 to {n_known} can"):
        FairerCoverageSampler(unlabelled=n_known + 1).fit(*partly_known)


def test_dask_counts_unlabelled_rows_alike(partly_known):
    frame = dd.from_pandas(pd.DataFrame(partly_known[1], columns=list("abcde")), npartitions=3)
    sampler = FairerCoverageSampler(60, unlabelled=9, random_state=0)
    found = sampler.fit_resample(frame, frame)[1].compute(scheduler="sync")
    assert (len(found), is_unlabelled(found).sum()) == (60, 9)
    assert_array_equal(found.sum(), sampler.result_.label_counts)


@pytest.mark.parametrize("objective", ["unfairness", "representative"])
def test_dask_plans_as_in_memory_where_each_row_has_one_positive_label(objective):
    rng = np.random.default_rng(0)
    y = np.eye(3)[rng.choice(3, 200, p=[0.7, 0.2, 0.1])]
    y = pd.DataFrame(np.where((y == 0) & (rng.random(y.shape) < 0.3), np.nan, y))
    sampler = FairerCoverageSampler(40, objective=objective, min_count=10, random_state=0)
    expected = sampler.fit_resample(y, y)[1].sum()
    frame = dd.from_pandas(y, npartitions=3)
    assert_array_equal(
        sampler.fit_resample(frame, frame)[1].compute(scheduler="sync").sum(), expected
    )


def test_dask_looks_for_a_labels_zeros_in_all_the_rows():
    y = pd.DataFrame({"a": [1, 1, 1, 1, 1, 0], "b": [np.nan, 0, np.nan, 1, np.nan, 1]})
    frame = dd.from_pandas(y, npartitions=2)
    assert FairerCoverageSampler(3).fit(frame, frame).k_ == 3
    frame = dd.from_pandas(y.drop(index=1), npartitions=2)
    with pytest.raises(ValueError, match="no 0 for 'b'"):
        FairerCoverageSampler(3).fit(frame, frame)


def test_priorities_compare_rows_with_the_same_positive_labels(partly_known):
    X, y = partly_known
    labelled = np.any(y == 1, axis=1)
    for priority in (herding, typicality):
        assert_array_equal(priority(X, y)[labelled], priority(X, y == 1)[labelled])


def test_herding_counts_positive_labels(partly_known):
    X, y = partly_known
    sampler = HerdingSampler(60, random_state=0)
    counts = np.nansum(sampler.fit_resample(X, y)[1], axis=0)
    assert sampler.sampling_strategy_ == dict(enumerate(counts))
    assert counts[-1] / 60 > 1.5 * np.mean(y[:, -1] == 1)
