import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.utils import estimator_checks as imblearn_checks
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.utils.estimator_checks import parametrize_with_checks

from skfair_sampling import FairerCoverageSampler, HerdingSampler, herding, typicality
from skfair_sampling.exceptions import UncoveredLabelWarning
from skfair_sampling.subsets import _herding


def chosen(X, y, k=60, seed=0, **options):
    return HerdingSampler(k, random_state=seed).fit(X, y, **options).sample_indices_


def mismatch(X, y, counts, k, rows, progress=1.0):
    """The objective, written out as the module defines it."""
    X = np.column_stack([X, np.full(len(X), _herding.COUNT_WEIGHT**0.5)])
    total = 0
    for has, t in zip([*y.T.astype(bool), np.ones(len(X), bool)], [*counts, k], strict=True):
        own = X[[row for row in rows if has[row]]].sum(axis=0)
        total += np.sum((own - progress * t * X[has].mean(axis=0)) ** 2) / t
    return total


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_each_step_is_the_best_by_the_definition(tags, container):
    X, y = normalize(tags[0][:60]), tags[1][:60]
    X[3] = 0
    counts, k, rows = [6, 5, 3, 2, 1], 10, []
    subset = _herding.Subset(container(X), sparse.csr_array(y > 0), counts, k)
    for n_rows in (4, 6):
        subset.extend(np.flatnonzero(~subset.chosen), n_rows)
    for step in range(1, k + 1):
        free = sorted(set(range(60)) - set(rows))
        rows.append(min(free, key=lambda row: mismatch(X, y, counts, k, [*rows, row], step / k)))
    assert sorted(rows) == np.flatnonzero(subset.chosen).tolist()
    without = [mismatch(X, y, counts, k, set(rows) - {row}) for row in rows]
    rises = np.array(without) - mismatch(X, y, counts, k, rows)
    assert_allclose(2 * subset.effect(np.array(rows), -1), rises)


@pytest.mark.parametrize("pool", [2048, 48])
def test_labels_means_are_matched_and_rare_labels_lifted(tags, pool, monkeypatch):
    monkeypatch.setattr(_herding, "POOL", pool)
    monkeypatch.setattr(_herding, "BATCH", pool // 16)
    X, y = normalize(tags[0]), tags[1]

    def error(rows):
        means = [(y[r].T @ X[r]) / y[r].sum(axis=0)[:, None] for r in (rows, slice(None))]
        return np.linalg.norm(means[0] - means[1])

    rows = chosen(X, y)
    by_labels = FairerCoverageSampler(
        60, objective="proportional", random_share=0.7, random_state=0
    )
    assert error(rows) < 0.6 * error(by_labels.fit(X, y).sample_indices_)
    assert y[rows, -1].mean() > 1.5 * y[:, -1].mean()


@pytest.mark.parametrize("k", [2, 199, 390, 399, 400])
def test_k_distinct_rows_are_chosen_from_small_pools(tags, k, monkeypatch):
    monkeypatch.setattr(_herding, "POOL", 16)
    rows = chosen(tags[0], tags[1][:, :2], k)
    assert len(rows) == k
    assert (np.diff(rows) > 0).all()


@pytest.mark.parametrize("seed", range(6))
def test_no_label_is_dropped_if_k_is_at_least_their_number(seed):
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(300, 1, 24).astype(int)
    y = np.eye(24, dtype=int)[np.repeat(np.arange(24), sizes)]
    y[:, :2] |= rng.random((len(y), 2)) < 0.3 * (seed % 2)
    y = np.column_stack([y, np.zeros(len(y), int)])
    sampler = HerdingSampler(24 + seed // 2, random_state=seed).fit(rng.random((len(y), 5)), y)
    counts = y[sampler.sample_indices_].sum(axis=0)
    assert counts[:-1].all()
    assert sampler.sampling_strategy_ == dict(enumerate(counts))
    assert sampler.k_ == len(sampler.sample_indices_) == 24 + seed // 2


def test_labels_that_do_not_fit_are_named_once():
    X = np.random.default_rng(0).random((30, 3))
    with pytest.warns(UncoveredLabelWarning, match="no example of 2 of the labels") as caught:
        chosen(X, list("abcde") * 6, 3)
    assert [warning.filename for warning in caught] == [__file__]


def test_features_stand_in_for_x_and_containers_come_back(tags):
    X, y = tags
    before, paths = X.copy(), [f"{row}.png" for row in range(400)]
    rows = chosen(X, y)
    frame = pd.DataFrame(y, columns=list("abcde"))
    X_res, y_res = HerdingSampler(60, random_state=0).fit_resample(paths, frame, features=X)
    assert X_res == [paths[row] for row in rows]
    assert y_res.equals(frame.iloc[rows])
    assert_array_equal(chosen(sparse.coo_matrix(X), y), rows)
    assert_array_equal(chosen(X * np.arange(1, 401)[:, None], y), rows)
    assert_array_equal(X, before)
    assert set(chosen(X, y, seed=1)) != set(rows)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 2.0**-30), ("f4", 2.0**-90), ("f4", 2.0**90), ("f8", 2.0**-700)]
)
def test_the_scale_of_the_features_changes_nothing(tags, container, dtype, scale):
    X, y = tags[0].astype(dtype), tags[1]
    X[3] = 0
    plain, scaled = container(X), container(X * scale)
    assert_array_equal(chosen(scaled, y), chosen(plain, y))
    for priority in (herding, typicality):
        assert_array_equal(priority(scaled, y), priority(plain, y))
    assert (scaled != container(X * scale)).sum() == 0


def test_hashing_wide_features_keeps_their_cosines(monkeypatch):
    monkeypatch.setattr(_herding, "MOST_SUMS", 1)
    rng = np.random.default_rng(0)
    X = sparse.csr_array((rng.random((40, 4000)) < 0.05) | (rng.random(4000) < 0.05), dtype=float)
    before = X.copy()
    hashed = _herding.herding_vectors(X, "X", 5)
    assert hashed.shape == (40, _herding.FEWEST_HASHED)
    assert_allclose(
        (hashed @ hashed.T).toarray(), (normalize(X) @ normalize(X).T).toarray(), atol=0.1
    )
    assert not (before != X).nnz


@pytest.mark.usefixtures("routing")
def test_a_pipeline_routes_the_features(tags):
    X, y = tags
    pipeline = make_pipeline(HerdingSampler(60, random_state=0), KNeighborsClassifier())
    options = {"return_estimator": True, "return_indices": True, "params": {"features": X}}
    done = cross_validate(pipeline, X[:, :2], y, cv=2, **options)
    for fitted, train in zip(done["estimator"], done["indices"]["train"], strict=True):
        assert_array_equal(fitted[0].sample_indices_, chosen(X[train], y[train]))


def test_features_that_a_pipeline_drops_are_not_lost_in_silence(tags):
    X, y = tags
    pipeline = make_pipeline(HerdingSampler(60), KNeighborsClassifier())
    with pytest.raises(ValueError, match="did not pass features"):
        pipeline.fit(X, y, herdingsampler__features=X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": ["a.png"] * 6}, "pass vectors as features="),
        ({"features": np.full((6, 2), np.nan)}, "by features, which must be.*NaN"),
        ({"features": np.ones((5, 2))}, "features has 5 rows"),
        ({"k": 1}, r"Write k=1.0"),
        ({"k": "many"}, "k must be"),
        ({"y": [1] * 6}, "only one class"),
        ({"k": 1.5}, r"at most 1.0\); got 1.5"),
        ({"k": 7}, "the 6 rows there are. Lower k, or give"),
        ({"X": np.ma.masked_equal(np.eye(6), 1)}, "finite numbers"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        chosen(**{"X": np.eye(6), "y": [0, 1] * 3, "k": 4, **options})


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([HerdingSampler(random_state=0)])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore")
@imblearn_checks.parametrize_with_checks(
    [HerdingSampler(random_state=0)],
    expected_failed_checks=lambda _: {
        "check_target_type": "It demands that multi-label y be refused."
    },
)
def test_imbalanced_learn(estimator, check):
    check(estimator)
