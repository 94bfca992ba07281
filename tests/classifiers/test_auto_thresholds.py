"""The default thresholds, judged on new rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from skfair_sampling._core.scores import between
from skfair_sampling.classifiers._calibration import _features, _fit_log_odds, platt_scaling
from skfair_sampling.classifiers._thresholds import find_thresholds
from skfair_sampling.exceptions import UntunedThresholdWarning

pytestmark = pytest.mark.filterwarnings("ignore:The threshold flags every row")

SHARES = np.geomspace(0.015, 0.3, 20)


def logits(n_rows, seed, shares=SHARES, separation=2.0):
    """Draw labels, and their true log-odds given one normal feature each."""
    rng = np.random.default_rng(seed)
    y = rng.random((n_rows, len(shares))) < shares
    feature = separation * (y - 0.5) + rng.normal(size=y.shape)
    return y, separation * feature + np.log(shares / (1 - np.asarray(shares)))


def find(y, scores, **options):
    return find_thresholds(y, scores, list(range(y.shape[1])), **options)


def quality(y, flagged, objective="f1"):
    hits, positives, n_flagged = (y & flagged).sum(axis=0), y.sum(axis=0), flagged.sum(axis=0)
    if objective == "f1":
        return np.mean(2 * hits / (n_flagged + positives))
    return np.mean(hits / positives - (n_flagged - hits) / (len(y) - positives))


def wild(scores):
    scores = scores.copy()
    scores.flat[::211] *= 1e300
    return scores


FORMS = {
    "logits": lambda scores: scores,
    "probabilities": expit,
    "saturated": lambda scores: expit(10 * scores).astype(np.float32),
    "tied": lambda scores: expit(scores).round(1),
    "wild": wild,
    "tiny": lambda scores: 1e-200 * scores,
    "in different units": lambda scores: scores * np.geomspace(1e3, 1e-3, 20) + np.arange(20),
}


@pytest.mark.filterwarnings("ignore:No validation row is positive")
@pytest.mark.parametrize("objective", ["f1", "youden"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_it_beats_the_plain_search_on_new_rows(form, objective):
    new_y, new_scores = logits(4000, 99)
    gains = []
    for seed in range(5):
        y, scores = logits(200, seed)
        auto, plain = (
            quality(
                new_y,
                form(new_scores) >= find(y, form(scores), thresholds=method, objective=objective),
                objective,
            )
            for method in ("auto", "all")
        )
        gains.append(auto - plain)
    assert np.mean(gains) > 0.005


@pytest.mark.filterwarnings("ignore:No validation row is positive")
def test_a_predict_proba_that_strays_from_0_to_1_is_tuned_as_any_score_is():
    y, scores = logits(500, 0)
    strays = 1.2 * expit(scores) - 0.1
    assert_array_equal(find(y, strays, probabilities=True), find(y, strays))


def test_one_label_gains_too():
    new_y, new_scores = logits(20000, 99, [0.05])
    auto, plain = (
        np.mean(
            [
                quality(new_y, new_scores >= find(*logits(200, seed, [0.05]), thresholds=method))
                for seed in range(30)
            ]
        )
        for method in ("auto", "all")
    )
    assert auto > plain + 0.005


def test_it_approaches_the_plain_search_where_the_calibration_cannot_fit():
    rng = np.random.default_rng(0)
    scores = rng.random((60000, 2))
    y = rng.random(scores.shape) < np.where(
        scores > [0.83, 0.6], 0.5, 0.2 * np.sin(9 * scores) ** 2
    )
    assert_allclose(find(y, scores), find(y, scores, thresholds="all"), atol=1e-3)


def test_a_label_too_rare_for_the_papers_grid_is_found():
    y, scores = logits(30000, 0, [0.002])
    scores = expit(scores - 5)
    assert quality(y, scores >= find(y, scores, thresholds="paper")) < 0.05
    assert quality(y, scores >= find(y, scores)) > 0.1


def test_a_label_with_no_positive_row_borrows_a_threshold_if_the_model_learnt_it():
    (y, scores), (new_y, new_scores) = logits(300, 0), logits(8000, 1)
    y, scores = y[~y[:, 0]], scores[~y[:, 0]]
    flagged = new_scores >= find(y, scores)
    assert quality(new_y[:, 0], flagged[:, 0]) > quality(new_y[:, 0], new_scores[:, 0] >= 0)
    with pytest.warns(UntunedThresholdWarning, match="keep the threshold 0.0: 0"):
        assert find(y, scores, learnt=np.arange(20) > 0)[0] == 0


def test_weights_count_by_their_ratios():
    y, scores = logits(600, 0)
    weights = np.random.default_rng(0).integers(4, size=600).astype(float)
    expected = find(y, scores, weights=weights)
    assert_allclose(find(y, scores, weights=weights * 1e-9), expected)
    kept = weights > 0
    assert_allclose(find(y[kept], scores[kept], weights=weights[kept]), expected)


@pytest.mark.parametrize(
    "goal", [{"objective": "youden"}, {"objective": "recall", "target": 0.8, "confidence": 0.9}]
)
def test_rates_within_a_class_hold_however_light_the_class_is(goal):
    y, scores = logits(2000, 0, [0.2])
    light = find(y, scores, weights=np.where(y[:, 0], 1e-200, 1), **goal)
    assert_allclose(light, find(y, scores, **goal), atol=0.2)


def test_a_few_large_groups_do_not_drown_the_rows():
    y, scores = logits(20000, 0, [0.02, 0.2])
    assert_allclose(find(y, scores, groups=np.arange(20000) % 4), find(y, scores), atol=0.25)


def test_weights_restore_the_mix_of_thinned_negatives():
    y, scores = logits(20000, 0, [0.02])
    kept = y[:, 0] | (np.arange(20000) % 10 == 0)
    weighted = find(y[kept], scores[kept], weights=np.where(y[kept, 0], 1.0, 10.0))
    assert_allclose(weighted, find(y, scores), atol=0.3)
    assert find(y[kept], scores[kept]) < weighted - 1


def test_the_fit_solves_the_equations_of_the_shared_coefficients():
    rng = np.random.default_rng(0)
    scores, sizes = np.sort(rng.normal(size=(6, 30))), np.full((6, 30), 1e5)
    shared, standard = _features(scores, sizes / sizes.sum(axis=1, keepdims=True), False)
    true = shared @ rng.normal(size=7) / 3 + rng.normal(size=(6, 1)) * (1 + standard) / 2
    per_label = np.stack([np.ones_like(standard), standard], axis=2)
    assert_allclose(_fit_log_odds(shared, per_label, sizes, sizes * expit(true)), true, atol=0.01)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("method", ["auto", "all"])
def test_adjacent_scores_stay_apart_in_their_own_precision(dtype, method):
    for low in np.random.default_rng(0).random(8).astype(dtype):
        scores = np.repeat([low, np.nextafter(low, dtype(2))], 30)[:, None]
        y = scores > low
        assert_array_equal(scores >= find(y, scores, thresholds=method).astype(dtype), y)
        assert dtype(between(scores.astype(float))[1]) > low


def test_platt_scaling_recovers_each_labels_line_from_its_known_weighted_rows():
    rng = np.random.default_rng(0)
    slopes, intercepts = np.array([3.0, 8, 12]), np.array([-2.0, -4, -8])
    scores = rng.random((60_000, 3))
    y = rng.random(scores.shape) < expit(slopes * scores + intercepts)
    kept = y[:, 0] | (rng.random(60_000) < 0.5)
    y, scores = y[kept], scores[kept]
    known = rng.random(y.shape) < 0.7
    found = platt_scaling(scores, y & known, known, np.where(y[:, 0], 1.0, 2), multi_label=True)
    assert_allclose(found, [slopes, intercepts], rtol=0.06)


@pytest.mark.parametrize("n_classes", [2, 6])
def test_platt_scaling_of_classes_is_as_sure_as_it_is_right(n_classes):
    rng = np.random.default_rng(0)
    y = np.eye(n_classes, dtype=bool)[rng.integers(n_classes, size=5000)]
    scores = 0.5 * y + 0.3 * rng.normal(size=y.shape)
    slopes, intercepts = platt_scaling(scores, y, np.ones_like(y), np.ones(5000), multi_label=False)
    chances = softmax(slopes * scores + intercepts, axis=1)
    right = chances.argmax(axis=1) == y.argmax(axis=1)
    assert chances.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.015)
    assert platt_scaling(-scores, y, np.ones_like(y), np.ones(5000), multi_label=True)[0].min() > 0


def test_platt_scaling_finds_the_chances_of_unequal_classes():
    rng = np.random.default_rng(0)
    scores = rng.random((5000, 3))
    true = scores * [4, 5, 6] - [1, 3, 5]
    y = np.eye(3, dtype=bool)[(true + rng.gumbel(size=true.shape)).argmax(axis=1)]
    slopes, intercepts = platt_scaling(scores, y, np.ones_like(y), np.ones(5000), multi_label=False)
    errors = softmax(slopes * scores + intercepts, axis=1) - softmax(true, axis=1)
    assert np.abs(errors).mean() < 0.015
