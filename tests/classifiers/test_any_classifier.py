"""Every standard classifier works after each sampler and inside each wrapper."""

import warnings
from inspect import signature

import imblearn.ensemble
import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils import all_estimators, get_tags
from xgboost import XGBClassifier, XGBRFClassifier

from skfair_sampling import (
    DEMVClassifierCV,
    DEMVSampler,
    FairerCoverageSampler,
    FairThresholdClassifier,
    HerdingSampler,
    PerLabelThresholdClassifier,
    ResampledClassifier,
)
from skfair_sampling.exceptions import InputTypeError

pytestmark = pytest.mark.filterwarnings("ignore")  # the models are tiny, and so are the groups

CLASSES = [
    *(cls for _, cls in all_estimators("classifier")),
    *(getattr(imblearn.ensemble, name) for name in imblearn.ensemble.__all__),
    *(LGBMClassifier, XGBClassifier, XGBRFClassifier),
]
QUICK = {"n_estimators": 3, "max_iter": 30, "Cs": 2, "n_jobs": 1, "random_state": 0}
OPTIONS = {
    "HistGradientBoostingClassifier": {"early_stopping": True, "max_iter": 10},
    "GradientBoostingClassifier": {"n_iter_no_change": 2, "learning_rate": 0.5},
    "MLPClassifier": {"hidden_layer_sizes": 8, "solver": "lbfgs"},
    "LGBMClassifier": {"verbose": -1, "min_child_samples": 5, "learning_rate": 0.5},
    "RadiusNeighborsClassifier": {"radius": 3, "outlier_label": "most_frequent"},
    "SGDClassifier": {"early_stopping": True},
    "SVC": {"max_iter": -1},
    "NuSVC": {"max_iter": -1, "nu": 0.2},
    "TunedThresholdClassifierCV": {"thresholds": 5},
    "BernoulliNB": {"binarize": 2},
    "CategoricalNB": {"min_categories": 9},
}


def build(cls):
    parameters = signature(cls).parameters
    if "estimators" in parameters:
        model = cls([("linear", LogisticRegression())])
    else:
        needs_one = {"estimator", "base_estimator"} & set(
            parameters
        ) and "Boost" not in cls.__name__
        model = cls(LogisticRegression()) if needs_one else cls()
    own = model.get_params(deep=False)
    quick = {name: value for name, value in QUICK.items() if name in own}
    if "EasyEnsemble" in cls.__name__:
        quick["estimator"] = LogisticRegression()
    if "cv" in own and cls.__name__ not in ("ClassifierChain", "RidgeClassifierCV"):
        quick["cv"] = 2
    return model.set_params(**quick | OPTIONS.get(cls.__name__, {}))


with warnings.catch_warnings(action="ignore"):  # some are deprecated
    MODELS = [build(cls) for cls in CLASSES]
SINGLE = [model for model in MODELS if get_tags(model).target_tags.single_output]


def name_of(model):
    return type(model).__name__


def rows(n, seed):
    """Return counts, which every model takes, and two labels. The first column is sensitive."""
    rng = np.random.default_rng(seed)
    sex = rng.integers(2, size=n)
    labels = (rng.random((n, 2)) < 0.3 + 0.25 * sex[:, None]).astype(int)
    signs = np.hstack([labels, 1 - labels])
    return np.column_stack([sex, 3 * signs + rng.integers(3, size=signs.shape)]), labels


(X, Y), (NEW_X, NEW_Y) = rows(160, 0), rows(100, 1)
SAMPLERS = [
    DEMVSampler(0, random_state=0),
    FairerCoverageSampler(1.2, max_copies=2, random_state=0),
    HerdingSampler(100, random_state=0),
]


def check_learnt(model, truth, inner):
    predicted = model.predict(NEW_X)
    assert predicted.shape == truth.shape
    assert np.mean(predicted == truth) > 0.8 or name_of(inner) == "DummyClassifier", model


@pytest.mark.parametrize("model", SINGLE, ids=name_of)
def test_after_each_sampler_it_is_fitted_on_the_samplers_rows(model):
    for sampler in SAMPLERS:
        expected = clone(model).fit(*clone(sampler).fit_resample(X, Y[:, 0])).predict(NEW_X)
        pipeline = make_pipeline(clone(sampler), clone(model)).fit(X, Y[:, 0])
        assert_array_equal(pipeline.predict(NEW_X), expected)


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("model", SINGLE, ids=name_of)
def test_inside_each_wrapper(model, routed):
    seeded = {"cv": 2, "random_state": 0}
    wrappers = [
        ResampledClassifier(SAMPLERS[0], model),
        DEMVClassifierCV(model, 0, strengths=[1], **seeded),
        PerLabelThresholdClassifier(model, **seeded),
        FairThresholdClassifier(model, 0, fairness="equal_opportunity", **seeded),
    ]
    fitted = clone(model).fit(X, Y[:, 0])
    if not (hasattr(fitted, "predict_proba") or hasattr(fitted, "decision_function")):
        for wrapper in wrappers[2:]:
            with pytest.raises(InputTypeError, match="no score to threshold"):
                wrapper.fit(X, Y[:, 0])
        del wrappers[2:]
    with config_context(enable_metadata_routing=routed):
        for wrapper in wrappers:
            is_given_groups = hasattr(wrapper, "thresholds") or (routed and hasattr(wrapper, "cv"))
            given = {"groups": np.arange(len(X)) // 2} if is_given_groups else {}
            check_learnt(wrapper.fit(X, Y[:, 0], **given), NEW_Y[:, 0], model)


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_on_a_matrix_of_labels(model):
    resampled = ResampledClassifier(SAMPLERS[1], model).fit(X, Y)
    check_learnt(resampled, NEW_Y, model)
    if hasattr(resampled, "predict_proba") or hasattr(resampled, "decision_function"):
        tuned = PerLabelThresholdClassifier(model, cv=2, random_state=0)
        check_learnt(tuned.fit(X, Y), NEW_Y, model)
