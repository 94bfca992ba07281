"""What all the wrappers have in common: kernels, stacks, label names and stray arguments."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.exceptions import UntunedThresholdWarning

WRAPPERS = {
    "resampled": lambda model: ResampledClassifier(DEMVSampler(random_state=0), model),
    "tuned": lambda model: DEMVClassifierCV(model, strengths=[1], random_state=0),
    "fair": lambda model: FairThresholdClassifier(model, blind=True, random_state=0),
    "thresholds": lambda model: PerLabelThresholdClassifier(
        ResampledClassifier(DEMVSampler(random_state=0), model), cv=3, random_state=0
    ),
}


class NeverFitted(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        pytest.fail("Work began before the parameters were checked.")


@pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.ParityWarning")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_precomputed_kernel_gives_what_its_features_give(hiring, wrap):
    X, y = hiring
    X = X + np.random.default_rng(0).normal(0, 0.1, X.shape)  # or a blind rule would drop a column
    train, new, given = X[:400], X[400:], {"sensitive_features": hiring[0][:400, 0]}
    plain = wrap(SVC(kernel="linear")).fit(train, y[:400], **given)
    model = wrap(SVC(kernel="precomputed")).fit(train @ train.T, y[:400], **given)
    method = "unadjusted_scores" if hasattr(model, "unadjusted_scores") else "decision_function"
    assert_allclose(getattr(model, method)(new @ train.T), getattr(plain, method)(new), atol=0.01)
    assert model.score(new @ train.T, y[400:]) == pytest.approx(plain.score(new, y[400:]), abs=0.01)
    assert model.n_features_in_ == 400
    params = {"sensitive_features": hiring[0][:, 0]}
    assert cross_val_score(model, X @ X.T, y, cv=2, params=params).min() > 0.7


def test_a_kernel_that_cannot_be_resampled_is_refused(hiring):
    X, y = hiring
    kernel, svc = X @ X.T, SVC(kernel="precomputed")
    with pytest.raises(ValueError, match="SMOTE has no sample_indices_"):
        ResampledClassifier(SMOTE(), svc).fit(kernel, y)
    with pytest.raises(ValueError, match="has no sensitive_columns=0"):
        DEMVClassifierCV(svc, 0).fit(kernel, y)
    with pytest.raises(ValueError, match="Pass a square matrix"):
        PerLabelThresholdClassifier(svc).fit(X, y)
    model = WRAPPERS["resampled"](svc).fit(kernel, y, sensitive_features=X[:, 0])
    with pytest.raises(ValueError, match="each of the 600 rows"):
        model.predict(np.hstack([kernel, kernel]))


def test_a_stack_is_tuned_on_the_probabilities_that_it_has_once_fitted(hiring):
    stack = StackingClassifier([("a", LogisticRegression())], cv=2)
    model = PerLabelThresholdClassifier(stack, cv=2).fit(*hiring)
    assert 0.2 < model.thresholds_.item() < 0.6
    reached = model.predict_proba(hiring[0])[:, 1] >= model.thresholds_
    assert_array_equal(model.predict(hiring[0]), reached)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_prefit_model_drops_no_argument_in_silence(hiring, frozen):
    fitted = make_pipeline(LogisticRegression()).fit(*(part[:50] for part in hiring))
    model = PerLabelThresholdClassifier(fitted, cv="prefit")
    model = PerLabelThresholdClassifier(FrozenEstimator(fitted)) if frozen else model
    weights = 1 + 20.0 * hiring[1]
    with pytest.raises(TypeError, match="'sample_weights', which nothing takes"):
        model.fit(*hiring, sample_weights=weights)
    plain = model.fit(*hiring, groups=np.arange(600)).thresholds_
    by_step = model.fit(*hiring, logisticregression__sample_weight=weights).thresholds_
    assert by_step == model.fit(*hiring, sample_weight=weights).thresholds_ < plain


def test_a_prefit_model_must_know_the_classes(hiring):
    X, y = hiring
    with pytest.raises(NotFittedError, match="Fit it first"):
        PerLabelThresholdClassifier(LogisticRegression(), cv="prefit").fit(X, y)
    with pytest.raises(ValueError, match="classes 1, 2, but the fitted estimator has 0, 1"):
        PerLabelThresholdClassifier(LogisticRegression().fit(X, y), cv="prefit").fit(X, y + 1)
    three = LogisticRegression().fit(X, y + (X[:, 1] > 2))
    with pytest.raises(ValueError, match="the estimator has 3 classes"):
        PerLabelThresholdClassifier(three, cv="prefit").fit(X, y)


def test_named_labels_match_by_name(tags):
    X, y = tags[0], pd.DataFrame(tags[1], columns=list("abcde"))
    shuffled = y[list("cdeab")]
    fitted = make_pipeline(ResampledClassifier(None, RidgeClassifier())).fit(X, y)
    model = PerLabelThresholdClassifier(FrozenEstimator(fitted))
    expected = model.fit(X, y).thresholds_
    assert_array_equal(model.fit(X, shuffled).thresholds_, expected)
    assert model.label_names_ == list("abcde")
    assert model.score(X, shuffled) == model.score(X, y) > 0.5
    with pytest.raises(ValueError, match="but y has 'c', 'd', 'e', 'z', 'b'"):
        model.fit(X, shuffled.rename(columns={"a": "z"}))
    lists = [list(y.columns[row]) for row in y.to_numpy(dtype=bool)]
    assert_array_equal(model.fit(X, lists).thresholds_, expected)
    by_lists = PerLabelThresholdClassifier(RidgeClassifier(), random_state=0).fit(X, lists)
    assert by_lists.score(X, lists) == clone(by_lists).fit(X, y).score(X, shuffled)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (PerLabelThresholdClassifier(NeverFitted(), thresholds="grid"), "thresholds must be"),
        (PerLabelThresholdClassifier(NeverFitted(), cv="prefitted"), "cv must be"),
        (PerLabelThresholdClassifier(NeverFitted(), cv=1), "An int cv"),
        (PerLabelThresholdClassifier(NeverFitted(), cv=iter([])), "no splits"),
        (PerLabelThresholdClassifier(NeverFitted(), n_jobs=0), "n_jobs"),
        (PerLabelThresholdClassifier(NeverFitted(), random_state="a"), "seed"),
        (DEMVClassifierCV(NeverFitted(), 0, strengths=[1, 500]), "at most 100"),
        (DEMVClassifierCV(NeverFitted(), 0, cv="prefit"), "cv must be"),
    ],
)
def test_parameters_are_checked_before_any_work(hiring, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*hiring)


def test_a_warning_points_at_the_users_line(tags):
    model = make_pipeline(PerLabelThresholdClassifier(RidgeClassifier(), cv=KFold(2)))
    with pytest.warns(UntunedThresholdWarning) as caught:
        model.fit(tags[0], tags[1] * [1, 1, 1, 1, 0])
    assert caught[0].filename == __file__


def test_lists_of_labels_are_scored_with_a_label_that_training_lacked(tags):
    X, y = tags
    lists = [[f"tag {label}" for label in np.flatnonzero(row)] for row in np.asarray(y)]
    tuned = PerLabelThresholdClassifier(RidgeClassifier(), cv=2)
    for model in (tuned, ResampledClassifier(None, tuned)):
        right = (model.fit(X, lists).predict(X) == np.asarray(y)).all(axis=1)
        with_new = [[*own, "new"] if row < 50 else own for row, own in enumerate(lists)]
        assert model.score(X, with_new) == pytest.approx(right[50:].sum() / len(right))
    with pytest.raises(ValueError, match="MultiLabelBinarizer makes"):
        ResampledClassifier(None, RidgeClassifier()).fit(X, lists)


@pytest.mark.parametrize(
    "model",
    [
        PerLabelThresholdClassifier(LogisticRegression(), random_state=0),
        FairThresholdClassifier(LogisticRegression(), 0, random_state=0),
    ],
)
def test_lists_of_one_label_are_told_to_be_two_classes(model, hiring):
    X, y = hiring
    lists = [{"hired"} if hired else set() for hired in y]
    with pytest.raises(ValueError, match=r"Pass \['hired' in row for row in y\]"):
        clone(model).fit(X, lists)
    assert clone(model).fit(X, ["hired" in row for row in lists]).score(X, y) > 0.6
