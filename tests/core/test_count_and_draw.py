import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats

from skfair_sampling._core.arrays import representatives
from skfair_sampling._core.cells import count_cells, draw_rows, random_quotas
from skfair_sampling._core.factorize import factorize, factorize_array
from skfair_sampling._core.files import atomic
from skfair_sampling._core.labels import read_labels


@pytest.mark.parametrize("n_labels", [2, 8, 9, 33, 64, 65, 300])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_folding_equals_unique_rows(n_labels, form):
    rng = np.random.default_rng(n_labels)
    y = (rng.random((40, n_labels)) < 2 / n_labels)[rng.integers(40, size=500)]
    cells, codes = count_cells(form(y.astype(np.uint8)), [])
    assert_array_equal(cells.sets.toarray()[codes], y)
    assert sorted(cells.sizes) == sorted(np.unique(y, axis=0, return_counts=True)[1])


def test_sparse_labels_are_never_made_dense():
    n, n_labels = 50_000, 20_000
    y = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % n_labels)))
    tracemalloc.start()
    cells, _ = count_cells(y, [])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(cells.sizes) == n_labels
    assert peak < n * n_labels / 50


def test_stored_zeros_are_no_labels_and_stay_stored():
    y = sparse.csr_array(([1, 0, 1], [0, 1, 1], [0, 2, 3]))
    assert_array_equal(read_labels(y).per_row().toarray(), np.eye(2))
    assert y.nnz == 3


@pytest.mark.parametrize("values", [[3, 1, 3], [-5, 2**40, -5], [0.5, np.nan, np.nan], ["b", "a"]])
def test_factorize_equals_unique(values):
    distinct, codes = np.unique(values, return_inverse=True)
    found = factorize_array(np.array(values))
    assert_array_equal(found[0], codes)
    assert_array_equal(found[1], distinct)


def test_every_kind_of_missing_is_one_value_and_types_stay_apart():
    codes, values = factorize([1, "1", None, float("nan"), 1.0])
    assert (codes.tolist(), values) == ([0, 1, 2, 2, 0], [1, "1", None])


@pytest.mark.parametrize("rows_per_key", [8, 1, 0])
def test_draw_is_uniform_with_any_number_of_keys(monkeypatch, rows_per_key):
    monkeypatch.setattr("skfair_sampling._core.cells._ROWS_PER_KEY", rows_per_key)
    codes = np.array([0] * 9 + [1] * 5 + [0] * 6)
    rng, hits = np.random.default_rng(0), np.zeros(20)
    for _ in range(1500):
        times = np.bincount(
            draw_rows(codes, np.array([15, 5]), np.array([4, 12]), rng), minlength=20
        )
        assert (times[codes == 0].max(), times[codes == 0].sum()) == (1, 4)
        assert sorted(times[codes == 1]) == [2, 2, 2, 3, 3]
        hits += times
    assert stats.chisquare(hits[codes == 0]).pvalue > 0.01
    assert stats.chisquare(hits[codes == 1] - 3000).pvalue > 0.01


@pytest.mark.parametrize("most", [1, 3])
def test_draw_fills_each_quota_over_many_chunks(most):
    rng = np.random.default_rng(0)
    codes = np.minimum(rng.geometric(0.3, 200_000) - 1, 39).astype(np.uint8)
    sizes = np.bincount(codes, minlength=40)
    quotas = rng.integers(most * sizes + 1)
    quotas[1:3] = 0, sizes[2]
    rows = draw_rows(codes, sizes, quotas, rng)
    assert_array_equal(np.bincount(codes[rows], minlength=40), quotas)
    times = np.bincount(rows, minlength=len(codes))
    assert np.all(np.abs(times - quotas[codes] / sizes[codes]) < 1)
    assert np.all(np.diff(rows) >= 0)
    assert rows.mean() == pytest.approx(100_000, rel=0.01)


@pytest.mark.parametrize("late", [2, 7, 256, 0.5, -1, np.nan, np.inf])
def test_factorize_sees_a_value_that_only_the_last_row_has(late):
    values = np.append(np.arange(70_000) % 2, late)
    distinct, codes = np.unique(values, return_inverse=True)
    found = factorize_array(values)
    assert_array_equal(found[0], codes)
    assert_array_equal(found[1], distinct, strict=True)
    assert_array_equal(codes[representatives(found[0], 3)], range(3))


@pytest.mark.parametrize("scale", [1, 10**9])
def test_random_quotas_have_hypergeometric_moments(scale):
    sizes, k = np.array([5, 0, 20, 7, 8]) * scale, 10 * scale
    rng = np.random.default_rng(0)
    draws = np.array([random_quotas(sizes, k, rng) for _ in range(1000)])
    share, n = sizes / sizes.sum(), sizes.sum()
    deviation = np.sqrt(k * share * (1 - share) * (n - k) / (n - 1))
    assert np.all(draws.sum(axis=1) == k)
    assert np.all(np.abs(draws.mean(axis=0) - k * share) <= 0.12 * deviation)
    assert draws.std(axis=0) == pytest.approx(deviation, rel=0.1)


def test_a_failed_write_leaves_the_old_file_and_no_scrap(tmp_path):
    def write():
        with atomic(tmp_path / "a") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
