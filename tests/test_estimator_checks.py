"""scikit-learn's and imbalanced-learn's own checks."""

import pytest
import sklearn
from imblearn.utils import estimator_checks as imblearn_checks
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)

# The checks' data has continuous columns, tiny classes and solvers that stop early.
pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLERS = [FairerCoverageSampler(random_state=0), DEMVSampler(0, random_state=0)]
CLASSIFIERS = [
    ResampledClassifier(FairerCoverageSampler(1.0), LogisticRegression()),
    PerLabelThresholdClassifier(LogisticRegression(), pos_label=1, cv=2),
    DEMVClassifierCV(LogisticRegression(), 0, cv=2, random_state=0),
    FairThresholdClassifier(LogisticRegression(), 0, blind=True, cv=2, random_state=0),
    FairThresholdClassifier(LogisticRegression(), 0, cv=2, random_state=0),
]
UNREAD = "X is only indexed, never converted, so that it can hold anything."
EXPECTED_FAILURES = {
    FairerCoverageSampler: {
        "check_complex_data": UNREAD,
        "check_estimators_empty_data_messages": "X may have no columns. " + UNREAD,
        "check_fit1d": "X may be a list of texts or paths.",
    },
    DEMVSampler: {"check_complex_data": UNREAD},
    PerLabelThresholdClassifier: {
        "check_classifiers_classes": "Its classes are words, and pos_label must name one.",
        "check_complex_data": "Its classes are complex numbers, and pos_label must name one.",
        "check_classifiers_train": "It demands a threshold of 0.5.",
    },
}
if sklearn.__version__.startswith("1.6."):
    EXPECTED_FAILURES[PerLabelThresholdClassifier] |= {
        f"check_sample_weight_equivalence_on_{kind}_data": "Its two fits get different y."
        for kind in ("dense", "sparse")
    } | dict.fromkeys(
        ["check_dtype_object", "check_estimator_sparse_array", "check_estimator_sparse_matrix"],
        "Its classes are 2 and 3, and pos_label must name one.",
    )


# The checks' first column stands in for the groups, although it is continuous.
UNSEEN = "Its new rows have new values in the sensitive column, which is refused."
HIDDEN = "The sensitive column is hidden from the model, and the check's point is in it."
FAIR_THRESHOLD_FAILURES = {
    False: dict.fromkeys(
        ["check_fit_idempotent", "check_classifiers_one_label_sample_weights"], UNSEEN
    ),
    True: dict.fromkeys(
        ["check_complex_data", "check_estimators_nan_inf", "check_classifiers_train"], HIDDEN
    ),
}


def expected_failures(estimator):
    if isinstance(estimator, FairThresholdClassifier):
        return FAIR_THRESHOLD_FAILURES[estimator.blind]
    return EXPECTED_FAILURES.get(type(estimator), {})


@parametrize_with_checks(SAMPLERS + CLASSIFIERS, expected_failed_checks=expected_failures)
def test_scikit_learn(estimator, check):
    check(estimator)


def imblearn_failures(sampler):
    if isinstance(sampler, FairerCoverageSampler):
        return {"check_target_type": "It demands that multi-label y be refused."}
    return {}


@imblearn_checks.parametrize_with_checks(SAMPLERS, expected_failed_checks=imblearn_failures)
def test_imbalanced_learn(estimator, check):
    check(estimator)
