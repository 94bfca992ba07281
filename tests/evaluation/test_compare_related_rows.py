"""`compare` keeps related rows together, in its own folds and in those of its estimators."""

import numpy as np
import pytest
from imblearn.pipeline import Pipeline, make_pipeline
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RandomizedSearchCV,
    StratifiedKFold,
    TunedThresholdClassifierCV,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.evaluation import compare
from skfair_sampling.exceptions import InputError


def patients(n=300):
    """Six nearly equal rows for each patient, whose class is mostly noise."""
    rng = np.random.default_rng(0)
    y, centres = rng.integers(2, size=n), rng.normal(size=(n, 10))
    centres[:, 0] += y
    patient = rng.permutation(np.repeat(np.arange(n), 6))
    return centres[patient] + 0.2 * rng.normal(size=(6 * n, 10)), y[patient], patient


@pytest.mark.parametrize("as_param", [False, True])
def test_the_default_folds_keep_patients_together(as_param):
    X, y, patient = patients()
    given = {"params": {"groups": patient}} if as_param else {"groups": patient}
    result = compare({"neighbours": KNeighborsClassifier(3)}, X, y, **given)
    assert 0.5 < result.summary["mean"].item() < 0.65  # with patients cut, it is 0.998


def test_a_tuner_meets_its_target_on_new_patients():
    X, y, patient = patients()
    model = PerLabelThresholdClassifier(
        KNeighborsClassifier(15), objective="recall", target=0.9, random_state=0
    )
    result = compare({"tuned": model}, X, y, scoring="recall", groups=patient, cv=GroupKFold(4))
    assert result.summary["mean"].item() > 0.87


@pytest.mark.parametrize("cv", [KFold(2), StratifiedKFold(2), list(KFold(2).split(range(1800)))])
def test_splits_that_cut_patients_are_refused(cv):
    X, y, patient = patients()
    with pytest.raises(InputError, match="related rows on both sides"):
        compare({"m": LogisticRegression()}, X, y, cv=cv, groups=patient)


def test_splits_by_hand_serve_once():
    X, y, patient = patients()
    model, splits = {"m": LogisticRegression()}, GroupKFold(2).split(X, y, patient)
    assert len(compare(model, X, y, cv=splits, groups=patient).scores) == 2
    with pytest.raises(InputError, match="used up"):
        compare(model, X, y, cv=splits)


def test_two_different_groups_are_refused():
    X, y, patient = patients()
    with pytest.raises(InputError, match="groups"):
        compare({"m": LogisticRegression()}, X, y, groups=patient, params={"groups": patient // 2})


class Witness(ClassifierMixin, BaseEstimator):
    """Notes whether it is asked about a patient, in the last column, that it was fitted on."""

    recognised: list[bool] = []  # noqa: RUF012

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.classes_, self.patients_ = np.unique(y), X[:, -1]
        return self

    def predict_proba(self, X):
        self.recognised.append(np.isin(X[:, -1], self.patients_).any())
        chance = 1 / (1 + np.exp(-X[:, 1]))
        return np.column_stack([1 - chance, chance])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def tuner(model):
    return PerLabelThresholdClassifier(model, cv=2)


NESTINGS = {
    "tuner": tuner(Witness()),
    "tuner in a pipeline": make_pipeline(FunctionTransformer(), tuner(Witness())),
    "sampler in a tuner": tuner(make_pipeline(DEMVSampler(0), Witness())),
    "tuner of a resampled model": tuner(ResampledClassifier(DEMVSampler(0), Witness())),
    "fair rule": FairThresholdClassifier(Witness(), sensitive_columns=0, cv=2),
    "strength": DEMVClassifierCV(Witness(), sensitive_columns=0, strengths=[0, 1], cv=2),
    "search": GridSearchCV(Witness(), {"unused": [0, 1]}, cv=2),
    "search in a pipeline": make_pipeline(RandomizedSearchCV(Witness(), {"unused": [0]}, n_iter=1)),
    "search of a tuner": GridSearchCV(tuner(Witness()), {"estimator__unused": [0]}, cv=2),
    "tuner of a search": tuner(GridSearchCV(Witness(), {"unused": [0]}, cv=2)),
    "tuner in a grid": GridSearchCV(
        Pipeline([("last", tuner(Witness()))]), {"last": [tuner(Witness(1))]}, cv=2
    ),
    "scikit-learn's tuner": TunedThresholdClassifierCV(Witness(), cv=2),
    "calibration": CalibratedClassifierCV(Witness(), cv=2),
}


@pytest.mark.filterwarnings("ignore::UserWarning")  # so few patients cannot be made fair
@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("name", NESTINGS)
def test_no_inner_model_is_scored_on_its_own_patients(name, routed):
    X, y, patient = patients(60)
    X = np.column_stack([patient % 2, X[:, 0], patient])
    Witness.recognised.clear()
    with config_context(enable_metadata_routing=routed):
        compare({name: NESTINGS[name]}, X, y, groups=patient, cv=2, scoring="accuracy")
    assert len(Witness.recognised) > 2
    # Each fair rule also reads its final model's scores and decisions on the training rows.
    assert sum(Witness.recognised) <= (4 if name == "fair rule" else 0)


def test_a_tuner_that_groups_cannot_reach_is_refused():
    X, y, patient = patients(60)
    search = GridSearchCV(make_pipeline(Witness()), {"witness": [tuner(Witness())]})
    with pytest.raises(InputError, match="PerLabelThresholdClassifier in its grid"):
        compare({"search": search}, X, y, groups=patient)


def test_a_stack_is_scored_on_new_patients():
    X, y, patient = patients(100)
    stack = StackingClassifier([("neighbours", KNeighborsClassifier(3))], cv=2)
    assert compare({"stack": stack}, X, y, groups=patient, cv=2).summary["mean"].item() < 0.7


def test_an_inner_splitter_that_cuts_patients_is_refused():
    X, y, patient = patients(60)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=KFold(2))
    with pytest.raises(RuntimeError, match="'search' failed.*related rows on both sides"):
        compare({"search": search}, X, y, groups=patient)
    assert isinstance(search.cv, KFold)
