"""The wrappers' inner splits keep one patient's rows together."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier

from skfair_sampling import DEMVClassifierCV, FairThresholdClassifier, PerLabelThresholdClassifier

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
