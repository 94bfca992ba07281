import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.svm import LinearSVC

from benchmarks import datasets
from skfair_sampling import FairerCoverageSampler, PerLabelThresholdClassifier, tune_thresholds
from skfair_sampling.exceptions import UntunedThresholdWarning

OVR = OneVsRestClassifier(LogisticRegression())
GRID = np.arange(1, 101) / 100


@pytest.mark.parametrize("seed", range(6))
def test_the_search_finds_the_best_f1(seed):
    rng = np.random.default_rng(seed)
    scores, weights = rng.random(80).round(1 + seed % 3), rng.random(80)
    truth = rng.random(80) < scores**2

    def f1(threshold):
        return f1_score(truth, scores >= threshold, sample_weight=weights)

    def search(method):
        return tune_thresholds(truth, scores, thresholds=method, sample_weight=weights)[0]

    assert f1(search("paper")) == pytest.approx(max(map(f1, GRID)))
    precision, recall, _ = precision_recall_curve(truth, scores, sample_weight=weights)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
    assert f1(search("all")) == pytest.approx(best)


@pytest.mark.parametrize("method", ["paper", "all"])
def test_ties_go_to_the_middle_of_the_best_run(method):
    assert tune_thresholds([0, 0, 1], [0.1, 0.2, 0.6], thresholds=method) == pytest.approx([0.4])


def test_out_of_fold_scores_come_from_rows_that_were_not_resampled(tags):
    X, y = tags
    pipeline = make_pipeline(FairerCoverageSampler(100, random_state=0), OVR)
    expected = tune_thresholds(
        y, cross_val_predict(pipeline, X, y, cv=KFold(4), method="predict_proba")
    )
    model = PerLabelThresholdClassifier(pipeline, cv=KFold(4), n_jobs=2).fit(X, y)
    assert_allclose(model.thresholds_, expected)
    assert_array_equal(model.predict(X), pipeline.fit(X, y).predict_proba(X) >= expected)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_both_shapes_of_probabilities_give_the_same_thresholds(tags, form):
    X, y = tags
    listed = PerLabelThresholdClassifier(
        MultiOutputClassifier(LogisticRegression()), random_state=0
    ).fit(X, y)
    assert_allclose(
        PerLabelThresholdClassifier(OVR, random_state=0).fit(X, form(y)).thresholds_,
        listed.thresholds_,
    )


@pytest.mark.filterwarnings("ignore:Label not")
@pytest.mark.parametrize(
    ("estimator", "default"),
    [
        (ExtraTreesClassifier(10), 0.5),
        (OVR, 0.5),
        (OneVsRestClassifier(LinearSVC()), 0),
        (RidgeClassifier(), 0),
    ],
)
def test_a_label_with_no_positives_keeps_the_default_and_is_never_predicted(
    tags, estimator, default
):
    X, y = tags
    y = pd.DataFrame(y, columns=list("abcde")).assign(never=0)
    with pytest.warns(UntunedThresholdWarning, match="'never'"):
        model = PerLabelThresholdClassifier(estimator).fit(X, y)
    assert model.thresholds_[-1] == default
    assert model.predict(X).any(axis=0).tolist() == [True] * 5 + [False]


def test_a_fitted_model_is_tuned_and_not_refitted(tags):
    X, y = tags
    fitted = OneVsRestClassifier(LogisticRegression()).fit(X[:200], y[:200])
    expected = tune_thresholds(y[200:], fitted.predict_proba(X[200:]))
    for model in (
        PerLabelThresholdClassifier(fitted, cv="prefit"),
        PerLabelThresholdClassifier(FrozenEstimator(fitted)),
    ):
        assert_allclose(model.fit(X[200:], y[200:]).thresholds_, expected)
        assert_allclose(model.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
def test_the_class_that_sorts_first_gets_its_recall(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12000, 3))
    y = np.where(X[:, 0] + rng.normal(size=12000) > 1.5, "faulty", "sound")
    model = PerLabelThresholdClassifier(estimator, objective="recall", target=0.95, random_state=0)
    with pytest.raises(ValueError, match="needs pos_label.*'faulty', 'sound'"):
        model.fit(X, y)
    flagged = model.set_params(pos_label="faulty").fit(X[:2000], y[:2000]).predict(X) == "faulty"
    assert model.pos_label_ == "faulty"
    assert flagged[y == "faulty"].mean() >= 0.95
    assert flagged.mean() < 0.8


def test_sorted_rows_do_as_well_as_shuffled_ones():
    rng = np.random.default_rng(0)
    y = (rng.random((8000, 4)) < [0.5, 0.2, 0.1, 0.05]).astype(int)
    X = y @ rng.normal(size=(4, 10)) + 1.5 * rng.normal(size=(8000, 10))

    def score(rows, seed):
        model = PerLabelThresholdClassifier(OVR, random_state=seed).fit(X[rows], y[rows])
        return f1_score(y[2000:], model.predict(X[2000:]), average="macro")

    shuffled, in_order = (
        np.mean([score(rows, seed) for seed in range(4)])
        for rows in (np.arange(2000), np.lexsort(y[:2000].T))
    )
    assert in_order == pytest.approx(shuffled, abs=0.005)


def test_a_held_out_share_groups_and_a_list_of_thresholds(tags):
    held = PerLabelThresholdClassifier(OVR, cv=0.3, thresholds=[0.6, 0.2], random_state=0)
    assert set(held.fit(*tags).thresholds_) <= {0.2, 0.6}
    groups = np.arange(400) % 7
    by_group = PerLabelThresholdClassifier(OVR, cv=GroupKFold(3)).fit(*tags, groups=groups)
    by_hand = PerLabelThresholdClassifier(OVR, cv=list(GroupKFold(3).split(*tags, groups)))
    assert_allclose(by_group.thresholds_, by_hand.fit(*tags, groups=groups).thresholds_)


def test_bad_input_is_named(tags):
    with pytest.raises(TypeError, match="neither predict_proba nor"):
        PerLabelThresholdClassifier(LinearRegression()).fit(*tags)
    with pytest.raises(ValueError, match="thresholds must be.*'grid'"):
        PerLabelThresholdClassifier(OVR, thresholds="grid").fit(*tags)
    with pytest.raises(ValueError, match="pass y one-hot"):
        PerLabelThresholdClassifier(OVR).fit(tags[0], np.arange(400) % 3)
    with pytest.raises(ValueError, match="only the class 0. Pass rows of both classes"):
        PerLabelThresholdClassifier(OVR).fit(tags[0], np.zeros(400, dtype=int))


@pytest.mark.filterwarnings("ignore:The threshold flags every row")  # a label of most rows
@pytest.mark.parametrize("estimator", [OVR, ExtraTreesClassifier(30, random_state=0)])
def test_tuning_lifts_macro_f1_on_yeast(data, estimator):
    X, y = datasets.features(data, "yeast"), datasets.label_matrix(data, "yeast")
    plain, tuned = (
        f1_score(
            y[1500:],
            model.fit(X[:1500], y[:1500]).predict(X[1500:]),
            average="macro",
            zero_division=0,
        )
        for model in (estimator, PerLabelThresholdClassifier(estimator, cv=3, random_state=0))
    )
    assert tuned - plain >= 0.07
