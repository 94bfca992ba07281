"""The way out that each error of the wrappers and thresholds names does work.

The refusals of whole chains are followed in `test_chains` and `test_related_rows`.
"""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import SVC

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    PerLabelThresholdClassifier,
    ResampledClassifier,
    tune_thresholds,
)

RNG = np.random.default_rng(0)
Y = (RNG.random((300, 3)) < 0.4).astype(int)
SEX = RNG.integers(2, size=300)
X = np.column_stack([SEX, 2 * Y + RNG.normal(size=Y.shape)])
CLASS, SCORE, THREE = Y[:, 0], X[:, 1], Y[:, 0] + Y[:, 1]
UNKNOWN = np.where(RNG.random(Y.shape) < 0.2, np.nan, Y)
LISTS = [[f"tag {label}" for label in np.flatnonzero(row)] for row in Y]
KERNEL, ONES, KEEP = X @ X.T, np.ones(300), np.arange(300) < 3
LINEAR, ON_KERNEL = LogisticRegression(), SVC(kernel="precomputed")
FOREST = RandomForestClassifier(10, random_state=0)


def tuned(model=LINEAR, X=X, y=CLASS, given=None, **options):
    options = {"cv": 2, "random_state": 0} | options
    return PerLabelThresholdClassifier(model, **options).fit(X, y, **given or {})


def resampled(sampler, model=LINEAR, X=X, y=CLASS, **given):
    return ResampledClassifier(sampler, model).fit(X, y, **given)


def strength():
    return DEMVClassifierCV(LINEAR, 0, strengths=[1], random_state=0)


# By a part of its advice: a call that gets the error, and the call that follows the advice.
ADVICE = {
    "leave the sampler out": (
        lambda: resampled(RandomOverSampler(), strength()),
        lambda: strength().fit(X, CLASS),
    ),
    "in place of the pipeline": (
        lambda: make_pipeline(FairerCoverageSampler(99), LINEAR).fit(
            X, CLASS, fairercoveragesampler__keep=KEEP
        ),
        lambda: resampled(FairerCoverageSampler(99), keep=KEEP),
    ),
    "Pass one": (
        lambda: tuned(
            make_pipeline(LINEAR),
            given={"sample_weight": ONES, "logisticregression__sample_weight": ONES},
        ),
        lambda: tuned(make_pipeline(LINEAR), given={"sample_weight": ONES}),
    ),
    "neither the sampler nor the estimator takes. Leave it out": (
        lambda: resampled(RandomOverSampler(), groups=np.arange(300)),
        lambda: resampled(RandomOverSampler()),
    ),
    "or None": (lambda: resampled("passthrough"), lambda: resampled(None)),
    "Use a sampler that picks rows": (
        lambda: resampled(SMOTE(), sample_weight=ONES),
        lambda: resampled(RandomOverSampler(), sample_weight=ONES),
    ),
    "as MultiLabelBinarizer makes": (
        lambda: resampled(None, y=LISTS),
        lambda: resampled(None, y=MultiLabelBinarizer().fit_transform(LISTS)),
    ),
    "Pass a square matrix": (lambda: tuned(ON_KERNEL), lambda: tuned(ON_KERNEL, KERNEL)),
    "Pass the groups as sensitive_features": (
        lambda: resampled(DEMVSampler(0), ON_KERNEL, KERNEL),
        lambda: resampled(DEMVSampler(), ON_KERNEL, KERNEL, sensitive_features=SEX),
    ),
    "Pass them all": (
        lambda: resampled(RandomOverSampler(), ON_KERNEL, KERNEL).predict(KERNEL[:, :9]),
        lambda: resampled(RandomOverSampler(), ON_KERNEL, KERNEL).predict(KERNEL[:9]),
    ),
    "Use OneVsRestClassifier": (
        lambda: tuned(ClassifierChain(LINEAR), y=UNKNOWN),
        lambda: tuned(OneVsRestClassifier(LINEAR), y=UNKNOWN),
    ),
    "Use a classifier that has one": (lambda: tuned(OutputCodeClassifier(LINEAR)), tuned),
    "pass y one-hot": (lambda: tuned(y=THREE), lambda: tuned(y=np.eye(3, dtype=int)[THREE])),
    "Leave pos_label out": (lambda: tuned(y=Y, pos_label=1), lambda: tuned(y=Y)),
    "or set cv to a number of folds": (lambda: tuned(LogisticRegression(), cv="prefit"), tuned),
    "an unfitted estimator with cv set": (
        lambda: tuned(FOREST.fit(X, CLASS), cv="prefit"),
        lambda: tuned(FOREST),
    ),
    "Pass the columns that it was fitted on": (
        lambda: tuned(RidgeClassifier().fit(X[:99], Y[:99]), y=Y[:, :2], cv="prefit"),
        lambda: tuned(RidgeClassifier().fit(X[:99], Y[:99]), y=Y, cv="prefit"),
    ),
    'Use "all"': (
        lambda: tune_thresholds(CLASS, SCORE, thresholds="paper"),
        lambda: tune_thresholds(CLASS, SCORE, thresholds="all"),
    ),
    "or -scores for logits": (
        lambda: tune_thresholds(CLASS, SCORE, pos_label=0),
        lambda: tune_thresholds(CLASS, -SCORE, pos_label=0),
    ),
    'set objective to "recall"': (
        lambda: tune_thresholds(CLASS, SCORE, target=0.8),
        lambda: tune_thresholds(CLASS, SCORE, target=0.8, objective="recall"),
    ),
}


@pytest.mark.parametrize("advice", ADVICE)
def test_the_advice_works(advice):
    wrong, advised = ADVICE[advice]
    with pytest.raises((ValueError, TypeError), match=advice):
        wrong()
    result = advised()
    if hasattr(result, "predict"):
        rows = KERNEL if result.n_features_in_ == len(KERNEL) else X
        result = result.predict(rows)
        assert 0.1 < result.mean() < 0.9
    assert np.isfinite(result).all()
