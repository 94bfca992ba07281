"""Thresholds, and the wrapped model, use each label's known rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skfair_sampling import (
    FairerCoverageSampler,
    PerLabelThresholdClassifier,
    ResampledClassifier,
    tune_thresholds,
)
from skfair_sampling.exceptions import UntunedThresholdWarning

GOALS = [
    {"thresholds": "paper"},
    {"thresholds": "all", "objective": "youden"},
    {"objective": "recall", "target": 0.7},
    {"objective": "precision", "target": 0.5},
    {"objective": "precision", "target": 0.6, "confidence": None},
]


def hide(y, seed=0):
    """Make up to half of each label's rows unknown."""
    rng = np.random.default_rng([seed, 1])
    return np.where(rng.random(y.shape) < rng.random(y.shape[1]) / 2, np.nan, y)


def test_the_known_rows_are_separated():
    y = np.array([[1, 0], [0, 1], [np.nan, 1], [1, np.nan], [0, 0]])
    scores = np.array([[0.8, 0.2], [0.2, 0.8], [0.9, 0.8], [0.8, 0.9], [0.2, 0.2]])
    found = tune_thresholds(pd.DataFrame(y).astype("Int8"), scores)
    assert ((found > 0.2) & (found <= 0.8)).all()


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.UntunedThresholdWarning")
@pytest.mark.parametrize("seed", range(10))
def test_thresholds_equal_those_of_each_labels_known_rows(seed):
    rng = np.random.default_rng(seed)
    scores = rng.beta(1, 2, size=(300, 4)).round(1 + seed % 3)
    y = hide(rng.random(scores.shape) < scores, seed)
    per_row = {"sample_weight": rng.integers(3, size=300), "groups": rng.integers(150, size=300)}
    per_row = per_row if seed % 2 else {}
    for goal in GOALS:
        alone = [
            tune_thresholds(
                y[rows, label],
                scores[rows, label],
                **goal,
                **{name: values[rows] for name, values in per_row.items()},
            )[0]
            for label, rows in enumerate(~np.isnan(y.T))
        ]
        assert_allclose(tune_thresholds(y, scores, **goal, **per_row), alone)

    # Labels borrow from each other by default, so give each equally many known rows.
    order = np.argsort(np.isnan(y), axis=0, kind="stable")
    n_known = (~np.isnan(y)).sum(axis=0).min()
    np.put_along_axis(y, order[n_known:], np.nan, axis=0)
    packed = (np.take_along_axis(values, order[:n_known], axis=0) for values in (y, scores))
    assert_allclose(tune_thresholds(y, np.where(np.isnan(y), 9, scores)), tune_thresholds(*packed))


def test_a_label_that_is_never_known_or_never_absent():
    y, scores = np.array([[0, np.nan], [1, np.nan], [0, np.nan]]), np.eye(3)[:, [1, 1]]
    with pytest.warns(UntunedThresholdWarning, match="keep the threshold 0.5: 1"):
        tune_thresholds(y, scores)
    y[1, 1] = 1
    with pytest.raises(ValueError, match="no 0"):
        tune_thresholds(y, scores)


@pytest.mark.parametrize("wrap", [lambda model: model, OneVsRestClassifier, MultiOutputClassifier])
def test_each_label_is_learnt_from_its_known_rows(tags, wrap):
    X, y = tags[0], hide(tags[1])
    folds = [(np.arange(200), np.arange(200, 400))]
    model = PerLabelThresholdClassifier(wrap(LogisticRegression()), cv=folds, thresholds="all")
    model.fit(X, y)
    for label, known in enumerate(~np.isnan(y.T)):
        rows = np.flatnonzero(known)
        alone = PerLabelThresholdClassifier(
            LogisticRegression(), cv=[(rows < 200, rows >= 200)], thresholds="all"
        ).fit(X[rows], y[rows, label])
        assert model.thresholds_[label] == pytest.approx(alone.thresholds_[0])
        assert_array_equal(model.predict(X)[:, label], alone.predict(X))


@pytest.mark.parametrize(
    "estimator",
    [
        RidgeClassifier(),
        ExtraTreesClassifier(5, random_state=0),
        make_pipeline(StandardScaler(), FairerCoverageSampler(0.9), LogisticRegression()),
        ResampledClassifier(FairerCoverageSampler(0.9), LogisticRegression()),
    ],
)
def test_any_model_takes_them_and_a_label_with_no_positives_is_never_predicted(tags, estimator):
    X = pd.DataFrame(tags[0]).add_prefix("x")
    y = pd.DataFrame(hide(tags[1]), columns=list("abcde")).assign(never=0)
    with pytest.warns(UntunedThresholdWarning, match="'never'"):
        model = PerLabelThresholdClassifier(estimator, cv=2, random_state=0).fit(X, y)
    predicted = pickle.loads(pickle.dumps(model)).predict(X)
    assert np.mean(predicted[:, :5] == tags[1]) > 0.8
    assert not predicted[:, 5].any()
    assert (model.label_names_, list(model.feature_names_in_)) == (list(y), list(X))


def test_weights_and_kernels_follow_each_labels_rows(tags):
    X, y, weights = tags[0], hide(tags[1]), 1 + np.arange(400) % 3
    options = {"cv": 2, "random_state": 0}
    linear = PerLabelThresholdClassifier(SVC(kernel="linear"), **options).fit(X, y, weights)
    with config_context(enable_metadata_routing=True):
        kernel = SVC(kernel="precomputed").set_fit_request(sample_weight=True)
        model = PerLabelThresholdClassifier(kernel, **options).fit(X @ X.T, y, weights)
    assert_allclose(model.decision_function(X @ X.T), linear.decision_function(X), atol=0.05)


def test_a_fitted_model_and_the_score_use_the_known_labels(tags):
    X, y = tags[0], hide(tags[1])
    fitted = OneVsRestClassifier(LogisticRegression()).fit(X[:200], tags[1][:200])
    model = PerLabelThresholdClassifier(fitted, cv="prefit").fit(X[200:], y[200:])
    assert_allclose(model.thresholds_, tune_thresholds(y[200:], fitted.predict_proba(X[200:])))
    right = (model.predict(X) == y) | np.isnan(y)
    assert model.score(X, y) == pytest.approx(right.all(axis=1)[~np.isnan(y).all(axis=1)].mean())


def test_a_chain_is_refused(tags):
    with pytest.raises(ValueError, match="ClassifierChain needs every label"):
        PerLabelThresholdClassifier(ClassifierChain(LogisticRegression())).fit(
            tags[0], hide(tags[1])
        )


@pytest.mark.parametrize("mask", [-1, -100, 255])
def test_masked_labels_are_told_to_become_nan(tags, mask):
    X, y = tags[0], np.nan_to_num(hide(tags[1]), nan=mask).astype(int)
    model = PerLabelThresholdClassifier(LogisticRegression(), cv=2)
    with pytest.raises(ValueError, match='means "not known", replace it with NaN'):
        model.fit(X, y)
    assert np.mean(model.fit(X, np.where(y == mask, np.nan, y)).predict(X) == tags[1]) > 0.85


def test_a_binary_model_is_fitted_for_each_label_as_one_vs_rest_does(tags):
    plain, by_hand = (
        PerLabelThresholdClassifier(
            make_pipeline(StandardScaler(), model), cv=2, random_state=0
        ).fit(*tags)
        for model in (LogisticRegression(), OneVsRestClassifier(LogisticRegression()))
    )
    assert_allclose(plain.thresholds_, by_hand.thresholds_)
    assert isinstance(by_hand.estimator_[-1], OneVsRestClassifier)


def test_each_labels_model_keeps_its_own_decisions(tags):
    X, y = tags
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    predicted = ResampledClassifier(None, strict).fit(X, y).predict(X)
    assert_array_equal(predicted[:, 1], strict.fit(X, y[:, 1]).predict(X))


def test_each_labels_model_decides_the_same_after_pickling(tags):
    X, y = tags
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    model = ResampledClassifier(None, strict).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_model_of_the_users_own_gets_the_whole_matrix(tags):
    class Own(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.shape_ = y.shape
            return self

    assert ResampledClassifier(None, Own()).fit(*tags).estimator_.shape_ == (400, 5)


def test_two_labels_are_ranked_by_scikit_learns_scorer_as_with_one_vs_rest(tags):
    models = (
        ResampledClassifier(None, LogisticRegression()),
        OneVsRestClassifier(LogisticRegression()),
    )
    ours, theirs = (cross_val_score(m, tags[0], tags[1][:, :2], scoring="roc_auc") for m in models)
    assert_allclose(ours, theirs)
