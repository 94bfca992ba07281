"""The wrappers' inner splits keep one patient's rows together."""

import warnings

import imblearn.pipeline
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.exceptions import InputError

pytestmark = pytest.mark.filterwarnings("ignore::skfair_sampling.exceptions.ParityWarning")
PATIENT = np.arange(600) % 100


class LeakError(Exception):
    pass


class Watchful(KNeighborsClassifier):
    """Reads the patient from the last column, and refuses to score new rows of a known one."""

    def fit(self, X, y):
        self.patients_ = set(X[:, -1])
        return super().fit(X[:, :-1], y)

    def predict_proba(self, X):
        if self.patients_ & set(X[:, -1]) and len(X) != self.n_samples_fit_:
            raise LeakError
        return super().predict_proba(X[:, :-1])

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


WRAPPERS = {
    "folds": PerLabelThresholdClassifier(Watchful(), cv=3),
    "default folds": PerLabelThresholdClassifier(Watchful(), cv=None),
    "share": PerLabelThresholdClassifier(Watchful(), cv=0.3, random_state=0),
    "fair": FairThresholdClassifier(Watchful(), 0, random_state=0),
    "tuned": DEMVClassifierCV(Watchful(), 0, strengths=[1], random_state=0),
}


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("model", WRAPPERS.values(), ids=WRAPPERS)
def test_no_patient_is_on_both_sides(hiring, model, routed):
    X, y = np.column_stack([hiring[0], PATIENT]), hiring[1]
    with sklearn.config_context(enable_metadata_routing=routed):
        with pytest.raises(LeakError):
            model.fit(X, y)
        assert len(model.fit(X, y, groups=PATIENT).estimator_.patients_) == 100
        outer = {"cv": GroupKFold(2), "error_score": "raise", "params": {"groups": PATIENT}}
        outer |= {} if routed else {"groups": PATIENT}
        assert cross_validate(model, X, y, **outer)["test_score"].min() > 0.6


def test_with_several_labels(tags):
    patient = np.arange(400) % 80
    X = np.column_stack([tags[0], patient])
    assert (
        PerLabelThresholdClassifier(Watchful()).fit(X, tags[1], groups=patient).thresholds_.size
        == 5
    )


def test_an_int_gives_shuffled_stratified_folds_that_repeat_with_a_seed(tags):
    learnt = []

    class Spy(KNeighborsClassifier):
        def fit(self, X, y):
            learnt.append((X[:, 0].sum(), *y.sum(axis=0)))
            return super().fit(X, y)

    order = np.lexsort(tags[1].T)
    for seed in (0, 0, 1):
        model = PerLabelThresholdClassifier(Spy(30), cv=4, random_state=seed)
        model.fit(tags[0][order], tags[1][order])
    first, again, other = np.reshape(learnt, (3, 5, -1))[:, :4]  # the fifth fit is on all rows
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.abs(first[:, 1:] - 0.75 * tags[1].sum(axis=0)).max() < 1


def test_splits_that_cut_a_patient_are_refused(hiring):
    model = PerLabelThresholdClassifier(LogisticRegression(), cv=list(KFold(2).split(PATIENT)))
    with pytest.raises(ValueError, match="both sides of a split, for 100 of the"):
        model.fit(*hiring, groups=PATIENT)
    with pytest.raises(ValueError, match="groups has 5 rows"):
        model.fit(*hiring, groups=PATIENT[:5])


def test_an_estimator_that_takes_groups_gets_its_own(hiring):
    class Grouped(LogisticRegression):
        def fit(self, X, y, groups):
            assert_array_equal(groups, X[:, -1])
            return super().fit(X[:, :-1], y)

        def predict_proba(self, X):
            return np.column_stack([X[:, 1] < 0, X[:, 1] >= 0])

    X = np.column_stack([hiring[0], PATIENT])
    assert PerLabelThresholdClassifier(Grouped()).fit(X, hiring[1], groups=PATIENT).thresholds_ > 0


STRICT = {"cv": GroupKFold(2), "error_score": "raise"}
CALLERS = {
    "cross_validate": lambda model, *data, **given: cross_val_score(
        model, *data, **given, **STRICT
    ),
    "cross_val_predict": lambda model, *data, **given: cross_val_predict(
        model, *data, **given, cv=GroupKFold(2)
    ),
    "learning_curve": lambda model, *data, **given: learning_curve(
        model, *data, **given, train_sizes=[1.0], **STRICT
    ),
    "GridSearchCV": lambda model, *data, **given: GridSearchCV(model, {}, **STRICT).fit(
        *data, **given.get("params", given)
    ),
}


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize("name", ["folds", "fair", "tuned"])
def test_groups_that_never_reach_a_tuner_are_refused_and_routing_brings_them(hiring, name, caller):
    X, y = np.column_stack([hiring[0], PATIENT]), hiring[1]
    for model in (WRAPPERS[name], make_pipeline(FunctionTransformer(), WRAPPERS[name])):
        with pytest.raises(InputError, match=f"{caller} was given groups.*enable_metadata_routing"):
            CALLERS[caller](model, X, y, groups=PATIENT)
    with sklearn.config_context(enable_metadata_routing=True):
        CALLERS[caller](model, X, y, params={"groups": PATIENT})  # a cut patient would raise


def patients(n=300):
    """Six nearly equal rows for each patient, whose class is mostly noise."""
    rng = np.random.default_rng(0)
    y, centres = rng.integers(2, size=n), rng.normal(size=(n, 10))
    centres[:, 0] += y
    patient = rng.permutation(np.repeat(np.arange(n), 6))
    return centres[patient] + 0.2 * rng.normal(size=(6 * n, 10)), y[patient], patient


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("model", [RandomForestClassifier(20), AdaBoostClassifier(n_estimators=5)])
def test_with_routed_groups_the_recall_holds_on_new_patients(model):
    X, y, patient = patients()
    model = model.set_params(random_state=0)
    tuner = PerLabelThresholdClassifier(model, objective="recall", cv=3, random_state=0)
    search = GridSearchCV(tuner, {"target": [0.9]}, scoring="recall", refit=False, **STRICT)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The threshold flags every row")
        assert search.fit(X, y, groups=patient).best_score_ > 0.87


@pytest.mark.usefixtures("routing")
def test_a_tuner_that_is_only_in_a_grid_is_refused_unless_it_declines_the_groups(hiring):
    tuner = PerLabelThresholdClassifier(LogisticRegression(), cv=2)
    search = GridSearchCV(Pipeline([("model", LogisticRegression())]), {"model": [tuner]}, **STRICT)
    with pytest.raises(InputError, match="not only in its grid"):
        search.fit(*hiring, groups=PATIENT)
    advised = GridSearchCV(Pipeline([("model", tuner)]), {"model": [tuner]}, **STRICT)
    assert advised.fit(*hiring, groups=PATIENT).best_score_ > 0.7
    tuner.set_fit_request(groups=False)
    assert search.fit(*hiring, groups=PATIENT).best_score_ > 0.7


def test_groups_and_weights_reach_a_tuner_in_a_search_only_by_routing(hiring):
    def nested(model):
        search = GridSearchCV(
            PerLabelThresholdClassifier(model, cv=2),
            {},
            cv=2,
            scoring=lambda model, X, y: model.score(X, y),
        )
        return PerLabelThresholdClassifier(search, cv=2)

    given = {"groups": PATIENT, "sample_weight": np.ones(600)}
    with pytest.raises(InputError, match="Only metadata routing can get groups.*set_fit_request"):
        nested(LogisticRegression()).fit(*hiring, **given)
    with sklearn.config_context(enable_metadata_routing=True):
        model = nested(LogisticRegression().set_fit_request(sample_weight=True))
        assert model.fit(*hiring, **given).score(*hiring) > 0.7


def test_a_models_own_folds_get_the_groups_unless_a_pipeline_has_resampled_the_rows(hiring):
    calibrated = CalibratedClassifierCV(Watchful(), cv=2)
    X, y, sampler = np.column_stack([hiring[0], PATIENT]), hiring[1], DEMVSampler(0, random_state=0)
    for model in (calibrated, ResampledClassifier(sampler, calibrated)):
        PerLabelThresholdClassifier(model, cv=2).fit(X, y, groups=PATIENT)  # a cut would raise
    pipeline = imblearn.pipeline.make_pipeline(
        sampler, CalibratedClassifierCV(LogisticRegression())
    )
    assert PerLabelThresholdClassifier(pipeline, cv=2).fit(X, y, groups=PATIENT).score(X, y) > 0.7
